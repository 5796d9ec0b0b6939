"""The product of the transition matrix with a block of any width."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.solver.compiled.kernel import (
    Chunks,
    Float64Array,
    IndicesArray,
    IndptrArray,
    compile_kernel,
    to_contiguous,
    unsigned_range,
)
from gssl_graph.solver.compiled.vectors import (
    ONE_LANE,
    Width,
    create_zero_vector,
    load_at_offset,
    prefetch_row,
    store_at_offset,
)

_LOOKAHEAD = 48
_WIDTHS = 1, 2, 4, 8, 16, 24, 32, 48


def pad_width(width: int) -> int:
    """The smallest width of at least `width` at which a row takes the fewest vector loads."""
    return next((lane_count for lane_count in _WIDTHS if lane_count >= width), -(-width // 8) * 8)


def average_rows(
    rows: tuple[IndptrArray, IndicesArray, Float64Array],
    chunks: Chunks,
    totals: Float64Array,
    factor: float,
    block: NDArray[Any],
    out: NDArray[Any],
) -> NDArray[Any]:
    lanes = (0,) * max(lane_count for lane_count in _WIDTHS if lane_count <= block.shape[1])
    chunks.map_chunks(
        _average_range, lanes, *rows, to_contiguous(totals), factor, to_contiguous(block), out
    )
    return out


@compile_kernel
def _average_range(
    start: int,
    end: int,
    lanes: Width,
    indptr: IndptrArray,
    indices: IndicesArray,
    weights: Float64Array,
    totals: Float64Array,
    factor: float,
    block: NDArray[Any],
    out: NDArray[Any],
) -> None:
    width = np.uint64(block.shape[1])
    stride = np.uint64(len(lanes))
    last_entry = np.uint64(len(indices) - 1)
    for i in unsigned_range(start, end):
        done_columns = np.uint64(0)
        scale = factor / totals[i]
        while done_columns < width:
            # A row's last vector may overlap the previous one.
            column = min(done_columns, width - stride)
            total = create_zero_vector(block, lanes)
            for e in unsigned_range(indptr[i], indptr[i + 1]):
                lookahead = indices[min(e + np.uint64(_LOOKAHEAD), last_entry)]
                for cache_line in unsigned_range(0, -(-len(lanes) // 16)):
                    prefetch_row(
                        block, lookahead * width + column + cache_line * np.uint64(16), ONE_LANE
                    )
                probability = weights[e] * scale
                total += load_at_offset(block, indices[e] * width + column, lanes) * probability
            store_at_offset(out, i * width + column, total)
            done_columns += stride
