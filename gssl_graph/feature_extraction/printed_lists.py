"""Parsing of lists from text, as JSON, Python, NumPy, PostgreSQL and spreadsheets print them."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.feature_extraction.numbers import NUMBER_PATTERN
from gssl_graph.feature_extraction.text_column import match_pattern
from gssl_graph.feature_extraction.types import AmbiguousValueError
from gssl_graph.utils.parameter_names import format_parameter

MISSING_ENTRIES = "nan", "NaN", "NA", "null", "NULL", "None"
_ENTRY = rf"(?:{NUMBER_PATTERN}|{'|'.join(MISSING_ENTRIES)}|\.\.\.)"
_BRACKETED_PATTERN = (
    r"(?s)^((np\.)?array\(|tensor\()?\[.*\](,[^\[\]]*\)|\))?$"
    rf"""|^[({{]\s*(['"].*['"]|np\..*|{_ENTRY}(,\s*{_ENTRY})+),?\s*[)}}]$"""
    r"|^\{[^:{}]*\}$|^\(\)$|^set\(\)$"
)
_UNBRACKETED_PATTERN = rf"^{_ENTRY}((\s*[,;|]\s*|\s+){_ENTRY})+$"
_NUMPY_SCALAR = re.compile(r"\b(?:np|numpy)\.(?:float|u?int|str_|bool_?)\d*\(([^()]*)\)")
_WRAPPER = re.compile(r"^(?:(?:np\.)?array\(|tensor\()(\[.*\])[^\[\]]*$", re.DOTALL)
_MIN_SHARED_ID_COUNT, _MIN_SHARED_ID_FRACTION = 10, 0.6


def match_bracketed_lists(texts: Any) -> NDArray[np.bool_]:
    is_json_object = match_pattern(texts, r"""^\{\s*['"][^'"]*['"]\s*:""")
    is_negative_amount = match_pattern(texts, r"^\(\d{1,3}(,\d{3})+(\.\d\d)?\)$")
    is_nested = match_pattern(texts, r"(?s)^\[\s*\[.*\]\s*,?\s*\[")
    is_excluded = is_json_object | is_negative_amount | is_nested
    return match_pattern(texts, _BRACKETED_PATTERN) & ~is_excluded


def match_unbracketed_lists(texts: Any) -> NDArray[np.bool_]:
    """The mask of the strings that are two or more numbers with separators, such as 0,1,0."""
    is_code = match_pattern(texts, r"(^|[\s,;|])0\d|^\+\d+\s")  # Such as a telephone number.
    return match_pattern(texts, _UNBRACKETED_PATTERN) & ~is_code


def are_comma_separated_ids(texts: Any) -> bool:
    """Whether strings such as 112,135 are lists of ids, although each is also a valid number.

    The same ids occur in first and in later positions. Digit groups of numbers do not, unless
    they are so many that some start with 0.
    """
    if not match_pattern(texts, r"^[1-9]\d*(,[1-9]\d*)*$").all():
        return False
    lists = [text.split(",") for text in texts.to_pylist()]
    first_ids = {entries[0] for entries in lists}
    later_ids = {entry for entries in lists for entry in entries[1:]}
    shared_count = len(first_ids & later_ids)
    return shared_count >= max(
        _MIN_SHARED_ID_COUNT, _MIN_SHARED_ID_FRACTION * len(first_ids | later_ids)
    )


def split_list(text: str) -> list[Any]:
    """The entries of one printed list. An unquoted entry stays a string, or is None if missing."""
    return _split_entries(text)[0]


def parse_list(name: str, text: str) -> list[Any]:
    """Parse one printed list of the column `name`. An unquoted entry becomes a float if it can."""
    if text.startswith("["):
        with suppress(ValueError, RecursionError):
            return _unwrap_row(json.loads(text))
    entries, is_quoted = _split_entries(text)
    if is_quoted:
        return entries
    entries = list(map(_parse_entry, entries))
    if "..." in entries and any(isinstance(entry, float) for entry in entries):
        raise AmbiguousValueError(
            f"column {name!r} contains {text!r:.60}, an array that was truncated with '...' when "
            "it was printed. Save it with tolist(), or pass "
            f"{format_parameter('feature_types', {name: 'ignore'})}."
        )
    return entries


def _split_entries(text: str) -> tuple[list[Any], bool]:
    """Return the entries, and whether they were evaluated as JSON or Python literals."""
    body = _NUMPY_SCALAR.sub(r"\1", _WRAPPER.sub(r"\1", text.removeprefix("set"))).strip()
    if body.startswith(("[", "(", "{")):
        body = body[1:-1].strip()
    if body.startswith("[") and body.endswith("]"):  # A matrix with one row.
        body = body[1:-1].strip()
    if body.startswith(("'", '"', "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(f"[{body}]"), True
        # NumPy prints no commas between strings.
        separated = re.sub(r"""(?<=[^\s,]['"])\s+(?=['"])""", ", ", body)
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return list(ast.literal_eval(f"[{separated}]")), True
    entries = re.split("," if "," in body else "[;|]", body)
    if len(entries) == 1 and re.fullmatch(rf"(?:{_ENTRY}(?:\s+|$))*", body):
        entries = body.split()
    stripped = filter(None, map(str.strip, entries))
    return [None if entry in MISSING_ENTRIES else entry.strip('"') for entry in stripped], False


def _unwrap_row(entries: list[Any]) -> list[Any]:
    """A matrix with one row, as a model returns it for one input, is a vector."""
    return entries[0] if len(entries) == 1 and isinstance(entries[0], list) else entries


def _parse_entry(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text
