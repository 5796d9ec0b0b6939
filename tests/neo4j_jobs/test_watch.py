"""Jobs with `watch: true`."""

import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl
from gssl_neo4j import Neo4jGraph, adapter
from gssl_neo4j.jobs import watch as watch_module
from gssl_neo4j.jobs.worker import Worker
from planted import sample_planted_edges
from workers import shorten_watch_interval, start_worker_thread


def test_watch_reruns_after_each_change_and_writes_only_changed_nodes(small_db):
    job_id = small_db.submit_job(watch=True, keyProperty="k")

    def apply_change(change):
        small_db.run_query(change)
        small_db.drain_queue()
        job = small_db.get_job(job_id)
        assert job["status"] == "WATCHING"
        return job["runs"], job["nodesWritten"]

    assert apply_change("RETURN 1") == (1, 5)
    assert apply_change("MATCH (n:P) SET n.unrelated = 1") == (1, 5)
    assert apply_change("MATCH ({k: 1})-[r:R]->() SET r.weight = 9") == (2, 1)
    assert apply_change("MATCH (n {k: 2}) SET n.topic = 'B'") == (3, 1)
    assert apply_change("MATCH (b {k: -2}) CREATE (:P {k: 4})-[:S]->(b)") == (4, 1)
    assert small_db.read_values() == pytest.approx({1: 0.9, 2: 0, 3: 0.75, 4: 0})
    # Simulates a reload of the same data, which removes the written properties.
    assert apply_change("MATCH (n {k: 4}) SET n = {k: 4}") == (5, 1)
    assert apply_change("MATCH (j:GsslJob) SET j.topK = 0") == (6, 6)
    assert small_db.read_values() == {}


def test_watch_recovers_from_invalid_edge_weight(small_db):
    job_id = small_db.run_job(watch=True)["jobId"]
    for weight, error in ((-1, "weight -1"), (-1, "weight -1"), (9, None)):
        small_db.run_query("MATCH ({k: 1})-[r:R]->() SET r.weight = $weight", weight=weight)
        small_db.drain_queue()
        job = small_db.get_job(job_id)
        assert job["status"] == "WATCHING"
        assert error in job["error"] if error else "error" not in job
        assert small_db.read_values()[1] == pytest.approx(0.5 if error else 0.9)


def test_watch_fails_if_first_run_fails(small_db):
    assert small_db.run_job(watch=True, targetProperty="topik")["status"] == "FAILED"
    job_id = small_db.run_job(watch=True)["jobId"]
    small_db.update_job(job_id, cancel=True)
    small_db.drain_queue()
    small_db.update_job(job_id, status="QUEUED", cancel=None, targetProperty="topik")
    small_db.drain_queue()
    assert small_db.get_job(job_id)["status"] == "FAILED"


def test_watch_preserves_multi_label_node_labels(small_db):
    small_db.run_query("CREATE (:gssl_is_Z) WITH 1 AS _ MATCH (n {k: -1}) SET n.topic = ['A', 'Z']")
    job_id = small_db.run_job(watch=True, keyProperty="k", nodeLabels="P", labelThreshold=0.6)[
        "jobId"
    ]
    small_db.run_query("MATCH ({k: 1})-[r:R]->() SET r.weight = 9")
    small_db.drain_queue()
    assert small_db.get_job(job_id)["nodesWritten"] == 1
    assert small_db.run_query("MATCH (n:gssl_is_A:gssl_is_Z) RETURN n.k ORDER BY n.k") == [
        -1,
        1,
        2,
        3,
    ]


def test_worker_checks_watch_until_cancelled(small_db, neo4j_server, monkeypatch):
    shorten_watch_interval(monkeypatch)
    with start_worker_thread(neo4j_server):
        job_id = small_db.submit_job(watch=True)
        small_db.wait_for_state(job_id, status="WATCHING", runs=1)
        small_db.run_query("MATCH (n {k: 2}) SET n.topic = 'B'")
        small_db.wait_for_state(job_id, status="WATCHING", runs=2)
        assert small_db.read_values()[2] == 0
        small_db.update_job(job_id, cancel=True)
        job = small_db.wait_until_finished(job_id)
    assert (job["status"], job.get("error")) == ("CANCELLED", None)
    assert small_db.run_query("MATCH (w:GsslWorker) RETURN w") == []


def test_watch_cancelled_during_check_remains_cancelled(small_db, add_stage_hook):
    job_id = small_db.run_job(watch=True)["jobId"]
    add_stage_hook("reading", lambda _: small_db.update_job(job_id, status="CANCELLED"))
    small_db.drain_queue()
    assert small_db.get_job(job_id)["status"] == "CANCELLED"


@pytest.mark.parametrize("watch", [True, False])
def test_watch_locks_its_prefix_until_cancelled(small_db, watch):
    first_id = small_db.submit_job(watch=True)
    second_id = small_db.submit_job(watch=watch, targetProperty="other")
    small_db.drain_queue()
    assert small_db.get_job(first_id)["status"] == "WATCHING"
    assert small_db.get_job(second_id)["status"] == "FAILED"
    assert f"the watch {first_id!r}" in small_db.get_job(second_id)["error"]
    assert "Choose another prefix" in small_db.get_job(second_id)["error"]
    graph = Neo4jGraph(small_db.driver)
    with pytest.raises(gssl.InputError, match="the watch"):
        gssl.classify(graph, "other").write(graph)
    small_db.assert_probabilities()

    assert "error" not in small_db.run_job(watch=watch, targetProperty="other", prefix="other")
    small_db.update_job(first_id, cancel=True)
    assert "error" not in small_db.run_job(watch=watch, targetProperty="other", overwrite=True)
    small_db.assert_probabilities("gssl_p_X")


