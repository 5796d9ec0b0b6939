"""The operator for small graphs, which uses only SciPy."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph, linalg

from gssl_graph.solver.base.chain import ROUNDOFF, Chain
from gssl_graph.solver.base.krylov import (
    Block,
    ColumnProducts,
    ColumnScalars,
    ColumnSums,
    compute_node_measure,
    solve_krylov,
)
from gssl_graph.solver.base.refinement import (
    CERTIFICATE,
    MASS,
    ROUNDING_THRESHOLD,
    UNDERFLOW_BOUND,
    Estimate,
    InnerSolver,
    Residual,
    StagnationError,
)

_MIN_ITERATIONS = 30
_MAX_ITERATIONS = 1500
_MIN_REDUCTION_FACTOR = 1e-14
# The certificate column and every tolerance depend on the masses, so the first pass only
# approximates them.
_FIRST_REDUCTION_FACTOR = 1e-5
_MAX_CORRECTION = 1e100
_SINGULAR_MESSAGE = "the system is singular in floating point"


class FreeRows:
    """The transition probabilities from the free nodes of a chain."""

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.free = _find_reaching_nodes(chain) & chain.get_transient_mask()
        self.nodes = np.flatnonzero(self.free)
        self.probabilities = chain.matrix[self.nodes]
        self.row_lengths = np.diff(self.probabilities.indptr)
        self.probabilities.data /= np.repeat(chain.totals[self.nodes], self.row_lengths)
        self.inner = self.probabilities[:, self.nodes]
        """The square submatrix of the transitions between free nodes."""

    def estimate_max_iterations(self, column_count: int) -> int:
        """The number of Krylov iterations that cost as much as LU, or 0 if too few to converge."""
        iteration_nanoseconds = (self.inner.nnz + 10 * len(self.nodes)) * column_count / 2 + 30_000
        lu_nanoseconds = self.dense_block_size**3 / 15
        iteration_count = min(int(lu_nanoseconds / iteration_nanoseconds), _MAX_ITERATIONS)
        return iteration_count if iteration_count >= _MIN_ITERATIONS else 0

    @cached_property
    def dense_block_size(self) -> float:
        """The estimated order of LU's dense block, from the widest BFS layer and the cycle rank."""
        inner = self.inner
        is_symmetric = self.chain.is_symmetric
        cycle_rank = inner.nnz / (2 if is_symmetric else 1) - len(self.nodes)
        if cycle_rank < 1000:
            return 0
        inner = inner if is_symmetric else inner + inner.T
        order, parents = csgraph.breadth_first_order(inner, np.diff(inner.indptr).argmax())
        ranks = np.zeros(len(parents), dtype=np.intp)
        ranks[order] = np.arange(len(order))
        bandwidth = (ranks[order[1:]] - ranks[parents[order[1:]]]).max(initial=0)
        return float(min(bandwidth, cycle_rank / 8))


