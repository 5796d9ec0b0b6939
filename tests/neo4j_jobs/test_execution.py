"""The execution of each mode, and the resulting properties of the job node."""

import socket

import pytest

from gssl_neo4j.jobs.job import Job
from neo4j_fixtures import format_marker


def test_minimal_job_node_runs_and_reports_counts(small_db, run_worker_process, neo4j_server):
    small_db.run_query("CREATE (:GsslJob {method: 'rendezvous', targetProperty: 'topic'})")
    failing_id = small_db.submit_job(topK=-1)
    process = run_worker_process()
    assert process.returncode == 1
    small_db.assert_probabilities()
    (job,) = small_db.run_query("MATCH (j:GsslJob {status: 'DONE'}) RETURN properties(j)")
    expected = {
        "progress": 1,
        "nodeCount": 5,
        "relationshipCount": 6,
        "classCount": 2,
        "knownCount": 2,
        "unreachedCount": 0,
        "nodesWritten": 5,
        "nodePropertiesWritten": 30,
        "nodesSkipped": 0,
        "configuration.orientation": "UNDIRECTED",
    }
    assert {key: job[key] for key in expected} == expected
    assert min(job["preProcessingMillis"], job["computeMillis"], job["writeMillis"]) >= 0
    assert job["errorBound"] <= 1e-6
    assert job["createdAt"] <= job["finishedAt"]
    assert not {"error", "stage", "token", "leaseUntil", "partlyWritten"} & job.keys()
    assert job["jobId"] in process.stderr
    assert small_db.get_job(failing_id)["error"] in process.stderr
    all_properties = small_db.run_query("MATCH (n) RETURN properties(n)")
    assert neo4j_server.password not in f"{process}{all_properties}"
    small_db.submit_job()
    assert run_worker_process().returncode == 0


def test_stats_and_stream_write_no_property(small_db):
    assert small_db.run_job(mode="stats")["nodeCount"] == 5
    job = small_db.run_job(mode="stream")
    assert small_db.read_values() == {}
    (rows,) = small_db.run_query("MATCH (r:GsslRows) RETURN properties(r)")
    assert (rows["token"], rows["keys"]) == (job["output.rows"], ["A", "B"])
    keys = dict(small_db.run_query("MATCH (n:P) RETURN [elementId(n), n.k]"))
    probabilities = {
        keys[node]: rows["probabilities"][2 * row]
        for node, row in zip(rows["nodes"], rows["rows"], strict=True)
    }
    assert probabilities == pytest.approx({-1: 1, -2: 0, 1: 1 / 2, 2: 2 / 3, 3: 3 / 4})


def test_settings_are_applied_to_run(small_db):
    weights = {"relationshipTypeWeights.S": 3, "relationshipWeightProperty": False}
    small_db.run_job(nodeLabels=["P"], keyProperty="k", prefix="x", topK=1, **weights)
    assert small_db.read_values("x_p_B") == pytest.approx({1: 0.75, 2: 0.75, 3: 0.75})
    assert small_db.read_values("x_p_A") == {}
    assert small_db.run_job(orientation="REVERSE")["unreachedCount"] == 3


def test_settings_resolve_ambiguous_labels_and_weights(small_db):
    small_db.run_query(
        "MATCH (n:P) SET n.code = CASE n.k WHEN -1 THEN 0 WHEN -2 THEN 1 ELSE -1 END"
    )
    assert "missing: -1" in small_db.run_job(targetProperty="code")["error"]
    assert small_db.run_job(targetProperty="code", missing=-1)["knownCount"] == 2
    small_db.assert_probabilities("gssl_p_0")
    assert small_db.run_job(targetProperty="code", missing="")["classCount"] == 3

    small_db.run_query("MATCH (n {k: -2}) SET n.topic = 'a'")
    assert "exactClasses: true" in small_db.run_job()["error"]
    assert small_db.run_job(exactClasses=True, overwrite=True)["classCount"] == 2

    small_db.run_query("MATCH (n)-[r:R]->() SET r.weight = CASE WHEN n.k > 1 THEN 0.1 END")
    assert "defaultWeight" in small_db.run_job(exactClasses=True)["error"]
    small_db.run_job(exactClasses=True, defaultWeight=0.5)
    assert small_db.read_values()[2] == pytest.approx(1 / 6)


