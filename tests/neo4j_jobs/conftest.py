"""A graph with closed-form probabilities, and a client that creates jobs with plain Cypher."""

import logging
import signal
import subprocess
from contextlib import contextmanager
from uuid import uuid4

import pytest
from neo4j import NotificationMinimumSeverity

from gssl_graph.cli import main
from gssl_neo4j.jobs.job import Job
from gssl_neo4j.jobs.worker import Worker
from workers import WORKER_COMMAND, wait_until

DEFAULT_SETTINGS = {"method": "rendezvous", "targetProperty": "topic"}


class JobClient:
    def __init__(self, driver):
        self.driver = driver

    def run_query(self, query, **parameters):
        """Return the first column of the result."""
        severity = NotificationMinimumSeverity.OFF
        with self.driver.session(notifications_min_severity=severity) as session:
            return session.run(query, parameters).value()

    def load_graph(self, unlabeled_count=3):
        """Create a graph in which node k has an edge of weight k to class A, and of 1 to B."""
        self.unlabeled_count = unlabeled_count
        self.run_query(
            "CREATE (a:P {k: -1, topic: 'A', other: 'X'}), (b:P {k: -2, topic: 'B', other: 'Y'}) "
            "WITH a, b UNWIND range(1, $count) AS k "
            "CREATE (a)<-[:R {weight: k}]-(:P {k: k})-[:S]->(b)",
            count=unlabeled_count,
        )

    def read_values(self, name="gssl_p_A"):
        """Return the property `name` of the initially unlabeled nodes that have it, by `k`."""
        query = "MATCH (n:P) WHERE n.k > 0 AND n[$name] IS NOT NULL RETURN [n.k, n[$name]]"
        return dict(self.run_query(query, name=name))

    def assert_probabilities(self, name="gssl_p_A"):
        expected = {k: k / (k + 1) for k in range(1, self.unlabeled_count + 1)}
        assert self.read_values(name) == pytest.approx(expected, abs=1e-6)

    def submit_job(self, **settings):
        settings = DEFAULT_SETTINGS | {"jobId": str(uuid4())} | settings
        self.run_query("CREATE (:GsslJob $settings)", settings=settings)
        return settings["jobId"]

    def get_job(self, job_id):
        return self.run_query("MATCH (j:GsslJob {jobId: $id}) RETURN properties(j)", id=job_id)[0]

    def update_job(self, job_id, **values):
        self.run_query("MATCH (j:GsslJob {jobId: $id}) SET j += $values", id=job_id, values=values)

    def wait_for_state(self, job_id, **expected):
        """Wait until the job has the `expected` properties, and return all its properties."""
        wait_until(lambda: expected.items() <= self.get_job(job_id).items())
        return self.get_job(job_id)

    def wait_until_finished(self, job_id):
        wait_until(lambda: "finishedAt" in self.get_job(job_id))
        return self.get_job(job_id)

    def drain_queue(self):
        """Run the equivalent of `gssl neo4j worker --once` in this process."""
        Worker(self.driver, None, 20).serve_jobs(once=True)

    def run_job(self, **settings):
        job_id = self.submit_job(**settings)
        self.drain_queue()
        return self.get_job(job_id)

    @contextmanager
    def lock_last_node(self):
        """Hold a write lock on the node with the highest id, which blocks a write's last batch."""
        with self.driver.session() as session, session.begin_transaction() as transaction:
            transaction.run(
                "MATCH (n:P) WITH n ORDER BY id(n) DESC LIMIT 1 SET n.x = 1 REMOVE n.x"
            ).consume()
            yield transaction

    def wait_until_blocked(self):
        query = (
            "SHOW TRANSACTIONS YIELD status, currentQuery WHERE status STARTS WITH 'Blocked' "
            "AND currentQuery CONTAINS 'gssl_confidence' RETURN status"
        )
        wait_until(lambda: self.run_query(query))


@pytest.fixture
def empty_db(neo4j_driver):
    return JobClient(neo4j_driver)


@pytest.fixture
def small_db(empty_db):
    empty_db.load_graph()
    return empty_db


@pytest.fixture
def large_db(empty_db):
    """A graph whose write needs more than one batch."""
    empty_db.load_graph(10_100)
    return empty_db


@pytest.fixture
def add_stage_hook(monkeypatch):
    """Return a function that schedules `callback(job)` for a job's progress report of `hook_stage`.

    That function returns the list to which all reported stages are appended. `occurrence` selects
    the report; the second one of "solving" comes from inside the solver.
    """

    def install_hook(hook_stage, callback, occurrence=1):
        record_progress = Job.record_progress
        stages = []

        def intercept_progress(job, stage, fraction):
            stages.append(stage)
            if stage == hook_stage and stages.count(stage) == occurrence:
                callback(job)
            record_progress(job, stage, fraction)

        monkeypatch.setattr(Job, "record_progress", intercept_progress)
        return stages

    return install_hook


@pytest.fixture
def run_worker_process(neo4j_server, tmp_path):
    """Return a function that runs `gssl neo4j worker --once`, with `variables` in its env file."""

    def run_process(**variables):
        lines = (f"{name}={value}\n" for name, value in (neo4j_server.env | variables).items())
        (tmp_path / "env").write_text("".join(lines))
        arguments = [*WORKER_COMMAND, "--once", "--env-file", tmp_path / "env"]
        return subprocess.run(arguments, capture_output=True, text=True, timeout=120)

    return run_process


@pytest.fixture
def run_worker_command(neo4j_server, tmp_path, monkeypatch):
    """Return a function that runs `gssl neo4j worker --once` in this process."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    logger = logging.getLogger("gssl_neo4j")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "setLevel", lambda _: None)

    def run_command(*flags, **variables):
        lines = (f"{name}={value}\n" for name, value in (neo4j_server.env | variables).items())
        (tmp_path / "env").write_text("".join(lines))
        return main(["neo4j", "worker", "--once", "--env-file", str(tmp_path / "env"), *flags])

    return run_command
