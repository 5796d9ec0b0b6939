"""Cross-validation of a positive-unlabeled ranking, by the ranks of held-out positives."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.errors import InputError
from gssl_graph.loading import Problem
from gssl_graph.model_selection.cross_validation import add_targets, split_labels
from gssl_graph.model_selection.metrics import RareClass, compute_wilson_interval
from gssl_graph.problem.node_types import find_candidate_nodes
from gssl_graph.problem.splitters import StratifiedSplitter
from gssl_graph.ranking import rank_problem
from gssl_graph.utils.progress import use_progress_range
from gssl_graph.utils.text import format_percent

_NODES_PER_TOP_RANK = 20


@dataclass(frozen=True, repr=False)
class RankingEvaluation:
    """Ranking metrics for held-out positives among the unlabeled targets.

    Unlabeled targets count as negatives, although some are positives. The metrics are therefore
    lower bounds, and the true average precision is usually much higher.
    """

    count: int
    """The number of held-out positives."""
    folds: int
    auroc: float
    average_precision: float
    baseline: float
    """The average precision of a random order."""
    top: int
    """The rank cutoff: 5% of the ranked nodes, and at least 1."""
    recall_at_top: float
    """The fraction of the held-out positives that rank within `top`."""
    interval: tuple[float, float]
    """The 95% confidence interval of `recall_at_top`."""
    leaks: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """All metrics, as JSON-serializable values."""
        return vars(self) | {"interval": list(self.interval), "leaks": list(self.leaks)}

    def __repr__(self) -> str:
        low, high = self.interval
        return (
            f"{self.count:,} positives, held out in {self.folds} folds\n\n"
            f"{format_percent(self.recall_at_top)} of them (95% interval {format_percent(low)} to "
            f"{format_percent(high)}) came within "
            f"the top {self.top:,}.\n"
            f"AUROC {self.auroc:.3f}; average precision {self.average_precision:.3f} "
            f"({self.baseline:.3f} by chance).\n"
            "Positives that nobody knows of count as negatives here, so the true figures are "
            "better."
        )


def evaluate_ranking(problem: Problem, fold_count: int, seed: int) -> RankingEvaluation:
    labels = problem.training_labels
    folds = split_labels(problem, StratifiedSplitter(fold_count, seed))
    if (positive_count := np.count_nonzero(folds.is_held_out)) < 2:
        raise InputError(f"cross-validation requires at least 2 positives; got {positive_count}.")
    graph = add_targets(problem.attributed_graph, labels.nodes[folds.is_held_out])
    problem = replace(problem, attributed_graph=graph)
    is_negative = find_candidate_nodes(graph, labels)
    fold_ranks = []
    for index, is_held_out in enumerate(folds):
        training_problem = replace(problem, training_labels=labels.select_rows(~is_held_out))
        with use_progress_range(index / len(folds), (index + 1) / len(folds)):
            scores = rank_problem(training_problem, 0).scores
        negative_scores = scores[is_negative & ~np.isnan(scores)]
        fold_ranks.append(_count_higher_scores(negative_scores, scores[labels.nodes[is_held_out]]))
    ranks, negative_count = np.concatenate(fold_ranks), len(negative_scores)
    top_count = max(negative_count // _NODES_PER_TOP_RANK, 1)
    # Pool the folds: negative i has the rank i + 0.5, between the positives before and after it.
    pooled_scores = -np.append(ranks, np.arange(negative_count) + 0.5)
    metrics = RareClass.from_scores(True, pooled_scores, np.arange(len(pooled_scores)) < len(ranks))
    recall = float((ranks < top_count).mean())
    return RankingEvaluation(
        count=len(ranks),
        folds=len(folds),
        auroc=metrics.auroc,
        average_precision=metrics.average_precision,
        baseline=metrics.share,
        top=top_count,
        recall_at_top=recall,
        interval=compute_wilson_interval(recall, len(ranks)),
        leaks=problem.leaks,
    )


def _count_higher_scores(
    reference: NDArray[np.float64], scores: NDArray[np.float64]
) -> NDArray[np.float64]:
    """For each of `scores`, the number of higher values in `reference`. A tie counts as half."""
    descending = np.sort(-reference)
    above = np.searchsorted(descending, -scores, "left")
    above_or_tied = np.searchsorted(descending, -scores, "right")
    return np.asarray((above + above_or_tied) / 2)
