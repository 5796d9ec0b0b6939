"""Nearest-neighbor search: exact with SciPy or scikit-learn, or approximate with Faiss."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
lazy from scipy.spatial import KDTree
lazy from sklearn.decomposition import TruncatedSVD
lazy from sklearn.neighbors import NearestNeighbors
lazy from sklearn.preprocessing import normalize

from gssl_graph.errors import InputError
from gssl_graph.solver import (
    call_with_openmp,
    get_entry_rows,
    map_row_blocks,
    thread_count,
    use_thread_pool,
)
from gssl_graph.utils.extras import import_optional
from gssl_graph.utils.progress import poll_progress

METRICS = ("euclidean", "cosine")

_MAX_EXACT_POINTS = 20_000
# Up to this many dimensions, a k-d tree is fast for any number of points.
_MAX_TREE_DIMENSIONS = 6
# Up to this many matrix entries, a k-d tree takes less time than importing scikit-learn.
_MAX_TREE_ENTRIES = 100_000
_SVD_COMPONENT_COUNT = 128
# Distances after the SVD are approximate, so this many candidates per neighbor are re-ranked.
_SVD_OVERSAMPLING_FACTOR = 4
_PROBED_CELL_COUNT = 12
_KMEANS_ITERATION_COUNT = 6
_MAX_TRAINING_POINTS_PER_CELL = 40
_QUERY_BATCH_SIZE = 50_000


class NeighborSearch:
    """A nearest-neighbor index of `points`."""

    def __init__(self, points: Any, metric: str) -> None:
        if metric not in METRICS:
            raise InputError.from_unknown_name("metric", metric, METRICS)
        is_sparse = sparse.issparse(points)
        self._is_cosine = metric == "cosine"
        # The libraries expand |a − b|², which is accurate only for centered and scaled points.
        self._scale = float(abs(points).max()) or 1.0
        self._center = None if self._is_cosine or is_sparse else (points / self._scale).mean(axis=0)
        self.points = self._normalize_points(points)
        self.point_count, dimension_count = points.shape
        self._svd: Any = None
        self._uses_tree = dimension_count <= _MAX_TREE_DIMENSIONS or (
            self.point_count * dimension_count <= _MAX_TREE_ENTRIES and not is_sparse
        )
        self.is_exact = self._uses_tree or self.point_count <= _MAX_EXACT_POINTS
        self._index: Any
        if self._uses_tree:
            self.points = self.points.toarray() if is_sparse else self.points
            self._index = KDTree(self.points)
        elif self.is_exact:
            estimator = NearestNeighbors(n_jobs=thread_count())
            self._index = estimator.fit(self.points)
        else:
            if is_sparse and dimension_count > _SVD_COMPONENT_COUNT:
                self._svd = TruncatedSVD(_SVD_COMPONENT_COUNT, n_iter=2, random_state=0)
                call_with_openmp(self._svd.fit, self.points)
            self._index = _build_ivf_index(self._to_faiss_array(self.points))

    def find_neighbors(
        self, neighbor_count: int, queries: Any = None
    ) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The indices and distances of the neighbors of each of `queries`, nearest first.

        If `queries` is None they are the indexed points, and a point is not its own neighbor.
        """
        excludes_self = queries is None
        queries = self.points if excludes_self else self._normalize_points(queries)
        if sparse.issparse(queries) != sparse.issparse(self.points):
            queries = queries.toarray() if sparse.issparse(queries) else sparse.csr_array(queries)
        self_count = 1 if excludes_self else 0
        neighbor_count = min(neighbor_count, self.point_count - self_count)
        oversampling_factor = 1 if self._svd is None else _SVD_OVERSAMPLING_FACTOR
        candidate_count = min(self.point_count, (neighbor_count + self_count) * oversampling_factor)
        candidates = np.vstack(
            [
                self._find_candidates(queries[start : start + _QUERY_BATCH_SIZE], candidate_count)
                for start in range(0, queries.shape[0], _QUERY_BATCH_SIZE)
            ]
        )
        rows = np.arange(len(candidates))[:, None]
        query_rows = np.broadcast_to(rows, candidates.shape)
        distances = self.compute_distances(queries, query_rows, candidates)
        if excludes_self:
            distances[candidates == rows] = np.inf
        order = np.lexsort((candidates, distances))[:, :neighbor_count]
        return candidates[rows, order], distances[rows, order]

    def compute_distances(
        self, queries: Any, query_rows: NDArray[np.intp], point_rows: NDArray[np.intp]
    ) -> NDArray[np.float64]:
        """The distances from `queries[query_rows]` to `points[point_rows]`.

        They are computed from differences, so that duplicate points have a distance of exactly 0.
        """
        squared_distances = np.empty(query_rows.shape)

        def compute_block(block: slice) -> None:
            differences = (
                queries[query_rows[block].ravel()] - self.points[point_rows[block].ravel()]
            )
            if sparse.issparse(differences):
                sums = (differences * differences).sum(axis=1)
            else:
                sums = np.einsum("ij,ij->i", differences, differences)
            squared_distances[block] = sums.reshape(squared_distances[block].shape)

        if sparse.issparse(queries):
            cost_per_pair = 1 + self.points.nnz // self.point_count // 16
        else:
            cost_per_pair = queries.shape[1]
        cost_per_row = max(1, query_rows.shape[1] * cost_per_pair)
        with use_thread_pool():
            map_row_blocks(compute_block, len(query_rows), cost_per_row)
        return squared_distances / 2 if self._is_cosine else np.sqrt(squared_distances)

    def sort_points(self) -> NDArray[np.intp]:
        """The point indices, in an order that depends only on the coordinates."""
        return _argsort_by_projection(self.points)

    def _normalize_points(self, points: Any) -> Any:
        points = points / self._scale
        if self._is_cosine:
            return normalize(points)
        return points if self._center is None else np.asarray(points - self._center)

    def _to_faiss_array(self, points: Any) -> NDArray[np.float32]:
        if self._svd is not None:
            points = self._svd.transform(points)
        return np.ascontiguousarray(
            points.toarray() if sparse.issparse(points) else points, np.float32
        )

    def _find_candidates(self, queries: Any, candidate_count: int) -> NDArray[np.intp]:
        poll_progress()
        if self._uses_tree:
            ranks = range(1, candidate_count + 1)
            return np.asarray(self._index.query(queries, ranks, workers=thread_count())[1])
        if self.is_exact:
            return np.asarray(
                call_with_openmp(
                    self._index.kneighbors, queries, candidate_count, return_distance=False
                )
            )
        queries = self._to_faiss_array(queries)
        candidates = np.full((len(queries), candidate_count), -1)
        cell_count = _PROBED_CELL_COUNT
        # Faiss returns -1 if the probed cells have too few points. Those queries probe more cells.
        while (is_incomplete := (candidates < 0).any(axis=1)).any():
            parameters = _import_faiss().SearchParametersIVF(nprobe=cell_count)
            candidates[is_incomplete] = _call_faiss(
                self._index.search, queries[is_incomplete], candidate_count, params=parameters
            )[1]
            cell_count *= 4
        return candidates


