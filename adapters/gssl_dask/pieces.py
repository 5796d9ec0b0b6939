"""`gssl.Pieces` as Dask tasks. Dask recomputes the partitions of a lost worker."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from time import sleep
from typing import Any
from warnings import catch_warnings, filterwarnings

import dask
import dask.dataframe
import pandas
from distributed import KilledWorker, wait
from distributed.system import MEMORY_LIMIT

from gssl_graph import GsslError, InputError

_FAN_IN = 4
_MAX_ATTEMPTS = 8
_RETRY_DELAY_SECONDS = 0.1
_POLL_TIMEOUT_SECONDS = 1
_WORKER_TIMEOUT_SECONDS = 30


class DaskPieces:
    def __init__(self, client: Any, pieces: Sequence[Any]) -> None:
        """Each of `pieces` is a `Delayed`, or a `Future` if it is persisted on a worker."""
        self._client = client
        self._pieces = pieces

    def capacity(self) -> tuple[int, int]:
        with self._translate_errors():
            while not (
                workers := self._client.run(_get_worker_capacity, on_error="ignore").values()
            ):
                self._wait_for_worker()
        return sum(threads for threads, _ in workers), min(memory for _, memory in workers)

    def map(self, function: Callable[..., Any], *shared: Any) -> DaskPieces:
        shared_tasks = list(map(_wrap_as_task, shared))
        calls = (
            dask.delayed(partial(_call_with_partition_index, k, function))
            for k in range(len(self._pieces))
        )
        pairs = zip(calls, self._pieces, strict=True)
        return DaskPieces(self._client, [call(piece, *shared_tasks) for call, piece in pairs])

    def fold(self, combine: Callable[[Sequence[Any]], Any]) -> Any:
        tasks = self._pieces
        call = dask.delayed(combine)
        while len(tasks) > 1:
            tasks = [call(tasks[k : k + _FAN_IN]) for k in range(0, len(tasks), _FAN_IN)]
        with self._translate_errors():
            return self._compute_tasks(tasks)[0].result()

    def regroup(self, count: int, types: dict[str, str]) -> DaskPieces:
        meta = pandas.DataFrame({name: pandas.Series(dtype=dtype) for name, dtype in types.items()})
        frames = [dask.delayed(pandas.DataFrame)(piece, copy=False) for piece in self._pieces]
        table = dask.dataframe.from_delayed(frames, meta, verify_meta=False)
        # Dask selects its distributed shuffle only under a current client.
        with self._client.as_current():
            divisions = [*range(count), count]
            partitions = table.set_index(
                "part", divisions=divisions, shuffle_method="p2p"
            ).to_delayed()
        return DaskPieces(self._client, partitions)

    def keep(self, function: Callable[..., Any], each: Sequence[Sequence[Any]]) -> DaskPieces:
        call = dask.delayed(function)
        pairs = zip(self._pieces, each, strict=True)
        tasks = [call(piece, *map(_wrap_as_task, arguments)) for piece, arguments in pairs]
        with self._translate_errors():
            return DaskPieces(self._client, self._compute_tasks(tasks))

    def ask(
        self, function: Callable[..., Any], *shared: Any, arrival: Callable[[Any], Any]
    ) -> list[Any]:
        with self._translate_errors():
            for attempt in range(_MAX_ATTEMPTS - 1):
                # Scattered data has no task to recompute it, so it is lost with its worker.
                with suppress(CancelledError, OSError):
                    return self._run_on_pieces(function, shared, arrival)
                self._check_open()
                sleep(_RETRY_DELAY_SECONDS * 2**attempt)
            return self._run_on_pieces(function, shared, arrival)

    def _run_on_pieces(
        self, function: Callable[..., Any], shared: tuple[Any, ...], arrival: Callable[[Any], Any]
    ) -> list[Any]:
        client = self._client
        direct = client.direct_to_workers is not False
        worker_addresses = self._locate_pieces()
        # Scatter to one worker, from which the others fetch it. A broadcast would block on a worker
        # that has just died.
        (scattered,) = client.scatter([shared], direct=direct, hash=False)
        # Without a worker restriction, Dask would often transfer the partition instead of the
        # arguments.
        submit = partial(client.submit, pure=False, allow_other_workers=False)
        worker_arguments = {
            address: submit(_map_values, arrival, scattered, workers=[address])
            for address in set(worker_addresses)
        }
        futures = [
            submit(_call_on_piece, function, piece, worker_arguments[address], workers=[address])
            for piece, address in zip(self._pieces, worker_addresses, strict=True)
        ]
        while not _poll_futures(futures):
            if not worker_arguments.keys() <= client.nthreads().keys():
                raise ConnectionError("a worker disconnected while its tasks were running")
        return list(client.gather(futures, direct=direct))

    def _locate_pieces(self) -> list[str]:
        """Wait until every piece is in memory, and return the address of a worker for each."""
        self._wait_for_futures(self._pieces)
        addresses_by_key = self._client.who_has(self._pieces)
        if not all(addresses_by_key.get(piece.key) for piece in self._pieces):
            raise ConnectionError("a worker that stored a partition disconnected")
        return [addresses_by_key[piece.key][0] for piece in self._pieces]

    def _compute_tasks(self, tasks: Sequence[Any]) -> list[Any]:
        # The node ids are embedded in the task graph on purpose: unlike scattered data, they
        # survive the loss of a worker.
        with catch_warnings():
            filterwarnings("ignore", "Sending large graph")
            futures = list(self._client.compute(list(tasks)))
        self._wait_for_futures(futures)
        return futures

    def _wait_for_futures(self, futures: Sequence[Any]) -> None:
        """Wait for `futures` without fetching their results, and raise the first error."""
        while not _poll_futures(futures):
            self._wait_for_worker()
        for error in (future.exception() for future in futures if future.status == "error"):
            if isinstance(error, GsslError | KilledWorker):
                raise error
            raise GsslError(
                f"a task failed on the cluster with {type(error).__name__}: {error}"
            ) from error

    def _wait_for_worker(self) -> None:
        """Raise `GsslError` if no worker connects in time. Dask itself has no timeout."""
        for _ in range(round(_WORKER_TIMEOUT_SECONDS / _RETRY_DELAY_SECONDS)):
            if self._client.nthreads():
                return
            sleep(_RETRY_DELAY_SECONDS)
        raise GsslError(
            f"the cluster has had no workers for {_WORKER_TIMEOUT_SECONDS} seconds. Start some, "
            "or call wait_for_workers first."
        )

    def _check_open(self) -> None:
        if self._client.status in ("closing", "closed"):
            raise GsslError(
                "the Dask client is closed or disconnected from its scheduler, and the edges were "
                "on its cluster. Classify again with an open client."
            )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        self._check_open()
        try:
            with self._client.as_current():  # `wait` uses the current client.
                yield
        except KilledWorker as error:
            raise GsslError(
                "workers died repeatedly on the same task, most likely for lack of memory. "
                "Use smaller partitions, or give each worker more memory."
            ) from error
        except (CancelledError, OSError, RuntimeError) as error:
            self._check_open()
            raise GsslError(
                f"the cluster cancelled or lost the tasks ({error}). Check that its scheduler and "
                "workers are running, and try again."
            ) from error


def _get_worker_capacity(dask_worker: Any) -> tuple[int, int]:
    threads = dask_worker.state.nthreads
    return threads, (dask_worker.memory_manager.memory_limit or MEMORY_LIMIT) // threads


def _poll_futures(futures: Sequence[Any]) -> bool:
    """Wait up to `_POLL_TIMEOUT_SECONDS`, and return whether all `futures` are done."""
    try:
        wait(futures, timeout=_POLL_TIMEOUT_SECONDS)
    except TimeoutError:
        return False
    return True


def _call_with_partition_index(
    index: int, function: Callable[..., Any], piece: Any, *shared: Any
) -> Any:
    """Add `index` to an `InputError`, whose row numbers are relative to the partition."""
    try:
        return function(piece, *shared)
    except InputError as error:
        if isinstance(piece, pandas.DataFrame):
            raise InputError(f"partition {index}: {error}") from None
        raise


def _map_values(function: Callable[[Any], Any], values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(function, values))


def _call_on_piece(function: Callable[..., Any], piece: Any, shared: tuple[Any, ...]) -> Any:
    return function(piece, *shared)


def _wrap_as_task(value: Any) -> Any:
    """A task that returns `value`. Dask does not traverse a partial in search of nested tasks."""
    return dask.delayed(partial(_return_value, value))()


def _return_value(value: Any) -> Any:
    return value
