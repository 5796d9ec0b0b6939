"""Aggregation multigrid: the preconditioner for graphs on which a walk mixes slowly.

Gauss-Seidel sweeps remove the high-frequency error, and a coarse chain of aggregates removes the
rest. Each sweep is local to its chunk, so the chunks run in parallel.
"""

import numpy as np

from gssl_graph.solver.base.krylov import Block, ColumnScalars
from gssl_graph.solver.base.refinement import StagnationError
from gssl_graph.solver.compiled.aggregation import Aggregates, build_aggregates, build_coarse_chain
from gssl_graph.solver.compiled.kernel import (
    Chunks,
    Float64Array,
    IndicesArray,
    IndptrArray,
    Int32Array,
    accumulate_entry,
    compile_kernel,
    is_in_range,
    to_csr_matrix,
    to_indptr,
    unsigned_range,
)
from gssl_graph.solver.compiled.level import SORT_WINDOW, Float32Array, Level, System
from gssl_graph.solver.compiled.vectors import (
    Width,
    allocate_aligned,
    create_zero_vector,
    load_row,
    prefetch_row,
    select_integer,
    store_row,
    to_float64,
)

# The coarse solver is a dense inverse. For more nodes BLAS would start competing threads.
_MAX_DENSE_NODES = 96
_OVERCORRECTION = 1.5
# A coarse level is visited twice (a W-cycle) only if its work is smaller by this factor.
_MIN_W_CYCLE_RATIO = 3
# If every killing probability exceeds this, the smoother needs no coarse level.
_MIN_DOMINANT_KILLING = 0.2


class Multigrid:
    """A level and the hierarchy of coarser levels."""

    def __init__(self, level: Level) -> None:
        self.level = level
        self.coarse_grid: Multigrid | None = None
        self.dense_inverse: Float64Array | None = None
        if level.node_count <= _MAX_DENSE_NODES:
            self.dense_inverse = _invert_densely(level)
            return
        if level.killing_probabilities.min() > _MIN_DOMINANT_KILLING:
            return
        aggregates = build_aggregates(level)
        if not 0 < aggregates.count < 0.9 * level.node_count:
            return
        coarse_chain = build_coarse_chain(level, aggregates)
        coarse, local_index = Level.from_chain(
            coarse_chain, np.arange(aggregates.count, dtype=np.uint32)
        )
        self.coarse_grid = Multigrid(coarse)
        # A node without an aggregate reads the row of zeros that follows the coarse rows.
        self.coarse_indices = np.append(local_index, aggregates.count).astype(np.uint32)[
            aggregates.aggregate_ids
        ]
        self.restriction = _Restriction(level, aggregates, coarse_chain.totals, local_index)
        self.is_w_cycle = (
            _MIN_W_CYCLE_RATIO * _estimate_work(coarse) < _estimate_work(level)
            and coarse.node_count > _MAX_DENSE_NODES
        )


class _Restriction:
    """Maps a forward sweep's result to each aggregate's residual, from the entries it skips."""

    def __init__(
        self, level: Level, aggregates: Aggregates, totals: Float64Array, local_index: Int32Array
    ) -> None:
        bounds = np.array(level.chunks.bounds)
        chunk_start = np.repeat(bounds[:-1], np.diff(bounds)).astype(np.uint32)
        row_lengths = np.empty(aggregates.count, dtype=np.int64)
        fine_arrays = level.indptr, level.indices, level.data, level.measure, chunk_start

        def restrict_range(start: int, end: int) -> tuple[IndicesArray, Float32Array]:
            capacity = aggregates.entry_offsets[end] - aggregates.entry_offsets[start]
            indices = np.empty(capacity, dtype=np.uint32)
            weights = np.empty(capacity)
            slots = np.empty(level.node_count, dtype=np.int64)
            members = aggregates.indptr, aggregates.members, totals
            entry_count = _build_restriction_rows(
                start, end, *fine_arrays, *members, slots, indices, weights, row_lengths
            )
            return indices[:entry_count], weights[:entry_count].astype(np.float32)

        with np.errstate(over="ignore"):
            indices, weights = map(
                np.concatenate, zip(*aggregates.chunks.map_chunks(restrict_range), strict=True)
            )
        self.chunks = Chunks(indptr := to_indptr(row_lengths))
        self.arrays = indptr, indices, weights, local_index


def _estimate_work(level: Level) -> int:
    return len(level.indices) + 8 * level.node_count


def _invert_densely(level: Level) -> Float64Array:
    matrix = to_csr_matrix(level.indptr, level.indices, level.data.astype(float)).toarray()
    try:
        return np.linalg.inv(np.diag(matrix.sum(axis=1) + level.killing_probabilities) - matrix)
    except np.linalg.LinAlgError:
        raise StagnationError("the system is singular in floating point") from None


