"""Matching the rows of a result to the nodes that are currently in the database."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gssl_graph import Columns, Graph, GsslError, InputError, format_parameter
from gssl_neo4j.identity import FingerprintSnapshot, drop_ambiguous_fingerprints
from gssl_neo4j.nodes import NodeTable, build_property_expression, read_nodes
from gssl_neo4j.selection import MATCH_BY_ID, IdArray, Selection

RowIndices = NDArray[np.intp]
_Locator = Callable[[Sequence[Hashable]], RowIndices]
_MAX_ATTEMPTS = 4


@dataclass(frozen=True)
class MatchedNodes:
    """The result rows to write, with the internal id and the fingerprint of each row's node."""

    rows: RowIndices
    ids: IdArray
    fingerprints: list[Any]
    match_clause: str
    """Cypher that binds `n` to each batch node with an unchanged fingerprint, at index `i`."""
    deleted_rows: RowIndices
    """The rows that are skipped because their nodes were deleted."""
    class_nodes: MatchedClassNodes | None = None

    def get_batch_parameters(self, batch: slice) -> dict[str, Any]:
        """Return the parameters of `match_clause`."""
        return {"ids": self.ids[batch].tolist(), "fingerprints": self.fingerprints[batch]}

    def sort_by_column(self, column: NDArray[Any]) -> MatchedNodes:
        order = np.argsort(column[self.rows])
        fingerprints = [self.fingerprints[index] for index in order.tolist()]
        return replace(self, rows=self.rows[order], ids=self.ids[order], fingerprints=fingerprints)


@dataclass(frozen=True)
class MatchedClassNodes:
    """The end nodes of the predicted relationships."""

    rows: RowIndices
    clause: str
    """Cypher that collects them as `classes`. It returns no row if a fingerprint has changed."""
    parameters: dict[str, Any]


class _FingerprintedNodes(NamedTuple):
    nodes: NodeTable
    """Has one column of keys, or two columns: the neighborhoods and the contents."""
    predicate: str
    """Cypher for whether node `n` matches the variable `fingerprint`."""
    class_predicate: str
    """The same for a class node, which may have no key."""


def match_result_nodes(
    selection: Selection, columns: Columns, locate: _Locator | None = None
) -> MatchedNodes:
    """Match the nodes that `columns` has values for, and the class nodes of its class edges."""
    rows = None if columns.rows is None else np.flatnonzero(columns.rows)
    edges = columns.class_edges
    class_rows = None if edges is None else np.unique(edges.targets)
    return match_nodes(selection, columns.graph, locate, rows, class_rows)


def match_nodes(
    selection: Selection,
    graph: Graph,
    locate: _Locator | None = None,
    rows: RowIndices | None = None,
    class_rows: RowIndices | None = None,
    is_retry: bool = False,
) -> MatchedNodes:
    """Match `rows` of `graph`, by default all, to the database's nodes.

    With `locate`, a deleted node raises `InputError`. Without it, the row is in `deleted_rows`.
    `is_retry` skips the natural keys, so that either fingerprint component can match a node.
    """
    origin = graph.origin
    snapshot = origin if isinstance(origin, FingerprintSnapshot) and origin.contents else None
    nodes, predicate, class_predicate = _read_fingerprints(selection, graph, snapshot, is_retry)

    positions = _find_positions(graph, nodes.names, locate, is_all_rows=rows is None)
    if rows is None:
        rows = np.arange(len(positions))
    deleted_rows = rows[positions[rows] < 0]
    if locate and len(deleted_rows):
        raise InputError(
            f"node {graph.nodes[int(deleted_rows[0])]!r} of the result is not in the target "
            "graph. Classify again."
        )
    rows = rows[(positions[rows] >= 0) & nodes.is_target[positions[rows]]]
    node_positions = positions[rows].tolist()
    class_row_list = [] if class_rows is None else class_rows.tolist()
    class_positions = positions[class_row_list].tolist()

    fingerprints = nodes.columns[0]
    for row, position in zip(class_row_list, class_positions, strict=True):
        if position < 0 or (
            fingerprints[position] is None and nodes.ids[position] not in selection.class_ids
        ):
            raise InputError(
                f"the class node {graph.nodes[row]!r} is not in the target graph. Classify again."
            )
    if len(nodes.columns) == 2:
        neighborhoods, contents = nodes.columns
        fingerprints = drop_ambiguous_fingerprints(neighborhoods, contents)
        for row, index in zip(
            rows.tolist() + class_row_list, node_positions + class_positions, strict=True
        ):
            if snapshot and not snapshot.is_same_node(row, neighborhoods[index], contents[index]):
                raise InputError(
                    f"node {graph.nodes[row]!r} has changed since it was read, and Neo4j reuses "
                    "ids, so it may be another node. Classify again, or name a unique property as "
                    f"{format_parameter('key')}."
                )
    # CASE is opaque to the query planner, which might otherwise scan instead of seeking by id.
    node_clause = (
        f"{MATCH_BY_ID} AND CASE WHEN {selection.node_predicate} "
        f"THEN {_bind_fingerprint('$fingerprints', predicate)} END"
    )
    matches = MatchedNodes(
        rows,
        nodes.ids[node_positions],
        [fingerprints[position] for position in node_positions],
        node_clause,
        deleted_rows,
    )
    if class_rows is None:
        return matches
    class_clause = (
        "UNWIND range(0, size($classIds) - 1) AS i MATCH (n) WHERE id(n) = $classIds[i] "
        f"AND {_bind_fingerprint('$classFingerprints', class_predicate)} WITH n ORDER BY i "
        "WITH collect(n) AS classes WHERE size(classes) = size($classIds)"
    )
    parameters = {
        "classIds": nodes.ids[class_positions].tolist(),
        "classFingerprints": [fingerprints[position] for position in class_positions],
    }
    return replace(matches, class_nodes=MatchedClassNodes(class_rows, class_clause, parameters))


