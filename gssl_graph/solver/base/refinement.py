"""Iterative refinement with a proven error bound.

`M = I − P` has a non-negative inverse. So if some `v` has `M v ≥ c·m` with `c > 0`, and a column's
residual is at most `ρ·m`, then that column's error is at most `ρ·v / c`. Here `m` is each node's
mass, the probability that its walk is absorbed. The certificate `v` is an approximate solution of
`M v = m`, in one more column, and `v / m` is the expected length of the absorbed walks.

A walk that survives each step with a probability of at most `exp(−λ)` needs no such column. With
`K` the largest mass and `l = log(K / m)`, the function `v = m·l / λ` is concave in `m`. If the
residual of the mass is at most `ρ·m`, Jensen's inequality gives `M v ≥ (1 − ρ·(l + 1 + λ) / λ)·m`.

Masses can be far below any tolerance. Residuals at the level of rounding error are therefore set to
zero, so that each pass resolves the next few orders of magnitude; and a row gets its own exponent
before it would underflow.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from gssl_graph.solver.base.krylov import Block, ColumnScalars

CERTIFICATE, MASS = 0, 1
"""The columns of `v` and, if the chain is substochastic, of `m`. The class columns follow."""

ROUNDING_THRESHOLD = 2.0**-49
"""A residual below this fraction of its row's mass is treated as rounding error."""
UNDERFLOW_BOUND = 1e-280
"""An upper bound on the underflow error in the residual of one row."""

_CERTIFICATE_TOLERANCE = 0.1
_DEFAULT_WALK_LENGTH = 30.0
_MAX_SCALE_DRIFT_BITS = 40
_RESCALE_BITS = 400
_MAX_STAGNANT_PASSES = 4


class StagnationError(Exception):
    """The error bound stopped decreasing. The message gives the cause."""


class InnerSolver(Enum):
    """A method by which an `Operator` computes the correction of one refinement pass."""

    KRYLOV = auto()
    """Conjugate gradients for a symmetric chain, and otherwise BiCGSTAB."""
    GAUSS_SEIDEL_KRYLOV = auto()
    """BiCGSTAB, preconditioned by Gauss-Seidel sweeps."""
    MULTIGRID_KRYLOV = auto()
    """`KRYLOV`, preconditioned by aggregation multigrid."""
    SPARSE_LU = auto()


@dataclass
class Estimate:
    """The current solution. Row i represents `values[i] * 2**exponents[i]`."""

    values: NDArray[np.float64]
    is_substochastic: bool
    """Whether a walk can terminate unabsorbed. If not, every mass is 1 and has no column."""
    exponents: NDArray[np.int64]
    decay_rate: float = 0.0
    """The `λ` of a closed-form certificate, or 0 if the certificate column is solved."""
    min_exponent: int = 0
    scale: int = 0
    """Residuals and corrections are in units of `2**scale`."""


@dataclass(frozen=True)
class Residual:
    block: Block
    """The residual, with zero for the entries at the level of rounding error."""
    max_abs: ColumnScalars
    """The largest absolute value in each column of `block`."""
    relative: ColumnScalars
    """For each column, a bound on residual / mass in every row, including rounding error."""
    walk_length: float
    """The maximum of certificate / mass over the rows."""


class Operator(Protocol):
    """The operations on a chain that `refine_estimate` requires."""

    name: str
    iterations: int
    max_columns: int
    free: NDArray[np.bool_]
    """The mask of the unknowns: the nodes that are not absorbing and reach an absorbing node."""

    def allocate_block(self, column_count: int) -> NDArray[np.float64]:
        """A block of zeros with a row per node and at least `column_count` columns."""

    def compute_residual(self, estimate: Estimate) -> Residual:
        """`P x − x` at the free nodes, plus the mass in the certificate column if it is solved."""

    def apply_correction(
        self, estimate: Estimate, residual: Residual, reduction_factors: ColumnScalars
    ) -> None:
        """Try to reduce each column's residual by its factor. The values stay non-negative."""


