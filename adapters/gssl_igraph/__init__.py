"""The igraph adapter. Nodes are vertex indices, and vertex names work as keys too."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import chain, repeat
from math import isnan
from operator import is_not
from typing import Any

import igraph
import numpy as np
from numpy.typing import NDArray

from gssl_graph import (
    INDEX_ORIGIN,
    OWN_EDGE,
    ClassEdges,
    Columns,
    Graph,
    InputError,
    LazyColumns,
    Request,
    are_distinct,
    check_write,
    find_stripped_result_names,
    keeps_links,
    own_edges,
)

__all__ = ["read", "write"]

# `igraph.Graph.from_networkx` stores the node ids in the vertex attribute "_nx_name".
_NAME_PROPERTIES = ("name", "_nx_name")


def read(graph: Any, request: Request, /) -> Graph:
    """Copy `graph`, without predicted edges. igraph lists each undirected edge once."""
    _check_graph(graph)
    sources, targets = _get_endpoints(graph)
    edges = graph.es
    if OWN_EDGE in edges.attribute_names():
        user_edge_indices = np.flatnonzero(~own_edges(edges[OWN_EDGE]))
        sources, targets = sources[user_edge_indices], targets[user_edge_indices]
        edges = edges.select(user_edge_indices.tolist())
    other_names: set[str] = set()
    if request.every_node_column:
        other_names = set(graph.vs.attribute_names()) - set(request.node_columns)
    return Graph(
        range(graph.vcount()),
        sources,
        targets,
        directed=graph.is_directed(),
        columns=_read_columns(
            "node", graph.vs, [*request.node_columns, *other_names], request.optional | other_names
        ),
        edge_columns=_read_columns("edge", edges, request.edge_columns, request.optional),
        aliases=_get_vertex_names(graph),
        origin=INDEX_ORIGIN,
    )


def write(graph: Any, columns: Columns, /) -> None:
    """Set `columns` on the result's vertices, replacing the attributes of a previous result."""
    _check_graph(graph)
    vertices = _locate_vertices(graph, columns)
    vertex_count = graph.vcount()
    previous_names = list(filter(columns.owns, graph.vs.attribute_names()))
    is_in_order = np.array_equal(vertices, np.arange(vertex_count))
    result_vertices = graph.vs if is_in_order else graph.vs.select(vertices.tolist())
    stored = LazyColumns(graph.vs.attribute_names(), result_vertices.get_attribute_values)
    replaced = check_write(columns, columns.graph.nodes, stored)
    # igraph's GML writer strips underscores, so these names would collide with the new ones.
    stripped_names = find_stripped_result_names(stored, columns.prefix)
    restored = LazyColumns(stripped_names, lambda name: stored[stripped_names[name]])
    replaced_stripped = check_write(columns, columns.graph.nodes, restored)
    previous_names += [stripped_names[name] for name in replaced_stripped.names]
    if edges := columns.class_edges:
        _check_edge_properties(graph, edges)
    if edges or replaced.may_have_class_edges or replaced_stripped.may_have_class_edges:
        _delete_predicted_edges(graph, vertices, columns)
    if edges:
        pairs = np.column_stack([vertices[edges.sources], vertices[edges.targets]])
        graph.add_edges(pairs.tolist(), edges.properties())
    for name in dict.fromkeys([*columns.values, *previous_names]):
        if is_in_order and name in columns.values and columns.present(name).all():
            graph.vs[name] = columns.values[name].tolist()
            continue
        values = np.full(vertex_count, None)
        if name in previous_names and not is_in_order:
            values = np.fromiter(graph.vs[name], object, vertex_count)
            values[vertices] = None
        if name in columns.values:
            is_present = columns.present(name)
            values[vertices[is_present]] = columns.values[name][is_present]
        _set_vertex_attribute(graph, name, values, keep_empty=name in columns.values)


def _check_edge_properties(graph: Any, edges: ClassEdges) -> None:
    for name in set(graph.es.attribute_names()).intersection([edges.edge_type, "probability"]):
        expects_text = name == edges.edge_type
        if any(
            value is not None and isinstance(value, str) != expects_text for value in graph.es[name]
        ):
            raise InputError(
                f"the predicted edges would mix text and numbers in the edge property {name!r}, "
                "which igraph could then not save. Convert or rename it, or write to a table."
            )


