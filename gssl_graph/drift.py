"""Measures the changed fraction of a run's input, which determines whether auto refits."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.feature_extraction.features import FeatureBlock
from gssl_graph.loading import Problem
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.relations import Relations
from gssl_graph.problem.weights import to_directed_edges
from gssl_graph.utils.values import to_list

# A change is measured against at least this many items, so that a few edges of a rare relation,
# or a few values of a rare feature, do not cause a refit.
_MIN_ARC_COUNT = 200
_MIN_NODE_COUNT = 100
_MIN_TARGET_FRACTION = 0.1
# Terms this rare enter and leave the vocabulary when other nodes change.
_RARE_TERM_COUNT = 5
_RARE_TERM_FRACTION = 0.001
_SCALE_SAMPLE_SIZE = 2000
_ROWS_PER_BLOCK = 10_000


def compute_changed_fraction(old: Problem, new: Problem, new_indices: NDArray[np.intp]) -> float:
    """The largest changed fraction of the labels, nodes, targets, edges or any feature.

    `new_indices` holds each old node's index in `new`, or -1 if it was removed.
    """
    if _get_schema(old) != _get_schema(new):
        return 1.0
    fractions = [_compare_labels(old, new, new_indices)]
    if new.attributed_graph is not old.attributed_graph:
        # A change can be small in the whole graph, and still affect all labels or all targets.
        all_nodes = np.ones(len(new_indices), bool)
        labeled_nodes = np.zeros(len(new_indices), bool)
        labeled_nodes[old.training_labels.nodes] = True
        node_masks = [all_nodes, labeled_nodes, *([] if old.targets is None else [old.targets])]
        new_nodes = np.ones(len(new.graph.nodes), bool)
        old_targets = all_nodes if old.targets is None else old.targets
        new_targets = new_nodes if new.targets is None else new.targets
        min_count = _MIN_TARGET_FRACTION * np.count_nonzero(old_targets)
        fractions += [
            _compare_node_sets(all_nodes, new_nodes, new_indices),
            _compare_node_sets(old_targets, new_targets, new_indices),
            *_compare_edges(
                old.attributed_graph, new.attributed_graph, new_indices, node_masks, min_count
            ),
            *_compare_features(
                old.attributed_graph, new.attributed_graph, new_indices, node_masks, min_count
            ),
        ]
    return float(max(fractions))


def _get_schema(problem: Problem) -> tuple[object, ...]:
    """The attributes of `problem` that must be unchanged for a fitted model to apply."""
    graph = problem.attributed_graph
    return (
        problem.training_labels.classes,
        problem.training_labels.multi_label,
        problem.leaks,
        graph.graph.directed and graph.direction,
        graph.has_relation_weights,
        set(_group_features(graph)),
    )


def _compare_labels(old: Problem, new: Problem, new_indices: NDArray[np.intp]) -> float:
    before, after = old.training_labels, new.training_labels
    common, after_rows, before_rows = np.intersect1d(
        after.nodes, new_indices[before.nodes], return_indices=True
    )
    differences = abs(after.label_matrix[after_rows] - before.label_matrix[before_rows]).sum(axis=1)
    added_or_removed = len(after.nodes) + len(before.nodes) - 2 * len(common)
    return float((np.count_nonzero(differences) + added_or_removed) / len(before.nodes))


def _compare_node_sets(
    old_mask: NDArray[np.bool_], new_mask: NDArray[np.bool_], new_indices: NDArray[np.intp]
) -> float:
    common_count = new_mask[new_indices[old_mask & (new_indices >= 0)]].sum()
    old_count = int(old_mask.sum())
    return float(old_count + new_mask.sum() - 2 * common_count) / max(old_count, 1)


def _compare_edges(
    old: AttributedGraph,
    new: AttributedGraph,
    new_indices: NDArray[np.intp],
    node_masks: list[NDArray[np.bool_]],
    min_count: float,
) -> Iterator[float]:
    """Yield the changed fraction of the arcs at each set of nodes, and of each relation's arcs.

    An added or removed arc counts 1. A reweighted arc counts its relative change.
    """
    if not new.is_local and new.graph is old.graph:  # Only the masking of a feature has changed.
        return
    is_removed = new_indices < 0
    new_count = len(new.graph.nodes)
    node_count = new_count + int(is_removed.sum())
    # The removed nodes are numbered after the nodes of `new`.
    indices = np.where(is_removed, new_count + np.cumsum(is_removed) - 1, new_indices)
    old_relations, new_relations = (
        Relations.from_optional_column(
            graph.get_local_graph("update with a graph"), graph.edge_type
        )
        for graph in (old, new)
    )
    names = dict.fromkeys(old_relations.names + new_relations.names)
    codes = {name: code for code, name in enumerate(names)}
    before = _build_typed_adjacency(old, old_relations, codes, indices, node_count)
    after = _build_typed_adjacency(new, new_relations, codes, np.arange(new_count), node_count)
    changes = abs(after - before).multiply(after.maximum(before).power(-1)).tocoo()
    before = before.tocoo()
    min_count = min(max(_MIN_ARC_COUNT, min_count), max(before.nnz, 1))

    for old_mask in node_masks:
        mask = np.zeros(node_count, bool)
        mask[indices[old_mask]] = True
        changed_arcs, old_arcs = (
            mask[matrix.row] | mask[matrix.col % node_count] for matrix in (changes, before)
        )
        yield changes.data[changed_arcs].sum() / max(old_arcs.sum(), min_count)
    changed_counts = np.bincount(changes.col // node_count, changes.data, len(codes))
    old_counts = np.bincount(before.col // node_count, minlength=len(codes))
    yield (changed_counts / np.maximum(old_counts, min_count)).max(initial=0)


def _build_typed_adjacency(
    graph: AttributedGraph,
    relations: Relations,
    codes: dict[Hashable, int],
    indices: NDArray[np.intp],
    node_count: int,
) -> Any:
    """Total arc weights as CSR, with a row per source and a column per (relation, target)."""
    edge_codes = np.array([codes[name] for name in relations.names], np.int64)[relations.codes]
    sources, targets, weights, arc_codes = to_directed_edges(
        graph.graph, False, graph.weights, edge_codes
    )
    coordinates = indices[sources], arc_codes * node_count + indices[targets]
    matrix = sparse.csr_array((weights, coordinates), (node_count, len(codes) * node_count))
    matrix.eliminate_zeros()
    return matrix


def _group_features(graph: AttributedGraph) -> dict[Hashable, list[FeatureBlock]]:
    """Group the feature blocks by property, type and width. Term counts have the width None."""
    groups: dict[Hashable, list[FeatureBlock]] = {}
    for block in graph.get_feature_blocks():
        width = None if block.numeric_values is None else block.numeric_values.shape[1]
        groups.setdefault((block.name, block.feature_type, width), []).append(block)
    return groups


def _compare_features(
    old: AttributedGraph,
    new: AttributedGraph,
    new_indices: NDArray[np.intp],
    node_masks: list[NDArray[np.bool_]],
    min_count: float,
) -> Iterator[float]:
    """Yield the changed fraction of each feature's values, in each set of nodes."""
    old_rows = np.flatnonzero(new_indices >= 0)
    new_rows, new_groups = new_indices[old_rows], _group_features(new)
    for key, before in _group_features(old).items():
        after = new_groups[key]
        if before[0].numeric_values is None:
            changes = _compare_term_counts(before, after, old_rows, new_rows)
        else:
            pairs = zip(before, after, strict=False)
            changes = np.maximum.reduce(
                [_compare_numbers(*pair, old_rows, new_rows) for pair in pairs]
            )
        is_present = np.any([block.has_value for block in before], axis=0)[old_rows]
        for mask in (old_mask[old_rows] for old_mask in node_masks):
            min_mask_count = max(_MIN_NODE_COUNT, min(min_count, int(mask.sum())))
            value_count = max(int(is_present[mask].sum()), min(min_mask_count, len(old_rows)), 1)
            yield changes[mask].sum() / value_count


