"""The input's storage format, keys and later mutation never silently change a result."""

import igraph as ig
import networkx as nx
import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import sparse

import gssl_graph as gssl
from gssl_graph.utils import memory
from planted import compute_accuracy, make_planted_graph


@pytest.mark.parametrize("feature_case", ["ages", "words", "signed", "with_nan"])
def test_dense_and_sparse_features_give_same_result(feature_case):
    graph, true_classes, labels = make_planted_graph(classes=2, homophily=0, labeled_fraction=0.2)
    rng = np.random.default_rng(0)
    ages = (30 + 30 * true_classes + rng.normal(0, 5, len(true_classes)))[:, None]
    words = rng.random((len(true_classes), 40)) < 0.02 + 0.2 * (
        np.arange(40) % 2 == true_classes[:, None]
    )
    table = {
        "ages": ages,
        "words": words * (np.arange(len(true_classes)) % 50 > 0)[:, None],
        "signed": words * -2.0,
        "with_nan": np.where(rng.random(ages.shape) < 0.1, np.nan, ages),
    }[feature_case]
    dense_result = gssl.classify(graph, labels, features=table)
    sparse_result = gssl.classify(graph, labels, features=sparse.csr_array(table))
    np.testing.assert_allclose(sparse_result.probabilities, dense_result.probabilities, atol=1e-4)
    assert compute_accuracy(sparse_result, true_classes) > 0.9


@pytest.mark.parametrize("array_type", [np.array, sparse.csr_array])
def test_knn_includes_zero_vector(array_type):
    knn = gssl.KNN(array_type([[0.0], [1], [9], [10]]), k=1)
    result = gssl.classify(gssl.Graph(range(4), [], []), {1: "A", 2: "B"}, knn=knn)
    assert list(result.labels.values()) == list("AABB")


@pytest.mark.parametrize("method", ["rendezvous", "auto"])
@pytest.mark.parametrize("source_type", ["matrix", "arrays", "table"])
def test_result_shares_no_memory_with_input(source_type, method):
    graph, _, labels = make_planted_graph(size=10_002)
    endpoints = np.array([graph.sources, graph.targets])[:, graph.sources != graph.targets]
    weights = np.random.default_rng(0).random(endpoints.shape[1]) + 0.1
    matrix = sparse.csr_array((weights, endpoints), (10_002,) * 2)
    matrix = matrix + matrix.T
    table = pd.DataFrame({"source": endpoints[0], "target": endpoints[1], "weight": weights})
    source = {
        "matrix": matrix,
        "arrays": gssl.Graph(range(10_002), *endpoints, edge_columns={"weight": weights}),
        "table": table,
    }[source_type]
    linked_nodes = set(endpoints.ravel().tolist())
    result = gssl.classify(
        source, {node: labels[node] for node in labels if node in linked_nodes}, method=method
    )
    table.loc[::2, "weight"] = 50.0
    for array in (matrix.data, weights):
        array[::2] *= 0.25
    matrix.indices[:] = 0
    endpoints[:] = 0
    np.testing.assert_array_equal(gssl.update(result, {}).probabilities, result.probabilities)


def test_ambiguous_integer_keys_require_by():
    graph, labels = ig.Graph.TupleList([(3, 2), (2, 1), (1, 0)]), {3: "A", 0: "B"}
    with pytest.raises(gssl.InputError, match="by='name'"):
        gssl.classify(graph, labels)
    for by, expected in (("name", "AABB"), ("index", "BBAA")):
        result = gssl.classify(graph, labels, by=by)
        result.write(graph)
        assert graph.vs["gssl_label"] == list(expected)
        assert result.labels[3] == "A"


def test_ambiguous_integer_names_raise_only_on_lookup():
    graph = ig.Graph.TupleList([(3, 2), (2, 1), (1, 0)])
    graph.vs["label"] = ["A", None, None, "B"]
    result = gssl.classify(graph)
    assert list(dict(result.labels).values()) == list("AABB")
    assert len(gssl.update(result, dict.fromkeys(gssl.suggest(result, 1), "A")).known) == 3
    for look_up_node in (result.__getitem__, lambda node: gssl.explain(result, node)):
        with pytest.raises(gssl.InputError, match="by='index'"):
            look_up_node(3)


@pytest.mark.parametrize("ids", [[2, 0, 3, 1], [3, 1, 4, 2], list("2031")])
@pytest.mark.parametrize("setting", ["features", "knn"])
def test_array_rows_are_rejected_if_node_order_is_ambiguous(ids, setting):
    graph, labels = nx.path_graph(ids), {ids[0]: "A", ids[3]: "B"}
    rows = np.array([[0.0], [1], [9], [10]])
    make_setting = gssl.KNN if setting == "knn" else lambda table: table
    with pytest.raises(gssl.InputError, match="mapping or a DataFrame"):
        gssl.classify(graph, labels, **{setting: make_setting(rows)})
    result = gssl.classify(
        graph, labels, **{setting: make_setting(dict(zip(graph, rows, strict=True)))}
    )
    assert list(result.labels.values()) == list("AABB")


def test_duplicate_node_ids_are_rejected():
    with pytest.raises(gssl.InputError, match="'a' is listed twice"):
        gssl.Graph(["a", "a", "b"], [0], [2], columns={"label": ["A", "B", None]})
    with pytest.raises(gssl.InputError, match="'a' is listed twice"):
        gssl.knn_graph(pd.DataFrame({"x": [0, 1, 2]}, ["a", "a", "b"]))


@pytest.mark.parametrize(
    ("membership", "directory", "file_names"),
    [
        ("0::/pod/box", "pod", ("memory.max", "memory.current", "inactive_file")),
        (
            "5:cpu:/\n4:memory:/outside/box",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_memory_check_uses_cgroup_limit(tmp_path, monkeypatch, membership, directory, file_names):
    cgroup_directory = tmp_path / directory
    cgroup_directory.mkdir()
    (tmp_path / "cgroup").write_text(membership)
    (cgroup_directory / file_names[0]).write_text(f"{2**29}\n")
    (cgroup_directory / file_names[1]).write_text(f"{2**28}\n")
    (cgroup_directory / "memory.stat").write_text(f"anon 5\n{file_names[2]} {2**27}\n")
    monkeypatch.setattr(memory, "_PROC_CGROUP_PATH", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert (memory.get_total_memory(), memory.get_available_memory()) == (2**29, 3 * 2**27)
    with pytest.raises(gssl.InputError, match=r"0\.4 GiB are free"):
        gssl.classify(gssl.Graph(range(10**6), [], []), {k: k for k in range(100)}, method="pgp")
    (cgroup_directory / file_names[0]).write_text("max\n")
    assert memory.get_total_memory() == psutil.virtual_memory().total


@pytest.mark.parametrize("read_first", [False, True])
def test_missing_setting_resolves_ambiguous_label_in_file(tmp_path, read_first):
    edges, nodes = tmp_path / "edges.csv", tmp_path / "nodes.csv"
    edges.write_text("source,target\na,u\nu,b\n")
    nodes.write_text("id,label\na,A\nu,NA\nb,B\n")
    graph, keywords = (gssl.read(edges, nodes), {}) if read_first else (edges, {"nodes": nodes})
    with pytest.raises(gssl.InputError, match="missing='NA'"):
        gssl.classify(graph, **keywords)
    assert gssl.classify(graph, missing="NA", **keywords).known == ["a", "b"]
