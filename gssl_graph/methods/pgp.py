"""PGP: Bayes' rule over each class's distribution on the nodes."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.errors import InputError
from gssl_graph.methods.posterior import solve_posterior
from gssl_graph.methods.solution import Solution
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.setting_specs import declare_setting, require_number, validate_settings
from gssl_graph.solver import ExtendedFloat, Walk
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.progress import report_progress

_NAMED_PRIORS = ("labels", "uniform")


@dataclass(frozen=True)
class PGP:
    """Probabilistic graph-based pointwise smoothness.

    Each class is propagated from its labeled nodes as a distribution over the nodes, and Bayes'
    rule gives each node's class probabilities. With `h(i, y)` the probability that the walk from
    node i is absorbed at a label of class y, and `d(i)` the node's degree::

        p(i | y) = d(i) h(i, y) / Σⱼ d(j) h(j, y)        p(y | i) ∝ prior(y) p(i | y)

    Parameters
    ----------
    alpha
        The probability that a walk terminates at each step. Smaller values propagate further.
    prior
        `"labels"` for the labeled class counts plus one, `"uniform"`, or a mapping from each
        class to a positive weight.

    References
    ----------
    Y. Fang, K. Chang and H. Lauw, "Graph-based Semi-supervised Learning: Realizing Pointwise
    Smoothness Probabilistically", ICML 2014.
    """

    name: ClassVar[str] = "pgp"
    alpha: float = declare_setting(
        0.1,
        "PGP's probability of stopping at each step; a smaller one propagates labels further",
        validator=require_number(
            lambda value: 0 < value < 1, "a number between 0 and 1, such as 0.1"
        ),
    )
    prior: Literal["labels", "uniform"] | Mapping[Any, float] = declare_setting(
        "labels", "PGP's class prior: the class counts of the labels, or uniform"
    )

    def __post_init__(self) -> None:
        validate_settings(self)
        if not isinstance(self.prior, Mapping):
            if not isinstance(self.prior, str) or self.prior not in _NAMED_PRIORS:
                advice = "A mapping from class to weight works too."
                raise InputError.from_unknown_name("prior", self.prior, _NAMED_PRIORS, advice)
            return
        object.__setattr__(self, "prior", dict(self.prior))
        for name, weight in self.prior.items():
            if not (isinstance(weight, Real) and 0 < weight < inf):
                raise InputError(
                    f"{format_parameter('prior')} gives class {name!r} the weight {weight!r}; "
                    "expected a positive number."
                )

    def solve(self, graph: AttributedGraph, labels: TrainingLabels, tol: float) -> Solution:
        # `solve_posterior` doubles the walk's rounding error, so the walk gets half of `tol`.
        walk = Walk(graph.transitions, labels.nodes, float(self.alpha), tol / 2)
        degrees = ExtendedFloat.from_floats(graph.transitions.compute_degrees())
        if labels.multi_label:
            return self._solve_one_vs_rest(walk, degrees, labels, tol)
        absorption, error = solve_posterior(
            walk, degrees, labels.nodes, labels.label_matrix, self._compute_prior(labels), tol
        )
        solution = Solution(
            absorption.probabilities, error, absorption.solver, absorption.iterations
        )
        return solution.finalize_probabilities(absorption.reached, labels, tol)

    def _solve_one_vs_rest(
        self, walk: Walk, degrees: ExtendedFloat, labels: TrainingLabels, tol: float
    ) -> Solution:
        """Solve one binary problem per class, against the labeled nodes without that class."""
        class_priors = self._compute_prior(labels) if isinstance(self.prior, Mapping) else None
        if class_priors is not None and class_priors.max() >= 1:
            raise InputError(
                f"with multi-label input, each value of {format_parameter('prior')} must be a "
                f"probability below 1; got {class_priors.max():g}."
            )
        probabilities = np.empty((degrees.shape[0], len(labels.classes)))
        max_error = 0.0
        iterations = 0
        for class_index, has_class in enumerate(labels.label_matrix.T.toarray()):
            report_progress("solving", class_index / len(labels.classes))
            binary_labels = TrainingLabels(
                labels.nodes, (True, False), sparse.csr_array(np.c_[has_class, 1 - has_class])
            )
            prior = (
                self._compute_prior(binary_labels)
                if class_priors is None
                else np.array([class_priors[class_index], 1 - class_priors[class_index]])
            )
            absorption, error = solve_posterior(
                walk, degrees, labels.nodes, binary_labels.label_matrix, prior, tol
            )
            probabilities[:, class_index] = absorption.probabilities[:, 0]
            max_error = max(max_error, error)
            iterations = iterations + absorption.iterations
        solution = Solution(probabilities, max_error, absorption.solver, iterations)
        return solution.finalize_probabilities(absorption.reached, labels, tol)

    def _compute_prior(self, labels: TrainingLabels) -> NDArray[np.float64]:
        if not isinstance(self.prior, Mapping):
            counts: NDArray[np.float64] = labels.label_matrix.sum(axis=0)
            return counts + 1 if self.prior == "labels" else np.ones(len(counts))
        for name in self.prior:
            if name not in labels.classes:
                raise InputError.from_unknown_name(
                    "class", name, labels.classes, "Remove it from the prior."
                )
        for name in labels.classes:
            if name not in self.prior:
                raise InputError(
                    f"{format_parameter('prior')} leaves out class {name!r}; expected a weight "
                    "for every class."
                )
        return np.array([self.prior[name] for name in labels.classes], dtype=float)
