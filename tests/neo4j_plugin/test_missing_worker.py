"""The procedures fail instead of blocking when no worker is running."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from neo4j.exceptions import ClientError

from workers import start_worker_process, wait_until

CONFIG = {"nodeLabels": ["Paper"], "targetProperty": "topic", "method": "rendezvous"}


@pytest.mark.parametrize(
    "procedure", ["classify.write", "classify.stream", "classify.stats", "submit"]
)
def test_call_without_worker_fails_with_start_command(procedure, run_cypher):
    run_cypher("CREATE (:GsslWorker {aliveUntil: datetime() - duration({seconds: 1})})")
    with pytest.raises(ClientError, match=r"no worker.*gssl neo4j worker"):
        run_cypher(f"CALL gssl.{procedure}($config)", config=CONFIG)
    assert run_cypher("CALL gssl.jobs()") == []


def test_queued_job_can_be_listed_and_cancelled(run_cypher):
    run_cypher("CREATE (:GsslJob {jobId: 'plain'})")
    assert run_cypher("CALL gssl.jobs()")[0]["status"] == "QUEUED"
    assert run_cypher("CALL gssl.cancel('plain')")[0]["status"] == "CANCELLED"


def test_call_fails_when_worker_is_killed(server, driver, run_cypher):
    with (
        ThreadPoolExecutor() as pool,
        start_worker_process(server, "--lease", "3") as worker,
        driver.session() as session,
        session.begin_transaction() as blocking_transaction,
    ):
        blocking_transaction.run("MATCH (n:Paper) SET n.locked = true").consume()
        call_future = pool.submit(run_cypher, "CALL gssl.classify.write($config)", config=CONFIG)
        wait_until(lambda: run_cypher("MATCH (j:GsslJob {status: 'RUNNING'}) RETURN j"))
        worker.kill()
        with pytest.raises(ClientError, match=r"worker stopped.*gssl neo4j worker"):
            call_future.result(30)
    assert run_cypher("CALL gssl.jobs()")[0]["status"] == "CANCELLED"
