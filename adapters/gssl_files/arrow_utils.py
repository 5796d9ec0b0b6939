"""Operations on columns that are Arrow arrays, NumPy arrays or lists."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gssl_graph.utils import is_missing


def is_arrow_array(values: object) -> bool:
    """Whether `values` is an Arrow array, as a loader returns for the text of an untyped format."""
    return isinstance(values, pa.Array | pa.ChunkedArray)


def to_python_list(values: Any) -> list[Any]:
    """Convert Arrow or NumPy `values` to a list of Python objects."""
    if isinstance(values, np.ndarray):
        return list(values.tolist())
    return list(values.to_pylist() if is_arrow_array(values) else values)


def to_text(value: object) -> str | None:
    """Format `value`, or return None if it is missing.

    7.0 becomes "7", because pandas converts integer columns with missing values to floats.
    """
    if is_missing(value):
        return None
    return str(value).removesuffix(".0") if isinstance(value, Real) else str(value)


def concatenate_columns(columns: Iterable[Any], keep_type: bool = False) -> Any:
    """Return one chunked array of strings; with `keep_type`, of the common type if there is one."""
    chunks = [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
    chunk_types = {chunk.type for chunk in chunks}
    arrow_type = chunk_types.pop() if keep_type and len(chunk_types) == 1 else pa.string()
    return pa.chunked_array([chunk.cast(arrow_type) for chunk in chunks], arrow_type)


def factorize_column(column: Any) -> tuple[Any, NDArray[np.int32]]:
    """Return the distinct values of `column`, and the index of each row's value among them."""
    if not len(column):
        return pa.array([], pa.string()), np.empty(0, np.int32)
    chunks = concatenate_columns([column], keep_type=True).dictionary_encode().chunks
    return chunks[-1].dictionary, np.concatenate([chunk.indices.to_numpy() for chunk in chunks])


def take_values(values: Any, indices: NDArray[np.intp]) -> Any:
    """Return `values` at `indices`. The index -1 gives a missing value."""
    if is_arrow_array(values):
        return values.take(pa.array(indices, mask=indices < 0))
    return list(np.fromiter((*values, None), object, len(values) + 1)[indices])


def deduplicate_rows(table: Any) -> Any:
    return table.group_by(table.column_names, use_threads=False).aggregate([])
