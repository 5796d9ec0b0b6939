"""Batch processing that adapts the batch size to the server's memory and time limits."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from itertools import chain

from gssl_graph import GsslError

# The server runs one session's batch while Python serializes or deserializes the other's.
_SESSION_COUNT = 2
_BACKOFF_SECONDS = 0.5

is_batch_splittable: ContextVar[bool] = ContextVar("is_batch_splittable", default=False)
"""Whether the running query belongs to a batch of more than one row."""


class TransactionLimitError(GsslError):
    """A transaction exceeded the server's per-transaction memory limit or timeout."""


class MemoryPoolExhaustedError(GsslError):
    """The memory pool that all transactions share is exhausted, possibly by other clients."""


def run_in_batches[T](
    process_batch: Callable[[slice], T], row_count: int, batch_size: int
) -> list[T]:
    """Return the results of `process_batch` on consecutive slices of `range(row_count)`.

    A batch that exceeds a server limit is halved and retried. The batch size grows back after a
    `MemoryPoolExhaustedError`, but not after a `TransactionLimitError`.
    """
    max_batch_size = batch_size

    def process_range(start: int, stop: int) -> list[T]:
        nonlocal batch_size, max_batch_size
        results = []
        while start < stop:
            length = min(batch_size, stop - start)
            token = is_batch_splittable.set(length > 1)
            try:
                results.append(process_batch(slice(start, start + length)))
                start += length
                batch_size = min(max_batch_size, batch_size + batch_size // 4 + 1)
            except (TransactionLimitError, MemoryPoolExhaustedError) as error:
                if length == 1:
                    raise
                batch_size = min(batch_size, length // 2)
                if isinstance(error, MemoryPoolExhaustedError):
                    time.sleep(_BACKOFF_SECONDS)
                else:
                    max_batch_size = batch_size
            finally:
                is_batch_splittable.reset(token)
        return results

    starts = range(0, row_count, batch_size)
    if len(starts) <= 1:
        return process_range(0, row_count)
    with ThreadPoolExecutor(_SESSION_COUNT) as pool:  # An exception cancels the pending batches.
        return list(chain.from_iterable(pool.map(process_range, starts, [*starts[1:], row_count])))
