"""The properties that `features=True` excludes: ids, and copies of the label."""

import re
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from gssl_graph.feature_extraction.association import LabelSet, is_order_associated
from gssl_graph.feature_extraction.columns import LIST_TYPES, TypedColumn, format_category
from gssl_graph.feature_extraction.text_column import match_pattern
from gssl_graph.graph import Graph
from gssl_graph.utils.text import get_local_name
from gssl_graph.utils.values import is_missing

# The last word of a name such as `paper_id`, `rowIndex` or pandas' `Unnamed: 0`.
_ID_WORDS = {"id", "uid", "uuid", "guid", "pk", "index", "idx", "row", "rowid", "unnamed"}
# A time step can be sequential like an id, and still be informative relative to a node's neighbors.
_TIME_WORDS = {"time", "timestamp", "ts", "date", "day", "year", "step", "at"}
_HASH_PATTERN = r"(?i)^(urn:uuid:)?[0-9a-f-]{24,}$"
_FLAG_PATTERN = r"(?i)^(yes|no|[yntf])$"
_MIN_DISTINCT_FRACTION, _MIN_CONSTANT_STEP_FRACTION = 0.9, 0.8
_MIN_COUNTER_LENGTH = 20
_MIN_LABEL_COUNT = 30
"""With fewer labels, the test of association has too little power to exclude a counter."""
_MAX_COINCIDENCE_PROBABILITY = 1e-9


def is_key_copy(name: str, values: Any, graph: Graph) -> bool:
    """Whether the property is the nodes' key. Each node type may restart the numbering of `id`."""
    if _split_name(name) == ["id"]:
        return True
    return not _is_time_name(name) and any(
        _count_matches(_iterate_values(values), keys) > len(keys) / 2
        for keys in (graph.nodes, graph.aliases)
        if keys is not None
    )


def is_uninformative_identifier(column: TypedColumn, labels: LabelSet) -> bool:
    """Whether the values only identify the nodes, and their order does not predict the labels."""
    if _is_time_name(column.name) or (sort_keys := _get_sort_keys(column)) is None:
        return False
    is_present = ~np.isnan(sort_keys)
    distinct = np.unique(sort_keys[is_present])
    if len(distinct) < _MIN_DISTINCT_FRACTION * is_present.sum() or (distinct % 1).any():
        return False
    if _split_name(column.name) == ["key"]:
        return True
    is_labeled = is_present[labels.nodes]
    is_candidate = not _ID_WORDS.isdisjoint(_split_name(column.name)[-1:]) or (
        match_pattern(column.texts.values, _HASH_PATTERN).all()
        if column.texts is not None
        else _is_counter(distinct) and is_labeled.sum() >= _MIN_LABEL_COUNT
    )
    if not is_candidate:
        return False
    labeled_keys = sort_keys[labels.nodes[is_labeled]]
    if not is_order_associated(labeled_keys, labels.matrix[is_labeled]):
        return True
    # If the labeled rows were listed together, their order does not generalize to other rows.
    spanned_count = np.count_nonzero(
        (labeled_keys.min() <= distinct) & (distinct <= labeled_keys.max())
    )
    return bool(spanned_count <= len(labeled_keys) < len(distinct))


def is_label_copy(values: Any, column: TypedColumn, labels: LabelSet) -> bool:
    """Whether the property equals the label on the labeled nodes, and not by coincidence."""
    source = values if column.lists is None else column.lists
    labeled_values = _iterate_values(source[node] for node in labels.nodes.tolist())
    if not _count_matches(labeled_values, labels.iterate_classes()):
        return False
    numbers = column.numbers
    if numbers is None:
        # Apart from flags, strings do not equal the names of the classes by coincidence.
        if column.texts is None or not match_pattern(column.texts.values, _FLAG_PATTERN).all():
            return True
        numbers = column.texts.expand_to_rows(np.arange(len(column.texts.values), dtype=float))
    is_present = ~np.isnan(numbers)
    labeled_numbers = numbers[labels.nodes[is_present[labels.nodes]]]
    if is_present.sum() == len(labeled_numbers):
        return True
    distinct, counts = np.unique(numbers[is_present], return_counts=True)
    # The labels match by coincidence at least this often, if their classes are as frequent as seen.
    classes, class_counts = np.unique(labeled_numbers, return_counts=True)
    frequencies = np.maximum(
        counts[np.searchsorted(distinct, classes)] / counts.sum(), class_counts / class_counts.sum()
    )
    return bool(np.log(frequencies) @ class_counts < np.log(_MAX_COINCIDENCE_PROBABILITY))


def _split_name(name: str) -> list[str]:
    return [
        word.lower()
        for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", get_local_name(str(name)))
    ]


def _is_time_name(name: str) -> bool:
    return not _TIME_WORDS.isdisjoint(_split_name(name)[-1:])


def _get_sort_keys(column: TypedColumn) -> NDArray[np.float64] | None:
    """The numbers of a numeric column, or the ranks of a column of single words; else None."""
    if column.timestamps is not None or column.lists is not None:
        return None
    if column.texts is None:
        return column.numbers
    if column.numbers is not None or match_pattern(column.texts.values, r"\s").any():
        return None
    return column.texts.expand_to_rows(np.array(pc.rank(column.texts.values), float))


def _is_counter(sorted_values: NDArray[np.float64]) -> bool:
    """Whether most steps are equal. Each node type may have a range of its own."""
    if len(sorted_values) < _MIN_COUNTER_LENGTH:
        return False
    step_counts = np.unique(np.diff(sorted_values), return_counts=True)[1]
    return bool(step_counts.max() >= _MIN_CONSTANT_STEP_FRACTION * step_counts.sum())


def _iterate_values(values: Iterable[Any]) -> Iterable[Any]:
    """Convert Arrow's scalars one at a time, since most comparisons stop at the first value."""
    return (value.as_py() if hasattr(value, "as_py") else value for value in values)


def _count_matches(values: Iterable[Any], originals: Iterable[Any]) -> int:
    """The number of non-missing `values`, if each equals its original; otherwise 0."""
    match_count = 0
    for value, original in zip(values, originals, strict=True):
        if not is_missing(value) and (normalized := _normalize_for_comparison(value)):
            if normalized != _normalize_for_comparison(original):
                return 0
            match_count += 1
    return match_count


def _normalize_for_comparison(value: Any) -> list[str]:
    """A form in which 1, 1.0, "01" and True are equal, as are a class and a list of it alone."""
    if isinstance(value, LIST_TYPES):
        return sorted(text for entry in value for text in _normalize_for_comparison(entry))
    text = format_category(value if isinstance(value, Real) else str(value).strip()).casefold()
    text = {"true": "1", "false": "0"}.get(text, text)
    return [re.sub(r"^(-?)0*(\d+?)(\.0+)?$", r"\1\2", text)] if text else []
