"""The properties that `write` sets, replaces and preserves in a graph source."""

import pytest

import gssl_graph as gssl
from hosts import GraphSpec

EDGES = [("a", "u", 1), ("u", "b", 3), ("x", "y", 1)]
SPEC = GraphSpec(EDGES, {"a": "A", "b": "B"}, extra={"u": {"gssl_note": "mine", "age": 7}})
PROVENANCE = {"gssl_provenance": "v2:4766b1c2:label=label"}


def test_classify_does_not_modify_the_graph(store_graph):
    stored_graph = store_graph(SPEC)
    before = stored_graph.read_properties()
    stored_graph.classify_nodes()
    assert stored_graph.read_properties() == before


def test_write_sets_scalar_properties_and_preserves_others(store_graph):
    stored_graph = store_graph(SPEC)
    before = stored_graph.read_properties()
    stored_graph.classify_nodes().write(stored_graph.graph)
    stored = stored_graph.read_properties()
    result_properties = {
        "gssl_label": "B",
        "gssl_confidence": 0.75,
        "gssl_p_A": 0.25,
        "gssl_p_B": 0.75,
    } | PROVENANCE
    assert stored["u"] == pytest.approx(before["u"] | result_properties | {"gssl_known": False})
    assert {type(stored["u"][name]) for name in result_properties} == {str, float}
    labeled_properties = {"gssl_label": "A", "gssl_confidence": 1, "gssl_p_A": 1, "gssl_p_B": 0}
    assert stored["a"] == before["a"] | labeled_properties | {"gssl_known": True} | PROVENANCE
    assert stored["x"] == stored["y"] == {}


@pytest.mark.parametrize("classes", [(1, "1"), (5, 9), (False, True)], ids=str)
def test_labels_keep_their_type(store_graph, classes):
    stored_graph = store_graph(GraphSpec(EDGES, dict(zip("ab", classes, strict=True))))
    stored_graph.classify_nodes().write(stored_graph.graph)
    written = stored_graph.read_result_properties()
    assert repr((written["a"]["gssl_label"], written["b"]["gssl_label"])) == repr(classes)
    assert len(written["u"]) == 6
    assert written["x"] == {}


def test_similar_class_names_get_distinct_properties(store_graph):
    stored_graph = store_graph(GraphSpec(EDGES, {"a": "Mr. Hi", "b": "Mr Hi"}))
    stored_graph.classify_nodes().write(stored_graph.graph)
    assert stored_graph.read_result_properties()["u"] == pytest.approx(
        {
            "gssl_label": "Mr Hi",
            "gssl_confidence": 0.75,
            "gssl_p_Mr_Hi": 0.75,
            "gssl_p_Mr_Hi_2": 0.25,
            "gssl_known": False,
            "gssl_provenance": "v2:531c759d:label=label",
        }
    )


def test_write_removes_stale_result_properties(store_graph):
    stored_graph = store_graph(SPEC)
    stored_graph.classify_nodes().write(stored_graph.graph)
    stored_graph.classify_nodes({"x": "C"}).write(stored_graph.graph)
    result_properties = {
        "gssl_label": "C",
        "gssl_confidence": 1,
        "gssl_p_C": 1,
        "gssl_provenance": "v2:28c9e96b",
    }
    x, y = result_properties | {"gssl_known": True}, result_properties | {"gssl_known": False}
    assert stored_graph.read_result_properties() == {
        "a": {},
        "u": {"gssl_note": "mine"},
        "b": {},
        "x": x,
        "y": y,
    }


def test_results_with_different_prefixes_coexist(store_graph):
    stored_graph = store_graph(SPEC)
    stored_graph.classify_nodes().write(stored_graph.graph, prefix="first")
    first = stored_graph.read_result_properties("first")
    stored_graph.classify_nodes({"a": "C"}).write(stored_graph.graph, prefix="second")
    assert stored_graph.read_result_properties("first") == first
    assert (
        first["u"]["first_label"],
        stored_graph.read_result_properties("second")["u"]["second_label"],
    ) == (
        "B",
        "C",
    )


@pytest.mark.parametrize(
    ("top_k", "classes_on_a", "classes_on_b"), [(0, "", ""), (1, "A", "B"), (5, "AB", "AB")]
)
def test_top_k_limits_written_probabilities(store_graph, top_k, classes_on_a, classes_on_b):
    stored_graph = store_graph(SPEC)
    result = stored_graph.classify_nodes()
    result.write(stored_graph.graph)
    result.write(stored_graph.graph, top_k=top_k)
    for node, classes in (("a", classes_on_a), ("b", classes_on_b)):
        names = {
            "gssl_label",
            "gssl_confidence",
            "gssl_known",
            "gssl_provenance",
            *(f"gssl_p_{class_name}" for class_name in classes),
        }
        assert set(stored_graph.read_result_properties()[node]) == names


def test_write_rejects_overwriting_the_label_property(store_graph):
    stored_graph = store_graph(SPEC)
    stored_graph.classify_nodes().write(stored_graph.graph)
    before = stored_graph.read_properties()
    with pytest.raises(gssl.InputError, match=r"'gssl_label'.*another prefix"):
        stored_graph.classify_nodes("gssl_label").write(stored_graph.graph)
    assert stored_graph.read_properties() == before


def test_write_rejects_graph_with_deleted_node(store_graph):
    stored_graph = store_graph(SPEC)
    stored_graph.classify_nodes().write(stored_graph.graph)
    result = stored_graph.classify_nodes({"a": "C"})
    stored_graph.remove_node("b")
    before = stored_graph.read_properties()
    with pytest.raises(gssl.InputError):
        result.write(stored_graph.graph)
    assert stored_graph.read_properties() == before
