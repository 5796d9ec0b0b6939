"""A graph whose edges stay on a cluster. Each worker reads its partitions with `GraphReader`."""

import hashlib
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from gssl_files.arrow_utils import deduplicate_rows, factorize_column, is_arrow_array
from gssl_files.column_names import find_name
from gssl_files.conversions import check_near_duplicates
from gssl_files.file_graph import attach_columns, create_base_graph
from gssl_files.id_types import collect_typed_ids, describe_type_conflict
from gssl_files.missing_weights import (
    ExampleEdges,
    check_missing_weights,
    find_example_edges,
    list_required_weights,
)
from gssl_files.options import Options
from gssl_files.origin import Origin
from gssl_files.parsed_graph import Loader, ParsedGraph
from gssl_files.reading import GraphReader
from gssl_files.run_checks import SAMPLE_SIZE, check_run, load_sample
from gssl_files.tables.table import parse_gephi_directions
from gssl_graph import ClusterGraph, Graph, InputError, Pieces, Request
from gssl_graph.utils import (
    bind_parameter_formatter,
    format_parameter,
    is_dataframe,
    is_missing,
    report_progress,
)


class _PartitionStats(NamedTuple):
    """The result of the first pass over one or more partitions."""

    degrees: Any
    """An Arrow table with the columns `id`, `out` and `in`."""
    typed_ids: Any
    """An Arrow table of the distinct pairs of `id` and `type`."""
    samples: dict[str, list[Any]]
    """The first values of each edge property."""
    relations: set[str]
    flags: set[str]
    """The flags that are true of any partition; see `_compute_stats`."""
    headers: set[tuple[tuple[str, ...], bool]]
    """Each header, and whether its table has rows."""
    id_spaces: set[str]
    files: set[Path]
    nullable_columns: set[str]
    """The edge columns that may contain missing values."""
    checksums: set[int]


class ClusterFileGraph(ClusterGraph):
    """The equivalent of `FileGraph` for edge tables that are partitioned on a cluster."""

    origin: Origin

    def __init__(self, partitions: Pieces, node_inputs: Sequence[object], options: Options) -> None:
        reader = GraphReader(options)
        reader.read_nodes(node_inputs)
        report_progress("listing the nodes", 0.0)
        stats = partitions.map(bind_parameter_formatter(_compute_stats), options).fold(_merge_stats)
        if not len(stats.degrees):
            raise InputError("the edge table must have at least 1 row; it has no edges.")
        _check_independent_files(stats.headers, stats.id_spaces | _get_id_spaces(reader))
        _check_untyped_ids(stats.typed_ids, options)
        ids = stats.degrees["id"].combine_chunks()
        if "untyped" in stats.flags:
            check_near_duplicates("ids", ids)
        if "directed by type" in stats.flags:
            directed_by_type = _find_directed_types(partitions, options, stats)
        else:
            directed_by_type = {}
        directed = any(directed_by_type.values()) if directed_by_type else "directed" in stats.flags
        samples = {name: values.copy for name, values in stats.samples.items()}
        relation = min(stats.relations, default=None)
        no_edges = np.empty(0, np.int32)
        reader.files.update(dict.fromkeys(stats.files))
        self._local_graph = reader.build_graph(
            ParsedGraph(ids, no_edges, no_edges, directed, {}, samples, relation),
            has_integer_ids="text ids" not in stats.flags,
        )
        joined_ids = self._local_graph.parsed_graph.ids  # The nodes of the node tables come first.
        degrees = np.zeros((2, len(joined_ids)), np.int64)
        node_indices = pc.index_in(ids, joined_ids).to_numpy()
        degrees[:, node_indices] = [stats.degrees[name].to_numpy() for name in ("out", "in")]
        self._parsed_partitions = partitions.map(
            bind_parameter_formatter(_parse_partition), options, directed_by_type, stats.checksums
        )
        self._nullable_columns = stats.nullable_columns
        graphs = self._parsed_partitions.map(_create_partition_graph, options, Request())
        super().__init__(self._local_graph.create_run_graph(Request()), graphs, joined_ids, degrees)

    def for_run(self, request: Request) -> Graph:
        options, edge_type = self.origin.options, request.edge_type
        graph = ClusterGraph(
            self._local_graph.create_run_graph(request),
            self._parsed_partitions.map(
                _create_partition_graph, options, Request(edge_type=edge_type)
            ),
            self.ids,
            self.degrees,
        )
        check_run(graph, self._local_graph.parsed_graph, self.origin, request)
        for weight in list_required_weights(request):
            if find_name(weight, self._nullable_columns):
                examples = self._parsed_partitions.map(
                    bind_parameter_formatter(_find_partition_examples), options, weight, edge_type
                )
                check_missing_weights(examples.fold(_merge_examples), weight)
        return graph


