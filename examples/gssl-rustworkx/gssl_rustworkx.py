"""An adapter for rustworkx graphs. Nodes are indices, and dictionaries hold the properties."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import rustworkx

from gssl_graph import Columns, Graph, InputError, Request


def read(graph: Any, request: Request) -> Graph:
    nodes = list(graph.node_indices())  # These are not contiguous after a node is removed.
    endpoints = np.searchsorted(nodes, np.array(graph.edge_list(), int).reshape(-1, 2))
    names = request.node_columns
    if request.every_node_column:
        records = (payload for payload in graph.nodes() if isinstance(payload, dict))
        names = tuple(set(names).union(*records))
    return Graph(
        nodes,
        endpoints[:, 0],
        endpoints[:, 1],
        directed=isinstance(graph, rustworkx.PyDiGraph),
        columns=_read_columns("node", graph.nodes(), names, request.optional),
        edge_columns=_read_columns("edge", graph.edges(), request.edge_columns, request.optional),
    )


def write(graph: Any, columns: Columns) -> None:
    indices = list(graph.node_indices())
    nodes = [indices[index] for index in columns.locate(indices)]
    if not all(isinstance(graph[node], dict | None) for node in nodes):
        raise InputError("each node payload must be a dict or None; a write would replace others.")
    values = columns.lists()
    for row, node in enumerate(nodes):
        user_properties = {
            name: value for name, value in (graph[node] or {}).items() if not columns.owns(name)
        }
        result_properties = {
            name: column[row] for name, column in values.items() if column[row] is not None
        }
        graph[node] = user_properties | result_properties


def _read_columns(
    element_type: str, payloads: Sequence[Any], names: Sequence[str], optional: frozenset[str]
) -> dict[str, list[Any]]:
    records = [payload if isinstance(payload, dict) else {} for payload in payloads]
    available_names = set().union(*records)
    for name in names:
        if name not in available_names | optional:
            raise InputError.from_unknown_name(
                f"{element_type} property", name, sorted(available_names, key=str)
            )
    return {
        name: [record.get(name) for record in records] for name in names if name in available_names
    }
