import json

import networkx as nx
import numpy as np
import pytest
from sklearn import metrics

import gssl_graph as gssl
from planted import compute_accuracy, make_planted_graph


def test_leave_one_out_metrics_match_scikit_learn():
    graph, _, labels = make_planted_graph(150, labeled_fraction=0.3, homophily=0.6)
    evaluation = gssl.evaluate(graph, labels, method="pgp", folds=1000)
    leave_one_out = (gssl.classify(graph, labels | {node: None}, method="pgp") for node in labels)
    predicted = np.array([result.probabilities[node] for node, result in enumerate(leave_one_out)])
    y_true, y_pred = list(labels.values()), predicted.argmax(axis=1)
    assert (evaluation.folds, evaluation.count, evaluation.unreached) == (45, 45, 0)
    assert evaluation.accuracy == pytest.approx(metrics.accuracy_score(y_true, y_pred))
    assert evaluation.macro_f1 == pytest.approx(metrics.f1_score(y_true, y_pred, average="macro"))
    assert evaluation.log_loss == pytest.approx(
        metrics.log_loss(y_true, np.maximum(predicted, 1e-12)), rel=1e-4
    )
    assert np.array_equal(evaluation.confusion, metrics.confusion_matrix(y_true, y_pred))
    actual = [(s.precision, s.recall, s.f1, s.support) for s in evaluation.per_class.values()]
    np.testing.assert_allclose(
        np.transpose(actual), metrics.precision_recall_fscore_support(y_true, y_pred)
    )

    confidence, is_correct = predicted.max(axis=1), y_pred == y_true
    bins = [np.minimum(confidence // 0.1, 9) == k for k in range(10)]
    gaps = [
        mask.mean() * abs(confidence[mask].mean() - is_correct[mask].mean())
        for mask in bins
        if mask.any()
    ]
    assert evaluation.calibration_error == pytest.approx(sum(gaps), abs=1e-5)
    half = evaluation.acceptance[1]
    assert (half.threshold, half.coverage) == (0.5, pytest.approx(np.mean(confidence >= 0.5)))
    assert half.precision == pytest.approx(is_correct[confidence >= 0.5].mean())
    assert (
        json.loads(json.dumps(evaluation.to_dict()))["confusion"] == evaluation.confusion.tolist()
    )


def test_estimate_matches_accuracy_on_unlabeled_nodes():
    graph, y_true, labels = make_planted_graph(3000, homophily=0.65, labeled_fraction=0.2)
    accuracy = compute_accuracy(gssl.classify(graph, labels), y_true)
    assert gssl.evaluate(graph, labels).accuracy == pytest.approx(accuracy, abs=0.06)


def test_shuffled_labels_give_chance_accuracy():
    graph, y_true, _ = make_planted_graph(900, degree=10)
    rng = np.random.default_rng(0)
    relations = {"kind": rng.integers(60, size=len(graph.targets))}
    typed = gssl.Graph(graph.nodes, graph.sources, graph.targets, edge_columns=relations)
    labels = dict(enumerate(rng.permutation(y_true[:600]).tolist()))
    evaluation = gssl.evaluate(
        typed, labels, edge_type="kind", features=rng.normal(size=(900, 200))
    )
    assert evaluation.accuracy == pytest.approx(1 / 3, abs=0.06)
    assert evaluation.log_loss > np.log(3) - 0.01


def test_methods_are_compared_on_the_same_folds():
    graph, _, labels = make_planted_graph()
    methods = ["auto", "rendezvous", gssl.PGP(0.1), gssl.PGP(0.5)]
    evaluation = gssl.evaluate(graph, labels, method=methods)
    assert list(evaluation) == ["auto", "rendezvous", *map(repr, methods[2:])]
    assert (
        evaluation["rendezvous"].log_loss
        == gssl.evaluate(graph, labels, method="rendezvous").log_loss
    )
    assert f"{evaluation['auto'].accuracy:.3f}" in repr(evaluation)
    assert "confidence from" in repr(evaluation["auto"])


@pytest.mark.parametrize("method", ["auto", "pgp", "rendezvous"])
def test_singleton_classes_and_unreached_nodes_count_as_errors(method):
    graph = nx.disjoint_union_all([nx.complete_graph(6), nx.complete_graph(6), nx.path_graph(2)])
    labels = {0: "a", 1: "a", 2: "a", 6: "b", 7: "b", 8: "b", 9: "lone", 12: "a"}
    evaluation = gssl.evaluate(graph, labels, method=method, folds=8)
    assert (evaluation.accuracy, evaluation.unreached) == (6 / 8, 1)
    assert evaluation.per_class["lone"].recall == 0
    assert np.isfinite(evaluation.log_loss)


def test_multi_label_metrics_are_computed_per_class():
    graph = nx.disjoint_union(nx.complete_graph(8), nx.complete_graph(8))
    labels = dict.fromkeys(range(5), frozenset("ab")) | dict.fromkeys(range(8, 13), frozenset("c"))
    evaluation = gssl.evaluate(graph, labels, method="rendezvous")
    assert (evaluation.accuracy, evaluation.macro_f1) == (1, 1)
    assert evaluation.log_loss == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds must be an integer of at least 2; got 1"),
        ({"method": []}, "empty list"),
        ({"labels": {0: "a"}}, "at least 2 labeled nodes; got 1"),
    ],
)
def test_invalid_settings_raise_input_error(options, message):
    with pytest.raises(gssl.InputError, match=message):
        gssl.evaluate(nx.path_graph(3), **{"labels": {0: "a", 2: "b"}} | options)


def test_evaluating_a_result_matches_evaluating_its_graph():
    graph, _, labels = make_planted_graph(labeled_fraction=0.3)
    result = gssl.classify(graph, labels, method="pgp")
    ten_fold = gssl.evaluate(graph, labels, method="pgp", folds=10)
    assert gssl.evaluate(result).accuracy == pytest.approx(ten_fold.accuracy, abs=0.02)
    with pytest.raises(gssl.InputError, match="Give it alone"):
        gssl.evaluate(result, method="auto")
