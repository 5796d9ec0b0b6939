"""The progress bar that a long run shows on a terminal."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, RLock, Thread
from time import monotonic
from typing import Any

lazy from tqdm import tqdm

from gssl_graph.utils.progress import on_progress
from gssl_graph.utils.text import format_name

_INITIAL_DELAY_SECONDS = 1.0
_REDRAW_INTERVAL_SECONDS = 0.1
_BAR_FORMAT = "{percentage:3.0f}% |{bar:20}| {desc}"

_lock = RLock()
_latest_progress: tuple[str, float] | None = None
_bar: Any = None


@contextmanager
def show_progress() -> Iterator[None]:
    """Show a progress bar if stderr is a terminal and the block outlasts the initial delay."""
    if not sys.stderr.isatty():
        yield
        return
    finished = Event()
    Thread(target=_redraw_until_finished, args=[finished], daemon=True).start()
    try:
        with on_progress(_record_progress):
            yield
    finally:
        finished.set()
        erase_progress()


def erase_progress() -> None:
    """Clear the progress line, if there is one, before printing something else."""
    global _latest_progress, _bar
    with _lock:
        if _bar is not None:
            _bar.close()
        _latest_progress = _bar = None


def _record_progress(stage: str, fraction: float) -> None:
    global _latest_progress
    _latest_progress = stage, fraction


def _redraw_until_finished(finished: Event) -> None:
    """Runs on a separate thread, so that the elapsed time also advances during one long call."""
    global _bar
    start_time = monotonic()
    timeout = _INITIAL_DELAY_SECONDS
    while not finished.wait(timeout):
        timeout = _REDRAW_INTERVAL_SECONDS
        with _lock:
            if _latest_progress:
                stage, fraction = _latest_progress
                text = f"{format_name(stage)}, {monotonic() - start_time:.0f} s"
                if _bar is None:
                    _bar = _create_bar(text)
                _bar.n = min(fraction, 1)
                _bar.set_description_str(text)


def _create_bar(description: str) -> Any:
    tqdm.set_lock(_lock)  # tqdm's default lock initializes multiprocessing.
    # On a terminal that reports a size of 0, tqdm draws nothing without an explicit size.
    has_size = all(os.get_terminal_size(sys.stderr.fileno()))
    size_options: Any = {"dynamic_ncols": True} if has_size else {"ncols": 79, "nrows": 24}
    return tqdm(desc=description, total=1, leave=False, bar_format=_BAR_FORMAT, **size_options)
