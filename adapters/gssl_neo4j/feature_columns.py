"""The properties and labels that `features=True` reads."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from gssl_graph import find_result_names
from gssl_neo4j.graph import CLASS_COLUMN, DEFAULT_PREFIX
from gssl_neo4j.selection import PREDICTED_LABEL_INFIX, IdArray, Selection

_LABELS_COLUMN = "Neo4j labels"


def plan_feature_columns(
    selection: Selection, requested_names: Sequence[str]
) -> tuple[dict[str, str], set[str]]:
    """Return Cypher for each additional column of node `n`, and the names of the earlier results.

    Results are not read, so that a watch does not detect its own write as a change.
    """
    graph_source = selection.graph_source
    stored_columns = _LazyColumns(selection)
    result_names = find_result_names(stored_columns)
    excluded_names = {
        *requested_names,
        graph_source.key,
        CLASS_COLUMN if graph_source.class_labels else None,
    }
    expressions = {
        name: "null" if name in result_names else selection.names.format_property("n", name)
        for name in graph_source.limits.properties.filter_names(stored_columns)
        if name not in excluded_names
    }
    if _LABELS_COLUMN not in stored_columns:
        expressions[_LABELS_COLUMN] = _build_labels_expression(selection, result_names)
    return expressions, result_names.intersection(expressions)


def _build_labels_expression(selection: Selection, result_names: Collection[str]) -> str:
    """Cypher for the labels of node `n`, except the class labels and the predicted ones."""
    graph_source = selection.graph_source
    names = selection.names
    prefixes = {name.removesuffix("_label") for name in result_names if name.endswith("_label")}
    label_prefixes = tuple(prefix + PREDICTED_LABEL_INFIX for prefix in {DEFAULT_PREFIX, *prefixes})
    excluded_names = [
        label for label in selection.labels_in_use if label.startswith(label_prefixes)
    ]
    excluded_names += graph_source.class_labels or ()
    return (
        f"[name IN {names.build_limit_filter(graph_source.limits.labels, 'labels(n)')} "
        f"WHERE NOT name IN {names.add_parameter(excluded_names)}]"
    )


class _LazyColumns(Mapping[str, list[Any]]):
    """The properties of the selected nodes. Each lookup reads one from the server."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._names = selection.read_property_names()

    @cached_property
    def _ids(self) -> IdArray:
        return self._selection.read_ids()

    def __getitem__(self, name: str) -> list[Any]:
        return self._selection.read_column(
            self._ids, self._selection.names.format_property("n", name)
        )

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
