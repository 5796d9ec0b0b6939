"""Temperature scaling for a model that too few held-out labels have calibrated.

A logistic model predicts the accuracy from statistics that need no further labels. The temperature
moves the mean confidence on the unlabeled nodes towards that prediction, and changes no argmax.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gssl_graph.methods.arrays import Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.problem.decision import argmax_with_tolerance

_BISECTION_STEP_COUNT = 12
_MIN_SUM_OF_SQUARES = 1e-6  # Rounding error in a constant signal separates nothing.


class AccuracyPredictors(NamedTuple):
    """The inputs of the accuracy model, in the order of `hp.ACCURACY_COEFFICIENTS`."""

    constant: float
    separation: float
    """The largest fraction of a signal's variance that lies between the predicted classes."""
    imbalance: float
    """The square root of the most predicted class's excess over an equal share."""
    held_out_skill: float
    inverse_class_count: float
    classes_per_label: float


class PredictionSample(NamedTuple):
    """A prediction at some of the unlabeled nodes that it reaches."""

    probabilities: Array
    log_ratios: Sequence[Array]
    """Of the long walk, and of each signal on features."""
    class_frequencies: Array
    label_count: int


@dataclass(frozen=True)
class Calibration:
    weight: float
    """Of the predicted accuracy, against the model's own mean confidence."""
    held_out_skill: float
    """From `compute_held_out_skill`; 0 if no held-out label represents the unlabeled nodes."""

    def compute_inverse_temperature(self, sample: PredictionSample) -> float:
        if not len(sample.probabilities):
            return 1.0
        chance, predictors = self.compute_predictors(sample)
        skill = 1 / (1 + np.exp(-np.dot(hp.ACCURACY_COEFFICIENTS, predictors)))
        confidence = sample.probabilities.max(axis=1).mean()
        confidence += self.weight * (chance + (1 - chance) * skill - confidence)
        return _solve_inverse_temperature(sample.probabilities, confidence)

    def compute_predictors(self, sample: PredictionSample) -> tuple[float, AccuracyPredictors]:
        """The accuracy of the same predictions in a random order, and the model's inputs."""
        predicted = argmax_with_tolerance(sample.probabilities, None)
        class_count = len(sample.class_frequencies)
        shares = np.bincount(predicted, minlength=class_count) / len(predicted)
        return float(shares @ sample.class_frequencies), AccuracyPredictors(
            constant=1,
            separation=max(_compute_separation(values, predicted) for values in sample.log_ratios),
            imbalance=max(shares.max() - 1 / class_count, 0) ** 0.5,
            held_out_skill=self.held_out_skill,
            inverse_class_count=1 / class_count,
            classes_per_label=class_count / sample.label_count,
        )


def compute_held_out_skill(is_correct: Array, class_frequencies: Array) -> float:
    """The accuracy from chance (0) to perfect (1), less `hp.TYPICAL_SKILL`, and shrunk to 0."""
    chance = class_frequencies @ class_frequencies
    excess = (is_correct - chance) / (1 - chance) - hp.TYPICAL_SKILL
    return float(excess.sum() / (len(excess) + hp.MIN_SAMPLE_COUNT))


def apply_temperature(probabilities: Array, inverse_temperature: float) -> Array:
    """Each row raised to the power `inverse_temperature`, and normalized."""
    powers: Array = (probabilities / probabilities.max(-1, keepdims=True)) ** inverse_temperature
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers


def _compute_separation(log_ratios: Array, predicted: Array) -> float:
    """The R² of `log_ratios` on the `predicted` classes."""
    deviations = log_ratios - log_ratios.mean(axis=1, keepdims=True, dtype=float)
    deviations -= deviations.mean(axis=0)
    groups = (deviations[predicted == index] for index in np.unique(predicted))
    explained = sum((group.sum(axis=0) ** 2).sum() / len(group) for group in groups)
    return float(explained / ((deviations**2).sum() + _MIN_SUM_OF_SQUARES))


def _solve_inverse_temperature(probabilities: Array, mean_confidence: float) -> float:
    with np.errstate(divide="ignore"):
        log_ratios = np.log(probabilities / probabilities.max(axis=1, keepdims=True))
    low, high = hp.CALIBRATION_EXPONENT_RANGE
    for _ in range(_BISECTION_STEP_COUNT):
        middle = (low * high) ** 0.5
        if np.mean(1 / np.exp(middle * log_ratios).sum(axis=1)) < mean_confidence:
            low = middle
        else:
            high = middle
    return float(low)
