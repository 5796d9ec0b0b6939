"""Additive attribution of one node's scores to words, values, relations and other nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gssl_graph.methods.arrays import Array
from gssl_graph.methods.auto.aggregates import compute_aggregates
from gssl_graph.methods.auto.budget import select_input_order
from gssl_graph.methods.auto.calibration import apply_temperature
from gssl_graph.methods.auto.context import GraphContext
from gssl_graph.methods.auto.feature_attribution import describe_value
from gssl_graph.methods.auto.model import Model
from gssl_graph.methods.auto.out_of_fold import restrict_output
from gssl_graph.methods.auto.signal_protocol import (
    CLASS_PRIOR_SOURCE,
    AttributionKey,
    Contributions,
    SignalOutput,
    Term,
)
from gssl_graph.methods.auto.signals.propagation import attribute_to_labels
from gssl_graph.methods.auto.softmax import softmax, to_probabilities, to_scores
from gssl_graph.methods.pgp import PGP
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.canonical_form import CanonicalForm
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.solver import use_thread_pool

FALLBACK_SOURCE = "PGP's walk, where auto is untested"
DEGREE_SOURCE = "how many links it has"
TREE_SOURCE = "the trees' correction of the other evidence"
RETAINED_SOURCE = "its answer before an update or a refit, which was kept"
_PROBABILITY_TOLERANCE = 1e-4

Attributions = dict[AttributionKey, Array]
"""What each key adds to each class's score."""


class _TermContributions(NamedTuple):
    keys: list[AttributionKey]
    """The last one is the remainder."""
    log_ratios: Array
    """A row per key."""


