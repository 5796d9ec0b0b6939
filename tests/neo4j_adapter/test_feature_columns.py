"""`features=True` excludes earlier results, but not user data with similar names."""

import gssl_graph as gssl
from gssl_neo4j import Neo4jGraph


def test_user_properties_and_labels_with_result_like_names_are_features(neo4j_driver):
    neo4j_driver.execute_query("""UNWIND range(0, 59) AS k
        CREATE (:P:$(CASE WHEN k % 3 = 0 THEN 'user_is_active' ELSE 'Idle' END) {
            k: k, topic: CASE WHEN k < 30 THEN k % 2 END,
            credit_score: 500 + k % 2 * 200 + k, credit_rank: k % 7,
            ocr_label: 'page' + k % 4, ocr_confidence: 50 + k % 9})""")
    neo4j_driver.execute_query("MATCH (a), (b {k: a.k + 30}) CREATE (a)-[:R]->(b)")
    graph = Neo4jGraph(neo4j_driver, key="k")
    first = gssl.classify(graph, "topic", features=True)
    expected = {
        **dict.fromkeys(["credit_score", "credit_rank", "ocr_confidence"], "number"),
        **{"ocr_label": "category", "Neo4j labels": "tags"},
    }
    assert first.info.learned.properties == expected

    first.write(Neo4jGraph(neo4j_driver, key="k", label_threshold=0), "old", top_k=0)
    gssl.rank(graph, [0, 2]).write(graph, "old")
    second = gssl.classify(graph, "topic", features=True)
    suffixes = ("label", "confidence", "known", "provenance", "score", "rank", "rank_provenance")
    assert second.info.learned.properties == expected | {
        f"old_{suffix}": "left out: an earlier result" for suffix in suffixes
    }
    assert set().union(*second.graph.columns["Neo4j labels"]) == {"P", "user_is_active", "Idle"}
