"""Type inference for a property's list values: vectors, tags, or repeated numbers and dates."""

import marshal
import re
import zlib
from collections import Counter
from collections.abc import Iterable
from datetime import date
from itertools import chain, islice
from numbers import Real
from typing import Any

import numpy as np

from gssl_graph.errors import InputError
from gssl_graph.feature_extraction.columns import TypedColumn, normalize_value
from gssl_graph.feature_extraction.numbers import NUMBER_PATTERN
from gssl_graph.feature_extraction.text_inference import parse_text_values
from gssl_graph.feature_extraction.types import AmbiguousValueError, FeatureType, ParseOptions
from gssl_graph.utils.parameter_names import format_parameter

_MAX_SAMPLE_COUNT, _SAMPLED_ENTRY_COUNT = 2000, 32
_MARSHAL_VERSION = 2
"""The last version whose output does not depend on object identity."""
# Each node type may have a vector length of its own. A length with fewer vectors is an error.
_MAX_LENGTH_COUNT, _MIN_VECTOR_COUNT, _MIN_VECTOR_FRACTION = 8, 5, 0.1
_MAX_OUTLIER_FRACTION = 0.02
_MAX_MALFORMED_LENGTH_COUNT, _MIN_MODAL_FRACTION = 4, 0.8


def parse_list_entries(column: TypedColumn, options: ParseOptions) -> TypedColumn:
    """Parse the entries of `column.lists` as one flat column, in the order of the nodes."""
    lengths = get_list_lengths(column)
    nodes = np.fromiter(column.nodes, object, len(lengths)).repeat(lengths)
    values = list(
        chain.from_iterable(row_entries for row_entries in column.lists if row_entries is not None)
    )
    entries = TypedColumn.from_values(column.name, nodes.tolist(), values, options.missing)
    parse_text_values(entries, options, FeatureType())
    return entries


def get_list_lengths(column: TypedColumn) -> Any:
    return np.array(
        [0 if row_entries is None else len(row_entries) for row_entries in column.lists]
    )


def infer_list_type(column: TypedColumn, options: ParseOptions, previous: FeatureType) -> str:
    """Return a `FeatureType.list_type`. Numbers stored as text are parsed in place."""
    if isinstance(column.lists, np.ndarray):
        return "vector"
    lists = [
        row_entries for row_entries in column.lists if row_entries is not None and len(row_entries)
    ]
    sample = [
        [*map(normalize_value, islice(row_entries, _SAMPLED_ENTRY_COUNT))]
        for row_entries in _sample_lists(lists)
    ]
    entries = [entry for row_entries in sample for entry in row_entries if entry is not None]
    is_unordered = any(isinstance(row_entries, set | frozenset) for row_entries in lists)
    if not entries:
        return "tags"
    if all(isinstance(entry, date | np.datetime64) for entry in entries):
        return "date"
    if _drop_text_outliers(column, sample):
        return infer_list_type(column, options, previous)
    if any(isinstance(entry, str) for entry in entries):
        try:
            parsed = parse_list_entries(column, options)
        except AmbiguousValueError:
            raise
        except InputError:  # Any hashable value can be a tag.
            return "tags"
        if parsed.texts is None and parsed.timestamps is not None:
            return "date"
        if parsed.texts is not None or parsed.numbers is None or parsed.numbers_by_unit:
            return "tags"
        entries = parsed.numbers[~np.isnan(parsed.numbers)].tolist()
        if _are_integers(entries) and (is_unordered or len(set(map(len, lists))) > 1):
            return "tags"
        rows = np.split(parsed.numbers, np.cumsum(get_list_lengths(column))[:-1])
        column.lists = [row if len(row) else None for row in rows]
        if _are_integers(entries) and all(
            len(set(row_entries)) == len(row_entries) for row_entries in sample
        ):
            return "tags and vector"  # Ids in a list, or a vector from a format without types.
    elif not any(isinstance(entry, Real | np.bool_ | list | np.ndarray) for entry in entries):
        are_decimals = all(hasattr(entry, "as_integer_ratio") for entry in entries)
        return "vector" if are_decimals and not is_unordered else "tags"

    if is_unordered:  # RDF gives a set where a node has several values for one measurement.
        scalar_count = 0 if column.numbers is None else np.count_nonzero(~np.isnan(column.numbers))
        is_measurement = scalar_count > (len(lists) if _are_integers(entries) else 0)
        return "number" if is_measurement else "tags"
    if not _are_integers(entries):
        return "vector"
    if previous.list_type in ("tags", "vector", "tags and vector"):
        return previous.list_type
    length_counts = _count_lengths(map(len, lists))
    if not _are_integer_vectors(length_counts, sample):
        return "tags"
    has_repeats = any(len(set(row_entries)) < len(row_entries) for row_entries in sample)
    return "vector" if len(length_counts) == 1 or has_repeats else "tags and vector"


