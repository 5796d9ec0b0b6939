"""The operator for large graphs: iterations in float32, verified by a residual in float64."""

from collections.abc import Callable, Sequence
from math import ldexp

import numpy as np
from numpy.typing import NDArray

from gssl_graph.solver.base.chain import ROUNDOFF, Chain
from gssl_graph.solver.base.krylov import Block, ColumnScalars, compute_node_measure, solve_krylov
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
from gssl_graph.solver.compiled.kernel import (
    Chunks,
    Float64Array,
    IndicesArray,
    IndptrArray,
    Int32Array,
    compile_kernel,
    get_csr_arrays,
    unsigned_range,
)
from gssl_graph.solver.compiled.level import LOOKAHEAD, Level, System
from gssl_graph.solver.compiled.multigrid import Cycle, Multigrid
from gssl_graph.solver.compiled.search import BreadthFirstSearch
from gssl_graph.solver.compiled.sweeps import GaussSeidel
from gssl_graph.solver.compiled.vectors import (
    WIDTHS,
    Width,
    allocate_aligned,
    compute_abs,
    compute_max,
    create_zero_vector,
    load_row,
    prefetch_row,
    store_row,
    to_float64,
    zero_small_lanes,
)

# The smallest factor by which one pass in float32 can reduce the residual.
_MIN_REDUCTION_FACTOR = 1e-6
# A pass may reduce it by this further factor if that ends the solve, unless the target is below
# the rounding error of float32.
_MAX_TIGHTENING = 1e3
_FLOAT32_ROUNDING = 5e-7
# Beyond this many iterations in a pass, multigrid is faster, including its setup.
_MAX_KRYLOV_ITERATIONS = 100
_MAX_MULTIGRID_ITERATIONS = 400
# The residual's least accurate term, that of the killing weight, has 8 roundings: 2 in its row's
# compensated sum, 3 for the odds of termination, 2 products and a difference. Summing the terms has
# 2, and dividing by the mass 3, which leaves a margin of 3. The error of `1 / total` scales a whole
# equation, which does not change the solution.
_ROUNDINGS = 16


class Float32Operator:
    """The base class of the operators that iterate in float32."""

    max_columns = WIDTHS[-1]
    _chain: Chain
    _chunks: Chunks

    def allocate_block(self, column_count: int) -> NDArray[np.float64]:
        return allocate_aligned(
            self._chain.node_count, min(w for w in WIDTHS if w >= column_count), np.float64
        )

    def _combine_residual(self, block: Block, chunk_reductions: Float64Array) -> Residual:
        max_abs, relative, walk_lengths = chunk_reductions.max(axis=0)
        return Residual(block, max_abs, relative, float(walk_lengths[CERTIFICATE]))

    def _compute_tolerances(
        self, residual: Residual, reduction_factors: ColumnScalars
    ) -> ColumnScalars:
        # A column that is far smaller than another unconverged one is deferred to a later pass.
        pending_norms = np.where(reduction_factors < 1, residual.max_abs, 0.0)
        floor = np.maximum(residual.max_abs, pending_norms[CERTIFICATE + 1 :].max())
        tolerances: ColumnScalars = np.maximum(
            residual.max_abs * reduction_factors, floor * _MIN_REDUCTION_FACTOR
        )
        return tolerances + 1e-35

    def _add_correction(
        self, estimate: Estimate, correction: Block, local_index: Int32Array
    ) -> None:
        lanes = (0,) * correction.shape[1]
        arrays = local_index, correction, estimate.values, estimate.exponents
        self._chunks.map_chunks(_add_correction_rows, lanes, *arrays, estimate.scale)


