"""Classification reports: the metrics of a cross-validation, and their text and JSON forms."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from math import nan
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.graph import as_scalar
from gssl_graph.loading import Problem
from gssl_graph.model_selection.metrics import RareClass
from gssl_graph.model_selection.validation_set import (
    Basis,
    ScoredPredictions,
    ValidationSet,
    describe_basis,
)
from gssl_graph.problem.decision import argmax_with_tolerance, compute_predicted_mask
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.problem.leakage import LEAK_REASON
from gssl_graph.utils.text import format_fraction, format_name, format_percent, format_table
from gssl_graph.utils.values import is_missing

FloatArray = NDArray[np.float64]

_CONFIDENCE_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_CALIBRATION_BIN_COUNT = 10
_MIN_PROBABILITY = 1e-12
_MIN_RARE_CLASS_SUPPORT = 5
_MAX_RARE_CLASS_PREVALENCE = 0.15
_MAX_PRINTED_CLASSES = 20
_MAX_PRINTED_CONFUSIONS = 5


@dataclass(frozen=True)
class ClassScore:
    precision: float
    recall: float
    f1: float
    support: int
    """The number of held-out labels of the class."""


@dataclass(frozen=True)
class Acceptance:
    """The coverage and precision of the predictions with a confidence of at least `threshold`."""

    threshold: float
    coverage: float
    """Their fraction of all predictions."""
    precision: float | None
    """The fraction of them that is correct; None if `coverage` is 0."""


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """A method's metrics on held-out labels. An unreached node counts as an error.

    In a multi-label task, a prediction is correct if its most probable class is among the node's
    classes; `per_class` and `log_loss` treat each class as a binary task, and `acceptance` counts
    (node, class) pairs.
    """

    method: str
    folds: int
    count: int
    """The number of held-out labels."""
    unreached: int
    """The number of held-out labels with no path to a training label."""
    accuracy: float
    macro_f1: float
    """The mean of the classes' F1."""
    log_loss: float
    """In nats. An unreached node counts as a uniform distribution."""
    calibration_error: float
    """The expected calibration error, over ten confidence bins of equal width; from 0 to 1."""
    classes: tuple[Hashable, ...]
    per_class: Mapping[Hashable, ClassScore]
    """Each class's `precision`, `recall`, `f1` and `support`."""
    confusion: NDArray[np.int64]
    """Counts, with a row per true class and a column per predicted class."""
    acceptance: tuple[Acceptance, ...]
    """For each confidence `threshold`: the `coverage` and `precision` at or above it."""
    interval: tuple[float, float]
    """The accuracy's 95% interval."""
    baseline: float
    """The accuracy of always predicting the majority class."""
    rare_class: RareClass | None
    """Ranking metrics for the rarest class, if it is so rare that accuracy hardly reflects it."""
    weighted: bool
    """Whether all metrics but the counts use importance weights, because the labeled nodes are not
    a random sample of the nodes to predict."""
    leaks: tuple[str, ...]
    """The relations, properties and values that were masked for target leakage."""
    cannot_estimate: str | None
    """Why the held-out labels do not represent the other nodes. Overall metrics are then NaN."""

    basis: Basis
    """The labels that the metrics rest on: `"audit"`, or those held out by `"time"`, by `"group"`
    or in a random `"cross-validation"`."""
    multi_label: bool
    """Whether a node can have several classes."""
    micro_f1: float
    """The F1 of all (node, class) pairs."""
    exact_match: float
    """The fraction of the nodes whose whole set of classes is predicted correctly."""

    @property
    def basis_description(self) -> str:
        """Such as "200 audit labels"."""
        return describe_basis(self.basis, self.count, self.folds)

    @classmethod
    def from_validation_set(cls, method: str, problem: Problem, validation: ValidationSet) -> Self:
        labels, probabilities = validation.labels, validation.probabilities
        weights, tol = validation.weights, float(problem.settings.tol)
        rows = np.arange(len(probabilities))
        is_reached = ~np.isnan(probabilities[:, 0])
        class_indices = argmax_with_tolerance(probabilities, tol)
        y_true = labels.compute_class_mask()
        y_pred = compute_predicted_mask(probabilities, class_indices, labels.multi_label)
        y_pred_top = compute_predicted_mask(probabilities, class_indices, multi_label=False)
        is_correct = (y_true & y_pred_top).any(axis=1)
        confidences = probabilities[rows, class_indices]

        class_scores = [
            _compute_class_score(*columns, weights)
            for columns in zip(y_true.T, y_pred.T, strict=True)
        ]
        f1_scores = [score.f1 for score in class_scores if score.support]
        majority_class = problem.training_labels.label_matrix.sum(axis=0).argmax()
        ranking_scores = np.where(is_reached[:, None], probabilities, y_true.mean(axis=0))
        evaluation = cls(
            method=method,
            folds=validation.fold_count,
            count=len(rows),
            unreached=int(np.count_nonzero(~is_reached)),
            accuracy=float(np.average(is_correct, weights=weights)),
            macro_f1=sum(f1_scores) / max(len(f1_scores), 1),
            log_loss=_compute_log_loss(labels, probabilities, weights),
            calibration_error=_compute_calibration_error(
                confidences[is_reached], is_correct[is_reached], weights[is_reached]
            ),
            classes=labels.classes,
            per_class=dict(zip(labels.classes, class_scores, strict=True)),
            confusion=(y_true.T.astype(float) @ y_pred_top).astype(np.int64),
            acceptance=_tabulate_acceptance(
                validation.list_predictions(tol), weights[~is_reached].sum()
            ),
            interval=validation.compute_accuracy_interval(is_correct),
            baseline=float(np.average(y_true[:, majority_class], weights=weights)),
            rare_class=_score_rare_class(labels.classes, ranking_scores, y_true, weights),
            weighted=validation.importance.weights is not None,
            leaks=problem.leaks,
            cannot_estimate=validation.importance.failure_reason,
            basis=validation.basis,
            multi_label=labels.multi_label,
            micro_f1=_compute_class_score(y_true, y_pred, weights).f1,
            exact_match=float(np.average((y_true == y_pred).all(axis=1), weights=weights)),
        )
        if not evaluation.cannot_estimate:
            return evaluation
        return replace(
            evaluation,
            accuracy=nan,
            macro_f1=nan,
            micro_f1=nan,
            exact_match=nan,
            log_loss=nan,
            calibration_error=nan,
            interval=(nan, nan),
            acceptance=(),
            rare_class=None,
        )

    def to_dict(self) -> dict[str, Any]:
        """All metrics, as JSON-serializable values."""
        classes = list(map(as_scalar, self.classes))
        per_class = zip(classes, self.per_class.values(), strict=True)
        rare_class = None
        if self.rare_class:
            rare_class = vars(self.rare_class) | {"name": as_scalar(self.rare_class.name)}
        fields = {name: None if is_missing(value) else value for name, value in vars(self).items()}
        return fields | {
            "interval": None if self.cannot_estimate else list(self.interval),
            "basis_description": self.basis_description,
            "rare_class": rare_class,
            "leaks": list(self.leaks),
            "classes": classes,
            "per_class": [{"class": name, **asdict(score)} for name, score in per_class],
            "confusion": self.confusion.tolist(),
            "acceptance": list(map(asdict, self.acceptance)),
        }

    def __repr__(self) -> str:
        sections = [repr(Comparison({self.method: self}))]
        if not self.cannot_estimate:
            sections += [self._format_classes(), self._format_acceptance()]
            if confusions := self._list_confusions():
                sections.append(format_table(("most often taken", "times"), confusions))
        return "\n\n".join(sections)

    def _format_classes(self) -> str:
        by_support = sorted(self.per_class.items(), key=lambda item: -item[1].support)
        rows = [
            (
                format_name(name),
                f"{score.support:,}",
                *map(format_fraction, (score.precision, score.recall, score.f1)),
            )
            for name, score in by_support[:_MAX_PRINTED_CLASSES]
        ]
        text = format_table(("class", "known", "precision", "recall", "F1"), rows)
        if omitted_count := len(by_support) - len(rows):
            text += f"\n... and {omitted_count:,} more"
        return text

    def _format_acceptance(self) -> str:
        rows = [
            (
                f"{acceptance.threshold:.2f}",
                format_percent(acceptance.coverage, 1),
                format_percent(acceptance.precision, 1),
            )
            for acceptance in self.acceptance
            if acceptance.precision is not None
        ]
        return format_table(("confidence from", "accepted", "right"), rows)

    def _list_confusions(self) -> list[tuple[str, str]]:
        """Table rows for the largest off-diagonal entries of `confusion`."""
        errors = self.confusion.copy()
        np.fill_diagonal(errors, 0)
        entries = np.argsort(-errors, axis=None, kind="stable")[:_MAX_PRINTED_CONFUSIONS]
        return [
            (
                f"{format_name(self.classes[row])} as {format_name(self.classes[column])}",
                f"{errors[row, column]:,}",
            )
            for row, column in zip(*np.unravel_index(entries, errors.shape), strict=True)
            if errors[row, column]
        ]


