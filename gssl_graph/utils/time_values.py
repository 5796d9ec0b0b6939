"""NumPy's and pandas' time scalars as JSON, with the nanoseconds that `datetime` cannot hold."""

import sys
from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np

from gssl_graph.utils.extras import import_optional


def encode_time_value(value: Any) -> tuple[str, list[Any]] | None:
    """A key of `TIME_DECODERS` and the decoder's arguments; None for any other type of value."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return "numpy time", _encode_numpy_time(value)
    if (pandas := sys.modules.get("pandas")) is None:
        return None
    if isinstance(value, pandas.Timestamp):
        zone_name = getattr(value.tzinfo, "key", None)
        return "Timestamp", [*_encode_numpy_time(value.asm8), zone_name, value.strftime("%z")]
    if isinstance(value, pandas.Timedelta):
        return "Timedelta", _encode_numpy_time(value.asm8)
    return None


def _encode_numpy_time(value: Any) -> list[Any]:
    return [value.dtype.name, int(value.astype(np.int64))]


def _decode_numpy_time(dtype: str, tick_count: int) -> Any:
    if np.dtype(dtype).kind not in "mM":
        raise ValueError(f"dtype must be datetime64 or timedelta64; got {dtype!r}")
    return np.int64(tick_count).astype(dtype)


def _decode_timestamp(dtype: str, tick_count: int, zone_name: str | None, utc_offset: str) -> Any:
    timestamp = _import_pandas().Timestamp(_decode_numpy_time(dtype, tick_count))
    if not utc_offset:
        return timestamp
    zone = zone_name or datetime.strptime(utc_offset, "%z").tzinfo
    return timestamp.tz_localize("UTC").tz_convert(zone)


def _decode_timedelta(dtype: str, tick_count: int) -> Any:
    return _import_pandas().Timedelta(_decode_numpy_time(dtype, tick_count))


def _import_pandas() -> Any:
    return import_optional("pandas", "pandas", "loading a run that holds pandas' time values")


TIME_DECODERS: dict[str, Callable[..., Any]] = {
    "numpy time": _decode_numpy_time,
    "Timestamp": _decode_timestamp,
    "Timedelta": _decode_timedelta,
}
