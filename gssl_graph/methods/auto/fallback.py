"""PGP as the fallback at nodes for which the out-of-fold set does not validate the model."""

from collections.abc import Sequence

import numpy as np

from gssl_graph.methods.arrays import Array, Rows
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.softmax import to_probabilities
from gssl_graph.methods.pgp import PGP
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels

_SOLVER_TOL = 1e-4
_PROBABILITY_FLOOR = 1e-3  # Ten times the solver's error, so that the logarithm is stable.


def solve_fallback(graph: AttributedGraph, labels: TrainingLabels) -> Array:
    return PGP().solve(graph, labels, _SOLVER_TOL).probabilities


def add_log_ratios(probabilities: Array, log_ratios: Sequence[Array], multi_label: bool) -> Array:
    """PGP's `probabilities`, updated by Bayes' rule with each of `log_ratios`."""
    scores = np.log(probabilities + _PROBABILITY_FLOOR) + sum(log_ratios)
    if multi_label:
        scores -= np.log(1 + _PROBABILITY_FLOOR - probabilities)
    return to_probabilities(scores, multi_label)


def shrink_confidence(probabilities: Array, prior: Array, multi_label: bool) -> Array:
    """Move each probability over ½ towards ½, so that the fallback ranks below validated nodes."""
    excess = np.maximum(probabilities - 0.5, 0) * hp.FALLBACK_SHRINKAGE * (1 - prior)
    shrunk: Array = probabilities - excess
    if not multi_label:
        other_classes = prior * (excess == 0)
        shrunk += other_classes * (excess.sum(axis=1) / other_classes.sum(axis=1))[:, None]
    return shrunk


def absorb_first_step(
    probabilities: Array, graph: AttributedGraph, labels: TrainingLabels, nodes: Rows
) -> None:
    """Mix `labels` into `probabilities`, by the transition probabilities from each of `nodes`."""
    label_columns = np.column_stack([labels.label_matrix.toarray(), np.ones(len(labels.nodes))])
    sources = np.zeros((graph.node_count, label_columns.shape[1]), np.float32)
    sources[labels.nodes] = label_columns
    absorbed = graph.transitions.average_neighbors(sources)[nodes]
    rows = np.flatnonzero(absorbed[:, -1])
    mixed = absorbed[rows, :-1] + np.maximum(1 - absorbed[rows, -1:], 0) * probabilities[rows]
    if labels.multi_label:
        probabilities[rows] = np.minimum(mixed, 1)
    else:
        probabilities[rows] = mixed / mixed.sum(axis=1, keepdims=True)
