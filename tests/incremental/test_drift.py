"""`update` refits auto's model after any kind of large change, and equals a fresh run."""

import igraph as ig
import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl
from planted import compute_accuracy, sample_planted_edges

NODE_COUNT = 600
TRUE_CLASSES = np.arange(NODE_COUNT) % 2
LABELS = {node: int(TRUE_CLASSES[node]) for node in range(120)}
SETTINGS = {"edge_type": "type", "features": ["score", "color", "title", "sparse"]}


def build_graph():
    """The relation "same" joins equal classes, and "other" opposite ones. Features are noise."""
    random, graph = np.random.default_rng(0), nx.MultiDiGraph()
    for node in range(NODE_COUNT):
        graph.add_node(
            node,
            score=random.normal(),
            color=f"color{random.integers(4)}",
            title=" ".join(f"word{index}" for index in random.integers(900, size=15)),
            sparse=random.normal() if node % 20 == 0 else None,
        )
    for name, count, shift in (("same", 1800, 0), ("other", 1800, 1), ("rare", 90, 0)):
        endpoints = sample_planted_edges(
            random,
            TRUE_CLASSES,
            count,
            lambda classes, shift=shift: classes + shift,
            homophily=0.97,
        )
        graph.add_edges_from(np.transpose(endpoints).tolist(), type=name, weight=1.0)
    return graph


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    path = tmp_path_factory.mktemp("drift") / "run.gssl"
    gssl.classify(build_graph(), LABELS, **SETTINGS).save(path)
    return gssl.load(path)


class RefitStartedError(Exception):
    pass


@pytest.fixture
def refit_guard(result, monkeypatch):
    """Make `Auto.fit` raise, so that a test detects a refit without running it."""

    def raise_refit_error(*_):
        raise RefitStartedError

    monkeypatch.setattr(gssl.Auto, "fit", raise_refit_error)


def rename_relations(graph, names):
    for *_, attributes in graph.edges(data=True):
        attributes["type"] = names.get(attributes["type"], attributes["type"])


def set_values(graph, name, get_value, nodes=range(NODE_COUNT)):
    for node in nodes:
        graph.nodes[node][name] = get_value(node, graph.nodes[node][name])


def reweight_edges(graph):
    for source, _, attributes in graph.edges(data=True):
        attributes["weight"] = 1.0 + 3 * (source % 2)


def reverse_edges(graph):
    edges = [(target, source, data) for source, target, data in graph.edges(data=True)]
    graph.clear_edges()
    graph.add_edges_from(edges)


LARGE_CHANGES = {
    "renamed": lambda graph: rename_relations(graph, {"same": "alike"}),
    "rare renamed": lambda graph: rename_relations(graph, {"rare": "scarce"}),
    "reweighted": reweight_edges,
    "reversed": reverse_edges,
    "parallel edges": lambda graph: graph.add_edges_from(list(graph.edges(data=True))[::2]),
    "numbers": lambda graph: set_values(graph, "score", lambda _, value: -value),
    "categories": lambda graph: set_values(graph, "color", lambda node, _: f"color{node % 4}"),
    "one word": lambda graph: set_values(
        graph, "title", lambda node, text: f"{text} new{node % 2}"
    ),
    "backfilled": lambda graph: set_values(graph, "sparse", lambda node, value: value or node % 2),
    "emptied": lambda graph: set_values(graph, "score", lambda *_: None, range(300, 600)),
    "retyped": lambda graph: set_values(graph, "score", lambda node, _: "ab"[node % 2]),
    "labeled nodes": lambda graph: set_values(graph, "score", lambda *_: 9.0, range(40)),
}


@pytest.mark.usefixtures("refit_guard")
@pytest.mark.parametrize("change", LARGE_CHANGES)
def test_large_graph_change_triggers_refit(result, change):
    LARGE_CHANGES[change](graph := build_graph())
    with pytest.raises(RefitStartedError):
        gssl.update(result, graph=graph)


@pytest.mark.usefixtures("refit_guard")
@pytest.mark.parametrize(
    "settings",
    [
        {"direction": "out"},
        {"edge_type": None},
        {"relation_weights": {"same": 1}},
        {"targets": range(300)},
        {"features": ["score"]},
        {"knn": "score"},
    ],
    ids=str,
)
def test_changed_setting_triggers_refit(result, settings):
    with pytest.raises(RefitStartedError):
        gssl.update(result, graph=build_graph(), **settings)