class CompiledOperator(Float32Operator):
    """Uses the first of `inner_solvers`, and the next one when it converges too slowly."""

    def __init__(
        self,
        chain: Chain,
        damping: float,
        search: BreadthFirstSearch,
        free: NDArray[np.bool_],
        inner_solvers: Sequence[InnerSolver],
    ) -> None:
        self.name = "numba: no iteration"
        self.iterations = 0
        self.free = free
        self._chain = chain
        self._rows = get_csr_arrays(chain.matrix)
        self._chunks = Chunks(self._rows[0])
        self._search = search
        self._inner_solvers = list(inner_solvers)
        self._grid: Multigrid | None = None
        self._gauss_seidel: GaussSeidel | None = None
        self._level: Level | None = None
        # The convergence of BiCGSTAB is irregular.
        self._iteration_limit_factor = 1 if chain.is_symmetric else 3
        self._max_krylov_iterations = _MAX_KRYLOV_ITERATIONS
        # A diffusing walk's mass decays by exp(−√(2 damping)) per step, so by 4e-8 within this
        # radius, which is below `_MIN_REDUCTION_FACTOR`.
        self._radius = int(12 / np.sqrt(damping)) if damping else 0

    def compute_residual(self, estimate: Estimate) -> Residual:
        level = self._level or self._prepare_level()
        width = estimate.values.shape[1]
        block = System(level, width).allocate_block()
        chain_arrays = (
            *self._rows,
            self._chain.killing_weights,
            self._chain.totals,
            self._local_index,
        )
        has_mixed_exponents = estimate.min_exponent != 0
        estimate_arrays = (
            estimate.values,
            estimate.exponents,
            0,
            estimate.is_substochastic,
            has_mixed_exponents,
        )
        certificate = np.zeros((1, width))
        certificate[0, CERTIFICATE] = 0.0 if estimate.decay_rate else 1.0
        arguments = *chain_arrays, *estimate_arrays, estimate.scale, certificate, block
        chunk_reductions = self._chunks.collect_reductions(
            (3, width), compute_residual_rows, (0,) * width, *arguments
        )
        return self._combine_residual(block, chunk_reductions)

    def apply_correction(
        self, estimate: Estimate, residual: Residual, reduction_factors: ColumnScalars
    ) -> None:
        tolerances = self._compute_tolerances(residual, reduction_factors)
        if (
            estimate.scale < 0
            and self._radius
            and self._correct_locally(estimate, residual, tolerances)
        ):
            return
        system = System(self._level or self._prepare_level(), len(tolerances))
        get_tightening_factor = self._create_tightening_callback(
            estimate, residual, reduction_factors
        )
        if self._grid:
            cycle = Cycle(self._grid, len(tolerances))
            max_iterations = _MAX_MULTIGRID_ITERATIONS * self._iteration_limit_factor
            krylov_result = solve_krylov(
                system, cycle, residual.block, tolerances, max_iterations, get_tightening_factor
            )
            if not (krylov_result.has_converged or krylov_result.has_improved):
                raise StagnationError("the iteration does not converge")
        else:
            preconditioner = (
                self._gauss_seidel.create_preconditioner(len(tolerances))
                if self._gauss_seidel
                else None
            )
            krylov_result = solve_krylov(
                system,
                preconditioner,
                residual.block,
                tolerances,
                self._max_krylov_iterations,
                get_tightening_factor,
            )
            # After a converged pass, a switch is unlikely to recover its setup cost.
            if krylov_result.has_converged:
                self._max_krylov_iterations = max(
                    self._max_krylov_iterations, 4 * krylov_result.iterations
                )
            else:
                self._inner_solvers.pop(0)
                self._level = None
        self.iterations += krylov_result.iterations
        # Conjugate gradients reduce the error even while the residual grows.
        if krylov_result.has_converged or krylov_result.has_improved or system.is_symmetric:
            self._add_correction(estimate, krylov_result.solution, self._local_index)

    def _create_tightening_callback(
        self, estimate: Estimate, residual: Residual, reduction_factors: ColumnScalars
    ) -> Callable[[Block], float] | None:
        """A callback for the factor by which the row-wise relative residual exceeds its target.

        The Krylov tolerances are absolute, whereas the error bound is relative to each row's mass.
        """
        target = (reduction_factors * residual.relative)[MASS:].max()
        error = min(residual.relative[MASS:].max(), 1.0)
        if not estimate.decay_rate or estimate.min_exponent or target < _FLOAT32_ROUNDING * error:
            return None
        remaining_factor = _MAX_TIGHTENING

        def get_tightening_factor(correction: Block) -> float:
            nonlocal remaining_factor
            width = correction.shape[1]
            arrays = (
                self._local_index,
                estimate.values,
                correction,
                residual.block,
                2.0**estimate.scale,
            )
            max_ratio = self._chunks.collect_reductions(
                (1, width), _compute_max_relative_residual, (0,) * width, *arrays
            ).max()
            if not target < max_ratio < target * remaining_factor:
                return 1.0
            remaining_factor *= target / max_ratio
            return float(1.2 * max_ratio / target)

        return get_tightening_factor

    def _correct_locally(
        self, estimate: Estimate, residual: Residual, tolerances: ColumnScalars
    ) -> bool:
        """Solve only near the unconverged rows, which form a thin frontier far from the labels."""
        unconverged_rows = np.flatnonzero(
            np.abs(residual.block) > tolerances.astype(np.float32)
        ) // len(tolerances)
        seeds = self._nodes[np.unique(unconverged_rows)]
        frontier = self._search.find_within_radius(
            seeds, self.free, self._radius, len(self._nodes) // 4
        )
        if frontier is None or not len(frontier):
            return False
        level, local_index = self._extract_level(frontier)
        system = System(level, len(tolerances))
        block = system.allocate_block()
        block[local_index[frontier]] = residual.block[self._local_index[frontier]]
        krylov_result = solve_krylov(system, None, block, tolerances, _MAX_MULTIGRID_ITERATIONS)
        self.iterations += krylov_result.iterations
        if krylov_result.has_converged:
            self._add_correction(estimate, krylov_result.solution, local_index)
        return krylov_result.has_converged

    def _prepare_level(self) -> Level:
        inner_solver = self._inner_solvers[0]
        uses_multigrid = inner_solver is InnerSolver.MULTIGRID_KRYLOV
        if uses_multigrid:
            order = self._search.order_breadth_first(self.free)
        else:
            order = np.flatnonzero(self.free).astype(np.uint32)
        self._level, self._local_index = self._extract_level(order)
        self._nodes = np.empty_like(order)
        self._nodes[self._local_index[order]] = order
        self._grid = Multigrid(self._level) if uses_multigrid else None
        uses_sweeps = inner_solver is InnerSolver.GAUSS_SEIDEL_KRYLOV
        self._gauss_seidel = GaussSeidel(self._level) if uses_sweeps else None
        self.name = "numba: multigrid" if self._grid else "numba: iteration"
        return self._level

    def _extract_level(self, nodes: IndicesArray) -> tuple[Level, Int32Array]:
        level, local_index = Level.from_chain(self._chain, nodes)
        level.measure = compute_node_measure(level.measure, level.is_symmetric)
        return level, local_index


