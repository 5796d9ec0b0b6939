"""Selecting a subgraph of a database, and reading it into a `Graph`."""

import logging
from unittest.mock import patch

import numpy as np
import pytest
from scipy import sparse

import gssl_graph as gssl
from gssl_neo4j import Neo4jGraph, adapter
from gssl_neo4j.selection import Selection
from neo4j_fixtures import format_marker

CREATE_LIBRARY_QUERY = """
CREATE (a:Paper {id: 'a', topic: 'A'}), (b:Paper {id: 'b', topic: 'B'}), (u:Paper:Draft {id: 'u'}),
       (w:Author {id: 'w'}), (job:GsslJob {topic: 'C', secret: 1}), (:GsslWorker),
       (u)-[:CITES {strength: 3}]->(a), (u)-[:CITES]->(b), (u)-[:QUOTES]->(b),
       (w)-[:WROTE {share: 1}]->(u), (w)-[:WROTE]->(b), (u)-[:CITES]->(job)
"""


@pytest.fixture
def library_driver(neo4j_driver):
    neo4j_driver.execute_query(CREATE_LIBRARY_QUERY)
    return neo4j_driver


@pytest.mark.parametrize(
    ("graph_options", "nodes", "probability"),
    [
        ({}, "abuw", 2 / 7),
        ({"nodes": "Paper"}, "abu", 1 / 3),
        ({"nodes": ["Paper", "Draft", "Author"]}, "abuw", 2 / 7),
        ({"relationships": "CITES"}, "abuw", 1 / 2),
        ({"relationships": ["CITES", "WROTE"]}, "abuw", 2 / 5),
    ],
)
def test_labels_and_types_select_subgraph(library_driver, graph_options, nodes, probability):
    result = gssl.classify(
        Neo4jGraph(library_driver, key="id", **graph_options), "topic", method="rendezvous"
    )
    assert sorted(result) == list(nodes)
    assert result["u"] == pytest.approx({"A": probability, "B": 1 - probability})


def test_each_edge_keeps_its_type_and_properties(library_driver):
    graph = adapter.read(
        Neo4jGraph(library_driver, "Paper", key="id"), gssl.Request((), ("strength",))
    )
    columns = zip(graph.edge_column(graph.relation), graph.edge_column("strength"), strict=True)
    assert {(*graph.edge(index), *values) for index, values in enumerate(columns)} == {
        ("u", "a", "CITES", 3),
        ("u", "b", "CITES", None),
        ("u", "b", "QUOTES", None),
    }


def test_default_node_ids_are_element_ids_without_notifications(library_driver, caplog):
    ((element_id,),) = library_driver.execute_query("MATCH (n:Draft) RETURN elementId(n)").records
    with caplog.at_level(logging.INFO, "neo4j.notifications"):
        result = gssl.classify(Neo4jGraph(library_driver, "Paper"), "topic", method="rendezvous")
    assert result[element_id]["A"] == pytest.approx(1 / 3)
    assert not caplog.records


@pytest.mark.parametrize(("label", "step"), [("Every", 1), ("Few", 40)])
def test_batched_read_returns_expected_adjacency_matrix(neo4j_driver, label, step):
    node_count = 9000
    random = np.random.default_rng(0)
    edges = random.integers(0, node_count, (3000, 3))
    edges[:300, :2] -= edges[:300, :2] % 40
    neo4j_driver.execute_query(
        """UNWIND range(0, $node_count - 1) AS k CREATE (n:Every {k: k})
        FOREACH (_ IN CASE k % 40 WHEN 0 THEN [1] END | SET n:Few) WITH collect(n) AS nodes
        UNWIND $edges AS e WITH nodes[e[0]] AS a, nodes[e[1]] AS b, e
        CREATE (a)-[:R {w: e[2]}]->(b)""",
        node_count=node_count,
        edges=edges.tolist(),
    )
    graph = adapter.read(Neo4jGraph(neo4j_driver, label, key="k"), gssl.Request((), ("w",)))
    keys = np.array(graph.nodes)
    endpoints = keys[graph.sources], keys[graph.targets]
    actual = sparse.csr_array((graph.edge_column("w"), endpoints), (node_count, node_count))
    sources, targets, weights = edges[(edges[:, :2] % step == 0).all(axis=1)].T
    assert sorted(keys) == list(range(0, node_count, step))
    assert (
        actual != sparse.csr_array((weights, (sources, targets)), (node_count, node_count))
    ).nnz == 0


