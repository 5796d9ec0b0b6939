"""Type predicates, conversion and ordering for the values of node properties."""

import sys
from collections.abc import Hashable, Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np


def is_missing(value: object) -> bool:
    """Whether `value` is None, NaN, NaT, pandas' NA, masked or the empty string."""
    if isinstance(value, str):
        return not value
    if isinstance(value, float | np.floating | Decimal | np.datetime64):
        return bool(value != value)
    if value is None or value is np.ma.masked:
        return True
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def to_list(values: Any) -> list[Any]:
    """The items of an array or a collection, as Python values where those are exact.

    NumPy's `tolist` turns a time that is finer than a microsecond into an integer.
    """
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        items = zip(values.tolist(), values, strict=True)
        return [scalar if isinstance(item, int) else item for item, scalar in items]
    return values.tolist() if hasattr(values, "tolist") else list(values)


def sort_mixed_values(values: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """Sort numbers, then strings, then other values, so that tie-breaking is deterministic."""

    def get_sort_key(value: Any) -> tuple[int, Any]:
        if isinstance(value, Real):
            return 0, value
        if isinstance(value, str):
            return 1, value
        # The default repr contains a memory address, so such values keep their input order.
        has_custom_repr = repr(value) != object.__repr__(value)
        return 2, (type(value).__name__, repr(value) if has_custom_repr else "")

    return tuple(sorted(values, key=get_sort_key))


def is_integer(value: object, min_value: int) -> bool:
    """Whether `value` is an integer of at least `min_value`, and not a boolean."""
    return (
        isinstance(value, int | np.integer)
        and not isinstance(value, bool)
        and bool(value >= min_value)
    )


def is_dataframe(value: object) -> bool:
    """Whether `value` is a pandas `DataFrame`. This does not import pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)
