"""Ids as large as the block format's. Community has none, so each `id()` in a query is shifted."""

import re

import pytest

import gssl_graph as gssl
from gssl_neo4j import Neo4jGraph, database
from gssl_neo4j.jobs.worker import Worker
from gssl_neo4j.selection import Selection

CREATE_MOVIES_QUERY = """
CREATE (a:Movie {k: 0})<-[:R {weight: 3}]-(u:Movie {k: 1})-[:R]->(b:Movie {k: 2}), (u)-[:S]->(b),
       (a)-[:R]->(a), (a)-[:IN]->(:Genre {name: 'Noir'}), (b)-[:IN]->(:Genre {name: 'Western'})
SET a.topic = 'Noir', b.topic = 'Western'"""
ID_OFFSETS = {
    "relationships": "CASE WHEN {0} IS :: RELATIONSHIP THEN 1152921504606846976 ELSE 0 END",
    "all": "9223372036000000000",
    "some_nodes": "CASE WHEN {0}:Genre THEN 4611686018427387904 ELSE 0 END",
}


@pytest.fixture(params=ID_OFFSETS)
def driver(request, neo4j_driver, monkeypatch):
    neo4j_driver.execute_query(CREATE_MOVIES_QUERY)
    run_query = database.run_single_row_query
    offset = ID_OFFSETS[request.param].format(r"\1")

    def run_with_large_ids(runner, query, parameters):
        return run_query(
            runner, re.sub(r"\bid\((\w+)\)", rf"(id(\1) + {offset})", query), parameters
        )

    monkeypatch.setattr(database, "run_single_row_query", run_with_large_ids)
    return neo4j_driver


@pytest.mark.parametrize("labels", [None, "Movie"])
def test_client_and_server_checksums_agree(driver, labels):
    graph = Neo4jGraph(driver, labels)
    origin = gssl.classify(graph, "topic", method="rendezvous").graph.origin
    selection = Selection(graph)
    _, fingerprints = selection.read_table(origin.build_expressions(selection))
    assert list(zip(*fingerprints, strict=True)) == list(
        map(origin.get_fingerprint, range(len(origin.ids)))
    )


def test_jobs_write_and_explain(driver):
    driver.execute_query(
        """MATCH (n {k: 1}) REMOVE n.k WITH n
        UNWIND [{watch: true}, {mode: 'explain', nodeId: elementId(n)}] AS settings
        CREATE (j:GsslJob {classRelationshipType: 'IN', method: 'rendezvous'}) SET j += settings"""
    )
    Worker(driver, None, 20).serve_jobs(once=True)
    jobs = driver.execute_query("MATCH (j:GsslJob) RETURN j.status, j.error ORDER BY j.status")
    assert list(map(tuple, jobs.records)) == [("DONE", None), ("WATCHING", None)]
    query = "MATCH (n)-[:gssl_IN]->(g) RETURN n.gssl_p_Noir, g.name"
    assert list(map(tuple, driver.execute_query(query).records)) == [(pytest.approx(0.6), "Noir")]
