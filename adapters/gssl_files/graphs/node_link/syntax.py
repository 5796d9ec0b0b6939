"""Lossless JSON parsing and serialization, subject to the limits on size and nesting depth."""

import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import simplejson

from gssl_files.graphs.text import VALUE_TOO_LONG_MESSAGE, check_nesting, decode_utf8
from gssl_files.limits import MAX_VALUE_BYTES
from gssl_files.parsed_graph import Loader
from gssl_graph import InputError

Record = dict[str, Any]

_NON_STRUCTURAL_BYTES = bytes(set(range(256)) - set(b'"[]{}'))


class ExactNumber(Decimal):
    """A number with a decimal point or an exponent, which is serialized as its source text."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


def decode_checked_json(data: bytes) -> str:
    """Check the nesting depth and string lengths of the JSON in `data`, and decode it."""
    unescaped = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    structural_bytes = np.frombuffer(unescaped.translate(None, _NON_STRUCTURAL_BYTES), np.uint8)
    is_quote = structural_bytes == ord('"')
    brackets = structural_bytes[~(np.logical_xor.accumulate(is_quote) | is_quote)]
    check_nesting(np.where(np.isin(brackets, list(b"[{")), np.int8(1), np.int8(-1)))
    # A string that exceeds the limit contains at least one of these offsets.
    for start in range(0, len(data), MAX_VALUE_BYTES // 2):
        opening_quote, closing_quote = unescaped.rfind(b'"', 0, start), unescaped.find(b'"', start)
        if (
            closing_quote - opening_quote > MAX_VALUE_BYTES + 1
            and unescaped.count(b'"', 0, start) % 2
        ):
            raise InputError(VALUE_TOO_LONG_MESSAGE)
    return decode_utf8(data).rstrip()


def parse_documents(text: str, exact: bool = False) -> Iterator[Any]:
    """Yield the document, or each document of JSON Lines.

    If `exact`, preserve the source text of numbers and reject duplicate keys.
    """
    hooks: dict[str, Any] = (
        {"parse_float": ExactNumber, "object_pairs_hook": _build_unique_object} if exact else {}
    )
    decoder = simplejson.JSONDecoder(allow_nan=True, **hooks)
    end = 0
    try:
        while end < len(text) or not end:
            document, end = decoder.raw_decode(text, end)
            yield document
    except simplejson.JSONDecodeError as error:
        raise InputError(
            f"the file is not valid JSON at line {error.lineno}, column {error.colno}. Correct the "
            "syntax or, if the file is truncated, export it again."
        ) from None
    except InputError:
        raise
    except ValueError, ArithmeticError:
        raise InputError("a number has too many digits to parse. Write it as a string.") from None


def _build_unique_object(members: list[tuple[str, Any]]) -> Record:
    if len(record := dict(members)) < len(members):
        duplicate = Counter(name for name, _ in members).most_common(1)[0][0]
        raise InputError(
            f"an object has the duplicate key {duplicate!r:.80}. Merge the values, or keep one."
        )
    return record


def format_json(value: Any, indent: str | None = None) -> str:
    return str(simplejson.dumps(value, indent=indent, ensure_ascii=False, allow_nan=True))


def write_documents(documents: list[Any], source: str, output: BinaryIO) -> None:
    """Write `documents` to `output` with the indentation of `source`."""
    indent = re.match(r"\s*[{\[]\r?\n([ \t]+)", source) if len(documents) == 1 else None
    for document in documents:
        text = format_json(document, indent[1] if indent else None)
        output.write(f"{text}\n".encode(errors="backslashreplace"))


def to_id_array(ids: list[str]) -> Any:
    try:
        return pa.array(ids, pa.string())
    except UnicodeEncodeError:
        raise InputError("an id contains an unpaired \\u surrogate. Correct that id.") from None


def create_loaders(records: list[Record], *excluded_names: str) -> dict[str, Loader]:
    names = dict.fromkeys(chain.from_iterable(records))
    return {
        name: partial(_load_column, records, name) for name in names if name not in excluded_names
    }


def _load_column(records: list[Record], name: str) -> list[Any]:
    """Return the value of `name` in each of `records`, with None in place of NaN."""
    return [value if (value := record.get(name)) == value else None for record in records]
