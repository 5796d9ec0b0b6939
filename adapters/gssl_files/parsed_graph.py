"""The return type of every graph reader: a graph whose properties are loaded on first use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Loader = Callable[[], Any]
"""Returns a value per node or edge: a list with None for missing values, or a NumPy array.

The loader of an untyped format returns Arrow strings, which each run converts to numbers or
classes. A loader must not depend on the file, which may be deleted before the call.
"""


@dataclass(frozen=True)
class ParsedGraph:
    """A graph before conversion to `Graph`. An invalid property raises only when it is loaded."""

    ids: Any
    """An Arrow array of distinct strings."""
    sources: NDArray[np.int32]
    targets: NDArray[np.int32]
    directed: bool | NDArray[np.bool_]
    """One value for all edges, or a value per edge."""
    columns: Mapping[str, Loader]
    edge_columns: Mapping[str, Loader]
    relation: str | None = None
    """The edge column in which the format stores the relation type."""
    exclude_label_edges: Callable[[str], ParsedGraph] | None = None
    """For RDF, whose properties are also edges: returns the graph without a property's edges."""
    table_slices: Mapping[str, Sequence[slice]] = field(default_factory=dict)
    """For each edge column, the index ranges of the edges whose table has that column."""
    non_feature_columns: frozenset[str] = frozenset()
    """The columns that `features=True` excludes."""
    feature_loaders: Mapping[str, Loader] = field(default_factory=dict)
    """Loaders that replace those in `columns` when the column is used as a feature."""
    non_numeric_edge_columns: frozenset[str] = frozenset()
    """The edge columns whose declared type is not numeric."""
    categorical_columns: frozenset[str] = frozenset()
    """The node columns whose declared type is categorical, regardless of their values."""


@dataclass(frozen=True)
class ConflictingRows:
    """The return value of a loader if a node has several rows with different values."""

    values: Any
    """The value of each row."""
    nodes: NDArray[np.intp]
    """The node index of each row."""
    node_count: int
    description: str
    """One of the conflicts, for an error message."""
