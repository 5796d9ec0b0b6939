"""Damped Newton's method. Importing `scipy.optimize` would add a tenth to a small script's time."""

from collections.abc import Callable

import numpy as np

from gssl_graph.methods.arrays import Array
from gssl_graph.utils.progress import poll_progress

_MAX_ITERATIONS = 30
_MIN_DECREMENT = 1e-3  # In nats.


def minimize_by_newton(
    compute_cost: Callable[[Array], float],
    compute_derivatives: Callable[[Array], tuple[Array, Array]],
    start: Array,
) -> tuple[Array, float, Array]:
    """The minimizer of a strictly convex function, with the cost and the Hessian there."""
    point, cost = start, compute_cost(start)
    for _ in range(_MAX_ITERATIONS):
        poll_progress()
        gradient, hessian = compute_derivatives(point)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < _MIN_DECREMENT:
            break
        while (next_cost := compute_cost(point - step)) > cost:
            step /= 2
        point, cost = point - step, next_cost
    return point, cost, hessian
