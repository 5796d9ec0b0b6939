"""Pseudo-random orders and samples of nodes that do not depend on the order of the input.

Nodes are keyed by Weisfeiler-Lehman hashes: each round combines a node's hash with the weighted
mean of its neighbors' hashes. Node ids only break the remaining ties, since they differ between
graph sources.
"""

import zlib
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gssl_graph.errors import DistributedGraphError
from gssl_graph.feature_extraction.features import FeatureBlock
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.utils.cache import cached

Hashes = NDArray[np.uint64]

# Summation order changes a float64 by about 1e-16, which rounding to this many steps removes.
_QUANTIZATION_STEPS = 2.0**20
_LABEL_ROUND_COUNT = 4


class NodeOrder:
    """The orders for one graph and its labels."""

    def __init__(self, graph: AttributedGraph, labels: TrainingLabels) -> None:
        self._graph, self._labels = graph, labels

    def shuffle_nodes(self, nodes: NDArray[np.intp], seed: int = 0) -> NDArray[np.intp]:
        """A pseudo-random permutation of the indices into `nodes`.

        The order of two nodes mostly depends on their 2-hop neighborhoods, so it is stable under
        changes elsewhere in the graph.
        """
        hashes = _compute_local_hashes(self._graph)[nodes]
        order = np.argsort(hashes)
        sorted_hashes = hashes[order]
        if (is_tied := _find_ties(sorted_hashes)).any():
            tied = order[is_tied]
            order[is_tied] = tied[self._sort_nodes(nodes[tied], hashes[tied])]
        # Numbering the nodes with equal hashes scatters them, as a random permutation would.
        occurrences = np.arange(len(nodes)) - np.searchsorted(sorted_hashes, sorted_hashes)
        salt = np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
        keys = _mix_bits(sorted_hashes + _mix_bits(occurrences.astype(np.uint64) + salt))
        return order[np.argsort(keys)]

    def shuffle_labeled_nodes(self, nodes: NDArray[np.intp]) -> NDArray[np.intp]:
        """Like `shuffle_nodes` for any subset of the labeled nodes, from one cached permutation."""
        return np.argsort(self._label_ranks[np.searchsorted(self._labels.nodes, nodes)])

    def sample_by_labels(self, mask: NDArray[np.bool_], max_count: int) -> NDArray[np.intp]:
        """Like `sample_nodes`, for a statistic that also depends on the labels near a node."""
        nodes = np.flatnonzero(mask)
        if len(nodes) > max_count:
            nodes = _draw_systematic_sample(nodes, self._label_hashes, max_count)
        return nodes[self.shuffle_nodes(nodes)]

    def sort_all_nodes(self) -> NDArray[np.intp]:
        """All nodes in a canonical order."""
        graph, labeled_nodes, hashes = self._graph, self._labels.nodes, self._label_hashes
        if graph.graph.directed:
            hashes = _combine_hashes(hashes, _sum_successor_hashes(graph, hashes))
        hashes = _refine_hashes(graph, hashes, 1)
        # Equivalent labeled nodes go to different folds, which distinguishes their neighbors too.
        ranks = np.argsort(self._sort_nodes(labeled_nodes, hashes[labeled_nodes]))
        hashes[labeled_nodes] += ranks.astype(np.uint64)
        hashes = _refine_hashes(graph, _mix_bits(hashes), _LABEL_ROUND_COUNT)
        return self._sort_nodes(np.arange(graph.node_count), hashes)

    def _sort_nodes(self, nodes: NDArray[np.intp], hashes: Hashes) -> NDArray[np.intp]:
        """The indices that sort `nodes` by `hashes`, then by nearby labels, then by id."""
        order = np.lexsort((self._label_hashes[nodes], hashes))
        keys = (hashes + self._label_hashes[nodes])[order]
        is_tied = _find_ties(keys)
        tied, tie_groups = order[is_tied], np.cumsum(np.diff(keys, prepend=keys[:1]) != 0)[is_tied]
        graph = self._graph.graph
        ids = graph.nodes if graph.aliases is None else graph.aliases
        id_hashes = [zlib.crc32(ascii(str(ids[node])).encode()) for node in nodes[tied].tolist()]
        order[is_tied] = tied[np.lexsort((np.array(id_hashes, np.int64), tie_groups))]
        return order

    @cached_property
    def _label_ranks(self) -> NDArray[np.intp]:
        return np.argsort(self.shuffle_nodes(self._labels.nodes))

    @cached_property
    def _label_hashes(self) -> Hashes:
        graph, labels = self._graph, self._labels
        class_sums = labels.label_matrix @ _make_coefficients(len(labels.classes))

        def compute_hashes() -> Hashes:
            hashes = _compute_attribute_hashes(graph).copy()
            hashes[labels.nodes] = _combine_hashes(hashes[labels.nodes], class_sums)
            return _refine_hashes(graph, hashes, _LABEL_ROUND_COUNT)

        version = labels.nodes.tobytes(), class_sums.tobytes()
        return graph.cache.get_or_compute("label hashes", compute_hashes, version)


