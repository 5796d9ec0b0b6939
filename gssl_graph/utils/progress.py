"""Reports a run's progress to a listener, which can cancel the run by raising."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

ProgressListener = Callable[[str, float], None]


@dataclass
class _ProgressState:
    listener: ProgressListener
    stage: str = "solving"
    completed_fraction: float = 0.0
    range_start: float = 0.0
    range_length: float = 1.0


_state: ContextVar[_ProgressState | None] = ContextVar("progress", default=None)


@contextmanager
def on_progress(listener: ProgressListener) -> Iterator[None]:
    """Within this block, runs call `listener(stage, completed_fraction)` periodically.

    An exception from `listener` cancels the run.
    """
    token = _state.set(_ProgressState(listener))
    try:
        yield
    finally:
        _state.reset(token)


@contextmanager
def use_progress_range(start: float, end: float) -> Iterator[None]:
    """Within this block, map progress from 0 to 1 onto `start` to `end` of the enclosing range."""
    if (state := _state.get()) is None:
        yield
        return
    outer_start, outer_length = state.range_start, state.range_length
    state.range_start = outer_start + start * outer_length
    state.range_length = (end - start) * outer_length
    try:
        yield
    finally:
        state.range_start, state.range_length = outer_start, outer_length


def report_progress(stage: str, fraction: float) -> None:
    if state := _state.get():
        state.stage = stage
        state.completed_fraction = state.range_start + fraction * state.range_length
        poll_progress()


def poll_progress() -> None:
    """Repeat the last report, so that the listener can cancel during a long stage."""
    if state := _state.get():
        state.listener(state.stage, state.completed_fraction)
