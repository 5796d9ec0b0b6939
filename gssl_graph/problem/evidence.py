"""Each input of a run, a property or a relation, as a sparse matrix of the nodes' values."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.feature_extraction.features import FeatureBlock
from gssl_graph.graph import Graph
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.solver import get_entry_rows
from gssl_graph.utils.cache import cached

type Mask = NDArray[np.bool_]

_BIN_COUNT = 16


class Evidence(ABC):
    """One input. Its values are terms, quantile bins of a number, or neighbors."""

    @property
    @abstractmethod
    def description(self) -> str:
        """Such as "the property 'shelf'"."""

    @property
    @abstractmethod
    def matrix(self) -> Any:
        """CSR, with a row per node, a column per value, and a positive entry where it has one."""

    @property
    @abstractmethod
    def has_value(self) -> Mask:
        """The mask of the nodes that have the input."""

    def select_rows(self, nodes: NDArray[np.intp]) -> Any:
        """The rows of `matrix` at `nodes`, with a single entry of 1 per value."""
        rows = self._slice_rows(nodes)
        rows.sum_duplicates()
        return sparse.csr_array((np.ones(rows.nnz), rows.indices, rows.indptr), rows.shape)

    def count_values(self, nodes: NDArray[np.intp]) -> NDArray[np.intp]:
        """For each value, the number of `nodes` that have it."""
        rows = self.select_rows(nodes)
        return np.bincount(rows.indices, minlength=rows.shape[1])

    def find_holders(self, is_selected: Mask) -> Mask:
        """The mask of the nodes that have a value in the mask `is_selected`."""
        return np.asarray(self.matrix @ is_selected.astype(self.matrix.dtype) > 0)

    def compute_coverage(self, training_nodes: NDArray[np.intp], nodes: NDArray[np.intp]) -> Mask:
        """Whether each of `nodes` shares a value with one of `training_nodes` other than itself."""
        counts, rows = self.count_values(training_nodes), self.select_rows(nodes)
        entry_rows = get_entry_rows(rows)
        is_shared = counts[rows.indices] > np.isin(nodes, training_nodes)[entry_rows]
        return np.bincount(entry_rows[is_shared], minlength=len(nodes)) > 0

    def _slice_rows(self, nodes: NDArray[np.intp]) -> Any:
        return self.matrix[nodes]


@dataclass(frozen=True, eq=False)
class PropertyEvidence(Evidence):
    name: str
    blocks: tuple[FeatureBlock, ...]

    @property
    def description(self) -> str:
        return f"the property {self.name!r}"

    @cached_property
    def matrix(self) -> Any:
        """The columns of `term_blocks` come first, in their order."""
        blocks = [block for block in self.blocks if block.numeric_values is not None]
        matrices = [*(block.counts for block in self.term_blocks), *map(_bin_numbers, blocks)]
        matrix = matrices[0] if len(matrices) == 1 else sparse.hstack(matrices, "csr")
        ones = np.ones(matrix.nnz, np.float32)
        return sparse.csr_array((ones, matrix.indices, matrix.indptr), matrix.shape)

    @cached_property
    def has_value(self) -> Mask:
        masks = [block.has_value for block in self.blocks if not block.is_absence_indicator]
        return np.asarray(np.any(masks, axis=0))

    @property
    def term_blocks(self) -> list[FeatureBlock]:
        return [
            block
            for block in self.blocks
            if block.numeric_values is None and not block.is_absence_indicator
        ]


@dataclass(frozen=True, eq=False)
class EdgeEvidence(Evidence):
    """A node's values are its neighbors in either direction, so `matrix` is symmetric."""

    graph: Graph
    edges: NDArray[Any]
    """The indices or the mask of its edges in `graph`."""
    relation: Hashable
    is_only_relation: bool
    adjacency: Any = None
    """`matrix`, if it has been built for another purpose."""

    @property
    def description(self) -> str:
        return "the edges" if self.is_only_relation else f"the relation {self.relation!r}"

    @cached_property
    def matrix(self) -> Any:
        """The other methods avoid it, since building one for each relation is slow."""
        if self.adjacency is not None:
            return self.adjacency
        return self._build_rows(np.ones(len(self.graph.nodes), bool))

    @cached_property
    def has_value(self) -> Mask:
        if self.adjacency is not None:
            return np.asarray(np.diff(self.adjacency.indptr) > 0)
        has_edge, (sources, targets) = np.zeros(len(self.graph.nodes), bool), self._endpoints
        has_edge[sources] = has_edge[targets] = True
        return has_edge

    def find_holders(self, is_selected: Mask) -> Mask:
        if self.adjacency is not None:
            return super().find_holders(is_selected)
        holders, (sources, targets) = np.zeros_like(is_selected), self._endpoints
        holders[sources[is_selected.take(targets)]] = True
        holders[targets[is_selected.take(sources)]] = True
        return holders

    def _slice_rows(self, nodes: NDArray[np.intp]) -> Any:
        if self.adjacency is not None:
            return self.adjacency[nodes]
        is_selected = np.zeros(len(self.graph.nodes), bool)
        is_selected[nodes] = True
        return self._build_rows(is_selected)[nodes]

    def _build_rows(self, is_selected: Mask) -> Any:
        """`matrix`, with only the rows in the mask `is_selected` filled."""
        sources, targets = self._endpoints
        forward, backward = (np.flatnonzero(is_selected.take(nodes)) for nodes in self._endpoints)
        rows = np.append(sources[forward], targets[backward])
        columns = np.append(targets[forward], sources[backward])
        shape = len(is_selected), len(is_selected)
        return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)

    @cached_property
    def _endpoints(self) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
        """The sources and the targets of the edges that are not self-loops."""
        sources, targets = self.graph.sources[self.edges], self.graph.targets[self.edges]
        is_link = sources != targets
        return (sources, targets) if is_link.all() else (sources[is_link], targets[is_link])

    def compute_coverage(self, training_nodes: NDArray[np.intp], nodes: NDArray[np.intp]) -> Mask:
        """A neighbor of a training node is covered too."""
        is_neighbor = self.count_values(training_nodes)[nodes] > 0
        return is_neighbor | super().compute_coverage(training_nodes, nodes)


