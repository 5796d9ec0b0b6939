"""Audit labels: their sampling, their marks, and the exact guarantees that rest on them."""

import json

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import gssl_graph as gssl
from gssl_graph.model_selection.precision_curve import PrecisionCurve
from gssl_graph.model_selection.validation_set import ScoredPredictions
from planted import compute_accuracy, make_planted_graph


def get_answers(y_true, nodes):
    return {node: int(y_true[node]) for node in nodes}


def add_audit(result, y_true, count, seed=0):
    answers = get_answers(y_true, gssl.sample_audit_nodes(result, count, seed))
    return gssl.update(result, answers, audit=True)


def to_networkx(graph, **properties):
    converted = nx.empty_graph(len(graph.nodes), nx.MultiGraph)
    converted.add_edges_from(zip(graph.sources.tolist(), graph.targets.tolist(), strict=True))
    for name, values in properties.items():
        nx.set_node_attributes(converted, values, name)
    return converted


@pytest.fixture(scope="module")
def planted_graph():
    return make_planted_graph(3000, homophily=0.78, labeled_fraction=0.05)


@pytest.fixture(scope="module")
def result(planted_graph):
    return gssl.classify(planted_graph[0], planted_graph[2])


@pytest.fixture(scope="module")
def audited_result(planted_graph, result):
    return add_audit(result, planted_graph[1], 200)


def test_sample_is_uniform_over_the_unlabeled_targets():
    graph = nx.star_graph(20)
    graph.add_edges_from(nx.path_graph(range(20, 30)).edges)
    result = gssl.classify(graph, {1: "a", 29: "b"}, method="pgp", targets=range(25))
    samples = [gssl.sample_audit_nodes(result, 6, seed) for seed in range(400)]
    assert all(len(set(sample)) == 6 for sample in samples)
    nodes, counts = np.unique(samples, return_counts=True)
    assert nodes.tolist() == [0, *range(2, 25)]
    assert stats.chisquare(counts).pvalue > 0.01
    assert len(gssl.sample_audit_nodes(result, 1000)) == 24


@pytest.mark.parametrize("arguments", [{"n": -1}, {"n": 1.5}, {"seed": -1}])
def test_sample_rejects_invalid_arguments(result, arguments):
    with pytest.raises(gssl.InputError, match=f"{next(iter(arguments))} is .*at least 0"):
        gssl.sample_audit_nodes(result, **arguments)


def test_audit_labels_are_known_and_change_no_prediction(planted_graph, result, audited_result):
    nodes = audited_result.audit_nodes
    assert (len(nodes), set(audited_result.known)) == (200, {*result.known, *nodes})
    assert [audited_result.labels[node] for node in nodes] == planted_graph[1][nodes].tolist()
    others = np.setdiff1d(range(3000), nodes)
    np.testing.assert_array_equal(
        audited_result.probabilities[others], result.probabilities[others]
    )
    assert audited_result.to_pandas()["gssl_known"].sum() == 350
    later_nodes = gssl.suggest(audited_result, 20) + gssl.sample_audit_nodes(audited_result, 500)
    assert set(nodes).isdisjoint(
        [*later_nodes, *audited_result.accept(0.8), *gssl.suspects(audited_result)]
    )
    assert gssl.explain(audited_result, nodes[0]).influences[0].node == nodes[0]


def test_evaluate_gives_the_exact_binomial_interval(planted_graph, result, audited_result):
    correct_count = sum(
        result.labels[node] == planted_graph[1][node] for node in audited_result.audit_nodes
    )
    evaluation = gssl.evaluate(audited_result)
    assert (evaluation.basis, evaluation.count) == ("audit", 200)
    assert evaluation.accuracy == correct_count / 200
    assert evaluation.interval == pytest.approx(stats.binomtest(correct_count, 200).proportion_ci())
    assert repr(evaluation).startswith("200 audit labels")
    assert "by 200 audit labels" in repr(audited_result.accept(0.8))


