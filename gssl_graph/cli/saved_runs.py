"""A saved run as the input of a command, and the files that accompany a command's main output."""

import shutil
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import gssl_graph as gssl
from gssl_graph.cli.argument_types import parse_path
from gssl_graph.cli.flags import format_flag
from gssl_graph.cli.progress import erase_progress
from gssl_graph.cli.value_matching import parse_relabeling
from gssl_graph.errors import InputError
from gssl_graph.result import Result
from gssl_graph.utils.atomic_write import check_output_path, replace_file
from gssl_graph.utils.temporary import create_temporary_directory
lazy from gssl_graph.plots.html_report import check_report_path

# The `dest` of each argument that does not require reading the graph or fitting again.
_SAVED_RUN_ARGUMENTS = {
    *("graph", "output", "report", "save", "precision", "per_class", "prefix", "top_k", "quiet"),
    *("json", "node", "n", "sample_seed", "relabel", "label_separator", "in_place", "overwrite"),
}
_RELABEL_ARGUMENTS = {"exact_classes", "missing"}


def check_flags_for_saved_run(parser: ArgumentParser, args: Namespace) -> None:
    """Raise `InputError` if a flag in `args` would require reading the graph or fitting again.

    The `dest` of the positional argument that holds the saved run must be `graph`.
    """
    allowed_names = _SAVED_RUN_ARGUMENTS | (_RELABEL_ARGUMENTS if args.relabel else set())
    invalid_flags = [
        format_flag(name, value if isinstance(value, bool) else ...)
        for name, value in vars(args).items()
        if name not in allowed_names and value is not parser.get_default(name)
    ]
    if invalid_flags:
        raise InputError(
            f"{', '.join(invalid_flags)} cannot go with a saved run, which stores its graph and "
            "settings. Omit the flag, or pass the graph in place of the run."
        )


def open_saved_run(path: Path, args: Namespace) -> AbstractContextManager[Result]:
    """Load the run and apply `--relabel`. The new labels are saved if the block raises nothing."""

    def apply_relabeling(result: Result) -> Result:
        if args.label_separator is not None and not (args.relabel and result.multi_label):
            raise InputError(
                "with a saved run, --label-separator requires --relabel and a multi-label run; "
                f"got {format_flag('label_separator', args.label_separator)} without both. Omit it."
            )
        if not args.relabel:
            return result
        labels = parse_relabeling(result, args.relabel, args.label_separator)
        return gssl.update(result, labels, **read_update_options(args))

    return edit_saved_run(path, apply_relabeling, in_place=not getattr(args, "save", None))


def read_update_options(args: Namespace) -> dict[str, Any]:
    """The keywords of `update` that determine how it reads the classes."""
    return {name: getattr(args, name) for name in _RELABEL_ARGUMENTS if getattr(args, name)}


@contextmanager
def edit_saved_run(
    path: Path, edit_run: Callable[[Result], Result], in_place: bool
) -> Iterator[Result]:
    """Yield `edit_run` of the run. With `in_place`, a new run is saved if the block succeeds."""
    initial_version = _get_file_version(path)
    loaded_result = gssl.load(path)
    result = edit_run(loaded_result)
    if result is loaded_result or not in_place:
        yield result
        return
    check_output_path(path)
    with write_on_success(path, result.save):
        yield result
        if _get_file_version(path) != initial_version:
            raise InputError(
                f"{path} was modified while this command ran, so the labels were not saved. "
                "Run the command again."
            )


def _get_file_version(path: Path) -> tuple[int, int] | None:
    """The inode and the modification time of `path`; None if it does not exist."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


@contextmanager
def write_on_success(path: Path | None, write_file: Callable[[Path], None]) -> Iterator[None]:
    """Write a temporary file before the block, and move it to `path` if the block succeeds."""
    if path is None:
        yield
        return
    with replace_file(path) as output_file:
        with create_temporary_directory(path.resolve().parent) as temporary_directory:
            temporary_path = temporary_directory / path.name
            write_file(temporary_path)
            with temporary_path.open("rb") as temporary_file:
                shutil.copyfileobj(temporary_file, output_file)
        output_file.flush()
        yield


def add_report_command(subparsers: Any) -> None:
    summary = "write an HTML report of a saved run"
    parser = subparsers.add_parser("report", help=summary, description=summary)
    parser.add_argument("path", type=parse_path, metavar="RUN.gssl", help="from classify --save")
    parser.add_argument(
        "-o", "--output", type=parse_path, required=True, metavar="PAGE", help="an .html file"
    )
    parser.set_defaults(run=_run_report)


def _run_report(args: Namespace) -> None:
    check_report_path(args.output, [args.path])
    gssl.report(gssl.load(args.path), args.output)
    erase_progress()
    print(f"Wrote the report to {args.output}")
