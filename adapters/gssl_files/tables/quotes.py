"""Validates the quotes in text tables. Arrow accepts a misplaced quote, and loses rows or text."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gssl_graph import InputError
from gssl_graph.utils import format_parameter

LINE_BREAK = r"\r\n?|\n"
QUOTED_CELL = r'"[^"]*(?:""[^"]*)*"'


def check_quotes(text: str, separator: str, line_offset: int) -> None:
    """Raise `InputError` unless every quote that opens a cell is closed at the end of a cell."""
    cell = _build_cell_pattern(separator, use_quotes=True) + _build_terminator_pattern(separator)
    if pc.match_substring_regex(pa.scalar(text, pa.large_string()), f"^(?:{cell})*$").as_py():
        return
    valid_prefix = re.match(f"(?:{cell})*+", text)
    start = valid_prefix.end() if valid_prefix else 0
    line_number = line_offset + len(re.findall(LINE_BREAK, text[:start])) + 1
    excerpt = text[start : start + 60].splitlines()[0]
    raise InputError(
        f"line {line_number:,}: the quote that opens {excerpt!r} is never closed, or not at the "
        "end of a cell. Quote the cell and double the quotes inside it, or pass "
        f"{format_parameter('quote', '')} if quotes are ordinary text in this file."
    )


def check_multiline_cells(cells: Sequence[Any], separator: str) -> None:
    """Raise `InputError` if a cell contains entire rows, as between two unrelated quotes."""
    if len(cells) <= 1:
        return
    for column in cells:
        multiline_cells = column.filter(pc.match_substring_regex(column, r"[\r\n]"))
        line_break_counts = pc.count_substring_regex(multiline_cells, r"[\r\n]+")
        # A separator that is followed by a space is probably punctuation.
        separator_counts = pc.subtract(
            pc.count_substring(multiline_cells, separator),
            pc.count_substring(multiline_cells, f"{separator} "),
        )
        has_rows = pc.equal(separator_counts, pc.multiply(line_break_counts, len(cells) - 1))
        if len(invalid_cells := multiline_cells.filter(has_rows)):
            raise InputError(
                f"the quoted cell {invalid_cells[0].as_py()!r:.60} spans lines that look like "
                f"rows. Pass {format_parameter('quote', '')} if they are rows, or "
                f"{format_parameter('quote', '"')} if they are one cell."
            )


def split_raw_rows(text: str, separator: str, use_quotes: bool) -> Iterator[tuple[list[str], str]]:
    """Yield each row's unmodified cells, including their quotes, and its line break."""
    cell_pattern = _build_cell_pattern(separator, use_quotes)
    pattern = f"({cell_pattern})({_build_terminator_pattern(separator)})"
    row = []
    for cell, terminator in re.findall(pattern, text):
        row.append(cell)
        if terminator != separator:
            if terminator or row != [""]:
                yield row, terminator
            row = []


def _build_cell_pattern(separator: str, use_quotes: bool) -> str:
    terminators = rf"\x{ord(separator):02x}\r\n"
    if use_quotes:
        return rf'(?:{QUOTED_CELL} *|[^"{terminators}][^{terminators}]*|)'
    return f"[^{terminators}]*"


def _build_terminator_pattern(separator: str) -> str:
    return rf"(?:\x{ord(separator):02x}|{LINE_BREAK}|$)"
