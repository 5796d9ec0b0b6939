"""The types that a property can have, and the settings that control its parsing."""

from dataclasses import dataclass
from typing import Literal

from gssl_graph.errors import InputError

type DateOrder = Literal["dmy", "mdy", "ymd"]
DATE_ORDERS: tuple[DateOrder, ...] = "dmy", "mdy", "ymd"
DECIMAL_MARKS = ".", ","
DECLARABLE_TYPES = "number", "date", "category", "text", "tags", "vector", "ignore"
"""The values of the setting `feature_types`."""


@dataclass(frozen=True)
class ParseOptions:
    """The user's settings for text values. None means that the setting is inferred."""

    missing: tuple[str, ...] | None = None
    decimal: str | None = None
    date_order: DateOrder | None = None


@dataclass(frozen=True)
class FeatureType:
    """The decisions that type inference made for one property.

    A run stores them, and `update` applies them to the changed graph while they fit its values.
    """

    text_type: str | None = None
    """The type of the text values: number, boolean, date, duration, list, category or text."""
    list_type: str | None = None
    """The type of the list values: vector, tags, number, date, or "tags and vector"."""
    decimal: str | None = None
    date_order: DateOrder | None = None
    is_code: bool = False
    """Whether digit strings, such as 007, are codes and not numbers."""
    encodes_absence: bool = False
    """Whether a missing value is encoded as an indicator feature."""


class AmbiguousValueError(InputError):
    """A property is malformed or is ambiguous, so even `features=True` must not skip it."""