def refine_estimate(operator: Operator, estimate: Estimate, tol: float, max_passes: int) -> float:
    """Improve `estimate` until each value divided by its row's mass is proven within `tol`.

    Returns the bound, which also holds for the relative error of each mass.
    """
    # If a value and its mass are each within ε times the computed mass, their ratio, which is at
    # most 1, is within 2ε. The extra 0.01 is a safety margin.
    value_tol = tol / 2.01 if estimate.is_substochastic else tol
    min_log_norms = np.full(estimate.values.shape[1], np.inf)
    stagnant_passes = 0
    min_bound = np.inf
    for _ in range(max_passes):
        residual = _compute_scaled_residual(operator, estimate)
        if estimate.decay_rate:
            residual = _apply_closed_form_certificate(residual, estimate)
        margin = 1 - residual.relative[CERTIFICATE]  # The `c` of the proof.
        if margin > 0:
            bound = residual.relative[CERTIFICATE + 1 :].max() * residual.walk_length / margin
            # The few roundings in this formula total far less than 1e-12.
            if (bound := float(bound) * (1 + 1e-12)) <= value_tol:
                return bound * tol / value_tol
            min_bound = min(min_bound, bound * tol / value_tol)

        with np.errstate(divide="ignore"):
            log_norms = np.where(
                residual.max_abs, np.log2(residual.max_abs) + estimate.scale, np.inf
            )
        stagnant_passes = 0 if (log_norms < min_log_norms - 1).any() else stagnant_passes + 1
        min_log_norms = np.minimum(min_log_norms, log_norms)
        if stagnant_passes == _MAX_STAGNANT_PASSES or not 0 < residual.max_abs.max() < np.inf:
            break
        operator.apply_correction(
            estimate,
            residual,
            _estimate_reduction_factors(residual, value_tol, estimate.decay_rate),
        )
    if 1e6 < residual.walk_length < np.inf:
        raise StagnationError(f"walks take about {residual.walk_length:.0e} steps to reach a label")
    if min_bound < 1:
        raise StagnationError(
            f"rounding stops the iteration a factor of {min_bound / tol:.2g} above tol"
        )
    raise StagnationError("the residual stopped decreasing")


def _apply_closed_form_certificate(residual: Residual, estimate: Estimate) -> Residual:
    """`residual` with the bound and the walk length of the closed-form certificate."""
    mass = estimate.values[:, MASS]
    if estimate.min_exponent:
        log_masses = np.log(mass[mass > 0]) + estimate.exponents[mass > 0] * np.log(2)
        log_range = np.ptp(log_masses)
    else:  # A free node with zero mass already has an infinite relative residual.
        log_range = np.log(mass.max()) - np.log(mass.min(where=mass > 0, initial=np.inf))
    length = float(log_range + 1 + estimate.decay_rate) / estimate.decay_rate
    relative = residual.relative.copy()
    relative[CERTIFICATE] = min(relative[MASS], 1.0) * length
    return replace(residual, relative=relative, walk_length=length)


def _estimate_reduction_factors(
    residual: Residual, value_tol: float, decay_rate: float
) -> ColumnScalars:
    """Estimate the factor by which each column's residual must fall. The next pass verifies it."""
    is_measured = (
        residual.relative[CERTIFICATE] < 1 or _DEFAULT_WALK_LENGTH < residual.walk_length < 1e12
    )
    length = max(residual.walk_length, 1.0) if is_measured or decay_rate else _DEFAULT_WALK_LENGTH
    tolerances = np.full(len(residual.relative), 0.7 * value_tol / length)
    tolerances[CERTIFICATE] = _CERTIFICATE_TOLERANCE
    reduction_factors: ColumnScalars = np.minimum(
        tolerances / np.maximum(residual.relative, UNDERFLOW_BOUND), 1.0
    )
    return reduction_factors


def _compute_scaled_residual(operator: Operator, estimate: Estimate) -> Residual:
    """The residual, with `estimate.scale` adjusted so that it is within the range of float32."""
    residual = operator.compute_residual(estimate)
    shift = int(np.frexp(residual.max_abs.max())[1])
    if abs(shift) <= _MAX_SCALE_DRIFT_BITS:
        return residual
    estimate.scale += shift
    if estimate.is_substochastic and estimate.scale < estimate.min_exponent - _RESCALE_BITS:
        _rescale_small_rows(estimate)
    return operator.compute_residual(estimate)


def _rescale_small_rows(estimate: Estimate) -> None:
    """Give the exponent `estimate.scale` to the rows with a mass near it, before they underflow."""
    mass = estimate.values[:, MASS]
    is_small = (mass == 0) | (np.frexp(mass)[1] + estimate.exponents < estimate.scale + 100)
    shifts = (estimate.exponents[is_small] - estimate.scale).astype(np.int32)
    estimate.values[is_small] = np.ldexp(estimate.values[is_small], shifts[:, None])
    estimate.exponents[is_small] = estimate.min_exponent = estimate.scale