@cached
def list_evidence(graph: AttributedGraph) -> Sequence[Evidence]:
    """An item per property, then per relation. Edges on a cluster have none."""
    blocks_by_name: dict[str, list[FeatureBlock]] = {}
    for block in graph.get_feature_blocks():
        blocks_by_name.setdefault(block.name, []).append(block)
    names = sorted(blocks_by_name, key=str)
    properties = (PropertyEvidence(name, tuple(blocks_by_name[name])) for name in names)
    return (*properties, *(_iterate_edge_evidence(graph) if graph.is_local else ()))


def _iterate_edge_evidence(graph: AttributedGraph) -> Iterator[EdgeEvidence]:
    relations, has_weight = graph.relations, graph.weights > 0
    if not relations or len(relations.names) < 2:
        name = next(iter(relations.names), None) if relations else None
        adjacency = graph.transitions.matrix if graph.direction == "both" else None
        yield EdgeEvidence(graph.graph, has_weight, name, True, adjacency)
        return
    edges = np.flatnonzero(has_weight)
    # NumPy sorts 16-bit integers in linear time.
    codes = relations.codes[edges].astype(np.min_scalar_type(len(relations.names)))
    bounds = np.cumsum(np.bincount(codes, minlength=len(relations.names)))[:-1]
    groups = np.split(edges[np.argsort(codes, kind="stable")], bounds)
    for name, group in zip(relations.names, groups, strict=True):
        if len(group):
            yield EdgeEvidence(graph.graph, group, name, False)


def _bin_numbers(block: FeatureBlock) -> Any:
    """One-hot quantile bins of a scalar, as CSR. A dense vector has a single bin."""
    assert block.numeric_values is not None
    has_value = block.has_value
    bins = np.zeros(np.count_nonzero(has_value), np.int32)
    if block.is_scalar and len(bins):
        values = block.numeric_values[has_value, 0]
        quantiles = np.unique(np.sort(values)[np.arange(_BIN_COUNT) * len(values) // _BIN_COUNT])
        # A value that fills a quantile, such as a fill value of 0, gets a bin of its own.
        edges = np.union1d(quantiles, np.nextafter(quantiles, np.inf))
        bins = (np.searchsorted(edges, values, "right") - 1).astype(np.int32)
    arrays = np.ones(len(bins), np.float32), bins, np.append(0, np.cumsum(has_value))
    return sparse.csr_array(arrays, (len(has_value), bins.max(initial=0) + 1))
