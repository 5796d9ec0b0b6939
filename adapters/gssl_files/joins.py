"""Builds a graph from tables: concatenates edge tables, and joins node tables to any graph."""

import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gssl_files.arrow_utils import (
    concatenate_columns,
    factorize_column,
    is_arrow_array,
    take_values,
    to_python_list,
    to_text,
)
from gssl_files.column_names import find_name, normalize_name
from gssl_files.conversions import check_near_duplicates
from gssl_files.input_files import prefix_errors
from gssl_files.parsed_graph import ConflictingRows, Loader, ParsedGraph
from gssl_files.table_spec import is_bulk_header
from gssl_files.tables.table import Table
from gssl_graph import InputError, thread_count
from gssl_graph.utils import format_parameter, is_missing

_Indices = NDArray[np.int32] | slice
_Segment = tuple[Loader, _Indices]
"""One table's values of a column, and the indices of their nodes or edges in the graph."""

_TOTAL_ROW_ID = re.compile(r"\W*((grand|sub)\W?)?(totals?|sum)\W*(\(.*\)|:.*)?", re.IGNORECASE)
_MAX_FOOTER_ROWS = 3


def qualify_id_spaces(tables: Sequence[Table]) -> Sequence[Table]:
    """Prefix each id with the name of its id space, if any id occurs in two spaces."""
    columns_by_space: dict[str, list[Any]] = {}
    for table in tables:
        for id_space, ids in zip(table.id_spaces, table.ids, strict=True):
            if id_space or is_bulk_header(table.header):  # Other tables have no default id space.
                columns_by_space.setdefault(id_space, []).append(ids)
    if len(columns_by_space) < 2:
        return tables
    all_ids = concatenate_columns(
        concatenate_columns(columns).unique() for columns in columns_by_space.values()
    )
    if pc.count_distinct(all_ids).as_py() == len(all_ids):
        return tables
    return [
        replace(
            table,
            ids=list(map(prefix_id_space, table.id_spaces, table.ids, strict=True)),
            has_integer_ids=False,
        )
        for table in tables
    ]


def prefix_id_space(id_space: str, ids: Any) -> Any:
    return pc.binary_join_element_wise(id_space, ids.cast(pa.string()), ":") if id_space else ids


def concatenate_edge_tables(tables: Sequence[Table]) -> ParsedGraph:
    endpoints = [
        concatenate_columns((table.ids[side] for table in tables), keep_type=True)
        for side in (0, 1)
    ]
    ids, (sources, targets) = _factorize_in_parallel(endpoints)
    if any(table.is_untyped for table in tables):
        check_near_duplicates("ids", ids)
    stops = np.cumsum([len(table) for table in tables]).tolist()
    table_rows = [
        (table, slice(stop - len(table), stop)) for table, stop in zip(tables, stops, strict=True)
    ]
    for table, rows in table_rows:
        if table.is_untyped and len(table):
            with prefix_errors(table.file_name):
                _check_total_edge(ids, sources, targets, rows.stop - 1)
    segments_by_name = _group_segments((table.columns, rows) for table, rows in table_rows)
    rectangular_rows = [rows for table, rows in table_rows if table.is_rectangular]
    return ParsedGraph(
        ids,
        sources,
        targets,
        directed=np.concatenate([np.broadcast_to(table.directed, len(table)) for table in tables]),
        columns={},
        edge_columns={
            name: partial(_load_edge_column, segments, stops[-1])
            for name, segments in segments_by_name.items()
        },
        relation=next((table.relation for table in tables if table.relation), None),
        table_slices={
            name: [cast(slice, rows) for _, rows in segments if rows in rectangular_rows]
            for name, segments in segments_by_name.items()
        },
        non_numeric_edge_columns=frozenset[str]().union(
            *(table.non_numeric_columns for table in tables)
        ),
    )


def _check_total_edge(
    ids: Any, sources: NDArray[np.int32], targets: NDArray[np.int32], edge_index: int
) -> None:
    """Raise `InputError` if the edge at `edge_index` is isolated, with a source such as `Total`."""
    source_id = ids[sources[edge_index]].as_py()
    if _TOTAL_ROW_ID.fullmatch(source_id):
        endpoints = [sources[edge_index], targets[edge_index]]
        if np.isin(sources, endpoints).sum() + np.isin(targets, endpoints).sum() == len(endpoints):
            raise _create_total_row_error(source_id)


