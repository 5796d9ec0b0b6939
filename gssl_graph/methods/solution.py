"""The return type of a method's `solve`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.errors import ConvergenceError
from gssl_graph.problem.labels import TrainingLabels


class SolverStats(NamedTuple):
    """The error bound, solver name and iteration count of a solve."""

    error: float
    solver: str
    iterations: int

    @classmethod
    def from_solves(cls, solves: Sequence[Self]) -> Self:
        errors, solvers, iterations = zip(*solves, strict=True)
        return cls(max(errors), solvers[0], sum(iterations))


@dataclass(frozen=True)
class Solution:
    probabilities: NDArray[np.float64]
    error: float
    solver: str
    iterations: int
    fallback_weights: NDArray[np.float64] | None = None
    """For auto: the weight of the PGP fallback at each node outside the validation support."""
    inverse_temperature: float = 1.0
    """For auto: the power to which calibration raised the probabilities."""

    def finalize_probabilities(
        self, reached: NDArray[np.bool_], labels: TrainingLabels, tol: float
    ) -> Self:
        """Check `error` against `tol`, and set the rows of the labeled and the unreached nodes."""
        if not self.error <= tol:
            raise ConvergenceError(
                f"rounding in float64 lets the probabilities of this graph be proven only to "
                f"within {self.error:.1e}, and tol is {tol:g}. Raise tol."
            )
        self.probabilities[~reached] = np.nan
        self.probabilities[labels.nodes] = labels.label_matrix.toarray()
        return self
