"""Detects the separator, the header and the first data row from the first lines of a text table."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from gssl_files.numbers import is_number
from gssl_files.table_spec import TableSpec
from gssl_files.tables.header_detection import find_header, is_comment
from gssl_files.tables.quotes import LINE_BREAK, QUOTED_CELL
from gssl_graph import InputError
from gssl_graph.utils import format_parameter

SEPARATORS = "\t;|,"
WHITESPACE = " "
"""The separator value that denotes any run of whitespace."""
_MAX_NAME_LENGTH = 10_000
_DICTIONARY_ROW = re.compile(r"[^{]+?([\t;|, ])\{.*\}\s*")


@dataclass(frozen=True)
class Layout:
    separator: str
    data_start: int
    """The index of the line with the first data row."""
    header: Sequence[str] | None
    column_count: int
    has_dictionaries: bool = False
    """Whether each row ends with a dictionary of properties."""

    @property
    def header_start(self) -> int:
        """The index of the header's first line; `data_start` if there is no header."""
        return self.data_start - (_count_lines(self.header) if self.header else 0)


def _count_lines(header: Sequence[str]) -> int:
    return 1 + sum(len(re.findall(LINE_BREAK, name)) for name in header)


def detect_layout(lines: Sequence[str], spec: TableSpec) -> Layout:
    options = spec.options
    if options.quote == "":
        lines = [line.replace('"', "'") for line in lines]
    separators = options.separator or SEPARATORS + WHITESPACE
    content_lines = {
        index: line
        for index, line in enumerate(lines)
        if line.strip(separators + " \t\r\n") and not is_comment(line, options.comment)
    }
    start = min(content_lines, default=len(lines))
    # A line such as `#python,#java` may be a comment, so it does not determine the separator.
    sample = [line for line in content_lines.values() if line.lstrip()[0] not in "#%"]
    sample = sample or [*content_lines.values()][:1]
    if spec.element_type == "edge" and (separator := _find_dictionary_separator(sample)):
        return Layout(separator, start, None, 3, has_dictionaries=True)
    for separator in sorted(
        separators, key=lambda candidate: not _is_header(sample[:1], candidate, spec)
    ):
        if not any(separator in line for line in lines):
            continue
        layout = _find_row_name_layout(lines, separator, spec)
        layout = layout or _find_header_layout(lines, separator, spec)
        if layout and not _is_inside_other_table(lines, layout, separators):
            return layout
    if not sample:
        return Layout(WHITESPACE, start, None, 0)
    sample = _collapse_multiline_cells(sample)
    if layout := _find_single_column_layout(sample[0], start, spec):
        return layout
    names = spec.explicit_column_names or spec.inherited_header
    if names and (separator := _find_ragged_separator(sample, len(names), separators)):
        return Layout(separator, start, None, len(names))
    separator = options.separator or _detect_separator(sample, len(spec.id_name_aliases[0]))
    first_line = sample[0]
    if separator == WHITESPACE:
        first_line = re.sub(r'\s#\s[^"]*$', "", first_line)  # Removes a trailing comment.
    return Layout(separator, start, None, len(_parse_row([first_line], separator)))


def _find_dictionary_separator(lines: Sequence[str]) -> str | None:
    """Return the separator that precedes a trailing `{...}` in all `lines`, if there is one."""
    separators = {match[1] if match else None for match in map(_DICTIONARY_ROW.fullmatch, lines)}
    return separators.pop() if len(separators) == 1 else None


def _is_header(lines: Sequence[str], separator: str, spec: TableSpec) -> bool:
    cells = _parse_row(lines, separator) if lines and separator != WHITESPACE else []
    return len(cells) > 1 and spec.match_header(cells) is not None


def _is_inside_other_table(lines: Sequence[str], layout: Layout, separators: str) -> bool:
    """Whether the header of `layout` is a data row under another separator, as `x,Boise ID` is."""
    index = layout.header_start
    if not index or is_comment(lines[index]):
        return False
    for separator in separators.replace(layout.separator, "").replace(WHITESPACE, ""):
        cell_counts = {len(_parse_row([line], separator)) for line in lines[index - 1 : index + 2]}
        if len(cell_counts) == 1 and cell_counts.pop() > 1:
            return True
    return False


def _find_single_column_layout(first_line: str, start: int, spec: TableSpec) -> Layout | None:
    """Return the layout of a node table that has only ids, such as one with the header `:ID`."""
    separator = spec.options.separator or ","
    node_spec = spec.candidates[-1]
    cells = _parse_row([first_line], separator)
    if len(cells) != 1 or node_spec.element_type != "node" or node_spec.explicit_column_names:
        return None
    if set(cells[0].strip()).isdisjoint(SEPARATORS + WHITESPACE) and spec.match_header(cells):
        return Layout(separator, start + 1, cells, 1)
    return Layout(separator, start, None, 1) if len(spec.inherited_header or ()) == 1 else None


def _find_ragged_separator(lines: Sequence[str], column_count: int, separators: str) -> str | None:
    """Return the separator that gives the longest rows `column_count` cells, and others fewer."""
    for separator in separators.replace(WHITESPACE, ""):
        counts = [len(_parse_row([line], separator)) for line in lines]
        if min(counts) < max(counts) == column_count and 2 * counts.count(1) <= len(counts):
            return separator
    return None


