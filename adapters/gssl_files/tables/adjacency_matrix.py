"""Detects an adjacency matrix, whose first columns would be misread as an edge list's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_files.numbers import is_number
from gssl_files.table_spec import TableSpec
from gssl_graph import InputError
from gssl_graph.utils import format_parameter

_SAMPLE_SIZE = 100
_MAX_EDGE_LIST_WIDTH = 5


def check_not_matrix(columns: Sequence[Any], spec: TableSpec) -> None:
    """Raise `InputError` if the `columns` of a table without a header appear to be a matrix."""
    row_count, column_count = len(columns[0]), len(columns)
    if column_count < 3 or (row_count > column_count + 1 and column_count <= _MAX_EDGE_LIST_WIDTH):
        return
    texts = [column[:_SAMPLE_SIZE].to_pylist() for column in columns[:_SAMPLE_SIZE]]
    sample = np.array([list(map(_parse_entry, column)) for column in texts]).T
    if column_count > _MAX_EDGE_LIST_WIDTH:
        entries = sample[1:, 1:]  # The first row and column may contain names.
        is_square = abs(row_count - column_count) <= 1
        has_no_ids = np.isin(entries[:, 0], (0, 1)).all() or (entries[:, 0] == 0).mean() > 0.5
        is_matrix = entries.size and not np.isnan(entries).any() and (is_square or has_no_ids)
    else:
        node_count = min(sample.shape)  # An additional first row or column may contain names.
        is_square = node_count >= max(3, max(sample.shape) - 1)
        is_matrix = is_square and _is_adjacency_matrix(sample[-node_count:, -node_count:])
    if is_matrix:
        if column_count <= _MAX_EDGE_LIST_WIDTH:
            parameter = format_parameter("edge_columns", spec.get_default_names(column_count))
        else:
            parameter = format_parameter("edge_columns")
        raise InputError(
            f"expected an edge list; got {row_count:,} rows of {column_count:,} numbers, which "
            "appear to be an adjacency matrix. Save a row per edge, or in Python pass the matrix "
            "to classify as a SciPy sparse array. If each row is an edge, name every column with "
            f"{parameter}."
        )


def _parse_entry(text: str) -> float:
    text = text.strip().replace(",", ".") or "0"
    return float(text) if is_number(text) else np.nan


def _is_adjacency_matrix(matrix: NDArray[np.float64]) -> bool:
    if np.isnan(matrix).any():
        return False
    is_symmetric = np.array_equal(matrix, matrix.T) and 0 in matrix
    return bool(is_symmetric or np.isin(matrix, (0, 1)).all() or not matrix.diagonal().any())
