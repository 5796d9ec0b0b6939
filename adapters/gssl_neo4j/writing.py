"""Writing a result: validation first, then one transaction per batch of nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any
from uuid import NIL, UUID

import numpy as np

from gssl_graph import Columns, GsslError, InputError, format_parameter
from gssl_neo4j.batches import run_in_batches
from gssl_neo4j.class_edges import ClassEdgeWriter, build_stored_predictions
from gssl_neo4j.classes import encode_class, encode_class_list, get_stored_classes
from gssl_neo4j.database import PreCommitHook
from gssl_neo4j.matching import MatchedNodes, RowIndices, process_matched_nodes
from gssl_neo4j.ownership import check_ownership, retarget_class_labels
from gssl_neo4j.selection import MATCH_BY_ID, PREDICTED_LABEL_INFIX, IdArray, Selection
from gssl_neo4j.temporal import build_call_evaluation, convert_calls_to_maps, has_temporal_call

_NODES_PER_BATCH = 10_000
_VALUES_PER_BATCH = 100_000
_STORED_PREDICTED_LABELS = "[label IN labels(n) WHERE label STARTS WITH $labelPrefix]"


@dataclass(frozen=True)
class WriteSummary:
    written_node_count: int
    written_property_count: int
    skipped_node_count: int
    """The nodes that were deleted after they were read."""


class ResultWriter:
    """Sets `columns` on matched nodes. Each node is updated atomically.

    With `tolerance`, a node is skipped if its class and labels are unchanged, and no numeric value
    differs by more than `tolerance`.
    """

    def __init__(
        self, selection: Selection, columns: Columns, tolerance: float | None = None
    ) -> None:
        _check_write_options(selection, columns)
        columns = retarget_class_labels(selection, columns)
        self._selection = selection
        self._columns = columns
        self._tolerance = tolerance
        self._stored_classes = _get_storable_classes(selection, columns)
        self._has_temporal_calls = has_temporal_call(
            [encode_class(value) for value in self._stored_classes.values()]
        )
        self._stale_properties = dict.fromkeys(_find_stale_properties(selection, columns))
        self._property_counts = np.sum([columns.present(name) for name in columns.values], axis=0)
        self._label_prefix = columns.prefix + PREDICTED_LABEL_INFIX
        self._class_names = columns.class_names()
        self._updates_labels = bool(columns.classes) and (
            selection.graph_source.label_threshold is not None
            or any(label.startswith(self._label_prefix) for label in selection.labels_in_use)
        )
        edges = columns.class_edges
        self._edge_writer = ClassEdgeWriter(selection, edges, columns.overwrite) if edges else None
        self._stored_edges = build_stored_predictions(selection, columns)
        self._delete_edges_clause = f"FOREACH (old IN {self._stored_edges} | DELETE old)"
        self._is_partial = bool(selection.graph_source.targets) or columns.rows is not None

    def write_nodes(
        self, matches: MatchedNodes, pre_commit_hook: PreCommitHook | None = None
    ) -> WriteSummary:
        """Write `matches`.

        `pre_commit_hook` receives each batch's matched indices, node count and property count.
        """
        affected_ids = self._selection.read_ids() if self._is_partial else matches.ids
        check_ownership(self._selection, self._columns, affected_ids)
        # Per committed batch: the counts of matched nodes, written nodes and written properties.
        batch_counts: list[tuple[int, int, int]] = []
        matched_ids: list[IdArray] = []
        values_per_node = len(self._columns.values) + len(self._stale_properties)
        batch_size = max(1, min(_VALUES_PER_BATCH // values_per_node, _NODES_PER_BATCH))

        def write_batches(pending: MatchedNodes) -> list[RowIndices]:
            query = self.build_query(pending)
            matched_ids.append(pending.ids)

            def write_batch(batch: slice) -> RowIndices:
                indices, node_count, property_count = self._selection.run_write_query(
                    query, pre_commit_hook, **self.build_parameters(pending, batch)
                )
                batch_counts.append((len(indices), node_count, property_count))
                return np.asarray(pending.rows[batch][indices])

            return run_in_batches(write_batch, len(pending.rows), batch_size)

        def format_progress() -> str:
            return (
                f"The write stopped after {sum(count for count, _, _ in batch_counts):,} of "
                f"{len(matches.rows):,} nodes; write again to complete it."
            )

        try:
            deleted_count = process_matched_nodes(
                self._selection, self._columns.graph, matches, write_batches
            )
            if self._is_partial:
                excluded_ids = np.setdiff1d(affected_ids, np.concatenate(matched_ids))
                self._clear_results(excluded_ids, pre_commit_hook)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(format_progress())
            raise
        except GsslError as error:
            if pre_commit_hook or not batch_counts:
                raise
            raise type(error)(f"{error} {format_progress()}") from error
        return WriteSummary(
            sum(count for _, count, _ in batch_counts),
            sum(count for _, _, count in batch_counts),
            deleted_count,
        )

    def _clear_results(self, excluded_ids: IdArray, pre_commit_hook: PreCommitHook | None) -> None:
        """Remove earlier results from the nodes `excluded_ids`, which get no new result."""
        selection, names = self._selection, self._selection.names
        nulls = self._stale_properties | dict.fromkeys(self._columns.values)
        predicates = [f"any(name IN keys(n) WHERE name IN {names.add_parameter(list(nulls))})"]
        clauses = ["SET n += $nulls"]
        if self._updates_labels:
            label_prefix = names.add_parameter(self._label_prefix)
            predicates.append(f"any(name IN labels(n) WHERE name STARTS WITH {label_prefix})")
            clauses.append(f"REMOVE n:$({_STORED_PREDICTED_LABELS})")
        if self._stored_edges:
            predicates.append(f"size({self._stored_edges}) > 0")
            clauses.append(self._delete_edges_clause)
        ids = np.intersect1d(selection.read_ids(f"({' OR '.join(predicates)})"), excluded_ids)
        query = (
            f"{MATCH_BY_ID} AND CASE WHEN {selection.node_predicate} THEN true END "
            f"{' '.join(clauses)} "
            "WITH count(*) AS cleared RETURN [] AS indices, 0 AS nodes, 0 AS properties"
        )

        def clear_batch(batch: slice) -> None:
            selection.run_write_query(
                query,
                pre_commit_hook,
                ids=ids[batch].tolist(),
                nulls=nulls,
                labelPrefix=self._label_prefix,
            )

        run_in_batches(clear_batch, len(ids), _NODES_PER_BATCH)

    def build_query(self, matches: MatchedNodes) -> str:
        """Return the query for one batch. A null value removes its property."""
        # The core builds these names only from letters, digits and underscores.
        values = {
            f"`{name}`": self._build_value_expression(name, index)
            for index, name in enumerate(self._columns.values)
        }
        update = "SET n += $staleProperties SET " if self._stale_properties else "SET "
        update += ", ".join(f"n.{name} = {value}" for name, value in values.items())
        if self._updates_labels:
            update += f" REMOVE n:$({_STORED_PREDICTED_LABELS}) SET n:$($labels[i])"
        if self._stored_edges:
            update += f" {self._delete_edges_clause}"
        node_clause = matches.match_clause
        scope = "n, i"
        if self._edge_writer and matches.class_nodes:
            update += f" {self._edge_writer.create_clause}"
            node_clause = f"{matches.class_nodes.clause} {node_clause}"
            scope = "n, i, classes"
        if self._tolerance is None:
            return f"{node_clause} {update} RETURN collect(i), count(i), sum($propertyCounts[i])"
        return (
            f"{node_clause} WITH {scope}, "
            f"toInteger(NOT ({self._build_unchanged_predicate(values)})) AS changed "
            f"CALL ({scope}, changed) {{ WITH {scope} WHERE changed = 1 {update} }} "
            "RETURN collect(i), sum(changed), sum(changed * $propertyCounts[i])"
        )

    def _build_value_expression(self, name: str, column_index: int) -> str:
        if self._columns.provenance and name == self._columns.provenance_name:
            # The provenance is the same string on every node, so it is sent once.
            return "CASE WHEN $propertyCounts[i] > 0 THEN $provenance END"
        expression = f"$values[{column_index}][i]"
        prefix = self._columns.prefix
        if self._has_temporal_calls and name in (f"{prefix}_label", f"{prefix}_labels"):
            return build_call_evaluation(expression)
        return expression

    def build_parameters(self, matches: MatchedNodes, batch: slice) -> dict[str, Any]:
        rows = matches.rows[batch]
        lists = self._columns.lists(rows)
        parameters = {
            **matches.get_batch_parameters(batch),
            "values": [self._encode_column(name, values) for name, values in lists.items()],
            "provenance": str(self._columns.provenance),
            "propertyCounts": self._property_counts[rows].tolist(),
            "staleProperties": self._stale_properties,
            "labelPrefix": self._label_prefix,
            "tolerance": self._tolerance,
        }
        if self._updates_labels:
            top_classes, confidences, *_ = lists.values()
            parameters["labels"] = self._compute_predicted_labels(rows, top_classes, confidences)
        if self._edge_writer and matches.class_nodes:
            parameters |= self._edge_writer.build_parameters(matches.class_nodes, rows)
        return parameters

    def _encode_column(self, name: str, values: list[Any]) -> list[Any]:
        if name == self._columns.provenance_name:
            return []
        classes = self._stored_classes
        if name == f"{self._columns.prefix}_label":
            encoded_classes = convert_calls_to_maps(list(map(encode_class, classes.values())))
            encoding = dict(zip(classes, encoded_classes, strict=True))
            return list(map(encoding.get, values))
        if name == f"{self._columns.prefix}_labels":
            encoded_classes = convert_calls_to_maps(encode_class_list(list(classes.values())))
            encoding = dict(zip(classes, encoded_classes, strict=True))
            return [labels and [encoding[label] for label in labels] for labels in values]
        return values

    def _compute_predicted_labels(
        self, rows: RowIndices, top_classes: list[Any], confidences: list[Any]
    ) -> list[list[str]]:
        if (threshold := self._selection.graph_source.label_threshold) is None:
            return [[]] * len(rows)
        labels = {value: self._label_prefix + name for value, name in self._class_names.items()}
        if self._columns.memberships is not None:
            is_predicted = self._columns.memberships[rows] >= threshold
            return [list(compress(labels.values(), mask)) for mask in is_predicted.tolist()]
        return [
            [labels[top_class]] if top_class is not None and confidence >= threshold else []
            for top_class, confidence in zip(top_classes, confidences, strict=True)
        ]

    def _build_unchanged_predicate(self, values: dict[str, str]) -> str:
        """Cypher for whether node `n` has `values`, within `$tolerance`, and no stale data."""
        predicates = []
        for (name, value), column in zip(
            values.items(), self._columns.values.values(), strict=True
        ):
            if column.dtype == object:
                is_equal = f"n.{name} = {value}"
            else:
                is_equal = f"abs(toFloatOrNull(n.{name}) - {value}) <= $tolerance"
            predicates.append(f"coalesce({is_equal}, coalesce(n.{name}, {value}) IS NULL)")
        predicates.append("all(name IN keys($staleProperties) WHERE n[name] IS NULL)")
        if self._updates_labels:
            predicates.append(f"size({_STORED_PREDICTED_LABELS}) = size($labels[i])")
            predicates.append("all(label IN $labels[i] WHERE label IN labels(n))")
        if self._stored_edges and self._edge_writer:
            predicates.append(self._edge_writer.build_unchanged_predicate(self._stored_edges))
        elif self._stored_edges:
            predicates.append(f"size({self._stored_edges}) = 0")
        return " AND ".join(predicates)


def _get_storable_classes(selection: Selection, columns: Columns) -> dict[Any, Any]:
    """Return the classes to store, with UUIDs as strings if the database lacks their type."""
    classes = get_stored_classes(columns)
    uuid_strings = {label: label for label, value in classes.items() if isinstance(value, UUID)}
    if uuid_strings and not selection.database.is_value_storable(NIL):
        return classes | uuid_strings
    return classes


def _check_write_options(selection: Selection, columns: Columns) -> None:
    graph_source, prefix = selection.graph_source, columns.prefix
    advice = f"Choose another {format_parameter('prefix')}."
    if columns.owns(key := graph_source.key):
        raise InputError(f"writing with prefix {prefix!r} would replace the key {key!r}. {advice}")
    threshold = graph_source.label_threshold
    if not columns.classes:
        if threshold is not None:
            raise InputError(
                f"a ranking has no confidence, so {format_parameter('label_threshold')} must be "
                f"omitted; got {threshold!r}."
            )
        return
    shorter_prefix, infix, _ = f"{prefix}_".partition(PREDICTED_LABEL_INFIX)
    if threshold is not None and infix:
        raise InputError(
            f"the labels of prefix {prefix!r} would be indistinguishable from those of prefix "
            f"{shorter_prefix!r}. {advice}"
        )
    for labels in (graph_source.nodes, graph_source.class_labels, graph_source.targets):
        for label in labels or ():
            if label.startswith(prefix + PREDICTED_LABEL_INFIX):
                raise InputError(
                    f"writing with prefix {prefix!r} would replace the label {label!r}, which "
                    f"this run read. {advice}"
                )


def _find_stale_properties(selection: Selection, columns: Columns) -> list[str]:
    """Return the properties that an earlier run wrote and that `columns` does not contain."""

    def filter_stale_names(names: Sequence[str]) -> list[str]:
        return [name for name in names if columns.owns(name) and name not in columns.values]

    if not filter_stale_names(selection.property_names):
        return []
    return filter_stale_names(selection.read_property_names(columns.prefix))
