import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl
from planted import make_planted_graph

METHODS = ["auto", "pgp", "rendezvous"]


@pytest.mark.parametrize("method", ["rendezvous", "pgp", gssl.PGP(0.3, "uniform")])
def test_each_class_matches_its_binary_run(method):
    graph = nx.karate_club_graph()
    labels = {0: ["a", "b"], 33: {"c"}, 5: "b", 24: frozenset("abc"), 9: [], 11: np.array(["a"])}
    result = gssl.classify(graph, labels, method=method)
    assert result.multi_label
    assert result.classes == ("a", "b", "c")
    for k, name in enumerate(result.classes):
        binary_labels = {node: name in classes for node, classes in labels.items() if len(classes)}
        expected = gssl.classify(graph, binary_labels, method=method).probabilities[:, 1]
        np.testing.assert_allclose(result.probabilities[:, k], expected, atol=2e-6)


def test_auto_predicts_and_writes_overlapping_classes():
    graph, y_true, _ = make_planted_graph(1200, 4)
    sets = [{"x"}, {"y"}, {"x", "y"}, {"z"}]
    networkx_graph = nx.empty_graph(1200)
    networkx_graph.add_edges_from(zip(graph.sources.tolist(), graph.targets.tolist(), strict=True))
    result = gssl.classify(networkx_graph, {node: sets[y_true[node]] for node in range(240)})
    assert np.mean([result.labels[node] == sets[y_true[node]] for node in range(240, 1200)]) > 0.8
    result.write(networkx_graph)
    both = [networkx_graph.nodes[node] for node in range(242, 1200, 4) if result[node]]
    assert np.median([attributes["gssl_p_x"] + attributes["gssl_p_y"] for attributes in both]) > 1.7
    assert {attributes["gssl_label"] for attributes in both} <= {"x", "y", "z"}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("labels", [{0: ["a", "b"], 4: ["a", "c"]}, {0: ["a", "b"], 4: ["a"]}])
def test_class_in_every_label_has_probability_one(method, labels):
    graph = nx.path_graph(5)
    graph.add_node(5)
    result = gssl.classify(graph, labels, method=method)
    assert all(result[node]["a"] == pytest.approx(1) for node in range(5))
    assert result.labels[5] is None


@pytest.mark.parametrize("vector", [[0.2, 0.8], [0, 1, 0], np.array([1.0, 0.0])])
def test_probability_vector_is_rejected_as_a_label(vector):
    with pytest.raises(gssl.InputError, match="mapping from class to probability"):
        gssl.classify(nx.path_graph(3), {0: vector})


def test_empty_lists_do_not_imply_multi_label():
    assert not gssl.classify(nx.path_graph(3), {0: "a", 1: [], 2: "b"}).multi_label
