"""`Auto`: select the signals, compute them out of fold, and fit the stacked ensemble."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import ClassVar

from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.budget import has_labels_for_trees, plan_folds, select_input_order
from gssl_graph.methods.auto.context import GraphContext
from gssl_graph.methods.auto.learners.relation_weights import learn_relation_weights
from gssl_graph.methods.auto.memory_estimates import estimate_auto_bytes
from gssl_graph.methods.auto.model import FITTED_KEY, Model
from gssl_graph.methods.auto.out_of_fold import FoldData
from gssl_graph.methods.auto.signal_protocol import Signal, compute_all_outputs
from gssl_graph.methods.auto.signals.propagation import PropagationSignal
from gssl_graph.methods.auto.signals.registry import SIGNAL_TYPES
from gssl_graph.methods.auto.summary import compute_source_importances
from gssl_graph.methods.auto.training import SignalSelection, fit_model
from gssl_graph.methods.solution import Solution
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.problem.splitters import select_splitter
from gssl_graph.setting_specs import (
    NonNegativeInt,
    check_non_negative_integer,
    declare_setting,
    validate_settings,
)
from gssl_graph.solver import use_thread_pool
from gssl_graph.utils.memory import check_memory
from gssl_graph.utils.progress import report_progress, use_progress_range

FIT_PROGRESS = 0.85
"""The fraction of a run's progress that `Auto.fit` reports."""


@dataclass(frozen=True)
class Auto:
    """A calibrated, stacked ensemble of label propagation, graph structure and node features.

    It learns the weight of each signal, and which classes link to which, from out-of-fold
    predictions at the labeled nodes. With few labels the weights stay near their prior.

    Parameters
    ----------
    seed
        The seed of the folds.
    learn_relations
        Whether to learn a weight per relation, where the edges have types.
    """

    name: ClassVar[str] = "auto"
    seed: int = declare_setting(
        0,
        "the seed of the folds",
        validator=check_non_negative_integer,
        value_type=NonNegativeInt,
        job_key="randomSeed",
    )
    learn_relations: bool = declare_setting(
        True, "do not learn a weight per relation", job_key="learnRelationshipWeights"
    )

    def __post_init__(self) -> None:
        validate_settings(self)

    def solve(self, graph: AttributedGraph, labels: TrainingLabels, tol: float) -> Solution:
        with use_progress_range(0, FIT_PROGRESS):
            model = self.fit(graph, labels)
        return model.solve(graph, labels, tol)

    def fit(self, graph: AttributedGraph, labels: TrainingLabels) -> Model:
        check_memory(estimate_auto_bytes(graph, labels), graph.node_count, len(labels.classes))
        with use_thread_pool():
            form = select_input_order(graph, labels)
            labels, context = form.labels, GraphContext.from_graph(form.graph, form.labels)
            with use_progress_range(0, 0.45):
                selection = self.select_signals(context, labels)
            context = context.with_relation_weights(selection.relation_weights)
            with use_progress_range(0.45, 0.9):
                data = self._compute_out_of_fold(selection, context, labels)
            report_progress("fitting the model", 0.9)
            model = fit_model(selection, context, labels, data)
            rows = data.held_out if data else None
            importances = compute_source_importances(model, context.graph, rows)
        graph.cache.get_or_compute(FITTED_KEY, lambda: True)
        return replace(model, source_importances=importances)

    def select_signals(self, context: GraphContext, labels: TrainingLabels) -> SignalSelection:
        graph = context.graph
        relation_weights: dict[Hashable, float] = {}
        can_hold_out = labels.label_matrix.sum(axis=0).max() > 1
        if self.learn_relations and not graph.has_relation_weights and can_hold_out:
            with use_progress_range(0, 0.8):
                relation_weights = learn_relation_weights(context, labels, self.seed)
        report_progress("selecting the signals", 0.8)
        context = context.with_relation_weights(relation_weights)
        signals: list[Signal] = []
        for signal_type in SIGNAL_TYPES:
            if graph.is_local or not signal_type.needs_local_edges:
                signals += signal_type.fit(context, labels)
        return SignalSelection(
            relation_weights, tuple(signals), has_labels_for_trees(graph, labels)
        )

    def _compute_out_of_fold(
        self, selection: SignalSelection, context: GraphContext, labels: TrainingLabels
    ) -> FoldData | None:
        """Hold out one fold at a time, until the budget's number of rows is reached."""
        solves_walks = any(
            isinstance(signal, PropagationSignal) and signal.is_solved
            for signal in selection.signals
        )
        budget = plan_folds(context.graph, labels, selection.tries_trees, solves_walks)
        splitter = select_splitter(
            context.graph, labels, budget.fold_count, self.seed, is_fitting=True
        )
        folds = splitter.split(labels, context.node_order)
        folds = folds.restrict_to_targets(labels, context.graph.targets, hp.MIN_SAMPLE_COUNT)
        unlabeled_nodes = context.sample_candidate_nodes(labels)
        fold_results, row_count = [], 0
        for index, is_held_out in enumerate(folds):
            report_progress("computing out-of-fold signals", index / budget.fold_count)
            held_out = labels.select_rows(is_held_out)
            order = context.node_order.shuffle_labeled_nodes(held_out.nodes)
            held_out = held_out.select_rows(order[: budget.max_row_count - row_count])
            training_labels = labels.select_rows(~is_held_out)
            outputs = compute_all_outputs(
                selection.signals, context, training_labels, hp.OUT_OF_FOLD_TOL
            )
            fold_results.append(FoldData.from_outputs(context, held_out, unlabeled_nodes, outputs))
            row_count += len(fold_results[-1].held_out)
            if row_count >= budget.min_row_count:
                break
        return FoldData.from_folds(context, fold_results)