def join_node_tables(graph: ParsedGraph, tables: Sequence[Table]) -> ParsedGraph:
    """Return `graph` with the columns of `tables`, which replace its columns of the same name.

    The nodes of `tables` come first, in their row order.
    """
    if not tables:
        return graph
    tables = [_resolve_join_keys(table, graph) for table in tables]
    ids, (*table_indices, graph_indices) = _factorize_jointly(
        [*(table.ids[0] for table in tables), graph.ids]
    )
    if any(table.is_untyped for table in tables):
        with prefix_errors(tables[0].file_name if len(tables) == 1 else ""):
            check_near_duplicates("ids", ids)
    is_in_graph = np.zeros(len(ids), bool)
    is_in_graph[graph_indices] = True
    _check_matches(graph, tables, [is_in_graph[indices] for indices in table_indices])
    segments_by_name = _group_segments(
        (table.columns, indices) for table, indices in zip(tables, table_indices, strict=True)
    )
    replaced_names = set(map(normalize_name, segments_by_name))

    def reindex_columns(columns: Mapping[str, Loader]) -> dict[str, Loader]:
        return {
            name: partial(_load_node_column, name, [(load, graph_indices)], ids)
            for name, load in columns.items()
            if normalize_name(name) not in replaced_names
        }

    table_columns = {
        name: partial(_load_node_column, name, segments, ids)
        for name, segments in segments_by_name.items()
    }
    key_names = {
        find_name(name, graph.columns) for table in tables for name in table.id_names if name
    }
    excluded_names = graph.non_feature_columns.union(filter(None, key_names))
    return replace(
        graph,
        ids=ids,
        sources=graph_indices[graph.sources],
        targets=graph_indices[graph.targets],
        columns=reindex_columns(graph.columns) | table_columns,
        non_feature_columns=excluded_names.difference(segments_by_name),
        feature_loaders=reindex_columns(graph.feature_loaders),
        categorical_columns=graph.categorical_columns.union(
            *(table.categorical_columns for table in tables)
        ),
    )


def find_join_keys(table: Table, graph: ParsedGraph) -> Any:
    """Return the node property of `graph` that `table` is keyed by; None if it is keyed by id."""
    id_name = table.id_names[0] if table.id_names else ""
    if not id_name or (name := find_name(id_name, graph.columns)) is None:
        return None
    (table_keys,) = table.ids
    by_id = pc.index_in(table_keys, graph.ids)
    if by_id.null_count < len(table_keys) and normalize_name(name) == "id":
        return None
    node_keys = pa.array(map(to_text, to_python_list(graph.columns[name]())), pa.string())
    by_property = pc.index_in(table_keys, node_keys)
    # A key is used only if its matches include all the matches of the other key.
    if pc.coalesce(by_id, by_property).equals(by_id):
        if pc.coalesce(by_property, by_id).equals(by_id):
            return None
    elif pc.coalesce(by_property, by_id).equals(by_property):
        counts = node_keys.filter(pc.is_in(node_keys, table_keys)).value_counts()
        duplicates = counts.filter(pc.greater(counts.field("counts"), 1)).field("values")
        if len(duplicates):
            raise InputError(
                f"the join key must be unique, but several nodes have the {name} "
                f"{duplicates[0].as_py()!r}. List the nodes by id."
            )
        return node_keys
    raise InputError(
        f"the column {id_name!r} matches both the node ids and the node property {name!r}, with "
        "different results. List the nodes by id, in a column named 'id'."
    )


def _resolve_join_keys(table: Table, graph: ParsedGraph) -> Table:
    """Return `table` with its keys replaced by the ids of `graph`, if it is keyed by a property."""
    with prefix_errors(table.file_name):
        if (node_keys := find_join_keys(table, graph)) is None:
            return table
    (table_keys,) = table.ids
    matched_ids = graph.ids.take(pc.index_in(table_keys, node_keys))
    return replace(table, ids=[pc.coalesce(matched_ids, table_keys)])


def _create_total_row_error(row_id: str) -> InputError:
    return InputError(
        f"the row {row_id!r} is not connected to the graph and appears to be a total. Remove it."
    )


def _check_matches(
    graph: ParsedGraph, tables: Sequence[Table], match_masks: list[NDArray[np.bool_]]
) -> None:
    """Raise `InputError` for an unmatched row that may be a header or a total, or if none matches.

    `match_masks` has, for each table, the mask of the rows whose id is in `graph`.
    """
    for table, is_matched in zip(tables, match_masks, strict=True):
        with prefix_errors(table.file_name):
            if table.header_error and not is_matched[0]:
                raise InputError(table.header_error)
            for row in range(len(table))[-_MAX_FOOTER_ROWS:]:
                row_id = table.ids[0][row].as_py()
                if not is_matched[row] and _TOTAL_ROW_ID.fullmatch(row_id):
                    raise _create_total_row_error(row_id)
    non_empty_tables = [table for table in tables if len(table)]
    if non_empty_tables and len(graph.ids) and not any(mask.any() for mask in match_masks):
        raise _create_join_error(graph, non_empty_tables)


