"""The reported bound is never below the true error."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import sparse

import gssl_graph as gssl
from exact import compute_exact_probabilities
from gssl_graph.solver import ExtendedFloat, elimination, scipy_operator, selection, walk
from gssl_graph.solver.compiled import multifrontal, multigrid

WEIGHTS = {
    "even": lambda rng, count: rng.uniform(0.5, 2, count),
    "wide": lambda rng, count: 10 ** rng.uniform(-8, 8, count),
    "extreme": lambda rng, count: 10 ** rng.uniform(-300, 300, count),
    "tied": lambda rng, count: np.where(rng.random(count) < 0.4, 1e-150, 1.0),
    "tiny": lambda rng, count: 1e-310 * rng.integers(1, 5, count),
    "huge": lambda rng, count: 1.7e308 * rng.uniform(0.1, 1, count),
}


def generate_ill_conditioned_case(seed, weights):
    rng = np.random.default_rng([seed, len(weights)])
    node_count = rng.integers(6, 26)
    edge_count = int(node_count * rng.choice([0.9, 1.3, 2.5, 5]))
    adjacency = np.zeros((node_count, node_count))
    adjacency[tuple(rng.integers(node_count, size=(2, edge_count)))] = WEIGHTS[weights](
        rng, edge_count
    )
    class_count = int(rng.integers(1, 5))
    nodes = rng.choice(node_count, class_count + rng.integers(2), replace=False)
    labels = {int(node): index % class_count for index, node in enumerate(nodes)}
    direction = str(rng.choice(["both", "both", "out", "in"]))
    return adjacency, labels, class_count, direction, float(rng.choice([0, 0, 0.1, 0.001, 0.9]))


@cache
def compute_cached_reference(weights, label_items, class_count, direction, alpha):
    """Every engine solves the same cases, so each exact solution is computed once."""
    adjacency = np.array(weights)
    return compute_exact_probabilities(adjacency, dict(label_items), class_count, direction, alpha)


def assert_within_bound(adjacency, labels, class_count, direction, alpha, tol):
    method = gssl.PGP(alpha) if alpha else "rendezvous"
    matrix = sparse.csr_array(adjacency)
    result = gssl.classify(matrix, labels, method=method, direction=direction, tol=tol)
    weights = tuple(map(tuple, adjacency.tolist()))
    expected = compute_cached_reference(
        weights, tuple(labels.items()), class_count, direction, alpha
    )
    assert result.info.error_bound <= tol
    np.testing.assert_allclose(result.probabilities, expected, rtol=0, atol=result.info.error_bound)
    return result


@pytest.mark.parametrize("weights", WEIGHTS)
def test_bound_holds_on_ill_conditioned_graphs(engine, weights):
    for seed in range(25):
        assert_within_bound(
            *generate_ill_conditioned_case(seed, weights), tol=[1e-2, 1e-6, 1e-10][seed % 3]
        )


@pytest.mark.parametrize("weights", ["even", "wide", "tied"])
@pytest.mark.parametrize("solver_name", ["scipy: iteration", "multigrid"])
def test_bound_holds_for_krylov_and_multigrid(monkeypatch, use_engine, weights, solver_name):
    if solver_name == "multigrid":
        use_engine("iteration")
        monkeypatch.setattr(selection, "_MAX_KRYLOV_DEPTH", -1)
        monkeypatch.setattr(multigrid, "_MAX_DENSE_NODES", 2)
    else:
        monkeypatch.setattr(scipy_operator.FreeRows, "dense_block_size", 500)
    cases = (generate_ill_conditioned_case(seed, weights) for seed in range(100, 125))
    solvers = [assert_within_bound(*case, tol=1e-4).info.solver for case in cases]
    assert any(solver_name in solver for solver in solvers)


@pytest.mark.parametrize("weights", ["wide", "extreme", "tied"])
def test_bound_holds_for_dense_elimination(monkeypatch, weights):
    def select_elimination_first(*arguments):
        plan = selection.select_solver(*arguments)
        return replace(plan, stages=plan.stages[::-1])

    monkeypatch.setattr(walk, "select_solver", select_elimination_first)
    monkeypatch.setattr(elimination, "_DENSE_ROW_NANOSECONDS", 0)
    monkeypatch.setattr(elimination, "_MIN_MERGED_EXITS", 0)
    for seed in range(200, 215):
        assert (
            assert_within_bound(*generate_ill_conditioned_case(seed, weights), 1e-9).info.solver
            == "elimination"
        )


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("alpha", [0, 0.001, 0.9])
def test_bound_holds_for_banded_elimination(use_engine, weights, alpha):
    use_engine("banded")
    rng, node_count = np.random.default_rng(len(weights)), 36
    ids, adjacency = rng.permutation(node_count), np.zeros((node_count, node_count))
    for offset in (1, 2, 3):
        adjacency[ids, np.roll(ids, offset)] = WEIGHTS[weights](rng, node_count)
    result = assert_within_bound(adjacency, {0: 0, 1: 1, 2: 2, 3: 0}, 3, "both", alpha, 1e-10)
    assert result.info.solver == "numba: banded elimination"


@pytest.mark.parametrize("alpha", [0, 0.1, 1 - 1e-15])
@pytest.mark.parametrize("orders", [0, 4, 12])
@pytest.mark.parametrize("direction", ["both", "out"])
def test_bound_holds_for_dissection_when_masses_underflow_float64(
    monkeypatch, use_engine, alpha, orders, direction
):
    use_engine("dissection")
    passes = []
    run_pass = multifrontal.run_multifrontal_pass

    def record_pass(*arguments):
        passes.append(None)
        return run_pass(*arguments)

    monkeypatch.setattr(multifrontal, "run_multifrontal_pass", record_pass)
    rng = np.random.default_rng(orders)
    ids, adjacency = rng.permutation(60).reshape(30, 2), np.zeros((60, 60))
    for endpoints in [(ids[:-1], ids[1:]), (ids[1:], ids[:-1]), (ids[:, 0], ids[:, 1])]:
        adjacency[endpoints] = 10 ** rng.uniform(-orders, orders, endpoints[0].shape)
    labels = {int(ids[0, 0]): 0, int(ids[0, 1]): 1, int(ids[3, 0]): 2}
    result = assert_within_bound(adjacency, labels, 3, direction, alpha, 1e-10)
    assert result.info.solver == "numba: nested dissection"
    assert len(passes) > 1 or alpha < 0.5


@pytest.mark.parametrize("weights", ["even", "wide"])
@pytest.mark.parametrize("alpha", [0.02, 0.2, 0.9])
def test_bound_holds_for_closed_form_certificate(use_engine, weights, alpha):
    use_engine("iteration")
    for seed in range(300, 320):
        assert_within_bound(*generate_ill_conditioned_case(seed, weights)[:-1], alpha, tol=0.05)


@pytest.mark.parametrize("bits", [10, 900, 1800, 100_000])
def test_extended_float_product_equals_sum_of_outer_products(bits):
    rng = np.random.default_rng(bits)
    left, right = (
        ExtendedFloat.from_floats(
            rng.random(shape) * (rng.random(shape) < 0.2), rng.integers(bits, size=shape)
        )
        for shape in [(7, 40), (40, 9)]
    )
    expected = sum((left[:, [k]] * right[[k]] for k in range(40)), ExtendedFloat.zeros(7, 9))
    np.testing.assert_allclose(
        (left @ right).to_floats(expected.exponent), expected.mantissa, 1e-14
    )


def test_tol_below_rounding_error_raises_convergence_error(engine):
    path = sparse.eye_array(50, k=1, format="csr")
    with pytest.raises(gssl.ConvergenceError, match=r"proven only to within .* Raise tol"):
        gssl.classify(path, {0: "A", 49: "B"}, tol=1e-17)
