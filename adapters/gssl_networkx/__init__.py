"""The NetworkX adapter: all four graph classes, their views and their subclasses.

Every pass over the edges is a chain of built-in iterators, so none runs Python code per edge.
NetworkX is imported lazily, because every `gssl` command loads this package for `demo`.
"""

from collections import deque
from collections.abc import (
    Callable,
    Hashable,
    Iterable,
    Iterator,
    Mapping,
    MutableMapping,
    Sequence,
)
from functools import cache, partial
from itertools import chain, compress, islice, repeat
from operator import is_not, methodcaller, setitem
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import networkx

from gssl_graph import OWN_EDGE, Columns, Graph, InputError, Request, check_records, own_edges

__all__ = ["read", "write"]

# The number of attribute dictionaries per block. A block stays in the CPU cache across columns.
_BLOCK_SIZE = 1024
# The maximum size, per node, of the lookup table from integer node id to index.
_MAX_LOOKUP_SLOTS_PER_NODE = 8

_flatten = chain.from_iterable


def read(graph: Any, request: Request, /) -> Graph:
    """Copy `graph`, with each undirected edge once, and without predicted edges."""
    _check_graph(graph)
    base_graph = _unwrap_subgraph_view(graph)
    adjacency = dict(base_graph.adjacency())
    nodes = list(adjacency if base_graph is graph else graph)
    neighbors = _to_dicts(map(adjacency.__getitem__, nodes))
    degrees = np.fromiter(map(len, neighbors), np.intp, len(nodes))
    sources = np.repeat(np.arange(len(nodes), dtype=np.int32), degrees)
    all_nodes = list(adjacency)
    targets = _find_indices(all_nodes, _flatten(neighbors), len(sources))
    if base_graph is not graph:
        view_indices = np.full(len(all_nodes), -1, np.int32)
        view_indices[_find_indices(all_nodes, iter(nodes), len(nodes))] = np.arange(len(nodes))
        targets = view_indices[targets]

    edge_records: Iterable[Any] = _flatten(map(dict.values, neighbors))
    # Drop the edges to hidden nodes (-1), and the second copy of each undirected edge.
    is_selected = targets >= (0 if graph.is_directed() else sources)
    if not is_selected.all():
        edge_records = compress(edge_records, is_selected.tobytes())
        selected_indices = np.flatnonzero(is_selected)
        sources, targets = sources[selected_indices], targets[selected_indices]
    if graph.is_multigraph():
        parallel_edges = _to_dicts(edge_records)
        multiplicities = np.fromiter(map(len, parallel_edges), np.intp, len(parallel_edges))
        sources, targets = sources.repeat(multiplicities), targets.repeat(multiplicities)
        edge_records = _flatten(map(dict.values, parallel_edges))
    edge_column_names = (*request.edge_columns, OWN_EDGE)
    edge_columns = _read_columns(
        "edge", edge_records, edge_column_names, request.optional | {OWN_EDGE}
    )
    if predicted_flags := edge_columns.pop(OWN_EDGE, None):
        is_user_edge = ~own_edges(predicted_flags)
        sources, targets = sources[is_user_edge], targets[is_user_edge]
        edge_columns = {
            name: [*compress(column, is_user_edge)] for name, column in edge_columns.items()
        }

    names, optional = request.node_columns, request.optional
    if request.every_node_column:
        other_names = {
            name for name in set().union(*_iterate_node_records(graph, nodes)) if name not in names
        }
        names, optional = (*names, *other_names), optional | other_names
    return Graph(
        nodes,
        sources,
        targets,
        directed=graph.is_directed(),
        columns=_read_columns("node", _iterate_node_records(graph, nodes), names, optional),
        edge_columns=edge_columns,
        default_weight=1,
    )


