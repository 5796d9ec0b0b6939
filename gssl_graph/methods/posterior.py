"""Bayes' rule over a damped walk, with an error bound. PGP and auto's propagation use it."""

from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.solver import Absorption, ExtendedFloat, Walk, get_entry_rows

_MAX_ATTEMPTS = 8
_EXPECTED_GROWTH = 2
_ONE = ExtendedFloat.from_floats([1.0])


def solve_posterior(
    walk: Walk,
    degrees: ExtendedFloat,
    nodes: NDArray[np.intp],
    labels: Any,
    prior: NDArray[np.float64],
    tol: float,
) -> tuple[Absorption, float]:
    """Return the absorption with the posterior as its `probabilities`, and their error bound.

    `labels` (CSR) has the source weight of each class at each of the labeled `nodes`.
    """
    # p(class | node) ∝ prior × score / volume, where a class's score is the probability that the
    # node's walk is absorbed by it, and its volume is Σ degree × score over all nodes. The volumes
    # are unknown before the solve. So solve with those of the labeled nodes alone, rescale the
    # classes afterwards, and solve again if the rescaling amplifies the error too much.
    volumes = _compute_volumes(labels, degrees[nodes])
    # A class whose labeled nodes have no edges has zero score elsewhere, so its scale is arbitrary.
    has_volume = volumes.mantissa > 0
    volumes[~has_volume] = volumes[[volumes.exponent.argmax()]] if has_volume.any() else _ONE
    # A skewed prior amplifies errors: in a rare class's volume if it is applied before the solve,
    # and in the rescaling if after. Applying its square root at each stage minimizes the
    # amplification.
    target_volumes = np.sqrt(prior)
    solver_tol = tol / (target_volumes.sum() / target_volumes.min()) / _EXPECTED_GROWTH
    for _ in range(_MAX_ATTEMPTS):
        fractions, mass = _scale_labels(labels, ExtendedFloat.from_floats(target_volumes) / volumes)
        absorption = walk.solve_absorption(fractions, solver_tol, mass)
        node_weights = degrees * absorption.mass
        unit_exponent = node_weights.exponent.max()
        totals = node_weights.to_floats(unit_exponent) @ absorption.probabilities
        totals = np.maximum(totals, 1e-280 * totals.max(initial=1e-10))
        correction = prior / totals
        correction[~has_volume] = correction[has_volume].min(initial=1e300)
        absolute_error, relative_error = _bound_errors(
            absorption, totals[has_volume], correction[has_volume]
        )
        if absolute_error + relative_error <= tol or relative_error > tol:
            break
        volumes[has_volume] = (
            volumes * ExtendedFloat.from_floats(totals / target_volumes, unit_exponent)
        )[has_volume]
    walk.rescale_rows(absorption.probabilities, correction / correction.max())
    return absorption, absolute_error + relative_error


def _compute_volumes(labels: Any, degrees: ExtendedFloat) -> ExtendedFloat:
    """Each class's sum of degree times class fraction, over the labeled nodes."""
    by_class = labels.T.tocsr()
    weighted = ExtendedFloat.from_floats(by_class.data) * degrees[by_class.indices]
    return weighted.sum_by_key(get_entry_rows(by_class), labels.shape[1])


def _scale_labels(labels: Any, scale: ExtendedFloat) -> tuple[Any, ExtendedFloat]:
    """`labels` with each class multiplied by its `scale`, as fractions and a mass per node."""
    rows = get_entry_rows(labels)
    scaled = ExtendedFloat.from_floats(labels.data) * scale[labels.indices]
    _, mass = scaled.sum_sorted_groups(rows)
    fractions = (scaled / mass[rows]).to_floats()
    return sparse.csr_array((fractions, labels.indices, labels.indptr), labels.shape), mass


def _bound_errors(
    absorption: Absorption, totals: NDArray[np.float64], correction: NDArray[np.float64]
) -> tuple[float, float]:
    """The term of the bound that a smaller solver tolerance reduces, and the rounding term."""
    if not len(totals):
        return 0.0, 0.0
    # The error of a class's total is the masses' error, plus the probabilities' error times the
    # total mass. Relative errors of δ in the class scales change a probability p by 2δ p (1 − p) ≤
    # δ / 2. Rescaling a row scales a probability's own error, and divides by Σ correction ×
    # probability. The errors of a row sum to 0, so only the corrections' deviations from a common
    # value change that sum.
    with np.errstate(over="ignore"):
        totals_error = absorption.absolute_error * (1 + totals.sum() / totals.min())
        correction_spread = correction.max() + np.abs(correction - np.median(correction)).sum()
        rows_error = (
            absorption.absolute_error * min(correction_spread, correction.sum()) / correction.min()
        )
    absolute_error = float(totals_error / 2 + rows_error)
    # A total has the errors of the mass and of the probability, and the result has the latter
    # again: 3 relative errors, halved as above. The degrees and the totals are sums over the nodes,
    # the rescaling is a sum over the classes, and there are fewer than 16 other roundings. `eps`
    # allows two roundings for each of these.
    relative_error = 2 * absorption.relative_error + np.finfo(float).eps * (
        len(absorption.probabilities) + len(totals) + 16
    )
    # Those terms are first order. The divisor covers the same relative error in the denominators.
    return absolute_error / (1 - 2 * absolute_error) if absolute_error < 0.25 else inf, float(
        relative_error
    )
