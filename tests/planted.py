"""Planted-partition graphs with the true class of each node."""

import numpy as np

import gssl_graph as gssl


def sample_planted_edges(rng, y_true, edge_count, partner=lambda classes: classes, homophily=0.85):
    """Edges from random nodes, mostly to a node of the `partner` class."""
    sources = rng.integers(len(y_true), size=edge_count)
    classes = y_true.max() + 1
    target_classes = np.where(
        rng.random(edge_count) < homophily,
        partner(y_true[sources]) % classes,
        rng.integers(classes, size=edge_count),
    )
    return sources, classes * rng.integers(len(y_true) // classes, size=edge_count) + target_classes


def make_planted_graph(size=900, classes=3, degree=6, labeled_fraction=0.1, seed=0, **links):
    """The graph, the true classes, and the labels of its first nodes."""
    rng, y_true = np.random.default_rng(seed), np.arange(size) % classes
    graph = gssl.Graph(range(size), *sample_planted_edges(rng, y_true, size * degree // 2, **links))
    return (
        graph,
        y_true,
        {node: int(y_true[node]) for node in range(round(size * labeled_fraction))},
    )


def compute_accuracy(result, y_true):
    unlabeled = np.setdiff1d(np.arange(len(y_true)), result.known)
    return np.mean([result.labels[node] == y_true[node] for node in unlabeled])
