"""Subgraph sampling and force-directed layout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_ITERATION_COUNT = 200
_SMOOTHING_STEP_COUNT = 30
_GRAVITY = 0.05
_JITTER_SCALE = 0.05
_SOFTENING = np.float32(0.01)
"""Added to squared distances, so that the repulsion between coincident points is finite."""


def sample_neighborhood(
    adjacency: Any, seeds: NDArray[np.intp], hop_count: int, max_nodes: int
) -> NDArray[np.intp]:
    """Up to `max_nodes` nodes within `hop_count` edges of `seeds`, in breadth-first order.

    A level that exceeds the limit is truncated to the nodes that a random walk from `seeds` most
    probably visits.
    """
    selected = frontier = seeds
    probabilities: NDArray[Any] = np.ones(len(seeds))
    for _ in range(hop_count):
        rows = adjacency[frontier]
        degrees = np.diff(rows.indptr)
        neighbors, neighbor_indices = np.unique(rows.indices, return_inverse=True)
        edge_probabilities = np.repeat(probabilities / np.maximum(degrees, 1), degrees)
        probabilities = np.bincount(neighbor_indices, edge_probabilities)
        order = np.argsort(-probabilities, kind="stable")
        order = order[~np.isin(neighbors[order], selected)][: max_nodes - len(selected)]
        if not len(order):
            break
        frontier, probabilities = neighbors[order], probabilities[order]
        selected = np.concatenate([selected, frontier])
    return selected


def compute_layout(adjacency: Any) -> NDArray[np.float64]:
    """2D coordinates from ForceAtlas2's forces: attraction, degree-weighted repulsion and gravity.

    These forces separate the classes, which overlap in the libraries' spring, stress and spectral
    layouts. t-SNE takes four times as long.
    """
    node_count = adjacency.shape[0]
    degrees = np.diff(adjacency.indptr)[:, None]
    masses = degrees + 1.0
    rng = np.random.default_rng(0)
    # Smoothed noise initializes neighbors close together, which reduces the iterations needed.
    points = rng.normal(size=(node_count, 2))
    for _ in range(_SMOOTHING_STEP_COUNT):
        points = (points + adjacency @ points) / masses
    points = points / np.abs(points).mean() + rng.normal(scale=_JITTER_SCALE, size=(node_count, 2))
    radius = np.sqrt(masses.sum() / _GRAVITY)
    points *= radius / 4
    for max_step in np.geomspace(radius / 5, radius / 1000, _ITERATION_COUNT):
        x, y = points.T.astype(np.float32)
        inverse_squares = 1 / ((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2 + _SOFTENING)
        np.fill_diagonal(inverse_squares, 0)
        sums = inverse_squares @ np.hstack([masses, masses * points]).astype(np.float32)
        repulsion = masses * (points * sums[:, :1] - sums[:, 1:])
        forces = repulsion + adjacency @ points - (degrees + _GRAVITY * masses) * points
        steps = forces / masses
        points += steps * max_step / np.maximum(np.hypot(*steps.T), max_step)[:, None]
    return np.asarray(points)
