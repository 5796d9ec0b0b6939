import pickle

import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl
from gssl_graph.methods.auto import estimator, hyperparameters
from gssl_graph.methods.auto.learners import relation_weights
from gssl_graph.problem.labels import read_training_labels
from gssl_graph.problem.weights import build_transition_matrix
from planted import compute_accuracy, make_planted_graph, sample_planted_edges


def test_auto_is_the_default_and_preserves_input_labels():
    graph, y_true, labels = make_planted_graph()
    result = gssl.classify(graph, labels | {1: {0: 0.25, 1: 0.75}})
    assert result.info.method == gssl.Auto()
    assert result[0] == {0: 1, 1: 0, 2: 0}
    assert result[1] == {0: 0.25, 1: 0.75, 2: 0}
    assert compute_accuracy(result, y_true) > compute_accuracy(
        gssl.classify(graph, labels, method="pgp"), y_true
    )
    assert result.info.error_bound <= 1e-6


@pytest.mark.parametrize("node_count", [3_000, 30_000])
def test_confidence_is_calibrated(node_count):
    graph, y_true, labels = make_planted_graph(node_count, homophily=0.55, labeled_fraction=0.2)
    probabilities = gssl.classify(graph, labels).probabilities[len(labels) :]
    reached = ~np.isnan(probabilities[:, 0])
    probabilities, y_true = probabilities[reached], y_true[len(labels) :][reached]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    confidence, is_correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == y_true
    for low, high in [(0.33, 0.6), (0.6, 0.8), (0.8, 1)]:
        band = (low < confidence) & (confidence <= high)
        assert is_correct[band].mean() == pytest.approx(confidence[band].mean(), abs=0.06)


def test_random_edges_give_low_confidence():
    graph, _, labels = make_planted_graph(1500, homophily=0, labeled_fraction=0.2)
    assert np.nanmean(gssl.classify(graph, labels).probabilities[300:].max(axis=1)) < 0.4


def test_auto_learns_the_compatibility_matrix():
    graph, y_true, labels = make_planted_graph(
        1600, 4, degree=6, labeled_fraction=0.5, partner=lambda k: k ^ 1
    )
    result = gssl.classify(graph, labels)
    assert compute_accuracy(gssl.classify(graph, labels, method="pgp"), y_true) < 0.6
    assert compute_accuracy(result, y_true) > 0.9
    assert set(list(result.info.learned.class_links)[:4]) == {(0, 1), (1, 0), (2, 3), (3, 2)}
    assert "0 next to 1" in str(result.info.learned)


def test_one_label_per_class_uses_prior_weights():
    club = nx.karate_club_graph()
    result = gssl.classify(club, {0: "Mr. Hi", 33: "Officer"})
    assert result.info.learned.examples == 0
    assert sum(result.labels[node] == side for node, side in club.nodes(data="club")) >= 33


