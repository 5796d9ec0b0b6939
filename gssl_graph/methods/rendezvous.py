"""Rendezvous: the absorption probabilities of an undamped random walk."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from gssl_graph.methods.solution import Solution
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.solver import Walk


@dataclass(frozen=True)
class Rendezvous:
    """The probability that a random walk from a node is first absorbed at a label of each class.

    In a directed graph where a walk can end without reaching a label, it is conditional on
    absorption. Each class's probabilities are the harmonic function with the labels as boundary::

        p(i) = Σⱼ w(i, j) p(j) / Σⱼ w(i, j)

    References
    ----------
    A. Azran, "The Rendezvous Algorithm: Multiclass Semi-Supervised Learning with Markov Random
    Walks", ICML 2007.
    """

    name: ClassVar[str] = "rendezvous"

    def solve(self, graph: AttributedGraph, labels: TrainingLabels, tol: float) -> Solution:
        fractions = labels.label_matrix
        max_label_count = 1.0
        # The solver needs rows that sum to 1, so scale the labels down and add a slack column.
        if labels.multi_label:
            counts = fractions.sum(axis=1)
            max_label_count = float(counts.max())
            fractions = sparse.hstack(
                [
                    fractions / max_label_count,
                    sparse.csr_array(1 - counts[:, None] / max_label_count),
                ],
                "csr",
            )
        walk = Walk(graph.transitions, labels.nodes, 0.0, tol)
        # The last 5% of `tol` is reserved for the rounding error of the solve.
        absorption = walk.solve_absorption(
            fractions, (0.95 * tol - walk.rounding) / max_label_count
        )
        probabilities = (
            np.minimum(absorption.probabilities[:, :-1] * max_label_count, 1)
            if labels.multi_label
            else absorption.probabilities
        )
        error = max_label_count * absorption.absolute_error + absorption.relative_error
        solution = Solution(probabilities, error, absorption.solver, absorption.iterations)
        return solution.finalize_probabilities(absorption.reached, labels, tol)