def _create_join_error(graph: ParsedGraph, tables: Sequence[Table]) -> InputError:
    """Name the table that has the ids of `graph` in another column, or else the first table."""
    match_count, table, column = max(
        (
            (_count_matches(load, graph.ids), table, name)
            for table in tables
            for name, load in table.columns.items()
        ),
        key=itemgetter(0),
        default=(0, tables[0], ""),
    )
    if not match_count:
        table = tables[0]
        advice = f"use the same spelling in both, or name the column with {format_parameter('id')}"
    else:
        advice = (
            f"pass {format_parameter('id', column)}: that column has {match_count:,} of the "
            "graph's ids"
        )
        if len(tables) > 1:
            advice += (
                ". Pass only the edge files as the graph, and this file as "
                f"{format_parameter('nodes')}"
            )
    prefix = f"{table.file_name}: " if table.file_name else ""
    return InputError(
        f"{prefix}no id in the node table is in the graph: the table has "
        f"{table.ids[0][:3].to_pylist()}, the graph {graph.ids[:3].to_pylist()}. Ids are compared "
        f"as text, so {advice}."
    )


def _count_matches(load: Loader, ids: Any) -> int:
    """Count the `ids` in a column. Return 0 if at most half of its values are distinct."""
    try:
        values = [value for value in to_python_list(load()) if isinstance(value, str | int)]
    except InputError:
        return 0
    distinct = set(map(str, values))
    return len(distinct.intersection(ids.to_pylist())) if 2 * len(distinct) > len(values) else 0


def _factorize_in_parallel(columns: Sequence[Any]) -> tuple[Any, list[NDArray[np.int32]]]:
    """Like `_factorize_jointly`, with a thread per column. Faster if ids are often repeated."""
    with ThreadPoolExecutor(thread_count()) as pool:
        distinct_ids, codes_by_column = zip(*pool.map(factorize_column, columns), strict=True)
    ids, mappings = _factorize_jointly(distinct_ids)
    # The mapping of the first column is the identity.
    remapped_codes = (
        mapping[codes] for mapping, codes in zip(mappings[1:], codes_by_column[1:], strict=True)
    )
    return ids, [codes_by_column[0], *remapped_codes]


def _factorize_jointly(columns: Sequence[Any]) -> tuple[Any, list[NDArray[np.int32]]]:
    """Return the distinct ids in all `columns`, and each column as indices into those ids."""
    ids, codes = factorize_column(concatenate_columns(columns))
    return ids, np.split(codes, np.cumsum(list(map(len, columns[:-1]))))


def _group_segments(
    tables: Iterable[tuple[Mapping[str, Loader], _Indices]],
) -> dict[str, list[_Segment]]:
    """Return the segments of each column. `Weight` and `weight` in two tables are merged."""
    segments: dict[str, list[_Segment]] = {}
    for columns, indices in tables:
        previous_names = {normalize_name(name): name for name in segments}
        for name, load in columns.items():
            key = name if name in segments else previous_names.get(normalize_name(name), name)
            segments.setdefault(key, []).append((load, indices))
    return segments


def _load_edge_column(segments: list[_Segment], edge_count: int) -> Any:
    arrays = [load() for load, _ in segments]
    if len(arrays[0]) == edge_count:
        return arrays[0]
    is_complete = sum(map(len, arrays)) == edge_count
    if is_complete and all(isinstance(array, np.ndarray) for array in arrays):
        return np.concatenate(arrays)
    values, _, value_indices = _merge_segments(arrays, segments, edge_count)
    return take_values(values, value_indices)


def _load_node_column(name: str, segments: list[_Segment], ids: Any) -> Any:
    """Return a value per node, or `ConflictingRows` if a node has rows with different values."""
    arrays = [load() for load, _ in segments]
    values, nodes, value_indices = _merge_segments(arrays, segments, len(ids))
    if len(repeated_rows := np.flatnonzero(value_indices[nodes] != np.arange(len(nodes)))):
        python_values = to_python_list(values)
        for row in repeated_rows.tolist():
            value, selected = python_values[row], python_values[value_indices[nodes[row]]]
            if not _list_entries(selected):
                value_indices[nodes[row]] = row
            elif _list_entries(value) not in ([], _list_entries(selected)):
                description = (
                    f"node {ids[int(nodes[row])].as_py()!r} is listed twice, with {value!r:.60} "
                    f"and {selected!r:.60} for {name!r}"
                )
                return ConflictingRows(values, nodes, len(ids), description)
    return take_values(values, value_indices)


def _list_entries(value: Any) -> list[Any]:
    """Return `value` as a list, so that "A" and ["A"] compare equal."""
    if isinstance(value, list | np.ndarray):
        return list(value)
    return [] if is_missing(value) else [value]


def _merge_segments(
    arrays: list[Any], segments: list[_Segment], element_count: int
) -> tuple[Any, Any, Any]:
    """Concatenate `arrays`, the loaded `segments` of a column of `element_count` nodes or edges.

    Return the values, the element index of each value, and the index of each element's last
    value, which is -1 if it has none.
    """
    if all(map(is_arrow_array, arrays)):
        values = concatenate_columns(arrays)
    else:
        values = [value for array in arrays for value in to_python_list(array)]
    element_indices = np.concatenate([np.arange(element_count)[rows] for _, rows in segments])
    value_indices = np.full(element_count, -1)
    value_indices[element_indices] = np.arange(len(element_indices))
    return values, element_indices, value_indices
