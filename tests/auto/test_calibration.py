"""The mean confidence follows the accuracy when the labels are few, or not a random sample."""

from itertools import product

import numpy as np
import pytest

import gssl_graph as gssl
from gssl_graph.methods.auto.calibration import Calibration
from gssl_graph.methods.auto.explainer import RETAINED_SOURCE
from gssl_graph.methods.auto.softmax import softmax
from planted import compute_accuracy, make_planted_graph, sample_planted_edges


def make_community_graph(seed, purity, class_count=3, community_count=30, size=1500):
    """Dense communities, in which a fraction `purity` of the nodes has the community's class."""
    rng, communities = np.random.default_rng(seed), np.arange(size) % community_count
    local_edges = sample_planted_edges(rng, communities, 2 * size, homophily=1)
    class_edges = sample_planted_edges(rng, communities % class_count, size // 3, homophily=0.7)
    graph = gssl.Graph(range(size), *np.hstack([local_edges, class_edges]))
    noise = rng.integers(class_count, size=size)
    return graph, np.where(rng.random(size) < purity, communities % class_count, noise)


def select_per_class(y_true, counts):
    return np.concatenate([np.flatnonzero(y_true == k)[:count] for k, count in enumerate(counts)])


def classify_nodes(graph, y_true, nodes):
    """The result, its accuracy, and the excess of its mean confidence over that."""
    result = gssl.classify(graph, {node: int(y_true[node]) for node in nodes.tolist()})
    accuracy = compute_accuracy(result, y_true)
    return result, accuracy, np.nanmean(np.delete(result.confidence, nodes)) - accuracy


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("layout", ["one region", "100 of one class", "one a class"])
def test_biased_labels_are_not_overconfident(layout, seed):
    graph, y_true = make_community_graph(seed, purity=0.85)
    nodes = {
        "one region": np.flatnonzero(np.isin(np.arange(len(y_true)) % 30, (0, 1, 3))),
        "100 of one class": select_per_class(y_true, (100, 3, 3)),
        "one a class": select_per_class(y_true, (1, 1, 1)),
    }[layout]
    assert classify_nodes(graph, y_true, nodes)[2] < 0.15


def test_label_shift_is_corrected():
    graph, y_true, _ = make_planted_graph(1500)
    result, accuracy, _ = classify_nodes(graph, y_true, select_per_class(y_true, (100, 3, 3)))
    assert result.model.class_shift.argmin() == 0
    assert accuracy > 0.85


def test_rare_class_stays_rare_when_hubs_are_labeled():
    graph, communities, _ = make_planted_graph(2000, classes=10)
    y_true = (communities == 0).astype(int)
    hubs = np.argsort(-np.bincount(np.r_[graph.sources, graph.targets]), kind="stable")[:200]
    result, accuracy, _ = classify_nodes(graph, y_true, hubs)
    assert result.model.support
    assert accuracy > 0.95


def test_few_labels_give_a_confidence_near_the_accuracy():
    mean_gaps = []
    for purity, count in product((0.5, 0.85), (1, 2, 3)):
        graphs = (make_community_graph(seed, purity) for seed in range(4))
        gaps = [classify_nodes(g, y, select_per_class(y, [count] * 3))[2] for g, y in graphs]
        mean_gaps.append(np.mean(gaps))
    assert max(mean_gaps) < 0.15
    assert np.abs(mean_gaps).mean() < 0.11


def test_temperature_changes_no_prediction(monkeypatch):
    graph, y_true = make_community_graph(0, purity=0.85)
    nodes = select_per_class(y_true, (2, 2, 2))
    calibrated = classify_nodes(graph, y_true, nodes)[0]
    monkeypatch.setattr(Calibration, "compute_inverse_temperature", lambda *_: 1.0)
    uncalibrated = classify_nodes(graph, y_true, nodes)[0]
    assert np.array_equal(calibrated.winners, uncalibrated.winners)
    assert not np.allclose(calibrated.confidence, uncalibrated.confidence, 0, 0.01, equal_nan=True)


def test_enough_random_labels_need_no_correction():
    graph, _, labels = make_planted_graph()
    model = gssl.classify(graph, labels).model
    assert model.calibration is model.class_shift is None


def test_explanation_sums_to_the_calibrated_probabilities():
    graph, y_true = make_community_graph(0, purity=0.85)
    result = classify_nodes(graph, y_true, select_per_class(y_true, (5, 5, 5)))[0]
    assert result.model.calibration
    parts = gssl.explain(result, 1000).parts
    scores = np.sum([[part.by_class[name] for name in result.classes] for part in parts], axis=0)
    assert softmax(scores) == pytest.approx(result.probabilities[1000], abs=1e-3)
    assert RETAINED_SOURCE not in {part.source for part in parts}
