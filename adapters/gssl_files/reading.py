"""Reads the input files and tables, and combines them into one graph."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from os import PathLike
from pathlib import Path, PurePath
from urllib.parse import unquote

import pyarrow as pa

from gssl_files import formats
from gssl_files.edge_filters import remove_excluded_edges
from gssl_files.file_graph import FileGraph
from gssl_files.graph_formats import import_graph_format
from gssl_files.id_types import qualify_typed_ids
from gssl_files.input_files import (
    CODECS,
    get_base_name,
    get_extension,
    list_files,
    prefix_errors,
    unpack_files,
)
from gssl_files.joins import concatenate_edge_tables, qualify_id_spaces
from gssl_files.links import check_scalar_endpoints, create_link_tables
from gssl_files.options import Options
from gssl_files.origin import GraphFile, Origin
from gssl_files.parsed_graph import ParsedGraph
from gssl_files.result_tables import is_result_header
from gssl_files.table_spec import TableSpec
from gssl_files.tables import delimited, excel, gds, typed_formats
from gssl_files.tables.neo4j import BLOOM_SOURCE_COLUMN
from gssl_files.tables.table import Table
from gssl_files.visual_attributes import find_visual_attributes
from gssl_graph import InputError
from gssl_graph.utils import format_parameter, is_dataframe, report_progress

TABLE_READERS = {
    "delimited": delimited.read_delimited,
    "excel": excel.read_workbook,
    "parquet": typed_formats.read_parquet,
    "json_lines": typed_formats.read_json_lines,
    "vertex_values": typed_formats.read_pajek_values,
}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class _HeaderTracker:
    """Records the tables in reading order, to find the header of a file that has none."""

    def __init__(self) -> None:
        self._detached_header: Sequence[str] | None = None
        """The header of the latest header-only file, while it applies to the following files."""
        self._headers_by_base_name: dict[str, Sequence[str]] = {}
        self._is_previous_empty = False
        self._first_edge_file: tuple[str, Table] | None = None

    def find_header(self, file_name: str) -> Sequence[str] | None:
        """Return the header from a neo4j-admin header file, or from Spark's first partition."""
        base_name = re.sub(r"[-_.]?\d+$", "", get_base_name(PurePath(file_name)))
        if header := self._headers_by_base_name.get(base_name):
            return header
        if self._first_edge_file:
            first_name, first_table = self._first_edge_file
            if first_table.is_headerless and _are_partitions(file_name, first_name):
                return first_table.header
        return self._detached_header

    def record_table(self, file_name: str, table: Table) -> None:
        if table.header != self._detached_header:
            # After two consecutive header-only files, the following rows could belong to either.
            self._detached_header = None if len(table) or self._is_previous_empty else table.header
        self._is_previous_empty = not len(table)
        if not len(table) and "header" in PurePath(file_name).name.lower():
            self._headers_by_base_name[get_base_name(PurePath(file_name))] = table.header
        if table.element_type == "node":
            return
        if self._first_edge_file is None:
            self._first_edge_file = file_name, table
            return
        first_name, first_table = self._first_edge_file
        if table.is_headerless or (
            first_table.is_headerless and not _are_partitions(file_name, first_name)
        ):
            raise InputError(
                f"{'the file' if table.is_headerless else first_name} has no header, so among "
                "several files it cannot be identified as edges. Pass a node table as "
                f"{format_parameter('nodes')}, and omit other files. If all contain edges, add a "
                "header to each, or name the columns of all: "
                f"{format_parameter('edge_columns', ['source', 'target'])}."
            )


