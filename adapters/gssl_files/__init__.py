"""Reads graphs from files and writes results to files. pyarrow is imported on first use."""

from os import PathLike
from pathlib import Path
from typing import Any

from scipy import sparse

from gssl_files.options import Options
from gssl_graph import Columns, Graph, InputError, Pieces, Request, adapter_for
from gssl_graph.utils import format_parameter, is_dataframe
lazy from gssl_files.cluster import ClusterFileGraph
lazy from gssl_files.node_table_output import write_frame
lazy from gssl_files.reading import GraphReader
lazy from gssl_files.writing import write_file

__all__ = ["read", "read_graph", "write"]


def read_graph(path: object, nodes: object = None, **keywords: Any) -> Graph:
    """Read a graph from edge lists, GraphML, GML, GEXF, Pajek, node-link JSON or RDF.

    Node ids are strings, exactly as written. Property names are case-insensitive. Most files need
    no keyword; if a file is ambiguous, the error names the keyword to pass.

    Parameters
    ----------
    path
        A file, a directory, a pandas table of edges, or a list of those; or a Dask table.
        The extension determines the format. Each table's header identifies it as edges or nodes.
    nodes
        Tables with the column `id` and the node properties. They need not list every node.
    links
        For a table of events, such as payments: the columns that identify related entities. Each
        row is then a node to label, linked to a node for each such value. `"payer=account"` and
        `"payee=account"` make equal values in two columns one node.
    link_separator
        The separator of the values in a `links` cell, such as `";"`; `""` for none.
    typed_ids
        Whether ids are unique only within the types in edge columns such as `source_type`.
        If so, each id is prefixed with its type: `Person:1`.
    missing
        The strings that denote a missing value besides an empty cell, such as `"NA"`.
    label_separator
        The separator of the classes in a node's label, such as `";"`; `""` for none.
    multi_label
        Whether a node table may give a node several classes, with a row for each.
    source, target, id
        The names of the id columns, if they are not the default names.
    edge_columns, node_columns
        A name for every column of a table that has no header, as a list or comma-separated.
    separator, decimal, comment, quote, encoding
        For text tables: the cell separator (a space for any whitespace), the decimal mark, the
        comment prefix (`""` for none), `""` if quotes are ordinary text, and the encoding if it
        is not UTF-8.
    sheets
        The sheets of a workbook to read.
    format
        An extension, such as `"csv"`, that overrides the file's extension.

    Raises
    ------
    InputError
        If a file is unreadable or ambiguous.

    Examples
    --------
    >>> classify(read("citations.csv", nodes="papers.csv"), "topic")  # doctest: +SKIP
    """
    options = Options(**keywords)
    node_inputs = [] if nodes is None else _ensure_list(nodes)
    if isinstance(path, str | PathLike | list | tuple) or is_dataframe(path):
        reader = GraphReader(options)
        if options.links:
            reader.read_events(_ensure_list(path))
        else:
            reader.read_edges(_ensure_list(path), node_inputs)
        reader.read_nodes(node_inputs)
        return reader.build_graph()
    if options.links:
        raise InputError(
            f"{format_parameter('links')} requires a file or a pandas table on one machine; got "
            f"a {type(path).__name__}."
        )
    return ClusterFileGraph(_get_partitions(path), node_inputs, options)


def read(graph_source: object, request: Request, /) -> Graph:
    return read_graph(graph_source, request.nodes, missing=request.missing, decimal=request.decimal)


def write(destination: object, columns: Columns, /) -> None:
    if isinstance(destination, str | PathLike):
        write_file(columns, Path(destination).expanduser())
    elif is_dataframe(destination):
        write_frame(destination, columns)
    else:
        raise _create_unsupported_type_error(destination)


def _create_unsupported_type_error(graph_source: object) -> InputError:
    return InputError(
        f"no adapter takes a {type(graph_source).__name__}. Expected a NetworkX graph, an igraph "
        "graph, a Neo4jGraph or a file path; classify also accepts a pandas table of edges, a "
        "SciPy sparse matrix and a gssl.Graph."
    )


def _get_partitions(graph_source: object) -> Pieces:
    if isinstance(graph_source, Pieces):
        return graph_source
    if not (isinstance(graph_source, Graph) or sparse.issparse(graph_source)):
        adapter = adapter_for(graph_source)
        if adapter.read is read:  # This package is the fallback adapter.
            raise _create_unsupported_type_error(graph_source)
        if isinstance(partitions := adapter.read(graph_source, Request()), Pieces):
            return partitions
    raise InputError(
        f"a node table requires a file or a table of edges as the graph; got a "
        f"{type(graph_source).__name__}. Pass it to classify, with labels as a mapping or a Series."
    )


def _ensure_list(inputs: object) -> list[object]:
    return list(inputs) if isinstance(inputs, list | tuple) else [inputs]
