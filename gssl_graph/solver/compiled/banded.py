"""Banded elimination of every node of a long, narrow, undirected graph.

As in `elimination`, nothing is subtracted and every number has its own exponent. The order is
reverse Cuthill-McKee, so the entries of a row lie within two breadth-first layers.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gssl_graph.solver.base.chain import Chain, bound_relative_error
from gssl_graph.solver.base.extended import ZERO_EXPONENT, ExtendedFloat
from gssl_graph.solver.compiled.expansion import split_float
from gssl_graph.solver.compiled.kernel import (
    Float64Array,
    IndicesArray,
    IndptrArray,
    Int32Array,
    compile_inline,
    compile_kernel,
    get_csr_arrays,
    to_indptr,
    unsigned_range,
)
from gssl_graph.solver.compiled.search import Mask
from gssl_graph.solver.compiled.vectors import from_bits

# Terms below this fraction of their row are truncated, since subnormal arithmetic is slow.
_TRUNCATION_BITS = 500
_TRUNCATION_THRESHOLD = 2.0**-_TRUNCATION_BITS
_MIN_VECTORIZED_LENGTH = 8
_MAX_ENTRIES = 50_000_000


@dataclass(frozen=True)
class BandedSolver:
    """Row p of `multipliers` has the transition probabilities from `order[p]` to later nodes."""

    name = "numba: banded elimination"
    truncation_error = 1e-130
    """An upper bound on the absolute error that truncation adds to a probability."""

    chain: Chain
    free: Mask
    order: IndicesArray
    indptr: IndptrArray
    indices: IndicesArray
    multipliers: ExtendedFloat
    totals: ExtendedFloat
    error: float
    """The relative error of a solution, excluding its sums over the classes."""

    def solve_in_place(self, probabilities: Float64Array, mass: ExtendedFloat) -> float:
        """Compute the free nodes' rows from those of the absorbing nodes; return the error."""
        absorbing = self.chain.absorbing
        rows = probabilities, mass.mantissa, mass.exponent
        _scatter_labels(
            *get_csr_arrays(self.chain.matrix), absorbing.astype(np.uint32), self.free, *rows
        )
        multipliers = (
            self.indptr,
            self.indices,
            self.multipliers.mantissa,
            self.multipliers.exponent,
        )
        _substitute_rows(
            self.order, *multipliers, self.totals.mantissa, self.totals.exponent, *rows
        )
        return self.error


def factorize_banded_matrix(
    chain: Chain, free: Mask, bfs_order: IndicesArray, max_work: float, tol: float
) -> BandedSolver | None:
    """None if it takes over `max_work` updates per node, or if the rounding error exceeds `tol`."""
    order = bfs_order[::-1].copy()
    pivot_count = len(order)
    rows = get_csr_arrays(chain.matrix)
    local_index = np.full(chain.node_count, -1, dtype=np.int32)
    local_index[order] = np.arange(pivot_count, dtype=np.int32)

    pattern = *rows[:2], order, local_index
    row_lengths = np.zeros(pivot_count, dtype=np.int64)
    if not _collect_fill_pattern(*pattern, max_work, row_lengths, np.empty(0, dtype=np.uint32)):
        return None
    indptr = to_indptr(row_lengths)
    entry_count = int(indptr[-1])
    # A pivot adds 5 roundings to each row that it updates: 2 in Kahan's sum, a division, a product
    # and an addition. Its back substitution has one more per entry, and fewer than 16 others. An
    # edge is a term of the killing weight and of one more sum, or contributes a label with 3
    # roundings.
    error = bound_relative_error(6 * entry_count + 16 * pivot_count + 4 * chain.matrix.nnz)
    if entry_count > _MAX_ENTRIES or error > tol:
        return None
    indices = np.empty(entry_count, dtype=np.uint32)
    _collect_fill_pattern(*pattern, np.inf, indptr[:-1].copy(), indices)

    multipliers = ExtendedFloat.zeros(entry_count)
    totals = ExtendedFloat.zeros(pivot_count)
    factor_arrays = (
        indptr,
        indices,
        multipliers.mantissa,
        multipliers.exponent,
        totals.mantissa,
        totals.exponent,
    )
    _scatter_weights(*(*rows, chain.killing_weights, order, local_index, *factor_arrays))
    _eliminate_pivots(order, *factor_arrays)
    return BandedSolver(chain, free, order, indptr, indices, multipliers, totals, error)


