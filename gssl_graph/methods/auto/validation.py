"""Cross-validation of auto that computes the signals once per fold.

Each fold is predicted by `Model.predict`, with learners that were fitted on the other folds' rows.
The signals are selected from all labels. So are the relation weights, if there are too many labels
per relation to overfit them.
"""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gssl_graph.methods.arrays import Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.budget import compute_max_row_count, select_input_order
from gssl_graph.methods.auto.context import GraphContext
from gssl_graph.methods.auto.estimator import Auto
from gssl_graph.methods.auto.learners.relation_weights import learn_relation_weights
from gssl_graph.methods.auto.memory_estimates import estimate_auto_bytes
from gssl_graph.methods.auto.model import Model
from gssl_graph.methods.auto.out_of_fold import FoldData, restrict_output
from gssl_graph.methods.auto.signal_protocol import SignalOutput, compute_all_outputs
from gssl_graph.methods.auto.training import SignalSelection, fit_model
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.problem.splitters import Folds
from gssl_graph.solver import parallel_map, use_thread_pool
from gssl_graph.utils.memory import check_memory
from gssl_graph.utils.progress import report_progress, use_progress_range


class _FoldSignals(NamedTuple):
    is_held_out: NDArray[np.bool_]
    relation_weights: Mapping[Hashable, float]
    nodes: NDArray[np.intp]
    """The held-out nodes, and then this fold's part of the target sample."""
    outputs: list[SignalOutput]
    training_data: FoldData


def cross_val_predict_auto(
    method: Auto,
    graph: AttributedGraph,
    labels: TrainingLabels,
    folds: Folds,
    target_sample: NDArray[np.intp],
    model: Model | None,
) -> tuple[Array, Array] | None:
    """The probabilities of the labels and of `target_sample`; None if the labels are too few.

    A row is NaN if its node is unreached, or is a label in no fold. Each fold predicts a part of
    `target_sample`. The signals are those of `model`, or else `method` selects them.
    """
    if (
        np.count_nonzero(folds.is_held_out & labels.find_predictable_labels())
        < 2 * hp.MIN_SAMPLE_COUNT
    ):
        return None
    if model is None:
        check_memory(estimate_auto_bytes(graph, labels), graph.node_count, len(labels.classes))
    with use_thread_pool():
        form = select_input_order(graph, labels)
        context = GraphContext.from_graph(form.graph, form.labels)
        with use_progress_range(0, selection_progress := 0 if model else 0.4):
            if model:
                selection = SignalSelection(
                    model.relation_weights, model.signals, bool(model.trees)
                )
            else:
                selection = method.select_signals(context, form.labels)
        folds = Folds(folds.indices[form.input_label_rows])
        if form.canonical_nodes is not None:
            target_sample = form.canonical_nodes[target_sample]
        with use_progress_range(selection_progress, 1):
            fold_signals = _compute_fold_signals(
                selection, context, form.labels, folds, target_sample
            )
        held_out, targets = folds.merge_rows(
            _predict_folds(selection, context, form.labels, fold_signals)
        )
    probabilities = np.empty(held_out.shape)
    probabilities[form.input_label_rows] = held_out
    return probabilities, targets


def _compute_fold_signals(
    selection: SignalSelection,
    context: GraphContext,
    labels: TrainingLabels,
    folds: Folds,
    target_sample: NDArray[np.intp],
) -> list[_FoldSignals]:
    unlabeled_nodes, is_predictable = (
        context.sample_candidate_nodes(labels),
        labels.find_predictable_labels(),
    )
    fold_signals, fold_count = [], len(folds)
    for index, (is_held_out, nodes) in enumerate(folds.iterate_nodes(labels, target_sample)):
        report_progress("cross-validating", index / fold_count)
        training_labels, weights = labels.select_rows(~is_held_out), selection.relation_weights
        if len(training_labels.nodes) < hp.MIN_LABELS_PER_SHARED_RELATION * len(weights):
            with use_progress_range(index / fold_count, (index + 1) / fold_count):
                weights = learn_relation_weights(context, training_labels, 0)
        fold_context = context.with_relation_weights(weights)
        retained_nodes = np.union1d(nodes, unlabeled_nodes)
        full_outputs = compute_all_outputs(
            selection.signals, fold_context, training_labels, hp.OUT_OF_FOLD_TOL
        )
        outputs = [restrict_output(output, retained_nodes) for output in full_outputs]
        held_out = labels.select_rows(is_held_out & is_predictable)
        held_out = held_out.select_rows(context.node_order.shuffle_labeled_nodes(held_out.nodes))
        training_data = FoldData.from_outputs(fold_context, held_out, unlabeled_nodes, outputs)
        fold_signals.append(_FoldSignals(is_held_out, weights, nodes, outputs, training_data))
    return fold_signals


def _predict_folds(
    selection: SignalSelection,
    context: GraphContext,
    labels: TrainingLabels,
    folds: list[_FoldSignals],
) -> Iterator[Array]:
    model_count = hp.INNER_FOLD_COUNT
    if len(labels.nodes) >= hp.SUFFICIENT_ROW_COUNTS[1]:
        # Half of these labels suffice for the stacking model, and two thirds for the trees.
        model_count = 3 if selection.tries_trees else 2
    model_count = min(model_count, len(folds))
    max_row_count = compute_max_row_count(labels, selection.tries_trees)

    def fit_without_folds(model_index: int) -> Model:
        other_folds = [
            fold.training_data
            for index, fold in enumerate(folds)
            if index % model_count != model_index
        ]
        if data := FoldData.from_folds(context, other_folds):
            data = data._replace(held_out=data.held_out.select_rows(slice(max_row_count)))
        return fit_model(selection, context, labels, data)

    models = parallel_map(fit_without_folds, model_count)
    unlabeled_nodes = context.sample_candidate_nodes(labels)
    for index, (is_held_out, relation_weights, nodes, outputs, _) in enumerate(folds):
        solution, reached = models[index % model_count].predict(
            context.with_relation_weights(relation_weights),
            labels.select_rows(~is_held_out),
            outputs,
            nodes,
            unlabeled_nodes,
        )
        yield np.where(reached[:, None], solution.probabilities, np.nan)
