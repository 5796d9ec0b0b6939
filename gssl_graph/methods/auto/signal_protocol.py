"""The interface of a signal: a base predictor that gives a log-ratio per node and class."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.methods.arrays import Array, Rows
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.context import GraphContext
from gssl_graph.methods.solution import SolverStats
from gssl_graph.problem.labels import TrainingLabels

RowLookup = Callable[[Rows], Array]
"""Computes the given rows of an array that has a row per node."""

# Users see these as `Part.source`, and as the keys of `Learned.sources`.
CLASS_PRIOR_SOURCE = "how common each class is"
LABEL_SOURCE = "the labels of linked nodes"
RELATION_COUNT_SOURCE = "which relations it has, and how many"
SMOOTHED_FEATURE_SOURCE = "the properties at and around it"


@dataclass(frozen=True)
class Term:
    """One input of the stacking model."""

    name: str
    source: str
    """The description under which explanations group the term."""
    prior: hp.WeightPrior
    is_relational: bool = False
    """Whether it measures the classes of neighbors, and so can have a compatibility matrix."""
    uses_features: bool = False
    """Whether it can classify a node that no walk reaches."""
    is_shift_invariant: bool = False
    """Whether it does not depend on a node's position in the graph. The fallback keeps it."""


class AttributionKey(NamedTuple):
    """The cause of a contribution. Without `text` and `node`, it is the remainder of `source`."""

    text: str | None = None
    node: int | None = None
    source: str | None = None
    """None for the source of the term."""


Contributions = Iterable[tuple[AttributionKey, Array]]
"""Each key with its value for each class."""


@dataclass(frozen=True)
class SignalOutput:
    term: Term
    get_log_ratios: RowLookup
    """A value per node and class: 0 is neutral, and a higher value favors the class."""
    reached: NDArray[np.bool_] | None = None
    """The mask of the nodes that this output alone can classify."""
    solver_stats: SolverStats | None = None
    covariates: Mapping[str, RowLookup] = field(default_factory=dict)
    """Class-independent measures of proximity to the labels, for detecting covariate shift."""
    attribute: Callable[[int], Contributions] | None = None
    """Splits one node's log-ratios into contributions, which may leave a remainder."""


class Signal(Protocol):
    """An instance holds only parameters, so it applies to any graph and any subset of labels."""

    description: ClassVar[str]
    needs_local_edges: ClassVar[bool]
    """Whether it reads single edges, which a graph on a cluster does not allow."""

    @classmethod
    def fit(cls, context: GraphContext, labels: TrainingLabels) -> Sequence[Self]:
        """The instances that are predictive of `labels`, with their parameters tuned."""

    @property
    def terms(self) -> Sequence[Term]: ...

    def compute_outputs(
        self, context: GraphContext, labels: TrainingLabels, tol: float
    ) -> Iterator[SignalOutput]:
        """An output for each of `terms`, computed lazily to limit the peak memory."""


def list_terms(signals: Iterable[Signal]) -> tuple[Term, ...]:
    return tuple(term for signal in signals for term in signal.terms)


def compute_all_outputs(
    signals: Iterable[Signal], context: GraphContext, labels: TrainingLabels, tol: float
) -> Iterator[SignalOutput]:
    for signal in signals:
        yield from signal.compute_outputs(context, labels, tol)


def compute_class_prior(labels: TrainingLabels) -> NDArray[np.float64]:
    """The class frequencies, with add-one smoothing."""
    counts: NDArray[np.float64] = labels.compute_distributions().sum(axis=0) + 1
    return counts / float(counts.sum())


def compute_prior_scores(labels: TrainingLabels) -> NDArray[np.float64]:
    """The scores of a node without any evidence."""
    if not labels.multi_label:
        return np.asarray(np.log(compute_class_prior(labels) * len(labels.classes)))
    counts = labels.label_matrix.sum(axis=0)
    odds: NDArray[np.float64] = (counts + 0.5) / (len(labels.nodes) - counts + 0.5)
    return np.log(odds)


def compute_probability_floor(class_count: int) -> float:
    """What is added to a propagated probability before its logarithm is taken."""
    return max(hp.PROBABILITY_FLOOR / class_count, 1e-3)
