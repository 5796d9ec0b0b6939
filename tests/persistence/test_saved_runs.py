"""A run is unchanged by `save` and `load`, and `update` applies its model to a changed graph."""

import io
import json
import subprocess
import sys
import zipfile
from datetime import date

import igraph as ig
import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl
from planted import make_planted_graph
from saved_run_fixtures import FIXTURE_DIRECTORY

WORDS = np.array([f"word{index}" for index in range(90)])
SETTINGS = {"edge_type": "type", "features": ["title", "x", "y"], "names": "title"}


def build_citation_graph(node_count=1200, label_count=600):
    """Two relations, a title, and two numbers whose product gives the class, to require trees."""
    edges, true_classes, _ = make_planted_graph(node_count, 2, homophily=0.3)
    random, graph = np.random.default_rng(0), nx.MultiDiGraph()
    for node, class_index in enumerate(true_classes.tolist()):
        x, y = random.normal(), abs(random.normal())
        title = " ".join(random.choice(WORDS[10 * class_index : 80 + 10 * class_index], 4))
        graph.add_node(
            f"p{node}",
            title=title,
            x=x,
            y=y * np.sign(x) * (2 * class_index - 1),
            topic="AB"[class_index] if node < label_count else None,
        )
    for index, (source, target) in enumerate(zip(edges.sources, edges.targets, strict=True)):
        graph.add_edge(f"p{source}", f"p{target}", type=("cites", "extends")[index % 2])
    return graph, true_classes


@pytest.fixture(scope="module")
def citation_run():
    return gssl.classify(build_citation_graph()[0], "topic", **SETTINGS)


def reload_run(result, directory):
    result.save(directory / "run.gssl")
    return gssl.load(directory / "run.gssl")


def test_loaded_run_gives_the_same_results_as_the_original(citation_run, tmp_path):
    graph, _ = build_citation_graph()
    # With `graph`, the update recomputes the canonical node order, as a loaded run does.
    result = gssl.update(citation_run, {"p700": "A"}, graph=graph)
    loaded = reload_run(result, tmp_path)
    assert loaded.info.learned.trees > 0
    assert loaded.fitted_model.changed_fraction == result.model.changed_fraction > 0
    assert (dict(loaded), loaded.known, loaded.info) == (dict(result), result.known, result.info)
    assert repr(gssl.explain(loaded, "p900")) == repr(gssl.explain(result, "p900"))
    assert (gssl.suggest(loaded), loaded.accept(0.9)) == (gssl.suggest(result), result.accept(0.9))
    assert dict(gssl.update(loaded, {"p701": "A"})) == dict(gssl.update(result, {"p701": "A"}))
    assert "p700" in gssl.update(loaded, graph=graph).known


@pytest.mark.parametrize(
    "method", ["auto", gssl.PGP(0.2, {(1, "a"): 1, date(2026, 1, 2): 2}), "rendezvous"]
)
def test_ids_and_classes_keep_their_types(tmp_path, method):
    ids = [1, "1", 1.5, (0, "x"), frozenset([2]), b"z", date(2020, 2, 2), 10**30, "\ud800"]
    labels = {ids[0]: (1, "a"), ids[-1]: date(2026, 1, 2)}
    result = gssl.classify(nx.path_graph(ids), labels, method=method, targets=ids[1:])
    loaded = reload_run(result, tmp_path)
    assert repr(dict(loaded)) == repr(dict(result))
    loaded.write(graph := nx.path_graph(ids))
    assert graph.nodes["1"]["gssl_confidence"] == result.confidence[1]


def test_matrix_array_feature_class_relation_and_igraph_runs_round_trip(tmp_path):
    graph, true_classes, labels = make_planted_graph(300)
    vectors = np.eye(3)[true_classes]
    matrix = nx.to_scipy_sparse_array(nx.karate_club_graph())
    genres = nx.DiGraph([("a", "b"), ("b", "c")])
    genres.add_edges_from([("a", "G"), ("c", "H"), ("c", "G")], type="IN")
    for result in (
        gssl.classify(matrix, {0: ["a", "b"], 33: ["b"]}),
        gssl.classify(graph, labels, features=vectors, knn=gssl.KNN(vectors + 1)),
        gssl.classify(genres, class_relation="IN", edge_type="type"),
        gssl.classify(ig.Graph.TupleList([(3, 2), (2, 1), (1, 0)]), {3: "A", 0: "B"}, by="name"),
    ):
        loaded = reload_run(result, tmp_path)
        assert dict(gssl.update(loaded).labels) == dict(loaded.labels) == dict(result.labels)


def test_unsupported_id_type_leaves_the_existing_file_unchanged(tmp_path):
    (path := tmp_path / "run.gssl").write_text("earlier")
    with pytest.raises(gssl.InputError, match="object cannot be saved"):
        gssl.classify(nx.path_graph([0, object(), 1]), {0: "A", 1: "B"}).save(path)
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["earlier"]