@pytest.mark.parametrize("node_count", [200, 20_000])
def test_distant_nodes_get_the_nearest_label(node_count):
    result = gssl.classify(nx.path_graph(node_count), {0: "A", node_count - 1: "B"})
    assert list(result.labels.values()) == ["A"] * (node_count // 2) + ["B"] * (node_count // 2)


@pytest.mark.parametrize(
    ("graph", "labels", "expected"),
    [
        (nx.path_graph(3), {0: "A", 1: "B", 2: "B"}, ["A", "B", "B"]),
        (nx.empty_graph(4), {0: "A", 1: "B", 2: "B"}, ["A", "B", "B", None]),
        (nx.Graph([(0, 1), (2, 3), (4, 5)]), {0: "A", 2: "B"}, ["A", "A", "B", "B", None, None]),
    ],
)
def test_auto_labels_degenerate_graphs(graph, labels, expected):
    assert list(gssl.classify(graph, labels).labels.values()) == expected


def test_few_labels_do_not_override_prior_weights():
    assert (
        gssl.classify(nx.star_graph(5), {0: "B"} | dict.fromkeys(range(1, 5), "A")).labels[5] == "B"
    )


def test_self_loop_relations_get_equal_weights():
    graph = gssl.Graph(range(4), [0, 1], [0, 1], edge_columns={"kind": ["x", "y"]})
    result = gssl.classify(graph, {0: "A", 1: "A", 2: "B"}, edge_type="kind")
    assert result.info.relation_weights == {"x": 1, "y": 1}


def test_neighbors_of_a_rare_label_get_its_class():
    graph = nx.ring_of_cliques(6, 8)
    labels = dict.fromkeys(range(8, 48, 2), "common") | {2: "rare"}
    assert gssl.classify(graph, labels).labels[4] == "rare"


def test_result_depends_only_on_data_and_seed():
    graph, _, labels = make_planted_graph(600)
    edges = list(zip(graph.sources.tolist(), graph.targets.tolist(), strict=True))
    first = gssl.classify(nx.MultiGraph(edges), labels)
    assert np.array_equal(
        first.probabilities, gssl.classify(nx.MultiGraph(edges), labels).probabilities
    )
    shuffled = gssl.classify(nx.MultiDiGraph(edges[::-1]), labels)
    for node in first:
        assert shuffled[node] == pytest.approx(first[node], abs=1e-6)
    other_seed = gssl.classify(nx.MultiGraph(edges), labels, method=gssl.Auto(seed=1))
    assert not np.allclose(other_seed.probabilities, first.probabilities, atol=1e-6)


def make_typed_graph(node_count, seed=0):
    rng, y_true = np.random.default_rng(seed), np.arange(node_count) % 3
    informative, noise = (
        sample_planted_edges(rng, y_true, n * node_count, homophily=f)
        for n, f in [(2, 0.9), (8, 0)]
    )
    relations = ["informative"] * 2 * node_count + ["noise"] * 8 * node_count
    graph = gssl.Graph(
        range(node_count), *np.hstack([informative, noise]), edge_columns={"kind": relations}
    )
    return graph, y_true, {node: node % 3 for node in range(node_count // 10)}


@pytest.mark.parametrize("node_count", [1_200, 12_000])
def test_informative_relation_gets_the_larger_weight(node_count):
    graph, y_true, labels = make_typed_graph(node_count)
    result = gssl.classify(graph, labels, edge_type="kind")
    weights = result.info.relation_weights
    assert weights["informative"] > 10 * weights["noise"]
    unweighted = gssl.classify(
        graph, labels, edge_type="kind", method=gssl.Auto(learn_relations=False)
    )
    assert not unweighted.info.relation_weights
    assert compute_accuracy(result, y_true) > compute_accuracy(unweighted, y_true) + 0.1
    reused = gssl.classify(graph, labels, edge_type="kind", relation_weights=weights, method="pgp")
    assert compute_accuracy(reused, y_true) > 0.75


def test_relation_weights_setting_disables_learning():
    graph, y_true, labels = make_typed_graph(1200)
    result = gssl.classify(graph, labels, edge_type="kind", relation_weights={"informative": 0})
    assert not result.info.relation_weights
    assert compute_accuracy(result, y_true) < 0.4


def test_relation_gradient_matches_finite_differences(monkeypatch):
    monkeypatch.setattr(hyperparameters, "SMOOTHING_STEP_COUNT", 150)
    monkeypatch.setattr(hyperparameters, "INVERSE_TEMPERATURES", np.ones(1))
    graph, _, labels = make_typed_graph(120)
    training_labels, is_informative = read_training_labels(graph, labels), np.arange(1200) < 240
    is_held_out = np.arange(12) < 6

    def run_propagation(log_weight):
        weights = np.where(is_informative, np.exp(log_weight), 1) * (graph.sources != graph.targets)
        transitions = build_transition_matrix(graph, weights, "both")
        degrees = transitions.row_sums
        adjoint = relation_weights._compute_adjoint(
            transitions, degrees, training_labels, is_held_out
        )
        return weights, degrees, adjoint

    def compute_loss(log_weight):
        _, degrees, (mass, *_) = run_propagation(log_weight)
        ratios = mass[:6] * degrees.sum() / (degrees @ mass)
        scores = ratios / (ratios.sum(axis=1, keepdims=True) + 1e-3) + 0.01
        return -np.log(scores[range(6), np.arange(6) % 3] / scores.sum(axis=1)).sum()

    weights, _, adjoint = run_propagation(0)
    gradients = weights * relation_weights._compute_edge_gradients(
        adjoint, graph.sources, graph.targets
    )
    expected = (compute_loss(0.02) - compute_loss(-0.02)) / 0.04
    assert gradients[is_informative].sum() == pytest.approx(expected, rel=0.01)


def test_progress_is_monotonic_and_listener_can_cancel():
    graph, _, labels = make_typed_graph(600)
    reports = []
    with gssl.on_progress(lambda stage, done: reports.append((stage, done))):
        gssl.classify(graph, labels, edge_type="kind")
    fractions = [done for _, done in reports]
    assert fractions == sorted(fractions)
    assert 0.8 < fractions[-1] <= 1
    assert {"learning relation weights", "computing out-of-fold signals"} < {
        stage for stage, _ in reports
    }

    def cancel_run(stage, done):
        if done > 0.2:
            raise TimeoutError

    with gssl.on_progress(cancel_run), pytest.raises(TimeoutError):
        gssl.classify(graph, labels)


def test_damping_decreases_when_labels_are_distant(monkeypatch):
    """With the default dampings, each half of the path would be certain of its nearer label."""
    monkeypatch.setattr(hyperparameters, "CALIBRATION_EXPONENT_RANGE", (1, 1))
    path = gssl.Graph(range(401), range(400), range(1, 401))
    first = gssl.classify(path, {0: "A", 400: "B"}).probabilities[:, 0]
    assert first[20] > 0.95 > first[180] > 0.5 > first[220]


def test_model_applies_to_another_graph():
    graph, _, labels = make_typed_graph(1200)
    model = gssl.classify(graph, labels, edge_type="kind").model
    other, y_true, labels = make_typed_graph(900, seed=5)
    problem = gssl.classify(other, labels, edge_type="kind", method="pgp").problem
    solution = pickle.loads(pickle.dumps(model)).solve(
        problem.attributed_graph, problem.training_labels, 1e-3
    )
    assert len(pickle.dumps(model)) < 20_000
    assert (solution.probabilities.argmax(axis=1) == y_true).mean() > 0.75


def test_result_is_invariant_to_signal_order(monkeypatch):
    graph, y_true, labels = make_planted_graph()
    features = np.eye(3)[y_true] + np.random.default_rng(0).normal(size=(len(y_true), 3))
    expected = gssl.classify(graph, labels, features=features).probabilities
    monkeypatch.setattr(estimator, "SIGNAL_TYPES", estimator.SIGNAL_TYPES[::-1])
    probabilities = gssl.classify(graph, labels, features=features).probabilities
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)


@pytest.mark.filterwarnings("error")
def test_calibration_does_not_amplify_rounding_error():
    graph = gssl.Graph([*"abcd"], [1, 3], [0, 2], directed=True)
    assert gssl.classify(graph, {"a": "A", "c": "B", "d": "B"}).labels["b"] == "A"


@pytest.mark.parametrize("type_count", [2, 5, 20, 50])
@pytest.mark.parametrize("labeled_fraction", [0.02, 0.1])
def test_random_relations_do_not_lower_the_accuracy(type_count, labeled_fraction):
    graph, y_true, labels = make_planted_graph(labeled_fraction=labeled_fraction, homophily=0.7)
    relations = np.random.default_rng(0).integers(type_count, size=graph.edge_count)
    typed_graph = gssl.Graph(
        graph.nodes, graph.sources, graph.targets, edge_columns={"kind": relations}
    )
    result = gssl.classify(typed_graph, labels, edge_type="kind")
    assert set(result.info.relation_weights.values()) == {1}
    untyped_accuracy = compute_accuracy(gssl.classify(graph, labels), y_true)
    assert compute_accuracy(result, y_true) >= untyped_accuracy - 0.015
