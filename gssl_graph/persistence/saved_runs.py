"""Saves a run to a `.gssl` file, and loads it."""

import zlib
from os import PathLike
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from gssl_graph.errors import InputError
from gssl_graph.fitted_run import FittedRun
from gssl_graph.persistence.archive import read_content, read_manifest, write_archive
from gssl_graph.persistence.migrations import migrate_content
from gssl_graph.persistence.schema import (
    FORMAT_VERSION,
    UnknownSettingError,
    decode_run,
    encode_run,
)
from gssl_graph.utils.atomic_write import check_output_path, replace_file
from gssl_graph.utils.memory import get_available_memory

SUFFIX = ".gssl"
_FORMAT_NAME = "gssl-graph run"
_DAMAGED_FILE_ERRORS = (
    ArithmeticError,
    AttributeError,
    BadZipFile,
    EOFError,
    LookupError,
    MemoryError,
    RuntimeError,
    TypeError,
    ValueError,
    zlib.error,
)


class _UnsupportedFileError(Exception):
    """The file cannot be loaded here, although it may be intact."""


def check_run_path(path: Path) -> None:
    check_output_path(path)
    if path.suffix.lower() != SUFFIX:
        raise InputError(
            f"a saved run's name ends in {SUFFIX}; got the path {path}. For a table, use write."
        )


def save_run(run: FittedRun, path: str | PathLike[str]) -> None:
    path = Path(path).expanduser()
    check_run_path(path)
    content = encode_run(run)
    with replace_file(path) as file:
        write_archive(file, {"format": _FORMAT_NAME, "version": FORMAT_VERSION}, content)


def load_run(path: str | PathLike[str]) -> FittedRun:
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"path must be a saved run, but there is no file {path}.")
    try:
        with ZipFile(path) as archive:
            return _read_run(archive)
    except _UnsupportedFileError as error:
        raise InputError(f"{path} {error}") from None
    except UnknownSettingError as error:
        raise InputError(
            f"{path} was saved by a newer gssl-graph, with the unknown setting {error!s:.40}. "
            "Upgrade gssl-graph."
        ) from None
    except _DAMAGED_FILE_ERRORS as error:
        raise InputError(f"{path} is no saved run, or is damaged ({error!s:.200}).") from None


def _read_run(archive: ZipFile) -> FittedRun:
    byte_count = sum(entry.file_size for entry in archive.filelist)
    if byte_count > (available_bytes := get_available_memory()):
        raise _UnsupportedFileError(
            f"unpacks to {byte_count / 2**30:,.1f} GiB, but only "
            f"{available_bytes / 2**30:,.1f} GiB of memory is available."
        )
    manifest = read_manifest(archive)
    if manifest["format"] != _FORMAT_NAME:
        raise ValueError(f"expected the format {_FORMAT_NAME!r}; got {manifest['format']!r}")
    if (version := manifest["version"]) > FORMAT_VERSION:
        raise _UnsupportedFileError(
            f"was saved by a newer gssl-graph, in format {version}; this release reads formats 1 "
            f"to {FORMAT_VERSION}. Upgrade gssl-graph."
        )
    return decode_run(migrate_content(read_content(archive, manifest), version))
