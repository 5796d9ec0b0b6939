"""Text tables: CSV, TSV, and whitespace-delimited columns."""

import mmap
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from gssl_files.limits import (
    MAX_VALUE_BYTES,
    check_value_size,
    create_row_size_error,
    limit_arrow_threads,
)
from gssl_files.numbers import check_decimal_points
from gssl_files.options import Options
from gssl_files.parsed_graph import Loader
from gssl_files.result_tables import has_ranking_columns, is_result_label, unescape_formulas
from gssl_files.table_spec import TableSpec
from gssl_files.tables import quotes
from gssl_files.tables.header_detection import MAX_PREVIEW_ROWS
from gssl_files.tables.layout import WHITESPACE, Layout, detect_layout
from gssl_files.tables.neo4j import BLOOM_SOURCE_COLUMN, split_export, strip_cypher_quotes
from gssl_files.tables.short_rows import is_skippable_row, pad_short_rows
from gssl_files.tables.table import Table
from gssl_files.tables.text_grid import TextGrid, build_table, remove_comment_rows
from gssl_files.tables.whitespace_delimited import parse_lines
from gssl_graph import InputError
from gssl_graph.utils import format_parameter

_NO_SEPARATOR = "\x1f"
"""A control character that text does not contain, so that Arrow reads each line as one cell."""


class _ShortRowError(InputError):
    """A row has fewer cells than the table has columns."""


def read_delimited(path: Path, spec: TableSpec) -> list[Table]:
    try:
        preview = read_preview_lines(path, spec.options)
        layout = detect_layout(preview, spec)
        if layout.data_start >= len(preview) and len(preview) < MAX_PREVIEW_ROWS:  # No data rows.
            _check_quotes(path, layout, spec.options)
            cells = [pa.chunked_array([], pa.string())] * layout.column_count
            tables = [build_table(TextGrid(layout.header, cells), spec)]
        elif layout.separator == WHITESPACE or layout.has_dictionaries:
            line_layout = Layout(_NO_SEPARATOR, layout.data_start, None, 1)
            (lines,) = _parse_csv(path, line_layout, spec.options)
            tables = [parse_lines(lines, layout, spec)]
        else:
            tables = _read_csv_tables(path, layout, spec)
    except UnicodeError as error:
        raise _create_encoding_error(error, spec.options) from None
    return [_apply_konect_header(table, "".join(preview[:1])) for table in tables]


def _create_encoding_error(error: UnicodeError, options: Options) -> InputError:
    detail, example = "", "cp1252"
    if isinstance(error, UnicodeDecodeError):
        context = error.object[max(error.start - 20, 0) : error.start + 20]
        detail = f": it has the byte 0x{error.object[error.start]:02X} in {context!r}"
        example = "utf-16" if b"\0" in context else example
    return InputError(
        f"the text is not {options.encoding or 'UTF-8'}{detail}. Save it as UTF-8 (in Excel: CSV "
        "UTF-8), or, if all the run's tables have the same encoding, pass it, as in "
        f"{format_parameter('encoding', example)}."
    )


def _check_quotes(path: Path, layout: Layout, options: Options) -> bool:
    """Return whether the table has quotes. Raise `InputError` if any is unbalanced."""
    if layout.separator == WHITESPACE or layout.has_dictionaries or options.quote == "":
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if has_quotes := content.find(b'"') >= 0:
            _, text = split_at_header(path, layout, options)
            quotes.check_quotes(text, layout.separator, layout.header_start)
    return has_quotes


def split_at_header(path: Path, layout: Layout, options: Options) -> tuple[str, str]:
    """Return the text that precedes the header, and the text from the header on."""
    with path.open(encoding=options.codec, newline="") as file:
        return "".join(islice(file, layout.header_start)), file.read()


