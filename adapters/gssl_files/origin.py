"""The input files of a graph, and the options that they were read with."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from gssl_files.options import Options
from gssl_files.parsed_graph import ParsedGraph


@dataclass(frozen=True)
class GraphFile:
    """A file in a graph format, which can be rewritten with new node properties."""

    path: Path
    extension: str
    version: tuple[int, int]
    """The file's size and modification time when it was read."""

    @classmethod
    def from_path(cls, path: Path, extension: str) -> Self:
        return cls(path.absolute(), extension, _get_version(path))

    def has_changed(self) -> bool:
        return _get_version(self.path) != self.version


@dataclass(frozen=True)
class Origin:
    files: tuple[Path, ...] = ()
    graph_file: GraphFile | None = None
    options: Options = field(default_factory=Options)
    node_files: tuple[Path, ...] = ()
    """The files that contain only a node table."""
    id_names: tuple[str, ...] = ()
    """The names of the node tables' id columns."""
    has_untyped_table: bool = False
    """Whether any table is in a format that stores only text."""
    unjoined_graph: ParsedGraph | None = None
    """The graph in `graph_file`, without node tables. Any of its properties may be a join key."""
    id_types: tuple[str, ...] = ()
    """The node types with which the ids are prefixed, if ids are unique only within a type."""

    @property
    def saved(self) -> str:
        """Hashes of `files`, so a saved run can protect its inputs without storing their paths."""
        return " ".join(map(hash_path, self.files))


def hash_path(path: Path) -> str:
    return hashlib.sha256(bytes(path.resolve())).hexdigest()


def _get_version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def to_file_origin(origin: object) -> Origin:
    """Return `origin`, or an empty `Origin` if the graph was not read from files."""
    return origin if isinstance(origin, Origin) else Origin()
