"""Tables whose values have types: Parquet, JSON Lines, Pajek's vertex values and pandas."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from gssl_files.column_names import normalize_name
from gssl_files.limits import MAX_NESTING_DEPTH, MAX_VALUE_BYTES, check_value_size
from gssl_files.parsed_graph import Loader
from gssl_files.table_spec import TableSpec
from gssl_files.tables.parquet_file import LazyParquetFile
from gssl_files.tables.table import Table, convert_arrow_column, is_eager_column, is_numeric_type
from gssl_graph import InputError
from gssl_graph.feature_extraction import is_categorical
lazy from gssl_files.graphs.node_link.syntax import decode_checked_json as check_json_limits
lazy from gssl_files.graphs.pajek import read_vertex_values

PANDAS_INDEX = "__index_level_0__"


def read_parquet(path: Path, spec: TableSpec) -> list[Table]:
    file = LazyParquetFile(path.read_bytes())
    range_index, index_names = _add_range_index(file.read_columns([]), file.schema.names)
    names = [*file.schema.names, *range_index.column_names]
    readers: list[Loader] = [partial(file.read_column, index) for index in range(len(file.schema))]
    readers += [partial(column.slice, 0) for column in range_index.columns]
    if names[-1:] == [PANDAS_INDEX] or PANDAS_INDEX in index_names:
        # An unnamed index becomes the first column, with an empty name, as in pandas' CSV files.
        column_index = names.index(PANDAS_INDEX)
        del names[column_index]
        names.insert(0, "")
        readers.insert(0, readers.pop(column_index))
        index_names = []
    spec = replace(spec, index_names=index_names)
    if matched_spec := spec.match_header(names):
        id_indices = matched_spec.find_id_indices(names)
    else:
        id_indices = [0] if names[:1] == [""] else []
    cells = [
        read_column()
        if index in id_indices
        or (matched_spec and is_eager_column(name, matched_spec.element_type))
        else partial(_load_parquet_column, read_column)
        for index, (name, read_column) in enumerate(zip(names, readers, strict=True))
    ]
    table = Table.from_columns(names, cells, spec, is_untyped=False)
    non_numeric = frozenset(field.name for field in file.schema if not is_numeric_type(field.type))
    categorical = file.get_dictionary_columns()
    return [replace(table, non_numeric_columns=non_numeric, categorical_columns=categorical)]


def _load_parquet_column(read_column: Loader) -> Any:
    return convert_arrow_column(read_column())


def load_parquet(path: Path) -> Any:
    """Return the whole Arrow table, including a pandas index."""
    file = LazyParquetFile(path.read_bytes())
    table, _ = _add_range_index(file.read_columns(file.schema.names), file.schema.names)
    return table


def _add_range_index(table: Any, stored_names: list[str]) -> tuple[Any, list[str]]:
    """Append a `RangeIndex` from pandas' metadata to `table`. Also return the index's names."""
    metadata = table.schema.pandas_metadata or {}
    levels = metadata.get("index_columns", [])
    # pandas stores a `RangeIndex` as a dictionary in the metadata, not as a column.
    for range_level in [level for level in levels if isinstance(level, dict)]:
        values = range(range_level["start"], range_level["stop"], range_level["step"])
        name = range_level["name"]
        levels.clear()
        if len(values) == len(table) and (name is not None or values != range(len(table))):
            levels.append(PANDAS_INDEX if name is None else str(name))
            if levels[0] not in stored_names:
                table = table.append_column(levels[0], pa.array(values, pa.int64()))
                field = {"name": name, "field_name": levels[0], "metadata": None}
                metadata["columns"].append(field | {"pandas_type": "int64", "numpy_type": "int64"})
                table = table.replace_schema_metadata(
                    table.schema.metadata | {b"pandas": json.dumps(metadata)}
                )
    return table, levels


def read_json_lines(path: Path, spec: TableSpec) -> list[Table]:
    loaders = create_field_loaders(load_json_lines(path))
    names = list(loaders)
    id_indices = (spec.match_header(names) or spec).find_id_indices(names)
    cells = [
        _convert_json_ids(name, load()) if index in id_indices else load
        for index, (name, load) in enumerate(loaders.items())
    ]
    return [Table.from_columns(names, cells, spec, is_untyped=False)]


def create_field_loaders(records: list[dict[str, Any]]) -> dict[str, Loader]:
    """Return a loader for each key that occurs in any of `records`."""
    names = dict.fromkeys(name for record in records for name in record)
    return {name: partial(_get_field_values, records, name) for name in names}


def _get_field_values(records: list[dict[str, Any]], name: str) -> list[Any]:
    return [record.get(name) for record in records]


def _convert_json_ids(name: str, values: list[Any]) -> Any:
    if set(map(type, values)) <= {str, int}:  # Integers may exceed 64 bits, or mix with strings.
        values = list(map(str, values))
    try:
        return pa.chunked_array([values])
    except pa.ArrowException, OverflowError, UnicodeError:
        type_names = sorted({type(value).__name__ for value in values})
        raise InputError(
            f"expected strings or integers as ids in column {name!r}; got the types {type_names}."
        ) from None


def load_json_lines(path: Path) -> list[dict[str, Any]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = enumerate(iter(partial(file.readline, MAX_VALUE_BYTES + 1), ""), 1)
            return [_parse_json_line(line, number) for number, line in lines if line.strip()]
    except UnicodeDecodeError as error:
        byte = error.object[error.start]
        raise InputError(f"the text is not UTF-8 (byte 0x{byte:02X}). Save it as UTF-8.") from None


def _parse_json_line(line: str, line_number: int) -> dict[str, Any]:
    if len(line) > MAX_NESTING_DEPTH:  # A shorter line is within the size and nesting limits.
        check_value_size(len(data := line.encode()))
        if data.count(b"[") + data.count(b"{") > MAX_NESTING_DEPTH:
            check_json_limits(data)
    try:
        return {**json.loads(line)}
    except (ValueError, TypeError) as error:
        if "\0" in line:
            raise InputError(
                f"line {line_number:,} contains a NUL byte (0x00). Remove it."
            ) from None
        raise InputError(
            f"line {line_number:,}: each line must be a JSON object ({error})."
        ) from None


def read_pajek_values(path: Path, spec: TableSpec) -> list[Table]:
    names, values = read_vertex_values(path)
    ids = pa.chunked_array([pa.array(range(1, len(values) + 1), pa.int64()).cast(pa.string())])
    return [Table("node", names, [ids], [""], dict.fromkeys(names, values.copy))]


def read_frame(frame: Any, spec: TableSpec) -> Table:
    names = list(map(str, frame.columns))
    columns = [series for _, series in frame.items()]
    if spec.element_type == "node" or not spec.find_id_indices(names):
        index_names = ["" if name is None else str(name) for name in frame.index.names]
        for level, name in reversed(list(enumerate(index_names))):
            if name not in names:
                names.insert(0, name)
                columns.insert(0, frame.index.get_level_values(level).to_series())
        spec = replace(spec, index_names=index_names)
    id_indices = spec.find_id_indices(names) or [0]
    cells = [
        _convert_to_arrow(name, series) if index in id_indices else _prepare_property(name, series)
        for index, (name, series) in enumerate(zip(names, columns, strict=True))
    ]
    categorical = frozenset(
        name for name, series in zip(names, columns, strict=True) if is_categorical(series)
    )
    table = Table.from_columns(names, cells, spec, is_untyped=False)
    return replace(table, categorical_columns=categorical)


def _prepare_property(name: str, series: Any) -> Any:
    """Return a loader, or an Arrow column for Gephi's Type, which sets the edge directions."""
    if normalize_name(name) == "type":
        with suppress(InputError):
            return _convert_to_arrow(name, series)
    return partial(_load_series, series.copy(deep=False))


def _convert_to_arrow(name: str, series: Any) -> Any:
    try:
        return pa.table({"cells": pa.array(series, from_pandas=True)}).column(0)
    except pa.ArrowException, OverflowError:
        raise InputError(
            f"the ids in column {name!r} must be all strings or all integers; got mixed types."
        ) from None


def _load_series(series: Any) -> Any:
    missing_mask = series.isna()
    if series.dtype.kind in "biuf" and not missing_mask.any():
        return series.to_numpy()
    return series.astype(object).mask(missing_mask, None).tolist()
