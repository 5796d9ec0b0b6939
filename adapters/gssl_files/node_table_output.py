"""Adds the columns of a result to an input node table."""

import json
import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from gssl_files.column_names import normalize_name
from gssl_files.id_types import qualify_table
from gssl_files.joins import find_join_keys, prefix_id_space
from gssl_files.options import Options
from gssl_files.origin import to_file_origin
from gssl_files.result_tables import (
    encode_list_columns,
    escape_formulas,
    to_arrow_table,
    write_records,
)
from gssl_files.table_spec import TableSpec
from gssl_files.tables.delimited import read_preview_lines, split_at_header
from gssl_files.tables.layout import WHITESPACE, detect_layout
from gssl_files.tables.quotes import split_raw_rows
from gssl_files.tables.short_rows import is_skippable_row
from gssl_files.tables.table import Table
from gssl_files.tables.typed_formats import PANDAS_INDEX, load_json_lines, load_parquet, read_frame
from gssl_graph import Columns, InputError, LazyColumns, check_write, format_parameter

_NULLABLE_DTYPES = {"_known": "boolean", "_rank": "Int64"}


def add_columns(
    path: Path, table_format: str, table: Table, columns: Columns, output: BinaryIO
) -> None:
    """Write `table`, which was read from `path`, to `output` with the result `columns` appended."""
    _check_id_column(table, columns)
    node_keys, row_nodes = _match_rows(replace(table, file_name=path.name), columns)
    if table.id_spaces[0] or to_file_origin(columns.graph.origin).id_types:
        # Nodes that are not in the table may belong to other id spaces or types.
        new_nodes = np.empty(0, np.intp)
    else:
        output_nodes = np.intersect1d(np.flatnonzero(node_keys.is_valid()), columns.listed())
        new_nodes = np.setdiff1d(output_nodes, row_nodes)
    new_ids = node_keys.take(new_nodes).to_pylist()
    # `results` has a row for each row of `table`, followed by one for each of `new_ids`.
    row_nodes = np.append(row_nodes, new_nodes)
    node_indices = pa.array(row_nodes, mask=row_nodes < 0)
    results = to_arrow_table(columns).drop_columns("id").take(node_indices)
    writers = {
        "parquet": _write_parquet,
        "json_lines": _write_json_lines,
        "delimited": _write_delimited,
    }
    writers[table_format](path, table, new_ids, results, columns, output)


def _write_parquet(
    path: Path, table: Table, new_ids: list[str], results: Any, columns: Columns, output: BinaryIO
) -> None:
    id_name = table.id_names[0] or PANDAS_INDEX
    merged = load_parquet(path)
    merged = merged.drop_columns(list(filter(columns.owns, merged.column_names)))
    if new_ids:
        ids = pa.array(new_ids).cast(merged.schema.field(id_name).type)
        merged = pa.concat_tables([merged, pa.table({id_name: ids})], promote_options="default")
    for name in results.column_names:
        merged = merged.append_column(name, results[name])
    pq.write_table(merged, output)


def _write_json_lines(
    path: Path, table: Table, new_ids: list[str], results: Any, columns: Columns, output: BinaryIO
) -> None:
    id_name = table.id_names[0]
    records = load_json_lines(path)
    records += [{id_name: type(records[0][id_name])(node)} for node in new_ids]
    merged = (
        {name: value for name, value in record.items() if not columns.owns(name)}
        | {name: value for name, value in result.items() if value is not None}
        for record, result in zip(records, results.to_pylist(), strict=True)
    )
    write_records(merged, output)