def test_audit_restores_the_estimate_after_a_suggest_loop():
    graph, y_true, labels = make_planted_graph(3000, homophily=0.8, labeled_fraction=0.01)
    result = gssl.classify(graph, labels)
    for _ in range(5):
        result = gssl.update(result, get_answers(y_true, gssl.suggest(result, 30)))
    assert "audit" in gssl.evaluate(result).cannot_estimate
    declined = result.accept(0.9)
    assert (declined, declined.labels_needed) == ({}, None)
    assert 22 <= declined.audit_labels_needed < 500
    result = add_audit(result, y_true, 200)
    accuracy = compute_accuracy(result, y_true)
    assert gssl.evaluate(result).accuracy == pytest.approx(accuracy, abs=0.05)
    accepted = result.accept(0.9)
    assert np.mean([y_true[node] == label for node, label in accepted.items()]) >= 0.9


def test_45_correct_audit_labels_show_95_percent():
    graph, y_true, labels = make_planted_graph(1500, degree=16, homophily=1)
    result = add_audit(gssl.classify(graph, labels, method="pgp"), y_true, 30)
    declined = result.accept(0.95)
    assert (declined, declined.audit_labels_needed) == ({}, 15)
    assert "15 more" in declined.reason
    assert not add_audit(result, y_true, 14).accept(0.95)
    assert len(add_audit(result, y_true, 15).accept(0.95)) == 1500 - 150 - 45


@pytest.mark.parametrize(
    "compute_probabilities",
    [
        lambda confidences: np.full(len(confidences), 0.899),
        lambda confidences: 0.8 + 0.15 * confidences,
        lambda confidences: 0.895 + 0.03 * np.sin(30 * confidences),
    ],
    ids=["flat", "rising", "oscillating"],
)
def test_fixed_sequence_testing_holds_its_level(compute_probabilities):
    rng, target_confidences = np.random.default_rng(0), np.linspace(0, 1, 2000)
    target_probabilities, failure_count = compute_probabilities(target_confidences), 0
    for _ in range(500):
        confidences = rng.random(400)
        is_correct = rng.random(400) < compute_probabilities(confidences)
        predictions = ScoredPredictions(
            confidences, np.zeros(400, int), is_correct, np.ones(400), np.arange(400)
        )
        curve = PrecisionCurve.from_predictions(predictions, 1, target_confidences)
        if (threshold := curve.select_audited_threshold(0.9)) is not None:
            failure_count += target_probabilities[target_confidences >= threshold].mean() < 0.9
    assert failure_count <= 50


@pytest.mark.parametrize(("mark", "other"), [(True, False), (1, None), ("yes", "no"), ("Ann", "")])
def test_audit_property_equals_an_audit_update(planted_graph, mark, other):
    graph, y_true, labels = planted_graph
    updated = add_audit(gssl.classify(to_networkx(graph), labels, method="pgp"), y_true, 100)
    marks = dict.fromkeys(labels, other) | dict.fromkeys(updated.audit_nodes, mark)
    source = to_networkx(graph, label=get_answers(y_true, marks), checked=marks)
    result = gssl.classify(source, method="pgp", audit_property="checked")
    assert result.audit_nodes == updated.audit_nodes
    np.testing.assert_allclose(result.probabilities, updated.probabilities, atol=2e-6)
    evaluations = gssl.evaluate(source, method=["pgp", "auto"], audit_property="checked")
    assert evaluations["pgp"].accuracy == gssl.evaluate(updated).accuracy
    assert (evaluations["auto"].basis, evaluations["auto"].count) == ("audit", 100)


def test_audit_property_is_no_feature(planted_graph):
    graph, y_true, labels = planted_graph
    source = to_networkx(
        graph,
        label=labels,
        checked={node: node in range(100, 150) for node in range(3000)},
        size={node: y_true[node] + node % 7 / 7 for node in range(3000)},
    )
    result = gssl.classify(source, features=True, audit_property="checked")
    assert {block.name for block in result.problem.attributed_graph.features.blocks} == {"size"}
    with pytest.raises(gssl.InputError, match="marks the audit"):
        gssl.classify(source, features="checked", audit_property="checked")


def test_half_of_an_audit_trains_if_there_is_no_other_label(planted_graph):
    graph, _, labels = planted_graph
    source = to_networkx(graph, label=labels, checked=dict.fromkeys(labels, True))
    result = gssl.classify(source, method="pgp", audit_property="checked")
    assert (len(result.known), len(result.audit_nodes)) == (150, 75)


