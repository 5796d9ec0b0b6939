"""Conversion of node properties, an array or a mapping to a matrix with a row per node."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.errors import InputError
from gssl_graph.feature_extraction.conversion import convert_text_values
from gssl_graph.feature_extraction.keyed_inputs import align_rows, is_keyed_by_node
from gssl_graph.feature_extraction.types import ParseOptions
from gssl_graph.graph import Column, Graph
from gssl_graph.solver import get_entry_rows
from gssl_graph.utils.values import is_missing

_NUMBER_TYPES = (Real, Decimal, np.bool_)


@dataclass(frozen=True)
class Vectors:
    matrix: Any
    """CSR or an array, with NaN for a missing number."""
    is_present: NDArray[np.bool_]
    """The mask of the nodes that have at least one number."""


def get_feature_names(features: object) -> tuple[str, ...]:
    """The node properties that `features` names; empty if it is not a name or a list of names."""
    if isinstance(features, str):
        return (features,)
    are_names = isinstance(features, list | tuple) and all(
        isinstance(name, str) for name in features
    )
    return tuple(features) if are_names and isinstance(features, Sequence) else ()


def read_vectors(
    graph: Graph, features: Any, input_name: str = "features", options: ParseOptions | None = None
) -> Vectors:
    """Validate `features` and convert it to a matrix. Error messages call it `input_name`."""
    matrix: Any
    if names := get_feature_names(features):
        columns = {
            name: convert_text_values(name, graph.column(name), options or ParseOptions())
            for name in names
        }
        matrix = np.hstack(
            [_stack_finite_values(graph.nodes, columns[name], repr(name)) for name in names]
        )
    elif sparse.issparse(features) and features.ndim == 2:
        matrix = sparse.csr_array(features, dtype=float, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        if np.isnan(matrix.data).any():
            matrix = matrix.toarray()
    elif is_keyed_by_node(features):
        matrix = _stack_finite_values(
            graph.nodes, align_rows(graph, features, input_name), input_name
        )
    elif isinstance(features, np.ndarray | list | tuple):
        matrix = _stack_finite_values(graph.nodes, features, input_name)
    else:
        raise InputError(
            f"{input_name} is a {type(features).__name__}; expected a node property's name, a list "
            "of names, or an array with a row per node."
        )
    _check_length(graph.nodes, matrix.shape[0], input_name)
    if not names and (sparse.issparse(features) or isinstance(features, np.ndarray | list | tuple)):
        _check_row_order(graph, input_name)
    if sparse.issparse(matrix):
        _check_finite(graph.nodes, get_entry_rows(matrix)[np.isinf(matrix.data)], input_name)
        is_present = np.full(matrix.shape[0], matrix.shape[1] > 0)
    else:
        is_present = ~np.isnan(matrix).all(axis=1)
    if not is_present.any():
        raise InputError(f"no node has a value in {input_name}; expected at least one number.")
    return Vectors(matrix, is_present)


def _check_finite(
    nodes: Sequence[Hashable], infinite_rows: NDArray[np.integer], input_name: str
) -> None:
    if len(infinite_rows):
        node = nodes[int(infinite_rows[0])]
        raise InputError(f"node {node!r} has a number in {input_name} that is not finite.")


def _check_length(nodes: Sequence[Hashable], row_count: int, input_name: str) -> None:
    if row_count != len(nodes):
        raise InputError(
            f"{input_name} has {row_count:,} rows for {len(nodes):,} nodes; expected one per node."
        )


def _check_row_order(graph: Graph, input_name: str) -> None:
    """Raise `InputError` if the ids are permuted row numbers, which makes the rows ambiguous."""
    nodes = graph.nodes
    if isinstance(nodes, range) or not all(str(node).isdecimal() for node in nodes):
        return
    numbers = np.array([float(str(node)) for node in nodes])
    if numbers.min() <= 1 and np.ptp(numbers) == len(nodes) - 1 and (np.diff(numbers) < 0).any():
        raise InputError(
            f"the rows of {input_name} could be matched by node id or by the order of the graph's "
            "nodes, and those differ. Give a mapping or a DataFrame by node, such as "
            "dict(enumerate(X)) or dict(zip(G, X))."
        )


def _stack_finite_values(
    nodes: Sequence[Hashable], column: Column, input_name: str
) -> NDArray[np.float64]:
    """A number or a vector per node, as a matrix. An infinite value is an error."""
    matrix = stack_values(nodes, column, input_name)
    _check_finite(nodes, np.flatnonzero(np.isinf(matrix).any(axis=1)), input_name)
    return matrix


def stack_values(nodes: Sequence[Hashable], column: Column, input_name: str) -> NDArray[np.float64]:
    """A number or a vector per node, as a new matrix."""
    _check_length(nodes, len(column), input_name)
    matrix: Any
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf" and column.ndim <= 2:
        matrix = np.array(column, dtype=float).reshape(len(column), -1)
    elif set(map(type, column)) == {float}:
        matrix = np.array(column, dtype=float)[:, None]
    elif (matrix := _stack_regular_lists(column)) is None:
        matrix = _stack_rows(nodes, column, input_name)
    return np.asarray(matrix)


def _stack_regular_lists(column: Column) -> NDArray[np.float64] | None:
    """Convert lists of numbers of one length in a single call. Return None for anything else."""
    if not set(map(type, column)) <= {list, np.ndarray, type(None)}:
        return None
    is_present = np.array([vector is not None for vector in column], bool)
    try:
        vectors = np.array(list(compress(column, is_present)))
    except ValueError:  # The lengths differ.
        return None
    if vectors.dtype.kind not in "biuf" or vectors.ndim != 2:
        return None
    matrix = np.full((len(column), vectors.shape[1]), np.nan)
    matrix[is_present] = vectors
    return matrix


def _stack_rows(nodes: Sequence[Hashable], column: Column, input_name: str) -> NDArray[np.float64]:
    matrix = np.full((len(column), 0), np.nan)
    for index, value in enumerate(column):
        if is_missing(value) or not len(row := _convert_to_vector(nodes[index], value, input_name)):
            continue
        if not matrix.shape[1]:
            matrix = np.full((len(column), len(row)), np.nan)
        if len(row) != matrix.shape[1]:
            raise InputError(
                f"node {nodes[index]!r} has {len(row):,} numbers in {input_name}, and earlier "
                f"nodes have {matrix.shape[1]:,}. All vectors must have the same length."
            )
        matrix[index] = row
    return matrix


def _convert_to_vector(node: object, value: Any, input_name: str) -> NDArray[Any]:
    if sparse.issparse(value):
        value = value.toarray().ravel()
    if hasattr(value, "to_native"):  # Neo4j's vector type.
        value = value.to_native()
    if isinstance(value, list | tuple | np.ndarray):
        try:
            if (array := np.asarray(value)).dtype.kind in "biuf" and array.ndim == 1:
                return array
        except ValueError:  # Ragged; the loop below names the entry.
            pass
    else:
        value = [value]
    # A file keeps 007 as text, since it may be a code.
    value = [
        float(entry) if isinstance(entry, str) and entry.isdecimal() else entry for entry in value
    ]
    for entry in value:
        if not (is_missing(entry) or isinstance(entry, _NUMBER_TYPES)):
            raise InputError(f"node {node!r} has {entry!r} in {input_name}; expected a number.")
    try:
        return np.array([np.nan if is_missing(entry) else entry for entry in value], dtype=float)
    except OverflowError:
        raise InputError(f"node {node!r} has a number in {input_name} that is too large.") from None
