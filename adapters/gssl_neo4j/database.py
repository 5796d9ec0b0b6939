"""Query execution with retries, and translation of the driver's exceptions to `GsslError`."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from neo4j import (
    WRITE_ACCESS,
    Driver,
    NotificationMinimumSeverity,
    Session,
    Transaction,
)
from neo4j.exceptions import (
    AuthError,
    BrokenRecordError,
    DriverError,
    Neo4jError,
    ServiceUnavailable,
    SessionExpired,
)

from gssl_graph import GsslError, InputError
from gssl_neo4j.batches import MemoryPoolExhaustedError, TransactionLimitError, is_batch_splittable
from gssl_neo4j.temporal import decode_record

PreCommitHook = Callable[[Transaction, list[Any]], None]
"""Is called with a write query's row just before the commit, and may raise to roll back."""

_MIN_SERVER_VERSION = (5, 24)  # The first with dynamic labels.
_MAX_DEAD_CONNECTIONS = 8
_RETRY_DELAYS_SECONDS = (0.05, 0.2, *[1] * 30)
# Neo4j has no default timeout, so another transaction's lock could block a write indefinitely.
_WRITE_TIMEOUT_SECONDS = 120
# Drivers 5 and 6 raise different exception types with this message.
_ACQUISITION_TIMEOUT_MESSAGE = "failed to obtain a connection"
_ENTITY_NOT_FOUND_CODE = "Neo.ClientError.Statement.EntityNotFound"
_UNSUPPORTED_BY_STORE_CODE = "Neo.ClientError.Data.DataUnsupportedByStoreFormat"

_verified_drivers: WeakSet[Driver] = WeakSet()
"""The drivers that have connected before, so their connection failures are worth retrying."""


class UnreachableError(GsslError):
    """The server does not respond. A later retry may succeed."""


class UndecodableValueError(GsslError):
    """A query returned a value that the driver cannot represent."""


class Database:
    """A database on a server whose connectivity was verified. Each query must return one row."""

    def __init__(self, driver: Driver, name: str | None) -> None:
        self._driver = driver
        self._routing_options: dict[str, Any] = {
            # Reads are routed to a cluster's leader too, because a follower may be stale.
            "default_access_mode": WRITE_ACCESS,
            **({} if name is None else {"database": name}),
        }
        self._session_options: dict[str, Any] = {
            **self._routing_options,
            # Gives read-your-writes consistency, also to the caller's `execute_query`.
            "bookmark_manager": driver.execute_query_bookmark_manager,
            # Otherwise each use of id() logs a deprecation warning.
            "notifications_min_severity": NotificationMinimumSeverity.OFF,
        }
        with _translate_errors():
            _check_version(self._verify_connectivity())
        _verified_drivers.add(driver)

    def _verify_connectivity(self) -> str:
        """Return the server's agent string.

        A transient failure, such as a leader election, is retried. A wrong address fails fast.
        """
        for attempt in range(_MAX_DEAD_CONNECTIONS):
            try:
                return self._fetch_server_agent()
            except (DriverError, Neo4jError) as error:
                if _is_dead_connection_error(error):
                    continue
                if not error.is_retryable():
                    raise
                if self._driver in _verified_drivers or not isinstance(error, ServiceUnavailable):
                    return self._call_with_retries(self._fetch_server_agent)
                if attempt > 0:
                    raise
        return self._fetch_server_agent()

    def _fetch_server_agent(self) -> str:
        """Return the server's name and version, using only options that old servers support."""
        try:
            with self._driver.session(**self._routing_options) as session:
                return session.run("RETURN 1").consume().server.agent
        except ValueError as error:  # The driver cannot resolve the address.
            raise ServiceUnavailable(str(error)) from error

    def run_read_query(self, query: str, /, **parameters: Any) -> list[Any]:
        def attempt_read() -> list[Any]:
            with self._driver.session(**self._session_options) as session:
                return run_single_row_query(session, query, parameters)

        return self._call_with_retries(attempt_read)

    def run_write_query(
        self, query: str, pre_commit_hook: PreCommitHook | None = None, /, **parameters: Any
    ) -> list[Any]:
        """Commit `query`, which must be idempotent, unless `pre_commit_hook` raises."""

        def run_query(transaction: Transaction) -> list[Any]:
            row = run_single_row_query(transaction, query, parameters)
            if pre_commit_hook:
                pre_commit_hook(transaction, row)
            return row

        return self.run_transaction(run_query)

    def is_value_storable(self, value: object) -> bool:
        """Whether the protocol and the store format support `value` as a property.

        The store rejects a type only at commit, so this commits a node and then deletes it.
        """
        try:
            (node,) = self.run_write_query(
                "CREATE (r:GsslRows {createdAt: datetime(), token: $value}) RETURN elementId(r)",
                value=value,
            )
        except GsslError as error:
            if _UNSUPPORTED_BY_STORE_CODE not in str(error):
                raise
            return False
        except ValueError:  # The driver cannot encode `value` in this server's Bolt version.
            return False
        self.run_write_query(
            "MATCH (r:GsslRows) WHERE elementId(r) = $node DELETE r RETURN count(r)", node=node
        )
        return True

    def run_transaction[T](self, transaction_function: Callable[[Transaction], T]) -> T:
        """Call `transaction_function`, which must be idempotent, and commit."""

        def attempt_transaction() -> T:
            with (
                self._driver.session(**self._session_options) as session,
                session.begin_transaction(timeout=_WRITE_TIMEOUT_SECONDS) as transaction,
            ):
                return transaction_function(transaction)

        return self._call_with_retries(attempt_transaction, is_write=True)

    def _call_with_retries[T](self, operation: Callable[[], T], *, is_write: bool = False) -> T:
        with _translate_errors(is_write=is_write):
            # The driver's managed transactions would retry an oversized batch for 30 seconds.
            for delay in _RETRY_DELAYS_SECONDS:
                try:
                    return operation()
                except (DriverError, Neo4jError) as error:
                    if _ACQUISITION_TIMEOUT_MESSAGE in str(error):
                        self._verify_connectivity()
                    elif not (_is_transient_error(error) or self._is_shutdown_error(error)):
                        raise
                time.sleep(delay)
            return operation()

    def _is_shutdown_error(self, error: DriverError | Neo4jError) -> bool:
        """A shutdown and a timeout have the same error codes, so this checks connectivity."""
        if not isinstance(error, Neo4jError):
            return False
        try:
            self._fetch_server_agent()
        except (DriverError, Neo4jError) as connectivity_error:
            return connectivity_error.is_retryable()
        return False


