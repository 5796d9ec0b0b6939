"""The adapter protocol, and the lookup of a graph source's adapter by entry point."""

from functools import cache
from typing import Any, Protocol, cast
lazy from importlib.metadata import EntryPoint, entry_points

from gssl_graph.errors import InputError
from gssl_graph.graph.columns import Columns
from gssl_graph.graph.graph import Graph
from gssl_graph.graph.request import Request

ENTRY_POINT_GROUP = "gssl_graph.adapters"


class Adapter(Protocol):
    """Moves data between one type of graph source and the core. A module can implement it."""

    def read(self, graph_source: Any, request: Request, /) -> Graph | object:
        """Copy the nodes, edges and requested properties, and leave `graph_source` unchanged.

        It may return another graph source instead, such as `Pieces` if the edges exceed memory.
        """

    def write(self, graph_source: Any, columns: Columns, /) -> None:
        """Replace every node property that `columns` owns. A rejected write must change nothing.

        `check_write` checks whether the stored values may be replaced.
        """


def adapter_for(host: object) -> Adapter:
    """The adapter registered for the top-level module of `host`'s class or of a base class.

    The adapter for `builtins` handles paths, lists, and any type that has no other adapter.
    """
    return cast(Adapter, _get_entry_point(host).load())


def adapter_named(module: str) -> Adapter | None:
    entry_point = _find_entry_point(module)
    return None if entry_point is None else cast(Adapter, entry_point.load())


def has_third_party_adapter(graph_source: object) -> bool:
    """Whether the adapter for `graph_source` comes from another distribution than gssl-graph."""
    distribution = _get_entry_point(graph_source).dist
    return distribution is None or distribution.name != "gssl-graph"


def _get_entry_point(graph_source: object) -> EntryPoint:
    for base in type(graph_source).__mro__:
        if entry_point := _find_entry_point(base.__module__.partition(".")[0]):
            return entry_point
    raise InputError(
        f"no adapter takes a {type(graph_source).__name__}; expected a type whose module is "
        f"registered in the entry-point group {ENTRY_POINT_GROUP}."
    )


@cache
def _find_entry_point(module: str) -> EntryPoint | None:
    return next(iter(entry_points(group=ENTRY_POINT_GROUP, name=module)), None)
