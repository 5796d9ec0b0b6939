"""The preconditioner for directed graphs: a few Gauss-Seidel sweeps.

The eigenvalues of such a graph fill a disk, where BiCGSTAB is little faster than sweeps that cost
half as much. BiCGSTAB removes the few error modes on which the sweeps converge slowly.
"""

from itertools import pairwise

import numpy as np

from gssl_graph.solver.base.krylov import Block, ColumnScalars, Preconditioner
from gssl_graph.solver.compiled.kernel import (
    IndicesArray,
    IndptrArray,
    compile_kernel,
    is_in_range,
    map_ranges,
    unsigned_range,
)
from gssl_graph.solver.compiled.level import LOOKAHEAD, Float32Array, Level
from gssl_graph.solver.compiled.vectors import (
    Width,
    allocate_aligned,
    load_row,
    prefetch_row,
    store_row,
)

_SWEEP_COUNT = 6
_PHASE_CHUNKS = 8


class GaussSeidel:
    """A row reads the current sweep's values from earlier phases and earlier rows of its chunk.

    Otherwise it reads the previous sweep's, so the result does not depend on the thread count. The
    two buffers are `buffer_offset` rows apart, a power of two, and are swapped by flipping that
    bit.
    """

    def __init__(self, level: Level) -> None:
        self._level = level
        self._buffer_offset = 1 << level.node_count.bit_length()
        ranges = list(pairwise(level.chunks.bounds))
        self._phases = [ranges[k : k + _PHASE_CHUNKS] for k in range(0, len(ranges), _PHASE_CHUNKS)]
        self._sources = np.empty_like(level.indices)
        for phase in self._phases:
            rows = level.indptr, level.indices, self._sources
            map_ranges(_assign_source_rows, phase, *rows, phase[0][0], self._buffer_offset)

    def create_preconditioner(self, width: int) -> Preconditioner:
        """The preconditioner for BiCGSTAB, which does not need the product r·z."""
        level = self._level
        buffer_offset = self._buffer_offset
        stack = allocate_aligned(buffer_offset + level.node_count, width, np.float32)
        rows = (0,) * width, level.indptr, self._sources, level.data

        def apply_sweeps(residual: Block) -> tuple[Block, ColumnScalars]:
            level.chunks.map_chunks(
                lambda start, end: np.copyto(stack[start:end], residual[start:end])
            )
            old_offset = 0
            for _ in range(_SWEEP_COUNT):
                for phase in self._phases:
                    map_ranges(
                        _sweep_rows,
                        phase,
                        *rows,
                        residual,
                        stack,
                        old_offset,
                        old_offset ^ buffer_offset,
                    )
                old_offset ^= buffer_offset
            return stack[old_offset : old_offset + level.node_count], np.empty(0)

        return apply_sweeps


@compile_kernel
def _assign_source_rows(
    start: int,
    end: int,
    indptr: IndptrArray,
    indices: IndicesArray,
    sources: IndicesArray,
    phase_start: int,
    buffer_offset: int,
) -> None:
    for i in unsigned_range(start, end):
        for e in unsigned_range(indptr[i], indptr[i + 1]):
            j = np.int64(indices[e])
            is_updated = is_in_range(j, start, i) | (j < phase_start)
            sources[e] = j + buffer_offset * is_updated  # Branch-free.


@compile_kernel
def _sweep_rows(
    start: int,
    end: int,
    lanes: Width,
    indptr: IndptrArray,
    sources: IndicesArray,
    data: Float32Array,
    residual: Block,
    stack: Block,
    old_offset: int,
    new_offset: int,
) -> None:
    last_entry = np.uint64(len(sources) - 1)
    for i in unsigned_range(start, end):
        total = load_row(residual, i, lanes)
        for e in unsigned_range(indptr[i], indptr[i + 1]):
            prefetch_row(
                stack, sources[min(e + np.uint64(LOOKAHEAD), last_entry)] ^ old_offset, lanes
            )
            total += load_row(stack, sources[e] ^ old_offset, lanes) * data[e]
        store_row(stack, np.int64(i) + new_offset, total)
