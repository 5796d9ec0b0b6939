"""The labels at the end of a metapath: a sequence of one or two edge types."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from gssl_graph.methods.arrays import Array, Rows
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.context import GraphContext
from gssl_graph.methods.auto.signal_protocol import (
    Contributions,
    SignalOutput,
    Term,
)
from gssl_graph.methods.auto.tracing import SparseDistribution, attribute_to_nodes
from gssl_graph.methods.auto.typed_adjacency import (
    EdgeType,
    TypedAdjacency,
    build_typed_adjacency,
    list_direction_options,
)
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.problem.splitters import Folds
from gssl_graph.utils.progress import poll_progress


@dataclass(frozen=True)
class MetapathSignal:
    description: ClassVar[str] = "the labels along typed paths"
    needs_local_edges: ClassVar[bool] = True
    directed: bool
    edge_types: tuple[EdgeType, ...]

    @classmethod
    def fit(cls, context: GraphContext, labels: TrainingLabels) -> Sequence[Self]:
        """Directed metapaths replace the undirected ones only if they are clearly better."""
        best, threshold = [], -1.0
        for directed in list_direction_options(context.graph, cls.description):
            metapaths = _list_candidates(build_typed_adjacency(context.graph, directed), labels)
            signals = [cls(directed, metapath) for metapath in metapaths]
            z_scores = {signal: signal._compute_z_score(context, labels) for signal in signals}
            if (top_score := max(z_scores.values(), default=0)) > threshold:
                ranked = sorted(signals, key=z_scores.__getitem__, reverse=True)[
                    : hp.MAX_SIGNALS_PER_TYPE
                ]
                best = [signal for signal in ranked if z_scores[signal] > hp.MIN_METAPATH_Z_SCORE]
                threshold = hp.SELECTION_MARGIN * top_score + hp.MIN_METAPATH_Z_SCORE
        return best

    @property
    def terms(self) -> Sequence[Term]:
        name = f"labels along {' then '.join(map(str, self.edge_types))}"
        return [Term(name, f"the {name}", hp.WEIGHT_PRIORS["metapath"], is_relational=True)]

    def compute_outputs(
        self, context: GraphContext, labels: TrainingLabels, tol: float
    ) -> Iterator[SignalOutput]:
        adjacency = build_typed_adjacency(context.graph, self.directed)
        matrices = [adjacency.select_edge_type(edge_type) for edge_type in self.edge_types]
        counter = _LabelCounter(labels, context.graph.node_count)
        build_output = _build_one_hop_output if len(matrices) == 1 else _build_two_hop_output
        yield build_output(self.terms[0], counter, matrices)

    def _compute_z_score(self, context: GraphContext, labels: TrainingLabels) -> float:
        """The significance of the covariance between held-out labels and their log-ratios."""
        poll_progress()
        if len(labels.nodes) < 2 * hp.MIN_SAMPLE_COUNT:
            return 0.0
        rows = context.node_order.shuffle_labeled_nodes(labels.nodes)[: hp.SAMPLE_SIZE // 2]
        log_ratios, tested_rows = [], []
        for is_held_out in Folds.from_shuffled_rows(len(rows), hp.INNER_FOLD_COUNT):
            training_rows = np.delete(np.arange(len(labels.nodes)), rows[is_held_out])
            (output,) = self.compute_outputs(context, labels.select_rows(training_rows), 1)
            log_ratios.append(output.get_log_ratios(labels.nodes[rows[is_held_out]]))
            tested_rows.append(rows[is_held_out])
            if len(rows) < len(labels.nodes):  # With so many labels, one fold has enough power.
                break
        predictions, y_true = (
            np.vstack(log_ratios),
            labels.label_matrix[np.concatenate(tested_rows)].toarray(),
        )
        products = ((predictions - predictions.mean(axis=0)) * (y_true - y_true.mean(axis=0))).sum(
            axis=1
        )
        return float(abs(products.sum()) / np.sqrt((products**2).sum() + 1e-12))


class _LabelCounter:
    """Turns counts of the labels among a node's neighbors into log-ratios."""

    def __init__(self, labels: TrainingLabels, node_count: int) -> None:
        entries = sparse.hstack([labels.label_matrix, np.ones((len(labels.nodes), 1))], "coo")
        coordinates, shape = (
            (labels.nodes[entries.row], entries.col),
            (node_count, entries.shape[1]),
        )
        self.indicators = sparse.csr_array((entries.data.astype(np.float32), coordinates), shape)
        """A row per node and a column per class. The last column is 1 at every labeled node."""
        outcome_count = 2 if labels.multi_label else len(labels.classes)
        rates = (labels.label_matrix.sum(axis=0) + 1) / (len(labels.nodes) + outcome_count)
        self.base_rates, self._multi_label = rates.astype(np.float32), labels.multi_label

    def compute_log_ratios(self, counts: Any) -> Array:
        """`counts` holds sums of rows of `indicators`. They are smoothed towards the base rates."""
        counts, rates = counts.toarray(), self.base_rates
        floor, pseudo_count = hp.RATIO_FLOOR / len(rates), hp.METAPATH_PSEUDO_COUNT
        fractions = (counts[:, :-1] + pseudo_count * rates) / (counts[:, -1:] + pseudo_count)
        log_ratios: Array = np.log((fractions + floor) / (rates + floor))
        if self._multi_label:
            log_ratios -= np.log((1 - fractions + floor) / (1 - rates + floor))
        return log_ratios


