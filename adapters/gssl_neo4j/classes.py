"""Conversion of classes to Neo4j property values."""

from collections import Counter
from collections.abc import Hashable
from datetime import UTC, date, time, timedelta
from typing import Any
from uuid import UUID

import numpy as np
from neo4j.spatial import Point
from neo4j.time import Date, DateTime, Duration, Time

from gssl_graph import Columns, InputError
from gssl_neo4j.temporal import ExtendedZonedDateTime, encode_temporal_value, get_driver_type

_NATIVE_TYPES = (
    *(date, time, timedelta, Date, Time, DateTime, Duration, np.datetime64, ExtendedZonedDateTime),
    *(Point, bytes, UUID),
)


def get_stored_classes(columns: Columns) -> dict[Any, Any]:
    """Map each value of the label column to the class to store. Send it with `encode_class`."""
    labels = columns.class_names()
    if len(labels) < len(columns.classes):
        raise InputError(
            "classes must have distinct string forms, but two of different types, such as a date "
            f"and a string, have the same: {list(columns.classes)!r:.200}. Use one type."
        )
    for label in labels:
        if not _is_storable(label):
            raise InputError(
                f"Neo4j cannot store the class {label!r}; expected a valid Unicode string or a "
                "64-bit integer."
            )
    return {
        label: value if isinstance(value, _NATIVE_TYPES) else label
        for label, value in zip(labels, columns.classes, strict=True)
    }


def encode_class(value: Hashable) -> Any:
    """Return the query parameter that stores the class `value` as it was read."""
    # The driver would send the offset Z as the zone named UTC. The two are unequal in Cypher.
    if isinstance(value, DateTime) and getattr(value.tzinfo, "zone", None) == "UTC":
        return value.replace(tzinfo=UTC)
    return encode_temporal_value(value)


def format_class_keys(classes: list[Any]) -> list[str]:
    """Return a map key for each class: its `str`, or its `repr` on a collision such as 1, "1"."""
    counts = Counter(map(str, classes))
    return [repr(value) if counts[str(value)] > 1 else str(value) for value in classes]


def encode_class_list(classes: list[Any]) -> list[Any]:
    """A list property must be homogeneous, so `classes` of mixed types become strings."""
    has_mixed_types = len(set(map(get_driver_type, classes))) > 1
    return format_class_keys(classes) if has_mixed_types else list(map(encode_class, classes))


def _is_storable(value: Any) -> bool:
    if isinstance(value, str):
        return value.encode(errors="replace").decode() == value
    return not isinstance(value, int) or -(2**63) <= value < 2**63
