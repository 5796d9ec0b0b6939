"""A write replaces only what an earlier write set for the same target."""

import pytest

import gssl_graph as gssl
from gssl_graph.cli import main
from gssl_neo4j import Neo4jGraph, ownership
from gssl_neo4j.jobs.worker import Worker
from gssl_neo4j.limits import Limits
from neo4j_fixtures import dump_graph

CREATE_MOVIES_QUERY = """
CREATE (a:Movie:Hit {k: 0, topic: 'A', era: 'old'})-[:R]->(:Movie:Long {k: 1})
       -[:R]->(:Movie:Short {k: 2})-[:R]->(d:Movie:Flop {k: 3, topic: 'B', era: 'new'}),
       (:Genre {k: 4, name: 'Noir'})<-[:IN]-(a), (:Genre {k: 5, name: 'Western'})<-[:IN]-(d)"""


@pytest.fixture
def driver(neo4j_driver):
    neo4j_driver.execute_query(CREATE_MOVIES_QUERY)
    return neo4j_driver


def get_values(driver, expression):
    query = f"MATCH (n:Movie) RETURN {expression} ORDER BY n.k"
    return [value for (value,) in driver.execute_query(query).records]


def classify_movies(driver, *labels, graph_options=None, **settings):
    graph = Neo4jGraph(driver, "Movie", key="k", **graph_options or {})
    return graph, gssl.classify(graph, *labels, method="rendezvous", **settings)


def run_job(driver, limits=None, **settings):
    job = {"nodeLabels": "Movie", "method": "rendezvous"} | settings
    driver.execute_query("CREATE (:GsslJob $job)", job=job)
    Worker(driver, None, 20, limits).serve_jobs(once=True)
    query = "MATCH (j:GsslJob) WITH j, j.error AS error DELETE j RETURN error"
    return driver.execute_query(query).records[0][0]


@pytest.fixture(params=["python", "command", "job", "watch"])
def result_writer(request, driver, neo4j_server, monkeypatch, capsys):
    """Classifies and writes through one interface. Returns the error message, if there is one."""

    def write_from_python(label, prefix, overwrite=False):
        graph, result = classify_movies(driver, label)
        try:
            return result.write(graph, prefix, overwrite=overwrite)
        except gssl.InputError as error:
            return str(error).replace("overwrite=True", "OVERWRITE")

    def write_from_command(label, prefix, overwrite=False):
        flags = f"--nodes Movie --method rendezvous --label {label} --prefix {prefix} -q"
        main(["neo4j", "classify", *flags.split(), *(["--overwrite"] if overwrite else [])])
        return capsys.readouterr().err.replace("--overwrite", "OVERWRITE") or None

    def write_from_job(label, prefix, **options):
        watch = request.param == "watch"
        error = run_job(driver, targetProperty=label, prefix=prefix, watch=watch, **options)
        return error and error.replace("overwrite: true", "OVERWRITE")

    for name, value in neo4j_server.env.items():
        monkeypatch.setenv(name, value)
    writers = {"python": write_from_python, "command": write_from_command}
    return writers.get(request.param, write_from_job)


def test_user_property_and_other_target_require_overwrite(driver, result_writer):
    driver.execute_query("MATCH (n {k: 2}) SET n.topic_label = 'mine', n.topic_confidence = 1e300")
    before = dump_graph(driver)
    error = result_writer("topic", "topic")
    assert "would replace the property 'topic_" in error
    assert "OVERWRITE" in error
    assert dump_graph(driver) == before
    assert result_writer("topic", "topic", overwrite=True) is None
    assert result_writer("topic", "topic") is None

    before = dump_graph(driver)
    assert "target 'topic', and this result is for the target 'era'" in result_writer(
        "era", "topic"
    )
    assert dump_graph(driver) == before
    assert result_writer("era", "topic", overwrite=True) is None
    assert get_values(driver, "n.topic_label") == ["old", "old", "new", "new"]


@pytest.mark.parametrize("is_rerun", [False, True])
@pytest.mark.parametrize(
    ("change", "name"),
    [
        ("SET n.topic_p_value = 0.03", "property 'topic_p_value'"),
        ("SET n.topic_labels = ['x', 'y']", "property 'topic_labels'"),
        ("SET n:topic_is_hot", "label 'topic_is_hot'"),
    ],
)
def test_user_data_is_not_removed(driver, change, name, is_rerun):
    graph, result = classify_movies(driver, "topic", graph_options={"label_threshold": 0.5})
    if is_rerun:
        result.write(graph, "topic")
    driver.execute_query(f"MATCH (n {{k: 2}}) {change}")
    before = dump_graph(driver)
    with pytest.raises(gssl.InputError, match=f"would remove the {name}.* node 2 "):
        result.write(graph, "topic")
    assert dump_graph(driver) == before


def test_user_label_named_after_a_class_requires_overwrite(driver):
    driver.execute_query("MATCH (n {k: 2}) SET n:topic_is_A")
    graph, result = classify_movies(driver, "topic")
    with pytest.raises(gssl.InputError, match="would remove the label 'topic_is_A'"):
        result.write(graph, "topic")
    result.write(graph, "topic", overwrite=True)
    assert get_values(driver, "n:topic_is_A") == [False] * 4


def test_check_covers_exactly_the_nodes_that_would_change(driver):
    graph, result = classify_movies(driver, "topic")
    driver.execute_query("CREATE (:Movie {k: 9, topic_label: 'new'}), (:Book {topic_label: 'x'})")
    result.write(graph, "topic")
    assert get_values(driver, "n.topic_label") == ["A", "A", "B", "B", "new"]

    graph, result = classify_movies(driver, "topic", graph_options={"targets": "Long"})
    with pytest.raises(gssl.InputError, match="on node 9 "):
        result.write(graph, "topic")


