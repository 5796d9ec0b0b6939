"""Label propagation: PGP's posterior with a uniform prior and degree-balanced labels.

Where labels are near, a few power iterations and a geometric tail approximate it for several
dampings at once, at a fraction of the cost of one solve.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.methods.arrays import Array, Rows, copy_column_major, get_float_type
from gssl_graph.methods.posterior import solve_posterior
from gssl_graph.methods.solution import SolverStats
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.solver import Absorption, ExtendedFloat, TransitionMatrix, Walk, map_row_blocks

LOG_ZERO = -1e9
"""The finite value that stands for the log of 0."""
_MIN_MASS = 1e-20
_EARLY_CHECKPOINTS = 2, 4, 8


class PropagationResult(NamedTuple):
    get_probabilities: Callable[[Rows], Array]
    """Each row sums to 1, or to 0 if the node is unreached."""
    get_log_mass: Callable[[Rows], Array]
    """The label mass that reaches each node, up to a constant."""
    reached: NDArray[np.bool_]
    solver_stats: SolverStats


def compute_balanced_sources(graph: AttributedGraph, labels: TrainingLabels) -> Any:
    """The CSR label matrix divided by degree, so that every label emits the same total mass."""
    degrees = graph.relative_degrees[labels.nodes, None]
    return sparse.csr_array(labels.compute_distributions() / degrees)


def solve_propagation(
    graph: AttributedGraph, labels: TrainingLabels, damping: float, tol: float
) -> PropagationResult:
    walk = Walk(graph.transitions, labels.nodes, damping, tol / 2)
    degrees = ExtendedFloat.from_floats(graph.transitions.compute_degrees())
    sources, prior = compute_balanced_sources(graph, labels), np.ones(len(labels.classes))
    absorption, error = solve_posterior(walk, degrees, labels.nodes, sources, prior, tol)
    probabilities = absorption.probabilities.astype(get_float_type(graph), copy=False)
    mass = absorption.mass
    return PropagationResult(
        partial(copy_column_major, probabilities),
        lambda rows: _compute_log_mass(mass[rows]),
        absorption.reached,
        SolverStats(error, absorption.solver, absorption.iterations),
    )


def approximate_propagation(
    graph: AttributedGraph,
    labels: TrainingLabels,
    dampings: Sequence[float],
    step_count: int,
    tol: float,
) -> Iterator[PropagationResult]:
    """A result for each of the ascending `dampings`, from `step_count` power iterations."""
    degrees, survival = graph.relative_degrees, 1 - dampings[0]
    hit_probability = degrees[labels.nodes].sum() / degrees.sum()
    checkpoint_weights = [
        _compute_checkpoint_weights(
            step_count, (1 - damping) / survival, (1 - damping) * (1 - hit_probability)
        )
        for damping in dampings
    ]
    sources = compute_balanced_sources(graph, labels).toarray().astype(get_float_type(graph))
    masses = graph.transitions.iterate_absorption(
        labels.nodes, sources, survival, checkpoint_weights
    )
    for class_mass, damping in zip(masses, dampings, strict=True):
        yield _normalize_mass(graph, class_mass, damping, step_count, tol)


def _compute_checkpoint_weights(
    step_count: int, decay_factor: float, tail_ratio: float
) -> dict[int, float]:
    """The weight of the cumulative mass at each of a few steps.

    Mass that arrives at step t should count `decay_factor`**t. Mass after `step_count` is
    extrapolated from the last two steps, as a geometric series with `tail_ratio` per step.
    """
    checkpoints = np.unique([0, *_EARLY_CHECKPOINTS, step_count - 2, step_count])
    interval_weights = decay_factor ** ((checkpoints[:-1] + 1 + checkpoints[1:]) / 2)
    interval_weights[-1] /= 1 - tail_ratio**2
    weights = interval_weights - np.append(interval_weights[1:], 0)
    pairs = zip(checkpoints[1:].tolist(), weights.tolist(), strict=True)
    return {step: weight for step, weight in pairs if weight}


def _normalize_mass(
    graph: AttributedGraph, class_mass: Array, damping: float, step_count: int, tol: float
) -> PropagationResult:
    """Divide each column of `class_mass` by its volume, and each row by its sum."""
    degrees, dtype = graph.relative_degrees, class_mass.dtype

    def sum_volumes(rows: slice) -> Array:
        return np.asarray(degrees[rows].astype(dtype) @ class_mass[rows], float)

    volumes = np.sum(map_row_blocks(sum_volumes, *class_mass.shape), axis=0)
    scales = (volumes.max() / np.where(volumes, volumes, np.inf)).astype(dtype)
    mass = np.empty(len(class_mass), dtype)
    map_row_blocks(
        lambda rows: np.matmul(class_mass[rows], scales, out=mass[rows]), *class_mass.shape
    )

    def get_probabilities(rows: Rows) -> Array:
        probabilities: Array = copy_column_major(class_mass, rows) * scales
        probabilities /= np.maximum(mass[rows], _MIN_MASS)[:, None]
        return probabilities

    def get_log_mass(rows: Rows) -> Array:
        row_sums = copy_column_major(class_mass, rows).sum(axis=1)
        return _compute_log_mass(ExtendedFloat.from_floats(row_sums))

    stats, is_distant = SolverStats(0.0, f"{step_count} steps", step_count), mass < _MIN_MASS
    class_mass[is_distant], mass[is_distant] = 0, 0
    if distant := _solve_distant_nodes(
        graph.transitions, is_distant, get_probabilities, mass, damping, tol
    ):
        nodes, absorption = distant
        mass[nodes] = np.maximum(absorption.mass.to_floats(), _MIN_MASS) * absorption.reached
        scaled_mass = absorption.probabilities * mass[nodes, None]
        class_mass[nodes] = scaled_mass / np.where(scales, scales, 1)
        stats = stats._replace(error=absorption.absolute_error + absorption.relative_error)
    return PropagationResult(get_probabilities, get_log_mass, mass > 0, stats)


def _solve_distant_nodes(
    transitions: TransitionMatrix,
    is_distant: NDArray[np.bool_],
    get_probabilities: Callable[[Rows], Array],
    mass: Array,
    damping: float,
    tol: float,
) -> tuple[NDArray[np.intp], Absorption] | None:
    """Solve for the nodes that the iterations did not reach, with their boundary as labels."""
    if not is_distant.any() or not (neighborhood := transitions.extract_neighborhood(is_distant)):
        return None
    nodes, subgraph = neighborhood
    boundary = np.flatnonzero(~is_distant[nodes])
    probabilities = get_probabilities(nodes[boundary]).astype(float)
    label_matrix = sparse.csr_array(probabilities / probabilities.sum(axis=1, keepdims=True))
    walk = Walk(subgraph, boundary, damping, tol / 2)
    boundary_mass = ExtendedFloat.from_floats(mass[nodes[boundary]])
    return nodes, walk.solve_absorption(label_matrix, tol / 2, boundary_mass)


def _compute_log_mass(mass: ExtendedFloat) -> NDArray[np.float64]:
    logs = np.log(np.maximum(mass.mantissa, 0.5)) + mass.exponent * np.log(2)
    return np.asarray(np.maximum(logs, LOG_ZERO))
