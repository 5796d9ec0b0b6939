"""Class relationships, selective prediction, ranking and leakage detection, from Cypher."""

import re
import shutil
from pathlib import Path

import pytest
from neo4j.exceptions import ClientError

import gssl_graph as gssl
from gssl_neo4j import Neo4jGraph
from workers import shorten_watch_interval, wait_until

pytestmark = pytest.mark.usefixtures("shared_worker")

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
# A walk from u is absorbed at a with probability 3/4. It must not follow u's edge to the genre h.
CREATE_FILMS = """
    CREATE (w:Genre {name: 'Western'}), (h:Genre {name: 'Horror'}),
           (a:Movie {k: 1, name: 'a'})-[:IN_GENRE]->(w),
           (b:Movie {k: 2, name: 'b'})-[:IN_GENRE]->(h),
           (a)<-[:LIKE {weight: 3}]-(u:Movie {k: 3, name: 'u'})-[:LIKE]->(b), (u)-[:LIKE]->(h)"""
GENRE_CONFIG = {
    **{"classRelationshipType": "IN_GENRE", "nameProperty": "name", "method": "rendezvous"},
    **{"nodeLabels": ["Movie"], "relationshipTypes": ["LIKE"]},
}
WRITE = "CALL gssl.classify.write($config)"
READ_PREDICTED_EDGES = (
    "MATCH (n)-[r]->(g) WHERE type(r) ENDS WITH '_IN_GENRE' "
    "RETURN type(r), n.name, g.name, round(r.probability, 4) ORDER BY type(r), g.name"
)


@pytest.fixture
def read_predicted_edges(run_cypher):
    """Load the films, and return a function that reads the predicted relationships."""
    run_cypher("MATCH (n:!GsslWorker) DETACH DELETE n")
    run_cypher(CREATE_FILMS)
    return lambda: [row.values() for row in run_cypher(READ_PREDICTED_EDGES)]


def run_example(run_cypher, name, is_data_only=False):
    """Run the example file `name`, and return the rows of each statement that has output."""
    run_cypher("MATCH (n:!GsslWorker) DETACH DELETE n")
    statements = (EXAMPLES_DIRECTORY / name).read_text("utf-8").split(";\n")[:-1]
    statements = [
        statement for statement in statements if not (is_data_only and "gssl" in statement)
    ]
    return list(filter(None, map(run_cypher, statements)))


def test_genres_example_meets_precision_and_reports_leaks(run_cypher):
    (evaluation,), (write_summary,), (leaky_evaluation,), rows = run_example(
        run_cypher, "neo4j_genres.cypher"
    )
    assert evaluation["baseline"] < 0.45 < evaluation["interval"][0] < evaluation["accuracy"] < 0.95
    assert leaky_evaluation["accuracy"] == pytest.approx(evaluation["accuracy"], abs=0.04)
    assert "IN_GENRE" in leaky_evaluation["leaks"][0]
    assert write_summary["nodesWritten"] == len(rows) > 200
    assert min(row["probability"] for row in rows) >= write_summary["threshold"]
    is_correct = [
        row["genre"] == ("Western", "Horror", "Romance")[row["number"] % 3] for row in rows
    ]
    assert sum(is_correct) / len(is_correct) >= 0.88

    config = {"targetProperty": "genre", "targetNodeLabels": ["Movie"], "method": "pgp"}
    (unfiltered_evaluation,) = run_cypher(
        "CALL gssl.evaluate($config)", config=config | {"keepLeaks": True}
    )
    assert unfiltered_evaluation["leaks"] == []
    (stats,) = run_cypher("CALL gssl.classify.stats($config)", config=config)
    assert stats["leaks"] == leaky_evaluation["leaks"]
    (time_evaluation,) = run_cypher(
        "CALL gssl.evaluate($config)", config=config | {"timeProperty": "number"}
    )
    assert (
        time_evaluation["validationFolds"],
        time_evaluation["weighted"],
        time_evaluation["cannotEstimate"],
    ) == (1, False, None)
    (group_evaluation,) = run_cypher(
        "CALL gssl.evaluate($config)", config=config | {"groupProperty": "genre"}
    )
    assert group_evaluation["accuracy"] == 0


