"""Importance weights that make the held-out labels represent the targets, if any can.

The two samples are compared on each covariate. If they differ, exponential tilting finds weights
that equalize the means, and the weighted labels are compared with the targets again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from scipy import special
lazy from scipy import optimize

from gssl_graph.model_selection.covariates import Covariate, CovariateKind
from gssl_graph.model_selection.metrics import compute_effective_count

FloatArray = NDArray[np.float64]

_SHIFT_SIGNIFICANCE_LEVEL = 0.003
"""For all covariates together. Held-out labels are dependent, so the actual level is about 1%."""
_MIN_SHIFT = 0.05
"""A smaller distance between two distribution functions hardly changes an estimate."""
_BALANCE_SIGNIFICANCE_LEVEL = 0.1
_REMAINING_SHIFT_RANGE = 0.1, 0.25
"""A distance after weighting always passes below this range, and never above it."""
_MIN_EFFECTIVE_FRACTION, _MIN_EFFECTIVE_COUNT_RANGE = 0.4, (60, 200)
"""Weights that leave a smaller effective sample extrapolate from a few labels."""
_COEFFICIENT_SCALE = 1.0
"""The prior standard deviation of the coefficient of a standardized feature."""
_EPSILON = 1e-6
_CAUSE_FRACTION = 0.75
"""The first covariate with this fraction of the largest distance is reported as the cause."""


@dataclass(frozen=True)
class ImportanceWeights:
    weights: FloatArray | None = None
    """One per held-out label, with a mean of 1; None if no covariate shift was detected."""
    failure_reason: str | None = None
    """Why no weights make the held-out labels represent the targets."""


def estimate_importance_weights(
    covariates: Sequence[Covariate], y_true: NDArray[np.bool_]
) -> ImportanceWeights:
    """`y_true` is the mask of the held-out labels' classes."""
    distances, is_shifted = detect_shifts(covariates)
    if not is_shifted.any():
        return ImportanceWeights()
    shifted = list(compress(covariates, is_shifted))
    selections = [shifted]
    if distances.max() <= _REMAINING_SHIFT_RANGE[0]:
        # Weak predictions do not determine the class weights, and so small a shift needs none.
        selections.append([item for item in shifted if item.kind is CovariateKind.INPUT])
    for selection in selections:
        if _is_balanced(covariates, weights := _fit_tilting_weights(selection, y_true)):
            return ImportanceWeights(weights)
    cause = covariates[int(np.argmax(distances >= _CAUSE_FRACTION * distances.max()))]
    return ImportanceWeights(failure_reason=cause.shift_description)


def detect_shifts(covariates: Sequence[Covariate]) -> tuple[FloatArray, NDArray[np.bool_]]:
    """Each covariate's distance between the two samples, and whether it is significant."""
    label_count, target_count = len(covariates[0].held_out), len(covariates[0].targets)
    distances = _compute_distances(covariates, np.ones(label_count))
    level = _SHIFT_SIGNIFICANCE_LEVEL / len(covariates)
    critical_distance = _compute_critical_distance(label_count, target_count, level)
    return distances, distances > max(critical_distance, _MIN_SHIFT)


def _is_balanced(covariates: Sequence[Covariate], weights: FloatArray) -> bool:
    """Whether `weights` leave enough labels, and make those resemble the targets."""
    effective_count = compute_effective_count(weights)
    min_count = np.clip(_MIN_EFFECTIVE_FRACTION * len(weights), *_MIN_EFFECTIVE_COUNT_RANGE)
    critical_distance = _compute_critical_distance(
        effective_count, len(covariates[0].targets), _BALANCE_SIGNIFICANCE_LEVEL / len(covariates)
    )
    max_distance = np.clip(critical_distance, *_REMAINING_SHIFT_RANGE)
    distances = _compute_distances(covariates, weights)
    return bool(effective_count >= min_count and distances.max() <= max_distance)


def _compute_distances(covariates: Sequence[Covariate], weights: FloatArray) -> FloatArray:
    """Each covariate's Kolmogorov-Smirnov distance, with `weights` on the held-out labels."""
    target_count = len(covariates[0].targets)
    signed_weights = np.append(weights / weights.sum(), np.full(target_count, -1 / target_count))
    distances = []
    for covariate in covariates:
        ranks = np.unique(np.append(covariate.held_out, covariate.targets), return_inverse=True)[1]
        distances.append(np.abs(np.cumsum(np.bincount(ranks, signed_weights))).max())
    return np.array(distances)


def _compute_critical_distance(label_count: float, target_count: int, level: float) -> float:
    """The distance that two samples of one distribution exceed with the probability `level`."""
    return float(special.kolmogi(level) * np.sqrt(1 / label_count + 1 / target_count))


def _fit_tilting_weights(covariates: Sequence[Covariate], y_true: NDArray[np.bool_]) -> FloatArray:
    """Weights in proportion to exp(features @ coefficients) that match the targets' moments.

    For an input, the features are the moments themselves. For a class, the feature is the true
    class and the moment its predicted probability, which corrects label shift.
    """
    features, moments = [], []
    for covariate in covariates:
        if covariate.kind is CovariateKind.INPUT:
            for moment in _list_quantile_moments(covariate):
                features.append(moment[: len(y_true)])
                moments.append(moment)
        elif covariate.kind is CovariateKind.CLASS:
            features.append(y_true[:, covariate.class_index].astype(float))
            moments.append(np.append(covariate.held_out, covariate.targets))
    if not features:
        return np.ones(len(y_true))
    design = _standardize_columns(np.column_stack(features))
    held_out, targets = np.split(_standardize_columns(np.column_stack(moments)), [len(y_true)])
    # In units of a mean's standard error, so that the prior matters less with more labels.
    deviations = (held_out - targets.mean(axis=0)) * np.sqrt(min(len(held_out), len(targets)))

    def compute_residuals(coefficients: FloatArray) -> FloatArray:
        weights = special.softmax(design @ coefficients)
        return np.append(weights @ deviations, coefficients / _COEFFICIENT_SCALE)

    def compute_jacobian(coefficients: FloatArray) -> FloatArray:
        weights = special.softmax(design @ coefficients)
        covariances = (deviations.T * weights) @ (design - weights @ design)
        return np.vstack([covariances, np.eye(len(coefficients)) / _COEFFICIENT_SCALE])

    fit = optimize.least_squares(compute_residuals, np.zeros(len(features)), compute_jacobian)
    return np.asarray(np.maximum(len(y_true) * special.softmax(design @ fit.x), _EPSILON))


def _list_quantile_moments(covariate: Covariate) -> list[FloatArray]:
    """The first two powers of each value's centered quantile among the targets."""
    values, targets = np.append(covariate.held_out, covariate.targets), np.sort(covariate.targets)
    ranks = np.searchsorted(targets, values, "left") + np.searchsorted(targets, values, "right")
    quantiles = ranks / len(targets) - 1
    return [quantiles, quantiles**2]


def _standardize_columns(matrix: FloatArray) -> FloatArray:
    deviations = matrix - matrix.mean(axis=0)
    return np.asarray(deviations / np.maximum(deviations.std(axis=0), _EPSILON))
