"""Parse the command line, run a command, and convert errors to one line and an exit code."""

import io
import os
import sys
import warnings
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
lazy from importlib.metadata import entry_points, version

lazy from gssl_graph.cli.flags import format_flag
lazy from gssl_graph.cli.progress import show_progress
lazy from gssl_graph.errors import GsslError, InputWarning
lazy from gssl_graph.utils.parameter_names import use_parameter_formatter

ENTRY_POINT_GROUP = "gssl_graph.commands"

# The shell's exit codes for SIGINT and SIGPIPE.
_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run `gssl` with `argv`, or with the process's arguments, and return the exit code."""
    try:
        return _run_command(argv)
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED


def _run_command(argv: Sequence[str] | None) -> int:
    # A node or class name can have characters that the terminal's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _build_parser()
    args = parser.parse_args(argv)
    if not hasattr(args, "run"):
        parser.print_help(sys.stderr)
        return 2
    try:
        with use_parameter_formatter(format_flag), _defer_warnings(), show_progress():
            exit_code: int | None = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout again at exit, which would raise a second BrokenPipeError.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_BROKEN_PIPE
    except (GsslError, OSError) as error:
        _print_diagnostic("error", error)
        return 1
    except MemoryError:
        _print_diagnostic("error", "out of memory. Free some memory, or use a machine with more.")
        return 1
    return exit_code or 0


def _print_diagnostic(severity: str, message: object) -> None:
    line = " ".join(str(message).splitlines())
    escaped_line = "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in line
    )
    print(f"gssl: {severity}: {escaped_line}", file=sys.stderr)


@contextmanager
def _defer_warnings() -> Iterator[None]:
    """Collect warnings and print them when the command ends, after its other output."""
    with warnings.catch_warnings(record=True) as recorded_warnings:
        warnings.simplefilter("always", InputWarning)
        yield
    for message in dict.fromkeys(str(warning.message) for warning in recorded_warnings):
        _print_diagnostic("note", message)


def _build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="gssl",
        description="Label a graph's nodes from a few known ones.",
        epilog="New here? Try: gssl demo",
    )
    parser.add_argument("--version", action="version", version=f"gssl {version('gssl-graph')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for entry_point in sorted(
        entry_points(group=ENTRY_POINT_GROUP), key=lambda entry_point: entry_point.name
    ):
        try:
            entry_point.load()(commands)
        except ImportError as error:  # One broken package must not disable the other commands.
            _print_diagnostic("warning", f"cannot load the command {entry_point.name}: {error}")
    return parser
