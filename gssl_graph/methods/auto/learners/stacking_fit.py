"""Fits the stacking model by empirical Bayes.

The weights have a mixture of Gaussians as their prior, and the marginal likelihood weighs its
components. So few labels move the weights little, and many labels can override the prior.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
lazy from scipy import optimize

from gssl_graph.methods.arrays import Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.learners.stacking import StackingModel
from gssl_graph.methods.auto.newton import minimize_by_newton
from gssl_graph.methods.auto.out_of_fold import OutOfFoldSet
from gssl_graph.methods.auto.signal_protocol import CLASS_PRIOR_SOURCE, LABEL_SOURCE, Term
from gssl_graph.methods.auto.softmax import compute_log_loss, softmax, to_probabilities
from gssl_graph.utils.progress import poll_progress

Vector = NDArray[np.float64]


class _LaplaceFit(NamedTuple):
    """The posterior of the weights under one component of the prior."""

    log_evidence: float
    weights: Vector
    prior_mean: Vector
    prior_precision: Array
    posterior_precision: Array


def fit_stacking_model(
    rows: OutOfFoldSet, terms: Sequence[Term], prior: StackingModel
) -> StackingModel:
    sample_count = len(rows)
    # Rows beyond these improve the trees, but no longer the few weights here.
    row_count = hp.MAX_OUT_OF_FOLD_ENTRIES // (3 * rows.y_true.shape[1])
    rows = rows.select_rows(slice(max(row_count, hp.SAMPLE_SIZE // 2)))
    objective = _Objective(rows, terms, prior)
    fits = [objective.fit_weights(component) for component in hp.PRIOR_COMPONENTS]
    responsibilities = softmax(np.array([fit.log_evidence for fit in fits]))
    weights = responsibilities @ np.array([fit.weights for fit in fits])

    # Inputs that may get a coefficient per class. An integer key is a term index.
    inputs: dict[int | str, Array] = {}
    if not rows.has_sampled_classes:
        inputs = {"constant": np.ones((len(rows), 1)), "degree": rows.scaled_degrees[:, None]}
    # With fewer rows than entries, a compatibility matrix fits the class imbalance between folds.
    if not rows.has_sampled_classes and len(rows) >= rows.y_true.shape[1] ** 2:
        relational = (index for index, term in enumerate(terms) if term.is_relational)
        inputs |= {index: rows.log_ratios[:, :, index] for index in relational}
    scales = {key: objective.select_class_scale(weights, matrix) for key, matrix in inputs.items()}
    scaled_inputs = {key: inputs[key] * scale for key, scale in scales.items() if scale}
    coefficients: dict[int | str, Array] = {}
    if scaled_inputs:
        best_fit, matrices = fits[responsibilities.argmax()], list(scaled_inputs.values())
        weights, stacked = objective.fit_class_coefficients(best_fit, np.hstack(matrices))
        blocks = np.split(stacked, np.cumsum([matrix.shape[1] for matrix in matrices])[:-1])
        coefficients = {
            key: block * scales[key] for key, block in zip(scaled_inputs, blocks, strict=True)
        }
    zeros = np.zeros_like(prior.intercepts[:1])
    return replace(
        prior,
        weights=weights.reshape(-1, 2),
        intercepts=np.vstack([coefficients.get(key, zeros) for key in ("constant", "degree")]),
        compatibility_matrices={
            key: matrix for key, matrix in coefficients.items() if isinstance(key, int)
        },
        sample_count=sample_count,
    )


class _Objective:
    """The log loss of the flattened `StackingModel.weights` on out-of-fold rows."""

    def __init__(self, rows: OutOfFoldSet, terms: Sequence[Term], prior: StackingModel) -> None:
        self._multi_label, self._y_true = prior.multi_label, rows.y_true
        self._design = rows.build_design_matrix()
        self._flat_design = self._design.reshape(-1, self._design.shape[2])
        self._sampling_offsets = rows.sampling_offsets
        self._term_scales = np.outer([term.prior.scale for term in terms], (1, 0.5)).ravel()
        sources = [term.source for term in terms]
        # The weights that apply if edges carry no information: a shrunk class prior, and features.
        uses_labels = np.repeat(np.isin(sources, (CLASS_PRIOR_SOURCE, LABEL_SOURCE)), 2)
        self._feature_direction = np.where(uses_labels, 0, prior.weights.ravel())
        self._baseline_weights = self._feature_direction.copy()
        pseudo_count = (
            0 if prior.multi_label else hp.CLASS_PRIOR_PSEUDO_COUNT * rows.y_true.shape[1]
        )
        self._baseline_weights[2 * sources.index(CLASS_PRIOR_SOURCE)] = len(rows) / (
            len(rows) + pseudo_count
        )
        self._homophily_direction = prior.weights.ravel() - self._baseline_weights

    def _compute_scores(self, weights: Vector) -> Array:
        scores: Array = (self._flat_design @ weights).reshape(self._y_true.shape)
        return np.asarray(scores + self._sampling_offsets)

    def _compute_derivatives(self, weights: Vector) -> tuple[Vector, Array]:
        """The gradient and the Hessian."""
        probabilities = to_probabilities(self._compute_scores(weights), self._multi_label)
        gradient = (probabilities - self._y_true).ravel() @ self._flat_design
        variances = probabilities * (1 - probabilities) if self._multi_label else probabilities
        hessian = (self._flat_design * variances.reshape(-1, 1)).T @ self._flat_design
        if not self._multi_label:
            row_means = (probabilities[:, None, :] @ self._design)[:, 0]
            hessian -= row_means.T @ row_means
        return gradient, hessian

    def fit_weights(self, component: hp.PriorComponent) -> _LaplaceFit:
        """The maximum a posteriori weights, and Laplace's approximation of the evidence."""
        direction = self._homophily_direction
        mean = self._baseline_weights + component.homophily * direction
        covariance = component.homophily_scale**2 * np.outer(direction, direction)
        feature_deviation = hp.FEATURE_WEIGHT_SCALE * self._feature_direction
        covariance += np.outer(feature_deviation, feature_deviation)
        covariance += np.diag(component.weight_scale**2 + self._term_scales**2)
        precision: Array = linalg.inv(covariance)

        def compute_cost(weights: Vector) -> float:
            loss = compute_log_loss(self._compute_scores(weights), self._y_true, self._multi_label)
            return loss + float((weights - mean) @ precision @ (weights - mean)) / 2

        def compute_derivatives(weights: Vector) -> tuple[Vector, Array]:
            gradient, hessian = self._compute_derivatives(weights)
            return gradient + precision @ (weights - mean), hessian + precision

        weights, cost, hessian = minimize_by_newton(compute_cost, compute_derivatives, mean)
        log_volume_ratio = (np.linalg.slogdet(precision)[1] - np.linalg.slogdet(hessian)[1]) / 2
        log_evidence = np.log(component.probability) + log_volume_ratio - cost
        return _LaplaceFit(log_evidence, weights, mean, precision, hessian)

    def select_class_scale(self, weights: Vector, inputs: Array) -> float:
        """The prior scale for a coefficient per input and class; 0 if the evidence is too weak.

        The evidence comes from one Newton step per coefficient, along the inputs' principal axes.
        """
        inputs = inputs @ np.linalg.eigh(inputs.T @ inputs)[1]
        probabilities = to_probabilities(self._compute_scores(weights), self._multi_label)
        gradients = inputs.T @ (probabilities - self._y_true)
        curvatures = (inputs**2).T @ (probabilities * (1 - probabilities))
        gains = [
            (gradients**2 / (curvatures + scale**-2) - np.log1p(curvatures * scale**2)).sum() / 2
            for scale in hp.CLASS_COEFFICIENT_SCALES
        ]
        best = int(np.argmax(gains))
        return (
            float(hp.CLASS_COEFFICIENT_SCALES[best])
            if gains[best] > hp.MIN_LOG_LIKELIHOOD_GAIN
            else 0.0
        )

    def fit_class_coefficients(self, fit: _LaplaceFit, inputs: Array) -> tuple[Vector, Array]:
        """Refit the weights jointly with a standard normal coefficient per input and class."""
        weight_count, class_count = len(fit.weights), self._y_true.shape[1]
        # Preconditioning both blocks by their curvature lets L-BFGS converge in a few dozen steps.
        cholesky_factor = np.linalg.cholesky(fit.posterior_precision)
        weight_basis = linalg.solve_triangular(cholesky_factor.T, np.eye(weight_count))
        eigenvalues, eigenvectors = np.linalg.eigh(inputs.T @ inputs)
        input_basis = eigenvectors / np.sqrt(1 + np.maximum(eigenvalues, 0) / (2 * class_count))

        def unpack_point(point: Vector) -> tuple[Vector, Array]:
            coefficients = input_basis @ point[weight_count:].reshape(-1, class_count)
            return fit.weights + weight_basis @ point[:weight_count], coefficients

        def compute_cost_and_gradient(point: Vector) -> tuple[float, Vector]:
            poll_progress()
            weights, coefficients = unpack_point(point)
            scores = self._compute_scores(weights) + inputs @ coefficients
            residuals = to_probabilities(scores, self._multi_label) - self._y_true
            prior_gradient = fit.prior_precision @ (weights - fit.prior_mean)
            penalty = ((weights - fit.prior_mean) @ prior_gradient + (coefficients**2).sum()) / 2
            weight_gradient = (
                residuals.ravel() @ self._flat_design + prior_gradient
            ) @ weight_basis
            coefficient_gradient = input_basis.T @ (inputs.T @ residuals + coefficients)
            cost = compute_log_loss(scores, self._y_true, self._multi_label) + float(penalty)
            return cost, np.append(weight_gradient, coefficient_gradient)

        start = np.zeros(weight_count + len(input_basis) * class_count)
        options = {"maxiter": 40, "ftol": 1e-6}
        solution = optimize.minimize(
            compute_cost_and_gradient, start, jac=True, method="L-BFGS-B", options=options
        )
        return unpack_point(solution.x)