def test_marks_survive_a_save_a_correction_and_a_changed_graph(
    planted_graph, audited_result, tmp_path
):
    audited_result.save(tmp_path / "run.gssl")
    loaded, nodes = gssl.load(tmp_path / "run.gssl"), audited_result.audit_nodes
    assert loaded.audit_nodes == nodes
    assert gssl.evaluate(loaded).to_dict() == gssl.evaluate(audited_result).to_dict()
    assert json.dumps(loaded.accept(0.8).to_dict()) == json.dumps(
        audited_result.accept(0.8).to_dict()
    )
    assert gssl.update(loaded, {nodes[0]: 2, nodes[1]: None}).audit_nodes == [nodes[0], *nodes[2:]]
    changed = to_networkx(planted_graph[0])
    changed.remove_node(nodes[0])
    assert gssl.update(loaded, graph=changed).audit_nodes == nodes[1:]


def test_cleared_marks_become_training_labels(planted_graph, result, audited_result):
    answers = get_answers(planted_graph[1], audited_result.audit_nodes)
    cleared = gssl.update(audited_result, answers, audit=False)
    assert (cleared.audit_nodes, gssl.evaluate(cleared).basis) == ([], "cross-validation")
    np.testing.assert_allclose(cleared.probabilities, gssl.update(result, answers).probabilities)


def test_marking_a_training_label_refits_the_model(planted_graph, result):
    updated = gssl.update(result, get_answers(planted_graph[1], [0, 1]), audit=True)
    assert updated.model.stacking is not result.model.stacking


@pytest.mark.parametrize("method", ["auto", "pgp", "rendezvous"])
def test_class_that_only_the_audit_has_counts_as_an_error(method):
    graph = nx.disjoint_union(nx.complete_graph(8), nx.complete_graph(8))
    result = gssl.classify(graph, {0: "a", 1: "a", 8: "b", 9: "b"}, method=method)
    result = gssl.update(result, {2: "a", 3: "other", 10: "b", 11: "b"}, audit=True)
    assert (result.labels[3], result.labels[4]) == ("other", "a")
    assert gssl.evaluate(result).accuracy == 0.75


def test_audit_is_declined_after_the_confident_targets_are_labeled(planted_graph, audited_result):
    targets = np.setdiff1d(range(3000), audited_result.known)
    nodes = targets[np.argsort(-audited_result.confidence[targets])[:1500]].tolist()
    updated = gssl.update(audited_result, get_answers(planted_graph[1], nodes))
    assert "no random sample" in gssl.evaluate(updated).cannot_estimate
    assert not updated.accept(0.8)
    renewed = add_audit(gssl.update(updated, audit=False), planted_graph[1], 200)
    assert gssl.evaluate(renewed).accuracy == pytest.approx(
        compute_accuracy(renewed, planted_graph[1]), abs=0.07
    )


def test_property_that_labeling_adds_is_masked_on_the_audit_too():
    graph, y_true, labels = make_planted_graph(1800, homophily=0.5)
    has_value = np.random.default_rng(0).random(1800) < 0.4
    has_value[:480] = True
    source = to_networkx(
        graph,
        label=get_answers(y_true, range(480)),
        checked=dict.fromkeys(range(180, 480), True),
        code={node: "xyz"[y_true[node]] for node in np.flatnonzero(has_value).tolist()},
    )
    result = gssl.classify(source, features="code", audit_property="checked")
    evaluation = gssl.evaluate(result)
    assert (evaluation.basis, len(result.known) - evaluation.count) == ("audit", len(labels))
    assert evaluation.accuracy == pytest.approx(compute_accuracy(result, y_true), abs=0.06)


@pytest.mark.parametrize("answer", [None, [], "unsure"])
def test_audit_answer_without_a_class_is_rejected(result, answer):
    with pytest.raises(gssl.InputError, match="audit node 500 has no class"):
        gssl.update(result, {499: 0, 500: answer}, audit=True, missing="unsure")


def test_marked_node_without_a_class_is_rejected_in_a_multi_label_run():
    graph = nx.path_graph(4)
    nx.set_node_attributes(graph, {0: ["a", "b"], 1: [], 3: ["b"]}, "label")
    nx.set_node_attributes(graph, {1: True}, "checked")
    with pytest.raises(gssl.InputError, match="audit node 1 has no class"):
        gssl.classify(graph, audit_property="checked")


def test_removing_an_audit_label_clears_its_mark(audited_result):
    node = audited_result.audit_nodes[0]
    assert node not in gssl.update(gssl.update(audited_result, {node: None}), {node: 0}).audit_nodes