def test_settings_resolve_ambiguous_feature_values(small_db):
    small_db.run_query(
        "MATCH (n:P) SET n.day = '0' + (3 + n.k) + '/02/2021', n.size = '1,25' + (3 + n.k)"
    )
    small_db.run_query("MATCH (n:P) SET n.zip = 75000 + abs(n.k) % 2")
    settings = {"method": "auto", "featureProperties": ["day", "size", "zip"]}
    assert "dateOrder: 'dmy' or dateOrder: 'mdy'" in small_db.run_job(**settings)["error"]
    settings |= {"dateOrder": "dmy", "decimal": ",", "featureTypes.zip": "category"}
    job = small_db.run_job(**settings)
    feature_types = [job[f"learned.properties.{name}"] for name in settings["featureProperties"]]
    assert feature_types == ["date", "number", "category"]


def test_key_property_is_required_only_on_target_nodes(small_db):
    small_db.run_query("MATCH (n:P WHERE n.k > 0) SET n:Movie, n.movieId = 'm' + n.k")
    settings = {"keyProperty": "movieId", "targetNodeLabels": ["Movie"]}
    assert small_db.run_job(**settings)["nodesWritten"] == 3
    small_db.assert_probabilities()
    (node,) = small_db.run_query("MATCH (n {k: 3}) RETURN elementId(n)")
    labeled_ids = small_db.run_query(
        "MATCH (n WHERE n.k < 0) RETURN elementId(n) ORDER BY n.k DESC"
    )
    assert small_db.run_job(mode="explain", nodeId=node, **settings)["answer.node"] == labeled_ids


def test_knn_properties_build_nearest_neighbor_graph(small_db):
    small_db.run_query(
        "MATCH (n:P) SET n.vector = [CASE WHEN n.k IN [-1, 1] THEN 0.0 ELSE 50.0 END + n.k ^ 3]"
    )
    job = small_db.run_job(knnProperties=["vector"], knnTopK=1, knnKeepRelationships=False)
    assert job["status"] == "DONE"
    assert small_db.read_values() == pytest.approx({1: 1, 2: 0, 3: 0})


def test_auto_reports_progress_and_replaces_learned_properties(small_db, monkeypatch):
    small_db.run_query("MATCH (n:P WHERE n.k > 1) SET n.topic = ['A', 'B'][n.k % 2]")
    record_progress = Job.record_progress
    fractions = []

    def intercept_progress(job, stage, fraction):
        fractions.append(fraction)
        record_progress(job, stage, fraction)

    monkeypatch.setattr(Job, "record_progress", intercept_progress)
    job = small_db.run_job(method=None, mode="stats", featureProperties=[])
    assert fractions == sorted(fractions)
    assert len({fraction for fraction in fractions if 0.2 < fraction < 0.6}) > 3
    assert job["learned.relationshipTypeWeights.R"] > 0
    assert job["configuration.learnRelationshipWeights"] is True

    small_db.update_job(job["jobId"], status="QUEUED", learnRelationshipWeights=False)
    small_db.drain_queue()
    job = small_db.get_job(job["jobId"])
    assert (job["runs"], job.get("learned.relationshipTypeWeights.R")) == (2, None)


def test_evaluate_mode_stores_metrics(small_db):
    small_db.run_query("MATCH (n:P WHERE n.k > 1) SET n.topic = 'A'")
    job = small_db.run_job(mode="evaluate", randomSeed=3)
    # With leave-one-out folds, each A is predicted correctly, and the only B is not.
    assert job["evaluation.rendezvous.accuracy"] == 0.75
    assert job["evaluation.rendezvous.perClass.class"] == ["A", "B"]
    assert job["evaluation.rendezvous.confusionMatrix"] == [3, 0, 1, 0]
    assert small_db.read_values() == {}


def test_second_run_replaces_only_result_properties(small_db):
    small_db.run_query("MATCH (n:P) SET n.gssl_note = 'user value'")
    small_db.run_job()
    small_db.run_job(targetProperty="other", topK=0, overwrite=True)
    assert small_db.run_query("MATCH (n {k: 3}) RETURN properties(n)") == [
        {
            "k": 3,
            "gssl_note": "user value",
            "gssl_label": "X",
            "gssl_confidence": pytest.approx(0.75),
        }
        | {"gssl_known": False, "gssl_provenance": format_marker("other")}
    ]


