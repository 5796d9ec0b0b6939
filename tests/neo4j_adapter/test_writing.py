"""A write updates only the nodes that were read."""

import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import networkx as nx
import pytest

import gssl_graph as gssl
from gssl_neo4j import Neo4jGraph, writing
from gssl_neo4j.matching import match_nodes
from gssl_neo4j.selection import Selection
from gssl_neo4j.writing import ResultWriter, WriteSummary
from neo4j_fixtures import format_marker
from workers import WORKER_COMMAND, wait_until

CREATE_PATH_QUERY = "CREATE (:P {k: 0, topic: 'A'})-[:R]->(:P {k: 1})-[:R]->(:P {k: 2, topic: 'B'})"
BATCH_SIZE = 100


def read_properties(driver):
    records = driver.execute_query("MATCH (n) RETURN properties(n) ORDER BY n.k").records
    return [properties for (properties,) in records]


def prepare_write(graph, result, tolerance=None, overwrite=False, **options):
    selection = Selection(graph)
    columns = replace(result.columns(**options), overwrite=overwrite)
    writer = ResultWriter(selection, columns, tolerance)
    matches = match_nodes(selection, result.graph)
    return SimpleNamespace(
        run=lambda: writer.write_nodes(matches),
        query=writer.build_query(matches),
        parameters=writer.build_parameters(matches, slice(None)) | selection.names.parameters,
    )


@pytest.fixture
def path_driver(neo4j_driver):
    neo4j_driver.execute_query(CREATE_PATH_QUERY)
    return neo4j_driver


@pytest.mark.parametrize("key", ["k", None])
def test_rerun_replaces_result_and_preserves_other_data(path_driver, key):
    path_driver.execute_query(
        "CREATE (:Other {k: 3, gssl_p_B: 9}), (:GsslJob:P {k: 4, gssl_label: 9})"
    )
    graph = Neo4jGraph(path_driver, "P", key=key)
    first = gssl.classify(graph, "topic", method="rendezvous")
    first.write(graph)
    path_driver.execute_query("MATCH (n {k: 1}) SET n.gssl_note = 'mine', n:Seen")
    first.write(graph, prefix="old", top_k=0)
    gssl.classify(graph, {first.known[0]: "C"}, method="rendezvous").write(graph)
    assert read_properties(path_driver)[1] == {
        **{"k": 1, "gssl_note": "mine", "old_label": "A", "old_confidence": pytest.approx(0.5)},
        **{"old_known": False, "gssl_known": False},
        **{"old_provenance": format_marker("topic"), "gssl_provenance": format_marker(None, "C")},
        **{"gssl_label": "C", "gssl_confidence": pytest.approx(1), "gssl_p_C": pytest.approx(1)},
    }
    assert read_properties(path_driver)[3:] == [{"k": 3, "gssl_p_B": 9}, {"k": 4, "gssl_label": 9}]


def test_networkx_result_is_written_by_key(path_driver):
    result = gssl.classify(nx.Graph([(2, 1), (1, 0)]), {0: 5, 2: 9}, method="rendezvous")
    result.write(Neo4jGraph(path_driver, key="k"))
    assert [properties["gssl_p_9"] for properties in read_properties(path_driver)] == pytest.approx(
        [0, 0.5, 1]
    )


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("k", "MATCH (n {k: 1}) DETACH DELETE n", "node 1 of the result is not in the target"),
        (None, "MATCH (n {k: 1}) DETACH DELETE n", "of the result is not in the target"),
        ("k", "CREATE (:P {k: 1})", "2 nodes have 1 as their key"),
        (None, "MATCH (n {k: 1})-[r]-() SET n.k = 7 DELETE r", "has changed since it was read"),
    ],
)
def test_rejected_write_modifies_nothing(path_driver, key, change, message):
    graph = Neo4jGraph(path_driver, key=key)
    result = gssl.classify(graph, "topic")
    path_driver.execute_query(change)
    before = read_properties(path_driver)
    with pytest.raises(gssl.InputError, match=message):
        result.write(graph)
    assert read_properties(path_driver) == before


@pytest.mark.parametrize("label", [2**70, "\ud800"], ids=["huge", "surrogate"])
def test_unstorable_class_is_rejected(path_driver, label):
    graph = Neo4jGraph(path_driver, key="k")
    with pytest.raises(gssl.InputError, match="cannot store the class"):
        gssl.classify(graph, {0: label, 2: "B"}).write(graph)


def test_write_does_not_overwrite_key(path_driver):
    path_driver.execute_query("MATCH (n) SET n.gssl_label = n.k")
    graph = Neo4jGraph(path_driver, key="gssl_label")
    with pytest.raises(gssl.InputError, match="would replace the key"):
        gssl.classify(graph, "topic").write(graph)


