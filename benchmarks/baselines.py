"""Rendezvous with other libraries. Each solver maps a `Task` and a tolerance to a row per node.

The baselines' times exclude the search for unreached nodes, although they depend on it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import graphlearning
import numpy as np
import pyamg
from scipy import sparse
from scipy.sparse import linalg
from sknetwork.classification import DiffusionClassifier


@dataclass(frozen=True)
class Task:
    matrix: sparse.csr_array
    directed: bool
    labeled_nodes: np.ndarray
    classes: np.ndarray
    """The class index of each of `labeled_nodes`."""
    unlabeled_nodes: np.ndarray
    """The unlabeled nodes from which a labeled node is reachable."""

    def encode_one_hot(self) -> np.ndarray:
        return np.eye(self.classes.max() + 1)[self.classes]


def _solve_harmonic_system(task: Task, solve_system: Callable) -> np.ndarray:
    rows = task.matrix[task.unlabeled_nodes]
    system = (sparse.diags_array(rows.sum(axis=1)) - rows[:, task.unlabeled_nodes]).tocsr()
    scores = np.zeros((task.matrix.shape[0], task.classes.max() + 1))
    scores[task.labeled_nodes] = task.encode_one_hot()
    scores[task.unlabeled_nodes] = solve_system(
        system, rows[:, task.labeled_nodes] @ scores[task.labeled_nodes]
    )
    with np.errstate(all="ignore"):
        return scores / scores.sum(axis=1, keepdims=True) if task.directed else scores


def _create_jacobi_solver(method: Callable) -> Callable[[Task, float], np.ndarray]:
    def solve_task(task: Task, tolerance: float) -> np.ndarray:
        def solve_system(system, right_hand_sides):
            inverse = 1 / system.diagonal()
            preconditioner = linalg.LinearOperator(system.shape, lambda r: r * inverse, dtype=float)
            # BiCGSTAB breaks down if the initial residual is sparse.
            initial_guess = (
                np.random.default_rng(0).random(len(inverse)) * 1e-3 if task.directed else None
            )
            columns = (
                method(system, b, initial_guess, rtol=tolerance, M=preconditioner)[0]
                for b in right_hand_sides.T
            )
            return np.column_stack(list(columns))

        return _solve_harmonic_system(task, solve_system)

    return solve_task


def _solve_with_splu(task: Task, _: float) -> np.ndarray:
    def solve_system(system, right_hand_sides):
        options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        return linalg.splu(system.tocsc(), "MMD_AT_PLUS_A", **options).solve(right_hand_sides)

    return _solve_harmonic_system(task, solve_system)


def _solve_with_pyamg(task: Task, tolerance: float) -> np.ndarray:
    def solve_system(system, right_hand_sides):
        symmetry, krylov = ("nonsymmetric", "bicgstab") if task.directed else ("symmetric", "cg")
        multigrid = pyamg.smoothed_aggregation_solver(system, symmetry=symmetry)
        columns = (
            multigrid.solve(b, tol=tolerance, accel=krylov, maxiter=1000)
            for b in right_hand_sides.T
        )
        return np.column_stack(list(columns))

    return _solve_harmonic_system(task, solve_system)


def _solve_with_graphlearning(task: Task, tolerance: float) -> np.ndarray:
    model = graphlearning.ssl.laplace(sparse.csr_matrix(task.matrix), tol=tolerance)
    return model.fit(task.labeled_nodes, task.classes)


def _predict_with_sknetwork(task: Task, _: float) -> np.ndarray:
    labels = np.full(task.matrix.shape[0], -1)
    labels[task.labeled_nodes] = task.classes
    predictions = DiffusionClassifier().fit_predict(sparse.csr_matrix(task.matrix), labels)
    return np.eye(task.classes.max() + 1, dtype=bool)[predictions]


EXACT_SOLVERS = {
    "SciPy cg": _create_jacobi_solver(linalg.cg),
    "SciPy bicgstab": _create_jacobi_solver(linalg.bicgstab),
    "SciPy splu": _solve_with_splu,
    "PyAMG": _solve_with_pyamg,
    "GraphLearning": _solve_with_graphlearning,
}
APPROXIMATE_SOLVERS = {"scikit-network": _predict_with_sknetwork}
SYMMETRIC_ONLY = {"SciPy cg", "GraphLearning"}
