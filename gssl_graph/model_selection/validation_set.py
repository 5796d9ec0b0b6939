"""The labels and predictions on which `evaluate` and `accept` rest."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.fitted_run import FittedRun
from gssl_graph.loading import Problem
from gssl_graph.model_selection.covariate_shift import (
    ImportanceWeights,
    detect_shifts,
    estimate_importance_weights,
)
from gssl_graph.model_selection.covariates import (
    DECIMALS,
    Covariate,
    CovariateKind,
    compute_covariates,
)
from gssl_graph.model_selection.cross_validation import (
    HeldOutPredictions,
    find_unlabeled_targets,
    predict_held_out,
)
from gssl_graph.model_selection.metrics import (
    compute_effective_count,
    compute_exact_interval,
    compute_wilson_interval,
)
from gssl_graph.problem.decision import argmax_with_tolerance, compute_predicted_mask
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.problem.split_keys import SplitKeys
from gssl_graph.utils.cache import cached
from gssl_graph.utils.parameter_names import format_parameter

FloatArray = NDArray[np.float64]
Basis = Literal["cross-validation", "time", "group", "audit"]

_WEIGHTED_DESIGN_EFFECT = 1.5
"""Importance weights are estimates, whose own error adds to the variance."""
_CROSS_VALIDATION_DESIGN_EFFECT = 1.5
"""Two labels that predict each other have correlated errors, which can double the variance."""
_MIN_TIME_GROUP_COUNT = 10
"""Fewer distinct times cannot show how errors are correlated."""
_MAX_SINGLETON_FRACTION = 0.5


class ScoredPredictions(NamedTuple):
    """An entry per predicted (node, class) pair. An unreached node has none."""

    confidences: FloatArray
    class_indices: NDArray[np.intp]
    is_correct: NDArray[np.bool_]
    weights: FloatArray
    groups: NDArray[np.intp]

    def select_entries(self, mask: NDArray[np.bool_]) -> ScoredPredictions:
        return ScoredPredictions._make(values[mask] for values in self)

    @property
    def precision(self) -> float | None:
        return (
            float(np.average(self.is_correct, weights=self.weights)) if len(self.weights) else None
        )


@dataclass(frozen=True)
class ValidationSet:
    basis: Basis
    fold_count: int
    labels: TrainingLabels
    probabilities: FloatArray
    """Predicted without `labels`, with a row for each; NaN if the node is unreached."""
    importance: ImportanceWeights
    groups: NDArray[np.intp]
    """Each label's group. Errors in different groups count as independent."""
    target_count: int
    """The number of unlabeled targets."""

    @classmethod
    def from_audit(cls, run: FittedRun) -> Self:
        problem = run.problem
        assert problem.audit_labels
        rows = np.flatnonzero(_find_audited_targets(problem))
        labels, probabilities = (
            problem.audit_labels.select_rows(rows),
            run.audit_probabilities[rows],
        )
        target_confidences = run.confidence[find_unlabeled_targets(problem)]
        importance = _compare_audit_with_targets(probabilities.max(axis=1), target_confidences)
        return cls("audit", 1, labels, probabilities, importance, rows, len(target_confidences))

    @classmethod
    def from_folds(
        cls,
        problem: Problem,
        predictions: HeldOutPredictions,
        importance: ImportanceWeights | None = None,
    ) -> Self:
        """`importance` is estimated unless it is given."""
        folds, keys = predictions.folds, problem.attributed_graph.split_keys
        labels = problem.training_labels.select_rows(folds.is_held_out)
        return cls(
            basis=keys.parameter if keys else "cross-validation",
            fold_count=len(folds),
            labels=labels,
            probabilities=predictions.probabilities[folds.is_held_out],
            importance=importance or _compare_with_targets(problem, predictions, labels),
            groups=_assign_groups(keys, labels.nodes),
            target_count=int(np.count_nonzero(find_unlabeled_targets(problem))),
        )

    @property
    def weights(self) -> FloatArray:
        weights = self.importance.weights
        return np.ones(len(self.labels.nodes)) if weights is None else weights

    def list_predictions(self, tol: float = 0.0) -> ScoredPredictions:
        class_indices = argmax_with_tolerance(self.probabilities, tol)
        pairs = np.nonzero(
            compute_predicted_mask(self.probabilities, class_indices, self.labels.multi_label)
        )
        rows, columns = pairs
        is_correct = self.labels.compute_class_mask()[pairs]
        return ScoredPredictions(
            self.probabilities[pairs], columns, is_correct, self.weights[rows], self.groups[rows]
        )

    def compute_design_effect(
        self, is_correct: NDArray[np.bool_], weights: FloatArray, groups: NDArray[np.intp]
    ) -> float:
        """The factor by which correlated errors raise the variance of the mean of `is_correct`."""
        if not len(weights):
            return 1.0
        residuals = weights * (is_correct - np.average(is_correct, weights=weights))
        if self.basis == "audit" or is_correct.all() or not is_correct.any():
            residuals = weights  # The worst case: a group's errors are perfectly correlated.
        group_sums = np.bincount(groups, residuals)
        effect = max(float(group_sums @ group_sums / (residuals @ residuals)), 1.0)
        return effect if self.importance.weights is None else effect * _WEIGHTED_DESIGN_EFFECT

    def compute_accuracy_interval(self, is_correct: NDArray[np.bool_]) -> tuple[float, float]:
        """The 95% interval of the targets' accuracy. `is_correct` has an entry per label."""
        accuracy = float(np.average(is_correct, weights=self.weights))
        if self.basis == "audit":
            return compute_exact_interval(accuracy, len(is_correct))
        effect = self.compute_design_effect(is_correct, self.weights, self.groups)
        count = compute_effective_count(self.weights) / effect / _CROSS_VALIDATION_DESIGN_EFFECT
        # The targets are a finite sample too. The floor keeps the interval useful if they are few.
        target_count = max(self.target_count, len(is_correct))
        return compute_wilson_interval(accuracy, 1 / (1 / count + 1 / target_count))


