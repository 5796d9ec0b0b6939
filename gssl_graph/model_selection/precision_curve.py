"""The precision of the predictions above each confidence threshold, and bounds on it."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, log
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gssl_graph.methods.auto.newton import minimize_by_newton
from gssl_graph.model_selection.metrics import compute_lower_bound
from gssl_graph.model_selection.validation_set import ScoredPredictions

FloatArray = NDArray[np.float64]

AUDIT_SIGNIFICANCE_LEVEL = 0.1
CROSS_VALIDATION_SIGNIFICANCE_LEVEL = 0.09
"""The remaining 0.01 allows for testing many thresholds."""
_CALIBRATION_SIGNIFICANCE_LEVEL = 0.04
"""The calibration model rejects a threshold that the held-out labels passed by chance."""
_THRESHOLD_COUNT = 200
_FIRST_THRESHOLD_FACTOR, _FIRST_THRESHOLD_COVERAGE = 1.3, 0.25
"""Fixed-sequence testing starts where it expects this multiple of the minimum number of audit
labels, and this fraction of all. With fewer, one error would end the sequence."""
_MIN_EXTRAPOLATED_COUNT = 5
_MAX_LOG_GROWTH_FACTOR, _BISECTION_STEP_COUNT = 12.0, 30
_CONFIDENCE_RANGE = 0.005, 0.995
_CALIBRATION_PRIOR_MEAN, _CALIBRATION_PRIOR_PRECISION = np.array([0, 1.0]), np.diag([0.1, 1.0])
"""Of the intercept and the slope. The prior mean is that of a calibrated confidence."""
_EPSILON = 1e-9


def compute_min_label_count(precision: float, level: float) -> int:
    """The number of predictions that show `precision` if all are correct."""
    return ceil(log(level) / log(precision))


@dataclass(frozen=True)
class PrecisionCurve:
    """Each array has an entry per threshold."""

    predictions: ScoredPredictions
    design_effect: float
    target_confidences: FloatArray
    """In descending order."""
    thresholds: FloatArray
    """Quantiles of `target_confidences`, and 0. They do not depend on the held-out labels."""
    target_counts: NDArray[np.intp]
    precisions: FloatArray
    sample_counts: FloatArray
    """The effective number of held-out predictions."""

    @classmethod
    def from_predictions(
        cls, predictions: ScoredPredictions, design_effect: float, target_confidences: FloatArray
    ) -> Self:
        target_confidences = np.sort(target_confidences)[::-1]
        indices = np.linspace(0, len(target_confidences) - 1, _THRESHOLD_COUNT + 1)[1:].astype(int)
        thresholds = np.union1d(target_confidences[indices], [0])[::-1]
        bins = np.searchsorted(-thresholds, -predictions.confidences - _EPSILON)
        weights = predictions.weights
        totals, successes, squares = (
            np.cumsum(np.bincount(bins, values, len(thresholds)))
            for values in (weights, weights * predictions.is_correct, weights**2)
        )
        return cls(
            predictions,
            design_effect,
            target_confidences,
            thresholds,
            target_counts=np.searchsorted(-target_confidences, -thresholds, "right"),
            precisions=successes / np.maximum(totals, _EPSILON),
            sample_counts=totals**2 / np.maximum(squares, _EPSILON) / design_effect,
        )

    def select_audited_threshold(self, precision: float) -> float | None:
        """Fixed-sequence testing: lower the threshold until a binomial test fails.

        The order and the start do not depend on the audit, so the level needs no correction.
        """
        bounds = compute_lower_bound(self.precisions, self.sample_counts, AUDIT_SIGNIFICANCE_LEVEL)
        first = self._find_first_threshold(precision)
        passed_count = int(np.cumprod(bounds[first:] >= precision).sum())
        return float(self.thresholds[first + passed_count - 1]) if passed_count else None

    def select_validated_threshold(self, precision: float) -> float | None:
        """The lowest threshold at which the held-out precision and the calibrated one suffice."""
        observed_bounds = compute_lower_bound(
            self.precisions, self.sample_counts, CROSS_VALIDATION_SIGNIFICANCE_LEVEL
        )
        means, variances = self._calibrated_precisions
        # The accepted targets are a finite sample too. The floor lets a few targets be accepted.
        target_counts = np.maximum(self.target_counts, self.sample_counts)
        counts = 1 / (variances / (means * (1 - means)) + 1 / target_counts)
        calibrated_bounds = special.betaincinv(
            means * counts, (1 - means) * counts, _CALIBRATION_SIGNIFICANCE_LEVEL
        )
        is_valid = np.minimum(observed_bounds, calibrated_bounds) >= precision
        return float(self.thresholds[is_valid][-1]) if is_valid.any() else None

    def estimate_growth_factor(self, precision: float, is_audit: bool) -> float | None:
        """How many times as many labels would show `precision`; None if no number would."""
        is_attainable = np.minimum(self.precisions, self._calibrated_precisions[0]) > precision
        is_attainable &= self.sample_counts >= min(_MIN_EXTRAPOLATED_COUNT, self.sample_counts[-1])
        level = CROSS_VALIDATION_SIGNIFICANCE_LEVEL
        if is_audit:
            level = AUDIT_SIGNIFICANCE_LEVEL
            is_attainable &= (
                self.target_counts >= _FIRST_THRESHOLD_COVERAGE * self.target_counts[-1]
            )
        return _find_growth_factor(
            self.precisions[is_attainable], self.sample_counts[is_attainable], precision, level
        )

    def _find_first_threshold(self, precision: float) -> int:
        min_count = compute_min_label_count(precision, AUDIT_SIGNIFICANCE_LEVEL)
        coverage = _FIRST_THRESHOLD_FACTOR * min_count / max(self.sample_counts[-1], _EPSILON)
        first_count = max(coverage, _FIRST_THRESHOLD_COVERAGE) * self.target_counts[-1]
        return int(np.searchsorted(self.target_counts[:-1], first_count))

    @cached_property
    def _calibrated_precisions(self) -> tuple[FloatArray, FloatArray]:
        """The mean over the targets above each threshold of Platt's model, and its variance."""
        coefficients, covariance = _fit_platt_scaling(self.predictions, self.design_effect)
        design = _build_design_matrix(self.target_confidences)
        probabilities = special.expit(design @ coefficients).clip(_EPSILON, 1 - _EPSILON)
        slopes = design * (probabilities * (1 - probabilities))[:, None]
        means = np.cumsum(probabilities)[self.target_counts - 1] / self.target_counts
        gradients = np.cumsum(slopes, axis=0)[self.target_counts - 1] / self.target_counts[:, None]
        return means, ((gradients @ covariance) * gradients).sum(axis=1)


