"""Fits the learners of a model on out-of-fold rows."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.calibration import Calibration, compute_held_out_skill
from gssl_graph.methods.auto.context import GraphContext
from gssl_graph.methods.auto.learners.stacking import StackingModel
from gssl_graph.methods.auto.learners.stacking_fit import fit_stacking_model
from gssl_graph.methods.auto.learners.tree_fit import fit_trees
from gssl_graph.methods.auto.model import Model
from gssl_graph.methods.auto.out_of_fold import FoldData, OutOfFoldSet
from gssl_graph.methods.auto.shift_correction import (
    build_prior_model,
    correct_shift,
    predict_classes,
    set_class_frequencies,
)
from gssl_graph.methods.auto.signal_protocol import Signal, Term, compute_class_prior, list_terms
from gssl_graph.methods.auto.support import ValidationSupport, detect_covariate_shift
from gssl_graph.problem.labels import TrainingLabels


class SignalSelection(NamedTuple):
    """What auto selects from all labels, before it holds any out."""

    relation_weights: Mapping[Hashable, float]
    signals: tuple[Signal, ...]
    tries_trees: bool


def fit_model(
    selection: SignalSelection, context: GraphContext, labels: TrainingLabels, data: FoldData | None
) -> Model:
    """With too few held-out rows in `data`, the model keeps the prior weights."""
    terms = list_terms(selection.signals)
    model = Model(
        selection.relation_weights, selection.signals, StackingModel.from_prior(terms, labels)
    )
    # How many labels calibrate the model, as a fraction of those that suffice.
    sufficiency = 0.0
    if data and len(rows := data.held_out) >= hp.MIN_SAMPLE_COUNT:
        model = replace(model, stacking=fit_stacking_model(rows, terms, model.stacking))
        sufficiency = len(labels.nodes) / hp.SELF_CALIBRATING_COUNTS[0]
        if detect_covariate_shift(rows.covariates, data.unlabeled_covariates):
            model, label_count = _adapt_to_shift(model, labels, data)
            sufficiency = label_count / hp.SELF_CALIBRATING_COUNTS[1]
        if selection.tries_trees:
            model = replace(model, trees=fit_trees(rows, model.stacking, context.graph, labels))
    if sufficiency >= 1 or labels.multi_label:
        return model
    skill = _measure_prior_skill(terms, labels, data.held_out) if data and not model.support else 0
    return replace(model, calibration=Calibration(1 - sufficiency, float(skill)))


def _adapt_to_shift(model: Model, labels: TrainingLabels, data: FoldData) -> tuple[Model, float]:
    """The adapted `model`, and the number of random labels that `labels` are worth."""
    support = ValidationSupport.from_covariates(data.held_out.covariates)
    overlap = float(support.compute_weights(data.unlabeled_covariates).mean())
    model = replace(model, support=support.extend_to_all_labels(hp.FOLD_COUNTS[1]))
    # Both the labels and the nodes that they validate are limited to the overlap.
    label_count = overlap**2 * len(labels.nodes)
    if not len(data.unlabeled):
        return model, label_count
    stacking, frequencies, validated_fraction = correct_shift(
        model.stacking, model.terms, labels, data.held_out, data.unlabeled
    )
    ratios = frequencies / compute_class_prior(labels)
    # Kish's effective sample size, with `ratios` as the importance weights.
    label_count *= validated_fraction / float(frequencies @ ratios)
    # Outside the support, the held-out labels give no information about the class frequencies.
    return replace(model, stacking=stacking, class_shift=overlap * np.log(ratios)), label_count


def _measure_prior_skill(
    terms: Sequence[Term], labels: TrainingLabels, rows: OutOfFoldSet
) -> float:
    """The prior model is not fitted to `rows`, so its accuracy on them is unbiased."""
    frequencies = compute_class_prior(labels)
    prior = set_class_frequencies(build_prior_model(terms, labels), frequencies)
    is_correct = rows.y_true[np.arange(len(rows)), predict_classes(prior, rows)]
    return compute_held_out_skill(is_correct, frequencies)
