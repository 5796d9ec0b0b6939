"""Local random walks from one node, which attribute its log-ratios to other nodes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gssl_graph.methods.arrays import Array
from gssl_graph.methods.auto.signal_protocol import AttributionKey, Contributions
from gssl_graph.solver import TransitionMatrix

_MAX_EDGES_PER_STEP, _MAX_ATTRIBUTED_NODES = 10_000, 500


class SparseDistribution(NamedTuple):
    """A non-negative weight on each of a few nodes."""

    nodes: NDArray[np.intp]
    probabilities: NDArray[np.float64]

    @classmethod
    def from_node(cls, node: int) -> SparseDistribution:
        return cls(np.array([node]), np.ones(1))

    @classmethod
    def from_sum(cls, *distributions: SparseDistribution) -> SparseDistribution:
        nodes, probabilities = map(np.concatenate, zip(*distributions, strict=True))
        distinct, indices = np.unique(nodes, return_inverse=True)
        return cls(distinct, np.bincount(indices, probabilities, len(distinct)).astype(float))

    def scale_by(self, factors: Any) -> SparseDistribution:
        return SparseDistribution(self.nodes, self.probabilities * factors)

    def select_rows(self, rows: Any) -> SparseDistribution:
        return SparseDistribution(self.nodes[rows], self.probabilities[rows])

    def select_top_nodes(self) -> SparseDistribution:
        order = np.argsort(-self.probabilities, kind="stable")
        return self.select_rows(order[:_MAX_ATTRIBUTED_NODES])

    def take_step(self, transitions: TransitionMatrix) -> SparseDistribution:
        """The distribution after one step, along the `_MAX_EDGES_PER_STEP` most probable edges."""
        indptr = transitions.matrix.indptr
        edge_counts = indptr[self.nodes + 1] - indptr[self.nodes]
        order = np.argsort(-self.probabilities / np.maximum(edge_counts, 1), kind="stable")
        preceding_edges = np.cumsum(edge_counts[order]) - edge_counts[order]
        nodes, probabilities = self.select_rows(order[preceding_edges < _MAX_EDGES_PER_STEP])
        rows = transitions.matrix[nodes]
        lengths = np.diff(rows.indptr)
        step_probabilities = rows.data / np.repeat(transitions.row_sums[nodes], lengths)
        flows = step_probabilities * np.repeat(probabilities, lengths)
        return SparseDistribution.from_sum(SparseDistribution(rows.indices, flows))


def count_visits(
    transitions: TransitionMatrix,
    start: int,
    damping: float,
    step_count: int,
    absorbing: NDArray[np.intp] | None = None,
) -> SparseDistribution:
    """The expected number of visits to each node by a damped walk from `start`."""
    survival = np.full(len(transitions.row_sums), 1 - damping)
    if absorbing is not None:
        survival[absorbing] = 0
    distributions = [SparseDistribution.from_node(start)]
    for _ in range(step_count):
        surviving = distributions[-1].scale_by(survival[distributions[-1].nodes])
        distributions.append(
            surviving.select_rows(surviving.probabilities > 0).take_step(transitions)
        )
    return SparseDistribution.from_sum(*distributions)


def restrict_to_nodes(
    distribution: SparseDistribution, nodes: NDArray[np.intp]
) -> tuple[SparseDistribution, NDArray[np.intp]]:
    """The top entries of `distribution` among the ascending `nodes`, and their indices there."""
    restricted = distribution.select_rows(np.isin(distribution.nodes, nodes)).select_top_nodes()
    return restricted, np.searchsorted(nodes, restricted.nodes)


def attribute_to_nodes(nodes: NDArray[np.intp], values: Array) -> Contributions:
    return zip((AttributionKey(node=node) for node in nodes.tolist()), values, strict=True)


def attribute_log_ratio(nodes: NDArray[np.intp], excess: Array, log_ratio: Array) -> Contributions:
    """Split `log_ratio` = log(1 + x) among `nodes`, in proportion to each one's `excess` in x."""
    total_excess = np.expm1(log_ratio, dtype=float)
    slopes = np.divide(
        log_ratio, total_excess, out=np.ones(len(log_ratio)), where=total_excess != 0
    )
    return attribute_to_nodes(nodes, excess * slopes)