@compile_kernel
def compute_residual_rows(
    start: int,
    end: int,
    reductions: Float64Array,
    lanes: Width,
    indptr: IndptrArray,
    indices: IndicesArray,
    weights: Float64Array,
    killing_weights: Float64Array,
    totals: Float64Array,
    local_index: Int32Array,
    values: Float64Array,
    exponents: IndptrArray,
    row_offset: int,
    is_substochastic: bool,
    has_mixed_exponents: bool,
    scale: int,
    certificate: Float64Array,
    out: Block,
) -> None:
    """Compute the residual as a sum of differences, so its rounding error is relative to them.

    Matrix row i corresponds to the node `i + row_offset`.
    """
    max_abs = relative = walk_lengths = create_zero_vector(values, lanes)
    last_entry = np.uint64(len(indices) - 1)
    scale_factor = ldexp(1.0, min(-scale, 1000))
    unit_exponent = 0
    for i in unsigned_range(start, end):
        if local_index[i] < 0:
            continue
        node = i + np.uint64(row_offset)
        node_value = load_row(values, node, lanes)
        inverse = 1 / totals[i]
        mass = values[node, MASS] if is_substochastic else 1.0
        inflow = load_row(certificate, 0, lanes) * mass
        outflow = node_value * (killing_weights[i] * inverse)
        total = inflow - outflow
        abs_sum = inflow + outflow
        compensation = create_zero_vector(values, lanes)
        for e in unsigned_range(indptr[i], indptr[i + 1]):
            prefetch_row(values, indices[min(e + np.uint64(LOOKAHEAD), last_entry)], lanes)
            j = indices[e]
            probability = weights[e] * inverse
            if has_mixed_exponents and exponents[j] != exponents[node]:
                exponent_gap = exponents[j] - exponents[node]
                scaled_probability = (
                    ldexp(weights[e], exponent_gap) * inverse
                    if exponent_gap > 0
                    else ldexp(probability, exponent_gap)
                )
                inflow = load_row(values, j, lanes) * scaled_probability
                outflow = node_value * probability
                term = inflow - outflow
                abs_sum += inflow + outflow
            else:
                term = (load_row(values, j, lanes) - node_value) * probability
                abs_sum += compute_abs(term)
            # Kahan's summation makes the rounding error independent of the row length.
            term -= compensation
            compensation = (total + term) - total - term
            total = total + term
        rounding_bound = abs_sum * _ROUNDINGS * ROUNDOFF + UNDERFLOW_BOUND
        inverse_mass = 1 / max(mass, 1e-300)
        relative = compute_max(relative, (compute_abs(total) + rounding_bound) * inverse_mass)
        walk_lengths = compute_max(walk_lengths, node_value * inverse_mass)

        if exponents[node] != unit_exponent:
            scale_factor = ldexp(1.0, min(exponents[node] - scale, 1000))
            unit_exponent = exponents[node]
        noise_floor = rounding_bound + (node_value + mass) * ROUNDING_THRESHOLD
        total = zero_small_lanes(total, compute_abs(total), noise_floor) * scale_factor
        max_abs = compute_max(max_abs, compute_abs(total))
        store_row(out, local_index[i], total)
    store_row(reductions, 0, max_abs)
    store_row(reductions, 1, relative)
    store_row(reductions, 2, walk_lengths)


