"""Small graphs with analytic solutions, which every graph source must reproduce."""

from itertools import pairwise
from math import inf, nan

import pytest

import gssl_graph as gssl
from hosts import GraphSpec

LABELS = {"a": "A", "b": "B"}
WEIGHTED_PATH = [("a", "u", 1), ("u", "b", 3)]
FORK = [("v", "u", 1), ("u", "a", 1), ("u", "b", 3)]
PATH = [str(i) for i in range(200)]
TRIANGLE = [("x", "y"), ("y", "z"), ("z", "x")]
METHODS = ["auto", "rendezvous", "pgp"]

# Each case has a graph, settings, and the expected P(A) by node (None if unreached).
CASES = {
    "long path": (
        GraphSpec(list(pairwise(PATH)), {"0": "A", "199": "B"}),
        {},
        {node: 1 - i / 199 for i, node in enumerate(PATH)},
    ),
    "long path and a triangle": (
        GraphSpec([*pairwise(PATH), *TRIANGLE], {"0": "A", "199": "B"}),
        {},
        {"50": 149 / 199, "x": None, "y": None, "z": None},
    ),
    "weights": (GraphSpec(WEIGHTED_PATH, LABELS), {}, {"a": 1, "u": 1 / 4, "b": 0}),
    "weights ignored": (GraphSpec(WEIGHTED_PATH, LABELS), {"weight": None}, {"u": 1 / 2}),
    "an edge without a weight": (GraphSpec([("a", "u"), ("u", "b", 3)], LABELS), {}, {"u": 1 / 4}),
    "zero weight": (
        GraphSpec([*WEIGHTED_PATH, ("u", "z", 0)], LABELS),
        {},
        {"u": 1 / 4, "z": None},
    ),
    "outgoing edges": (
        GraphSpec(FORK, LABELS, True),
        {"direction": "out"},
        {"u": 1 / 4, "v": 1 / 4},
    ),
    "sink node": (
        GraphSpec([*FORK, ("u", "w", 4)], LABELS, True),
        {"direction": "out"},
        {"u": 1 / 4, "v": 1 / 4, "w": None},
    ),
    "incoming edges": (
        GraphSpec([("a", "u", 1), ("b", "u", 3), ("v", "u", 1)], LABELS, True),
        {"direction": "in"},
        {"u": 1 / 4, "v": None},
    ),
    "reciprocal edges are summed": (
        GraphSpec([*WEIGHTED_PATH, ("u", "a", 2)], LABELS, True),
        {},
        {"u": 1 / 2},
    ),
    "parallel edges": (
        GraphSpec([("a", "u"), ("u", "b"), ("b", "u"), ("u", "b")], LABELS),
        {},
        {"a": 1, "u": 1 / 4, "b": 0},
    ),
    "heavy self-loop": (
        GraphSpec([("a", "u"), ("u", "v"), ("v", "b"), ("u", "u", 100)], LABELS),
        {},
        {"u": 2 / 3, "v": 1 / 3},
    ),
    "tiny weights": (GraphSpec([("a", "u", 1e-12), ("u", "b", 2e-12)], LABELS), {}, {"u": 1 / 3}),
    "tight cluster": (
        GraphSpec([("a", "u", 1e-20), ("u", "v", 1.0), ("v", "b", 3e-20)], LABELS),
        {},
        {"u": 1 / 4, "v": 1 / 4},
    ),
    "weighted path": (
        GraphSpec([("a", "u", 1), ("u", "v", 2), ("v", "b", 3)], LABELS),
        {},
        {"u": 5 / 11, "v": 2 / 11},
    ),
    "weighted path, PGP": (
        GraphSpec([("a", "u", 1), ("u", "v", 2), ("v", "b", 3)], LABELS),
        {"method": "pgp"},
        {"a": 1, "u": 0.714937, "v": 0.351377, "b": 0},
    ),
    "soft label": (
        GraphSpec(WEIGHTED_PATH, LABELS),
        {"labels": {"a": "A", "b": {"A": 0.2, "B": 0.8}}},
        {"u": 0.4, "b": 0.2},
    ),
}


@pytest.mark.parametrize(("spec", "settings", "expected"), CASES.values(), ids=CASES)
def test_probabilities_match_analytic_solution(load_graph, spec, settings, expected):
    stored_graph = load_graph(spec)
    result = stored_graph.classify_nodes(**settings)
    assert result.classes == ("A", "B")
    assert set(result) == set(map(stored_graph.get_node_id, spec.nodes))
    assert set(result.unreached) == {
        stored_graph.get_node_id(n) for n, p in expected.items() if p is None
    }
    for node, p in expected.items():
        probabilities = {} if p is None else {"A": p, "B": 1 - p}
        assert result[stored_graph.get_node_id(node)] == pytest.approx(probabilities, abs=1.5e-6)
        assert result.labels[stored_graph.get_node_id(node)] == (
            None if p is None else "AB"[p < 0.5]
        )


