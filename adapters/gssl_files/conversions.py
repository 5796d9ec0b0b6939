"""Converts a property's values for their role in a run: numbers, classes, relations or features."""

import json
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gssl_files.arrow_utils import is_arrow_array, to_python_list, to_text
from gssl_files.list_cells import parse_list_column, split_entries
from gssl_files.numbers import parse_numeric_cells
from gssl_files.options import Options
from gssl_files.parsed_graph import ConflictingRows
from gssl_graph import Column, InputError
from gssl_graph.feature_extraction import ParseOptions, convert_text_values, to_arrow_strings
from gssl_graph.utils import format_parameter, is_missing

Role = Literal["numbers", "classes", "relations", "features"]

# As R, Excel and Java write it.
_SCIENTIFIC_NOTATION = r"^-?\d(\.\d+)?[eE]\+\d\d$|^-?\d\.\d+E\d\d?$"
_PRECHECK_CELL_COUNT = 9


def convert_column(name: str, values: Any, role: Role, options: Options) -> Column:
    """Convert `values` for `role`. Classes and relations stay text, so 01 and 1 are distinct."""
    if isinstance(values, ConflictingRows):
        return _merge_conflicting_rows(name, values, role, options)
    if role == "features":
        parse_options = ParseOptions(tuple(options.missing or ()), options.decimal)
        raw_values = load_raw_values(name, values, options)
        try:
            return convert_text_values(name, raw_values, parse_options)
        except InputError:  # The core raises it again, unless a run setting resolves it.
            return to_python_list(raw_values)
    if name.endswith("_labels") and not is_arrow_array(values):
        values = _decode_list_cells(values)
    convert_values = _convert_text_cells if is_arrow_array(values) else _convert_typed_values
    column = convert_values(name, values, role, options)
    if role != "classes":
        return column
    if not isinstance(column, np.ndarray):
        column = parse_list_column(column, options.label_separator)
    if options.label_separator:
        return _split_labels(column, options.label_separator)
    if options.multi_label:
        return [
            label if isinstance(label, list | np.ndarray) else [label]
            for label in to_python_list(column)
        ]
    return column


def load_raw_values(name: str, values: Any, options: Options) -> Any:
    """Prepare a loader's `values` for the core's type inference, which accepts Arrow strings."""
    if isinstance(values, ConflictingRows):
        return _merge_conflicting_rows(name, values, "features", options)
    if is_arrow_array(values):
        return values
    return _convert_typed_values(name, values, "features", options)


def encode_list_cell(value: Any) -> Any:
    """Encode `value` as JSON if it is a list, for a format that has no list type."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value


def _decode_list_cells(values: Any) -> Any:
    """Invert `encode_list_cell`, if every non-empty string in `values` is a JSON list."""
    texts = {value for value in values if isinstance(value, str) and value}
    with suppress(ValueError, RecursionError):
        if texts and all(text.startswith("[") for text in texts):
            lists = {text: json.loads(text) for text in texts}
            return [lists.get(value) if isinstance(value, str) else value for value in values]
    return values


def _merge_conflicting_rows(
    name: str, rows: ConflictingRows, role: Role, options: Options
) -> Column:
    """Return the union of each node's classes. Raise `InputError` unless `multi_label` applies."""
    if role != "classes":
        raise InputError(f"{rows.description}. Keep one row per node.")
    if not options.multi_label:
        raise InputError(
            f"{rows.description}. Keep one row per node, or pass "
            f"{format_parameter('multi_label', True)} if it has both classes."
        )
    node_classes: list[dict[Any, None]] = [{} for _ in range(rows.node_count)]
    labels = convert_column(name, rows.values, role, options)
    for node, label in zip(rows.nodes, labels, strict=True):
        row_classes = label if isinstance(label, list | np.ndarray) else [label]
        node_classes[node] |= dict.fromkeys(row_classes)
    return [[value for value in classes if not is_missing(value)] for classes in node_classes]


