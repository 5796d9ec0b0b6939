"""Features, relations, lists of classes and evaluation, on the command line."""

import io
import json
from pathlib import Path

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq
import pytest

import gssl_graph as gssl
from gssl_graph.cli import main
from planted import make_planted_graph

GRAPH, TRUE_CLASSES, LABELS = make_planted_graph(size=150, labeled_fraction=0.4)
NODES = list(map(str, GRAPH.nodes))
TOPICS = ["ABC"[LABELS[i]] if i in LABELS else None for i in GRAPH.nodes]
VECTORS = np.eye(3)[TRUE_CLASSES, :2] + np.random.default_rng(0).normal(0, 0.3, (150, 2))
VECTORS[7] = np.nan
IS_SAME_CLASS = TRUE_CLASSES[GRAPH.sources] == TRUE_CLASSES[GRAPH.targets]
FILE_ARGUMENTS = ["edges.csv", "--nodes", "nodes.csv", "--label", "topic"]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("edges.csv", source=GRAPH.sources, target=GRAPH.targets)
    write_table("nodes.csv", id=NODES, topic=TOPICS, x=VECTORS[:, 0], y=VECTORS[:, 1])


def write_table(name, **columns):
    table = pa.table({key: pa.array(values, from_pandas=True) for key, values in columns.items()})
    (arrow_csv.write_csv if name.endswith("csv") else pq.write_table)(table, name)


def run_classify(capsys, *arguments):
    """Run `gssl classify`, and return the probabilities and the summary."""
    assert main(["classify", *arguments]) == 0
    out, err = capsys.readouterr()
    table = arrow_csv.read_csv(io.BytesIO(out.encode()))
    return np.array([table[name] for name in table.column_names if "_p_" in name]).T, err


def compute_expected(labels=TOPICS, edge_types=IS_SAME_CLASS, **settings):
    graph = gssl.Graph(NODES, GRAPH.sources, GRAPH.targets, edge_columns={"kind": edge_types})
    result = gssl.classify(graph, dict(zip(NODES, labels, strict=True)), **settings)
    return pytest.approx(result.probabilities, abs=1e-6, nan_ok=True)


@pytest.mark.parametrize(
    "arguments",
    [
        [*FILE_ARGUMENTS, "--features", "X", "y"],
        [*FILE_ARGUMENTS, "--nodes", "nodes.parquet", "--features", "vector"],
        ["graph.graphml", "--label", "topic", "--features", "x", "--features", "y"],
    ],
    ids=["csv", "parquet", "graphml"],
)
def test_features_flag_matches_python_api(capsys, arguments):
    vectors = [None if i == 7 else row for i, row in enumerate(VECTORS.tolist())]
    write_table("nodes.parquet", id=NODES, topic=TOPICS, vector=vectors)
    graph = nx.MultiGraph()
    for node, topic, row in zip(NODES, TOPICS, vectors, strict=True):
        graph.add_node(node, topic=topic or "", **dict(zip("xy", row or (), strict=False)))
    graph.add_edges_from(
        (NODES[i], NODES[j]) for i, j in map(GRAPH.edge, range(len(IS_SAME_CLASS)))
    )
    nx.write_graphml(graph, "graph.graphml")
    table, _ = run_classify(capsys, *arguments, "--seed", "3")
    assert table == compute_expected(features=VECTORS, method=gssl.Auto(seed=3))


