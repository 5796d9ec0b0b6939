"""The core's graph type: node ids, and arrays of edges and properties."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from copy import copy
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from gssl_graph.errors import InputError
from gssl_graph.graph.request import Request
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.values import to_list

Column = Sequence[Any] | NDArray[Any]


class RawColumn(NamedTuple):
    """A node property before type inference, with what its source declares about it."""

    values: Any
    """A `Column`, or an Arrow array of strings."""
    missing: Sequence[str] | None = None
    decimal: str | None = None
    """The options that the source was read with."""
    is_categorical: bool = False


class _NodeIndex(int):
    """A node index that a result returned, and that is therefore never treated as an alias."""


class Graph:
    """A graph that is independent of its source. Adapters and file readers return one.

    Parameters
    ----------
    nodes
        Distinct, hashable node ids. A `range` costs no memory.
    sources, targets
        Each edge's endpoints, as indices into `nodes`. List an undirected edge once.
    directed
        Whether the edges are directed: one value for all edges, or one per edge.
    columns, edge_columns
        Properties by name: a value per node or per edge, with None for a missing value.
    relation
        The edge column with the graph source's native edge types, if it has them.
    default_weight
        The graph source's default for an edge without a weight, if it defines one.
    aliases
        A second key per node, such as igraph's vertex names.
    wanted
        The nodes to predict; None for all nodes. They act as the run's `targets`.
    class_names
        For a graph whose ids are unsuitable as class names: each node's name as a class of a
        `class_relation`, unless `names` is set. A class node with None requires `names`.
    result_names
        The `columns` that an adapter left empty because `find_result_names` returned them.
    origin
        The data that the adapter needs to identify these nodes in a write, excluding the graph
        source itself. A saved run stores `origin` if it is a string, or else its attribute `saved`.

    Examples
    --------
    >>> Graph(["a", "b", "c"], [0, 1], [1, 2], edge_columns={"weight": [1, 3]})
    <Graph: 3 nodes, 2 undirected edges>
    """

    def __init__(
        self,
        nodes: Sequence[Hashable],
        sources: ArrayLike,
        targets: ArrayLike,
        *,
        directed: bool | NDArray[np.bool_] = False,
        columns: Mapping[str, Column] | None = None,
        edge_columns: Mapping[str, Column] | None = None,
        relation: str | None = None,
        default_weight: float | None = None,
        aliases: Sequence[Hashable] | None = None,
        wanted: Collection[Hashable] | None = None,
        class_names: Sequence[Hashable] | None = None,
        result_names: Collection[str] = (),
        origin: object = None,
    ) -> None:
        self.nodes = _to_distinct_ids(nodes)
        self.directed = bool(np.any(directed))
        self.two_way = ~np.asarray(directed) if self.directed and not np.all(directed) else None
        """The mask of the undirected edges of a mixed graph; None for any other graph."""
        self.columns: Mapping[str, Column] = _copy_columns(columns)
        self.edge_columns: Mapping[str, Column] = _copy_columns(edge_columns)
        self.texts: Mapping[str, Column] = {}
        """A file's node properties as strings, where `columns` may hold parsed numbers."""
        self.raw_columns: Mapping[str, RawColumn] = {}
        """Node properties for type inference, where `columns` holds converted values."""
        self.relation = relation
        self.default_weight = default_weight
        self.aliases = aliases
        self.wanted = wanted
        self.class_names = class_names
        self.result_names = result_names
        self.origin = origin
        self.targets = _to_index_array("targets", targets, len(nodes))
        self._sources = _to_index_array("sources", sources, len(nodes))
        self.edge_count = len(self.targets)
        self.row_starts: NDArray[np.integer] | None = None
        """For a graph built from a matrix, the CSR `indptr` that `sources` is computed from."""
        _check_lengths({"sources": self._sources, **self.edge_columns}, len(self.targets), "edge")
        if self.two_way is not None:
            _check_lengths({"directed": self.two_way}, len(self.targets), "edge")
        _check_lengths(self.columns, len(nodes), "node")
        if aliases is not None:
            _check_lengths({"aliases": aliases}, len(nodes), "node")
        if class_names is not None:
            _check_lengths({"class_names": class_names}, len(nodes), "node")

    @classmethod
    def from_matrix(
        cls,
        matrix: Any,
        nodes: Sequence[Hashable] | None = None,
        columns: Mapping[str, Column] | None = None,
    ) -> Self:
        """The directed graph whose edge from i to j has the weight `matrix[i, j]`."""
        if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
            raise InputError(
                f"the matrix has shape {matrix.shape}; expected a square adjacency matrix, with a "
                "row and a column per node."
            )
        node_count = matrix.shape[0]
        if nodes is not None:
            _check_lengths({"nodes": nodes}, node_count, "row")
        if matrix.format == "coo" and matrix.dtype.kind in "biuf":
            # The conversion to CSR sums duplicate entries, which could overflow a narrow dtype.
            matrix = sparse.coo_array((matrix.data.astype(float), matrix.coords), matrix.shape)
        rows = sparse.csr_array(matrix)
        node_ids = range(node_count) if nodes is None else nodes
        graph = cls(node_ids, [], [], directed=True, columns=columns)
        graph.row_starts = rows.indptr.copy()
        graph.targets = _to_index_array("matrix.indices", rows.indices[: rows.nnz], node_count)
        graph.edge_count = rows.nnz
        graph.edge_columns = {"weight": rows.data[: rows.nnz].copy()}
        return graph

    @property
    def sources(self) -> NDArray[np.int32]:
        """The index in `nodes` of each edge's source."""
        if self.row_starts is None:
            return self._sources
        return np.repeat(np.arange(len(self.nodes), dtype=np.int32), np.diff(self.row_starts))

    def linked(self) -> NDArray[np.bool_]:
        """The mask of the nodes that have at least one edge."""
        has_edge = np.zeros(len(self.nodes), bool)
        has_edge[self.sources] = has_edge[self.targets] = True
        return has_edge

    def for_run(self, request: Request) -> Graph:
        """The graph with its columns converted for `request`, such as a file's text to numbers."""
        return self

    def keyed_by(self, by: str | None) -> Graph:
        """The graph with its nodes keyed by id (`by="index"`) or by alias (`by="name"`)."""
        if self.aliases is None:
            if by == "name":
                raise InputError(
                    f"{format_parameter('by', by)} requires node names, but the nodes have no "
                    f"names. Omit {format_parameter('by')}."
                )
            return self
        graph = copy(self)
        if by is None:
            if not self._has_ambiguous_keys():
                return self
            graph.nodes = list(map(_NodeIndex, self.nodes))  # type: ignore[arg-type]
        else:
            graph.nodes = self.nodes if by == "index" else _to_distinct_ids(self.aliases)
            graph._index_by_alias = {}
        return graph

    def _has_ambiguous_keys(self) -> bool:
        """Whether some node's name is another node's index."""
        node_count = len(self.nodes)
        return self.nodes == range(node_count) and any(
            not isinstance(alias, str)
            and isinstance(alias, Real)
            and 0 <= alias < node_count
            and alias != index
            for index, alias in enumerate(self.aliases or ())
        )

    def column(self, name: str) -> Column:
        """The node property `name`."""
        if name not in self.columns:
            advice = "" if self.columns else "Give labels as a mapping, such as {0: 'A', 5: 'B'}."
            raise InputError.from_unknown_name("node property", name, self.columns, advice)
        return self.columns[name]

    def text(self, name: str) -> Column:
        """The unparsed node property `name`, for display and matching: 007 stays 007."""
        return self.texts[name] if name in self.texts else self.column(name)

    def get_raw_column(self, name: str) -> RawColumn:
        """The node property `name`, as the input of type inference."""
        return self.raw_columns[name] if name in self.raw_columns else RawColumn(self.column(name))

    def edge_column(self, name: str) -> Column:
        """The edge property `name`."""
        if name not in self.edge_columns:
            raise InputError.from_unknown_name("edge property", name, self.edge_columns)
        return self.edge_columns[name]

    def edge(self, position: int) -> tuple[Hashable, Hashable]:
        """The source and target ids of the edge at index `position`."""
        return self.nodes[self.sources[position]], self.nodes[self.targets[position]]

    def position(self, node: Hashable) -> int:
        """The index in `nodes` of `node`, an id or an alias. Raises KeyError if it is absent."""
        if isinstance(self.nodes, range):
            if isinstance(node, int | np.integer) and int(node) in self.nodes:
                return self.nodes.index(int(node))
        elif node in self._index_by_id:
            if type(self.nodes[0]) is _NodeIndex and type(node) is not _NodeIndex:
                self._check_key_is_unambiguous(node)
            return self._index_by_id[node]
        index = self._index_by_alias[node]
        if index is None:
            raise InputError(
                f"several nodes are named {node!r}; expected a unique name. Refer to them by index."
            )
        return index

    def _check_key_is_unambiguous(self, node: Hashable) -> None:
        if self._index_by_alias.get(node, node) != node:
            raise InputError(
                f"{node!r} is the index of one node and the name of another. Specify which "
                f"with {format_parameter('by', 'name')} or {format_parameter('by', 'index')}."
            )

    def positions(self, nodes: Collection[Hashable]) -> NDArray[np.intp]:
        """The index of each of `nodes`. Raises InputError for one that is not in the graph."""
        node_count = len(self.nodes)
        ids_are_indices = isinstance(self.nodes, range) and self.nodes == range(node_count)
        if ids_are_indices and all(
            issubclass(key_type, int | np.integer) for key_type in set(map(type, nodes))
        ):
            indices = np.array(list(nodes))
            if len(indices) and indices.min() >= 0 and indices.max() < node_count:
                return indices.astype(np.intp)
        try:
            return np.fromiter(map(self.position, nodes), np.intp, len(nodes))
        except KeyError as error:
            valid_keys = self.nodes if self.aliases is None else self.aliases
            raise InputError.from_unknown_name("node", error.args[0], valid_keys) from None

    @cached_property
    def _index_by_id(self) -> dict[Hashable, int]:
        return dict(zip(self.nodes, range(len(self.nodes)), strict=True))

    @cached_property
    def _index_by_alias(self) -> dict[Hashable, int | None]:
        """An alias that several nodes share maps to None."""
        index_by_alias: dict[Hashable, int | None] = {}
        for index, alias in enumerate(() if self.aliases is None else self.aliases):
            index_by_alias[alias] = None if alias in index_by_alias else index
        index_by_alias.pop(None, None)
        return index_by_alias

    def __repr__(self) -> str:
        directedness = "undirected"
        if self.directed:
            directedness = "directed" if self.two_way is None else "mixed"
        return f"<Graph: {len(self.nodes):,} nodes, {self.edge_count:,} {directedness} edges>"


