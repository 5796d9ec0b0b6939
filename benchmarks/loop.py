"""The labeling loop: the quality of `suggest` and `suspects`, and update and explain times."""

from argparse import Namespace
from functools import partial
from statistics import mean, median
from time import perf_counter

import graphlearning
import numpy as np
from graphlearning import active_learning

import gssl_graph as gssl
from benchmarks import accuracy
from benchmarks.measure import print_header, print_row

HOMOPHILOUS_GRAPHS = (
    *("cora", "citeseer", "pubmed", "cora-ml", "amazon-photo"),
    *("coauthor-physics", "lastfm-asia", "email-eu-core"),
)
ROUND_COUNT, BATCH_SIZE = 5, 10
FLIPPED_FRACTION = 0.05
EIGENVECTOR_COUNT = 50
ACQUISITION_FUNCTIONS = (
    "unc_sampling",
    "var_opt",
    "sigma_opt",
    "model_change",
    "model_change_var_opt",
)


def run_benchmark(options: Namespace) -> None:
    graphs = {
        name: accuracy.load_dataset(name)
        for name in HOMOPHILOUS_GRAPHS
        if not options.only or name in options.only
    }
    for data in graphs.values():  # Compiles the kernels.
        _select_with_suggest(data, data.draw_labels(0, 0), "pgp")
    seeds = range(options.seed, options.seed + options.repeats)
    _compare_query_strategies(graphs, seeds, options)
    print_header("Flipped labels at the top of `suspects`", *graphs, "Mean")
    recalls = [
        100 * mean(_compute_error_recall(data, seed) for seed in seeds) for data in graphs.values()
    ]
    print_row("Percent", *(f"{value:.0f}" for value in (*recalls, mean(recalls))))
    _time_update_and_explain(options)


def _compute_accuracy(data: accuracy.Dataset, labels: dict[int, int]) -> float:
    y_pred = gssl.classify(data.graph, labels).probabilities.argmax(axis=1)
    return 100 * (y_pred == data.y_true)[data.list_test_nodes(labels)].mean()


def _select_with_suggest(
    data: accuracy.Dataset, labels: dict[int, int], method: str = "auto"
) -> list[int]:
    result = gssl.classify(data.graph, labels, method=method, tol=1e-3)
    for round_number in range(1, ROUND_COUNT + 1):
        selected = gssl.suggest(result, BATCH_SIZE)
        if round_number == ROUND_COUNT:
            break
        result = gssl.update(result, {node: int(data.y_true[node]) for node in selected})
    return [*result.known, *selected]


def _select_with_graphlearning(
    acquisition_name: str, data: accuracy.Dataset, labels: dict[int, int]
) -> list[int]:
    matrix, labeled_nodes, spectral = data.build_symmetric_matrix(), np.array(list(labels)), {}
    if acquisition_name != "unc_sampling":
        values, vectors = graphlearning.graph(matrix).eigen_decomp(
            normalization="normalized", k=EIGENVECTOR_COUNT
        )
        spectral = {"C": np.diag(1 / (values + 1e-11)), "V": vectors}
    model, acquire = graphlearning.ssl.laplace(matrix), getattr(active_learning, acquisition_name)
    learner = active_learning.active_learner(
        model, acquire, labeled_nodes, data.y_true[labeled_nodes], **spectral
    )
    for _ in range(ROUND_COUNT):
        selected = learner.select_queries(batch_size=BATCH_SIZE)
        learner.update(selected, data.y_true[selected])
    return learner.labeled_ind.tolist()


def _select_randomly(data: accuracy.Dataset, labels: dict[int, int]) -> list[int]:
    rng = np.random.default_rng(list(labels))
    return [
        *labels,
        *rng.choice(data.list_test_nodes(labels), ROUND_COUNT * BATCH_SIZE, replace=False).tolist(),
    ]


def _compare_query_strategies(
    graphs: dict[str, accuracy.Dataset], seeds: range, options: Namespace
) -> None:
    print_header("Accuracy after 50 more labels", *graphs, "Mean", "Seconds")
    strategies = {
        "`suggest`": _select_with_suggest,
        "`suggest`, on PGP": partial(_select_with_suggest, method="pgp"),
        "Random": _select_randomly,
    }
    strategies |= {
        f"`{acquisition_name}`": partial(_select_with_graphlearning, acquisition_name)
        for acquisition_name in ACQUISITION_FUNCTIONS
        if options.peers
    }
    strategies |= {f"{name}, from 200 labels": strategies[name] for name in ("`suggest`", "Random")}
    for name, select_nodes in strategies.items():
        scores, seconds = [], 0.0
        for data in graphs.values():
            seed_scores = []
            initial_label_count = 200 if "200" in name else 0
            for seed in seeds:
                started = perf_counter()
                nodes = select_nodes(
                    data, data.draw_labels(initial_label_count / len(data.y_true), seed)
                )
                seconds += (perf_counter() - started) / len(seeds)
                seed_scores.append(
                    _compute_accuracy(data, {node: int(data.y_true[node]) for node in nodes})
                )
            scores.append(mean(seed_scores))
        print_row(name, *(f"{value:.1f}" for value in (*scores, mean(scores), seconds)))


def _compute_error_recall(data: accuracy.Dataset, seed: int) -> float:
    """Flip some labels, and return the fraction of them that `suspects` ranks at the top."""
    labels = data.draw_labels(0.1, seed)
    rng = np.random.default_rng(seed)
    class_count = data.y_true.max() + 1
    flipped = rng.choice(
        list(labels), round(FLIPPED_FRACTION * len(labels)), replace=False
    ).tolist()
    labels |= {
        node: int((labels[node] + rng.integers(1, class_count)) % class_count) for node in flipped
    }
    top = list(gssl.suspects(gssl.classify(data.graph, labels)))[: len(flipped)]
    return len(set(top) & set(flipped)) / len(flipped)


def _time_update_and_explain(options: Namespace) -> None:
    data = accuracy.load_dataset("wordnet")
    labels = data.draw_labels(0.01, options.seed)
    nodes = (
        np.random.default_rng(options.seed)
        .choice(data.list_test_nodes(labels), options.repeats)
        .tolist()
    )
    print_header(
        "WordNet with its relations, seconds", "Fresh run", "`update`", "Ratio", "`explain`"
    )
    for method in ("auto", "pgp", "rendezvous"):
        classify = partial(gssl.classify, data.graph, method=method, edge_type=data.edge_type)
        result, rounds = classify(labels), []
        for node in nodes:
            new_label = {node: int(data.y_true[node])}
            calls = (
                partial(classify, labels | new_label),
                partial(gssl.update, result, new_label),
                partial(gssl.explain, result, node),
            )
            rounds.append(list(map(_time_call, calls)))
        fresh, update, explain = map(median, zip(*rounds, strict=True))
        print_row(
            method, f"{fresh:.2f}", f"{update:.2f}", f"{fresh / update:.1f}x", f"{explain:.2f}"
        )


def _time_call(call) -> float:
    started = perf_counter()
    call()
    return perf_counter() - started
