"""Graphs of accounts whose known labels leave traces in their properties and edges."""

from dataclasses import dataclass
from functools import cache

import numpy as np

import gssl_graph as gssl
from gssl_graph.loading import load_problem

WORDS = [f"{first}{last}" for first in "bcdfgklmpt" for last in ("anker", "olden", "irst", "umble")]


@dataclass(frozen=True)
class Accounts:
    """The first `label_count` accounts are labeled. Edges, `score` and `notes` are informative."""

    y_true: np.ndarray
    label_count: int
    edges: np.ndarray
    columns: dict

    @property
    def size(self):
        return len(self.y_true)

    @property
    def labels(self):
        return dict(enumerate(self.y_true[: self.label_count].tolist()))

    @property
    def is_known(self):
        return np.arange(self.size) < self.label_count

    @property
    def is_known_fraud(self):
        return self.is_known & (self.y_true == 1)

    def add_random_nodes(self, mask, count):
        """`mask` with `count` random unlabeled accounts."""
        strays = np.random.default_rng(5).permutation(np.flatnonzero(~self.is_known))[:count]
        return mask | np.isin(np.arange(self.size), strays)

    def build_graph(self, columns=(), relations=(), is_typed=True):
        """`relations` maps a name to (sources, targets). A target may be a new node."""
        relations = {"PAYS": self.edges, **dict(relations)}
        endpoints = np.hstack([np.array(edges) for edges in relations.values()])
        node_count = max(self.size, endpoints.max() + 1)
        types = [name for name, edges in relations.items() for _ in edges[0]]
        return gssl.Graph(
            range(node_count),
            *endpoints,
            columns={
                name: [*values, *[None] * (node_count - self.size)]
                for name, values in (self.columns | dict(columns)).items()
            },
            edge_columns={"type": types} if is_typed else {},
            relation="type" if is_typed else None,
        )

    def load_problem(self, graph, labels=None, **settings):
        features = list(graph.columns)
        return load_problem(
            graph, gssl.Settings(labels or self.labels, features=features, **settings)
        )

    def classify(self, graph, **settings):
        return gssl.classify(graph, self.labels, **{"features": list(graph.columns)} | settings)

    def compute_accuracy(self, result):
        return (result.winners[: self.size] == self.y_true)[self.label_count :].mean()

    def compute_precision(self, scores):
        """The R-precision of `scores` for the unlabeled frauds."""
        is_fraud = self.y_true[self.label_count :] == 1
        order = np.argsort(-np.nan_to_num(scores[self.label_count : self.size], nan=-np.inf))
        return is_fraud[order[: is_fraud.sum()]].mean()


@cache
def make_accounts(priors=(0.95, 0.05), size=3000, label_count=600, homophily=0.5, seed=0):
    rng = np.random.default_rng(seed)
    y_true = rng.choice(len(priors), size, p=priors)
    sources, targets = rng.integers(size, size=(2, 3 * size))
    is_homophilous = rng.random(len(sources)) < homophily
    for index in range(len(priors)):
        mask = is_homophilous & (y_true[sources] == index)
        targets[mask] = rng.choice(np.flatnonzero(y_true == index), mask.sum())
    word_indices = rng.integers(len(WORDS), size=(size, 6))
    is_typical = rng.random(word_indices.shape) < 0.15
    word_indices[is_typical] = ((4 * y_true[:, None] + word_indices % 4) % len(WORDS))[is_typical]
    columns = {
        "score": rng.normal(y_true * 2 / len(priors)).tolist(),
        "notes": [" ".join(WORDS[index] for index in row) for row in word_indices],
    }
    return Accounts(y_true, label_count, np.array([sources, targets]), columns)


def make_customers(**options):
    """Three classes of equal size, about 60% of which can be predicted."""
    return make_accounts((1 / 3,) * 3, **{"homophily": 0.2} | options)


def choose_values(mask, values, others=None):
    """`values` where `mask` holds, else `others`. Each is a list with an entry per node, or not."""
    values, others = (
        item if isinstance(item, list) else [item] * len(mask) for item in (values, others)
    )
    return [
        pair[0] if is_set else pair[1] for is_set, *pair in zip(mask, values, others, strict=True)
    ]


def link_to_nodes(mask, neighbors):
    """An edge from each node in `mask` to its entry of `neighbors`."""
    return np.flatnonzero(mask), np.broadcast_to(neighbors, mask.shape)[mask]