def write(graph: Any, columns: Columns, /) -> None:
    """Set `columns` on the result's nodes, replacing the properties of a previous result."""
    _check_graph(graph)
    nodes = list(graph)
    nodes = list(map(nodes.__getitem__, columns.locate(nodes).tolist()))
    records = list(_iterate_node_records(graph, nodes))
    is_writable = all(
        issubclass(record_type, MutableMapping) for record_type in set(map(type, records))
    )
    if not is_writable or len(set(map(id, records))) < len(records):
        raise InputError(
            f"the nodes of this {type(graph).__name__} do not each have a separate, mutable "
            "attribute mapping. Write to a plain copy, such as networkx.Graph(graph)."
        )
    previous_names, may_have_class_edges = check_records(columns, nodes, records)
    if columns.class_edges or may_have_class_edges:
        _replace_predicted_edges(graph, nodes, columns, set().union(*records))

    for start in range(0, len(records), _BLOCK_SIZE):
        rows = slice(start, start + _BLOCK_SIZE)
        block = records[rows]
        for name in previous_names.difference(columns.values):
            _remove_property(block, name)
        for name, column in columns.values.items():
            is_present = columns.present(name, rows)
            if name in previous_names:
                _remove_property(compress(block, (~is_present).tobytes()), name)
            values = column[rows][is_present].tolist()
            _exhaust_iterator(
                map(setitem, compress(block, is_present.tobytes()), repeat(name), values)
            )
    _clear_caches(graph)


def _clear_caches(graph: Any) -> None:
    """Clear the cached backend conversions of `graph`, and of each graph that it is a view of."""
    while graph is not None:
        if copies := getattr(graph, "__networkx_cache__", None):  # None disables the cache.
            copies.clear()
        graph = _get_viewed_graph(graph)


def _replace_predicted_edges(
    graph: Any, nodes: list[Any], columns: Columns, property_names: set[Any]
) -> None:
    """Replace the predicted edges of `nodes` that have the prefix of `columns`."""
    owns_relation = cache(partial(columns.owns_relation, property_names=property_names))
    result_nodes = set(nodes)
    confidence_name = f"{columns.prefix}_confidence"

    def is_previous_prediction(record: Mapping[str, Any]) -> bool:
        return record.get(OWN_EDGE) in (1, "1") and any(
            isinstance(value, str) and owns_relation(value) for value in record.values()
        )

    key_options = {"keys": True} if graph.is_multigraph() else {}
    previous_edges = [
        edge[:-1]
        for edge in graph.edges(nodes, data=True, **key_options)
        # An undirected edge of a class node may be the prediction for a node outside the result.
        if is_previous_prediction(edge[-1])
        and (edge[1] in result_nodes or confidence_name not in graph.nodes[edge[1]])
    ]
    if (previous_edges or columns.class_edges) and networkx.is_frozen(graph):
        raise InputError(
            "predicted edges cannot be replaced in a view or a frozen graph. Write to the "
            "underlying graph, or to a copy."
        )
    if not (edges := columns.class_edges):
        if previous_edges:
            graph.remove_edges_from(previous_edges)
        return
    pairs = [(nodes[i], nodes[j]) for i, j in zip(edges.sources, edges.targets, strict=True)]
    if not graph.is_multigraph():
        _check_no_user_edges(graph, pairs, is_previous_prediction)
    graph.remove_edges_from(previous_edges)
    properties = edges.properties()
    graph.add_edges_from(
        (*pair, dict(zip(properties, values, strict=True)))
        for pair, *values in zip(pairs, *properties.values(), strict=True)
    )


def _check_no_user_edges(
    graph: Any, pairs: list[tuple[Any, Any]], is_predicted: Callable[[Mapping[str, Any]], bool]
) -> None:
    """Raise `InputError` if adding `pairs` to the simple `graph` would overwrite a user's edge."""
    for pair in pairs:
        if graph.has_edge(*pair) and not is_predicted(graph.edges[pair]):
            multigraph_name = "MultiDiGraph" if graph.is_directed() else "MultiGraph"
            raise InputError(
                f"{pair[0]!r} is already linked to its predicted class {pair[1]!r}, and a "
                f"{type(graph).__name__} cannot have parallel edges. Write to a copy made with "
                f"networkx.{multigraph_name}(graph)."
            )