class GraphReader:
    """Accumulates inputs through the `read_*` methods; `build_graph` then combines them."""

    def __init__(self, options: Options) -> None:
        self.graph_file: GraphFile | None = None
        self.files: dict[Path, None] = {}
        """The input files, which an output must not replace."""
        self.tables: list[Table] = []
        self._options = options
        self._gds_names: dict[str, str] = {}
        self._parsed_graph: ParsedGraph | None = None
        self._event_ids: list[str] | None = None
        self._node_files: set[Path] = set()
        self._edge_files: set[Path] = set()

    @property
    def has_integer_ids(self) -> bool:
        """True only for in-memory tables: ids from files are text, regardless of storage type."""
        return not self.files and all(table.has_integer_ids for table in self.tables)

    @property
    def has_untyped_table(self) -> bool:
        return any(table.is_untyped for table in self.tables)

    def read_edges(self, inputs: Sequence[object], node_inputs: Sequence[object] = ()) -> None:
        """Read `inputs`, which may include node tables. Skip `node_inputs` inside directories."""
        node_paths = {path.resolve() for path in _select_paths(node_inputs)}
        self._read_inputs(inputs, TableSpec("edge", self._options), node_paths)

    def read_events(self, inputs: Sequence[object]) -> None:
        """Read tables whose rows are the target nodes, and whose `links` columns give the edges."""
        self.read_nodes(inputs)
        self._event_ids = [node for table in self.tables for node in table.ids[0].to_pylist()]
        self.tables = [*self.tables, *create_link_tables(self.tables, self._options)]

    def read_nodes(self, inputs: Sequence[object]) -> None:
        self._read_inputs(inputs, TableSpec("node", self._options), set())

    def _read_inputs(
        self, inputs: Sequence[object], spec: TableSpec, deferred_paths: set[Path]
    ) -> None:
        for source in inputs:
            if is_dataframe(source):
                self.tables.append(typed_formats.read_frame(source, spec))
            elif not isinstance(source, str | PathLike):
                raise InputError(
                    f"expected a file path or a pandas table of {spec.element_type}s; got a "
                    f"{type(source).__name__}."
                )
        explicit_paths = {path.resolve() for path in _select_paths(inputs)}
        paths = {  # The keys deduplicate files that are listed twice.
            file.resolve(): file
            for path in _select_paths(inputs)
            for file in list_files(path, formats.DIRECTORY_EXTENSIONS)
        }
        for skipped_path in self._node_files | (deferred_paths - explicit_paths):
            paths.pop(skipped_path, None)
        headers = _HeaderTracker()
        for resolved_path, path in paths.items():
            report_progress(f"reading {path.name}", 0.0)
            tables = self._read_file(path, spec, headers, is_only_file=len(paths) == 1)
            is_from_directory = spec.element_type == "edge" and resolved_path not in explicit_paths
            if is_from_directory and len(tables) == 1 and is_result_header(tables[0].header):
                continue
            self.files[resolved_path] = None
            self.tables += tables
            if any(table.element_type == "edge" for table in tables):
                self._edge_files.add(resolved_path)
            if any(table.element_type == "node" for table in tables):
                self._node_files.add(resolved_path)

    def _read_file(
        self, path: Path, spec: TableSpec, headers: _HeaderTracker, is_only_file: bool
    ) -> list[Table]:
        tables = []
        is_graph_input = spec.element_type == "edge"
        override = f".{self._options.format.lower().lstrip('.')}" if self._options.format else ""
        # The graph readers select their syntax by the extension.
        suffix = override if is_graph_input and override in formats.GRAPH_FORMATS else ""
        with unpack_files(path, formats.DIRECTORY_EXTENSIONS, suffix) as files:
            is_only_file = is_only_file and len(files) == 1
            for name, file in files.items():
                with prefix_errors(name):
                    extension = _resolve_extension(get_extension(file), override, is_graph_input)
                    if not is_only_file and gds.is_metadata_file(name):
                        # Mapping files sort before the schema, and take precedence.
                        self._gds_names = gds.read_identifiers(file) | self._gds_names
                    elif not file.stat().st_size:
                        # An empty table among several is valid: Spark writes empty partitions.
                        if is_only_file or extension in formats.GRAPH_FORMATS:
                            raise InputError("the file is empty.")
                    elif extension in formats.GRAPH_FORMATS:
                        self._read_graph_file(path, file, extension)
                    else:
                        table_format = formats.TABLE_FORMATS[extension]
                        has_edges = is_graph_input and extension not in formats.NODE_EXTENSIONS
                        file_spec = TableSpec(
                            "edge" if has_edges else "node",
                            self._options,
                            allow_nodes=has_edges and (not is_only_file or table_format == "excel"),
                            inherited_header=headers.find_header(name),
                        )
                        for table in TABLE_READERS[table_format](file, file_spec):
                            headers.record_table(name, table)
                            table = _add_partition_columns(table, path)
                            tables.append(replace(table, file_name=name))
        return tables

    def _read_graph_file(self, path: Path, unpacked_path: Path, extension: str) -> None:
        if self.graph_file:
            raise InputError(
                f"expected at most one graph file; already read {self.graph_file.path}. Pass only "
                "one of them."
            )
        graph_format = import_graph_format(extension)
        if formats.GRAPH_FORMATS[extension] == "node_link":
            graph = graph_format.read_graph(unpacked_path, self._options)
        else:
            graph = graph_format.read_graph(unpacked_path)
        excluded_names = graph.non_feature_columns | find_visual_attributes(graph.columns)
        self._parsed_graph = replace(graph, non_feature_columns=excluded_names)
        self.graph_file = GraphFile.from_path(path, extension)

    def build_edge_graph(self) -> ParsedGraph:
        """Return the graph without the node tables. Call it once: it releases the edge tables."""
        tables = gds.add_columns_from_file_names(self.tables, self._gds_names)
        edge_tables = [table for table in tables if table.element_type == "edge"]
        if any(
            BLOOM_SOURCE_COLUMN in table.id_names and not table.is_redundant
            for table in edge_tables
        ):
            edge_tables = [table for table in edge_tables if not table.is_redundant]
        self.tables = [table for table in tables if table.element_type == "node"]
        if self.graph_file and edge_tables:
            raise InputError(
                f"the graph file {self.graph_file.path} cannot be combined with edge lists."
            )
        if not (self._parsed_graph or edge_tables):
            if not tables:
                raise InputError("expected a file path or a pandas table; got no table to read.")
            raise TableSpec("edge", self._options).create_missing_id_error(tables[0].header)
        for table in edge_tables:
            check_scalar_endpoints(table, self._options)
        return remove_excluded_edges(self._parsed_graph or concatenate_edge_tables(edge_tables))

    def build_graph(
        self, edge_graph: ParsedGraph | None = None, has_integer_ids: bool = True
    ) -> FileGraph:
        """Join the node tables to the edges.

        A caller that has read the edges itself passes `edge_graph` and its `has_integer_ids`.
        """
        id_types: tuple[str, ...] = ()
        if edge_graph is None:
            self.tables = list(qualify_id_spaces(self.tables))
            self.tables, id_types = qualify_typed_ids(self.tables, self._options)
        # These must precede `build_edge_graph`, which releases the edge tables.
        has_integer_ids = has_integer_ids and self.has_integer_ids
        has_untyped_table = self.has_untyped_table
        edge_graph = edge_graph or self.build_edge_graph()
        origin = Origin(
            files=tuple(self.files),
            graph_file=self.graph_file,
            options=self._options,
            node_files=tuple(self._node_files - self._edge_files),
            id_names=tuple(name for table in self.tables for name in table.id_names if name),
            has_untyped_table=has_untyped_table,
            unjoined_graph=self._parsed_graph,
            id_types=id_types,
        )
        graph = FileGraph(edge_graph, self.tables, origin, has_integer_ids, self._event_ids)
        pa.default_memory_pool().release_unused()  # The pool would retain the edge tables' memory.
        return graph


