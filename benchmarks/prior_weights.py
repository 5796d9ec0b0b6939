"""Fits the prior means of auto's weights: those with the least log loss on the tuning graphs."""

from argparse import Namespace

import numpy as np
from scipy import optimize, sparse, special

import gssl_graph as gssl
from benchmarks import accuracy
from benchmarks.families import SHARED_GRAPHS
from benchmarks.measure import print_header, print_row
from gssl_graph.methods.auto.out_of_fold import FoldData, OutOfFoldSet
from gssl_graph.methods.auto.signal_protocol import compute_all_outputs, list_terms
from gssl_graph.problem.labels import read_training_labels

# The prior means are for homophilous graphs. The other prior components cover the rest.
GRAPHS = ("cora", "pubmed", "amazon-photo", "lastfm-asia", "email-eu-core", "imdb-hetero")
GRAPHS_WITH_FEATURES = ("cora", "amazon-photo")
UNCONDITIONAL_TERMS = (
    "class frequency",
    "labels 2 steps away",
    "long walk",
    "own features",
    "features nearby",
    "main components nearby",
)
"""The first term of each signal that is used without a significance test."""
DRAW_COUNTS = {0.01: 6, 0.03: 3, 0.1: 2}
"""By labeled fraction."""
TEST_NODE_COUNT = 600
L2_PENALTY = 30


def run_benchmark(options: Namespace) -> None:
    for names, with_features in ((GRAPHS, False), (GRAPHS_WITH_FEATURES, True)):
        draws = [draw for name in names for draw in _draw_rows(name, with_features, options.seed)]
        print_header("Term", "Weight", "Slope in the scaled degree")
        for term, weights in zip(
            draws[0][0], _fit_weights([rows for _, rows in draws]), strict=True
        ):
            print_row(term.name, *(f"{weight:.2f}" for weight in weights))


def _draw_rows(name: str, with_features: bool, seed: int):
    """For each draw of labels, the terms and their log-ratios at a sample of the other nodes."""
    data, rng = accuracy.load_dataset(name, whole=with_features), np.random.default_rng(seed)
    features = sparse.load_npz(SHARED_GRAPHS / name / "features.npz") if with_features else None
    true_classes = {node: label for node, label in enumerate(data.y_true.tolist()) if label >= 0}
    all_labels = read_training_labels(data.graph, true_classes)
    for fraction, count in DRAW_COUNTS.items():
        for _ in range(count):
            result = gssl.classify(
                data.graph, data.draw_labels(fraction, rng.integers(2**31)), features=features
            )
            labels = result.problem.training_labels
            context = result.model.build_context(result.problem.attributed_graph, labels)
            signals = [
                signal
                for signal in result.model.signals
                if signal.terms[0].name in UNCONDITIONAL_TERMS
            ]
            unlabeled = np.flatnonzero(~np.isin(all_labels.nodes, labels.nodes))
            test_labels = all_labels.select_rows(rng.permutation(unlabeled)[:TEST_NODE_COUNT])
            outputs = compute_all_outputs(signals, context, labels, 1e-3)
            rows = FoldData.from_outputs(context, test_labels, test_labels.nodes, outputs).held_out
            yield list_terms(signals), rows


def _fit_weights(row_sets: list[OutOfFoldSet]) -> np.ndarray:
    problems = [(rows.build_design_matrix(), rows.y_true) for rows in row_sets]

    def compute_cost_and_gradient(weights):
        cost, gradient = L2_PENALTY * weights @ weights / 2, L2_PENALTY * weights
        for design, y_true in problems:
            log_probabilities = special.log_softmax(design @ weights, axis=1)
            cost -= (log_probabilities * y_true).sum()
            gradient = gradient + np.tensordot(np.exp(log_probabilities) - y_true, design)
        return cost, gradient

    start = np.zeros(problems[0][0].shape[2])
    solution = optimize.minimize(compute_cost_and_gradient, start, jac=True, method="L-BFGS-B")
    return solution.x.reshape(-1, 2)
