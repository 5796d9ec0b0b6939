"""Rows that omit their trailing empty cells, as spreadsheets and editors save them."""

from itertools import groupby

from gssl_files.options import Options
from gssl_files.tables.header_detection import is_comment
from gssl_files.tables.layout import SEPARATORS, WHITESPACE, Layout
from gssl_files.tables.quotes import split_raw_rows
from gssl_graph import InputError
from gssl_graph.utils import format_parameter


def is_skippable_row(text: str, cell_count: int, comment: str | None) -> bool:
    """Whether a row with the wrong `cell_count` is blank, a comment or a Markdown fence."""
    has_marker = comment is None and cell_count == 1 and text.startswith(("#", "%", "```"))
    return has_marker or not text.strip(f" {SEPARATORS}") or is_comment(text, comment)


def pad_short_rows(text: str, layout: Layout, options: Options) -> str:
    """Return `text`, a table from its header on, with empty cells appended to its short rows.

    Raise `InputError` if a short row has a likely cause other than omitted empty cells.
    """
    separator, column_count = layout.separator, layout.column_count
    lines, cell_counts, single_cells = [], [], []
    first_cell_characters: set[str] = set()
    for cells, line_break in split_raw_rows(text, separator, options.quote != ""):
        line = separator.join(cells)
        if len(cells) < column_count and is_skippable_row(line, len(cells), options.comment):
            continue
        if len(cells) == 1:
            single_cells.append(line)
        else:
            first_cell_characters.update(cells[0])
        lines.append(line + separator * (column_count - len(cells)))
        cell_counts.append(len(cells))
        is_unterminated = not line_break
    short_indices = [index for index, count in enumerate(cell_counts) if count < column_count]
    if is_unterminated and short_indices == [len(lines) - 1]:
        raise _create_short_row_error(lines[-1], layout, "The file may be truncated")
    for cell in single_cells:
        if set(cell) & set(SEPARATORS + WHITESPACE) - first_cell_characters:
            raise _create_short_row_error(
                cell, layout, "It may be a note, or have another separator"
            )
    if 2 * len(short_indices) < len(lines) and _are_split_rows(cell_counts, column_count):
        raise _create_short_row_error(
            lines[short_indices[0]], layout, "A cell may contain a line break"
        )
    return "\n".join(lines)


def _are_split_rows(cell_counts: list[int], column_count: int) -> bool:
    """Whether each run of short rows has exactly the separators of one full row."""
    runs = groupby(cell_counts, lambda count: count < column_count)
    return all(
        sum(count - 1 for count in run) == column_count - 1 for is_short, run in runs if is_short
    )


def _create_short_row_error(line: str, layout: Layout, cause: str) -> InputError:
    return InputError(
        f"the row {line.rstrip(layout.separator)!r:.80} has fewer than the expected "
        f"{layout.column_count} cells. {cause}. Give it a cell per column, and quote cells that "
        f"contain line breaks. If {layout.separator!r} is not the separator, pass "
        f"{format_parameter('separator')}."
    )
