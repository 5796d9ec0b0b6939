import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl
from planted import compute_accuracy, make_planted_graph


def test_knn_without_original_edges_equals_knn_graph():
    points = np.random.default_rng(0).normal(size=(60, 3))
    graph, labels = nx.path_graph(60, nx.DiGraph), {0: "a", 1: "b"}
    nx.set_node_attributes(graph, dict(enumerate(points.tolist())), "at")
    actual = gssl.classify(graph, labels, knn=gssl.KNN("at", 4, keep_edges=False), direction="out")
    expected = gssl.classify(gssl.knn_graph(points, 4), labels)
    np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=1e-6)
    actual.write(graph)
    assert graph.nodes[7]["gssl_label"] == expected.labels[7]
    assert graph.number_of_edges() == 59


def test_labels_propagate_over_original_and_knn_edges():
    graph = nx.Graph([("a", "linked")])
    for node, coordinate in {"a": 0, "like a": 1, "b": 50, "like b": 51}.items():
        graph.add_node(node, at=[coordinate, 0])
    result = gssl.classify(graph, {"a": "A", "b": "B"}, knn=gssl.KNN("at", 1))
    assert dict(result.labels) == {"a": "A", "linked": "A", "like a": "A", "b": "B", "like b": "B"}


@pytest.mark.parametrize(
    ("homophily", "noise", "expected_relation"), [(0, 0.3, "(similar)"), (0.9, 50, "(linked)")]
)
def test_auto_gives_informative_relation_the_largest_weight(homophily, noise, expected_relation):
    graph, y_true, labels = make_planted_graph(homophily=homophily)
    vectors = np.eye(3)[y_true] + noise * np.random.default_rng(0).normal(size=(900, 3))
    result = gssl.classify(graph, labels, knn=gssl.KNN(vectors))
    assert next(iter(result.info.relation_weights)) == expected_relation
    assert compute_accuracy(result, y_true) > 0.85
