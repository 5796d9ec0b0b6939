"""A graph read from files or tables, whose properties are converted according to each run."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from gssl_files.column_names import find_name
from gssl_files.conversions import Role, convert_column, load_raw_values
from gssl_files.joins import join_node_tables
from gssl_files.missing_weights import (
    check_missing_weights,
    find_example_edges,
    list_required_weights,
)
from gssl_files.options import Options
from gssl_files.origin import Origin
from gssl_files.parsed_graph import Loader, ParsedGraph
from gssl_files.run_checks import check_run
from gssl_files.tables.table import Table
from gssl_graph import Column, Graph, RawColumn, Request


class FileGraph(Graph):
    """Outside `for_run`, node properties are read as classes and edge properties as numbers."""

    origin: Origin

    def __init__(
        self,
        parsed_graph: ParsedGraph,
        node_tables: Sequence[Table],
        origin: Origin,
        has_integer_ids: bool = False,
        target_nodes: Sequence[str] | None = None,
    ) -> None:
        # If the edges depend on the label property, the tables are joined again for each run.
        self._join_inputs = (
            (parsed_graph, node_tables) if parsed_graph.exclude_label_edges else None
        )
        self.parsed_graph = join_node_tables(parsed_graph, node_tables)
        ids = self.parsed_graph.ids.to_pylist()
        nodes = list(map(int, ids)) if has_integer_ids else ids
        self._base_graph = base = create_base_graph(nodes, self.parsed_graph, origin)
        base.wanted = target_nodes
        # `Graph.__init__` would validate and copy the nodes and edges, so they are assigned below.
        super().__init__([], [], [], directed=base.directed, wanted=target_nodes, origin=origin)
        self.nodes = nodes
        self.targets = base.targets
        self.two_way = base.two_way
        self.edge_count = base.edge_count
        attach_columns(self, self.parsed_graph, Request())

    @property
    def sources(self) -> NDArray[np.int32]:
        return self._base_graph.sources

    def for_run(self, request: Request) -> Graph:
        if self._join_inputs and request.label is not None:
            unjoined, tables = self._join_inputs
            exclude_label_edges = unjoined.exclude_label_edges
            if exclude_label_edges and (name := find_name(request.label, unjoined.columns)):
                unjoined = replace(exclude_label_edges(name), exclude_label_edges=None)
                return FileGraph(unjoined, tables, self.origin).for_run(request)
        graph = self.create_run_graph(request)
        check_run(graph, self.parsed_graph, self.origin, request)
        for weight in list_required_weights(request) if self.parsed_graph.table_slices else ():
            weights = graph.edge_columns.get(weight, ())
            if not isinstance(weights, np.ndarray) and None in weights:
                examples = find_example_edges(graph, self.parsed_graph, weight, request.edge_type)
                check_missing_weights(examples, weight)
        return graph

    def create_run_graph(self, request: Request) -> Graph:
        """Return a `Graph` with the columns for `request`, without running the input checks."""
        graph = copy(self._base_graph)
        attach_columns(graph, self.parsed_graph, request)
        return graph


def create_base_graph(nodes: list[Any], parsed_graph: ParsedGraph, origin: Origin) -> Graph:
    """Return the nodes and edges without properties, which all runs share."""
    graph = Graph(
        range(len(nodes)),
        parsed_graph.sources,
        parsed_graph.targets,
        directed=parsed_graph.directed,
        origin=origin,
    )
    graph.nodes = nodes  # Skips the uniqueness check: the ids of a `ParsedGraph` are distinct.
    return graph


def attach_columns(graph: Graph, parsed_graph: ParsedGraph, request: Request) -> None:
    """Set the properties of `graph`, each lazily converted for its role in `request`."""
    options = cast(Origin, graph.origin).options
    options = replace(options, decimal=request.decimal or options.decimal)
    graph.relation = parsed_graph.relation
    graph.default_weight = request.default_weight
    loaders, feature_names = _select_node_loaders(request, parsed_graph)
    node_roles: dict[str, Role] = dict.fromkeys(feature_names, "features")
    graph.columns = _convert_lazily(loaders, options, "classes", node_roles)
    graph.raw_columns = _ConvertedColumns(
        loaders, partial(_create_raw_column, options, parsed_graph.categorical_columns)
    )
    text_options = replace(options, label_separator=None, multi_label=False)
    graph.texts = _convert_lazily(parsed_graph.columns, text_options, "classes", {})
    edge_roles: dict[str, Role] = {
        name: "relations" for name in (request.edge_type, parsed_graph.relation) if name
    }
    graph.edge_columns = _convert_lazily(parsed_graph.edge_columns, options, "numbers", edge_roles)


def _select_node_loaders(
    request: Request, graph: ParsedGraph
) -> tuple[dict[str, Loader], list[str]]:
    """Return the loaders of the node properties for `request`, and the names of the features."""
    label = request.label and find_name(request.label, graph.columns)
    requested_names = {find_name(name, graph.columns) for name in request.node_columns}
    loaders = dict(graph.columns)
    if request.every_node_column:
        loaders = {
            name: load
            for name, load in loaders.items()
            if name in requested_names or name not in graph.non_feature_columns
        }
    feature_names = [
        name
        for name in loaders
        if name != label and (request.every_node_column or name in requested_names)
    ]
    for name in feature_names:
        loaders[name] = graph.feature_loaders.get(name, loaders[name])
    return loaders, feature_names


def _convert_lazily(
    loaders: Mapping[str, Loader], options: Options, default_role: Role, roles: Mapping[str, Role]
) -> Mapping[str, Column]:
    role_by_name = {find_name(name, loaders): role for name, role in roles.items()}
    return _ConvertedColumns(
        loaders, partial(_convert_for_role, options, default_role, role_by_name)
    )


def _convert_for_role(
    options: Options, default_role: Role, roles: Mapping[Any, Role], name: str, values: Any
) -> Column:
    return convert_column(name, values, roles.get(name, default_role), options)


def _create_raw_column(
    options: Options, categorical_columns: Collection[str], name: str, values: Any
) -> RawColumn:
    raw_values = load_raw_values(name, values, options)
    return RawColumn(raw_values, options.missing, options.decimal, name in categorical_columns)


class _ConvertedColumns[T](Mapping[str, T]):
    """Unlike `LazyColumns`, resolves keys with `find_name` and caches each converted column."""

    def __init__(self, loaders: Mapping[str, Loader], convert: Callable[[str, Any], T]) -> None:
        self._loaders = loaders
        self._convert = convert
        self._cache: dict[str, T] = {}

    def __getitem__(self, key: str) -> T:
        if (name := find_name(key, self._loaders)) is None:
            raise KeyError(key)
        if name not in self._cache:
            self._cache[name] = self._convert(name, self._loaders[name]())
        return self._cache[name]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and find_name(name, self._loaders) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaders)

    def __len__(self) -> int:
        return len(self._loaders)
