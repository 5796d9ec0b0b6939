"""Matching of the text in flags to the graph's nodes, classes and relations, of any type."""

from argparse import ArgumentParser
from collections import ChainMap, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np

from gssl_graph.errors import InputError
from gssl_graph.graph import Graph
from gssl_graph.problem.classes import get_missing_tokens
from gssl_graph.problem.labels import list_result_markers, read_training_labels
from gssl_graph.problem.new_classes import check_new_classes
from gssl_graph.result import Result
from gssl_graph.settings import Settings
from gssl_graph.utils.spreadsheet import unescape_formula

_COMMON_SEPARATORS = ",;|"

type Answer = tuple[str, list[str]]
"""A row of an answers table: the node's id and its classes, as text. Unanswered rows have none."""


def add_relabel_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--relabel",
        action="append",
        metavar="ID=CLASS",
        help="give a node this class for this run, or none with ID=; may be repeated. "
        "A saved run stores it",
    )


def apply_relabeling(
    settings: Settings, graph: Graph, changes: Iterable[str], separator: str | None
) -> Settings:
    """Apply each `ID=CLASS` in `changes` to `settings` or to `graph`, and return the settings.

    `separator` splits a CLASS into several classes.
    """
    if settings.class_relation is not None:
        raise InputError("--relabel cannot go with --class-relation. Change the edge in the file.")
    label_name = str(settings.labels)
    column = graph.column(label_name)
    values = column.tolist() if isinstance(column, np.ndarray) else column
    labels: dict[Hashable, Any] = dict(zip(graph.nodes, values, strict=True))
    marker_names = [name for name in list_result_markers(label_name) if name in graph.columns]
    if marker_names:  # The column is an earlier result, whose predictions are not labels.
        labeled_nodes = read_training_labels(
            graph, label_name, "", exact_classes=True
        ).nodes.tolist()
        labels = dict.fromkeys(labels) | {graph.nodes[node]: values[node] for node in labeled_nodes}
    classes_by_text = _index_classes(values)
    assigned_classes: list[Hashable] = []
    for change in changes:
        node_id, class_text = _split_assignment(change, labels)
        classes = _parse_classes(class_text, separator, classes_by_text, settings)
        labels[node_id] = classes if separator else next(iter(classes), None)
        assigned_classes += classes
    if not settings.exact_classes:
        existing_classes = dict.fromkeys(
            classes_by_text[text] for text in sorted(classes_by_text) if text
        )
        check_new_classes(
            (name for name in dict.fromkeys(assigned_classes) if name not in existing_classes),
            existing_classes,
            allow_placeholders=get_missing_tokens(settings.missing) == {""},
            allow_case_variants=False,
        )
    if marker_names and settings.features is not True:
        # With the labels in a mapping, a write can replace the earlier result.
        return replace(settings, labels=labels)
    # The column keeps its name, which a write records as its target and `features=True` skips.
    new_columns: dict[str, Any] = {label_name: list(labels.values())}
    new_columns |= {name: [True] * len(labels) for name in marker_names}
    graph.columns = ChainMap(new_columns, cast(Any, graph.columns))
    return settings


def parse_relabeling(
    result: Result, changes: Iterable[str], separator: str | None
) -> dict[Hashable, Any]:
    """Convert each `ID=CLASS` in `changes` to an entry of the `labels` argument of `update`."""
    nodes_by_text, classes_by_text = _index_nodes(result.graph), _index_classes(result.classes)
    labels: dict[Hashable, Any] = {}
    for change in changes:
        node_id, class_text = _split_assignment(change, nodes_by_text)
        node = _find_unique_node(result.graph, nodes_by_text, node_id)
        labels[node] = _parse_label(result, class_text, separator, classes_by_text)
    return labels


def parse_answers(
    result: Result, answers: Iterable[Answer], separator: str | None
) -> dict[Hashable, Any]:
    """Convert `answers` to the `labels` argument of `update`, without the unanswered rows."""
    nodes_by_text, classes_by_text = _index_nodes(result.graph), _index_classes(result.classes)
    labels: dict[Hashable, Any] = {}
    for node_id, class_texts in answers:
        if (unescaped_id := unescape_formula(node_id)) in nodes_by_text:
            node_id = unescaped_id
        node = _find_unique_node(result.graph, nodes_by_text, node_id)
        for class_text in class_texts:
            if (label := _parse_label(result, class_text, separator, classes_by_text)) is None:
                continue
            if result.multi_label:
                labels[node] = list(dict.fromkeys([*labels.get(node, ()), *label]))
            elif labels.setdefault(node, label) != label:
                raise InputError(
                    f"the run has one class per node; node {node_id!r} has the answers "
                    f"{labels[node]!r} and {label!r}. Remove one."
                )
    return labels