def _read_csv_tables(path: Path, layout: Layout, spec: TableSpec) -> list[Table]:
    options, header = spec.options, layout.header or ()
    has_quotes = _check_quotes(path, layout, options)
    short_row_error = None
    try:
        cells = _parse_csv(path, layout, options)
    except _ShortRowError as error:
        short_row_error = error
        text = pad_short_rows(split_at_header(path, layout, options)[1], layout, options)
        text_layout = replace(layout, data_start=layout.data_start - layout.header_start)
        cells = _parse_csv(text, text_layout, options)
    if has_quotes and options.quote is None:
        quotes.check_multiline_cells(cells, layout.separator)
        cells = strip_cypher_quotes(cells) if header else cells
    if sections := list(split_export(header, cells)):
        export_spec = TableSpec("edge", allow_nodes=True)
        tables = (
            Table.from_columns(names, columns, export_spec, is_untyped=True)
            for names, columns in sections
        )
        return [
            replace(table, is_redundant=BLOOM_SOURCE_COLUMN in header)
            for table in tables
            if table.element_type in (spec.element_type, "node")
        ]
    if _is_padded(layout, cells):
        cells = list(map(_strip_padding, cells))
    label_indices = [index for index, name in enumerate(header) if is_result_label(name, header)]
    if label_indices or has_ranking_columns(header):
        for index in {*label_indices, *spec.candidates[-1].find_id_indices(header)}:
            cells[index] = unescape_formulas(cells[index])
    grid = remove_comment_rows(TextGrid(layout.header, cells), options)
    table = build_table(grid, spec)
    if short_row_error and table.is_headerless and table.element_type == "edge":
        raise short_row_error  # Rows of different lengths may be adjacency lists.
    if table.is_headerless and layout.separator == ",":
        _check_pandas_range_index(grid, spec)
    if table.element_type == "edge" and layout.separator == ";" and not options.decimal:
        loaders = {
            name: partial(_load_semicolon_column, name, load)
            for name, load in table.columns.items()
        }
        table = replace(table, columns=loaders)
    return [table]


def _check_pandas_range_index(grid: TextGrid, spec: TableSpec) -> None:
    """Raise `InputError` if the first row or column is 0, 1, 2..., as pandas writes by default."""
    first_row = grid.get_first_row()
    if _is_counter(first_row):
        advice = spec.format_header_advice(first_row, first_row)
        raise InputError(f"the first row could be column indices. {advice}")
    first_column = grid.cells[0][:MAX_PREVIEW_ROWS].to_pylist()
    if spec.element_type == "edge" and len(first_row) > 2 and _is_counter(first_column):
        names_with_index = ["index", *spec.get_default_names(len(first_row) - 1)]
        raise InputError(
            "the first column could be row indices. If it is, pass "
            f"{format_parameter('edge_columns', names_with_index)}; if it contains ids, "
            f"{format_parameter('edge_columns', spec.get_default_names(len(first_row)))}."
        )


def _is_counter(cells: Sequence[str]) -> bool:
    return all(cell == str(index) for index, cell in enumerate(cells))


def _load_semicolon_column(name: str, load: Loader) -> Any:
    """Load a column and check its points: locales that use semicolons write 1000 as 1.000."""
    if not isinstance(cells := load(), list):
        check_decimal_points(name, cells)
    return cells


def _apply_konect_header(table: Table, first_line: str) -> Table:
    """`% sym` edges are undirected; so are `% bip` edges, whose sides have separate id spaces."""
    match = re.fullmatch(r"% *(sym|bip) +\w+\s*", first_line)
    if not match or table.element_type == "node":
        return table
    id_spaces = ["left", "right"] if match[1] == "bip" else table.id_spaces
    return replace(table, directed=False, id_spaces=id_spaces)


def read_preview_lines(path: Path, options: Options) -> list[str]:
    with path.open(encoding=options.codec, newline="") as file:
        lines = list(islice(iter(partial(file.readline, MAX_VALUE_BYTES), ""), MAX_PREVIEW_ROWS))
    if MAX_VALUE_BYTES in map(len, lines):
        raise create_row_size_error()
    _check_nul_bytes(lines)
    return lines


