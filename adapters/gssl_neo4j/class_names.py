"""Names for class nodes that would otherwise be identified by their element ids."""

from collections.abc import Hashable

import numpy as np

from gssl_neo4j.nodes import NodeTable, is_element_id
from gssl_neo4j.relationships import RELATION_COLUMN, Relationships
from gssl_neo4j.selection import MATCH_BY_ID, IdArray, Selection

_CONVENTIONAL_NAME_PROPERTIES = ("name", "title", "label")
"""In order of preference, for when several string properties are unique."""
_MAX_CLASS_COUNT = 20_000

_UNIQUE_STRING_PROPERTIES_QUERY = f"""
{MATCH_BY_ID} UNWIND keys(n) AS name WITH name, n[name] AS value
WHERE CASE WHEN value IS :: STRING NOT NULL THEN trim(value) <> '' END
WITH name, count(DISTINCT value) AS valueCount WHERE valueCount = size($ids) RETURN collect(name)
"""


def read_class_names(
    selection: Selection, nodes: NodeTable, relationships: Relationships
) -> list[Hashable]:
    """Return `Graph.class_names`: per node its key, else its inferred name, else None.

    The core decides which end of the class relationships holds the classes, so both are named.
    """
    class_names = list(nodes.names)
    is_class_edge = relationships.columns[RELATION_COLUMN] == selection.class_type
    for endpoints in (relationships.sources, relationships.targets):
        positions = np.unique(endpoints[is_class_edge]).tolist()
        if not any(is_element_id(nodes.names[position]) for position in positions):
            continue
        inferred_names = _read_unique_names(selection, nodes.ids[positions])
        for position, name in zip(positions, inferred_names, strict=True):
            if is_element_id(nodes.names[position]):
                class_names[position] = name
    return class_names


def _read_unique_names(selection: Selection, ids: IdArray) -> list[str | None]:
    name_property = _find_name_property(selection, ids) if len(ids) <= _MAX_CLASS_COUNT else None
    if name_property is None:
        return [None] * len(ids)
    return selection.read_column(ids, selection.names.format_property("n", name_property))


def _find_name_property(selection: Selection, ids: IdArray) -> str | None:
    """Return the string property that distinguishes the nodes; None if none or several do."""
    (unique_properties,) = selection.run_read_query(
        _UNIQUE_STRING_PROPERTIES_QUERY, ids=ids.tolist()
    )
    candidates = selection.graph_source.limits.properties.filter_names(unique_properties)
    for conventional_name in _CONVENTIONAL_NAME_PROPERTIES:
        for candidate in candidates:
            if candidate.casefold() == conventional_name:
                return candidate
    return candidates[0] if len(candidates) == 1 else None
