"""Encoders from parsed values to `FeatureBlock` objects."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
lazy import pyarrow.compute as pc

from gssl_graph.feature_extraction.columns import format_category
from gssl_graph.feature_extraction.dates import Timestamps
from gssl_graph.feature_extraction.features import ABSENCE_TERM, FeatureBlock
from gssl_graph.feature_extraction.text_column import (
    TextColumn,
    count_mean_words,
    match_pattern,
    sample_values,
    to_arrow_strings,
)
from gssl_graph.feature_extraction.text_inference import MAX_CATEGORY_WORDS
from gssl_graph.utils.values import is_missing
lazy from gssl_graph.feature_extraction.text import count_terms

_MAX_NARROW_WIDTH = 32
"""A vector with up to this many entries is encoded as separate numbers."""
_MAX_UNSPLIT_CATEGORY_COUNT = 32
_WEEKDAY_OF_EPOCH = 4


def encode_text(name: str, texts: Any, feature_type: str = "text") -> Iterator[FeatureBlock]:
    """Encode Arrow strings as counts of words, word pairs and character n-grams."""
    return (FeatureBlock(name, feature_type, None, *block) for block in count_terms(texts))


def encode_category(name: str, texts: TextColumn) -> Iterator[FeatureBlock]:
    rows = np.flatnonzero(texts.codes >= 0)
    yield from _encode_terms(name, "category", rows, texts.select_rows(rows), len(texts.codes))
    # Values such as "senior engineer" or "a;b" also have words in common.
    if (
        len(texts.values) > _MAX_UNSPLIT_CATEGORY_COUNT
        and match_pattern(sample_values(texts.values), r"[\s;,|]").any()
    ):
        yield from encode_text(name, texts.to_arrow(), "category")


def encode_tags(name: str, lists: Sequence[Any]) -> Iterator[FeatureBlock]:
    """Encode collections as sets of terms, or as text if their entries are sentences."""
    tags = [
        [] if row is None else [format_category(tag) for tag in row if not is_missing(tag)]
        for row in lists
    ]
    entries = to_arrow_strings(chain.from_iterable(tags))
    if count_mean_words(entries) > MAX_CATEGORY_WORDS:
        return encode_text(name, to_arrow_strings(" ".join(sorted(row)) for row in tags))
    rows = np.repeat(np.arange(len(tags)), list(map(len, tags)))
    return _encode_terms(name, "tags", rows, TextColumn.from_arrow(entries), len(tags))


def encode_timestamps(name: str, timestamps: Timestamps) -> Iterator[FeatureBlock]:
    """Encode the instant as a number, and the local month, weekday and hour as terms."""
    yield from encode_matrix(name, timestamps.utc_seconds[:, None], "date")
    dated_rows = np.flatnonzero(~np.isnan(timestamps.days))
    days = timestamps.days[dated_rows].astype(np.int64)
    months = days.astype("M8[D]").astype("M8[M]").astype(np.int64) % 12
    weekdays = (days + _WEEKDAY_OF_EPOCH - 1) % 7
    # A date that is stored as a timestamp at midnight has no time of day.
    timed_rows = np.flatnonzero(~np.isnan(timestamps.seconds) & (timestamps.seconds > 0).any())
    hours = (timestamps.seconds[timed_rows] // 3600).astype(np.int64) % 24
    terms = [
        *(f"month {month}" for month in range(1, 13)),
        *(f"weekday {weekday}" for weekday in range(1, 8)),
        *(f"hour {hour}" for hour in range(24)),
    ]
    entries = TextColumn(to_arrow_strings(terms), np.r_[months, 12 + weekdays, 12 + 7 + hours])
    rows = np.r_[dated_rows, dated_rows, timed_rows]
    yield from _encode_terms(name, "date", rows, entries, len(timestamps.days))


def encode_absence(name: str, feature_type: str, is_present: NDArray[np.bool_]) -> FeatureBlock:
    counts = sparse.csr_array(~is_present[:, None], dtype=np.float32)
    return FeatureBlock(name, feature_type, None, counts, [ABSENCE_TERM])


def _encode_terms(
    name: str, feature_type: str, rows: NDArray[np.integer], entries: TextColumn, row_count: int
) -> Iterator[FeatureBlock]:
    """An indicator matrix of the terms that occur in at least two rows, and not in all.

    The terms are sorted, so that the columns do not depend on the order of the nodes.
    """
    is_present = entries.codes >= 0
    coordinates = rows[is_present].astype(np.int32), entries.codes[is_present].astype(np.int32)
    counts = sparse.csr_array(
        (np.ones(len(coordinates[0]), np.float32), coordinates), (row_count, len(entries.values))
    )
    counts.data[:] = 1
    row_counts = np.bincount(counts.indices, minlength=len(entries.values))
    term_indices = np.flatnonzero((row_counts > 1) & (row_counts < row_count))
    if len(term_indices):
        term_indices = term_indices[pc.sort_indices(entries.values.take(term_indices))]
        counts = counts[:, term_indices]
        counts.sort_indices()
        yield FeatureBlock(name, feature_type, None, counts, entries.values.take(term_indices))


def encode_matrix(name: str, matrix: Any, feature_type: str = "number") -> Iterator[FeatureBlock]:
    """Encode a dense or sparse matrix. The encoding depends on its values, not its format."""
    row_count, width = matrix.shape
    if width <= _MAX_NARROW_WIDTH:
        for index, column in enumerate(_to_dense(matrix).T):
            values = column[~np.isnan(column)]
            if len(values) and (len(values) < row_count or values.min() < values.max()):
                if width == 1:
                    yield FeatureBlock(name, feature_type, column[:, None])
                else:
                    yield FeatureBlock(f"{name}[{index}]", "vector", column[:, None])
        return
    values = matrix if sparse.issparse(matrix) else np.nan_to_num(matrix)
    is_nonzero = values != 0
    has_values = is_nonzero.sum(axis=1) > 0
    # A measurement, such as an age, is nonzero on most nodes. A word's count is mostly 0, or 1.
    nonzero_counts, one_counts = is_nonzero.sum(axis=0), (values == 1).sum(axis=0)
    is_measurement = (nonzero_counts > has_values.sum() / 2) & (one_counts < nonzero_counts)
    count_columns = np.flatnonzero(~is_measurement)
    if len(count_columns) <= _MAX_NARROW_WIDTH:
        yield FeatureBlock(name, "vector", _to_dense(matrix))
        return
    counts = sparse.csr_array(values)[:, count_columns]
    if counts.nnz:
        max_magnitude = abs(counts.data).max()
        if max_magnitude >= 2**31 or not np.array_equal(counts.data, np.round(counts.data)):
            counts.data /= max_magnitude
        yield FeatureBlock(name, "counts", None, counts.astype(np.float32), count_columns)
    if is_measurement.any():
        measurements = _to_dense(matrix[:, np.flatnonzero(is_measurement)])
        yield from encode_matrix(name, np.where(has_values[:, None], measurements, np.nan))


def _to_dense(matrix: Any) -> Any:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
