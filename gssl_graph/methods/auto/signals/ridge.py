"""Ridge regression from a feature matrix to the labels, calibrated to give log-ratios."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.methods.arrays import Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.newton import minimize_by_newton
from gssl_graph.methods.auto.softmax import compute_log_loss, to_probabilities
from gssl_graph.problem.splitters import Folds
lazy from gssl_graph.methods.auto.kernels import run_coordinate_descent
lazy from gssl_graph.solver.compiled.kernel import get_csr_arrays

_MAX_DENSIFIED_COLUMNS = 64
_SCALE_PRIOR_PRECISION = 4  # Keeps the scale finite if the classes are separable.


@dataclass(frozen=True)
class Ridge:
    penalty: float = 1.0
    """In units of the mean squared row norm."""
    scale: float = 0.0
    """The factor from a fitted value to a log-ratio."""
    gain: float = 0.0
    """The log-likelihood gain over the class prior on held-out rows, in nats."""
    is_iterative: bool = False
    """Whether it minimizes the squared hinge loss by coordinate descent, for many sparse rows."""

    @classmethod
    def from_cross_validation(
        cls, matrix: Any, y_true: Array, prior_scores: Array, multi_label: bool
    ) -> Self:
        """`matrix` has its rows in random order."""
        matrix = _densify_if_narrow(matrix, hp.SAMPLE_SIZE)
        is_iterative = sparse.issparse(matrix) and len(y_true) > hp.MAX_EXACT_RIDGE_ROWS
        if is_iterative:
            predictions, y_true = _predict_one_fold(matrix, y_true)
        else:
            y_true = y_true[: hp.SAMPLE_SIZE]
            predictions = _predict_leave_one_out(matrix, y_true)
        if not predictions:
            return cls()
        target = y_true - y_true.mean(axis=0)
        penalty = max(
            predictions, key=lambda key: _compute_explained_variance(predictions[key], target)
        )
        scale, gain = _calibrate_scale(predictions[penalty], y_true, prior_scores, multi_label)
        return cls(penalty, scale, gain, is_iterative)

    def fit_coefficients(self, matrix: Any, y_true: Array) -> tuple[Array, Array]:
        """The coefficients and the intercepts, multiplied by `scale`."""
        if self.is_iterative and len(y_true):
            coefficients = _fit_iteratively(sparse.csr_array(matrix), y_true, self.penalty)
            coefficients *= self.scale
            return coefficients[:-1], coefficients[-1]
        matrix = _densify_if_narrow(matrix, hp.MAX_TRAINING_ROWS)
        y_true = y_true[: matrix.shape[0]]
        if not self.scale or not len(y_true):
            return np.zeros((matrix.shape[1], y_true.shape[1]), np.float32), np.zeros(
                y_true.shape[1]
            )
        target, means = y_true - y_true.mean(axis=0), np.asarray(matrix.mean(axis=0))
        gram = _compute_gram_matrix(matrix)
        gram[np.diag_indices_from(gram)] += self.penalty * (np.trace(gram) / len(y_true) or 1)
        if _prefers_dual(matrix):
            coefficients = matrix.T @ np.linalg.solve(gram, target)
        else:
            coefficients = np.linalg.solve(gram, (matrix - means).T @ target)
        coefficients = (coefficients * self.scale).astype(np.float32)
        return coefficients, -means @ coefficients


def _densify_if_narrow(matrix: Any, max_dense_rows: int) -> Any:
    """A wide sparse `matrix` as it is; any other as a dense array of its first rows."""
    if not sparse.issparse(matrix):
        return matrix[:max_dense_rows]
    return (
        matrix[:max_dense_rows].toarray() if matrix.shape[1] <= _MAX_DENSIFIED_COLUMNS else matrix
    )


def _fit_iteratively(matrix: Any, y_true: Array, penalty: float) -> Array:
    """The coefficients, with the intercepts as their last row."""
    coefficients = np.zeros((matrix.shape[1] + 1, y_true.shape[1]), np.float32)
    penalty *= float(matrix.data @ matrix.data) / len(y_true) or 1
    target = (y_true - y_true.mean(axis=0)).astype(np.float32, copy=False)
    run_coordinate_descent(
        *get_csr_arrays(matrix), target, penalty, hp.DESCENT_EPOCHS, coefficients
    )
    return coefficients


def _predict_one_fold(matrix: Any, y_true: Array) -> tuple[dict[float, Array], Array]:
    """The predictions for one held-out fold under each penalty, and that fold's labels."""
    row_count = min(len(y_true), hp.MAX_TRAINING_ROWS)
    is_held_out = next(iter(Folds.from_shuffled_rows(row_count, hp.INNER_FOLD_COUNT)))
    train, validation = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)[: hp.SAMPLE_SIZE]
    train_matrix, validation_matrix, predictions = matrix[train], matrix[validation], {}
    for penalty in hp.ITERATIVE_RIDGE_PENALTIES:
        coefficients = _fit_iteratively(train_matrix, y_true[train], penalty)
        predictions[penalty] = validation_matrix @ coefficients[:-1] + coefficients[-1]
    return predictions, y_true[validation]


