"""The input of a method besides the labels: a graph with its weights, relations and features."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gssl_graph.feature_extraction.features import FeatureBlock, Features
from gssl_graph.graph import Graph
from gssl_graph.problem.relations import Relations
from gssl_graph.problem.split_keys import SplitKeys
from gssl_graph.problem.weights import (
    Direction,
    build_transition_matrix,
    multiply_weights,
    read_edge_weights,
    to_directed_edges,
)
from gssl_graph.solver import TransitionMatrix
from gssl_graph.utils.cache import Cache, cached

_MAX_RELATIVE_DEGREE = 1e6


@dataclass(frozen=True)
class AttributedGraph:
    graph: Graph
    weights: NDArray[np.float64]
    direction: Direction
    edge_type: str | None
    features: Features | None
    has_relation_weights: bool
    """Whether `weights` include the user's `relation_weights`."""
    targets: NDArray[np.bool_] | None = field(default=None, kw_only=True)
    """The mask of the nodes to predict; None for all nodes."""
    split_keys: SplitKeys | None = field(default=None, kw_only=True)
    """The times or groups by which labels are held out; None for a random split."""
    cache: Cache = field(default_factory=Cache, init=False, repr=False, compare=False)
    is_local: ClassVar[bool] = True
    """False if the edges are on a cluster."""

    @property
    def node_count(self) -> int:
        return len(self.graph.nodes)

    @property
    @cached
    def transitions(self) -> TransitionMatrix:
        return build_transition_matrix(self.graph, self.weights, self.direction)

    @property
    @cached
    def relations(self) -> Relations | None:
        return None if self.edge_type is None else Relations.from_graph(self.graph, self.edge_type)

    @property
    @cached
    def relative_degrees(self) -> NDArray[np.float64]:
        """Each node's weighted degree divided by the mean, clipped to be safe in float32."""
        degrees = self.transitions.compute_degrees()
        ratios = degrees / (degrees.mean() or 1)
        return np.asarray(np.clip(ratios, 1 / _MAX_RELATIVE_DEGREE, _MAX_RELATIVE_DEGREE))

    @property
    @cached
    def scaled_degrees(self) -> NDArray[np.float64]:
        """`relative_degrees` mapped to the range from -1 to 1, with 0 for the mean degree."""
        return (self.relative_degrees - 1) / (self.relative_degrees + 1)

    def get_feature_blocks(self, name: str | None = None) -> list[FeatureBlock]:
        """The blocks that encode the property `name`, or all properties if it is None."""
        blocks = self.features.blocks if self.features else ()
        return [block for block in blocks if name in (None, block.name)]

    def get_local_graph(self, purpose: str) -> Graph:
        """`graph`. Raises `DistributedGraphError`, naming `purpose`, if it is on a cluster."""
        return self.graph

    def with_relation_weights(self, relation_weights: Mapping[Any, float]) -> AttributedGraph:
        """A copy with the user's `relation_weights` validated and applied."""
        assert self.relations, "relation_weights requires edge_type"
        factors = self.relations.compute_factors(relation_weights)[self.relations.codes]
        weights = multiply_weights(self.weights, factors)
        return replace(self, weights=weights, has_relation_weights=True)

    def with_learned_weights(self, relation_weights: Mapping[Hashable, float]) -> AttributedGraph:
        """A cached copy with learned `relation_weights` applied. A missing relation weighs 1."""
        if not relation_weights or not (relations := self.relations):
            return self

        def apply_weights() -> AttributedGraph:
            factors = np.array([relation_weights.get(name, 1.0) for name in relations.names])
            return replace(self, weights=multiply_weights(self.weights, factors[relations.codes]))

        # Cross-validation learns other weights in each fold, so only the latest copy is cached.
        return self.cache.get_or_compute("reweighted", apply_weights, version=relation_weights)


@singledispatch
def build_attributed_graph(
    graph: Graph,
    weight: str | None,
    default_weight: float | None,
    direction: Direction,
    edge_type: str | None,
    features: Features | None,
) -> AttributedGraph:
    """Read the edge weights of `graph`. `ClusterGraph` registers its own implementation."""
    weights = read_edge_weights(graph, weight, default_weight, edge_type)
    if graph.two_way is not None and direction != "both":
        sources, targets, edges = to_directed_edges(graph, False, np.arange(graph.edge_count))
        directed_graph = Graph(graph.nodes, sources, targets, directed=True)
        directed_graph.columns = graph.columns
        if edge_type is not None:
            types = np.fromiter(graph.edge_column(edge_type), object, graph.edge_count)
            directed_graph.edge_columns = {edge_type: types[edges]}
        graph, weights = directed_graph, weights[edges]
    return AttributedGraph(graph, weights, direction, edge_type, features, False)
