import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gssl_graph as gssl
from planted import compute_accuracy, make_planted_graph


def make_noisy_features(y_true, width=6, noise=0.8, seed=1):
    return np.eye(width)[y_true] + noise * np.random.default_rng(seed).normal(
        size=(len(y_true), width)
    )


def test_features_and_edges_outperform_either_alone():
    graph, y_true, labels = make_planted_graph(1500, homophily=0.55)
    both = compute_accuracy(
        gssl.classify(graph, labels, features=make_noisy_features(y_true)), y_true
    )
    no_edges = gssl.Graph(graph.nodes, [], [])
    alone = compute_accuracy(
        gssl.classify(no_edges, labels, features=make_noisy_features(y_true)), y_true
    )
    assert alone > 0.6
    assert both > max(alone, compute_accuracy(gssl.classify(graph, labels), y_true)) + 0.05


@pytest.mark.parametrize("width", [20, 400])
def test_noise_features_preserve_accuracy(width):
    graph, y_true, labels = make_planted_graph(1500)
    noise = np.random.default_rng(0).normal(size=(1500, width))
    baseline = compute_accuracy(gssl.classify(graph, labels), y_true)
    assert compute_accuracy(gssl.classify(graph, labels, features=noise), y_true) > baseline - 0.02


def test_feature_containers_give_equal_results():
    graph, y_true, labels = make_planted_graph(300)
    values = make_noisy_features(y_true, 3)
    values[5] = np.nan
    networkx_graph = nx.MultiGraph()
    networkx_graph.add_nodes_from(range(300))
    networkx_graph.add_edges_from(zip(graph.sources.tolist(), graph.targets.tolist(), strict=True))
    for node in set(networkx_graph) - {5}:
        networkx_graph.nodes[node].update(
            zip("xyz", values[node], strict=True), vector=values[node].tolist()
        )
    expected = gssl.classify(networkx_graph, labels, features=values).probabilities
    frame, mapping = (
        pd.DataFrame(values)[::-1],
        {node: values[node] for node in range(300) if node != 5},
    )
    for features in ("vector", ["x", "y", "z"], values.tolist(), frame, mapping, values * 1e200):
        probabilities = gssl.classify(networkx_graph, labels, features=features).probabilities
        np.testing.assert_allclose(probabilities, expected, atol=1e-4)


def test_features_classify_unreached_nodes():
    graph, y_true, labels = make_planted_graph(600)
    wider = gssl.Graph(range(604), np.append(graph.sources, 601), np.append(graph.targets, 602))
    words = sparse.lil_array((604, 900))
    for node, k in enumerate([*y_true, 2, 1]):
        words[node, 300 * k + np.random.default_rng(node).integers(30, size=8)] = 1
    result = gssl.classify(wider, labels, features=words)
    assert [result.labels[node] for node in range(600, 604)] == [2, 1, 1, None]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": np.ones((2, 2))}, "2 rows for 3 nodes"),
        ({"features": [[1, 2], [1], [1, 2]]}, "node 1 has 1 numbers"),
        ({"features": [[1], ["x"], [1]]}, "node 1 has 'x'"),
        ({"features": [1, np.inf, 2]}, "node 1 has a number in features that is not finite"),
        ({"features": sparse.csr_array([[1], [0], [np.inf]])}, "node 2 has a number"),
        ({"features": np.full((3, 2), np.nan)}, "no node has a value"),
        ({"features": "vectr"}, "no node property 'vectr'"),
        ({"features": "label"}, "holds the labels"),
        ({"features": 3}, "features is a int"),
        ({"features": np.eye(3), "method": "pgp"}, "pgp uses no features"),
    ],
)
def test_invalid_features_raise_input_error(options, message):
    graph = nx.path_graph(3)
    nx.set_node_attributes(graph, {0: "A", 1: "B"}, "label")
    with pytest.raises(gssl.InputError, match=message):
        gssl.classify(graph, **options)


def test_write_rejects_overwriting_a_feature():
    graph = nx.path_graph(3)
    nx.set_node_attributes(graph, 0.5, "gssl_confidence")
    with pytest.raises(gssl.InputError, match="which this run read"):
        gssl.classify(graph, {0: "A", 2: "B"}, features="gssl_confidence").write(graph)


def test_continuous_column_does_not_dominate_one_hot_columns():
    graph, y_true, labels = make_planted_graph(1500, homophily=0.5)
    rng = np.random.default_rng(0)
    one_hot = np.eye(30)[np.where(rng.random(1500) < 0.7, y_true, rng.integers(30, size=1500))]
    with_age = np.c_[one_hot, rng.uniform(20, 80, 1500)]
    baseline, with_age_accuracy = (
        compute_accuracy(gssl.classify(graph, labels, features=x), y_true)
        for x in (one_hot, with_age)
    )
    assert with_age_accuracy > baseline - 0.025


def test_all_features_excludes_a_copy_of_the_label():
    graph, y_true, labels = make_planted_graph(600, homophily=0)
    columns = {"topic": y_true, "noise": np.random.default_rng(0).random(600)}
    graph = gssl.Graph(graph.nodes, graph.sources, graph.targets, columns=columns)
    result = gssl.classify(graph, labels, features=True)
    assert result.info.learned.properties["topic"] == "left out: a copy of the label"
    assert compute_accuracy(result, y_true) < 0.45
