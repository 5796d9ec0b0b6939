"""Regressions on the features' principal components, averaged over each node's neighborhood."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np

from gssl_graph.methods.arrays import Array, Float32Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.context import GraphContext
from gssl_graph.methods.auto.feature_attribution import attribute_to_properties
from gssl_graph.methods.auto.feature_matrices import FeatureMatrix, build_feature_matrix
from gssl_graph.methods.auto.principal_components import (
    compute_principal_components,
    compute_projection,
)
from gssl_graph.methods.auto.signal_protocol import SMOOTHED_FEATURE_SOURCE, Contributions, Term
from gssl_graph.methods.auto.signals.regression import RegressionSignal
from gssl_graph.methods.auto.tracing import SparseDistribution, attribute_to_nodes
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.solver import map_row_blocks
from gssl_graph.utils.cache import cached
from gssl_graph.utils.progress import poll_progress

_TERMS = {
    "pagerank": Term(
        "features nearby",
        SMOOTHED_FEATURE_SOURCE,
        hp.WEIGHT_PRIORS["smoothed_features"],
        uses_features=True,
    ),
    "low_rank": Term(
        "main components nearby",
        SMOOTHED_FEATURE_SOURCE,
        hp.WEIGHT_PRIORS["low_rank_features"],
        uses_features=True,
    ),
    "by_hop": Term(
        "features 0, 1 and 2 steps away",
        SMOOTHED_FEATURE_SOURCE,
        hp.WEIGHT_PRIORS["features_by_hop"],
        uses_features=True,
    ),
}
_MIN_NORM = 1e-20


@dataclass(frozen=True)
class SmoothedFeatureSignal(RegressionSignal):
    description: ClassVar[str] = SMOOTHED_FEATURE_SOURCE
    needs_local_edges: ClassVar[bool] = False
    variant: str
    """"pagerank" as in APPNP, "low_rank" for the top components of that, or "by_hop" as in SIGN."""
    rank: int = 0
    """The number of components for "low_rank"."""

    @classmethod
    def fit(cls, context: GraphContext, labels: TrainingLabels) -> Sequence[Self]:
        if not (component_count := _count_components(context.graph)):
            return []
        signals = [cls("pagerank")]
        # Few labels can only resolve the directions of largest variance.
        rank = max(hp.MIN_LOW_RANK, 2 * len(labels.classes))
        if 2 * rank <= component_count:
            signals.append(cls("low_rank", rank))
        optional = cls.select_best([cls("by_hop")], context, labels)
        return [signal.tune_ridge(context, labels) for signal in signals] + optional

    @property
    def term(self) -> Term:
        return _TERMS[self.variant]

    def build_matrix(self, context: GraphContext) -> FeatureMatrix | None:
        if not _count_components(context.graph):
            return None
        if self.variant == "by_hop":
            return _stack_hops(context)
        return _reduce_rank(context, self.rank) if self.rank else _smooth_by_pagerank(context)

    def attribute_columns(
        self, context: GraphContext, matrix: FeatureMatrix, coefficients: Array, node: int
    ) -> Contributions:
        """Each block of a row is a multiple of a weighted sum of nodes' components."""
        graph, transitions = context.graph, context.weighted_graph.transitions
        components = compute_principal_components(graph).values
        if self.variant == "by_hop":
            one_hop = SparseDistribution.from_node(node).take_step(transitions)
            distributions = [
                SparseDistribution.from_node(node),
                one_hop,
                one_hop.take_step(transitions),
            ]
        else:
            distributions = [_compute_smoothing_weights(context.weighted_graph, node)]
        basis = (
            _compute_low_rank_basis(context, self.rank)
            if self.rank
            else np.eye(components.shape[1])
        )
        blocks = (
            np.split(array, len(distributions)) for array in (matrix.values[node], coefficients)
        )
        for distribution, row, block_coefficients in zip(distributions, *blocks, strict=True):
            weighted_sum = distribution.probabilities @ components[distribution.nodes] @ basis
            multiple = row @ weighted_sum / (weighted_sum @ weighted_sum or 1)
            component_coefficients = basis @ block_coefficients * multiple
            nodes, weights = distribution.select_rows(distribution.nodes != node).select_top_nodes()
            yield from attribute_to_nodes(
                nodes, weights[:, None] * (components[nodes] @ component_coefficients)
            )
            if self_weight := distribution.probabilities[distribution.nodes == node].sum():
                yield from _attribute_own_features(
                    graph, node, self_weight * component_coefficients
                )