def _check_graph(graph: object) -> None:
    if not isinstance(graph, networkx.Graph):
        raise InputError(
            f"expected a networkx.Graph, got {type(graph).__name__}. Pass the graph itself."
        )


def _get_viewed_graph(graph: Any) -> Any:
    """Return the graph of which `graph` is a view, or None. NetworkX has no public accessor."""
    return getattr(graph, "_graph", None)


def _unwrap_subgraph_view(graph: Any) -> Any:
    """Return the underlying graph if `graph` is a view that filters only nodes, else `graph`.

    A view calls Python filters per edge, which is much slower than masking arrays. NetworkX has no
    public accessor for the edge filter; if its attribute is absent, the view is read directly.
    """
    filters_only_nodes = getattr(graph, "_EDGE_OK", None) is networkx.filters.no_filter
    return _get_viewed_graph(graph) if filters_only_nodes else graph


def _to_dicts(mappings: Iterable[Mapping[Any, Any]]) -> list[Any]:
    """Copy `mappings` unless all are plain dictionaries: a view refilters on every pass."""
    materialized = list(mappings)
    return materialized if set(map(type, materialized)) <= {dict} else list(map(dict, materialized))


def _find_indices(
    nodes: list[Any], endpoints: Iterator[Any], endpoint_count: int
) -> NDArray[np.int32]:
    """Return the index in `nodes` of each of `endpoints`. Small integers use a lookup table."""
    node_count = len(nodes)
    if (
        set(map(type, nodes)) == {int}
        and min(nodes) >= 0
        and max(nodes) < _MAX_LOOKUP_SLOTS_PER_NODE * node_count
    ):
        ids = np.fromiter(nodes, np.intp, node_count)
        lookup_table = np.empty(ids.max() + 1, np.int32)
        lookup_table[ids] = np.arange(node_count)
        return lookup_table[np.fromiter(endpoints, np.intp, endpoint_count)]
    index_by_node = dict(zip(nodes, range(node_count), strict=True))
    return np.fromiter(map(index_by_node.__getitem__, endpoints), np.int32, endpoint_count)


def _iterate_node_records(graph: Any, nodes: Iterable[Hashable]) -> Iterator[Any]:
    """Yield the attributes of `nodes`, by id, because a view may iterate in another order."""
    yield from map(dict(graph.nodes(data=True)).__getitem__, nodes)


def _read_columns(
    element_type: str, records: Iterable[Any], names: Sequence[str], optional: frozenset[str]
) -> dict[str, list[Any]]:
    if not names:
        return {}
    all_records: list[Any] = []
    values_by_name: dict[str, list[Any]] = {name: [] for name in names}
    records = iter(records)
    while block := list(islice(records, _BLOCK_SIZE)):
        all_records += block
        for name, values in values_by_name.items():
            try:
                values += list(map(dict.get, block, repeat(name)))
            except TypeError:  # A graph subclass uses another mapping type for attributes.
                values += map(methodcaller("get", name), block)
    columns = {}
    for name, values in values_by_name.items():
        if any(map(is_not, values, repeat(None))):
            columns[name] = values
        elif name not in optional:
            available_names = (
                key for record in all_records for key in record if record[key] is not None
            )
            raise InputError.from_unknown_name(
                f"{element_type} property", name, dict.fromkeys(available_names)
            )
    return columns


def _remove_property(records: Iterable[Any], name: str) -> None:
    _exhaust_iterator(map(methodcaller("pop", name, None), records))


def _exhaust_iterator(iterator: Iterator[Any]) -> None:
    """Consume `iterator` for its side effects, without a Python-level loop."""
    deque(iterator, maxlen=0)
