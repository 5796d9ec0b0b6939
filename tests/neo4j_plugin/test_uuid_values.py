"""Native UUIDs, which Community Edition can return but only the block format can store."""

import re
from uuid import UUID

import pytest

import gssl_graph as gssl
from gssl_neo4j import Neo4jGraph, database

UUID_A, UUID_B = UUID(int=1), UUID(int=2)


@pytest.fixture
def simulated_block_format(driver, run_cypher, monkeypatch):
    """Stores UUIDs as strings, and rewrites each query to read `uid` and `kind` as UUIDs.

    Returns the list of the parameters that each write passes to the driver.
    """
    if driver.get_server_info().protocol_version < (6, 1):
        pytest.skip("UUIDs require Bolt 6.1")
    run_query = database.run_single_row_query
    writes = []

    def run_with_uuids(runner, query, parameters):
        query = re.sub(r"n\.`(uid|kind)`", r"uuid(\g<0>)", query)
        query = query.replace("n[name]", "CASE name WHEN 'uid' THEN uuid(n.uid) ELSE n[name] END")
        query = re.sub(r"(n\.`gssl_label` = )(\$values\[0\]\[i\])", r"\1toString(\2)", query)
        if "values" in parameters:
            writes.append(parameters)
        return run_query(
            runner, query.replace("token: $value", "token: toString($value)"), parameters
        )

    run_cypher("MATCH (n:Paper) SET n.uid = randomUUID() REMOVE n.name")
    run_cypher(
        "MATCH (n WHERE n.topic IS NOT NULL) SET n.kind = $kinds[n.topic]",
        kinds={"A": str(UUID_A), "B": str(UUID_B)},
    )
    monkeypatch.setattr(database, "run_single_row_query", run_with_uuids)
    return writes


@pytest.mark.parametrize("key", ["uid", None])
def test_class_is_sent_as_a_uuid(driver, run_cypher, simulated_block_format, key):
    graph = Neo4jGraph(driver, "Paper", key=key)
    result = gssl.classify(graph, "kind", method="rendezvous")
    assert result.classes == (UUID_A, UUID_B)
    result.write(graph)
    assert set(simulated_block_format[0]["values"][0]) == {UUID_A, UUID_B, None}
    assert run_cypher("MATCH (r:GsslRows) RETURN r") == []


def test_uuid_property_identifies_a_node(driver, run_cypher, simulated_block_format):
    graph = Neo4jGraph(driver, "Paper")
    result = gssl.classify(graph, "topic", method="rendezvous")
    run_cypher("MATCH ()-[r:THANKS]->() DELETE r")
    result.write(graph)
    assert run_cypher("MATCH (n) RETURN count(n.gssl_label)")[0][0] == 4

    run_cypher("MATCH (n:Paper {topic: 'B'}) SET n.uid = randomUUID()")
    with pytest.raises(gssl.InputError, match="may be another node"):
        result.write(graph)


def test_class_is_a_string_where_uuids_cannot_be_stored(driver, run_cypher):
    graph = Neo4jGraph(driver, "Paper", key="name")
    gssl.classify(graph, {"a": UUID_A, "b": UUID_B}, method="rendezvous").write(graph)
    assert run_cypher("MATCH (n {name: 'u'}) RETURN n.gssl_label")[0][0] == str(UUID_A)
    assert run_cypher("MATCH (r:GsslRows) RETURN r") == []