class Cycle:
    """A `krylov.Preconditioner` that applies a `Multigrid` to blocks of one width."""

    def __init__(self, grid: Multigrid, width: int) -> None:
        self._grid = grid
        self._system = System(grid.level, width)
        node_count = grid.level.node_count
        # One array, so that a sweep selects among the three parts without a branch.
        self._stack = allocate_aligned(2 * node_count + 1, width, np.float32)
        self._smoothed = self._stack[:node_count]
        self._out = self._stack[node_count:-1]
        self._out_and_zeros = self._stack[node_count:]
        if grid.coarse_grid:
            self._coarse_cycle = Cycle(grid.coarse_grid, width)
            self._coarse_residual, self._scratch = (
                self._coarse_cycle._system.allocate_block() for _ in range(2)
            )

    def __call__(self, residual: Block) -> tuple[Block, ColumnScalars]:
        grid = self._grid
        lanes = self._system.lanes
        level = grid.level
        if grid.dense_inverse is not None:
            self._out[:] = grid.dense_inverse @ residual
            return self._out, level.measure @ (residual * self._out)
        rows = lanes, level.indptr, level.indices, level.data
        level.chunks.map_chunks(_sweep_forward, *rows, residual, self._stack)
        if grid.coarse_grid:
            self._apply_coarse_correction()
        chunk_reductions = level.chunks.collect_reductions(
            (1, len(lanes)), _sweep_backward, *rows, level.measure, residual, self._stack
        )
        return self._out, chunk_reductions[:, 0].sum(axis=0)

    def _apply_coarse_correction(self) -> None:
        grid = self._grid
        lanes = self._system.lanes
        coarse_cycle = self._coarse_cycle
        residual = self._coarse_residual
        scratch = self._scratch
        x = self._smoothed
        grid.restriction.chunks.map_chunks(
            _restrict_residual, lanes, *grid.restriction.arrays, x, residual
        )
        solution, _ = coarse_cycle(residual)
        if grid.is_w_cycle:
            coarse_cycle._system.multiply_block(solution, scratch, solution)
            residual -= scratch
            np.copyto(scratch, solution)
            solution, _ = coarse_cycle(residual)
            solution += scratch
        # Piecewise constant interpolation underestimates a smooth error, so overcorrect. With a
        # factor below 2 in a W-cycle, the preconditioner stays positive definite.
        overcorrection = _OVERCORRECTION if grid.is_w_cycle and grid.level.is_symmetric else 1.0
        grid.level.chunks.map_chunks(
            _prolong_correction,
            lanes,
            grid.coarse_indices,
            coarse_cycle._out_and_zeros,
            overcorrection,
            x,
        )


@compile_kernel
def _build_restriction_rows(
    start: int,
    end: int,
    indptr: IndptrArray,
    fine_indices: IndicesArray,
    data: Float32Array,
    measure: Float64Array,
    chunk_start: IndicesArray,
    member_indptr: IndptrArray,
    members: IndicesArray,
    totals: Float64Array,
    slots: IndptrArray,
    indices: IndicesArray,
    weights: Float64Array,
    row_lengths: IndptrArray,
) -> int:
    entry_count = 0
    for row in unsigned_range(start, end):
        row_start = entry_count
        for member in unsigned_range(member_indptr[row], member_indptr[row + 1]):
            i = members[member]
            fraction = measure[i] / totals[row]
            for e in unsigned_range(indptr[i], indptr[i + 1]):
                j = fine_indices[e]
                if not chunk_start[i] <= j < i:
                    entry_count = accumulate_entry(
                        slots, indices, weights, row_start, entry_count, j, fraction * data[e]
                    )
        row_lengths[row] = entry_count - row_start
    return entry_count


@compile_kernel
def _sweep_forward(
    start: int,
    end: int,
    lanes: Width,
    indptr: IndptrArray,
    indices: IndicesArray,
    data: Float32Array,
    residual: Block,
    stack: Block,
) -> None:
    """A Gauss-Seidel sweep from a zero initial guess, so it reads only the chunk's earlier rows."""
    zero_row = len(stack) - 1
    for i in unsigned_range(start, end):
        total = load_row(residual, i, lanes)
        for e in unsigned_range(indptr[i], indptr[i + 1]):
            j = np.int64(indices[e])
            total += (
                load_row(stack, select_integer(is_in_range(j, start, i), j, zero_row), lanes)
                * data[e]
            )
        store_row(stack, i, total)


@compile_kernel
def _restrict_residual(
    start: int,
    end: int,
    lanes: Width,
    indptr: IndptrArray,
    indices: IndicesArray,
    weights: Float32Array,
    local_index: Int32Array,
    x: Block,
    coarse: Block,
) -> None:
    for row in unsigned_range(start, end):
        total = create_zero_vector(x, lanes)
        for e in unsigned_range(indptr[row], indptr[row + 1]):
            total += load_row(x, indices[e], lanes) * weights[e]
        store_row(coarse, local_index[row], total)


@compile_kernel
def _prolong_correction(
    start: int,
    end: int,
    lanes: Width,
    coarse_indices: IndicesArray,
    coarse: Block,
    overcorrection: float,
    x: Block,
) -> None:
    for i in unsigned_range(start, end):
        store_row(
            x,
            i,
            load_row(x, i, lanes) + load_row(coarse, coarse_indices[i], lanes) * overcorrection,
        )


@compile_kernel
def _sweep_backward(
    start: int,
    end: int,
    reductions: Float64Array,
    lanes: Width,
    indptr: IndptrArray,
    indices: IndicesArray,
    data: Float32Array,
    measure: Float64Array,
    residual: Block,
    stack: Block,
) -> None:
    """A backward sweep into the second part of `stack`, where it reads the chunk's later rows."""
    product = create_zero_vector(reductions, lanes)
    node_count = len(measure)
    for reverse_index in range(end - start):
        i = end - 1 - reverse_index
        # Hardware prefetchers handle descending addresses poorly.
        prefetch_row(stack, i - 2 * SORT_WINDOW, lanes)
        prefetch_row(stack, i + node_count - 16, lanes)
        prefetch_row(residual, i - 16, lanes)
        total = right_hand_side = load_row(residual, i, lanes)
        last_entry = indptr[i + 1] - 1
        for k in range(last_entry + 1 - indptr[i]):
            e = np.uint64(last_entry - k)
            j = np.int64(indices[e])
            total += (
                load_row(
                    stack, select_integer(is_in_range(j, i + 1, end), j + node_count, j), lanes
                )
                * data[e]
            )
        store_row(stack, i + node_count, total)
        product += to_float64(total) * measure[i] * right_hand_side
    store_row(reductions, 0, product)
