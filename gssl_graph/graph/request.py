"""The properties and read options that a run requests from a graph source."""

from collections.abc import Hashable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Request:
    """The properties that a run needs from a graph source.

    An adapter raises `InputError.unknown` for a name that no node or edge has, unless the name
    is in `optional`, in which case it omits the property.
    """

    node_columns: tuple[str, ...] = ()
    edge_columns: tuple[str, ...] = ()
    optional: frozenset[str] = frozenset()
    """Node and edge properties that the user did not name explicitly, and that may be absent."""
    label: str | None = None
    """The node column with the classes. The other node columns are features, of any type."""
    edge_type: str | None = None
    """The edge column with the relations. The other edge column holds the weights."""
    every_node_column: bool = False
    """Whether to return all the other node properties too, each in its own type."""
    missing: tuple[str, ...] | None = None
    """The missing-value tokens that the user specified, as strings; None if unspecified."""
    default_weight: float | None = None
    """The weight that the user specified for edges without one."""
    nodes: object = field(default=None, compare=False)
    """A table of node properties, for a graph source that has only edges."""
    class_relation: Hashable = None
    """The relation from nodes to their classes. An adapter reads it even if a filter omits it."""
    needs_edges: bool = False
    """Whether the run has neither `features` nor `knn`, and so reaches only nodes on edges."""
    decimal: str | None = None
    """The decimal mark of numbers in text; None if unspecified."""
