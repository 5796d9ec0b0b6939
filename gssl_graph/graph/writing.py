"""Passes a result's columns to the adapter of the write target."""

from dataclasses import replace

from gssl_graph.graph.adapter import Adapter, adapter_for, has_third_party_adapter
from gssl_graph.graph.columns import Columns
from gssl_graph.graph.graph import Column, Graph
from gssl_graph.graph.ownership import check_write
from gssl_graph.graph.property_names import build_probability_names
from gssl_graph.graph.request import Request
from gssl_graph.graph.stored_properties import iterate_classes


def write_columns(graph_source: object, columns: Columns) -> None:
    """Write `columns` to `graph_source`, or raise `InputError` and change nothing."""
    columns.check_not_empty()
    adapter = adapter_for(graph_source)
    if has_third_party_adapter(graph_source) and not columns.overwrite:
        columns = _check_stored_properties(adapter, graph_source, columns)
    adapter.write(graph_source, columns)


def _check_stored_properties(adapter: Adapter, graph_source: object, columns: Columns) -> Columns:
    """Run `check_write` on what `adapter.read` returns, since the adapter may not call it.

    The returned columns own only the names that were checked.
    """
    label_name, list_name = f"{columns.prefix}_label", f"{columns.prefix}_labels"
    names = {*columns.values, *build_probability_names(columns.prefix, columns.classes), list_name}
    try:
        graph = _read_properties(adapter, graph_source, names)
        labels = graph.columns.get(label_name, ()), graph.columns.get(list_name, ())
        classes = sorted(set(iterate_classes(labels)))
        if old_names := set(build_probability_names(columns.prefix, classes)) - names:
            graph = _read_properties(adapter, graph_source, names | old_names)
        rows = columns.locate(graph.nodes, graph.aliases).tolist()
        stored: dict[str, Column] = {}
        for name in filter(columns.owns, graph.columns):
            column = graph.columns[name]
            stored[name] = [column[row] for row in rows]
    except Exception:  # `read` may reject an object that `write` accepts, such as a node table.
        return columns
    check_write(columns, columns.graph.nodes, stored)
    return replace(columns, checked_names=frozenset([*stored, *columns.for_table().values, *names]))


def _read_properties(adapter: Adapter, graph_source: object, names: set[str]) -> Graph:
    request = Request(tuple(sorted(names)), optional=frozenset(names), every_node_column=True)
    if not isinstance(graph := adapter.read(graph_source, request), Graph):
        raise TypeError(f"adapter.read must return a Graph; got {type(graph).__name__}.")
    return graph
