"""Assembles and inspects the CSR matrix of a large graph."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.solver.base.csr import get_entry_rows
from gssl_graph.solver.compiled.kernel import (
    Chunks,
    Float64Array,
    IndicesArray,
    IndptrArray,
    compile_inline,
    compile_kernel,
    get_csr_arrays,
    to_contiguous,
    to_csr_matrix,
    to_indptr,
    unsigned_range,
)
from gssl_graph.solver.compiled.vectors import to_bits


def assemble_matrix(
    node_count: int,
    sources: NDArray[np.int32],
    targets: NDArray[np.int32],
    weights: Float64Array,
    is_undirected: bool,
) -> Any:
    """A CSR matrix of the edges, plus reverses if `is_undirected`, without loops or zeros."""
    source_indices, target_indices = (
        to_contiguous(np.asarray(array, np.int32)).view(np.uint32) for array in (sources, targets)
    )
    edges = source_indices, target_indices, to_contiguous(weights), is_undirected
    row_lengths = np.zeros(node_count, dtype=np.int64)
    _count_entries(*edges, row_lengths)
    indptr = to_indptr(row_lengths)
    indices = np.empty(indptr[-1], dtype=np.uint32)
    data = np.empty(indptr[-1])
    # Every chunk reads all the edges, so more chunks would not be faster.
    Chunks(indptr, max_chunks=2).map_chunks(
        _scatter_entries, *edges, indptr[:-1].copy(), indices, data
    )
    return to_csr_matrix(indptr, indices, data)


def transpose_matrix(matrix: Any, is_undirected: bool = False) -> Any:
    """The transpose of a CSR matrix, plus the matrix itself if `is_undirected`."""
    return assemble_matrix(
        matrix.shape[0], matrix.indices, get_entry_rows(matrix), matrix.data, is_undirected
    )


@compile_kernel
def _count_entries(
    sources: IndicesArray,
    targets: IndicesArray,
    weights: Float64Array,
    is_undirected: bool,
    row_lengths: IndptrArray,
) -> None:
    for e in unsigned_range(0, len(sources)):
        if sources[e] != targets[e] and weights[e] > 0:
            row_lengths[sources[e]] += 1
            row_lengths[targets[e]] += is_undirected


@compile_kernel
def _scatter_entries(
    start: int,
    end: int,
    sources: IndicesArray,
    targets: IndicesArray,
    weights: Float64Array,
    is_undirected: bool,
    cursor: IndptrArray,
    indices: IndicesArray,
    data: Float64Array,
) -> None:
    for e in unsigned_range(0, len(sources)):
        row = sources[e]
        column = targets[e]
        if row != column and weights[e] > 0:
            for _ in range(2 if is_undirected else 1):
                if start <= row < end:
                    indices[cursor[row]], data[cursor[row]] = column, weights[e]
                    cursor[row] += 1
                row, column = column, row


def inspect_matrix(matrix: Any) -> tuple[Float64Array, bool, bool]:
    """Return the row sums, whether `matrix` is free of loops and zeros, and whether it is
    symmetric.

    Symmetry is tested with a 64-bit fingerprint, in which entry (i, j) cancels entry (j, i). That
    takes one sequential pass, whereas a transpose would take longer than the rest of the setup.
    """
    indptr, indices, weights = get_csr_arrays(matrix)
    totals = np.empty(len(indptr) - 1)
    invalid_counts, fingerprints = zip(
        *Chunks(indptr).map_chunks(_inspect_rows, indptr, indices, weights, totals), strict=True
    )
    return totals, not any(invalid_counts), sum(fingerprints) % 2**64 == 0


@compile_kernel
def _inspect_rows(
    start: int,
    end: int,
    indptr: IndptrArray,
    indices: IndicesArray,
    weights: Float64Array,
    totals: Float64Array,
) -> tuple[int, Any]:
    invalid_count = 0
    fingerprint = np.uint64(0)
    for i in unsigned_range(start, end):
        total = compensation = 0.0
        for e in unsigned_range(indptr[i], indptr[i + 1]):
            j = indices[e]
            weight = weights[e]
            # Neumaier's summation, on which the residual's rounding bound depends.
            compensation += max(total, weight) - (total + weight) + min(total, weight)
            total += weight
            is_valid = (i != j) & (weight > 0)
            invalid_count += not is_valid
            pair = np.uint64(min(i, j)) << np.uint64(32) | np.uint64(max(i, j))
            entry_hash = _mix_bits(_mix_bits(pair) + to_bits(weight))
            # Branch-free: 1 above the diagonal, -1 below it, and 0 for an invalid entry.
            sign = (np.int64(i < j) - np.int64(j < i)) * is_valid
            fingerprint += entry_hash * np.uint64(sign)
        totals[i] = total + compensation if total < np.inf else total
    return invalid_count, fingerprint


@compile_inline
def _mix_bits(bits: Any) -> Any:
    """The finalizer of SplitMix64."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)
