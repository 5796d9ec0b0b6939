"""Starting and stopping the temporary server."""

import hashlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Self

lazy from neo4j import Driver, GraphDatabase
lazy from neo4j.exceptions import DriverError, Neo4jError

from gssl_graph import GsslError, InputError
from gssl_neo4j.sandbox import supervisor
from gssl_neo4j.sandbox.install import RELEASES, find_java, select_release
from gssl_neo4j.sandbox.plugin import get_plugin_jar

_LOOPBACK = "127.0.0.1"
_STARTUP_TIMEOUT_SECONDS = 180
_HASH_ROUNDS = 1024
_OPENED_PACKAGES = ("java.nio", "java.io", "sun.nio.ch", "java.util.concurrent")
_SETTINGS = {
    "server.default_listen_address": _LOOPBACK,
    "server.default_advertised_address": _LOOPBACK,
    "server.directories.import": "import",
    "server.http.enabled": "false",
    "dbms.security.auth_enabled": "true",
    "dbms.usage_report.enabled": "false",
    "client.allow_telemetry": "false",
    "db.tx_log.preallocate": "false",
    "db.tx_log.rotation.retention_policy": "keep_none",
    "server.memory.pagecache.size": "1g",
}


class Sandbox:
    """A temporary Neo4j server. It is stopped and its data is deleted when the `with` block ends.

    It listens only on loopback, requires a random password, and has the `gssl.*` procedures.
    It needs Java, and the first time Maven, with JDK 25 unless the package has the plugin's jar.

    Parameters
    ----------
    version
        `LTS`, for Java 17 or 21; or `LATEST`, which uses Cypher 25, for Java 21 or 25.
        The default is the newest release that supports the Java in `java_home`.
    java_home
        The Java installation that runs the server. The default is JAVA_HOME, or else the PATH.
    heap
        The maximum Java heap size, such as "256m".
    plugins
        Additional jars to load.
    settings
        Additional settings for neo4j.conf.
    worker
        Whether to run a worker too, which logs to standard error.
    """

    username = "neo4j"
    database = "neo4j"
    home: Path
    """The server's directory, with its data, its logs, and the `import` directory of `LOAD CSV`."""
    port: int

    def __init__(
        self,
        version: str | None = None,
        *,
        java_home: str | Path | None = None,
        heap: str = "2g",
        plugins: Iterable[str | Path] = (),
        settings: Mapping[str, str] | None = None,
        worker: bool = False,
    ) -> None:
        if version is not None and version not in RELEASES:
            raise InputError.from_unknown_name("sandbox version", version, RELEASES)
        self.password = secrets.token_hex(16)
        self._java = find_java(java_home)
        self._release = select_release(version, self._java)
        self._heap = heap
        self._plugins = tuple(plugins)
        self._settings = dict(settings or {})
        self._server_supervisor: subprocess.Popen[bytes] | None = None
        self._has_worker = worker
        self._worker_supervisor: subprocess.Popen[bytes] | None = None

    @property
    def version(self) -> str:
        """The version of Neo4j."""
        return self._release.version

    @property
    def uri(self) -> str:
        return f"bolt://{_LOOPBACK}:{self.port}"

    @property
    def env(self) -> dict[str, str]:
        """The NEO4J_* variables for connecting to this server."""
        return {
            "NEO4J_URI": self.uri,
            "NEO4J_USERNAME": self.username,
            "NEO4J_PASSWORD": self.password,
            "NEO4J_DATABASE": self.database,
        }

    def driver(self) -> Driver:
        """Return a new driver for this server. The caller must close it."""
        return GraphDatabase.driver(self.uri, auth=(self.username, self.password))

    def __enter__(self) -> Self:
        self._jar_directory = self._release.fetch_jars()
        self.home = Path(mkdtemp(prefix="gssl-neo4j-"))
        try:
            self._create_home_files()
            self.start()
            if self._has_worker:
                self._start_worker()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        # A clean shutdown would take seconds to flush data that is then deleted.
        if self._worker_supervisor is not None:
            self._worker_supervisor.communicate(supervisor.KILL)
            self._worker_supervisor = None
        self.kill()
        shutil.rmtree(self.home, ignore_errors=True)

    def start(self) -> None:
        """Start again after `stop` or `kill`, with the same data, port and password."""
        if self._server_supervisor is not None:
            return
        with (self.home / "console.log").open("wb") as log:
            self._server_supervisor = self._spawn_supervised_process(
                self._build_java_command(), stdout=log, stderr=log
            )
        deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
        while not self._has_query_result():
            if self._server_supervisor.poll() is not None or time.monotonic() > deadline:
                raise self._build_server_error("did not start")
            time.sleep(0.1)

    def stop(self) -> None:
        """Shut the server down and keep its data."""
        self._stop_server(supervisor.SHUT_DOWN)

    def kill(self) -> None:
        """Kill the server, to simulate a crash. `start` recovers the committed transactions."""
        self._stop_server(supervisor.KILL)

    def restart(self) -> None:
        self.stop()
        self.start()

    def wait(self) -> None:
        """Block while the server runs, and restart the worker if it exits.

        Raises GsslError if the server exits unexpectedly.
        """
        while self._server_supervisor is not None:
            if self._server_supervisor.poll() is not None:
                raise self._build_server_error("exited unexpectedly")
            if self._worker_supervisor is not None and self._worker_supervisor.poll() is not None:
                self._worker_supervisor.communicate()
                self._worker_supervisor = self._spawn_worker()
            time.sleep(1)

    def _spawn_supervised_process(
        self, command: list[str], **options: Any
    ) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-I", supervisor.__file__, self.home, *command],
            cwd=self.home,
            stdin=subprocess.PIPE,
            start_new_session=True,  # Only the parent gets Ctrl-C, and then stops its children.
            **options,
        )

    def _start_worker(self) -> None:
        """Start the worker, and wait until it has registered itself in the database."""
        self._worker_supervisor = self._spawn_worker()
        deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
        while not self._has_query_result(
            "MATCH (n) RETURN 1"
        ):  # The first node is its :GsslWorker.
            if self._worker_supervisor.poll() is not None or time.monotonic() > deadline:
                raise GsslError(
                    "the sandbox's worker exited, or did not start within "
                    f"{_STARTUP_TIMEOUT_SECONDS} seconds."
                )
            time.sleep(0.1)

    def _spawn_worker(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", "gssl_graph", "neo4j", "worker"]
        return self._spawn_supervised_process(
            command, stdout=subprocess.DEVNULL, env=os.environ | self.env
        )

    def _stop_server(self, stop_request: bytes) -> None:
        if self._server_supervisor is not None:
            self._server_supervisor.communicate(stop_request)
            self._server_supervisor = None

    def _create_home_files(self) -> None:
        with socket.create_server((_LOOPBACK, 0)) as probe:
            self.port = probe.getsockname()[1]
        address = f"{_LOOPBACK}:{self.port}"
        settings = {
            **_SETTINGS,
            **self._release.settings,
            "server.bolt.listen_address": address,
            "server.bolt.advertised_address": address,
            **self._settings,
        }
        for directory in ("conf", "plugins", "import", "data/dbms"):
            (self.home / directory).mkdir(parents=True)
        lines = (f"{name}={value}\n" for name, value in settings.items())
        (self.home / "conf/neo4j.conf").write_text("".join(lines), encoding="utf-8")
        (self.home / "data/dbms/auth.ini").write_text(
            _format_auth_entry(self.username, self.password)
        )
        for jar in (get_plugin_jar(), *self._plugins):
            shutil.copy(jar, self.home / "plugins")

    def _build_java_command(self) -> list[str]:
        return [
            self._java.executable,
            f"-Xmx{self._heap}",
            "-XX:+UseParallelGC",
            "-XX:+ExitOnOutOfMemoryError",
            "--enable-native-access=ALL-UNNAMED",
            *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED_PACKAGES),
            "-cp",
            os.pathsep.join([str(self.home / "plugins" / "*"), str(self._jar_directory / "*")]),
            self._release.main_class,
            f"--home-dir={self.home}",
            f"--config-dir={self.home / 'conf'}",
            "--console-mode",
        ]

    def _has_query_result(self, query: str = "RETURN 1") -> bool:
        try:
            with self.driver() as driver, driver.session(database=self.database) as session:
                return bool(session.run(query).value())
        except DriverError, Neo4jError:
            return False

    def _build_server_error(self, description: str) -> GsslError:
        lines = (self.home / "console.log").read_text(errors="replace").splitlines()
        error_lines = [line for line in lines if "ERROR" in line or "Exception:" in line]
        return GsslError(
            f"Neo4j {description}. Last log lines: {' '.join((error_lines or lines)[-3:])}"
        )


def _format_auth_entry(username: str, password: str) -> str:
    """Return the line of `neo4j-admin dbms set-initial-password`, which replaces the default."""
    salt = secrets.token_bytes(32)
    digest = salt + password.encode()
    for _ in range(_HASH_ROUNDS):
        digest = hashlib.sha256(digest).digest()
    return f"{username}:SHA-256,{digest.hex()},{salt.hex()},{_HASH_ROUNDS}:\n"
