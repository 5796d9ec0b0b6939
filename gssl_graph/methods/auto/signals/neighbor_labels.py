"""The class distribution of the labeled nodes that a walk reaches in exactly two steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from gssl_graph.methods.arrays import Array, Rows, copy_column_major, get_float_type
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.context import GraphContext
from gssl_graph.methods.auto.signal_protocol import (
    LABEL_SOURCE,
    Contributions,
    SignalOutput,
    Term,
    compute_class_prior,
)
from gssl_graph.methods.auto.tracing import (
    SparseDistribution,
    attribute_log_ratio,
    restrict_to_nodes,
)
from gssl_graph.problem.labels import TrainingLabels

_TERM = Term("labels 2 steps away", LABEL_SOURCE, hp.WEIGHT_PRIORS["two_hop_labels"])


@dataclass(frozen=True)
class NeighborLabelSignal:
    description: ClassVar[str] = LABEL_SOURCE
    needs_local_edges: ClassVar[bool] = False
    terms = (_TERM,)

    @classmethod
    def fit(cls, context: GraphContext, labels: TrainingLabels) -> Sequence[Self]:
        return [cls()]

    def compute_outputs(
        self, context: GraphContext, labels: TrainingLabels, tol: float
    ) -> Iterator[SignalOutput]:
        graph, distributions = context.weighted_graph, labels.compute_distributions()
        transitions, degrees, prior = (
            graph.transitions,
            graph.relative_degrees,
            compute_class_prior(labels),
        )
        hit_probability = float(degrees[labels.nodes].sum() / degrees.sum())
        pseudo_count, floor = hp.NEIGHBOR_PSEUDO_COUNT * hit_probability, hp.RATIO_FLOOR
        block = transitions.allocate_block(len(prior), get_float_type(graph))
        block[labels.nodes, : len(prior)] = distributions.toarray()
        class_mass = transitions.average_neighbors(
            transitions.average_neighbors(block), spare=block
        )[:, : len(prior)]

        def get_log_ratios(rows: Rows) -> Array:
            mass = copy_column_major(class_mass, rows)
            totals = mass.sum(axis=1, keepdims=True) + pseudo_count
            ratios: Array = (mass / prior.astype(mass.dtype) + pseudo_count) / totals
            return np.log((ratios + floor) / (1 + floor))

        def attribute_to_labels(node: int) -> Contributions:
            endpoints = (
                SparseDistribution.from_node(node).take_step(transitions).take_step(transitions)
            )
            (nodes, probabilities), rows = restrict_to_nodes(endpoints, labels.nodes)
            excess = probabilities[:, None] * (distributions[rows].toarray() / prior - 1)
            excess /= (1 + floor) * (class_mass[node].sum() + pseudo_count)
            return attribute_log_ratio(nodes, excess, get_log_ratios(np.array([node]))[0])

        yield SignalOutput(_TERM, get_log_ratios, attribute=attribute_to_labels)