@pytest.mark.parametrize("key", ["k", None])
@pytest.mark.parametrize(("threshold", "tolerance"), [(None, None), (0.5, None), (0.5, 0.01)])
def test_batch_query_plan_seeks_by_id_without_scan(path_driver, key, threshold, tolerance):
    path_driver.execute_query("MATCH (n) SET n.gssl_p_old = 1")
    graph = Neo4jGraph(path_driver, "P", key=key, label_threshold=threshold)
    write = prepare_write(graph, gssl.classify(graph, "topic"), tolerance)
    with path_driver.session(notifications_min_severity="OFF") as session:
        plan = session.run(f"EXPLAIN {write.query}", write.parameters).consume().plan
    assert "NodeByIdSeek" in str(plan)
    assert "Scan" not in str(plan)


@pytest.mark.parametrize("key", ["k", None])
def test_tolerance_skips_unchanged_nodes(path_driver, key):
    path_driver.execute_query("CREATE (:P {k: 3})")  # Not reachable from any labeled node.
    graph = Neo4jGraph(path_driver, key=key, label_threshold=0.9)
    result = gssl.classify(graph, "topic", method="rendezvous")
    dump_query = "MATCH (n) RETURN properties(n), labels(n) ORDER BY n.k"
    assert prepare_write(graph, result, 0.01).run() == WriteSummary(
        written_node_count=3, written_property_count=18, skipped_node_count=0
    )
    expected_records = path_driver.execute_query(dump_query).records

    for k, change in [
        (1, "SET n.gssl_p_A = 0.52"),
        (1, "SET n.gssl_p_A = 0.0 / 0"),
        (1, "SET n.gssl_confidence = [0.5]"),
        (1, "SET n.gssl_p_old = 0.0"),
        (1, "SET n:gssl_is_A"),
        (0, "REMOVE n:gssl_is_A"),
        (0, "REMOVE n.gssl_p_B"),
        (0, "REMOVE n.gssl_label"),
        (0, "SET n.gssl_known = false"),
        (0, "REMOVE n.gssl_provenance"),
        (1, "REMOVE n.gssl_known"),
        (0, "SET n.gssl_label = 'B'"),
        (3, "SET n.gssl_label = 'A'"),
        (3, "SET n.gssl_p_A = 0.0"),
    ]:
        path_driver.execute_query(f"MATCH (n {{k: $k}}) {change}", k=k)
        summary = prepare_write(graph, result, 0.01, overwrite=True).run()
        assert summary == WriteSummary(1, 0 if k == 3 else 6, 0), change
        assert path_driver.execute_query(dump_query).records == expected_records, change

    path_driver.execute_query("MATCH (n {k: 1}) SET n.gssl_p_A = 0.505")
    assert prepare_write(graph, result, 0.01).run() == WriteSummary(0, 0, 0)
    assert read_properties(path_driver)[1]["gssl_p_A"] == 0.505
    assert prepare_write(graph, result, top_k=1).run() == WriteSummary(4, 15, 0)


@pytest.mark.parametrize("key", ["k", None])
@pytest.mark.parametrize("tolerance", [None, 0.01])
def test_deleted_nodes_are_counted_and_skipped(path_driver, key, tolerance):
    graph = Neo4jGraph(path_driver, key=key)
    result = gssl.classify(graph, "topic", method="rendezvous")
    path_driver.execute_query("MATCH (n {k: 0}) DETACH DELETE n")
    write = prepare_write(graph, result, tolerance, top_k=0)
    path_driver.execute_query("MATCH (n {k: 1}) DETACH DELETE n")
    assert write.run() == WriteSummary(
        written_node_count=1, written_property_count=4, skipped_node_count=2
    )
    assert [properties.get("gssl_label") for properties in read_properties(path_driver)] == ["B"]


def test_node_whose_key_changes_during_write_is_skipped(neo4j_driver, monkeypatch):
    monkeypatch.setattr(writing, "_NODES_PER_BATCH", BATCH_SIZE)
    # Locks block the first two batches, so the third is still waiting for a session.
    neo4j_driver.execute_query(
        "UNWIND range(1, $count) AS k CREATE (:P {k: k})", count=2 * BATCH_SIZE + 1
    )
    graph = Neo4jGraph(neo4j_driver, key="k")
    keys = list(gssl.classify(graph, {1: "A"}, method="pgp"))
    result = gssl.classify(graph, dict.fromkeys(keys, "A"), method="pgp")
    blocked_query = "SHOW TRANSACTIONS YIELD status WHERE status STARTS WITH 'Blocked'"
    with ThreadPoolExecutor(1) as pool, neo4j_driver.session() as session:
        with session.begin_transaction() as transaction:
            locked_keys = [keys[0], keys[BATCH_SIZE]]
            transaction.run(
                "MATCH (n) WHERE n.k IN $keys SET n.busy = true", keys=locked_keys
            ).consume()
            write_future = pool.submit(result.write, graph)
            while not (write_future.done() or neo4j_driver.execute_query(blocked_query).records):
                time.sleep(0.05)
            transaction.run("MATCH (n {k: $last}) SET n.k = 0", last=keys[-1]).consume()
        with pytest.raises(gssl.GsslError, match="1 of 201 nodes were deleted"):
            write_future.result()
    unwritten = neo4j_driver.execute_query("MATCH (n) WHERE n.gssl_label IS NULL RETURN n.k")
    assert [k for (k,) in unwritten.records] == [0]


