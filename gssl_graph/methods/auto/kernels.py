"""The compiled inner loops of the learners, for runs with many labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.methods.arrays import Float32Array
from gssl_graph.solver.compiled.kernel import (
    IndicesArray,
    IndptrArray,
    compile_kernel,
    unsigned_range,
)


@compile_kernel
def run_coordinate_descent(
    indptr: IndptrArray,
    indices: IndicesArray,
    data: NDArray[Any],
    target: Float32Array,
    penalty: float,
    epoch_count: int,
    coefficients: Float32Array,
) -> None:
    """Dual coordinate descent on the squared hinge loss (Hsieh et al., ICML 2008), for all classes.

    The last row of `coefficients` receives the intercepts.
    """
    class_count, bias_row = target.shape[1], len(coefficients) - 1
    duals, buffer = np.zeros_like(target), np.empty(class_count, np.float32)
    diagonal, bias_input = np.float32(penalty), np.float32(0.3)
    for _ in range(epoch_count):
        for row in unsigned_range(0, len(target)):
            # `buffer` first holds the row's predictions, and then the changes of its duals.
            curvature = diagonal + bias_input * bias_input
            for k in unsigned_range(0, class_count):
                buffer[k] = bias_input * coefficients[bias_row, k]
            for entry in unsigned_range(indptr[row], indptr[row + 1]):
                column, value = indices[entry], data[entry]
                curvature += value * value
                for k in unsigned_range(0, class_count):
                    buffer[k] += value * coefficients[column, k]
            for k in unsigned_range(0, class_count):
                residual = target[row, k] - buffer[k] - diagonal * duals[row, k]
                dual = duals[row, k] + residual / curvature
                # The hinge loss is 0 for a prediction beyond its target.
                dual = dual if dual * target[row, k] > 0 else np.float32(0)
                buffer[k], duals[row, k] = dual - duals[row, k], dual
                coefficients[bias_row, k] += bias_input * buffer[k]
            for entry in unsigned_range(indptr[row], indptr[row + 1]):
                column, value = indices[entry], data[entry]
                for k in unsigned_range(0, class_count):
                    coefficients[column, k] += value * buffer[k]
    coefficients[bias_row] *= bias_input


@compile_kernel
def aggregate_neighbors(
    indptr: IndptrArray, indices: IndicesArray, values: Float32Array, out: Float32Array
) -> None:
    """Set the rows of `out` to the mean, sum, minimum and maximum of each node's neighbors."""
    for node in unsigned_range(0, len(values)):
        count, total, minimum, maximum = 0, 0.0, np.inf, -np.inf
        for entry in unsigned_range(indptr[node], indptr[node + 1]):
            value = values[indices[entry]]
            if not np.isnan(value):
                count, total = count + 1, total + value
                minimum, maximum = min(minimum, value), max(maximum, value)
        if count:
            out[0, node], out[1, node] = total / count, total
            out[2, node], out[3, node] = minimum, maximum


@compile_kernel
def traverse_trees(
    inputs: Float32Array,
    roots: NDArray[np.int32],
    split_columns: NDArray[np.int32],
    thresholds: Float32Array,
    children: NDArray[np.int32],
    values: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None:
    """Sum the leaf values in the last column of `out`, and each input's effect in any others."""
    attributes_inputs = out.shape[1] > 1
    for row in unsigned_range(0, len(inputs)):
        for node in roots:
            while split_columns[node] >= 0:
                column = split_columns[node]
                value = inputs[row, column]
                branch = 2 if np.isnan(value) else 0 if value < thresholds[node] else 1
                child = children[node, branch]
                if attributes_inputs:
                    out[row, column] += values[child] - values[node]
                node = child
            out[row, -1] += values[node]
