"""Auto beside PGP on public graphs whose labeled nodes are few, or not a random sample."""

from argparse import Namespace
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

import gssl_graph as gssl
from benchmarks import accuracy, tasks
from benchmarks.measure import print_header, print_row

TUNING = "cora", "cora-ml", "lastfm-asia", "amazon-photo", "email-eu-core"
CONFIRMING = "citeseer", "pubmed", "coauthor-physics"
FEW_LABEL_TASKS = "cora", "citeseer", "hgb-acm", "m10", "amazon-photo"
LABELS_PER_CLASS = 1, 2, 3


def load_with_settings(name: str, with_features: bool) -> tuple[accuracy.Dataset, dict]:
    """A task or a plain graph, and the keywords of `classify` for it."""
    if not with_features:
        data = accuracy.load_dataset(name)
        return data, {"edge_type": data.edge_type}
    task = tasks.Task.from_name(name)
    y_true = pd.factorize(task.nodes["label"])[0]
    return accuracy.Dataset(task.graph, y_true, None), {"features": task.features}


def draw_per_class(y_true: np.ndarray, count: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng([seed, count])
    classes = (np.flatnonzero(y_true == index) for index in range(y_true.max() + 1))
    return np.concatenate([rng.permutation(nodes)[:count] for nodes in classes])


def score_labeled_nodes(
    data: accuracy.Dataset, nodes: np.ndarray, **settings
) -> tuple[float, float]:
    """The accuracy and the mean confidence in percent, on the other nodes that get a prediction."""
    labels = dict(zip(nodes.tolist(), data.y_true[nodes].tolist(), strict=True))
    result, test_nodes = gssl.classify(data.graph, labels, **settings), data.list_test_nodes(labels)
    test_nodes = test_nodes[result.winners[test_nodes] >= 0]
    is_correct = np.array(result.classes)[result.winners[test_nodes]] == data.y_true[test_nodes]
    return 100 * is_correct.mean(), 100 * result.confidence[test_nodes].mean()


def draw_layouts(data: accuracy.Dataset, seed: int) -> dict[str, np.ndarray]:
    matrix, y_true, rng = data.build_symmetric_matrix(), data.y_true, np.random.default_rng(seed)
    by_degree = np.argsort(-np.diff(matrix.indptr), kind="stable")
    classes = [by_degree[y_true[by_degree] == k] for k in range(y_true.max() + 1)]

    def list_by_distance(node: int) -> np.ndarray:
        order = csgraph.breadth_first_order(matrix, node, return_predecessors=False)
        return order[y_true[order] >= 0]

    balls = [list_by_distance(rng.choice(nodes)) for nodes in classes]
    layouts = {
        "Five hubs a class": [nodes[:5] for nodes in classes],
        "Five leaves a class": [nodes[-5:] for nodes in classes],
        "A cluster of 15 a class": [
            nodes[y_true[nodes] == k][:15] for k, nodes in enumerate(balls)
        ],
        "One region of the graph": [balls[0][: len(y_true) // 10]],
        "100 of one class, 3 of the others": [
            rng.permutation(nodes)[: 3 if k else 100] for k, nodes in enumerate(classes)
        ],
        "One a class": [rng.choice(nodes, 1) for nodes in classes],
    }
    return {name: np.concatenate(nodes) for name, nodes in layouts.items()}


def run_benchmark(options: Namespace) -> None:
    _print_layouts(options)
    _print_few_labels(options)


def _print_layouts(options: Namespace) -> None:
    rows: dict[str, list] = {}
    for name in _select_names(TUNING + CONFIRMING, options):
        data = accuracy.load_dataset(name)
        for layout, nodes in draw_layouts(data, options.seed).items():
            pgp_accuracy, _ = score_labeled_nodes(data, nodes, method="pgp")
            rows.setdefault(layout, []).append((pgp_accuracy, *score_labeled_nodes(data, nodes)))
    print_header(
        "Labeled nodes",
        "auto",
        "PGP",
        "Auto's confidence",
        "Over 3 behind PGP",
        "Over 15 overconfident",
    )
    for layout, scores in rows.items():
        pgp, auto, confidence = np.array(scores).T
        failure_counts = (
            f"{values.sum()} of {len(values)}"
            for values in (auto < pgp - 3, confidence > auto + 15)
        )
        print_row(
            layout, *(f"{values.mean():.1f}" for values in (auto, pgp, confidence)), *failure_counts
        )


def _print_few_labels(options: Namespace) -> None:
    """A gap is the mean confidence less the accuracy. It is averaged by graph, or not at all."""
    print_header("Labels a class", "Accuracy", "Gap", "Absolute, by graph", "Absolute, by draw")
    seeds = range(options.seed, options.seed + options.repeats)
    for title, names, with_features in (
        ("plain graphs", accuracy.TUNING + accuracy.CONFIRMING, False),
        ("with features", FEW_LABEL_TASKS, True),
    ):
        datasets = [load_with_settings(n, with_features) for n in _select_names(names, options)]
        for count in LABELS_PER_CLASS if datasets else ():
            scores = [
                [
                    score_labeled_nodes(data, draw_per_class(data.y_true, count, seed), **settings)
                    for seed in seeds
                ]
                for data, settings in datasets
            ]
            accuracies, confidences = np.moveaxis(scores, 2, 0)
            gaps = confidences - accuracies
            absolute_gaps = (f"{np.abs(values).mean():.1f}" for values in (gaps.mean(axis=1), gaps))
            print_row(
                f"{count}, {title}",
                f"{accuracies.mean():.1f}",
                f"{gaps.mean():+.1f}",
                *absolute_gaps,
            )


def _select_names(names: Sequence[str], options: Namespace) -> list[str]:
    return [name for name in names if not options.only or name in options.only]
