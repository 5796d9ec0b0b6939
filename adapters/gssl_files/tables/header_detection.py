"""Finds the header among the first rows of a table."""

import re
from collections.abc import Sequence
from itertools import takewhile

from gssl_files.numbers import is_number
from gssl_files.table_spec import TableSpec
from gssl_graph import InputError

MAX_PREVIEW_ROWS = 200
"""The number of leading rows in which the header and the separator are detected."""
_MIN_DATA_ROWS = 5


def find_header(rows: Sequence[Sequence[str]], spec: TableSpec) -> int | None:
    """Return the index of the first of `rows` that names id columns. Earlier rows are titles."""
    for row_index, row in enumerate(rows):
        for candidate in spec.candidates:
            if candidate.explicit_column_names is not None or len(row) <= 1:
                continue
            if id_indices := candidate.find_id_indices(row):
                if _is_data_row(rows, row_index, candidate, id_indices):
                    return None
                if not candidate.explicit_id_names:
                    _check_title_rows(rows, row_index, candidate, id_indices)
                return row_index
    return None


def _is_data_row(
    rows: Sequence[Sequence[str]], row_index: int, spec: TableSpec, id_indices: list[int]
) -> bool:
    """Whether a row is data in which a cell equals an id column's name, as `ID` for Idaho does."""
    row = rows[row_index]

    def is_table_row(other: Sequence[str]) -> bool:
        return 1 < len(other) <= len(row) and bool("".join(other).strip())

    rows_above = list(takewhile(is_table_row, reversed(rows[:row_index])))
    if not any(len(other) == len(row) and all(map(str.strip, other[1:])) for other in rows_above):
        return False
    neighbors = [*rows_above, *takewhile(is_table_row, rows[row_index + 1 :])]
    has_data_value = any(
        is_number(cell) or any(cell in other[index : index + 1] for other in neighbors)
        for index, cell in enumerate(row)
        if cell.strip() and index not in id_indices
    )
    has_many_rows_above = len(rows_above) >= _MIN_DATA_ROWS
    if spec.element_type == "node" and not spec.explicit_id_names:
        first_name, *other_names = rows_above[-1]
        has_row_name_header = not first_name and all(other_names)  # As pandas and R write it.
        return has_data_value or has_many_rows_above or has_row_name_header
    return has_data_value and has_many_rows_above


def is_comment(text: str, prefix: str | None = None) -> bool:
    """Without a `prefix`, a comment needs whitespace after # or %, since `#python` may be an id."""
    if prefix is None:
        return re.match(r"\s*[#%]+(\s|$)", text) is not None
    return bool(prefix) and text.lstrip().startswith(prefix)


def _check_title_rows(
    rows: Sequence[Sequence[str]], header_index: int, spec: TableSpec, id_indices: list[int]
) -> None:
    """Raise `InputError` if a row above the header has the shape of the data, or one of its ids."""
    header = rows[header_index]
    data_rows = [
        row for row in rows[header_index + 1 :] if len(row) == len(header) and "".join(row).strip()
    ]
    ids = {row[index] for row in data_rows for index in id_indices}
    numeric_indices = [
        index
        for index, cells in enumerate(zip(*data_rows, strict=True))
        if all(map(is_number, cells))
    ]
    for row_index, row in enumerate(rows[:header_index]):
        non_empty = {index for index, cell in enumerate(row) if cell.strip()}
        if len(non_empty) <= 1 or not non_empty >= set(id_indices) or is_comment(row[0]):
            continue
        is_above_blank = not all("".join(other).strip() for other in rows[row_index:header_index])
        has_data_shape = len(row) == len(header) and not (
            is_above_blank and any(not is_number(row[index]) for index in numeric_indices)
        )
        if has_data_shape or any(row[index] in ids for index in id_indices):
            id_names = [header[index].strip() for index in id_indices]
            raise InputError(
                f"line {row_index + 1} ({list(row)!s:.80}) precedes the header and could be data. "
                f"{spec.format_header_advice(header, id_names)}"
            )