@compile_kernel
def _compute_max_relative_residual(
    start: int,
    end: int,
    reductions: Float64Array,
    lanes: Width,
    local_index: Int32Array,
    values: Float64Array,
    correction: Block,
    residual: Block,
    scale_factor: float,
) -> None:
    """For each column, the maximum over the rows of the residual divided by the corrected mass."""
    max_abs = create_zero_vector(values, lanes)
    for i in unsigned_range(start, end):
        if local_index[i] >= 0:
            inverse_mass = scale_factor / max(
                values[i, MASS] + correction[local_index[i], MASS] * scale_factor, 1e-200
            )
            max_abs = compute_max(
                max_abs,
                compute_abs(to_float64(load_row(residual, local_index[i], lanes))) * inverse_mass,
            )
    store_row(reductions, 0, max_abs)


@compile_kernel
def _add_correction_rows(
    start: int,
    end: int,
    lanes: Width,
    local_index: Int32Array,
    correction: Block,
    values: Float64Array,
    exponents: IndptrArray,
    scale: int,
) -> None:
    scale_factor = ldexp(1.0, scale)
    unit_exponent = 0
    for i in unsigned_range(start, end):
        if local_index[i] >= 0:
            if exponents[i] != unit_exponent:
                scale_factor = ldexp(1.0, scale - exponents[i])
                unit_exponent = exponents[i]
            row = (
                load_row(values, i, lanes)
                + to_float64(load_row(correction, local_index[i], lanes)) * scale_factor
            )
            store_row(values, i, zero_small_lanes(row, row, 0.0))