class PrecomputedSearch:
    """Nearest-neighbor search in a precomputed distance matrix.

    A sparse matrix contains the distances to each point's nearest neighbors, as in scikit-learn.
    """

    def __init__(self, distances: Any) -> None:
        self.points = distances
        self.point_count = distances.shape[1]

    def find_neighbors(
        self, neighbor_count: int, queries: Any = None
    ) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        excludes_self = queries is None
        matrix = self.points if excludes_self else queries
        if sparse.issparse(matrix):
            rows = get_entry_rows(matrix)
            columns = np.arange(len(rows)) - matrix.indptr[rows]
            row_lengths = np.diff(matrix.indptr)
            candidates = np.zeros((len(row_lengths), max(row_lengths.max(), 1)), np.intp)
            candidates[rows, columns] = matrix.indices
            distances = np.full(candidates.shape, np.inf)
            distances[rows, columns] = matrix.data
        else:
            candidates = np.broadcast_to(np.arange(self.point_count), matrix.shape)
            distances = matrix.copy()
        if excludes_self:
            distances[candidates == np.arange(len(candidates))[:, None]] = np.inf
        finite_counts = np.isfinite(distances).sum(axis=1)
        if not (neighbor_count := min(neighbor_count, finite_counts.min())):
            raise InputError(
                f"row {finite_counts.argmin()} of X has no distance to any other point; expected "
                "at least 1 per row."
            )
        order = np.argsort(distances, kind="stable")[:, :neighbor_count]
        return np.take_along_axis(candidates, order, 1), np.take_along_axis(distances, order, 1)

    def compute_distances(
        self, queries: Any, query_rows: NDArray[np.intp], point_rows: NDArray[np.intp]
    ) -> NDArray[np.float64]:
        distances = queries[query_rows.ravel(), point_rows.ravel()]
        return np.asarray(distances).reshape(query_rows.shape)

    def sort_points(self) -> NDArray[np.intp]:
        """The point indices, in ascending order of their summed distances."""
        return np.argsort(np.asarray(self.points.sum(axis=1)).ravel())


def _argsort_by_projection(points: Any) -> NDArray[np.intp]:
    """Sort by a fixed random projection, under which only duplicate points are likely to tie."""
    direction = np.random.default_rng(0).normal(size=points.shape[1])
    if sparse.issparse(points):
        return np.argsort(points @ direction)
    # Unlike BLAS, `einsum` rounds every row in the same way, and does not copy float32 points.
    return np.argsort(np.einsum("ij,j->i", points, direction))


def _build_ivf_index(points: NDArray[np.float32]) -> Any:
    """An inverted file (IVF) index, which partitions the n `points` into 3√n k-means cells."""
    cell_count = int(3 * len(points) ** 0.5)
    index = _import_faiss().index_factory(points.shape[1], f"IVF{cell_count},Flat")
    index.cp.niter = _KMEANS_ITERATION_COUNT
    index.cp.max_points_per_centroid = _MAX_TRAINING_POINTS_PER_CELL
    # Faiss would sample the training points and the initial centroids by row index.
    sample = np.random.default_rng(0).permutation(_argsort_by_projection(points))
    _call_faiss(index.train, points[sample[: cell_count * _MAX_TRAINING_POINTS_PER_CELL]])
    _call_faiss(index.add, points)
    return index


def _call_faiss[T](method: Callable[..., T], *arguments: object, **keywords: object) -> T:
    def call_method() -> T:
        if sys.platform == "darwin":
            # On macOS, Faiss's OpenMP runtime crashes in parallel if scikit-learn's is also loaded:
            # https://github.com/faiss-wheels/faiss-wheels/issues/73
            _import_faiss().omp_set_num_threads(1)
        return method(*arguments, **keywords)

    return call_with_openmp(call_method)


def _import_faiss() -> Any:
    return import_optional(
        "faiss", "faiss-cpu", f"finding neighbors among over {_MAX_EXACT_POINTS:,} points"
    )
