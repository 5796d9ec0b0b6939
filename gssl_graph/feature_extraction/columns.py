"""A property's values, partitioned by type."""

import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any, Self
from uuid import UUID

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.errors import InputError
from gssl_graph.feature_extraction.dates import DAYS_PER_MONTH, SECONDS_PER_DAY, Timestamps
from gssl_graph.feature_extraction.text_column import TextColumn, to_arrow_strings
from gssl_graph.utils.values import is_missing

LIST_TYPES = list, tuple, set, frozenset, np.ndarray
_PYTHON_TYPES: dict[str, Any] = {
    "texts": str | Enum | UUID,
    "numbers": Real | Decimal | np.bool_,
    "timestamps": date | time | np.datetime64,
    "lists": LIST_TYPES,
}
_NORMALIZED_TYPES = {str, int, bool, list, type(None)}


@dataclass
class TypedColumn:
    """Each field has an entry per node, or is None. A node's value is in at most one field."""

    name: str
    nodes: Sequence[Hashable]
    """For error messages."""
    texts: TextColumn | None = None
    numbers: NDArray[np.float64] | None = None
    is_boolean: bool = False
    """Whether `numbers` came from booleans alone."""
    timestamps: Timestamps | None = None
    lists: Any = None
    """A list or None per node, or a matrix with a row per node."""
    numbers_by_unit: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    """Amounts in several currencies or units, which are not comparable with each other."""

    @classmethod
    def from_values(
        cls, name: str, nodes: Sequence[Hashable], values: Any, missing: Sequence[str] | None = None
    ) -> Self:
        """`values` is a sequence, a NumPy array or an Arrow array of strings."""
        column = cls(name, nodes)
        dtype_kind = values.dtype.kind if isinstance(values, np.ndarray) else "O"
        if np.ma.isMaskedArray(values):
            return cls.from_values(name, nodes, values.tolist(), missing)
        if hasattr(values, "to_pylist"):
            if "string" not in str(values.type) or values.type.num_fields:
                return cls.from_values(name, nodes, values.to_pylist(), missing)
            column.texts = TextColumn.from_arrow(values, missing)
        elif dtype_kind in "biuf" and values.ndim > 1:
            column.lists = values
        elif dtype_kind in "biuf":
            column.numbers, column.is_boolean = values.astype(float), dtype_kind == "b"
        elif dtype_kind == "M":
            column.timestamps = Timestamps.from_datetime64(values)
        else:
            column._partition_objects(list(values), missing)
        return column

    @property
    def has_value(self) -> NDArray[np.bool_]:
        """The mask of the nodes that have a value."""
        is_present = np.zeros(len(self.nodes), bool)
        if self.texts is not None:
            is_present |= self.texts.codes >= 0
        for numbers in (self.numbers, *self.numbers_by_unit.values()):
            if numbers is not None:
                is_present |= ~np.isnan(numbers)
        if self.timestamps is not None:
            is_present |= self.timestamps.has_value
        if self.lists is not None:
            is_present |= [entries is not None and len(entries) > 0 for entries in self.lists]
        return is_present

    def add_numbers(self, numbers: NDArray[np.float64], is_boolean: bool = False) -> None:
        self.is_boolean = is_boolean and (self.numbers is None or self.is_boolean)
        self.numbers = numbers if self.numbers is None else np.fmax(self.numbers, numbers)

    def add_lists(self, lists: Sequence[Any]) -> None:
        if self.lists is not None:
            lists = [
                new_list if old_list is None else old_list
                for old_list, new_list in zip(self.lists, lists, strict=True)
            ]
        self.lists = list(lists)

    def _partition_objects(self, values: list[Any], missing: Sequence[str] | None) -> None:
        value_types = set(map(type, values))
        if not (value_types <= _NORMALIZED_TYPES or value_types <= {float, int, type(None)}):
            values = list(map(normalize_value, values))
            value_types = set(map(type, values))
        value_types.discard(type(None))
        field_names = {
            value_type: self._get_field_name(values, value_type) for value_type in value_types
        }
        for field_name in set(field_names.values()):
            selected = values
            if len(set(field_names.values())) > 1:
                selected = [
                    value if field_names.get(type(value)) == field_name else None
                    for value in values
                ]
            match field_name:
                case "texts":
                    self.texts = TextColumn.from_arrow(to_arrow_strings(selected), missing)
                case "numbers":
                    is_boolean = set(map(type, selected)) <= {bool, np.bool_, type(None)}
                    self.add_numbers(self._convert_to_floats(selected), is_boolean)
                case "timestamps":
                    self.timestamps = Timestamps.from_objects(selected)
                case "lists":
                    self.lists = selected

    def _get_field_name(self, values: list[Any], value_type: type) -> str:
        for field_name, python_types in _PYTHON_TYPES.items():
            if issubclass(value_type, python_types):
                return field_name
        node = self.nodes[list(map(type, values)).index(value_type)]
        raise InputError(
            f"node {node!r} has a {value_type.__name__} in {self.name!r}; expected text, "
            "numbers, booleans, dates, or lists of those."
        )

    def _convert_to_floats(self, values: list[Any]) -> NDArray[np.float64]:
        try:
            return np.array(values, float)
        except OverflowError:
            is_too_large = [abs(value or 0) > sys.float_info.max for value in values]
            node = self.nodes[is_too_large.index(True)]
            raise InputError(
                f"node {node!r} has a number in {self.name!r} that is too large."
            ) from None


def normalize_value(value: Any) -> Any:
    """Convert a type of Neo4j, pandas, NumPy or SciPy to one of `_PYTHON_TYPES`, or to None."""
    if hasattr(value, "to_native"):  # Neo4j's vectors and temporal types.
        return value.to_native()
    if is_missing(value):
        return None
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, np.timedelta64):
        return float(value.astype("m8[us]") / np.timedelta64(1, "s"))
    if hasattr(value, "months") and hasattr(value, "nanoseconds"):  # Neo4j's Duration.
        return SECONDS_PER_DAY * (DAYS_PER_MONTH * value.months + value.days) + value.seconds
    if hasattr(value, "start_time"):  # pandas' Period.
        return value.start_time
    if hasattr(value, "closed_left"):  # pandas' Interval.
        return str(value)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return normalize_value(value[()])
    return value.toarray().ravel() if sparse.issparse(value) else value


def to_python_values(values: Any) -> list[Any]:
    """A column as a list. Unlike `to_list`, it keeps NumPy scalars and reads chunked arrays."""
    return list(values.to_pylist() if hasattr(values, "to_pylist") else values)


def format_category(value: object) -> str:
    """Format a category or a tag. pandas turns 7 into 7.0 in a column with missing values."""
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)