class Comparison(Mapping[str, Evaluation]):
    """Each method's `Evaluation` on the same folds, by name."""

    def __init__(self, evaluations: Mapping[str, Evaluation]) -> None:
        self._evaluations = evaluations

    def __getitem__(self, method: str) -> Evaluation:
        return self._evaluations[method]

    def __iter__(self) -> Iterator[str]:
        return iter(self._evaluations)

    def __len__(self) -> int:
        return len(self._evaluations)

    def __repr__(self) -> str:
        first = next(iter(self.values()))
        notes = [f"Left out {leak}: {LEAK_REASON}." for leak in first.leaks]
        if first.cannot_estimate:
            return "\n".join([f"The accuracy cannot be estimated: {first.cannot_estimate}", *notes])
        header = (
            "method",
            "accuracy",
            "95% interval",
            "macro-F1",
            "log-loss",
            "calibration error",
            "unreached",
        )
        rows = [
            (
                name,
                format_fraction(evaluation.accuracy),
                "-".join(map(format_fraction, evaluation.interval)),
                *(
                    f"{metric:.3f}"
                    for metric in (
                        evaluation.macro_f1,
                        evaluation.log_loss,
                        evaluation.calibration_error,
                    )
                ),
                f"{evaluation.unreached:,}",
            )
            for name, evaluation in self.items()
        ]
        notes.insert(
            0,
            f"Always answering the commonest class gives an accuracy of "
            f"{format_fraction(first.baseline)}.",
        )
        notes += [
            f"For the rare class {format_name(evaluation.rare_class.name)}, "
            f"{name} has {evaluation.rare_class}."
            for name, evaluation in self.items()
            if evaluation.rare_class
        ]
        notes += [
            f"Over all classes of each node, {name} has a micro-F1 of "
            f"{format_fraction(evaluation.micro_f1)}, and an exact match of "
            f"{format_fraction(evaluation.exact_match)}."
            for name, evaluation in self.items()
            if evaluation.multi_label
        ]
        if first.weighted:
            notes.append(
                "The known nodes are no random sample, so they were weighed to resemble the others."
            )
        return "\n".join([first.basis_description, "", format_table(header, rows), "", *notes])


