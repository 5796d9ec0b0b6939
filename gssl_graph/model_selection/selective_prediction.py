"""Selective prediction (`accept`): the confidence thresholds that guarantee a precision."""

from collections.abc import Hashable
from itertools import groupby
from math import ceil
from numbers import Real
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gssl_graph.errors import InputError
from gssl_graph.fitted_run import FittedRun
from gssl_graph.model_selection.accepted import Accepted, ClassAcceptance
from gssl_graph.model_selection.cross_validation import find_unlabeled_targets
from gssl_graph.model_selection.metrics import compute_effective_count, compute_lower_bound
from gssl_graph.model_selection.precision_curve import (
    CROSS_VALIDATION_SIGNIFICANCE_LEVEL,
    PrecisionCurve,
    compute_min_label_count,
    forecast_audit_size,
)
from gssl_graph.model_selection.validation_set import (
    ScoredPredictions,
    ValidationSet,
    build_validation_set,
    describe_basis,
    has_audit,
)
from gssl_graph.utils.cache import cached
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.text import format_exact_percent

_MIN_VALIDATED_LABEL_COUNT = 10
"""Fewer labels cannot estimate the precision, so only the minimum count is reported."""
_MAX_FALLBACK_WEIGHT = 0.5
_WEAK_CLASS_ERROR_FACTOR, _WEAK_CLASS_SIGNIFICANCE_LEVEL = 2, 0.05
"""A class is left out if its error rate is significantly above this multiple of the allowed one."""
_MIN_GROWTH_FACTOR = 1.1


class _Candidates(NamedTuple):
    """The predicted (node, class) pairs that the validation set represents."""

    rows: NDArray[np.intp]
    class_indices: NDArray[np.intp]
    confidences: NDArray[np.float64]


def accept_predictions(run: FittedRun, precision: float, per_class: bool) -> Accepted:
    if not (isinstance(precision, Real) and 0 < precision < 1):
        raise InputError(
            f"{format_parameter('precision')} is {precision!r}; expected a number between 0 and 1, "
            "such as 0.95."
        )
    if not isinstance(per_class, bool | np.bool_):
        raise InputError(
            f"{format_parameter('per_class')} must be True or False; got {per_class!r}."
        )
    precision, labels = float(precision), run.problem.training_labels
    if not has_audit(run.problem):
        if len(labels.nodes) < _MIN_VALIDATED_LABEL_COUNT:
            min_count = compute_min_label_count(precision, CROSS_VALIDATION_SIGNIFICANCE_LEVEL)
            return _decline_for_label_count(
                run, precision, max(min_count, _MIN_VALIDATED_LABEL_COUNT)
            )
        labels.check_class_variation()
    validation = build_validation_set(run)
    accepted = _apply_validation_set(run, validation, precision, per_class)
    accepted.basis = validation.basis
    accepted.basis_description = describe_basis(
        validation.basis, len(validation.labels.nodes), validation.fold_count
    )
    return accepted


def _apply_validation_set(
    run: FittedRun, validation: ValidationSet, precision: float, per_class: bool
) -> Accepted:
    if reason := validation.importance.failure_reason:
        return Accepted({}, precision, None, reason, None, _forecast_audit_size(run, precision))
    candidates, predictions = _list_candidates(run), validation.list_predictions()
    if not len(candidates.rows):
        reason = "no unlabeled target has a prediction that the held-out labels represent."
        return Accepted({}, precision, reason=reason)
    classes = np.unique(candidates.class_indices).tolist()
    by_class = {
        index: predictions.select_entries(predictions.class_indices == index) for index in classes
    }
    if per_class:
        curves = [
            _build_curve(
                validation,
                by_class[index],
                candidates.confidences[candidates.class_indices == index],
            )
            for index in classes
        ]
        thresholds = [_select_threshold(validation, curve, precision) for curve in curves]
    else:
        curves = [_build_curve(validation, predictions, candidates.confidences)]
        thresholds = [_select_threshold(validation, curves[0], precision)] * len(classes)

    is_accepted, acceptances = np.zeros(len(candidates.rows), bool), {}
    for index, threshold in zip(classes, thresholds, strict=True):
        is_above = candidates.class_indices == index
        is_above &= candidates.confidences >= (threshold or 0)
        confidences = candidates.confidences[is_above]
        acceptance = _build_class_acceptance(by_class[index], threshold, confidences, precision)
        acceptances[run.classes[index]] = acceptance
        if acceptance.count:
            is_accepted |= is_above
    if is_accepted.any():
        accepted = _collect_pairs(
            run, _Candidates._make(values[is_accepted] for values in candidates), precision
        )
    else:
        accepted = _decline_for_precision(run, validation, curves, precision)
    accepted.per_class = acceptances
    return accepted


