"""Accuracy and calibration of the default method, beside the baselines, all at their defaults.

On each graph's largest component, 1% or 10% of the labeled nodes are drawn, with at least one of
each class, and the rest are scored.
"""

from argparse import Namespace
from dataclasses import dataclass
from statistics import mean

import networkx as nx
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from networkx.algorithms import node_classification
from scipy import sparse
from scipy.sparse import csgraph
lazy import graphlearning
lazy from sknetwork.classification import DiffusionClassifier

import gssl_graph as gssl
from benchmarks.families import SHARED_GRAPHS
from benchmarks.measure import print_header, print_row

TUNING = [
    *("cora", "pubmed", "amazon-photo", "lastfm-asia"),
    *("email-eu-core", "chameleon", "deezer-europe", "imdb-hetero"),
]
CONFIRMING = [
    *("citeseer", "cora-ml", "coauthor-physics", "actor"),
    *("tolokers", "acm-hetero", "freebase-movies"),
]
LABELED_FRACTIONS = (0.1, 0.01)
STANDARD_SPLITS = {"aifb": False, "mutag": False, "cora": True, "citeseer": True}
"""Whether each uses its features."""


@dataclass(frozen=True)
class Dataset:
    graph: gssl.Graph
    y_true: np.ndarray
    """A class index per node; -1 where the data has none."""
    split: np.ndarray | None

    @property
    def edge_type(self) -> str | None:
        return "type" if "type" in self.graph.edge_columns else None

    def draw_labels(self, fraction: float, seed: int) -> dict[int, int]:
        shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(self.y_true >= 0))
        first_per_class = shuffled[np.unique(self.y_true[shuffled], return_index=True)[1]]
        rest = shuffled[~np.isin(shuffled, first_per_class)]
        nodes = np.sort(
            np.append(
                first_per_class,
                rest[: max(0, round(fraction * len(shuffled)) - len(first_per_class))],
            )
        )
        return dict(zip(nodes.tolist(), self.y_true[nodes].tolist(), strict=True))

    def list_test_nodes(self, labels: dict[int, int]) -> np.ndarray:
        return np.setdiff1d(np.flatnonzero(self.y_true >= 0), list(labels))

    def compute_accuracy(self, labels: dict[int, int], result: gssl.Result) -> float:
        """In percent, on the nodes outside `labels`."""
        is_correct = np.array(result.classes)[result.winners] == self.y_true
        return 100 * float(is_correct[self.list_test_nodes(labels)].mean())

    def build_symmetric_matrix(self) -> sparse.csr_matrix:
        endpoints, node_count = (self.graph.sources, self.graph.targets), len(self.y_true)
        matrix = sparse.csr_matrix(
            (np.ones(len(endpoints[0])), endpoints), (node_count, node_count)
        )
        return matrix.maximum(matrix.T).sign()


def load_dataset(name: str, *, whole: bool = False) -> Dataset:
    nodes, edges = (
        pq.read_table(SHARED_GRAPHS / name / f"{t}.parquet") for t in ("nodes", "edges")
    )
    endpoints = np.array([pc.index_in(edges[end], nodes["id"]) for end in ("source", "target")])
    matrix = sparse.coo_array((np.ones(len(edges)), tuple(endpoints)), (len(nodes),) * 2)
    component = csgraph.connected_components(matrix, directed=False)[1]
    is_kept = whole | (component == np.bincount(component).argmax())
    is_edge_kept = is_kept[endpoints[0]] & (endpoints[0] != endpoints[1])
    columns = (
        {"type": np.array(edges["type"])[is_edge_kept]} if "type" in edges.column_names else {}
    )
    graph = gssl.Graph(
        range(is_kept.sum()),
        *(is_kept.cumsum() - 1)[endpoints[:, is_edge_kept]],
        edge_columns=columns,
    )
    labels = nodes["label"].filter(is_kept)
    truth = np.array(pc.index_in(labels, labels.unique().drop_null()).fill_null(-1))
    return Dataset(
        graph, truth, np.array(nodes["split"]) if "split" in nodes.column_names else None
    )


def compute_calibration_error(probabilities: np.ndarray, y_true: np.ndarray) -> float:
    """In points, over ten bins of equal width."""
    confidence, is_correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == y_true
    errors = np.bincount(np.minimum(confidence * 10, 9).astype(int), confidence - is_correct)
    return 100 * np.abs(errors).sum() / len(y_true)


