"""Converts a grid of text cells, from a text file or a spreadsheet, to a `Table`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gssl_files.column_names import normalize_name
from gssl_files.numbers import is_number
from gssl_files.options import Options
from gssl_files.table_spec import TableSpec
from gssl_files.tables.adjacency_matrix import check_not_matrix
from gssl_files.tables.header_detection import is_comment
from gssl_files.tables.table import Table
from gssl_graph import InputError
from gssl_graph.utils import format_parameter

# A year, a date such as 20240131, or a Unix timestamp in seconds or a finer unit.
_TIME = re.compile(r"\s*((19|20)\d\d([01]\d[0-3]\d)?|\d{9,})(\.\d+)?\s*")
_SAMPLE_SIZE = 1000


@dataclass(frozen=True)
class TextGrid:
    header: Sequence[str] | None
    cells: Sequence[Any]
    """The data rows, as an array of Arrow strings per column."""

    def get_first_row(self) -> list[str]:
        return [column[0].as_py() for column in self.cells]


def build_table(grid: TextGrid, spec: TableSpec) -> Table:
    names = spec.explicit_column_names or spec.inherited_header
    grid = _remove_blank_cells(grid, min_column_count=len(names or ()))
    if grid.header is not None:
        return _build_table_with_header(grid, spec)
    if not grid.cells or not len(grid.cells[0]):
        raise InputError("the file is empty.")
    first_row = grid.get_first_row()
    if names:
        if len(names) != len(first_row):
            raise InputError(
                f"the columns are named {list(names)}, but the rows have {len(first_row)} cells, "
                f"such as {first_row!s:.120}."
            )
        if list(map(normalize_name, first_row)) == list(map(normalize_name, names)):
            raise InputError(
                f"the first row, {first_row!s:.120}, is already a header. Omit "
                f"{format_parameter(f'{spec.element_type}_columns')}, which is for files without "
                "a header."
            )
        return Table.from_columns(names, grid.cells, spec, is_untyped=True)
    # pandas and R write a header whose first name, that of the row names, is empty.
    if not first_row[0] and len(first_row) > 1 and all(first_row[1:]):
        data_cells = [column[1:] for column in grid.cells]
        return _build_table_with_header(TextGrid(first_row, data_cells), spec)
    if spec.explicit_id_names or len(first_row) < 2:
        raise spec.create_missing_id_error(first_row)
    if spec.element_type == "edge":
        return _build_headerless_edge_table(grid, spec)
    return _build_headerless_node_table(grid, spec)


def _build_table_with_header(grid: TextGrid, spec: TableSpec) -> Table:
    header = [name.strip() for name in grid.header or ()]
    table = Table.from_columns(header, grid.cells, spec, is_untyped=True)
    if not all(_is_in_columns(name, table.ids) for name in table.id_names):
        return table
    equals_header = reduce(pc.and_, map(pc.equal, grid.cells, header, strict=False))
    if (row := pc.index(equals_header, True).as_py()) >= 0:
        raise InputError(f"row {row + 1:,} of the data repeats the header. Remove it.")
    # In a graph of words, the first row "from to" may be an edge.
    has_default_names = [name.lower() for name in table.id_names] == spec.id_name_aliases[0]
    is_ambiguous = not has_default_names or any(map(is_number, header))
    if table.element_type == "edge" and is_ambiguous and not spec.explicit_id_names:
        raise InputError(
            f"the header's names are also ids. {spec.format_header_advice(header, table.id_names)}"
        )
    return table


def _build_headerless_edge_table(grid: TextGrid, spec: TableSpec) -> Table:
    """Read the columns as source, target and weight. Raise if the values suggest otherwise."""
    first_row, cells = grid.get_first_row(), grid.cells
    check_not_matrix(cells, spec)
    sample = [column[:_SAMPLE_SIZE].to_pylist() for column in cells]
    weights = [text for text in sample[2] if text.strip()] if len(sample) > 2 else []
    is_data = (
        all(map(is_number, first_row[:2]))
        or any(map(is_number, first_row[2:3]))
        or any(_is_in_columns(text, [column[1:] for column in cells[:2]]) for text in first_row[:2])
    )
    names = _suggest_column_names(sample, spec)
    if not is_data or not all(map(is_number, weights)) or names[1] != "target":
        advice = spec.format_header_advice(first_row, first_row, names)
        raise InputError(
            f"no header names 'source' and 'target'. {advice} If the rows are events to label, "
            "such as payments, name the columns of their related entities: "
            f"{format_parameter('links', ['NAME'])}."
        )
    if weights and all(map(_TIME.fullmatch, weights)):
        names_with_time = [*names[:2], "time", *names[3:]]
        raise InputError(
            f"the third column, with values such as {weights[0]}, could contain times or weights. "
            f"Pass {format_parameter('edge_columns', names_with_time)} or "
            f"{format_parameter('edge_columns', names)}."
        )
    table = Table.from_columns(spec.get_default_names(len(cells)), cells, spec, is_untyped=True)
    return replace(table, is_headerless=True)


def _suggest_column_names(columns: list[list[str]], spec: TableSpec) -> list[str]:
    """Return likely names. A relation column has few distinct values, none of which is a source."""
    names = spec.get_default_names(len(columns))
    if len(columns) < 3 or not any(map(str.strip, columns[2])):
        return names
    sources, second, third = map(set, columns[:3])
    is_relation_second = (bool(second & sources), len(second)) <= (
        bool(third & sources),
        len(third),
    )
    if not all(map(is_number, filter(str.strip, columns[2][1:] or columns[2]))):
        names[1:3] = ["type", "target"] if is_relation_second else ["target", "type"]
    elif is_relation_second and third & sources and not any(map(is_number, second)):
        names[1:3] = ["type", "target"]
    return names


def _build_headerless_node_table(grid: TextGrid, spec: TableSpec) -> Table:
    first_row, cells = grid.get_first_row(), grid.cells
    table = Table.from_columns(["id", *[""] * (len(cells) - 1)], cells, spec, is_untyped=True)
    if len(cells) == 2:
        table = replace(table, columns={"label": table.columns["column2"], **table.columns})
    header_error = None
    if not is_number(first_row[0]):
        header_error = f"no header names 'id'. {spec.format_header_advice(first_row, first_row)}"
    return replace(table, is_headerless=True, header_error=header_error)


def _is_in_columns(text: str, columns: Sequence[Any]) -> bool:
    return any(pc.index(column, pa.scalar(text)).as_py() >= 0 for column in columns)


def _remove_blank_cells(grid: TextGrid, min_column_count: int) -> TextGrid:
    """Remove blank rows and, without a header, the blank columns of trailing separators."""
    cells = list(grid.cells)
    while grid.header is None and len(cells) > min_column_count:
        subsets = (cells[-1][:_SAMPLE_SIZE], cells[-1])
        if not all(pc.all(_is_blank(subset)).as_py() for subset in subsets):
            break
        cells.pop()
    if cells and pc.any(_is_blank(cells[0])).as_py():
        has_content = pc.invert(reduce(pc.and_, map(_is_blank, cells)))
        cells = [column.filter(has_content) for column in cells]
    return TextGrid(grid.header, cells)


def _is_blank(cells: Any) -> Any:
    return pc.or_(pc.equal(cells, ""), pc.ascii_is_space(cells))


def remove_comment_rows(grid: TextGrid, options: Options) -> TextGrid:
    """Remove comments with a cell per column. Raise `InputError` if such a row is ambiguous."""
    if not grid.cells or options.comment == "":
        return grid
    first_column = grid.cells[0]
    if options.comment:
        is_data = pc.invert(pc.starts_with(first_column, options.comment))
        return TextGrid(grid.header, [column.filter(is_data) for column in grid.cells])
    for prefix in "#%":
        prefixed_cells = first_column.filter(pc.starts_with(first_column, prefix))
        if not len(prefixed_cells):
            continue
        # `#python` is an id if there is a header, or if the second column has such ids too.
        is_id = grid.header or any(
            pc.any(pc.starts_with(column, prefix)).as_py() for column in grid.cells[1:2]
        )
        for text in prefixed_cells.unique().to_pylist():
            if is_comment(text) or not is_id:
                raise InputError(
                    f"the line that starts with {text!r:.60} could be data or a comment. Pass "
                    f"{format_parameter('comment', prefix)} to skip such lines, or "
                    f"{format_parameter('comment', '')} to keep them."
                )
    return grid
