"""The flat node properties that a result is written as."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gssl_graph.errors import InputError
from gssl_graph.graph.graph import Graph
from gssl_graph.graph.property_names import Scalar, as_scalar, build_probability_names
from gssl_graph.graph.provenance import (
    RANKING_MARKER_SUFFIX,
    RANKING_SUFFIXES,
    RESULT_MARKER_SUFFIX,
    RESULT_SUFFIXES,
    Provenance,
    Target,
    compute_digest,
)

OWN_EDGE = "gsslPredicted"
"""The edge property that is 1 on predicted edges. It has no underscore, because of igraph's GML."""


class ClassEdges(NamedTuple):
    """Predictions as edges of a new type, from an unlabeled node to each of its classes."""

    relation: str
    """`<prefix>_<the class relation>`."""
    edge_type: str
    """The edge property that holds the types."""
    sources: NDArray[np.intp]
    targets: NDArray[np.intp]
    """Node indices in the graph."""
    probabilities: NDArray[np.float64]

    def properties(self) -> dict[str, list[Any]]:
        """A value per edge, for a graph source that stores the type as an edge property."""
        edge_count = len(self.sources)
        return {
            "probability": self.probabilities.tolist(),
            self.edge_type: [self.relation] * edge_count,
            OWN_EDGE: [1] * edge_count,
        }


def own_edges(marks: Iterable[Any]) -> NDArray[np.bool_]:
    """The mask of the predicted edges. `marks` holds their `OWN_EDGE` values, of any type."""
    return np.array([str(value) in ("1", "1.0", "1,0") for value in marks], bool)


