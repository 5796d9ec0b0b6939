"""Conversion between nested maps and flat node properties, since a property cannot be a map."""

from collections.abc import Mapping
from typing import Any

from gssl_graph import InputError


def flatten_value(name: str, value: object) -> dict[str, Any]:
    """Return the properties that store `value` under `name`. A map's entry `b` becomes `name.b`."""
    if not isinstance(value, Mapping):
        return {name: value}
    properties: dict[str, Any] = {}
    for key, entry in value.items():
        properties |= flatten_value(f"{name}.{key}", entry)
    return properties


def unflatten_properties(properties: Mapping[str, Any]) -> dict[str, Any]:
    """Invert `flatten_value` for one level only, because an entry's key may contain a dot."""
    values: dict[str, Any] = {}
    for name, value in properties.items():
        key, separator, entry_key = name.partition(".")
        if not separator:
            values[key] = value
        elif key in properties:
            raise InputError(
                f"{key} must be either one property or a set of map entries; got both {key!r} and "
                f"{name!r}. Remove one of them."
            )
        else:
            values.setdefault(key, {})[entry_key] = value
    return values