@compile_kernel
def _collect_fill_pattern(
    indptr: IndptrArray,
    indices: IndicesArray,
    order: IndicesArray,
    local_index: Int32Array,
    max_work: float,
    ends: IndptrArray,
    fill_indices: IndicesArray,
) -> bool:
    """Add each row's length to `ends`, and store its columns unless `fill_indices` is empty.

    Column k fills the rows on the paths from its neighbors up the elimination tree. Returns False
    as soon as elimination is estimated to take over `max_work` updates per node.
    """
    pivot_count = len(order)
    work = 0
    parents = np.empty(pivot_count, dtype=np.int32)
    last_visitor = np.empty(pivot_count, dtype=np.int32)
    for k in range(pivot_count):
        parents[k], last_visitor[k] = -1, k
        for e in unsigned_range(indptr[order[k]], indptr[order[k] + 1]):
            row = local_index[indices[e]]
            while 0 <= row < k and last_visitor[np.uint32(row)] != k:
                p = np.uint32(row)
                if len(fill_indices):
                    fill_indices[ends[p]] = k
                ends[p] += 1
                work += ends[p]
                if parents[p] < 0:
                    parents[p] = k
                last_visitor[p], row = k, parents[p]
        if work > max_work * min(k + pivot_count // 8 + 1, pivot_count):
            return False
    return True


@compile_kernel
def _scatter_weights(
    chain_indptr: IndptrArray,
    chain_indices: IndicesArray,
    weights: Float64Array,
    killing_weights: Float64Array,
    order: IndicesArray,
    local_index: Int32Array,
    indptr: IndptrArray,
    indices: IndicesArray,
    mantissas: Float64Array,
    exponents: IndptrArray,
    exit_weights: Float64Array,
    exit_exponents: IndptrArray,
) -> None:
    slots = np.empty(len(order), dtype=np.int64)
    for p in range(len(order)):
        for f in unsigned_range(indptr[p], indptr[p + 1]):
            slots[indices[f]] = f
        i = order[p]
        killed_weight = killing_weights[i]
        for e in unsigned_range(chain_indptr[i], chain_indptr[i + 1]):
            k = local_index[chain_indices[e]]
            if k < 0:
                killed_weight += weights[e]
            elif k > p:
                mantissa, exponent = split_float(weights[e])
                _add_extended(mantissas, exponents, slots[k], mantissa, exponent)
        if killed_weight:
            exit_weights[p], exit_exponents[p] = split_float(killed_weight)


@compile_kernel
def _eliminate_pivots(
    order: IndicesArray,
    indptr: IndptrArray,
    indices: IndicesArray,
    mantissas: Float64Array,
    exponents: IndptrArray,
    exit_weights: Float64Array,
    exit_exponents: IndptrArray,
) -> None:
    """In place, convert weights to multipliers, exit weights to pivots, and `indices` to node
    indices.
    """
    for p in range(len(order)):
        start = indptr[p]
        end = indptr[p + 1]
        exit_weight, exit_exponent = _normalize_extended(exit_weights[p], exit_exponents[p])
        max_exponent = exit_exponent
        for e in unsigned_range(start, end):
            mantissas[e], exponents[e] = _normalize_extended(mantissas[e], exponents[e])
            max_exponent = max(max_exponent, exponents[e])
        total = exit_weight * _compute_scale(exit_exponent - max_exponent)
        compensation = 0.0
        for e in unsigned_range(start, end):
            term = mantissas[e] * _compute_scale(exponents[e] - max_exponent) - compensation
            compensation = (total + term) - total - term
            total = total + term
        exit_weights[p], exit_exponents[p] = total, max_exponent

        for e in unsigned_range(start, end):
            k = indices[e]
            multiplier = mantissas[e] / total
            exponent = exponents[e] - max_exponent
            if exit_weight:
                _add_extended(
                    exit_weights,
                    exit_exponents,
                    k,
                    multiplier * exit_weight,
                    exponent + exit_exponent,
                )
            # Both rows are sorted, and row k has every column that follows k in this one.
            slot = np.uint64(indptr[k])
            next_entry = np.int64(e).item() + 1
            if (
                end - next_entry >= _MIN_VECTORIZED_LENGTH
                and indices[indptr[k] + end - next_entry - 1] == indices[end - 1]
            ):
                # The columns coincide, so the loop can be vectorized.
                shift = slot - np.uint64(next_entry)
                for f in unsigned_range(next_entry, end):
                    product = multiplier * mantissas[f]
                    product_exponent = exponent + exponents[f]
                    _add_extended(mantissas, exponents, f + shift, product, product_exponent)
            else:
                for f in unsigned_range(next_entry, end):
                    while indices[slot] != indices[f]:
                        slot += np.uint64(1)
                    _add_extended(
                        mantissas,
                        exponents,
                        slot,
                        multiplier * mantissas[f],
                        exponent + exponents[f],
                    )
                    slot += np.uint64(1)
            indices[e], mantissas[e], exponents[e] = order[k], multiplier, exponent


@compile_kernel
def _scatter_labels(
    indptr: IndptrArray,
    indices: IndicesArray,
    weights: Float64Array,
    absorbing: IndicesArray,
    free: Mask,
    probabilities: Float64Array,
    masses: Float64Array,
    row_exponents: IndptrArray,
) -> None:
    for j in absorbing:
        for e in unsigned_range(indptr[j], indptr[j + 1]):
            if free[indices[e]]:
                mantissa, exponent = split_float(weights[e])
                _add_row(
                    probabilities, row_exponents, indices[e], j, mantissa * masses[j], exponent
                )


@compile_kernel
def _substitute_rows(
    order: IndicesArray,
    indptr: IndptrArray,
    indices: IndicesArray,
    multipliers: Float64Array,
    exponents: IndptrArray,
    totals: Float64Array,
    total_exponents: IndptrArray,
    probabilities: Float64Array,
    masses: Float64Array,
    row_exponents: IndptrArray,
) -> None:
    """Forward substitution of the labels, then back substitution of the solution.

    While a row is accumulated, it represents `probabilities * 2**row_exponents`.
    """
    for p in range(len(order)):
        i = order[p]
        if _normalize_row(probabilities, masses, row_exponents, i):
            for e in unsigned_range(indptr[p], indptr[p + 1]):
                _add_row(
                    probabilities,
                    row_exponents,
                    indices[e],
                    i,
                    multipliers[e] * masses[i],
                    exponents[e],
                )
    for p in range(len(order) - 1, -1, -1):
        i = order[p]
        if masses[i]:
            pivot_scale = masses[i] / totals[p]
            row_exponents[i] -= total_exponents[p]
            for c in unsigned_range(0, probabilities.shape[1]):
                probabilities[i, c] *= pivot_scale
        for e in unsigned_range(indptr[p], indptr[p + 1]):
            _add_row(
                probabilities,
                row_exponents,
                i,
                indices[e],
                multipliers[e] * masses[indices[e]],
                exponents[e],
            )
        _normalize_row(probabilities, masses, row_exponents, i)


@compile_inline
def _add_row(
    probabilities: Float64Array,
    row_exponents: IndptrArray,
    i: Any,
    j: Any,
    factor: float,
    exponent: int,
) -> None:
    """Add `factor * 2**exponent` times row j to row i."""
    max_exponent = max(row_exponents[i], row_exponents[j] + exponent)
    row_scale = _compute_scale(row_exponents[i] - max_exponent)
    addend_scale = factor * _compute_scale(row_exponents[j] + exponent - max_exponent)
    row_exponents[i] = max_exponent
    for c in unsigned_range(0, probabilities.shape[1]):
        probabilities[i, c] = probabilities[i, c] * row_scale + probabilities[j, c] * addend_scale


@compile_inline
def _normalize_row(
    probabilities: Float64Array, masses: Float64Array, row_exponents: IndptrArray, i: Any
) -> bool:
    """Factor row i into its mass and probabilities that sum to 1. False if the mass is zero."""
    mass = 0.0
    for c in unsigned_range(0, probabilities.shape[1]):
        mass += probabilities[i, c]
    masses[i], row_exponents[i] = _normalize_extended(mass, row_exponents[i])
    inverse = 1 / mass if mass else 0.0
    for c in unsigned_range(0, probabilities.shape[1]):
        probability = probabilities[i, c] * inverse
        probabilities[i, c] = probability if probability > _TRUNCATION_THRESHOLD else 0.0
    return mass > 0


@compile_inline
def _add_extended(
    mantissas: Float64Array, exponents: IndptrArray, index: Any, mantissa: float, exponent: int
) -> None:
    max_exponent = max(exponents[index], exponent)
    scaled_value = mantissas[index] * _compute_scale(exponents[index] - max_exponent)
    mantissas[index], exponents[index] = (
        scaled_value + mantissa * _compute_scale(exponent - max_exponent),
        max_exponent,
    )


@compile_inline
def _normalize_extended(mantissa: float, exponent: int) -> tuple[Any, Any]:
    fraction, shift = split_float(mantissa)
    return (fraction, exponent + shift) if mantissa else (0.0, ZERO_EXPONENT)


@compile_inline
def _compute_scale(exponent: int) -> Any:
    """`2**exponent` for an exponent up to 0, or zero at or below `_TRUNCATION_THRESHOLD`."""
    return from_bits((exponent + 1023 if exponent > -_TRUNCATION_BITS else 0) << 52)
