"""Corrects the stacking model for labels that do not represent the nodes to predict.

The reference is the prior model: the label signals at their prior weights, and the class
frequencies of the unlabeled nodes. Held-out labels can justify a departure from it only as often as
they show one. Any further disagreement on the unlabeled nodes is extrapolation, and is removed.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gssl_graph.methods.arrays import Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.learners.stacking import StackingModel
from gssl_graph.methods.auto.out_of_fold import OutOfFoldSet
from gssl_graph.methods.auto.signal_protocol import (
    CLASS_PRIOR_SOURCE,
    Term,
    compute_class_prior,
)
from gssl_graph.methods.auto.softmax import softmax
from gssl_graph.problem.decision import argmax_with_tolerance
from gssl_graph.problem.labels import TrainingLabels


class ShiftCorrection(NamedTuple):
    stacking: StackingModel
    class_frequencies: Array
    """Estimated for the unlabeled nodes."""
    validated_fraction: float
    """The weight of the fitted model in `stacking`."""


def correct_shift(
    fitted: StackingModel,
    terms: Sequence[Term],
    labels: TrainingLabels,
    held_out: OutOfFoldSet,
    unlabeled: OutOfFoldSet,
) -> ShiftCorrection:
    """For single labels, and rows that have all classes."""
    prior = build_prior_model(terms, labels)
    # A node's features do not depend on where the labels are, so their weights stay as fitted.
    is_kept = [[term.uses_features] for term in terms]
    prior = replace(prior, weights=np.where(is_kept, fitted.weights, prior.weights))
    frequencies = _estimate_class_frequencies(prior, labels, held_out, unlabeled)
    prior = set_class_frequencies(prior, frequencies)
    held_out_rate, unlabeled_rate = (
        np.mean(predict_classes(fitted, rows) != predict_classes(prior, rows))
        for rows in (held_out, unlabeled)
    )
    fraction = float(held_out_rate / unlabeled_rate) if unlabeled_rate > held_out_rate else 1.0
    stacking = replace(
        fitted,
        weights=fraction * fitted.weights + (1 - fraction) * prior.weights,
        intercepts=fraction * fitted.intercepts + (1 - fraction) * prior.intercepts,
        compatibility_matrices={
            index: fraction * matrix for index, matrix in fitted.compatibility_matrices.items()
        },
    )
    return ShiftCorrection(stacking, frequencies, fraction)


def build_prior_model(terms: Sequence[Term], labels: TrainingLabels) -> StackingModel:
    """The prior weights, with equal class frequencies."""
    prior = StackingModel.from_prior(terms, labels)
    is_class_prior = [[term.source == CLASS_PRIOR_SOURCE] for term in terms]
    return replace(prior, weights=np.where(is_class_prior, 0, prior.weights))


def set_class_frequencies(prior: StackingModel, frequencies: Array) -> StackingModel:
    """`prior`, with `frequencies` as its intercepts."""
    constants = hp.WEIGHT_PRIORS["class_prior"].mean * np.log(frequencies * len(frequencies))
    return replace(prior, intercepts=np.vstack([constants, np.zeros(len(constants))]))


def predict_classes(stacking: StackingModel, rows: OutOfFoldSet) -> Array:
    """The column of each row's top score."""
    return argmax_with_tolerance(softmax(stacking.compute_scores(rows)), None)


def _estimate_class_frequencies(
    prior: StackingModel, labels: TrainingLabels, held_out: OutOfFoldSet, unlabeled: OutOfFoldSet
) -> Array:
    """Black-box shift estimation (Lipton, Wang and Smola, 2018), by multiplicative updates.

    Each update moves the mean prediction on the reweighted `held_out` rows towards that on
    `unlabeled`. If the two are equal, the result is the labels' frequencies.
    """
    held_out_scores, unlabeled_scores = map(prior.compute_scores, (held_out, unlabeled))
    frequencies = label_frequencies = compute_class_prior(labels)
    for _ in range(hp.LABEL_SHIFT_STEP_COUNT):
        offsets, row_weights = (
            np.log(frequencies),
            held_out.y_true @ (frequencies / label_frequencies),
        )
        expected = np.average(softmax(held_out_scores + offsets), 0, row_weights)
        observed = softmax(unlabeled_scores + offsets).mean(axis=0)
        floor = hp.MIN_MEAN_PROBABILITY / len(frequencies)
        frequencies = frequencies * (observed + floor) / (expected + floor)
        frequencies /= frequencies.sum()
    return frequencies
