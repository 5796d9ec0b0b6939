"""Masking of one relation, or of the edges of a graph without relations.

Edges also carry features and labels further than a node's own values do. So they are masked only
if that costs the targets nothing.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
lazy from scipy.sparse import csgraph

from gssl_graph.problem.evidence import EdgeEvidence, Mask, list_evidence
from gssl_graph.problem.leakage.comparison import (
    DECISIVE_CORRELATION,
    MIN_HOLDER_COUNT,
    MIN_SAMPLE_COUNT,
    NEARLY_ALL,
    STRONG_CORRELATION,
    Comparison,
)
from gssl_graph.problem.leakage.descriptions import format_examples

_MAX_CLASS_NODES_PER_CLASS = 3
_MIN_CLASS_NODE_RECALL = 0.5


class EdgeMask(NamedTuple):
    weights: NDArray[np.float64]
    """The weight of every edge of the graph, with 0 for the masked ones."""
    leak: str


def mask_edges(
    evidence: EdgeEvidence, comparison: Comparison, weights: NDArray[np.float64]
) -> EdgeMask | None:
    """`weights` without the edges of `evidence` that the targets lack; None if they lack none."""
    if np.count_nonzero(evidence.has_value[comparison.labels.nodes]) < MIN_HOLDER_COUNT:
        return None
    for nodes, leak in _iterate_leaks(evidence, comparison):
        graph, is_masked = evidence.graph, np.zeros(len(weights), bool)
        is_masked[evidence.edges] = True
        is_masked &= nodes[graph.sources] | nodes[graph.targets]
        masked_weights = np.where(is_masked, 0, weights)
        if not _disconnects_targets(comparison, weights, masked_weights):
            return EdgeMask(masked_weights, leak)
    return None


def _iterate_leaks(evidence: EdgeEvidence, comparison: Comparison) -> Iterator[tuple[Mask, str]]:
    """Yield the nodes whose edges leak, with a description, from the widest mask down."""
    rows, is_typed = evidence.select_rows(comparison.labels.nodes), not evidence.is_only_relation
    if is_typed and (
        _lacks_relation(evidence, comparison, rows) or _lacks_neighbors(evidence, comparison, rows)
    ):
        yield evidence.has_value, evidence.description
    if (is_class_node := _find_class_nodes(evidence, comparison, rows)).any():
        # A relation that is missing on exactly these nodes would leak as much as their edges did.
        has_other_edge = (rows @ ~is_class_node)[rows @ is_class_node > 0] > 0
        if is_typed and has_other_edge.mean() <= 1 - NEARLY_ALL:
            yield evidence.has_value, evidence.description
        yield is_class_node, _describe_nodes(evidence, is_class_node)
    if is_typed and (is_excess := _select_excess_holders(evidence, comparison, rows)) is not None:
        yield is_excess, f"{evidence.description} on some known nodes"


def _lacks_relation(evidence: EdgeEvidence, comparison: Comparison, rows: Any) -> bool:
    """Whether the relation predicts the class, and the targets have no edge of it."""
    has_value, labels = evidence.has_value, comparison.labels
    may_be_class_nodes = _may_be_class_nodes(rows, comparison)
    if comparison.target_count < MIN_SAMPLE_COUNT <= len(labels.nodes):
        # With too few targets to compare, only a relation that determines the class is a leak.
        correlations = comparison.compute_correlations(rows) if may_be_class_nodes else ()
        return bool(len(correlations) and np.mean(correlations) > DECISIVE_CORRELATION)
    # Inferred targets may include nodes of no interest, which lack what the true targets have.
    follows_labels = (
        comparison.graph.targets is not None
        or may_be_class_nodes
        or has_value[labels.nodes].mean() >= NEARLY_ALL
        or comparison.marks_class(has_value, min_recall=0)
    )
    return (
        follows_labels
        and comparison.is_lacking(evidence, has_value)
        and comparison.predicts_by_input(rows, has_value)
    )


def _may_be_class_nodes(rows: Any, comparison: Comparison) -> bool:
    max_count = _MAX_CLASS_NODES_PER_CLASS * len(comparison.labels.classes)
    return len(np.unique(rows.indices)) <= max_count


def _lacks_neighbors(evidence: EdgeEvidence, comparison: Comparison, rows: Any) -> bool:
    """Whether the labeled nodes share neighbors, and the targets have others, as future races."""
    nodes, split_keys = comparison.labels.nodes, comparison.graph.split_keys
    if split_keys and split_keys.parameter == "group":  # Held-out groups lack them too.
        return False
    labeled_counts = np.bincount(rows.indices, minlength=rows.shape[1])
    is_shared = rows @ (labeled_counts > 1) > 0
    if labeled_counts[nodes].any() or is_shared.mean() <= 0.5:
        return False
    is_covered = evidence.find_holders(labeled_counts > 0) | (labeled_counts > 0)
    is_covered[nodes] = is_shared
    if not comparison.restrict_targets(evidence.has_value).is_lacking(evidence, is_covered):
        return False
    # Either sign misleads: a race has three places on the podium, so its entries disagree.
    correlations = np.abs(comparison.compute_correlations(rows))
    is_informative = (correlations > comparison.min_significant_correlation).any()
    return bool(is_informative) and not _has_predictive_neighbors(evidence, comparison, rows)


def _has_predictive_neighbors(evidence: EdgeEvidence, comparison: Comparison, rows: Any) -> bool:
    """Whether the neighbors' other inputs, such as a customer's shop's city, predict the class."""
    neighbors = np.unique(rows.indices)
    return any(
        comparison.predicts_class(other.select_rows(neighbors), groups=rows[:, neighbors])
        for other in list_evidence(comparison.graph)
        if other is not evidence and other.has_value[neighbors].any()
    )


