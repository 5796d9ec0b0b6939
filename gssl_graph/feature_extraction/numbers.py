"""Parsing of numbers from text: decimal marks, digit grouping, currencies and units."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from gssl_graph.feature_extraction.text_column import (
    LETTER,
    TextColumn,
    cast_to_float,
    extract_groups,
    match_pattern,
    normalize_width,
)
from gssl_graph.feature_extraction.types import AmbiguousValueError
from gssl_graph.utils.parameter_names import format_parameter

NUMBER_PATTERN = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
"""A number as programming languages write it."""

_CURRENCY = r"(?:[A-Z]{0,3}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|Rs\.?|Rp|kr\.?)"
_UNIT_TAIL = rf"(?:{LETTER}|[23/]){{0,7}}"
_UNIT = rf"%|°[CF]?|[KMGTP]i?B|[MG]?Hz|[円元원]|(?:sq|cu|fl)\.? [a-z]+\.?|[a-zμа-я]{_UNIT_TAIL}"
_AMOUNT_PATTERN = (
    rf"^[~≈]?(?P<sign>[(+−-]?)(?P<prefix>(?:{_CURRENCY} ?|[A-Z]{{3}} )?)"
    rf"(?P<inner_sign>[(+−-]?)(?P<digits>[.,]?\d(?:[\d.,'’]| \d)*(?:[eE][+-]?\d+)?)"
    r"(?P<magnitude>(?:[kKMB]\b|bn\b)?)"
    rf"(?P<suffix>(?: ?(?:{_CURRENCY}|{_UNIT})| {LETTER}{_UNIT_TAIL})?(?: ?/ ?{LETTER}{{1,8}})?)"
    r"(?P<trailing_sign>[)-]?)$"
)
_INFINITY_PATTERN = r"(?i)^[+-]?inf(inity)?$"
_MAGNITUDES = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9}
# Amounts in these currencies and units are conventionally written with a decimal point.
_DECIMAL_POINT_CURRENCIES = r"^((US)?\$|[£¥₹]|USD|GBP)"
_DECIMAL_POINT_UNITS = r"^ ?([円元원]|(sq|cu|fl)\b)"
_MAX_UNIT_COUNT = 8
_PREFERRED_DECIMAL_MARGIN = 0.1
"""The excess fraction of values that must require the other mark to override a preferred one."""


class ParsedNumbers(NamedTuple):
    values: NDArray[np.float64]
    """A number per input string, or NaN if the string is not a number."""
    units: TextColumn | None = None
    """The currency or unit of each string, if the strings have more than one."""
    decimal: str | None = None


def match_numbers(texts: Any) -> NDArray[np.bool_]:
    """The mask of the strings that are a number under some decimal mark."""
    digits = extract_groups(normalize_width(texts), _AMOUNT_PATTERN)["digits"]
    is_infinite = match_pattern(texts, _INFINITY_PATTERN)
    return match_decimal_mark(digits, ".") | match_decimal_mark(digits, ",") | is_infinite


def parse_numbers(
    name: str,
    texts: Any,
    decimal: str | None,
    preferred_decimal: str | None = None,
    *,
    is_scale_free: bool = False,
) -> ParsedNumbers:
    """Parse the Arrow strings `texts` of the column `name`.

    If `decimal` is None it is inferred, and `preferred_decimal` decides an ambiguous case. With
    `is_scale_free`, two parses that differ by the same factor in every value count as one.
    """
    if "," not in (decimal, preferred_decimal):
        with suppress(pa.ArrowInvalid):
            return ParsedNumbers(cast_to_float(texts), decimal=".")
    groups = extract_groups(normalize_width(texts), _AMOUNT_PATTERN)
    decimal = decimal or _infer_decimal_mark(name, texts, groups, preferred_decimal, is_scale_free)
    digits = pc.if_else(match_decimal_mark(groups["digits"], decimal), groups["digits"], None)
    ungrouped = pc.replace_substring_regex(digits, rf"[^\deE+{decimal}-]", "")
    values = cast_to_float(pc.replace_substring(ungrouped, ",", "."))
    # Accounting formats put a negative amount in parentheses, or its sign last.
    signs = groups["sign"], groups["inner_sign"], groups["trailing_sign"]
    is_negative = np.any([match_pattern(sign, "[(−-]") for sign in signs], axis=0)
    magnitudes = pc.index_in(groups["magnitude"], pa.array(_MAGNITUDES, texts.type)).fill_null(0)
    values *= np.where(is_negative, -1, 1) * np.array([*_MAGNITUDES.values()])[magnitudes]
    values = np.fmax(
        values, cast_to_float(pc.if_else(match_pattern(texts, _INFINITY_PATTERN), texts, None))
    )
    values[match_pattern(groups["suffix"], "%")] /= 100
    separator = pa.scalar("", texts.type)
    units = TextColumn.from_arrow(
        pc.binary_join_element_wise(groups["prefix"], groups["suffix"], separator)
    )
    if len(units.values) > _MAX_UNIT_COUNT:  # Text that starts with a number, such as an address.
        values[units.codes >= 0] = np.nan
    return ParsedNumbers(
        values, units if 1 < len(units.values) <= _MAX_UNIT_COUNT else None, decimal
    )


def match_decimal_mark(digits: Any, decimal: str) -> NDArray[np.bool_]:
    """The mask of the strings that are well-formed numbers with the decimal mark `decimal`."""
    separator = f"([{',' if decimal == '.' else '.'}'’]| )"
    grouped = rf"[1-9]\d{{0,2}}({separator}\d{{3}})+"
    indian_grouped = r"|[1-9]\d?(,\d\d)+,\d{3}" if decimal == "." else ""
    pattern = rf"^[+-]?(\d*|{grouped}{indian_grouped})([{decimal}]\d*)?([eE][+-]?\d+)?$"
    return match_pattern(digits, pattern)


def _infer_decimal_mark(
    name: str,
    texts: Any,
    groups: dict[str, Any],
    preferred_decimal: str | None,
    is_scale_free: bool,
) -> str:
    digits = groups["digits"]
    fits_point, fits_comma = (match_decimal_mark(digits, mark) for mark in ".,")
    requires_point, requires_comma = fits_point & ~fits_comma, fits_comma & ~fits_point
    if preferred_decimal:
        counts = {".": float(requires_point.sum()), ",": float(requires_comma.sum())}
        counts[preferred_decimal] += _PREFERRED_DECIMAL_MARGIN * len(texts)
        return max(counts, key=counts.__getitem__)
    if requires_point.any() != requires_comma.any():
        return "." if requires_point.any() else ","
    is_ambiguous = (
        requires_comma if requires_comma.any() else fits_point & match_pattern(digits, ",")
    )
    if not requires_comma.any():
        is_amount = match_pattern(groups["prefix"], ".") | match_pattern(
            groups["suffix"], r"\p{Sc}"
        )
        is_ambiguous |= fits_point & is_amount & match_pattern(digits, r"\.")  # Such as 1.250 €.
        is_ambiguous &= ~match_pattern(groups["prefix"], _DECIMAL_POINT_CURRENCIES)
        is_ambiguous &= ~match_pattern(groups["suffix"], _DECIMAL_POINT_UNITS)
    is_nonzero = (fits_point | fits_comma) & match_pattern(digits, "[1-9]")
    if is_ambiguous.any() and not (is_scale_free and is_ambiguous[is_nonzero].all()):
        raise make_decimal_mark_error(name, texts[int(is_ambiguous.argmax())].as_py())
    return "."


def make_decimal_mark_error(name: str, text: str) -> AmbiguousValueError:
    return AmbiguousValueError(
        f"column {name!r} holds {text!r}, whose {'comma' if ',' in text else 'point'} could mark "
        f"decimals or thousands. Pass {format_parameter('decimal', ',')} or "
        f"{format_parameter('decimal', '.')}."
    )
