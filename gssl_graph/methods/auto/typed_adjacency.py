"""The adjacency matrix of a graph, split by relation and edge direction."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.utils.cache import Cache, cached

_OPPOSITE_DIRECTIONS = {"out": "in", "in": "out", "both": "both"}
_MAX_RELATIVE_WEIGHT = 1e6  # Keeps products of weights within float32.


class EdgeType(NamedTuple):
    relation: Hashable
    direction: str
    """"out", "in" or "both"."""

    def reverse_direction(self) -> EdgeType:
        return EdgeType(self.relation, _OPPOSITE_DIRECTIONS[self.direction])

    def __str__(self) -> str:
        name = "links" if self.relation is None else str(self.relation)
        return {"out": f"outgoing {name}", "in": f"incoming {name}", "both": name}[self.direction]


@dataclass(frozen=True)
class TypedAdjacency:
    edge_types: tuple[EdgeType, ...]
    matrix: Any
    """CSR, with a row per node and a column per (edge type, neighbor). The mean weight is 1."""
    column_types: NDArray[np.integer]
    """Each column's index in `edge_types`, ascending."""
    column_nodes: NDArray[np.integer]
    cache: Cache = field(default_factory=Cache, init=False, repr=False, compare=False)

    @cached
    def select_edge_type(self, edge_type: EdgeType) -> Any:
        """The square CSR matrix of `edge_type`; empty if the graph has no such edge."""
        if self.edge_types == (edge_type,):
            return self.matrix
        index = self.edge_types.index(edge_type) if edge_type in self.edge_types else -1
        start, end = np.searchsorted(self.column_types, [index, index + 1])
        columns, node_count = self.matrix[:, start:end], self.matrix.shape[0]
        arrays = columns.data, self.column_nodes[start:end][columns.indices], columns.indptr
        return sparse.csr_array(arrays, (node_count, node_count))

    @property
    @cached
    def degrees(self) -> Any:
        """CSR, with each node's weighted degree for each edge type."""
        return self.sum_by_edge_type(np.ones(self.matrix.shape[0]))

    def sum_by_edge_type(self, node_values: NDArray[Any]) -> Any:
        """CSR, with the weighted sum of `node_values` over each node's neighbors of each type."""
        shape = len(self.column_types), len(self.edge_types)
        data = node_values.astype(np.float32)[self.column_nodes]
        values = sparse.csr_array((data, self.column_types, np.arange(shape[0] + 1)), shape)
        # With up to 2 columns, a dense product is several times faster.
        return sparse.csr_array(self.matrix @ (values.toarray() if shape[1] <= 2 else values))


def list_direction_options(graph: AttributedGraph, purpose: str) -> list[bool]:
    """The values of `directed` for which `build_typed_adjacency` gives distinct results."""
    is_directed = graph.get_local_graph(purpose).directed and graph.direction == "both"
    return [False, True] if is_directed and not _is_symmetric_matrix(graph) else [False]


@cached
def _is_symmetric_matrix(graph: AttributedGraph) -> bool:
    """Whether the input is a symmetric matrix, by comparing a product with it from each side."""
    edges, shape = graph.graph, (graph.node_count, graph.node_count)
    if edges.row_starts is None:
        return False
    matrix = sparse.csr_array((np.sign(graph.weights), edges.targets, edges.row_starts), shape)
    probe = np.arange(1.0, graph.node_count + 1)
    return np.array_equal(matrix @ probe, probe @ matrix)


@cached
def build_typed_adjacency(graph: AttributedGraph, directed: bool) -> TypedAdjacency:
    """The edges that `graph.direction` allows. `directed` splits "both" into "out" and "in"."""
    edges, relations, node_count = (
        graph.get_local_graph("a signal"),
        graph.relations,
        graph.node_count,
    )
    names = relations.names if relations and len(relations.names) > 1 else (None,)
    direction = graph.direction if edges.directed else "both"
    if len(names) == 1 and not directed:
        return _build_untyped_adjacency(graph.transitions.matrix, direction)
    is_used = (edges.sources != edges.targets) & (graph.weights > 0)
    sources, targets = edges.sources[is_used], edges.targets[is_used]
    codes = (
        relations.codes[is_used].astype(np.int64) if relations else np.zeros(len(sources), np.int64)
    )
    directions = ("out", "in") if directed else (direction,)
    out_types = codes * len(directions)
    in_types = out_types + 1 if directed else out_types
    rows, keys = [], []
    if direction != "in":
        rows.append(sources)
        keys.append(out_types * node_count + targets)
    if direction != "out":
        rows.append(targets)
        keys.append(in_types * node_count + sources)
    distinct_keys, columns = _factorize_keys(np.concatenate(keys))
    weights = np.tile(_normalize_weights(graph.weights[is_used], codes), len(rows))
    coordinates = np.concatenate(rows), columns.astype(np.int32)
    matrix = sparse.csr_array((weights, coordinates), (node_count, len(distinct_keys)))
    edge_types = tuple(EdgeType(name, direction) for name in names for direction in directions)
    column_types, column_nodes = np.array(np.divmod(distinct_keys, node_count), np.int32)
    return TypedAdjacency(edge_types, matrix, column_types, column_nodes)


def _build_untyped_adjacency(weights: Any, direction: str) -> TypedAdjacency:
    arrays = _normalize_weights(weights.data), weights.indices, weights.indptr
    nodes = np.arange(weights.shape[0], dtype=np.int32)
    matrix = sparse.csr_array(arrays, weights.shape)
    return TypedAdjacency((EdgeType(None, direction),), matrix, np.zeros_like(nodes), nodes)


def _factorize_keys(keys: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.integer]]:
    """`np.unique(keys, return_inverse=True)`, without sorting if the keys are dense."""
    if not len(keys) or keys.max() > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    is_present = np.zeros(keys.max() + 1, bool)
    is_present[keys] = True
    return np.flatnonzero(is_present), (np.cumsum(is_present, dtype=np.int32) - 1)[keys]


def _normalize_weights(
    weights: NDArray[np.float64], codes: NDArray[np.int64] | None = None
) -> NDArray[np.float32]:
    """`weights` divided by the mean of their relation, since relations may have different units."""
    if not len(weights) or weights.min() == weights.max():
        return np.ones(len(weights), np.float32)
    if codes is None:
        ratios = weights / weights.mean()
    else:
        ratios = weights / (np.bincount(codes, weights) / np.maximum(np.bincount(codes), 1))[codes]
    return np.asarray(np.clip(ratios, 1 / _MAX_RELATIVE_WEIGHT, _MAX_RELATIVE_WEIGHT), np.float32)
