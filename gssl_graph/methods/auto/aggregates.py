"""The trees' numeric inputs: a node's own numbers, and aggregates over its neighborhood."""

from collections.abc import Iterator, Sequence
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np

from gssl_graph.methods.arrays import Array, Float32Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.feature_attribution import format_property_source
from gssl_graph.methods.auto.signal_protocol import RELATION_COUNT_SOURCE, SMOOTHED_FEATURE_SOURCE
from gssl_graph.methods.auto.typed_adjacency import (
    EdgeType,
    TypedAdjacency,
    build_typed_adjacency,
    list_direction_options,
)
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
lazy from gssl_graph.methods.auto.kernels import aggregate_neighbors
lazy from gssl_graph.solver.compiled.kernel import get_csr_arrays

_STATISTIC_LABELS = {"mean": "mean", "sum": "total", "min": "lowest", "max": "highest"}
"""In the order of the rows that `aggregate_neighbors` computes."""
_MAX_FLOAT32_VALUE = 1e30  # Leaves room for sums.


class Aggregate(NamedTuple):
    name: str | None
    """The property; None for the node's degree."""
    column: int = 0
    edge_type: EdgeType | None = None
    hop_count: int = 0
    """0 for the node's own value, 1 along `edge_type`, and 2 along it and back."""
    statistic: str = "mean"
    """"mean", "sum", "min", "max", "count", or "excess" for the node's value minus the mean."""

    @property
    def source(self) -> str:
        if self.name is None:
            return RELATION_COUNT_SOURCE
        is_own = not self.hop_count or self.statistic == "excess"
        return format_property_source(self.name) if is_own else SMOOTHED_FEATURE_SOURCE

    def __str__(self) -> str:
        if self.statistic == "count":
            return f"number of {self.edge_type}"
        name = "degree" if self.name is None else self.name
        name = f"{name}[{self.column}]" if self.column else name
        if not self.hop_count:
            return name
        nodes = "its neighbours by" if self.hop_count == 1 else "the nodes that share its"
        if self.statistic == "excess":
            return f"{name} less the mean of {nodes} {self.edge_type}"
        return f"{_STATISTIC_LABELS[self.statistic]} {name} of {nodes} {self.edge_type}"


def select_aggregates(graph: AttributedGraph, labels: TrainingLabels) -> tuple[Aggregate, ...]:
    """The numeric features, and their aggregates along the labeled nodes' commonest edge types."""
    adjacency = _get_adjacency(graph)
    node_counts = np.bincount(
        adjacency.degrees[labels.nodes].indices, minlength=len(adjacency.edge_types)
    )
    ranked = np.argsort(-node_counts, kind="stable")[: np.count_nonzero(node_counts)]
    counted_types = [adjacency.edge_types[index] for index in ranked[: hp.MAX_SELECTED_INPUTS]]
    aggregated_types = counted_types[: hp.MAX_AGGREGATED_EDGE_TYPES]
    numbers = [
        Aggregate(block.name, column)
        for block in graph.get_feature_blocks()
        if block.numeric_values is not None and block.column_count <= 2 * hp.DENSE_COLUMN_RANGE[1]
        for column in range(block.column_count)
    ]
    aggregates = numbers + [
        Aggregate(None, 0, edge_type, 1, "count") for edge_type in counted_types
    ]
    aggregates += [Aggregate(None, 0, edge_type, 1) for edge_type in aggregated_types]
    variants = [*product((1, 2), _STATISTIC_LABELS), (2, "excess")]
    entries_per_number = graph.node_count * len(variants) * max(len(aggregated_types), 1)
    max_count = int(
        np.clip(2 * hp.MAX_DENSE_ENTRIES // entries_per_number, 2, hp.MAX_SELECTED_INPUTS)
    )
    if len(numbers) > max_count:
        numbers = sorted(numbers, key=lambda number: -_compute_relevance(number, graph, labels))[
            :max_count
        ]
    aggregates += [
        Aggregate(number.name, number.column, edge_type, *variant)
        for number, edge_type, variant in product(numbers, aggregated_types, variants)
    ]
    return tuple(aggregates)


def compute_aggregates(graph: AttributedGraph, aggregates: tuple[Aggregate, ...]) -> Float32Array:
    """A row per node and a column per aggregate, with NaN for what `graph` lacks."""
    if not aggregates:
        return np.empty((graph.node_count, 0), np.float32)

    def build_matrix() -> Float32Array:
        matrix = np.empty((graph.node_count, len(aggregates)), np.float32, order="F")
        for index, column in enumerate(_iterate_columns(graph, aggregates)):
            matrix[:, index] = column
        return matrix

    return graph.cache.get_or_compute("aggregates", build_matrix, version=aggregates)


def _get_adjacency(graph: AttributedGraph) -> TypedAdjacency:
    return build_typed_adjacency(graph, True in list_direction_options(graph, "trees"))


def _iterate_columns(graph: AttributedGraph, aggregates: Sequence[Aggregate]) -> Iterator[Array]:
    adjacency = _get_adjacency(graph)
    # Consecutive aggregates that differ only in their statistic share one pass over the edges.
    for (name, column, edge_type, hop_count), group in groupby(
        aggregates, key=lambda aggregate: aggregate[:-1]
    ):
        values = _read_values(graph, name, column)
        if edge_type is None:
            yield from (values for _ in group)
            continue
        matrix = adjacency.select_edge_type(edge_type)
        last_hop = (
            matrix if hop_count == 1 else adjacency.select_edge_type(edge_type.reverse_direction())
        )
        statistics = _compute_statistics(last_hop, values)
        for aggregate in group:
            if aggregate.statistic == "count":
                yield matrix.sum(axis=1)
                continue
            is_excess = aggregate.statistic == "excess"
            result = statistics["mean" if is_excess else aggregate.statistic]
            if hop_count == 2:
                result = _compute_statistics(matrix, result)["mean"]
            yield values - result if is_excess else result


def _read_values(graph: AttributedGraph, name: str | None, column: int) -> Float32Array:
    if name is None:
        return np.asarray(np.diff(_get_adjacency(graph).matrix.indptr), np.float32)
    for block in graph.get_feature_blocks(name):
        if block.numeric_values is not None and column < block.column_count:
            values = block.numeric_values[:, column]
            return np.clip(values, -_MAX_FLOAT32_VALUE, _MAX_FLOAT32_VALUE).astype(np.float32)
    return np.full(graph.node_count, np.nan, np.float32)


def _compute_statistics(matrix: Any, values: Float32Array) -> dict[str, Float32Array]:
    out = np.full((len(_STATISTIC_LABELS), len(values)), np.nan, np.float32)
    aggregate_neighbors(*get_csr_arrays(matrix)[:2], values, out)
    return dict(zip(_STATISTIC_LABELS, out, strict=True))


def _compute_relevance(number: Aggregate, graph: AttributedGraph, labels: TrainingLabels) -> float:
    """The Kruskal-Wallis statistic across the classes, for a number plus its neighbor mean."""
    values, total = _read_values(graph, number.name, number.column), 0.0
    class_sizes = labels.label_matrix.sum(axis=0) + 1
    for column in (values, _compute_statistics(graph.transitions.matrix, values)["mean"]):
        labeled_values = column[labels.nodes]
        ranks = np.searchsorted(np.sort(labeled_values), labeled_values) / len(labeled_values)
        rank_sums = (ranks - ranks.mean()) @ labels.label_matrix
        total += (rank_sums**2 / class_sizes).sum() / (ranks.var() + 1e-9)
    return total
