import pickle
from functools import partial

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gssl_graph as gssl
from gssl_graph.sklearn import GraphClassifier

EXPECTED_FAILED_CHECKS = {
    "check_classifiers_classes": "it passes -1 and 1 as classes, which is rejected"
}


@parametrize_with_checks(
    [GraphClassifier()], expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS
)
def test_estimator_passes_sklearn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "y",
    [
        ["a", -1, -1, "b"],
        ["a", None, np.nan, "b"],
        np.array(["a", -1, -1, "b"]),
        np.array(["a", -1, None, "b"], dtype=object),
        [5, -1, None, 9],
        np.array([5, np.nan, -1, 9]),
    ],
)
def test_fit_accepts_every_missing_label_value(y):
    model = GraphClassifier().fit([[0], [10], [90], [100]], y)
    assert model.classes_.tolist() == [y[0], y[3]]
    assert model.transduction_.tolist() == [y[0], y[0], y[3], y[3]]
    assert model.predict([[20], [70]]).tolist() == [y[0], y[3]]


def test_labels_of_minus_one_and_one_require_missing():
    X = [[0], [10], [90], [100]]
    with pytest.raises(gssl.InputError, match="missing=''"):
        GraphClassifier().fit(X, [1, -1, -1, 1])
    with pytest.raises(gssl.InputError, match="one class"):
        GraphClassifier(missing=-1).fit(X, [1, -1, -1, 1])
    signed_model = GraphClassifier(missing="").fit(X, [-1, None, None, 1])
    assert signed_model.transduction_.tolist() == [-1, -1, 1, 1]
    assert signed_model.score(X, [1, -1, 1, 1]) == 0.75
    assert GraphClassifier().fit(X, [0, -1, -1, 1]).score(X, [-1, -1, 1, 1]) == 1


def make_clusters():
    X, y_true = datasets.make_blobs(200, centers=[[0, 0], [20, 20]], random_state=0)
    return X, np.where(np.arange(200) % 2, y_true, -1)


def test_cross_validation_scores_only_labeled_rows():
    assert cross_val_score(GraphClassifier(), *make_clusters()).tolist() == [1] * 5


def test_estimator_supports_pipeline_and_grid_search():
    X, y = make_clusters()
    grid = {"graphclassifier__n_neighbors": [3, 8], "graphclassifier__method": ["auto", gssl.PGP()]}
    grid_search = GridSearchCV(make_pipeline(StandardScaler(), GraphClassifier()), grid, cv=3).fit(
        X, y
    )
    assert grid_search.best_score_ == 1
    assert pickle.loads(pickle.dumps(grid_search)).predict([[19, 19]]).tolist() == [1]


@pytest.mark.parametrize("labels_per_class", [1, 4, 10])
@pytest.mark.parametrize(
    "make_dataset", [datasets.make_moons, partial(datasets.make_circles, factor=0.4)]
)
def test_estimator_separates_non_convex_clusters(make_dataset, labels_per_class):
    X, y_true = make_dataset(600, noise=0.05, random_state=0)
    y = np.full(400, -1)
    for class_index in (0, 1):
        y[np.flatnonzero(y_true[:400] == class_index)[:labels_per_class]] = class_index
    model = GraphClassifier().fit(X[:400], y)
    assert (model.transduction_ == y_true[:400]).mean() > 0.98
    assert model.score(X[400:], y_true[400:]) > 0.98
    np.testing.assert_allclose(model.predict_proba(X[:400]), model.label_distributions_)


def test_unlabeled_cluster_gets_nearest_class():
    X = np.r_[np.arange(12), 100 + np.arange(12), 130 + np.arange(12)][:, None]
    y = np.r_[0, [-1] * 11, 1, [-1] * 23]
    assert GraphClassifier().fit(X, y).transduction_.tolist() == [0] * 12 + [1] * 24


@pytest.mark.parametrize("matrix_type", [np.array, sparse.csr_matrix])
def test_precomputed_weights_define_the_graph(matrix_type):
    model = GraphClassifier(metric="precomputed_weights", method="rendezvous")
    model.fit(matrix_type([[0, 1, 0], [1, 0, 3], [0, 3, 0]]), ["a", -1, "b"])
    np.testing.assert_allclose(model.label_distributions_[1], [0.25, 0.75])
    probabilities = model.predict_proba(matrix_type([[1, 1, 0], [0, 0, 0]]))
    np.testing.assert_allclose(probabilities, [[0.625, 0.375], [0.5, 0.5]])
    X, y = make_clusters()
    kernel = np.exp(-((X[:, None] - X) ** 2).sum(axis=2) / 4)
    assert cross_val_score(model, matrix_type(kernel), y, cv=KFold(3)).tolist() == [1] * 3


@pytest.mark.parametrize("recipe", ["local", "pgp", "rendezvous"])
def test_precomputed_distances_and_points_give_same_probabilities(recipe):
    X, y_true = datasets.make_moons(300, noise=0.08, random_state=0)
    y, distances = np.where(np.arange(200) < 10, y_true[:200], -1), pairwise_distances(X, X[:200])
    distance_model = GraphClassifier(metric="precomputed_distances", recipe=recipe).fit(
        distances[:200], y
    )
    point_model = GraphClassifier(recipe=recipe, use_features=False).fit(X[:200], y)
    np.testing.assert_allclose(
        distance_model.predict_proba(distances[200:]), point_model.predict_proba(X[200:]), atol=1e-4
    )


def test_fit_accepts_sparse_neighbor_distances():
    X, y = make_clusters()
    transformer = KNeighborsTransformer(n_neighbors=10)
    model = make_pipeline(transformer, GraphClassifier(metric="precomputed_distances")).fit(X, y)
    assert model.predict([[1, 1], [19, 19]]).tolist() == [0, 1]
    with pytest.raises(gssl.InputError, match="precomputed_distances"):
        GraphClassifier(metric="precomputed").fit(pairwise_distances(X), y)
