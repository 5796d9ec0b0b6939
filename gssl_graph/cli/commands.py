"""The commands that work on a graph, shared by every `Host`."""

import json
import sys
from argparse import ArgumentError, ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any, TextIO

import gssl_graph as gssl  # Its names load on first use, which reduces the startup time.
from gssl_graph.cli import options, queries
from gssl_graph.cli.argument_types import parse_fraction, parse_non_negative_integer, parse_path
from gssl_graph.cli.host import Command, Host, Printout
from gssl_graph.cli.progress import erase_progress
from gssl_graph.cli.saved_runs import write_on_success
from gssl_graph.cli.summary import (
    print_evaluation,
    print_ranking,
    print_summary,
    summarize_ranking,
    summarize_result,
)
from gssl_graph.graph import Columns
from gssl_graph.methods import METHODS
from gssl_graph.result import Result
from gssl_graph.settings import Settings
from gssl_graph.utils.atomic_write import check_output_path
lazy from gssl_graph.persistence.saved_runs import SUFFIX, check_run_path
lazy from gssl_graph.plots.html_report import check_report_path

_METHODS_AND_RANK = (*METHODS, options.RANK)
_CLASSIFICATION_FLAGS = ("--time", "--group", "--audit-property")


def add_commands(subparsers: Any, host: type[Host]) -> None:
    """Add every command that works on a graph, for the graph source `host`."""
    for command in _COMMANDS:
        parser = subparsers.add_parser(
            command.name,
            help=command.summary.format(graph=host.graph_noun),
            description=command.description.format(graph=host.graph_noun),
        )
        host.add_options(parser, command)
        command.add_options(parser, label_required=host.label_required)
        if command.writes:
            with suppress(ArgumentError):  # `host` has already added the flag.
                parser.add_argument(
                    "--overwrite",
                    action="store_true",
                    help="replace another target's result, or your own values, under the prefix",
                )
        parser.set_defaults(run=partial(_run_command, command, host))


def _run_command(command: Command, host: type[Host], args: Namespace) -> None:
    command.run(host(args, command), args)


def _create_settings(host: Host, keywords: dict[str, Any]) -> Settings:
    keywords["labels"] = host.label
    return Settings(**keywords)


def _add_quiet_option(parser: ArgumentParser) -> None:
    parser.add_argument("-q", "--quiet", action="store_true", help="print no summary")


def _add_classify_options(parser: ArgumentParser, *, label_required: bool) -> None:
    parser.add_argument(
        "--report",
        type=parse_path,
        metavar="FILE",
        help="also write an .html report of the run",
    )
    parser.add_argument(
        "--save",
        type=parse_path,
        metavar="RUN.gssl",
        help="also save the whole run, to query it later without fitting again",
    )
    parser.add_argument(
        "--precision",
        type=parse_fraction,
        metavar="P",
        help="write only the most confident predictions, of which this fraction is correct",
    )
    parser.add_argument(
        "--per-class", action="store_true", help="require --precision of every class"
    )
    _add_quiet_option(parser)
    options.add_classify_options(parser, label_required=label_required)


def _run_classify(host: Host, args: Namespace) -> None:
    start_time = perf_counter()
    if args.report:
        check_report_path(args.report, host.inputs)
    if args.save:
        check_run_path(args.save)
        check_output_path(
            args.save, [path for path in host.inputs if path.suffix.lower() != SUFFIX]
        )
    with host.open(_create_settings(host, options.read_classify_options(args))) as (
        graph,
        settings,
    ):
        result = graph if isinstance(graph, Result) else gssl.classify(graph, settings)
        columns = result.columns(args.prefix, args.top_k, args.precision, per_class=args.per_class)
        seconds = perf_counter() - start_time
        summary = summarize_result(result, seconds, args.precision, args.per_class)
        with (
            write_on_success(args.report, partial(gssl.report, result)),
            write_on_success(args.save, result.save),
        ):
            write_outcome = _write_columns(host, graph, columns, args)
    _print_outcome(args, write_outcome, summary, print_summary)


def _add_rank_options(parser: ArgumentParser, *, label_required: bool) -> None:
    _add_quiet_option(parser)
    options.add_run_options(parser, label_required, methods=(), omitted_flags=_CLASSIFICATION_FLAGS)
    options.add_write_options(parser)
    parser.set_defaults(method=options.RANK, top_k=None, report=None, save=None)


def _run_rank(host: Host, args: Namespace) -> None:
    start_time = perf_counter()
    with host.open(_create_settings(host, options.read_classify_options(args))) as (
        graph,
        settings,
    ):
        ranking = gssl.rank(graph, settings)
        summary = summarize_ranking(ranking, perf_counter() - start_time)
        write_outcome = _write_columns(host, graph, ranking.columns(args.prefix), args)
    _print_outcome(args, write_outcome, summary, print_ranking)


def _write_columns(host: Host, graph: object, columns: Columns, args: Namespace) -> str | Printout:
    if str(getattr(args, "output", None)) != "-":  # An empty table on stdout overwrites no data.
        columns.check_not_empty()
    return host.write(graph, replace(columns, overwrite=args.overwrite))