class _ShortReprList(list[Any]):
    """The driver calls `repr` on each parameter for its debug log, even if logging is disabled.

    For a list of floats, the default `repr` takes 20 times as long as sending the list.
    """

    def __repr__(self) -> str:
        return f"<{len(self)} values>"


def run_single_row_query(
    runner: Session | Transaction, query: str, parameters: dict[str, Any]
) -> list[Any]:
    wrapped_parameters = {
        name: _ShortReprList(value) if isinstance(value, list) else value
        for name, value in parameters.items()
    }
    return decode_record(runner.run(query, wrapped_parameters).single(strict=True))


def _check_version(agent: str) -> None:
    version = re.match(r"Neo4j/(\d+)\.(\d+)", agent)
    if version and tuple(map(int, version.groups())) < _MIN_SERVER_VERSION:
        raise InputError(
            f"the server is {agent.replace('/', ' ')}, and gssl-graph needs "
            f"{'.'.join(map(str, _MIN_SERVER_VERSION))} or later. Upgrade the server."
        )


def _is_dead_connection_error(error: Exception) -> bool:
    """The liveness check of a dead pooled connection can also cause an acquisition timeout."""
    return _ACQUISITION_TIMEOUT_MESSAGE in str(error) or "defunct connection" in str(error)


def _is_memory_pool_error(error: Exception) -> bool:
    """Only the message distinguishes the shared memory pool from the per-transaction limit."""
    return _is_memory_error(error) and "transaction.total.max" in str(error)


def _is_memory_error(error: Exception) -> bool:
    return isinstance(error, Neo4jError) and "Memory" in (error.code or "")


def _is_transient_error(error: DriverError | Neo4jError) -> bool:
    if _is_memory_pool_error(error):
        return not is_batch_splittable.get()  # Otherwise `run_in_batches` halves the batch.
    is_concurrent_deletion = isinstance(error, Neo4jError) and error.code == _ENTITY_NOT_FOUND_CODE
    return is_concurrent_deletion or (error.is_retryable() and not _is_memory_error(error))


@contextmanager
def _translate_errors(*, is_write: bool = False) -> Iterator[None]:
    try:
        yield
    except AuthError:
        raise InputError(
            "Neo4j refused the user name or password. Check NEO4J_USERNAME and NEO4J_PASSWORD, or "
            "the driver's auth."
        ) from None
    except (ServiceUnavailable, SessionExpired) as error:
        raise UnreachableError(
            f"cannot reach Neo4j: {_get_first_line(error)}. Check that the server is running, and "
            "NEO4J_URI or the driver's address."
        ) from error
    except Neo4jError as error:
        raise _translate_server_error(error, is_write) from error
    except DriverError as error:
        error_type = UndecodableValueError if isinstance(error, BrokenRecordError) else GsslError
        raise error_type(f"the Neo4j driver failed: {_get_first_line(error)}.") from error


def _translate_server_error(error: Neo4jError, is_write: bool) -> GsslError:
    message = _get_first_line(error.message or error)  # With driver 5, `message` can be None.
    if _is_memory_error(error):
        is_pool_error = _is_memory_pool_error(error)
        error_type = MemoryPoolExhaustedError if is_pool_error else TransactionLimitError
        return error_type(f"Neo4j ran out of memory: {message}.")
    if any(keyword in (error.code or "") for keyword in ("TimedOut", "LockClientStopped")):
        if not is_write:
            return TransactionLimitError(
                "a read query exceeded the server's db.transaction.timeout. Increase that "
                "setting, or select fewer nodes."
            )
        return GsslError(
            f"a write was terminated, or timed out after {_WRITE_TIMEOUT_SECONDS} seconds on "
            "nodes that an open transaction has locked. Commit that transaction first."
        )
    if error.code == "Neo.TransientError.General.DatabaseUnavailable":
        return UnreachableError(f"Neo4j is starting or stopping: {message}.")
    if error.code == "Neo.ClientError.Security.Forbidden":
        return InputError(
            f"Neo4j denied access: {message}. Writing requires the role publisher, or the "
            "privileges MATCH, WRITE and NAME MANAGEMENT."
        )
    if error.code == "Neo.ClientError.Database.DatabaseNotFound":
        return InputError(f"{message}. SHOW DATABASES lists the existing databases.")
    return GsslError(f"Neo4j rejected a query: {message} ({error.code}).")


def _get_first_line(message: object) -> str:
    return str(message).strip().partition("\n")[0].rstrip(".:")
