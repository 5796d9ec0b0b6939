"""`gssl update`: add labels to a saved run, from a table of answers or from `--relabel`."""

import json
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import gssl_graph as gssl
from gssl_graph.cli.argument_types import parse_path
from gssl_graph.cli.flags import add_setting_flags
from gssl_graph.cli.progress import erase_progress
from gssl_graph.cli.queries import ANSWER_COLUMN
from gssl_graph.cli.saved_runs import edit_saved_run, read_update_options, write_on_success
from gssl_graph.cli.summary import print_summary, summarize_result
from gssl_graph.cli.value_matching import (
    Answer,
    add_relabel_option,
    parse_answers,
    parse_relabeling,
)
from gssl_graph.errors import InputError
from gssl_graph.result import Result
from gssl_graph.settings import list_setting_specs
lazy from gssl_graph.persistence.saved_runs import check_run_path

type AnswerReader = Callable[[Namespace], Sequence[Answer]]


def add_update_command(subparsers: Any, read_answers: AnswerReader) -> ArgumentParser:
    """Add `update`, and return its parser, to which the caller adds the flags of `read_answers`.

    `read_answers(args)` reads the column `args.label` of the table `args.answers`.
    """
    summary = "add labels or an audit to a saved run"
    parser: ArgumentParser = subparsers.add_parser("update", help=summary, description=summary)
    add_flag = parser.add_argument
    add_flag("path", type=parse_path, metavar="RUN.gssl", help="from classify --save")
    add_flag(
        "answers",
        type=parse_path,
        nargs="?",
        metavar="ANSWERS",
        help="a table of node ids and classes, such as the completed output of sample-audit-nodes",
    )
    add_flag(
        "--audit",
        action=BooleanOptionalAction,
        help="mark these labels as an audit, or clear their marks; --no-audit alone clears all",
    )
    add_flag(
        "--label",
        default=ANSWER_COLUMN,
        metavar="NAME",
        help=f"the column of ANSWERS with the classes (default: {ANSWER_COLUMN})",
    )
    add_flag("--label-separator", metavar="TEXT", help="the separator of a node's classes")
    add_relabel_option(parser)
    specs = (spec for spec in list_setting_specs() if spec.name in ("exact_classes", "missing"))
    add_setting_flags(parser, specs)
    add_flag("--save", type=parse_path, metavar="RUN.gssl", help="save to this file instead")
    add_flag("--json", action="store_true", help="print the summary as JSON")
    add_flag("-q", "--quiet", action="store_true", help="print no summary")
    parser.set_defaults(run=partial(_run_update, read_answers))
    return parser


def _run_update(read_answers: AnswerReader, args: Namespace) -> None:
    if not (args.answers or args.relabel or args.audit is False):
        raise InputError("update requires a table of answers, --relabel or --no-audit; got none.")
    if args.save:
        check_run_path(args.save)
    answers = read_answers(args) if args.answers else []
    if args.answers:
        _check_answers(answers, args)

    def apply_answers(result: Result) -> Result:
        labels = _collect_labels(result, answers, args) if answers or args.relabel else None
        return gssl.update(result, labels, audit=args.audit, **read_update_options(args))

    with (
        edit_saved_run(args.path, apply_answers, in_place=not args.save) as result,
        write_on_success(args.save, result.save),
    ):
        summary = summarize_result(result)
    erase_progress()
    if args.json:
        print(json.dumps(summary))
    elif not args.quiet:
        print_summary(summary)
        print(f"\nSaved the run to {args.save or args.path}")


def _check_answers(answers: Sequence[Answer], args: Namespace) -> None:
    if not any(classes for _, classes in answers):
        raise InputError(f"{args.answers} has no class in its column {args.label!r}. Fill it in.")
    if not args.audit:
        return
    # Any prefix of the sample is a random sample. Without the nodes that were hard to label, it is
    # not, and the estimate would be too high.
    for (node_id, classes), (_, next_classes) in pairwise(answers):
        if next_classes and not classes:
            raise InputError(
                f"--audit requires a class in every row of {args.answers} up to the last answer, "
                f"because skipping nodes biases the sample; node {node_id!r} has none. Label it."
            )


def _collect_labels(
    result: Result, answers: Sequence[Answer], args: Namespace
) -> dict[Hashable, Any]:
    separator = args.label_separator
    if separator is not None and not result.multi_label:
        raise InputError(f"--label-separator requires a multi-label run; got {args.path}. Omit it.")
    labels = parse_answers(result, answers, separator)
    return labels | parse_relabeling(result, args.relabel or (), separator)
