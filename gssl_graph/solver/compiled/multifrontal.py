"""Multifrontal elimination of every node of a mesh-like graph (Duff and Reid).

As in `elimination`, nothing is subtracted. But the numbers are float64, so that the work is
vectorized. One pass therefore solves the masses within about 800 bits of the largest, and those
nodes are absorbing in the next pass.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gssl_graph.solver.base.chain import Chain, bound_relative_error
from gssl_graph.solver.base.extended import ExtendedFloat
from gssl_graph.solver.compiled.assembly import transpose_matrix
from gssl_graph.solver.compiled.dissection import Dissection, dissect_graph
from gssl_graph.solver.compiled.frontal_matrices import (
    VALUE_SCALE,
    count_front_entries,
    run_multifrontal_pass,
)
from gssl_graph.solver.compiled.kernel import Float64Array, IndicesArray, to_indptr
from gssl_graph.solver.compiled.rescaling import rescale_rows
from gssl_graph.solver.compiled.search import Mask

# Each pass must solve at least 1 / `_MAX_PASSES` of the remaining nodes.
_MAX_PASSES = 200


@dataclass(frozen=True)
class MultifrontalSolver:
    name = "numba: nested dissection"
    truncation_error = 2.0**-60
    """An upper bound on the absolute error that truncation adds to a probability."""

    chain: Chain
    transpose: Any
    """The transpose of the chain's matrix."""
    pattern: Chain
    """The chain with every edge in both directions."""
    free: Mask
    nodes: IndicesArray
    """The free nodes, in breadth-first order."""
    dissection: Dissection
    tol: float
    error: float
    """The relative error of the first pass, excluding its sums over the classes."""

    def solve_in_place(self, probabilities: Float64Array, mass: ExtendedFloat) -> float | None:
        """Compute the rows of the free nodes. Returns the error, or None if a limit is exceeded."""
        dissection: Dissection | None = self.dissection
        nodes = self.nodes
        error = self.error
        sources = self.chain.absorbing
        while dissection and error <= self.tol:
            # Only the sources adjacent to an unsolved node determine the scale.
            sources = sources[self.transpose[sources] @ (dissection.local_index >= 0) > 0]
            unit_exponent = int(mass.exponent[sources].max())
            label_masses = np.zeros(self.chain.node_count)
            label_masses[sources] = mass[sources].to_floats(unit_exponent)
            error_bounds = run_multifrontal_pass(
                self.chain, self.transpose, dissection, label_masses, probabilities
            )

            sums = rescale_rows(probabilities, np.ones(probabilities.shape[1]))
            is_solved = (error_bounds < sums) & (sums < np.inf)
            solved_nodes = np.flatnonzero(is_solved)
            mass[solved_nodes] = ExtendedFloat.from_floats(
                sums[solved_nodes] / VALUE_SCALE, unit_exponent
            )
            if len(solved_nodes) == len(nodes):
                return error
            if len(solved_nodes) * _MAX_PASSES < len(nodes):
                break
            nodes = nodes[~is_solved[nodes]]
            sources = np.append(sources, solved_nodes)
            if dissection := dissect_graph(self.pattern, nodes, np.inf):
                # Add the rounding error of normalizing each solved row again.
                pass_error = _bound_rounding_error(self.chain, dissection) + bound_relative_error(
                    2 * probabilities.shape[1] + 8
                )
                error += pass_error * (1 + error)
        return None


def analyze_multifrontal(
    pattern: Chain, chain: Chain, free: Mask, nodes: IndicesArray, max_work: float, tol: float
) -> MultifrontalSolver | None:
    """None if it takes over `max_work` multiplications, or if the rounding error exceeds `tol`."""
    dissection = dissect_graph(pattern, nodes, max_work) if len(nodes) else None
    if dissection is None or (error := _bound_rounding_error(chain, dissection)) > tol:
        return None
    transpose = chain.matrix if chain.is_symmetric else transpose_matrix(chain.matrix)
    return MultifrontalSolver(chain, transpose, pattern, free, nodes, dissection, tol, error)


def _bound_rounding_error(chain: Chain, dissection: Dissection) -> float:
    # A pivot adds 4 roundings to each row that it updates: its total, a division, a product and an
    # addition. A row has one more each time that it is added to a parent front. An edge is a term
    # of the killing weight and of one more sum, or contributes a label with 3 roundings.
    entry_counts = count_front_entries(dissection)
    elimination_roundings = (
        4.01 * entry_counts.sum() + len(dissection.borders) + 4 * chain.matrix.nnz
    )
    # The back substitution of a pivot has one rounding per entry, and fewer than 8 others. These
    # accumulate only along a path of the elimination tree, which meets one range of each stage.
    cumulative_roundings = to_indptr(entry_counts + 8 * np.diff(dissection.pivot_indptr))
    substitution_roundings = (
        max((cumulative_roundings[b] - cumulative_roundings[a] for a, b in stage), default=0)
        for stage in dissection.stages
    )
    return bound_relative_error(elimination_roundings + sum(substitution_roundings))
