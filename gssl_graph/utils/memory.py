"""Measures the available memory, and rejects a run that would exceed it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

lazy import psutil

from gssl_graph.errors import InputError
from gssl_graph.utils.parameter_names import format_parameter

_MAX_UNCHECKED_BYTES = 2**28
"""An allocation of at most this size is not checked."""
_PROC_CGROUP_PATH = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


class _CgroupLayout(NamedTuple):
    directory: str
    limit_file: str
    usage_file: str
    reclaimable_key: str
    """The key in `memory.stat` of the page cache that the kernel can reclaim."""


# By controller name, which is empty in cgroup v2.
_CGROUP_LAYOUTS = {
    "": _CgroupLayout("", "memory.max", "memory.current", "inactive_file"),
    "memory": _CgroupLayout(
        "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"
    ),
}


def check_memory(byte_count: float, node_count: int, class_count: int) -> None:
    """Raise `InputError` if a run on this many nodes and classes cannot allocate `byte_count`."""
    if byte_count > _MAX_UNCHECKED_BYTES and byte_count > (
        available_bytes := get_available_memory()
    ):
        raise InputError(
            f"{node_count:,} nodes in {class_count:,} classes need {byte_count / 2**30:,.1f} GiB, "
            f"and {available_bytes / 2**30:,.1f} GiB are free. Check that the labels are classes "
            f"and not ids, merge the rare classes, or use fewer {format_parameter('features')}."
        )


def get_total_memory() -> int:
    """The physical memory in bytes, or the cgroup limit if that is lower."""
    limits = (limit for limit, _ in _read_cgroup_limits())
    return min([int(psutil.virtual_memory().total), *limits])


def get_available_memory() -> int:
    """The number of bytes that this process can still allocate."""
    remaining = (limit - usage for limit, usage in _read_cgroup_limits())
    return min([int(psutil.virtual_memory().available), *remaining])


def _read_cgroup_limits() -> Iterator[tuple[int, int]]:
    """Yield the limit and the usage in bytes of this process's cgroup and its ancestors."""
    if not _PROC_CGROUP_PATH.exists():
        return
    for line in _PROC_CGROUP_PATH.read_text().splitlines():
        _, controller, cgroup_path = line.split(":", 2)
        if (layout := _CGROUP_LAYOUTS.get(controller)) is None:
            continue
        for cgroup in (Path(cgroup_path), *Path(cgroup_path).parents):
            directory = _CGROUP_ROOT / layout.directory / cgroup.relative_to("/")
            with suppress(OSError, ValueError):  # The cgroup is not mounted, or its limit is "max".
                stats = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
                usage = int((directory / layout.usage_file).read_text())
                reclaimable = int(stats.get(layout.reclaimable_key, 0))
                yield int((directory / layout.limit_file).read_text()), usage - reclaimable
