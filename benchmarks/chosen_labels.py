"""`evaluate` and `accept` on labels that are no random sample, before and after an audit."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

import gssl_graph as gssl
from benchmarks import accuracy, tasks
from benchmarks.trust import TrustRecord, print_trust_header

GRAPHS = (
    *("cora", "citeseer", "cora-ml", "amazon-photo"),
    *("lastfm-asia", "pubmed", "acm-hetero", "coauthor-physics"),
)
ROUND_COUNT, BATCH_SIZE = 10, 15
AUDIT_SIZE, AUDITS_PER_LOOP = 200, 10
SKEWED_LABEL_COUNT = 300


def run_benchmark(options: Namespace) -> None:
    records: dict[str, TrustRecord] = defaultdict(TrustRecord)
    for name in options.only or (*GRAPHS, "debian"):
        seeds = range(options.seed, options.seed + options.repeats)
        if name == "debian":
            y_true, runs = _run_package_groups(seeds)
        else:
            data = accuracy.load_dataset(name)
            y_true, runs = data.y_true, (run for seed in seeds for run in _iterate_runs(data, seed))
        for title, result in runs:
            records[title].add_run(result, gssl.evaluate(result), y_true)
    print_trust_header("Labels")
    for title, record in records.items():
        record.print_row(title)


def _iterate_runs(data: accuracy.Dataset, seed: int) -> Iterator[tuple[str, gssl.Result]]:
    targets, rng = np.flatnonzero(data.y_true >= 0), np.random.default_rng(seed)

    def get_labels(nodes) -> dict[int, int]:
        return {int(node): int(data.y_true[node]) for node in nodes}

    def classify_labels(labels: dict[int, int]) -> gssl.Result:
        return gssl.classify(data.graph, labels, edge_type=data.edge_type, targets=targets)

    result = classify_labels(data.draw_labels(30 / len(targets), seed))
    for _ in range(ROUND_COUNT):
        result = gssl.update(result, get_labels(gssl.suggest(result, BATCH_SIZE)))
    yield "30 random, then 150 by `suggest`", result
    for audit_seed in range(AUDITS_PER_LOOP):
        answers = get_labels(gssl.sample_audit_nodes(result, AUDIT_SIZE, seed + audit_seed))
        yield "The same, then an audit of 200", gssl.update(result, answers, audit=True)

    labels = data.draw_labels(100 / len(targets), seed)
    result, nodes = classify_labels(labels), data.list_test_nodes(labels)
    most_confident = nodes[np.argsort(-result.confidence[nodes])[:200]]
    yield "100 random, then the 200 most confident", gssl.update(result, get_labels(most_confident))

    degrees, classes = np.diff(data.build_symmetric_matrix().indptr), data.y_true[targets]
    for title, odds in (
        ("300, in proportion to the root of the degree", np.sqrt(degrees[targets])),
        ("300, about as many of each class", 1 / np.bincount(classes)[classes]),
    ):
        nodes = rng.choice(targets, SKEWED_LABEL_COUNT, replace=False, p=odds / odds.sum())
        yield title, classify_labels(get_labels(nodes))


def _run_package_groups(seeds: range) -> tuple[np.ndarray, list[tuple[str, gssl.Result]]]:
    """Packages whose descriptions begin alike stand for those of one source package."""
    task, runs = tasks.Task.from_name("debian"), []
    descriptions = "prefix " + task.nodes["description"].str.lower()  # No group name is empty.
    groups = descriptions.str.split(r" \(| - | -- |: ", regex=True).str[0].to_numpy()
    task.graph.columns = {**task.graph.columns, "source": groups}
    targets = np.flatnonzero(task.nodes["label"].notna())
    names, group_indices = np.unique(groups[targets], return_inverse=True)
    for seed in seeds:
        is_labeled = np.random.default_rng(seed).random(len(names)) < 0.1
        labels = task.get_labels(targets[is_labeled[group_indices]])
        for title, group in (
            ("debian, by whole groups", None),
            ("The same, with `group`", "source"),
        ):
            settings = {"features": "description", "targets": targets, "group": group}
            runs.append((title, gssl.classify(task.graph, labels, **settings)))
    return task.nodes["label"].to_numpy(object), runs
