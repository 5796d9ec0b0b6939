"""Values as `JSON.stringify` serializes those of Neo4j's JavaScript driver."""

from typing import Any

_INTEGER_KEYS = {"low", "high"}


def decode_integer(value: Any) -> Any:
    """Return the 64-bit integer that `{"low": ..., "high": ...}` encodes, or `value` unchanged."""
    if type(value) is dict and value.keys() == _INTEGER_KEYS:
        low, high = value["low"], value["high"]
        if type(low) is int and type(high) is int:
            return (high << 32) + (low & 0xFFFFFFFF)  # Both halves are signed 32-bit integers.
    return value


def decode_property(value: Any) -> Any:
    """Decode integers, and format dates and datetimes as ISO 8601. A property is never a map."""
    if type(value) is list:
        return list(map(decode_property, value))
    value = decode_integer(value)
    if type(value) is not dict:
        return value
    fields = {name: decode_integer(field) for name, field in value.items()}
    if not all(type(fields.get(name)) is int for name in ("year", "month", "day")):
        return fields
    return _format_datetime({name: field for name, field in fields.items() if type(field) is int})


def _format_datetime(fields: dict[str, int]) -> str:
    text = "{year:04}-{month:02}-{day:02}".format_map(fields)
    if fields.keys() >= {"hour", "minute", "second", "nanosecond"}:
        text += "T{hour:02}:{minute:02}:{second:02}.{nanosecond:09}".format_map(fields)
    if (offset := fields.get("timeZoneOffsetSeconds")) is not None:
        hours, minutes = divmod(abs(offset) // 60, 60)
        text += f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"
    return text
