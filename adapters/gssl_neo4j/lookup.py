"""Conversion between a result's node ids and element ids or command-line arguments."""

from collections.abc import Hashable, Iterable

import numpy as np

from gssl_graph import Graph, InputError, format_parameter
from gssl_neo4j.identity import FingerprintSnapshot
from gssl_neo4j.nodes import build_property_expression, read_nodes
from gssl_neo4j.selection import MATCH_BY_ID, Selection
from gssl_neo4j.temporal import convert_zones_to_utc


def find_node_by_element_id(selection: Selection, graph: Graph, element_id: str) -> Hashable:
    """Return the node of `graph` that currently has `element_id`. `graph` may be stale."""
    key = selection.graph_source.key
    key_expression = "null" if key is None else build_property_expression(selection, key)
    internal_id, key_value = selection.run_value_query(
        lambda wrap: (
            f"OPTIONAL MATCH (n) WHERE elementId(n) = $element RETURN id(n), {wrap(key_expression)}"
        ),
        element=element_id,
    )
    (key_value,) = convert_zones_to_utc([key_value])
    rows = np.flatnonzero(_get_snapshot(graph).ids == internal_id)
    candidates = [graph.nodes[row] for row in rows.tolist()]
    if key_value is not None and not (candidates and candidates[0] in (key_value, element_id)):
        candidates = [node for node in graph.nodes if node == key_value]
    for node, current_element_id in read_element_ids(selection, graph, candidates).items():
        if current_element_id == element_id:
            return node
    raise InputError(
        f"none of the run's nodes has the element id {element_id!r}. Explain a node that has one "
        f"of the labels in {format_parameter('nodes')}; if it is new or has changed, classify "
        "again."
    )


def find_node_by_text(selection: Selection, text: str) -> Hashable:
    """Return the node id whose string form is `text`. A key may be a number or a date."""
    if (key := selection.graph_source.key) is None:
        nodes = _find_nodes_by_value(selection, "elementId(n)", text)
        criterion = f"the element id {text!r}. To select by property, set {format_parameter('key')}"
    else:
        key_expression = build_property_expression(selection, key)
        expression = f"coalesce(toStringOrNull({key_expression}), elementId(n))"
        nodes = _find_nodes_by_value(selection, expression, text)
        criterion = f"{text!r} as its key {key!r}"
    if not nodes:
        raise InputError(f"no selected node has {criterion}.")
    return text if text in nodes else nodes[0]


def read_element_ids(
    selection: Selection, graph: Graph, nodes: Iterable[Hashable]
) -> dict[Hashable, str]:
    """Return the element ids of the `nodes` that still exist, looked up by their internal ids."""
    snapshot, key = _get_snapshot(graph), selection.graph_source.key
    rows = graph.positions(list(dict.fromkeys(nodes)))
    if key is None:
        expressions = snapshot.build_expressions(selection)
    else:
        expressions = [build_property_expression(selection, key)]
    (records,) = selection.run_value_query(
        lambda wrap: (
            f"{MATCH_BY_ID} RETURN collect([i, elementId(n), {', '.join(map(wrap, expressions))}])"
        ),
        ids=snapshot.ids[rows].tolist(),
    )
    element_ids = {}
    for index, element_id, *fingerprint in records:
        row = int(rows[index])
        node = graph.nodes[row]
        if key is None:
            is_match = snapshot.is_same_node(row, *fingerprint)
        else:
            is_match = node in (element_id, *convert_zones_to_utc(fingerprint))
        if is_match:
            element_ids[node] = element_id
    if key is not None and len(element_ids) < len(rows):  # A reimport changes the internal ids.
        all_nodes = read_nodes(selection, ["elementId(n)"])
        return dict(zip(all_nodes.names, all_nodes.columns[0], strict=True)) | element_ids
    return element_ids


def _get_snapshot(graph: Graph) -> FingerprintSnapshot:
    assert isinstance(graph.origin, FingerprintSnapshot)
    return graph.origin


def _find_nodes_by_value(selection: Selection, expression: str, value: str) -> list[Hashable]:
    """Return the nodes where `expression` is `value`. Targets are first: their keys are unique."""
    nodes = read_nodes(selection, [f"{expression} = {selection.names.add_parameter(value)}"])
    rows = [row for row, is_match in enumerate(nodes.columns[0]) if is_match]
    return [nodes.names[row] for row in sorted(rows, key=lambda row: not nodes.is_target[row])]
