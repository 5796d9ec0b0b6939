"""The accuracy that auto loses when the edges of a homophilous graph get random types."""

from argparse import Namespace

import numpy as np

import gssl_graph as gssl
from benchmarks import accuracy
from benchmarks.measure import print_header, print_row

GRAPHS = "cora", "citeseer", "pubmed", "planted"
TYPE_COUNTS = 2, 5, 20, 50
LABELED_FRACTIONS = 0.01, 0.03, 0.1


def make_planted_dataset(node_count: int = 3000, class_count: int = 4) -> accuracy.Dataset:
    """The mean degree is 6, and 4 of 5 edges are drawn within a class."""
    rng, y_true = np.random.default_rng(0), np.arange(node_count) % class_count
    sources, targets = rng.integers(node_count, size=(2, 3 * node_count))
    targets += (y_true[sources] - y_true[targets]) * (rng.random(len(sources)) < 0.8)
    return accuracy.Dataset(gssl.Graph(range(node_count), sources, targets), y_true, None)


def _compute_losses(data: accuracy.Dataset, fraction: float, seed: int) -> list[float]:
    """In points, for each of `TYPE_COUNTS`."""
    labels, rng, graph = data.draw_labels(fraction, seed), np.random.default_rng(seed), data.graph
    untyped_accuracy, losses = data.compute_accuracy(labels, gssl.classify(graph, labels)), []
    for type_count in TYPE_COUNTS:
        columns = {"type": rng.integers(type_count, size=graph.edge_count)}
        typed_graph = gssl.Graph(graph.nodes, graph.sources, graph.targets, edge_columns=columns)
        result = gssl.classify(typed_graph, labels, edge_type="type")
        losses.append(untyped_accuracy - data.compute_accuracy(labels, result))
    return losses


def run_benchmark(options: Namespace) -> None:
    print_header("Points lost", *(f"{count} types" for count in TYPE_COUNTS), "Worst draw")
    for name in GRAPHS:
        if options.only and name not in options.only:
            continue
        data = make_planted_dataset() if name == "planted" else accuracy.load_dataset(name)
        for fraction in LABELED_FRACTIONS:
            seeds = range(options.seed, options.seed + options.repeats)
            losses = np.array([_compute_losses(data, fraction, seed) for seed in seeds])
            cells = (f"{loss:z.1f}" for loss in (*losses.mean(axis=0), losses.max()))
            print_row(f"{name}, {fraction:.0%} labeled", *cells)
