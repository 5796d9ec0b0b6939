"""Signals beyond propagation: relation counts, edge direction, metapaths and interactions."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

import gssl_graph as gssl
from gssl_graph.methods.auto.learners import tree_fit
from gssl_graph.methods.auto.learners.trees import BoostedTrees
from gssl_graph.methods.auto.signals.ridge import Ridge
from planted import compute_accuracy, make_planted_graph, sample_planted_edges

NODE_COUNT = 1500
NODES = np.arange(NODE_COUNT)


def make_typed_graph(size, *relations):
    """Each of `relations` holds its name, its sources and its targets."""
    names = [name for name, sources, _ in relations for _ in sources]
    endpoints = np.hstack([relation[1:] for relation in relations])
    return gssl.Graph(
        range(size), *endpoints, directed=True, edge_columns={"type": names}, relation="type"
    )


def classify_first_nodes(graph, y_true, count=300, **settings):
    result = gssl.classify(graph, dict(enumerate(y_true[:count].tolist())), **settings)
    return result, compute_accuracy(result, y_true)


def test_auto_learns_from_relation_counts():
    rng, y_true = np.random.default_rng(0), NODES % 3
    relations = [
        (f"r{k}", NODES[k::3].repeat(2), NODE_COUNT + rng.integers(900, size=1000))
        for k in range(3)
    ]
    result, accuracy = classify_first_nodes(make_typed_graph(NODE_COUNT + 900, *relations), y_true)
    assert accuracy > 0.97
    assert next(iter(result.info.learned.sources)).startswith("which")


def test_auto_learns_from_edge_direction():
    rng = np.random.default_rng(0)
    sources, targets = 2 * rng.integers(NODE_COUNT // 2, size=(2, 1000)) + [[0], [1]]
    graph = gssl.Graph(range(NODE_COUNT), sources, targets, directed=True)
    predicted = classify_first_nodes(graph, NODES % 2)[0].winners[300:]
    assert (predicted == NODES[300:] % 2)[predicted >= 0].mean() > 0.97


def test_auto_learns_from_two_hop_metapaths():
    """Only the metapath A, B preserves the class, and each intermediate node has one such path."""
    rng, y_true = np.random.default_rng(0), NODES % 3
    sources, targets = sample_planted_edges(rng, y_true, 8 * NODE_COUNT, homophily=0.9)
    intermediates = NODE_COUNT + np.arange(len(sources))
    noise = rng.integers(NODE_COUNT, size=len(sources))
    graph = make_typed_graph(
        NODE_COUNT + len(sources),
        ("A", sources, intermediates),
        ("B", intermediates, targets),
        ("C", intermediates, noise),
    )
    result, accuracy = classify_first_nodes(
        graph, y_true, 600, method=gssl.Auto(learn_relations=False)
    )
    assert accuracy > 0.95
    assert next(iter(result.info.learned.sources)) in (
        "the labels along A then B",
        "the labels along B then A",
    )


def test_fallback_confidence_is_below_validated_confidence():
    rng = np.random.default_rng(0)
    shop = np.r_[np.zeros(600, int), 1 + np.arange(3400) // 10]
    fraud = (rng.random(4000) < np.where(shop == 0, 0.95, 0.15)).astype(int)
    labeled_nodes = np.r_[np.arange(300), np.arange(600, 4000, 10)]
    graph = gssl.Graph(range(4341), np.arange(4000), 4000 + shop)
    result = gssl.classify(
        graph, dict(zip(labeled_nodes.tolist(), fraud[labeled_nodes].tolist(), strict=True))
    )
    scores = result.probabilities[:4000, 1]
    assert scores[300:600].min() > np.delete(scores, np.r_[:600, labeled_nodes]).max()


def make_interaction_task(size=4000):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(size, 4))
    graph = gssl.Graph(range(size), *rng.integers(size, size=(2, 3 * size)))
    return graph, numbers, (numbers[:, 0] * numbers[:, 1] > 0).astype(int)


def test_trees_learn_feature_interactions():
    graph, numbers, y_true = make_interaction_task()
    result, accuracy = classify_first_nodes(graph, y_true, 1500, features=numbers)
    assert accuracy > 0.93
    assert set(list(result.info.learned.sources)[:2]) == {
        f"its property 'features[{k}]'" for k in (0, 1)
    }


def test_trees_learn_from_neighbor_aggregates():
    graph, numbers, _ = make_interaction_task()
    largest = np.full(len(numbers), -np.inf)
    for one, other in ((graph.sources, graph.targets), (graph.targets, graph.sources)):
        np.maximum.at(largest, one, numbers[other, 2])
    assert (
        classify_first_nodes(graph, (largest > 1.2).astype(int), 1500, features=numbers)[1] > 0.97
    )


def test_trees_are_discarded_on_noise_features():
    graph, _, labels = make_planted_graph(3000, labeled_fraction=0.3)
    noise = np.random.default_rng(0).normal(size=(3000, 3))
    assert gssl.classify(graph, labels, features=noise).info.learned.trees == 0


def test_converted_trees_predict_like_xgboost():
    import xgboost

    _, numbers, y_true = make_interaction_task(2000)
    is_missing = np.random.default_rng(1).random(numbers.shape) < 0.1
    inputs, offsets = np.where(is_missing, np.nan, numbers).astype(np.float32), np.zeros(2000)
    columns = np.array([0, 1, 3])
    booster = tree_fit._train_booster(
        inputs[:, columns], offsets, y_true > 0, np.arange(2000) < 400
    )
    trees = BoostedTrees((), (), *tree_fit._convert_boosters([booster], columns))
    data = xgboost.DMatrix(inputs[:, columns], base_margin=offsets, nthread=1)
    np.testing.assert_allclose(
        trees.predict(inputs), booster.predict(data, output_margin=True), atol=1e-5
    )
    assert np.ptp(trees.predict(inputs) - trees.attribute_inputs(inputs).sum(axis=1)) < 1e-5


@pytest.mark.parametrize("shape", [(40, 100), (200, 10)])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_ridge_matches_scikit_learn(shape, form):
    from sklearn import linear_model

    rows, y_true = (
        np.random.default_rng(0).normal(1, size=shape),
        np.eye(3)[np.arange(shape[0]) % 3],
    )
    coefficients, intercepts = Ridge(2.0, 1.0).fit_coefficients(form(rows), y_true)
    reference = linear_model.Ridge(2 * rows.var(axis=0).sum()).fit(rows, y_true)
    np.testing.assert_allclose(
        rows @ coefficients + intercepts + y_true.mean(axis=0), reference.predict(rows), atol=1e-4
    )


def test_sampled_softmax_is_calibrated_for_150_classes():
    graph, y_true, labels = make_planted_graph(
        6000, 150, degree=10, labeled_fraction=0.3, homophily=0.7
    )
    result = gssl.classify(graph, labels)
    accuracy = compute_accuracy(result, y_true)
    assert accuracy > compute_accuracy(gssl.classify(graph, labels, method="pgp"), y_true)
    assert np.nanmean(result.confidence[1800:]) == pytest.approx(accuracy, abs=0.03)


def test_small_run_imports_no_heavy_library():
    script = (
        "import sys, networkx, gssl_graph\n"
        "club = networkx.karate_club_graph()\n"
        "gssl_graph.classify(club, {n: club.nodes[n]['club'] for n in range(0, 34, 2)})\n"
        "print({'sklearn', 'numba', 'xgboost'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