def test_empty_acceptance_keeps_the_earlier_result(driver):
    graph, result = classify_movies(driver, "topic")
    result.write(graph)
    before = dump_graph(driver)
    with pytest.raises(gssl.InputError, match="accepts no prediction"):
        result.write(graph, precision=0.95, overwrite=True)
    error = run_job(driver, targetProperty="topic", precision=0.95, overwrite=True)
    assert "precision: 0.95 accepts no prediction" in error
    assert dump_graph(driver) == before


def test_class_labels_identify_the_target(driver):
    def write_classes(*class_labels):
        graph, result = classify_movies(driver, graph_options={"class_labels": class_labels})
        result.write(graph)

    def write_ranking(class_label):
        graph = Neo4jGraph(driver, "Movie", class_labels=class_label)
        gssl.rank(graph).write(graph)

    write_classes("Hit", "Flop")
    with pytest.raises(gssl.InputError, match=r"'Flop', 'Hit', and .* 'Long', 'Short'"):
        write_classes("Long", "Short")
    write_classes("Hit", "Flop", "Long")
    assert get_values(driver, "n.gssl_label")[1] == "Long"

    write_ranking("Hit")
    write_ranking("Hit")
    with pytest.raises(gssl.InputError, match=r"target 'Hit', and .* target 'Flop'"):
        write_ranking("Flop")


def test_ranking_keeps_user_scores(driver):
    driver.execute_query("MATCH (n:Movie) SET n.credit_score = 700 - n.k, n.credit_rank = n.k + 1")
    graph = Neo4jGraph(driver, "Movie", key="k")
    before = dump_graph(driver)
    with pytest.raises(gssl.InputError, match="would replace the property 'credit_"):
        gssl.rank(graph, [0]).write(graph, "credit")
    assert dump_graph(driver) == before


def test_ownership_error_omits_names_excluded_by_limits(driver):
    graph, result = classify_movies(driver, "era")
    result.write(graph)
    error = run_job(
        driver, Limits().apply_worker_limits(properties=["topic"]), targetProperty="topic"
    )
    assert "may not read" in error
    assert "'era'" not in error
    assert get_values(driver, "n.gssl_label") == ["old", "old", "new", "new"]


def test_rerun_transfers_only_a_sample_of_the_nodes(driver, monkeypatch):
    driver.execute_query(
        "MATCH (a {k: 0}) UNWIND range(10, 99) AS k CREATE (a)<-[:R]-(:Movie {k: k})"
    )
    graph, result = classify_movies(driver, "topic")
    result.write(graph)
    checked_nodes = []
    monkeypatch.setattr(
        ownership, "check_records", lambda _, nodes, __: checked_nodes.extend(nodes)
    )
    result.write(graph)
    assert {result.labels[node] for node in checked_nodes} == {"A", "B"}
    assert len(checked_nodes) <= 4  # Labeled nodes list their properties in another order.


PREDICTED_TYPES = (
    "COLLECT { MATCH (n)-[r]->(:Genre) WHERE type(r) <> 'IN' RETURN type(r) AS t ORDER BY t }"
)


@pytest.mark.parametrize("targets", [None, "Long"])
def test_write_removes_only_predicted_relationships_of_its_prefix(driver, targets):
    graph, result = classify_movies(
        driver, class_relation="IN", names="name", graph_options={"label_threshold": 0}
    )
    for prefix in ("gssl", "gssl_v2"):
        result.write(graph, prefix)
    gssl.rank(Neo4jGraph(driver, key="k"), [0]).write(Neo4jGraph(driver, key="k"))
    assert get_values(driver, PREDICTED_TYPES)[1:3] == [["gssl_IN", "gssl_v2_IN"]] * 2

    graph, result = classify_movies(
        driver, {0: "Western", 3: "Noir"}, graph_options={"targets": targets}
    )
    result.write(graph)
    assert get_values(driver, PREDICTED_TYPES) == [[], ["gssl_v2_IN"], ["gssl_v2_IN"], []]
    assert get_values(driver, "[n:gssl_is_Noir, n:gssl_v2_is_Noir, n.gssl_label]")[1] == [
        False,
        True,
        "Western",
    ]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"classRelationshipType": "ON"}, ["gssl_ON"]), ({"targetProperty": "topic"}, [])],
)
def test_watch_replaces_predictions_of_another_relation(driver, settings, expected):
    driver.execute_query("MATCH (n)-[:IN]->(g) CREATE (n)-[:ON]->(:Shelf {name: g.name})")
    assert run_job(driver, classRelationshipType="IN") is None
    assert "target 'IN'" in run_job(driver, watch=True, **settings)
    assert run_job(driver, watch=True, overwrite=True, **settings) is None
    assert get_values(driver, "[(n)-[r:!R]->() | type(r)]")[1] == expected


def test_overwrite_keeps_user_relationships_of_the_predicted_type(driver):
    driver.execute_query("MATCH (n {k: 1}), (g {k: 5}) CREATE (n)-[:NOT_IN]->(g)")
    graph, result = classify_movies(driver, class_relation="IN", names="name")
    with pytest.raises(gssl.InputError, match=r"your own data uses.*overwrite=True"):
        result.write(graph, "NOT")
    result.write(graph, "NOT", overwrite=True)
    assert sorted(get_values(driver, "[(n)-[:NOT_IN]->(g) | g.name]")[1]) == ["Noir", "Western"]
