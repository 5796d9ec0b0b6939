"""A worker's LRU cache of fitted runs, which `fromJob` and watches reuse."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gssl_graph import Ranking, Result, explain, suggest, suspects
from gssl_neo4j.jobs.configuration import DEFAULT_SUGGESTION_COUNT
from gssl_neo4j.jobs.object_size import estimate_size_bytes
from gssl_neo4j.limits import Limits

_MAX_CACHED_RUNS = 100
_WARMUP_GROWTH_FACTOR = 3  # The warm-up tasks multiply a run's memory by about this.


@dataclass(eq=False)
class CachedRun:
    result: Result | Ranking
    settings: dict[str, Any]
    limits: Limits
    read_timestamp: float
    completed_warmup_count: int = 0
    """How many of the tasks from `list_warmup_tasks` have run."""
    _suggestions: list[Hashable] = field(default_factory=list)
    _max_requested_count: int = 0

    @property
    def age_seconds(self) -> float:
        """The time since the graph was read."""
        return time.time() - self.read_timestamp

    def suggest_nodes(self, count: int) -> list[Hashable]:
        """Return `suggest(result, count)`, as a prefix of a longer cached list if there is one.

        The selection is greedy, so a shorter list is always a prefix of a longer one.
        """
        assert isinstance(self.result, Result)
        if count > self._max_requested_count:
            self._suggestions = suggest(self.result, count)
            self._max_requested_count = count
        return self._suggestions[:count]

    def list_warmup_tasks(self) -> list[Callable[[], object]]:
        """Return the `explain`, `suggest` and `suspects` calls that fill the result's caches."""
        result = self.result
        if isinstance(result, Ranking):
            return [lambda: [explain(result, node) for node in islice(result, 1)]]
        is_predicted = ~np.isnan(result.confidence)
        is_predicted[result.problem.known_labels.nodes] = False
        return [
            lambda: explain(result, result.nodes[int(is_predicted.argmax())]),
            lambda: self.suggest_nodes(DEFAULT_SUGGESTION_COUNT),
            lambda: suspects(result),
        ]


class _CacheEntry(NamedTuple):
    run: CachedRun
    size_bytes: int


class RunCache:
    """Runs by id, within `max_megabytes`. `on_change` is called when the set of ids changes."""

    def __init__(self, max_megabytes: float, on_change: Callable[[], None]) -> None:
        self._max_bytes = max_megabytes * 2**20
        self._on_change = on_change
        self._entries: dict[str, _CacheEntry] = {}  # Least recently used first.

    @property
    def run_ids(self) -> list[str]:
        return list(self._entries)

    def get_run(self, run_id: str, settings: dict[str, Any], limits: Limits) -> CachedRun | None:
        """Return the run if it is cached and was fitted with these `settings` and `limits`."""
        entry = self._entries.get(run_id)
        if entry is None or (entry.run.settings, entry.run.limits) != (settings, limits):
            return None
        self._entries[run_id] = self._entries.pop(run_id)
        return entry.run

    def put_run(self, run_id: str, run: CachedRun, replaced_id: str | None = None) -> None:
        """Insert `run`, or update its size if it has grown, and remove `replaced_id`.

        A run that alone exceeds the memory limit is not cached, and evicts no other run.
        """
        previous_ids = set(self._entries)
        entries = {
            key: entry for key, entry in self._entries.items() if key not in (run_id, replaced_id)
        }
        if (size_bytes := estimate_size_bytes(run)) <= self._max_bytes:
            entries[run_id] = _CacheEntry(run, size_bytes)
        while (
            len(entries) > _MAX_CACHED_RUNS
            or sum(entry.size_bytes for entry in entries.values()) > self._max_bytes
        ):
            del entries[next(iter(entries))]
        self._entries = entries
        if set(entries) != previous_ids:
            self._on_change()

    def find_warmup_candidate(self) -> tuple[str, CachedRun] | None:
        """Return the most recently used run if it has warm-up tasks left and memory for them."""
        if not self._entries:
            return None
        run_id, (run, size_bytes) = next(reversed(self._entries.items()))
        if _WARMUP_GROWTH_FACTOR * size_bytes > self._max_bytes:
            return None
        return (run_id, run) if run.completed_warmup_count < len(run.list_warmup_tasks()) else None