def _check_nul_bytes(lines: Sequence[str]) -> None:
    for line_number, line in enumerate(lines, 1):
        if "\0" in line:
            advice = "Remove it."
            # ASCII text in UTF-16 is valid UTF-8 in which every second character is NUL.
            if len(line) // 3 <= line.count("\0") and "\0\0" not in line:
                encoding = "utf-16-be" if line[0] == "\0" else "utf-16-le"
                advice = f"If the file is UTF-16, pass {format_parameter('encoding', encoding)}."
            raise InputError(f"line {line_number} contains a NUL byte (0x00). {advice}")


def _parse_csv(source: Path | str, layout: Layout, options: Options) -> list[Any]:
    """Return every column as Arrow strings. `source` is a file, or text that is already decoded."""
    names = [str(index) for index in range(layout.column_count)]
    use_quotes = layout.separator != _NO_SEPARATOR and options.quote != ""
    invalid_cell_counts = []

    def handle_invalid_row(row: Any) -> str:
        if is_skippable_row(row.text, row.actual_columns, options.comment):
            return "skip"
        invalid_cell_counts.append(row.actual_columns)
        return "error"

    read_options = arrow_csv.ReadOptions(
        column_names=names, skip_rows=layout.data_start, block_size=MAX_VALUE_BYTES
    )
    if isinstance(source, Path):
        file = pa.OSFile(str(source))
        # Python decodes this codec, so invalid bytes never reach `handle_invalid_row`.
        read_options.encoding = options.codec
    else:
        file = pa.BufferReader(source.encode())
    parse_options = arrow_csv.ParseOptions(
        delimiter=layout.separator,
        quote_char='"' if use_quotes else False,
        newlines_in_values=use_quotes,
        invalid_row_handler=handle_invalid_row,
    )
    convert_options = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    try:
        with file, limit_arrow_threads():
            columns = arrow_csv.read_csv(file, read_options, parse_options, convert_options).columns
    except pa.ArrowInvalid as error:
        if "straddl" in str(error):  # Arrow's message for a row that spans more than two blocks.
            raise create_row_size_error() from None
        is_short = max(invalid_cell_counts, default=layout.column_count) < layout.column_count
        raise (_ShortRowError if is_short else InputError)(
            f"a row has the wrong number of cells ({str(error)!r:.200}). Give each row a cell per "
            f"column, and quote the cells that contain {layout.separator!r}. If that is not the "
            f"separator, pass {format_parameter('separator')}."
        ) from None
    # Arrow accepts a row that spans two blocks.
    check_value_size(max(pc.max(pc.binary_length(column)).as_py() or 0 for column in columns))
    return list(columns)


def _is_padded(layout: Layout, cells: Sequence[Any]) -> bool:
    """Whether the first row has spaces around its cells, as `source, target` does."""
    row = layout.header or [text for column in cells for text in column[:1].to_pylist()]
    return any(re.search(r"^\s|\s$", cell) for cell in row[:2]) or all(
        cell.startswith(" ") for cell in row[1:]
    )


def _strip_padding(cells: Any) -> Any:
    trimmed = pc.utf8_trim_whitespace(cells)
    # Arrow treats a quote that follows a space as ordinary text.
    is_quoted = pc.match_substring_regex(cells, r'^\s+"')
    if not pc.any(is_quoted).as_py():
        return trimmed
    is_unclosed = pc.and_not(is_quoted, pc.match_substring_regex(trimmed, r'^"[^"]*"$'))
    if len(unclosed_cells := cells.filter(is_unclosed)):
        raise InputError(
            f"a space precedes the opening quote in {unclosed_cells[0].as_py()!r}. Remove it."
        )
    return pc.if_else(is_quoted, pc.utf8_trim(trimmed, '"'), trimmed)
