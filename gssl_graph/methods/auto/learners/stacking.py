"""The final estimator of the stack: a logistic model on the signals' log-ratios."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.methods.arrays import Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.out_of_fold import OutOfFoldSet
from gssl_graph.methods.auto.signal_protocol import (
    CLASS_PRIOR_SOURCE,
    LABEL_SOURCE,
    SMOOTHED_FEATURE_SOURCE,
    Term,
)
from gssl_graph.problem.labels import TrainingLabels


@dataclass(frozen=True)
class StackingModel:
    """A class's score is its intercept plus a weighted sum of its log-ratios."""

    weights: Array
    """A row per term: the weight at the mean degree, and its slope in the scaled degree."""
    intercepts: Array
    """A column per class: the intercept at the mean degree, and its slope."""
    multi_label: bool
    compatibility_matrices: Mapping[int, Array] = field(default_factory=dict)
    """By term index: entry (j, k) is the weight of class j's log-ratio in class k's score."""
    sample_count: int = 0
    """The number of out-of-fold rows in the fit; 0 if the weights are the prior means."""

    @classmethod
    def from_prior(cls, terms: Sequence[Term], labels: TrainingLabels) -> Self:
        weights = np.array([(term.prior.mean, term.prior.degree_slope) for term in terms])
        if any(term.source == SMOOTHED_FEATURE_SOURCE for term in terms):
            weights[[term.source == LABEL_SOURCE for term in terms]] *= (
                hp.LABEL_WEIGHT_WITH_FEATURES
            )
        if labels.multi_label:  # The class prior is then each class's exact base rate.
            weights[[term.source == CLASS_PRIOR_SOURCE for term in terms]] = 1, 0
        return cls(weights, np.zeros((2, len(labels.classes))), labels.multi_label)

    def compute_term_scores(
        self, term_index: int, log_ratios: Array, scaled_degrees: NDArray[np.float64]
    ) -> Array:
        """One term's part of the scores."""
        weight, slope = self.weights[term_index]
        node_weights = (weight + slope * scaled_degrees).astype(log_ratios.dtype)
        scores: Array = log_ratios * node_weights[:, None]
        if (matrix := self.compatibility_matrices.get(term_index)) is not None:
            # The transposes keep the product column-major, like `scores`.
            scores += (matrix.T.astype(log_ratios.dtype) @ log_ratios.T).T
        return scores

    def compute_intercepts(
        self, scaled_degrees: NDArray[np.float64], classes: Any = slice(None)
    ) -> Array:
        constants, slopes = self.intercepts[:, classes]
        return np.asarray(np.multiply(scaled_degrees[:, None], slopes, order="F") + constants)

    def split_scores(self, rows: OutOfFoldSet) -> Array:
        """`compute_term_scores` by node, class and term."""
        term_scores = [
            self.compute_term_scores(index, rows.log_ratios[:, :, index], rows.scaled_degrees)
            for index in range(len(self.weights))
        ]
        return np.stack(term_scores, axis=2)

    def compute_scores(self, rows: OutOfFoldSet) -> Array:
        intercepts = self.compute_intercepts(rows.scaled_degrees, rows.classes)
        return np.asarray(self.split_scores(rows).sum(axis=2) + intercepts)