def test_process_killed_during_save_leaves_the_existing_file_unchanged(citation_run, tmp_path):
    citation_run.save(path := tmp_path / "run.gssl")
    script = (
        "import itertools, os, sys, numpy, gssl_graph\n"
        "run = gssl_graph.load(sys.argv[1])\n"
        "write_array, call_indices = numpy.lib.format.write_array, itertools.count()\n"
        "def write_or_kill(*args, **kwargs):\n"
        "    write_array(*args, **kwargs) if next(call_indices) < 5 else os.kill(os.getpid(), 9)\n"
        "numpy.lib.format.write_array = write_or_kill\n"
        "gssl_graph.update(run, {'p700': 'A'}).save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode not in (0, 1)
    assert dict(gssl.load(path)) == dict(citation_run)


def test_truncation_or_bit_flip_is_rejected_or_has_no_effect(citation_run, tmp_path):
    citation_run.save(path := tmp_path / "run.gssl")
    original, random, rejected_count = path.read_bytes(), np.random.default_rng(0), 0
    for offset in random.integers(len(original), size=40).tolist():
        flipped = original[:offset] + bytes([original[offset] ^ 16]) + original[offset + 1 :]
        for content in (original[:offset], flipped):
            path.write_bytes(content)
            try:
                assert dict(gssl.load(path)) == dict(citation_run)
            except gssl.InputError as error:
                rejected_count += "damaged" in str(error)
    assert rejected_count > 70


def rewrite_archive(path, modify_archive):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(entries["run.json"])
    modify_archive(manifest, entries)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (entries | {"run.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    return path


def to_npy_bytes(array):
    np.save(content := io.BytesIO(), array, allow_pickle=True)
    return content.getvalue()


def corrupt_tree_children(_, entries):
    for name in entries.keys() - {"run.json"}:
        array = np.load(io.BytesIO(entries[name]))
        if array.shape[1:] == (3,) and array.dtype == np.int32:
            entries[name] = to_npy_bytes(array + 10**6)


@pytest.mark.parametrize(
    ("modify_archive", "message"),
    [
        (lambda manifest, _: manifest.update(version=4), "newer gssl-graph"),
        (lambda manifest, _: manifest.update(version=1), "damaged"),
        (lambda manifest, _: manifest.update(content=["Popen", {"args": "true"}]), "damaged"),
        (lambda _, entries: entries.update({"0.npy": to_npy_bytes(np.array([print]))}), "damaged"),
        (corrupt_tree_children, "trees are inconsistent"),
    ],
)
def test_load_rejects_newer_or_malformed_file(citation_run, tmp_path, modify_archive, message):
    citation_run.save(path := tmp_path / "run.gssl")
    with pytest.raises(gssl.InputError, match=message):
        gssl.load(rewrite_archive(path, modify_archive))


def test_format_1_citation_run_loads_and_updates():
    """The file holds this graph, classified with `SETTINGS`."""
    graph, true_classes = build_citation_graph(label_count=450)
    loaded = gssl.load(FIXTURE_DIRECTORY / "format-1.gssl")
    for result in (loaded, gssl.update(loaded, {"p700": "A"}, graph=graph)):
        assert (result.winners == true_classes).mean() > 0.85
        assert gssl.explain(result, "p900").parts


def test_update_classifies_new_nodes_with_unseen_words_and_relations(citation_run):
    graph, _ = build_citation_graph()
    graph.remove_nodes_from(["p3", "p1100"])
    unlabeled_nodes = [node for node in graph if node not in citation_run.known]
    most_confident_nodes = [
        max(unlabeled_nodes, key=lambda node: citation_run[node][label]) for label in "BA"
    ]
    for index, template in enumerate(most_confident_nodes):
        new_node, attributes = f"new{index}", graph.nodes[template]
        graph.add_node(new_node, **attributes | {"title": f"{attributes['title']} unheard of"})
        graph.add_edges_from(
            [(new_node, target, data) for _, target, data in graph.out_edges(template, data=True)]
        )
        graph.add_edges_from(
            [(source, new_node, data) for source, _, data in graph.in_edges(template, data=True)]
        )
        graph.add_edge(new_node, "p800", type="refutes")
    result = gssl.update(citation_run, graph=graph)
    assert result.model.stacking is citation_run.model.stacking
    assert (result.labels["new0"], result.labels["new1"], "p3" in result) == ("B", "A", False)
    common_nodes = [node for node in result if node in citation_run]
    assert sum(result.labels[node] != citation_run.labels[node] for node in common_nodes) <= 12


def test_update_refits_only_above_the_changed_fraction_limit(citation_run):
    more_nodes, _ = build_citation_graph(node_count=1500)
    more_labels, _ = build_citation_graph(label_count=640)
    stacking = citation_run.model.stacking
    assert gssl.update(citation_run, graph=more_nodes).model.stacking is not stacking
    assert gssl.update(citation_run, graph=more_labels).model.stacking is stacking


@pytest.mark.parametrize("method", ["pgp", "rendezvous"])
def test_update_of_an_exact_method_equals_a_fresh_run(method):
    graph, labels = nx.karate_club_graph(), {0: "A", 33: "B", 5: "A"}
    result = gssl.update(gssl.classify(graph, labels, method=method), {8: "B"})
    graph.remove_node(5)
    graph.add_edge(40, 8)
    expected = gssl.classify(graph, {0: "A", 33: "B", 8: "B", 40: "A"}, method=method)
    assert dict(gssl.update(result, {40: "A"}, graph=graph)) == dict(expected)


def test_update_matches_igraph_vertices_by_name_after_a_deletion():
    graph = ig.Graph.TupleList(["xa", "au", "ub"])
    result = gssl.classify(graph, {"a": "A", "b": "B"})
    graph.delete_vertices("x")
    assert gssl.update(result, graph=graph).known == [0, 2]
    unnamed_graph = ig.Graph.Ring(5)
    result = gssl.classify(unnamed_graph, {1: "A", 3: "B"})
    unnamed_graph.delete_vertices(0)
    with pytest.raises(gssl.InputError, match="positions"):
        gssl.update(result, graph=unnamed_graph)
