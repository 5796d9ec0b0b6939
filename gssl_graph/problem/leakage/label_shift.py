"""A test of whether label shift explains why few targets have a value that marks a class.

If it does, the targets with the value are the few members of that class. They then resemble its
labeled members in the other inputs, and the targets without the value do not.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import bdtr

from gssl_graph.problem.evidence import EdgeEvidence, Evidence, Mask

_MAX_RESEMBLANCE = 1 / 3
_MIN_Z_SCORE = 3
_SIGNIFICANCE_LEVEL = 0.005


def refutes_label_shift(
    other_inputs: Sequence[Evidence], holders: Mask, is_labeled: Mask, is_target: Mask
) -> bool:
    """Whether the targets in `holders` are unlike the labeled ones, or other targets like them."""
    members = holders & is_labeled
    scores = _score_resemblance(other_inputs, members, is_labeled, is_target)
    expected, observed = scores[members], scores[holders & is_target]
    if len(observed) and observed.mean() < _MAX_RESEMBLANCE * expected.mean():
        variance = expected.var() / len(expected) + scores[is_target].var() / len(observed)
        if expected.mean() - observed.mean() > _MIN_Z_SCORE * variance**0.5:
            return True
    labeled_scores, target_scores = scores[is_labeled & ~holders], scores[is_target & ~holders]
    labeled_count, target_count = (
        np.count_nonzero(values > np.median(expected)) for values in (labeled_scores, target_scores)
    )
    label_fraction = len(labeled_scores) / max(len(labeled_scores) + len(target_scores), 1)
    p_value = bdtr(labeled_count, labeled_count + target_count, label_fraction)
    return bool(p_value < _SIGNIFICANCE_LEVEL)


def _score_resemblance(
    inputs: Sequence[Evidence], members: Mask, is_labeled: Mask, is_target: Mask
) -> NDArray[np.float64]:
    """Each node's similarity to `members`, with each input weighted by how well it tells them."""
    scores, standard_error = np.zeros(len(members)), np.count_nonzero(members) ** -0.5
    for evidence in inputs:
        if not evidence.has_value[members].any():
            continue
        similarities = _compute_similarities(evidence, members, is_target)
        separation = similarities[members].mean()
        # Labels that cluster, as in one region, resemble each other whatever their values.
        clustering = _compute_similarities(evidence, is_labeled, is_target)[is_labeled].mean()
        if clustering < _MAX_RESEMBLANCE * separation:
            scores += similarities * max(separation - standard_error, 0)
    return scores


def _compute_similarities(evidence: Evidence, members: Mask, is_target: Mask) -> NDArray[Any]:
    """How much each node shares its values with the other `members`, as a z-score on targets."""
    matrix = evidence.select_rows(np.arange(len(members)))
    member_counts, totals = members @ matrix, matrix.sum(axis=0)
    weights = 1 / (1 + totals)
    expected_counts = totals * members.sum() / max(evidence.has_value.sum(), 1)
    scores = matrix @ ((member_counts - expected_counts) * weights) - members * (matrix @ weights)
    if isinstance(evidence, EdgeEvidence):
        scores += member_counts - expected_counts
    scores = np.round(scores / np.sqrt(np.maximum(matrix.sum(axis=1), 1)), 9)
    return np.asarray((scores - scores[is_target].mean()) / (scores[is_target].std() or np.inf))
