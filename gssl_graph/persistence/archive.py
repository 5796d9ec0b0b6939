"""Stores plain values and arrays in a zip file of JSON and `.npy` entries, which holds no code.

In the JSON, a scalar is stored as itself, and any other value as a pair `[tag, payload]`.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, BinaryIO, NamedTuple
from uuid import UUID
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.errors import InputError
from gssl_graph.utils.time_values import TIME_DECODERS, encode_time_value
from gssl_graph.utils.values import is_missing, to_list

_MANIFEST_NAME = "run.json"
_NUMERIC_DTYPE_KINDS = "biuf"
_MIN_DICTIONARY_ENCODED_LENGTH = 65
_JSON_SCALAR_TYPES = {str, int, float, type(None)}


@dataclass(frozen=True)
class Record:
    """Values by field id, under a record id. The schema gives the ids their meaning."""

    record_id: str
    fields: Mapping[str, Any]


class _TextFormat(NamedTuple):
    value_type: type
    to_text: Callable[[Any], str]
    from_text: Callable[[str], Any]


# By tag. `datetime` is a subclass of `date`, so it comes first.
_TEXT_FORMATS = {
    "datetime": _TextFormat(datetime, datetime.isoformat, datetime.fromisoformat),
    "date": _TextFormat(date, date.isoformat, date.fromisoformat),
    "time": _TextFormat(time, time.isoformat, time.fromisoformat),
    "timedelta": _TextFormat(
        timedelta,
        lambda duration: str(duration // timedelta.resolution),
        lambda text: int(text) * timedelta.resolution,
    ),
    "Decimal": _TextFormat(Decimal, str, Decimal),
    "UUID": _TextFormat(UUID, str, UUID),
    "bytes": _TextFormat(bytes, bytes.hex, bytes.fromhex),
}
_COLLECTION_TYPES: dict[str, type[Any]] = {
    "list": list,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
}


def write_archive(file: BinaryIO, header: Mapping[str, Any], content: Any) -> None:
    """Write `content` to `file`. `header` holds JSON values, which `read_manifest` returns."""
    with ZipFile(file, "w") as archive:
        manifest = {**header, "content": _encode_value(archive, content)}
        archive.writestr(_MANIFEST_NAME, json.dumps(manifest), ZIP_DEFLATED, compresslevel=1)


def _encode_value(archive: ZipFile, value: Any) -> Any:
    """Return the JSON form of `value`, and write its arrays to `archive`."""
    if hasattr(value, "to_native"):  # A temporal value of the Neo4j driver.
        value = _check_round_trip(value, value.to_native())
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if is_missing(value):
        return None
    if encoded_time := encode_time_value(value):
        tag, arguments = encoded_time
        _check_round_trip(value, TIME_DECODERS[tag](*arguments))
        return encoded_time
    if isinstance(value, Record):
        fields = {key: _encode_value(archive, item) for key, item in value.fields.items()}
        return [value.record_id, fields]
    if isinstance(value, np.ndarray) and value.dtype.kind in _NUMERIC_DTYPE_KINDS:
        return ["array", _write_array(archive, value)]
    if sparse.issparse(value):
        components = value.data, value.indices, value.indptr, value.shape
        return ["csr", [_encode_value(archive, component) for component in components]]
    if isinstance(value, range):
        return ["range", [value.start, value.stop, value.step]]
    if isinstance(value, Mapping):
        keys_and_values = list(value), list(value.values())
        return ["dict", [_encode_value(archive, items) for items in keys_and_values]]
    for tag, text_format in _TEXT_FORMATS.items():
        if isinstance(value, text_format.value_type):
            text = text_format.to_text(value)
            _check_round_trip(value, text_format.from_text(text))
            return [tag, text]
    if isinstance(value, np.ndarray) or hasattr(value, "to_pylist"):
        value = to_list(value)
    for tag, collection_type in _COLLECTION_TYPES.items():
        if isinstance(value, collection_type):
            return _encode_collection(archive, tag, list(value))
    raise InputError(
        f"a value of type {type(value).__name__} cannot be saved as a node id, a class or a "
        "relation; expected a string, a number, a date, or a tuple of those."
    )


def _encode_collection(archive: ZipFile, tag: str, items: list[Any]) -> Any:
    """A long list of repeated strings, such as edge types, is dictionary-encoded."""
    item_types = set(map(type, items))
    is_long_list = tag == "list" and len(items) >= _MIN_DICTIONARY_ENCODED_LENGTH
    if is_long_list and item_types <= {str, type(None)}:
        code_by_item = {item: code for code, item in enumerate(dict.fromkeys(items))}
        if len(code_by_item) < len(items) / 2:
            codes = np.fromiter(map(code_by_item.__getitem__, items), np.int32)
            dictionary = _encode_value(archive, list(code_by_item))
            return ["coded", [dictionary, _encode_value(archive, codes)]]
    if item_types <= _JSON_SCALAR_TYPES:
        return [tag, items]
    return [tag, [_encode_value(archive, item) for item in items]]


def _write_array(archive: ZipFile, array: NDArray[Any]) -> str:
    """Return the name of the new entry."""
    entry_name = f"{len(archive.filelist)}.npy"
    with archive.open(entry_name, "w", force_zip64=True) as entry:
        np.lib.format.write_array(entry, np.ascontiguousarray(array), allow_pickle=False)
    return entry_name


def _check_round_trip[T](value: object, restored: T) -> T:
    """Return `restored`, or raise `InputError` if it is a time that does not equal `value`."""
    if isinstance(restored, date | time | timedelta) and value != restored:
        raise InputError(
            f"{value!r} cannot be saved exactly as a node id, a class or a relation. Convert it to "
            "a string, or to UTC with at most microsecond precision."
        )
    return restored


def read_manifest(archive: ZipFile) -> dict[str, Any]:
    """Return the header, with the encoded content under the key "content"."""
    return dict(json.loads(archive.read(_MANIFEST_NAME)))


def read_content(archive: ZipFile, manifest: Mapping[str, Any]) -> Any:
    """A damaged archive raises a built-in or `zipfile` exception, such as `ValueError`."""
    return _decode_value(archive, manifest["content"])


def _decode_value(archive: ZipFile, encoded: Any) -> Any:
    if not isinstance(encoded, list | dict):
        return encoded
    tag, payload = encoded
    if isinstance(payload, dict):
        return Record(tag, {key: _decode_value(archive, item) for key, item in payload.items()})
    if tag in TIME_DECODERS:
        return TIME_DECODERS[tag](*payload)
    if tag in _TEXT_FORMATS:
        return _TEXT_FORMATS[tag].from_text(payload)
    if tag == "array":
        return _read_array(archive, payload)
    items: list[Any] = [
        item if type(item) is str else _decode_value(archive, item) for item in payload
    ]
    if tag == "csr":
        data, indices, indptr, shape = items
        matrix = sparse.csr_array((data, indices, indptr), shape)
        matrix.check_format(full_check=True)
        return matrix
    if tag == "coded":
        dictionary, codes = items
        return list(map(dictionary.__getitem__, codes.tolist()))
    if tag == "dict":
        keys, values = items
        return dict(zip(keys, values, strict=True))
    if tag == "range":
        return range(*items)
    return _COLLECTION_TYPES[tag](items)


def _read_array(archive: ZipFile, entry_name: str) -> NDArray[Any]:
    with archive.open(entry_name) as entry:
        array = np.lib.format.read_array(entry, allow_pickle=False)
        if entry.read():  # Reading to the end also verifies the checksum.
            raise ValueError(f"{entry_name} holds more data than its header declares")
    if array.dtype.kind not in _NUMERIC_DTYPE_KINDS:
        raise ValueError(f"{entry_name} must have a numeric dtype; got {array.dtype}")
    return array