def test_finished_job_can_be_requeued_repeatedly(small_db):
    job_id = small_db.run_job(targetProperty="topik")["jobId"]
    for _ in range(4):
        small_db.update_job(job_id, status="QUEUED", targetProperty="topic")
        small_db.drain_queue()
    job = small_db.get_job(job_id)
    assert (job["status"], job["runs"], job.get("error")) == ("DONE", 4, None)


@pytest.mark.parametrize("name", ["a` b) SET n.x = '\"1 //", "a\\u0060 b", "論文 Ω"])
def test_special_characters_in_names_are_escaped(empty_db, name):
    empty_db.run_query(
        "CREATE (a:$($name)), (b:$($name)), (c:$($name)), (a)-[r:$($name)]->(b), "
        "(b)-[:$($name)]->(c) SET a[$name] = $name, c[$name] = 'B', r[$name] = 3, b.k = 1",
        name=name,
    )
    keys = ("jobId", "nodeLabels", "relationshipTypes", "targetProperty")
    job = empty_db.run_job(**dict.fromkeys(keys, name), relationshipWeightProperty=name, topK=0)
    assert job["status"] == "DONE"
    assert empty_db.run_query("MATCH (n {k: 1}) RETURN properties(n)") == [
        {"k": 1, "gssl_label": name, "gssl_confidence": pytest.approx(0.75)}
        | {"gssl_known": False, "gssl_provenance": format_marker(name)}
    ]


INVALID_SETTINGS = [
    ({"nodeLabels": ["P", "Q"]}, "there is no node label 'Q'."),
    ({"targetNodeLabels": "p"}, "there is no node label 'p'. Did you mean 'P'?"),
    ({"relationshipTypes": ["r"]}, "there is no relationship type 'r'. Did"),
    ({"targetProperty": "topik"}, "there is no node property 'topik'. Did"),
    ({"keyProperty": "kk"}, "there is no node property 'kk'."),
    ({"relationshipWeightProperty": "w"}, "there is no edge property"),
    ({"relationshipTypeWeights.T": 2}, "there is no relation 'T'."),
    ({"relationshipTypeWeights": 2}, "relationshipTypeWeights is 2; give a map from type"),
    ({"relationshipTypes.R.orientation": "NATURAL"}, "relationshipTypes is a map"),
    ({"nodeLabel": "P"}, "there is no setting 'nodeLabel'. Did you mean 'nodeLabels'?"),
    ({"writeProperty": "x"}, "there is no setting 'writeProperty'. Give prefix"),
    ({"seedProperty": "x"}, "there is no setting 'seedProperty'. Give targetProperty"),
    ({"concurrency": 4}, "there is no setting 'concurrency'. Nothing here corresponds"),
    ({"exactClasses": 1}, "exactClasses is 1;"),
    ({"defaultWeight": -1}, "defaultWeight is -1;"),
    ({"nodeLabels": 1}, "nodeLabels is 1; give a name, a list of names, or leave it out."),
    ({"targetProperty": None}, "give either targetProperty"),
    ({"tolerance": 2}, "tolerance is 2;"),
    ({"labelThreshold": 2}, "labelThreshold must be a number from 0 to 1; got 2."),
    ({"method": "pgq"}, "there is no method 'pgq'."),
    ({"mode": "mutate"}, "there is no mode 'mutate'."),
    ({"orientation": "out"}, "there is no orientation 'out'."),
    ({"watch": "yes"}, "watch is 'yes';"),
    ({"watch": True, "mode": "stats"}, "watch keeps written properties up to date"),
    ({"featureProperties": ["k"]}, "rendezvous uses no features."),
    ({"featureProperties": [1, 2]}, "featureProperties is [1, 2]; give a list of property names."),
    ({"knnProperties": "k", "knnTopK": 0}, "knnTopK is 0"),
    ({"knnTopK": 3}, "the knn keys need knnProperties"),
    ({"featureProperties": ["kk"], "method": "auto"}, "there is no node property 'kk'."),
    ({"randomSeed": 1}, "randomSeed is not a setting of rendezvous."),
    (
        {"method": "auto", "learnRelationshipWeights": 1},
        "learnRelationshipWeights is 1; expected true or false.",
    ),
    ({"validationFolds": 3}, "validationFolds is for gssl.evaluate"),
    ({"method": ["pgp"]}, "a list of methods is for gssl.evaluate"),
    ({"relationshipWeightProperty": True}, "relationshipWeightProperty is True;"),
    ({"keyProperty": 1}, "keyProperty is 1; give one name, or leave it out."),
    (
        {"mode": "evaluate", "validationFolds": 1},
        "validationFolds must be an integer of at least 2; got 1.",
    ),
    (
        {"mode": "evaluate", "randomSeed": -1},
        "randomSeed must be an integer of at least 0; got -1.",
    ),
    ({"mode": "evaluate", "method": []}, "method is an empty list;"),
    ({"mode": "evaluate", "method": ["auto"], "alpha": 0.5}, "alpha is not a setting of auto."),
    ({"protocolVersion": 2}, "protocolVersion must be 1 for this worker; got 2."),
    *(
        ({"mode": mode, key: value}, message)
        for mode in ("write", "stream", "stats")
        for key, value, message in (("topK", -1, "topK is -1;"), ("prefix", "a b", "prefix 'a b'"))
    ),
]