@pytest.mark.parametrize(
    "edit",
    [
        "MATCH (n) SET n.visits = n.visits + 1",
        "MATCH (n) SET n.k = n.k + 10, n.visits = null, n:Seen",
        "MATCH (a {k: 0}), (b {k: 3}) CREATE (a)-[:R]->(b) SET a.visits = 1, b.visits = 1",
        "MATCH (n {k: 1}) SET n.topic = 'B', n.visits = 5",
    ],
)
@pytest.mark.parametrize("when", ["before", "during"])
def test_edited_node_is_written_without_key(path_driver, edit, when):
    path_driver.execute_query("CREATE (:P {k: 3, topic: 'B'}), (:P {k: 4})")
    path_driver.execute_query("MATCH (n) SET n.visits = 0")
    graph = Neo4jGraph(path_driver)
    result = gssl.classify(graph, "topic", method="rendezvous")
    write = prepare_write(graph, result).run if when == "during" else lambda: result.write(graph)
    path_driver.execute_query(edit)
    write()
    assert [
        properties.get("gssl_p_A") for properties in read_properties(path_driver)
    ] == pytest.approx([1, 0.5, 0, 0, None])


def test_non_unique_property_does_not_identify_node(neo4j_driver):
    neo4j_driver.execute_query("""
        UNWIND range(0, 299) AS k CREATE (:P {code: k % 299})-[:R]->(:Q {topic: k % 2})""")
    graph = Neo4jGraph(neo4j_driver)
    result = gssl.classify(graph, "topic", method="rendezvous")
    neo4j_driver.execute_query("MATCH (:P {code: 0})-[r]->({topic: 1}) DELETE r")
    with pytest.raises(gssl.InputError, match="may be another node"):
        result.write(graph)


def test_node_with_both_fingerprint_components_changed_is_rematched(path_driver):
    graph = Neo4jGraph(path_driver)
    write = prepare_write(graph, gssl.classify(graph, "topic", method="rendezvous"))
    path_driver.execute_query(
        "MATCH (n {k: 1}) SET n.note = 'new' CREATE (n)-[:R]->(:Other {k: 9})"
    )
    assert write.run() == WriteSummary(
        written_node_count=3, written_property_count=18, skipped_node_count=0
    )


def test_predictions_are_not_read_back_as_training_labels(path_driver):
    graph = Neo4jGraph(path_driver, key="k")
    gssl.classify(graph, "topic", method="rendezvous").write(graph)
    assert [properties["gssl_known"] for properties in read_properties(path_driver)] == [
        True,
        False,
        True,
    ]
    assert set(gssl.classify(graph, "gssl_label", method="rendezvous").known) == {0, 2}


def test_interrupted_write_reports_progress(neo4j_driver, neo4j_server):
    neo4j_driver.execute_query("UNWIND range(1, 45000) AS k CREATE (:P {k: k, topic: k % 2})")
    command = [*WORKER_COMMAND[:-1], "classify", "--label", "topic", "--method", "rendezvous"]
    count_query = "MATCH (n) RETURN count(n.gssl_label)"
    blocked_query = "SHOW TRANSACTIONS YIELD status WHERE status STARTS WITH 'Blocked'"
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        neo4j_driver.execute_query("MATCH (n) REMOVE n.gssl_label")
        with neo4j_driver.session() as session, session.begin_transaction() as transaction:
            transaction.run(
                "MATCH (n) WITH n ORDER BY id(n) SKIP 10000 SET n.busy = true"
            ).consume()
            process = subprocess.Popen(
                command,
                env=os.environ | neo4j_server.env,
                stderr=subprocess.PIPE,
                text=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
            wait_until(lambda: len(neo4j_driver.execute_query(blocked_query).records) == 2)
            process.send_signal(signal_number)
            transaction.rollback()
        stderr = process.communicate()[1]
        ((written_count,),) = neo4j_driver.execute_query(count_query).records
        assert 0 < written_count < 45_000
        assert f"stopped after {written_count:,} of 45,000 nodes" in stderr
        assert process.returncode == 130