@pytest.mark.parametrize(
    ("graph_options", "options", "message"),
    [
        ({"nodes": "Papr"}, {}, "no node label 'Papr'. Did you mean 'Paper'"),
        ({"nodes": "GsslJob"}, {}, "Available: 'Author', 'Draft', 'Paper'.$"),
        ({"relationships": ["CITES", "wrote"]}, {}, "type 'wrote'. Did you mean 'WROTE'"),
        ({"key": "ID"}, {}, "no node property 'ID'. Did you mean 'id'"),
        ({}, {"labels": "topik"}, "Did you mean 'topic'. Available: 'id', 'topic'.$"),
        ({"nodes": "Author"}, {}, "no node property 'topic'. Available: 'id'.$"),
        ({}, {"weight": "strenght"}, "edge property 'strenght'. Did you mean 'strength'"),
        ({"nodes": "Paper"}, {"weight": "share"}, "edge property 'share'. Available: 'strength'.$"),
        ({"database": "nope"}, {}, "nope.*SHOW DATABASES"),
        ({"nodes": []}, {}, "give a name, a list of names"),
        ({"key": ["id"]}, {}, "give one name"),
    ],
)
def test_invalid_name_raises_input_error(library_driver, graph_options, options, message):
    with pytest.raises(gssl.InputError, match=message):
        gssl.classify(Neo4jGraph(library_driver, **graph_options), **{"labels": "topic", **options})


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (None, r"labeled \['Author'\], has null as its key 'id' \(1 of 4"),
        (float("nan"), "has nan as its key"),
        ([1, 2], r"has \[1, 2\] as its key"),
        ("a", "2 nodes have 'a' as their key 'id'"),
    ],
)
def test_invalid_key_value_raises_input_error(library_driver, value, message):
    library_driver.execute_query("MATCH (n:Author) SET n.id = $value", value=value)
    with pytest.raises(gssl.InputError, match=message):
        gssl.classify(Neo4jGraph(library_driver, key="id"), "topic")


def test_empty_database_raises_input_error(neo4j_driver):
    with pytest.raises(gssl.InputError, match="the database has no nodes"):
        gssl.classify(Neo4jGraph(neo4j_driver), "topic")


@pytest.mark.parametrize("has_key", [True, False])
@pytest.mark.parametrize(
    "name", ["a`b", "a\\u0060) DETACH DELETE n //", 'it\'s "so" $ids {x}', "論文 \n", "back\\"]
)
def test_labels_types_and_property_names_are_escaped(neo4j_driver, name, has_key):
    neo4j_driver.execute_query(
        """CREATE (a:$($name)), (u:$($name)), (b:$($name)), (:Other)-[:OTHER]->(u)
        CREATE (u)-[r:$($name)]->(a), (u)-[:$($name)]->(b), (u)-[:OTHER]->(b)
        SET a[$name] = $name, b[$name] = 'B', r[$name] = 3, a[$key] = 1, u[$key] = 2, b[$key] = 3,
            u[$old] = 0.5""",
        name=name,
        key=f"key{name}",
        old=f"gssl_p_{name}`",
    )
    graph = Neo4jGraph(neo4j_driver, name, name, key=f"key{name}" if has_key else None)
    gssl.classify(graph, name, weight=name, method="rendezvous").write(
        graph, top_k=0, overwrite=True
    )
    nodes = neo4j_driver.execute_query("MATCH (n) RETURN properties(n)").records
    assert len(nodes) == 4
    assert [node for (node,) in nodes if node.get(f"key{name}") == 2] == [
        {f"key{name}": 2, "gssl_label": name, "gssl_confidence": pytest.approx(0.75)}
        | {"gssl_known": False, "gssl_provenance": format_marker(name)}
    ]


@pytest.mark.parametrize(
    ("nodes", "types", "is_closed_subgraph"),
    [(None, None, True), (["P", "Q"], "R", True), ("P", "R", False), ("P", "S", True)],
)
def test_client_checksums_equal_server_checksums(neo4j_driver, nodes, types, is_closed_subgraph):
    neo4j_driver.execute_query("""
        CREATE (a:P {topic: 1})-[:R]->(b:P)-[:R]->(a)-[:R]->(a)-[:S]->(b)<-[:S]-(a), (:P),
               (b)-[:R]->(:Q {topic: 2})-[:R]->(a)""")
    graph = Neo4jGraph(neo4j_driver, nodes, types)
    selection = Selection(graph)
    read_column = Selection.read_column
    with patch.object(Selection, "read_column", autospec=True, side_effect=read_column) as spy:
        origin = gssl.classify(graph, "topic", method="pgp").graph.origin
    assert spy.called != is_closed_subgraph
    _, fingerprints = selection.read_table(origin.build_expressions(selection))
    assert list(zip(*fingerprints, strict=True)) == list(
        map(origin.get_fingerprint, range(len(origin.ids)))
    )
