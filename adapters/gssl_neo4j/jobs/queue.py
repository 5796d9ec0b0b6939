"""The job queue: scheduling, leases and worker registration. Timestamps use the server's clock."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from neo4j import Transaction

from gssl_neo4j.database import Database, run_single_row_query
from gssl_neo4j.graph import DEFAULT_PREFIX
from gssl_neo4j.jobs.job import (
    LOCK_CLAUSE,
    PROTOCOL_VERSION,
    Job,
    build_release_properties,
    is_cancelled,
)
from gssl_neo4j.temporal import build_portable_properties

_RETENTION_DAYS = 7
_MAX_FINISHED_JOBS = 1000
_PRUNE_INTERVAL_SECONDS = 3600
_OPEN_STATUSES = ("QUEUED", "RUNNING", "WATCHING")
_IS_OPEN = f"coalesce(j.status, 'QUEUED') IN {list(_OPEN_STATUSES)}"
# Returns the fields of `_OpenJob` for each open job, oldest first.
_OPEN_JOBS_QUERY = (
    f"MATCH (j:GsslJob) WHERE {_IS_OPEN} AND ($locked IS NULL OR elementId(j) IN $locked) "
    "WITH j ORDER BY j.createdAt, id(j) "
    f"RETURN collect([elementId(j), {build_portable_properties('j')}, "
    "coalesce(j.leaseUntil > datetime.statement(), false), "
    "coalesce(j.nextCheckAt <= datetime.statement(), true), "
    "COLLECT { MATCH (s:GsslJob {jobId: coalesce(j.fromJob, CASE j.status WHEN 'WATCHING' "
    "THEN j.jobId END)}), (w:GsslWorker) WHERE coalesce(s.runId, s.jobId) IN w.runs "
    "AND w.aliveUntil > datetime.statement() RETURN w.workerId = $worker }])"
)


@dataclass(frozen=True)
class _OpenJob:
    element_id: str
    properties: dict[str, Any]
    is_leased: bool
    is_due: bool
    is_cached_locally: list[bool]
    """For each live worker that caches the run which the job needs, whether it is this worker."""

    @property
    def write_prefix(self) -> str | None:
        """The prefix that the job writes exclusively while it runs; None if it writes none."""
        is_write = self.properties.get("mode", "write") == "write"
        return str(self.properties.get("prefix", DEFAULT_PREFIX)) if is_write else None

    @property
    def is_watching(self) -> bool:
        return bool(self.properties.get("status") == "WATCHING")

    @property
    def has_expired_lease(self) -> bool:
        """Whether the lease has expired. Its worker can still write until the job is reclaimed."""
        return "token" in self.properties and not self.is_leased


class JobQueue:
    """One worker's access to the job nodes of a database."""

    def __init__(self, database: Database, lease_seconds: float) -> None:
        self._database = database
        self._lease_seconds = lease_seconds
        self._worker_id = str(uuid4())
        self._last_prune_time = float("-inf")

    def claim_job(self, checked_ids: Collection[str] | None = None) -> Job | None:
        """Lease and return the next runnable job, or return None if there is none.

        If `checked_ids` is given, a watch is due exactly if its element id is not among them,
        regardless of `nextCheckAt`.
        """

        def claim_under_lock(transaction: Transaction) -> Job | None:
            # Any two concurrent claims lock a common open job, so the locks serialize them.
            lock_query = (
                f"MATCH (j:GsslJob) WHERE {_IS_OPEN} WITH j ORDER BY id(j) {LOCK_CLAUSE} "
                "SET j.createdAt = coalesce(j.createdAt, datetime()) RETURN collect(elementId(j))"
            )
            (locked_ids,) = run_single_row_query(transaction, lock_query, {})
            parameters = {"locked": locked_ids, "worker": self._worker_id}
            (rows,) = run_single_row_query(transaction, _OPEN_JOBS_QUERY, parameters)
            open_jobs = [_OpenJob(*row) for row in rows]
            while candidate := _select_next_job(open_jobs, checked_ids):
                if job := self._lease_job(transaction, candidate):
                    return job
                open_jobs.remove(candidate)
            return None

        if self.peek_job(checked_ids) is None:
            return None
        return self._database.run_transaction(claim_under_lock)

    def peek_job(self, checked_ids: Collection[str] | None = None) -> dict[str, Any] | None:
        """Return the properties of the job that `claim_job` would select, without locking it."""
        (rows,) = self._database.run_read_query(
            _OPEN_JOBS_QUERY, locked=None, worker=self._worker_id
        )
        candidate = _select_next_job([_OpenJob(*row) for row in rows], checked_ids)
        return candidate.properties if candidate else None

    def _lease_job(self, transaction: Transaction, candidate: _OpenJob) -> Job | None:
        """Lease `candidate`. If it is cancelled, set its final status and return None instead."""
        properties = candidate.properties
        attempt_count = properties.get("attempts")
        if not (candidate.has_expired_lease and isinstance(attempt_count, int)):
            attempt_count = 0
        updates: dict[str, Any] = {"jobId": properties.get("jobId", str(uuid4()))}
        was_cancelled = is_cancelled(properties)
        if was_cancelled:
            updates |= build_release_properties("CANCELLED", None, properties)
            timestamp_item = "j.finishedAt = datetime()"
        else:
            updates |= {
                "status": "WATCHING" if candidate.is_watching else "RUNNING",
                "protocolVersion": properties.get("protocolVersion", PROTOCOL_VERSION),
                "attempts": attempt_count + 1,
                "workerId": self._worker_id,
                "token": str(uuid4()),
                "finishedAt": None,
            }
            if not candidate.is_watching:
                updates |= {"fingerprint": None, "error": None, "ranAt": None}
            if "finishedAt" in properties:  # A finished job that was requeued restarts its watch.
                updates["nextCheckAt"] = None
            timestamp_item = "j.leaseUntil = datetime() + duration({seconds: $lease})"
        (new_properties,) = run_single_row_query(
            transaction,
            "MATCH (j:GsslJob) WHERE elementId(j) = $element_id "
            f"SET j += $updates, {timestamp_item} RETURN {build_portable_properties('j')}",
            {"element_id": candidate.element_id, "updates": updates, "lease": self._lease_seconds},
        )
        if was_cancelled:
            return None
        return Job(self._database, candidate.element_id, new_properties, self._lease_seconds)

    def register_worker(self, run_ids: list[str]) -> None:
        """Mark this worker as live for one lease period, and publish its cached `run_ids`."""
        self._database.run_write_query(
            "MERGE (w:GsslWorker {workerId: $worker}) SET w.protocolVersion = $version, "
            "w.runs = $runs, w.aliveUntil = datetime() + duration({seconds: $lease}) "
            "RETURN count(w)",
            runs=run_ids,
            worker=self._worker_id,
            version=PROTOCOL_VERSION,
            lease=self._lease_seconds,
        )

    def unregister_worker(self) -> None:
        self._database.run_write_query(
            "MATCH (w:GsslWorker {workerId: $worker}) DELETE w RETURN count(*)",
            worker=self._worker_id,
        )

    def prune_expired_nodes(self) -> None:
        """At most hourly, delete old jobs, expired worker nodes and unread `:GsslRows` nodes."""
        if time.monotonic() - self._last_prune_time < _PRUNE_INTERVAL_SECONDS:
            return
        self._last_prune_time = time.monotonic()
        match_finished = f"MATCH (j:GsslJob) WHERE NOT {_IS_OPEN}"
        # A job has no `finishedAt` if a user set its final status directly.
        self._database.run_write_query(
            f"{match_finished} AND j.finishedAt IS NULL "
            "SET j.finishedAt = datetime() RETURN count(j)"
        )
        retention_start = f"datetime() - duration({{days: {_RETENTION_DAYS}}})"
        for match_expired in (
            f"{match_finished} AND j.finishedAt < {retention_start}",
            f"{match_finished} WITH j ORDER BY j.finishedAt DESC SKIP {_MAX_FINISHED_JOBS}",
            "MATCH (j:GsslWorker) WHERE j.aliveUntil < datetime() - duration({hours: 1})",
            "MATCH (j:GsslRows) WHERE j.createdAt < datetime() - duration({days: 1})",
        ):
            self._database.run_write_query(f"{match_expired} DETACH DELETE j RETURN count(*)")


