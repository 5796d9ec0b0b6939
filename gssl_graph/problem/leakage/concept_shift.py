"""Detection of a number that follows the class on the labeled nodes only, within a shared range.

Labels that were chosen by the number have the same distribution. The edges tell the two apart: a
true signal also agrees with the labels near the targets.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
lazy from scipy.optimize import nnls

from gssl_graph.problem.evidence import Mask
from gssl_graph.problem.leakage.comparison import (
    MIN_SAMPLE_COUNT,
    STRONG_CORRELATION,
    Comparison,
)

FloatArray = NDArray[np.float64]

_QUANTILES = np.linspace(0, 1, 7)[1:-1]
_MIN_DISTANCE = 0.2
"""In total variation, between the targets' histogram and the nearest mixture of the classes'."""
_MAX_SLOPE_RATIOS = 0.25, 0.5
"""Of the targets' slope to the labeled nodes': for its estimate, and for its upper bound."""
_MIN_Z_SCORE, _UPPER_BOUND_Z_SCORE = 3.5, 2
_MIN_NORM = 1e-9


def detect_concept_shift(values: FloatArray, has_value: Mask, comparison: Comparison) -> bool:
    """Whether `values` predict the labels, and neither resemble nor help the targets."""
    labels = comparison.labels.select_rows(has_value[comparison.labels.nodes])
    targets = np.flatnonzero(has_value & comparison.is_target)
    if min(len(labels.nodes), len(targets)) < MIN_SAMPLE_COUNT or len(labels.classes) == 1:
        return False
    samples = values[labels.nodes], values[targets]
    edges = np.unique([np.quantile(sample, _QUANTILES) for sample in samples])
    label_bins, target_bins = (np.searchsorted(edges, sample) for sample in samples)
    indicators = np.eye(len(edges) + 1)[label_bins]
    target_histogram = np.bincount(target_bins, minlength=len(edges) + 1) / len(targets)
    if _compute_distance(indicators.mean(axis=0), target_histogram) < _MIN_DISTANCE:
        return False
    class_counts = indicators.T @ labels.label_matrix
    mixture = class_counts @ nnls(class_counts, target_histogram)[0]
    if _compute_distance(mixture, target_histogram) < _MIN_DISTANCE:
        return False
    if not replace(comparison, labels=labels).predicts_class(
        sparse.csr_array(indicators), STRONG_CORRELATION
    ):
        return False
    priors = class_counts.sum(axis=0) / len(labels.nodes)
    votes = (class_counts + priors) / (indicators.sum(axis=0) + 1)[:, None]
    labeled_slope, labeled_error = _fit_slope(
        votes[label_bins], comparison.nearby_labels[labels.nodes]
    )
    target_slope, target_error = _fit_slope(votes[target_bins], comparison.nearby_labels[targets])
    return (
        labeled_slope > _MIN_Z_SCORE * labeled_error
        and target_slope < _MAX_SLOPE_RATIOS[0] * labeled_slope
        and target_slope + _UPPER_BOUND_Z_SCORE * target_error
        < _MAX_SLOPE_RATIOS[1] * labeled_slope
    )


def is_confirmed_by_edges(values: FloatArray, comparison: Comparison) -> bool:
    """Whether `values` follow the labels near the targets as they follow the labeled nodes' own."""
    values = np.nan_to_num(np.arcsinh(values), nan=np.nanmedian(np.arcsinh(values)))
    labeled_values, target_values = values[comparison.labels.nodes], values[comparison.is_target]
    direction = (labeled_values - labeled_values.mean()) @ comparison.labels.label_matrix
    projections = comparison.nearby_labels[comparison.is_target] @ direction
    signs = np.where(np.abs(projections) > _MIN_NORM, np.sign(projections), 0)
    covariance = np.vdot(signs - signs.mean(), target_values) / len(signs)
    standard_error = signs.std() * target_values.std() / len(signs) ** 0.5
    return bool(covariance > _MIN_Z_SCORE * standard_error + _MIN_NORM)


def _compute_distance(first: FloatArray, second: FloatArray) -> float:
    return float(np.abs(first - second).sum() / 2)


def _fit_slope(votes: FloatArray, nearby_labels: FloatArray) -> tuple[float, float]:
    """The slope of the direction of `nearby_labels` on `votes`, and its standard error.

    It omits the nodes that have no label nearby.
    """
    norms = np.linalg.norm(nearby_labels, axis=1)
    rows = np.flatnonzero(norms > _MIN_NORM)
    if len(rows) < MIN_SAMPLE_COUNT:
        return 0.0, np.inf
    inputs, outputs = votes[rows], nearby_labels[rows] / norms[rows, None]
    inputs, outputs = inputs - inputs.mean(axis=0), outputs - outputs.mean(axis=0)
    if (sum_of_squares := np.vdot(inputs, inputs)) < _MIN_NORM:
        return 0.0, np.inf
    products = (inputs * outputs).sum(axis=1)
    return float(products.sum() / sum_of_squares), float(
        products.std() * len(rows) ** 0.5 / sum_of_squares
    )
