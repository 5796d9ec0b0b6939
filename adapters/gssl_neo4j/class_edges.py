"""Predicted relationships of type `<prefix>_<relation>`, from a node to its class nodes."""

from typing import Any

import numpy as np

from gssl_graph import OWN_EDGE, ClassEdges, Columns, InputError, format_parameter
from gssl_neo4j.cypher import IS_PREDICTED_RELATIONSHIP, WRITTEN_TYPE_PROPERTY
from gssl_neo4j.matching import MatchedClassNodes, RowIndices
from gssl_neo4j.selection import Selection


def build_stored_predictions(selection: Selection, columns: Columns) -> str | None:
    """Cypher for the list of node `n`'s predicted relationships under the prefix, of any relation.

    Returns None if the write neither finds nor creates any. A ranking does not delete them.
    """
    types = [columns.class_edges.relation] if columns.class_edges else []
    if OWN_EDGE in selection.property_names:
        types += [
            name
            for name in selection.types_in_use
            if name not in types and columns.owns_relation(name, selection.property_names)
        ]
    if not types:
        return None
    has_type = selection.names.build_type_predicate(types)
    return f"[(n)-[r]->() WHERE {has_type} AND {IS_PREDICTED_RELATIONSHIP} | r]"


class ClassEdgeWriter:
    """Builds the clauses of a batch's query that create the predicted relationships of node `n`.

    Attributes
    ----------
    create_clause
        Requires the variables `classes` and `i`, and the parameters from `build_parameters`.
    """

    def __init__(self, selection: Selection, edges: ClassEdges, overwrite: bool) -> None:
        names, type_name = selection.names, edges.relation
        self._type_predicate = names.build_type_predicate([type_name])
        conflict_query = (
            f"RETURN EXISTS {{ MATCH ()-[r]->() WHERE {self._type_predicate} "
            f"AND NOT {IS_PREDICTED_RELATIONSHIP} }}"
        )
        if not overwrite and selection.run_read_query(conflict_query)[0]:
            raise InputError(
                f"the predictions would be relationships of type {type_name!r}, which your own "
                f"data uses. Choose another {format_parameter('prefix')}, or pass "
                f"{format_parameter('overwrite', True)} to add them to the existing ones."
            )
        self._edges = edges
        self.create_clause = (
            "FOREACH (edge IN $edges[i] | FOREACH (class IN [classes[edge[0]]] | "
            f"CREATE (n)-[:{names.format_type(type_name)} {{probability: edge[1], {OWN_EDGE}: 1, "
            f"{WRITTEN_TYPE_PROPERTY}: {names.add_parameter(type_name)}}}]->(class)))"
        )

    def build_unchanged_predicate(self, stored_edges: str) -> str:
        """Cypher for whether `stored_edges` equals the new relationships within `$tolerance`."""
        return (
            f"size({stored_edges}) = size($edges[i]) AND all(edge IN $edges[i] WHERE "
            f"any(r IN {stored_edges} WHERE {self._type_predicate} "
            "AND endNode(r) = classes[edge[0]] "
            "AND coalesce(abs(toFloatOrNull(r.probability) - edge[1]) <= $tolerance, false)))"
        )

    def build_parameters(self, class_nodes: MatchedClassNodes, rows: RowIndices) -> dict[str, Any]:
        edges = self._edges
        is_in_batch = np.isin(edges.sources, rows)
        edges_by_row: dict[int, list[tuple[int, float]]] = {row: [] for row in rows.tolist()}
        for row, class_index, probability in zip(
            edges.sources[is_in_batch].tolist(),
            np.searchsorted(class_nodes.rows, edges.targets[is_in_batch]).tolist(),
            edges.probabilities[is_in_batch].tolist(),
            strict=True,
        ):
            edges_by_row[row].append((class_index, probability))
        return class_nodes.parameters | {"edges": list(edges_by_row.values())}
