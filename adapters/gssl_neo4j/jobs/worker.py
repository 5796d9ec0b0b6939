"""The worker: a polling loop that runs jobs, and a heartbeat thread that renews their leases."""

import logging
import threading
import time
from contextlib import suppress

from neo4j import Driver

from gssl_graph import GsslError, InputError, format_parameter, on_progress, use_parameter_formatter
from gssl_neo4j.database import Database, UnreachableError
from gssl_neo4j.jobs.authorization import check_allow_lists
from gssl_neo4j.jobs.execution import WorkerContext, execute_job
from gssl_neo4j.jobs.job import Job, JobCancelledError, LeaseLostError
from gssl_neo4j.jobs.keys import format_job_key
from gssl_neo4j.jobs.queue import JobQueue
from gssl_neo4j.jobs.run_cache import RunCache
from gssl_neo4j.jobs.watch import compute_check_interval
from gssl_neo4j.limits import DEFAULT_CACHE_MEGABYTES, Limits

_logger = logging.getLogger(__name__)

SHUTDOWN_TIMEOUT_SECONDS = 5
_POLL_INTERVAL_SECONDS = 0.1
_WARMUP_DELAY_SECONDS = 1
_HEARTBEAT_INTERVAL_SECONDS = 0.25
_RETRY_DELAY_SECONDS = 2
_REGISTRATIONS_PER_LEASE = 4
_MAX_ATTEMPTS = 3


class _PreemptedError(Exception):
    """A queued job or a stop request has interrupted a cache warm-up task."""