def describe_basis(basis: Basis, label_count: int, fold_count: int) -> str:
    """A noun phrase for the labels that an estimate rests on."""
    match basis:
        case "audit":
            return f"{label_count:,} audit labels"
        case "time":
            return f"the latest {label_count:,} labels, held out at once"
        case "group":
            return f"{label_count:,} labels, held out by group in {fold_count} folds"
    split = f"in {fold_count} folds" if fold_count > 1 else "at once"
    return f"{label_count:,} labels, held out {split}"


def has_audit(problem: Problem) -> bool:
    return bool(_find_audited_targets(problem).any())


@cached
def build_validation_set(run: FittedRun) -> ValidationSet:
    """The audit of `run`, or else its cross-validation."""
    if has_audit(run.problem):
        return ValidationSet.from_audit(run)
    return ValidationSet.from_folds(run.problem, predict_held_out(run))


def _assign_groups(keys: SplitKeys | None, nodes: NDArray[np.intp]) -> NDArray[np.intp]:
    """Nodes with the same time form a group too, such as the entries of one race."""
    if keys:
        ranks = keys.compute_ranks(nodes)
        if keys.parameter == "group" or ranks.max() + 1 >= _MIN_TIME_GROUP_COUNT:
            return ranks
    return np.arange(len(nodes))


def _find_audited_targets(problem: Problem) -> NDArray[np.bool_]:
    """The mask of the audit labels that are on targets. Only these represent the targets."""
    nodes = problem.audit_labels.nodes if problem.audit_labels else np.empty(0, np.intp)
    return np.ones(len(nodes), bool) if problem.targets is None else problem.targets[nodes]


def _compare_audit_with_targets(
    confidences: FloatArray, target_confidences: FloatArray
) -> ImportanceWeights:
    """An audit gets no weights. It is declined if it is no longer a sample of the targets."""
    reason = (
        "the audit nodes have other confidences than the unlabeled targets, so they are no random "
        "sample of those. That happens if many targets were added, or were selected and labeled, "
        "or if labeling changes a node's features. Turn the audit into training labels, and label "
        f"a new one from {format_parameter('sample_audit_nodes')}."
    )
    audit, targets = (
        np.nan_to_num(values).round(DECIMALS) for values in (confidences, target_confidences)
    )
    covariate = Covariate(CovariateKind.CONFIDENCE, audit, targets, reason)
    is_shifted = len(target_confidences) and detect_shifts([covariate])[1].any()
    return ImportanceWeights(failure_reason=reason if is_shifted else None)


def _compare_with_targets(
    problem: Problem, predictions: HeldOutPredictions, held_out: TrainingLabels
) -> ImportanceWeights:
    if not len(predictions.target_sample):
        return ImportanceWeights()
    is_predictable = problem.training_labels.find_predictable_labels()
    if np.mean(~is_predictable[predictions.folds.is_held_out]) > _MAX_SINGLETON_FRACTION:
        cause = "most labels are the only one of their class, and cannot be predicted when held out"
    else:
        covariates = compute_covariates(problem, predictions)
        importance = estimate_importance_weights(covariates, held_out.compute_class_mask())
        if not importance.failure_reason:
            return importance
        cause = importance.failure_reason
    advice = f"Label an audit: random nodes, which {format_parameter('sample_audit_nodes')} draws."
    if problem.targets is None:
        advice += f" If only some nodes matter, name them with {format_parameter('targets')}."
    return ImportanceWeights(failure_reason=f"{cause}. {advice}")