def _collapse_multiline_cells(lines: Sequence[str]) -> list[str]:
    """Return a line per row, emptying quoted cells that span lines or are too long for `csv`."""

    def collapse_cell(match: re.Match[str]) -> str:
        cell = match[0]
        return '""' if len(cell) > _MAX_NAME_LENGTH or re.search(LINE_BREAK, cell) else cell

    text = re.sub(rf"(?<![^{SEPARATORS}\r\n]){QUOTED_CELL}", collapse_cell, "".join(lines))
    return re.findall(r"[^\r\n]+", text)


def _parse_row(lines: Sequence[str], separator: str) -> list[str]:
    """Return the cells of the row that starts at the first of `lines`."""
    is_whitespace = separator == WHITESPACE
    if is_whitespace:
        lines = [lines[0].replace("\t", " ").strip()]
    try:
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=is_whitespace))
    except csv.Error:  # A cell exceeds the field size limit, so it is not a column name.
        return []


def _has_valid_quotes(line: str, separator: str) -> bool:
    """Whether all the quotes in `line` enclose entire cells."""
    delimiter = r"\s" if separator == WHITESPACE else re.escape(separator)
    cell = rf'(?:{QUOTED_CELL}|[^"{delimiter}]*)'
    return re.fullmatch(rf"{cell}(?:{delimiter}{cell})*", line.strip()) is not None


def _find_row_name_layout(lines: Sequence[str], separator: str, spec: TableSpec) -> Layout | None:
    """Detect an unnamed first column: R's write.table quotes it, and pandas indents the header."""
    is_quoted = all(line[0] == '"' and _has_valid_quotes(line, separator) for line in lines)
    last_row_number = str(len(lines) - 2)
    is_indented = lines[0][0] == separator == WHITESPACE and (
        lines[-1].split()[:1] == [last_row_number]
    )
    if len(lines) < 2 or not (is_quoted or is_indented):
        return None
    header, *rows = (_parse_row([line], separator) for line in lines)
    if any(len(row) != len(header) + 1 for row in rows):
        return None
    row_names = {row[0] for row in rows}
    if spec.match_header(header):
        # The unnamed column could be the last one instead, unless the first contains integers.
        has_row_names = all(map(str.isdecimal, row_names))
    else:
        has_row_names = spec.explicit_column_names is None
    if has_row_names and len(row_names) == len(rows):
        return Layout(separator, 1, ["", *header], len(header) + 1)
    return None


def _find_header_layout(lines: Sequence[str], separator: str, spec: TableSpec) -> Layout | None:
    rows = [_parse_row(lines[index:], separator) for index in range(len(lines))]
    # Clear titles that contain words such as "from" and "to". A header starts with its id
    # columns, or has as many cells as the next row.
    for index, line in enumerate(lines):
        is_comment_line = is_comment(line)
        if not is_comment_line and separator != WHITESPACE:
            continue
        row = _parse_row([line.lstrip("#% \t")], separator) if is_comment_line else rows[index]
        next_row = next(filter(None, rows[index + 1 :]), row)
        has_leading_ids = spec.match_header(row[:2])
        is_aligned = len(row) == len(next_row) and not is_comment(next_row[0] if next_row else "")
        if is_comment_line:  # SNAP's header is a comment.
            rows[index] = row if is_aligned and has_leading_ids else []
        elif not (has_leading_ids or (is_aligned and line[0] not in "#%")) and (
            spec.match_header(row)
        ):
            rows[index] = []
    if (header_index := find_header(rows, spec)) is None:
        return None
    header = rows[header_index]
    return Layout(separator, header_index + _count_lines(header), header, len(header))


def _detect_separator(lines: Sequence[str], id_column_count: int) -> str:
    """Return the separator that gives all `lines` the same number of cells."""
    candidates = {}
    for separator in SEPARATORS + WHITESPACE:
        rows = [_parse_row([line], separator) for line in lines]
        if len(rows[0]) > 1 and len(set(map(len, rows))) == 1:
            candidates[separator] = rows
    candidates = {
        separator: rows
        for separator, rows in candidates.items()
        if all(_has_valid_quotes(line, separator) for line in lines)
    } or candidates
    if "\t" in candidates:
        return "\t"
    if any(
        _has_only_decimal_commas(rows, id_column_count)
        for separator, rows in candidates.items()
        if separator != ","
    ):
        candidates.pop(",", None)
    if len(candidates) > 1 and not all(map(_is_whitespace_edge, candidates.get(WHITESPACE, []))):
        del candidates[WHITESPACE]
    if len(candidates) > 1:
        first, second, *_ = (format_parameter("separator", separator) for separator in candidates)
        raise InputError(
            f"the separator is ambiguous, as in {lines[0].strip()!r:.80}. Pass {first} or {second}."
        )
    fallbacks = (
        separator
        for separator in SEPARATORS
        if separator != "\t" and all(separator in line for line in lines)
    )
    return next(iter(candidates), None) or next(fallbacks, WHITESPACE)


def _has_only_decimal_commas(rows: Sequence[Sequence[str]], id_column_count: int) -> bool:
    return all(
        index >= id_column_count and is_number(cell)
        for row in rows
        for index, cell in enumerate(row)
        if "," in cell
    )


def _is_whitespace_edge(row: Sequence[str]) -> bool:
    """Whether `row`, split at whitespace, could be an edge, unlike `a, b` or `Ann Lee,Bob`."""
    has_separators_inside_ids = all(
        any(separator in cell[1:-1] for separator in SEPARATORS) for cell in row[:2]
    )
    return len(row) > 1 and has_separators_inside_ids and all(map(is_number, row[2:]))
