"""Auto's time and memory on generated graphs with a title per node and 10% of nodes labeled."""

from argparse import Namespace
from functools import partial

import numpy as np

import gssl_graph as gssl
from benchmarks.measure import measure_call, print_header, print_row

CLASS_COUNT, VOCABULARY_SIZE, TITLE_LENGTH, DEGREE = 10, 200_000, 9, 10


def generate_titled_graph(node_count: int, seed: int):
    """Generate a graph with Zipf-distributed title words, 30% of which are class-specific."""
    rng = np.random.default_rng(seed)
    letters = rng.choice(list("etaoinshrdlucmfwypvbg"), (VOCABULARY_SIZE, 10))
    words = np.array(["".join(row[: 3 + k % 8]) for k, row in enumerate(letters)], object)
    y_true = np.arange(node_count) % CLASS_COUNT
    ranks = (VOCABULARY_SIZE ** rng.random((node_count, TITLE_LENGTH))).astype(int) - 1
    is_topical = rng.random(ranks.shape) < 0.3
    titles = list(
        map(" ".join, words[(ranks + is_topical * 997 * (1 + y_true[:, None])) % VOCABULARY_SIZE])
    )
    sources, targets = rng.integers(node_count, size=(2, node_count * DEGREE // 2))
    is_homophilous = rng.random(len(sources)) < 0.3
    targets = np.where(is_homophilous, targets - y_true[targets] + y_true[sources], targets)
    return gssl.Graph(range(node_count), sources, targets, columns={"title": titles}), y_true


def run_benchmark(options: Namespace) -> None:
    print_header("Nodes", "Seconds", "Peak MB", "Percent right")
    for node_count in (30_000, 100_000, 1_000_000):
        graph, y_true = generate_titled_graph(node_count, options.seed)
        call = partial(
            gssl.classify,
            graph,
            dict(enumerate(y_true[: node_count // 10].tolist())),
            features="title",
        )
        if node_count < 100_000:
            call()  # Compiles the kernels before any fork.
            continue
        measurement = measure_call(
            call,
            lambda result, y_true=y_true: (result.winners == y_true)[len(y_true) // 10 :].mean(),
        )
        print_row(
            f"{node_count:,}",
            f"{measurement.seconds:.1f}",
            f"{measurement.megabytes:,.0f}",
            f"{100 * measurement.output:.1f}",
        )
