"""The protocol between the commands and a graph source, such as files or a database."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from gssl_graph.graph import Columns
from gssl_graph.settings import Settings


@dataclass(frozen=True)
class Command:
    """A command that every `Host` offers. Its boolean fields determine the flags a `Host` adds."""

    name: str
    summary: str
    description: str
    """In `summary` and `description`, `{graph}` is replaced with `Host.graph_noun`."""
    add_options: Callable[..., None]
    run: Callable[[Host, Namespace], None]
    usage: str = ""
    """The required flags that are specific to this command."""
    example: str = ""
    """Typical flags with values, for the example in `--help`."""
    writes: bool = False
    """Whether it writes node properties, and has `--prefix`, `--top-k` and `--overwrite`."""
    ranks: bool = False
    """Whether it writes scores and no classes, so that `top_k` is None."""
    asks: bool = False
    """Whether it queries a result, which requires the edges on this machine."""
    takes_runs: bool = False
    """Whether it accepts a saved run in place of a graph."""


class Printout(NamedTuple):
    """A result for standard output: `records` with `--json`, and `print_table` otherwise."""

    records: Iterable[dict[str, Any]]
    print_table: Callable[[], None]


class Host(Protocol):
    """A graph source: it opens the graph of one command, and writes the result."""

    graph_noun: ClassVar[str]
    """The name of the graph source in `--help`, such as "a graph file"."""
    label_required: ClassVar[bool]
    """Whether `--label` or `--class-relation` must name the known classes."""
    label: str
    """The node property with the known classes; "label" with `--class-relation`."""
    inputs: Sequence[Path]
    """The files that are read, which no output may replace."""

    @staticmethod
    def add_options(parser: ArgumentParser, command: Command) -> None:
        """Add the flags that locate the graph and, if `command.writes`, the output."""

    def __init__(self, args: Namespace, command: Command) -> None:
        """Validate the flags in `args`, without reading the graph."""

    def open(self, settings: Settings) -> AbstractContextManager[tuple[Any, Settings]]:
        """Yield the graph and the settings to run with. Raise here if the write cannot succeed.

        If the command `takes_runs`, a `Result` can be yielded in place of the graph.
        """

    def find_node(self, graph: Any, text: str) -> Hashable:
        """The node whose id the user typed."""

    def write(self, graph: Any, columns: Columns) -> str | Printout:
        """Write `columns` and return a status line, or return them as a `Printout`."""