def _write_delimited(
    path: Path, table: Table, new_ids: list[str], results: Any, columns: Columns, output: BinaryIO
) -> None:
    """Copy the text of `path`, including titles and comments, and append `results` to its rows."""
    options = to_file_origin(columns.graph.origin).options
    layout = detect_layout(read_preview_lines(path, options), TableSpec("node", options))
    separator = layout.separator
    preamble, text = split_at_header(path, layout, options)
    (header, line_break), *rows = split_raw_rows(text, separator, options.quote != "")
    if separator == WHITESPACE or len(header) != len(layout.header or ()):
        raise InputError(
            "adding columns requires a separator other than whitespace, and a header that names "
            f"every column; got {separator!r} and the first row {header!s:.120}. Write to another "
            "file."
        )
    line_break = line_break or "\n"
    id_index = table.header.index(table.id_names[0])
    copied_indices = [index for index, name in enumerate(table.header) if not columns.owns(name)]
    format_cell = partial(_format_cell, options=options, separator=separator)
    results = encode_list_columns(results)
    result_rows = zip(
        *(map(format_cell, escape_formulas(column).to_pylist()) for column in results), strict=True
    )
    results_by_id = defaultdict(list)  # One id may have a row for each of several node types.
    for node, cells in zip([*table.ids[0].to_pylist(), *new_ids], result_rows, strict=True):
        results_by_id[node].append(cells)
    lines = [[*(header[index] for index in copied_indices), *results.column_names]]
    for row, _ in rows:
        if len(row) < len(header) and not is_skippable_row(
            separator.join(row), len(row), options.comment
        ):
            row.extend([""] * (len(header) - len(row)))
        candidates = _iterate_id_candidates(row[id_index]) if len(row) == len(header) else ()
        pending = next(filter(None, map(results_by_id.get, candidates)), None)
        if pending:
            lines.append([*(row[index] for index in copied_indices), *pending.pop(0)])
        else:
            lines.append(row)
    for node in new_ids:
        id_cell = format_cell(escape_formulas(pa.array([node]))[0].as_py())
        input_cells = (id_cell if index == id_index else "" for index in copied_indices)
        lines.append([*input_cells, *results_by_id[node][0]])
    with path.open("rb") as file:
        omit_bom = options.codec == "utf-8-sig" and file.read(len(BOM_UTF8)) != BOM_UTF8
    try:
        text = preamble + "".join(separator.join(line) + line_break for line in lines)
        output.write(text.encode("utf-8" if omit_bom else options.codec))
    except UnicodeError as error:
        raise InputError(f"the file's encoding cannot represent the result ({error}).") from None


def _format_cell(value: object, options: Options, separator: str) -> str:
    if isinstance(value, float) and options.decimal == ",":
        value = repr(value).replace(".", ",")
    if isinstance(value, str):
        if options.quote == "" and separator in value:
            raise InputError(
                f"with {format_parameter('quote', '')}, a cell cannot contain {separator!r}; got "
                f"{value!r}. Write to another file."
            )
        return value if options.quote == "" else '"{}"'.format(value.replace('"', '""'))
    return "" if value is None else json.dumps(value)


def _iterate_id_candidates(cell: str) -> Iterator[str]:
    """Yield the ids that the raw `cell` may have been parsed as, the most literal first."""
    yield cell
    for _ in range(2):  # Neo4j Browser quotes twice.
        cell = re.sub(r'(?s)^\s*"(.*)"\s*$', lambda match: match[1].replace('""', '"'), cell)
        yield from (cell, cell.strip(), cell.removeprefix("'"))


def write_frame(frame: Any, columns: Columns) -> None:
    """Set `columns` on `frame`, a node table whose nodes may differ from the result's."""
    origin = to_file_origin(columns.graph.origin)
    # Prefer the id column that the nodes were read with.
    names = [normalize_name(str(name or "")) for name in (*frame.columns, *frame.index.names)]
    id_names = (name for name in (origin.options.id, *origin.id_names) if name is not None)
    id_name = next((name for name in id_names if normalize_name(name) in names), None)
    table = read_frame(frame, TableSpec("node", Options(id=id_name)))
    _, row_nodes = _match_rows(table, columns)
    if not (row_nodes >= 0).any():
        raise InputError(
            "no id in this table is a node of the result; the table has "
            f"{table.ids[0][:3].to_pylist()}. Write to the node table."
        )
    stored = LazyColumns(filter(columns.owns, frame.columns), lambda name: frame[name].to_numpy())
    _check_id_column(table, columns)
    for name in check_write(columns, table.ids[0].to_pylist() if stored else (), stored).names:
        del frame[name]
    for name, values in columns.for_table().values.items():
        # The index -1 of an unmatched row selects the appended missing value.
        frame[name] = np.append(values, np.array([None], values.dtype))[row_nodes]
        if dtype := _NULLABLE_DTYPES.get(name.removeprefix(columns.prefix)):
            frame[name] = frame[name].astype(dtype)


def _check_id_column(table: Table, columns: Columns) -> None:
    if columns.owns(id_name := table.id_names[0]):
        raise InputError(
            f"writing with prefix {columns.prefix!r} would replace the id column {id_name!r}. "
            f"Choose another {format_parameter('prefix')}."
        )


def _match_rows(table: Table, columns: Columns) -> tuple[Any, Any]:
    """Return each result node's join key in `table`, and each row's node index or -1."""
    origin = to_file_origin(columns.graph.origin)
    (id_space,) = table.id_spaces
    (ids,) = (qualify_table(table, origin.id_types) if origin.id_types else table).ids
    node_keys = pa.array(list(map(str, columns.graph.nodes)), pa.string())
    if (graph := origin.unjoined_graph) and (join_keys := find_join_keys(table, graph)) is not None:
        node_keys = join_keys.take(pc.index_in(node_keys, graph.ids))
    row_nodes = pc.coalesce(
        pc.index_in(prefix_id_space(id_space, ids), node_keys), pc.index_in(ids, node_keys)
    )
    return node_keys, pc.fill_null(row_nodes, -1).to_numpy()
