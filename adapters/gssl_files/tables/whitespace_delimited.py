"""Whitespace-delimited tables, as SNAP, KONECT, R and NetworkX write them."""

import ast
import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gssl_files.arrow_utils import factorize_column
from gssl_files.options import Options
from gssl_files.parsed_graph import Loader
from gssl_files.table_spec import TableSpec
from gssl_files.tables.layout import WHITESPACE, Layout
from gssl_files.tables.table import Table
from gssl_files.tables.text_grid import TextGrid, build_table, remove_comment_rows
from gssl_graph import InputError
from gssl_graph.utils import format_parameter

_CELL = r'("(?:[^"]|"")*"|\S+)(?:\s+|$)'
_EDGE_LINE = r"^\S+\s+(\"[^\"]*\"|\S+)(\s+[-+.\d]\S*)*$|\{.*\}$"
_LINE_WITH_TRAILING_COMMENT = r"^(\S+\s+[^\"{]*?\S)\s+#\s.*"
_CELL_TERMINATOR = "\x1f"
_MAX_PADDING_FRACTION = 0.9  # Of all cells, after padding the rows to the length of the longest.
_NUMPY_SCALAR = re.compile(r"\bnp\.(?:\w+\(('[^']*'|[^()]*)\)|(True|False)_)")


def parse_lines(lines: Any, layout: Layout, spec: TableSpec) -> Table:
    """Build a table from `lines`, an Arrow string for each line after the header."""
    options = spec.options
    names = layout.header or spec.explicit_column_names or spec.inherited_header
    lines = _select_data_lines(pc.ascii_trim_whitespace(lines), layout, options)
    if layout.has_dictionaries:
        return _parse_dictionary_lines(lines, layout.separator, options)
    use_quotes = options.quote != ""
    rows = _split_cells(lines) if use_quotes else pc.ascii_split_whitespace(lines)
    cells = _transpose_rows(rows, lines, len(names) if names else None)
    grid = TextGrid(layout.header, list(map(_strip_quotes, cells)) if use_quotes else cells)
    grid = remove_comment_rows(grid, options)
    if not names and spec.element_type == "edge":
        _check_equal_lengths(rows, lines)
    return build_table(grid, spec)


def _parse_dictionary_lines(lines: Any, separator: str, options: Options) -> Table:
    """Parse the format of NetworkX's `write_edgelist`: `a b {'weight': 2}`."""
    if separator == WHITESPACE:
        rows = pc.ascii_split_whitespace(lines, max_splits=2)
    else:
        rows = pc.split_pattern(lines, separator, max_splits=2)
    *endpoints, dictionaries = map(_strip_quotes, _transpose_rows(rows, lines, 3))
    endpoints = list(remove_comment_rows(TextGrid(None, endpoints), options).cells)
    table = Table.from_columns(["source", "target"], endpoints, TableSpec("edge"), is_untyped=True)
    return replace(table, columns=_create_property_loaders(dictionaries), is_rectangular=False)


def _select_data_lines(lines: Any, layout: Layout, options: Options) -> Any:
    """Remove blank lines, and the comments that cannot be data."""
    is_skipped = pc.equal(lines, "")
    if options.comment:
        is_skipped = pc.or_(is_skipped, pc.starts_with(lines, options.comment))
    elif options.comment is None and pc.any(pc.match_substring_regex(lines, "[#%]")).as_py():
        lines = pc.replace_substring_regex(lines, _LINE_WITH_TRAILING_COMMENT, r"\1")
        # `#text` is a comment only if it has neither the table's cell count nor an edge's syntax.
        is_irregular = pc.not_equal(pc.list_value_length(_split_cells(lines)), layout.column_count)
        is_irregular = pc.and_not(is_irregular, pc.match_substring_regex(lines, _EDGE_LINE))
        is_comment = pc.or_(
            pc.and_(pc.match_substring_regex(lines, "^[#%]"), is_irregular),
            pc.match_substring_regex(lines, r"^[#%]+(\s|$)"),
        )
        is_skipped = pc.or_(is_skipped, is_comment)
    return lines.filter(pc.invert(is_skipped)) if pc.any(is_skipped).as_py() else lines


def _split_cells(lines: Any) -> Any:
    """Split `lines` at whitespace outside quotes."""
    if not pc.any(pc.match_substring(lines, '"')).as_py():
        return pc.ascii_split_whitespace(lines)
    delimited = pc.replace_substring_regex(lines, _CELL, rf"\1{_CELL_TERMINATOR}")
    return pc.split_pattern(pc.utf8_rtrim(delimited, _CELL_TERMINATOR), _CELL_TERMINATOR)


def _transpose_rows(rows: Any, lines: Any, column_count: int | None) -> list[Any]:
    """Return the columns of `rows`, padding short rows, such as edges without a weight."""
    lengths = np.asarray(pc.list_value_length(rows))
    max_length = int(lengths.max(initial=0))
    length_limit = column_count or (
        lengths.sum() / (1 - _MAX_PADDING_FRACTION) / max(len(lengths), 1)
    )
    if max_length > length_limit:
        raise InputError(
            f"the row {lines[int(lengths.argmax())].as_py()!r:.80} has more cells than the others. "
            f"Put quotes around cells that contain spaces, or pass {format_parameter('separator')}"
            ". If the rows start with R's row names, save them with row.names=FALSE."
        )
    column_count = column_count or max_length
    if lengths.min(initial=max_length) == column_count:
        return [pc.list_element(rows, index) for index in range(column_count)]
    cells = pc.list_flatten(rows)
    offsets = np.cumsum(lengths) - lengths
    return [
        pc.fill_null(cells.take(pa.array(offsets + index, mask=lengths <= index)), "")
        for index in range(column_count)
    ]


def _check_equal_lengths(rows: Any, lines: Any) -> None:
    """Reject irregular rows: they may be a size line, an adjacency list or an id with a space."""
    lengths = np.asarray(pc.list_value_length(rows))
    if len(lengths) and lengths.min() < lengths.max():
        shortest = lines[int(lengths.argmin())].as_py()
        longest = lines[int(lengths.argmax())].as_py()
        raise InputError(
            f"the rows {shortest!r:.60} and {longest!r:.60} differ in their number of cells. Write "
            "exactly one edge per row, with quotes around ids that contain spaces. If some edges "
            "have no weight, pass "
            f"{format_parameter('edge_columns', ['source', 'target', 'weight'])}."
        )


def _strip_quotes(cells: Any) -> Any:
    if not pc.any(pc.starts_with(cells, '"')).as_py():
        return cells
    unquoted = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
    return pc.if_else(pc.match_substring_regex(cells, '^".*"$'), unquoted, cells)


def _create_property_loaders(dictionaries: Any) -> dict[str, Loader]:
    distinct, codes = factorize_column(dictionaries)
    records = list(map(_parse_dictionary, distinct.to_pylist()))
    names = dict.fromkeys(name for record in records for name in record)
    return {str(name): partial(_load_property, records, name, codes) for name in names}


def _parse_dictionary(text: str) -> dict[Any, Any]:
    try:
        return dict(ast.literal_eval(_NUMPY_SCALAR.sub(r"\1\2", text) or "{}"))
    except ValueError, TypeError, SyntaxError, RecursionError, MemoryError:
        raise InputError(
            f"expected a dictionary of literals after an edge's ids; got {text!r:.80}. If ids "
            "contain spaces, save the file with tabs as separators."
        ) from None


def _load_property(records: list[dict[Any, Any]], name: object, codes: Any) -> list[Any]:
    return [records[code].get(name) for code in codes.tolist()]