def _compare_numbers(
    old: FeatureBlock, new: FeatureBlock, old_rows: NDArray[np.intp], new_rows: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Each row's change from 0 to 1: its Euclidean shift in units of the interquartile range."""
    assert old.numeric_values is not None
    assert new.numeric_values is not None
    sample_rows = np.flatnonzero(old.has_value)
    stride = 1 + len(sample_rows) // _SCALE_SAMPLE_SIZE
    sample = np.nan_to_num(old.numeric_values[sample_rows[::stride]])
    lower, upper = np.quantile(sample, [0.25, 0.75], axis=0)
    changes = np.zeros(len(old_rows))
    for start in range(0, len(old_rows), _ROWS_PER_BLOCK):
        rows = slice(start, start + _ROWS_PER_BLOCK)
        before, after = old.numeric_values[old_rows[rows]], new.numeric_values[new_rows[rows]]
        with np.errstate(all="ignore"):  # A range of 0, or a missing value, gives a shift of 1.
            shifts = np.fmin(np.abs(after - before) / (upper - lower), 1)
        shifts[(before == after) | (np.isnan(before) & np.isnan(after))] = 0
        changes[rows] = np.sqrt(np.square(shifts).mean(axis=1))
    return changes


def _compare_term_counts(
    old: list[FeatureBlock],
    new: list[FeatureBlock],
    old_rows: NDArray[np.intp],
    new_rows: NDArray[np.intp],
) -> NDArray[np.float64]:
    """Each row's change: 1 if a frequent term's count differs, else the fraction that differs."""
    columns: dict[Hashable, int] = {}

    def align_columns(blocks: list[FeatureBlock], rows: NDArray[np.intp]) -> tuple[Any, ...]:
        terms = ((block.is_ngram, term) for block in blocks for term in to_list(block.terms))
        indices = np.array([columns.setdefault(term, len(columns)) for term in terms])
        counts = sparse.hstack([block.counts for block in blocks], "csr")[rows]
        return counts.data, indices[counts.indices], counts.indptr

    aligned = align_columns(old, old_rows), align_columns(new, new_rows)
    before, after = (sparse.csr_array(arrays, (len(old_rows), len(columns))) for arrays in aligned)
    differences, totals = abs(after - before), abs(after) + abs(before)
    node_counts = np.bincount(totals.indices, minlength=len(columns))
    is_frequent = node_counts > max(_RARE_TERM_COUNT, _RARE_TERM_FRACTION * len(old_rows))
    fractions = differences.sum(axis=1) / np.maximum(totals.sum(axis=1), 1e-30)
    return np.where(differences @ is_frequent > 0, 1.0, fractions)
