"""Compatibility with what release 0.1 stored: results, protocol 1 jobs and `:GsslRows` nodes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import gssl_graph as gssl
from gssl_neo4j import Neo4jGraph
from gssl_neo4j.jobs.worker import Worker
from neo4j_fixtures import format_marker
from workers import wait_until

CREATE_GRAPH = """
CREATE (:P:gssl_is_A {k: 0, topic: 'A', gssl_label: 'A', gssl_confidence: 1.0, gssl_p_A: 1.0,
                      gssl_p_B: 0.0, w_label: 'A', w_confidence: 1.0})
       <-[:R {weight: 3}]-
       (:P:gssl_is_A {k: 1, gssl_label: 'A', gssl_confidence: 0.75, gssl_p_A: 0.75,
                      gssl_p_B: 0.25, w_label: 'A', w_confidence: 0.75})
       -[:R]->
       (:P:gssl_is_B {k: 2, topic: 'B', gssl_label: 'B', gssl_confidence: 1.0, gssl_p_A: 0.0,
                      gssl_p_B: 1.0, w_label: 'B', w_confidence: 1.0})"""
SETTINGS = {"method": "rendezvous", "targetProperty": "topic"}
EFFECTIVE_SETTINGS = SETTINGS | {
    "orientation": "UNDIRECTED",
    "tolerance": 1e-6,
    "prefix": "gssl",
    "watch": False,
}
COUNTS = {
    **{"nodeCount": 3, "relationshipCount": 2, "classCount": 2, "knownCount": 2},
    **{"unreachedCount": 0, "nodesWritten": 3, "nodePropertiesWritten": 12},
    **{"preProcessingMillis": 5087, "computeMillis": 13, "writeMillis": 2672, "errorBound": 4e-15},
}
COMPLETED_RUN = {
    **{**SETTINGS, **COUNTS, "protocolVersion": 1, "attempts": 1, "runs": 1, "progress": 1.0},
    **{"nodesSkipped": 0, "workerId": "5c66e2f6-90f9-4415-9b25-ae3f2af64f7b"},
    **{f"configuration.{key}": value for key, value in EFFECTIVE_SETTINGS.items()},
}
QUEUED_JOB = SETTINGS | {
    **{"jobId": "old", "mode": "write", "protocolVersion": 1, "status": "QUEUED"},
    "givenKeys": ["jobId", *SETTINGS],
    "request": "write {jobId=old, method=rendezvous, targetProperty=topic}",
}
ROW_BATCH = {
    **{"token": "b7c96668", "part": 0, "rows": [0, 1, 2], "keys": ["A", "B"]},
    **{"class.0": "A", "class.1": "B", "classes": [0, 0, 1], "known": [True, False, True]},
    **{"confidence": [1.0, 0.75, 1.0], "probabilities": [1.0, 0.0, 0.75, 0.25, 0.0, 1.0]},
}
CREATE_JOB = "CREATE (j:GsslJob $job) SET j.createdAt = datetime()"
READ_UNLABELED_NODE = "MATCH (n:P {k: 1}) RETURN labels(n), properties(n)"


@pytest.fixture(autouse=True)
def stored_results(run_cypher):
    run_cypher("MATCH (n) DETACH DELETE n")
    run_cypher(CREATE_GRAPH)


def drain_queue(driver):
    Worker(driver, None, 20).serve_jobs(once=True)


def test_stored_result_is_readable_and_replaceable(run_cypher, driver):
    graph = Neo4jGraph(driver, key="k")
    result = gssl.classify(graph, {0: "X", 2: "Y"}, features=["gssl_p_A", "w_confidence"])
    assert dict(zip(result, result.graph.column("gssl_p_A"), strict=True)) == {0: 1, 1: 0.75, 2: 0}

    assert set(gssl.classify(graph, "gssl_label", method="rendezvous").known) == {0, 2}

    gssl.classify(graph, {0: "X", 2: "Y"}, method="rendezvous").write(graph)
    ((labels, properties),) = run_cypher(READ_UNLABELED_NODE)
    assert labels == ["P"]
    assert properties == pytest.approx(
        {"k": 1, "w_label": "A", "w_confidence": 0.75, "gssl_label": "X", "gssl_known": False}
        | {"gssl_confidence": 0.75, "gssl_p_X": 0.75, "gssl_p_Y": 0.25}
        | {"gssl_provenance": format_marker(None, "XY")}
    )


def test_finished_job_is_readable_and_can_be_requeued(run_cypher, driver):
    run_cypher(
        f"{CREATE_JOB}, j.finishedAt = datetime()",
        job=QUEUED_JOB | COMPLETED_RUN | {"status": "DONE"},
    )
    drain_queue(driver)
    (summary,) = run_cypher("CALL gssl.classify.write($config)", config=SETTINGS | {"jobId": "old"})
    assert {name: summary[name] for name in COUNTS} == COUNTS
    assert summary["configuration"] == EFFECTIVE_SETTINGS
    assert run_cypher("CALL gssl.jobs('old')")[0].values("status", "nodesWritten") == ["DONE", 3]

    run_cypher("MATCH (j:GsslJob) SET j.status = 'QUEUED'")
    drain_queue(driver)
    assert run_cypher("MATCH (j:GsslJob) RETURN j.status, j.runs")[0].values() == ["DONE", 2]


def test_queued_job_runs_and_watch_resumes(run_cypher, driver):
    watch = {"jobId": "live", "status": "WATCHING", "watch": True, "prefix": "w", "topK": 0}
    run_cypher(
        f"{CREATE_JOB}, j.nextCheckAt = datetime(), j.fingerprint = 'cc90aa2c:3'",
        job=COMPLETED_RUN | watch,
    )
    run_cypher(CREATE_JOB, job=QUEUED_JOB)
    drain_queue(driver)
    statuses = {job["jobId"]: job["status"] for job in run_cypher("CALL gssl.jobs()")}
    assert statuses == {"old": "DONE", "live": "WATCHING"}
    ((labels, properties),) = run_cypher(READ_UNLABELED_NODE)
    assert labels == ["P"]
    assert (properties["gssl_known"], properties["w_known"]) == (False, False)
    assert properties["w_confidence"] == pytest.approx(0.75)


def test_plugin_decodes_stored_row_batch(run_cypher):
    run_cypher("CREATE (:GsslWorker {aliveUntil: datetime() + duration({minutes: 1})})")
    run_cypher(
        "MATCH (n:P) WITH n ORDER BY n.k WITH collect(elementId(n)) AS nodes "
        "CREATE (r:GsslRows $rows) SET r.nodes = nodes, r.createdAt = datetime()",
        rows=ROW_BATCH,
    )
    final_state = COMPLETED_RUN | {"status": "DONE", "output.rows": ROW_BATCH["token"]}
    with ThreadPoolExecutor() as pool:
        call_future = pool.submit(run_cypher, "CALL gssl.classify.stream($config)", config=SETTINGS)
        wait_until(
            lambda: run_cypher(
                "MATCH (j:GsslJob) SET j += $final_state RETURN j", final_state=final_state
            )
        )
    assert [[row["node"]["k"], *row.values()[1:5]] for row in call_future.result()] == [
        [0, "A", 1, {"A": 1, "B": 0}, True],
        [1, "A", 0.75, {"A": 0.75, "B": 0.25}, False],
        [2, "B", 1, {"A": 0, "B": 1}, True],
    ]


def test_worker_writes_backward_compatible_row_batch(run_cypher, driver):
    run_cypher(CREATE_JOB, job=QUEUED_JOB | {"mode": "stream"})
    drain_queue(driver)
    ((rows,),) = run_cypher("MATCH (r:GsslRows) RETURN properties(r)")
    assert rows.keys() == {*ROW_BATCH, "nodes", "createdAt"}
    assert sorted(rows["probabilities"]) == pytest.approx(sorted(ROW_BATCH["probabilities"]))
