"""`gssl neo4j`. Every `gssl` command imports this module, so the driver is imported lazily."""

import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any, ClassVar

from gssl_graph import Columns, Settings, adapter_for
from gssl_graph.cli import Command, add_commands, erase_progress
from gssl_neo4j.connection import connect
from gssl_neo4j.graph import Neo4jGraph, resolve_label_source
from gssl_neo4j.jobs import command as worker
from gssl_neo4j.sandbox import command as sandbox
lazy from gssl_neo4j.lookup import find_node_by_text
lazy from gssl_neo4j.permission import check_no_watch_conflict, check_write_privileges
lazy from gssl_neo4j.selection import Selection


def register(subparsers: Any) -> None:
    """Add `neo4j` and its subcommands."""
    parser = _add_subcommand(subparsers, "neo4j", "run a command on a Neo4j database")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    add_commands(commands, Neo4jHost)
    worker_parser = _add_subcommand(commands, "worker", worker.SUMMARY)
    _add_connection_options(worker_parser)
    worker.add_options(worker_parser)
    sandbox.add_options(_add_subcommand(commands, "sandbox", sandbox.SUMMARY))
    sandbox.add_plugin_options(_add_subcommand(commands, "plugin", sandbox.PLUGIN_SUMMARY))


class Neo4jHost:
    """Implements the commands' `Host` protocol for a Neo4j database."""

    graph_noun: ClassVar[str] = "a database"
    label_required: ClassVar[bool] = False

    @staticmethod
    def add_options(parser: ArgumentParser, command: Command) -> None:
        _add_connection_options(parser)
        add_argument = parser.add_argument_group("graph").add_argument
        add_name_list = partial(add_argument, action="extend", nargs="+", metavar="LABEL")
        add_name_list("--nodes", help="default: all")
        add_name_list("--relationships", metavar="TYPE", help="default: all")
        add_argument("--key", metavar="NAME", help="a node property with unique values")
        add_name_list(
            "--class-labels", help="Neo4j labels that are the classes, in place of --label"
        )
        add_name_list("--targets", help="predict only for the nodes with one of these labels")
        if command.writes and not command.ranks:
            add_argument(
                "--label-threshold",
                type=float,
                metavar="P",
                help="add the Neo4j label PREFIX_is_CLASS where the confidence is at least P",
            )

    def __init__(self, args: Namespace, command: Command) -> None:
        self._args = args
        self._command = command
        self.label = resolve_label_source(args.label, args.class_labels, args.class_relation)
        self.inputs: Sequence[Path] = [Path(args.env_file)] if args.env_file else []

    @contextmanager
    def open(self, settings: Settings) -> Iterator[tuple[Neo4jGraph, Settings]]:
        args = self._args
        graph_options = {
            name: getattr(args, name) for name in signature(Neo4jGraph).parameters if name in args
        }
        with connect(args.env_file) as driver:
            graph = Neo4jGraph(driver, **graph_options)
            if self._command.writes:
                selection = Selection(graph)
                check_no_watch_conflict(selection, args.prefix)
                check_write_privileges(
                    selection, settings, args.prefix, args.top_k, self._command.ranks
                )
            yield graph, settings

    def find_node(self, graph: Neo4jGraph, text: str) -> Hashable:
        return find_node_by_text(Selection(graph, self._args.class_relation), text)

    def write(self, graph: Neo4jGraph, columns: Columns) -> str:
        with _report_interruption():
            adapter_for(graph).write(graph, columns)
        edges = columns.class_edges
        edge_summary = (
            f" and {len(edges.sources):,} {edges.relation} relationships" if edges else ""
        )
        return f"Wrote the {columns.prefix}_* properties{edge_summary} to Neo4j."


def _add_subcommand(subparsers: Any, name: str, summary: str) -> ArgumentParser:
    parser: ArgumentParser = subparsers.add_parser(name, help=summary, description=summary)
    return parser


def _add_connection_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("connection")
    group.add_argument(
        "--env-file",
        metavar="FILE",
        help="a dotenv file with NEO4J_URI, NEO4J_USERNAME, NEO4J_PASSWORD and NEO4J_DATABASE "
        "(default: read them from the environment)",
    )
    group.add_argument("--database", metavar="NAME", help="default: NEO4J_DATABASE")


@contextmanager
def _report_interruption() -> Iterator[None]:
    """Print the progress of a write that Ctrl-C or SIGTERM interrupts."""
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt as interrupt:
        erase_progress()
        notes = getattr(interrupt, "__notes__", ["Nothing was written."])
        print("gssl: interrupted.", *notes, file=sys.stderr)
        raise
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