def _check_independent_files(
    headers: set[tuple[tuple[str, ...], bool]], id_spaces: set[str]
) -> None:
    """Raise `InputError` for neo4j-admin's header files and id spaces, which span files."""
    for header, has_rows in headers:
        if not has_rows and (header, True) not in headers:
            raise InputError(
                f"the header {list(header)} stands alone in a file, but a cluster reads each file "
                f"independently. Omit that file, and pass {format_parameter('edge_columns')}."
            )
    if len(id_spaces) > 1:
        raise InputError(
            "a cluster supports one id space; got the id spaces "
            f"{sorted(filter(None, id_spaces))}. Make the ids distinct, and remove the id spaces "
            "from the headers."
        )


def _check_untyped_ids(typed_ids: Any, options: Options) -> None:
    conflict = describe_type_conflict(typed_ids)
    if options.typed_ids or conflict:
        cause = conflict or f"got {format_parameter('typed_ids', True)}"
        raise InputError(
            f"{cause}, but a cluster cannot separate ids by type. Make the ids distinct, or pass "
            f"{format_parameter('typed_ids', False)} if equal ids are one node regardless of type."
        )


def _compute_checksum(partition: Any, graph: ParsedGraph) -> int:
    """Return a checksum of a file, or of a frame's edges and numbers regardless of row order."""
    if not is_dataframe(partition):
        with Path(partition).open("rb") as file:
            return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8])
    id_hashes = pd.util.hash_array(graph.ids.to_numpy(zero_copy_only=False), categorize=False)
    # The shift makes the product depend on the edge's direction.
    checksum = int((id_hashes[graph.sources] * (id_hashes[graph.targets] >> np.uint64(1))).sum())
    if not (numeric_columns := partition.select_dtypes("number")).empty:
        checksum += int(pd.util.hash_pandas_object(numeric_columns, index=False).to_numpy().sum())
    return checksum


def _parse_partition(
    partition: object, options: Options, directed_by_type: Mapping[Any, bool], checksums: set[int]
) -> ParsedGraph:
    graph = _read_partition(partition, options).build_edge_graph()
    if _compute_checksum(partition, graph) not in checksums:
        raise InputError(
            "the edges changed while they were read: a partition's checksum differs between two "
            "passes. Save them to files, and read that copy."
        )
    if not directed_by_type:
        return graph
    directed = np.fromiter(map(directed_by_type.get, _load_type_column(graph)), bool)
    return replace(graph, directed=directed)


def _create_partition_graph(parsed_graph: ParsedGraph, options: Options, request: Request) -> Graph:
    graph = create_base_graph(parsed_graph.ids.to_pylist(), parsed_graph, Origin(options=options))
    attach_columns(graph, parsed_graph, request)
    return graph


def _find_partition_examples(
    parsed_graph: ParsedGraph, options: Options, weight: str, edge_type: str | None
) -> ExampleEdges:
    graph = _create_partition_graph(parsed_graph, options, Request(edge_type=edge_type))
    return find_example_edges(graph, parsed_graph, weight, edge_type)


def _merge_examples(examples: Sequence[ExampleEdges]) -> ExampleEdges:
    return dict(ChainMap(*examples))


