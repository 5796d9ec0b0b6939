"""The training set of the learners: the signals' outputs at nodes whose labels were held out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.methods.arrays import Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.context import GraphContext
from gssl_graph.methods.auto.signal_protocol import RowLookup, SignalOutput
from gssl_graph.methods.auto.support import stack_covariates
from gssl_graph.problem.labels import TrainingLabels


@dataclass(frozen=True)
class OutOfFoldSet:
    """Every array has a row per held-out node."""

    nodes: NDArray[np.intp]
    scaled_degrees: NDArray[np.float64]
    covariates: Array
    classes: NDArray[np.intp]
    """The class of each column in the arrays below. With many classes, a row has a sample."""
    sampling_offsets: Array
    """The log of the number of classes that each column represents, as in sampled softmax."""
    y_true: Array
    log_ratios: Array
    """By node, class and term."""

    @classmethod
    def concatenate(cls, sets: Sequence[Self]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(rows, name) for rows in sets]) for name in names))

    def select_rows(self, rows: slice | NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __len__(self) -> int:
        return len(self.nodes)

    @property
    def has_sampled_classes(self) -> bool:
        return bool(self.sampling_offsets.any())

    def build_design_matrix(self) -> NDArray[np.float64]:
        """By node, class and weight: the factor of each of `StackingModel.weights`, flattened."""
        interactions = self.log_ratios * self.scaled_degrees[:, None, None]
        return np.stack([self.log_ratios, interactions], axis=3).reshape(*self.y_true.shape, -1)


class FoldData(NamedTuple):
    """The held-out rows, and unlabeled nodes to compare them with. Neither has unreached nodes."""

    held_out: OutOfFoldSet
    unlabeled: OutOfFoldSet
    """A few rows, whose `y_true` is 0."""
    unlabeled_covariates: Array

    @classmethod
    def from_outputs(
        cls,
        context: GraphContext,
        held_out: TrainingLabels,
        unlabeled_nodes: NDArray[np.intp],
        outputs: Iterable[SignalOutput],
    ) -> Self:
        """`unlabeled_nodes` are in a random order."""
        sample = unlabeled_nodes[: hp.UNLABELED_ROW_COUNT]
        if not supports_shift_correction(held_out):
            sample = sample[:0]
        nodes = np.append(held_out.nodes, sample)
        y_true = np.pad(held_out.label_matrix.toarray(), ((0, len(sample)), (0, 0)))
        scaled_degrees = context.weighted_graph.scaled_degrees
        log_ratios, reached = [], np.zeros(context.graph.node_count, bool)
        covariates: dict[str, RowLookup] = {}
        prior_scores = np.zeros(y_true.shape, np.float32)
        for output in outputs:
            log_ratios.append(output.get_log_ratios(nodes).astype(np.float32))
            prior_scores += (output.term.prior.mean or output.term.prior.scale) * log_ratios[-1]
            if output.reached is not None:
                reached |= output.reached
            covariates |= output.covariates
        classes, sampling_offsets = _sample_classes(prior_scores, y_true)
        rows = OutOfFoldSet(
            nodes,
            scaled_degrees[nodes],
            stack_covariates(covariates, scaled_degrees, nodes),
            classes,
            sampling_offsets,
            np.take_along_axis(y_true, classes, 1),
            np.stack(log_ratios, axis=2)[np.arange(len(nodes))[:, None], classes],
        )
        is_held_out = np.arange(len(nodes)) < len(held_out.nodes)
        return cls(
            rows.select_rows(reached[nodes] & is_held_out),
            rows.select_rows(reached[nodes] & ~is_held_out),
            stack_covariates(covariates, scaled_degrees, unlabeled_nodes[reached[unlabeled_nodes]]),
        )

    @classmethod
    def from_folds(cls, context: GraphContext, folds: Sequence[Self]) -> Self | None:
        """The concatenation, with the held-out rows shuffled; None without `folds`."""
        if not folds:
            return None
        rows = OutOfFoldSet.concatenate([fold.held_out for fold in folds])
        # Each unlabeled node counts once, under the labels of one fold.
        parts = [(fold, slice(index, None, len(folds))) for index, fold in enumerate(folds)]
        return cls(
            rows.select_rows(context.node_order.shuffle_labeled_nodes(rows.nodes)),
            OutOfFoldSet.concatenate([fold.unlabeled.select_rows(part) for fold, part in parts]),
            np.vstack([fold.unlabeled_covariates[part] for fold, part in parts]),
        )


def supports_shift_correction(labels: TrainingLabels) -> bool:
    """It needs class frequencies that sum to 1, and rows that have all classes."""
    return not labels.multi_label and len(labels.classes) <= hp.MAX_DENSE_CLASSES


def restrict_output(output: SignalOutput, nodes: NDArray[np.intp]) -> SignalOutput:
    """A copy of `output` that holds only the rows of the ascending `nodes`, to free the rest."""

    def restrict_lookup(lookup: RowLookup) -> RowLookup:
        values = lookup(nodes)
        return lambda rows: values[np.searchsorted(nodes, np.asarray(rows))]

    return replace(
        output,
        get_log_ratios=restrict_lookup(output.get_log_ratios),
        covariates={name: restrict_lookup(lookup) for name, lookup in output.covariates.items()},
        attribute=None,
    )


def count_sampled_classes(class_count: int) -> int:
    """The number of classes in each row of an `OutOfFoldSet`."""
    return class_count if class_count <= hp.MAX_DENSE_CLASSES else hp.SAMPLED_CLASS_COUNT


def _sample_classes(prior_scores: Array, y_true: Array) -> tuple[NDArray[np.intp], Array]:
    """Each row's top classes by `prior_scores`, then its true ones, then a random sample."""
    class_count = y_true.shape[1]
    if (sample_size := count_sampled_classes(class_count)) == class_count:
        return np.broadcast_to(np.arange(class_count), y_true.shape), np.zeros(y_true.shape)
    top_count = 2 * sample_size // 3
    top_classes = np.argpartition(-prior_scores, top_count)[:, :top_count]
    priorities = np.random.default_rng(0).random(y_true.shape) + (y_true > 0)
    np.put_along_axis(priorities, top_classes, np.inf, 1)
    offsets = np.zeros((len(y_true), sample_size))
    offsets[:, top_count:] = np.log((class_count - top_count) / (sample_size - top_count))
    return np.argsort(-priorities)[:, :sample_size], offsets
