"""Dead connections, old releases, missing privileges, and server memory limits and timeouts."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest
from neo4j import WRITE_ACCESS, Driver, GraphDatabase
from neo4j.exceptions import Forbidden, TransientError

import gssl_graph as gssl
from gssl_graph.cli import main
from gssl_neo4j import Neo4jGraph, batches, connect, connection, database
from gssl_neo4j.batches import MemoryPoolExhaustedError, TransactionLimitError, run_in_batches
from gssl_neo4j.database import Database
from gssl_neo4j.jobs import execution
from gssl_neo4j.jobs.worker import Worker
from neo4j_fixtures import VERSION, start_server

CREATE_PATH_QUERY = "CREATE (:P {k: 0, topic: 'A'})-[:R]->(:P {k: 1})-[:R]->(:P {k: 2, topic: 'B'})"
WRITTEN_COUNT_QUERY = "MATCH (n) RETURN count(n.gssl_label)"


class Proxy:
    """A TCP proxy on loopback between a driver and the test server."""

    def __init__(self, server):
        self._port = server.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.uri = f"bolt://127.0.0.1:{self._listener.getsockname()[1]}"
        self.rewrite = lambda data: data
        self._sockets = []
        self._dropped_sockets = set()
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def drop_connections_silently(self):
        self._dropped_sockets.update(self._sockets)

    def close(self):
        for endpoint in (self._listener, *self._sockets):
            with suppress(OSError):
                endpoint.shutdown(socket.SHUT_RDWR)
            endpoint.close()

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                socket_pair = (
                    self._listener.accept()[0],
                    socket.create_connection(("127.0.0.1", self._port)),
                )
                self._sockets += socket_pair
                for pair in (socket_pair, socket_pair[::-1]):
                    threading.Thread(target=self._forward_data, args=pair, daemon=True).start()

    def _forward_data(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                if source not in self._dropped_sockets:
                    target.sendall(self.rewrite(data))


@pytest.fixture
def proxy(neo4j_server, neo4j_driver, monkeypatch):
    neo4j_driver.execute_query(CREATE_PATH_QUERY)
    proxy = Proxy(neo4j_server)
    for name, value in (neo4j_server.env | {"NEO4J_URI": proxy.uri}).items():
        monkeypatch.setenv(name, value)
    yield proxy
    proxy.close()


@pytest.mark.parametrize("is_custom_driver", [True, False])
def test_write_recovers_from_silently_dropped_connections(
    proxy, neo4j_server, neo4j_driver, monkeypatch, is_custom_driver
):
    monkeypatch.setattr(connection, "_MAX_CONNECTION_LIFETIME_SECONDS", 0)
    auth = neo4j_server.username, neo4j_server.password
    liveness_options = {"liveness_check_timeout": 0, "connection_acquisition_timeout": 1}
    with (
        GraphDatabase.driver(proxy.uri, auth=auth, **liveness_options)
        if is_custom_driver
        else connect() as driver
    ):
        graph = Neo4jGraph(driver)
        result = gssl.classify(graph, "topic")
        with driver.session() as a, driver.session() as b, driver.session() as c:
            for session in (a, b, c):  # Three connections are then idle.
                session.begin_transaction()
        proxy.drop_connections_silently()
        result.write(graph)
    assert neo4j_driver.execute_query(WRITTEN_COUNT_QUERY).records[0][0] == 3


@pytest.mark.parametrize("role", [b"WRITE", b"READ"], ids=["no_writer", "no_routing_table"])
def test_write_is_retried_during_a_leader_election(
    proxy, neo4j_server, neo4j_driver, monkeypatch, role
):
    """The proxy removes a role from the routing table until the write has paused three times."""
    delays = []
    monkeypatch.setattr(database, "time", SimpleNamespace(sleep=delays.append))
    uri = proxy.uri.replace("bolt", "neo4j")
    auth = neo4j_server.username, neo4j_server.password
    with GraphDatabase.driver(uri, auth=auth) as driver:
        graph = Neo4jGraph(driver, database="neo4j")
        # A time to live of 0 instead of 300 seconds makes the driver fetch the table each time.
        proxy.rewrite = lambda data: data.replace(b"\x83ttl\xc9\x01\x2c", b"\x83ttl\xc9\x00\x00")
        result = gssl.classify(graph, "topic", method="rendezvous")
        proxy.rewrite = lambda data: data.replace(role, role.lower()) if len(delays) < 3 else data
        result.write(graph)
    assert len(delays) == 3
    assert neo4j_driver.execute_query(WRITTEN_COUNT_QUERY).records[0][0] == 3


def test_first_connection_waits_for_a_leader(proxy, neo4j_server, monkeypatch):
    delays = []
    monkeypatch.setattr(database, "time", SimpleNamespace(sleep=delays.append))
    monkeypatch.setenv("NEO4J_URI", proxy.uri.replace("bolt", "neo4j"))
    proxy.rewrite = lambda data: data.replace(b"WRITE", b"write") if len(delays) < 3 else data
    with connect() as driver:
        assert Database(driver, None).run_read_query("RETURN 1") == [1]
    assert len(delays) == 3


def test_unsupported_server_version_is_rejected(proxy, neo4j_driver, capsys):
    agent = neo4j_driver.get_server_info().agent.encode()
    proxy.rewrite = lambda data: data.replace(agent, b"Neo4j/5.23.".ljust(len(agent), b"0"))
    for command in (["classify", "--label", "topic"], ["worker", "--once"]):
        assert main(["neo4j", *command]) == 1
        assert "needs 5.24 or later" in capsys.readouterr().err


def test_reads_use_write_access_mode(neo4j_driver, monkeypatch):
    """A routing driver sends a session to a follower unless its mode is WRITE."""
    neo4j_driver.execute_query(CREATE_PATH_QUERY)
    modes = set()
    session = Driver.session

    def record_access_mode(driver, **options):
        modes.add(options.get("default_access_mode"))
        return session(driver, **options)

    monkeypatch.setattr(Driver, "session", record_access_mode)
    gssl.classify(Neo4jGraph(neo4j_driver), "topic")
    assert modes == {WRITE_ACCESS}


def test_missing_token_privilege_is_reported_before_solving(
    proxy, neo4j_driver, monkeypatch, capsys
):
    """Community has no roles, so this simulates Enterprise's denial of new tokens to an editor."""

    class TokenCreationForbidden(Forbidden):
        code, message = "Neo.ClientError.Security.Forbidden", "Creating new names is not allowed"

    run_query = database.run_single_row_query

    def run_query_as_editor(runner, query, parameters):
        if "db.create" in query:
            listing = "db.labels()" if "Label" in query else "db.propertyKeys()"
            if parameters["name"] not in runner.run(f"CALL {listing}").value():
                raise TokenCreationForbidden
        return run_query(runner, query, parameters)

    classify = ["neo4j", "classify", "--label", "topic", "--prefix", "rights"]
    assert main(classify) == 0
    monkeypatch.setattr(database, "run_single_row_query", run_query_as_editor)
    assert main(classify) == 0  # The tokens already exist.

    monkeypatch.delattr(gssl, "classify")
    monkeypatch.delattr(execution, "classify")
    assert main([*classify, "--label-threshold", "0.5"]) == 1
    neo4j_driver.execute_query("MATCH (n {k: 2}) SET n.topic = 'Unheard'")
    assert main(classify) == 1
    assert capsys.readouterr().err.count("NAME MANAGEMENT") == 2
    neo4j_driver.execute_query("CREATE (:GsslJob {targetProperty: 'topic', prefix: 'rights'})")
    Worker(neo4j_driver, None, 20).serve_jobs(once=True)
    assert "publisher" in neo4j_driver.execute_query("MATCH (j:GsslJob) RETURN j.error")[0][0][0]