def test_watches_on_disjoint_nodes_can_use_same_prefix(small_db):
    small_db.run_query("CREATE (:Q {topic: 'A'})-[:R]->(:Q)")
    assert {small_db.run_job(watch=True, nodeLabels=label)["status"] for label in "PQ"} == {
        "WATCHING"
    }


def test_watch_restores_externally_modified_results(small_db):
    small_db.run_job(watch=True)
    small_db.run_query("MATCH (n {k: 3}) SET n.gssl_label = 'B'")
    small_db.drain_queue()
    assert small_db.run_query("MATCH (n {k: 3}) RETURN n.gssl_label") == ["A"]


@pytest.mark.parametrize("wildcard", ["*", True])
def test_wildcard_features_exclude_result_properties(small_db, wildcard):
    small_db.run_query("MATCH (n:P) SET n.color = ['red', 'blue'][n.k % 2]")
    job = small_db.run_job(
        watch=True, method="auto", featureProperties=wildcard, labelThreshold=0.1
    )
    assert job["learned.properties.color"] == "category"
    assert any(key.startswith("learned.sources.") for key in job)
    for change, run_count in (("RETURN 1", 1), ("MATCH (n:P {k: 1}) SET n.color = 'red'", 2)):
        small_db.run_query(change)
        small_db.drain_queue()
        assert small_db.get_job(job["jobId"])["runs"] == run_count


@pytest.mark.parametrize("settings", [{"method": "auto"}, {"method": "pgp", "tolerance": 0.01}])
def test_node_insertion_rewrites_few_nodes(empty_db, settings):
    graph = nx.planted_partition_graph(3, 1000, 0.006, 0.001, seed=0)
    empty_db.run_query(
        "UNWIND range(0, 2999) AS k CREATE (n:P "
        "{k: k, topic: CASE k % 10 WHEN 0 THEN k / 1000 END}) "
        "WITH collect(n) AS nodes UNWIND $edges AS edge WITH nodes[edge[0]] AS a, "
        "nodes[edge[1]] AS b CREATE (a)-[:R]->(b)",
        edges=list(graph.edges),
    )
    worker = Worker(empty_db.driver, None, 20)  # Both checks must use the same run cache.
    job_id = empty_db.submit_job(watch=True, **settings)
    worker.serve_jobs(once=True)
    empty_db.wait_for_state(job_id, status="WATCHING", runs=1)
    before = [empty_db.read_values(f"gssl_p_{index}") for index in range(3)]
    empty_db.run_query(
        "MATCH (n:P) WHERE n.k IN [1, 1001] WITH collect(n) AS neighbors "
        "CREATE (new:P {k: 3000}) FOREACH (n IN neighbors | CREATE (new)-[:R]->(n))"
    )
    worker.serve_jobs(once=True)
    job = empty_db.wait_for_state(job_id, status="WATCHING", runs=2)
    after = [empty_db.read_values(f"gssl_p_{index}") for index in range(3)]
    assert 3000 in after[0]
    assert job["nodesWritten"] < 30
    differences = [
        max(abs(a[k] - b[k]) for a, b in zip(after, before, strict=True)) for k in before[0]
    ]
    relabeled_count = sum(0 < difference < 0.009 for difference in differences)
    assert relabeled_count <= (3 if settings["method"] == "pgp" else 0)


def test_node_with_reused_id_is_treated_as_new(small_db, monkeypatch):
    graph_source = Neo4jGraph(small_db.driver)
    result = gssl.classify(graph_source, "topic")
    (node,) = small_db.run_query("MATCH (n {k: 3}) SET n = {k: 99} RETURN elementId(n)")
    small_db.run_query("MATCH ({k: 99})-[r:S]->() DELETE r")
    monkeypatch.setattr(watch_module, "update", lambda old, graph: set(old.nodes))
    retained_nodes = watch_module.update_result(
        result, adapter.read(graph_source, result.problem.settings.request)
    )
    assert set(result.nodes) - retained_nodes == {node}


def test_watch_refits_after_relationship_types_are_swapped(small_db):
    rng, true_classes = np.random.default_rng(0), np.arange(300) % 2
    edges = [
        [int(source), int(target), relation]
        for relation, shift in (("SAME", 0), ("OTHER", 1))
        for source, target in np.transpose(
            sample_planted_edges(rng, true_classes, 900, lambda k, s=shift: k + s, homophily=1)
        )
    ]
    small_db.run_query(
        "UNWIND range(0, 299) AS k "
        "CREATE (n:Q {k: k, topic: CASE WHEN k < 90 THEN k % 2 END}) "
        "WITH collect(n) AS nodes UNWIND $edges AS edge "
        "WITH nodes[edge[0]] AS source, nodes[edge[1]] AS target, edge[2] AS name "
        "CREATE (source)-[:$(name)]->(target)",
        edges=edges,
    )
    job_id = small_db.run_job(watch=True, method="auto", nodeLabels="Q", keyProperty="k")["jobId"]
    small_db.run_query(
        "MATCH (a:Q)-[r]->(b:Q) WITH a, b, r, {SAME: 'OTHER', OTHER: 'SAME'}[type(r)] AS name "
        "DELETE r CREATE (a)-[:$(name)]->(b)"
    )
    small_db.drain_queue()
    (accuracy,) = small_db.run_query(
        "MATCH (n:Q) WHERE n.topic IS NULL RETURN avg(toInteger(n.gssl_label = n.k % 2))"
    )
    assert small_db.get_job(job_id)["runs"] == 2
    assert accuracy > 0.95
