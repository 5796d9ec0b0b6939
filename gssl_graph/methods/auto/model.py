"""Auto's fitted model. It holds only parameters, and applies to any graph with the same classes."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.methods.arrays import Array, Rows, get_float_type
from gssl_graph.methods.auto import fallback
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.aggregates import compute_aggregates
from gssl_graph.methods.auto.budget import select_input_order
from gssl_graph.methods.auto.calibration import Calibration, PredictionSample, apply_temperature
from gssl_graph.methods.auto.context import GraphContext
from gssl_graph.methods.auto.learners.stacking import StackingModel
from gssl_graph.methods.auto.learners.trees import BoostedTrees, Candidates
from gssl_graph.methods.auto.signal_protocol import (
    RowLookup,
    Signal,
    SignalOutput,
    Term,
    compute_all_outputs,
    compute_class_prior,
    list_terms,
)
from gssl_graph.methods.auto.signals.propagation import LONG_WALK_TERM
from gssl_graph.methods.auto.softmax import softmax, to_probabilities
from gssl_graph.methods.auto.support import ValidationSupport, stack_covariates
from gssl_graph.methods.solution import Solution, SolverStats
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.solver import map_row_blocks, use_thread_pool

MODEL_VERSION = 3
"""Increment it when the same parameters predict differently. A saved model is then refitted."""
FITTED_KEY = "has auto's intermediate matrices"
"""Present in the cache of a graph on which auto has run. The memory estimate leaves those out."""


@dataclass
class _StackedOutputs:
    """The weighted sum of the signals' outputs, and what later stages need of them."""

    scores: Array
    reached: NDArray[np.bool_]
    solver_stats: list[SolverStats] = field(default_factory=list)
    covariates: dict[str, RowLookup] = field(default_factory=dict)
    log_ratios: dict[Term, RowLookup] = field(default_factory=dict)
    """Only for the terms that the trees, the fallback or the calibration use."""