def _predict_baselines(data: Dataset, labels: dict[int, int]) -> dict[str, np.ndarray]:
    matrix, labeled_nodes = data.build_symmetric_matrix(), np.array(list(labels))
    networkx_graph = nx.from_scipy_sparse_array(matrix)
    nx.set_node_attributes(networkx_graph, labels, "label")
    partial_labels = np.full(len(data.y_true), -1)
    partial_labels[labeled_nodes] = data.y_true[labeled_nodes]
    return {
        "harmonic": node_classification.harmonic_function(networkx_graph),
        "LGC": node_classification.local_and_global_consistency(networkx_graph),
        "diffusion": DiffusionClassifier().fit_predict(matrix, partial_labels),
        "Laplace": graphlearning.ssl.laplace(matrix).fit_predict(
            labeled_nodes, data.y_true[labeled_nodes]
        ),
        "Poisson": graphlearning.ssl.poisson(matrix).fit_predict(
            labeled_nodes, data.y_true[labeled_nodes]
        ),
    }


def _print_comparison(
    name: str, data: Dataset, fraction: float, options: Namespace
) -> tuple[float, float]:
    scores: dict[str, list[float]] = {}
    errors = []
    for seed in range(options.seed, options.seed + options.repeats):
        labels = data.draw_labels(fraction, seed)
        test_nodes = data.list_test_nodes(labels)
        probabilities = gssl.classify(data.graph, labels, edge_type=data.edge_type).probabilities
        errors.append(compute_calibration_error(probabilities[test_nodes], data.y_true[test_nodes]))
        baselines = _predict_baselines(data, labels) if options.peers else {}
        for tool, predicted in ({"auto": probabilities.argmax(axis=1)} | baselines).items():
            scores.setdefault(tool, []).append(
                100 * (np.array(predicted) == data.y_true)[test_nodes].mean()
            )
    auto_score, *baseline_scores = means = [mean(value) for value in scores.values()]
    title = f"{name}{' *' * (name in TUNING)}"
    print_row(
        title,
        *(f"{value:.1f}" for value in means),
        f"{auto_score - max(baseline_scores, default=auto_score):+.1f}",
        f"{mean(errors):.1f}",
    )
    return auto_score - max(baseline_scores, default=auto_score), mean(errors)


def run_benchmark(options: Namespace) -> None:
    names = [n for n in (*TUNING, *CONFIRMING, "wordnet") if not options.only or n in options.only]
    for fraction in LABELED_FRACTIONS:
        print_header(
            f"{fraction:.0%} labeled", "auto", "Harmonic", "LGC", "Diffusion", "Laplace", "Poisson",
            "Lead", "ECE",
        )  # fmt: skip
        rows = {
            name: _print_comparison(name, load_dataset(name), fraction, options) for name in names
        }
        for title, group in (
            ("All but wordnet", TUNING + CONFIRMING),
            ("Not tuned on", CONFIRMING),
        ):
            if values := [rows[name] for name in group if name in rows]:
                leads, errors = zip(*values, strict=True)
                print_row(f"**{title}**", *[""] * 6, f"{mean(leads):+.1f}", f"{mean(errors):.1f}")
    print_header("Standard split", "Uses", "auto", "PGP")
    for name, with_features in STANDARD_SPLITS.items():
        if not options.only or name in options.only:
            _print_standard_split(name, with_features)


def _print_standard_split(name: str, with_features: bool) -> None:
    data = load_dataset(name, whole=True)
    train, test = (
        np.flatnonzero((data.split == part) & (data.y_true >= 0)) for part in ("train", "test")
    )
    labels = dict(zip(train.tolist(), data.y_true[train].tolist(), strict=True))
    features = sparse.load_npz(SHARED_GRAPHS / name / "features.npz") if with_features else None
    results = (
        gssl.classify(data.graph, labels, edge_type=data.edge_type, features=features),
        gssl.classify(data.graph, labels, method="pgp"),
    )
    is_correct = (
        mean(result.labels[node] == data.y_true[node].item() for node in test) for result in results
    )
    print_row(
        name,
        "features" if with_features else "relations",
        *(f"{100 * value:.1f}" for value in is_correct),
    )
