"""Target leakage, covariate shift, selective prediction and positive-unlabeled ranking."""

import json
from datetime import date, timedelta

import networkx as nx
import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import gssl_graph as gssl
from gssl_graph.model_selection.metrics import RareClass, compute_wilson_interval
from planted import compute_accuracy, make_planted_graph, sample_planted_edges

FILM_COUNT, LABEL_COUNT = 3000, 900


def make_film_graph(columns=None, genre_edges=True):
    """Films with weakly homophilous actors. Only labeled films have an edge to their genre."""
    rng, y_true = np.random.default_rng(0), np.arange(FILM_COUNT) % 3
    film, actor = sample_planted_edges(rng, y_true, 3 * FILM_COUNT, homophily=0.45)
    endpoints, relations = [np.array([FILM_COUNT + actor, film])], ["ACTED_IN"] * len(film)
    if genre_edges:
        endpoints.append(np.array([np.arange(LABEL_COUNT), 2 * FILM_COUNT + y_true[:LABEL_COUNT]]))
        relations += ["IN_GENRE"] * LABEL_COUNT
    padded = {
        name: [*values, *[None] * (FILM_COUNT + 3)] for name, values in (columns or {}).items()
    }
    graph = gssl.Graph(
        range(2 * FILM_COUNT + 3),
        *np.hstack(endpoints),
        columns=padded,
        edge_columns={"type": relations},
        relation="type",
    )
    return graph, y_true, dict(enumerate(y_true[:LABEL_COUNT].tolist()))


def compute_film_accuracy(result, y_true):
    return (result.winners[LABEL_COUNT:FILM_COUNT] == y_true[LABEL_COUNT:]).mean()


@pytest.mark.parametrize("method", ["auto", "pgp"])
@pytest.mark.parametrize("targets", [None, range(FILM_COUNT)])
def test_leaking_relation_is_excluded(method, targets):
    graph, y_true, labels = make_film_graph()
    result = gssl.classify(graph, labels, method=method, targets=targets)
    scores = gssl.evaluate(graph, labels, method=method, targets=targets)
    assert result.info.leaks == scores.leaks == ("the relation 'IN_GENRE'",)
    assert "Left out the relation 'IN_GENRE'" in repr(scores)
    assert (
        scores.interval[0] - 0.03
        < compute_film_accuracy(result, y_true)
        < scores.interval[1] + 0.03
        < 0.7
    )
    assert gssl.classify(graph, labels, method="pgp", keep_leaks=True).info.leaks == ()


@pytest.mark.parametrize(
    ("make_value", "filler"),
    [
        (lambda k, _: "abc"[k], None),
        (lambda k, _: "abc"[k], "unknown"),
        (lambda k, _: k + 1.0, 0.0),
        (lambda k, i: f"filed under {'xyz'[k]} as {i}", None),
    ],
    ids=["category", "filler", "number", "text"],
)
def test_leaking_property_is_excluded(make_value, filler):
    values = [make_value(i % 3, i) if i < LABEL_COUNT else filler for i in range(FILM_COUNT)]
    countries = np.random.default_rng(0).choice(list("abc"), FILM_COUNT).tolist()
    graph, _, labels = make_film_graph({"shelf": values, "country": countries}, genre_edges=False)
    scores = gssl.evaluate(graph, labels, features=["shelf", "country"], targets=range(FILM_COUNT))
    assert scores.leaks == ("the property 'shelf'",)
    assert scores.accuracy < 0.7


def test_predictive_property_on_all_nodes_is_not_a_leak():
    graph, y_true, labels = make_film_graph(
        {"shelf": ["abc"[i % 3] for i in range(FILM_COUNT)]}, genre_edges=False
    )
    result = gssl.classify(graph, labels, features="shelf")
    assert (result.info.leaks, compute_film_accuracy(result, y_true)) == ((), 1)


