"""Detects empty cells in a table's weight column, which could mean 0, 1 or an unknown weight."""

from collections.abc import Hashable
from typing import Any

from gssl_files.column_names import find_name
from gssl_files.parsed_graph import ParsedGraph
from gssl_graph import Graph, InputError, Request
from gssl_graph.utils import format_parameter, is_missing

ExampleEdges = dict[tuple[Hashable, bool], tuple[Hashable, Hashable]]
"""Maps (relation, whether the weight is missing) to the endpoints of one such edge."""


def list_required_weights(request: Request) -> set[str]:
    """Return the weight columns in `request`, unless a default weight replaces missing values."""
    if request.default_weight is not None:
        return set()
    return {name for name in request.edge_columns if name != request.edge_type}


def find_example_edges(
    graph: Graph, parsed_graph: ParsedGraph, weight: str, edge_type: str | None
) -> ExampleEdges:
    """Return examples from the edges whose table has the column `weight`."""
    slices = parsed_graph.table_slices.get(find_name(weight, parsed_graph.edge_columns) or "", ())
    if not slices:
        return {}
    weights = graph.edge_columns[weight]
    relation_name = edge_type or parsed_graph.relation or ""
    relations: Any = graph.edge_columns.get(relation_name, [None] * len(weights))
    edge_indices = {
        (None if is_missing(relations[edge]) else str(relations[edge]), weights[edge] is None): edge
        for rows in slices
        for edge in reversed(range(rows.start, rows.stop))
    }
    return {key: graph.edge(edge) for key, edge in edge_indices.items()}


def check_missing_weights(examples: ExampleEdges, weight: str) -> None:
    """Raise `InputError` if a relation is partly weighted, or if no relation has weights."""
    weighted_relations = {relation for relation, is_empty in examples if not is_empty}
    for (relation, is_empty), edge in examples.items():
        if is_empty and (relation in weighted_relations or not weighted_relations):
            detail = (
                "but other edges of its relation have one"
                if weighted_relations
                else "nor has any other edge"
            )
            raise InputError(
                f"edge {edge!r} has no {weight!r}, {detail}. Pass a default such as "
                f"{format_parameter('default_weight', 1)}, or {format_parameter('weight', None)}."
            )
