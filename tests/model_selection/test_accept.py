"""`accept` by class and by (node, class) pair, under selection bias, and its label counts."""

import networkx as nx
import numpy as np
import pytest
from sklearn import metrics

import gssl_graph as gssl
from planted import compute_accuracy, make_planted_graph


def compute_class_precisions(accepted, y_true):
    nodes, labels = np.array(accepted.pairs).T
    return {label: np.mean(y_true[nodes[labels == label]] == label) for label in set(labels)}


@pytest.fixture(scope="module")
def weak_class_run():
    """PGP is as confident of class 4 as of the others, but it is right for 60% of those nodes."""
    graph, communities, _ = make_planted_graph(6000, 20, degree=10, homophily=0.95)
    y_true = np.minimum(communities, 19) % 4
    is_weak = communities == 19
    y_true[is_weak] = np.where(np.random.default_rng(0).random(is_weak.sum()) < 0.6, 4, 5)
    return gssl.classify(graph, dict(enumerate(y_true[:2000].tolist())), method="pgp"), y_true


def test_clearly_weak_class_is_left_out(weak_class_run):
    result, y_true = weak_class_run
    accepted = result.accept(0.9)
    precisions = compute_class_precisions(accepted, y_true)
    assert {0, 1, 2, 3} <= set(precisions)
    weak = accepted.per_class[4]
    assert (weak.count, weak.threshold, 4 in precisions) == (0, None, False)
    assert weak.precision == pytest.approx(0.6, abs=0.15)
    assert "clearly below 90%" in weak.reason
    for label in range(4):
        acceptance = accepted.per_class[label]
        assert acceptance.count == list(accepted.values()).count(label)
        assert acceptance.precision == pytest.approx(precisions[label], abs=0.03)


def test_per_class_holds_the_precision_for_each_class(weak_class_run):
    result, y_true = weak_class_run
    accepted = result.accept(0.8, per_class=True)
    precisions = compute_class_precisions(accepted, y_true)
    assert set(precisions) == {0, 1, 2, 3}
    assert min(precisions.values()) >= 0.8
    target = nx.empty_graph(6000)
    result.write(target, precision=0.8, per_class=True)
    assert nx.get_node_attributes(target, "gssl_label") == accepted
    with pytest.raises(gssl.InputError, match="per_class requires precision"):
        result.write(target, per_class=True)


@pytest.fixture(scope="module")
def multi_label_run():
    """A community has one class for certain, and the next one with a probability of 0.6."""
    graph, communities, _ = make_planted_graph(3000, 6, degree=10, homophily=0.8)
    y_true, rng = np.eye(6, dtype=bool)[communities], np.random.default_rng(0)
    y_true[np.arange(3000), (communities + 1) % 6] = rng.random(3000) < 0.6
    labels = {node: set(np.flatnonzero(y_true[node]).tolist()) for node in range(600)}
    return gssl.classify(graph, labels), y_true


def test_multi_label_run_accepts_single_pairs(multi_label_run):
    result, y_true = multi_label_run
    accepted = result.accept(0.9)
    assert y_true[tuple(np.array(accepted.pairs).T)].mean() >= 0.9
    assert len(accepted) > 2000
    assert any(labels < result.labels[node] for node, labels in accepted.items())
    confident_nodes = np.flatnonzero(result.confidence >= accepted.threshold)
    assert set(accepted) == set(confident_nodes) - set(result.known)
    target = nx.empty_graph(3000)
    result.write(target, precision=0.9)
    written = nx.get_node_attributes(target, "gssl_labels")
    assert {node: frozenset(labels) for node, labels in written.items()} == accepted


def test_multi_label_metrics_match_scikit_learn(multi_label_run):
    result, y_true = multi_label_run
    nodes = sorted(gssl.sample_audit_nodes(result, 300))
    answers = {node: set(np.flatnonzero(y_true[node]).tolist()) for node in nodes}
    evaluation = gssl.evaluate(gssl.update(result, answers, audit=True))
    y_true, y_pred = y_true[nodes], result.chosen[nodes]
    assert evaluation.micro_f1 == pytest.approx(metrics.f1_score(y_true, y_pred, average="micro"))
    assert evaluation.exact_match == pytest.approx(metrics.accuracy_score(y_true, y_pred))
    assert evaluation.acceptance[0].precision == pytest.approx(
        metrics.precision_score(y_true, y_pred, average="micro")
    )
    assert "exact match" in repr(evaluation)


@pytest.mark.parametrize("seed", range(3))
def test_labels_on_the_most_confident_nodes_keep_the_precision(seed):
    graph, y_true, labels = make_planted_graph(
        3000, homophily=0.7, labeled_fraction=1 / 30, seed=seed
    )
    result = gssl.classify(graph, labels)
    nodes = 100 + np.argsort(-result.confidence[100:])[:200]
    result = gssl.update(result, {int(node): int(y_true[node]) for node in nodes})
    accepted = result.accept(0.9)
    correct_count = sum(y_true[node] == label for node, label in accepted.items())
    assert correct_count >= 0.9 * len(accepted)
    assert accepted or "audit" in accepted.reason


def test_weights_correct_label_shift_in_every_figure():
    """Half of the labels have the class that a fifth of the nodes have."""
    graph, communities, _ = make_planted_graph(10_000, 5, homophily=0.6)
    y_true = (communities == 0).astype(int)
    nodes = np.append(np.flatnonzero(y_true)[:400], np.flatnonzero(1 - y_true)[:400])
    result = gssl.classify(graph, {int(node): int(y_true[node]) for node in nodes}, method="pgp")
    evaluation, test_nodes = gssl.evaluate(result), np.setdiff1d(range(10_000), nodes)
    assert evaluation.weighted
    assert evaluation.accuracy == pytest.approx(compute_accuracy(result, y_true), abs=0.05)
    assert evaluation.acceptance[0].precision == pytest.approx(evaluation.accuracy, abs=0.005)
    precision = metrics.precision_score(y_true[test_nodes], result.winners[test_nodes] == 1)
    unweighted = evaluation.confusion[1, 1] / evaluation.confusion[:, 1].sum()
    assert abs(evaluation.per_class[1].precision - precision) < 0.1 < unweighted - precision


def test_one_label_per_class_gives_no_estimate():
    graph, _, _ = make_planted_graph()
    assert "only one of their class" in gssl.evaluate(graph, {0: 0, 1: 1, 2: 2}).cannot_estimate


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("labeled_fraction", [0.002, 0.02, 0.05])
def test_labels_needed_grows_with_the_precision(seed, labeled_fraction):
    graph, _, labels = make_planted_graph(1500, labeled_fraction=labeled_fraction, seed=seed)
    result = gssl.classify(graph, labels, method="pgp")
    counts = []
    for precision in (0.7, 0.8, 0.9, 0.93, 0.95, 0.97, 0.99, 0.999):
        accepted = result.accept(precision)
        counts.append(0 if accepted else accepted.labels_needed or np.inf)
        assert counts[-1] < np.inf or "no number of labels" in accepted.reason
    assert counts == sorted(counts)
    assert all(count == 0 or count > len(labels) for count in counts)


def test_interval_covers_the_true_accuracy():
    covered_count = 0
    for seed in range(40):
        graph, y_true, labels = make_planted_graph(1200, degree=4, seed=seed)
        result = gssl.classify(graph, labels, method="pgp")
        low, high = gssl.evaluate(result).interval
        covered_count += low <= compute_accuracy(result, y_true) <= high
        assert high - low < 0.25
    assert covered_count >= 37
