"""A regression on the rows of the adjacency matrix, as in LINK (Zheleva and Getoor, 2009)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.methods.arrays import Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.context import GraphContext
from gssl_graph.methods.auto.feature_matrices import (
    FeatureMatrix,
    compute_tf_idf,
)
from gssl_graph.methods.auto.signal_protocol import (
    AttributionKey,
    Contributions,
    Term,
)
from gssl_graph.methods.auto.signals.regression import RegressionSignal
from gssl_graph.methods.auto.typed_adjacency import (
    build_typed_adjacency,
    list_direction_options,
)
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.utils.cache import cached


@dataclass(frozen=True)
class AdjacencySignal(RegressionSignal):
    description: ClassVar[str] = "which neighbours it has"
    needs_local_edges: ClassVar[bool] = True
    directed: bool

    @classmethod
    def fit(cls, context: GraphContext, labels: TrainingLabels) -> Sequence[Self]:
        variants = map(cls, list_direction_options(context.graph, cls.description))
        return cls.select_best(variants, context, labels)

    @property
    def term(self) -> Term:
        return Term("neighbours", self.description, hp.WEIGHT_PRIORS["adjacency"])

    def build_matrix(self, context: GraphContext) -> FeatureMatrix | None:
        return _build_adjacency_features(context.graph, self.directed)

    def attribute_columns(
        self, context: GraphContext, matrix: FeatureMatrix, coefficients: Array, node: int
    ) -> Contributions:
        adjacency = build_typed_adjacency(context.graph, self.directed)
        edge_types, shared = (
            adjacency.edge_types,
            _find_shared_columns(context.graph, self.directed),
        )
        columns, values = matrix.get_entries(node)
        for column, row in zip(columns.tolist(), values * coefficients[columns], strict=True):
            if column >= len(shared):
                yield AttributionKey(f"has {edge_types[column - len(shared)]}"), row
            else:
                text = (
                    str(edge_types[adjacency.column_types[shared[column]]])
                    if len(edge_types) > 1
                    else None
                )
                yield AttributionKey(text, int(adjacency.column_nodes[shared[column]])), row


@cached
def _build_adjacency_features(graph: AttributedGraph, directed: bool) -> FeatureMatrix:
    """A column per (edge type, neighbor). With several edge types, also a column per type."""
    adjacency = build_typed_adjacency(graph, directed)
    if len(adjacency.edge_types) == 1:
        return compute_tf_idf(adjacency.matrix)
    neighbors = adjacency.matrix[:, _find_shared_columns(graph, directed)]
    return FeatureMatrix.concatenate(
        [compute_tf_idf(neighbors), compute_tf_idf(adjacency.degrees.sign())]
    )


@cached
def _find_shared_columns(graph: AttributedGraph, directed: bool) -> NDArray[np.intp]:
    """In a typed graph, a neighbor of only one node, such as its name, adds nothing to its type."""
    adjacency = build_typed_adjacency(graph, directed)
    node_counts = np.bincount(adjacency.matrix.indices, minlength=adjacency.matrix.shape[1])
    return np.flatnonzero((node_counts > 1) | (len(adjacency.edge_types) == 1))
