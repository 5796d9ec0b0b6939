"""Conversions between a file's node and edge records and the node indices of a graph."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gssl_graph import Columns, InputError

Indices = NDArray[np.signedinteger[Any]]
ErrorFactory = Callable[[int, str], InputError]
"""Creates an error whose message locates the node or edge with the given index."""


def _create_error(_: int, message: str) -> InputError:
    return InputError(message)


def index_endpoints(
    ids: Any,
    endpoint_ids: list[Any],
    create_node_error: ErrorFactory = _create_error,
    create_edge_error: ErrorFactory = _create_error,
) -> tuple[Any, NDArray[np.int32], NDArray[np.int32]]:
    """Return `ids`, and the indices in `ids` of the edges' sources and of their targets.

    `ids` and the two elements of `endpoint_ids` are Arrow string arrays.
    """
    indices = pc.index_in(pa.chunked_array([ids, *endpoint_ids]), ids).fill_null(-1)
    node_count, edge_count = len(ids), len(endpoint_ids[0])
    first_occurrences, sources, targets = np.split(
        np.array(indices, np.int32), [node_count, node_count + edge_count]
    )
    if len(duplicate_rows := np.flatnonzero(first_occurrences != np.arange(node_count))):
        row = duplicate_rows[0]
        raise create_node_error(
            row, f"node {ids[row].as_py()!r:.80} is listed twice. Node ids must be unique."
        )
    for texts, endpoints in zip(endpoint_ids, (sources, targets), strict=True):
        if len(unmatched_rows := np.flatnonzero(endpoints < 0)):
            row = unmatched_rows[0]
            raise create_edge_error(
                row,
                f"edge endpoint {texts[row].as_py()!r:.80} is not a node id. Add the node, or "
                "correct the edge.",
            )
    return ids.cast(pa.string()), sources, targets


def group_by_code(codes: Indices, items: Indices) -> Iterator[tuple[int, Indices]]:
    """Iterate over each distinct value of `codes` with its `items`, in their original order."""
    narrow_codes = codes.astype(np.min_scalar_type(codes.max(initial=0)))  # Enables radix sort.
    counts = np.bincount(codes)
    groups = np.split(items[np.argsort(narrow_codes, kind="stable")], np.cumsum(counts[counts > 0]))
    return zip(np.flatnonzero(counts).tolist(), groups[:-1], strict=True)


def convert_strings(convert: Callable[[str], Any], texts: Any) -> NDArray[np.object_]:
    """Apply `convert` once per distinct string of the Arrow array `texts`. Nulls become None."""
    encoded = texts.dictionary_encode()
    distinct_values = np.fromiter([*map(convert, encoded.dictionary.to_pylist()), None], object)
    return distinct_values.take(np.asarray(encoded.indices.fill_null(-1)))


def scatter_values(
    values: NDArray[np.object_], rows: Indices, row_count: int, default: Any = None
) -> list[Any]:
    """Return a list of `row_count` elements, with `values` at `rows` and `default` elsewhere."""
    column = np.empty(row_count, object)
    column.fill(default)
    column[rows] = values
    return list(column)


def get_result_values(columns: Columns, ids: Iterable[str]) -> dict[str, list[Any]]:
    """Return the values of each of `columns`, in the order of `ids`."""
    row_by_id = dict(zip(columns.graph.nodes, count()))
    try:
        return columns.lists(np.fromiter(map(row_by_id.__getitem__, ids), np.intp))
    except KeyError as error:
        raise InputError(
            f"node {error} is not in the result. Write to the graph that was classified."
        ) from None
