"""The edge weights and symmetrization of each kNN `recipe`, as CSR adjacency matrices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from gssl_graph.errors import InputError
from gssl_graph.points.search import NeighborSearch, PrecomputedSearch
from gssl_graph.utils.parameter_names import format_parameter

Distances = NDArray[np.float64]

_LOCAL_DECAY_RATE = 3
_NON_MUTUAL_WEIGHT = 0.05
_MAX_SAMPLED_PAIRS = 1_200_000
_MAX_EDGE_COUNT = 100_000_000
_MAX_GAUSSIAN_EXPONENT = 600.0
# The tail adds at most 5 * log(1e8) = 92 to the exponent, and exp(-692) is a normal float64.
_TAIL_POWER = 5
_MAX_TAIL_RATIO = 1e8


def compute_local_weights(distances: Distances) -> Distances:
    """Weights that decay from 1 at the first to e⁻³ at the last of each row of `distances`."""
    offsets = distances - distances[:, :1]
    scales = np.maximum(offsets[:, -1:], 1e-300)
    weights: Distances = np.exp(-_LOCAL_DECAY_RATE * offsets / scales)
    return weights


def build_locally_scaled_graph(
    search: NeighborSearch | PrecomputedSearch, neighbor_count: int
) -> Any:
    """A mutual kNN graph with local scaling, plus the non-mutual edges at a small weight."""
    neighbors, distances = search.find_neighbors(neighbor_count)
    adjacency = _build_adjacency(neighbors, compute_local_weights(distances))
    return adjacency.minimum(adjacency.T) + _NON_MUTUAL_WEIGHT * (adjacency + adjacency.T)


def build_pgp_graph(search: NeighborSearch | PrecomputedSearch, neighbor_count: int) -> Any:
    """The union kNN graph, with a Gaussian kernel whose bandwidth is the mean neighbor distance."""
    neighbors, distances = search.find_neighbors(neighbor_count)
    adjacency = _build_adjacency(neighbors, _compute_gaussian_weights(distances, distances.mean()))
    return adjacency.maximum(adjacency.T)


def build_rendezvous_graph(
    search: NeighborSearch | PrecomputedSearch,
    neighbor_count: int,
    labeled_rows: NDArray[np.intp] | None,
    directed: bool,
) -> Any:
    """Azran's graph, with the smallest k ≥ `neighbor_count` at which all points reach a label.

    If `labeled_rows` is None, every point must reach every other.
    """

    def is_connected(neighbors: NDArray[np.intp]) -> bool:
        adjacency = _build_adjacency(neighbors, np.ones(neighbors.shape))
        if labeled_rows is None:
            return bool(csgraph.connected_components(adjacency, directed, "strong")[0] == 1)
        hop_counts = csgraph.dijkstra(
            adjacency.T, directed, labeled_rows, unweighted=True, min_only=True
        )
        return bool(np.isfinite(hop_counts).all())

    # An exponential search and then a binary search find k in (lower_bound, upper_bound].
    lower_bound, upper_bound = neighbor_count - 1, neighbor_count
    neighbors, distances = search.find_neighbors(upper_bound)
    while not is_connected(neighbors):
        lower_bound, upper_bound = upper_bound, 2 * upper_bound
        if upper_bound * search.point_count > _MAX_EDGE_COUNT:
            raise InputError(
                f"with {format_parameter('k', lower_bound)}, some points still reach no label, and "
                f"doubling it would exceed {_MAX_EDGE_COUNT:,} edges. Label a point in every "
                f"cluster, or use {format_parameter('recipe', 'local')}."
            )
        neighbors, distances = search.find_neighbors(upper_bound)
    while upper_bound - lower_bound > 1:
        midpoint = (lower_bound + upper_bound) // 2
        if is_connected(neighbors[:, :midpoint]):
            upper_bound = midpoint
        else:
            lower_bound = midpoint
    weights = _compute_gaussian_weights(distances[:, :upper_bound], _estimate_bandwidth(search))
    adjacency = _build_adjacency(neighbors[:, :upper_bound], weights)
    return adjacency if directed else adjacency.maximum(adjacency.T)


def _estimate_bandwidth(search: NeighborSearch | PrecomputedSearch) -> float:
    """The median of the smallest 1% of the nonzero distances of all pairs, or of a sample."""
    point_count = search.point_count
    if point_count * (point_count - 1) // 2 <= _MAX_SAMPLED_PAIRS:
        first, second = np.triu_indices(point_count, 1)
    else:
        ranks = np.random.default_rng(0).integers(point_count, size=(2, _MAX_SAMPLED_PAIRS))
        first, second = search.sort_points()[ranks]
    distances = search.compute_distances(search.points, first[:, None], second[:, None])
    distances = np.sort(distances[distances > 0])
    return float(np.median(distances[: max(1, len(distances) // 100)])) if len(distances) else 1.0


def _compute_gaussian_weights(distances: Distances, bandwidth: float) -> Distances:
    """A Gaussian kernel with a power-law tail, so that distant weights do not underflow to 0."""
    exponents = (distances / (bandwidth or 1.0)) ** 2 / 2
    tail_ratios = np.clip(exponents / _MAX_GAUSSIAN_EXPONENT, 1, _MAX_TAIL_RATIO)
    tail_exponents = _MAX_GAUSSIAN_EXPONENT + _TAIL_POWER * np.log(tail_ratios)
    weights: Distances = np.exp(-np.minimum(exponents, tail_exponents))
    return weights


def _build_adjacency(neighbors: NDArray[np.intp], weights: Distances) -> Any:
    """The directed edges from each point to its row of `neighbors`."""
    point_count, neighbor_count = neighbors.shape
    sources = np.repeat(np.arange(point_count, dtype=np.int32), neighbor_count)
    targets = neighbors.ravel().astype(np.int32)
    return sparse.csr_array((weights.ravel(), (sources, targets)), (point_count, point_count))
