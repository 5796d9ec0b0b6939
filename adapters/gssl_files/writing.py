"""Writes a result as a table, or as a copy of the input graph file with the new properties."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

from gssl_files import formats
from gssl_files.existing_output import (
    check_existing_graph,
    check_existing_table,
    check_node_table,
    check_source_graph,
)
from gssl_files.graph_formats import import_graph_format
from gssl_files.input_files import CODECS, get_extension, prefix_errors, unpack_files
from gssl_files.node_table_output import add_columns
from gssl_files.origin import GraphFile, Origin, hash_path, to_file_origin
from gssl_files.reading import TABLE_READERS
from gssl_files.result_tables import PARTITION_GLOB, TABLE_WRITERS, write_partitions
from gssl_files.table_spec import TableSpec
from gssl_graph import Columns, InputError
from gssl_graph.utils import (
    check_output_directory,
    check_output_path,
    replace_directory,
    replace_file,
    report_progress,
)

# By input extension. Pajek stores a network with node values as a project file (.paj).
_OUTPUT_EXTENSIONS = {".xml": ".graphml", ".net": ".paj", ".n3": ".ttl", ".owl": ".rdf"}


def check_output(path: Path, input_paths: Iterable[Path], in_place: bool) -> None:
    """Run the checks of the output `path` that do not require the graph."""
    if not path.suffix:
        check_output_directory(path, PARTITION_GLOB, input_paths)
        return
    check_output_path(path, () if in_place else input_paths, is_overridable=True)
    if (extension := get_extension(path)) not in (*TABLE_WRITERS, *formats.GRAPH_FORMATS):
        raise InputError(
            f"{path}: the output extension must be {', '.join(TABLE_WRITERS)} or that of the "
            f"input graph file; got {extension!r}."
        )


def find_graph_file(path: Path, origin: object) -> GraphFile | None:
    """Return the input graph file to copy to the output `path`; None if `path` is a table.

    Raise `InputError` if the graph with this `origin` cannot be written to `path`.
    """
    if isinstance(origin, str) and path.exists() and hash_path(path) in origin:
        raise InputError(
            f"{path} was an input of this saved run, and its content would be lost. Write to "
            "another file."
        )
    origin, extension = to_file_origin(origin), get_extension(path)
    if extension in TABLE_WRITERS or not path.suffix:
        if _is_same_as_any(path, {*origin.files} - {*origin.node_files}):
            raise InputError(
                f"{path} is an input, and its edges would be lost. Write to another file."
            )
        return None
    alternative = ""
    if graph_file := origin.graph_file:
        expected = _OUTPUT_EXTENSIONS.get(graph_file.extension, graph_file.extension)
        if extension != ".net" and _OUTPUT_EXTENSIONS.get(extension, extension) == expected:
            return graph_file
        alternative = f", or {expected} for a copy of the input graph file"
    raise InputError(
        f"{path}: this graph cannot be written as {extension}. Use "
        f"{', '.join(TABLE_WRITERS)}{alternative}."
    )


def write_file(columns: Columns, path: Path) -> None:
    """Write `columns` to `path` atomically."""
    origin = to_file_origin(columns.graph.origin)
    check_output(path, origin.files, columns.in_place or columns.overwrite)
    graph_file = find_graph_file(path, columns.graph.origin)
    columns.check_not_empty()
    if not columns.overwrite:
        _check_replaceable(path, origin, graph_file, columns)
    report_progress(f"writing {path.name}", 1.0)
    if not path.suffix:
        with replace_directory(path) as output_directory:
            write_partitions(columns, output_directory)
        return
    open_compressed: Any = CODECS.get(path.suffix.lower(), lambda file, _: file)
    with (
        replace_file(path) as file,
        # A compressor may close its stream, but `file` must stay open until it is synced.
        open(file.fileno(), "wb", closefd=False) as stream,
        open_compressed(stream, "wb") as output,
    ):
        if graph_file:
            _write_graph_file(graph_file, columns, output)
        elif _is_same_as_any(path, origin.node_files):
            _write_node_table(path, origin, columns, output)
        else:
            TABLE_WRITERS[get_extension(path)](columns, output)


def _check_replaceable(
    path: Path, origin: Origin, graph_file: GraphFile | None, columns: Columns
) -> None:
    if graph_file is None or origin.unjoined_graph is None:
        if not _is_same_as_any(path, origin.node_files):  # `_write_node_table` checks those.
            check_existing_table(path, columns)
        return
    with prefix_errors(graph_file.path):
        check_source_graph(origin.unjoined_graph, columns)
    if not _is_same_as_any(path, [graph_file.path]):
        check_existing_graph(path, origin.unjoined_graph, columns)


def _is_same_as_any(path: Path, files: Iterable[Path]) -> bool:
    return path.exists() and any(file.exists() and path.samefile(file) for file in files)


def _write_node_table(path: Path, origin: Origin, columns: Columns, output: BinaryIO) -> None:
    table_format = formats.TABLE_FORMATS[get_extension(path)]
    with unpack_files(path, formats.TABLE_FORMATS) as files, prefix_errors(path):
        (unpacked_path,) = files.values()
        (table,) = TABLE_READERS[table_format](unpacked_path, TableSpec("node", origin.options))
        check_node_table(table, columns)
        add_columns(unpacked_path, table_format, table, columns, output)


def _write_graph_file(graph_file: GraphFile, columns: Columns, output: BinaryIO) -> None:
    with prefix_errors(graph_file.path):
        if graph_file.has_changed():
            raise InputError("the file has changed since it was read. Read and classify it again.")
    with unpack_files(graph_file.path, formats.GRAPH_FORMATS, graph_file.extension) as files:
        unpacked_path, *_ = files.values()
        try:
            graph_format = import_graph_format(graph_file.extension)
            graph_format.write_annotated_copy(unpacked_path, columns, output)
        except InputError as error:
            raise InputError(f"{graph_file.path}: {error}") from None