class Worker:
    """Runs the jobs of one database, one at a time. Any number of workers may run concurrently.

    On a server with roles, `limits` must have all three allow-lists unless `allow_all` is true.
    """

    def __init__(
        self,
        driver: Driver,
        database: str | None,
        lease_seconds: float,
        limits: Limits | None = None,
        cache_megabytes: float = DEFAULT_CACHE_MEGABYTES,
        *,
        allow_all: bool = False,
    ) -> None:
        if not 1 <= lease_seconds <= 86_400:
            raise InputError(
                f"{format_parameter('lease')} must be from 1 to 86,400 seconds; "
                f"got {lease_seconds!r}."
            )
        if not cache_megabytes >= 0:
            raise InputError(f"--keep-megabytes must be 0 or more; got {cache_megabytes!r}.")
        self._lease_seconds = lease_seconds
        self._run_cache = RunCache(cache_megabytes, self._refresh_registration)
        self._context = WorkerContext(driver, database, limits or Limits(), self._run_cache)
        self._should_register = False
        self._registration_lock = threading.Lock()
        connected_database = Database(driver, database)
        if not allow_all:
            check_allow_lists(connected_database, self._context.limits)
        self._queue = JobQueue(connected_database, lease_seconds)
        self._current_job: Job | None = None
        self._is_stopping = False
        self.failure_count = 0
        """The number of runs that have ended in an error."""

    def serve_jobs(self, *, once: bool) -> None:
        """Run jobs until `request_stop` is called.

        With `once`, return when no job is runnable and each watch has been checked once.
        """
        # With `once` the worker exits soon, so procedures must not count it as available.
        self._should_register = not once
        if not once:
            self._refresh_registration()
            _logger.info("Waiting for jobs.")
        loop_exited = threading.Event()
        heartbeat_thread = threading.Thread(
            target=self._run_heartbeat, args=(loop_exited,), daemon=True
        )
        heartbeat_thread.start()
        try:
            if once:
                self._drain_queue()
            else:
                self._poll_queue()
        finally:
            loop_exited.set()
            heartbeat_thread.join(SHUTDOWN_TIMEOUT_SECONDS)

    def request_stop(self) -> None:
        """Make the worker requeue its current job and return. Safe to call in a signal handler."""
        self._is_stopping = True  # Not an `Event`, whose lock can deadlock a signal handler.

    def _drain_queue(self) -> None:
        checked_ids: set[str] = set()
        while not self._is_stopping and (job := self._queue.claim_job(checked_ids)):
            checked_ids.add(job.element_id)
            self._process_job(job)
        self._queue.prune_expired_nodes()

    def _poll_queue(self) -> None:
        last_job_time = time.monotonic()
        while not self._is_stopping:
            try:
                if job := self._queue.claim_job():
                    self._process_job(job)
                    last_job_time = time.monotonic()
                else:
                    self._queue.prune_expired_nodes()
                    if time.monotonic() - last_job_time > _WARMUP_DELAY_SECONDS:
                        self._run_warmup_task()
                    time.sleep(_POLL_INTERVAL_SECONDS)
            except InputError:  # An invalid password or database name is not transient.
                raise
            except GsslError as error:
                _logger.warning("Will try again: %s", error)
                time.sleep(_RETRY_DELAY_SECONDS)

    def _run_warmup_task(self) -> None:
        """Run the next warm-up task of the latest run, to reduce the latency of `fromJob` jobs."""
        if not (candidate := self._run_cache.find_warmup_candidate()):
            return
        run_id, run = candidate
        last_poll_time = time.monotonic()

        def check_preemption(*_: object) -> None:
            nonlocal last_poll_time
            if time.monotonic() - last_poll_time > _POLL_INTERVAL_SECONDS:
                next_job = self._queue.peek_job()
                last_poll_time = time.monotonic()
                # A job with `fromJob` does not preempt the task, since it likely needs the output.
                if self._is_stopping or (next_job is not None and "fromJob" not in next_job):
                    raise _PreemptedError

        try:
            with on_progress(check_preemption):
                run.list_warmup_tasks()[run.completed_warmup_count]()
        except _PreemptedError:
            return
        except Exception:  # A job that makes the same call will report the error.
            _logger.debug("A cache warm-up task failed:", exc_info=True)
        run.completed_warmup_count += 1
        self._run_cache.put_run(run_id, run)

    def _refresh_registration(self) -> None:
        with self._registration_lock:
            if self._should_register and not self._is_stopping:
                self._queue.register_worker(self._run_cache.run_ids)

    def _process_job(self, job: Job) -> None:
        job_id = job.properties["jobId"]
        self._current_job = job
        try:
            if self._is_stopping:  # The heartbeat thread may have exited before this claim.
                job.release_lease()
            elif message := self._run_job(job):
                _logger.info("Job %r %s", job_id, message)
        except LeaseLostError:
            if not self._is_stopping:
                _logger.warning("Job %r was deleted, or leased by another worker.", job_id)
        finally:
            self._current_job = None

    def _run_job(self, job: Job) -> str | None:
        """Run `job`, and return the outcome to log; None if a watch's state is unchanged."""
        if job.properties["attempts"] > _MAX_ATTEMPTS:
            return self._fail_job(
                job,
                f"the worker or the server stopped during each of {_MAX_ATTEMPTS} attempts. Check "
                "their memory and logs.",
            )
        try:
            return self._run_attempt(job)
        except JobCancelledError:
            job.abort_run("CANCELLED", None)
            return "was cancelled."

    def _run_attempt(self, job: Job) -> str | None:
        start_time = time.monotonic()
        try:
            with use_parameter_formatter(format_job_key):
                return "is done." if execute_job(job, self._context) else None
        except JobCancelledError, LeaseLostError:
            raise
        except UnreachableError:  # The job is retried when its lease expires.
            raise
        except GsslError as error:
            if job.is_initialized_watch:  # The error may be transient, as during a bulk load.
                check_interval = compute_check_interval(time.monotonic() - start_time)
                return self._retry_watch(job, str(error), check_interval)
            return self._fail_job(job, str(error))
        except Exception as error:  # An exception in one job must not terminate the worker.
            _logger.exception("Internal error in gssl-graph:")
            return self._fail_job(
                job, f"internal error in the worker ({type(error).__name__}); see the worker's log."
            )

    def _fail_job(self, job: Job, cause: str) -> str:
        job.abort_run("FAILED", cause)
        self.failure_count += 1
        return f"failed: {cause}"

    def _retry_watch(self, job: Job, cause: str, check_interval: float) -> str | None:
        job.schedule_retry(cause, check_interval)
        self.failure_count += 1
        return None if job.properties.get("error") == cause else f"will try again: {cause}"

    def _run_heartbeat(self, loop_exited: threading.Event) -> None:
        registration_interval = self._lease_seconds / _REGISTRATIONS_PER_LEASE
        last_registration_time = time.monotonic()
        while not (self._is_stopping or loop_exited.is_set()):
            with suppress(GsslError):  # The main loop reports server errors.
                if job := self._current_job:
                    job.renew_lease()
                if time.monotonic() - last_registration_time > registration_interval:
                    self._refresh_registration()
                    last_registration_time = time.monotonic()
            loop_exited.wait(_HEARTBEAT_INTERVAL_SECONDS)
        with suppress(GsslError, LeaseLostError):
            if job := self._current_job:
                job.release_lease()
        with suppress(GsslError), self._registration_lock:
            self._queue.unregister_worker()
