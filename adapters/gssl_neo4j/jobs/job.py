"""A job that this worker has leased. Every update first checks the job's fencing token."""

from collections.abc import Mapping
from typing import Any

from neo4j import Transaction

from gssl_graph import InputError
from gssl_neo4j.database import Database, run_single_row_query
from gssl_neo4j.jobs.properties import flatten_value
from gssl_neo4j.temporal import (
    build_portable_properties,
    build_property_update,
    encode_temporal_value,
)

PROTOCOL_VERSION = 1

LOCK_CLAUSE = "SET j.lock = true REMOVE j.lock"
"""Acquires the write lock on node `j`. Reads of `j` in the same statement may still be stale."""

RUN_COUNT_KEYS = ("nodeCount", "relationshipCount", "classCount", "knownCount", "unreachedCount")
WRITE_COUNT_KEYS = ("nodesWritten", "nodePropertiesWritten", "nodesSkipped")
TIMING_KEYS = ("preProcessingMillis", "computeMillis", "writeMillis")
_STATE_KEYS = {
    *RUN_COUNT_KEYS,
    *WRITE_COUNT_KEYS,
    *TIMING_KEYS,
    *("errorBound", "learned", "evaluation"),
    *("answer", "paths", "explanation", "parts", "predicted", "leaks", "accepted", "auditCount"),
    *("mode", "protocolVersion", "request", "givenKeys", "configuration", "output", "cancel"),
    *("status", "stage", "progress", "error", "partlyWritten", "runs", "fingerprint"),
    *("runId", "runAgeSeconds", "recomputed", "readable", "privileges", "ranAt"),
    *("createdAt", "finishedAt", "nextCheckAt", "leaseUntil", "attempts", "workerId", "token"),
}
_MATCH_JOB = "MATCH (j:GsslJob) WHERE elementId(j) = $element_id"

# Items of a SET clause. Timestamps use the server's clock, so that all workers agree on them.
_SET_FINISHED_AT = ", j.finishedAt = datetime()"
_SET_RAN_AT = ", j.ranAt = datetime()"
_SET_NEXT_CHECK_AT = ", j.nextCheckAt = datetime() + duration({seconds: $seconds})"
_SET_LEASE_UNTIL = ", j.leaseUntil = datetime() + duration({seconds: $seconds})"


class JobCancelledError(Exception):
    """The user has cancelled the job."""


class LeaseLostError(Exception):
    """The job was deleted, or another worker has leased it."""


def extract_settings(properties: Mapping[str, Any]) -> dict[str, Any]:
    """Return the job's `properties` that are settings rather than job state."""
    # A procedure records its caller's keys in `givenKeys`. One that is also a state key is returned
    # as a setting, so that validation rejects it.
    caller_keys = properties.get("givenKeys", ())
    return {
        name: value
        for name, value in properties.items()
        if (key := name.partition(".")[0]) not in _STATE_KEYS or key in caller_keys
    }


def is_cancelled(properties: Mapping[str, Any]) -> bool:
    return bool(properties.get("cancel")) or properties.get("status") == "CANCELLED"