def _print_outcome(
    args: Namespace,
    write_outcome: str | Printout,
    summary: dict[str, Any],
    print_text_summary: Callable[[dict[str, Any], TextIO], None],
) -> None:
    erase_progress()
    if args.json:
        rows = {"rows": list(write_outcome.records)} if isinstance(write_outcome, Printout) else {}
        print(json.dumps(summary | rows))
        return
    if isinstance(write_outcome, Printout):
        write_outcome.print_table()
        sys.stdout.flush()
    if not args.quiet:
        stream = sys.stderr if isinstance(write_outcome, Printout) else sys.stdout
        print_text_summary(summary, stream)
        if isinstance(write_outcome, str):
            print(f"\n{write_outcome}")
        if args.report:
            print(f"Wrote the report to {args.report}", file=stream)
        if args.save:
            print(f"Saved the run to {args.save}", file=stream)


def _run_evaluate(host: Host, args: Namespace) -> None:
    keywords = options.read_run_options(args, compares_methods=True)
    evaluate_keywords = options.read_fold_options(args)
    if options.is_ranking(args):
        evaluate_keywords["method"] = options.RANK
    with host.open(_create_settings(host, keywords)) as (graph, settings):
        if isinstance(graph, Result):
            print_evaluation(gssl.evaluate(graph), args)
        else:
            print_evaluation(gssl.evaluate(graph, settings, **evaluate_keywords), args)


def _create_query_command(
    name: str,
    summary: str,
    query: queries.Query,
    flags: dict[str, Any],
    methods: tuple[str, ...] = (*METHODS,),
    **command_fields: Any,
) -> Command:
    """Create a command that classifies the graph and prints the output of `query`.

    `flags` maps each flag that is specific to the command to its `add_argument` keywords. It
    replaces a setting's flag of the same name.
    """

    def add_options(parser: ArgumentParser, *, label_required: bool) -> None:
        for flag, argument_options in flags.items():
            parser.add_argument(flag, **argument_options)
        parser.add_argument("--json", action="store_true", help="print the full output, as JSON")
        options.add_run_options(parser, label_required, methods=methods, omitted_flags=flags)

    def run_query(host: Host, args: Namespace) -> None:
        with host.open(_create_settings(host, options.read_run_options(args))) as (graph, settings):
            if "node" in args:  # Resolved before the run, so that an unknown id fails early.
                args.node = host.find_node(graph, args.node)
            solve: Callable[..., Any] = gssl.rank if options.is_ranking(args) else gssl.classify
            result = graph if isinstance(graph, Result) else solve(graph, settings)
            output = query(result, args)
        erase_progress()
        # `default=str` serializes node ids such as dates.
        print(json.dumps(output.json_value, default=str) if args.json else output.text)

    description = f"Classify {{graph}}, and {summary}."
    return Command(
        name,
        summary,
        description,
        add_options,
        run_query,
        asks=True,
        takes_runs=True,
        **command_fields,
    )


_COMMANDS = (
    Command(
        "classify",
        "label the nodes of {graph}",
        "Give every node of {graph} its class probabilities.",
        _add_classify_options,
        _run_classify,
        writes=True,
        takes_runs=True,
    ),
    Command(
        "rank",
        "rank the nodes of {graph} by similarity to known positives",
        "Score the nodes of {graph} from known positives alone. --label names a property that "
        "is set, and not false or 0, on the positives.",
        _add_rank_options,
        _run_rank,
        example=" -o ranking.csv",
        writes=True,
        ranks=True,
    ),
    Command(
        "evaluate",
        "estimate how accurate the labels will be",
        "Predict the audit labels of {graph}, or else hold out each known label in turn.",
        partial(options.add_evaluate_options, methods=_METHODS_AND_RANK),
        _run_evaluate,
        takes_runs=True,
        example=" --method auto pgp rendezvous",
    ),
    _create_query_command(
        "explain",
        "show which labels decide a node",
        queries.explain_node,
        {"--node": {"required": True, "metavar": "ID", "help": "the node to explain"}},
        _METHODS_AND_RANK,
        usage=" --node ID",
        example=" --node p17",
    ),
    _create_query_command(
        "suggest",
        "choose the nodes to label next",
        queries.list_suggestions,
        {
            "-n": {
                "type": parse_non_negative_integer,
                "default": 10,
                "help": "the number of nodes (default: 10)",
            }
        },
        example=" -n 20",
    ),
    _create_query_command(
        "sample-audit-nodes",
        "draw a random sample of nodes to label, as a CSV table",
        queries.list_audit_nodes,
        {
            "-n": {
                "type": parse_non_negative_integer,
                "default": 100,
                "help": "the number of nodes (default: 100)",
            },
            "--seed": {
                "dest": "sample_seed",
                "type": parse_non_negative_integer,
                "default": 0,
                "metavar": "SEED",
                "help": "the seed of the sample (default: 0)",
            },
        },
        example=" -n 200 > audit.csv",
    ),
    _create_query_command(
        "suspects",
        "list the known labels that the graph contradicts",
        queries.list_suspects,
        {},
    ),
)
