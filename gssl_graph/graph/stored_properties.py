"""The stored node properties under one prefix, as arrays, from values of any type."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.graph.graph import Column
from gssl_graph.utils.values import is_missing

Mask = NDArray[np.bool_]

_BOOLEAN_TEXTS = {"true": "1", "false": "0"}


class StoredProperties:
    """The columns `<prefix>_<suffix>` whose suffix matches `pattern`. Each loads on first use."""

    def __init__(
        self, columns: Mapping[str, Column], prefix: str, pattern: re.Pattern[str]
    ) -> None:
        start = f"{prefix}_"
        names = (name for name in columns if isinstance(name, str) and name.startswith(start))
        self.prefix = prefix
        self.suffixes = list(filter(pattern.fullmatch, (name[len(start) :] for name in names)))
        self._columns = columns
        self._values: dict[str, NDArray[Any]] = {}
        self._present_masks: dict[str, Mask] = {}

    def get_values(self, suffix: str) -> NDArray[Any]:
        if suffix not in self._values:
            column = self._columns[f"{self.prefix}_{suffix}"]
            if not (isinstance(column, np.ndarray) and column.ndim == 1):
                column = np.fromiter(column, object, len(column))
            self._values[suffix] = column
        return self._values[suffix]

    def get_present(self, suffix: str) -> Mask:
        """The mask of the rows that have a value."""
        if suffix not in self._present_masks:
            self._present_masks[suffix] = _compute_present_mask(self.get_values(suffix))
        return self._present_masks[suffix]

    def select_present(self, suffix: str, rows: Mask) -> Mask:
        """The mask of the `rows` that have a value. The other rows are not inspected."""
        selected = rows.copy()
        selected[rows] = _compute_present_mask(self.get_values(suffix)[rows])
        return selected

    def get_numbers(self, suffix: str, rows: Mask) -> NDArray[np.float64]:
        """The values in `rows`: NaN if missing, and infinity if not a number or a boolean."""
        numbers = np.full(np.count_nonzero(rows), np.nan)
        if suffix in self.suffixes:
            is_present = self.get_present(suffix)
            values = self.get_values(suffix)[rows & is_present]
            try:
                numbers[is_present[rows]] = values
            except TypeError, ValueError, OverflowError:
                numbers[is_present[rows]] = list(map(_parse_number, values))
        return numbers

    def get_classes(self, suffix: str, rows: Mask) -> set[str]:
        """The distinct classes in a column of labels or of label lists, as text."""
        if suffix not in self.suffixes:
            return set()
        values = self.get_values(suffix)[rows]
        with suppress(TypeError):  # Lists are not hashable.
            values = np.fromiter(set(values.tolist()), object)
        return set(iterate_classes(values[_compute_present_mask(values)]))


def iterate_classes(value: object) -> Iterator[str]:
    """Yield each class in a label, a list or a JSON list, as text. 1.0 yields "1" too."""
    if isinstance(value, str) and value.startswith("["):
        yield value
        with suppress(ValueError, RecursionError):
            yield from iterate_classes(json.loads(value))
    elif isinstance(value, list | tuple | set | frozenset | np.ndarray):
        for item in value:
            yield from iterate_classes(item)
    else:
        yield re.sub(r"^(-?\d+)\.0$", r"\1", str(value))


def _compute_present_mask(values: NDArray[Any]) -> Mask:
    if values.dtype != object:
        return np.asarray(values != "" if values.dtype.kind == "U" else values == values)
    if set(map(type, values)) <= {str, float, int, bool, type(None)}:
        is_not_nan = values == values
        return np.asarray(np.not_equal(values, np.array(None)) & is_not_nan & (values != ""))
    return np.fromiter(
        (not (is_missing(value) or (isinstance(value, list) and not value)) for value in values),
        bool,
        len(values),
    )


def _parse_number(value: object) -> float:
    text = str(value).strip().lower().replace(",", ".")
    try:
        return float(_BOOLEAN_TEXTS.get(text, text))
    except ValueError:
        return np.inf