def test_swapped_relations_equal_a_fresh_run(result):
    rename_relations(graph := build_graph(), {"same": "other", "other": "same"})
    updated = gssl.update(result, graph=graph)
    assert dict(updated) == dict(gssl.classify(graph, LABELS, **SETTINGS))
    assert compute_accuracy(updated, TRUE_CLASSES) > 0.9


@pytest.mark.usefixtures("refit_guard")
def test_small_changes_accumulate_until_refit(result, tmp_path):
    graph = nx.MultiDiGraph()
    graph.add_nodes_from(reversed(list(build_graph().nodes(data=True))))
    graph.add_edges_from(build_graph().edges(data=True))
    graph.remove_node(599)
    graph.add_nodes_from((f"new{node}", graph.nodes[node]) for node in range(8))
    graph.add_edges_from([("new0", 1), ("new1", 2)], type="unseen")
    set_values(graph, "score", lambda _, value: value * 1.001, range(599))
    for start in (200, 300):
        set_values(graph, "color", lambda *_: "purple", range(start, start + 24))
        gssl.update(result, graph=graph).save(tmp_path / "run.gssl")
        result = gssl.load(tmp_path / "run.gssl")
    set_values(graph, "color", lambda *_: "purple", range(400, 424))
    with pytest.raises(RefitStartedError):
        gssl.update(result, graph=graph)


@pytest.mark.parametrize("method", ["pgp", "rendezvous"])
@pytest.mark.parametrize("label_counts", [(15, 90), (90, 15)])
def test_update_checks_leaks_as_a_fresh_run_does(tmp_path, method, label_counts):
    graph = nx.MultiGraph()
    graph.add_edges_from(nx.gnm_random_graph(300, 900, seed=0).edges, type="link")
    graph.add_edges_from(((node, f"class{node % 2}") for node in range(90)), type="is_a")
    before, after = (
        gssl.classify(
            graph, {node: node % 2 for node in range(count)}, edge_type="type", method=method
        )
        for count in label_counts
    )
    assert {before.info.leaks, after.info.leaks} == {(), ("the relation 'is_a'",)}
    before.save(tmp_path / "run.gssl")
    labels = {node: node % 2 if node < label_counts[1] else None for node in range(90)}
    for result in (before, gssl.load(tmp_path / "run.gssl")):
        updated = gssl.update(result, labels)
        assert (updated.info.leaks, dict(updated)) == (after.info.leaks, dict(after))


def test_update_rebuilds_neighbor_edges_that_depend_on_labels(tmp_path):
    graph = nx.empty_graph(8)
    nx.set_node_attributes(graph, {node: [node**1.1 + 50 * (node > 3)] for node in graph}, "vector")
    settings = {"knn": gssl.KNN("vector", k=1, recipe="rendezvous"), "method": "rendezvous"}
    before = gssl.classify(graph, {0: "A", 3: "B"}, **settings)
    expected = gssl.classify(graph, {0: "A", 3: "B", 7: "A"}, **settings)
    assert dict(gssl.update(before, {7: "A"})) == dict(expected)
    before.save(tmp_path / "run.gssl")
    with pytest.raises(gssl.InputError, match="Pass graph"):
        gssl.update(gssl.load(tmp_path / "run.gssl"), {7: "A"})


@pytest.mark.parametrize("names", [None, list("aabbcc")])
def test_update_rejects_renumbered_igraph_vertices(names):
    graph = ig.Graph.Ring(6, circular=False)
    if names:
        graph.vs["name"] = names
    graph.vs["label"] = [None, "A", None, None, "B", None]
    from_mapping = gssl.classify(graph, {1: "A", 4: "B"})
    from_property = gssl.classify(graph)
    with_targets = gssl.classify(graph, targets=[2, 3])
    graph.add_vertex()
    assert gssl.update(from_mapping, graph=graph).known == [1, 4]
    graph.delete_vertices(0)
    for result in (from_mapping, with_targets):
        with pytest.raises(gssl.InputError, match="by='index'"):
            gssl.update(result, graph=graph)
    assert dict(gssl.update(from_property, graph=graph)) == dict(gssl.classify(graph))
    assert gssl.update(from_mapping, graph=graph, by="index").known == [1, 4]