def test_validation_errors_use_cypher_key_names(small_db):
    job_ids = [small_db.submit_job(**settings) for settings, _ in INVALID_SETTINGS]
    small_db.drain_queue()
    mismatches = []
    for job_id, (_, expected_prefix) in zip(job_ids, INVALID_SETTINGS, strict=True):
        job = small_db.get_job(job_id)
        if job["status"] != "FAILED" or not job["error"].startswith(expected_prefix):
            mismatches.append((expected_prefix, job["status"], job.get("error")))
    assert not mismatches
    assert small_db.read_values() == {}


def test_error_hints_use_cypher_syntax(small_db):
    small_db.run_query("MATCH ({k: 1})-[r:R]->() SET r.weight = -1")
    assert "Pass relationshipWeightProperty: false to ignore" in small_db.run_job()["error"]
    error = small_db.run_job(keyProperty="topic")["error"]
    assert error.endswith("narrow nodeLabels, or omit keyProperty.")


def test_authentication_error_is_one_line_and_omits_password(run_worker_process):
    process = run_worker_process(NEO4J_PASSWORD="not-the-secret")
    (line,) = process.stderr.splitlines()
    assert process.returncode == 1
    assert "refused the user name or password" in line
    assert "not-the-secret" not in line + process.stdout


def test_connection_error_is_one_line(run_worker_process, neo4j_server):
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        process = run_worker_process(NEO4J_URI=f"bolt://127.0.0.1:{bound_socket.getsockname()[1]}")
    (line,) = process.stderr.splitlines()
    assert process.returncode == 1
    assert "cannot reach Neo4j" in line
    assert neo4j_server.password not in line + process.stdout


def test_pruning_deletes_only_expired_or_excess_nodes(small_db):
    small_db.run_query(
        "WITH datetime() - duration({days: 8}) AS old "
        "CREATE (:GsslJob {status: 'DONE', finishedAt: old}), (:GsslWorker {aliveUntil: old}), "
        "(:GsslRows {createdAt: old}), (:GsslRows {createdAt: datetime(), retained: true}), "
        "(:GsslWorker {aliveUntil: datetime(), retained: true}), "
        "(:GsslJob {status: 'CANCELLED', retained: true})"
    )
    small_db.submit_job(
        watch=True, createdAt=small_db.run_query("RETURN datetime('2001-01-01')")[0]
    )
    small_db.drain_queue()
    remaining_query = "MATCH (n:!P) RETURN coalesce(n.retained, n.watch)"
    assert small_db.run_query(remaining_query) == [True] * 4

    small_db.run_query(
        "UNWIND range(1, 1005) AS age CREATE (:GsslJob {status: 'DONE', age: age, "
        "finishedAt: datetime() - duration({hours: 1, seconds: age})})"
    )
    small_db.drain_queue()
    assert small_db.run_query("MATCH (j:GsslJob) RETURN [count(j), max(j.age)]") == [[1001, 999]]


def test_python_or_cli_parameter_name_suggests_cypher_key(small_db):
    assert "In Cypher it is targetProperty" in small_db.run_job(label="topic")["error"]
    assert "In Cypher it is topK" in small_db.run_job(top_k=1)["error"]
