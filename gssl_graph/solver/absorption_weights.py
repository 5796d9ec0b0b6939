"""The probability that one node's walk is absorbed at each label: one row of the inverse."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.errors import ConvergenceError
from gssl_graph.solver.base.csr import get_entry_rows
from gssl_graph.solver.base.extended import ExtendedFloat
from gssl_graph.solver.transition_matrix import TransitionMatrix
from gssl_graph.solver.walk import Walk
from gssl_graph.utils.progress import poll_progress

# Binary exponents for the mass of the labels, where the start node has mass 1. The next one is
# tried if the flow from the start node is below the error in the flow from the labels.
_LABEL_MASS_EXPONENTS = (-24, -760, -(10**12))
_MAX_STEPS = 2_000_000


def compute_absorption_weights(
    transitions: TransitionMatrix,
    absorbing: NDArray[np.intp],
    start: int,
    damping: float,
    tol: float,
) -> ExtendedFloat:
    """Weights proportional to the probability that the walk from `start` ends at each label."""
    if transitions.is_symmetric:
        return _solve_reversed_walk(transitions, absorbing, start, damping, tol)
    return ExtendedFloat.from_floats(
        _propagate_distribution(transitions, absorbing, start, damping, tol)
    )


def _solve_reversed_walk(
    transitions: TransitionMatrix,
    absorbing: NDArray[np.intp],
    start: int,
    damping: float,
    tol: float,
) -> ExtendedFloat:
    """In an undirected graph, the flow from `start` to a label equals the reverse flow."""
    boundary_nodes = np.append(absorbing, start)
    is_start = boundary_nodes == start
    walk = Walk(transitions, boundary_nodes, damping, tol)
    label_rows = transitions.matrix[absorbing]
    rows = get_entry_rows(label_rows)
    columns = label_rows.indices
    weights = ExtendedFloat.from_floats(label_rows.data)
    indicators = sparse.csr_array(np.column_stack([is_start, ~is_start]).astype(float))
    for exponent in _LABEL_MASS_EXPONENTS:
        mass = ExtendedFloat.from_floats(np.ones(len(is_start)), np.where(is_start, 0, exponent))
        absorption = walk.solve_absorption(indicators, tol / 100, mass)
        edge_masses = weights * absorption.mass[columns]
        flows = edge_masses * ExtendedFloat.from_floats(absorption.probabilities[columns, 0])
        unit_exponent = edge_masses.exponent.max()
        if 100 * flows.to_floats(unit_exponent).sum() >= edge_masses.to_floats(unit_exponent).sum():
            break
    return flows.sum_by_key(rows, len(absorbing))


def _propagate_distribution(
    transitions: TransitionMatrix,
    absorbing: NDArray[np.intp],
    start: int,
    damping: float,
    tol: float,
) -> NDArray[np.float64]:
    """Propagate the distribution of the walk until the unabsorbed fraction is below `tol`."""
    transposed = transitions.compute_probabilities(1 - damping).T
    reaches_label = Walk(transitions, absorbing, damping, tol).find_reaching_nodes()
    distribution = np.zeros(len(reaches_label))
    absorbed = np.zeros(len(absorbing))
    distribution[start] = 1
    for _ in range(_MAX_STEPS):
        poll_progress()
        distribution = transposed @ distribution
        absorbed += distribution[absorbing]
        distribution *= reaches_label
        if (remaining_mass := distribution.sum()) <= tol * absorbed.sum():
            return absorbed
        # Renormalize to prevent underflow.
        distribution = distribution / remaining_mass
        absorbed = absorbed / remaining_mass
    raise ConvergenceError(
        f"the walk from this node is not absorbed to within tol = {tol:g} after {_MAX_STEPS:,} "
        "steps. Explain it with PGP instead."
    )