@dataclass(frozen=True)
class Explainer:
    """Holds the signals' outputs of a run, so that any node can be explained."""

    model: Model
    form: CanonicalForm
    context: GraphContext
    outputs: dict[Term, SignalOutput]
    inverse_temperature: float

    @classmethod
    def from_model(
        cls,
        model: Model,
        graph: AttributedGraph,
        labels: TrainingLabels,
        tol: float,
        only_node: int | None = None,
    ) -> Self:
        """With `only_node`, it serves that node alone, and needs no more memory than the run."""
        with use_thread_pool():
            form = select_input_order(graph, labels)
            context = model.build_context(form.graph, form.labels)
            node = None if only_node is None else form.to_canonical_node(only_node)
            sample = context.sample_candidate_nodes(form.labels) if model.calibration else None
            outputs, sample_outputs = {}, []
            for output in model.compute_outputs(context, form.labels, tol):
                outputs[output.term] = output if node is None else _restrict_to_node(output, node)
                if sample is not None:
                    sample_outputs.append(restrict_output(output, np.sort(sample)))
            exponent = 1.0
            if sample is not None and len(sample):
                solution, _ = model.predict(
                    context, form.labels, sample_outputs, sample[:0], sample
                )
                exponent = solution.inverse_temperature
            return cls(model, form, context, outputs, exponent)

    def attribute_scores(
        self, node: int, probabilities: Array, fallback_weight: float
    ) -> Attributions:
        """Attributions whose sum is a vector of scores that gives `probabilities`."""
        if (exponent := self.inverse_temperature) != 1:
            probabilities = apply_temperature(probabilities, 1 / exponent)
        contributions = self._list_contributions(
            self.form.to_canonical_node(node), probabilities, fallback_weight
        )
        to_input_node = self.form.to_input_node
        return sum_contributions(
            (
                key if key.node is None else key._replace(node=to_input_node(key.node)),
                exponent * row,
            )
            for key, row in contributions
        )

    def _list_contributions(
        self, node: int, probabilities: Array, fallback_weight: float
    ) -> Contributions:
        stacking, targets = self.model.stacking, self.context.graph.targets
        by_term = {term: _split_output(output, node) for term, output in self.outputs.items()}
        contributions = list(self._attribute_stacking(node, by_term))
        if targets is None or targets[node]:
            contributions += self._attribute_trees(node, _sum_rows(contributions), by_term)
        final_scores = to_scores(probabilities, stacking.multi_label)
        if fallback_weight or not stacking.sample_count:
            contributions = [(key, (1 - fallback_weight) * row) for key, row in contributions]
            for term, (keys, log_ratios) in by_term.items():
                if term.is_shift_invariant:
                    contributions += zip(keys, fallback_weight * log_ratios, strict=True)
            contributions += self._attribute_fallback(node, final_scores - _sum_rows(contributions))
        elif stacking.multi_label and (is_certain := probabilities == 1).any():
            residual = np.maximum(final_scores - _sum_rows(contributions), 0)
            contributions.append((AttributionKey(source=CLASS_PRIOR_SOURCE), residual * is_certain))
        scores = _sum_rows(contributions)
        if (
            np.abs(to_probabilities(scores, stacking.multi_label) - probabilities).max()
            > _PROBABILITY_TOLERANCE
        ):
            contributions.append((AttributionKey(source=RETAINED_SOURCE), final_scores - scores))
        return contributions

    def _attribute_stacking(
        self, node: int, by_term: Mapping[Term, _TermContributions]
    ) -> Contributions:
        stacking, terms = self.model.stacking, self.model.terms
        degree = self.context.weighted_graph.scaled_degrees[[node]]
        constants, slopes = stacking.intercepts
        comparison = f"{'more' if degree[0] > 0 else 'fewer'} than the average node"
        yield AttributionKey(source=CLASS_PRIOR_SOURCE), constants
        yield AttributionKey(comparison, source=DEGREE_SOURCE), slopes * degree[0]
        for term, (keys, log_ratios) in by_term.items():
            scores = stacking.compute_term_scores(terms.index(term), log_ratios, degree)
            yield from zip(keys, scores, strict=True)

    def _attribute_trees(
        self, node: int, scores: Array, by_term: Mapping[Term, _TermContributions]
    ) -> Contributions:
        if not (trees := self.model.trees):
            return
        graph, terms, nodes = self.context.graph, self.model.tree_terms, np.array([node])
        values = compute_aggregates(graph, trees.aggregates)[nodes]
        lookups = {term: output.get_log_ratios for term, output in self.outputs.items()}
        candidates, inputs = self.model.build_tree_inputs(scores[None], lookups, nodes, values)
        effects = np.zeros((inputs.shape[1], len(scores)))
        effects[:, candidates.classes] = trees.attribute_inputs(inputs).T
        _, term_effects, aggregate_effects = np.split(effects, [1, 1 + len(terms)])
        remainder = -effects[1:].sum(axis=0)
        remainder[candidates.classes] += trees.predict(inputs)
        yield AttributionKey(source=TREE_SOURCE), remainder
        for term, effect in zip(terms, term_effects, strict=True):
            # A term's effect is split among those of its contributions that have the same sign.
            keys, log_ratios = by_term.get(
                term, ([AttributionKey(source=term.source)], effect[None])
            )
            if not self.model.stacking.multi_label:
                log_ratios = log_ratios - log_ratios.mean(axis=1, keepdims=True)
            weights = np.maximum(log_ratios * np.sign(effect), 0)
            weights[-1, weights.sum(axis=0) == 0] = 1
            yield from zip(keys, effect * weights / weights.sum(axis=0), strict=True)
        for aggregate, value, effect in zip(
            trees.aggregates, values[0], aggregate_effects, strict=True
        ):
            if aggregate.name is not None and not aggregate.hop_count and not aggregate.column:
                text = describe_value(graph, aggregate.name, node)
            else:
                text = f"{aggregate}: {'none' if np.isnan(value) else format(value, '.6g')}"
            yield AttributionKey(text, source=aggregate.source), effect

    def _attribute_fallback(self, node: int, residual: Array) -> Contributions:
        labels = self.form.labels
        if not labels.multi_label:
            residual = residual - residual.mean()
        for key, row in attribute_to_labels(
            self.context.graph, labels, labels.label_matrix, PGP().alpha, node, softmax(residual)
        ):
            residual = residual - row
            yield key._replace(source=FALLBACK_SOURCE), row
        yield AttributionKey(source=FALLBACK_SOURCE), residual


def sum_contributions(contributions: Contributions) -> Attributions:
    """The sum of the rows under each key."""
    attributions: Attributions = {}
    for key, row in contributions:
        attributions[key] = attributions.get(key, np.zeros(1)) + row
    return attributions


def _sum_rows(contributions: Contributions) -> Array:
    return np.asarray(np.sum([row for _, row in contributions], axis=0))


def _split_output(output: SignalOutput, node: int) -> _TermContributions:
    source, total = output.term.source, output.get_log_ratios(np.array([node]))[0].astype(float)
    attributions = sum_contributions(output.attribute(node) if output.attribute else ())
    log_ratios = np.array([*attributions.values(), total])
    log_ratios[-1] -= log_ratios[:-1].sum(axis=0)
    keys = [key if key.source else key._replace(source=source) for key in attributions]
    return _TermContributions([*keys, AttributionKey(source=source)], log_ratios)


def _restrict_to_node(output: SignalOutput, node: int) -> SignalOutput:
    row = output.get_log_ratios(np.array([node]))
    contributions = list(output.attribute(node)) if output.attribute else []
    return replace(
        output, get_log_ratios=lambda _: row, attribute=lambda _: contributions, covariates={}
    )