def forecast_audit_size(confidences: FloatArray, precision: float) -> int:
    """The size of a first audit that would show `precision` if `confidences` were calibrated.

    If they stay below `precision`, it is the size that suffices if every prediction is correct.
    """
    min_count = compute_min_label_count(precision, AUDIT_SIGNIFICANCE_LEVEL)
    if not len(confidences):
        return min_count
    coverages = np.linspace(_FIRST_THRESHOLD_COVERAGE, 1, _THRESHOLD_COUNT)
    counts = np.ceil(coverages * len(confidences)).astype(int)
    means = np.cumsum(np.sort(confidences)[::-1])[counts - 1] / counts
    size = _find_growth_factor(means, coverages, precision, AUDIT_SIGNIFICANCE_LEVEL)
    return max(ceil(size or 0), min_count)


def _find_growth_factor(
    precisions: FloatArray, sample_counts: FloatArray, precision: float, level: float
) -> float | None:
    """The least multiple of `sample_counts` at which a bound on `precisions` is `precision`."""
    low, high = 0.0, _MAX_LOG_GROWTH_FACTOR
    for _ in range(_BISECTION_STEP_COUNT):
        middle = (low + high) / 2
        bounds = compute_lower_bound(precisions, sample_counts * np.exp(middle), level)
        low, high = (low, middle) if (bounds >= precision).any() else (middle, high)
    if high == _MAX_LOG_GROWTH_FACTOR:
        return None
    return float(np.exp(high)) if low else 1.0


def _build_design_matrix(confidences: FloatArray) -> FloatArray:
    log_odds = special.logit(np.clip(confidences, *_CONFIDENCE_RANGE))
    return np.column_stack([np.ones(len(confidences)), log_odds])


def _fit_platt_scaling(
    predictions: ScoredPredictions, design_effect: float
) -> tuple[FloatArray, FloatArray]:
    """A logistic regression of correctness on confidence: the coefficients and their covariance."""
    design, y_true = _build_design_matrix(predictions.confidences), predictions.is_correct
    weights = predictions.weights
    weights = weights * weights.sum() / (float(weights @ weights) or 1) / design_effect

    def compute_cost(coefficients: FloatArray) -> float:
        scores, offset = design @ coefficients, coefficients - _CALIBRATION_PRIOR_MEAN
        loss = weights @ (np.logaddexp(0, scores) - y_true * scores)
        return float(loss + offset @ _CALIBRATION_PRIOR_PRECISION @ offset / 2)

    def compute_derivatives(coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        probabilities = special.expit(design @ coefficients)
        gradient = (weights * (probabilities - y_true)) @ design
        gradient += _CALIBRATION_PRIOR_PRECISION @ (coefficients - _CALIBRATION_PRIOR_MEAN)
        hessian = (design.T * weights * probabilities * (1 - probabilities)) @ design
        return gradient, hessian + _CALIBRATION_PRIOR_PRECISION

    coefficients, _, hessian = minimize_by_newton(
        compute_cost, compute_derivatives, _CALIBRATION_PRIOR_MEAN
    )
    return coefficients, np.linalg.inv(hessian)