def _build_one_hop_output(
    term: Term, counter: _LabelCounter, matrices: Sequence[Any]
) -> SignalOutput:
    (matrix,), indicators = matrices, counter.indicators

    def get_log_ratios(rows: Rows) -> Array:
        return counter.compute_log_ratios(matrix[rows] @ indicators)

    def attribute_to_neighbors(node: int) -> Contributions:
        row = matrix[[node]]
        is_labeled = np.diff(indicators.indptr)[row.indices] > 0
        nodes, weights = (
            SparseDistribution(row.indices, row.data).select_rows(is_labeled).select_top_nodes()
        )
        excess = weights[:, None] * (indicators[nodes].toarray()[:, :-1] - counter.base_rates)
        totals, log_ratios = excess.sum(axis=0), get_log_ratios(np.array([node]))[0]
        slopes = np.divide(
            log_ratios, totals, out=np.zeros(len(totals)), where=np.abs(totals) > 1e-3
        )
        return attribute_to_nodes(nodes, excess * slopes)

    return SignalOutput(term, get_log_ratios, attribute=attribute_to_neighbors)


def _build_two_hop_output(
    term: Term, counter: _LabelCounter, matrices: Sequence[Any]
) -> SignalOutput:
    """Sums the log-ratios of the n intermediate nodes. They are correlated, so it divides by √n."""
    first_hop, second_hop = matrices
    counts = second_hop @ counter.indicators
    has_labels = np.diff(counts.indptr) > 0
    intermediate_rows = np.cumsum(has_labels, dtype=np.int32) - 1
    intermediate_ratios = counter.compute_log_ratios(counts[has_labels])

    def get_log_ratios(rows: Rows) -> Array:
        edges = first_hop[rows]
        edges.data = edges.data * has_labels[edges.indices]
        edges.eliminate_zeros()
        arrays = edges.data, intermediate_rows[edges.indices], edges.indptr
        edges = sparse.csr_array(arrays, (edges.shape[0], len(intermediate_ratios)))
        return np.asarray(
            edges @ intermediate_ratios / np.sqrt(np.maximum(edges.sum(axis=1), 1))[:, None]
        )

    def attribute_to_intermediates(node: int) -> Contributions:
        row = first_hop[[node]]
        neighbors = SparseDistribution(row.indices, row.data).select_rows(has_labels[row.indices])
        factor = max(neighbors.probabilities.sum(), 1) ** -0.5
        nodes, weights = neighbors.scale_by(factor).select_top_nodes()
        return attribute_to_nodes(
            nodes, weights[:, None] * intermediate_ratios[intermediate_rows[nodes]]
        )

    return SignalOutput(term, get_log_ratios, attribute=attribute_to_intermediates)


def _list_candidates(
    adjacency: TypedAdjacency, labels: TrainingLabels
) -> list[tuple[EdgeType, ...]]:
    """The metapaths that most often lead from one labeled node to another."""
    edge_types, is_labeled = adjacency.edge_types, np.zeros(adjacency.matrix.shape[0], np.float32)
    is_labeled[labels.nodes] = 1
    # By node and edge type: whether an edge leads to a label, and how many arrive from labels.
    leads_to_label = adjacency.sum_by_edge_type(is_labeled).sign()
    coordinates = adjacency.column_nodes, adjacency.column_types
    arrivals = sparse.csr_array((is_labeled @ adjacency.matrix, coordinates), leads_to_label.shape)
    one_hop_counts, two_hop_counts = (
        is_labeled @ leads_to_label,
        (arrivals.T @ leads_to_label).toarray(),
    )
    # A metapath that returns along the same relation must end at another label than it started at.
    shared_counts = (arrivals * (arrivals > 1)).sum(axis=0)
    indices = {edge_type: index for index, edge_type in enumerate(edge_types)}
    for edge_type, index in indices.items():
        if (reverse_index := indices.get(edge_type.reverse_direction())) is not None:
            two_hop_counts[index, reverse_index] = shared_counts[index]
    candidates = []
    for hop_count, counts in enumerate((one_hop_counts, two_hop_counts), 1):
        top = np.argsort(-counts, None, kind="stable")[: hop_count * hp.MAX_SIGNALS_PER_TYPE]
        for path in zip(*np.unravel_index(top, counts.shape), strict=True):
            if counts[path]:
                candidates.append(tuple(edge_types[index] for index in path))
    return candidates
