"""Tests on a dedicated server, which has a small per-transaction memory limit and few free ids."""

from itertools import count, islice

import pytest

import gssl_graph as gssl
from gssl_neo4j import Neo4jGraph
from gssl_neo4j.batches import TransactionLimitError
from gssl_neo4j.database import Database
from neo4j_fixtures import VERSION, clear_database, start_server
from workers import wait_until


@pytest.fixture(scope="module")
def server():
    with start_server(
        VERSION, heap="256m", settings={"db.memory.transaction.max": "4m"}
    ) as sandbox:
        yield sandbox


def test_write_rejects_node_with_reused_id(server):
    with server.driver() as driver:
        driver.execute_query("""
            CREATE (:Named {name: 'a', topic: 'A'})-[:R]->(:Named {name: 'b'}),
                   (:Keyed {k: 1, topic: 'A'})-[:R]->(:Keyed {k: 2}),
                   (:Bare {topic: 'A'})-[:R]->(:Bare)""")
        keys = {"Named": None, "Keyed": "k", "Bare": None}
        results = {
            label: gssl.classify(Neo4jGraph(driver, label, key=key), "topic", method="pgp")
            for label, key in keys.items()
        }
        deleted_nodes = driver.execute_query("""
            MATCH (n) WHERE n.topic IS NULL WITH n, elementId(n) AS id, labels(n)[0] AS label
            DETACH DELETE n RETURN id, label""").records
        new_keys = count(10)

        def has_reused_all_ids():
            """Create more nodes. The server frees deleted ids in a periodic background job."""
            driver.execute_query(
                "UNWIND $keys AS k CREATE ({k: k, name: toString(k)})",
                keys=list(islice(new_keys, 200)),
            )
            query = "MATCH (n) WHERE elementId(n) IN $ids RETURN n"
            ids = [element_id for element_id, _ in deleted_nodes]
            return len(driver.execute_query(query, ids=ids).records) == len(ids)

        wait_until(has_reused_all_ids)
        for element_id, label in deleted_nodes:
            label_query = f"MATCH (n) WHERE elementId(n) = $id SET n:{label} RETURN n"
            assert driver.execute_query(label_query, id=element_id).records
            with pytest.raises(gssl.InputError, match=r"another node|not in the target"):
                results[label].write(Neo4jGraph(driver, label, key=keys[label]))
        assert not driver.execute_query("MATCH (n {gssl_label: 'A'}) RETURN n").records


def test_batch_size_shrinks_to_transaction_memory_limit(server):
    with server.driver() as driver, driver.session() as session:
        clear_database(driver)
        session.run("""UNWIND range(1, 6000) AS k CALL (k) {
            CREATE (:P {k: k, topic: toString(k % 5)})-[:R]->(:P {k: -k})
        } IN TRANSACTIONS OF 200 ROWS""").consume()
        with pytest.raises(TransactionLimitError):
            Database(driver, None).run_write_query(
                "MATCH (n) SET n.a = 1, n.b = 2, n.c = 3 RETURN count(n)"
            )
        graph = Neo4jGraph(driver, key="k")
        gssl.classify(graph, "topic", method="rendezvous").write(graph)
        correct_count_query = (
            "MATCH (n) WHERE n.gssl_label = toString(abs(n.k) % 5) RETURN count(n)"
        )
        assert session.run(correct_count_query).value() == [12_000]
