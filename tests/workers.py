"""Workers for tests, and a polling helper."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from gssl_neo4j.jobs.worker import Worker

WORKER_COMMAND = [Path(sys.executable).with_name("gssl"), "neo4j", "worker"]


def wait_until(condition, timeout=60):
    """Poll `condition()` for up to `timeout` seconds, and return its first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition is still false after {timeout} seconds"
        time.sleep(0.02)
    return value


class WorkerProcess(subprocess.Popen):
    def __init__(self, server, options, log_path):
        self._log_path = log_path
        with log_path.open("wb") as output:
            environment = os.environ | server.env
            super().__init__(
                [*WORKER_COMMAND, *options], env=environment, stdout=output, stderr=output
            )

    @property
    def log(self):
        return self._log_path.read_text(encoding="utf-8")

    def wait_until_ready(self):
        wait_until(lambda: "Waiting for jobs" in self.log or self.poll() is not None)
        assert self.poll() is None, self.log


@contextmanager
def start_worker_process(server, *options):
    """Run `gssl neo4j worker` for the sandbox `server`, and wait until it has registered."""
    with (
        TemporaryDirectory() as directory,
        WorkerProcess(server, options, Path(directory, "log")) as worker,
    ):
        try:
            worker.wait_until_ready()
            yield worker
        finally:
            worker.terminate()
            try:
                worker.wait(10)
            finally:
                worker.kill()


@contextmanager
def start_worker_thread(server):
    """Run a `Worker` with a short poll interval in this process, and wait until it has registered.

    It avoids the seconds that a new process spends on imports and on loading the compiled solver.
    """

    def count_live_workers():
        with driver.session(notifications_min_severity="OFF") as session:
            query = "MATCH (w:GsslWorker) WHERE w.aliveUntil > datetime() RETURN count(w)"
            return session.run(query).single()[0]

    with (
        patch("gssl_neo4j.jobs.worker._POLL_INTERVAL_SECONDS", 0.06),
        server.driver() as driver,
        ThreadPoolExecutor(1) as pool,
    ):
        initial_count = count_live_workers()
        worker = Worker(driver, None, 20)
        future = pool.submit(worker.serve_jobs, once=False)
        try:
            wait_until(lambda: future.done() or count_live_workers() > initial_count)
            yield worker
        finally:
            worker.request_stop()
            future.result(30)


def shorten_watch_interval(monkeypatch):
    """Make the workers in this process check each watch every 0.1 seconds."""
    monkeypatch.setattr("gssl_neo4j.jobs.watch.compute_check_interval", lambda _: 0.1)
