"""Features, relations and multi-label classes, read from and written to each graph source."""

import numpy as np
import pytest

import gssl_graph as gssl
from hosts import GraphSpec
from planted import sample_planted_edges

NODE_COUNT, LABELED_COUNT = 240, 90
NODES = [f"n{i}" for i in range(NODE_COUNT)]
TRUE_CLASSES = np.arange(NODE_COUNT) % 3
LABELS = {NODES[i]: "ABC"[TRUE_CLASSES[i]] for i in range(LABELED_COUNT)}


def sample_edges(edge_count, homophily):
    endpoints = sample_planted_edges(
        np.random.default_rng(edge_count), TRUE_CLASSES, edge_count, homophily=homophily
    )
    return [(NODES[i], NODES[j]) for i, j in zip(*endpoints, strict=True)]


def write_and_read_probabilities(stored_graph, result):
    result.write(stored_graph.graph)
    written = stored_graph.read_result_properties()
    return np.array([[written[node][f"gssl_p_{k}"] for k in result.classes] for node in NODES])


def classify_from_arrays(spec, **settings):
    endpoints = ([NODES.index(edge[side]) for edge in spec.edges] for side in (0, 1))
    graph = gssl.Graph(NODES, *endpoints, edge_columns={"kind": spec.kinds} if spec.kinds else {})
    return gssl.classify(graph, spec.labels, **settings).probabilities


@pytest.mark.parametrize("features", ["vector", ["x", "y", "z"]], ids=str)
def test_features_classify_graph_with_random_edges(store_graph, features):
    vectors = np.eye(3)[TRUE_CLASSES] + np.random.default_rng(0).normal(0, 0.2, (NODE_COUNT, 3))
    properties = {
        node: {"vector": row, **dict(zip("xyz", row, strict=True))}
        for node, row in zip(NODES, vectors.tolist(), strict=True)
    }
    vectors[0] = np.nan
    del properties[NODES[0]]
    stored_graph = store_graph(
        GraphSpec(sample_edges(200, homophily=0), LABELS, nodes=NODES, extra=properties)
    )
    probabilities = write_and_read_probabilities(
        stored_graph, stored_graph.classify_nodes(method="auto", features=features)
    )
    assert np.mean((probabilities.argmax(axis=1) == TRUE_CLASSES)[LABELED_COUNT:]) > 0.9
    assert probabilities == pytest.approx(
        classify_from_arrays(stored_graph.spec, features=vectors), abs=1e-6
    )


def test_homophilous_relation_gets_higher_weight(store_graph):
    edge_types = ["cites"] * 600 + ["noise"] * 900
    edges = sample_edges(600, homophily=0.95) + sample_edges(900, homophily=0)
    stored_graph = store_graph(GraphSpec(edges, LABELS, nodes=NODES, kinds=edge_types))
    result = stored_graph.classify_nodes(method="auto", edge_type="kind")
    weights = result.info.relation_weights
    assert weights["cites"] > 3 * weights["noise"]
    expected = classify_from_arrays(stored_graph.spec, edge_type="kind")
    assert write_and_read_probabilities(stored_graph, result) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("method", ["auto", "rendezvous", "pgp"])
def test_class_lists_give_multi_label_result(store_graph, method):
    class_lists = [["A"], ["A", "B"], ["C"]]
    labels = {NODES[i]: class_lists[TRUE_CLASSES[i]] for i in range(LABELED_COUNT)} | {
        NODES[-1]: []
    }
    stored_graph = store_graph(GraphSpec(sample_edges(1200, homophily=1), labels, nodes=NODES))
    result = stored_graph.classify_nodes(method=method)
    assert result.multi_label
    assert len(result.known) == LABELED_COUNT
    assert [result.labels[stored_graph.get_node_id(node)] for node in NODES] == [
        set(class_lists[k]) for k in TRUE_CLASSES
    ]
    probabilities = write_and_read_probabilities(stored_graph, result)
    assert (probabilities > 0.5).tolist() == [
        [name in class_lists[k] for name in "ABC"] for k in TRUE_CLASSES
    ]
    assert probabilities == pytest.approx(
        classify_from_arrays(stored_graph.spec, method=method), abs=1e-6
    )


@pytest.mark.parametrize("keep_edges", [True, False])
def test_knn_edges_are_built_from_vector_property(store_graph, keep_edges):
    vectors = np.eye(3)[TRUE_CLASSES] + np.random.default_rng(0).normal(0, 0.2, (NODE_COUNT, 3))
    properties = {node: {"vector": row} for node, row in zip(NODES, vectors.tolist(), strict=True)}
    stored_graph = store_graph(
        GraphSpec(sample_edges(200, homophily=0), LABELS, nodes=NODES, extra=properties)
    )
    result = stored_graph.classify_nodes(
        method="pgp", knn=gssl.KNN("vector", keep_edges=keep_edges)
    )
    knn = gssl.KNN(vectors, keep_edges=keep_edges)
    expected = classify_from_arrays(stored_graph.spec, method="pgp", knn=knn)
    assert write_and_read_probabilities(stored_graph, result) == pytest.approx(expected, abs=1e-6)
    assert np.mean((expected.argmax(axis=1) == TRUE_CLASSES)[LABELED_COUNT:]) > 0.8