def _find_directed_types(
    partitions: Pieces, options: Options, stats: _PartitionStats
) -> dict[Any, bool]:
    """Map each value of the Type column, over all `partitions`, to whether it is directed."""
    graphs = partitions.map(_parse_partition, options, {}, stats.checksums)
    types = list(graphs.map(_load_type_column).map(set).fold(_merge_sets))
    is_directed = np.broadcast_to(parse_gephi_directions(pa.array(types)), len(types))
    return dict(zip(types, is_directed.tolist(), strict=True))


def _load_type_column(graph: ParsedGraph) -> Any:
    return graph.edge_columns[find_name("type", graph.edge_columns) or ""]()


def _read_partition(partition: object, options: Options) -> GraphReader:
    reader = GraphReader(options)
    reader.read_edges([partition])
    if reader.graph_file:
        raise InputError(f"a cluster reads only tables of edges; got the graph file {partition}.")
    return reader


def _get_id_spaces(reader: GraphReader) -> set[str]:
    return {id_space for table in reader.tables for id_space in table.id_spaces}


def _compute_stats(partition: object, options: Options) -> _PartitionStats:
    reader = _read_partition(partition, options)
    # These must precede `build_edge_graph`, which releases the edge tables.
    headers = {(tuple(table.header), bool(len(table))) for table in reader.tables}
    has_integer_ids = reader.has_integer_ids
    has_untyped_table = reader.has_untyped_table
    id_spaces = _get_id_spaces(reader)
    typed_ids = collect_typed_ids([] if options.typed_ids is False else reader.tables)
    graph = reader.build_edge_graph()
    out_degrees = np.bincount(graph.sources, minlength=len(graph.ids))
    in_degrees = np.bincount(graph.targets, minlength=len(graph.ids))
    flags = {
        "directed": np.any(graph.directed),
        # The Type column may have only Gephi's direction values here, but others elsewhere.
        "directed by type": is_dataframe(partition) and not np.all(graph.directed),
        "text ids": len(graph.ids) and not has_integer_ids,
        "untyped": has_untyped_table,
    }
    return _PartitionStats(
        degrees=pa.table({"id": graph.ids, "out": out_degrees, "in": in_degrees}),
        typed_ids=typed_ids,
        samples={name: load_sample(load) for name, load in graph.edge_columns.items()},
        relations={graph.relation} if graph.relation else set(),
        flags={flag for flag, is_set in flags.items() if is_set},
        headers=headers,
        id_spaces=id_spaces,
        files=set(reader.files),
        nullable_columns={
            name
            for name in graph.table_slices
            if options.missing or _has_missing_values(graph.edge_columns[name])
        },
        checksums={_compute_checksum(partition, graph)},
    )


def _has_missing_values(load: Loader) -> bool:
    try:
        values = load()
    except InputError:  # An invalid property is an error only if the run reads it.
        return False
    if is_arrow_array(values):
        return bool(pc.any(pc.equal(pc.utf8_trim_whitespace(values.fill_null("")), "")).as_py())
    return isinstance(values, list) and any(map(is_missing, values))


def _merge_stats(stats: Sequence[_PartitionStats]) -> _PartitionStats:
    degrees, typed_ids, samples, *set_fields = zip(*stats, strict=True)
    table = pa.concat_tables(degrees)
    # Sources come first, as on one machine: a feature array with a row per node needs that order.
    is_source = pc.greater(table["out"], 0)
    table = pa.concat_tables([table.filter(is_source), table.filter(pc.invert(is_source))])
    ids, codes = factorize_column(table["id"])
    total_degrees = {
        direction: np.bincount(codes, table[direction], len(ids)).astype(np.int64)
        for direction in ("out", "in")
    }
    merged_samples = {
        name: [value for sample in samples for value in sample.get(name, ())][:SAMPLE_SIZE]
        for name in chain(*samples)
    }
    return _PartitionStats(
        pa.table({"id": ids, **total_degrees}),
        deduplicate_rows(pa.concat_tables(typed_ids)),
        merged_samples,
        *map(_merge_sets, set_fields),
    )


def _merge_sets(sets: Sequence[set[Any]]) -> set[Any]:
    return set().union(*sets)