@cached
def _list_candidates(run: FittedRun) -> _Candidates:
    is_candidate = find_unlabeled_targets(run.problem)
    # Held-out labels do not represent the nodes that auto's fallback predicts, and an audit does.
    if run.untested is not None and not has_audit(run.problem):
        is_candidate = is_candidate & (run.untested < _MAX_FALLBACK_WEIGHT)
    rows, class_indices = np.nonzero(run.chosen & is_candidate[:, None])
    return _Candidates(rows, class_indices, run.probabilities[rows, class_indices])


def _build_curve(
    validation: ValidationSet, predictions: ScoredPredictions, confidences: NDArray[np.float64]
) -> PrecisionCurve:
    effect = validation.compute_design_effect(
        predictions.is_correct, predictions.weights, predictions.groups
    )
    return PrecisionCurve.from_predictions(predictions, effect, confidences)


def _select_threshold(
    validation: ValidationSet, curve: PrecisionCurve, precision: float
) -> float | None:
    if validation.basis == "audit":
        return curve.select_audited_threshold(precision)
    return curve.select_validated_threshold(precision)


def _build_class_acceptance(
    predictions: ScoredPredictions,
    threshold: float | None,
    confidences: NDArray[np.float64],
    precision: float,
) -> ClassAcceptance:
    """For one class: its held-out `predictions`, and the `confidences` that reach `threshold`."""
    predictions = predictions.select_entries(predictions.confidences >= (threshold or 0))
    observed, support = predictions.precision, len(predictions.weights)
    if threshold is None:
        reason = f"no threshold shows a precision of {format_exact_percent(precision)}"
        return ClassAcceptance(0, None, observed, support, reason)
    if observed is not None:
        sample_count = compute_effective_count(predictions.weights)
        error_rate = compute_lower_bound(1 - observed, sample_count, _WEAK_CLASS_SIGNIFICANCE_LEVEL)
        if error_rate > _WEAK_CLASS_ERROR_FACTOR * (1 - precision):
            reason = f"its precision is clearly below {format_exact_percent(precision)}"
            return ClassAcceptance(0, None, observed, support, reason)
    lowest_confidence = float(confidences.min()) if len(confidences) else threshold
    return ClassAcceptance(len(confidences), lowest_confidence, observed, support)


def _collect_pairs(run: FittedRun, pairs: _Candidates, precision: float) -> Accepted:
    nodes = [run.nodes[row] for row in pairs.rows.tolist()]
    names = np.fromiter(run.classes, object)[pairs.class_indices]
    labels: dict[Hashable, Any] = dict(zip(nodes, names, strict=True))
    if run.multi_label:
        by_node = groupby(zip(nodes, names, strict=True), itemgetter(0))
        labels = {node: frozenset(name for _, name in group) for node, group in by_node}
    accepted = Accepted(labels, precision, float(pairs.confidences.min()))
    accepted.indices, accepted.multi_label = (pairs.rows, pairs.class_indices), run.multi_label
    return accepted


def _decline_for_precision(
    run: FittedRun, validation: ValidationSet, curves: list[PrecisionCurve], precision: float
) -> Accepted:
    """Accept nothing, and estimate how many labels would let any of `curves` pass."""
    is_audit, percent = validation.basis == "audit", format_exact_percent(precision)
    factors = [curve.estimate_growth_factor(precision, is_audit) for curve in curves]
    if (factor := min(filter(None, factors), default=None)) is None:
        reason = (
            f"even the most confident predictions were not correct more than {percent} of the "
            "time, so no number of labels would show that. Lower the precision, or improve the "
            "predictions with more training labels or features."
        )
        return Accepted({}, precision, reason=reason)
    if factor == 1:  # Some threshold passes its own test, so the decision was close.
        factor = _MIN_GROWTH_FACTOR
    if not is_audit:
        label_count = len(run.problem.training_labels.nodes)
        return _decline_for_label_count(run, precision, ceil(label_count * factor))
    audit_count = len(validation.labels.nodes)
    missing_count = ceil(audit_count * factor) - audit_count
    reason = (
        f"{audit_count:,} audit labels are too few to show a precision of {percent}. It takes "
        f"about {missing_count:,} more."
    )
    if missing_count >= validation.target_count:
        reason += f" Only {validation.target_count:,} targets are unlabeled."
    return Accepted({}, precision, None, reason, len(run.known) + missing_count, missing_count)


def _decline_for_label_count(run: FittedRun, precision: float, required_count: int) -> Accepted:
    reason = (
        f"{len(run.problem.training_labels.nodes):,} labels are too few to show a precision of "
        f"{format_exact_percent(precision)}. It takes about {required_count:,}."
    )
    return Accepted(
        {}, precision, None, reason, required_count, _forecast_audit_size(run, precision)
    )


def _forecast_audit_size(run: FittedRun, precision: float) -> int:
    return forecast_audit_size(_list_candidates(run).confidences, precision)