def test_ranking_metrics_and_interval_match_references():
    rng = np.random.default_rng(0)
    is_positive = rng.random(500) < 0.1
    scores = np.round(rng.random(500) + 0.4 * is_positive, 1)
    rare_class = RareClass.from_scores("x", scores, is_positive)
    assert rare_class.auroc == pytest.approx(metrics.roc_auc_score(is_positive, scores))
    assert rare_class.average_precision == pytest.approx(
        metrics.average_precision_score(is_positive, scores)
    )
    assert compute_wilson_interval(0.8, 50) == pytest.approx(
        stats.binomtest(40, 50).proportion_ci(method="wilson"), abs=1e-4
    )


def test_evaluation_reports_rare_class_and_baseline():
    graph, y_true, _ = make_planted_graph(2000, 10, labeled_fraction=0.4)
    scores = gssl.evaluate(graph, {node: bool(y_true[node] == 0) for node in range(800)})
    assert scores.baseline == pytest.approx(0.9)
    assert (scores.rare_class.name, scores.rare_class.share) == (True, pytest.approx(0.1))
    assert scores.rare_class.average_precision > 0.7
    assert "average precision" in repr(scores)
    assert json.loads(json.dumps(scores.to_dict()))["rare_class"]["name"] is True


def make_singleton_components():
    graph = nx.disjoint_union_all([nx.path_graph(6)] * 30)
    return graph, {node: node // 6 % 2 for node in range(0, 180, 6)}, "only label"


def make_grid_corners():
    graph = nx.grid_2d_graph(30, 30)
    return (
        graph,
        {node: node[0] // 15 for node in graph if max(node) < 5 or min(node) > 24},
        "further",
    )


def make_duplicate_nodes():
    graph, _, labels = make_planted_graph(1500, homophily=0.3)
    twins = nx.Graph(zip(graph.sources.tolist(), graph.targets.tolist(), strict=True))
    labels = {node: label for node, label in labels.items() if node in twins}
    for node in labels:
        twins.add_edges_from([(-1 - node, other) for other in twins[node]])
    return twins, labels | {-1 - node: label for node, label in labels.items()}, "duplicate"


@pytest.mark.parametrize("method", ["auto", "pgp"])
@pytest.mark.parametrize(
    "case", [make_singleton_components, make_grid_corners, make_duplicate_nodes]
)
def test_cannot_estimate_names_the_cause(case, method):
    graph, labels, cause = case()
    scores = gssl.evaluate(graph, labels, method=method)
    assert cause in scores.cannot_estimate
    assert np.isnan(scores.accuracy)
    assert "cannot be estimated" in repr(scores)
    assert json.loads(json.dumps(scores.to_dict(), allow_nan=False))["accuracy"] is None
    assert not gssl.classify(graph, labels, method=method).accept(0.8)


def test_importance_weights_correct_degree_bias():
    graph, y_true, _ = make_planted_graph(9000, degree=4, homophily=0.7)
    degrees = np.bincount(np.append(graph.sources, graph.targets), minlength=9000)
    labeled_nodes = np.flatnonzero(np.random.default_rng(0).random(9000) < 0.02 + degrees**2 / 100)
    labels = dict(zip(labeled_nodes.tolist(), y_true[labeled_nodes].tolist(), strict=True))
    scores = gssl.evaluate(graph, labels, method="pgp", folds=10)
    accuracy, baseline = (
        compute_accuracy(gssl.classify(graph, labels, method="pgp"), y_true),
        np.trace(scores.confusion) / scores.count,
    )
    assert scores.weighted
    assert abs(scores.accuracy - accuracy) < 0.04 < baseline - accuracy


def test_group_and_time_splits_hold_out_whole_shops():
    """Each shop has one class, so only labels from the same shop are predictive."""
    shops = np.arange(400) // 10
    days = [date(2026, 1, 1) + timedelta(int(shop)) for shop in shops]
    columns = {
        "label": [*(shops % 2).tolist(), *[None] * 40],
        "shop": [*shops, *[None] * 40],
        "day": [*days, *[None] * 40],
    }
    graph = gssl.Graph(
        range(440),
        [*range(400), *range(400, 439)],
        [*(400 + shops), *range(401, 440)],
        columns=columns,
    )
    settings = {"method": "pgp", "targets": range(400)}
    assert gssl.evaluate(graph, **settings).accuracy == 1
    assert gssl.evaluate(graph, group="shop", **settings).accuracy < 0.5
    later = gssl.evaluate(graph, time="day", **settings)
    assert (later.count, later.accuracy) == (80, 0.5)


def test_accepted_predictions_reach_the_requested_precision():
    meets_precision, coverages = [], []
    for seed in range(24):
        graph, y_true, labels = make_planted_graph(
            4500, homophily=0.72, labeled_fraction=0.15, seed=seed
        )
        accepted = gssl.classify(graph, labels, method="pgp").accept(0.9)
        assert accepted.keys().isdisjoint(labels)
        meets_precision.append(
            np.mean([y_true[node] == label for node, label in accepted.items()]) >= 0.9
        )
        coverages.append(len(accepted) / (4500 - len(labels)))
    assert sum(meets_precision) >= 20
    assert 0.5 < np.mean(coverages) < 0.99


def test_accept_reports_the_required_label_count():
    graph, _, labels = make_planted_graph(300, homophily=1)
    accepted = gssl.classify(graph, labels).accept(0.99)
    assert (accepted, accepted.threshold) == ({}, None)
    assert 0.99**accepted.labels_needed < 0.1 < 0.99 ** (accepted.labels_needed - 20)
    assert f"{accepted.labels_needed}" in repr(accepted)


def test_write_with_precision_sets_only_accepted_nodes():
    graph, _, labels = make_planted_graph(1500, homophily=0.7, labeled_fraction=0.3)
    result, networkx_graph = gssl.classify(graph, labels), nx.empty_graph(1500)
    result.write(networkx_graph, precision=0.95)
    assert nx.get_node_attributes(networkx_graph, "gssl_label") == result.accept(0.95) != {}


def test_rank_uses_edges_and_features():
    graph, y_true, _ = make_planted_graph(3000, 10, homophily=0.5)
    feature = np.random.default_rng(0).normal(1.5 * (y_true == 0))
    positives, unlabeled = range(0, 300, 10), np.setdiff1d(np.arange(3000), range(0, 300, 10))
    baseline, both = (gssl.rank(graph, positives, features=variant) for variant in (None, feature))
    first, second = (
        metrics.average_precision_score(y_true[unlabeled] == 0, variant.scores[unlabeled])
        for variant in (baseline, both)
    )
    assert second > first + 0.15 > 0.4
    assert list(both.values()) == sorted(both.values(), reverse=True)
    assert (len(both), 0 in both) == (2970, False)
    scores = gssl.evaluate(both, folds=3)
    assert scores.auroc > 0.75
    assert scores.average_precision > 2 * scores.baseline


def test_rank_reads_a_property_and_rejects_two_classes():
    club = nx.karate_club_graph()
    nx.set_node_attributes(club, {node: node < 4 for node in club}, "bad")
    assert dict(gssl.rank(club, "bad")) == dict(gssl.rank(club, range(4)))
    with pytest.raises(gssl.InputError, match="one class of positives"):
        gssl.rank(club, "club")


@pytest.mark.parametrize("label_count", [FILM_COUNT - 100, FILM_COUNT])
def test_property_of_one_node_type_is_not_a_leak(label_count):
    titles = [f"number {i} of series {'xyz'[i % 3]}" for i in range(FILM_COUNT)]
    graph, y_true, _ = make_film_graph({"title": titles}, genre_edges=False)
    labels = dict(enumerate(y_true[:label_count].tolist()))
    assert gssl.classify(graph, labels, features="title").info.leaks == ()