def _sample_lists(lists: list[Any]) -> list[Any]:
    """A systematic sample of `lists` in the order of their hashes, and not of their nodes."""
    if len(lists) < _MAX_SAMPLE_COUNT:
        return lists
    order = np.argsort(np.fromiter(map(_hash_list, lists), np.uint32, len(lists)))
    return [lists[index] for index in order[:: 1 + len(lists) // _MAX_SAMPLE_COUNT]]


def _hash_list(entries: Any) -> int:
    """A hash of the entries that inference reads. Unlike `hash`, it is equal in every process."""
    if isinstance(entries, np.ndarray):
        entries = entries[:_SAMPLED_ENTRY_COUNT].tolist()
    elif len(entries) > _SAMPLED_ENTRY_COUNT and isinstance(entries, list | tuple):
        entries = entries[:_SAMPLED_ENTRY_COUNT]
    try:
        return zlib.crc32(marshal.dumps(entries, _MARSHAL_VERSION))
    except ValueError:  # `marshal` is much faster than `str`, but supports only built-in types.
        return zlib.crc32(ascii(sorted(map(str, entries))).encode())


def _count_lengths(lengths: Iterable[int]) -> Counter[int]:
    """Count `lengths`, so that `most_common` lists the longest first among equal counts."""
    return Counter(dict(sorted(Counter(lengths).items(), reverse=True)))


def _drop_text_outliers(column: TypedColumn, sample: list[list[Any]]) -> bool:
    """Treat a few lists such as ["error"] among vectors as missing. Return whether any were."""
    numeric = [
        row_entries
        for row_entries in sample
        if all(isinstance(entry, Real) for entry in row_entries)
    ]
    max_outlier_count = max(1, _MAX_OUTLIER_FRACTION * len(sample))
    if len(numeric) < max(_MIN_VECTOR_COUNT, len(sample) - max_outlier_count):
        return False
    if len(set(map(len, numeric))) > 1 and _are_integers([*chain.from_iterable(numeric)]):
        return False  # Lists of ids, in which a string is a tag too.
    outlier_rows = [
        row
        for row, row_entries in enumerate(column.lists)
        if row_entries is not None
        and len(row_entries)
        and all(map(_is_non_numeric_text, row_entries))
    ]
    for row in outlier_rows:
        column.lists[row] = None
    return bool(outlier_rows)


def _is_non_numeric_text(entry: object) -> bool:
    return isinstance(entry, str) and not re.fullmatch(NUMBER_PATTERN, entry)


def _are_integers(entries: list[Any]) -> bool:
    return all(isinstance(entry, Real) and not entry % 1 for entry in entries)


def _are_integer_vectors(length_counts: Counter[int], sample: list[list[Any]]) -> bool:
    """Tag lists have many consecutive lengths and no repeated entries; vectors have neither."""
    if len(length_counts) == 1:
        return True
    ((modal_length, modal_count),) = length_counts.most_common(1)
    if modal_length == 1 or len(length_counts) > _MAX_LENGTH_COUNT:
        return False
    if length_counts.total() - modal_count <= _MAX_OUTLIER_FRACTION * length_counts.total():
        return True
    length_range = max(length_counts) - min(length_counts) + 1
    repeat_fraction = np.mean([len(set(row_entries)) < len(row_entries) for row_entries in sample])
    return len(length_counts) <= length_range / 2 or (
        len(length_counts) <= 3 and min(length_counts) > 1 and bool(repeat_fraction > 0.1)
    )


def group_vectors_by_length(column: TypedColumn) -> dict[int, list[Any]]:
    """For each vector length, a column with the vectors of that length."""
    lengths = get_list_lengths(column)
    length_counts = _count_lengths(lengths[lengths > 0].tolist())
    ((modal_length, modal_count),) = length_counts.most_common(1)
    min_count = min(_MIN_VECTOR_COUNT, max(_MIN_VECTOR_FRACTION * length_counts.total(), 2))
    rarest_length, rarest_count = length_counts.most_common()[-1]
    if len(length_counts) > 1 and (
        rarest_count < min_count or len(length_counts) > _MAX_LENGTH_COUNT
    ):
        # A few malformed vectors stop a run. With many lengths, `features=True` skips the property.
        has_outliers = modal_length > 1 and (
            len(length_counts) <= _MAX_MALFORMED_LENGTH_COUNT
            or modal_count >= _MIN_MODAL_FRACTION * length_counts.total()
        )
        node = column.nodes[int(np.argmax(lengths == rarest_length))]
        raise (AmbiguousValueError if has_outliers else InputError)(
            f"node {node!r} has {rarest_length:,} numbers in {column.name!r}, and {modal_count:,} "
            f"other nodes have {modal_length:,}. Use one length, or pass "
            f"{format_parameter('feature_types', {column.name: 'tags'})} if they are not vectors."
        )
    return {
        length: [
            vector if vector_length == length else None
            for vector, vector_length in zip(column.lists, lengths.tolist(), strict=True)
        ]
        for length in sorted(length_counts)
    }
