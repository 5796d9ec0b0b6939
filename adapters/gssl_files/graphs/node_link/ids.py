"""The node ids of node-link JSON, and the resolution of link endpoints to node indices."""

from collections import Counter
from itertools import count, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_files.graphs.node_link.driver_values import decode_integer
from gssl_files.graphs.node_link.syntax import ExactNumber, Record, format_json
from gssl_graph import InputError
from gssl_graph.utils import format_name


def _format_ids(values: list[Any]) -> list[str]:
    return list(map(str if set(map(type, values)) <= {str, int} else _format_id, values))


def _format_id(value: Any, is_nested: bool = False) -> str:
    if isinstance(value, list):  # NetworkX serializes a tuple as a list.
        return f"[{', '.join(_format_id(item, is_nested=True) for item in value)}]"
    return value if isinstance(value, str) and not is_nested else format_json(decode_integer(value))


def get_node_ids(nodes: list[Record]) -> list[str]:
    """Return each node's `id`, else its `name` if the names are unique, else its index."""
    if not any("id" in node for node in nodes):
        return _get_unique_names(nodes) or list(map(str, range(len(nodes))))
    values = [node.get("id") for node in nodes]
    if None in values:
        raise InputError(f'node number {values.index(None) + 1} has no "id". Add one.')
    ids = _format_ids(values)
    if len(set(ids)) < len(ids):
        duplicate = Counter(ids).most_common(1)[0][0]
        types = {type(value) for value, text in zip(values, ids, strict=True) if text == duplicate}
        detail = ", one with quotes and one without" if len(types) > 1 else ""
        raise InputError(
            f"two nodes have the id {format_name(duplicate)}{detail}. Node ids must be unique."
        )
    return ids


def _get_unique_names(nodes: list[Record]) -> list[str]:
    values = [node.get("name") for node in nodes]
    names = _format_ids(values)
    return names if None not in values and len(set(names)) == len(names) else []


def resolve_endpoints(
    nodes: list[Record], ids: list[str], endpoints: list[Any], is_index_based: bool
) -> NDArray[np.int32]:
    """Return the node index of each of `endpoints`.

    `is_index_based` is true if the file's writer is known to write indices instead of ids.
    """
    has_ids = bool(nodes) and "id" in nodes[0]
    types = set(map(type, endpoints))
    if dict in types:  # A d3 simulation replaces the endpoints with the node objects.
        keys = ("id",) if has_ids else ("index", "name")
        endpoints = [
            next((endpoint[key] for key in keys if key in endpoint), endpoint)
            if type(endpoint) is dict
            else endpoint
            for endpoint in endpoints
        ]
        types = set(map(type, endpoints))
    node_keys = [node.get("id" if has_ids else "name") for node in nodes]
    key_indices = (
        _find_indices(endpoints, node_keys)
        if has_ids or _get_unique_names(nodes)
        else np.full(len(endpoints), -1, np.int32)
    )
    has_numeric_keys = not {int, ExactNumber}.isdisjoint(map(type, node_keys))
    if types == {int} and min(endpoints) >= 0 and max(endpoints) < len(nodes):
        if is_index_based:
            return np.array(endpoints, np.int32)
        if has_ids and has_numeric_keys and key_indices.min() >= 0:
            return key_indices
        if has_ids or has_numeric_keys:
            _check_unambiguous(
                endpoints, key_indices, np.array(endpoints), "id" if has_ids else "name", "position"
            )
        if not has_ids and any("index" in node for node in nodes):
            declared_indices = _find_indices(endpoints, [node.get("index") for node in nodes])
            _check_unambiguous(
                endpoints, declared_indices, np.array(endpoints), "index", "position"
            )
        return np.array(endpoints, np.int32)
    if key_indices.min(initial=0) >= 0:
        return key_indices
    if (
        has_ids
        and (names := _get_unique_names(nodes))
        and (name_indices := _find_indices(endpoints, names)).min() >= 0
    ):
        _check_unambiguous(endpoints, key_indices, name_indices, "id", "name")
        return name_indices
    if types == {int} and key_indices.max() < 0:  # No endpoint is an id, so they are indices.
        invalid_index = next(
            index for index, endpoint in enumerate(endpoints) if not 0 <= endpoint < len(ids)
        )
    else:
        invalid_index = int(key_indices.argmin())
    endpoint_text = format_name(_format_id(endpoints[invalid_index], is_nested=True))
    raise InputError(
        f"link number {invalid_index // 2 + 1} has the endpoint {endpoint_text}, which matches no "
        'node. Give every node an "id", and use those as "source" and "target".'
    )


def _find_indices(endpoints: list[Any], keys: list[Any]) -> NDArray[np.int32]:
    """Return the index in `keys` of each of `endpoints`, or -1 if it is absent."""
    index_by_text = dict(zip(_format_ids(keys), count()))
    indices = np.fromiter(
        map(index_by_text.get, _format_ids(endpoints), repeat(-1)), np.int32, len(endpoints)
    )
    if len(unmatched := np.flatnonzero(indices < 0)):
        # 1.0 equals 1 in Python and JavaScript, and graphs built from pandas contain both forms.
        index_by_number = {
            _to_number(key): position
            for position, key in enumerate(keys)
            if type(key) in (int, ExactNumber)
        }
        if index_by_number:
            indices[unmatched] = [
                index_by_number.get(_to_number(endpoints[position]), -1)
                for position in unmatched.tolist()
            ]
    return indices


def _to_number(value: Any) -> float | None:
    return float(value) if type(value) is ExactNumber else value if type(value) is int else None


def _check_unambiguous(
    endpoints: list[Any],
    indices: NDArray[Any],
    other_indices: NDArray[Any],
    key: str,
    other_key: str,
) -> None:
    if (is_conflict := (indices >= 0) & (indices != other_indices)).any():
        invalid_index = int(is_conflict.argmax())
        raise InputError(
            f"the endpoint {format_name(endpoints[invalid_index])} of link number "
            f"{invalid_index // 2 + 1} is one node's {key} and another's {other_key}. Give every "
            'node an "id", and use exactly those values as "source" and "target".'
        )