def _select_next_job(jobs: list[_OpenJob], checked_ids: Collection[str] | None) -> _OpenJob | None:
    """Return the first of `jobs` that has no live lease and is runnable or cancelled.

    Jobs with an expired lease have the highest priority, so that no other job gets a prefix which
    their previous worker can still write. Watches have the lowest.
    """
    locked_prefixes = {job.write_prefix for job in jobs if job.is_leased} - {None}
    # A job with `fromJob` is blocked until its source job has completed a run.
    pending_source_ids = [
        job.properties.get("jobId")
        for job in jobs
        if "jobId" in job.properties and not {"fromJob", "nextCheckAt"} & job.properties.keys()
    ]
    for job in sorted(jobs, key=lambda job: (not job.has_expired_lease, job.is_watching)):
        is_due = job.is_due if checked_ids is None else job.element_id not in checked_ids
        is_cached_only_elsewhere = bool(job.is_cached_locally) and not any(job.is_cached_locally)
        is_runnable = (
            job.write_prefix not in locked_prefixes
            and (is_due or job.has_expired_lease or not job.is_watching)
            and not is_cached_only_elsewhere
            and job.properties.get("fromJob") not in pending_source_ids
        )
        if not job.is_leased and (is_runnable or is_cancelled(job.properties)):
            return job
    return None
