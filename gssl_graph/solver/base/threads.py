"""The thread pool that runs the compiled kernels.

numba's own threading layers are unsafe either under fork or under concurrent calls. These threads
exist only within a `use_thread_pool` block, so a forked process never inherits any.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from math import ceil
from threading import Lock
from typing import Any

lazy from threadpoolctl import ThreadpoolController

from gssl_graph.errors import InputError

_BLOCK_ENTRIES = 65_536

_requested_thread_count: int | None = None
_blas_lock = Lock()
_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("thread_pool", default=None)


def set_threads(count: int | None) -> None:
    """Use at most `count` threads, including in the libraries that a run calls.

    The results do not depend on `count`.

    None restores the default: the variable `GSSL_THREADS`, or else `os.process_cpu_count()`, but no
    more than `OMP_NUM_THREADS`. A library's own lower limit is never raised.
    """
    if count is not None and not (isinstance(count, int) and count >= 1):
        raise InputError(f"the thread count is {count!r}; expected a positive integer or None.")
    global _requested_thread_count
    _requested_thread_count = count


def thread_count() -> int:
    """The maximum number of threads that a run uses; see `set_threads`."""
    if _requested_thread_count:
        return _requested_thread_count
    if variable := os.environ.get("GSSL_THREADS"):
        if not variable.isdecimal() or int(variable) < 1:
            raise InputError(f"GSSL_THREADS is {variable!r}; expected a positive integer.")
        return int(variable)
    cpu_count = os.process_cpu_count() or 1
    # The variable holds one count per nesting level.
    openmp_limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpu_count, int(openmp_limit) or cpu_count) if openmp_limit.isdecimal() else cpu_count


@contextmanager
def use_thread_pool() -> Iterator[None]:
    """Within this block, `parallel_map` uses threads and BLAS is limited to one thread."""
    if _pool.get():
        yield
        return
    worker_count = thread_count() - 1  # The calling thread also runs tasks.
    # The matrices are small, so BLAS threads would only busy-wait and compete for the cores.
    with (
        ThreadPoolExecutor(max(worker_count, 1), "gssl") as pool,
        _limit_blas_threads(_get_blas_controller(), 1),
    ):
        token = _pool.set((pool, worker_count))
        try:
            yield
        finally:
            _pool.reset(token)


@contextmanager
def _limit_blas_threads(blas: Any, count: int) -> Iterator[None]:
    """Lower the process-wide BLAS limit to `count`, unless another block has lowered it.

    One thread must both set and restore it: threadpoolctl ignores a second thread's changes.
    """
    with ExitStack() as stack:
        if _blas_lock.acquire(blocking=False):
            stack.callback(_blas_lock.release)
            stack.enter_context(blas.limit(limits=_get_lowest_limit(blas, count)))
        yield


def _get_lowest_limit(controller: Any, count: int) -> int:
    """`count`, or the limit of one of the controller's libraries if that is lower."""
    return min([count, *(library["num_threads"] or count for library in controller.info())])


@cache
def _get_blas_controller() -> Any:
    return ThreadpoolController().select(user_api="blas")


def call_with_openmp[T](function: Callable[..., T], *arguments: object, **keywords: object) -> T:
    """Call a `function` that uses OpenMP, within the thread limit and in a fork-safe way.

    GNU OpenMP creates a pool per calling thread, and a forked child deadlocks on an inherited pool.
    So the call runs in a new thread, whose pool is destroyed when it exits.
    """

    controller = ThreadpoolController()
    blas, openmp = (controller.select(user_api=api) for api in ("blas", "openmp"))
    openmp_limit = _get_lowest_limit(openmp, thread_count())  # This limit is per thread.

    def call_with_limit() -> T:
        with openmp.limit(limits=openmp_limit):
            return function(*arguments, **keywords)

    with _limit_blas_threads(blas, thread_count()), ThreadPoolExecutor(1, "gssl") as pool:
        return pool.submit(call_with_limit).result()


def parallel_map[T](task: Callable[[int], T], task_count: int) -> list[T]:
    """`[task(0), ..., task(task_count - 1)]`, computed on the active thread pool."""
    active_pool = _pool.get()
    if active_pool is None or task_count == 1:
        return [task(index) for index in range(task_count)]
    pool, worker_count = active_pool
    results: dict[int, T] = {}
    pending_indices = iter(range(task_count))

    def process_tasks() -> None:
        for index in pending_indices:
            results[index] = task(index)

    futures = [pool.submit(process_tasks) for _ in range(min(worker_count, task_count - 1))]
    try:
        process_tasks()
    finally:
        for _ in pending_indices:  # After Ctrl-C, discard the tasks that have not started.
            pass
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return [results[index] for index in range(task_count)]


def map_row_blocks[T](function: Callable[[slice], T], row_count: int, width: int) -> list[T]:
    """Call `function` on slices of `row_count` rows that fit in the CPU cache, in parallel."""
    block_rows = max(1, _BLOCK_ENTRIES // width)
    return parallel_map(
        lambda k: function(slice(k * block_rows, (k + 1) * block_rows)),
        ceil(row_count / block_rows),
    )
