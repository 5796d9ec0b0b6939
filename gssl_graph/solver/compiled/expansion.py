"""Back substitution: computes the solution at removed nodes from that of their successors."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gssl_graph.solver.base.extended import ZERO_EXPONENT, ExtendedFloat
from gssl_graph.solver.compiled.kernel import (
    Float64Array,
    IndicesArray,
    IndptrArray,
    compile_inline,
    compile_kernel,
    map_ranges,
    unsigned_range,
)
from gssl_graph.solver.compiled.vectors import ONE_LANE, from_bits, prefetch_row, to_bits

_MIN_TASK_ROWS = 500
"""The minimum number of rows for a parallel task."""


@dataclass(frozen=True)
class RemovedRows:
    """The rows that one round removed from a chain."""

    rows: IndicesArray
    original_indices: IndicesArray
    """The index of each of that chain's nodes in the original chain."""
    indptr: IndptrArray
    indices: IndicesArray
    weights: Float64Array
    totals: Float64Array
    layers: IndptrArray | None
    """If rows depend on later rows, the bounds of the ranges of mutually independent rows."""

    def restore_rows(self, probabilities: Float64Array, mass: ExtendedFloat) -> None:
        chain_arrays = (
            self.rows,
            self.original_indices,
            self.indptr,
            self.indices,
            self.weights,
            self.totals,
        )
        solution_arrays = probabilities, mass.mantissa, mass.exponent
        layers = np.array([0, len(self.rows)]) if self.layers is None else self.layers
        restored_start = len(self.rows)
        for layer in np.flatnonzero(np.diff(layers) >= 2 * _MIN_TASK_ROWS)[::-1]:
            start, end = layers[layer : layer + 2].tolist()
            _restore_range(end, restored_start, *chain_arrays, *solution_arrays)
            bounds = np.linspace(
                start, end, min((end - start) // _MIN_TASK_ROWS, 32) + 1, dtype=int
            )
            map_ranges(
                _restore_range, list(pairwise(bounds.tolist())), *chain_arrays, *solution_arrays
            )
            restored_start = start
        _restore_range(0, restored_start, *chain_arrays, *solution_arrays)


@compile_kernel
def _restore_range(
    start: int,
    end: int,
    rows: IndicesArray,
    original_indices: IndicesArray,
    indptr: IndptrArray,
    indices: IndicesArray,
    weights: Float64Array,
    totals: Float64Array,
    probabilities: Float64Array,
    mantissas: Float64Array,
    exponents: IndptrArray,
) -> None:
    class_count = probabilities.shape[1]
    for reverse_index in range(end - start):
        row = rows[end - 1 - reverse_index]
        i = original_indices[row]
        # The access order is irregular, so the hardware prefetcher cannot predict it.
        prefetch_row(indptr, rows[max(end - 13 - reverse_index, start)], ONE_LANE)
        lookahead = indptr[rows[max(end - 7 - reverse_index, start)]]
        prefetch_row(indices, lookahead, ONE_LANE)
        prefetch_row(weights, lookahead, ONE_LANE)
        lookahead = rows[max(end - 3 - reverse_index, start)]
        for e in unsigned_range(indptr[lookahead], indptr[lookahead + 1]):
            j = original_indices[indices[e]]
            prefetch_row(probabilities, j * class_count, ONE_LANE)
            prefetch_row(probabilities, j * class_count + class_count - 1, ONE_LANE)
            prefetch_row(mantissas, j, ONE_LANE)
            prefetch_row(exponents, j, ONE_LANE)
        max_exponent = ZERO_EXPONENT // 2
        for e in unsigned_range(indptr[row], indptr[row + 1]):
            max_exponent = max(
                max_exponent, exponents[original_indices[indices[e]]] + split_float(weights[e])[1]
            )
        for k in unsigned_range(0, class_count):
            probabilities[i, k] = 0.0
        if max_exponent == ZERO_EXPONENT // 2:
            continue
        mass = 0.0
        for e in unsigned_range(indptr[row], indptr[row + 1]):
            j = original_indices[indices[e]]
            mantissa, exponent = split_float(weights[e])
            contribution = (
                mantissa
                * mantissas[j]
                * _compute_power_of_two(exponents[j] + exponent - max_exponent)
            )
            mass += contribution
            for k in unsigned_range(0, class_count):
                probabilities[i, k] += contribution * probabilities[j, k]
        inverse = 1 / mass
        for k in unsigned_range(0, class_count):
            probabilities[i, k] *= inverse
        total, total_exponent = split_float(totals[row])
        mantissas[i], exponent = split_float(mass / total)
        exponents[i] = exponent + max_exponent - total_exponent


@compile_inline
def split_float(number: float) -> tuple[Any, Any]:
    """An inlined `frexp` for a positive, normal `number`."""
    bits = np.int64(to_bits(number))
    return from_bits(bits & (2**52 - 1) | 1022 << 52), (bits >> 52) - 1022


@compile_inline
def _compute_power_of_two(exponent: int) -> Any:
    """`2**exponent`, or zero if that is subnormal."""
    return from_bits(max(exponent + 1023, 0) << 52)
