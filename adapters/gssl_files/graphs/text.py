"""Text handling shared by the formats: numbers, booleans, entities and line-numbered errors."""

import re
from html.entities import name2codepoint
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from gssl_files.limits import MAX_NESTING_DEPTH, MAX_VALUE_BYTES, create_nesting_error
from gssl_graph import InputError, Scalar
from gssl_graph.feature_extraction import NUMBER_PATTERN

BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
INTEGER = r"[+-]?[0-9]{1,640}"  # Python may refuse to convert more digits.
REAL = rf"(?:{NUMBER_PATTERN}|[+-]?(?i:inf|infinity|nan))"
VALUE_TOO_LONG_MESSAGE = (
    f"a value is longer than {MAX_VALUE_BYTES >> 20} MiB. Shorten or remove it."
)

_INTEGER, _REAL = re.compile(INTEGER), re.compile(REAL)
_ENTITY = re.compile(r"&(?:#([0-9]{1,7})|#[xX]([0-9a-fA-F]{1,6})|([0-9A-Za-z]{1,8}));")
_INVALID_XML_CHARACTER = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_CODE_POINT_BY_ENTITY = {**name2codepoint, "apos": ord("'")}


def decode_utf8(data: bytes) -> str:
    try:
        return data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        message = f"the file is not UTF-8 (byte 0x{data[error.start]:02X}). Save it as UTF-8."
        raise create_offset_error(data, error.start, message) from None


def create_line_error(line_number: int, message: str) -> InputError:
    return InputError(f"line {line_number}: {message}")


def create_offset_error(data: bytes, offset: int, message: str) -> InputError:
    return create_line_error(len(data[: offset + 1].splitlines()), message)


def check_nesting(depth_changes: NDArray[Any]) -> None:
    """Enforce the depth limit. `depth_changes` is 1 per opening token and -1 per closing one."""
    if depth_changes.cumsum(dtype=np.int32).max(initial=0) > MAX_NESTING_DEPTH:
        raise create_nesting_error()


def match_pattern(texts: Any, pattern: str) -> NDArray[np.bool_]:
    """Return the mask of the strings in the Arrow array `texts` that fully match `pattern`."""
    return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def parse_number(text: str) -> int | float | None:
    """Parse `text`, or return None if it is not numeric. The class "1" must not become 1.0."""
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _REAL.fullmatch(text) else None


def format_xml_value(value: Scalar) -> str:
    if isinstance(value, str) and _INVALID_XML_CHARACTER.search(value):
        raise InputError(
            f"class {value!r} has a character that is invalid in XML. Rename it, or write a table."
        )
    return value if isinstance(value, str) else str(value).lower()


def unescape_entities(text: str) -> str:
    """Decode entities. Unlike `html.unescape`, preserve `?a&copy=1` and drop no character."""
    return _ENTITY.sub(_decode_entity, text) if "&" in text else text


def _decode_entity(entity: re.Match[str]) -> str:
    decimal, hexadecimal, name = entity.groups()
    if name:
        code_point = _CODE_POINT_BY_ENTITY.get(name, -1)
    else:
        code_point = int(decimal) if decimal else int(hexadecimal, 16)
    is_scalar_value = 0 <= code_point < 0xD800 or 0xE000 <= code_point <= 0x10FFFF
    return chr(code_point) if is_scalar_value else entity[0]
