"""Regressions on a node's own properties: on all of them, and on each predictive one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from gssl_graph.methods.arrays import Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.context import GraphContext
from gssl_graph.methods.auto.feature_attribution import (
    attribute_to_properties,
    format_property_source,
)
from gssl_graph.methods.auto.feature_matrices import FeatureMatrix, build_feature_matrix
from gssl_graph.methods.auto.signal_protocol import (
    Contributions,
    Term,
)
from gssl_graph.methods.auto.signals.regression import RegressionSignal
from gssl_graph.problem.labels import TrainingLabels


@dataclass(frozen=True)
class NodeFeatureSignal(RegressionSignal):
    description: ClassVar[str] = "a node's own properties"
    needs_local_edges: ClassVar[bool] = False
    name: str | None
    """The property that the signal uses; None if it uses several."""
    is_joint: bool
    """Whether it uses all properties. Otherwise it uses `name` alone, with a number binned."""

    @classmethod
    def fit(cls, context: GraphContext, labels: TrainingLabels) -> Sequence[Self]:
        if not (blocks := context.graph.get_feature_blocks()):
            return []
        names = list(dict.fromkeys(block.name for block in blocks))
        joint = cls(names[0] if len(names) == 1 else None, True).tune_ridge(context, labels)
        if len(names) == 1 and not any(block.is_scalar for block in blocks):
            return [joint]
        signals = [cls(name, False).tune_ridge(context, labels) for name in names]
        signals.sort(key=lambda signal: -signal.ridge.gain)
        best = signals[: hp.MAX_SIGNALS_PER_TYPE]
        return [
            joint,
            *(signal for signal in best if signal.ridge.gain > hp.MIN_LOG_LIKELIHOOD_GAIN),
        ]

    @property
    def term(self) -> Term:
        source = (
            "its properties together" if self.name is None else format_property_source(self.name)
        )
        if not self.is_joint:
            return Term(
                f"own {self.name!r}", source, hp.WEIGHT_PRIORS["single_feature"], uses_features=True
            )
        return Term(
            "own features",
            source,
            hp.WEIGHT_PRIORS["node_features"],
            uses_features=True,
            is_shift_invariant=self.ridge.gain > hp.MIN_LOG_LIKELIHOOD_GAIN,
        )

    @property
    def _single_name(self) -> str | None:
        return None if self.is_joint else self.name

    def build_matrix(self, context: GraphContext) -> FeatureMatrix | None:
        if not context.graph.get_feature_blocks(self._single_name):
            return None
        return build_feature_matrix(context.graph, self._single_name)

    def attribute_columns(
        self, context: GraphContext, matrix: FeatureMatrix, coefficients: Array, node: int
    ) -> Contributions:
        columns, values = matrix.get_entries(node)
        return attribute_to_properties(
            context.graph, node, columns, values * coefficients[columns], self._single_name
        )