def _attribute_own_features(
    graph: AttributedGraph, node: int, component_coefficients: Array
) -> Contributions:
    columns, values = build_feature_matrix(graph, None).get_entries(node)
    projection = _get_projection(graph)
    coefficients = (
        component_coefficients[columns]
        if projection is None
        else projection[columns] @ component_coefficients
    )
    return attribute_to_properties(graph, node, columns, values * coefficients)


# Only explanations need the projection, which can be larger than the components.
_get_projection = cached(compute_projection)


def _count_components(graph: AttributedGraph) -> int:
    return compute_principal_components(graph).values.shape[1] if graph.get_feature_blocks() else 0


def _compute_smoothing_weights(graph: AttributedGraph, node: int) -> SparseDistribution:
    """The weight of each node's components in the row of `node` in `_smooth_by_pagerank`."""
    degrees, current, stopped = graph.relative_degrees, SparseDistribution.from_node(node), []
    for _ in range(hp.SMOOTHING_STEP_COUNT):
        stopped.append(current.scale_by(hp.SMOOTHING_DAMPING))
        loops = hp.SELF_LOOP_WEIGHT / (degrees[current.nodes] + hp.SELF_LOOP_WEIGHT)
        moved = current.scale_by(1 - loops).take_step(graph.transitions)
        current = SparseDistribution.from_sum(current.scale_by(loops), moved).scale_by(
            1 - hp.SMOOTHING_DAMPING
        )
    weights = SparseDistribution.from_sum(current, *stopped)
    return weights.scale_by((degrees[weights.nodes] + hp.SELF_LOOP_WEIGHT) ** -0.5)


def _append_presence(graph: AttributedGraph) -> Float32Array:
    """The components, with a last column that is 1 where a node has features."""
    return np.column_stack(compute_principal_components(graph))


def _divide_by_presence(averages: Float32Array) -> FeatureMatrix:
    """Averages of `_append_presence`, as averages over the nodes that have features."""
    is_present = averages[:, -1] > _MIN_NORM
    values: Array = averages[:, :-1] / np.where(is_present, averages[:, -1], 1)[:, None]
    is_wide = values.shape[1] >= hp.DENSE_COLUMN_RANGE[0]
    # In many dimensions, a row's direction is more informative than its norm.
    return FeatureMatrix(_normalize_rows(values) if is_wide else values, is_present)


def _normalize_rows(values: Float32Array) -> Float32Array:
    values /= np.maximum(np.sqrt(np.einsum("ij,ij->i", values, values)), _MIN_NORM)[:, None]
    return values


@cached
def _smooth_by_pagerank(context: GraphContext) -> FeatureMatrix:
    """Personalized PageRank with self-loops. Each node's features weigh 1 / √degree."""
    graph, restart_values = context.weighted_graph, _append_presence(context.graph)
    degrees = (graph.relative_degrees + hp.SELF_LOOP_WEIGHT).astype(np.float32)[:, None]
    restart_values /= np.sqrt(degrees)
    loops, smoothed = hp.SELF_LOOP_WEIGHT / degrees, restart_values.copy()

    def update_block(neighbor_means: Float32Array, rows: slice) -> None:
        step = neighbor_means[rows] + loops[rows] * (smoothed[rows] - neighbor_means[rows])
        smoothed[rows] = step + hp.SMOOTHING_DAMPING * (restart_values[rows] - step)

    for _ in range(hp.SMOOTHING_STEP_COUNT):
        poll_progress()
        map_row_blocks(
            partial(update_block, graph.transitions.average_neighbors(smoothed)), *smoothed.shape
        )
    return _divide_by_presence(smoothed)


@cached
def _reduce_rank(context: GraphContext, rank: int) -> FeatureMatrix:
    values, is_present = _smooth_by_pagerank(context)
    return FeatureMatrix(
        _normalize_rows(values @ _compute_low_rank_basis(context, rank)), is_present
    )


@cached
def _compute_low_rank_basis(context: GraphContext, rank: int) -> Float32Array:
    values = _smooth_by_pagerank(context).values
    return np.asarray(np.linalg.eigh(values.T @ values)[1][:, -rank:])


@cached
def _stack_hops(context: GraphContext) -> FeatureMatrix:
    """The means at 0, 1 and 2 hops as separate blocks, so each gets its own coefficients."""
    averages, matrices = _append_presence(context.graph), []
    for hop_count in range(3):
        if hop_count:
            averages = context.weighted_graph.transitions.average_neighbors(averages)
        values, is_present = matrix = _divide_by_presence(averages)
        mean_squared_norm = np.einsum("ij,ij->", values, values, dtype=float) / max(
            is_present.sum(), 1
        )
        values /= np.sqrt(mean_squared_norm) or 1
        matrices.append(matrix)
    return FeatureMatrix.concatenate(matrices)