def sample_nodes(
    graph: AttributedGraph, mask: NDArray[np.bool_], max_count: int
) -> NDArray[np.intp]:
    """A systematic sample of the nodes in `mask`, for a statistic of the graph or its features.

    Nodes with the same neighborhood and features count as interchangeable.
    """
    return _draw_systematic_sample(
        np.flatnonzero(mask), _compute_attribute_hashes(graph), max_count
    )


def _draw_systematic_sample(
    nodes: NDArray[np.intp], hashes: Hashes, max_count: int
) -> NDArray[np.intp]:
    return nodes[np.argsort(hashes[nodes])[:: 1 + len(nodes) // max_count]]


@cached
def _compute_local_hashes(graph: AttributedGraph) -> Hashes:
    """Hashes of the degrees within two hops, which a common factor in the weights cannot change."""
    log_degrees = _compute_log_degrees(graph)
    neighbor_means = graph.transitions.average_neighbors(log_degrees[:, None])[:, 0]
    hashes = _combine_hashes(np.zeros(graph.node_count, np.uint64), neighbor_means - log_degrees)
    return _refine_hashes(graph, hashes, 1)


@cached
def _compute_attribute_hashes(graph: AttributedGraph) -> Hashes:
    """`_compute_local_hashes`, refined by the relations and the features."""
    summaries = np.asarray(np.log(graph.relative_degrees) + _summarize_relations(graph))
    hashes = _combine_hashes(_compute_local_hashes(graph), summaries)
    for block in graph.get_feature_blocks():
        block_hashes = _combine_hashes(np.zeros_like(hashes), _summarize_features(block))
        # The sum identifies the block by its values, whatever its name or position.
        block_hashes += block_hashes.sum()
        hashes += _mix_bits(block_hashes)
    return _refine_hashes(graph, hashes, 1)


def _compute_log_degrees(graph: AttributedGraph) -> NDArray[np.float64]:
    row_sums = graph.transitions.row_sums
    return np.asarray(np.log(np.where(row_sums > 0, row_sums, 1)))


def _summarize_relations(graph: AttributedGraph) -> NDArray[np.float64] | float:
    """A number per node that depends on how many edges of each relation it has."""
    try:
        relations = graph.relations
    except DistributedGraphError:
        return 0.0
    if not relations or len(relations.names) < 2:
        return 0.0
    coefficients = _make_coefficients(len(relations.names))[relations.codes]
    endpoints = graph.graph.sources, graph.graph.targets
    sums = sum(np.bincount(nodes, coefficients, graph.node_count) for nodes in endpoints)
    return np.asarray(np.log1p(sums))


def _sum_successor_hashes(graph: AttributedGraph, hashes: Hashes) -> NDArray[np.float64]:
    """A number per node that depends on the targets and relations of its outgoing edges."""
    edges, relations = graph.graph, graph.relations
    values = _to_fractions(hashes)[edges.targets]
    if relations:
        values *= _make_coefficients(len(relations.names))[relations.codes]
    if edges.two_way is not None:
        values[edges.two_way] = 0
    return np.asarray(np.bincount(edges.sources, values, graph.node_count))


def _summarize_features(block: FeatureBlock) -> NDArray[np.float64]:
    """A number per node that depends on its values in `block`."""
    if block.numeric_values is None:
        # Document frequencies stand for the terms, whose columns may be in any order.
        frequencies = np.bincount(block.counts.indices, minlength=block.counts.shape[1])
        return np.asarray(np.arcsinh(block.counts @ np.sqrt(frequencies)))
    values = np.nan_to_num(np.arcsinh(block.numeric_values))
    return np.asarray(values @ _make_coefficients(values.shape[1]))


def _make_coefficients(count: int) -> NDArray[np.float64]:
    """The coefficients of a fixed random projection."""
    return np.random.default_rng(0).uniform(1, 2, count)


def _refine_hashes(graph: AttributedGraph, hashes: Hashes, round_count: int) -> Hashes:
    for _ in range(round_count):
        neighbor_means = graph.transitions.average_neighbors(_to_fractions(hashes)[:, None])[:, 0]
        hashes = _combine_hashes(hashes, neighbor_means)
    return hashes


def _to_fractions(hashes: Hashes) -> NDArray[np.float64]:
    return np.asarray(hashes.view(np.int64) * 2.0**-63, np.float64)


def _combine_hashes(hashes: Hashes, values: NDArray[np.float64]) -> Hashes:
    quantized = np.rint(values * _QUANTIZATION_STEPS).astype(np.int64)
    return _mix_bits(hashes + quantized.view(np.uint64))


def _mix_bits(values: Hashes) -> Hashes:
    """The SplitMix64 generator's output for each state in `values`."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(multiplier)
    values ^= values >> np.uint64(31)
    return values


def _find_ties(sorted_keys: Hashes) -> NDArray[np.bool_]:
    """The mask of the keys that occur more than once."""
    is_tied = np.zeros(len(sorted_keys), bool)
    equals_next = sorted_keys[:-1] == sorted_keys[1:]
    is_tied[:-1] |= equals_next
    is_tied[1:] |= equals_next
    return is_tied
