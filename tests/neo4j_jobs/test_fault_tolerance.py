"""Cancellation, concurrent workers, crashes, and graph changes during a run."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
from neo4j.exceptions import DriverError, Neo4jError

from gssl_neo4j.database import Database
from gssl_neo4j.jobs.job import LeaseLostError
from gssl_neo4j.jobs.queue import JobQueue
from workers import start_worker_process, start_worker_thread, wait_until

SHORT_LEASE = ("--lease", "1")


@pytest.mark.parametrize("cancellation", [{"cancel": True}, {"status": "CANCELLED"}])
def test_cancelled_queued_job_writes_nothing(small_db, cancellation):
    job = small_db.run_job(**cancellation)
    assert (job["status"], job.get("error"), small_db.read_values()) == ("CANCELLED", None, {})


def test_cancellation_interrupts_solver(small_db, add_stage_hook):
    small_db.run_query(  # A pseudo-random subgraph, so that the solver needs several iterations.
        "UNWIND range(4, 500) AS k CREATE (:P {k: k}) WITH count(*) AS count "
        "MATCH (n:P) WITH collect(n) AS nodes UNWIND range(0, 4000) AS i "
        "WITH nodes[i % 499] AS a, nodes[i * i % 491] AS b CREATE (a)-[:R]->(b)"
    )
    job_id = small_db.submit_job()

    def cancel_job(job):
        small_db.update_job(job_id, cancel=True)
        job.renew_lease()

    stages = add_stage_hook("solving", cancel_job, occurrence=2)
    small_db.drain_queue()
    assert stages == ["reading", "solving", "solving"]
    job = small_db.get_job(job_id)
    assert (job["status"], job.get("error"), small_db.read_values()) == ("CANCELLED", None, {})


def test_cancellation_during_write_reports_written_count(large_db):
    job_id = large_db.submit_job()
    with ThreadPoolExecutor() as pool, large_db.lock_last_node():
        worker_future = pool.submit(large_db.drain_queue)
        wait_until(lambda: large_db.get_job(job_id).get("progress", 0) > 0.6)
        assert large_db.wait_for_state(job_id, partlyWritten=True)["stage"] == "writing"
        large_db.update_job(job_id, cancel=True)
    worker_future.result()
    job = large_db.get_job(job_id)
    (written_count,) = large_db.run_query("MATCH (n:P) RETURN count(n.gssl_label)")
    assert 0 < written_count == job["nodesWritten"] < job["nodeCount"]
    assert job["status"] == "CANCELLED"
    assert f"incomplete: its last attempt set {written_count} nodes" in job["error"]


def test_cancelled_stream_deletes_row_nodes(small_db, monkeypatch):
    job_id = small_db.submit_job(mode="stream")
    write = Database.run_write_query

    def write_then_cancel(*arguments, **parameters):
        row = write(*arguments, **parameters)
        small_db.update_job(job_id, cancel=True)
        return row

    monkeypatch.setattr(Database, "run_write_query", write_then_cancel)
    small_db.drain_queue()
    assert small_db.get_job(job_id)["status"] == "CANCELLED"
    assert small_db.run_query("MATCH (r:GsslRows) RETURN r") == []


def test_concurrent_workers_run_each_job_exactly_once(small_db, neo4j_server, caplog):
    caplog.set_level(logging.INFO, "gssl_neo4j")
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(start_worker_thread(neo4j_server))
        small_db.run_query(
            "UNWIND range(1, 50) AS k CREATE (:GsslJob {jobId: 'j' + k, method: 'rendezvous', "
            "targetProperty: 'topic', prefix: 'x' + k % 5})"
        )

        def read_logged_job_ids():
            messages = [message for message in caplog.messages if message != "Waiting for jobs."]
            return [message.split()[1] for message in messages]

        wait_until(lambda: len(read_logged_job_ids()) >= 50)
        jobs = small_db.run_query("MATCH (j:GsslJob) RETURN properties(j)")
        assert sorted(read_logged_job_ids()) == sorted(repr(job["jobId"]) for job in jobs)
    assert {(job["status"], job["attempts"], job["runs"]) for job in jobs} == {("DONE", 1, 1)}
    assert len({job["workerId"] for job in jobs}) > 1
    for k in range(5):
        small_db.assert_probabilities(f"x{k}_p_A")


def test_writes_with_same_prefix_are_serialized(small_db):
    first_id = small_db.submit_job()
    with ThreadPoolExecutor() as pool, small_db.lock_last_node():
        worker_future = pool.submit(small_db.drain_queue)
        small_db.wait_until_blocked()
        second_id = small_db.submit_job(targetProperty="other", overwrite=True)
        stats_id = small_db.submit_job(mode="stats")
        small_db.drain_queue()
        statuses = [
            small_db.get_job(job_id).get("status") for job_id in (first_id, second_id, stats_id)
        ]
        assert statuses == ["RUNNING", None, "DONE"]
    worker_future.result()
    small_db.assert_probabilities("gssl_p_X")
    assert small_db.read_values() == {}


def test_expired_lease_is_reclaimed_before_other_jobs_with_its_prefix(small_db):
    watch_id = small_db.run_job(watch=True)["jobId"]
    queue = JobQueue(Database(small_db.driver, None), 20)
    expired_job = queue.claim_job(checked_ids=())
    small_db.run_query("MATCH (j:GsslJob) SET j.leaseUntil = datetime() - duration({seconds: 1})")
    small_db.submit_job(targetProperty="other")
    assert queue.claim_job().properties["jobId"] == watch_id
    assert queue.claim_job() is None
    with pytest.raises(LeaseLostError):
        expired_job.update_properties({"status": "RUNNING"})


def test_job_is_retried_after_worker_is_killed_during_write(large_db, neo4j_server):
    job_id = large_db.submit_job()
    with large_db.lock_last_node(), start_worker_process(neo4j_server, *SHORT_LEASE) as worker:
        large_db.wait_for_state(job_id, partlyWritten=True)
        worker.kill()
    wait_until(lambda: large_db.drain_queue() or "finishedAt" in large_db.get_job(job_id))
    job = large_db.get_job(job_id)
    assert (job["status"], job["nodesWritten"]) == ("DONE", job["nodeCount"])
    assert job["attempts"] > 1
    assert "partlyWritten" not in job
    large_db.assert_probabilities()


def test_job_fails_after_max_attempts(large_db, neo4j_server):
    job_id = large_db.submit_job()
    with large_db.lock_last_node():
        for attempt in (1, 2, 3):
            with start_worker_process(neo4j_server, *SHORT_LEASE) as worker:
                large_db.wait_for_state(job_id, attempts=attempt, partlyWritten=True)
                worker.kill()
    wait_until(lambda: large_db.drain_queue() or "finishedAt" in large_db.get_job(job_id))
    job = large_db.get_job(job_id)
    assert job["status"] == "FAILED"
    assert "stopped during each of 3 attempts" in job["error"]
    assert "The write is incomplete" in job["error"]


def test_sigterm_requeues_job_blocked_on_lock(small_db, neo4j_server):
    job_id = small_db.submit_job()
    with start_worker_process(neo4j_server) as worker:
        with small_db.lock_last_node():
            small_db.wait_until_blocked()
            worker.terminate()
            small_db.wait_for_state(job_id, status="QUEUED")
        assert worker.wait(30) == 0
        assert "Traceback" not in worker.log
    assert small_db.read_values() == {}
    small_db.drain_queue()
    assert (small_db.get_job(job_id)["status"], small_db.get_job(job_id)["attempts"]) == ("DONE", 1)
    small_db.assert_probabilities()


@pytest.mark.parametrize("shutdown_method", ["kill", "stop"])
def test_job_completes_after_server_restart_during_write(large_db, neo4j_server, shutdown_method):
    job_id = large_db.submit_job()
    with (
        start_worker_process(neo4j_server, *SHORT_LEASE) as worker,
        neo4j_server.driver() as idle_driver,
    ):
        Database(idle_driver, None)
        # The shutdown aborts the transaction that holds the lock.
        with suppress(DriverError, Neo4jError), large_db.lock_last_node():
            large_db.wait_for_state(job_id, partlyWritten=True)
            getattr(neo4j_server, shutdown_method)()
        neo4j_server.start()
        # This read succeeds although the driver's pooled connection is stale.
        assert Database(idle_driver, None).run_read_query("RETURN 1") == [1]
        with neo4j_server.driver() as large_db.driver:
            job = large_db.wait_until_finished(job_id)
            assert (job["status"], job.get("error")) == ("DONE", None)
            assert job["nodesWritten"] == job["nodeCount"]
            large_db.assert_probabilities()
        assert worker.poll() is None
        assert neo4j_server.password not in worker.log


def test_nodes_replaced_during_solve_are_skipped(small_db, add_stage_hook):
    # The second statement simulates id reuse: the id now belongs to a node with another key.
    changes = (
        "MATCH (n {k: 3}) DETACH DELETE n CREATE (:P {k: 7})",
        "MATCH (n {k: 2}) SET n.k = 8",
    )
    add_stage_hook("solving", lambda _: list(map(small_db.run_query, changes)))
    job = small_db.run_job(keyProperty="k")
    assert (job["status"], job["nodesWritten"], job["nodesSkipped"]) == ("DONE", 3, 2)
    assert small_db.read_values() == pytest.approx({1: 0.5})


def test_deleted_node_counts_as_skipped_without_key_property(small_db, add_stage_hook):
    add_stage_hook("solving", lambda _: small_db.run_query("MATCH (n {k: 3}) DETACH DELETE n"))
    job = small_db.run_job()
    assert (job["status"], job["nodesWritten"], job["nodesSkipped"]) == ("DONE", 4, 1)


@pytest.mark.parametrize("initial_value", ["0", "n.k"])
def test_concurrent_counter_updates_skip_no_node(empty_db, initial_value):
    empty_db.load_graph(2000)
    empty_db.run_query(f"MATCH (n:P) SET n.visits = {initial_value}")
    empty_db.run_job()
    job_id = empty_db.submit_job(targetProperty="other", overwrite=True)
    with ThreadPoolExecutor() as pool:
        worker_future = pool.submit(empty_db.drain_queue)
        while not worker_future.done():
            empty_db.driver.execute_query(
                "MATCH (n:P WHERE n.k % 2 = 1) SET n.visits = n.visits + 1"
            )
    assert (empty_db.get_job(job_id)["status"], empty_db.get_job(job_id)["nodesSkipped"]) == (
        "DONE",
        0,
    )
    empty_db.assert_probabilities("gssl_p_X")


@pytest.mark.parametrize("mode", ["write", "stream"])
def test_ambiguous_node_identity_fails_job_and_preserves_results(small_db, add_stage_hook, mode):
    small_db.run_job()
    change = "MATCH (n {k: 2})-[r:S]->() SET n.old = n.k, n.k = null DELETE r"
    add_stage_hook("solving", lambda _: small_db.run_query(change))
    job = small_db.run_job(targetProperty="other", mode=mode)
    assert job["status"] == "FAILED"
    assert "name a unique property as keyProperty" in job["error"]
    small_db.run_query("MATCH (n {old: 2}) SET n.k = 2")
    small_db.assert_probabilities()


def test_nodes_replaced_during_write_are_skipped(small_db):
    job_id = small_db.submit_job(keyProperty="k")
    with ThreadPoolExecutor() as pool, small_db.driver.session() as session:
        with session.begin_transaction() as transaction:
            transaction.run("MATCH (n {k: 3}) DETACH DELETE n CREATE (:P {k: 7})").consume()
            worker_future = pool.submit(small_db.drain_queue)
            small_db.wait_until_blocked()
        worker_future.result()
    job = small_db.get_job(job_id)
    assert (job["status"], job["nodesWritten"], job["nodesSkipped"]) == ("DONE", 4, 1)
    assert small_db.read_values() == pytest.approx({1: 1 / 2, 2: 2 / 3})


def test_deleted_job_writes_nothing(small_db, add_stage_hook):
    small_db.submit_job()
    add_stage_hook("solving", lambda _: small_db.run_query("MATCH (j:GsslJob) DELETE j"))
    small_db.drain_queue()
    assert small_db.read_values() == {}