@dataclass(frozen=True)
class Columns:
    """What an adapter writes: for each property name, a value per node of `graph`.

    `<prefix>_label`, a multi-label result's list `<prefix>_labels` and the boolean `<prefix>_known`
    are object arrays in which None means "leave this node without the property". The others are
    float arrays, in which NaN means the same. A ranking has no `classes`, and only `<prefix>_score`
    and the integer `<prefix>_rank`, which is an object array too. The last column is the string
    `provenance_name`, an object array that marks each node with values as written by this library.
    """

    graph: Graph
    prefix: str
    values: dict[str, NDArray[Any]]
    classes: Sequence[Hashable]
    memberships: NDArray[np.float64] | None = None
    """For a multi-label result, the probability of every class, regardless of `top_k`."""
    overwrite: bool = False
    """Whether the write may replace an input file, another target's result or the user's values."""
    rows: NDArray[np.bool_] | None = None
    """The mask of the nodes that the write is limited to; None for all nodes."""
    ranked: dict[str, NDArray[Any]] | None = None
    """With `top_k`, the columns that a table has instead of a column per class."""
    class_edges: ClassEdges | None = None
    provenance: Provenance | None = None
    """The content of the column `provenance_name`."""
    empty_reason: str | None = None
    """The reason why no node has a value; None if some node has one."""
    checked_names: frozenset[str] | None = None
    """If set, `owns` accepts only these names, since the others could not be checked."""
    in_place: bool = False
    """Whether the write may add its properties to an input file. It does not imply `overwrite`."""

    @property
    def suffix_pattern(self) -> re.Pattern[str]:
        """Matches what follows `<prefix>_` in the names that `owns` accepts."""
        return RANKING_SUFFIXES if self._is_ranking else RESULT_SUFFIXES

    @property
    def provenance_name(self) -> str:
        """`<prefix>_provenance`, or `<prefix>_rank_provenance` for a ranking."""
        suffix = RANKING_MARKER_SUFFIX if self._is_ranking else RESULT_MARKER_SUFFIX
        return f"{self.prefix}_{suffix}"

    @property
    def _is_ranking(self) -> bool:
        return f"{self.prefix}_rank" in self.values

    def with_provenance(self, target: Target | None) -> Columns:
        """Append the marker column, with a value on each node that has other values."""
        digest = compute_digest(
            name.removeprefix(f"{self.prefix}_")
            for name in self.values
            if name.startswith(f"{self.prefix}_p_") and self.present(name).any()
        )
        provenance = Provenance(digest, target)
        has_values = self.present(f"{self.prefix}_{'score' if self._is_ranking else 'confidence'}")
        markers = np.array([None, str(provenance)], object)[has_values.astype(np.intp)]
        values = self.values | {self.provenance_name: markers}
        return replace(self, values=values, provenance=provenance)

    def without_provenance(self) -> Columns:
        """Drop the marker column, for output that is displayed and not stored."""
        values = dict(self.values)
        values.pop(self.provenance_name, None)
        return replace(self, values=values, provenance=None)

    def check_not_empty(self) -> None:
        """Raise `InputError` if a write would set no value, and only remove earlier ones."""
        if self.empty_reason is not None:
            raise InputError(f"there is nothing to write: {self.empty_reason}")

    def for_table(self) -> Columns:
        """With `top_k`, replace the class columns by `<prefix>_label_<i>` and `_confidence_<i>`."""
        if self.ranked is None:
            return self
        names = [name for name in self.values if not name.startswith(f"{self.prefix}_p_")]
        known_index = names.index(f"{self.prefix}_known")
        names[known_index:known_index] = self.ranked
        values = self.values | self.ranked
        return replace(self, values={name: values[name] for name in names}, ranked=None)

    def listed(self) -> NDArray[np.intp]:
        """The indices of the nodes that a table has rows for, sorted by rank for a ranking."""
        rows = np.arange(len(self.graph.nodes)) if self.rows is None else np.flatnonzero(self.rows)
        ranks = self.values.get(f"{self.prefix}_rank")
        return rows if ranks is None else rows[np.argsort(ranks[rows].astype(np.intp))]

    def owns(self, name: object) -> bool:
        """Whether this run, or an earlier run with the same prefix, may have written `name`."""
        start = f"{self.prefix}_"
        return (
            isinstance(name, str)
            and name.startswith(start)
            and bool(self.suffix_pattern.fullmatch(name, len(start)))
            and (self.checked_names is None or name in self.checked_names)
        )

    def owns_relation(self, relation: object, property_names: Iterable[object]) -> bool:
        """Whether predicted edges of the type `relation` were written with this prefix.

        `property_names` are the node properties, which identify longer prefixes such as `gssl_2`.
        """
        if self._is_ranking or not isinstance(relation, str):
            return False
        if self.class_edges and relation == self.class_edges.relation:
            return True
        start = f"{self.prefix}_"
        other_starts = (
            name.removesuffix("confidence")
            for name in map(str, property_names)
            if name.startswith(start) and name[len(start) :].endswith("_confidence")
        )
        return relation.startswith(start) and not relation.startswith(tuple(other_starts))

    def class_names(self) -> dict[Scalar, str]:
        """Map each value of the label column to the form of that class in property names."""
        names = (name.removeprefix("_p_") for name in build_probability_names("", self.classes))
        return dict(zip(map(as_scalar, self.classes), names, strict=True))

    def present(self, name: str, rows: slice = slice(None)) -> NDArray[np.bool_]:
        """The mask of the `rows` that have a value in the column `name`."""
        column = self.values[name][rows]
        if column.dtype == object:
            return np.asarray(~np.equal(column, np.array(None)))
        return np.asarray(~np.isnan(column))

    def locate(
        self, ids: Sequence[Hashable], aliases: Sequence[Hashable] | None = None
    ) -> NDArray[np.intp]:
        """The index of each row's node in a write target that has these `ids` and `aliases`.

        Raises InputError if the target lacks a node, or if `ids` and `aliases` match differently.
        """
        graph = self.graph
        key_pairs = [(graph.nodes, ids)]
        if graph.aliases is not None:
            key_pairs.append((graph.aliases, ids))
        if aliases is not None and graph.row_starts is None:  # Matrix row indices are not names.
            key_pairs.append((graph.nodes, aliases))
        matches = [_find_indices(keys, target_keys) for keys, target_keys in key_pairs]
        complete_matches = [
            indices for indices in matches if indices.min() >= 0 and np.bincount(indices).max() == 1
        ]
        if not complete_matches:
            best = int(np.argmax([np.count_nonzero(indices >= 0) for indices in matches]))
            keys, indices = key_pairs[best][0], matches[best]
            is_duplicate = np.bincount(indices + 1)[indices + 1] > 1
            node = keys[int(np.argmax((indices < 0) | is_duplicate))]
            raise InputError(
                f"node {node!r} of the result is not in the target, or occurs more than once. "
                "Write to the graph that was classified, or one with the same nodes."
            )
        if not all(np.array_equal(complete_matches[0], other) for other in complete_matches[1:]):
            raise InputError(
                "the nodes match those of the target both by index and by name, in different "
                "orders; expected one mapping. Classify the target graph itself."
            )
        return complete_matches[0]

    def lists(self, rows: slice | NDArray[np.intp] = slice(None)) -> dict[str, list[Any]]:
        """The `rows` of each column as Python values, with None for a missing value."""
        return {name: _to_nullable_list(column[rows]) for name, column in self.values.items()}


def _find_indices(keys: Sequence[Hashable], target_keys: Sequence[Hashable]) -> NDArray[np.intp]:
    """Each key's index in `target_keys`; -1 if it is absent or duplicated."""
    index_by_key = dict(zip(target_keys, count()))
    if len(index_by_key) < len(target_keys):
        duplicates = [key for index, key in enumerate(target_keys) if index_by_key[key] != index]
        index_by_key.update(dict.fromkeys(duplicates, -1))
    return np.fromiter(map(index_by_key.get, keys, repeat(-1)), np.intp, len(keys))


def _to_nullable_list(column: NDArray[Any]) -> list[Any]:
    if column.dtype != object and (is_missing := np.isnan(column)).any():
        column = column.astype(object)
        column[is_missing] = None
    return list(column.tolist())
