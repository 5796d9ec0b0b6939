"""Dense references that share no code and no formula with the solver."""

import numpy as np


def build_adjacency_matrix(node_count, edges):
    """The summed weight from i to j of `(i, j, weight)` edges, without loops."""
    adjacency = np.zeros((node_count, node_count))
    for source, target, weight in edges:
        if source != target:
            adjacency[source, target] += weight
    return adjacency


def build_transition_weights(adjacency, direction):
    return {"both": adjacency + adjacency.T, "out": adjacency, "in": adjacency.T}[direction]


def solve_rendezvous(transitions, label_matrix):
    """The limit of P^t. `label_matrix` has a row per node, all zero where the node is unlabeled."""
    return _normalize_rows(_compute_absorption(transitions, label_matrix, alpha=0))


def solve_pgp(transitions, label_matrix, alpha, prior):
    """Solve the paper's constraints on π directly, for a symmetric graph."""
    is_labeled = label_matrix.any(axis=1)
    degrees = transitions.sum(axis=1)
    propagation = (1 - alpha) * _normalize_rows(transitions, zero_row_value=0).T
    propagation[is_labeled] = 0
    # π = propagation · π + source. Its series has no negative term, so the zeros stay exact.
    pi = label_matrix * degrees[:, None]
    for _ in range(40):
        pi = pi + propagation @ pi
        propagation = propagation @ propagation
    return _compute_posterior(pi, label_matrix, prior)


def solve_directed_pgp(adjacency, direction, label_matrix, alpha, prior):
    """For directed graphs: damped absorption, weighted by in-degree plus out-degree."""
    degrees = adjacency.sum(axis=0) + adjacency.sum(axis=1)
    absorbed = _compute_absorption(
        build_transition_weights(adjacency, direction), label_matrix, alpha
    )
    return _compute_posterior(degrees[:, None] * absorbed, label_matrix, prior)


def _compute_absorption(transitions, label_matrix, alpha):
    """Square the transition matrix to convergence, with an extra state for terminated walks."""
    node_count = len(transitions)
    labeled_nodes = np.flatnonzero(label_matrix.any(axis=1))
    chain = np.zeros((node_count + 1, node_count + 1))
    chain[:node_count, :node_count] = (1 - alpha) * _normalize_rows(transitions, zero_row_value=0)
    chain[:, node_count] = np.where(chain.any(axis=1), alpha, 1)
    chain[labeled_nodes] = np.eye(node_count + 1)[labeled_nodes]
    for _ in range(60):
        chain = _normalize_rows(chain @ chain)
    return chain[:node_count, :node_count] @ label_matrix


def _compute_posterior(unscaled, label_matrix, prior):
    pi = _normalize_rows(unscaled.T, zero_row_value=0).T
    is_labeled = label_matrix.any(axis=1, keepdims=True)
    return np.where(is_labeled, label_matrix, _normalize_rows(pi * prior))


def _normalize_rows(matrix, zero_row_value=np.nan):
    totals = matrix.sum(axis=1, keepdims=True)
    return np.divide(
        matrix, totals, out=np.full(matrix.shape, float(zero_row_value)), where=totals > 0
    )
