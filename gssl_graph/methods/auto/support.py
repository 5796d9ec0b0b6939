"""Covariate shift between held-out and unlabeled nodes, and the support of the held-out ones.

Holding out a cluster's only label suggests that nearby labels mislead, and labels on hubs give no
information about leaves. In both cases the covariates differ: a node's proximity to labels, the
agreement among those labels, and its degree.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.methods.arrays import Array, Rows
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.signal_protocol import RowLookup

# The Kolmogorov-Smirnov statistic exceeds this times sqrt(1/m + 1/n) with probability 0.001.
_KS_CRITICAL_VALUE = 1.95


@dataclass(frozen=True)
class ValidationSupport:
    bounds: Array
    """A row per covariate: the four corners of a trapezoid that is 1 inside the support."""

    @classmethod
    def from_covariates(cls, held_out: Array) -> Self:
        margin_count = min(hp.SUPPORT_MARGIN_COUNT, len(held_out) // 4)
        corners = np.sort(held_out, axis=0)[[0, margin_count - 1, -margin_count, -1]]
        return cls(corners.T + hp.COVARIATE_TOLERANCE * np.array([-1, -0.5, 0.5, 1]))

    def extend_to_all_labels(self, fold_count: int) -> Self:
        """The support once the held-out fold is added back, which raises the label density.

        The covariates before the last, the degree, are logarithms of sums over the labels.
        """
        bounds = self.bounds.copy()
        bounds[:-1, 2:] += np.log(fold_count / (fold_count - 1))
        return type(self)(bounds)

    def compute_weights(self, covariates: Array) -> NDArray[np.float64]:
        """For each row, from 0 outside the support to 1 inside."""
        columns = zip(covariates.T, self.bounds, strict=True)
        weights = [np.interp(column, corners, (0, 1, 1, 0)) for column, corners in columns]
        return np.asarray(np.min(weights, axis=0))


def stack_covariates(
    covariates: Mapping[str, RowLookup], scaled_degrees: Array, rows: Rows
) -> Array:
    """The signals' `covariates` and the degree at `rows`, as the columns of one matrix."""
    columns = [covariates[name](rows) for name in sorted(covariates)]
    return np.column_stack([*columns, scaled_degrees[rows]])


def detect_covariate_shift(held_out: Array, unlabeled: Array) -> bool:
    """A two-sample Kolmogorov-Smirnov test on each column, ignoring shifts within the tolerance."""
    if not (len(held_out) and len(unlabeled)):
        return False
    statistic = max(
        _compute_one_sided_statistic(*samples)
        for first, second in zip(np.sort(held_out.T), np.sort(unlabeled.T), strict=True)
        for samples in ((first, second), (second, first))
    )
    return bool(statistic > _KS_CRITICAL_VALUE * (1 / len(held_out) + 1 / len(unlabeled)) ** 0.5)


def _compute_one_sided_statistic(first: Array, second: Array) -> float:
    """The largest excess of the sorted sample `first`'s distribution function over `second`'s."""
    first_cdf = np.arange(1, len(first) + 1) / len(first)
    second_cdf = np.searchsorted(second, first + hp.COVARIATE_TOLERANCE) / len(second)
    return float((first_cdf - second_cdf).max())
