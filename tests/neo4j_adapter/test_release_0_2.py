"""Databases that release 0.2.0 wrote, dumped from a real server into `written_by_0_2.json`."""

import json
from pathlib import Path

import pytest

import gssl_graph as gssl
from gssl_neo4j import Neo4jGraph

DUMPS = json.loads(Path(__file__).with_name("written_by_0_2.json").read_text("utf-8"))
USER_PROPERTIES = {"k", "topic", "tags", "hit", "name"}


def restore_dump(driver, name):
    driver.execute_query(
        "UNWIND $nodes AS node CREATE (n:$(node[0])) SET n = node[1]", nodes=DUMPS[name]["nodes"]
    )
    driver.execute_query(
        "UNWIND $edges AS edge MATCH (a {k: edge[0]}), (b {k: edge[2]}) "
        "CREATE (a)-[r:$(edge[1])]->(b) SET r = edge[3]",
        edges=DUMPS[name]["relationships"],
    )
    return Neo4jGraph(driver, "Movie", key="k")


def get_written_names(driver):
    """The property names, labels and relationship types that are not the user's."""
    query = "MATCH (n) UNWIND keys(n) + labels(n) + [(n)-[r]->() | type(r)] AS name RETURN name"
    names = {name for (name,) in driver.execute_query(query).records}
    return names - USER_PROPERTIES - {"Movie", "Genre", "R", "IN_GENRE"}


@pytest.mark.parametrize("name", sorted(DUMPS.keys() - {"ranking"}))
def test_result_is_read_excluded_from_features_and_replaced(neo4j_driver, name):
    graph = restore_dump(neo4j_driver, name)
    prefix = "topic" if name == "custom_prefix" else "gssl"
    stored = {record["k"]: record for _, record in DUMPS[name]["nodes"]}

    reread = gssl.classify(graph, f"{prefix}_label", method="rendezvous")
    assert {node: reread.labels[node] for node in reread.known} == {
        k: record[f"{prefix}_label"]
        for k, record in stored.items()
        if record.get(f"{prefix}_known")
    }
    assert reread.graph.edge_count == 4

    result = gssl.classify(graph, {0: "X", 3: "Y"}, features=True)
    feature_types = result.info.learned.properties
    assert {
        column for column in feature_types if feature_types[column] == "left out: an earlier result"
    } == (set().union(*stored.values()) - USER_PROPERTIES)
    assert set().union(*result.graph.columns["Neo4j labels"]) == {"Movie"}

    result.write(graph, prefix)
    suffixes = ("label", "confidence", "known", "provenance", "p_X", "p_Y")
    assert get_written_names(neo4j_driver) == {f"{prefix}_{suffix}" for suffix in suffixes}


def test_ranking_is_replaced(neo4j_driver):
    graph = restore_dump(neo4j_driver, "ranking")
    gssl.rank(graph, [5]).write(graph)
    unranked = neo4j_driver.execute_query("MATCH (n) WHERE n.gssl_rank IS NULL RETURN n.k").records
    assert [k for (k,) in unranked] == [5]


def test_classes_named_by_element_id_are_replaced_by_names(neo4j_driver):
    restore_dump(neo4j_driver, "unnamed_classes")
    graph = Neo4jGraph(neo4j_driver, "Movie")
    gssl.classify(graph, class_relation="IN_GENRE", method="rendezvous").write(graph)
    suffixes = ("label", "confidence", "known", "provenance", "p_Noir", "p_Western", "IN_GENRE")
    assert get_written_names(neo4j_driver) == {f"gssl_{suffix}" for suffix in suffixes}
    predictions = "MATCH (n)-[:gssl_IN_GENRE]->(g) RETURN n.k, g.name ORDER BY n.k"
    assert list(map(tuple, neo4j_driver.execute_query(predictions).records)) == [
        (1, "Noir"),
        (2, "Western"),
        (5, "Western"),
    ]
