"""Inference of node types, to find the unlabeled nodes of the same type as the labeled nodes.

A node's signature is the set of inputs that it has. A signature with hardly any label may be
another node type, or may only lack an input that leaks. The edges tell these apart. The
unlabeled side of a bipartite graph is another type too.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csgraph

from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.evidence import EdgeEvidence, list_evidence
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.problem.weights import build_transition_matrix
from gssl_graph.utils.cache import cached

# A set of nodes is unlabeled if it has below this multiple of its expected number of labels,
# and that number is at least `_MIN_EXPECTED_COUNT`.
_MIN_RATIO = 0.1
_MIN_EXPECTED_COUNT = 3
_MAX_MIXING_DIFFERENCE = 0.25
_MAX_SEARCH_DEPTH = 30
_MIN_AGREEING_COUNT = 15


def find_candidate_nodes(graph: AttributedGraph, labels: TrainingLabels) -> NDArray[np.bool_]:
    """The mask of the unlabeled `targets`, or else of the unlabeled nodes of a labeled type."""
    if graph.targets is not None:
        is_candidate = graph.targets.copy()
    else:
        is_candidate = ~graph.cache.get_or_compute(
            "other node types",
            lambda: _find_other_types(graph, labels.nodes),
            version=labels.nodes.tobytes(),
        )
    is_candidate[labels.nodes] = False
    return is_candidate


def _find_other_types(graph: AttributedGraph, labeled_nodes: NDArray[np.intp]) -> NDArray[np.bool_]:
    is_unlabeled = _find_unlabeled_signatures(graph, labeled_nodes)
    is_other = np.zeros(graph.node_count, bool)
    if graph.is_local and (is_opposite := _find_opposite_partition(graph, labeled_nodes)).any():
        is_other = is_opposite & (is_unlabeled | _has_two_node_types(graph, labeled_nodes))
    if (is_unlabeled & ~is_other).any():
        is_other |= is_unlabeled & _find_own_relations(graph, labeled_nodes)
    if (is_undecided := is_unlabeled & ~is_other).any():
        is_other |= is_undecided & _find_other_mixing(
            graph, labeled_nodes, is_unlabeled, is_undecided
        )
    if (is_undecided := is_unlabeled & ~is_other).any():
        is_other |= is_undecided & _find_other_values(graph, labeled_nodes, is_undecided)
    return is_other


def _find_unlabeled_signatures(
    graph: AttributedGraph, labeled_nodes: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """The mask of the nodes whose signature is labeled far less often than the median."""
    if not graph.get_feature_blocks() and len(list_evidence(graph)) < 2:
        return np.zeros(graph.node_count, bool)
    signatures = _compute_signatures(graph)
    sizes = np.bincount(signatures)
    label_counts = np.bincount(signatures[labeled_nodes], minlength=len(sizes))
    median_rate = np.median((label_counts / sizes)[signatures[labeled_nodes]])
    return np.asarray(_is_far_below(label_counts, median_rate * sizes)[signatures])


def _is_far_below(counts: Any, expected_counts: Any) -> Any:
    return (counts < _MIN_RATIO * expected_counts) & (expected_counts >= _MIN_EXPECTED_COUNT)


@cached
def _compute_signatures(graph: AttributedGraph) -> NDArray[np.intp]:
    """A code per node, equal for the nodes that have the same inputs."""
    hashes, rng = np.zeros(graph.node_count, np.int64), np.random.default_rng(0)
    for evidence in list_evidence(graph):
        np.add(hashes, rng.integers(2**48), out=hashes, where=evidence.has_value)
    return np.searchsorted(np.unique(hashes), hashes)


def _find_own_relations(
    graph: AttributedGraph, labeled_nodes: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """The mask of the nodes with a relation that the labeled nodes lack."""
    has_own_relation = np.zeros(graph.node_count, bool)
    for evidence in list_evidence(graph):
        has_value = evidence.has_value
        expected_count = np.count_nonzero(has_value) * len(labeled_nodes) / graph.node_count
        if isinstance(evidence, EdgeEvidence) and _is_far_below(
            has_value[labeled_nodes].sum(), expected_count
        ):
            has_own_relation |= has_value
    return has_own_relation


def _find_other_values(
    graph: AttributedGraph, labeled_nodes: NDArray[np.intp], is_undecided: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """The undecided nodes whose signature has no input that most labeled nodes have.

    A relation by which nearly all labeled nodes share a neighbor, such as rdf:type, counts only
    with such a neighbor.
    """
    has_common_input = np.zeros(graph.node_count, bool)
    for evidence in list_evidence(graph):
        has_value = evidence.has_value
        if has_value[labeled_nodes].mean() < 0.5 or not (has_value & is_undecided).any():
            continue
        if isinstance(evidence, EdgeEvidence) and not evidence.is_only_relation:
            coverage = evidence.compute_coverage(labeled_nodes, labeled_nodes)
            if coverage.mean() > 1 - _MIN_RATIO:
                has_value = evidence.find_holders(evidence.count_values(labeled_nodes) > 0)
        has_common_input |= has_value
    signatures = _compute_signatures(graph)
    counts, sizes = (
        np.bincount(signatures, mask) for mask in (has_common_input & is_undecided, is_undecided)
    )
    return np.asarray((counts < _MIN_RATIO * sizes)[signatures])


def _find_opposite_partition(
    graph: AttributedGraph, labeled_nodes: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """If the graph is bipartite, with all labels on one side, the mask of the other side.

    In any other graph, the breadth-first search soon finds an edge within a level, and stops.
    """
    adjacency, levels = _get_adjacency(graph), np.full(graph.node_count, -1, np.int8)
    levels[frontier := labeled_nodes] = 0
    for level in range(_MAX_SEARCH_DEPTH):
        neighbors = adjacency[frontier].indices
        neighbor_levels = levels[neighbors]
        if (neighbor_levels == level).any():
            return np.zeros(graph.node_count, bool)
        levels[neighbors[neighbor_levels < 0]] = level + 1
        if not len(frontier := np.flatnonzero(levels == level + 1)):
            break
    return np.asarray((levels > 0) & (levels % 2 == 1))


def _has_two_node_types(graph: AttributedGraph, labeled_nodes: NDArray[np.intp]) -> bool:
    """Whether a bipartite graph has its labels on one side neither by chance, nor as a lattice."""
    adjacency = _get_adjacency(graph)
    degrees = np.diff(adjacency.indptr)
    if len(labeled_nodes) <= _MIN_AGREEING_COUNT or degrees.var() < _MIN_RATIO * degrees.mean():
        return False
    components = csgraph.connected_components(adjacency, connection="strong")[1]
    return len(labeled_nodes) - len(np.unique(components[labeled_nodes])) >= _MIN_AGREEING_COUNT


@cached
def _get_adjacency(graph: AttributedGraph) -> Any:
    """The symmetric CSR matrix of all edges."""
    if graph.direction == "both":
        return graph.transitions.matrix
    return build_transition_matrix(graph.graph, graph.weights, "both").matrix


def _find_other_mixing(
    graph: AttributedGraph,
    labeled_nodes: NDArray[np.intp],
    is_unlabeled: NDArray[np.bool_],
    is_undecided: NDArray[np.bool_],
) -> NDArray[np.bool_]:
    """The undecided nodes whose signature links to `is_unlabeled` less than labeled nodes do.

    Nodes of one type have the same mixture of neighbors. Actors, unlike films, link only to films.
    """
    indicators = np.column_stack([is_unlabeled, np.ones(graph.node_count)])
    fractions, has_edge = graph.transitions.average_neighbors(indicators).T
    labeled_fraction = fractions[labeled_nodes].sum() / max(has_edge[labeled_nodes].sum(), 1)
    signatures = _compute_signatures(graph)
    counts, sizes = (np.bincount(signatures, row * is_undecided) for row in (fractions, has_edge))
    differs = _is_far_below(counts, labeled_fraction * sizes)
    differs |= counts < (labeled_fraction - _MAX_MIXING_DIFFERENCE) * sizes
    return np.asarray(differs[signatures])
