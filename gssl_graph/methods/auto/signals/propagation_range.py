"""Selects the dampings and the step count of label propagation from the distances to labels."""

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse.csgraph import dijkstra

from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.budget import compute_effort
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.solver import TransitionMatrix

_MAX_DISTANCE = 400  # Bounds the search on a cluster, where each hop is a round trip.


def select_propagation_range(
    graph: AttributedGraph, labels: TrainingLabels
) -> tuple[tuple[float, ...], int]:
    """The dampings, and the number of power iterations; 0 if the walks must be solved."""
    # A random walk needs about d² steps to cover a distance of d.
    distance = _compute_median_distance(graph.transitions, labels.nodes)
    if distance > hp.MAX_ITERATED_DISTANCE:
        factor = (hp.MAX_ITERATED_DISTANCE / distance) ** 2
        return tuple(damping * factor for damping in hp.DAMPINGS), 0
    if _are_labels_clustered(graph, labels.nodes):
        return hp.DAMPINGS, 0
    min_count, max_count = hp.STEP_COUNT_RANGE
    step_count = int(np.clip(hp.STEPS_PER_SQUARED_DISTANCE * distance**2, min_count, max_count))
    if step_count > 2 * min_count and not compute_effort(graph, labels):
        step_count = max(_estimate_mixing_time(graph, labels, step_count), min_count)
    return hp.DAMPINGS, step_count


def _estimate_mixing_time(
    graph: AttributedGraph, labels: TrainingLabels, max_step_count: int
) -> int:
    """The step after which little contrast remains between the even and the odd classes."""
    degrees, distributions = (
        graph.relative_degrees.astype(np.float32),
        labels.compute_distributions(),
    )
    halves = [distributions[:, start::2].sum(axis=1) for start in (0, 1)]
    even, odd = (half / (half.sum() or 1) for half in halves)
    contrast = np.zeros((graph.node_count, 1), np.float32)
    contrast[labels.nodes, 0] = (even - odd) / degrees[labels.nodes]
    total = 0.0
    for step in range(1, max_step_count):
        contrast = graph.transitions.average_neighbors(contrast)
        remaining = float(degrees @ np.abs(contrast[:, 0]))
        total += remaining
        if remaining < hp.MIXING_TOLERANCE * total:
            return step
    return max_step_count


def _are_labels_clustered(graph: AttributedGraph, labeled_nodes: NDArray[np.intp]) -> bool:
    """Whether labeled nodes link to each other far more often than by chance."""
    is_labeled, degrees = np.zeros((graph.node_count, 1), np.float32), graph.relative_degrees
    is_labeled[labeled_nodes] = 1
    observed = graph.transitions.average_neighbors(is_labeled)[labeled_nodes].mean()
    expected = degrees[labeled_nodes].sum() / degrees.sum()
    has_high_odds = observed * (1 - expected) > hp.CLUSTERED_ODDS_RATIO * expected * (1 - observed)
    return bool(observed > hp.CLUSTERED_EDGE_FRACTION and has_high_odds)


def _compute_median_distance(transitions: TransitionMatrix, labeled_nodes: NDArray[np.intp]) -> int:
    """The median number of hops to the nearest label, among the nodes that reach one."""
    is_reached = np.zeros((len(transitions.row_sums), 1), np.float32)
    is_reached[labeled_nodes] = 1
    reached_counts = [len(labeled_nodes)]
    while 2 * reached_counts[-1] < len(is_reached) and len(reached_counts) <= _MAX_DISTANCE:
        if len(reached_counts) > hp.MAX_ITERATED_DISTANCE and transitions.can_eliminate:
            # From this depth on, a search is faster than a product per hop.
            hops = dijkstra(
                transitions.matrix.T, indices=labeled_nodes, unweighted=True, min_only=True
            )
            return min(int(np.median(hops[hops < np.inf])), _MAX_DISTANCE)
        is_reached = np.sign(is_reached + transitions.average_neighbors(is_reached))
        if (reached_count := int(np.count_nonzero(is_reached))) == reached_counts[-1]:
            return int(np.searchsorted(reached_counts, reached_count / 2))
        reached_counts.append(reached_count)
    return len(reached_counts) - 1
