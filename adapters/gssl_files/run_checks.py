"""Checks, before a run, for input that the run would misinterpret or silently ignore."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow.compute as pc

from gssl_files.arrow_utils import is_arrow_array
from gssl_files.column_names import find_name
from gssl_files.list_cells import check_mixed_lists, split_entries
from gssl_files.numbers import is_number
from gssl_files.origin import Origin
from gssl_files.parsed_graph import Loader, ParsedGraph
from gssl_files.result_tables import is_result_label
from gssl_graph import Column, Graph, InputError, InputWarning, Request
from gssl_graph.utils import format_name, format_parameter, is_missing

_NON_WEIGHT_NAME = re.compile(
    r"(^|_)(ids?|uuid|guid|key|index|idx|no|nr|number|code|ref|zip|label|unnamed_0"
    r"|year|date|timestamp|ts|at)$|^(id|key)_|(edge|node|row|user|txn?|transaction)id$|^#$"
)
# Common missing-value tokens that can also be a class: NA is Namibia's country code.
_MISSING_CLASS_MARKERS = ("na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "-", "?")
_MIN_ID_DIGITS = 9
_MIN_COUNTER_LENGTH = 6
SAMPLE_SIZE = 20


def check_run(graph: Graph, parsed_graph: ParsedGraph, origin: Origin, request: Request) -> None:
    """Raise `InputError`, or issue `InputWarning`s, for the weights and labels in `request`."""
    warning_messages = list(_check_weights(graph, parsed_graph, request))
    if request.label is not None:
        if not graph.columns:
            raise InputError(
                f"the node property {request.label!r} does not exist: the nodes have no "
                f"properties. Pass a table with the classes as {format_parameter('nodes')}."
            )
        labels = graph.column(request.label)
        if not is_result_label(request.label, list(graph.columns)):
            classes = dict.fromkeys(label for label in labels if isinstance(label, str))
            has_missing_option = origin.options.missing is not None or request.missing is not None
            # R writes NA to GraphML files as well as to text tables.
            if not has_missing_option and (origin.has_untyped_table or origin.graph_file):
                _check_missing_markers(request.label, classes)
            if origin.options.label_separator is None:
                check_mixed_lists(classes, "label_separator")
                _check_separated_classes(classes)
        warning_messages += _check_isolated_labels(graph, labels, request)
    if request.needs_edges and not graph.edge_count:
        raise InputError(
            "the graph has no edges, so no node can be classified. Check that the edge table has "
            f"rows, or classify by properties with {format_parameter('features')} or "
            f"{format_parameter('knn')}."
        )
    for message in warning_messages:
        warnings.warn(message, InputWarning, stacklevel=6)


def _check_weights(graph: Graph, parsed_graph: ParsedGraph, request: Request) -> Iterator[str]:
    """Yield a warning if the default weight column is absent but other columns are numeric."""
    for name in request.edge_columns:
        if name == request.edge_type:
            continue
        is_optional = name in request.optional
        if name in graph.edge_columns:
            if not (parsed_graph.table_slices or is_optional) and request.default_weight is None:
                _check_has_weights(name, graph.edge_columns[name])
        elif is_optional and (candidates := _find_weight_candidates(parsed_graph, request)):
            yield (
                "every edge has weight 1, although edges have numbers in "
                f"{', '.join(map(repr, candidates))}. Pass "
                f"{format_parameter('weight', candidates[0])} to use them, or "
                f"{format_parameter('weight', None)}."
            )


def _check_has_weights(name: str, weights: Column) -> None:
    """Raise `InputError` if a graph file declares the edge property `name` but never sets it."""
    if len(weights) and all(weight is None for weight in weights):
        raise InputError(
            f"no edge has a value for {name!r}. Name another property with "
            f"{format_parameter('weight')}, or pass {format_parameter('weight', None)}."
        )


def _find_weight_candidates(graph: ParsedGraph, request: Request) -> list[str]:
    relation = request.edge_type and find_name(request.edge_type, graph.edge_columns)
    return [
        name
        for name, load in graph.edge_columns.items()
        if name not in (relation, graph.relation, *graph.non_numeric_edge_columns)
        and not _NON_WEIGHT_NAME.search(_convert_to_snake_case(name))
        and _is_weight_sample([str(value).removesuffix(".0") for value in load_sample(load)])
    ]


def _convert_to_snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[^\w#]+", "_", name).strip("_").lower()


def _is_weight_sample(texts: list[str]) -> bool:
    """Whether `texts` are numbers other than ids, timestamps or a row counter."""
    if not texts or not all(text.isdecimal() for text in texts):
        return any(map(is_number, texts))
    if all(len(text) >= _MIN_ID_DIGITS or text.startswith("00") for text in texts):
        return False
    increments = {float(second) - float(first) for first, second in pairwise(texts)}
    return increments != {1} or len(texts) < _MIN_COUNTER_LENGTH


def load_sample(load: Loader) -> list[Any]:
    """Return the first `SAMPLE_SIZE` non-missing values of a property."""
    try:
        values = load()
    except InputError:  # An invalid property is an error only if the run reads it.
        return []
    if is_arrow_array(values):
        return list(values.filter(pc.not_equal(values, ""))[:SAMPLE_SIZE].to_pylist())
    return list(islice((value for value in values if value is not None), SAMPLE_SIZE))


def _check_isolated_labels(graph: Graph, labels: Column, request: Request) -> Iterator[str]:
    """Yield a warning for isolated labeled nodes. Raise `InputError` if their ids mismatch."""
    has_edges = graph.linked()
    isolated = [node for node in np.flatnonzero(~has_edges).tolist() if _is_label(labels[node])]
    if not (isolated and request.needs_edges):
        return
    example = graph.nodes[isolated[0]]
    if has_edges.any() and not any(
        _is_label(labels[node]) for node in np.flatnonzero(has_edges).tolist()
    ):
        raise InputError(
            f"no labeled node is on an edge: the labels are for ids such as {example!r}, and the "
            f"edges have ids such as {graph.nodes[int(has_edges.argmax())]!r}. Use the same ids in "
            "both."
        )
    _check_id_spellings(graph, labels, isolated)
    yield f"labeled nodes on no edge: {len(isolated):,}, such as {example!r}."


def _check_id_spellings(graph: Graph, labels: Column, isolated_indices: list[int]) -> None:
    """Raise if most isolated labeled nodes are other spellings of unlabeled, linked nodes."""
    isolated = {_normalize_id(graph.nodes[index]): index for index in isolated_indices}
    pairs = {
        graph.nodes[isolated[key]]: graph.nodes[index]
        for index in np.flatnonzero(graph.linked()).tolist()
        if (key := _normalize_id(graph.nodes[index])) in isolated and not _is_label(labels[index])
    }
    if 2 * len(pairs) > len(isolated):
        labeled_id, linked_id = next(iter(pairs.items()))
        raise InputError(
            f"the labeled node {labeled_id!a} is on no edge, while {linked_id!a} is on an edge and "
            "has no label. Ids that differ only in letter case, spaces, Unicode form or leading "
            f"zeros: {len(pairs):,}. Use the same spelling in the nodes and in the edges."
        )


def _normalize_id(node: object) -> str:
    return unicodedata.normalize("NFKC", str(node)).strip().lstrip("0").casefold()


def _is_label(value: object) -> bool:
    return bool(len(value)) if isinstance(value, list | np.ndarray) else not is_missing(value)


def _check_missing_markers(name: str, classes: Collection[str]) -> None:
    for text in classes:
        if text.lower() in _MISSING_CLASS_MARKERS:
            raise InputError(
                f"column {name!r} contains {text!r}, which could be a class or a missing value. "
                f"Pass {format_parameter('missing', text)} if it is a missing value, or "
                f"{format_parameter('missing', '')} if it is a class."
            )


def _check_separated_classes(classes: Collection[str]) -> None:
    """Raise `InputError` if any of `classes` appears to be a delimited list of classes."""
    for separator in ";|,":
        entries = {text: set(split_entries(text, separator)) for text in classes}
        entry_counts = Counter(entry for text in classes for entry in entries[text])
        for text in classes:
            # Names such as "Salem, OR" have an entry in common without being lists.
            if separator in text and any(
                entry in classes if separator == "," else entry_counts[entry] > 1
                for entry in entries[text]
            ):
                raise InputError(
                    f"{format_name(text)} could be one class or several. Pass "
                    f"{format_parameter('label_separator', separator)} if it lists several, or "
                    f"{format_parameter('label_separator', '')} if it is one."
                )
