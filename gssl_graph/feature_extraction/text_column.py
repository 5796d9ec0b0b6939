"""Dictionary-encoded text, so that each distinct value is parsed once."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

# What databases, R, pandas, spreadsheets and people write for a missing value, in lower case.
MISSING_MARKERS = (
    *("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "(null)", "none", "nil", "\\n"),
    *("-", "--", "–", "—", ".", "?", "unknown", "missing", "undefined", "#value!", "#div/0!"),
    *("0000-00-00", "0000-00-00 00:00:00", "00/00/0000", "00.00.0000"),
)
LETTER = "[A-Za-zÀ-ɏЀ-ӿ]"
"""A Latin or Cyrillic letter. Arrow compiles a pattern per call, which `\\pL` makes slow."""
_DEFAULT_SAMPLE_COUNT = 200
_HASHED_BYTE_COUNT = 12
_FNV_PRIME = np.uint64(0x100000001B3)


@dataclass(frozen=True)
class TextColumn:
    values: Any
    """The distinct, trimmed, non-empty strings, as an Arrow array."""
    codes: NDArray[np.integer]
    """For each row, an index into `values`, or -1 if the row has no text."""

    @classmethod
    def from_arrow(cls, cells: Any, missing: Collection[str] | None = None) -> Self:
        cells = pa.chunked_array(getattr(cells, "chunks", [cells]), cells.type)
        trimmed = pc.utf8_trim_whitespace(cells.cast(pa.large_string())).combine_chunks()
        encoded = trimmed.dictionary_encode()
        column = cls(encoded.dictionary, encoded.indices.fill_null(-1).to_numpy())
        return column.select_values(~is_in(column.values, ["", *(missing or ())]))

    def select_values(self, value_mask: NDArray[np.bool_]) -> Self:
        """Keep the `values` in `value_mask`. The other rows have no text."""
        if value_mask.all():
            return self
        new_codes = np.where(value_mask, np.cumsum(value_mask) - 1, -1)
        return type(self)(self.values.filter(value_mask), self.expand_to_rows(new_codes, -1))

    def select_rows(self, rows: NDArray[np.intp]) -> Self:
        return type(self)(self.values, self.codes[rows])

    def drop_missing_markers(self) -> Self:
        is_short = pc.binary_length(self.values).to_numpy() <= max(map(len, MISSING_MARKERS))
        is_marker = is_short.copy()
        is_marker[is_short] = is_in(pc.ascii_lower(self.values.filter(is_short)), MISSING_MARKERS)
        return self.select_values(~is_marker)

    def expand_to_rows(self, per_value: NDArray[Any], fill_value: object = np.nan) -> NDArray[Any]:
        """Map an array with an entry per distinct value to one with an entry per row."""
        return np.take(np.append(per_value, np.array([fill_value], per_value.dtype)), self.codes)

    def to_arrow(self) -> Any:
        return self.values.take(pa.array(self.codes, mask=self.codes < 0))


def to_arrow_strings(values: Iterable[object]) -> Any:
    """Convert each value but None to text. Arrow rejects lone surrogates, so they are replaced."""
    encoded = [None if value is None else str(value).encode(errors="replace") for value in values]
    return pa.array(encoded, pa.large_string())


def sample_values(values: Any, max_count: int = _DEFAULT_SAMPLE_COUNT) -> Any:
    """A systematic sample of the non-empty Arrow strings `values`, independent of their order.

    The strings are ordered by hash and then by value. Only those that share a sampled hash are
    compared by value, because sorting all of them would take longer than parsing them.
    """
    if len(values) < max_count:
        return values
    hashes = _hash_strings(values)
    sorted_hashes = np.sort(hashes)
    ranks = np.arange(0, len(values), 1 + len(values) // max_count)
    sampled_hashes = sorted_hashes[ranks]
    ranks_within_hash = ranks - np.searchsorted(sorted_hashes, sampled_hashes)
    is_candidate = pc.is_in(hashes, pa.array(sampled_hashes))
    candidates = pa.table({"hash": hashes, "value": values}).filter(is_candidate)
    candidates = candidates.sort_by([("hash", "ascending"), ("value", "ascending")])
    indices = np.searchsorted(candidates["hash"].to_numpy(), sampled_hashes) + ranks_within_hash
    return candidates["value"].take(indices).combine_chunks()


def _hash_strings(values: Any) -> NDArray[np.uint64]:
    """An FNV-style hash of each string's length and `_HASHED_BYTE_COUNT` evenly spaced bytes."""
    _, offset_buffer, data_buffer = values.cast(pa.large_string()).buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[values.offset :][: len(values) + 1]
    data = np.frombuffer(data_buffer, np.uint8)
    starts, lengths = offsets[:-1], np.diff(offsets)
    hashes = lengths.astype(np.uint64)
    for index in range(1, _HASHED_BYTE_COUNT + 1):
        hashes *= _FNV_PRIME
        hashes ^= data[starts + (lengths * index - 1) // _HASHED_BYTE_COUNT]
    return hashes


def match_pattern(values: Any, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(values, pattern).fill_null(False), bool)


def count_words(values: Any) -> Any:
    return pc.list_value_length(pc.utf8_split_whitespace(values))


def count_mean_words(values: Any) -> float:
    return pc.mean(count_words(values)).as_py() or 0.0


def normalize_width(values: Any) -> Any:
    """Replace full-width digits and signs, and no-break spaces, with their ASCII forms."""
    is_ascii = pc.all(pc.string_is_ascii(values), min_count=0).as_py()
    return values if is_ascii else pc.utf8_normalize(values, "NFKC")


def is_in(values: Any, choices: Iterable[str]) -> NDArray[np.bool_]:
    return np.asarray(pc.is_in(values, to_arrow_strings(choices)), bool)


def extract_groups(values: Any, pattern: str) -> dict[str, Any]:
    """An Arrow array per named group of `pattern`, with null where a value does not match."""
    groups = pc.extract_regex(values, pattern)
    return dict(zip(groups.type.names, groups.flatten(), strict=True))


def cast_to_float(values: Any) -> NDArray[np.float64]:
    """Cast numeric strings. An empty string or a null becomes NaN."""
    numbers = pc.if_else(pc.equal(values, ""), None, values).cast(pa.float64())
    return np.asarray(numbers, float).copy()  # Arrow's buffer is read-only.
