"""A chain restricted to its free nodes, in float32: the `krylov.System` of large graphs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.solver.base.chain import Chain
from gssl_graph.solver.base.krylov import Block, ColumnProducts, ColumnScalars, ColumnSums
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
from gssl_graph.solver.compiled.vectors import (
    Width,
    allocate_aligned,
    compute_abs,
    compute_max,
    create_zero_vector,
    load_row,
    prefetch_row,
    store_row,
    to_float64,
)

Float32Array = NDArray[np.float32]

SORT_WINDOW = 1024
_MAX_SORTED_LENGTH = 64
_PARTIAL_SUM_LENGTH = 128

LOOKAHEAD = 96
"""The prefetch distance, in matrix entries."""


@dataclass
class Level:
    """CSR transition probabilities, with each row's deficit in `killing_probabilities`.

    A product is then a sum of differences, which keeps float32 accurate when the deficits are tiny.
    """

    indptr: IndptrArray
    indices: IndicesArray
    data: Float32Array
    killing_probabilities: Float32Array
    measure: Float64Array
    """Each node's weight in dot products."""
    is_symmetric: bool

    @classmethod
    def from_chain(cls, chain: Chain, nodes: IndicesArray) -> tuple[Self, Int32Array]:
        """The submatrix of `nodes`, in about that order, and each node's index in it or -1."""
        rows = get_csr_arrays(chain.matrix)
        order = np.empty_like(nodes)
        local_index = np.full(chain.node_count, -1, dtype=np.int32)
        indptr = np.zeros(len(nodes) + 1, dtype=np.int64)
        _sort_by_row_length(rows[0], nodes, order, local_index, indptr)
        indices = np.empty(indptr[-1], dtype=np.uint32)
        data = np.empty(indptr[-1], dtype=np.float32)
        killing_probabilities = np.empty(len(order), dtype=np.float32)
        Chunks(indptr).map_chunks(
            _extract_rows,
            *rows,
            chain.killing_weights,
            chain.totals,
            order,
            local_index,
            indptr,
            indices,
            data,
            killing_probabilities,
        )
        measure = chain.totals[order]
        return cls(
            indptr, indices, data, killing_probabilities, measure, chain.is_symmetric
        ), local_index

    @property
    def node_count(self) -> int:
        return len(self.killing_probabilities)

    @cached_property
    def chunks(self) -> Chunks:
        return Chunks(self.indptr)


class System:
    """The arithmetic of a `Level` on blocks of one `width`."""

    def __init__(self, level: Level, width: int) -> None:
        self.is_symmetric = level.is_symmetric
        self.lanes: Width = (0,) * width
        self._level = level

    @cached_property
    def total_killing(self) -> float:
        return float((self._level.measure * self._level.killing_probabilities).sum())

    def allocate_block(self) -> Block:
        return allocate_aligned(self._level.node_count, len(self.lanes), np.float32)

    def multiply_block(self, x: Block, out: Block, other: Block) -> ColumnProducts:
        level = self._level
        rows = level.indptr, level.indices, level.data, level.killing_probabilities
        return ColumnProducts(
            *self._collect_reductions(multiply_rows, *rows, x, x, out, other).sum(axis=0)
        )

    def add_scaled(self, y: Block, factor: ColumnScalars, x: Block) -> ColumnSums:
        chunk_reductions = self._collect_reductions(
            _add_scaled_rows, y, factor.astype(np.float32), x
        )
        squared_norm, total = chunk_reductions[:, :2].sum(axis=0)
        return ColumnSums(squared_norm, total, chunk_reductions[:, 2].max(axis=0))

    def update_direction(
        self,
        x: Block,
        step: ColumnScalars,
        p: Block,
        beta: ColumnScalars,
        z: Block,
        offset: ColumnScalars,
    ) -> None:
        factors = np.array([step, beta, offset], dtype=np.float32)
        self._level.chunks.map_chunks(_update_direction_rows, self.lanes, x, p, z, factors)

    def _collect_reductions(
        self, function: Callable[..., None], *arguments: object
    ) -> Float64Array:
        level = self._level
        shape = (3, len(self.lanes))
        return level.chunks.collect_reductions(
            shape, function, self.lanes, level.measure, *arguments
        )


@compile_kernel
def _sort_by_row_length(
    chain_indptr: IndptrArray,
    nodes: IndicesArray,
    order: IndicesArray,
    local_index: Int32Array,
    indptr: IndptrArray,
) -> None:
    """Sort each window of `nodes` by row length, which improves branch prediction."""
    cursor = np.empty(_MAX_SORTED_LENGTH + 2, dtype=np.int64)
    for start in range(0, len(nodes), SORT_WINDOW):
        end = min(start + SORT_WINDOW, len(nodes))
        for length in range(len(cursor)):
            cursor[length] = 0
        cursor[0] = start
        for k in unsigned_range(start, end):
            cursor[
                1 + min(chain_indptr[nodes[k] + 1] - chain_indptr[nodes[k]], _MAX_SORTED_LENGTH)
            ] += 1
        for length in range(1, len(cursor)):
            cursor[length] += cursor[length - 1]
        for k in unsigned_range(start, end):
            length = min(chain_indptr[nodes[k] + 1] - chain_indptr[nodes[k]], _MAX_SORTED_LENGTH)
            order[cursor[length]], local_index[nodes[k]] = nodes[k], cursor[length]
            cursor[length] += 1
        for k in range(start, end):
            indptr[k + 1] = indptr[k] + chain_indptr[order[k] + 1] - chain_indptr[order[k]]


