"""The graph as the signals receive it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.problem.node_order import NodeOrder
from gssl_graph.problem.node_types import find_candidate_nodes
from gssl_graph.utils.cache import Cache


@dataclass(frozen=True)
class GraphContext:
    graph: AttributedGraph
    """With the user's edge weights. Its cache holds what no label affects."""
    weighted_graph: AttributedGraph
    """With the learned relation weights too. Propagation and smoothing use it."""
    node_order: NodeOrder

    @classmethod
    def from_graph(cls, graph: AttributedGraph, labels: TrainingLabels) -> Self:
        """The context serves `labels` and any subset of them."""
        return cls(graph, graph, NodeOrder(graph, labels))

    @property
    def cache(self) -> Cache:
        """For values that depend on the relation weights."""
        return self.weighted_graph.cache

    def with_relation_weights(self, relation_weights: Mapping[Hashable, float]) -> Self:
        return replace(self, weighted_graph=self.graph.with_learned_weights(relation_weights))

    def find_candidate_nodes(self, labels: TrainingLabels) -> NDArray[np.bool_]:
        """The mask of the unlabeled nodes that have a labeled node's type."""
        return find_candidate_nodes(self.graph, labels)

    def sample_candidate_nodes(self, labels: TrainingLabels) -> NDArray[np.intp]:
        return self.node_order.sample_by_labels(self.find_candidate_nodes(labels), hp.SAMPLE_SIZE)
