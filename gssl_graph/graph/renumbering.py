"""Detects that nodes which are identified by their indices may have been renumbered."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from gssl_graph.graph.graph import Graph

INDEX_ORIGIN = "igraph indices"
"""The `origin` of a graph whose nodes are indices that shift when one is deleted. It is saved."""


def are_distinct(names: Sequence[Hashable] | None) -> bool:
    """Whether `names` is not None and has no duplicates."""
    return names is not None and len(set(names)) == len(names)


def keeps_links(graph: Graph, edge_ends: NDArray[np.int32]) -> bool:
    """Whether every adjacent node pair of `graph` is in `edge_ends`, of shape (2, edge count).

    Without distinct names, that is the only evidence that each index still refers to the same node.
    """
    old_ends = np.stack([graph.sources, graph.targets])
    if np.array_equal(old_ends, edge_ends[:, : graph.edge_count]):
        return True

    def encode_pairs(ends: NDArray[np.int32]) -> NDArray[np.int64]:
        low, high = np.sort(ends[:, ends[0] != ends[1]], axis=0).astype(np.int64)
        keys: NDArray[np.int64] = low << 32 | high
        return keys

    return bool(np.isin(encode_pairs(old_ends), encode_pairs(edge_ends)).all())
