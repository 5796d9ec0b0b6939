"""Parsing and encoding of one property, shared by every graph source."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.feature_extraction.columns import (
    LIST_TYPES,
    TypedColumn,
    format_category,
    normalize_value,
    to_python_values,
)
from gssl_graph.feature_extraction.dates import Timestamps, match_dates
from gssl_graph.feature_extraction.encoders import (
    encode_category,
    encode_matrix,
    encode_tags,
    encode_text,
    encode_timestamps,
)
from gssl_graph.feature_extraction.features import FeatureBlock
from gssl_graph.feature_extraction.list_inference import (
    get_list_lengths,
    group_vectors_by_length,
    infer_list_type,
    parse_list_entries,
)
from gssl_graph.feature_extraction.text_column import TextColumn, count_mean_words, sample_values
from gssl_graph.feature_extraction.text_inference import (
    MAX_CATEGORY_WORDS,
    infer_string_type,
    parse_text_values,
)
from gssl_graph.feature_extraction.types import AmbiguousValueError, FeatureType, ParseOptions
from gssl_graph.feature_extraction.vectors import stack_values
from gssl_graph.graph import RawColumn
from gssl_graph.utils.parameter_names import format_parameter

_MAX_UNPARSED_CATEGORY_COUNT = 32


def parse_property(
    name: str,
    nodes: Sequence[Hashable],
    raw: RawColumn,
    options: ParseOptions,
    declared_type: str | None = None,
    previous: FeatureType | None = None,
) -> tuple[TypedColumn, FeatureType]:
    """Parse the values of one property, and return them with the type that was inferred.

    `declared_type` is the property's entry in the setting `feature_types`. `previous` is the type
    that an earlier run inferred for it.
    """
    previous = previous or FeatureType()
    options = replace(
        options,
        missing=(*(options.missing or ()), *(raw.missing or ())) or None,
        decimal=options.decimal or raw.decimal,
    )
    if declared_type is not None:
        return _parse_declared_type(name, nodes, raw.values, options, declared_type, previous)
    if raw.is_categorical and (parsed := _parse_categorical(name, nodes, raw.values, options)):
        return parsed
    column = TypedColumn.from_values(name, nodes, raw.values, options.missing)
    feature_type = parse_text_values(column, options, previous)
    if column.lists is not None:
        feature_type = replace(feature_type, list_type=infer_list_type(column, options, previous))
        _merge_scalars_and_lists(column, feature_type, options)
    return column, feature_type


def _parse_categorical(
    name: str, nodes: Sequence[Hashable], values: Any, options: ParseOptions
) -> tuple[TypedColumn, FeatureType] | None:
    """None for dates and prose, which some writers store as a dictionary only to save space."""
    column = TypedColumn.from_values(name, nodes, values, options.missing)
    if column.timestamps is not None or column.lists is not None:
        return None
    if column.numbers is not None or column.texts is None:
        return _parse_declared_type(name, nodes, values, options, "category", FeatureType())
    is_prose = count_mean_words(column.texts.values) > MAX_CATEGORY_WORDS
    if is_prose or match_dates(sample_values(column.texts.values)).all():
        return None
    return column, FeatureType("category")


def _parse_declared_type(
    name: str,
    nodes: Sequence[Hashable],
    values: Any,
    options: ParseOptions,
    declared_type: str,
    previous: FeatureType,
) -> tuple[TypedColumn, FeatureType]:
    if declared_type in ("category", "text", "date"):
        values = [_format_scalar(value, declared_type) for value in to_python_values(values)]
    column = TypedColumn.from_values(name, nodes, values, options.missing)
    if declared_type in ("category", "text"):
        return column, FeatureType(declared_type)
    text_type = "list" if declared_type in ("tags", "vector") else declared_type
    feature_type = parse_text_values(column, options, previous, text_type)
    if declared_type == "tags":
        if column.texts is not None:
            texts, column.texts = column.texts.to_arrow().to_pylist(), None
            column.add_lists([text and re.split(r"[,;|]", text) for text in texts])
        feature_type = replace(feature_type, list_type="tags")
        _merge_scalars_and_lists(column, feature_type, options)
    elif column.texts is not None:
        text = column.texts.values[0].as_py()
        raise AmbiguousValueError(
            f"{format_parameter('feature_types')} declares {name!r} to be a {declared_type}, but "
            f"node {nodes[int(np.argmax(column.texts.codes == 0))]!r} has {text!r:.60}. Correct "
            f"it, or pass {format_parameter('missing', text)}."
        )
    elif column.lists is not None:
        feature_type = replace(feature_type, list_type=declared_type)
        _merge_scalars_and_lists(column, feature_type, options)
    return column, feature_type


def _format_scalar(value: Any, declared_type: str) -> Any:
    """The text of a value. For a declared date, only numbers such as 20210927 are converted."""
    if (value := normalize_value(value)) is None:
        return None
    if declared_type == "date":
        return format_category(value) if isinstance(value, int | float | np.number) else value
    if isinstance(value, LIST_TYPES):
        return " ".join(sorted(map(format_category, value)))
    return format_category(value)


def _merge_scalars_and_lists(
    column: TypedColumn, feature_type: FeatureType, options: ParseOptions
) -> None:
    """Give the scalars and the lists of one property the same type."""
    if feature_type.list_type == "tags":
        if column.numbers is not None:
            column.add_lists([None if np.isnan(value) else [value] for value in column.numbers])
        if column.texts is not None:
            column.add_lists([text and [text] for text in column.texts.to_arrow().to_pylist()])
        column.numbers = column.texts = None
    elif feature_type.list_type in ("number", "date"):
        entries, lengths = parse_list_entries(column, options), get_list_lengths(column)
        rows = np.repeat(np.arange(len(lengths)), lengths)
        column.lists = None
        if entries.numbers is not None:
            is_valid = ~np.isnan(entries.numbers)
            sums = np.bincount(rows[is_valid], entries.numbers[is_valid], len(lengths))
            counts = np.bincount(rows[is_valid], minlength=len(lengths))
            column.add_numbers(sums / np.where(counts > 0, counts, np.nan))
        if entries.timestamps is not None:
            earliest = _select_earliest_timestamps(entries.timestamps, rows, len(lengths))
            column.timestamps = earliest.fill_missing(column.timestamps)


def _select_earliest_timestamps(
    timestamps: Timestamps, rows: NDArray[np.intp], row_count: int
) -> Timestamps:
    order = np.argsort(timestamps.utc_seconds)
    dated_rows, first_occurrences = np.unique(rows[order], return_index=True)
    indices = np.full(row_count, -1)
    indices[dated_rows] = order[first_occurrences]
    return timestamps.select_rows(indices)


def encode_property(column: TypedColumn, feature_type: FeatureType) -> Iterator[FeatureBlock]:
    name = column.name
    if column.texts is not None:
        if _get_string_type(column.texts, feature_type) == "text":
            yield from encode_text(name, column.texts.to_arrow())
        else:
            yield from encode_category(name, column.texts)
    if column.numbers is not None:
        type_name = "boolean" if column.is_boolean else "number"
        yield from encode_matrix(name, _stack_and_clip_values(column, column.numbers), type_name)
    for unit, amounts in sorted(column.numbers_by_unit.items()):
        yield from encode_matrix(f"{name}[{unit}]", _stack_and_clip_values(column, amounts))
    if column.timestamps is not None:
        yield from encode_timestamps(name, column.timestamps)
    if column.lists is None:
        return
    if feature_type.list_type in ("tags", "tags and vector"):
        yield from encode_tags(name, column.lists)
    if feature_type.list_type == "tags":
        return
    if isinstance(column.lists, np.ndarray):
        yield from encode_matrix(name, _stack_and_clip_values(column, column.lists))
    else:
        groups = group_vectors_by_length(column)
        for length, vectors in groups.items():
            group_name = name if len(groups) == 1 else f"{name}[length {length}]"
            yield from encode_matrix(group_name, _stack_and_clip_values(column, vectors))


def _get_string_type(texts: TextColumn, feature_type: FeatureType) -> str:
    """The type of `texts`, which may be the values that did not parse as the column's type."""
    if feature_type.text_type in ("category", "text"):
        return feature_type.text_type
    has_few_values = len(texts.values) <= _MAX_UNPARSED_CATEGORY_COUNT
    return "category" if has_few_values else infer_string_type(texts, FeatureType())


def _stack_and_clip_values(column: TypedColumn, values: Any) -> NDArray[np.float64]:
    """An infinite value, as from a division by zero, becomes the extreme of the finite ones."""
    matrix = stack_values(column.nodes, values, repr(column.name))
    if not np.isinf(matrix).any():
        return matrix
    finite = np.where(np.isinf(matrix), np.nan, matrix)
    return np.asarray(np.clip(matrix, np.fmin.reduce(finite), np.fmax.reduce(finite)))
