"""Compiles kernels, and partitions their rows among threads."""

import zlib
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Self, cast

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.solver.base.threads import parallel_map
from gssl_graph.solver.compiled.disk_cache import CachingDispatcher

Float64Array = NDArray[np.float64]
IndptrArray = NDArray[np.int64]
IndicesArray = NDArray[np.uint32]
"""Unsigned, so that numba omits the check for a negative index."""
Int32Array = NDArray[np.int32]
"""Indices, where -1 means none."""
IndexRange = tuple[int, int]
"""The start and the exclusive end of a range of rows."""

# A row costs about as much as this many entries.
_ROW_COST = 8
_MIN_CHUNK_WORK = 150_000
_MAX_CHUNKS = 32
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
_VERSION = f"{zlib.crc32(b''.join(map(Path.read_bytes, _SOURCES))):x}"


def compile_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on its first call, without the GIL, and cache the code on disk."""
    # numba invalidates the cache when the kernel's own file changes, but not when an inlined
    # function's file does.
    function.__qualname__ += f"_{_VERSION}"
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(F, CachingDispatcher(function, options))


def compile_inline[F: Callable[..., Any]](function: F) -> F:
    """Inline `function` into each kernel that calls it."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


@compile_inline
def unsigned_range(start: int, stop: int) -> range:
    """`range(start, stop)` over uint64, so that indexing needs no check for a negative index."""
    return range(np.uint64(start), np.uint64(stop))


@compile_inline
def is_in_range(number: Any, start: int, stop: int) -> Any:
    """`start <= number < stop`, in one comparison."""
    return np.uint64(number) - np.uint64(start) < np.uint64(stop) - np.uint64(start)


def get_csr_arrays(matrix: Any) -> tuple[IndptrArray, IndicesArray, Float64Array]:
    """`indptr`, `indices` and `data` in fixed dtypes, so that each kernel compiles once."""
    indices = np.asarray(matrix.indices, dtype=np.int32).view(np.uint32)
    return matrix.indptr.astype(np.int64), to_contiguous(indices), to_contiguous(matrix.data)


def to_contiguous(array: NDArray[Any]) -> NDArray[Any]:
    """`array` as C-contiguous and writable, since numba compiles again for any other layout."""
    return np.require(array, requirements=["C", "W"])


def to_csr_matrix(indptr: IndptrArray, indices: IndicesArray, weights: Float64Array) -> Any:
    """The inverse of `get_csr_arrays`."""
    scipy_indptr = indptr.astype(np.int32) if len(indices) < 2**31 else indptr
    return sparse.csr_array((weights, indices.view(np.int32), scipy_indptr), (len(indptr) - 1,) * 2)


def to_indptr(row_lengths: NDArray[np.integer]) -> IndptrArray:
    """The CSR row pointer of rows with these `row_lengths`."""
    indptr = np.zeros(len(row_lengths) + 1, dtype=np.int64)
    np.cumsum(row_lengths, out=indptr[1:])
    return indptr


def map_ranges[T](
    function: Callable[..., T], ranges: Sequence[IndexRange], *arguments: Any
) -> list[T]:
    """`function(start, end, *arguments)` for each of `ranges`, in parallel."""
    return parallel_map(lambda k: function(*ranges[k], *arguments), len(ranges))


class Chunks:
    """Ranges of rows with about equal work.

    They depend only on the matrix, so the order of summation does not depend on the thread count.
    """

    def __init__(self, indptr: IndptrArray, max_chunks: int = _MAX_CHUNKS) -> None:
        row_count = len(indptr) - 1
        stride = max(1, row_count // 4096)
        sample = np.append(np.arange(0, row_count, stride), row_count)
        work = indptr[sample] + _ROW_COST * sample
        chunk_count = min(
            max_chunks, 1 << max(0, int(work[-1] // _MIN_CHUNK_WORK).bit_length() - 1)
        )
        boundaries = sample[
            np.searchsorted(work, np.arange(1, chunk_count) * (work[-1] / chunk_count))
        ]
        self.bounds = [0, *boundaries.tolist(), row_count]

    @classmethod
    def from_uniform_rows(
        cls, row_count: int, row_length: int, max_chunks: int = _MAX_CHUNKS
    ) -> Self:
        """The chunks of `row_count` rows that each have `row_length` entries."""
        return cls(np.arange(0, (row_count + 1) * row_length, row_length), max_chunks)

    def map_chunks[T](self, function: Callable[..., T], *arguments: Any) -> list[T]:
        """`function(start, end, *arguments)` for each chunk, in parallel."""
        return map_ranges(function, list(pairwise(self.bounds)), *arguments)

    def collect_reductions(
        self, shape: tuple[int, int], function: Callable[..., None], *arguments: Any
    ) -> Float64Array:
        """Like `map_chunks`, with an output array of `shape` per chunk as the third argument."""
        bounds = self.bounds
        chunk_reductions = np.zeros((len(bounds) - 1, *shape))
        parallel_map(
            lambda k: function(bounds[k], bounds[k + 1], chunk_reductions[k], *arguments),
            len(chunk_reductions),
        )
        return chunk_reductions


@compile_inline
def accumulate_entry(
    slots: IndptrArray,
    indices: IndicesArray,
    weights: Float64Array,
    start: int,
    end: int,
    column: int,
    weight: float,
) -> int:
    """Add `weight` to an entry of the row under construction at `start:end`; return its new end.

    `slots` needs no reset between rows: a stale slot fails the range or the column check.
    """
    slot = slots[column]
    if start <= slot < end and indices[slot] == column:
        weights[slot] += weight
        return end
    slots[column], indices[end], weights[end] = end, column, weight
    return end + 1
