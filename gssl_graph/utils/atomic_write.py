"""Atomic replacement of files and directories, and validation of output paths."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from gssl_graph.errors import InputError
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.temporary import create_temporary_directory


def check_output_path(
    path: Path, input_paths: Iterable[Path] = (), is_overridable: bool = False
) -> None:
    """Raise `InputError` if `path` is one of `input_paths`, or cannot be written as a file.

    If `is_overridable` is set, the message suggests the parameters that allow writing to an input.
    """
    if path.exists() and any(other.exists() and path.samefile(other) for other in input_paths):
        advice = "Write to another file"
        if is_overridable:
            advice += (
                f", pass {format_parameter('in_place', True)} to add the result to it, or pass "
                f"{format_parameter('overwrite', True)} to also replace your own values under the "
                "prefix"
            )
        raise InputError(f"output path {path} is an input of this run. {advice}.")
    if path.exists() and not path.is_file():
        raise InputError(f"output path {path} exists and is not a file; expected a regular file.")
    _check_parent_directory(path)


def check_output_directory(path: Path, result_glob: str, input_paths: Iterable[Path] = ()) -> None:
    """Raise `InputError` if replacing `path` would delete an input or a non-`result_glob` file."""
    if path.is_file():
        raise InputError(
            f"output path {path} has no extension, so it must be a directory; found a file."
        )
    if path.exists() and not all(entry.match(result_glob) for entry in path.iterdir()):
        raise InputError(
            f"output directory {path} holds other files than an earlier result's ({result_glob}). "
            "Choose a new directory."
        )
    resolved_inputs = (input_path.resolve() for input_path in input_paths)
    if any(path.resolve() in (resolved, resolved.parent) for resolved in resolved_inputs):
        raise InputError(
            f"output directory {path} contains an input of this run. Choose a new directory."
        )
    _check_parent_directory(path)


def _check_parent_directory(path: Path) -> None:
    directory = path.resolve().parent
    if not directory.is_dir():
        raise InputError(
            f"cannot write {path}: there is no directory {path.parent}. Create it, or choose "
            "another output path."
        )
    if not all(os.access(entry, os.W_OK) for entry in (directory, path) if entry.exists()):
        raise InputError(f"there is no permission to write {path}. Choose another output path.")


@contextmanager
def replace_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file, which replaces `path` if the block raises no exception."""
    resolved_path = path.resolve()
    try:
        with create_temporary_directory(resolved_path.parent) as temporary_directory:
            temporary_path = temporary_directory / "new"
            with temporary_path.open("xb") as file:
                if resolved_path.exists():
                    shutil.copymode(resolved_path, temporary_path)
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(resolved_path)
    except OSError as error:
        raise _build_write_error(path, error) from None


@contextmanager
def replace_directory(path: Path) -> Iterator[Path]:
    """Yield a temporary directory, which replaces `path` if the block raises no exception."""
    resolved_path = path.resolve()
    try:
        with create_temporary_directory(resolved_path.parent) as temporary_directory:
            temporary_path = temporary_directory / "new"
            temporary_path.mkdir()
            yield temporary_path
            if resolved_path.exists():
                shutil.copymode(resolved_path, temporary_path)
                resolved_path.rename(temporary_directory / "old")
            temporary_path.rename(resolved_path)
    except OSError as error:
        raise _build_write_error(path, error) from None


def _build_write_error(path: Path, error: OSError) -> InputError:
    return InputError(f"cannot write {path}: {error.strerror or error}.")