def _select_paths(inputs: Sequence[object]) -> list[Path]:
    return [Path(source).expanduser() for source in inputs if isinstance(source, str | PathLike)]


def _add_partition_columns(table: Table, path: Path) -> Table:
    """Add the columns that Spark, Dask and Hive encode in directory names: `type=CITES/`."""
    columns = dict(table.columns)
    for directory in takewhile(lambda parent: "=" in parent.name, path.parents):
        name, _, text = map(unquote, directory.name.partition("="))
        columns.setdefault(name, partial(pa.repeat, "" if text == _HIVE_NULL else text, len(table)))
    return replace(table, columns=columns)


def _are_partitions(first_name: str, second_name: str) -> bool:
    """Whether two file names differ only in their digits."""
    return re.sub(r"\d+", "", first_name) == re.sub(r"\d+", "", second_name)


def _resolve_extension(file_extension: str, override: str, is_graph_input: bool) -> str:
    """Return `override` if it is set, except for a node table with a supported `file_extension`."""
    supported = formats.EXTENSIONS if is_graph_input else formats.TABLE_FORMATS
    use_override = override and (is_graph_input or file_extension not in supported)
    extension = override if use_override else file_extension
    if extension not in supported:
        description = "format" if is_graph_input else "node table format"
        names = ", ".join(name.removeprefix(".") for name in supported)
        raise InputError(
            f"unsupported {description}: {extension[1:] or 'no extension'}. Rename the file, or "
            f"pass {format_parameter('format')} as one of {names}. It may be compressed as "
            f"{', '.join(CODECS)} or .zip."
        )
    return extension
