"""A numba dispatcher for which a full disk or a damaged cache entry costs only a compilation."""

import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from numba import config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.sigutils import normalize_signature


class CachingDispatcher(CPUDispatcher):  # type: ignore[misc]
    """Like `numba.njit(cache=True, **options)`, but a cache failure is never raised."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions={"nopython": True, "boundscheck": None, **options})
        self._uncached_dispatcher: Any = None
        with global_compiler_lock:
            try:
                self.enable_caching()
            except RuntimeError:  # None of numba's cache directories is writable.
                with suppress(OSError, RuntimeError):
                    self._enable_caching_in(_create_private_directory())

    def compile(self, signature: Any) -> Any:
        """Load or compile the overload for `signature`, and return its entry point."""
        argument_types = tuple(normalize_signature(signature)[0])
        with global_compiler_lock:
            for _ in range(2):
                miss_count = self.stats.cache_misses[signature]
                try:
                    return super().compile(signature)
                except Exception:  # Unpickling a damaged file can raise any exception.
                    if argument_types in self.overloads:  # Only saving the code failed.
                        return self.overloads[argument_types].entry_point
                    if self.stats.cache_misses[signature] > miss_count:  # Compilation failed.
                        raise
                    self._delete_cache_index()
            return self._compile_without_cache(argument_types)

    def _enable_caching_in(self, directory: Path) -> None:
        """numba reads `config.CACHE_DIR` only in `enable_caching`, so it is restored at once."""
        previous_directory = config.CACHE_DIR
        config.CACHE_DIR = str(directory)
        try:
            self.enable_caching()
        finally:
            config.CACHE_DIR = previous_directory

    def _delete_cache_index(self) -> None:
        """Delete the function's index file, so that its entries are compiled and saved again."""
        if (directory := self.stats.cache_path) is None:
            return
        name = self.py_func.__qualname__.rpartition(".")[2]
        with suppress(OSError):
            for path in Path(directory).glob(f"*.{name}-*.nbi"):
                path.unlink()

    def _compile_without_cache(self, argument_types: tuple[Any, ...]) -> Any:
        """The fallback for a damaged cache entry that cannot be deleted."""
        if self._uncached_dispatcher is None:  # It owns the code, so it must stay referenced.
            self._uncached_dispatcher = CPUDispatcher(
                self.py_func, targetoptions=self.targetoptions
            )
        entry_point = self._uncached_dispatcher.compile(argument_types)
        self.add_overload(self._uncached_dispatcher.overloads[argument_types])
        return entry_point


def _create_private_directory() -> Path:
    """Cache entries are executable, so raise `PermissionError` if another user could write them."""
    if sys.platform == "win32":  # Its temporary directory belongs to one user.
        return Path(gettempdir(), "gssl-kernels")
    path = Path(gettempdir(), f"gssl-kernels-{os.getuid()}")
    path.mkdir(mode=0o700, exist_ok=True)
    status = path.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise PermissionError(f"{path} must be a directory with mode 700 that this user owns")
    return path
