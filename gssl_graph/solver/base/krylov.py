"""Block Krylov methods. Each column has its own step sizes, and all share each matrix product.

The results need not be accurate: `refinement` verifies each one and requests corrections.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from gssl_graph.utils.progress import poll_progress

Block = NDArray[Any]
"""A row per node and a column per right-hand side."""
ColumnScalars = NDArray[np.float64]
"""One scalar per column of a block."""
Preconditioner = Callable[[Block], tuple[Block, ColumnScalars]]
"""Maps a residual r to an approximate solution z, valid until the next call, and to r·z."""

_StoppingCriterion = Callable[[ColumnScalars], bool]

_MIN_FORECAST_ITERATIONS = 12


class ColumnSums(NamedTuple):
    """Reductions over the rows of a block, computed in the same pass that updates it."""

    squared_norm: ColumnScalars
    """The dot product of each column with itself."""
    total: ColumnScalars
    """The dot product of each column with a vector of ones."""
    max_abs: ColumnScalars


class ColumnProducts(NamedTuple):
    """The dot products of a matrix product with itself, with ones, and with the `other` block."""

    squared_norm: ColumnScalars
    total: ColumnScalars
    other: ColumnScalars


class System(Protocol):
    """The matrix `I − P` of a walk, and arithmetic on blocks.

    Dot products weight the nodes by `compute_node_measure`.
    """

    is_symmetric: bool

    @property
    def total_killing(self) -> float:
        """`1·(I − P) 1`."""

    def allocate_block(self) -> Block:
        """A new block of zeros."""

    def multiply_block(self, x: Block, out: Block, other: Block) -> ColumnProducts:
        """`out = (I − P) x`."""

    def add_scaled(self, y: Block, factor: ColumnScalars, x: Block) -> ColumnSums:
        """`y += factor * x`."""

    def update_direction(
        self,
        x: Block,
        step: ColumnScalars,
        p: Block,
        beta: ColumnScalars,
        z: Block,
        offset: ColumnScalars,
    ) -> None:
        """`x += step * p`, then `p = beta * p + z + offset`."""


def compute_node_measure(totals: NDArray[np.float64], is_symmetric: bool) -> NDArray[np.float64]:
    """The weight of each node in dot products.

    The matrix of a symmetric graph is self-adjoint with respect to the degrees. For a directed
    graph the weights are also the shadow residual of BiCGSTAB, so they are random.
    """
    return (
        totals / totals.max()
        if is_symmetric
        else np.random.default_rng(0).uniform(1, 2, len(totals))
    )


@dataclass(frozen=True)
class KrylovResult:
    solution: Block
    iterations: int
    has_converged: bool
    has_improved: bool
    """Whether the final residual is smaller than the initial one."""


def solve_krylov(
    system: System,
    precondition: Preconditioner | None,
    residual: Block,
    tolerances: ColumnScalars,
    max_iterations: int,
    get_tightening_factor: Callable[[Block], float] | None = None,
) -> KrylovResult:
    """Solve for `residual`, overwriting it, until no entry exceeds its column's tolerance.

    Stops early if the convergence rate predicts more than `max_iterations` iterations. Once the
    `tolerances` are met, `get_tightening_factor(solution)` may return a factor above 1 by which to
    reduce the residual further, which is cheaper than a restart.
    """
    solution = system.allocate_block()
    method = _run_conjugate_gradients if system.is_symmetric else _run_bicgstab
    log_gaps: list[float] = []
    min_log_gaps: list[float] = []

    def should_stop(max_abs: ColumnScalars) -> bool:
        nonlocal tolerances
        poll_progress()
        if (
            get_tightening_factor
            and log_gaps
            and (max_abs <= tolerances).all()
            and (factor := get_tightening_factor(solution)) > 1
        ):
            tolerances = tolerances * ((max_abs / tolerances).max() / factor)
        log_gaps.append(log_gap := float(np.log((max_abs / tolerances).max())))
        min_log_gaps.append(min([log_gap, *min_log_gaps[-1:]]))  # A NaN propagates.
        return not 0 < min_log_gaps[-1] < np.inf or _will_exceed_limit(min_log_gaps, max_iterations)

    with np.errstate(all="ignore"):
        method(system, precondition, residual, solution, should_stop)
    return KrylovResult(
        solution,
        len(log_gaps) - 1,
        has_converged=log_gaps[-1] <= 0,
        has_improved=log_gaps[-1] < log_gaps[0],
    )


def _will_exceed_limit(log_gaps: list[float], max_iterations: int) -> bool:
    """Whether log(residual / tolerance), at its recent rate, stays positive for too long."""
    iteration_count = len(log_gaps)
    if iteration_count < max(_MIN_FORECAST_ITERATIONS, max_iterations // 8):
        return False
    window_start = iteration_count // 4
    return log_gaps[-1] * (iteration_count - window_start) >= (
        log_gaps[window_start] - log_gaps[-1]
    ) * (max_iterations - iteration_count)


def _divide_or_zero(numerator: ColumnScalars, denominator: ColumnScalars) -> ColumnScalars:
    """The quotient, with zero in the columns that have converged exactly."""
    ratio: ColumnScalars = np.divide(
        numerator, denominator, out=np.zeros(len(numerator)), where=denominator != 0
    )
    return ratio


def _run_conjugate_gradients(
    system: System,
    precondition: Preconditioner | None,
    r: Block,
    x: Block,
    should_stop: _StoppingCriterion,
) -> None:
    p = system.allocate_block()
    q = system.allocate_block()
    step = rz = zeros = np.zeros(r.shape[1])
    while True:
        sums = system.add_scaled(r, -step, q)
        previous = rz
        if should_stop(sums.max_abs):
            system.add_scaled(x, step, p)
            return
        if precondition:
            (z, rz), offset = precondition(r), zeros
        else:
            # With few labels the slowest error mode is nearly constant, so add a coarse-space
            # correction with the constant vector.
            z = r
            offset = sums.total / system.total_killing
            rz = sums.squared_norm + offset * sums.total
        system.update_direction(x, step, p, _divide_or_zero(rz, previous), z, offset)
        step = _divide_or_zero(rz, system.multiply_block(p, q, p).other)


def _run_bicgstab(
    system: System,
    precondition: Preconditioner | None,
    r: Block,
    x: Block,
    should_stop: _StoppingCriterion,
) -> None:
    p, v, t = (system.allocate_block() for _ in range(3))
    zeros = np.zeros(r.shape[1])
    sums = system.add_scaled(p, zeros + 1, r)
    rho = sums.total
    while not should_stop(sums.max_abs):
        z = precondition(p)[0] if precondition else p
        step = _divide_or_zero(rho, system.multiply_block(z, v, z).total)
        system.add_scaled(x, step, z)
        if should_stop(system.add_scaled(r, -step, v).max_abs):
            return
        z = precondition(r)[0] if precondition else r
        products = system.multiply_block(z, t, r)
        omega = _divide_or_zero(products.other, products.squared_norm)
        system.add_scaled(x, omega, z)
        sums = system.add_scaled(r, -omega, t)
        previous = rho
        rho = sums.total
        system.add_scaled(p, -omega, v)
        system.update_direction(
            x, zeros, p, _divide_or_zero(rho * step, previous * omega), r, zeros
        )
