"""`explain`, `suggest` and `suspects`, as procedures and as plain jobs."""

import pytest
from neo4j.exceptions import ClientError

from workers import wait_until

pytestmark = pytest.mark.usefixtures("shared_worker")

BASE_CONFIG = {"nodeLabels": ["Paper"], "targetProperty": "topic"}
CONFIG = BASE_CONFIG | {"method": "rendezvous"}
COLUMNS = """knownNode, knownClass, share, pathNodes, relationshipTypes,
    predictedProbabilities, walkProbabilities, learnedChange"""
EXPLAIN = (
    f"MATCH (n {{name: $name}}) CALL gssl.explain(n, $config) YIELD {COLUMNS} RETURN {COLUMNS}"
)
WITH_AND_WITHOUT_KEY = pytest.mark.parametrize(
    "key_config", [{}, {"keyProperty": "name"}], ids=["ids", "keys"]
)


@WITH_AND_WITHOUT_KEY
def test_explain_returns_influences_and_paths(run_cypher, key_config):
    # The probabilities of absorption at a, from u and from v, satisfy 5u = 3 + v and 3v = u.
    first, second = run_cypher(EXPLAIN, name="u", config=CONFIG | key_config)
    assert [first["share"], second["share"]] == pytest.approx([9 / 14, 5 / 14], abs=1e-6)
    assert (second["knownNode"]["name"], second["knownClass"]) == ("b", "B")
    assert [node["name"] for node in second["pathNodes"]] == ["u", "b"]
    assert second["relationshipTypes"] == ["THANKS"]
    assert first["learnedChange"] == {"A": 0, "B": 0}
    (labeled_row,) = run_cypher(EXPLAIN, name="a", config=CONFIG | key_config)
    assert labeled_row.values("share", "relationshipTypes") == [1, []]
    assert run_cypher(EXPLAIN, name="isolated", config=CONFIG | key_config) == []


def test_walk_probability_plus_learned_change_equals_prediction(run_cypher):
    rows = run_cypher(EXPLAIN, name="u", config=BASE_CONFIG)
    assert len(rows) == 2
    for row in rows:
        class_name = row["knownClass"]
        assert row["share"] == pytest.approx(row["walkProbabilities"][class_name])
        total = row["share"] + row["learnedChange"][class_name]
        assert total == pytest.approx(row["predictedProbabilities"][class_name])


@WITH_AND_WITHOUT_KEY
def test_suggest_applies_target_labels_and_count(run_cypher, key_config):
    def suggest_names(**settings):
        rows = run_cypher("CALL gssl.suggest($config)", config=CONFIG | key_config | settings)
        assert [row["rank"] for row in rows] == list(range(1, len(rows) + 1))
        return [row["node"]["name"] for row in rows]

    all_names = suggest_names(jobId="again")
    assert sorted(all_names) == ["isolated", "u", "v"]
    assert suggest_names(count=2) == all_names[:2]
    assert suggest_names(targetNodeLabels=["Draft"]) == ["v"]
    run_cypher("MATCH (n {name: 'isolated'}) DELETE n")
    assert sorted(suggest_names(jobId="again")) == ["u", "v"]


def test_suspects_detects_mislabeled_node_in_clique(run_cypher):
    run_cypher("UNWIND range(0, 11) AS k CREATE (:Member {k: k, side: k / 6})")
    run_cypher(
        "MATCH (a:Member), (b:Member {side: a.side}) WHERE a.k < b.k CREATE (a)-[:KNOWS]->(b)"
    )
    config = CONFIG | {"nodeLabels": ["Member"], "targetProperty": "side"}
    assert run_cypher("CALL gssl.suspects($config)", config=config) == []
    run_cypher("MATCH (n:Member {k: 0}) SET n.side = 1")
    (row,) = run_cypher("CALL gssl.suspects($config)", config=config)
    assert [row["node"]["k"], *row.values("knownClass", "suggestedClass")] == [0, 1, 0]


def test_explain_job_stores_result_on_job_node(run_cypher):
    ((u, a),) = run_cypher(
        "MATCH (u {name: 'u'}), (a {name: 'a'}) RETURN elementId(u), elementId(a)"
    )
    run_cypher("CREATE (:GsslJob $job)", job=CONFIG | {"mode": "explain", "nodeId": u})
    ((job,),) = wait_until(
        lambda: run_cypher("MATCH (j:GsslJob WHERE j.finishedAt IS NOT NULL) RETURN j")
    )
    assert (job["status"], job["answer.knownClass"]) == ("DONE", ["A", "B"])
    assert job["paths.0.nodes"] == [u, a]
    assert job["explanation.predictedProbabilities.A"] == pytest.approx(9 / 14, abs=1e-6)


@pytest.mark.parametrize(
    ("query", "settings", "message"),
    [
        (EXPLAIN, {}, "one of the labels in nodeLabels"),
        ("CALL gssl.explain(null, $config)", {}, "node must be the node to explain; got null"),
        ("CALL gssl.suggest($config)", {"count": -1}, "count is -1"),
        ("CALL gssl.suspects($config)", {"count": 3}, "count is for gssl.suggest"),
    ],
)
def test_invalid_arguments_are_rejected(run_cypher, query, settings, message):
    with pytest.raises(ClientError, match=message):
        run_cypher(query, name="venue", config=CONFIG | settings)
