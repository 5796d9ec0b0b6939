"""The benchmark graphs, each with a true class per node."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import sparse, spatial

SHARED_GRAPHS = Path(__file__).resolve().parents[2] / "shared" / "data" / "graphs"


@dataclass(frozen=True)
class Problem:
    matrix: sparse.csr_array
    directed: bool
    y_true: np.ndarray
    """A class index per node; -1 for a node without a class."""

    def draw_labels(self, fraction: float, seed: int) -> dict[int, int]:
        """Sample the labels of a `fraction` of the nodes, with at least one node per class."""
        rng = np.random.default_rng(seed)
        candidates = rng.permutation(np.flatnonzero(self.y_true >= 0))
        first_per_class = candidates[np.unique(self.y_true[candidates], return_index=True)[1]]
        nodes = np.union1d(first_per_class, candidates[: round(fraction * len(self.y_true))])
        return dict(zip(nodes.tolist(), self.y_true[nodes].tolist(), strict=True))


def _build_problem(sources, targets, y_true, *, directed=False, weights=None) -> Problem:
    """Build a graph without parallel edges or self-loops. It is unweighted without `weights`."""
    node_count = len(y_true)
    is_not_loop = sources != targets
    endpoints = sources[is_not_loop].astype(np.int32), targets[is_not_loop].astype(np.int32)
    values = np.ones(len(endpoints[0])) if weights is None else weights[is_not_loop]
    matrix = sparse.csr_array((values, endpoints), (node_count, node_count))
    if not directed:
        matrix = matrix.maximum(matrix.T).tocsr()
    if weights is None:
        matrix.data[:] = 1
    return Problem(matrix, directed, y_true)


def _sample_by_fitness(rng, fitness, y_true, requested_classes):
    """Sample a node of each of `requested_classes`, with probability proportional to `fitness`."""
    order = np.argsort(y_true, kind="stable")
    cumulative = np.concatenate([[0], np.cumsum(fitness[order])])
    bounds = cumulative[np.searchsorted(y_true[order], np.arange(y_true.max() + 2))]
    draws = (
        bounds[requested_classes]
        + rng.random(len(requested_classes)) * np.diff(bounds)[requested_classes]
    )
    return order[np.minimum(np.searchsorted(cumulative, draws, "right") - 1, len(order) - 1)]


def _sample_target_classes(rng, class_count, source_classes):
    """Keep each of `source_classes` with probability 0.7, and otherwise draw a random class."""
    return np.where(
        rng.random(len(source_classes)) < 0.7,
        source_classes,
        rng.integers(class_count, size=len(source_classes)),
    )


def generate_heavy_tailed(node_count: int, class_count: int, seed: int) -> Problem:
    """Ten edges per node, power-law degrees with exponent 2.5, and 70% of edges within a class."""
    rng = np.random.default_rng(seed)
    y_true, fitness = rng.integers(class_count, size=node_count), rng.pareto(1.5, node_count) + 1
    sources = np.repeat(
        np.arange(node_count), rng.multinomial(10 * node_count, fitness / fitness.sum())
    )
    targets = _sample_by_fitness(
        rng, fitness, y_true, _sample_target_classes(rng, class_count, y_true[sources])
    )
    return _build_problem(sources, targets, y_true)


def _generate_knn_graph(
    node_count: int, class_count: int, seed: int, dimensions: int, neighbor_count: int
) -> Problem:
    rng = np.random.default_rng(seed)
    points = rng.random((node_count, dimensions))
    y_true = spatial.KDTree(rng.random((class_count, dimensions))).query(points)[1]
    distances, nearest = spatial.KDTree(points).query(
        points, neighbor_count + 1, eps=0.5, workers=-1
    )
    weights = np.exp(-((distances / distances[:, -1].mean()) ** 2))
    sources = np.repeat(np.arange(node_count), neighbor_count + 1)
    return _build_problem(sources, nearest.ravel(), y_true, weights=weights.ravel())


def generate_knn_2d(node_count: int, class_count: int, seed: int) -> Problem:
    """The 6-nearest-neighbor graph of random points in a square, with Gaussian weights."""
    return _generate_knn_graph(node_count, class_count, seed, dimensions=2, neighbor_count=6)


def generate_knn_10d(node_count: int, class_count: int, seed: int) -> Problem:
    """The 10-nearest-neighbor graph of random points in a 10-dimensional cube."""
    return _generate_knn_graph(node_count, class_count, seed, dimensions=10, neighbor_count=10)


def generate_citations(node_count: int, class_count: int, seed: int) -> Problem:
    """Eight references per paper, mostly to recent papers; 0.1% are to a newer paper."""
    rng = np.random.default_rng(seed)
    sources = np.repeat(np.arange(node_count), rng.poisson(8, node_count))
    ages = class_count * np.ceil(
        rng.exponential(node_count / 20 / class_count, len(sources))
    ).astype(int)
    ages += rng.integers(class_count, size=len(ages)) * (rng.random(len(ages)) < 0.3)
    ages = np.where(rng.random(len(ages)) < 0.001, -(ages // 50), ages)
    targets = sources - ages
    is_in_range = (targets >= 0) & (targets < node_count)
    ids = rng.permutation(node_count)
    y_true = np.empty(node_count, dtype=int)
    y_true[ids] = np.arange(node_count) % class_count
    return _build_problem(
        ids[sources[is_in_range]], ids[targets[is_in_range]], y_true, directed=True
    )


def generate_web(node_count: int, class_count: int, seed: int) -> Problem:
    """Sites of 100 pages; 80% of links are within a site, and 10% of pages have no out-links."""
    rng = np.random.default_rng(seed)
    sites = np.arange(node_count) // 100
    y_true, fitness = (
        rng.integers(class_count, size=node_count)[sites],
        rng.pareto(1.2, node_count) + 1,
    )
    out_degrees = rng.geometric(1 / 9, node_count) * (rng.random(node_count) > 0.1)
    sources = np.repeat(np.arange(node_count), out_degrees)
    on_site_targets = _sample_by_fitness(rng, fitness, sites, sites[sources])
    off_site_targets = _sample_by_fitness(
        rng, fitness, y_true, _sample_target_classes(rng, class_count, y_true[sources])
    )
    targets = np.where(rng.random(len(sources)) < 0.8, on_site_targets, off_site_targets)
    return _build_problem(sources, targets, y_true, directed=True)


def generate_teams(node_count: int, class_count: int, seed: int) -> Problem:
    """A union of 4-cliques, each mostly of nearby nodes of one class."""
    rng = np.random.default_rng(seed)
    y_true = np.arange(node_count) * class_count // node_count
    members = rng.integers(node_count, size=(node_count, 1)) + rng.normal(
        0, 200, (node_count, 4)
    ).astype(int)
    random_members = rng.integers(node_count, size=members.shape)
    members = np.where(rng.random(members.shape) < 0.1, random_members, members) % node_count
    ids, (first, second) = rng.permutation(node_count), np.triu_indices(4, 1)
    endpoints = ids[members[:, first].ravel()], ids[members[:, second].ravel()]
    return _build_problem(*endpoints, y_true[np.argsort(ids)])


def generate_streets(node_count: int, class_count: int, seed: int) -> Problem:
    """A square grid with 25% of its edges removed, and a class per Voronoi cell."""
    rng, side = np.random.default_rng(seed), int(node_count**0.5)
    grid = np.arange(side * side).reshape(side, side)
    sources, targets = np.append(grid[:, :-1], grid[:-1]), np.append(grid[:, 1:], grid[1:])
    is_kept = rng.random(len(sources)) < 0.75
    coordinates = np.column_stack(np.divmod(grid.ravel(), side))
    y_true = spatial.KDTree(rng.random((class_count, 2)) * side).query(coordinates)[1]
    return _build_problem(sources[is_kept], targets[is_kept], y_true)


def _assign_contiguous_classes(node_count: int, class_count: int) -> np.ndarray:
    return np.arange(node_count) * class_count // node_count


def generate_band(node_count: int, class_count: int, seed: int) -> Problem:
    """A ring in which each node is linked to the next two."""
    sources = np.arange(node_count).repeat(2)
    return _build_problem(
        sources,
        (sources + np.tile([1, 2], node_count)) % node_count,
        _assign_contiguous_classes(node_count, class_count),
    )


def _generate_lattice(node_count: int, class_count: int, seed: int, width: int) -> Problem:
    """A grid with random weights, whose classes are contiguous ranges along its length."""
    grid = np.arange(node_count // width * width).reshape(-1, width)
    sources, targets = np.append(grid[:, :-1], grid[:-1]), np.append(grid[:, 1:], grid[1:])
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(sources))
    return _build_problem(
        sources, targets, _assign_contiguous_classes(grid.size, class_count), weights=weights
    )


def generate_ladder(node_count: int, class_count: int, seed: int) -> Problem:
    """A grid two nodes wide."""
    return _generate_lattice(node_count, class_count, seed, width=2)


def generate_strip(node_count: int, class_count: int, seed: int) -> Problem:
    """A grid twenty nodes wide."""
    return _generate_lattice(node_count, class_count, seed, width=20)


def generate_mesh(node_count: int, class_count: int, seed: int) -> Problem:
    """A square grid."""
    return _generate_lattice(node_count, class_count, seed, width=int(node_count**0.5))


def load_shared_graph(name: str) -> Problem:
    """Load the public graph `name` from ../shared/data, undirected and with its own classes."""
    nodes = pq.read_table(SHARED_GRAPHS / name / "nodes.parquet")
    edges = pq.read_table(SHARED_GRAPHS / name / "edges.parquet")
    sources, targets = (
        pc.index_in(edges[end], nodes["id"]).to_numpy() for end in ("source", "target")
    )
    y_true = pc.index_in(nodes["label"], nodes["label"].unique().drop_null()).fill_null(-1)
    return _build_problem(sources, targets, y_true.to_numpy())


GENERATORS: dict[str, Callable[[int, int, int], Problem]] = {
    "heavy-tailed": generate_heavy_tailed,
    "neighbours-2d": generate_knn_2d,
    "neighbours-10d": generate_knn_10d,
    "citations": generate_citations,
    "web": generate_web,
    "band": generate_band,
    "ladder": generate_ladder,
    "strip": generate_strip,
    "mesh": generate_mesh,
    "streets": generate_streets,
}
