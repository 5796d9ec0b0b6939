"""A scikit-learn estimator, to use in place of `LabelPropagation` and `LabelSpreading`."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import assert_all_finite, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from gssl_graph.api import classify
from gssl_graph.errors import InputError
from gssl_graph.graph import Graph
from gssl_graph.methods import DEFAULT_METHOD, Auto, Method, make_method
from gssl_graph.points.knn import DEFAULT_NEIGHBOR_COUNTS, build_knn_adjacency, check_knn_settings
from gssl_graph.points.recipes import compute_local_weights
from gssl_graph.points.search import NeighborSearch, PrecomputedSearch
from gssl_graph.problem.classes import get_missing_tokens, to_missing_token
from gssl_graph.problem.decision import argmax_with_tolerance
from gssl_graph.utils.values import is_missing

__all__ = ["GraphClassifier"]

# With fewer labels per class, a regression on the coordinates mostly fits noise.
_MIN_LABELS_PER_CLASS_FOR_FEATURES = 4
_DISTANCES = "precomputed_distances"
_WEIGHTS = "precomputed_weights"


class GraphClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Semi-supervised classification on a graph of nearest neighbors.

    Mark the unlabeled rows of `y` with -1, None or NaN.

    Parameters
    ----------
    n_neighbors, recipe
        `knn_graph`'s `k` and `recipe`.
    metric
        `"euclidean"` or `"cosine"`; or `"precomputed_distances"` or `"precomputed_weights"`: `fit`
        then takes a square matrix of those, and `predict` a row per new point, with a column per
        fitted point.
    missing
        The value of an unlabeled row, in place of -1. `""` declares that -1 is a class.
    method, tol
        As for `classify`.
    use_features
        Whether auto uses the coordinates as features, in addition to the graph.

    Attributes
    ----------
    classes_
        The classes, sorted.
    label_distributions_, transduction_
        Each fitted point's probabilities, and its most probable class. A point that reaches no
        label takes those of the nearest point that does; in a precomputed graph, the class
        frequencies.
    result_
        The `Result` of the underlying `classify` call.

    Examples
    --------
    >>> GraphClassifier().fit([[0], [1], [9], [10]], ["a", -1, -1, "b"]).transduction_.tolist()
    ['a', 'a', 'b', 'b']
    """

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        metric: str = "euclidean",
        recipe: str = "local",
        method: str | Method = DEFAULT_METHOD,
        use_features: bool = True,
        missing: object = None,
        tol: float = 1e-6,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.recipe = recipe
        self.method = method
        self.use_features = use_features
        self.missing = missing
        self.tol = tol

    def fit(self, X: Any, y: Any) -> Self:
        """Label every row of `X`, from the rows that have a class in `y`."""
        if y is None:
            raise InputError("GraphClassifier requires y to be passed, but the target y is None.")
        check_knn_settings(self.n_neighbors, self.recipe)
        method = self.method if isinstance(self.method, Method) else make_method(self.method)
        X = self._validate_input(X, reset=True)
        check_consistent_length(X, y)
        y = _to_vector(y)
        distinct_values = {value for value in y.tolist() if not is_missing(value)}
        if self.missing is None and distinct_values == {-1, 1}:
            raise InputError(
                "y holds only -1 and 1, which could be two classes, or one class and unlabeled "
                "rows. Pass missing='' if -1 is a class, or missing=-1 if it marks unlabeled rows."
            )
        labeled_rows, classes = _find_labeled_rows(y, self.missing)
        assert_all_finite(classes, input_name="y")
        check_classification_targets(classes)
        self.classes_, class_indices = np.unique(classes, return_inverse=True)
        self._frequencies = np.bincount(class_indices) / len(class_indices)

        features = None
        self._search: NeighborSearch | PrecomputedSearch | None
        if self.metric == _WEIGHTS:
            self._search = None
            graph = Graph.from_matrix(sparse.csr_array(X))
        else:
            self._search = (
                PrecomputedSearch(X)
                if self.metric == _DISTANCES
                else NeighborSearch(X, self.metric)
            )
            edges = build_knn_adjacency(self._search, self.n_neighbors, self.recipe, labeled_rows)
            graph = Graph(range(X.shape[0]), *edges.coords, edge_columns={"weight": edges.data})
            if (
                self.use_features
                and isinstance(method, Auto)
                and self.metric != _DISTANCES
                and len(labeled_rows) >= _MIN_LABELS_PER_CLASS_FOR_FEATURES * len(self.classes_)
                and abs(X).max() > 0
            ):
                features = X
        labels = dict(
            zip(labeled_rows.tolist(), self.classes_[class_indices].tolist(), strict=True)
        )
        self.result_ = classify(
            graph, labels, method=method, features=features, missing="", tol=self.tol
        )

        self.label_distributions_ = self._fill_unreached(X, self.result_.probabilities)
        self.transduction_ = self.classes_[
            argmax_with_tolerance(self.label_distributions_, self.result_.info.proven_error)
        ]
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The weighted mean of the probabilities of each row's fitted neighbors."""
        check_is_fitted(self)
        X = self._validate_input(X, reset=False)
        if self._search is None:
            sums = X @ self.label_distributions_
            sums[~sums.any(axis=1)] = self._frequencies
        else:
            neighbor_count = self.n_neighbors or DEFAULT_NEIGHBOR_COUNTS[self.recipe]
            neighbors, distances = self._search.find_neighbors(neighbor_count, X)
            # A row at distance 0 from fitted points gets the probabilities of those points.
            weights = np.where(
                distances[:, :1] > 0, compute_local_weights(distances), distances == 0
            )
            columns = zip(weights.T, neighbors.T, strict=True)
            sums = sum(
                weight[:, None] * self.label_distributions_[neighbor]
                for weight, neighbor in columns
            )
        return np.asarray(sums / sums.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class of each row."""
        class_indices = argmax_with_tolerance(self.predict_proba(X), self.result_.info.proven_error)
        return np.asarray(self.classes_[class_indices])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a class."""
        check_is_fitted(self)
        check_consistent_length(X, y, sample_weight)
        labeled_rows, classes = _find_labeled_rows(_to_vector(y), self.missing)
        weights = None if sample_weight is None else np.asarray(sample_weight)[labeled_rows]
        return float(accuracy_score(classes, self.predict(X)[labeled_rows], sample_weight=weights))

    def _fill_unreached(self, X: Any, probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
        """A copy of `probabilities` with no NaN rows; see `label_distributions_`."""
        probabilities = probabilities.copy()
        is_unreached = np.isnan(probabilities[:, 0])
        if not is_unreached.any():
            return probabilities
        if self.metric == _DISTANCES and not sparse.issparse(X):
            nearest_rows = X[is_unreached][:, ~is_unreached].argmin(axis=1)
        elif isinstance(self._search, NeighborSearch):
            neighbors, _ = NeighborSearch(X[~is_unreached], self.metric).find_neighbors(
                1, X[is_unreached]
            )
            nearest_rows = neighbors[:, 0]
        else:
            probabilities[is_unreached] = self._frequencies
            return probabilities
        probabilities[is_unreached] = probabilities[~is_unreached][nearest_rows]
        return probabilities

    def _validate_input(self, X: Any, reset: bool) -> Any:
        if self.metric == "precomputed":
            raise InputError(
                f"metric='precomputed' could mean distances or edge weights. Pass {_DISTANCES!r} "
                f"or {_WEIGHTS!r}."
            )
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float64)
        if self.metric in (_DISTANCES, _WEIGHTS):
            check_non_negative(X, "GraphClassifier")
            if reset and X.shape[0] != X.shape[1]:
                raise InputError(f"X must be square with metric={self.metric!r}; got {X.shape}.")
        return sparse.csr_array(X) if sparse.issparse(X) else X

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric in (
            _DISTANCES,
            _WEIGHTS,
        )
        return tags


def _to_vector(y: Any) -> NDArray[Any]:
    # dtype=object, since NumPy would convert -1 to a string in a list that has strings.
    array = np.asarray(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    return np.asarray(column_or_1d(array, dtype=array.dtype, warn=True))


def _find_labeled_rows(y: NDArray[Any], missing: object) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """The rows that have a class, and their classes."""
    # scikit-learn's splitters convert -1 to "-1" in a list with strings, so that is missing too.
    missing_tokens = get_missing_tokens(-1 if missing is None else missing)
    rows = np.flatnonzero(
        [
            not (is_missing(value) or to_missing_token(value) in missing_tokens)
            for value in y.tolist()
        ]
    )
    if not len(rows):
        raise InputError("y has no labeled row; expected at least one class other than -1.")
    classes = y[rows].tolist()
    if len({isinstance(value, str) for value in classes}) > 1:
        raise InputError("y mixes text and numbers as classes; expected a single type.")
    return rows, np.array(classes, dtype=None if y.dtype == object else y.dtype)
