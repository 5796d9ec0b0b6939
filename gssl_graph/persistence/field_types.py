"""The types that a schema is written in. Each converts between objects and plain archive values.

`decode_value` raises `ValueError` for a stored value that does not have the declared type.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import isfinite
from typing import Any, Protocol

from gssl_graph.persistence.archive import Record


class FieldType(Protocol):
    def encode_value(self, value: Any) -> Any: ...

    def decode_value(self, stored: Any) -> Any: ...


@dataclass(frozen=True)
class PlainType:
    """A value that the archive stores without conversion."""

    description: str
    is_valid: Callable[[Any], bool]

    def encode_value(self, value: Any) -> Any:
        return value

    def decode_value(self, stored: Any) -> Any:
        if not self.is_valid(stored):
            raise ValueError(f"expected {self.description}; got {stored!r:.40}")
        return stored


def build_choice_type(*choices: str) -> PlainType:
    return PlainType(f"one of {', '.join(choices)}", lambda value: value in choices)


ANY = PlainType("any value", lambda _: True)
"""For the user's own values, such as node ids, and for arrays, which `validation` checks."""
STRING = PlainType("a string", lambda value: isinstance(value, str))
BOOLEAN = PlainType("a boolean", lambda value: isinstance(value, bool))
COUNT = PlainType("an integer of at least 0", lambda value: isinstance(value, int) and value >= 0)
NUMBER = PlainType("a number", lambda value: isinstance(value, int | float))
FINITE_NUMBER = PlainType(
    "a finite number", lambda value: isinstance(value, int | float) and isfinite(value)
)


@dataclass(frozen=True)
class OptionalType:
    value_type: FieldType

    def encode_value(self, value: Any) -> Any:
        return None if value is None else self.value_type.encode_value(value)

    def decode_value(self, stored: Any) -> Any:
        return None if stored is None else self.value_type.decode_value(stored)


@dataclass(frozen=True)
class TupleType:
    item_type: FieldType

    def encode_value(self, value: Any) -> Any:
        return tuple(map(self.item_type.encode_value, value))

    def decode_value(self, stored: Any) -> Any:
        if not isinstance(stored, tuple):
            raise ValueError(f"expected a tuple; got {stored!r:.40}")
        return tuple(map(self.item_type.decode_value, stored))


@dataclass(frozen=True)
class MappingType:
    """The keys are stored without conversion."""

    value_type: FieldType

    def encode_value(self, value: Any) -> Any:
        return {key: self.value_type.encode_value(item) for key, item in value.items()}

    def decode_value(self, stored: Any) -> Any:
        return {key: self.value_type.decode_value(item) for key, item in stored.items()}


@dataclass(frozen=True)
class RecordType:
    """Maps the stable ids of a record and its fields to a class and its attributes."""

    record_id: str
    python_class: type
    fields: Mapping[str, tuple[str, FieldType]]
    """By field id: the attribute, which is also a keyword of the constructor, and its type."""

    def encode_value(self, value: Any) -> Record:
        fields = {
            field_id: field_type.encode_value(getattr(value, attribute))
            for field_id, (attribute, field_type) in self.fields.items()
        }
        return Record(self.record_id, fields)

    def decode_value(self, stored: Any) -> Any:
        stored_fields, arguments = get_record_fields(stored, self.record_id), {}
        for field_id, (attribute, field_type) in self.fields.items():
            try:
                arguments[attribute] = field_type.decode_value(stored_fields[field_id])
            except ValueError as error:
                raise ValueError(f"{self.record_id}.{field_id}: {error}") from None
        return self.python_class(**arguments)


class UnionType:
    """One of several record types, selected by the value's class or by the stored record id."""

    def __init__(self, *record_types: RecordType) -> None:
        self.record_types = record_types
        self._type_by_class = {member.python_class: member for member in record_types}
        self._type_by_id = {member.record_id: member for member in record_types}

    def encode_value(self, value: Any) -> Record:
        return self._type_by_class[type(value)].encode_value(value)

    def decode_value(self, stored: Any) -> Any:
        if not isinstance(stored, Record) or stored.record_id not in self._type_by_id:
            raise ValueError(f"expected one of {', '.join(self._type_by_id)}; got {stored!r:.40}")
        return self._type_by_id[stored.record_id].decode_value(stored)


def get_record_fields(stored: Any, record_id: str) -> Mapping[str, Any]:
    """Raise `ValueError` unless `stored` is a record with the id `record_id`."""
    if not isinstance(stored, Record) or stored.record_id != record_id:
        raise ValueError(f"expected a record with the id {record_id!r}; got {stored!r:.40}")
    return stored.fields
