"""Iterative refinement either reduces the residual or raises `StagnationError` early."""

from types import SimpleNamespace

import numpy as np
import pytest

from gssl_graph.solver.base.refinement import Estimate, Residual, StagnationError, refine_estimate
from gssl_graph.solver.compiled.operator import Float32Operator

MAX_ABS = np.array([1e-8, 1e-17, 1e-9, 0])
RESIDUAL = Residual(np.empty((0, 4)), MAX_ABS, np.array([1e-4, 1e-6, 1e-15, 0]), 400.0)


def test_small_column_is_not_deferred_by_converged_column():
    tolerances = Float32Operator()._compute_tolerances(RESIDUAL, np.array([1, 0.01, 1, 1]))
    assert tolerances[1] == pytest.approx(1e-19, rel=1e-6, abs=0)


def test_stagnation_is_detected_despite_zero_column():
    passes = []
    operator = SimpleNamespace(
        compute_residual=lambda _: RESIDUAL, apply_correction=lambda *_: passes.append(1)
    )
    with pytest.raises(StagnationError):
        refine_estimate(operator, Estimate(np.zeros((1, 4)), False, np.zeros(1, int)), 1e-6, 1000)
    assert len(passes) < 10
