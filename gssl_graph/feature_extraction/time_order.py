"""The chronological order of a property's values, for a split by time."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gssl_graph.errors import InputError
from gssl_graph.feature_extraction.columns import format_category, to_python_values
from gssl_graph.feature_extraction.dates import expand_compact_dates
from gssl_graph.feature_extraction.properties import parse_property
from gssl_graph.feature_extraction.text_column import TextColumn, to_arrow_strings
from gssl_graph.feature_extraction.types import FeatureType, ParseOptions
from gssl_graph.graph import RawColumn
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.values import is_missing

_MAX_UTC_OFFSET = 14 * 3600


class TimeKeys(NamedTuple):
    values: NDArray[np.float64]
    """A sort key per node, or NaN if the node has no value."""
    uncertainties: NDArray[np.float64]
    """By how much an unknown time zone can move each key, relative to the known zones."""


def compute_time_keys(
    name: str,
    nodes: Sequence[Hashable],
    raw: RawColumn,
    rows: NDArray[np.intp],
    options: ParseOptions,
) -> TimeKeys:
    """The keys of all nodes. A value at `rows` that has no key raises `InputError`."""
    values = to_python_values(raw.values)
    declared_type = None
    if compact_date := _find_compact_date(values, options):
        if options.date_order is None:
            raise InputError(
                f"{name!r} holds {compact_date!r}, which could be a number or a date, and those "
                f"sort differently. Pass {format_parameter('date_order', 'dmy')} or "
                f"{format_parameter('date_order', 'mdy')}."
            )
        declared_type = "date"
    raw = raw._replace(values=values, is_categorical=False)
    # Zero-padded digits are numbers here, and not codes.
    column, _ = parse_property(name, nodes, raw, options, declared_type, FeatureType("number"))
    uncertainties = np.zeros(len(nodes))
    if column.timestamps is not None:
        keys = column.timestamps.utc_seconds
        has_offset = ~np.isnan(column.timestamps.utc_offsets)
        if has_offset[rows].any():
            uncertainties[~has_offset] = _MAX_UTC_OFFSET
    else:
        keys = np.full(len(nodes), np.nan) if column.numbers is None else column.numbers
    if len(invalid_rows := rows[np.isnan(keys[rows]) & column.has_value[rows]]):
        row = int(invalid_rows[0])
        raise InputError(
            f"{name!r} cannot be put in order: node {nodes[row]!r} has {values[row]!r:.60}. "
            f"{format_parameter('time')} expects only numbers, or only dates such as 2026-01-31."
        )
    return TimeKeys(keys, uncertainties)


def _find_compact_date(values: list[Any], options: ParseOptions) -> str | None:
    """One of `values`, if all are dates such as 27072021."""
    texts = (None if is_missing(value) else format_category(value) for value in values)
    column = TextColumn.from_arrow(to_arrow_strings(texts), options.missing).drop_missing_markers()
    if len(column.values) and expand_compact_dates(column.values) is not None:
        return str(column.values[0])
    return None
