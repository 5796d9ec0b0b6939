"""The bias of `evaluate`, the precision that `accept` achieves, and the quality of `rank`."""

from argparse import Namespace
from dataclasses import dataclass, field
from statistics import mean

import numpy as np
from scipy import sparse
from sklearn.metrics import average_precision_score

import gssl_graph as gssl
from benchmarks import accuracy, tasks
from benchmarks.measure import print_header, print_row

GRAPHS = (
    *("cora", "citeseer", "cora-ml", "amazon-photo", "lastfm-asia"),
    *("pubmed", "chameleon", "acm-hetero", "imdb-hetero", "aifb"),
)
PRECISIONS = 0.8, 0.9, 0.95
DRAWS_PER_REPEAT = 7
POSITIVE_COUNT, RANKED_CLASS_COUNT = 30, 3


def run_benchmark(options: Namespace) -> None:
    if graphs := [name for name in GRAPHS if not options.only or name in options.only]:
        _compare_estimates(graphs, options)
    names = (*tasks.TUNING, *tasks.CONFIRMING)
    _compare_rankings(
        [name for name in names if not options.only or f"rank:{name}" in options.only], options
    )


@dataclass
class TrustRecord:
    """The estimates and the accepted predictions of some runs, beside the truth."""

    errors: list[float] = field(default_factory=list)
    """Each estimate less the true accuracy; NaN if it was withheld."""
    is_in_interval: list[bool] = field(default_factory=list)
    margins: list[float] = field(default_factory=list)
    """The precision of each accepted set less the requested one; NaN if it is empty."""
    coverages: list[float] = field(default_factory=list)

    def add_run(self, result: gssl.Result, estimate: gssl.Evaluation, y_true: np.ndarray) -> None:
        is_correct = np.array(result.classes)[result.winners] == y_true
        test_nodes = np.setdiff1d(np.flatnonzero(result.targets), result.known)
        true_accuracy = is_correct[test_nodes].mean()
        self.errors.append(estimate.accuracy - true_accuracy)
        if not estimate.cannot_estimate:
            low, high = estimate.interval
            self.is_in_interval.append(low <= true_accuracy <= high)
        ranked_nodes = test_nodes[np.argsort(-result.confidence[test_nodes])]
        running_precision = np.cumsum(is_correct[ranked_nodes]) / np.arange(1, len(test_nodes) + 1)
        for precision in PRECISIONS:
            accepted = list(result.accept(precision))
            self.margins.append(is_correct[accepted].mean() - precision if accepted else np.nan)
            possible_count = np.flatnonzero(running_precision >= precision).max(initial=0) + 1
            if possible_count >= len(test_nodes) / 2:
                self.coverages.append(min(len(accepted) / possible_count, 1))

    def add_record(self, other: TrustRecord) -> None:
        for name, values in vars(other).items():
            getattr(self, name).extend(values)

    def print_row(self, title: str) -> None:
        errors, margins = 100 * np.array(self.errors), np.array(self.margins)
        estimated, accepted = errors[~np.isnan(errors)], margins[~np.isnan(margins)]
        print_row(
            title,
            f"{len(estimated)} of {len(errors)}",
            f"{estimated.mean():+.1f}, {abs(estimated).max():.1f}" if len(estimated) else "",
            *map(_format_rate, (abs(estimated) <= 5, self.is_in_interval)),
            *map(_format_rate, (~(margins < 0), accepted >= 0, self.coverages)),
        )


def _format_rate(values) -> str:
    return f"{np.mean(values):.0%} of {len(values)}" if len(values) else ""


def print_trust_header(title: str) -> None:
    print_header(
        title, "Estimates", "Mean and largest error", "Within 5", "Truth in the interval",
        "Precision held", "Where it accepts any", "Coverage",
    )  # fmt: skip


def _compare_estimates(names: list[str], options: Namespace) -> None:
    print_trust_header("10% labeled")
    total = TrustRecord()
    for name in names:
        data, record = accuracy.load_dataset(name), TrustRecord()
        settings = {"edge_type": data.edge_type, "targets": np.flatnonzero(data.y_true >= 0)}
        for seed in range(options.seed, options.seed + DRAWS_PER_REPEAT * options.repeats):
            labels = data.draw_labels(0.5 if name == "aifb" else 0.1, seed)
            result = gssl.classify(data.graph, labels, **settings)
            record.add_run(result, gssl.evaluate(result), data.y_true)
        record.print_row(name)
        total.add_record(record)
    total.print_row("**All**")


def _compute_pagerank(task: tasks.Task, positives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return personalized PageRank, unnormalized and divided by degree."""
    graph, node_count = task.graph, len(task.nodes)
    matrix = sparse.csr_array(
        (np.ones(graph.edge_count), (graph.sources, graph.targets)), (node_count, node_count)
    )
    matrix = matrix + matrix.T
    degrees, restart = (
        np.maximum(matrix.sum(axis=1), 1),
        np.bincount(positives, minlength=node_count),
    )
    pagerank = restart
    for _ in range(60):
        pagerank = 0.15 * restart + 0.85 * (matrix @ (pagerank / degrees))
    return pagerank, pagerank / degrees


def _compare_rankings(names: list[str], options: Namespace) -> None:
    print_header("Average precision from 30 positives", "`rank`", "PageRank", "Over degree", "Lead")
    margins = []
    for name in names:
        task, rng, scores = tasks.Task.from_name(name), np.random.default_rng(options.seed), []
        labeled_nodes = np.flatnonzero(task.nodes["label"].notna())
        members = task.nodes["label"].iloc[labeled_nodes].explode()
        class_sizes = members.value_counts()
        class_sizes = class_sizes[
            (class_sizes >= 3 * POSITIVE_COUNT) & (class_sizes < len(labeled_nodes) / 2)
        ]
        for positive_class in rng.permutation(class_sizes.index)[:RANKED_CLASS_COUNT]:
            nodes = members.index[members == positive_class].to_numpy()
            positives = rng.choice(nodes, POSITIVE_COUNT, replace=False)
            test_nodes = np.setdiff1d(labeled_nodes, positives)
            rank_scores = gssl.rank(
                task.graph, positives.tolist(), features=task.features, targets=labeled_nodes
            ).scores
            scores.append(
                [
                    100 * average_precision_score(np.isin(test_nodes, nodes), ranking[test_nodes])
                    for ranking in (rank_scores, *_compute_pagerank(task, positives))
                ]
            )
        rank_scores, *baseline_scores = means = np.mean(scores, axis=0)
        margins.append(rank_scores - max(baseline_scores))
        print_row(
            f"{name} *" if name in tasks.TUNING else name,
            *(f"{value:.1f}" for value in means),
            f"{margins[-1]:+.1f}",
        )
    if margins:
        print_row("**Mean**", "", "", "", f"{mean(margins):+.1f}")
