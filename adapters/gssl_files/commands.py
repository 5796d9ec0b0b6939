"""The `gssl` commands on files. Every command imports this module, so its imports are lazy."""

import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace, RawDescriptionHelpFormatter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, ClassVar

from gssl_files import read_graph, write
from gssl_files.options import Options
from gssl_graph import Columns, Graph, InputError, Result, Settings, adapter_named
from gssl_graph.cli import (
    Command,
    Printout,
    add_commands,
    add_relabel_option,
    add_report_command,
    add_targets_option,
    add_update_command,
    check_flags_for_saved_run,
    node_typed_as,
    relabelled,
    saved_run,
    user_path,
    with_stored_relations,
)
from gssl_graph.utils import import_optional
lazy from gssl_files.answers import read_answers
lazy from gssl_files.formats import TABLE_FORMATS
lazy from gssl_files.input_files import list_files
lazy from gssl_files.result_tables import iterate_records, write_csv
lazy from gssl_files.writing import check_output, find_graph_file

_STANDARD_OUTPUT = Path("-")
_AMBIGUOUS_FILE_TITLE = "if a file is ambiguous (the error names the flag to pass)"
_EXAMPLE_COLUMNS = {"edge": "source,type,target", "node": "id,name,topic"}
_CLASSIFY_EXAMPLES = """ -o topics.csv
  gssl classify club.graphml --label faction -o labeled.graphml
  gssl classify survey.xlsx --label group -o groups.csv --report groups.html
  gssl classify institute.ttl.gz --label affiliation --top-k 0 | head"""


def register(subparsers: Any) -> None:
    add_commands(subparsers, FileBackend)
    update_parser = add_update_command(subparsers, _read_answers)
    _add_table_options(update_parser.add_argument_group(_AMBIGUOUS_FILE_TITLE), ["node"])
    add_report_command(subparsers)


def _read_answers(args: Namespace) -> list[tuple[str, list[str]]]:
    return read_answers(args.answers, args.label, Options(**_get_reader_keywords(args)))


def _get_reader_keywords(args: Namespace) -> dict[str, Any]:
    names = (field.name for field in fields(Options))
    return {name: getattr(args, name) for name in names if name in args}


class FileBackend:
    """Implements the `Host` protocol of `gssl_graph.cli` for files."""

    graph_noun: ClassVar[str] = "a graph file"
    label_required: ClassVar[bool] = False  # A saved run needs no --label; see `__init__`.

    @staticmethod
    def add_options(parser: ArgumentParser, command: Command) -> None:
        usage = f"{command.usage} [-o OUT]" if command.writes else command.usage
        label_usage = "(--label NAME | --class-relation TYPE)"
        parser.usage = f"%(prog)s GRAPH... [--nodes FILE] {label_usage}{usage} [options]"
        if command.takes_runs:
            parser.usage += f"\n       %(prog)s RUN.gssl{usage} [options]"
        parser.formatter_class = RawDescriptionHelpFormatter
        parser.epilog = (
            f"examples:\n  gssl {command.name} citations.csv --nodes papers.csv --label topic"
            + (_CLASSIFY_EXAMPLES if command.name == "classify" else command.example)
        )
        parser.set_defaults(output=_STANDARD_OUTPUT, relabel=None, scheduler=None, parser=parser)
        _add_input_options(parser)
        add_targets_option(parser)
        if command.writes:
            _add_output_options(parser)
        if command.writes or command.asks:
            add_relabel_option(parser)
        if not command.asks:
            parser.add_argument(
                "--scheduler",
                metavar="ADDRESS",
                help="keep the edges on this Dask cluster, whose workers read a file at a time",
            )

    def __init__(self, args: Namespace, command: Command) -> None:
        self._args = args
        self._has_output_file = args.output != _STANDARD_OUTPUT
        self.label: str = args.label or "label"
        self.inputs: Sequence[Path] = [*args.graph, *(args.nodes or ())]
        self._run_path = next((path for path in args.graph if path.suffix.lower() == ".gssl"), None)
        if self._run_path is None:
            if args.label is None and args.class_relation is None:
                args.parser.error("one of the arguments --label --class-relation is required")
        elif command.takes_runs and len(args.graph) == 1:
            check_flags_for_saved_run(args.parser, args)
        else:
            raise InputError(
                f"{self._run_path} is a saved run. Give it alone, to classify, evaluate, explain, "
                "suggest, sample-audit-nodes, suspects, update or report."
            )
        if self._has_output_file:
            check_output(args.output, self.inputs, args.in_place or args.overwrite)
        for flag in ("report", "save"):
            if args.scheduler and getattr(args, flag, None):
                raise InputError(
                    f"--{flag} needs the edges on one machine, so it cannot be combined with "
                    "--scheduler."
                )

    @contextmanager
    def open(self, settings: Settings) -> Iterator[tuple[Graph | Result, Settings]]:
        args = self._args
        if self._run_path:
            with saved_run(self._run_path, args) as result:
                yield result, settings
            return
        keywords = _get_reader_keywords(args)
        with _open_cluster(args) if args.scheduler else nullcontext(args.graph) as edges:
            graph = read_graph(edges, args.nodes, **keywords).for_run(settings.request)
            if self._has_output_file:
                # Raises for an unsupported output format before the run starts.
                find_graph_file(args.output, graph.origin)
            if args.relabel:
                settings = relabelled(settings, graph, args.relabel, args.label_separator)
            yield graph, with_stored_relations(settings, graph)

    def find_node(self, graph: Graph | Result, text: str) -> Hashable:
        if isinstance(graph, Result):
            return node_typed_as(graph.graph, text)
        graph.positions([text])  # Raises `InputError` for an unknown id.
        return text

    def write(self, graph: Graph | Result, columns: Columns) -> str | Printout:
        if not self._has_output_file:
            columns = columns.without_provenance()
            return Printout(iterate_records(columns), lambda: write_csv(columns, sys.stdout.buffer))
        write(self._args.output, replace(columns, in_place=self._args.in_place))
        return f"Wrote {len(columns.listed()):,} nodes to {self._args.output}"