def _compute_log_loss(
    labels: TrainingLabels, probabilities: FloatArray, weights: FloatArray
) -> float:
    """The mean cross-entropy; per class in a multi-label task. NaN counts as uniform."""
    label_matrix = labels.label_matrix.toarray()
    uniform = 0.5 if labels.multi_label else 1 / len(labels.classes)
    probabilities = np.nan_to_num(probabilities, nan=uniform)
    log_likelihoods = label_matrix * np.log(np.maximum(probabilities, _MIN_PROBABILITY))
    if labels.multi_label:
        complements = np.maximum(1 - probabilities, _MIN_PROBABILITY)
        log_likelihoods += (1 - label_matrix) * np.log(complements)
        log_likelihoods /= len(labels.classes)
    mean = np.average(log_likelihoods.sum(axis=1), weights=weights)
    return 0.0 - float(mean)  # Negation would return -0.0 for a perfect prediction.


def _compute_calibration_error(
    confidences: FloatArray, is_correct: NDArray[np.bool_], weights: FloatArray
) -> float:
    bins = np.minimum(confidences * _CALIBRATION_BIN_COUNT, _CALIBRATION_BIN_COUNT - 1).astype(int)
    bin_residuals = np.bincount(bins, weights * (confidences - is_correct))
    return float(np.abs(bin_residuals).sum() / (weights.sum() or 1))


def _score_rare_class(
    classes: Sequence[Hashable], scores: FloatArray, y_true: NDArray[np.bool_], weights: FloatArray
) -> RareClass | None:
    supports = y_true.sum(axis=0)
    rarest = int(np.where(supports >= _MIN_RARE_CLASS_SUPPORT, supports, np.inf).argmin())
    max_support = min(supports.max() / 2, _MAX_RARE_CLASS_PREVALENCE * len(y_true))
    if not _MIN_RARE_CLASS_SUPPORT <= supports[rarest] < max_support:
        return None
    return RareClass.from_scores(classes[rarest], scores[:, rarest], y_true[:, rarest], weights)


def _compute_class_score(
    y_true: NDArray[np.bool_], y_pred: NDArray[np.bool_], weights: FloatArray
) -> ClassScore:
    """The masks have a row per node. If they have a column per class, the score pools those."""
    true_positives, positives, predicted = (
        float(np.sum(weights @ mask)) for mask in (y_true & y_pred, y_true, y_pred)
    )
    return ClassScore(
        precision=true_positives / (predicted or 1),
        recall=true_positives / (positives or 1),
        f1=2 * true_positives / (positives + predicted or 1),
        support=int(y_true.sum()),
    )


def _tabulate_acceptance(
    predictions: ScoredPredictions, unreached_weight: float
) -> tuple[Acceptance, ...]:
    total_weight, rows = predictions.weights.sum() + unreached_weight, []
    for threshold in _CONFIDENCE_THRESHOLDS:
        accepted = predictions.select_entries(predictions.confidences >= threshold)
        coverage = float(accepted.weights.sum() / total_weight)
        rows.append(Acceptance(threshold, coverage, accepted.precision))
    return tuple(rows)
