"""Temporal values that the driver cannot represent."""

import numpy as np
import pytest

import gssl_graph as gssl
from gssl_neo4j import Neo4jGraph, adapter
from gssl_neo4j.database import Database
from gssl_neo4j.jobs.worker import Worker
from gssl_neo4j.temporal import (
    build_portable_properties,
    build_property_update,
    encode_temporal_value,
)

EXTREME_VALUES = [
    ("date", "-0043-03-15", "-0043-03-15"),
    ("date", "0000-12-31", "0000-12-31"),
    ("date", "+999999999-12-31", "999999999-12-31"),
    ("localdatetime", "0000-12-31T23:00", "0000-12-31T23:00"),
    ("localdatetime", "+12000-01-01T10:00:00.5", "12000-01-01T10:00:00.5"),
    ("datetime", "9999-12-31T23:59:59.999999999-05:00", "10000-01-01T04:59:59.999999"),
    ("datetime", "0001-01-01T00:00[Etc/GMT-2]", "0000-12-31T22:00"),
]


def create_pairs(driver, function, text):
    """Node 0 has the extreme value in `at`, and node 2 is its neighbor."""
    driver.execute_query(
        f"""UNWIND range(0, 3) AS k
        WITH k, {function}(CASE k WHEN 0 THEN $text ELSE '2020-01-0' + k END) AS at
        CREATE (:P {{k: k, at: at, history: [{function}('2020-01-01'), at]}})""",
        text=text,
    )
    driver.execute_query("MATCH (a), (b {k: a.k + 2}) CREATE (a)-[:R]->(b) SET a.topic = a.at")


@pytest.mark.parametrize(("function", "text", "expected"), EXTREME_VALUES)
def test_value_is_a_key_a_feature_and_a_class(neo4j_driver, function, text, expected):
    create_pairs(neo4j_driver, function, text)
    instant = np.datetime64(expected)
    graph = Neo4jGraph(neo4j_driver, key="at")
    result = gssl.classify(graph, "topic", features=["at", "history"])
    row = result.graph.position(instant)
    assert result.graph.columns["at"][row] == instant
    assert result.graph.columns["history"][row][1] == instant
    assert result.info.learned.properties["at"] == "date"

    for key in ("at", None):
        graph = Neo4jGraph(neo4j_driver, key=key, label_threshold=0.5)
        gssl.classify(graph, "topic", method="rendezvous").write(graph)
        query = "MATCH (a)-->(b) RETURN b.gssl_label = a.topic AND size(labels(b)) = 2"
        assert [is_equal for (is_equal,) in neo4j_driver.execute_query(query).records] == [True] * 2


@pytest.mark.parametrize("function", ["date", "datetime"])
def test_time_split_orders_an_extreme_value(neo4j_driver, function):
    neo4j_driver.execute_query(
        f"""UNWIND range(0, 39) AS k
        CREATE (:P {{k: k, topic: k % 2, at: {function}({{year: 1990 + k}})}})"""
    )
    neo4j_driver.execute_query("MATCH (a), (b {k: a.k + 2}) CREATE (a)-[:R]->(b)")
    graph = Neo4jGraph(neo4j_driver, key="k")
    expected = gssl.evaluate(graph, "topic", time="at", method="rendezvous")
    neo4j_driver.execute_query(f"MATCH (n {{k: 0}}) SET n.at = {function}({{year: -43}})")
    actual = gssl.evaluate(graph, "topic", time="at", method="rendezvous")
    assert str(actual) == str(expected)


def test_portable_form_decodes_like_the_driver(neo4j_driver):
    neo4j_driver.execute_query(
        """CREATE ({
            a: date('2020-02-29'), b: localdatetime('1969-12-31T23:59:59.000000001'),
            c: datetime('2020-01-01T10:00Z'), d: datetime('2020-01-01T10:00:01.5-03:30'),
            e: datetime('2020-07-01T00:00[Europe/Berlin]'), f: [date('0001-01-01')], g: [],
            h: date('0000-12-31'), i: datetime('0001-01-01T00:00[Etc/GMT-2]'), j: [1.5], k: 'x',
            l: time('10:00Z'), m: datetime('9999-12-31T23:00+01:00')})"""
    )
    query = f"MATCH (n) RETURN properties(n), {build_portable_properties('n')}"
    expected, actual = Database(neo4j_driver, None).run_read_query(query)
    assert repr(sorted(actual.items())) == repr(sorted(expected.items()))


def test_property_update_round_trips_extreme_values(neo4j_driver):
    properties = ", ".join(
        f"value{index}: {function}('{text}'), list{index}: [{function}('{text}')]"
        for index, (function, text, _) in enumerate(EXTREME_VALUES)
    )
    neo4j_driver.execute_query(f"CREATE (:Original {{text: 'x', {properties}}})")
    database = Database(neo4j_driver, None)
    (values,) = database.run_read_query(f"MATCH (n) RETURN {build_portable_properties('n')}")
    clause, parameters = build_property_update(
        "copy", {name: encode_temporal_value(value) for name, value in values.items()}
    )
    query = f"MATCH (n) CREATE (copy) {clause} RETURN properties(n) = properties(copy)"
    assert database.run_write_query(query, **parameters) == [True]


def test_extreme_value_is_read_from_a_relationship(neo4j_driver):
    neo4j_driver.execute_query("CREATE (a)-[:R {at: date('-0043-03-15')}]->(b)-[:R]->(a)")
    graph = adapter.read(Neo4jGraph(neo4j_driver), gssl.Request((), ("at",)))
    assert set(graph.edge_column("at")) == {np.datetime64("-0043-03-15"), None}


def test_list_of_classes_keeps_its_type(neo4j_driver):
    create_pairs(neo4j_driver, "date", "-0043-03-15")
    neo4j_driver.execute_query("MATCH (n) WHERE n.k > 1 REMOVE n.history")
    graph = Neo4jGraph(neo4j_driver)
    gssl.classify(graph, "history", method="rendezvous").write(graph)
    query = "MATCH (n {k: 2}) RETURN date('-0043-03-15') IN n.gssl_labels"
    assert neo4j_driver.execute_query(query).records[0][0]


def test_jobs_read_and_store_extreme_values(neo4j_driver):
    create_pairs(neo4j_driver, "datetime", "9999-12-31T23:59:59-05:00")
    neo4j_driver.execute_query(
        """MATCH (n {k: 0})
        UNWIND [{mode: 'stream'}, {mode: 'explain', nodeId: elementId(n)}, {mode: 'suggest'},
                {mode: 'stats', missing: date('-0043-03-15')}, {watch: true}] AS settings
        CREATE (j:GsslJob {targetProperty: 'topic', keyProperty: 'at', method: 'rendezvous'})
        SET j += settings"""
    )
    Worker(neo4j_driver, None, 20).serve_jobs(once=True)
    query = "MATCH (j:GsslJob) RETURN collect(j.error), collect(j.classCount)"
    assert neo4j_driver.execute_query(query).records[0].values() == [[], [2] * 5]
