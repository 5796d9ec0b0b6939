"""The base class of the signals that regress the labels on a feature matrix."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gssl_graph.methods.arrays import Array, Rows
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.context import GraphContext
from gssl_graph.methods.auto.feature_matrices import (
    FeatureMatrix,
)
from gssl_graph.methods.auto.signal_protocol import (
    Contributions,
    SignalOutput,
    Term,
    compute_prior_scores,
)
from gssl_graph.methods.auto.signals.ridge import Ridge
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.utils.progress import poll_progress


@dataclass(frozen=True)
class RegressionSignal(ABC):
    ridge: Ridge = field(default=Ridge(), kw_only=True)

    @property
    @abstractmethod
    def term(self) -> Term: ...

    @abstractmethod
    def build_matrix(self, context: GraphContext) -> FeatureMatrix | None:
        """None if the graph lacks the properties that the matrix is built from."""

    @abstractmethod
    def attribute_columns(
        self, context: GraphContext, matrix: FeatureMatrix, coefficients: Array, node: int
    ) -> Contributions:
        """The contributions of the columns in the row of `node`."""

    @property
    def terms(self) -> Sequence[Term]:
        return [self.term]

    def tune_ridge(self, context: GraphContext, labels: TrainingLabels) -> Self:
        poll_progress()
        matrix = self.build_matrix(context)
        assert matrix, "a signal is tuned on the graph that it was created for"
        ridge = Ridge.from_cross_validation(
            *_select_training_rows(matrix, context, labels),
            compute_prior_scores(labels),
            labels.multi_label,
        )
        return replace(self, ridge=ridge)

    @classmethod
    def select_best(
        cls, variants: Iterable[Self], context: GraphContext, labels: TrainingLabels
    ) -> list[Self]:
        """At most one significant variant. A later one must beat the earlier ones by a margin."""
        best, threshold = [], hp.MIN_LOG_LIKELIHOOD_GAIN
        for variant in variants:
            signal = variant.tune_ridge(context, labels)
            if signal.ridge.gain > threshold:
                best = [signal]
            threshold = hp.SELECTION_MARGIN * (
                max(threshold, signal.ridge.gain) + 2 * hp.MIN_LOG_LIKELIHOOD_GAIN
            )
        return best

    def compute_outputs(
        self, context: GraphContext, labels: TrainingLabels, tol: float
    ) -> Iterator[SignalOutput]:
        if not (matrix := self.build_matrix(context)):
            return
        poll_progress()
        training_rows, y_true = _select_training_rows(matrix, context, labels)
        coefficients, intercepts = self.ridge.fit_coefficients(training_rows, y_true)
        training_scores = training_rows[: hp.SAMPLE_SIZE] @ coefficients + intercepts
        score_limit = hp.MAX_EXTRAPOLATION * float(np.abs(training_scores).max(initial=0))

        def predict_rows(rows: Rows) -> Array:
            scores: Array = matrix.values[rows] @ coefficients + intercepts
            return scores * matrix.is_present[rows, None]

        def get_log_ratios(rows: Rows) -> Array:
            scores = predict_rows(rows)
            return scores * _compute_extrapolation_factors(scores, score_limit)

        def attribute_node(node: int) -> Contributions:
            if not matrix.is_present[node]:
                return ()
            factor = _compute_extrapolation_factors(predict_rows(np.array([node])), score_limit)
            return self.attribute_columns(context, matrix, coefficients * factor, node)

        reached = matrix.is_present if self.term.uses_features else None
        yield SignalOutput(self.term, get_log_ratios, reached, attribute=attribute_node)


def _compute_extrapolation_factors(scores: Array, limit: float) -> Array | float:
    """A factor per row, which is 1 up to a score of `limit` and then decays quadratically.

    If the labeled rows barely differ, the coefficients are large and extrapolate badly.
    """
    magnitudes = np.abs(scores)
    if magnitudes.max(initial=0) <= limit:
        return 1.0
    return np.asarray((limit / np.maximum(magnitudes.max(axis=1, keepdims=True), limit or 1)) ** 2)


def _select_training_rows(
    matrix: FeatureMatrix, context: GraphContext, labels: TrainingLabels
) -> tuple[Any, Array]:
    """The non-empty rows of the labeled nodes, shuffled, and their labels."""
    order = context.node_order.shuffle_labeled_nodes(labels.nodes)
    order = order[matrix.is_present[labels.nodes[order]]]
    return matrix.values[labels.nodes[order]], labels.label_matrix[order].astype(
        "float32"
    ).toarray()
