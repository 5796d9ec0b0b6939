"""Parsing of dates, times of day and durations from text, and their numeric representation."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from gssl_graph.feature_extraction.month_names import replace_month_names
from gssl_graph.feature_extraction.text_column import (
    TextColumn,
    cast_to_float,
    extract_groups,
    match_pattern,
    normalize_width,
)
from gssl_graph.feature_extraction.types import DATE_ORDERS, AmbiguousValueError, DateOrder
from gssl_graph.utils.parameter_names import format_parameter

SECONDS_PER_DAY = 86_400
DAYS_PER_MONTH = 30.4375
_EPOCH = datetime(1970, 1, 1)

_ZONE = (
    r"(?P<zone>(?:\s?(?:Z|UTC|GMT)?[+-]\d\d(?::?\d\d)?|\s?Z|\s[A-Z]{1,4}T\b|\sUTC)?)"
    r"(?:\s?\[[\w/+-]+\]|\s\([\w\s]+\)|\s[A-Z]\w+/[\w/]+|\sUTC)?"
)
# The time of day may precede the year, as in the output of Unix `date`.
_TIMESTAMP_PATTERN = (
    r"^(?P<day>|.{4,}?)(?:^|T|:|,?\s+(?:at\s+)?)"
    r"(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?"
    rf"(?:\s?(?P<meridiem>[AaPp])\.?[Mm]\.?)?{_ZONE}(?P<year>(?:\s\d{{4}})?)$"
)
_BASIC_ISO_PATTERN = r"^(\d{4})(\d\d)(\d\d)[T ](\d\d):?(\d\d):?"
_EXTENDED_YEAR_PATTERN = r"^([+-]\d{4,11}|0000)-\d\d(-\d\d)?$"
_ISO_WEEK_PATTERN = r"^\d{4}-?W\d\d(-?\d)?$"
# Each shape of numeric date, and the template that rewrites it with slashes and a day.
_YEAR_FIRST_SHAPES = {
    r"^(\d{4})[/.:_年-]\s?(\d\d?)[/.:_月-]\s?(\d\d?)(?:日|\.|Z|[+-]\d\d:\d\d)?$": r"\1/\2/\3",
    r"^([12]\d{3})[/年-](\d\d?)月?$": r"\1/\2/1",
    r"^(\d\d?)[/-]([12]\d{3})$": r"\2/\1/1",
    **{rf"^(\d{{4}})[ -]?Q{quarter}$": rf"\1/{3 * quarter - 2}/1" for quarter in range(1, 5)},
    **{rf"^Q{quarter}[ /-](\d{{4}})$": rf"\1/{3 * quarter - 2}/1" for quarter in range(1, 5)},
}
_YEAR_LAST_PATTERN = r"^\d\d?[/.-]\s?\d\d?[/.-]\s?\d{4}$"
_SHORT_YEAR_PATTERN = r"^\d\d?/\d\d?/\d\d$|^\d\d[.-]\d\d[.-]\d\d$"
_DAY_PATTERN = "|".join([*_YEAR_FIRST_SHAPES, _EXTENDED_YEAR_PATTERN, _ISO_WEEK_PATTERN, "^$"])
_DAY_OR_MONTH = r"(0[1-9]|[12]\d|3[01])"
_COMPACT_SHAPES = {
    r"^(\d\d)(\d\d)(\d\d|\d{4})$": r"\1/\2/\3",
    r"^(\d\d)(\d\d)(\d{4})(\d\d)(\d\d)$": r"\1/\2/\3 \4:\5",
    r"^(\d\d)(\d\d)(\d{4})(\d\d)(\d\d)(\d\d)$": r"\1/\2/\3 \4:\5:\6",
}
_MAX_OUTLIER_FRACTION = 0.02
_MIN_PREFERRED_ORDER_FRACTION = 0.9
_DURATION_PATTERNS = (
    r"^P(?:(?P<years>\d+)Y)?(?:(?P<months>\d+)M)?(?:(?P<weeks>\d+)W)?(?:(?P<days>\d+)D)?"
    r"(?:T(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:(?P<seconds>\d+(?:\.\d+)?)S)?)?$",
    r"^(?:(?P<days>-?\d+) days?,? \+?)?(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?$",
)
_SECONDS_PER_UNIT = {
    "years": 12 * DAYS_PER_MONTH * SECONDS_PER_DAY,
    "months": DAYS_PER_MONTH * SECONDS_PER_DAY,
    "weeks": 7 * SECONDS_PER_DAY,
    "days": SECONDS_PER_DAY,
    "hours": 3600,
    "minutes": 60,
    "seconds": 1,
}


class Timestamps(NamedTuple):
    """Dates and times as floats, which cover any year. NaN means that a field is absent."""

    days: NDArray[np.float64]
    """The local date, in days since 1970-01-01."""
    seconds: NDArray[np.float64]
    """The local time of day."""
    utc_offsets: NDArray[np.float64]
    """In seconds."""

    @classmethod
    def from_objects(cls, values: Sequence[date | time | np.datetime64 | None]) -> Self:
        return cls(*np.array([*map(_split_timestamp, values)], float).reshape(-1, 3).T)

    @classmethod
    def from_datetime64(cls, values: Any) -> Self:
        days = values.astype("M8[D]")
        day_numbers = np.where(np.isnat(days), np.nan, days.astype(np.int64))
        seconds = (values - days) / np.timedelta64(1, "s")
        return cls(day_numbers, seconds, np.full(values.shape, np.nan))

    @property
    def has_value(self) -> NDArray[np.bool_]:
        return ~(np.isnan(self.days) & np.isnan(self.seconds))

    @property
    def utc_seconds(self) -> NDArray[np.float64]:
        """Seconds since the epoch. A time without an offset counts as UTC."""
        days, seconds, utc_offsets = map(np.nan_to_num, self)
        return np.where(self.has_value, days * SECONDS_PER_DAY + seconds - utc_offsets, np.nan)

    def select_rows(self, indices: NDArray[np.integer]) -> Self:
        """The timestamps at `indices`, where -1 gives a missing one."""
        return type(self)(*(np.append(field, np.nan)[indices] for field in self))

    def fill_missing(self, other: Self | None) -> Self:
        """Take the missing timestamps from `other`."""
        return self if other is None else type(self)(*np.where(self.has_value, self, other))


def _split_timestamp(value: date | time | np.datetime64 | None) -> tuple[Any, Any, Any]:
    if isinstance(value, np.datetime64):
        return Timestamps.from_datetime64(value)
    days = value.toordinal() - _EPOCH.toordinal() if isinstance(value, date) else None
    if not isinstance(value, datetime | time):
        return days, None, None
    offset = value.utcoffset()
    seconds = 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    return days, seconds, None if offset is None else offset.total_seconds()


def match_dates(texts: Any) -> NDArray[np.bool_]:
    """The mask of the strings that are a date, a time of day, or both."""
    days = _split_time_of_day(texts)["day"]
    is_date = match_pattern(replace_month_names(days), _DAY_PATTERN)
    # A code such as 20-45-77 matches the pattern of a date, but is invalid in every order.
    for day_numbers in _parse_days_in_each_order(days).values():
        is_date = is_date | ~np.isnan(day_numbers)
    return is_date


def parse_dates(
    name: str, texts: Any, date_order: DateOrder | None, preferred_order: DateOrder | None = None
) -> tuple[Timestamps, DateOrder | None]:
    """Parse the Arrow strings `texts` of the column `name`, and return the date order used.

    If `date_order` is None it is inferred, and `preferred_order` decides an ambiguous case.
    """
    groups = _split_time_of_day(texts)
    day_column = TextColumn.from_arrow(groups["day"])
    distinct_days = _parse_unambiguous_days(replace_month_names(day_column.values))
    candidates = _parse_days_in_each_order(day_column.values)
    if candidates:
        date_order = date_order or _infer_date_order(
            name, day_column.values, candidates, preferred_order
        )
        distinct_days = np.fmax(distinct_days, candidates[date_order])
    days = day_column.expand_to_rows(distinct_days)
    hours = cast_to_float(groups["hour"])
    is_twelve_hour = match_pattern(groups["meridiem"], ".")
    hours = np.where(is_twelve_hour, hours % 12, hours)
    hours[match_pattern(groups["meridiem"], "[Pp]")] += 12
    seconds = np.nan_to_num(cast_to_float(pc.replace_substring(groups["second"], ",", ".")))
    seconds += 3600 * hours + 60 * cast_to_float(groups["minute"])
    seconds[np.isnan(days) & (day_column.codes >= 0)] = np.nan
    zones = TextColumn.from_arrow(groups["zone"])
    utc_offsets = zones.expand_to_rows(
        np.array([*map(_parse_utc_offset, zones.values.to_pylist())], float)
    )
    return Timestamps(days, seconds, utc_offsets), date_order if candidates else None


def expand_compact_dates(texts: Any) -> Any | None:
    """Insert slashes if the strings are dates such as 27072021, 072721 or 07.2021; otherwise None.

    These sort in another order as numbers than as dates, unlike 20210727. A time may follow.
    """

    def is_nearly_all(mask: NDArray[np.bool_]) -> bool:
        return bool(np.count_nonzero(~mask) <= _MAX_OUTLIER_FRACTION * len(mask))

    if not is_nearly_all(match_pattern(texts, r"^[\d.]{5,14}$")):
        return None
    year, month = r"(?:19|20)\d\d", r"(0[1-9]|1[0-2])"
    time_of_day = r"(?:[01]\d|2[0-3])(?:[0-5]\d){1,2}"
    if is_nearly_all(match_pattern(texts, rf"^{year}{month}({_DAY_OR_MONTH}(\d{{4,6}})?)?$")):
        return None
    if is_nearly_all(match_pattern(texts, rf"^{month}\.{year}$")):
        has_padding = match_pattern(texts, "^0").any()
        return pc.replace_substring(texts, ".", "/") if has_padding else None
    # Restore the leading zero of a day or a month, which is lost if a file is read as numbers.
    padded = pc.replace_substring_regex(texts, r"^(\d{7}|\d{11}|\d{13})$", r"0\1")
    if not is_nearly_all(match_pattern(texts, r"^\d{5}$")):
        padded = pc.replace_substring_regex(padded, r"^(\d{5})$", r"0\1")
    suffix = f"{year}({time_of_day})?"
    if np.count_nonzero(match_pattern(padded, r"^0\d{5}$")) > _MAX_OUTLIER_FRACTION * len(texts):
        suffix = r"\d\d"
    if not is_nearly_all(match_pattern(padded, rf"^{_DAY_OR_MONTH}{{2}}{suffix}$")):
        return None
    expanded = padded
    for pattern, template in _COMPACT_SHAPES.items():
        expanded = pc.replace_substring_regex(expanded, pattern, template)
    candidates = _parse_days_in_each_order(_split_time_of_day(expanded)["day"]).values()
    return expanded if any(is_nearly_all(~np.isnan(days)) for days in candidates) else None


def parse_durations(texts: Any) -> NDArray[np.float64]:
    """The seconds of each ISO 8601, pandas or `timedelta` duration; NaN for other strings."""
    durations = np.full(len(texts), np.nan)
    for pattern in _DURATION_PATTERNS:
        for unit, amounts in extract_groups(texts, pattern).items():
            seconds = cast_to_float(amounts) * _SECONDS_PER_UNIT[unit]
            durations = np.where(np.isnan(seconds), durations, np.nan_to_num(durations) + seconds)
    return durations


def _split_time_of_day(texts: Any) -> dict[str, Any]:
    """The groups of `_TIMESTAMP_PATTERN`. A string without a time of day is all "day"."""
    texts = pc.replace_substring_regex(
        normalize_width(texts), _BASIC_ISO_PATTERN, r"\1-\2-\3T\4:\5:"
    )
    texts = pc.replace_substring_regex(texts, r"(\dT\d\d)(Z?)$", r"\1:00\2")
    groups = extract_groups(texts, _TIMESTAMP_PATTERN)
    days = pc.binary_join_element_wise(groups["day"], groups["year"], pa.scalar("", texts.type))
    return groups | {"day": pc.coalesce(days, texts)}


def _parse_utc_offset(zone: str) -> float:
    """NaN for an abbreviation such as CST, which denotes several offsets."""
    if match := re.search(r"([+-])(\d\d):?(\d\d)?", zone):
        seconds = 3600 * int(match[2]) + 60 * int(match[3] or 0)
        return -seconds if match[1] == "-" else seconds
    return 0 if zone in ("Z", "UTC", "GMT") else np.nan


def _parse_unambiguous_days(texts: Any) -> NDArray[np.float64]:
    """Parse the dates whose year comes first, in full."""
    days = np.full(len(texts), np.nan)
    for pattern, template in _YEAR_FIRST_SHAPES.items():
        normalized = pc.replace_substring_regex(texts, pattern, template)
        days = np.fmax(days, _parse_format(normalized, "%Y/%m/%d", match_pattern(texts, pattern)))
    parsers: dict[str, Callable[[str], Any]] = {
        _EXTENDED_YEAR_PATTERN: np.datetime64,
        _ISO_WEEK_PATTERN: date.fromisoformat,
    }
    for pattern, parse in parsers.items():
        indices = np.flatnonzero(match_pattern(texts, pattern))
        for index, text in zip(indices, texts.take(indices).to_pylist(), strict=True):
            with suppress(ValueError):
                days[index] = _split_timestamp(parse(text))[0]
    return days


def _parse_days_in_each_order(texts: Any) -> dict[DateOrder, NDArray[np.float64]]:
    """Parse dates such as 03/04/2021 in each order. The result is empty if there are none."""
    has_full_year = match_pattern(texts, _YEAR_LAST_PATTERN)
    has_short_year = match_pattern(texts, _SHORT_YEAR_PATTERN)
    if not (has_full_year | has_short_year).any():
        return {}
    normalized = pc.replace_substring_regex(texts, r"[/.-]\s?", "/")
    candidates = {}
    for order in DATE_ORDERS:
        short_format = "/".join(f"%{field}" for field in order)
        candidates[order] = np.fmax(
            _parse_format(normalized, short_format, has_short_year),
            _parse_format(normalized, short_format.replace("y", "Y"), has_full_year),
        )
    return candidates


def _parse_format(texts: Any, date_format: str, mask: NDArray[np.bool_]) -> NDArray[np.float64]:
    parsed = pc.strptime(pc.if_else(mask, texts, None), date_format, "s", error_is_null=True)
    return np.asarray(np.array(parsed.cast(pa.int64()), float) / SECONDS_PER_DAY)


def _infer_date_order(
    name: str,
    texts: Any,
    candidates: dict[DateOrder, NDArray[np.float64]],
    preferred_order: DateOrder | None,
) -> DateOrder:
    """The order that parses every valid date. Raise if there is none, or two that disagree."""
    is_valid = {order: ~np.isnan(days) for order, days in candidates.items()}
    is_date = np.any([*is_valid.values()], axis=0)
    if (
        preferred_order
        and is_valid[preferred_order].sum() >= _MIN_PREFERRED_ORDER_FRACTION * is_date.sum()
    ):
        return preferred_order
    valid_orders = [order for order in DATE_ORDERS if is_valid[order].sum() == is_date.sum()]
    # A two-digit year comes first only in the style of ISO 8601, or if no other order is valid.
    if len(valid_orders) > 1 and "ymd" in valid_orders and not match_pattern(texts, "-").any():
        valid_orders.remove("ymd")
    days = np.array([candidates[order] for order in valid_orders or DATE_ORDERS[:2]])
    is_ambiguous = is_date & (days != days[0]).any(axis=0)
    if valid_orders and not is_ambiguous.any():
        return valid_orders[0]
    choices = " or ".join(
        format_parameter("date_order", order) for order in valid_orders or DATE_ORDERS[:2]
    )
    raise AmbiguousValueError(
        f"column {name!r} contains {texts[int(is_ambiguous.argmax())].as_py()!r}, and its values "
        f"do not determine the order of day and month. Pass {choices}."
    )
