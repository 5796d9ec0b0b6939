"""Checks that a run may write under a prefix. Jobs and the command run them before solving."""

from collections.abc import Iterable
from typing import Any

from gssl_graph import Columns, Graph, InputError, Settings, format_parameter
from gssl_neo4j.graph import DEFAULT_PREFIX
from gssl_neo4j.nodes import build_property_expression
from gssl_neo4j.selection import PREDICTED_LABEL_INFIX, Selection

# Returns the watches that have run at least once and have not finished, oldest first.
_ACTIVE_WATCHES_QUERY = """
MATCH (j:GsslJob {watch: true})
WHERE j.nextCheckAt IS NOT NULL AND j.finishedAt IS NULL AND coalesce(j.cancel, false) = false
  AND j.status IN ['QUEUED', 'RUNNING', 'WATCHING'] AND coalesce(j.prefix, $default) = $prefix
WITH j ORDER BY j.createdAt, id(j) RETURN collect([elementId(j), j.jobId, [] + j.nodeLabels])
"""


def check_no_watch_conflict(
    selection: Selection, prefix: str, job_element_id: str | None = None
) -> None:
    """Raise `InputError` if a watch writes `prefix` on any selected node.

    The calling job `job_element_id` and any newer watches are ignored.
    """
    (watches,) = selection.run_read_query(
        _ACTIVE_WATCHES_QUERY, prefix=prefix, default=DEFAULT_PREFIX
    )
    for element_id, job_id, labels in watches:
        if element_id == job_element_id:
            return
        is_watched = "true"
        if labels not in (None, ["*"]):
            is_watched = selection.names.build_label_predicate(map(str, labels))
        (has_overlap,) = selection.run_read_query(
            f"RETURN EXISTS {{ MATCH (n) WHERE {selection.node_predicate} AND {is_watched} }}"
        )
        if has_overlap:
            raise InputError(
                f"the watch {job_id!r} keeps the {prefix}_* properties of these nodes up to date. "
                f"Choose another {format_parameter('prefix')}, or cancel that job."
            )


def check_write_privileges(
    selection: Selection,
    settings: Settings,
    prefix: str,
    top_k: int | None,
    is_ranking: bool = False,
) -> None:
    """Raise `InputError` if the user may not write, or may not create the names of the result."""
    if is_ranking:
        names = [f"{prefix}_{suffix}" for suffix in ("score", "rank", "rank_provenance")]
        _create_token(selection, "Property", names, selection.property_names)
        return
    graph_source, label_property = selection.graph_source, settings.request.label
    expression = "null"
    if label_property is not None:
        expression = build_property_expression(selection, label_property, graph_source.class_labels)
    (values,) = selection.run_value_query(
        lambda wrap: (
            f"MATCH (n) WHERE {selection.node_predicate} UNWIND {expression} AS c "
            f"RETURN collect(DISTINCT {wrap('c')})"
        )
    )
    missing = settings.missing
    missing_values = {"", *map(str, missing if isinstance(missing, list) else [missing])}
    classes = [value for value in values if value == value and str(value) not in missing_values]
    class_names = Columns(Graph([], [], []), prefix, {}, classes).class_names().values()
    suffixes = ["label", "confidence", "known", "provenance"]
    if top_k != 0:
        suffixes += [f"p_{name}" for name in class_names]
    names = [f"{prefix}_{suffix}" for suffix in suffixes]
    _create_token(selection, "Property", names, selection.property_names)
    if graph_source.label_threshold is not None and class_names:
        labels = [f"{prefix}{PREDICTED_LABEL_INFIX}{name}" for name in class_names]
        _create_token(selection, "Label", labels, selection.labels_in_use)


def _create_token(
    selection: Selection, token_type: str, names: list[str], existing_names: Iterable[Any]
) -> None:
    """Create only one of `names`, a new one if possible, because Neo4j never deletes a token."""
    existing_names = set(existing_names)
    name = next((name for name in names if name not in existing_names), names[0])
    selection.run_write_query(f"CALL db.create{token_type}($name) RETURN 1", None, name=name)