def _prefers_dual(matrix: Any) -> bool:
    return bool(sparse.issparse(matrix) or len(matrix) < matrix.shape[1])


def _compute_gram_matrix(matrix: Any) -> NDArray[np.float64]:
    """The Gram matrix of the centered rows in the dual form, and otherwise of the columns."""
    if not sparse.issparse(matrix):
        centered = matrix - matrix.mean(axis=0)
        return np.asarray(
            centered @ centered.T if _prefers_dual(matrix) else centered.T @ centered, float
        )
    gram: NDArray[np.float64] = (matrix @ matrix.T).toarray().astype(float)
    means = gram.mean(axis=0)
    return np.asarray(gram - means - means[:, None] + means.mean())


def _predict_leave_one_out(matrix: Any, y_true: Array) -> dict[float, Array]:
    """The leave-one-out predictions under each penalty; none if the rows are few or all equal."""
    if (row_count := len(y_true)) < 3:
        return {}
    gram, target = _compute_gram_matrix(matrix), y_true - y_true.mean(axis=0)
    if (mean_squared_norm := np.trace(gram) / row_count) <= 1e-10:
        return {}
    eigenvalues, vectors = np.linalg.eigh(gram)
    is_nonzero = eigenvalues > 1e-6 * mean_squared_norm
    eigenvalues, vectors = eigenvalues[is_nonzero], vectors[:, is_nonzero]
    if not _prefers_dual(matrix):  # From right to left singular vectors.
        vectors = (matrix - matrix.mean(axis=0)) @ vectors / np.sqrt(eigenvalues)
    projections, squared_vectors, predictions = vectors.T @ target, vectors**2, {}
    for penalty in hp.RIDGE_PENALTIES:
        shrinkage = eigenvalues / (eigenvalues + penalty * mean_squared_norm)
        leverages = (squared_vectors @ shrinkage)[:, None] + 1 / row_count
        fitted = vectors @ (projections * shrinkage[:, None])
        # The last term undoes the shift in the mean, which the class prior signal models.
        predictions[penalty] = (fitted - leverages * target) / (1 - leverages) + target / (
            row_count - 1
        )
    return predictions


def _compute_explained_variance(predictions: Array, target: Array) -> float:
    """The sum of squares of `target` that the best positive multiple of `predictions` explains."""
    covariance = max(float((predictions * target).sum()), 0)
    return covariance**2 / (float((predictions**2).sum()) + 1e-12)


def _calibrate_scale(
    predictions: Array, y_true: Array, prior_scores: Array, multi_label: bool
) -> tuple[float, float]:
    """Temperature scaling: the factor with the least log loss, and its log-likelihood gain."""
    deviation = float(predictions.std())
    deviation = deviation if deviation > 1e-9 else 1.0  # Less is rounding error.
    values = predictions / deviation

    def compute_cost(scale: Array) -> float:
        loss = compute_log_loss(prior_scores + scale * values, y_true, multi_label)
        return loss + _SCALE_PRIOR_PRECISION * float(scale[0]) ** 2 / 2

    def compute_derivatives(scale: Array) -> tuple[Array, Array]:
        probabilities = to_probabilities(prior_scores + scale * values, multi_label)
        means = probabilities * values if multi_label else (probabilities * values).sum(axis=1)
        gradient = ((probabilities - y_true) * values).sum()
        curvature = (probabilities * values**2).sum() - (means**2).sum()
        prior_gradient = _SCALE_PRIOR_PRECISION * scale
        return gradient + prior_gradient, np.array([[curvature + _SCALE_PRIOR_PRECISION]])

    (scale,), cost, _ = minimize_by_newton(compute_cost, compute_derivatives, np.zeros(1))
    return (float(scale) / deviation, compute_cost(np.zeros(1)) - cost) if scale > 0 else (0.0, 0.0)
