"""Resolves input paths to uncompressed files: lists directories and extracts archives."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory, mkdtemp
from typing import IO, Any

import pyarrow as pa

from gssl_files.limits import check_growth, check_size
from gssl_graph import InputError


def _open_zstandard(file: IO[bytes], mode: str) -> Any:
    return (pa.CompressedInputStream if mode == "rb" else pa.CompressedOutputStream)(file, "zstd")


CODECS: dict[str, Callable[[IO[bytes], str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstandard,
}
_CORRUPTION_ERRORS = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_IGNORED_NAME = re.compile(r"[._]|~\$|(readme|licen[cs]e)(\.|$)|readme[-_]", re.IGNORECASE)
# Reading the data files of these table formats without their log would include deleted rows.
_TRANSACTION_LOG_PATTERNS = {
    "Delta Lake": r"_delta_log",
    "Iceberg": r"metadata/[^/]*\.metadata\.json(\.gz)?",
    "Hudi": r"\.hoodie",
    "Paimon": r"snapshot/snapshot-\d+",
    "Spark streaming": r"_spark_metadata",
    "Databricks": r"_(committed|started)_\d+",
    "Hive ACID": r"(delete_)?delta_\d+_\d+(_\d+)?/bucket_\d+[^/]*|_orc_acid_version",
    "DuckLake": r"ducklake-[\da-f-]{36}(-delete)?\.parquet",
}
_TRANSACTION_LOG_GLOBS = ("[._]*", "metadata/*", "snapshot/*")
_BLOCK_BYTES = 1 << 22


def _strip_codec_extension(path: PurePath) -> PurePath:
    """Return the file name of `path` without a compression extension such as `.gz`."""
    return PurePath(path.stem if path.suffix.lower() in CODECS else path.name)


def get_extension(path: PurePath) -> str:
    return _strip_codec_extension(path).suffix.lower()


@contextmanager
def prefix_errors(name: object) -> Iterator[None]:
    """Re-raise read errors as `InputError`, prefixed with `name` unless that is empty."""
    prefix = f"{name}: " if name else ""
    try:
        yield
    except _CORRUPTION_ERRORS as error:
        raise InputError(
            f"{prefix}the file is corrupt or truncated ({error}). Copy it again."
        ) from None
    except (InputError, OSError, pa.ArrowException) as error:
        raise InputError(f"{prefix}{getattr(error, 'strerror', None) or error}") from None


def list_files(path: Path, extensions: Collection[str]) -> list[Path]:
    """Return the file `path`, or the files under the directory `path` that have `extensions`."""
    with prefix_errors(path):
        path.stat()  # Raises `OSError` for a missing path.
        if path.is_file():
            return [path]
        if not path.is_dir():
            raise InputError(
                "expected a regular file or a directory; got a special file. Save its content "
                "as a regular file first."
            )
        entries = sorted(path.rglob("*"), key=_get_sort_key)
        _check_transaction_logs(entry.relative_to(path).as_posix() for entry in entries)
        root = path.resolve()
        # The log of a data or partition directory is in an ancestor directory.
        while re.fullmatch(r"data|bucket-\d+|.*=.*", root.name):
            root = root.parent
            logs = (log for pattern in _TRANSACTION_LOG_GLOBS for log in root.glob(pattern))
            _check_transaction_logs(log.relative_to(root).as_posix() for log in logs)
        files = filter(Path.is_file, entries)
        data_files = [file for file in files if _is_data_file(file.relative_to(path), extensions)]
        if not data_files:
            raise InputError("the directory contains no file in a supported format.")
        return data_files


def _check_transaction_logs(names: Iterable[str]) -> None:
    """Raise `InputError` if any of the relative paths in `names` belongs to a transaction log."""
    listing = "\n".join(names)
    for table_format, pattern in _TRANSACTION_LOG_PATTERNS.items():
        if re.search(f"(?m)(^|/)({pattern})(/|$)", listing):
            raise InputError(
                f"the path contains a {table_format} table, whose transaction log determines the "
                "valid files and rows. Load it with its own library, and pass the pandas table or "
                "save it as ordinary Parquet."
            )


@contextmanager
def unpack_files(
    path: Path, extensions: Collection[str], suffix: str = ""
) -> Iterator[dict[str, Path]]:
    """Yield the uncompressed files in `path`, keyed by their names for error messages.

    A non-empty `suffix` replaces their extensions.
    """
    with TemporaryDirectory(prefix="gssl-") as temporary_directory:
        with prefix_errors(path):
            is_zip = path.suffix.lower() == ".zip"
            files = _extract_zip(path, extensions, temporary_directory) if is_zip else {"": path}
            unpacked_files = {
                f"{path}{name}": _decompress_file(file, suffix, temporary_directory)
                for name, file in files.items()
            }
        yield unpacked_files


def _extract_zip(path: Path, extensions: Collection[str], directory: str) -> dict[str, Path]:
    with open_zip(path) as archive:
        names = sorted(archive.namelist(), key=_get_sort_key)
        _check_transaction_logs(names)
        names = [
            name
            for name in names
            if _is_data_file(PurePath(name), extensions) and not name.endswith("/")
        ]
        if not names:
            raise InputError("the archive contains no file in a supported format.")
        return {f"/{name}": Path(archive.extract(name, mkdtemp(dir=directory))) for name in names}


def _decompress_file(path: Path, suffix: str, directory: str) -> Path:
    """Return `path`, or a copy under `directory` if it is compressed or needs another `suffix`."""
    open_compressed = CODECS.get(path.suffix.lower())
    if not open_compressed and suffix in ("", get_extension(path)):
        check_size(path.stat().st_size)
        return path
    file_name = _strip_codec_extension(path).stem + (suffix or get_extension(path))
    copy_path = Path(mkdtemp(dir=directory), file_name)
    with path.open("rb") as input_file, copy_path.open("wb") as output_file:
        stream = open_compressed(input_file, "rb") if open_compressed else input_file
        while block := stream.read(_BLOCK_BYTES):
            output_file.write(block)
            check_growth(input_file.tell(), output_file.tell())
    return copy_path


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open `path` and check its members' declared sizes, which `zipfile` never reads beyond."""
    with zipfile.ZipFile(path) as archive:
        check_growth(path.stat().st_size, sum(member.file_size for member in archive.infolist()))
        try:
            yield archive
        except (RuntimeError, NotImplementedError) as error:  # Encrypted, or an unsupported codec.
            raise InputError(
                f"the archive cannot be extracted ({error}). Extract it with another tool first."
            ) from None


def _get_sort_key(name: str | PurePath) -> tuple[PurePath, str, bool, str]:
    """Order by name, with `roles_header.csv` immediately before `roles.csv`."""
    path = PurePath(name)
    return path.parent, get_base_name(path), "header" not in path.name.lower(), path.name


def get_base_name(path: PurePath) -> str:
    """Return the file's lowercase name without its extensions and the word `header`."""
    return re.sub(r"[-_.]?headers?[-_.]?", "", _strip_codec_extension(path).stem.lower())


def _is_data_file(path: PurePath, extensions: Collection[str]) -> bool:
    """False for hidden files, READMEs, licenses, and metadata files of Spark, macOS and Office."""
    return get_extension(path) in extensions and not any(map(_IGNORED_NAME.match, path.parts))
