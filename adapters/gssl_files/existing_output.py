"""Checks that an output file to be replaced contains only a result for the same target."""

from collections.abc import Mapping
from functools import partial, reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
lazy import pyarrow.json as arrow_json
lazy import pyarrow.parquet as pq

from gssl_files.arrow_utils import is_arrow_array
from gssl_files.input_files import get_extension, prefix_errors, unpack_files
from gssl_files.limits import limit_arrow_threads
from gssl_files.options import Options
from gssl_files.parsed_graph import Loader, ParsedGraph
from gssl_files.reading import GraphReader
from gssl_files.result_tables import PARTITION_GLOB, TABLE_WRITERS, is_result_header
from gssl_files.tables.table import Table
from gssl_files.tables.typed_formats import create_field_loaders, load_json_lines
from gssl_graph import (
    Column,
    Columns,
    InputError,
    LazyColumns,
    check_replacement,
    check_write,
    format_parameter,
)
lazy from gssl_files.graphs.rdf.triples import NAMESPACE

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def check_existing_table(path: Path, columns: Columns) -> None:
    """Raise `InputError` unless the table or Parquet directory at `path` may be replaced."""
    for file in sorted(path.glob(PARTITION_GLOB)) if path.is_dir() else [path]:
        if not _has_content(file):
            continue
        try:
            with (
                unpack_files(file, TABLE_WRITERS) as files,
                prefix_errors(file),
                limit_arrow_threads(),
            ):
                (unpacked_path,) = files.values()
                loaders = _read_result_table(unpacked_path)
        except InputError, UnicodeError, KeyError:  # A repeated column name raises `KeyError`.
            loaders = None
        with prefix_errors(path):
            if loaders is None:
                raise _create_unrelated_file_error()
            del loaders["id"]
            check_replacement(columns, _create_lazy_columns(loaders))


def check_existing_graph(path: Path, source: ParsedGraph, columns: Columns) -> None:
    """Raise `InputError` unless the graph file at `path` may be replaced by a copy of `source`."""
    if not _has_content(path):
        return
    reader = GraphReader(Options())
    try:
        reader.read_edges([path])
        loaders = _get_node_loaders(reader.build_edge_graph())
    except InputError:
        loaders = {}
    with prefix_errors(path):
        copied_names = {name for name in _get_node_loaders(source) if not columns.owns(name)}
        replaced = {name: load for name, load in loaders.items() if name not in copied_names}
        if not replaced:
            raise _create_unrelated_file_error()
        check_replacement(columns, _create_lazy_columns(replaced))


def check_source_graph(source: ParsedGraph, columns: Columns) -> None:
    """Raise `InputError` unless a copy of `source` may have its properties replaced."""
    check_write(columns, source.ids.to_pylist(), _create_lazy_columns(_get_node_loaders(source)))


def check_node_table(table: Table, columns: Columns) -> None:
    """Raise `InputError` unless the input `table` may have its result columns replaced."""
    check_write(columns, table.ids[0].to_pylist(), _create_lazy_columns(table.columns))


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _create_unrelated_file_error() -> InputError:
    return InputError(
        "the file exists and is not the output of an earlier write. Write to another file, or "
        f"pass {format_parameter('overwrite', True)}."
    )


def _get_node_loaders(graph: ParsedGraph) -> dict[str, Loader]:
    """Return the loaders of the node properties, keyed by their names in `Columns`."""
    if graph.exclude_label_edges is None:
        return dict(graph.columns)
    # In RDF, a write sets only predicates in `NAMESPACE`.
    return {name.removeprefix(NAMESPACE): load for name, load in graph.columns.items()}


def _read_result_table(path: Path) -> dict[str, Loader] | None:
    """Return the columns as `TABLE_WRITERS` wrote them; None if the header is not a result's.

    The readers of input tables would reject some valid results, such as the ids 2 and "2".
    """
    if (extension := get_extension(path)) in _SEPARATORS:
        parse_options = arrow_csv.ParseOptions(
            delimiter=_SEPARATORS[extension], newlines_in_values=True
        )
        with arrow_csv.open_csv(path, parse_options=parse_options) as reader:
            names = reader.schema.names
        convert_options = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        )
        read_table = partial(arrow_csv.read_csv, path, None, parse_options, convert_options)
    elif extension == ".parquet":
        names = pq.read_schema(path).names
        read_table = partial(pq.read_table, path, partitioning=None)
    else:
        return _read_json_lines(path)
    return _get_table_loaders(read_table()) if is_result_header(names) else None


def _read_json_lines(path: Path) -> dict[str, Loader] | None:
    try:
        loaders = _get_table_loaders(arrow_json.read_json(path))
    except pa.ArrowInvalid:  # Arrow cannot represent ids or classes of mixed types.
        loaders = create_field_loaders(load_json_lines(path))
    return loaders if is_result_header(list(loaders)) else None


def _get_table_loaders(table: Any) -> dict[str, Loader]:
    """Drop the rows that have only an id: they would make the check convert every column."""
    if any(column.null_count for column in table.columns[1:]):
        table = table.filter(reduce(pc.or_, map(pc.is_valid, table.columns[1:])))
    return {name: table[name].slice for name in table.column_names}


def _create_lazy_columns(loaders: Mapping[str, Loader]) -> LazyColumns:
    """Return a mapping that calls `loaders` on access, without parsing their text."""

    def load_column(name: str) -> Column:
        values = loaders[name]()
        column: Column = values.to_numpy(zero_copy_only=False) if is_arrow_array(values) else values
        return column

    return LazyColumns(loaders, load_column)
