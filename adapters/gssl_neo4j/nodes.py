"""Reading the selected nodes, identified by their keys or element ids."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph import InputError, format_parameter
from gssl_neo4j.graph import CLASS_COLUMN
from gssl_neo4j.selection import IdArray, Selection
from gssl_neo4j.temporal import convert_zones_to_utc

_ELEMENT_ID = re.compile(r"\d+:[0-9a-f-]{36}:\d+")


@dataclass(frozen=True)
class NodeTable:
    """The selected nodes and the class nodes, in ascending order of internal id."""

    ids: IdArray
    names: list[Hashable]
    """The node ids of the result: keys or element ids."""
    is_selected: NDArray[np.bool_]
    """False for the class nodes that are outside the selection."""
    is_target: NDArray[np.bool_]
    columns: list[list[Any]]


def read_nodes(selection: Selection, expressions: Sequence[str] = ()) -> NodeTable:
    """Read the nodes, with a column for each Cypher expression on node `n`."""
    key, targets = selection.graph_source.key, selection.graph_source.targets
    id_expressions = ["elementId(n)" if key is None else build_property_expression(selection, key)]
    has_non_targets = bool(targets or selection.class_type)
    if has_non_targets:
        id_expressions += [
            selection.node_predicate,
            selection.names.build_label_predicate(targets) if targets else "true",
            "elementId(n)" if key else "null",
        ]
    ids, (names, *columns) = selection.read_table([*id_expressions, *expressions])
    if not names:
        raise InputError(
            "the database has no nodes. Load a graph first, or select another database."
        )
    names = convert_zones_to_utc(names)
    if has_non_targets:
        selected_flags, target_flags, element_ids, *columns = columns
        is_selected = np.array(selected_flags)
        is_target = is_selected & np.array(target_flags)
    else:
        is_selected, is_target = np.ones(len(ids), bool), np.ones(len(ids), bool)
    if not is_target.any():
        raise InputError(
            f"no selected node has a label in {format_parameter('targets')}, "
            f"{list(targets or ())}. Add those labels to {format_parameter('nodes')}."
        )
    if key is not None:
        needs_key = is_target & ~np.isin(ids, selection.class_ids)
        _check_keys(selection, key, ids[needs_key], list(compress(names, needs_key)))
        if has_non_targets:  # Those without a unique key are identified by their element ids.
            key_counts = Counter(filter(_is_valid_key, names))
            for row in np.flatnonzero(~needs_key).tolist():
                if not (_is_valid_key(names[row]) and key_counts[names[row]] == 1):
                    names[row] = element_ids[row]
    return NodeTable(ids, names, is_selected, is_target, columns)


def is_element_id(node: Hashable) -> bool:
    return isinstance(node, str) and _ELEMENT_ID.fullmatch(node) is not None


def build_property_expression(
    selection: Selection, name: str, class_labels: Sequence[str] | None = None
) -> str:
    """Cypher for property `name` of node `n`.

    With `class_labels`, `CLASS_COLUMN` is the node's class label, or a list if it has several.
    """
    names = selection.names
    if class_labels and name == CLASS_COLUMN:
        parameters = ", ".join(map(names.add_parameter, class_labels))
        return (
            f"head([matches IN [[label IN labels(n) WHERE label IN [{parameters}]]] | "
            "CASE WHEN size(matches) > 1 THEN matches ELSE matches[0] END])"
        )
    return names.format_property("n", name) if name in selection.property_names else "null"


def _is_valid_key(key: object) -> bool:
    return key is not None and isinstance(key, Hashable) and key == key  # NaN is unequal to itself.


def _check_keys(selection: Selection, key: str, ids: IdArray, values: list[Any]) -> None:
    invalid_rows = [row for row, value in enumerate(values) if not _is_valid_key(value)]
    if invalid_rows and all(value is None for value in values):
        raise InputError.from_unknown_name(
            "node property", key, selection.read_allowed_property_names()
        )
    advice = f"narrow {format_parameter('nodes')}, or omit {format_parameter('key')}"
    if invalid_rows:
        value = values[invalid_rows[0]]
        node, labels = selection.run_read_query(
            "OPTIONAL MATCH (n) WHERE id(n) = $id RETURN elementId(n), labels(n)",
            id=int(ids[invalid_rows[0]]),
        )
        labels = selection.graph_source.limits.labels.filter_names(labels or ())
        raise InputError(
            f"node {node!r}, labeled {labels}, has {'null' if value is None else repr(value)} as "
            f"its key {key!r} ({len(invalid_rows):,} of {len(values):,} nodes have no valid key). "
            "Set a string or a number on each, select the nodes to write with "
            f"{format_parameter('targets')}, {advice}."
        )
    if len(set(values)) < len(values):
        ((value, node_count),) = Counter(values).most_common(1)
        raise InputError(
            f"{node_count:,} nodes have {value!r} as their key {key!r}. Choose a property whose "
            f"values are unique, {advice}."
        )
