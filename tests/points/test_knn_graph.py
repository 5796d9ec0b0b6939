import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial import distance

import gssl_graph as gssl
from gssl_graph.points import search

RECIPES = ["local", "rendezvous", "pgp"]
POINTS = np.random.default_rng(0).normal(size=(80, 9))


def to_dense_adjacency(graph):
    matrix = sparse.coo_array(
        (graph.edge_column("weight"), (graph.sources, graph.targets)), (len(graph.nodes),) * 2
    )
    return (matrix if graph.directed else matrix + matrix.T).toarray()


def find_exact_neighbors(metric, k):
    distances = distance.squareform(distance.pdist(POINTS, metric)) + np.diag([np.inf] * 80)
    return distances, distances <= np.sort(distances)[:, k - 1 : k]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    "matrix_type", [np.asarray, sparse.csc_matrix, pd.DataFrame, np.ndarray.tolist]
)
def test_recipe_weights_match_formula(metric, matrix_type):
    def build_adjacency(recipe, **options):
        return to_dense_adjacency(
            gssl.knn_graph(matrix_type(POINTS), metric=metric, recipe=recipe, **options)
        )

    distances, is_neighbor = find_exact_neighbors(metric, 10)
    first, tenth = np.sort(distances)[:, [0]], np.sort(distances)[:, [9]]
    local = is_neighbor * np.exp(-3 * (distances - first) / (tenth - first))
    np.testing.assert_allclose(
        build_adjacency("local"), np.minimum(local, local.T) + 0.05 * (local + local.T)
    )
    kernel = np.exp(-(distances**2) / (2 * distances[is_neighbor].mean() ** 2))
    np.testing.assert_allclose(build_adjacency("pgp"), kernel * (is_neighbor | is_neighbor.T))

    distances, is_neighbor = find_exact_neighbors(metric, 5)
    sigma = np.median(np.sort(distance.pdist(POINTS, metric))[: 3160 // 100])
    directed_weights = is_neighbor * np.exp(-(distances**2) / (2 * sigma**2))
    np.testing.assert_allclose(
        build_adjacency("rendezvous", directed=True, labelled=range(40)), directed_weights
    )
    np.testing.assert_allclose(
        build_adjacency("rendezvous"), np.maximum(directed_weights, directed_weights.T)
    )


def predict_labels(points, labels, method="rendezvous", **options):
    graph = gssl.knn_graph(np.reshape(points, (-1, 1)), **options)
    return "".join(gssl.classify(graph, labels, method=method, direction="out").labels.values())


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("method", ["auto", "pgp", "rendezvous"])
@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_distant_pairs_are_separated_at_any_scale(recipe, method, scale):
    points = np.array([0, 10, 90, 100]) * scale
    assert predict_labels(points, {0: "A", 3: "B"}, method, recipe=recipe) == "AABB"


@pytest.mark.parametrize(
    "options",
    [*({"recipe": recipe} for recipe in RECIPES), {"recipe": "rendezvous", "directed": True}],
)
def test_k_of_one_leaves_no_point_unreached(options):
    assert predict_labels([0, 1, 3, 3.5, 5], {0: "A", 4: "B"}, k=1, **options) == "AABBB"


def test_rendezvous_uses_smallest_k_at_which_all_points_reach_a_label():
    points = np.r_[np.arange(7), 100 + np.arange(20)][:, None]
    for labeled, expected_k in [([0, 10], 2), ({10: "A", 0: None}, 7)]:
        graph = gssl.knn_graph(points, 2, recipe="rendezvous", directed=True, labelled=labeled)
        assert len(graph.targets) == 27 * expected_k


@pytest.mark.parametrize("recipe", RECIPES)
def test_distant_outlier_gets_class_of_nearest_points(recipe):
    points = np.r_[np.linspace(0, 1, 300), np.linspace(2, 3, 300), 1e4]
    assert predict_labels(points, {0: "A", 400: "B"}, recipe=recipe)[-1] == "B"


@pytest.mark.parametrize("recipe", RECIPES)
def test_duplicate_points_and_single_point_are_classified(recipe):
    labels = {0: "A", 59: "B"}
    # Without `labelled`, the recipe would connect the two clusters through an arbitrary duplicate.
    options = {"labelled": labels} if recipe == "rendezvous" else {}
    assert (
        predict_labels([0] * 30 + [5] * 30, labels, recipe=recipe, **options) == "A" * 30 + "B" * 30
    )
    assert predict_labels([2, 2, 2], {0: "A"}, recipe=recipe) == "AAA"
    assert predict_labels([2], {0: "A"}, recipe=recipe) == "A"


def test_dataframe_index_gives_node_ids():
    frame = pd.DataFrame({"x": [0, 1, 9, 10]}, index=list("abcd"))
    assert gssl.classify(gssl.knn_graph(frame), {"a": 1, "d": 2}).labels["c"] == 2


@pytest.mark.parametrize("matrix_type", [np.asarray, sparse.csr_array])
def test_approximate_search_has_high_recall(monkeypatch, matrix_type):
    rng = np.random.default_rng(0)
    points = matrix_type(rng.normal(size=(3000, 5)) @ rng.normal(size=(5, 150)))
    exact = search.NeighborSearch(points, "euclidean").find_neighbors(10)[0]
    monkeypatch.setattr(search, "_MAX_EXACT_POINTS", 100)
    approximate = search.NeighborSearch(points, "euclidean")
    assert not approximate.is_exact
    assert (approximate.find_neighbors(10)[0] == exact).mean() > 0.9
    assert all(
        len(set(row)) == 1000 for row in approximate.find_neighbors(1000, points[:3])[0].tolist()
    )


def test_sampled_bandwidth_is_invariant_to_row_order():
    points = np.random.default_rng(0).normal(size=(1600, 3))
    expected, actual = (
        to_dense_adjacency(gssl.knn_graph(rows, recipe="rendezvous"))
        for rows in (points, points[::-1])
    )
    np.testing.assert_allclose(actual[::-1, ::-1], expected)


def test_approximate_search_is_invariant_to_row_order(monkeypatch):
    monkeypatch.setattr(search, "_MAX_EXACT_POINTS", 100)
    points = np.random.default_rng(0).normal(size=(3000, 40))
    expected, actual = (
        search.NeighborSearch(rows, "euclidean").find_neighbors(5)[1]
        for rows in (points, points[::-1])
    )
    np.testing.assert_allclose(actual[::-1], expected)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([[0, 1], [np.nan, 1]], {}, "point 1 has a coordinate that is NaN"),
        ([[0, 1], [np.inf, 1]], {}, "node 1 has a number in X that is not finite"),
        ([[0, 1], [1]], {}, "node 1 has 1 numbers in X"),
        (pd.DataFrame({"x": [1, 2], "name": ["a", "b"]}), {}, "node 0 has 'a' in X"),
        ([[1, 1], [0, 0]], {"metric": "cosine"}, "point 1 is all zeros"),
        ([], {}, "no rows"),
        ([[0], [1]], {"k": 0}, "k is 0"),
        ([[0], [1]], {"metric": "cosin"}, "Did you mean 'cosine'"),
        ([[0], [1]], {"directed": True}, "belong to recipe='rendezvous'"),
    ],
)
def test_knn_graph_error_names_invalid_input(points, options, message):
    with pytest.raises(gssl.InputError, match=message):
        gssl.knn_graph(points, **options)


FORK_SCRIPT = """
import os, signal, numpy as np, gssl_graph as gssl
gssl.set_threads(2)
X = np.random.default_rng(0).random(({point_count}, 30))
edges = gssl.knn_graph(X).edge_count
if not (child := os.fork()):
    signal.alarm(60)
    os._exit(gssl.knn_graph(X).edge_count != edges)
assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("point_count", [4_000, 20_500], ids=["exact", "approximate"])
def test_knn_graph_runs_in_parent_and_forked_child(point_count):
    assert (
        subprocess.run(
            [sys.executable, "-c", FORK_SCRIPT.format(point_count=point_count)]
        ).returncode
        == 0
    )
