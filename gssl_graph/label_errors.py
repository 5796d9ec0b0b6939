"""Detection of label errors (`suspects`) from cross-validated predictions."""

from collections.abc import Hashable

import numpy as np

from gssl_graph.model_selection.cross_validation import predict_all_held_out
from gssl_graph.problem.node_order import NodeOrder
from gssl_graph.problem.tie_breaking import argsort_descending
from gssl_graph.result import Result, check_result

_MIN_MARGIN = 2e-3
"""Twice the solver tolerance of cross-validation. A smaller difference may be a numerical error."""
_MIN_PROBABILITY = 1e-300
_LOG_ODDS_DECIMALS = 9
"""Further digits depend on the order of summation, and must not break ties."""


def suspects(result: Result) -> dict[Hashable, Hashable]:
    """Probable label errors: a mapping from node to predicted class, most probable error first.

    Every label is held out and predicted from the others. It is listed if another class is more
    probable, and ranked by the odds against it. The only label of a class is never listed, and
    neither is an audit label: to correct only those that the model doubts would bias the audit.
    """
    labels = check_result(result).problem.training_labels
    probabilities = predict_all_held_out(result).probabilities.copy()
    probabilities[~labels.find_predictable_labels()] = np.nan
    y_true = labels.compute_class_mask()
    if labels.multi_label:
        label_probabilities = np.where(y_true, probabilities, 1).min(axis=1)
    else:
        label_probabilities = (probabilities * y_true).max(axis=1)
    alternatives = np.where(y_true, 0, probabilities)
    best_alternatives = alternatives.max(axis=1)
    rows = np.flatnonzero(best_alternatives - label_probabilities > _MIN_MARGIN)
    odds = best_alternatives[rows] / np.maximum(label_probabilities[rows], _MIN_PROBABILITY)
    log_odds = np.log(odds).round(_LOG_ODDS_DECIMALS)
    node_order = NodeOrder(result.problem.attributed_graph, labels)
    rows = rows[argsort_descending(log_odds, labels.nodes[rows], node_order)]
    return {
        result.nodes[int(labels.nodes[row])]: result.classes[alternatives[row].argmax()]
        for row in rows
    }