def _to_distinct_ids(nodes: Sequence[Hashable]) -> Sequence[Hashable]:
    """Return `nodes` as a range or a new list, or raise `InputError` if it has a duplicate."""
    if isinstance(nodes, range):
        return nodes
    node_ids = to_list(nodes) if isinstance(nodes, np.ndarray) else list(nodes)
    if len(set(node_ids)) < len(node_ids):
        ((duplicate, _),) = Counter(node_ids).most_common(1)
        raise InputError(f"node {duplicate!r} is listed twice; node ids must be distinct.")
    return node_ids


def _copy_columns(columns: Mapping[str, Column] | None) -> dict[str, Column]:
    """Copy `columns`, so that a result does not change when the caller mutates its arrays."""
    return {name: copy(column) for name, column in (columns or {}).items()}


def _to_index_array(name: str, endpoints: ArrayLike, node_count: int) -> NDArray[np.int32]:
    array = np.asarray(endpoints)
    if array.size:
        requirement = f"{name} must be indices into nodes: integers from 0 to {node_count - 1}"
        if array.ndim != 1 or array.dtype.kind not in "iu":
            raise InputError(f"{requirement}; got {array.dtype} values of shape {array.shape}.")
        if array.min() < 0 or array.max() >= node_count:
            raise InputError(f"{requirement}; got values from {array.min()} to {array.max()}.")
    return np.array(array, dtype=np.int32)


def _check_lengths(columns: Mapping[str, Collection[Any]], expected_length: int, unit: str) -> None:
    for name, column in columns.items():
        if len(column) != expected_length:
            raise InputError(
                f"{name!r} has {len(column):,} values for {expected_length:,} {unit}s; expected "
                f"one per {unit}."
            )
