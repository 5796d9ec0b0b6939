"""Reading relationships as integer lists per batch of nodes, which is faster than as records."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gssl_neo4j.batches import run_in_batches
from gssl_neo4j.cypher import quote_name
from gssl_neo4j.selection import MATCH_BY_ID, IdArray, Selection

RELATION_COLUMN = ":TYPE"
"""The edge column of relationship types, named as in neo4j-admin's files."""

_NODES_PER_BATCH = 4096
_MAX_PACKED_ID = 2**63 // _NODES_PER_BATCH - 1
_MAX_LOOKUP_SLOTS_PER_NODE = 16


class Relationships(NamedTuple):
    sources: NDArray[np.int32]
    targets: NDArray[np.int32]
    """Like `sources`, indices into the node ids."""
    columns: dict[str, NDArray[Any]]
    ids: IdArray | None
    """Set only with `with_ids`, and only if the nodes have no other relationship of the types."""


def read_relationships(
    selection: Selection,
    ids: IdArray,
    is_selected: NDArray[np.bool_],
    property_names: Sequence[str],
    with_ids: bool = False,
) -> Relationships:
    """Read the selected relationships among the nodes `ids`."""
    expected_count = _count_relationships_if_balanced(selection) if with_ids else None
    types = selection.types
    has_multiple_types = len(types) > 1
    # If possible, the target's id and the source's index in the batch are packed into one integer.
    # The server raises on overflow, so the ids of unselected nodes are capped.
    is_packed = ids[-1] < _MAX_PACKED_ID
    capped_id = f"CASE WHEN id(m) < {_MAX_PACKED_ID} THEN id(m) ELSE {_MAX_PACKED_ID} END"
    properties = [selection.names.format_property("r", name) for name in property_names]
    predicate = _build_relationship_predicate(selection)
    codes = {name: code for code, name in enumerate(types)}
    id_index = _IdIndex(ids)

    def build_query(wrap: Callable[[str], str]) -> str:
        expressions = [f"{capped_id} * {_NODES_PER_BATCH} + i"] if is_packed else ["id(m)", "i"]
        # collect() drops nulls. No property can be a map, so an empty map represents null.
        expressions += [f"coalesce({wrap(expression)}, {{}})" for expression in properties]
        if expected_count is not None:
            expressions.append("id(r)")
        if has_multiple_types:
            expressions.append("coalesce($codes[type(r)], -1)")
        lists = ", ".join(
            f"collect({expression}) AS c{index}" for index, expression in enumerate(expressions)
        )
        return f"{MATCH_BY_ID} MATCH (n)-[r]->(m) WHERE {predicate} RETURN {lists}"

    def read_batch(rows: slice) -> list[NDArray[Any]]:
        columns = selection.run_value_query(build_query, ids=ids[rows].tolist(), codes=codes)
        if is_packed:
            target_ids, source_indices = np.divmod(_to_id_array(columns.pop(0)), _NODES_PER_BATCH)
        else:
            target_ids = _to_id_array(columns.pop(0))
            source_indices = _to_id_array(columns.pop(0))
        if has_multiple_types:
            type_codes = np.array(columns.pop(), np.int32)
        else:
            type_codes = np.zeros(len(target_ids), "i1")
        id_columns = [] if expected_count is None else [_to_id_array(columns.pop())]
        sources = (source_indices + rows.start).astype(np.int32)
        targets = id_index.find_positions(target_ids)
        mask = (targets >= 0) & (type_codes >= 0)
        if selection.class_type is not None:
            # An unselected class node keeps only its class relationships, directed towards it.
            is_source_selected, is_target_selected = is_selected[sources], is_selected[targets]
            mask &= np.where(
                type_codes == codes[selection.class_type],
                is_source_selected | is_target_selected,
                is_source_selected & is_target_selected,
            )
            sources, targets = np.where(is_source_selected, [sources, targets], [targets, sources])
        arrays = (sources, targets, type_codes, *map(_to_property_array, columns), *id_columns)
        return [array[mask] for array in arrays]

    batches = run_in_batches(read_batch, len(ids), _NODES_PER_BATCH)
    sources, targets, type_codes, *columns = map(np.concatenate, zip(*batches, strict=True))
    type_names = np.array(types, object)
    relations = (
        np.broadcast_to(type_names, len(sources)) if len(types) == 1 else type_names[type_codes]
    )
    return Relationships(
        sources,
        targets,
        {RELATION_COLUMN: relations, **dict(zip(property_names, columns, strict=False))},
        columns[-1] if expected_count == len(sources) else None,
    )


