"""Temporary directories beside an output, which a later write deletes if their process was killed.

A writer holds a `flock` on its directory, which the kernel releases when the process exits.
"""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
lazy import fcntl

_NAME_PATTERN = f".gssl-{'[0-9a-f]' * 16}.tmp"
_HAS_FLOCK = sys.platform != "win32"


@contextmanager
def create_temporary_directory(parent: Path) -> Iterator[Path]:
    """Create a hidden directory in `parent` for this block, and delete abandoned ones."""
    if _HAS_FLOCK:
        for path in parent.glob(_NAME_PATTERN):
            _delete_abandoned_path(path)
    with ExitStack() as stack:
        while True:
            path = parent / f".gssl-{secrets.token_hex(8)}.tmp"
            path.mkdir()
            stack.callback(shutil.rmtree, path, ignore_errors=True)
            if _HAS_FLOCK:
                with suppress(OSError):  # Without locks, no other process can delete it either.
                    stack.enter_context(_lock_path(path, fcntl.LOCK_SH))
            if path.exists():  # Otherwise another process deleted it before it was locked.
                break
        yield path


def _delete_abandoned_path(path: Path) -> None:
    """Delete `path` unless another process holds its lock."""
    with suppress(OSError), _lock_path(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
        if path.is_file():  # Release 0.2.0 wrote to a temporary file.
            path.unlink()
        # If both exist, `replace_directory` was killed between its renames, and "old" is the only
        # copy of the previous output.
        elif not ((path / "old").exists() and (path / "new").exists()):
            shutil.rmtree(path)


@contextmanager
def _lock_path(path: Path, operation: int) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)