def build_release_properties(
    status: str, cause: str | None, properties: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the updates that set `status` and release the lease.

    `error` is set to `cause`, and reports a partial write if the job's `properties` record one.
    """
    messages = [cause] if cause else []
    if properties.get("partlyWritten"):
        messages.append(
            f"The write is incomplete: its last attempt set {properties.get('nodesWritten', 0)} "
            "nodes, and the others may hold older values. Run the job again."
        )
    error = " ".join(messages) or None
    return {"status": status, "error": error, "stage": None, "token": None, "leaseUntil": None}


class Job:
    """A leased job. `properties` is a snapshot of its node from the time of the claim."""

    def __init__(
        self, database: Database, element_id: str, properties: dict[str, Any], lease_seconds: float
    ) -> None:
        self.element_id = element_id
        self.properties = properties
        self.token: str = properties["token"]
        self._database = database
        self._lease_seconds = lease_seconds
        self._progress: dict[str, Any] = {}
        self._pending_error: Exception | None = None

    @property
    def is_initialized_watch(self) -> bool:
        """Whether the job is a watch whose first run has succeeded."""
        return self.properties.get("watch") is True and "nextCheckAt" in self.properties

    def check_protocol_version(self) -> None:
        if (version := self.properties["protocolVersion"]) != PROTOCOL_VERSION:
            raise InputError(
                f"protocolVersion must be {PROTOCOL_VERSION} for this worker; got {version!r}. Use "
                "a worker and a plugin of the same release."
            )

    def record_progress(self, stage: str, fraction: float) -> None:
        """Buffer the progress for the next lease renewal to store.

        Raises `JobCancelledError` or `LeaseLostError` if a renewal has detected either condition.
        """
        self._progress = {"stage": stage, "progress": round(fraction, 3)}
        if self._pending_error:
            raise self._pending_error

    def renew_lease(self) -> None:
        """Extend the lease and store the progress. The heartbeat thread calls this."""

        def extend_lease(transaction: Transaction) -> None:
            if is_cancelled(self._lock_node(transaction)):
                self._pending_error = JobCancelledError()
            self._set_properties(transaction, self._progress, _SET_LEASE_UNTIL, self._lease_seconds)

        try:
            self._database.run_transaction(extend_lease)
        except LeaseLostError as error:
            self._pending_error = error

    def update_properties(self, values: Mapping[str, Any]) -> None:
        def store_values(transaction: Transaction) -> None:
            self._lock_active_node(transaction)
            self._set_properties(transaction, {**self._progress, **values})

        self._database.run_transaction(store_values)

    def build_map_updates(self, **maps: Mapping[str, Any]) -> dict[str, Any]:
        """Return the updates that store `maps` and remove their entries from an earlier run."""
        updates = dict.fromkeys(name for name in self.properties if name.partition(".")[0] in maps)
        for name, entries in maps.items():
            updates |= flatten_value(name, entries)
        return updates

    def fence_transaction(self, transaction: Transaction, _: list[Any]) -> None:
        """Raise, so that `transaction` rolls back, if the job is cancelled or its lease is lost."""
        self._lock_active_node(transaction)

    def count_batch(self, transaction: Transaction, node_count: int, property_count: int) -> None:
        """Fence `transaction` and add its counts to the job's, so that both commit atomically."""
        properties = self._lock_active_node(transaction)
        if node_count:
            totals = {
                "nodesWritten": properties["nodesWritten"] + node_count,
                "nodePropertiesWritten": properties["nodePropertiesWritten"] + property_count,
            }
            self._set_properties(transaction, {**totals, "partlyWritten": True})

    def finish_run(self, values: Mapping[str, Any], check_interval: float | None = None) -> None:
        """Store `values`, and end the job or schedule a watch's check in `check_interval` seconds.

        A cancellation that arrives this late affects only a watch.
        """

        def store_final_state(transaction: Transaction) -> None:
            was_cancelled = is_cancelled(self._lock_node(transaction))
            if check_interval is None:
                status = "DONE"
            else:
                status = "CANCELLED" if was_cancelled else "WATCHING"
            timestamps = _SET_NEXT_CHECK_AT if status == "WATCHING" else _SET_FINISHED_AT
            if values:  # `values` is empty if a watch detected no change.
                timestamps += _SET_RAN_AT
            updates = {**values, "progress": 1.0, "partlyWritten": None}
            updates |= build_release_properties(status, None, {})
            self._set_properties(transaction, updates, timestamps, check_interval)

        self._database.run_transaction(store_final_state)

    def schedule_retry(self, cause: str, check_interval: float) -> None:
        """Store `cause` as a watch's error, and schedule its check in `check_interval` seconds."""

        def store_error(transaction: Transaction) -> None:
            properties = self._lock_active_node(transaction)
            updates = build_release_properties("WATCHING", cause, properties)
            self._set_properties(transaction, updates, _SET_NEXT_CHECK_AT, check_interval)

        self._database.run_transaction(store_error)

    def abort_run(self, status: str, cause: str | None) -> None:
        """End the job with `status`, and delete the `:GsslRows` nodes that it has created."""

        def store_final_state(transaction: Transaction) -> None:
            updates = build_release_properties(status, cause, self._lock_node(transaction))
            self._set_properties(transaction, updates, _SET_FINISHED_AT)
            transaction.run("MATCH (r:GsslRows {token: $token}) DELETE r", token=self.token)

        self._database.run_transaction(store_final_state)

    def release_lease(self) -> None:
        """Requeue the job without counting the attempt. No later batch can commit."""

        def requeue_job(transaction: Transaction) -> None:
            properties = self._lock_node(transaction)
            status = properties.get("status", "QUEUED")
            if status == "RUNNING":
                status = "QUEUED"
            self._set_properties(transaction, build_release_properties(status, None, properties))

        self._database.run_transaction(requeue_job)
        self._pending_error = LeaseLostError()

    def _lock_active_node(self, transaction: Transaction) -> dict[str, Any]:
        """Call `_lock_node`, and raise `JobCancelledError` if the job is cancelled."""
        properties = self._lock_node(transaction)
        if is_cancelled(properties):
            raise JobCancelledError
        return properties

    def _lock_node(self, transaction: Transaction) -> dict[str, Any]:
        """Lock the job node until `transaction` ends, and return its current properties.

        Raises `LeaseLostError` if the node is deleted or has another fencing token.
        """
        transaction.run(f"{_MATCH_JOB} {LOCK_CLAUSE}", element_id=self.element_id)
        query = f"{_MATCH_JOB} RETURN collect({build_portable_properties('j')})[0]"
        (properties,) = run_single_row_query(transaction, query, {"element_id": self.element_id})
        if properties is None or properties.get("token") != self.token:
            raise LeaseLostError
        return dict(properties)

    def _set_properties(
        self,
        transaction: Transaction,
        values: Mapping[str, Any],
        timestamp_items: str = "",
        seconds: float | None = None,
    ) -> None:
        encoded_values = {name: encode_temporal_value(value) for name, value in values.items()}
        update_clause, parameters = build_property_update("j", encoded_values)
        query = f"{_MATCH_JOB} {update_clause}{timestamp_items}"
        transaction.run(query, parameters, element_id=self.element_id, seconds=seconds).consume()
