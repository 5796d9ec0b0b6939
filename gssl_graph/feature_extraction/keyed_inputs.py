"""Features that the caller passes by node: a DataFrame, a Series or a mapping."""

import re
import zlib
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.errors import InputError
from gssl_graph.graph import Graph, RawColumn
from gssl_graph.utils.values import is_dataframe

_ID_COLUMN_PATTERN = re.compile(r"(?i:(.*[\W_])?(id|key|node|vertex|name))|.*[a-z](Id|ID|Key)")
_MAX_SAMPLE_COUNT = 1000


def is_keyed_by_node(features: object) -> bool:
    """Whether `features` is a mapping, a pandas Series or a DataFrame."""
    return isinstance(features, Mapping) or (
        hasattr(features, "index") and hasattr(features, "to_numpy")
    )


def align_columns(graph: Graph, features: Any, name: str) -> dict[str, RawColumn]:
    """The columns of `features` in node order. A mapping or a Series is one, called `name`."""
    if isinstance(features, Mapping):
        indices = _locate_nodes(graph, list(features), name)
        return {name: RawColumn(_scatter_to_nodes(features.values(), indices, graph))}
    if is_dataframe(features):
        features, indices = split_frame_key(graph, features, name)
        series_by_name = {str(column): series for column, series in features.items()}
    else:
        series_by_name, indices = {name: features}, _locate_nodes(graph, [*features.index], name)
    return {
        column: RawColumn(
            _scatter_to_nodes(series, indices, graph), is_categorical=is_categorical(series)
        )
        for column, series in series_by_name.items()
    }


def align_rows(graph: Graph, features: Any, name: str) -> list[Any]:
    """The value or the row of values of each node, in node order."""
    if not is_dataframe(features):
        return list(align_columns(graph, features, name)[name].values)
    features, indices = split_frame_key(graph, features, name)
    return _scatter_to_nodes(features.to_numpy(), indices, graph)


def is_categorical(values: object) -> bool:
    return str(getattr(values, "dtype", "")).startswith(("category", "dictionary"))


def split_frame_key(graph: Graph, frame: Any, name: str) -> tuple[Any, NDArray[np.intp]]:
    """The frame without its key column, and each row's node index.

    An unnamed integer index may be only row numbers, so a column of node ids takes precedence.
    """
    index_keys = list(frame.index)
    if frame.index.name is not None or frame.index.dtype.kind not in "iu":
        return frame, _locate_nodes(graph, index_keys, name)
    key_columns = {
        column: keys for column, series in frame.items() if (keys := _match_keys(graph, series))
    }
    if not key_columns:
        return frame, _locate_nodes(graph, index_keys, name)
    id_columns = [column for column in key_columns if _ID_COLUMN_PATTERN.fullmatch(str(column))]
    if "id" in id_columns:
        id_columns = ["id"]
    if not id_columns and not all(_has_node(graph, key) for key in index_keys):
        id_columns = list(key_columns)
    if len(id_columns) == 1:
        keys = key_columns[id_columns[0]]
        return frame.drop(columns=id_columns), _locate_nodes(graph, keys, name)
    for column, keys in key_columns.items():
        if keys != index_keys and (id_columns or len(keys) == len(graph.nodes)):
            raise InputError(
                f"the rows of {name} could be matched to nodes by the index or by the column "
                f"{column!r}, and those differ. Pass frame.set_index({column!r}) for the column, "
                "or frame.rename_axis('node') for the index."
            )
    return frame, _locate_nodes(graph, index_keys, name)


def _match_keys(graph: Graph, series: Any) -> list[Hashable] | None:
    """The values of `series` as node ids, if most are. A file's ids are text."""
    is_named_id = _ID_COLUMN_PATTERN.fullmatch(str(series.name))
    if series.dtype.kind not in ("iufO" if is_named_id else "iuO"):
        return None
    keys = series.tolist()
    if series.dtype.kind == "f":  # pandas converts ids to floats in `DataFrame(array)`.
        keys = [int(key) if key.is_integer() else key for key in keys]
    if not all(isinstance(key, Hashable) for key in keys) or (
        len(set(keys)) < (len(keys) / 2 if is_named_id else len(keys))
    ):
        return None
    texts = list(map(str, keys))
    sample_rows = _sample_rows_by_text(texts)
    for candidates in (keys, texts):
        sample = [candidates[row] for row in sample_rows]
        match_count = sum(_has_node(graph, key) for key in sample)
        if match_count > len(sample) / 2 if is_named_id else match_count == len(sample):
            return list(candidates)
    return None


def _sample_rows_by_text(texts: list[str]) -> list[int]:
    """A systematic sample of `texts` in the order of their hashes, and not of their rows."""
    hashes = np.array([zlib.crc32(text.encode(errors="replace")) for text in texts], np.uint32)
    return list(np.argsort(hashes)[:: 1 + len(texts) // _MAX_SAMPLE_COUNT].tolist())


def _has_node(graph: Graph, key: Hashable) -> bool:
    try:
        graph.position(key)
    except KeyError:
        return False
    return True


def _locate_nodes(graph: Graph, keys: Sequence[Hashable], name: str) -> NDArray[np.intp]:
    indices = graph.positions(keys)
    if np.bincount(indices).max(initial=0) > 1:
        ((index, row_count),) = Counter(indices.tolist()).most_common(1)
        raise InputError(
            f"{name} has {row_count} rows for node {graph.nodes[index]!r}; expected 1."
        )
    return indices


def _scatter_to_nodes(values: Iterable[Any], indices: NDArray[np.intp], graph: Graph) -> list[Any]:
    column: list[Any] = [None] * len(graph.nodes)
    for index, value in zip(indices.tolist(), values, strict=True):
        column[index] = value
    return column
