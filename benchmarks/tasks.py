"""Auto on graphs with properties, from their training labels alone, beside two plain baselines.

The baselines see the same properties and neighbors: a logistic regression on TF-IDF of both, and
boosted trees on the principal components, their neighbor means, and the counts of relations.
"""

from argparse import Namespace
from dataclasses import dataclass
from statistics import mean
from time import process_time

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import metrics
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MultiLabelBinarizer, normalize, scale
from threadpoolctl import threadpool_limits

import gssl_graph as gssl
from benchmarks.families import SHARED_GRAPHS
from benchmarks.measure import print_header, print_row

TUNING = (
    "cora",
    "amazon-photo",
    "minesweeper",
    "chameleon-filtered",
    "hgb-acm",
    "payments",
    "wikidata-types",
)
CONFIRMING = "citeseer", "coauthor-physics", "tolokers", "hgb-imdb", "m10", "museum"
RANKING_METRICS = {"minesweeper": "AUROC", "tolokers": "AUROC", "payments": "average precision"}
# The better score of an untuned GCN and GraphSAGE in PyTorch Geometric.
PYG_SCORES = {
    "cora": 79.1,
    "citeseer": 69.4,
    "amazon-photo": 96.5,
    "minesweeper": 90.5,
    "tolokers": 83.8,
    "chameleon-filtered": 38.7,
    "hgb-acm": 85.8,
    "hgb-imdb": 67.4,
    "m10": 74.8,
    "payments": 63.9,
    "wikidata-types": 47.1,
}
MIN_FITTED_LABELS = 20
"""In a multi-label task, the baselines fit the classes with at least this many labels."""


@dataclass(frozen=True)
class Task:
    name: str
    nodes: pd.DataFrame
    graph: gssl.Graph
    vectors: sparse.csr_array | None

    @classmethod
    def from_name(cls, name: str):
        directory = SHARED_GRAPHS.parent / "tasks" / name
        nodes, edges = (pd.read_parquet(directory / f"{t}.parquet") for t in ("nodes", "edges"))
        properties = nodes.filter(regex=r"^(?!(id|kind|label|split\d+)$)")
        graph = gssl.Graph(
            range(len(nodes)),
            edges["source"],
            edges["target"],
            directed="type" in edges,
            columns={name: column.to_numpy() for name, column in properties.items()},
            edge_columns={"type": edges["type"].to_numpy()} if "type" in edges else {},
            relation="type" if "type" in edges else None,
        )
        vectors = directory / "features.npz"
        return cls(
            name,
            nodes,
            graph,
            sparse.csr_array(sparse.load_npz(vectors)) if vectors.exists() else None,
        )

    @property
    def features(self):
        return self.vectors if self.vectors is not None else list(self.graph.columns) or None

    @property
    def multi_label(self) -> bool:
        return self.nodes["label"].dtype == object

    @property
    def metric_name(self) -> str:
        return RANKING_METRICS.get(self.name, "micro-F1" if self.multi_label else "accuracy")

    def iterate_splits(self, max_count: int):
        for column in self.nodes.filter(like="split").columns[:max_count]:
            parts = self.nodes[column].where(self.nodes["label"].notna())
            yield tuple(np.flatnonzero(parts == part) for part in ("train", "test"))

    def get_labels(self, rows: np.ndarray) -> dict:
        return dict(zip(rows.tolist(), self.nodes["label"].iloc[rows].tolist(), strict=True))

    def list_classes(self, rows: np.ndarray) -> list[list]:
        return [
            list(item) if self.multi_label else [item] for item in self.get_labels(rows).values()
        ]

    def compute_score(self, classes, probabilities: np.ndarray, rows: np.ndarray) -> float:
        lists, probabilities = self.list_classes(rows), np.nan_to_num(probabilities)
        y_true = np.array([[name in item for name in classes] for item in lists])
        if self.name in RANKING_METRICS:
            compute_metric = (
                metrics.roc_auc_score
                if self.metric_name == "AUROC"
                else metrics.average_precision_score
            )
            return 100 * compute_metric(y_true[:, 1], probabilities[:, 1])
        y_pred = (probabilities > 0.5) & self.multi_label
        y_pred[np.arange(len(rows)), probabilities.argmax(axis=1)] = True
        return 200 * (y_pred & y_true).sum() / (y_pred.sum() + sum(map(len, lists)))