@pytest.mark.parametrize(
    ("file_name", "relation_names"),
    [
        ("edges.csv", ["cites", "other"]),
        ("edges.csv", ["01", "1"]),
        ("edges.csv", ["1,250", "NA"]),
        ("edges.parquet", [1, 2]),
    ],
)
def test_relation_flags_match_python_api(capsys, file_name, relation_names):
    edge_types = np.where(IS_SAME_CLASS, *relation_names)
    write_table(file_name, source=GRAPH.sources, target=GRAPH.targets, kind=edge_types)
    arguments = [file_name, *FILE_ARGUMENTS[1:], "--edge-type", "kind"]
    table, summary = run_classify(capsys, *arguments)
    assert table == compute_expected(edge_types=edge_types, edge_type="kind")
    heaviest_first = summary.partition("learned weight\n")[2].splitlines()
    assert [line.split()[0] for line in heaviest_first] == list(map(str, relation_names))
    assert "error at most" not in summary

    table, summary = run_classify(capsys, *arguments, "--no-learn-relations")
    unweighted_probabilities = compute_expected(
        edge_types=edge_types, edge_type="kind", method=gssl.Auto(learn_relations=False)
    )
    assert (table, "learned weight" in summary) == (unweighted_probabilities, False)
    table, _ = run_classify(capsys, *arguments, "--relation-weight", f"{relation_names[0]}=5")
    assert table == compute_expected(edge_type="kind", relation_weights={True: 5})


@pytest.mark.parametrize(
    "flags", [["--nodes", "nodes.csv", "--label-separator", ";"], ["--nodes", "nodes.parquet"]]
)
def test_multi_label_input_matches_python_api(capsys, flags):
    class_lists = [{"A": ["A"], "B": ["A", "B"], "C": ["C"], None: []}[topic] for topic in TOPICS]
    write_table("nodes.csv", id=NODES, topic=["; ".join(classes) for classes in class_lists])
    write_table("nodes.parquet", id=NODES, topic=class_lists)
    table, summary = run_classify(capsys, "edges.csv", "--label", "topic", *flags)
    assert table == compute_expected(class_lists)
    is_predicted = (table > 0.5) | (table == table.max(axis=1, keepdims=True))
    rows = [line.split()[:3] for line in summary.splitlines()]
    for name, labeled_count, predicted_count in zip(
        "ABC", (40, 20, 20), is_predicted[60:].sum(axis=0), strict=True
    ):
        assert [name, str(labeled_count), str(predicted_count)] in rows
    assert "note" not in summary


def test_ambiguous_list_cell_requires_label_separator(capsys):
    Path("nodes.csv").write_text("id,topic\n0,A\n1,A;B\n")
    assert main(["classify", *FILE_ARGUMENTS]) == 1
    assert "--label-separator ';'" in capsys.readouterr().err


def test_evaluate_passes_each_method_its_settings(capsys):
    flags = "--method auto pgp --alpha 0.3 --seed 2 --folds 3 --features x y --json"
    assert main(["evaluate", *FILE_ARGUMENTS, *flags.split()]) == 0
    graph = gssl.read("edges.csv", "nodes.csv")
    methods = [gssl.Auto(seed=2), gssl.PGP(0.3)]
    scores = gssl.evaluate(graph, "topic", method=methods, folds=3, seed=2, features=VECTORS)
    metrics_by_method = json.loads(capsys.readouterr().out)
    assert list(metrics_by_method) == ["auto", "pgp"]
    for name, metrics in metrics_by_method.items():
        assert metrics["log_loss"] == pytest.approx(scores[name].log_loss)
        assert metrics["confusion"] == scores[name].confusion.tolist()


def test_evaluate_prints_text_report(capsys):
    assert main(["evaluate", *FILE_ARGUMENTS, "--method", "rendezvous", "--seed", "1"]) == 0
    graph = gssl.read("edges.csv", "nodes.csv")
    report = gssl.evaluate(graph, "topic", method="rendezvous", seed=1)
    assert capsys.readouterr() == (f"{report}\n", "")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--folds 1", "--folds must be an integer of at least 2; got 1"),
        ("--method auto rendezvous --alpha 0.2", "--alpha is not a setting of auto or rendezvous"),
        ("--method pgp --features x", "pgp uses no features"),
    ],
)
def test_evaluate_rejects_invalid_flags(capsys, flags, message):
    assert main(["evaluate", *FILE_ARGUMENTS, *flags.split()]) == 1
    assert message in capsys.readouterr().err