@dataclass(frozen=True)
class Model:
    relation_weights: Mapping[Hashable, float]
    signals: tuple[Signal, ...]
    stacking: StackingModel
    trees: BoostedTrees | None = None
    support: ValidationSupport | None = None
    """None if no covariate shift was detected."""
    class_shift: Array | None = None
    """Under shift, the log-ratio of each class's frequency to that among the labels."""
    calibration: Calibration | None = None
    """None if the held-out labels sufficed to calibrate `stacking`."""
    source_importances: Mapping[str, float] = field(default_factory=dict)
    """For `Learned.sources`. No prediction depends on it."""
    changed_fraction: float = 0.0
    """The fraction of the input that has changed since the fit."""

    @property
    def terms(self) -> tuple[Term, ...]:
        return list_terms(self.signals)

    @property
    def tree_terms(self) -> list[Term]:
        terms = self.terms
        return [terms[index] for index in self.trees.term_indices] if self.trees else []

    def with_drift(self, changed_fraction: float) -> Self | None:
        """The model after a further `changed_fraction` of the input; None if it needs a refit."""
        total = self.changed_fraction + changed_fraction
        return replace(self, changed_fraction=total) if total <= hp.MAX_CHANGED_FRACTION else None

    def build_context(self, graph: AttributedGraph, labels: TrainingLabels) -> GraphContext:
        return GraphContext.from_graph(graph, labels).with_relation_weights(self.relation_weights)

    def compute_outputs(
        self, context: GraphContext, labels: TrainingLabels, tol: float
    ) -> Iterator[SignalOutput]:
        return compute_all_outputs(self.signals, context, labels, min(tol, hp.OUT_OF_FOLD_TOL))

    def solve(self, graph: AttributedGraph, labels: TrainingLabels, tol: float) -> Solution:
        """Predict every node, like `Method.solve`."""
        with use_thread_pool():
            form = select_input_order(graph, labels)
            context = self.build_context(form.graph, form.labels)
            outputs = self.compute_outputs(context, form.labels, tol)
            solution, reached = self.predict(context, form.labels, outputs)
        graph.cache.get_or_compute(FITTED_KEY, lambda: True)
        weights = solution.fallback_weights
        return replace(
            solution,
            probabilities=form.restore_order(solution.probabilities),
            fallback_weights=None if weights is None else form.restore_order(weights),
        ).finalize_probabilities(form.restore_order(reached), labels, tol)

    def predict(
        self,
        context: GraphContext,
        labels: TrainingLabels,
        outputs: Iterable[SignalOutput],
        nodes: NDArray[np.intp] | None = None,
        unlabeled_nodes: NDArray[np.intp] | None = None,
    ) -> tuple[Solution, NDArray[np.bool_]]:
        """The solution at `nodes`, or at all nodes, and the mask of those that are reached.

        `outputs` are those of `signals` for `labels`. Both validation and the result call this.
        Calibration also reads them at `unlabeled_nodes`, by default the sample of `context`.
        """
        sample = np.empty(0, np.intp)
        if self.calibration:
            if unlabeled_nodes is None:
                unlabeled_nodes = context.sample_candidate_nodes(labels)
            sample = unlabeled_nodes[: hp.CALIBRATION_SAMPLE_SIZE]
        all_nodes = None if nodes is None else np.append(nodes, sample)
        stacked = self._stack_outputs(context, outputs, all_nodes, len(labels.classes))
        probabilities, weights = self._predict_uncalibrated(context, labels, stacked, all_nodes)
        exponent = 1.0
        if self.calibration:
            is_reached = stacked.reached[sample]
            sample_rows = sample if nodes is None else len(nodes) + np.arange(len(sample))
            lookups = (
                stacked.log_ratios[term] for term in stacked.log_ratios if _predicts_accuracy(term)
            )
            prediction_sample = PredictionSample(
                probabilities[sample_rows[is_reached]],
                [lookup(sample[is_reached]) for lookup in lookups],
                self._compute_class_frequencies(labels),
                len(labels.nodes),
            )
            exponent = self.calibration.compute_inverse_temperature(prediction_sample)

            def calibrate_block(block: slice) -> None:
                probabilities[block] = apply_temperature(probabilities[block], exponent)

            map_row_blocks(calibrate_block, *probabilities.shape)
        rows, stats = slice(None if nodes is None else len(nodes)), stacked.solver_stats
        weights = None if weights is None else weights[rows]
        solution = Solution(probabilities[rows], *SolverStats.from_solves(stats), weights, exponent)
        return solution, stacked.reached[slice(None) if nodes is None else nodes]

    def build_tree_inputs(
        self, scores: Array, log_ratios: Mapping[Term, RowLookup], nodes: Rows, aggregates: Array
    ) -> tuple[Candidates, Array]:
        """`scores` and `aggregates` have a row for each of `nodes`."""
        neutral = np.zeros(scores.shape)  # For a property that this graph lacks.
        values = [
            log_ratios[term](nodes) if term in log_ratios else neutral for term in self.tree_terms
        ]
        candidates = Candidates.from_scores(scores, self.stacking.multi_label)
        return candidates, candidates.build_inputs(values, aggregates)

    def _compute_class_frequencies(self, labels: TrainingLabels) -> Array:
        """As estimated for the unlabeled nodes."""
        prior = compute_class_prior(labels)
        return prior if self.class_shift is None else softmax(np.log(prior) + self.class_shift)

    def _predict_uncalibrated(
        self,
        context: GraphContext,
        labels: TrainingLabels,
        stacked: _StackedOutputs,
        nodes: NDArray[np.intp] | None,
    ) -> tuple[NDArray[np.float64], Array | None]:
        """The probabilities, and the weights of the fallback in them."""
        selection = slice(None) if nodes is None else nodes
        weights = self._compute_fallback_weights(context, labels, stacked.covariates, selection)
        if weights is not None:
            fallback_probabilities = fallback.solve_fallback(context.graph, labels)[selection]
            weights[np.isnan(fallback_probabilities[:, 0])] = 0
        uses_trees = np.ones(len(stacked.scores), bool)
        # The trees are slow, and most nodes of a knowledge graph do not need them.
        if nodes is None and context.graph.targets is not None:
            uses_trees &= context.graph.targets
        if weights is not None:
            uses_trees &= weights < 1
        probabilities = self._compute_probabilities(context, stacked, uses_trees, nodes)
        if weights is not None:
            self._mix_fallback(
                probabilities, fallback_probabilities, weights, stacked, labels, nodes
            )
        if not self.stacking.sample_count:
            fallback.absorb_first_step(probabilities, context.weighted_graph, labels, selection)
        if labels.multi_label:  # A class that every label has is certain.
            probabilities[:, labels.label_matrix.sum(axis=0) == len(labels.nodes)] = 1
        return probabilities, weights

    def _stack_outputs(
        self,
        context: GraphContext,
        outputs: Iterable[SignalOutput],
        nodes: NDArray[np.intp] | None,
        class_count: int,
    ) -> _StackedOutputs:
        graph, terms, tree_terms = context.weighted_graph, self.terms, self.tree_terms
        row_count = graph.node_count if nodes is None else len(nodes)
        scores = np.zeros((row_count, class_count), get_float_type(graph), order="F")
        stacked = _StackedOutputs(scores, np.zeros(graph.node_count, bool))

        def add_output(output: SignalOutput, term_index: int, block: slice) -> None:
            rows = _select_block(nodes, block)
            log_ratios = np.asfortranarray(output.get_log_ratios(rows), scores.dtype)
            degrees = graph.scaled_degrees[rows]
            scores[block] += self.stacking.compute_term_scores(term_index, log_ratios, degrees)

        for output in outputs:
            map_row_blocks(partial(add_output, output, terms.index(output.term)), *scores.shape)
            if output.reached is not None:
                stacked.reached |= output.reached
            if output.solver_stats:
                stacked.solver_stats.append(output.solver_stats)
            stacked.covariates |= output.covariates
            term = output.term
            is_calibration_input = self.calibration and _predicts_accuracy(term)
            if term.is_shift_invariant or term in tree_terms or is_calibration_input:
                stacked.log_ratios[term] = output.get_log_ratios
            del output  # Frees its arrays before the next output is computed.
        return stacked

    def _compute_probabilities(
        self,
        context: GraphContext,
        stacked: _StackedOutputs,
        uses_trees: NDArray[np.bool_],
        nodes: NDArray[np.intp] | None,
    ) -> NDArray[np.float64]:
        probabilities = np.empty(stacked.scores.shape)
        aggregates = compute_aggregates(context.graph, self.trees.aggregates if self.trees else ())

        def finish_block(block: slice) -> None:
            degrees = context.weighted_graph.scaled_degrees[_select_block(nodes, block)]
            scores = stacked.scores[block] + self.stacking.compute_intercepts(degrees)
            if self.trees and len(rows := np.flatnonzero(uses_trees[block])):
                tree_nodes = block.start + rows if nodes is None else nodes[block][rows]
                candidates, inputs = self.build_tree_inputs(
                    scores[rows], stacked.log_ratios, tree_nodes, aggregates[tree_nodes]
                )
                scores[rows[candidates.rows], candidates.classes] += self.trees.predict(inputs)
            probabilities[block] = to_probabilities(scores, self.stacking.multi_label)

        map_row_blocks(finish_block, *probabilities.shape)
        return probabilities

    def _compute_fallback_weights(
        self,
        context: GraphContext,
        labels: TrainingLabels,
        covariates: Mapping[str, RowLookup],
        selection: Rows,
    ) -> Array | None:
        """The weight of PGP in each prediction; None if it is negligible."""
        weights = np.zeros(context.graph.node_count)
        if not self.stacking.sample_count:
            weights[:] = hp.UNFITTED_FALLBACK_WEIGHT
        elif context.graph.targets is None and not labels.multi_label:
            # Nodes of other types were never held out. Multi-label PGP would be too slow for them.
            weights[~context.find_candidate_nodes(labels)] = 1
        if self.support:
            degrees = context.weighted_graph.scaled_degrees
            inside = self.support.compute_weights(stack_covariates(covariates, degrees, selection))
            weights[selection] = np.maximum(weights[selection], 1 - inside)
        weights[labels.nodes] = 0
        weights = weights[selection]
        return weights if weights.sum() > hp.MIN_FALLBACK_FRACTION * len(weights) else None

    def _mix_fallback(
        self,
        probabilities: Array,
        fallback_probabilities: Array,
        weights: Array,
        stacked: _StackedOutputs,
        labels: TrainingLabels,
        nodes: NDArray[np.intp] | None,
    ) -> None:
        """Move `probabilities` towards the fallback, and update `weights` to those applied."""
        prior = self._compute_class_frequencies(labels)
        lookups = [lookup for term, lookup in stacked.log_ratios.items() if term.is_shift_invariant]

        def mix_block(block: slice) -> None:
            pgp_probabilities = np.nan_to_num(fallback_probabilities[block])
            log_ratios = [lookup(_select_block(nodes, block)) for lookup in lookups]
            if self.class_shift is not None:
                log_ratios.append(self.class_shift)
            mixed = fallback.add_log_ratios(pgp_probabilities, log_ratios, labels.multi_label)
            if self.stacking.sample_count:
                mixed = fallback.shrink_confidence(mixed, prior, labels.multi_label)
            else:
                weights[block] *= pgp_probabilities.max(axis=1)
            probabilities[block] += weights[block, None] * (mixed - probabilities[block])

        map_row_blocks(mix_block, *probabilities.shape)


def _predicts_accuracy(term: Term) -> bool:
    return term == LONG_WALK_TERM or term.uses_features


def _select_block(nodes: NDArray[np.intp] | None, block: slice) -> Rows:
    """The nodes in the rows `block` of a prediction; a slice if `nodes` is None."""
    return block if nodes is None else nodes[block]