def test_fraud_example_ranks_unlabeled_positives_first(run_cypher):
    (evaluation,), (write_summary,), rows = run_example(run_cypher, "neo4j_fraud.cypher")
    assert evaluation["auroc"] > 0.8
    assert write_summary.values() == [20, 980]
    assert [row["rank"] for row in rows] == list(range(1, 41))
    assert (
        sum(20 <= row["number"] < 60 for row in rows) >= 14
    )  # A random ranking has 1.6 on average.

    config = {"classLabels": ["Fraud"], "targetNodeLabels": ["Account"], "nameProperty": "name"}
    config["featureProperties"] = ["ageInDays"]
    streamed_rows = run_cypher("CALL gssl.rank.stream($config)", config=config)
    assert [row["rank"] for row in streamed_rows] == list(range(1, 981))
    for row in streamed_rows:
        assert row["score"] == pytest.approx(row["node"]["gssl_score"])
        assert row["name"] == row["node"]["name"]


def test_ranking_write_preserves_classification_result(run_cypher, read_predicted_edges):
    run_cypher("MATCH (n {name: 'a'}) SET n.positive = true")
    run_cypher(WRITE, config=GENRE_CONFIG | {"labelThreshold": 0.5})
    config = {"nodeLabels": ["Movie"], "targetProperty": "positive"}
    assert run_cypher("CALL gssl.rank.stats($config)", config=config)[0]["nodesWritten"] == 0
    run_cypher("CALL gssl.rank.write($config)", config=config)
    ((u,),) = run_cypher("MATCH (n:gssl_is_Western {name: 'u'}) RETURN n")
    assert (u["gssl_label"], u["gssl_rank"] in (1, 2), len(read_predicted_edges())) == (
        "Western",
        True,
        1,
    )
    with pytest.raises(ClientError, match="rank takes no precision"):
        run_cypher("CALL gssl.rank.write($config)", config=config | {"precision": 0.9})


@pytest.mark.parametrize("key_config", [{}, {"keyProperty": "k"}], ids=["ids", "keys"])
def test_predicted_relationships_are_replaced_and_excluded_from_input(
    run_cypher, read_predicted_edges, key_config
):
    for prefix in ("gssl", "gssl", "other"):
        run_cypher(WRITE, config=GENRE_CONFIG | key_config | {"prefix": prefix})
    assert read_predicted_edges() == [
        [f"{prefix}_IN_GENRE", "u", "Western", 0.75] for prefix in ("gssl", "other")
    ]
    unfiltered_config = {"classRelationshipType": "IN_GENRE", "method": "rendezvous"} | key_config
    assert (
        run_cypher("CALL gssl.classify.stats($config)", config=unfiltered_config)[0][
            "relationshipCount"
        ]
        == 5
    )

    run_cypher(
        "MATCH (u)-[r:gssl_IN_GENRE]->(g) CREATE (u)-[c:IN_GENRE]->(g) SET c = properties(r)"
    )
    assert run_cypher(WRITE, config=GENRE_CONFIG | key_config)[0]["knownCount"] == 3
    assert read_predicted_edges() == [["other_IN_GENRE", "u", "Western", 0.75]]
    assert run_cypher("RETURN COUNT { ()-[:IN_GENRE]->() }")[0][0] == 3