def _find_class_nodes(evidence: EdgeEvidence, comparison: Comparison, rows: Any) -> Mask:
    """The unlabeled nodes that link to most of one class, and to almost no unlabeled node."""
    min_count = max(_MIN_CLASS_NODE_RECALL * comparison.class_counts.min(), MIN_HOLDER_COUNT)
    is_eligible = np.bincount(rows.indices, minlength=rows.shape[1]) >= min_count
    if not is_eligible.any():  # The usual case, which needs no count per class.
        return is_eligible
    is_eligible &= comparison.find_class_markers(rows, _MIN_CLASS_NODE_RECALL)
    is_eligible &= ~comparison.is_labeled
    if (targets := comparison.graph.targets) is not None:
        is_eligible &= ~targets
    if not is_eligible.any():
        return is_eligible
    unlabeled_counts = np.zeros(len(is_eligible))
    neighbors = np.flatnonzero(is_eligible)
    unlabeled_counts[neighbors] = evidence.select_rows(neighbors) @ ~comparison.is_labeled
    comparison = comparison.restrict_targets(evidence.has_value | evidence.is_only_relation)
    return comparison.find_leaking_values(evidence, unlabeled_counts, is_eligible, NEARLY_ALL)


def _describe_nodes(evidence: EdgeEvidence, is_selected: Mask) -> str:
    names = sorted(
        repr(evidence.graph.nodes[node]) for node in np.flatnonzero(is_selected).tolist()
    )
    return f"{evidence.description} at {format_examples('node', names)}"


def _select_excess_holders(
    evidence: EdgeEvidence, comparison: Comparison, rows: Any
) -> Mask | None:
    """Some labeled nodes, if fewer targets have an edge to a class node. The rest serve those."""
    if comparison.is_labeled[rows.indices].any() or not _may_be_class_nodes(rows, comparison):
        return None
    is_excess = comparison.select_excess_holders(evidence.has_value)
    is_leak = is_excess is not None and comparison.predicts_class(rows, STRONG_CORRELATION)
    return is_excess if is_leak else None


def _disconnects_targets(
    comparison: Comparison, weights: NDArray[np.float64], masked_weights: NDArray[np.float64]
) -> bool:
    """Whether more than a few targets would lose their last path to a labeled node."""
    before, after = (_count_reached_targets(comparison, item) for item in (weights, masked_weights))
    return after < NEARLY_ALL * before and not comparison.is_rare_on_targets(
        len(comparison.labels.nodes), before - after
    )


def _count_reached_targets(comparison: Comparison, weights: NDArray[np.float64]) -> int:
    graph, has_weight = comparison.graph.graph, weights > 0
    coordinates = graph.sources[has_weight], graph.targets[has_weight]
    shape = len(graph.nodes), len(graph.nodes)
    adjacency = sparse.coo_array((weights[has_weight], coordinates), shape)
    components = csgraph.connected_components(adjacency, directed=False)[1]
    return int(np.isin(components[comparison.is_target], components[comparison.labels.nodes]).sum())
