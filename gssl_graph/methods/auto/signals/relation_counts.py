"""A regression on a node's degree by edge type, and on its neighbors' mean of those."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.methods.arrays import Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.context import GraphContext
from gssl_graph.methods.auto.feature_matrices import FeatureMatrix, count_dense_columns
from gssl_graph.methods.auto.signal_protocol import (
    RELATION_COUNT_SOURCE,
    AttributionKey,
    Contributions,
    Term,
)
from gssl_graph.methods.auto.signals.regression import RegressionSignal
from gssl_graph.methods.auto.support import detect_covariate_shift
from gssl_graph.methods.auto.typed_adjacency import (
    TypedAdjacency,
    build_typed_adjacency,
    list_direction_options,
)
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.utils.cache import cached


@dataclass(frozen=True)
class RelationCountSignal(RegressionSignal):
    description: ClassVar[str] = RELATION_COUNT_SOURCE
    needs_local_edges: ClassVar[bool] = True
    directed: bool

    @classmethod
    def fit(cls, context: GraphContext, labels: TrainingLabels) -> Sequence[Self]:
        options = list_direction_options(context.graph, cls.description)
        # With one edge type the matrix holds only degrees, which mislead if the labels were
        # chosen by degree.
        if len(build_typed_adjacency(context.graph, False).edge_types) == 1:
            degrees = context.weighted_graph.scaled_degrees[:, None]
            if detect_covariate_shift(
                degrees[labels.nodes], degrees[context.sample_candidate_nodes(labels)]
            ):
                options.remove(False)
        return cls.select_best(map(cls, options), context, labels)

    @property
    def term(self) -> Term:
        return Term("relations", self.description, hp.WEIGHT_PRIORS["relation_counts"])

    def build_matrix(self, context: GraphContext) -> FeatureMatrix | None:
        return _build_count_features(context.graph, self.directed)

    def attribute_columns(
        self, context: GraphContext, matrix: FeatureMatrix, coefficients: Array, node: int
    ) -> Contributions:
        adjacency, row = build_typed_adjacency(context.graph, self.directed), matrix.values[node]
        deviations = row - _compute_mean_row(context.graph, self.directed)
        by_presence, by_count, by_neighbors = np.split(deviations[:, None] * coefficients, 3)
        counts = np.expm1(np.split(row, 3)[1])
        for column, type_index in enumerate(_select_edge_types(adjacency)):
            name = adjacency.edge_types[type_index]
            yield (
                AttributionKey(f"number of {name}: {counts[column]:.6g}"),
                by_presence[column] + by_count[column],
            )
            yield AttributionKey(f"its neighbours' number of {name}"), by_neighbors[column]


@cached
def _compute_mean_row(graph: AttributedGraph, directed: bool) -> Array:
    """The baseline against which a node's counts are explained."""
    values, is_present = _build_count_features(graph, directed)
    mask = is_present if graph.targets is None else graph.targets
    return np.asarray(values.mean(axis=0, where=mask[:, None], dtype=float))


def _select_edge_types(adjacency: TypedAdjacency) -> NDArray[np.intp]:
    """The indices of the edge types that the most nodes have."""
    node_counts = np.bincount(adjacency.degrees.indices, minlength=len(adjacency.edge_types))
    max_count = count_dense_columns(adjacency.matrix.shape[0])
    return np.sort(np.argsort(-node_counts, kind="stable")[:max_count])


@cached
def _build_count_features(graph: AttributedGraph, directed: bool) -> FeatureMatrix:
    """Three blocks with a column per edge type: presence, log count, and its neighbor mean."""
    adjacency = build_typed_adjacency(graph, directed)
    counts = adjacency.degrees[:, _select_edge_types(adjacency)].toarray()
    log_counts = np.log1p(counts)
    blocks = counts > 0, log_counts, graph.transitions.average_neighbors(log_counts)
    return FeatureMatrix(np.hstack(blocks), counts.any(axis=1))