@pytest.mark.parametrize("weight", [-5, nan, inf])
def test_invalid_weight_error_names_the_edge(load_graph, weight):
    stored_graph = load_graph(GraphSpec([("a", "u", 1), ("u", "b", weight)], LABELS))
    with pytest.raises(gssl.InputError, match=f"has weight {weight}.*weight=None") as error_info:
        stored_graph.classify_nodes()
    assert repr((stored_graph.get_node_id("u"), stored_graph.get_node_id("b"))) in str(
        error_info.value
    )
    assert stored_graph.classify_nodes(weight=None)[stored_graph.get_node_id("u")][
        "A"
    ] == pytest.approx(0.5)


@pytest.mark.parametrize("weight", ["heavy", "3", [1, 2]])
def test_non_numeric_weight_error_names_the_edge(store_graph, weight):
    stored_graph = store_graph(GraphSpec([("a", "u", 1), ("u", "b", weight)], LABELS))
    with pytest.raises(gssl.InputError) as error_info:
        stored_graph.classify_nodes()
    assert f"edge {tuple(map(stored_graph.get_node_id, 'ub'))!r} has weight {weight!r}" in str(
        error_info.value
    )


def test_weight_parameter_selects_edge_property(store_graph):
    stored_graph = store_graph(GraphSpec(WEIGHTED_PATH, LABELS, weight="strength"))
    assert stored_graph.classify_nodes(weight="strength")[stored_graph.get_node_id("u")][
        "A"
    ] == pytest.approx(1 / 4)
    unweighted = stored_graph.classify_nodes()
    assert unweighted[stored_graph.get_node_id("u")]["A"] == pytest.approx(1 / 2)
    assert unweighted.info.weight is None
    with pytest.raises(gssl.InputError, match=r"no edge property 'weight'.*'strength'"):
        stored_graph.classify_nodes(weight="weight")


def test_missing_labels_are_not_propagated(load_graph):
    edges = list(pairwise("auvwb"))
    stored_graph = load_graph(GraphSpec(edges, LABELS | {"u": None, "v": nan, "w": ""}))
    result = stored_graph.classify_nodes()
    assert result.classes == ("A", "B")
    assert stored_graph.get_probabilities(result)[:, 0] == pytest.approx([1, 0.75, 0.5, 0.25, 0])


@pytest.mark.parametrize("classes", [(1, "1"), (5, 9), (False, True), (0, 2.5)], ids=str)
def test_classes_preserve_type_and_value(load_graph, classes):
    stored_graph = load_graph(GraphSpec(WEIGHTED_PATH, dict(zip("ab", classes, strict=True))))
    result = stored_graph.classify_nodes()
    assert repr(result.classes) == repr(classes)
    assert result[stored_graph.get_node_id("u")] == pytest.approx(
        dict(zip(classes, (0.25, 0.75), strict=True))
    )


@pytest.mark.parametrize("method", METHODS)
class TestDegenerateGraphs:
    def test_leaf_gets_class_of_its_hub(self, load_graph, method):
        edges = [("hub", leaf) for leaf in "12345"]
        stored_graph = load_graph(GraphSpec(edges, {"hub": "B"} | dict.fromkeys("1234", "A")))
        result = stored_graph.classify_nodes(method=method)
        if method != "auto":  # Auto learns that the hub and its leaves have different classes.
            assert result[stored_graph.get_node_id("5")] == pytest.approx({"A": 0, "B": 1})
        assert result.labels[stored_graph.get_node_id("hub")] == "B"

    def test_single_class_is_rejected_only_by_auto(self, load_graph, method):
        stored_graph = load_graph(GraphSpec(WEIGHTED_PATH, {"a": "A"}))
        if method == "auto":
            with pytest.raises(gssl.InputError, match="one class"):
                stored_graph.classify_nodes(method=method)
        else:
            assert stored_graph.get_probabilities(stored_graph.classify_nodes(method=method))[
                :, 0
            ] == pytest.approx([1, 1, 1])

    def test_fully_labeled_graph_keeps_its_labels(self, load_graph, method):
        stored_graph = load_graph(GraphSpec(WEIGHTED_PATH, LABELS | {"u": "A"}))
        assert stored_graph.get_probabilities(
            stored_graph.classify_nodes(method=method)
        ).tolist() == [
            [1, 0],
            [1, 0],
            [0, 1],
        ]

    def test_unlabeled_node_is_unreached_without_edges(self, load_graph, method):
        stored_graph = load_graph(GraphSpec([], LABELS, nodes=["u"]))
        result = stored_graph.classify_nodes(method=method)
        assert [result.labels[stored_graph.get_node_id(node)] for node in "abu"] == ["A", "B", None]


def test_graph_without_labels_is_rejected(load_graph):
    with pytest.raises(gssl.InputError, match="no labels"):
        load_graph(GraphSpec(WEIGHTED_PATH, {"a": ""})).classify_nodes()


def test_unknown_property_error_lists_available_names(store_graph):
    with pytest.raises(gssl.InputError, match=r"no node property 'lable'.*Available.*'label'"):
        store_graph(GraphSpec(WEIGHTED_PATH, LABELS)).classify_nodes("lable")


def test_unknown_node_error_lists_available_ids(load_graph):
    with pytest.raises(gssl.InputError, match=r"no node 'alcie'.*Available: .*('alice'|0, 1)"):
        load_graph(GraphSpec([("alice", "bob")], {})).classify_nodes({"alcie": "A"})
