"""`TransitionMatrix` operations on blocks, compared with dense matrices."""

import numpy as np
import pytest
from scipy import sparse

from gssl_graph.solver import TransitionMatrix

NODE_COUNT = 60


@pytest.fixture(params=["scipy", "iteration"])
def transitions_and_probabilities(request, use_engine):
    """A random directed graph with some sink nodes, and its dense transition probabilities."""
    use_engine(request.param)
    weights = sparse.random_array((NODE_COUNT, NODE_COUNT), density=0.04, rng=1).toarray()
    np.fill_diagonal(weights, 0)
    totals = weights.sum(axis=1, keepdims=True)
    assert not totals.all()
    transitions = TransitionMatrix.from_matrix(sparse.csr_array(weights), "out")
    return transitions, weights / np.maximum(totals, 1e-300)


@pytest.mark.parametrize("width", [1, 3, 16, 19])
def test_average_neighbors_matches_dense_product(transitions_and_probabilities, width):
    transitions, probabilities = transitions_and_probabilities
    block = np.random.default_rng(width).random((NODE_COUNT, width), np.float32)
    np.testing.assert_allclose(
        transitions.average_neighbors(block, 0.5), 0.5 * probabilities @ block, rtol=1e-5
    )


def test_iterate_absorption_matches_weighted_matrix_powers(transitions_and_probabilities):
    transitions, probabilities = transitions_and_probabilities
    nodes, sources = np.array([3, 20, 41]), np.diag(np.float32([1, 2, 3]))
    absorbing_matrix, start = 0.9 * probabilities, np.zeros((NODE_COUNT, 3))
    absorbing_matrix[nodes], start[nodes] = np.eye(NODE_COUNT)[nodes], sources
    values_by_step = {
        count: np.linalg.matrix_power(absorbing_matrix, count) @ start for count in (2, 7)
    }
    weighted_sum, last = transitions.iterate_absorption(
        nodes, sources, 0.9, [{2: 0.25, 7: -2.0}, {7: 1.0}]
    )
    np.testing.assert_allclose(
        weighted_sum, 0.25 * values_by_step[2] - 2 * values_by_step[7], rtol=1e-5
    )
    np.testing.assert_allclose(last, values_by_step[7], rtol=1e-5)
