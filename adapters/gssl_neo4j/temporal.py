"""Temporal values that the driver cannot represent, such as those outside the years 1 to 9999.

The driver can neither decode nor encode them, so Cypher converts them to and from maps.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from types import NoneType
from typing import Any, Literal
from uuid import UUID

import numpy as np
import pytz  # type: ignore[import-untyped]
from neo4j import Record
from neo4j.exceptions import BrokenRecordError
from neo4j.graph import Node, Path, Relationship
from neo4j.spatial import CartesianPoint, Point, WGS84Point
from neo4j.time import Date, DateTime, Duration, Time
from neo4j.types import UnsupportedType
from neo4j.vector import Vector

# The keys that identify the maps from `build_portable_value` and `build_portable_properties`.
_TEMPORAL_KEY, _PROPERTIES_KEY = "gsslTemporal", "gsslProperties"
_TEMPORAL_TYPES = ("DATE", "LOCAL DATETIME", "ZONED DATETIME")
_ISO_8601 = re.compile(
    r"\+?(?P<date>-?\d+-\d\d-\d\d)"
    r"(?:T(?P<time>\d\d:\d\d(?::\d\d)?)(?:\.(?P<fraction>\d+))?"
    r"(?P<offset>Z|[+-][\d:]+)?(?:\[(?P<zone>.+)\])?)?"
)
_PASSTHROUGH_TYPES = frozenset(
    {NoneType, bool, int, float, str, bytes, bytearray, UUID}
    | {Time, Duration, CartesianPoint, WGS84Point, Vector}
)
_DRIVER_TYPES = (
    *_PASSTHROUGH_TYPES,
    Date,
    DateTime,
    Point,
    Node,
    Relationship,
    Path,
    UnsupportedType,
)
_DATE_UNITS = ("Y", "M", "W", "D")
_SECONDS_PER_DAY = 86_400
_EPOCH_ORDINAL = Date(1970, 1, 1).to_ordinal()
_MAX_SECONDS_IN_MICROSECONDS = 2**63 // 10**6 - 1
_YEAR_ONE_SECONDS = int(np.datetime64("0001-01-01", "s").astype(np.int64))
_DRIVER_YEAR_ZERO = np.datetime64("0000-12-31")
"""The driver decodes this one day without an error, to a value whose year, month and day are 0."""


@dataclass(frozen=True)
class ExtendedZonedDateTime:
    """Keeps the time zone, which `numpy.datetime64` lacks, so that a class is written as read."""

    seconds: int
    """Since the Unix epoch."""
    nanoseconds: int
    zone: str
    """A zone name, or an offset such as "-05:00"."""

    def to_native(self) -> np.datetime64:
        """The instant in UTC. The core calls this method on all of the driver's temporal types."""
        return _make_datetime64(self.seconds, self.nanoseconds)

    def __str__(self) -> str:
        return f"{self.to_native()}Z"


@dataclass(frozen=True)
class TemporalCall:
    """The call of a Cypher function that returns a temporal value."""

    function: Literal["date", "localdatetime", "datetime"]
    argument: str | dict[str, int | str]


def build_portable_value(expression: str) -> str:
    """Cypher for the property value `expression`, in a form that the driver can always decode.

    `decode_record` restores the value.
    """
    list_types = " | ".join(f"LIST<{name}>" for name in _TEMPORAL_TYPES)
    return (
        f"head([stored IN [{expression}] | CASE WHEN stored IS NULL THEN null "
        f"WHEN stored IS :: {' | '.join(_TEMPORAL_TYPES)} "
        f"THEN {{{_TEMPORAL_KEY}: toStringOrNull(stored)}} WHEN stored IS :: {list_types} "
        f"THEN [item IN [] + stored | {{{_TEMPORAL_KEY}: toStringOrNull(item)}}] ELSE stored END])"
    )


def build_portable_properties(variable: str) -> str:
    """Cypher for `properties(variable)`, with `build_portable_value` applied to each value."""
    value = build_portable_value(f"{variable}[propertyName]")
    return f"{{{_PROPERTIES_KEY}: [propertyName IN keys({variable}) | [propertyName, {value}]]}}"


