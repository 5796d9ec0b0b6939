"""Gradient-boosted trees that correct the stacking model's log-odds, stored as plain arrays.

A row is a node and one of its top classes, so the cost does not grow with the number of classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.methods.arrays import Array, Float32Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.aggregates import Aggregate
from gssl_graph.methods.auto.learners.stacking import StackingModel
from gssl_graph.methods.auto.out_of_fold import OutOfFoldSet
from gssl_graph.methods.auto.softmax import to_probabilities
lazy from gssl_graph.methods.auto.kernels import traverse_trees

_PROBABILITY_MARGIN = 1e-7  # Keeps the log-odds finite.


class Candidates(NamedTuple):
    """The pairs of a row and a class that the trees correct."""

    rows: NDArray[np.intp]
    classes: NDArray[np.intp]
    log_odds: Array
    """The stacking model's."""
    is_binary: bool
    """With two exclusive classes, a row has one candidate: the second class against the first."""

    @classmethod
    def from_scores(cls, scores: Array, multi_label: bool) -> Self:
        row_count, class_count = scores.shape
        if class_count == 2 and not multi_label:
            classes = np.ones(row_count, np.intp)
            return cls(np.arange(row_count), classes, scores[:, 1] - scores[:, 0], True)
        count = min(hp.MULTI_LABEL_CANDIDATES if multi_label else hp.CANDIDATE_CLASSES, class_count)
        top_classes = np.argpartition(-scores, count - 1, axis=1)[:, :count]
        probabilities = np.take_along_axis(to_probabilities(scores, multi_label), top_classes, 1)
        rows, ranks = np.nonzero(probabilities > hp.MIN_CANDIDATE_PROBABILITY)
        selected = np.minimum(probabilities[rows, ranks], 1 - _PROBABILITY_MARGIN)
        return cls(rows, top_classes[rows, ranks], np.log(selected / (1 - selected)), False)

    def build_inputs(self, log_ratios: Sequence[Array], aggregates: Array) -> Float32Array:
        """A row per candidate: the log-odds, each term's log-ratio, and the node's aggregates."""
        columns = [
            values[self.rows, self.classes] - (values[:, 0] if self.is_binary else 0)
            for values in log_ratios
        ]
        signal_inputs = np.column_stack([self.log_odds, *columns])
        return np.hstack([signal_inputs, aggregates[self.rows]], dtype=np.float32)


def build_out_of_fold_inputs(
    rows: OutOfFoldSet, stacking: StackingModel, term_indices: Sequence[int], aggregates: Array
) -> tuple[Candidates, Float32Array]:
    """`aggregates` has a row per node of the graph. Randomly sampled classes are no candidates."""
    scores = np.where(rows.sampling_offsets, -np.inf, stacking.compute_scores(rows))
    candidates = Candidates.from_scores(scores, stacking.multi_label)
    log_ratios = [rows.log_ratios[:, :, index] for index in term_indices]
    return candidates, candidates.build_inputs(log_ratios, aggregates[rows.nodes])


@dataclass(frozen=True)
class BoostedTrees:
    """The arrays have an entry per tree node, with each child after its parent."""

    term_indices: tuple[int, ...]
    aggregates: tuple[Aggregate, ...]
    roots: NDArray[np.int32]
    split_columns: NDArray[np.int32]
    """The input that the node splits on; -1 at a leaf."""
    thresholds: Float32Array
    children: NDArray[np.int32]
    """The next node for a value below the threshold, for any other value, and for NaN."""
    values: NDArray[np.float64]
    """The weighted mean of the leaves below the node."""

    def predict(self, inputs: Float32Array) -> Array:
        """The correction of each candidate's log-odds."""
        return self._traverse_trees(inputs, 1)[:, 0]

    def attribute_inputs(self, inputs: Float32Array) -> Array:
        """Each input's effect along the decision paths. They sum to `predict` minus a constant."""
        return self._traverse_trees(inputs, inputs.shape[1] + 1)[:, :-1]

    def _traverse_trees(self, inputs: Float32Array, output_width: int) -> Array:
        out = np.zeros((len(inputs), output_width))
        arrays = self.roots, self.split_columns, self.thresholds, self.children, self.values
        traverse_trees(np.ascontiguousarray(inputs), *arrays, out)
        return out
