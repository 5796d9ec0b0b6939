"""Audits, `perClass`, and splits by time or group, as procedures and as plain jobs."""

import networkx as nx
import pytest
from neo4j.exceptions import ClientError

import gssl_graph as gssl
from gssl_neo4j import Neo4jGraph
from workers import wait_until

pytestmark = pytest.mark.usefixtures("shared_worker")

CONFIG = {"nodeLabels": ["Item"], "targetProperty": "topic", "keyProperty": "k", "method": "pgp"}
AUDIT_CONFIG = CONFIG | {"auditProperty": "checked"}
SET_ANSWERS = "MATCH (n:Item) WHERE n.k IN $keys SET n.topic = n.shop, n.checked = true"
READ_WRITTEN_KEYS = "MATCH (n:Item) WHERE n.gssl_label IS NOT NULL RETURN collect(n.k)"


@pytest.fixture(autouse=True)
def items(run_cypher):
    """Two communities of 200 nodes, of which every fourth is labeled. `shop` is the true class."""
    run_cypher(
        "UNWIND range(0, 399) AS k WITH k, ['A', 'B'][k / 200] AS shop "
        "CREATE (:Item {k: k, shop: shop, topic: CASE k % 4 WHEN 0 THEN shop END, "
        "day: date('2020-01-01') + duration({days: k % 200})})"
    )
    run_cypher(
        "MATCH (n:Item) WITH n ORDER BY n.k WITH collect(n) AS nodes UNWIND $edges AS edge "
        "WITH nodes[edge[0]] AS a, nodes[edge[1]] AS b CREATE (a)-[:LINKS]->(b)",
        edges=list(nx.random_partition_graph([200, 200], 0.08, 0.002, seed=0).edges),
    )


@pytest.fixture
def classify_items(driver):
    def classify_in_python(**settings):
        graph = Neo4jGraph(driver, nodes=["Item"], key="k")
        return gssl.classify(graph, "topic", method="pgp", **settings)

    return classify_in_python


def test_audit_cycle_matches_python(run_cypher, classify_items):
    rows = run_cypher("CALL gssl.sampleAuditNodes($config)", config=CONFIG | {"count": 80})
    assert set(rows[0].keys()) == {"node", "rank", "name", "runAgeSeconds", "recomputed"}
    keys = [row["node"]["k"] for row in rows]
    assert keys == gssl.sample_audit_nodes(classify_items(), 80)
    run_cypher(SET_ANSWERS, keys=keys)
    result = classify_items(audit_property="checked")

    (row,) = run_cypher("CALL gssl.evaluate($config)", config=AUDIT_CONFIG)
    evaluation = gssl.evaluate(result)
    assert row.values("basis", "basisDescription", "knownCount") == ["audit", "80 audit labels", 80]
    assert row.values("accuracy", "microF1", "exactMatch") == pytest.approx(
        [evaluation.accuracy, evaluation.micro_f1, evaluation.exact_match]
    )

    (row,) = run_cypher("CALL gssl.classify.write($c)", c=AUDIT_CONFIG | {"precision": 0.9})
    accepted = result.accept(0.9)
    assert row.values("knownCount", "auditCount", "nodesWritten") == [180, 80, len(accepted)]
    assert (row["accepted"]["basis"], row["accepted"]["pairCount"]) == ("audit", len(accepted))
    assert set(run_cypher(READ_WRITTEN_KEYS)[0][0]) == set(accepted) != set()

    (row,) = run_cypher("CALL gssl.classify.stats($c)", c=AUDIT_CONFIG | {"precision": 0.99})
    assert row["accepted"]["auditLabelsNeeded"] == result.accept(0.99).audit_labels_needed > 0


def test_per_class_leaves_out_class_with_too_few_audit_labels(run_cypher, classify_items):
    run_cypher(SET_ANSWERS, keys=[*range(1, 200, 4), 201, 202, 203])
    config = AUDIT_CONFIG | {"precision": 0.9, "perClass": True}
    (row,) = run_cypher("CALL gssl.classify.write($config)", config=config)
    accepted = classify_items(audit_property="checked").accept(0.9, per_class=True)
    assert row["accepted"]["perClass"] == [
        pytest.approx({"class": name} | vars(entry)) for name, entry in accepted.per_class.items()
    ]
    assert set(run_cypher(READ_WRITTEN_KEYS)[0][0]) == set(accepted)
    rows = run_cypher("CALL gssl.classify.stream($config)", config=config)
    assert {row["predictedClass"] for row in rows} == {"A"}
    assert not run_cypher(
        "CALL db.propertyKeys() YIELD propertyKey "
        "WHERE propertyKey =~ 'accepted.*[.][AB]([.].*)?' RETURN propertyKey"
    )