@compile_kernel
def _extract_rows(
    start: int,
    end: int,
    chain_indptr: IndptrArray,
    chain_indices: IndicesArray,
    weights: Float64Array,
    killing_weights: Float64Array,
    totals: Float64Array,
    order: IndicesArray,
    local_index: Int32Array,
    indptr: IndptrArray,
    indices: IndicesArray,
    data: Float32Array,
    killing_probabilities: Float32Array,
) -> None:
    for row in unsigned_range(start, end):
        i = order[row]
        killed_weight = killing_weights[i]
        inverse = 1 / totals[i]
        shift = np.uint64(indptr[row] - chain_indptr[i])
        for e in unsigned_range(chain_indptr[i], chain_indptr[i + 1]):
            column = local_index[chain_indices[e]]
            # A transition out of the submatrix keeps its slot, as a self-loop with weight zero.
            is_inside = column >= 0
            indices[e + shift] = column if is_inside else np.int32(row)
            data[e + shift] = weights[e] * inverse if is_inside else 0.0
            killed_weight += 0.0 if is_inside else weights[e]
        killing_probabilities[row] = killed_weight * inverse


@compile_kernel
def multiply_rows(
    start: int,
    end: int,
    reductions: Float64Array,
    lanes: Width,
    measure: Float64Array,
    indptr: IndptrArray,
    indices: IndicesArray,
    data: Float32Array,
    killing_probabilities: Float32Array,
    x: Block,
    local_x: Block,
    out: Block,
    other: Block,
) -> None:
    """`out = (I − P) x`. `local_x` has the rows of `x` that correspond to these matrix rows."""
    squared_norm = column_sum = product = create_zero_vector(reductions, lanes)
    last_entry = np.uint64(len(indices) - 1)
    for i in unsigned_range(start, end):
        node_value = load_row(local_x, i, lanes)
        total = node_value * killing_probabilities[i]
        row_start = indptr[i]
        # A long row is summed in blocks, since its rounding error would otherwise limit the
        # residual reduction of a pass.
        while indptr[i + 1] - row_start > _PARTIAL_SUM_LENGTH:
            # Two alternating accumulators hide the latency of the addition.
            partial_sum = other_sum = create_zero_vector(x, lanes)
            for e in unsigned_range(row_start, row_start + _PARTIAL_SUM_LENGTH):
                prefetch_row(x, indices[min(e + np.uint64(LOOKAHEAD), last_entry)], lanes)
                partial_sum, other_sum = (
                    other_sum,
                    partial_sum + (node_value - load_row(x, indices[e], lanes)) * data[e],
                )
            total = total + (partial_sum + other_sum)
            row_start = row_start + _PARTIAL_SUM_LENGTH
        for e in unsigned_range(row_start, indptr[i + 1]):
            prefetch_row(x, indices[min(e + np.uint64(LOOKAHEAD), last_entry)], lanes)
            total += (node_value - load_row(x, indices[e], lanes)) * data[e]
        store_row(out, i, total)
        weighted = to_float64(total) * measure[i]
        squared_norm += weighted * total
        column_sum += weighted
        product += weighted * load_row(other, i, lanes)
    store_row(reductions, 0, squared_norm)
    store_row(reductions, 1, column_sum)
    store_row(reductions, 2, product)


@compile_kernel
def _add_scaled_rows(
    start: int,
    end: int,
    reductions: Float64Array,
    lanes: Width,
    measure: Float64Array,
    y: Block,
    factor: Float32Array,
    x: Block,
) -> None:
    squared_norm = create_zero_vector(reductions, lanes)
    total = create_zero_vector(reductions, lanes)
    max_abs = create_zero_vector(y, lanes)
    factors = load_row(factor, 0, lanes)
    for i in unsigned_range(start, end):
        row = load_row(y, i, lanes) + load_row(x, i, lanes) * factors
        store_row(y, i, row)
        weighted = to_float64(row) * measure[i]
        squared_norm += weighted * row
        total += weighted
        max_abs = compute_max(max_abs, compute_abs(row))
    store_row(reductions, 0, squared_norm)
    store_row(reductions, 1, total)
    store_row(reductions, 2, max_abs)


@compile_kernel
def _update_direction_rows(
    start: int, end: int, lanes: Width, x: Block, p: Block, z: Block, factors: Float32Array
) -> None:
    step = load_row(factors, 0, lanes)
    beta = load_row(factors, 1, lanes)
    offset = load_row(factors, 2, lanes)
    for i in unsigned_range(start, end):
        direction = load_row(p, i, lanes)
        store_row(x, i, load_row(x, i, lanes) + direction * step)
        store_row(p, i, direction * beta + load_row(z, i, lanes) + offset)