def _delete_predicted_edges(graph: Any, vertices: NDArray[np.intp], columns: Columns) -> None:
    """Delete the edges of `vertices` that a previous write with the same prefix added."""
    if OWN_EDGE not in graph.es.attribute_names():
        return
    names = graph.vs.attribute_names()
    # An edge of a class vertex may be the prediction for a vertex outside the result.
    is_written, has_result = np.zeros((2, graph.vcount()), bool)
    is_written[vertices] = True
    if (confidence_name := f"{columns.prefix}_confidence") in names:
        has_result[:] = [
            isinstance(value, float) and not isnan(value) for value in graph.vs[confidence_name]
        ]
    endpoints = _get_endpoints(graph)
    has_written_endpoint = is_written[endpoints].any(axis=0)
    is_in_scope = has_written_endpoint & (is_written | ~has_result)[endpoints].all(axis=0)
    indices = np.flatnonzero(own_edges(graph.es[OWN_EDGE]) & is_in_scope).tolist()
    owns_relation = cache(partial(columns.owns_relation, property_names=names))
    predicted = graph.es.select(indices)
    previous_edges = set()
    for name in graph.es.attribute_names() if indices else ():
        for index, value in zip(indices, predicted[name], strict=True):
            if isinstance(value, str) and owns_relation(value):
                previous_edges.add(index)
    graph.delete_edges(sorted(previous_edges))


def _check_graph(graph: object) -> None:
    if not isinstance(graph, igraph.Graph):
        raise InputError(
            f"expected an igraph.Graph, got {type(graph).__name__}. Pass the graph itself."
        )


def _set_vertex_attribute(graph: Any, name: str, values: NDArray[Any], keep_empty: bool) -> None:
    """Set the vertex attribute `name`. Delete it if all `values` are None, unless `keep_empty`.

    Missing strings become "" and missing booleans NaN: igraph would save None as "None" or False.
    """
    value_types = set(map(type, values)) - {type(None)}
    if not (value_types or keep_empty):
        del graph.vs[name]
        return
    if value_types in ({str}, {bool}):
        values[np.equal(values, np.array(None))] = "" if str in value_types else np.nan
    graph.vs[name] = values.tolist()


def _get_endpoints(graph: Any) -> NDArray[np.int32]:
    """Return a 2 x edge count array of source and target indices."""
    flat = np.fromiter(chain.from_iterable(graph.get_edgelist()), np.int32, 2 * graph.ecount())
    return flat.reshape(-1, 2).T


def _get_vertex_names(graph: Any) -> list[Any] | None:
    attribute_names = graph.vs.attribute_names()
    return next((graph.vs[name] for name in _NAME_PROPERTIES if name in attribute_names), None)


def _read_columns(
    element_type: str, sequence: Any, names: Sequence[str], optional: frozenset[str]
) -> dict[str, list[Any]]:
    def read_values(name: str) -> list[Any]:
        values = sequence[name] if name in sequence.attribute_names() else []
        return values if any(map(is_not, values, repeat(None))) else []

    columns = {}
    for name in names:
        if values := read_values(name):
            columns[name] = values
        elif name not in optional:
            available = filter(read_values, sequence.attribute_names())
            raise InputError.from_unknown_name(f"{element_type} property", name, available)
    return columns


def _locate_vertices(graph: Any, columns: Columns) -> NDArray[np.intp]:
    """Return the vertex index of each of the result's nodes."""
    result_graph = columns.graph
    names = _get_vertex_names(graph)
    if result_graph.origin != INDEX_ORIGIN:
        return columns.locate(range(graph.vcount()), names)
    if graph.vcount() != len(result_graph.nodes):
        change = f"it had {len(result_graph.nodes):,} vertices and has {graph.vcount():,}"
    elif names is not None and result_graph.aliases is not None and names != result_graph.aliases:
        change = "the vertices' names or their order differ"
    elif not (are_distinct(result_graph.aliases) and names) and not keeps_links(
        result_graph, _get_endpoints(graph)
    ):
        change = (
            "edges were removed, and without distinct names the vertices may have been renumbered"
        )
    else:
        return np.arange(graph.vcount())
    raise InputError(f"the graph has changed since it was classified: {change}. Classify it again.")
