"""The `gssl.*` procedures, with a running worker."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from neo4j.exceptions import ClientError, Neo4jError

import gssl_graph as gssl
from gssl_neo4j import Neo4jGraph
from gssl_neo4j.cypher import NameEscaper
from workers import wait_until

pytestmark = pytest.mark.usefixtures("shared_worker")

ROOT = Path(__file__).resolve().parents[2]
BASE_CONFIG = {"nodeLabels": ["Paper"], "targetProperty": "topic"}
CONFIG = BASE_CONFIG | {"method": "rendezvous"}
WRITE, STREAM = "CALL gssl.classify.write($config)", "CALL gssl.classify.stream($config)"
SUBMIT = "CALL gssl.submit($config)"
METHODS_BY_PROCEDURE = {
    "classify": ({"method": "pgp", "prior": {"A": 1, "B": 5}}, gssl.PGP(prior={"A": 1, "B": 5})),
    "rendezvous": ({}, gssl.Rendezvous()),
    "pgp": ({"alpha": 0.3}, gssl.PGP(alpha=0.3)),
}


def index_by_name(rows):
    return {row["node"]["name"]: row for row in rows}


def count_matches(run_cypher, pattern):
    return run_cypher(f"MATCH {pattern} RETURN count(*)")[0][0]


def count_written_nodes(run_cypher):
    return count_matches(run_cypher, "(n WHERE n.gssl_label IS NOT NULL)")


def wait_for_status(run_cypher, status):
    def find_jobs():
        return [job for job in run_cypher("CALL gssl.jobs()") if job["status"] == status]

    return wait_until(find_jobs)[0]


@pytest.mark.parametrize("procedure", METHODS_BY_PROCEDURE)
def test_each_mode_matches_python_api(procedure, run_cypher, driver):
    settings, method = METHODS_BY_PROCEDURE[procedure]
    expected = gssl.classify(Neo4jGraph(driver, "Paper", key="name"), "topic", method=method)
    config = BASE_CONFIG | settings

    (stats,) = run_cypher(f"CALL gssl.{procedure}.stats($config)", config=config)
    count_columns = "nodeCount", "relationshipCount", "classCount", "knownCount", "unreachedCount"
    assert stats.values(*count_columns, "nodesWritten") == [5, 4, 2, 2, 1, 0]
    assert stats["errorBound"] <= 1e-6
    effective_settings = config | {"method": method.name, "orientation": "UNDIRECTED"}
    assert effective_settings.items() <= stats["configuration"].items()

    rows = index_by_name(run_cypher(f"CALL gssl.{procedure}.stream($config)", config=config))
    assert rows.keys() == expected.keys()
    for node, row in rows.items():
        assert row["predictedProbabilities"] == pytest.approx(expected[node])
        assert row["predictedClass"] == expected.labels[node]
        assert row["confidence"] == pytest.approx(max(expected[node].values(), default=None))
        assert row["known"] == (node in "ab")
    assert count_written_nodes(run_cypher) == count_matches(run_cypher, "(:GsslRows)") == 0

    (summary,) = run_cypher(f"CALL gssl.{procedure}.write($config)", config=config)
    assert summary.values("nodesWritten", "nodePropertiesWritten") == [5, 24]
    for (node,) in run_cypher("MATCH (n:Paper) RETURN n"):
        assert node["gssl_label"] == expected.labels[node["name"]]
        assert node["gssl_p_A"] == pytest.approx(expected[node["name"]].get("A"))


@pytest.fixture
def ring_graph(run_cypher, driver):
    """A half-labeled graph in which LIKE edges are homophilous and MEETS edges are random."""
    run_cypher("""UNWIND range(0, 89) AS k
              CREATE (n:Ring {name: k, vector: [k % 3 + sin(k), cos(k)],
                              topic: CASE k % 2 WHEN 0 THEN k % 3 END})
              WITH collect(n) AS ns UNWIND range(0, 89) AS k
              WITH ns[k] AS n, ns[(k + 3) % 90] AS like, ns[(k * k + 7) % 90] AS met
              CREATE (like)<-[:LIKE]-(n)-[:MEETS]->(met)""")
    config = {"nodeLabels": "Ring", "targetProperty": "topic", "featureProperties": ["vector"]}
    return Neo4jGraph(driver, "Ring", key="name"), config | {"randomSeed": 4}


def test_default_method_is_auto_and_reports_relation_weights(ring_graph, run_cypher):
    graph, config = ring_graph
    expected = gssl.classify(graph, "topic", method=gssl.Auto(seed=4), features="vector")
    (summary,) = run_cypher(WRITE, config=config)
    weights = summary["learned"]["relationshipTypeWeights"]
    assert weights == pytest.approx(expected.info.relation_weights)
    assert weights["LIKE"] > weights["MEETS"]
    probabilities = dict(run_cypher("MATCH (n:Ring) RETURN n.name, n.gssl_p_1"))
    assert probabilities == pytest.approx({node: row[1] for node, row in expected.items()})


def test_feature_properties_true_uses_all_properties(ring_graph, run_cypher):
    (summary,) = run_cypher(WRITE, config=ring_graph[1] | {"featureProperties": True})
    assert summary["learned"]["properties"]["vector"] == "vector"
    assert sum(summary["learned"]["sources"].values()) == pytest.approx(1)


def test_evaluate_matches_python_api(ring_graph, run_cypher):
    graph, config = ring_graph
    methods = [gssl.PGP(alpha=0.3), gssl.Auto(seed=4)]
    expected = gssl.evaluate(graph, "topic", method=methods, folds=3, seed=4, features="vector")
    config |= {"method": ["pgp", "auto"], "alpha": 0.3, "validationFolds": 3}
    rows = run_cypher("CALL gssl.evaluate($config)", config=config)
    assert [row["method"] for row in rows] == ["pgp", "auto"]
    for row in rows:
        metrics = expected[row["method"]].to_dict()
        assert row.values("accuracy", "macroF1", "logLoss", "calibrationError") == pytest.approx(
            [metrics[name] for name in ("accuracy", "macro_f1", "log_loss", "calibration_error")]
        )
        assert row.values("knownCount", "validationFolds") == [45, 3]
        assert row["perClass"] == metrics["per_class"]
        assert row["confusionMatrix"] == metrics["confusion"]
        assert row["acceptance"] == [entry for entry in metrics["acceptance"] if entry["coverage"]]
    assert count_written_nodes(run_cypher) == 0


def test_evaluate_accepts_mixed_type_classes_on_isolated_nodes(run_cypher):
    run_cypher("CREATE (:Sample {topic: 1}), (:Sample {topic: 'a.b'})")
    (row,) = run_cypher("CALL gssl.evaluate($config)", config=CONFIG | {"nodeLabels": "Sample"})
    assert {entry["class"] for entry in row["perClass"]} == {"1", "a.b"}
    assert row.values("accuracy", "unreachedCount", "acceptance") == [0, 2, []]


def test_multi_label_target_returns_independent_probabilities(run_cypher):
    run_cypher("MATCH (n:Paper WHERE n.topic IS NOT NULL) SET n.topic = [n.topic, 'C']")
    row = index_by_name(run_cypher(STREAM, config=CONFIG))["u"]
    assert row["predictedClass"] == "C"
    assert row["predictedProbabilities"] == pytest.approx({"A": 9 / 14, "B": 5 / 14, "C": 1})


def test_written_properties_are_visible_to_calling_query(run_cypher):
    query = f"{WRITE} YIELD jobId MATCH (u {{name: 'u'}}) RETURN u.gssl_p_A"
    # The probabilities of class A at u and at v satisfy 5u = 3 + v and 3v = u.
    assert run_cypher(query, config=CONFIG)[0][0] == pytest.approx(9 / 14, abs=1e-6)


def test_stream_applies_top_k_and_target_labels(run_cypher):
    config = CONFIG | {"topK": 1, "targetNodeLabels": ["Draft"]}
    (row,) = run_cypher(STREAM, config=config)
    assert row["node"]["name"] == "v"
    assert row["predictedProbabilities"] == pytest.approx({"B": 11 / 14}, abs=1e-6)
    (row,) = run_cypher(STREAM, config=config | {"topK": 0})
    assert row.values("predictedClass", "predictedProbabilities") == ["B", {}]


def test_multi_batch_stream_returns_each_node_once_and_deletes_batches(run_cypher):
    run_cypher("""UNWIND range(0, 149) AS k CREATE (hub:Big {topic: k, k: k})
              FOREACH (_ IN range(1, 9) | CREATE (hub)-[:R]->(:Big {k: k}))""")
    config = CONFIG | {"nodeLabels": ["Big"]}
    is_correct = "node.k = predictedClass AND predictedProbabilities[toString(node.k)] > 0.99"
    query = f"{STREAM} YIELD node, predictedClass, predictedProbabilities WHERE {is_correct}"
    (row,) = run_cypher(f"{query} RETURN count(node), count(DISTINCT node)", config=config)
    assert row.values() == [1500, 1500]
    assert len(run_cypher(f"{query} RETURN node LIMIT 1", config=config)) == 1
    with pytest.raises(ClientError, match="by zero"):
        run_cypher(f"{query} RETURN 1 / node.k", config=config)
    assert count_matches(run_cypher, "(:GsslRows)") == 0


def test_streamed_rows_can_be_used_in_set_clause(run_cypher):
    run_cypher(f"{STREAM} YIELD node, predictedClass SET node.copy = predictedClass", config=CONFIG)
    assert count_matches(run_cypher, "({copy: 'A'})") == 2


@pytest.mark.parametrize(
    ("classes", "keys"),
    [
        ([1, "1", 2.5], ["1", "'1'", "2.5"]),
        ([True, False], ["True", "False"]),
        (["`}) DETACH DELETE n //", "\\u0060", 'it\'s "so"', "論 文.x"], None),
    ],
)
def test_classes_preserve_type_and_special_characters(classes, keys, run_cypher):
    run_cypher(
        "UNWIND $classes AS c CREATE (:Sample {topic: c})-[:R]->(:Sample {name: c})",
        classes=classes,
    )
    rows = run_cypher(STREAM, config=CONFIG | {"nodeLabels": "Sample"})
    rows_by_name = {repr(row["node"]["name"]): row for row in rows}
    for class_value, key in zip(classes, keys or classes, strict=True):
        assert repr(rows_by_name[repr(class_value)]["predictedClass"]) == repr(class_value)
        assert rows_by_name[repr(class_value)]["predictedProbabilities"][key] == pytest.approx(1)


def test_missing_accepts_list_of_values(run_cypher):
    run_cypher("UNWIND [0, 1, -1, 99] AS c CREATE (:Sample {topic: c})")
    config = CONFIG | {"nodeLabels": "Sample", "missing": [-1, 99]}
    assert run_cypher(WRITE, config=config)[0]["classCount"] == 2


@pytest.mark.parametrize(
    "value", ["date('2020-01-0' + k)", "datetime('2020-01-0' + k + 'T00:00Z')"]
)
def test_temporal_class_and_key_preserve_type(value, run_cypher):
    run_cypher(f"UNWIND range(1, 4) AS k CREATE (:Sample {{k: k, at: {value}}})")
    run_cypher("MATCH (a:Sample), (b:Sample {k: a.k + 2}) CREATE (a)-[:R]->(b) SET a.topic = a.at")
    config = CONFIG | {"nodeLabels": "Sample", "keyProperty": "at"}
    count_query = "MATCH (a:Sample WHERE a.topic = actual) RETURN count(*)"
    assert (
        run_cypher(f"{STREAM} YIELD predictedClass AS actual {count_query}", config=config)[0][0]
        == 4
    )
    explain_query = (
        "MATCH (n:Sample {k: 3}) CALL gssl.explain(n, $config) YIELD knownClass AS actual"
    )
    assert run_cypher(f"{explain_query} {count_query}", config=config)[0][0] == 1
    evaluate_query = "CALL gssl.evaluate($config) YIELD perClass UNWIND perClass AS row"
    assert (
        run_cypher(f"{evaluate_query} WITH row.class AS actual {count_query}", config=config)[0][0]
        == 2
    )


def test_run_reads_vector_type(run_cypher, driver):
    """Community Edition has the VECTOR type from 2025.10, but only the block format stores it."""
    if "5.26" in driver.get_server_info().agent:
        pytest.skip("this release has no VECTOR type")
    with pytest.raises(Neo4jError, match=r"(?i)vector.*(format|not supported)"):
        run_cypher("CREATE ({at: vector([1, 2], 2, FLOAT32)})")

    run_cypher("""UNWIND range(0, 7) AS k CREATE (:V {k: k, at: [k % 2 * 50 + k, 1],
              topic: CASE WHEN k < 2 THEN k END})""")
    format_property = NameEscaper.format_property

    def format_vector_property(names, variable, name):
        """Make the server return the list property `at` as a VECTOR of `element_type`."""
        if name == "at":
            return f"vector(n.at, 2, {element_type})"
        return format_property(names, variable, name)

    for element_type in ("FLOAT32", "FLOAT64", "INTEGER8"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(NameEscaper, "format_property", format_vector_property)
            graph = Neo4jGraph(driver, "V")
            result = gssl.classify(graph, "topic", method="rendezvous", knn=gssl.KNN("at", k=2))
            assert type(result.graph.column("at")[0]).__name__ == "Vector"
            result.write(graph, element_type)
        assert count_matches(run_cypher, f"(n:V WHERE n.{element_type}_label = n.k % 2)") == 8


def test_special_characters_in_names_are_escaped(run_cypher):
    run_cypher("""CREATE (:`a``b c` {`論 'x'`: 'A'})-[:`r.``1`]->(:`a``b c` {name: 'u'})
                     -[:`"r" 2`]->(:`a``b c` {`論 'x'`: 'B'})""")
    weights = {"r.`1": 3, '"r" 2': 1}
    config = CONFIG | {
        "nodeLabels": ["a`b c"],
        "targetProperty": "論 'x'",
        "relationshipTypeWeights": weights,
        "jobId": "'}) DETACH DELETE j //",
    }
    (summary,) = run_cypher(WRITE, config=config)
    assert summary["jobId"] == config["jobId"]
    assert summary["configuration"]["relationshipTypeWeights"] == weights
    assert run_cypher("MATCH (u:`a``b c` {name: 'u'}) RETURN u.gssl_p_A")[0][0] == pytest.approx(
        0.75
    )


@pytest.mark.parametrize(
    ("invalid_setting", "message"),
    [
        ({"nodeLabel": ["Paper"]}, "'nodeLabel'.*nodeLabels"),
        ({"nodeLabels": ["Papre"]}, "'Papre'.*Paper"),
        ({"relationshipTypes": ["CITE"]}, "'CITE'.*CITES"),
        ({"targetProperty": "topik"}, "'topik'.*topic"),
        ({"status": "DONE"}, "setting 'status'"),
        ({"cancel": True}, "setting 'cancel'"),
        ({"nodeLabels": [1]}, r"nodeLabels is \[1\]; give"),
        ({"jobId": 7}, "jobId must be a non-empty string; got '7'"),
        ({"": 1}, "keys must not be blank"),
    ],
)
def test_error_names_invalid_setting(invalid_setting, message, run_cypher):
    with pytest.raises(ClientError, match=message):
        run_cypher(WRITE, config=CONFIG | invalid_setting)
    assert count_written_nodes(run_cypher) == 0


def test_method_conflicting_with_procedure_is_rejected(run_cypher):
    with pytest.raises(ClientError, match=r"call gssl\.classify"):
        run_cypher("CALL gssl.pgp.write($config)", config=CONFIG)


@pytest.mark.parametrize("change", ["n.topic = 'B'", "n.topic = n.topic", "n.x = 1 REMOVE n.x"])
def test_call_after_uncommitted_change_or_lock_is_rejected(change, run_cypher, driver):
    statement = f"MATCH (n {{name: 'a'}}) SET {change}"
    with pytest.raises(ClientError, match="commit first"):
        run_cypher(f"{statement} WITH n {WRITE} YIELD jobId RETURN jobId", config=CONFIG)
    with driver.session() as session, session.begin_transaction(timeout=20) as transaction:
        transaction.run(statement).consume()
        with pytest.raises(ClientError, match="commit first"):
            transaction.run(WRITE, config=CONFIG).consume()
        transaction.close()
    assert run_cypher("CALL gssl.jobs()") == []


def test_one_transaction_allows_reads_and_multiple_calls(run_cypher, driver):
    with driver.session() as session, session.begin_transaction() as transaction:
        transaction.run("MATCH (n:Paper)--() RETURN n").consume()
        assert len(list(transaction.run(STREAM, config=CONFIG))) == 5
        assert transaction.run(WRITE, config=CONFIG).single()["nodePropertiesWritten"] == 24


@pytest.mark.parametrize("stop_method", ["terminate", "cancel"])
def test_interrupted_call_fails_and_cancels_job(stop_method, run_cypher, driver):
    with ThreadPoolExecutor() as pool, driver.session() as session:
        with session.begin_transaction() as blocking_transaction:
            blocking_transaction.run("MATCH (n:Paper) SET n.locked = true").consume()
            call_future = pool.submit(run_cypher, WRITE, config=CONFIG)
            job = wait_for_status(run_cypher, "RUNNING")
            if stop_method == "cancel":
                run_cypher("CALL gssl.cancel($id)", id=job["jobId"])
            else:
                show_query = (
                    "SHOW TRANSACTIONS YIELD transactionId, currentQuery WHERE currentQuery = $q"
                )
                run_cypher("TERMINATE TRANSACTION $id", id=run_cypher(show_query, q=WRITE)[0][0])
                call_future.exception(20)  # The call returns while the worker is still blocked.
            blocking_transaction.rollback()
        with pytest.raises(
            Neo4jError, match="was cancelled" if stop_method == "cancel" else "terminated"
        ):
            call_future.result(20)
    wait_for_status(run_cypher, "CANCELLED")
    assert count_written_nodes(run_cypher) == 0


def test_repeated_job_id_runs_once(run_cypher):
    config = CONFIG | {"jobId": "once"}
    with ThreadPoolExecutor() as pool:
        rows = list(pool.map(lambda _: dict(run_cypher(WRITE, config=config)[0]), range(3)))
    assert sorted(row.pop("repeated") for row in rows) == [False, True, True]
    run_cypher("MATCH (n:Paper) REMOVE n.gssl_label")
    assert rows == [rows[0]] * 3
    assert dict(run_cypher(WRITE, config=config)[0]) == rows[0] | {"repeated": True}
    (status,) = run_cypher(SUBMIT, config=config)
    assert status.values("status", "repeated", "ranAt") == ["DONE", True, rows[0]["ranAt"]]
    assert status["ranAt"] == status["finishedAt"]
    assert (count_written_nodes(run_cypher), count_matches(run_cypher, "(:GsslJob)")) == (0, 1)
    with pytest.raises(ClientError, match="other settings"):
        run_cypher(WRITE, config=config | {"topK": 1})


@pytest.mark.parametrize(
    ("procedure", "settings"),
    [
        ("pgp.stats", BASE_CONFIG),
        ("rank.write", {"classLabels": ["Draft"]}),
        ("evaluate", CONFIG),
        ("classify.write", CONFIG | {"watch": True}),
    ],
)
def test_repeated_call_reports_time_of_first_run(run_cypher, procedure, settings):
    run_cypher("MATCH (n:Paper {name: 'v'}) SET n.topic = 'B'")
    run_cypher("MATCH (n:Paper {name: 'isolated'}) SET n.topic = 'A'")
    query, config = f"CALL gssl.{procedure}($config)", settings | {"jobId": "first"}
    ((start_time,),) = run_cypher("RETURN datetime()")
    (first_row,) = run_cypher(query, config=config)
    ((end_time,),) = run_cypher("RETURN datetime()")
    assert first_row["repeated"] is False
    assert start_time < first_row["ranAt"] < end_time
    assert dict(run_cypher(query, config=config)[0]) == dict(first_row) | {"repeated": True}


def test_repeated_failure_is_marked_as_repeat(run_cypher):
    config = CONFIG | {"jobId": "failed", "targetProperty": "subject"}
    with pytest.raises(ClientError, match="GsslException: there is no node property 'subject'"):
        run_cypher(WRITE, config=config)
    run_cypher("MATCH (n:Paper) SET n.subject = n.topic")
    with pytest.raises(
        ClientError, match=r"repeats jobId 'failed', which ended at \d{4}.*'subject'"
    ):
        run_cypher(WRITE, config=config)


def test_duplicate_job_id_resolves_to_newest_job(run_cypher):
    run_cypher(
        "UNWIND [2, 1, 3] AS age CREATE (:GsslJob {jobId: 'twice', status: 'DONE', "
        "nodesWritten: age, createdAt: datetime() - duration({hours: age})})"
    )
    assert run_cypher("CALL gssl.jobs('twice')")[0]["nodesWritten"] == 1


def test_repeated_stream_returns_rows_again(run_cypher):
    assert [len(run_cypher(STREAM, config=CONFIG | {"jobId": "s"})) for _ in range(2)] == [5, 5]


def test_submitted_jobs_can_be_listed_and_cancelled(run_cypher):
    (first,) = run_cypher(SUBMIT, config=CONFIG)
    assert first["status"] == "QUEUED"
    finished_job = wait_for_status(run_cypher, "DONE")
    assert finished_job.values("jobId", "progress", "nodesWritten") == [first["jobId"], 1, 5]
    assert run_cypher("CALL gssl.cancel($id)", id=first["jobId"]) == [finished_job]

    run_cypher(SUBMIT, config=CONFIG | {"jobId": "watch", "watch": True})
    wait_for_status(run_cypher, "WATCHING")
    assert [job["jobId"] for job in run_cypher("CALL gssl.jobs()")] == ["watch", first["jobId"]]
    run_cypher("CALL gssl.cancel('watch')")
    assert run_cypher("CALL gssl.jobs('watch')") == [wait_for_status(run_cypher, "CANCELLED")]
    for procedure in ("jobs", "cancel"):
        with pytest.raises(ClientError, match="an existing job; got 'other'"):
            run_cypher(f"CALL gssl.{procedure}('other')")


def test_documented_cypher_examples_run(run_cypher):
    def read_statuses():
        return {row[0] for row in run_cypher("MATCH (j:GsslJob) RETURN j.status")}

    run_cypher("MATCH (n:!GsslWorker) DETACH DELETE n")
    markdown = "".join(
        (ROOT / "docs" / name).read_text("utf-8") for name in ("jobs.md", "job-protocol.md")
    )
    for block in re.findall(r"^```cypher\n(.*?)^```", markdown, re.DOTALL | re.MULTILINE):
        rows = run_cypher(block)
        assert rows or not re.search("RETURN|CALL", block), block
        wait_until(lambda: read_statuses().isdisjoint({None, "QUEUED", "RUNNING"}))
    wait_until(lambda: "WATCHING" not in read_statuses())
    assert read_statuses() == {"DONE", "CANCELLED"}
