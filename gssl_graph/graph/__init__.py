"""The adapter interface: the request of a run, the graph that is read, and the output columns."""

from gssl_graph.graph.adapter import Adapter, adapter_for, adapter_named
from gssl_graph.graph.columns import OWN_EDGE, ClassEdges, Columns, own_edges
from gssl_graph.graph.graph import Column, Graph, RawColumn
from gssl_graph.graph.lazy_columns import LazyColumns
from gssl_graph.graph.ownership import check_records, check_replacement, check_write
from gssl_graph.graph.property_names import Scalar, as_scalar, build_probability_names, check_prefix
from gssl_graph.graph.provenance import Provenance, Target
from gssl_graph.graph.recognition import find_result_names, find_stripped_result_names
from gssl_graph.graph.request import Request
from gssl_graph.graph.writing import write_columns

__all__ = [
    "OWN_EDGE",
    "Adapter",
    "ClassEdges",
    "Column",
    "Columns",
    "Graph",
    "LazyColumns",
    "Provenance",
    "RawColumn",
    "Request",
    "Scalar",
    "Target",
    "adapter_for",
    "adapter_named",
    "as_scalar",
    "build_probability_names",
    "check_prefix",
    "check_records",
    "check_replacement",
    "check_write",
    "find_result_names",
    "find_stripped_result_names",
    "own_edges",
    "write_columns",
]