def _add_output_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=user_path,
        metavar="OUT",
        help="a .csv, .tsv, .parquet or .jsonl table, a directory for partitioned Parquet, or the "
        "input graph's format with the new properties (default: CSV on standard output)",
    )
    parser.add_argument(
        "--in-place", action="store_true", help="let OUT be the input graph file or a node table"
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="like --in-place, but also replace any other file at OUT, another target's result, "
        "or your own values under the prefix",
    )


def _add_input_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "graph",
        type=user_path,
        nargs="+",
        metavar="GRAPH",
        help="GraphML, GML, GEXF, Pajek, node-link JSON or RDF; or edge lists (CSV, TSV, text, "
        "Parquet, Excel), or a directory of tables; any of them may be compressed",
    )
    parser.add_argument(
        "--nodes",
        type=user_path,
        action="append",
        metavar="FILE",
        help="a table with the node ids and properties; may be repeated",
    )
    parser.add_argument(
        "--links",
        action="extend",
        nargs="+",
        metavar="COLUMN",
        help="GRAPH is a table of events, such as payments: label its rows, and link each to the "
        "entities in these columns; payer=account payee=account makes equal values one node",
    )
    group = parser.add_argument_group(_AMBIGUOUS_FILE_TITLE)
    add_flag = group.add_argument
    add_flag("--label-separator", metavar="TEXT", help="the separator of a node's classes")
    add_flag("--multi-label", action="store_true", help="a node has a row for each of its classes")
    add_flag("--link-separator", metavar="TEXT", help="the separator of values in a --links cell")
    add_flag(
        "--typed-ids",
        action=BooleanOptionalAction,
        help="whether ids are unique only within the types in columns such as source_type",
    )
    add_flag("--source", metavar="NAME", help="the edge list's column of source ids")
    add_flag("--target", metavar="NAME", help="the edge list's column of target ids")
    _add_table_options(group, ["edge", "node"])


def _add_table_options(group: Any, element_types: Sequence[str]) -> None:
    add_flag = group.add_argument
    add_flag("--id", metavar="NAME", help="the node table's column of ids")
    for element_type in element_types:
        add_flag(
            f"--{element_type}-columns",
            metavar="NAMES",
            help=f"for {element_type}s with no header, such as {_EXAMPLE_COLUMNS[element_type]}",
        )
    add_flag(
        "--separator",
        type=_parse_separator,
        metavar="CHAR",
        help="the cell separator; also tab or space",
    )
    add_flag("--comment", metavar="TEXT", help="the prefix of a comment line; '' for none")
    add_flag("--quote", metavar="CHAR", help="'' if quotes are ordinary text")
    add_flag(
        "--encoding", metavar="NAME", help="of all text tables, such as cp1252 (default: UTF-8)"
    )
    add_flag("--sheet", dest="sheets", action="append", metavar="NAME", help="a sheet to read")
    add_flag("--format", metavar="EXT", help="an extension that overrides the file's extension")


def _open_cluster(args: Namespace) -> AbstractContextManager[object]:
    import_optional("distributed", "'dask[dataframe,distributed]'", "--scheduler")
    files = dict.fromkeys(
        file.resolve() for path in args.graph for file in list_files(path, TABLE_FORMATS)
    )
    dask: Any = adapter_named("dask")
    non_empty_files = [file for file in files if file.stat().st_size]
    cluster: AbstractContextManager[object] = dask.connect_to_cluster(
        args.scheduler, non_empty_files
    )
    return cluster


def _parse_separator(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text.lower(), text)
