"""Limits on the memory, nesting depth and threads that reading a file may use."""

from collections.abc import Iterator
from contextlib import contextmanager

lazy import pyarrow as pa

from gssl_graph import InputError, thread_count
from gssl_graph.utils import get_total_memory

MAX_NESTING_DEPTH = 200
MAX_VALUE_BYTES = 8 * 2**20
"""The limit for one row of a table, or one value in a graph file."""

_MAX_UNCHECKED_BYTES = 256 * 2**20
_MAX_COMPRESSION_RATIO = 200


def create_nesting_error() -> InputError:
    return InputError(f"the file nests more than {MAX_NESTING_DEPTH} levels deep. Flatten it.")


def check_size(byte_count: int) -> None:
    """Raise `InputError` if `byte_count` bytes would not fit in memory together with the graph."""
    if byte_count > _MAX_UNCHECKED_BYTES and byte_count > (max_bytes := get_total_memory() // 2):
        raise InputError(
            f"the file's content is {byte_count / 2**30:,.1f} GiB; the limit is half of the "
            f"memory, {max_bytes / 2**30:,.1f} GiB. Use a larger machine, or Dask."
        )


def check_value_size(byte_count: int) -> None:
    """Raise `InputError` if `byte_count`, the size of a table's row or cell, exceeds the limit."""
    if byte_count > MAX_VALUE_BYTES:
        raise create_row_size_error()


def create_row_size_error() -> InputError:
    return InputError(f"a row is longer than {MAX_VALUE_BYTES // 2**20} MiB. Shorten or remove it.")


def get_size_limit(stored_bytes: int) -> int:
    """Return the maximum decompressed size of `stored_bytes` bytes."""
    return max(_MAX_UNCHECKED_BYTES, _MAX_COMPRESSION_RATIO * stored_bytes)


def check_growth(stored_bytes: int, expanded_bytes: int) -> None:
    """Raise `InputError` if `expanded_bytes` exceeds the compression ratio or memory limit."""
    if expanded_bytes > get_size_limit(stored_bytes):
        raise InputError(
            f"the content would grow to more than {_MAX_COMPRESSION_RATIO} times its size, from "
            f"{stored_bytes:,} to {expanded_bytes:,} bytes or more. If the file is valid, save it "
            "as uncompressed CSV or GraphML."
        )
    check_size(expanded_bytes)


@contextmanager
def limit_arrow_threads() -> Iterator[None]:
    """Cap pyarrow's global thread pool at `thread_count()`; its readers have no such parameter."""
    original_count = pa.cpu_count()
    pa.set_cpu_count(min(original_count, thread_count()))
    try:
        yield
    finally:
        pa.set_cpu_count(max(original_count, pa.cpu_count()))
