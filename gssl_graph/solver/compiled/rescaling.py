"""Scales the columns of a matrix and normalizes its rows, in one pass."""

import numpy as np

from gssl_graph.solver.compiled.kernel import Chunks, Float64Array, compile_kernel, unsigned_range


def rescale_rows(probabilities: Float64Array, factors: Float64Array) -> Float64Array:
    """Multiply the columns by `factors` and normalize the rows in place; return the row sums."""
    totals = np.empty(len(probabilities))
    Chunks.from_uniform_rows(*probabilities.shape).map_chunks(
        _rescale_range, probabilities, factors, totals
    )
    return totals


@compile_kernel
def _rescale_range(
    start: int, end: int, probabilities: Float64Array, factors: Float64Array, totals: Float64Array
) -> None:
    for i in unsigned_range(start, end):
        total = 0.0
        for k in unsigned_range(0, len(factors)):
            total += probabilities[i, k] * factors[k]
        totals[i], inverse = total, 1 / total if total else 0.0
        for k in unsigned_range(0, len(factors)):
            probabilities[i, k] *= factors[k] * inverse