def _parse_label(
    result: Result, text: str, separator: str | None, classes_by_text: Mapping[str, Hashable]
) -> Any:
    """The class in `text`, or the list of classes for a multi-label run; None if it has none."""
    is_ambiguous = text not in classes_by_text and any(
        character in text for character in _COMMON_SEPARATORS
    )
    if result.multi_label and separator is None and is_ambiguous:
        raise InputError(
            f"the label {text!r} may be one class or several. Pass --label-separator with the "
            "separator, or with '' for one class."
        )
    classes = _parse_classes(text, separator, classes_by_text, result.problem.settings)
    return (classes or None) if result.multi_label else next(iter(classes), None)


def find_node_by_text(graph: Graph, text: str) -> Hashable:
    """The node whose id or alias, which can be a number or a date, has the string form `text`."""
    return _find_unique_node(graph, _index_nodes(graph), text)


def with_stored_relations(settings: Settings, graph: Graph) -> Settings:
    """Convert the relation names in `settings` to the type of the relations in `graph`.

    If those are numbers, `--relation-weight 1=0.5` refers to the number 1.
    """
    if not settings.relation_weights and settings.class_relation is None:
        return settings
    relations = graph.edge_columns.get(settings.edge_type or graph.relation or "", ())
    if isinstance(next((relation for relation in relations if relation is not None), ""), str):
        return settings
    weights, class_relation = settings.relation_weights, settings.class_relation
    if weights:
        weights = {_parse_scalar(name): weight for name, weight in weights.items()}
    if class_relation:
        class_relation = _parse_scalar(str(class_relation))
    return replace(settings, relation_weights=weights, class_relation=class_relation)


def _index_nodes(graph: Graph) -> dict[Hashable, set[int]]:
    """Map each string form of an id or an alias to the indices of the nodes that have it."""
    nodes_by_text: dict[Hashable, set[int]] = defaultdict(set)
    for keys in (graph.nodes, () if graph.aliases is None else graph.aliases):
        for index, key in enumerate(keys):
            nodes_by_text[str(key)].add(index)
            if isinstance(key, float):
                nodes_by_text[str(key).removesuffix(".0")].add(index)
    return nodes_by_text


def _index_classes(labels: Iterable[Any]) -> dict[str, Hashable]:
    """Map each string form of a class to the class, so that "1" matches the existing class 1."""
    class_lists = (label if isinstance(label, list | np.ndarray) else [label] for label in labels)
    classes = {name for names in class_lists for name in names if isinstance(name, Hashable)}
    classes.discard(None)
    non_string_classes = {
        text: name
        for name in classes
        if not isinstance(name, str)
        for text in (str(name), str(name).lower().removesuffix(".0"))
    }
    return non_string_classes | {name: name for name in classes if isinstance(name, str)}


def _find_unique_node(
    graph: Graph, nodes_by_text: Mapping[Hashable, set[int]], text: str
) -> Hashable:
    if text not in nodes_by_text:
        raise InputError.from_unknown_name("node", text, list(nodes_by_text))
    if len(nodes_by_text[text]) > 1:
        raise InputError(
            f"node id {text!r} is ambiguous: several nodes have an id or a name with that string "
            "form. Use the Python API for these nodes."
        )
    return graph.nodes[min(nodes_by_text[text])]


def _parse_classes(
    text: str, separator: str | None, classes_by_text: Mapping[str, Hashable], settings: Settings
) -> list[Hashable]:
    missing_tokens = {""}
    if settings.missing is not None:
        missing_tokens.update(get_missing_tokens(settings.missing))
    names = map(str.strip, text.split(separator) if separator else [text])
    return [classes_by_text.get(name, name) for name in names if name not in missing_tokens]


def _parse_scalar(text: str) -> Hashable:
    with suppress(ValueError):
        return float(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _split_assignment(change: str, node_ids: Collection[Hashable]) -> tuple[str, str]:
    """Split `ID=CLASS` where the left part is in `node_ids`, since both parts can contain "="."""
    splits = [
        (change[:index], change[index + 1 :])
        for index, character in enumerate(change)
        if character == "="
    ]
    if not splits:
        raise InputError(f"--relabel must be ID=CLASS, or ID= to remove a label; got {change!r}.")
    matches = [(node_id, class_text) for node_id, class_text in splits if node_id in node_ids]
    if not matches:
        raise InputError.from_unknown_name("node", splits[0][0], list(node_ids))
    if len(matches) > 1:
        raise InputError(
            f"--relabel {change!r} is ambiguous: it matches the nodes {matches[0][0]!r} and "
            f"{matches[1][0]!r}. Change this label in the file."
        )
    return matches[0]
