"""One-vs-rest ranking metrics (average precision, AUROC), and binomial confidence intervals."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gssl_graph.utils.text import format_percent

_MAX_TOP_COUNT = 100
_Z_SCORE_95 = 1.96
_MIN_SUCCESS_COUNT = 1e-9
"""The beta distribution is undefined at 0."""


@dataclass(frozen=True)
class RareClass:
    """One-vs-rest ranking metrics for one class. Tied scores count as randomly ordered."""

    name: Hashable
    share: float
    """The class's prevalence among the scored nodes: the average precision of a random order."""
    average_precision: float
    auroc: float
    top: int
    """The number of highest scores that `precision_at_top` covers."""
    precision_at_top: float

    @classmethod
    def from_scores(
        cls,
        name: Hashable,
        scores: NDArray[np.float64],
        y_true: NDArray[np.bool_],
        weights: NDArray[np.float64] | None = None,
    ) -> Self:
        """`weights` must be positive, with a mean of 1."""
        # These equal scikit-learn's `average_precision_score` and `roc_auc_score`. Importing those
        # takes longer than a whole evaluation of a small graph, and each would sort `scores` again.
        weights = np.ones(len(scores)) if weights is None else weights
        tie_groups = np.unique(-scores, return_inverse=True)[1]
        group_sizes = np.bincount(tie_groups, weights)
        group_positives = np.bincount(tie_groups, weights * y_true)
        group_negatives = group_sizes - group_positives
        positive_count = float(weights @ y_true)
        negative_count = len(y_true) - positive_count
        true_positives, predicted_positives = np.cumsum(group_positives), np.cumsum(group_sizes)
        precisions = true_positives / predicted_positives
        # A negative with a tied score counts as half.
        lower_negatives = negative_count - np.cumsum(group_negatives) + group_negatives / 2
        top_count = min(_MAX_TOP_COUNT, max(round(positive_count), 1))
        top_positives = np.interp(top_count, [0, *predicted_positives], [0, *true_positives])
        return cls(
            name=name,
            share=positive_count / len(y_true),
            average_precision=float(group_positives @ precisions / positive_count),
            auroc=float(
                group_positives @ lower_negatives / positive_count / max(negative_count, 1)
            ),
            top=top_count,
            precision_at_top=float(top_positives / top_count),
        )

    def __str__(self) -> str:
        return (
            f"average precision {self.average_precision:.3f} ({self.share:.3f} by chance), AUROC "
            f"{self.auroc:.3f}, and {format_percent(self.precision_at_top)} right "
            f"in the top {self.top:,}"
        )


def compute_effective_count(weights: NDArray[np.float64]) -> float:
    """Kish's effective sample size: the number of equal weights that give the same variance."""
    return float(weights.sum() ** 2 / (weights @ weights))


def compute_lower_bound(proportion: Any, sample_count: Any, level: float) -> Any:
    """The one-sided Clopper-Pearson bound, which is too high with the probability `level`."""
    successes = np.maximum(proportion * sample_count, _MIN_SUCCESS_COUNT)
    return special.betaincinv(successes, (1 - proportion) * sample_count + 1, level)


def compute_exact_interval(proportion: float, sample_count: float) -> tuple[float, float]:
    """The 95% Clopper-Pearson interval for a `proportion` of `sample_count` trials."""
    lower, complement = compute_lower_bound(
        np.array([proportion, 1 - proportion]), sample_count, 0.025
    )
    return float(lower), float(1 - complement)


def compute_wilson_interval(proportion: float, sample_count: float) -> tuple[float, float]:
    """The 95% Wilson score interval for a `proportion` of `sample_count` trials."""
    z_squared = _Z_SCORE_95**2
    center = (proportion * sample_count + z_squared / 2) / (sample_count + z_squared)
    variance = proportion * (1 - proportion) * sample_count + z_squared / 4
    half_width = (z_squared * variance) ** 0.5 / (sample_count + z_squared)
    return max(center - half_width, 0.0), min(center + half_width, 1.0)
