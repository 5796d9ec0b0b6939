"""Builds a sharded transition matrix from edges that stay on a cluster."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gssl_graph.cluster.partitions import Pieces
from gssl_graph.cluster.transition_matrix import ClusterTransitionMatrix, compute_shard_bounds
from gssl_graph.errors import DistributedGraphError, InputError
from gssl_graph.feature_extraction.features import Features
from gssl_graph.graph import Graph
from gssl_graph.problem.attributed_graph import AttributedGraph, build_attributed_graph
from gssl_graph.problem.relations import Relations
from gssl_graph.problem.weights import (
    MAX_UNSCALED_WEIGHT,
    Direction,
    read_validated_weights,
    to_directed_edges,
)
from gssl_graph.solver import TransitionMatrix
from gssl_graph.utils.cache import cached
from gssl_graph.utils.parameter_names import bind_parameter_formatter, format_parameter
from gssl_graph.utils.progress import report_progress
from gssl_graph.utils.values import sort_mixed_values


class ClusterGraph(Graph):
    """A graph whose edges stay on a cluster.

    Parameters
    ----------
    local
        The graph without its edges. Each edge column holds a few sample values.
    pieces
        The edges, as one `Graph` per partition.
    ids
        An Arrow array with the id that each node of `local` has in `pieces`.
    degrees
        Two rows: the out-degree and the in-degree of each node.
    """

    def __init__(self, local: Graph, pieces: Pieces, ids: Any, degrees: NDArray[np.int64]) -> None:
        # `Graph.__init__` would validate millions of nodes again, which takes seconds.
        for name, value in vars(local).items():
            setattr(self, name, value)
        self.pieces = pieces
        self.ids = ids
        self.degrees = degrees
        self.edge_count = int(degrees[0].sum())

    @property
    def sources(self) -> NoReturn:
        raise DistributedGraphError.from_operation("listing the edges")

    def linked(self) -> NDArray[np.bool_]:
        return np.asarray(self.degrees.any(axis=0))


class _EntryOptions(NamedTuple):
    """The options with which a worker converts edges to matrix entries."""

    weight: str | None
    default_weight: float | None
    direction: Direction
    edge_type: str | None
    factors: Mapping[Hashable, float] | None
    bounds: NDArray[np.intp]


@dataclass(frozen=True)
class ClusterAttributedGraph(AttributedGraph):
    """The workers compute the edge weights, so `weights` is empty."""

    is_local = False
    graph: ClusterGraph
    weight: str | None
    default_weight: float | None
    relation_weights: Mapping[Any, float] | None = None

    def get_local_graph(self, purpose: str) -> NoReturn:
        raise DistributedGraphError.from_operation(purpose)

    @property
    @cached
    def transitions(self) -> TransitionMatrix:
        graph = self.graph
        direction = self.direction if graph.directed else "both"
        out_degrees, in_degrees = graph.degrees
        lengths = {"out": out_degrees, "in": in_degrees, "both": out_degrees + in_degrees}[
            direction
        ]
        bounds = compute_shard_bounds(lengths, *graph.pieces.capacity())
        factors = self._compute_relation_factors()
        options = _EntryOptions(
            self.weight, self.default_weight, direction, self.edge_type, factors, bounds
        )
        report_progress("partitioning the edges", 0.0)
        entries = graph.pieces.map(bind_parameter_formatter(_build_entries), graph.ids, options)
        return ClusterTransitionMatrix.from_entries(entries, bounds, direction == "both")

    @property
    @cached
    def relations(self) -> None:
        if self.edge_type is not None:
            raise DistributedGraphError(
                f"auto cannot learn relation weights on a cluster. Pass "
                f"{format_parameter('relation_weights')} or "
                f"{format_parameter('learn_relations', False)}."
            )

    def with_relation_weights(self, relation_weights: Mapping[Any, float]) -> AttributedGraph:
        return replace(self, relation_weights=relation_weights, has_relation_weights=True)

    def _compute_relation_factors(self) -> dict[Hashable, float] | None:
        """The factors, normalized on the client since a piece may lack the heaviest relation."""
        if self.relation_weights is None:
            return None
        name_set = self.graph.pieces.map(_collect_relation_names, self.edge_type).fold(
            partial(reduce, or_)
        )
        names = sort_mixed_values(name_set)
        factors = Relations(names, np.empty(0, np.int32)).compute_factors(self.relation_weights)
        scaled = factors / (factors.max() or 1)
        _check_weight_range(scaled[factors > 0])
        return dict(zip(names, scaled.tolist(), strict=True))


@build_attributed_graph.register
def _build_cluster_attributed_graph(
    graph: ClusterGraph,
    weight: str | None,
    default_weight: float | None,
    direction: Direction,
    edge_type: str | None,
    features: Features | None,
) -> AttributedGraph:
    return ClusterAttributedGraph(
        graph, np.empty(0), direction, edge_type, features, False, weight, default_weight
    )


def _collect_relation_names(piece: Graph, edge_type: str) -> set[Hashable]:
    return set(Relations.from_optional_column(piece, edge_type).names)


def _build_entries(piece: Graph, ids: Any, options: _EntryOptions) -> dict[str, NDArray[Any]]:
    """The edges of `piece` as entries of the whole matrix, each with the index of its shard."""
    positions = pc.index_in(pa.array(piece.nodes, ids.type), ids)
    if positions.null_count:
        raise InputError(
            f"the edges changed while they were read: {positions.null_count:,} node ids are new. "
            "Save the edges, and read that copy."
        )
    name = options.weight if options.weight in piece.edge_columns else None
    weights, *_ = read_validated_weights(piece, name, options.default_weight, options.edge_type)
    _check_weight_range(weights[weights > 0])
    if options.factors is not None and options.edge_type is not None:
        relations = Relations.from_optional_column(piece, options.edge_type)
        factors = np.array([options.factors[name] for name in relations.names])
        weights = weights * factors[relations.codes]
    *endpoints, weights = to_directed_edges(piece, options.direction == "both", weights)
    rows, columns = (positions.to_numpy()[endpoint_indices] for endpoint_indices in endpoints)
    if options.direction == "in":
        rows, columns = columns, rows
    shards = (np.searchsorted(options.bounds, rows, "right") - 1).astype(np.int32)
    return {"part": shards, "row": rows, "column": columns, "weight": weights}


def _check_weight_range(weights: NDArray[np.float64]) -> None:
    min_weight = 1 / MAX_UNSCALED_WEIGHT
    out_of_range = weights[(weights < min_weight) | (weights > MAX_UNSCALED_WEIGHT)]
    if len(out_of_range):
        raise InputError(
            f"on a cluster, weights must be 0 or lie between {min_weight:g} and "
            f"{MAX_UNSCALED_WEIGHT:g}; got {out_of_range[0]:g}. Rescale them."
        )
