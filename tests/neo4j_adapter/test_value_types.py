"""Keys and classes of Neo4j's temporal and spatial types."""

import json
from datetime import date

import pytest

import gssl_graph as gssl
from gssl_graph.cli import main
from gssl_neo4j import Neo4jGraph

VALUES = [
    "date('2020-01-0' + k)",
    "datetime('2020-01-01T00:00:00.00000000' + k + 'Z')",
    "datetime() + duration({seconds: k})",
    "datetime('2020-01-0' + k + 'T00:00+05:30')",
    "datetime('2020-07-0' + k + 'T00:00[Europe/Berlin]')",
    "localdatetime('2020-01-0' + k + 'T10:00')",
    "time('0' + k + ':00Z')",
    "time('0' + k + ':00-03:00')",
    "localtime('0' + k + ':00')",
    "duration({months: k, seconds: 1.5})",
    "point({x: k, y: 0.5})",
]


def create_pairs(driver, value):
    driver.execute_query(f"UNWIND range(1, 4) AS k CREATE (:P {{k: k, at: {value}}})")
    driver.execute_query("MATCH (a), (b {k: a.k + 2}) CREATE (a)-[:R]->(b) SET a.topic = a.at")


@pytest.mark.parametrize("key", ["at", None])
@pytest.mark.parametrize("value", VALUES)
def test_value_is_valid_key_and_class_keeps_its_type(neo4j_driver, value, key):
    create_pairs(neo4j_driver, value)
    graph = Neo4jGraph(neo4j_driver, key=key, label_threshold=0.5)
    gssl.classify(graph, "topic", method="rendezvous").write(graph)
    query = "MATCH (a)-->(b) RETURN b.gssl_label = a.topic AND size(labels(b)) = 2"
    assert [is_equal for (is_equal,) in neo4j_driver.execute_query(query).records] == [True, True]


def test_python_date_class_is_stored_as_date(neo4j_driver):
    create_pairs(neo4j_driver, "k")
    graph = Neo4jGraph(neo4j_driver, key="k")
    gssl.classify(graph, {1: date(2020, 1, 1), 2: "none"}, method="rendezvous").write(graph)
    assert len(neo4j_driver.execute_query("MATCH (n {gssl_label: date('2020')}) RETURN n")[0]) == 2


def test_command_parses_and_prints_date_keys(neo4j_driver, neo4j_server, monkeypatch, capsys):
    create_pairs(neo4j_driver, VALUES[0])
    for name, value in neo4j_server.env.items():
        monkeypatch.setenv(name, value)
    flags = ["--label", "topic", "--key", "at", "--method", "rendezvous", "--json"]
    assert main(["neo4j", "explain", *flags, "--node", "2020-01-03"]) == 0
    assert json.loads(capsys.readouterr().out)["influences"][0]["node"] == "2020-01-01"
    for subcommand in ("classify", "suggest", "evaluate"):
        assert main(["neo4j", subcommand, *flags]) == 0
