"""The ranges of a number, or of a date, that the targets lack."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gssl_graph.problem.evidence import Evidence, Mask
from gssl_graph.problem.leakage.comparison import (
    MIN_HOLDER_COUNT,
    NEARLY_ALL,
    SIGNIFICANCE_LEVEL,
    Comparison,
)
from gssl_graph.problem.leakage.concept_shift import is_confirmed_by_edges

_MAX_RANGE_COUNT = 10
_MIN_LABEL_ODDS = 4, 1
"""The odds of labeled nodes to targets in a leaking range, if no target leaks, and if a few do."""
_MIN_ODDS_RATIO = 4
_MIN_LOG_LIKELIHOOD_RATIO = 4
_MIN_RECALL = 0.8


def find_lacking_ranges(
    values: NDArray[np.float64], evidence: Evidence, comparison: Comparison
) -> list[Mask]:
    """The holders of each range of `values` that the targets lack.

    Labels that were chosen by their value, such as all above a threshold, exhaust a range too. So
    a range counts only if it holds most of a class or of the labels, or is apart from the rest.
    One that many targets still have is kept if the labels near those confirm it.
    """
    ranges, label_count = [], len(comparison.labels.nodes)
    for lower, upper in sorted(set(_propose_ranges(values, comparison))):
        holders = (lower <= values) & (values <= upper)
        labeled_count, target_count = comparison.count_holders(holders)
        p_value = comparison.compute_p_values(labeled_count, target_count)
        if p_value * labeled_count >= SIGNIFICANCE_LEVEL:
            continue
        # The scan makes a test per label. Only a few ranges can hold most of a class.
        marks_class = comparison.marks_class(holders, _MIN_RECALL)
        level = SIGNIFICANCE_LEVEL / (1 if marks_class else 10 * label_count)
        if not comparison.is_lacking(evidence, holders, level):
            continue
        is_rare = comparison.is_rare_on_targets(labeled_count, target_count)
        if (is_rare or not is_confirmed_by_edges(holders.astype(float), comparison)) and (
            marks_class
            or labeled_count >= NEARLY_ALL * label_count
            or _is_separated(values, holders, comparison)
        ):
            ranges.append(holders)
    return ranges


def _propose_ranges(
    values: NDArray[np.float64], comparison: Comparison
) -> Iterator[tuple[float, float]]:
    """Yield the single values and the ranges with the best likelihood ratios of being labeled."""
    labeled_values = values[comparison.labels.nodes]
    points, counts = np.unique(labeled_values[~np.isnan(labeled_values)], return_counts=True)
    if counts.sum() < MIN_HOLDER_COUNT:
        return
    target_values = np.sort(values[comparison.is_target])
    bounds = [np.searchsorted(target_values, points, side) for side in ("left", "right")]
    # The even cells are the labeled values, and the odd cells the gaps between them.
    target_counts = np.diff(np.column_stack(bounds).ravel())
    null_odds = len(comparison.labels.nodes) / comparison.target_count
    for odds in (max(min_odds, _MIN_ODDS_RATIO * null_odds) for min_odds in _MIN_LABEL_ODDS):
        scores = target_counts * np.log((1 + null_odds) / (1 + odds))
        scores[::2] += counts * np.log(odds / null_odds * (1 + null_odds) / (1 + odds))
        for index in np.argsort(-scores[::2], kind="stable")[:_MAX_RANGE_COUNT]:
            if scores[2 * index] > _MIN_LOG_LIKELIHOOD_RATIO:
                yield points[index], points[index]
        for start, stop in _find_best_segments(scores):
            yield points[(start + 1) // 2], points[(stop - 1) // 2]


def _find_best_segments(scores: NDArray[np.float64]) -> Iterator[tuple[int, int]]:
    """Yield the bounds of disjoint segments of `scores`, that with the largest sum first."""
    scores, barrier = scores.copy(), -scores[scores > 0].sum() - 1
    for _ in range(_MAX_RANGE_COUNT):
        sums = np.append(0, np.cumsum(scores))
        gains = sums - np.minimum.accumulate(sums)
        if gains.max() <= _MIN_LOG_LIKELIHOOD_RATIO:
            return
        stop = int(gains.argmax())
        start = stop - int(sums[stop::-1].argmin())
        yield start, stop
        scores[start:stop] = 0
        scores[start] = scores[stop - 1] = barrier


def _is_separated(values: NDArray[np.float64], holders: Mask, comparison: Comparison) -> bool:
    """Whether nearly all `holders` are further from the other targets than half their spread."""
    inside, outside = values[holders], values[~holders & comparison.is_target]
    lowest, lower, upper, highest = np.quantile(inside, [1 - NEARLY_ALL, 0.25, 0.75, NEARLY_ALL])
    gap = min(
        lowest - outside[outside < lowest].max(initial=-np.inf),
        outside[outside > highest].min(initial=np.inf) - highest,
    )
    return bool(gap > (upper - lower) / 2)
