"""A copy of a problem whose nodes, edges and features are in a canonical order.

Floating-point sums depend on the order of their terms. Boosting amplifies a difference in the last
bit into different trees, so a run with trees works on this copy and is reproducible bit for bit.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.feature_extraction.features import FeatureBlock
from gssl_graph.graph import Graph, LazyColumns
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.problem.node_order import NodeOrder


@dataclass(frozen=True)
class CanonicalForm:
    """With only `graph` and `labels` given, it keeps the order of the input."""

    graph: AttributedGraph
    labels: TrainingLabels
    input_nodes: NDArray[np.intp] | None = None
    """The input index of each node of `graph`."""
    canonical_nodes: NDArray[np.intp] | None = None
    """The inverse permutation of `input_nodes`."""
    input_label_rows: NDArray[np.intp] | slice = slice(None)
    """The input row of each row of `labels`."""

    @classmethod
    def from_input(cls, graph: AttributedGraph, labels: TrainingLabels) -> Self:
        """Later calls for `graph` reuse the first order, in which `labels` only break ties."""

        def build_permutation() -> tuple[AttributedGraph, NDArray[np.intp], NDArray[np.intp]]:
            input_nodes = NodeOrder(graph, labels).sort_all_nodes()
            canonical_nodes = np.argsort(input_nodes)
            return _permute_graph(graph, input_nodes, canonical_nodes), input_nodes, canonical_nodes

        permuted_graph, input_nodes, canonical_nodes = graph.cache.get_or_compute(
            "canonical form", build_permutation
        )
        rows = np.argsort(canonical_nodes[labels.nodes])
        permuted_labels = replace(
            labels.select_rows(rows), nodes=canonical_nodes[labels.nodes[rows]]
        )
        return cls(permuted_graph, permuted_labels, input_nodes, canonical_nodes, rows)

    def to_canonical_node(self, node: int) -> int:
        return node if self.canonical_nodes is None else int(self.canonical_nodes[node])

    def to_input_node(self, node: int) -> int:
        return node if self.input_nodes is None else int(self.input_nodes[node])

    def restore_order(self, node_values: NDArray[Any]) -> NDArray[Any]:
        """`node_values`, which has a row per node of `graph`, in the order of the input."""
        return node_values if self.canonical_nodes is None else node_values[self.canonical_nodes]


def _permute_graph(
    original: AttributedGraph, input_nodes: NDArray[np.intp], canonical_nodes: NDArray[np.intp]
) -> AttributedGraph:
    graph, weights = _permute_edges(original, canonical_nodes)

    @cache
    def permute_column(name: str) -> list[Any]:
        column = original.graph.columns[name]
        return [column[node] for node in input_nodes.tolist()]

    graph.columns = LazyColumns(original.graph.columns, permute_column)
    blocks = sorted(original.get_feature_blocks(), key=lambda block: str(block.name))
    features = original.features and replace(
        original.features, blocks=tuple(_permute_block(block, input_nodes) for block in blocks)
    )
    targets = None if original.targets is None else original.targets[input_nodes]
    split_keys = original.split_keys and original.split_keys.select_nodes(input_nodes)
    return replace(
        original,
        graph=graph,
        weights=weights,
        features=features,
        targets=targets,
        split_keys=split_keys,
    )


def _permute_edges(
    original: AttributedGraph, canonical_nodes: NDArray[np.intp]
) -> tuple[Graph, NDArray[np.float64]]:
    """The renumbered graph with its edges sorted, and their weights."""
    graph, relations, node_count = original.graph, original.relations, original.node_count
    sources, targets = canonical_nodes[graph.sources], canonical_nodes[graph.targets]
    is_undirected = not graph.directed if graph.two_way is None else graph.two_way
    is_reversed = is_undirected & (sources > targets)
    sources[is_reversed], targets[is_reversed] = targets[is_reversed], sources[is_reversed]
    codes = relations.codes if relations else np.zeros(len(sources), np.int32)
    order = np.lexsort((original.weights, codes, sources * node_count + targets))
    sources, targets, weights = sources[order], targets[order], original.weights[order]
    if graph.row_starts is not None and not relations:
        indptr = np.searchsorted(sources, np.arange(node_count + 1))
        matrix = sparse.csr_array((weights, targets, indptr), (node_count, node_count))
        return Graph.from_matrix(matrix), weights
    permuted = Graph(range(node_count), sources, targets, directed=graph.directed)
    if relations and original.edge_type is not None:
        names = np.fromiter(relations.names, object)
        permuted.edge_columns = {original.edge_type: names[codes[order]]}
    return permuted, weights


def _permute_block(block: FeatureBlock, input_nodes: NDArray[np.intp]) -> FeatureBlock:
    if block.numeric_values is not None:
        return replace(block, numeric_values=block.numeric_values[input_nodes])
    counts = block.counts[input_nodes]
    counts.sort_indices()
    return replace(block, counts=counts)
