"""Converts a table of events to a graph: each row is a node, linked to the values in its cells."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, combinations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gssl_files.arrow_utils import concatenate_columns, is_arrow_array, to_python_list, to_text
from gssl_files.column_names import find_name
from gssl_files.conversions import check_near_duplicates
from gssl_files.input_files import prefix_errors
from gssl_files.list_cells import (
    are_lists,
    check_mixed_lists,
    create_separator_error,
    find_link_separator,
    parse_list_column,
    split_entries,
)
from gssl_files.options import Options
from gssl_files.tables.table import Table
from gssl_graph import InputError
from gssl_graph.utils import format_parameter

_RELATION_COLUMN = "link"
_ROW_NAMESPACE = "id"
"""The namespace of a column whose values are the ids of other rows."""


class _LinkColumn(NamedTuple):
    name: str
    namespace: str
    """Equal values within a namespace are one node. Empty if `links` specifies none."""
    row_ids: Any
    values: Any


def create_link_tables(tables: Sequence[Table], options: Options) -> Iterator[Table]:
    """Yield an edge table for each column in `options.links`, with its name as the relation."""
    link_columns = [_load_link_column(link, tables, options) for link in options.links or ()]
    for first, second in combinations(link_columns, 2):
        if not (first.namespace or second.namespace):
            _check_disjoint_values(first, second)
        elif first.namespace == second.namespace and any(table.is_untyped for table in tables):
            check_near_duplicates("ids", pa.concat_arrays([first.values, second.values]).unique())
    for name, namespace, row_ids, values in link_columns:
        if namespace != _ROW_NAMESPACE:
            values = pc.binary_join_element_wise(namespace or name, values, ":")
        columns = {_RELATION_COLUMN: partial(pa.repeat, name, len(row_ids))}
        yield Table("edge", (), [row_ids, values], ["", ""], columns, relation=_RELATION_COLUMN)


def _load_link_column(link: str, tables: Sequence[Table], options: Options) -> _LinkColumn:
    """Load the non-missing values of `link`, which is `COLUMN` or `COLUMN=NAMESPACE`."""
    column, _, namespace = link.partition("=")
    missing_values = pa.array(["", *(options.missing or ())])
    id_chunks, value_chunks = [], []
    for table in tables:
        if table.is_headerless:
            raise InputError(
                "no header names 'id'. Name the column of row ids with "
                f"{format_parameter('id', 'NAME')}."
            )
        if (name := find_name(column, table.columns)) is None:
            raise InputError.from_unknown_name("column", column, list(table.columns))
        with prefix_errors(table.file_name), prefix_errors(f"column {name!r}"):
            row_ids, cells = _explode_lists(table.ids[0], table.columns[name](), options)
        is_present = pc.invert(pc.is_in(cells.fill_null(""), missing_values))
        id_chunks.append(row_ids.filter(is_present))
        value_chunks.append(cells.filter(is_present))
    values = concatenate_columns(value_chunks).combine_chunks()
    if any(table.is_untyped for table in tables):
        check_near_duplicates("ids", values.unique())
    return _LinkColumn(column, namespace, concatenate_columns(id_chunks).combine_chunks(), values)


def _explode_lists(row_ids: Any, cells: Any, options: Options) -> tuple[Any, Any]:
    """Return a row id and an Arrow string for each value in `cells`, some of which may be lists."""
    separator = options.link_separator
    if is_arrow_array(cells) and not separator and not _has_list_characters(cells):
        return row_ids, cells
    missing_values = {"", *(options.missing or ())}
    values = [
        None if isinstance(cell, str) and cell in missing_values else cell
        for cell in to_python_list(cells)
    ]
    values = parse_list_column(values, separator)
    if separator is None:
        texts = {value for value in values if isinstance(value, str)}
        check_mixed_lists(texts, "link_separator")
        if match := find_link_separator(texts):
            likely_separator, example = match
            raise create_separator_error(example, likely_separator, "link_separator")
    entries = [_list_entries(value, separator) for value in values]
    row_indices = np.repeat(np.arange(len(entries)), list(map(len, entries)))
    return row_ids.take(row_indices), pa.array(map(_format_entry, chain(*entries)), pa.string())


def _has_list_characters(cells: Any) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells.unique(), r"^[\[{]|[;|,]")).as_py())


def _list_entries(value: Any, separator: str | None) -> Sequence[Any]:
    if isinstance(value, str):
        return split_entries(value, separator) if separator else [value]
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return to_python_list(value) if isinstance(value, list | tuple | np.ndarray) else [value]


def _format_entry(entry: Any) -> str | None:
    if isinstance(entry, dict | list | tuple | np.ndarray):
        raise InputError(
            f"expected a string, a number or a list of those; got {entry!r:.80}. Extract the field "
            "that identifies the node."
        )
    return to_text(entry)


def check_scalar_endpoints(table: Table, options: Options) -> None:
    """Raise `InputError` for an adjacency list: a row per source, with a list of its targets."""
    if options.link_separator == "" or not table.id_names or not len(table):
        return
    source_has_lists, target_has_lists = (
        str(ids[0].as_py()).startswith("[") and are_lists(ids.unique().to_pylist())
        for ids in table.ids
    )
    if source_has_lists != target_has_lists:
        id_column, list_column = table.id_names if target_has_lists else reversed(table.id_names)
        with prefix_errors(table.file_name):
            raise InputError(
                f"column {list_column!r} must contain single ids; got lists. Pass "
                f"{format_parameter('id', id_column)} and "
                f"{format_parameter('links', [f'{list_column}=id'])} for an edge per entry, or "
                f"{format_parameter('link_separator', '')} if each list is one id."
            )


def _check_disjoint_values(first: _LinkColumn, second: _LinkColumn) -> None:
    """Raise `InputError` if two columns without a namespace have a value in common."""
    common_values = first.values.filter(pc.is_in(first.values, second.values))
    if len(common_values):
        names = (first.name, second.name)
        shared_links = format_parameter("links", [f"{name}=party" for name in names])
        separate_links = format_parameter("links", [f"{name}={name}" for name in names])
        raise InputError(
            f"the value {common_values[0].as_py()!r} is in both {first.name!r} and "
            f"{second.name!r}. Pass {shared_links} if that is one node, or {separate_links} if it "
            "is two."
        )