def _count_relationships_if_balanced(selection: Selection) -> int | None:
    """Return the selected nodes' total out-degree if it equals their total in-degree, else None.

    This uses the count store, not a scan. A node with two selected labels is counted twice, so the
    result is an upper bound.
    """
    labels = [quote_name(name) for name in selection.graph_source.nodes or ()]
    types = [quote_name(name) for name in selection.graph_source.relationships or ()]
    if None in labels or None in types or selection.class_type is not None:
        return None
    relationship = f"-[r:{'|'.join(map(str, types))}]->" if types else "-[r]->"
    node_patterns = [f"(:{label})" for label in labels] or ["()"]

    def count_matches(pattern: str) -> int:
        return int(selection.run_read_query(f"MATCH {pattern} RETURN count(r)")[0])

    out_degree = sum(count_matches(f"{node}{relationship}()") for node in node_patterns)
    in_degree = sum(count_matches(f"(){relationship}{node}") for node in node_patterns)
    return out_degree if out_degree == in_degree else None


def read_relationship_property_names(selection: Selection) -> list[str]:
    """Return the property names of the selected relationships that the limits allow."""
    (names,) = selection.run_read_query(
        f"MATCH (n)-[r]->(m) WHERE {selection.node_predicate} "
        f"AND {_build_relationship_predicate(selection)} "
        f"AND all(n IN [m] WHERE {selection.node_predicate}) "
        "UNWIND keys(r) AS name RETURN collect(DISTINCT name)"
    )
    return selection.graph_source.limits.relationship_properties.filter_names(names)


def _build_relationship_predicate(selection: Selection) -> str:
    """Cypher for whether `r` is selected. A type created after `selection` gets the code -1."""
    graph_source = selection.graph_source
    is_every_type = graph_source.relationships is None and graph_source.limits.types.names is None
    if is_every_type and len(selection.types) > 1:
        return selection.user_relationship_predicate
    if not selection.types:
        return "false"
    has_type = selection.names.build_type_predicate(selection.types)
    return f"{has_type} AND {selection.user_relationship_predicate}"


def _to_id_array(values: list[int]) -> IdArray:
    return np.fromiter(values, np.int64, len(values))


def _to_property_array(values: list[Any]) -> NDArray[Any]:
    value_types = set(map(type, values))
    if value_types <= {int, float}:
        return np.array(values, float if float in value_types else np.int64)
    nullable_values = (None if type(value) is dict else value for value in values)
    return np.fromiter(nullable_values, object, len(values))


class _IdIndex:
    """An index of the ascending `ids`: a lookup table if they are dense, else binary search."""

    def __init__(self, ids: IdArray) -> None:
        self._ids = ids
        self._lookup_table = None
        if (span := int(ids[-1] - ids[0]) + 1) <= _MAX_LOOKUP_SLOTS_PER_NODE * len(ids):
            self._lookup_table = np.zeros(span, np.int32)
            self._lookup_table[ids - ids[0]] = np.arange(len(ids))

    def find_positions(self, query_ids: IdArray) -> NDArray[np.int32]:
        """Return the index of each of `query_ids`; -1 for a missing id."""
        if self._lookup_table is None:
            candidates = np.searchsorted(self._ids[:-1], query_ids)
        else:
            candidates = self._lookup_table.take(query_ids - self._ids[0], mode="clip")
        return np.where(self._ids[candidates] == query_ids, candidates, -1).astype(np.int32)
