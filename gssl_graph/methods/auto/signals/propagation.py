"""Label propagation at two ranges, and the neighbors' pseudo-labels that it gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.methods.arrays import Array, Rows, copy_column_major, get_float_type
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.context import GraphContext
from gssl_graph.methods.auto.signal_protocol import (
    LABEL_SOURCE,
    Contributions,
    RowLookup,
    SignalOutput,
    Term,
    compute_class_prior,
    compute_probability_floor,
)
from gssl_graph.methods.auto.signals.propagation_range import select_propagation_range
from gssl_graph.methods.auto.tracing import (
    SparseDistribution,
    attribute_log_ratio,
    count_visits,
    restrict_to_nodes,
)
from gssl_graph.methods.propagation import (
    PropagationResult,
    approximate_propagation,
    compute_balanced_sources,
    solve_propagation,
)
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.solver import map_row_blocks

LONG_WALK_TERM = Term("long walk", LABEL_SOURCE, hp.WEIGHT_PRIORS["long_walk"])
_WALK_TERMS = LONG_WALK_TERM, Term("short walk", LABEL_SOURCE, hp.WEIGHT_PRIORS["short_walk"])
_PSEUDO_LABEL_TERMS = {
    1: Term(
        "pseudo-labels 1 step away",
        LABEL_SOURCE,
        hp.WEIGHT_PRIORS["one_hop_pseudo_labels"],
        is_relational=True,
    ),
    2: Term("pseudo-labels 2 steps away", LABEL_SOURCE, hp.WEIGHT_PRIORS["two_hop_pseudo_labels"]),
    4: Term("pseudo-labels 4 steps away", LABEL_SOURCE, hp.WEIGHT_PRIORS["four_hop_pseudo_labels"]),
}
_TRACED_STEP_COUNT = 25


@dataclass(frozen=True)
class PropagationSignal:
    description: ClassVar[str] = LABEL_SOURCE
    needs_local_edges: ClassVar[bool] = False
    terms = (*_WALK_TERMS, *_PSEUDO_LABEL_TERMS.values())
    dampings: tuple[float, ...]
    """The probability of stopping at each step, for the long walk and for the short one."""
    step_count: int
    """The number of power iterations that approximate the walks; 0 to solve them."""

    @classmethod
    def fit(cls, context: GraphContext, labels: TrainingLabels) -> Sequence[Self]:
        return [cls(*select_propagation_range(context.weighted_graph, labels))]

    @property
    def is_solved(self) -> bool:
        return not self.step_count

    def compute_outputs(
        self, context: GraphContext, labels: TrainingLabels, tol: float
    ) -> Iterator[SignalOutput]:
        graph, floor = context.weighted_graph, compute_probability_floor(len(labels.classes))
        if self.is_solved:
            long_walk, short_walk = (
                solve_propagation(graph, labels, damping, tol) for damping in self.dampings
            )
        else:
            long_walk, short_walk = approximate_propagation(
                graph, labels, self.dampings, self.step_count, tol
            )

        def get_log_ratios(walk: PropagationResult, rows: Rows) -> Array:
            return _compare_with_uniform(walk.get_probabilities(rows), floor, walk.reached[rows])

        def get_relative_mass(walk: PropagationResult, median: float, rows: Rows) -> Array:
            return np.asarray(walk.get_log_mass(rows) - median, np.float32)

        def attribute_walk(walk: PropagationResult, damping: float, node: int) -> Contributions:
            probabilities = walk.get_probabilities(np.array([node]))[0]
            sources = compute_balanced_sources(graph, labels)
            return attribute_to_labels(graph, labels, sources, damping, node, probabilities)

        for term, walk, damping in zip(
            _WALK_TERMS, (long_walk, short_walk), self.dampings, strict=True
        ):
            median = np.median(walk.get_log_mass(labels.nodes))
            covariates: dict[str, RowLookup] = {
                f"mass of the {term.name}": partial(get_relative_mass, walk, median),
                "agreement": lambda rows: get_log_ratios(short_walk, rows).max(axis=1),
            }
            yield SignalOutput(
                term,
                partial(get_log_ratios, walk),
                walk.reached,
                walk.solver_stats,
                covariates,
                partial(attribute_walk, walk, damping),
            )
        yield from _average_pseudo_labels(graph, labels, long_walk, short_walk)


def _compare_with_uniform(probabilities: Array, floor: float, mask: NDArray[np.bool_]) -> Array:
    """The log-ratios of `probabilities` to the uniform distribution; 0 in rows outside `mask`."""
    ratios = (probabilities + floor) / (1 / probabilities.shape[1] + floor)
    return np.asarray(np.log(ratios) * mask[:, None])


def _average_pseudo_labels(
    graph: AttributedGraph,
    labels: TrainingLabels,
    long_walk: PropagationResult,
    short_walk: PropagationResult,
) -> Iterator[SignalOutput]:
    transitions, class_count = graph.transitions, len(labels.classes)
    has_edges, floor = transitions.row_sums > 0, 3 * compute_probability_floor(class_count)

    def get_log_ratios(averages: Array, rows: Rows) -> Array:
        probabilities = copy_column_major(averages[:, :class_count], rows)
        return _compare_with_uniform(probabilities, floor, has_edges[rows])

    def attribute_to_neighbors(previous: Array, averages: Array, node: int) -> Contributions:
        nodes, probabilities = (
            SparseDistribution.from_node(node).take_step(transitions).select_top_nodes()
        )
        deviations = (previous[nodes, :class_count] - 1 / class_count) / (1 / class_count + floor)
        log_ratios = get_log_ratios(averages, np.array([node]))[0]
        return attribute_log_ratio(nodes, probabilities[:, None] * deviations, log_ratios)

    averages = _compute_pseudo_labels(graph, labels, long_walk, short_walk)
    for hop_count in range(1, max(_PSEUDO_LABEL_TERMS) + 1):
        previous = averages
        averages = transitions.average_neighbors(previous)
        if term := _PSEUDO_LABEL_TERMS.get(hop_count):
            attribute = partial(attribute_to_neighbors, previous, averages)
            yield SignalOutput(term, partial(get_log_ratios, averages), attribute=attribute)


def _compute_pseudo_labels(
    graph: AttributedGraph,
    labels: TrainingLabels,
    long_walk: PropagationResult,
    short_walk: PropagationResult,
) -> Array:
    """The walks' probabilities, sharpened: in proportion to long⁴ × short × √prior."""
    prior, class_count = compute_class_prior(labels), len(labels.classes)
    pseudo_labels = graph.transitions.allocate_block(class_count, get_float_type(graph))
    prior_factors, floor = (
        np.sqrt(prior).astype(pseudo_labels.dtype),
        compute_probability_floor(class_count),
    )

    def sharpen_block(rows: slice) -> None:
        products = np.square(np.square(long_walk.get_probabilities(rows) + floor))
        products *= short_walk.get_probabilities(rows) + floor
        products *= prior_factors
        products /= products.sum(axis=1, keepdims=True)
        pseudo_labels[rows, :class_count] = products

    map_row_blocks(sharpen_block, graph.node_count, class_count)
    pseudo_labels[labels.nodes, :class_count] = labels.compute_distributions().toarray()
    pseudo_labels[~short_walk.reached, :class_count] = prior
    return pseudo_labels


def attribute_to_labels(
    graph: AttributedGraph,
    labels: TrainingLabels,
    sources: Any,
    damping: float,
    node: int,
    probabilities: Array,
) -> Contributions:
    """Split the log-ratios of a walk's `probabilities` among the labels that absorb it early."""
    visits = count_visits(graph.transitions, node, damping, _TRACED_STEP_COUNT, labels.nodes)
    (nodes, visit_counts), rows = restrict_to_nodes(visits, labels.nodes)
    uniform, floor = 1 / len(probabilities), compute_probability_floor(len(probabilities))
    flows = visit_counts[:, None] * sources[rows].toarray()
    flows = flows / np.maximum(flows.sum(axis=0), np.finfo(float).tiny) * probabilities
    excess = (flows - uniform * flows.sum(axis=1, keepdims=True)) / (uniform + floor)
    return attribute_log_ratio(nodes, excess, np.log((probabilities + floor) / (uniform + floor)))