def _read_fingerprints(
    selection: Selection, graph: Graph, snapshot: FingerprintSnapshot | None, is_retry: bool
) -> _FingerprintedNodes:
    """Read the cheapest fingerprint that applies: the key, a natural key, or both components."""
    if (key_name := selection.graph_source.key) is not None:
        key = build_property_expression(selection, key_name)
        # The driver round-trips neither every time zone nor the years outside 1 to 9999.
        is_temporal = f"{key} IS :: DATE | LOCAL DATETIME | ZONED DATETIME | ZONED TIME"
        expression = f"CASE WHEN {is_temporal} THEN toString({key}) ELSE {key} END"
        predicate = f"{expression} = fingerprint"
        class_predicate = f"coalesce({predicate}, coalesce({expression}, fingerprint) IS NULL)"
        return _FingerprintedNodes(read_nodes(selection, [expression]), predicate, class_predicate)
    if snapshot and not is_retry and (natural_keys := snapshot.build_natural_keys(selection)):
        expression, expected_keys = natural_keys
        nodes = read_nodes(selection, [expression])
        if _has_unchanged_keys(expected_keys, graph, nodes):
            predicate = f"{expression} = fingerprint"
            return _FingerprintedNodes(nodes, predicate, predicate)
    neighborhood, content = (snapshot or FingerprintSnapshot()).build_expressions(selection)
    predicate = f"({content} = fingerprint[1] OR {neighborhood} = fingerprint[0])"
    return _FingerprintedNodes(read_nodes(selection, [neighborhood, content]), predicate, predicate)


def _has_unchanged_keys(expected_keys: list[str], graph: Graph, nodes: NodeTable) -> bool:
    """Whether each node of `graph` that still exists has its natural key in `expected_keys`."""
    (keys,) = nodes.columns
    if nodes.names != graph.nodes:
        keys_by_node = dict(zip(nodes.names, keys, strict=True))
        keys = list(map(keys_by_node.get, graph.nodes, expected_keys, strict=False))
    return keys == expected_keys


def _find_positions(
    graph: Graph, names: list[Hashable], locate: _Locator | None, is_all_rows: bool
) -> RowIndices:
    """Return the index in `names` of each node of `graph`; -1 for a missing node."""
    if graph.aliases is None and names == graph.nodes:
        return np.arange(len(names))
    if locate and (is_all_rows or graph.aliases is not None):
        return locate(names)
    index = dict(zip(names, count()))
    return np.fromiter(map(index.get, graph.nodes, repeat(-1)), np.intp, len(graph.nodes))


def _bind_fingerprint(list_parameter: str, predicate: str) -> str:
    """Cypher for `predicate`, with the variable `fingerprint` bound to `list_parameter[i]`."""
    return f"all(fingerprint IN [{list_parameter}[i]] WHERE {predicate})"


def process_matched_nodes(
    selection: Selection,
    graph: Graph,
    matches: MatchedNodes,
    process_nodes: Callable[[MatchedNodes], list[RowIndices]],
) -> int:
    """Apply `process_nodes` to every node that still exists, and return the count of deleted ones.

    `process_nodes` returns the rows that it processed. It skips a node whose fingerprint changed
    before its batch ran, so those nodes are matched again and retried.
    """
    deleted_count = len(matches.deleted_rows)
    for _ in range(_MAX_ATTEMPTS):
        processed_rows = np.concatenate([np.empty(0, np.intp), *process_nodes(matches)])
        skipped_rows = np.sort(matches.rows[~np.isin(matches.rows, processed_rows)])
        if not len(skipped_rows):
            return deleted_count
        class_rows = matches.class_nodes.rows if matches.class_nodes else None
        matches = match_nodes(selection, graph, None, skipped_rows, class_rows, is_retry=True)
        deleted_count += len(skipped_rows) - len(matches.rows)
    raise GsslError(
        f"{len(skipped_rows):,} nodes changed during each of {_MAX_ATTEMPTS} attempts, so they "
        "cannot be distinguished from new nodes with reused ids. Set "
        f"{format_parameter('key')} to a unique property that does not change."
    )
