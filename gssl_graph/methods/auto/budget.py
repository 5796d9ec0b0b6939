"""How much work auto spends on a graph, which tapers as a pass over the graph gets expensive."""

from typing import NamedTuple

import numpy as np

from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.out_of_fold import count_sampled_classes
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.canonical_form import CanonicalForm
from gssl_graph.problem.labels import TrainingLabels


class FoldBudget(NamedTuple):
    fold_count: int
    min_row_count: int
    """No further fold is computed once the out-of-fold set has this many rows."""
    max_row_count: int


def compute_effort(graph: AttributedGraph, labels: TrainingLabels, cost_factor: float = 1) -> float:
    """1 up to half of `MAX_PASS_COST`, falling linearly to 0 at `MAX_PASS_COST`."""
    pass_cost = (graph.transitions.matrix.nnz + graph.node_count) * len(labels.classes)
    return float(np.clip(2 - 2 * cost_factor * pass_cost / hp.MAX_PASS_COST, 0, 1))


def interpolate_count(counts: tuple[int, int], effort: float) -> int:
    """`counts` holds the values at an `effort` of 0 and of 1."""
    return round(counts[0] + effort * (counts[1] - counts[0]))


def plan_folds(
    graph: AttributedGraph, labels: TrainingLabels, tries_trees: bool, solves_walks: bool
) -> FoldBudget:
    max_row_count, max_fold_count = compute_max_row_count(labels, tries_trees), hp.FOLD_COUNTS[1]
    if tries_trees:
        return FoldBudget(max_fold_count, max_row_count * 2 // 3, max_row_count)
    min_row_count = interpolate_count(hp.SUFFICIENT_ROW_COUNTS, compute_effort(graph, labels))
    effort = compute_effort(graph, labels, hp.SOLVE_COST_FACTOR if solves_walks else 1)
    # More folds cost nothing as long as the first one has enough rows, with some unreached.
    free_fold_count = min(
        int(len(labels.nodes) / (1.5 * hp.SUFFICIENT_ROW_COUNTS[0])), max_fold_count
    )
    fold_count = max(interpolate_count(hp.FOLD_COUNTS, effort), free_fold_count)
    return FoldBudget(fold_count, min(min_row_count, max_row_count // 2), max_row_count)


def compute_max_row_count(labels: TrainingLabels, tries_trees: bool) -> int:
    row_count = hp.MAX_TRAINING_ROWS if tries_trees else 2 * hp.SUFFICIENT_ROW_COUNTS[1]
    return min(row_count, hp.MAX_OUT_OF_FOLD_ENTRIES // count_sampled_classes(len(labels.classes)))


def has_labels_for_trees(graph: AttributedGraph, labels: TrainingLabels) -> bool:
    """Trees gain most from numeric features, and nothing without features or relations."""
    if not graph.is_local:
        return False
    blocks = graph.get_feature_blocks()
    if any(block.numeric_values is not None for block in blocks):
        return len(labels.nodes) >= hp.MIN_LABELS_FOR_NUMERIC_TREES
    has_relations = graph.relations is not None and len(graph.relations.names) > 1
    return bool(blocks or has_relations) and len(labels.nodes) >= hp.MIN_LABELS_FOR_TREES


def select_input_order(graph: AttributedGraph, labels: TrainingLabels) -> CanonicalForm:
    """The canonical form if the run may have trees. The other learners do not amplify rounding."""
    if has_labels_for_trees(graph, labels):
        return CanonicalForm.from_input(graph, labels)
    return CanonicalForm(graph, labels)