def test_another_target_requires_overwrite(run_cypher, read_predicted_edges):
    run_cypher(WRITE, config=GENRE_CONFIG)
    config = {"nodeLabels": ["Movie"], "targetProperty": "k", "method": "rendezvous"}
    run_cypher("MATCH (n {name: 'u'}) REMOVE n.k")
    with pytest.raises(ClientError, match=r"target 'IN_GENRE'.*target 'k'.*overwrite: true"):
        run_cypher(WRITE, config=config)
    assert read_predicted_edges() == [["gssl_IN_GENRE", "u", "Western", 0.75]]
    run_cypher(WRITE, config=config | {"overwrite": True})
    assert read_predicted_edges() == []
    assert run_cypher("MATCH (n {name: 'u'}) RETURN n.gssl_label")[0][0] == 1


def test_prefix_colliding_with_user_relationship_type_is_rejected(run_cypher, read_predicted_edges):
    run_cypher("MATCH (u {name: 'u'}), (h {name: 'Horror'}) CREATE (u)-[:NOT_IN_GENRE]->(h)")
    with pytest.raises(ClientError, match="your own data uses"):
        run_cypher(WRITE, config=GENRE_CONFIG | {"prefix": "NOT"})
    assert read_predicted_edges() == [["NOT_IN_GENRE", "u", "Horror", None]]


def test_repeated_write_is_idempotent_with_reversed_class_edges(
    run_cypher, driver, read_predicted_edges
):
    run_cypher("MATCH (n)-[r:IN_GENRE]->(g) DELETE r CREATE (g)-[:IN_GENRE]->(n)")
    graph = Neo4jGraph(driver, "Movie")
    result = gssl.classify(graph, class_relation="IN_GENRE", names="name", method="rendezvous")
    run_cypher("MATCH (n:Movie) REMOVE n.k, n.name")
    with pytest.raises(gssl.InputError, match="has changed"):
        result.write(graph)
    run_cypher("MATCH (n:Movie) WHERE COUNT { (n)-[:LIKE]->() } = 3 SET n.name = 'u'")
    result = gssl.classify(graph, class_relation="IN_GENRE", names="name", method="rendezvous")
    result.write(graph)
    result.write(graph)
    assert read_predicted_edges() == [["gssl_IN_GENRE", "u", "Western", 0.75]]


def test_multi_label_write_creates_list_and_one_relationship_per_class(
    run_cypher, read_predicted_edges
):
    run_cypher("MATCH (a {name: 'a'}), (h {name: 'Horror'}) CREATE (a)-[:IN_GENRE]->(h)")
    run_cypher(WRITE, config=GENRE_CONFIG)
    assert [row[2:] for row in read_predicted_edges()] == [["Horror", 1], ["Western", 0.75]]
    assert run_cypher("MATCH (n {name: 'u'}) RETURN n.gssl_labels")[0][0] == ["Horror", "Western"]
    rows = {
        row["name"]: row
        for row in run_cypher("CALL gssl.classify.stream($config)", config=GENRE_CONFIG)
    }
    assert rows.keys() == {"a", "b", "u"}
    assert rows["u"]["predictedProbabilities"] == pytest.approx({"Horror": 1, "Western": 0.75})


def test_unattainable_precision_preserves_previous_result(run_cypher, read_predicted_edges):
    run_cypher(WRITE, config=GENRE_CONFIG)
    with pytest.raises(ClientError, match=r"accepts no prediction.*too few"):
        run_cypher(WRITE, config=GENRE_CONFIG | {"precision": 0.95})
    assert read_predicted_edges() == [["gssl_IN_GENRE", "u", "Western", 0.75]]
    (summary,) = run_cypher(
        "CALL gssl.classify.stats($config)", config=GENRE_CONFIG | {"precision": 0.95}
    )
    assert summary["accepted"]["count"] == 0
    assert summary["accepted"]["labelsNeeded"] > 40
    assert "too few" in summary["accepted"]["reason"]
    assert run_cypher("MATCH (n) RETURN count(n.gssl_label)")[0][0] == 3
    assert (
        run_cypher("CALL gssl.classify.stream($config)", config=GENRE_CONFIG | {"precision": 0.95})
        == []
    )


