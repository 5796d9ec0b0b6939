"""Imports the module of a graph file format on first use."""

from collections.abc import Callable
from typing import Any

from gssl_files.formats import GRAPH_FORMATS
lazy from gssl_files.graphs import gexf, gml, graphml, node_link, pajek, rdf

# Each lambda resolves one lazy import, so that the other formats' libraries are not loaded.
_MODULE_GETTERS: dict[str, Callable[[], Any]] = {
    "gexf": lambda: gexf,
    "gml": lambda: gml,
    "graphml": lambda: graphml,
    "node_link": lambda: node_link,
    "pajek": lambda: pajek,
    "rdf": lambda: rdf,
}


def import_graph_format(extension: str) -> Any:
    return _MODULE_GETTERS[GRAPH_FORMATS[extension]]()
