"""The tasks that a worker runs on its shard: the single-machine kernels on a range of rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gssl_graph.solver.base.krylov import Block
from gssl_graph.solver.base.refinement import CERTIFICATE
from gssl_graph.solver.compiled import assembly, averaging, level, operator, search
from gssl_graph.solver.compiled.kernel import (
    Chunks,
    Float64Array,
    IndicesArray,
    IndptrArray,
    get_csr_arrays,
    to_contiguous,
)
from gssl_graph.solver.compiled.level import Float32Array
from gssl_graph.solver.compiled.vectors import allocate_aligned

ENTRY_TYPES = {"part": "int32", "row": "int32", "column": "int32", "weight": "float64"}


# These are tuples, since Dask measures a tuple's size when it decides what to transfer or spill.
class ShardRows(NamedTuple):
    """Rows of `TransitionMatrix.matrix`, with the column indices of the whole matrix."""

    row_slice: slice
    indptr: IndptrArray
    indices: IndicesArray
    weights: Float64Array
    totals: Float64Array


class NormalizedRows(NamedTuple):
    """The rows in the format of a `Level`. The row of a node that is not free is all zero."""

    row_slice: slice
    indptr: IndptrArray
    indices: IndicesArray
    weights: Float32Array
    measure: Float64Array
    killing_probabilities: Float32Array


def assemble_shard(entries: Mapping[str, Any], row_slice: slice, node_count: int) -> ShardRows:
    rows, indices, weights = (np.asarray(entries[name]) for name in ("row", "column", "weight"))
    matrix = assembly.assemble_matrix(node_count, rows, indices, weights, False)
    indptr, indices, weights = get_csr_arrays(matrix)
    totals = assembly.inspect_matrix(matrix)[0]
    return ShardRows(
        row_slice,
        indptr[row_slice.start : row_slice.stop + 1].copy(),
        indices,
        weights,
        totals[row_slice].copy(),
    )


def copy_aligned(value: Any) -> Any:
    """Align a deserialized array, since an unaligned product takes three times as long."""
    if not isinstance(value, np.ndarray):
        return value
    copy = allocate_aligned(value.size, 1, value.dtype).reshape(value.shape)
    copy[...] = value
    return copy


def summarize_rows(rows: ShardRows) -> tuple[Float64Array, int]:
    return rows.totals, len(rows.indices)


def compute_inflow(rows: ShardRows, node_count: int) -> Float64Array:
    return np.bincount(rows.indices, rows.weights, node_count).astype(float, copy=False)


def average_rows(rows: ShardRows, block: NDArray[Any], factor: float) -> NDArray[Any]:
    out = np.empty((len(rows.totals), block.shape[1]), block.dtype)
    entries = _get_csr_arrays(rows)
    return averaging.average_rows(entries, Chunks(entries[0], 1), rows.totals, factor, block, out)


def find_next_layer(rows: ShardRows, is_unvisited: search.Mask) -> search.Mask:
    layer = np.zeros(len(rows.totals), bool)
    search.mark_next_layer(
        0, len(layer), *_get_csr_arrays(rows)[:2], is_unvisited, is_unvisited[rows.row_slice], layer
    )
    return layer


def normalize_rows(rows: ShardRows, damping: float, measure: Float64Array) -> NormalizedRows:
    """Convert the weights to probabilities. `measure` is zero at the nodes that are not free."""
    free = measure > 0
    scale = np.divide(1 - damping, rows.totals, out=np.zeros(len(free)), where=free)
    data = (rows.weights * np.repeat(scale, np.diff(rows.indptr))).astype(np.float32)
    killing_probabilities = (damping * free).astype(np.float32)
    return NormalizedRows(
        rows.row_slice, rows.indptr, rows.indices, data, measure, killing_probabilities
    )


def multiply_block(rows: NormalizedRows, x: Block) -> tuple[Block, Float64Array]:
    width = x.shape[1]
    out = np.empty((len(rows.killing_probabilities), width), np.float32)
    reductions = np.zeros((3, width))
    local_x = x[rows.row_slice]
    arrays = (
        to_contiguous(rows.measure),
        *_get_csr_arrays(rows),
        to_contiguous(rows.killing_probabilities),
    )
    level.multiply_rows(0, len(out), reductions, (0,) * width, *arrays, x, local_x, out, local_x)
    return out, reductions


def compute_residual(
    rows: ShardRows,
    free: search.Mask,
    odds: float,
    values: Float64Array,
    exponents: IndptrArray | None,
    is_substochastic: bool,
    scale: int,
) -> tuple[Block, Float64Array]:
    """The shard's rows of the residual. `odds` is the killing weight per unit of a row's sum."""
    width = values.shape[1]
    row_slice = rows.row_slice
    out = np.zeros((len(rows.totals), width), np.float32)
    reductions = np.zeros((3, width))
    killing_weights = rows.totals * odds
    row_exponents = np.zeros(len(values), np.int64) if exponents is None else exponents
    local_index = np.where(free[row_slice], np.arange(len(out), dtype=np.int32), np.int32(-1))
    chain_arrays = (
        *_get_csr_arrays(rows),
        killing_weights,
        rows.totals + killing_weights,
        local_index,
    )
    estimate_arrays = (
        values,
        row_exponents,
        row_slice.start,
        is_substochastic,
        exponents is not None,
        scale,
    )
    certificate = np.eye(1, width, CERTIFICATE)
    operator.compute_residual_rows(
        0, len(out), reductions, (0,) * width, *chain_arrays, *estimate_arrays, certificate, out
    )
    return out, reductions


def _get_csr_arrays(
    rows: ShardRows | NormalizedRows,
) -> tuple[IndptrArray, IndicesArray, NDArray[Any]]:
    """The arrays as writable ones, since those spilled to disk may be loaded as read-only."""
    return to_contiguous(rows.indptr), to_contiguous(rows.indices), to_contiguous(rows.weights)