def test_sample_from_job_has_own_seed_and_reuses_run(run_cypher, classify_items):
    run_cypher("CALL gssl.classify.stats($config)", config=CONFIG | {"jobId": "fitted"})
    rows = run_cypher("CALL gssl.sampleAuditNodes({fromJob: 'fitted', randomSeed: 5})")
    assert [row["node"]["k"] for row in rows] == gssl.sample_audit_nodes(classify_items(), seed=5)
    assert not rows[0]["recomputed"]


def test_plain_jobs_store_sample_and_acceptance(run_cypher):
    def run_job(settings):
        run_cypher("MATCH (j:GsslJob) DELETE j")
        run_cypher("CREATE (:GsslJob $job)", job=settings)
        query = "MATCH (j:GsslJob WHERE j.finishedAt IS NOT NULL) RETURN j"
        return wait_until(lambda: run_cypher(query))[0][0]

    job = run_job(CONFIG | {"mode": "sampleAuditNodes", "count": 60, "randomSeed": 1})
    assert not [name for name in job if name.startswith("predicted")]
    run_cypher(
        "MATCH (n) WHERE elementId(n) IN $ids SET n.topic = n.shop, n.checked = true",
        ids=job["answer.node"],
    )
    job = run_job(AUDIT_CONFIG | {"precision": 0.9})
    assert (job["auditCount"], job["accepted.basisDescription"]) == (60, "60 audit labels")
    assert job["accepted.perClass.class"] == ["A", "B"]
    assert sum(job["accepted.perClass.count"]) == job["nodesWritten"] > 0


def test_write_splits_by_time_or_group(run_cypher, classify_items):
    config = CONFIG | {"precision": 0.7}
    (row,) = run_cypher("CALL gssl.classify.write($c)", c=config | {"timeProperty": "day"})
    assert row["accepted"]["basis"] == "time"
    assert set(run_cypher(READ_WRITTEN_KEYS)[0][0]) == set(classify_items(time="day").accept(0.7))
    # Each shop has one class, so the labels of one shop predict none of the other.
    with pytest.raises(ClientError, match="accepts no prediction"):
        run_cypher("CALL gssl.classify.write($c)", c=config | {"groupProperty": "shop"})


def test_watch_reacts_to_changed_audit_marks_and_groups(run_cypher):
    def wait_for_job(predicate):
        query = f"MATCH (j:GsslJob {{jobId: 'live'}}) WHERE {predicate} RETURN j"
        return wait_until(lambda: run_cypher(query))[0][0]

    run_cypher("MATCH (n:Item) SET n.checked = n.k % 8 = 0, n.batch = n.k % 7")
    config = AUDIT_CONFIG | {"groupProperty": "batch", "precision": 0.8, "watch": True}
    run_cypher("CALL gssl.submit($config)", config=config | {"jobId": "live"})
    try:
        assert wait_for_job("j.auditCount = 50")["accepted.basis"] == "audit"
        run_cypher("MATCH (n:Item) SET n.checked = false")
        assert wait_for_job("j.auditCount = 0")["accepted.basis"] == "group"
        run_cypher("MATCH (n:Item) SET n.batch = n.shop")
        wait_for_job("j.`accepted.count` = 0")
    finally:
        run_cypher("CALL gssl.cancel('live')")


@pytest.mark.parametrize(
    ("procedure", "settings", "message"),
    [
        ("classify.write", {"perClass": True}, "perClass requires precision"),
        ("classify.write", {"perClass": 1, "precision": 0.9}, "perClass is 1"),
        ("classify.write", {"auditProperty": "chcked"}, "no node property 'chcked'"),
        ("sampleAuditNodes", {"randomSeed": -1}, "randomSeed is -1"),
        ("sampleAuditNodes", {"method": "rank"}, "needs known classes"),
        ("rank.stats", {"method": "rank", "auditProperty": "k"}, "rank takes no auditProperty"),
    ],
)
def test_invalid_settings_are_rejected(run_cypher, procedure, settings, message):
    with pytest.raises(ClientError, match=message):
        run_cypher(f"CALL gssl.{procedure}($config)", config=CONFIG | settings)