def test_watch_excludes_and_restores_predicted_relationships(
    run_cypher, read_predicted_edges, monkeypatch
):
    shorten_watch_interval(monkeypatch)

    def get_job():
        return run_cypher("MATCH (j:GsslJob) RETURN j")[0][0]

    run_cypher(WRITE, config=GENRE_CONFIG | {"watch": True, "relationshipTypes": "*"})
    next_check_time = get_job()["nextCheckAt"]
    wait_until(lambda: get_job()["nextCheckAt"] != next_check_time)
    assert get_job()["runs"] == 1
    run_cypher("MATCH ()-[r:gssl_IN_GENRE]->() DELETE r")
    wait_until(lambda: get_job()["runs"] == 2)
    assert (get_job()["nodesWritten"], read_predicted_edges()) == (
        1,
        [["gssl_IN_GENRE", "u", "Western", 0.75]],
    )


def test_suggest_and_explain_return_names_and_classes(run_cypher, read_predicted_edges):
    run_cypher("CREATE (:Movie)")
    rows = run_cypher("CALL gssl.suggest($config)", config=GENRE_CONFIG)
    assert {row["name"]: row["predictedClass"] for row in rows} == {"u": "Western", None: None}
    rows = run_cypher(
        "MATCH (n {name: 'u'}) CALL gssl.explain(n, $config) YIELD name, knownClass RETURN *",
        config=GENRE_CONFIG,
    )
    assert [row.values("name", "knownClass") for row in rows] == [["a", "Western"], ["b", "Horror"]]


@pytest.mark.parametrize("method", ["auto", "rank"])
def test_attributions_sum_to_scores(run_cypher, method):
    run_example(run_cypher, "neo4j_fraud.cypher", is_data_only=True)
    run_cypher("MATCH (n:Account WHERE n.number >= 950) SET n:Legit")
    config = {"method": method, "targetNodeLabels": ["Account"], "nameProperty": "name"}
    config["classLabels"] = ["Fraud"] if method == "rank" else ["Fraud", "Legit"]
    row, *_ = run_cypher(
        "MATCH (n:Account {number: 30}) CALL gssl.explain(n, $config) YIELD scores, parts RETURN *",
        config=config,
    )
    assert row["scores"].keys() == ({"true"} if method == "rank" else {"Fraud", "Legit"})
    for name, score in row["scores"].items():
        assert sum(part["byClass"][name] for part in row["parts"]) == pytest.approx(score)
    node_attributions = [part for part in row["parts"] if part["node"] is not None]
    assert node_attributions
    assert all(part["name"] == part["node"].get("name") for part in node_attributions)


def test_tutorial_statements_return_expected_results(server, run_cypher):
    root = Path(__file__).parents[2]
    shutil.copytree(root / "examples/films", server.home / "import", dirs_exist_ok=True)
    run_cypher("MATCH (n:!GsslWorker) DETACH DELETE n")
    page = (root / "docs/tutorial-cypher.md").read_text("utf-8")
    blocks = "".join(re.findall(r"^```cypher\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    try:
        results = [
            rows for statement in blocks.split(";\n")[:-1] if (rows := run_cypher(statement))
        ]
    finally:
        run_cypher("DROP CONSTRAINT item_id IF EXISTS")
    (
        evaluations,
        model_summaries,
        write_summaries,
        prediction_rows,
        attributions,
        suggestions,
        suspects,
    ) = results
    assert evaluations[0]["accuracy"] > max(evaluations[1]["accuracy"], 0.8)
    assert "title" in model_summaries[0]["summary"]
    assert 100 < write_summaries[0]["nodesWritten"] < 357
    assert all(
        film["confidence"] >= round(write_summaries[0]["threshold"], 2) for film in prediction_rows
    )
    assert "node director-11" in [row["detail"] for row in attributions]
    assert (len(attributions), len(suggestions), len(suspects)) == (3, 3, 3)