@pytest.fixture(scope="module")
def limited_driver():
    settings = {
        "dbms.memory.transaction.total.max": "32m",
        "db.transaction.timeout": "3s",
        "db.transaction.monitor.check.interval": "100ms",
    }
    with (
        start_server(VERSION, heap="256m", settings=settings) as server,
        server.driver() as driver,
    ):
        yield driver


def test_write_retries_until_memory_pool_is_released(limited_driver, monkeypatch):
    with limited_driver.session() as session, session.begin_transaction(timeout=60) as load:
        load.run("UNWIND range(1, 3000) AS k CREATE (:P {k: k, topic: k % 2})")
    graph = Neo4jGraph(limited_driver, key="k")
    result = gssl.classify(graph, "topic", method="rendezvous")
    pool_exhausted = threading.Event()
    is_memory_pool_error = database._is_memory_pool_error

    def record_memory_pool_error(error):
        if is_pool_error := is_memory_pool_error(error):
            pool_exhausted.set()
        return is_pool_error

    monkeypatch.setattr(database, "_is_memory_pool_error", record_memory_pool_error)
    with ThreadPoolExecutor(1) as pool:
        with ExitStack() as open_sessions:
            with pytest.raises(TransientError, match=r"total\.max"):  # noqa: PT012
                for _ in range(40):
                    transaction = open_sessions.enter_context(
                        limited_driver.session()
                    ).begin_transaction(timeout=60)
                    transaction.run("CREATE (:Large {text: $text})", text="x" * 2**19).consume()
            write_future = pool.submit(result.write, graph)
            assert pool_exhausted.wait(60)
            with pytest.raises(TimeoutError):  # The write blocks while the pool is full.
                write_future.result(2)
        write_future.result()
    assert limited_driver.execute_query(WRITTEN_COUNT_QUERY).records[0][0] == 3000


def test_read_timeout_raises_and_halves_batch(limited_driver):
    slow_query = "UNWIND range(1, $n) AS a UNWIND range(1, $n) AS b RETURN sum(a % b)"
    reader = Database(limited_driver, None)
    with pytest.raises(TransactionLimitError, match=r"db\.transaction\.timeout"):
        reader.run_read_query(slow_query, n=10**6)
    sums = run_in_batches(
        lambda batch: reader.run_read_query(slow_query, n=10**6 if batch == slice(0, 2) else 2),
        2,
        2,
    )
    assert sums == [[1], [1]]


@pytest.mark.parametrize(
    ("error", "expected_max_size"), [(MemoryPoolExhaustedError, 64), (TransactionLimitError, 4)]
)
def test_batch_size_recovers_only_after_memory_pool_errors(monkeypatch, error, expected_max_size):
    delays = []
    errors = [error()] * 4
    monkeypatch.setattr(batches.time, "sleep", delays.append)
    monkeypatch.setattr(batches, "_SESSION_COUNT", 1)

    def process_batch(batch):
        if errors:
            raise errors.pop()
        return range(batch.start, batch.stop)

    results = run_in_batches(process_batch, 1000, 64)
    assert [row for batch in results for row in batch] == list(range(1000))
    assert (len(results[0]), max(map(len, results))) == (4, expected_max_size)
    assert len(delays) == (4 if error is MemoryPoolExhaustedError else 0)
