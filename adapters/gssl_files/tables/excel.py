"""Excel workbooks. A workbook may have the edges on one sheet and the nodes on another."""

import io
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from gssl_files.input_files import open_zip, prefix_errors
from gssl_files.limits import check_growth
from gssl_files.options import Options
from gssl_files.table_spec import TableSpec
from gssl_files.tables.header_detection import MAX_PREVIEW_ROWS, find_header
from gssl_files.tables.table import Table
from gssl_files.tables.text_grid import TextGrid, build_table
from gssl_graph import InputError
from gssl_graph.utils import format_parameter, import_optional

_BYTES_PER_CELL = 32
_LONG_STRING_BYTES = 256
_MAX_CELL_TAG_BYTES = 200


def read_workbook(path: Path, spec: TableSpec) -> list[Table]:
    options = spec.options
    spec = replace(spec, inherited_header=None)
    grids = {name: _build_grid(rows, spec) for name, rows in _read_sheets(path, options).items()}
    if not options.sheets:
        grids = {name: grid for name, grid in grids.items() if grid.header is not None} or grids
    tables = {}
    for name, grid in grids.items():
        with prefix_errors(f"sheet {name!r}"):
            tables[name] = build_table(grid, spec)
    if not tables:
        raise InputError("the workbook is empty.")
    if not options.sheets:
        _check_one_sheet_per_type(tables)
    return list(tables.values())


def _check_one_sheet_per_type(tables: dict[str, Table]) -> None:
    for element_type in ("edge", "node"):
        names = [name for name, table in tables.items() if table.element_type == element_type]
        if len(names) > 1:
            suggestion = [name for name in tables if name not in names[1:]]
            raise InputError(
                f"the sheets {names} all contain {element_type}s. Name every sheet to read, as in "
                f"{format_parameter('sheets', suggestion)}."
            )


def _read_sheets(path: Path, options: Options) -> dict[str, list[list[str]]]:
    calamine = import_optional("python_calamine", "python-calamine", "reading Excel")
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(_preprocess_workbook(path))
        worksheet_type = calamine.SheetTypeEnum.WorkSheet
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == worksheet_type]
        # With a single sheet, `options.sheets` may refer to another workbook of the run.
        selected_names = options.sheets if options.sheets and len(names) > 1 else names
        for name in selected_names:
            if name not in names:
                raise InputError.from_unknown_name("sheet", name, names)
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python()
            for name in selected_names
        }
    except calamine.CalamineError as error:
        raise InputError(f"the file is not a valid workbook ({error}). Save it again.") from None
    return {
        name: [list(map(_format_cell, row)) for row in rows]
        for name, rows in sheets.items()
        if rows
    }


def _preprocess_workbook(path: Path) -> io.BytesIO:
    """Check the size limits, and return a copy with errors such as #DIV/0! converted to text.

    calamine would read those errors as empty cells.
    """
    buffer = io.BytesIO()
    with open_zip(path) as archive, zipfile.ZipFile(buffer, "w") as output_archive:
        string_sizes = _get_shared_string_sizes(archive)
        expanded_size = 0
        for name in archive.namelist():
            content = archive.read(name)
            if "worksheets/" in name:
                check_growth(len(content), _BYTES_PER_CELL * _estimate_cell_count(content))
                expanded_size += _sum_shared_string_sizes(content, string_sizes)
                check_growth(path.stat().st_size, expanded_size)
                if b't="e"' in content:
                    content = re.sub(rb'(<c [^>]*\bt=")e"', rb'\1str"', content)
                _check_formula_values(content)
            output_archive.writestr(name, content)
    buffer.seek(0)
    return buffer


def _get_shared_string_sizes(archive: zipfile.ZipFile) -> dict[bytes, int]:
    """Return the size in bytes of each long shared string, keyed by its index in decimal."""
    names = (name for name in archive.namelist() if name.lower().endswith("sharedstrings.xml"))
    items = re.split(rb"<(?:\w+:)?si[ />]", b"".join(map(archive.read, names)))[1:]
    return {
        b"%d" % index: len(item)
        for index, item in enumerate(items)
        if len(item) > _LONG_STRING_BYTES
    }


def _sum_shared_string_sizes(sheet: bytes, sizes: dict[bytes, int]) -> int:
    """Return the bytes allocated for `sheet`, whose cells each get a copy of a shared string."""
    indices = re.findall(rb't="s"[^>]*>\s*<(?:\w+:)?v>(\d+)', sheet) if sizes else []
    return sum(sizes.get(index, 0) for index in indices)


def _estimate_cell_count(sheet: bytes) -> int:
    """Estimate the cells that calamine allocates: the bounding rectangle of the cells in use."""
    column_names = set(re.findall(rb' r="([A-Z]{2,})\d', sheet)) or {b"Z"}
    # `int` parses letters in base 36; the ratio scales that approximately to base 26.
    column_count = max(
        int(name[:8], 36) * 26 ** len(name) // 36 ** len(name) for name in column_names
    )
    large_row_numbers = re.findall(rb' r="[A-Z]+(\d{5,12})', sheet)
    return max(column_count, 26) * max(map(int, large_row_numbers), default=10_000)


def _check_formula_values(sheet: bytes) -> None:
    """Raise `InputError` if the first formula with an empty value is not a string formula."""
    if match := re.search(rb"</f>(<v ?/>|<v></v>)</c>", sheet):
        cell = sheet[sheet.rfind(b"<c ", 0, match.start()) :][:_MAX_CELL_TAG_BYTES]
        if b't="str"' not in cell.partition(b">")[0]:
            raise InputError(
                "the workbook has formulas without computed values. Open it in a spreadsheet "
                "application, and save it."
            )


def _format_cell(value: Any) -> str:
    """Format `value` as Excel does in CSV. Excel stores integers as floats, so 7.0 becomes 7."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value).upper() if isinstance(value, bool) else str(value)


def _build_grid(rows: list[list[str]], spec: TableSpec) -> TextGrid:
    header_index = find_header(rows[:MAX_PREVIEW_ROWS], spec)
    data_rows = rows if header_index is None else rows[header_index + 1 :]
    columns = list(zip(*data_rows, strict=True)) or [()] * len(rows[0])
    cells = [pa.chunked_array([column], pa.string()) for column in columns]
    return TextGrid(None if header_index is None else rows[header_index], cells)