class SciPyOperator:
    """Computes residuals and corrections in float64, by the first of `inner_solvers` that works."""

    max_columns = 128

    def __init__(self, rows: FreeRows, inner_solvers: Sequence[InnerSolver]) -> None:
        self.name = "scipy: LU"
        self.iterations = 0
        self.free = rows.free
        self._rows = rows
        self._inner_solvers = inner_solvers
        # In a row of k entries: k + 3 roundings in its total, 1 to divide by it, k in the product,
        # 2 to form the residual and 2 to relate it to the mass. And (1 + u)ⁿ − 1 < 1.01 n u.
        self._relative_rounding = (2 * rows.row_lengths[:, None] + 8) * ROUNDOFF * 1.01
        self._lu: Any = None

    def allocate_block(self, column_count: int) -> NDArray[np.float64]:
        return np.zeros((self._rows.chain.node_count, column_count))

    def compute_residual(self, estimate: Estimate) -> Residual:
        if estimate.min_exponent:
            raise StagnationError("the absorption probability of some nodes underflows float64")
        values = estimate.values[self._rows.nodes]
        inflow = self._rows.probabilities @ estimate.values
        mass = values[:, MASS, None] if estimate.is_substochastic else np.ones((len(values), 1))
        inflow[:, CERTIFICATE] += mass[:, 0]
        block = inflow - values
        rounding_bound = (inflow + values) * self._relative_rounding + UNDERFLOW_BOUND
        magnitudes = np.abs(block)
        with np.errstate(all="ignore"):
            relative = ((magnitudes + rounding_bound) / mass).max(axis=0)
            walk_length = float(np.fmax.reduce(values[:, CERTIFICATE] / mass[:, 0], initial=0))
        is_significant = magnitudes > rounding_bound + ROUNDING_THRESHOLD * mass
        block *= np.where(is_significant, 2.0**-estimate.scale, 0.0)
        return Residual(block, np.abs(block).max(axis=0), relative, walk_length)

    def apply_correction(
        self, estimate: Estimate, residual: Residual, reduction_factors: ColumnScalars
    ) -> None:
        correction = None
        if self._inner_solvers[0] is InnerSolver.KRYLOV and self._lu is None:
            correction = self._solve_iteratively(estimate, residual, reduction_factors)
        if correction is None:
            self.name = "scipy: LU"
            self._lu = self._lu or self._factorize_lu()
            correction = self._lu.solve(residual.block)
        if not np.abs(correction).max() < _MAX_CORRECTION:
            raise StagnationError(_SINGULAR_MESSAGE)
        nodes = self._rows.nodes
        corrected = estimate.values[nodes] + correction * 2.0**estimate.scale
        estimate.values[nodes] = np.maximum(corrected, 0)

    def _solve_iteratively(
        self, estimate: Estimate, residual: Residual, reduction_factors: ColumnScalars
    ) -> Block | None:
        """The correction; None if the Krylov method needs more work than an LU factorization."""
        rows = self._rows
        max_iterations = rows.estimate_max_iterations(len(reduction_factors))
        if not max_iterations:
            return None
        needs_masses = self.iterations == 0 and estimate.is_substochastic
        min_factor = _FIRST_REDUCTION_FACTOR if needs_masses else _MIN_REDUCTION_FACTOR
        tolerances = residual.max_abs * np.maximum(reduction_factors, min_factor) + UNDERFLOW_BOUND
        system = _NumpySystem(rows.inner, rows.chain, rows.nodes, len(tolerances))
        result = solve_krylov(system, None, residual.block.copy("F"), tolerances, max_iterations)
        self.iterations += result.iterations
        if not result.has_converged:
            return None
        self.name = "scipy: iteration"
        return result.solution

    def _factorize_lu(self) -> Any:
        identity = sparse.eye_array(len(self._rows.nodes), format="csr")
        matrix = (identity - self._rows.inner).tocsc()
        try:  # The matrix is diagonally dominant, so it needs no pivoting.
            return linalg.splu(
                matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
            )
        except RuntimeError:
            raise StagnationError(_SINGULAR_MESSAGE) from None


def _find_reaching_nodes(chain: Chain) -> NDArray[np.bool_]:
    backward = chain.matrix if chain.is_symmetric else chain.matrix.T.tocsr()
    # An extra root node with an edge to every absorbing node makes one search sufficient.
    indices = np.concatenate([backward.indices, chain.absorbing], dtype=np.int32)
    indptr = np.append(backward.indptr, len(indices)).astype(np.int32)
    augmented = sparse.csr_array(
        (np.ones(len(indices)), indices, indptr), (chain.node_count + 1,) * 2
    )
    reached = np.zeros(chain.node_count + 1, dtype=bool)
    reached[csgraph.breadth_first_order(augmented, chain.node_count, return_predecessors=False)] = (
        True
    )
    return reached[:-1]


class _NumpySystem:
    """`krylov.System` in NumPy."""

    def __init__(
        self, inner: Any, chain: Chain, nodes: NDArray[np.intp], column_count: int
    ) -> None:
        self.is_symmetric = chain.is_symmetric
        self._inner = inner
        self._shape = len(nodes), column_count
        self._measure = compute_node_measure(chain.totals[nodes], chain.is_symmetric)
        self.total_killing = float(self._measure @ np.maximum(1 - inner @ np.ones(len(nodes)), 0))

    def allocate_block(self) -> Block:
        return np.zeros(self._shape, order="F")  # NumPy is faster on contiguous columns.

    def multiply_block(self, x: Block, out: Block, other: Block) -> ColumnProducts:
        np.subtract(x, self._inner @ x, out=out)
        measure = self._measure
        return ColumnProducts(measure @ (out * out), measure @ out, measure @ (out * other))

    def add_scaled(self, y: Block, factor: ColumnScalars, x: Block) -> ColumnSums:
        y += factor * x
        return ColumnSums(self._measure @ (y * y), self._measure @ y, np.abs(y).max(axis=0))

    def update_direction(
        self,
        x: Block,
        step: ColumnScalars,
        p: Block,
        beta: ColumnScalars,
        z: Block,
        offset: ColumnScalars,
    ) -> None:
        x += step * p
        p *= beta
        p += z
        p += offset
