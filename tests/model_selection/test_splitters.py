import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl
from gssl_graph.methods import Model
from gssl_graph.model_selection.cross_validation import predict_held_out
from gssl_graph.problem.node_order import NodeOrder
from gssl_graph.problem.splitters import GroupSplitter, StratifiedSplitter, TimeSplitter
from planted import make_planted_graph

LABELS = {node: "rare" if node == 1 else "ab"[node % 3 > 0] for node in range(1, 62)}


def split_leaves(splitter):
    """The folds of `LABELS` on a star, whose leaves are all structurally equivalent."""
    problem = gssl.classify(nx.star_graph(80), LABELS, method="pgp").problem
    labels = problem.training_labels
    return splitter.split(labels, NodeOrder(problem.attributed_graph, labels))


def test_stratified_folds_balance_each_class():
    folds, classes = split_leaves(StratifiedSplitter(5)), np.array(list(LABELS.values()))
    assert np.sum(list(folds), axis=0).tolist() == [1] * 61
    assert np.bincount(folds.indices[classes == "a"]).tolist() == [4] * 5
    assert np.bincount(folds.indices[classes == "b"]).tolist() == [8] * 5
    assert not np.array_equal(split_leaves(StratifiedSplitter(5, seed=1)).indices, folds.indices)


def test_singleton_class_can_stay_in_the_training_set():
    folds = split_leaves(StratifiedSplitter(5, skip_singletons=True))
    assert folds.is_held_out.tolist() == [False] + [True] * 60


def test_group_folds_keep_groups_together():
    groups = np.arange(61) // 7
    folds = split_leaves(GroupSplitter(groups, 3))
    assert len(folds) == 3
    for is_held_out in folds:
        assert set(groups[is_held_out]).isdisjoint(groups[~is_held_out])


def test_time_fold_holds_the_latest_labels():
    (is_held_out,) = split_leaves(TimeSplitter(np.arange(61)[::-1] // 10, 5))
    assert is_held_out.tolist() == [True] * 21 + [False] * 40


def test_held_out_label_does_not_affect_its_own_signals():
    graph, _, labels = make_planted_graph(900, homophily=0, labeled_fraction=0.5)
    assert gssl.evaluate(gssl.classify(graph, labels)).accuracy == pytest.approx(1 / 3, abs=0.07)


@pytest.mark.parametrize("split", [{}, {"group": "batch"}])
def test_validation_applies_trees_to_labels_outside_the_targets(split):
    rng = np.random.default_rng(0)
    numbers, edges = rng.normal(size=(2000, 2)), rng.integers(2000, size=(2, 4000))
    graph = gssl.Graph(range(2000), *edges, columns={"batch": np.arange(2000) % 2})
    labels = dict(enumerate((numbers[:1500].prod(axis=1) > 0).tolist()))
    evaluation = gssl.evaluate(graph, labels, features=numbers, targets=range(1500, 2000), **split)
    assert evaluation.accuracy > 0.9


def test_validation_and_result_share_one_predict(monkeypatch):
    predict = Model.predict

    def predict_first_class(*arguments):
        solution, reached = predict(*arguments)
        solution.probabilities[:] = [1, 0, 0]
        return solution, reached

    monkeypatch.setattr(Model, "predict", predict_first_class)
    graph, _, labels = make_planted_graph(degree=12, labeled_fraction=0.3)
    result = gssl.classify(graph, labels)
    assert (result.probabilities[len(labels) :, 0] == 1).all()
    assert (predict_held_out(result).probabilities[:, 0] == 1).all()
