"""Type inference for a property's text values."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from gssl_graph.feature_extraction.columns import TypedColumn
from gssl_graph.feature_extraction.dates import (
    expand_compact_dates,
    match_dates,
    parse_dates,
    parse_durations,
)
from gssl_graph.feature_extraction.numbers import NUMBER_PATTERN, match_numbers, parse_numbers
from gssl_graph.feature_extraction.printed_lists import (
    are_comma_separated_ids,
    match_bracketed_lists,
    match_unbracketed_lists,
    parse_list,
)
from gssl_graph.feature_extraction.text_column import (
    TextColumn,
    count_words,
    match_pattern,
    sample_values,
)
from gssl_graph.feature_extraction.types import FeatureType, ParseOptions

MAX_CATEGORY_WORDS = 4
"""Text with more words per value, on average, is not a category."""

_MAX_INFERENCE_VALUES = 2000
_MAX_OUTLIER_COUNT, _MAX_OUTLIER_FRACTION = 3, 0.1
# Digit strings are codes if at least this fraction of the distinct values is zero-padded.
_MIN_PADDED_FRACTION = 0.03
_MIN_COMPACT_DATE_COUNT = 10


def parse_text_values(
    column: TypedColumn, options: ParseOptions, previous: FeatureType, text_type: str | None = None
) -> FeatureType:
    """Move each text of `column` that has the type `text_type` into the field for that type.

    If `text_type` is None it is inferred. Missing-value markers are dropped from a parsed column,
    and other values that do not parse remain in `column.texts`.
    """
    if column.texts is None or not len(column.texts.values):
        column.texts = None
        return FeatureType()
    texts = column.texts if "" in (options.missing or ()) else column.texts.drop_missing_markers()
    text_type = text_type or _infer_text_type(column, texts.values, previous)
    if text_type in (None, "code"):
        return FeatureType(infer_string_type(column.texts, previous), is_code=bool(text_type))
    feature_type, is_parsed = _PARSERS[text_type](column, texts, options, previous)
    column.texts = None if is_parsed.all() else texts.select_values(~is_parsed)
    return replace(feature_type, text_type=text_type)


def _infer_text_type(column: TypedColumn, values: Any, previous: FeatureType) -> str | None:
    """The type of the majority of the distinct `values`; "code" or None for plain strings."""
    if not len(values):  # Only missing-value markers, beside values of any other type.
        other_fields = column.numbers, column.timestamps, column.lists
        return "number" if any(field is not None for field in other_fields) else None
    values = sample_values(values, _MAX_INFERENCE_VALUES)
    # Prose is ruled out on a small sample, since the patterns are slow on long strings.
    if not match_pattern(sample_values(values), r"(?i)^[\[({a-z]{0,1}\W|\pN|^(true|false)$").any():
        return None
    if match_bracketed_lists(values).mean() > 0.5 or are_comma_separated_ids(values):
        return "list"
    if match_pattern(values, "(?i)^(true|false)$").mean() > 0.5:
        return "boolean"
    is_number = match_numbers(values)
    is_list = match_unbracketed_lists(values)
    is_only_list = is_list & ~is_number
    has_lists = is_only_list.mean() > _MAX_OUTLIER_FRACTION or (
        previous.text_type == "list" and is_list.any()
    )
    if has_lists and (is_list | is_number).mean() > 0.5:
        return "list"
    is_date, is_duration = match_dates(values), ~np.isnan(parse_durations(values))
    if is_duration.mean() > 0.5 and (is_duration & ~is_date).mean() > _MAX_OUTLIER_FRACTION:
        return "duration"
    if is_date.mean() > (_MAX_OUTLIER_FRACTION if previous.text_type == "date" else 0.5) or (
        column.timestamps is not None and is_date.any()
    ):
        return "date"
    if column.numbers is not None and is_number.any():
        return "number"
    if is_number.mean() <= 0.5:
        return None
    if len(values) >= _MIN_COMPACT_DATE_COUNT and expand_compact_dates(values) is not None:
        return "date"
    return "code" if _are_codes(values, is_number, previous) else "number"


def _are_codes(values: Any, is_number: NDArray[np.bool_], previous: FeatureType) -> bool:
    """Whether the integers in `values` are zero-padded, or mixed with many strings such as 12A."""
    if previous.text_type == "number" or (is_number & match_pattern(values, r"\d[.,]\d")).any():
        return False
    non_numeric_count = np.count_nonzero(~is_number)
    return bool(
        previous.is_code
        or match_pattern(values, r"^0\d+$").mean() >= _MIN_PADDED_FRACTION
        or non_numeric_count > max(_MAX_OUTLIER_COUNT, _MAX_OUTLIER_FRACTION * len(values))
    )


def infer_string_type(texts: TextColumn, previous: FeatureType) -> str:
    """Return "category" for short strings that repeat, and otherwise "text"."""
    codes = texts.codes[texts.codes >= 0]
    # Hysteresis: the thresholds favor the `previous` type, so a small change does not flip it.
    margin = {"category": 1.5, "text": 1 / 1.5}.get(previous.text_type or "", 1)
    if not len(codes):
        return "category"
    if len(texts.values) > margin * len(codes) / 2:
        return "text"
    mean_word_count = count_words(texts.values).to_numpy()[codes].mean()
    return "category" if mean_word_count <= margin * MAX_CATEGORY_WORDS else "text"


type _ParseResult = tuple[FeatureType, NDArray[np.bool_]]
"""The format that was inferred, and the mask of the distinct values that were parsed."""


def _parse_number_texts(
    column: TypedColumn, texts: TextColumn, options: ParseOptions, previous: FeatureType
) -> _ParseResult:
    values, units, decimal = parse_numbers(
        column.name,
        texts.values,
        options.decimal,
        previous.decimal,
        is_scale_free=column.numbers is None,
    )
    is_parsed = ~np.isnan(values)
    if units is not None:
        for code, unit in enumerate(units.values.to_pylist()):
            column.numbers_by_unit[unit] = texts.expand_to_rows(
                np.where(units.codes == code, values, np.nan)
            )
        values = np.where(units.codes < 0, values, np.nan)
    if not np.isnan(values).all():
        column.add_numbers(texts.expand_to_rows(values))
    return FeatureType(decimal=decimal), is_parsed


def _parse_boolean_texts(
    column: TypedColumn, texts: TextColumn, options: ParseOptions, previous: FeatureType
) -> _ParseResult:
    is_parsed = match_pattern(texts.values, "(?i)^(true|false)$")
    values = np.where(is_parsed, match_pattern(texts.values, "(?i)^true$"), np.nan)
    column.add_numbers(texts.expand_to_rows(values), is_boolean=True)
    return FeatureType(), is_parsed


def _parse_date_texts(
    column: TypedColumn, texts: TextColumn, options: ParseOptions, previous: FeatureType
) -> _ParseResult:
    values = expand_compact_dates(texts.values) or texts.values
    # Among dates, 20210927 is a date and 2021 is a year.
    values = pc.replace_substring_regex(values, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    values = pc.replace_substring_regex(values, r"^(\d{4})$", r"\1-01-01")
    timestamps, date_order = parse_dates(
        column.name, values, options.date_order, previous.date_order
    )
    column.timestamps = timestamps.select_rows(texts.codes).fill_missing(column.timestamps)
    return FeatureType(date_order=date_order), timestamps.has_value


def _parse_duration_texts(
    column: TypedColumn, texts: TextColumn, options: ParseOptions, previous: FeatureType
) -> _ParseResult:
    seconds = parse_durations(texts.values)
    column.add_numbers(texts.expand_to_rows(seconds))
    return FeatureType(), ~np.isnan(seconds)


def _parse_list_texts(
    column: TypedColumn, texts: TextColumn, options: ParseOptions, previous: FeatureType
) -> _ParseResult:
    values = texts.values
    is_parsed = match_bracketed_lists(values)
    if not is_parsed.all():
        is_parsed |= match_pattern(values, f"^{NUMBER_PATTERN}$") | match_unbracketed_lists(values)
    lists = np.full(len(values), None)
    strings = values.filter(is_parsed).to_pylist()
    for index, text in zip(np.flatnonzero(is_parsed), strings, strict=True):
        lists[index] = parse_list(column.name, text)
    # Integers such as 12|310|88 are a set of ids, unless entries repeat as in 0|1|0.
    if match_pattern(values, r"^\d+([;| ]+\d+)*$").mean() > 0.5:
        repeat_count = sum(len(set(entries)) < len(entries) for entries in lists[is_parsed])
        if repeat_count < len(strings) / 2:
            lists[is_parsed] = list(map(frozenset, lists[is_parsed]))
    column.add_lists(texts.expand_to_rows(lists, None).tolist())
    return FeatureType(), is_parsed


_PARSERS = {
    "number": _parse_number_texts,
    "boolean": _parse_boolean_texts,
    "date": _parse_date_texts,
    "duration": _parse_duration_texts,
    "list": _parse_list_texts,
}
