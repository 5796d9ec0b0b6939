"""The cache for values that are derived from an immutable graph or run."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Protocol, Self, cast


class Cache:
    """Derived values by key. They live as long as their owner, and are not pickled with it."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[object, Any]] = {}

    def get_or_compute[T](
        self, key: Hashable, compute: Callable[[], T], version: object = None
    ) -> T:
        """The value under `key`. A call with another `version` replaces it."""
        entry = self._entries.get(key)
        if entry is None or entry[0] != version:
            entry = self._entries[key] = version, compute()
        return cast(T, entry[1])

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()


class CacheOwner(Protocol):
    @property
    def cache(self) -> Cache: ...


def cached[Function: Callable[..., Any]](function: Function) -> Function:
    """Store `function(owner, *arguments)` in `owner.cache`. The arguments must be hashable."""

    @wraps(function)
    def get_cached_value(owner: CacheOwner, *arguments: Hashable) -> Any:
        key = get_cached_value, *arguments
        return owner.cache.get_or_compute(key, lambda: function(owner, *arguments))

    return cast(Function, get_cached_value)