def _build_baseline_matrices(task: Task, with_dense: bool = True):
    graph, node_count, feature_blocks = task.graph, len(task.nodes), []
    if task.vectors is not None:
        wide, counts = task.vectors.shape[1] > 100, task.vectors.min() >= 0
        feature_blocks += [
            TfidfTransformer().fit_transform(task.vectors)
            if wide and counts
            else normalize(task.vectors)
            if wide
            else scale(task.vectors.toarray().astype(float))
        ]
    for values in map(pd.Series, graph.columns.values()):
        if values.dtype.kind == "f":
            feature_blocks.append(np.nan_to_num(scale(values.rank().to_numpy()))[:, None])
        else:
            feature_blocks.append(
                TfidfVectorizer(sublinear_tf=True, min_df=2).fit_transform(values.fillna(""))
            )
    codes = (
        pd.factorize(graph.edge_columns["type"])[0]
        if graph.relation
        else np.zeros(graph.edge_count, int)
    )
    rows, neighbor_nodes = np.r_[graph.sources, graph.targets], np.r_[graph.targets, graph.sources]
    edge_types, ones = np.r_[2 * codes, 2 * codes + graph.directed], np.ones(len(rows))
    columns = np.unique(
        edge_types.astype(np.int64) * node_count + neighbor_nodes, return_inverse=True
    )[1]
    neighbors, relations, adjacency = (
        sparse.csr_array(
            (ones, (rows, item)),
            (node_count, max(item.max() + 1, node_count * (item is neighbor_nodes))),
        )
        for item in (columns, edge_types, neighbor_nodes)
    )
    feature_blocks = [sparse.csr_array(item) for item in feature_blocks]
    weighted = (
        TfidfTransformer(sublinear_tf=True).fit_transform(item) for item in (neighbors, relations)
    )
    linear = sparse.hstack([*feature_blocks, *weighted], "csr")
    if not with_dense:
        return linear, None
    dense = np.hstack(
        [
            relations.toarray(),
            *(
                TruncatedSVD(64, random_state=0).fit_transform(item)
                if item.shape[1] > 64
                else item.toarray()
                for item in feature_blocks
            ),
        ]
    )
    return linear, np.hstack([dense, normalize(adjacency, "l1") @ dense])


def _score_baseline(task: Task, model, table, train: np.ndarray, test: np.ndarray) -> float:
    train_matrix, test_matrix = table[train], table[test]
    if sparse.issparse(table):
        used = np.unique(train_matrix.indices)
        train_matrix, test_matrix = train_matrix[:, used], test_matrix[:, used]
    if not task.multi_label:
        model.fit(train_matrix, list(task.get_labels(train).values()))
        return task.compute_score(model.classes_, model.predict_proba(test_matrix), test)
    binarizer = MultiLabelBinarizer()
    y_true = binarizer.fit_transform(task.list_classes(train))
    common = np.flatnonzero(y_true.sum(axis=0) >= MIN_FITTED_LABELS)
    values = [
        model.fit(train_matrix, y_true[:, k]).predict_proba(test_matrix)[:, 1] for k in common
    ]
    return task.compute_score(binarizer.classes_[common], np.array(values).T, test)


def score_regression(task: Task, train: np.ndarray, test: np.ndarray, table=None) -> float:
    table = _build_baseline_matrices(task, with_dense=False)[0] if table is None else table
    return _score_baseline(task, LogisticRegression(C=10, max_iter=300), table, train, test)


def _compare_with_baselines(task: Task, options: Namespace) -> tuple[list[float], float]:
    scores, seconds = [], []
    linear, dense = _build_baseline_matrices(task) if options.peers else (None, None)
    for split, (train, test) in enumerate(task.iterate_splits(options.repeats)):
        # The first call loads the compiled kernels and the libraries.
        for _ in range(1 + (split == 0)):
            started = process_time()
            result = gssl.classify(task.graph, task.get_labels(train), features=task.features)
        seconds.append(process_time() - started)
        auto_score = task.compute_score(result.classes, result.probabilities[test], test)
        if not options.peers:
            scores.append((auto_score, np.nan, np.nan))
            continue
        trees = _score_baseline(
            task,
            HistGradientBoostingClassifier(l2_regularization=1, random_state=0),
            dense,
            train,
            test,
        )
        scores.append((auto_score, score_regression(task, train, test, linear), trees))
    return list(map(mean, zip(*scores, strict=True))), mean(seconds)


def _print_top_frauds(seed: int) -> None:
    task, values = Task.from_name("payments"), []
    (train, test), *_ = task.iterate_splits(1)
    for draw in range(5):
        labels = task.get_labels(
            np.random.default_rng(seed + draw).choice(train, 300, replace=False)
        )
        scores = np.nan_to_num(
            gssl.classify(task.graph, labels, features=task.features).probabilities[test, 1]
        )
        values.append(task.nodes["label"].iloc[test[np.argsort(-scores)[:100]]].sum())
    print(f"\npayments with 300 labels: {mean(map(int, values)):.1f} frauds among the top 100")


def run_benchmark(options: Namespace) -> None:
    names = [name for name in (*TUNING, *CONFIRMING) if not options.only or name in options.only]
    print_header("Task", "Metric", "auto", "Regression", "Trees", "PyG", "CPU seconds")
    scores = {}
    gssl.set_threads(1)
    with threadpool_limits(1):
        for name in names:
            task = Task.from_name(name)
            scores[name], seconds = _compare_with_baselines(task, options)
            cells = (f"{score:.1f}" for score in scores[name])
            title = f"{name} *" if name in TUNING else name
            print_row(title, task.metric_name, *cells, PYG_SCORES.get(name, ""), f"{seconds:.1f}")
    gssl.set_threads(None)
    for title, group in (("Mean", names), ("Not tuned on", CONFIRMING)):
        if group_scores := [scores[name] for name in group if name in scores]:
            means = (f"{mean(column):.1f}" for column in zip(*group_scores, strict=True))
            print_row(f"**{title}**", "", *means, "", "")
    if "payments" in names:
        _print_top_frauds(options.seed)
