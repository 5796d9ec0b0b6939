"""`select_solver` returns the expected solvers, and `Walk` falls back in that order."""

import numpy as np
import pytest
from scipy import sparse

from gssl_graph.solver import TransitionMatrix, Walk
from gssl_graph.solver.base.refinement import InnerSolver
from gssl_graph.solver.compiled.multifrontal import MultifrontalSolver
from gssl_graph.solver.selection import Stage

LABELS = sparse.eye_array(2, format="csr")
TOL = 1e-6


def build_path(node_count):
    return sparse.eye_array(node_count, k=1, format="csr")


def build_grid(side):
    path = build_path(side)
    return sparse.csr_array(sparse.kronsum(path + path.T, path + path.T))


def build_expander(node_count):
    targets = np.random.default_rng(0).integers(node_count, size=6 * node_count)
    endpoints = np.arange(node_count).repeat(6), targets
    return sparse.csr_array((np.ones(len(targets)), endpoints), (node_count, node_count))


def create_walk(matrix, direction="both", damping=0.0, tol=TOL):
    absorbing = np.array([0, matrix.shape[0] - 1])
    return Walk(TransitionMatrix.from_matrix(matrix, direction), absorbing, damping, tol)


@pytest.mark.parametrize(
    ("matrix", "inner_solvers", "solver_name"),
    [
        (build_path(100), (InnerSolver.SPARSE_LU,), "scipy: LU"),
        (build_expander(3000), (InnerSolver.KRYLOV, InnerSolver.SPARSE_LU), "scipy: iteration"),
    ],
)
def test_small_graph_selects_scipy_solver_by_fill_in(matrix, inner_solvers, solver_name):
    walk = create_walk(matrix)
    assert walk.plan.stages == (Stage.REFINEMENT, Stage.EXACT_ELIMINATION)
    assert walk.plan.inner_solvers == inner_solvers
    assert walk.solve_absorption(LABELS, TOL).solver == solver_name


@pytest.mark.parametrize(
    ("matrix", "stages", "solver_name"),
    [
        (build_path(20_000), (Stage.BANDED_ELIMINATION,), "numba: banded elimination"),
        (build_grid(150), (Stage.NESTED_DISSECTION, Stage.REFINEMENT), "numba: nested dissection"),
    ],
)
def test_large_graph_with_small_separators_selects_direct_solver(matrix, stages, solver_name):
    walk = create_walk(matrix)
    assert walk.plan.stages == stages
    assert walk.solve_absorption(LABELS, TOL).solver == solver_name


@pytest.mark.parametrize(
    ("direction", "damping", "first_solver", "fallback_stages"),
    [
        ("both", 0.0, InnerSolver.KRYLOV, (Stage.TRAP_REMOVAL, Stage.EXACT_ELIMINATION)),
        ("both", 0.1, InnerSolver.KRYLOV, (Stage.EXACT_ELIMINATION,)),
        ("out", 0.0, InnerSolver.GAUSS_SEIDEL_KRYLOV, (Stage.EXACT_ELIMINATION,)),
    ],
)
def test_large_expander_selects_krylov_before_multigrid(
    direction, damping, first_solver, fallback_stages
):
    plan = create_walk(build_expander(12_000), direction, damping).plan
    assert plan.stages == (Stage.REFINEMENT, *fallback_stages)
    assert plan.inner_solvers == (first_solver, InnerSolver.MULTIGRID_KRYLOV)


def test_long_narrow_core_selects_exact_elimination_first():
    """`tol` is below the rounding error of both the direct solvers and the reduction."""
    plan = create_walk(build_path(20_000), tol=1e-14).plan
    assert plan.stages == (Stage.EXACT_ELIMINATION, Stage.REFINEMENT, Stage.TRAP_REMOVAL)


def test_failed_dissection_falls_back_to_multigrid(monkeypatch):
    monkeypatch.setattr(MultifrontalSolver, "solve_in_place", lambda *_: None)
    walk = create_walk(build_grid(150))
    assert walk.solve_absorption(LABELS, TOL).solver.endswith("multigrid")
    assert walk.plan.stages[0] is Stage.REFINEMENT
    assert walk.plan.inner_solvers == (InnerSolver.MULTIGRID_KRYLOV,)