def _convert_text_cells(name: str, cells: Any, role: Role, options: Options) -> Column:
    cells = pc.utf8_trim_whitespace(cells)
    missing_mask = pc.is_in(cells, pa.array(["", *(options.missing or ())]))
    if pc.any(missing_mask).as_py():
        cells = pc.if_else(missing_mask, None, cells)
    if role == "numbers" and _is_boolean_column(cells):
        return list(pc.equal(pc.utf8_lower(cells), "true").to_pylist())
    if role == "numbers":
        numbers = parse_numeric_cells(name, cells, options.decimal)
        if isinstance(numbers, list) and "NA" in numbers:  # R's missing value.
            raise InputError(
                f"column {name!r} must contain numbers; got 'NA'. Pass "
                f"{format_parameter('missing', 'NA')} to read that as a missing value."
            )
        return numbers
    cells = pa.chunked_array([cells] if isinstance(cells, pa.Array) else cells).combine_chunks()
    encoded = cells.dictionary_encode()
    if role == "relations":
        check_near_duplicates(role, encoded.dictionary)
    distinct = np.array([*encoded.dictionary.to_pylist(), None], object)
    return list(distinct[pc.fill_null(encoded.indices, -1).to_numpy()])


def _is_boolean_column(cells: Any) -> bool:
    """Whether all non-null `cells` are true or false. Most columns fail on their first cells."""
    non_null = cells.drop_null()
    return all(
        pc.all(pc.match_substring_regex(subset, "(?i)^(true|false)$")).as_py()
        for subset in (non_null[:_PRECHECK_CELL_COUNT], non_null)
    )


def _convert_typed_values(name: str, values: Any, role: Role, options: Options) -> Column:
    column: Column = values
    if options.missing:
        column = [
            None if to_text(value) in options.missing else value for value in to_python_list(column)
        ]
    if isinstance(column, np.ndarray) and column.dtype != object:
        return column
    value_types = set(map(type, column)) - {type(None)}
    if role == "relations" and str in value_types and len(value_types) > 1:
        # The relation 1 in a Parquet file equals "1" in a CSV file.
        return [
            to_text(value) if isinstance(value, Real) else value for value in to_python_list(column)
        ]
    if role == "numbers" and str in value_types:
        texts = to_arrow_strings(value if isinstance(value, str) else None for value in column)
        numbers = to_python_list(_convert_text_cells(name, texts, role, options))
        return [
            number if isinstance(value, str) else value
            for value, number in zip(column, numbers, strict=True)
        ]
    return column


def _split_labels(column: Column, separator: str) -> Column:
    texts = {label for label in column if isinstance(label, str)}
    lists = {text: split_entries(text, separator) for text in texts}
    return [lists[label] if isinstance(label, str) else label for label in column]


def check_near_duplicates(description: str, distinct_texts: Any) -> None:
    """Raise `InputError` if a spreadsheet would display two of `distinct_texts` identically.

    Such texts could be one value or two. `description` is a plural noun for them, such as "ids".
    """
    normalized = pc.utf8_trim_whitespace(distinct_texts)
    if not pc.all(pc.string_is_ascii(normalized), min_count=0).as_py():
        normalized = pc.replace_substring(normalized, "\N{NO-BREAK SPACE}", " ")
        normalized = pc.utf8_normalize(normalized, "NFD")
    if pc.any(pc.match_substring_regex(normalized, "[.,+]")).as_py():
        normalized = _normalize_integers(normalized)
    if normalized.equals(distinct_texts):
        return
    if pc.count_distinct(normalized).as_py() == len(distinct_texts):
        return
    ((duplicate, _),) = Counter(normalized.to_pylist()).most_common(1)
    first, second = distinct_texts.filter(pc.equal(normalized, duplicate))[:2].to_pylist()
    raise InputError(
        f"the {description} {first!a} and {second!a} differ only in spaces, Unicode normalization "
        "or number format. Use one spelling if they are equal; use Parquet if they are distinct."
    )


def _normalize_integers(texts: Any) -> Any:
    """Rewrite 2.0 (from a pandas column with missing values) as 2, and R's 1e+05 as 100000."""
    is_scientific = pc.match_substring_regex(texts, _SCIENTIFIC_NOTATION)
    expanded = [f"{Decimal(text):f}" for text in texts.filter(is_scientific).to_pylist()]
    texts = pc.replace_with_mask(texts, is_scientific, pa.array(expanded, texts.type))
    return pc.replace_substring_regex(texts, r"^(-?\d+)[.,]0+$", r"\1")
