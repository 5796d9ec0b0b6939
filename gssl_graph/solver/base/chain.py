"""The linear system of an absorbing walk."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROUNDOFF = 2.0**-53
"""The unit roundoff: the maximum relative error of one float64 operation (one rounding)."""


@dataclass(frozen=True)
class Chain:
    """At each node i that is not absorbing, `totals[i] * x[i] = Σ matrix[i, j] * x[j]`."""

    matrix: Any
    """The same format as `TransitionMatrix.matrix`. The rows of absorbing nodes are ignored."""
    killing_weights: NDArray[np.float64]
    """The weight with which the walk terminates at each node without being absorbed."""
    totals: NDArray[np.float64]
    """Each row's sum plus its entry in `killing_weights`."""
    absorbing: NDArray[np.intp]
    is_symmetric: bool

    @property
    def node_count(self) -> int:
        return len(self.totals)

    def get_transient_mask(self) -> NDArray[np.bool_]:
        """The mask of the nodes that are not absorbing."""
        mask = np.ones(self.node_count, dtype=bool)
        mask[self.absorbing] = False
        return mask


def bound_relative_error(rounding_count: float) -> float:
    """Bound the relative error of every absorption probability after `rounding_count` roundings.

    By the matrix-tree theorem each probability is a ratio of two sums of products, with one
    positive factor from each row. So one rounding u in a row's entries changes it by a factor of at
    most (1 + u) / (1 − u), which is below exp(2.01 u), however ill-conditioned the system is.
    """
    return float(np.expm1(2.01 * ROUNDOFF * rounding_count))
