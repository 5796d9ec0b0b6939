"""GML tokenizer: the keys and values of a file, with their byte offsets.

No library is sufficient. igraph rejects string ids, keeps only the last value of a repeated key and
rounds large integers. NetworkX rejects parallel edges. Neither preserves comments, which a write
must do.
"""

import re
from codecs import BOM_UTF8
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gssl_files.graphs.records import Indices
from gssl_files.graphs.text import (
    REAL,
    VALUE_TOO_LONG_MESSAGE,
    check_nesting,
    create_offset_error,
    decode_utf8,
    match_pattern,
)
from gssl_files.limits import MAX_VALUE_BYTES, check_size
from gssl_graph import InputError
from gssl_graph.utils import format_name

_KEY = re.compile(r'[^\W\d][^"\x00-\x1f]*')
_UP_TO_COMMENT = re.compile(rb'((?:[^"#]++|"[^"]*+"?)*+)(#[^\r\n]*+)?')
_IS_WORD = bytes(byte not in b' \t\r\n\f\v[]"' for byte in range(256))
_BYTES_PER_TOKEN = 48
_OPEN, _CLOSE, _QUOTE = b'[]"'


class Document:
    """The key-value pairs of a file, in file order. A pair is identified by its index."""

    def __init__(self, data: bytes) -> None:
        decode_utf8(data)
        self.data = data
        # Replace comments and a byte-order mark with spaces, which preserves the byte offsets.
        text = b"   " + data[3:] if data.startswith(BOM_UTF8) else data
        if b"#" in text:
            text = _UP_TO_COMMENT.sub(lambda match: match[1].ljust(len(match[0])), text)
        self.token_offsets = _find_token_offsets(text)
        buffers = [None, pa.py_buffer(self.token_offsets), pa.py_buffer(text)]
        self._padded_tokens = pa.Array.from_buffers(
            pa.large_string(), len(self.token_offsets) - 1, buffers
        )
        """Each token with its trailing whitespace."""
        first_bytes = np.frombuffer(text, np.uint8)[self.token_offsets[:-1]]
        is_close = first_bytes == _CLOSE
        depth_changes = (first_bytes == _OPEN).view(np.int8) - is_close.view(np.int8)
        check_nesting(depth_changes)
        self.token_depths = np.cumsum(depth_changes, dtype=np.int32)
        """The number of open lists after each token."""
        if len(unmatched := np.flatnonzero(self.token_depths < 0)):
            raise create_offset_error(
                data, self.token_offsets[unmatched[0]], "] has no matching [. Remove it."
            )
        if depth_changes.sum():
            raise InputError("a [ is never closed. The file may be truncated; export it again.")
        self.key_tokens = np.flatnonzero(~is_close)[::2].copy()
        """The token index of each pair's key. Its value is the next token."""
        keys = self.get_tokens(self.key_tokens).dictionary_encode()
        self.keys: list[str] = keys.dictionary.to_pylist()
        self.key_codes: NDArray[np.int32] = keys.indices.to_numpy()
        value_bytes = np.append(first_bytes, np.uint8(_CLOSE))[self.key_tokens + 1]
        self.depths = self.token_depths[self.key_tokens]
        self.is_list = value_bytes == _OPEN
        self._check_pairs(value_bytes)

    def match_keys(self, *names: str) -> NDArray[np.bool_]:
        """Return the mask of the pairs whose lowercased key is one of `names`."""
        return np.array([key.lower() in names for key in self.keys], bool)[self.key_codes]

    def get_tokens(self, indices: Indices) -> Any:
        """Return the source text of the tokens at `indices`, as Arrow strings."""
        return pc.ascii_rtrim_whitespace(self._padded_tokens.take(indices))

    def get_values(self, pairs: Indices) -> Any:
        return self.get_tokens(self.key_tokens[pairs] + 1)

    def create_error(self, pair: int | np.integer[Any], message: str) -> InputError:
        return create_offset_error(self.data, self.token_offsets[self.key_tokens[pair]], message)

    def _check_pairs(self, value_bytes: NDArray[np.uint8]) -> None:
        """Check each key and value. `value_bytes` is the first byte of each pair's value."""
        is_invalid_key = np.array([not _KEY.fullmatch(key) for key in self.keys], bool)[
            self.key_codes
        ]
        if len(invalid_pairs := np.flatnonzero(is_invalid_key | (value_bytes == _CLOSE))):
            pair = invalid_pairs[0]
            problem = "is not a valid key" if is_invalid_key[pair] else "has no value"
            raise self.create_error(
                pair,
                f"{format_name(self.keys[self.key_codes[pair]])} {problem}. In GML, a one-word key "
                'is followed by a number, a "text" or a [ list ].',
            )
        # Gephi leaves some words unquoted, but `label New York City` must not parse as two pairs.
        is_word = (
            (value_bytes >= ord("A")) & ~self.is_list & ~self.match_keys("id", "source", "target")
        )
        pairs = np.flatnonzero(is_word[:-1] & (np.diff(self.key_tokens) == 2))
        words = self._padded_tokens.take(self.key_tokens[pairs] + 1)
        if len(unquoted := pairs[~match_pattern(words, rf"(?s){REAL}\s*|.*[\r\n].*")]):
            raise self.create_error(unquoted[0], "a string value has no quotation marks. Quote it.")


def _find_token_offsets(text: bytes) -> NDArray[np.int64]:
    """Return the offset of each word, quoted string and bracket, followed by `len(text)`."""
    codes = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(codes == _QUOTE)
    if len(quotes) % 2:
        advice = "The file is truncated, or an earlier string has one that must be &quot;."
        raise create_offset_error(text, quotes[-1], f"unmatched quotation mark. {advice}")
    is_start = np.frombuffer(text.translate(_IS_WORD), bool).copy()
    is_start[1:] &= ~is_start[:-1]
    is_start |= (codes == _OPEN) | (codes == _CLOSE)
    # The runs between quotation marks are alternately outside and inside a string.
    run_lengths = np.diff(quotes, prepend=0, append=len(codes))
    is_start &= np.repeat(np.arange(len(run_lengths)) % 2 == 0, run_lengths)
    is_start[quotes[::2]] = True
    check_size(int(np.count_nonzero(is_start)) * _BYTES_PER_TOKEN)
    token_offsets = np.flatnonzero(np.append(is_start, True))
    if len(long_tokens := np.flatnonzero(np.diff(token_offsets) > MAX_VALUE_BYTES)):
        raise create_offset_error(text, token_offsets[long_tokens[0]], VALUE_TOO_LONG_MESSAGE)
    return token_offsets
