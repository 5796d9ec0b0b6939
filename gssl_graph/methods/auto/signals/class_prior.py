"""The class frequencies among the labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from gssl_graph.methods.arrays import get_float_type
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.context import GraphContext
from gssl_graph.methods.auto.signal_protocol import (
    CLASS_PRIOR_SOURCE,
    SignalOutput,
    Term,
    compute_prior_scores,
)
from gssl_graph.problem.labels import TrainingLabels

_TERM = Term("class frequency", CLASS_PRIOR_SOURCE, hp.WEIGHT_PRIORS["class_prior"])


@dataclass(frozen=True)
class ClassPriorSignal:
    description: ClassVar[str] = CLASS_PRIOR_SOURCE
    needs_local_edges: ClassVar[bool] = False
    terms = (_TERM,)

    @classmethod
    def fit(cls, context: GraphContext, labels: TrainingLabels) -> Sequence[Self]:
        return [cls()]

    def compute_outputs(
        self, context: GraphContext, labels: TrainingLabels, tol: float
    ) -> Iterator[SignalOutput]:
        scores = compute_prior_scores(labels).astype(get_float_type(context.graph))
        log_ratios = np.broadcast_to(scores, (context.graph.node_count, len(scores)))
        yield SignalOutput(_TERM, log_ratios.__getitem__)