def decode_record(record: Record) -> list[Any]:
    """Return the values of `record`, with the portable forms converted to temporal values.

    Raises `BrokenRecordError` if the driver could not decode a value.
    """
    return _decode_list(record.values())


def _decode_list(values: list[Any]) -> list[Any]:
    if _PASSTHROUGH_TYPES.issuperset(map(type, values)):
        return values
    return [_decode_value(value) for value in values]


def _decode_value(value: Any) -> Any:
    match value:
        case list():
            return _decode_list(value)
        case dict() if value.keys() == {_TEMPORAL_KEY}:
            return _parse_temporal_value(value[_TEMPORAL_KEY])
        case dict() if value.keys() == {_PROPERTIES_KEY}:
            return {name: _decode_value(item) for name, item in value[_PROPERTIES_KEY]}
        case dict():
            return {key: _decode_value(item) for key, item in value.items()}
        case Date(year=0):
            return _DRIVER_YEAR_ZERO
        case DateTime(year=0):
            return _DRIVER_YEAR_ZERO + np.timedelta64(value.time().ticks // 1000, "us")
        case DateTime(year=1, month=1, day=1) if offset := value.utcoffset():
            # East of UTC, the instant may be in year 0, where `hash` and comparisons raise.
            seconds, nanoseconds = divmod(value.time().ticks, 10**9)
            if (seconds := seconds - int(offset.total_seconds())) < 0:
                seconds += _YEAR_ONE_SECONDS
                return ExtendedZonedDateTime(seconds, nanoseconds, str(value.tzinfo))
        case _ if not isinstance(value, _DRIVER_TYPES):
            # Inside a list or a map, the driver may leave a placeholder instead of raising.
            raise BrokenRecordError(f"cannot decode a value; got {type(value).__name__}")
    return value


def _parse_temporal_value(text: str) -> Any:
    """Convert the ISO 8601 `text` to the driver's type if possible, or else to an extended one.

    A value thus has the same type whether or not its query used `build_portable_value`.
    """
    fields = _ISO_8601.fullmatch(text)
    assert fields, text
    if fields["time"] is None:
        day = np.datetime64(fields["date"], "D")
        try:
            return _decode_value(Date.from_ordinal(_EPOCH_ORDINAL + int(day.astype(np.int64))))
        except ValueError, OverflowError:
            return day
    offset_seconds = _parse_offset(fields["offset"])
    local_time = np.datetime64(f"{fields['date']}T{fields['time']}", "s")
    seconds = int(local_time.astype(np.int64)) - offset_seconds
    nanoseconds = int((fields["fraction"] or "").ljust(9, "0"))
    zone = fields["zone"] or fields["offset"]
    try:
        value = _make_driver_datetime(seconds, nanoseconds)
        if zone:
            tzinfo = (
                pytz.timezone(zone) if fields["zone"] else pytz.FixedOffset(offset_seconds // 60)
            )
            value = value.replace(tzinfo=pytz.UTC).as_timezone(tzinfo)
    except ValueError, OverflowError, pytz.UnknownTimeZoneError:
        if zone:
            return ExtendedZonedDateTime(seconds, nanoseconds, zone)
        return _make_datetime64(seconds, nanoseconds)
    return _decode_value(value)


def _parse_offset(text: str | None) -> int:
    """Return the seconds east of UTC for "Z", "+HH:MM" or "+HH:MM:SS"; 0 for None."""
    if text is None or text == "Z":
        return 0
    components = map(int, text[1:].split(":"))
    seconds = sum(count * unit for count, unit in zip(components, (3600, 60, 1), strict=False))
    return -seconds if text.startswith("-") else seconds


def _make_driver_datetime(seconds: int, nanoseconds: int) -> DateTime:
    days, second_of_day = divmod(seconds, _SECONDS_PER_DAY)
    time_of_day = Time.from_ticks(second_of_day * 10**9 + nanoseconds)
    return DateTime.combine(Date.from_ordinal(_EPOCH_ORDINAL + days), time_of_day)


def _make_datetime64(seconds: int, nanoseconds: int) -> np.datetime64:
    """Nanosecond units span only the years 1678 to 2262, so the fraction is in microseconds."""
    if nanoseconds == 0 or abs(seconds) > _MAX_SECONDS_IN_MICROSECONDS:
        return np.datetime64(seconds, "s")
    return np.datetime64(seconds * 10**6 + nanoseconds // 1000, "us")


def convert_zones_to_utc(values: list[Any]) -> list[Any]:
    """Return a column with a `numpy.datetime64` for each `ExtendedZonedDateTime`, in lists too."""

    def convert_value(value: Any) -> Any:
        if isinstance(value, list) and value and get_driver_type(value[0]) is DateTime:
            return [convert_value(item) for item in value]
        return value.to_native() if isinstance(value, ExtendedZonedDateTime) else value

    if {list, ExtendedZonedDateTime}.isdisjoint(map(type, values)):
        return values
    return [convert_value(value) for value in values]


def get_driver_type(value: object) -> type:
    """Return the type that the driver would give `value` if it were within range."""
    if isinstance(value, np.datetime64):
        return Date if np.datetime_data(value.dtype)[0] in _DATE_UNITS else DateTime
    return DateTime if isinstance(value, ExtendedZonedDateTime) else type(value)


def encode_temporal_value(value: Any) -> Any:
    """Return `value`, or a list of values, with a `TemporalCall` for each extended temporal one."""
    if isinstance(value, list):
        return [encode_temporal_value(item) for item in value]
    if isinstance(value, ExtendedZonedDateTime):
        return TemporalCall(
            "datetime",
            {
                "epochSeconds": value.seconds,
                "nanosecond": value.nanoseconds,
                "timezone": value.zone,
            },
        )
    if not isinstance(value, np.datetime64):
        return value
    if get_driver_type(value) is Date:
        return TemporalCall("date", _format_iso_8601(value.astype("M8[D]")))
    whole_seconds = value.astype("M8[s]")
    nanoseconds = (value - whole_seconds) // np.timedelta64(1, "ns")
    return TemporalCall("localdatetime", f"{_format_iso_8601(whole_seconds)}.{nanoseconds:09}")


def _format_iso_8601(value: np.datetime64) -> str:
    """Cypher requires a sign and at least four digits for a year outside 0 to 9999."""
    year = int(value.astype("M8[Y]").astype(np.int64)) + 1970
    _, _, after_year = str(value).removeprefix("-").partition("-")
    return f"{year:+05}-{after_year}"


def has_temporal_call(value: object) -> bool:
    """Whether `value` is a `TemporalCall` or a list that contains one."""
    return TemporalCall in map(type, value if isinstance(value, list) else [value])


def convert_calls_to_maps(value: Any) -> Any:
    """Return `value` as a parameter for `build_call_evaluation`. Lists are converted by item."""
    if isinstance(value, list):
        return [convert_calls_to_maps(item) for item in value]
    if isinstance(value, TemporalCall):
        return {"function": value.function, "argument": value.argument}
    return value


def build_call_evaluation(expression: str) -> str:
    """Cypher for the property value whose `convert_calls_to_maps` form is `expression`."""

    def build_item_evaluation(item: str) -> str:
        branches = " ".join(
            f"WHEN {item}['function'] = '{name}' THEN {name}({item}['argument'])"
            for name in ("date", "localdatetime", "datetime")
        )
        return f"CASE WHEN NOT {item} IS :: MAP NOT NULL THEN {item} {branches} END"

    return (
        f"head([sent IN [{expression}] | CASE WHEN sent IS :: LIST<ANY> NOT NULL "
        f"THEN [item IN [] + sent | {build_item_evaluation('item')}] "
        f"ELSE {build_item_evaluation('sent')} END])"
    )


def build_property_update(variable: str, values: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return a clause that sets the properties `values` on `variable`, and its parameters.

    The clause ends in a SET item, so more items can follow a comma. Extended temporal values must
    have been converted by `encode_temporal_value`.
    """
    clause = f"SET {variable} += $values"
    calls = {
        name: convert_calls_to_maps(value)
        for name, value in values.items()
        if has_temporal_call(value)
    }
    if not calls:
        return clause, {"values": dict(values)}
    evaluation = build_call_evaluation("$calls[propertyName]")
    return (
        f"FOREACH (propertyName IN keys($calls) | SET {variable}[propertyName] = {evaluation}) "
        + clause,
        {"calls": calls, "values": {name: values[name] for name in values if name not in calls}},
    )
