"""The unnormalized transition matrix of a random walk, in CSR format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from gssl_graph.solver.base.csr import get_entry_rows
from gssl_graph.solver.base.threads import map_row_blocks, use_thread_pool
from gssl_graph.utils.cache import Cache, cached
from gssl_graph.utils.progress import poll_progress
lazy from gssl_graph.solver.compiled import assembly, averaging, vectors
lazy from gssl_graph.solver.compiled.kernel import Chunks, get_csr_arrays

# Below both sizes, a solve with SciPy takes less time than importing numba.
_COMPILED_NODES = 10_000
_COMPILED_EDGES = 400_000


@dataclass(frozen=True)
class TransitionMatrix:
    """`matrix[i, j]` is the weight of the transition from i to j. Rows are not normalized.

    The matrix is CSR with no self-loops and no explicit zeros. Its rows may be unsorted and may
    have duplicate entries, and it may share the graph's arrays, so it must not be modified in
    place.
    """

    matrix: Any
    row_sums: NDArray[np.float64]
    is_symmetric: bool
    is_compiled: bool
    """Whether the graph is large enough for the numba kernels to be faster than SciPy."""
    can_eliminate: ClassVar[bool] = True
    """Whether the matrix's entries can be read. If not, it can only be multiplied."""
    obstacle_to_elimination: ClassVar[str] = "too well connected"
    """The reason that a `ConvergenceError` gives when elimination is not possible."""
    cache: Cache = field(default_factory=Cache, init=False, repr=False, compare=False)

    @classmethod
    def from_edges(
        cls,
        node_count: int,
        sources: NDArray[np.int32],
        targets: NDArray[np.int32],
        weights: NDArray[np.float64],
        direction: Literal["both", "out", "in"],
    ) -> Self:
        """The transitions along the edges ("out"), against them ("in"), or in both directions."""
        if direction == "in":
            sources, targets = targets, sources
        is_undirected = direction == "both"
        if _should_compile(node_count, len(targets)):
            with use_thread_pool():
                matrix = assembly.assemble_matrix(
                    node_count, sources, targets, weights, is_undirected
                )
                row_sums, _, is_symmetric = assembly.inspect_matrix(matrix)
            return cls(matrix, row_sums, is_symmetric, is_compiled=True)
        is_valid = (sources != targets) & (weights > 0)
        matrix = sparse.csr_array(
            (weights[is_valid], (sources[is_valid], targets[is_valid])), (node_count, node_count)
        )
        if is_undirected:
            matrix = matrix + matrix.T
        return cls(
            matrix,
            matrix @ np.ones(node_count),
            is_undirected or not (matrix != matrix.T).nnz,
            False,
        )

    @classmethod
    def from_matrix(cls, matrix: Any, direction: Literal["both", "out", "in"]) -> Self:
        """`from_edges` for a CSR matrix, which is not copied if it is already in the right form."""
        node_count = matrix.shape[0]
        if _should_compile(node_count, matrix.nnz):
            with use_thread_pool():
                row_sums, is_canonical, is_symmetric = assembly.inspect_matrix(matrix)
            if is_symmetric:
                direction = "out"  # Adding the transpose would only double every weight.
            if is_canonical and direction == "out":
                return cls(matrix, row_sums, is_symmetric, is_compiled=True)
        return cls.from_edges(
            node_count, get_entry_rows(matrix), matrix.indices, matrix.data, direction
        )

    def average_neighbors(
        self, block: NDArray[Any], factor: float = 1.0, spare: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """`factor` times each node's weighted mean of its neighbors' rows of `block`.

        The result is zero at a node without transitions. It may reuse the memory of `spare`, a
        contiguous array with the shape and dtype of `block`.
        """
        if not self.is_compiled:
            return np.asarray(self._probabilities @ block * factor, block.dtype)
        row_count, width = block.shape
        out = vectors.allocate_aligned(row_count, width, block.dtype) if spare is None else spare
        with use_thread_pool():
            return averaging.average_rows(
                *self._chunked_rows, self.row_sums, float(factor), block, out
            )

    def allocate_block(self, width: int, dtype: DTypeLike) -> NDArray[Any]:
        """A block of zeros with at least `width` columns, aligned for `average_neighbors`."""
        if not self.is_compiled:
            return np.zeros((len(self.row_sums), width), dtype)
        return vectors.allocate_aligned(len(self.row_sums), averaging.pad_width(width), dtype)

    def iterate_absorption(
        self,
        nodes: NDArray[np.intp],
        sources: NDArray[Any],
        survival: float,
        step_weights: Sequence[Mapping[int, float]],
    ) -> list[NDArray[Any]]:
        """For each mapping in `step_weights`, a weighted sum of the absorbed values by step count.

        The walk is absorbed at `nodes`, with the values in `sources`, and survives each step with
        the probability `survival`. Each mapping gives the weight of the result after a number of
        steps.
        """
        width = sources.shape[1]
        current, spare = (self.allocate_block(width, sources.dtype) for _ in range(2))
        sums = [self.allocate_block(width, sources.dtype) for _ in step_weights]

        def accumulate_step(step: int, rows: slice) -> None:
            for total, weights_by_step in zip(sums, step_weights, strict=True):
                if step in weights_by_step:
                    total[rows] += weights_by_step[step] * current[rows]

        current[nodes, :width] = sources
        for step in range(1, max(map(max, step_weights)) + 1):
            poll_progress()
            current, spare = self.average_neighbors(current, survival, spare), current
            current[nodes, :width] = sources
            if any(step in weights_by_step for weights_by_step in step_weights):
                map_row_blocks(partial(accumulate_step, step), *current.shape)
        return [total[:, :width] for total in sums]

    def extract_neighborhood(
        self, mask: NDArray[np.bool_]
    ) -> tuple[NDArray[np.intp], TransitionMatrix] | None:
        """The nodes in `mask` and their successors, with the submatrix of these nodes.

        None if no transition leaves `mask`.
        """
        in_neighborhood = mask.copy()
        in_neighborhood[self.matrix[mask].indices] = True
        if len(nodes := np.flatnonzero(in_neighborhood)) == np.count_nonzero(mask):
            return None
        return nodes, TransitionMatrix.from_matrix(self.matrix[nodes][:, nodes], "out")

    @property
    @cached
    def _probabilities(self) -> Any:
        return self.compute_probabilities()

    @property
    @cached
    def _chunked_rows(self) -> tuple[Any, Any]:
        arrays = get_csr_arrays(self.matrix)
        return arrays, Chunks(arrays[0])

    def compute_probabilities(self, factor: float = 1.0) -> Any:
        """`factor` times the transition probabilities, as CSR that shares `matrix`'s indices."""
        matrix = self.matrix
        probabilities = matrix.data / np.repeat(self.row_sums, np.diff(matrix.indptr)) * factor
        return sparse.csr_array((probabilities, matrix.indices, matrix.indptr), matrix.shape)

    def compute_degrees(self) -> NDArray[np.float64]:
        """Each node's weighted in-degree plus out-degree, up to a common factor."""
        return self.row_sums if self.is_symmetric else self.row_sums + self._compute_inflow()

    def _compute_inflow(self) -> NDArray[np.float64]:
        return np.asarray(np.ones(len(self.row_sums)) @ self.matrix)


def _should_compile(node_count: int, edge_count: int) -> bool:
    return node_count >= _COMPILED_NODES or edge_count >= _COMPILED_EDGES
