"""Edge cases in which a metric could be biased or a call could fail."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gssl_graph as gssl
from gssl_graph import find_result_names
from shared_data import get_shared_path

CLIQUES = nx.barbell_graph(30, 0)
CLIQUE_LABELS = {node: "AB"[node >= 30] for node in range(0, 60, 2)}


def test_random_labels_give_chance_accuracy_with_many_features():
    random, scores = np.random.default_rng(0), []
    for seed in range(8):
        columns = {f"f{index}": random.normal(size=60) for index in range(30)}
        graph = gssl.Graph(range(60), *random.integers(60, size=(2, 200)), columns=columns)
        labels = {node: node % 2 for node in range(30)}
        scores.append(gssl.evaluate(graph, labels, features=True, folds=3, seed=seed).accuracy)
    assert np.mean(scores) < 0.57


def test_random_labels_give_chance_accuracy_with_many_relations():
    random, scores = np.random.default_rng(0), []
    for _ in range(8):
        endpoints, types = random.integers(300, size=(2, 900)), {"type": np.arange(900) % 450}
        graph = gssl.Graph(range(300), *endpoints, edge_columns=types, relation="type")
        scores.append(gssl.evaluate(graph, {node: node % 2 for node in range(200)}).accuracy)
    assert np.mean(scores) < 0.55


def test_targets_can_exclude_every_labeled_node():
    unlabeled_nodes = range(1, 60, 2)
    result = gssl.classify(CLIQUES, CLIQUE_LABELS | {0: "B"}, targets=unlabeled_nodes)
    assert gssl.evaluate(result).count == 30
    assert gssl.suspects(result) == {0: "A"}
    assert result.accept(0.8)[1] == "A"
    assert gssl.evaluate(CLIQUES, CLIQUE_LABELS, targets=unlabeled_nodes).accuracy == 1
    assert (
        gssl.evaluate(gssl.rank(CLIQUES, [0, 2, 4, 6], targets=unlabeled_nodes), folds=2).auroc
        > 0.6
    )


def test_boolean_mask_is_rejected_as_node_collection():
    mask, result = np.arange(60) > 40, gssl.classify(CLIQUES, CLIQUE_LABELS, method="pgp")
    for call in (
        lambda: gssl.classify(CLIQUES, CLIQUE_LABELS, targets=mask),
        lambda: gssl.rank(CLIQUES, mask),
        lambda: gssl.suggest(result, among=mask),
    ):
        with pytest.raises(gssl.InputError, match="give the nodes themselves"):
            call()


def test_targets_in_a_series_are_saved(tmp_path):
    gssl.classify(CLIQUES, CLIQUE_LABELS, method="pgp", targets=pd.Series([5, 7])).save(
        tmp_path / "a.gssl"
    )
    assert list(gssl.load(tmp_path / "a.gssl")) == [5, 7]


def test_explanation_sums_to_probabilities_retained_by_hysteresis():
    graph = nx.gnm_random_graph(80, 240, seed=0)
    result = gssl.classify(graph, {node: node % 2 for node in range(40)})
    updated = gssl.update(result, {40: 0})
    unchanged_nodes = [node for node in range(41, 80) if updated[node] == result[node] != {}]
    assert unchanged_nodes
    for node in unchanged_nodes:
        odds = np.exp(list(gssl.explain(updated, node).scores.values()))
        assert odds / odds.sum() == pytest.approx(updated.probabilities[node], abs=2e-4)


def test_single_class_explanation_has_zero_score():
    result = gssl.classify(nx.path_graph(3), {0: "A"}, method="pgp")
    assert gssl.explain(result, 2).scores == {"A": 0}


def test_class_with_25_percent_prevalence_is_not_reported_as_rare():
    labels = {node: ["A", "B"] if node < 14 else ["A"] for node in range(58)}
    scores = gssl.evaluate(nx.complete_graph(60), labels, method="pgp")
    assert (scores.cannot_estimate, scores.rare_class) == (None, None)


def test_save_and_update_reject_a_ranking_with_advice(tmp_path):
    ranking = gssl.rank(CLIQUES, [0, 1])
    with pytest.raises(gssl.InputError, match="Keep its scores with write"):
        ranking.save(tmp_path / "a.gssl")
    with pytest.raises(gssl.InputError, match="Call rank again"):
        gssl.update(ranking, {2: True})


@pytest.mark.parametrize(
    ("scores", "ranks", "expected"),
    [
        ([None, -0.5, 2.0, -0.5], [None, 2, 1, 3], True),
        ([None, 0.5, 2.0, 0.7], [None, 1, 3, 2], False),
        ([None, 700, 650, 720], [None, "B", "C", "A"], False),
        ([600, 700, 650, 720], [4, 2, 3, 1], False),
    ],
)
def test_find_result_names_distinguishes_ranking_from_user_columns(scores, ranks, expected):
    assert bool(find_result_names({"credit_score": scores, "credit_rank": ranks})) == expected


def build_genre_graph(genres):
    """Each genre has a cycle of five labeled films."""
    graph = nx.DiGraph()
    for genre, name in enumerate(genres):
        graph.add_node(f"g{genre}", title=name)
        for index in range(5):
            graph.add_edge((genre, index), f"g{genre}", type="IN")
            graph.add_edge((genre, index), (genre, (index + 1) % 5), type="SEQUEL")
        graph.add_edge((genre, 0), (genre, 2), type="REMAKE")
    return graph


GENRE_SETTINGS = {"class_relation": "IN", "edge_type": "type", "names": "title", "method": "pgp"}


def test_class_nodes_are_excluded_from_prediction_targets():
    scores = gssl.evaluate(
        build_genre_graph([f"genre {index}" for index in range(30)]), **GENRE_SETTINGS
    )
    assert (scores.leaks, scores.cannot_estimate, scores.accuracy) == ((), None, 1)


@pytest.mark.parametrize("label", ["drama", "g1"])
@pytest.mark.parametrize("passes_graph", [False, True])
def test_update_accepts_class_name_or_class_node_id(label, passes_graph):
    graph = build_genre_graph(["Drama", "drama"])
    result = gssl.classify(graph, **GENRE_SETTINGS)
    updated = gssl.update(result, {(0, 0): label}, graph=graph if passes_graph else None)
    assert (updated.classes, updated.labels[0, 0]) == (result.classes, "drama")


def test_predictive_relation_on_some_labeled_nodes_is_not_leakage():
    edges, nodes = (
        pd.read_parquet(get_shared_path(f"graphs/aifb/{name}.parquet"))
        for name in ("edges", "nodes")
    )
    labels = nodes.set_index("id")["label"].dropna()
    for label_subset in (labels, labels.sample(frac=0.9, random_state=1)):
        assert gssl.classify(edges, label_subset, method="pgp", edge_type="type").info.leaks == ()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_relation_weights_are_finite_for_extreme_edge_weights():
    random = np.random.default_rng(0)
    for _ in range(10):
        columns = {"type": np.arange(44) % 3, "weight": 10.0 ** random.uniform(-200, 200, 44)}
        endpoints = random.integers(44, size=(2, 44))
        graph = gssl.Graph(range(44), *endpoints, edge_columns=columns, relation="type")
        result = gssl.classify(graph, {node: node % 2 for node in range(11)})
        assert np.isfinite(list(result.info.relation_weights.values())).all()
