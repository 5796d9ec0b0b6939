"""Removes the rows that are not edges of the graph: earlier predictions and negated statements."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_files.arrow_utils import take_values, to_python_list, to_text
from gssl_files.column_names import find_name, normalize_name
from gssl_files.parsed_graph import Loader, ParsedGraph
from gssl_graph import OWN_EDGE, own_edges
from gssl_graph.utils import get_local_name

_RELATION_NAMES = {"predicate", "relation", "edgelabel", "label", "type"}
_TRUE_TEXTS = {"true", "t", "yes", "y", "1"}


def remove_excluded_edges(graph: ParsedGraph) -> ParsedGraph:
    """Return `graph` without the edges that a run wrote, and without negated statements."""
    if graph.exclude_label_edges:
        exclude_label_edges = partial(_filter_label_graph, graph.exclude_label_edges)
        graph = replace(graph, exclude_label_edges=exclude_label_edges)
    is_excluded = _find_negated_edges(graph)
    if (marker := find_name(OWN_EDGE, graph.edge_columns)) is not None:
        is_excluded |= own_edges(to_python_list(graph.edge_columns[marker]()))
    return _select_edges(graph, np.flatnonzero(~is_excluded)) if is_excluded.any() else graph


def _filter_label_graph(create_graph: Callable[[str], ParsedGraph], label: str) -> ParsedGraph:
    return remove_excluded_edges(create_graph(label))


def _find_negated_edges(graph: ParsedGraph) -> NDArray[np.bool_]:
    """Return the mask of edges with `negated` (Biolink, KGX) or the qualifier NOT (GO, HPO)."""
    is_negated = np.zeros(len(graph.sources), bool)
    loaders = {
        normalize_name(get_local_name(name)): load for name, load in graph.edge_columns.items()
    }
    if not (graph.relation or loaders.keys() & _RELATION_NAMES):
        return is_negated
    if load := loaders.get("negated"):
        is_negated |= np.fromiter((text in _TRUE_TEXTS for text in _load_lowercase(load)), bool)
    if load := loaders.get("qualifier"):
        is_negated |= np.fromiter(
            ("not" in text.split("|") for text in _load_lowercase(load)), bool
        )
    return is_negated


def _load_lowercase(load: Loader) -> list[str]:
    return [(to_text(value) or "").strip().lower() for value in to_python_list(load())]


def _select_edges(graph: ParsedGraph, indices: NDArray[np.intp]) -> ParsedGraph:
    return replace(
        graph,
        sources=graph.sources[indices],
        targets=graph.targets[indices],
        directed=np.broadcast_to(graph.directed, len(graph.sources))[indices],
        edge_columns={
            name: partial(_load_selection, load, indices)
            for name, load in graph.edge_columns.items()
        },
        table_slices={
            name: [slice(*np.searchsorted(indices, [rows.start, rows.stop])) for rows in slices]
            for name, slices in graph.table_slices.items()
        },
    )


def _load_selection(load: Loader, indices: NDArray[np.intp]) -> Any:
    return take_values(load(), indices)
