"""Behavior specific to igraph: vertex indices, which can shift, and vertex names."""

import igraph as ig
import networkx as nx
import pytest

import gssl_graph as gssl

LABELS = {0: "A", 3: "B"}


def create_path_graph(names=None):
    graph = ig.Graph([(0, 1), (1, 2), (2, 3)])
    if names:
        graph.vs["name"] = list(names)
    return graph


def test_names_and_indices_are_both_keys():
    result = gssl.classify(create_path_graph("wxyz"), {"w": "A", 3: "B"}, method="rendezvous")
    assert list(result) == [0, 1, 2, 3]
    assert result["x"] == result[1] == pytest.approx({"A": 2 / 3, "B": 1 / 3})
    assert result.labels["y"] == "B"


def test_ambiguous_keys_are_rejected():
    with pytest.raises(gssl.InputError, match="several nodes are named 'w'"):
        gssl.classify(create_path_graph("wxyw"), {"w": "A"})
    with pytest.raises(gssl.InputError, match="labeled twice"):
        gssl.classify(create_path_graph("wxyz"), {"w": "A", 0: "B"})


def test_graph_subclass_is_accepted():
    class Custom(ig.Graph):
        pass

    assert gssl.classify(Custom([(0, 1)]), {0: "A"}, method="pgp").labels[1] == "A"


def test_attribute_that_is_none_everywhere_is_absent():
    graph = create_path_graph()
    graph.es["weight"] = None
    assert gssl.classify(graph, LABELS).info.weight is None
    with pytest.raises(gssl.InputError, match=r"no edge property 'weight'\. Available: none"):
        gssl.classify(graph, LABELS, weight="weight")


def test_stale_result_attributes_are_deleted():
    graph = create_path_graph()
    gssl.classify(graph, LABELS).write(graph)
    gssl.classify(graph, {0: "C"}, method="pgp").write(graph)
    assert graph.vs.attribute_names() == [
        "gssl_label",
        "gssl_confidence",
        "gssl_known",
        "gssl_provenance",
        "gssl_p_C",
    ]


@pytest.mark.parametrize("names", [None, "wxyz", "wwww"])
def test_write_rejects_renumbered_vertices(names):
    graph = create_path_graph(names)
    result = gssl.classify(graph, LABELS)
    graph.delete_vertices(0)
    graph.add_vertex("w" if names else None)
    for target in (graph, create_path_graph(names).permute_vertices([1, 0, 2, 3])):
        with pytest.raises(gssl.InputError, match="has changed since it was classified"):
            result.write(target)
        assert "gssl_label" not in target.vs.attribute_names()


def test_write_accepts_changed_edges_if_vertices_are_identifiable():
    named, unnamed = create_path_graph("wxyz"), create_path_graph() + [(1, 0), (2, 2)]  # noqa: RUF005
    results = [gssl.classify(graph, LABELS) for graph in (named, unnamed)]
    named.delete_edges(0)
    unnamed.simplify().add_edge(0, 3)
    for result, graph in zip(results, (named, unnamed), strict=True):
        result.write(graph)
        assert graph.vs["gssl_label"] == list("AABB")


def test_networkx_result_is_matched_by_vertex_name():
    graph = create_path_graph("wxyz")
    gssl.classify(nx.path_graph("zy"), {"z": "B"}, method="pgp").write(graph)
    gssl.classify(nx.path_graph("xw"), {"x": "A"}, method="pgp").write(graph)
    assert graph.vs["gssl_label"] == list("AABB")
    assert graph.vs["gssl_p_B"] == [None, None, 1, 1]
    with pytest.raises(gssl.InputError, match="node 'q' of the result is not in the target"):
        gssl.classify(nx.path_graph("wq"), {"w": "C"}, method="pgp").write(graph)
    assert graph.vs["gssl_label"] == list("AABB")


def test_result_of_a_matrix_is_matched_by_index():
    graph = create_path_graph([3, 2, 1, 0])
    gssl.classify(graph.get_adjacency_sparse(), LABELS).write(graph)
    assert graph.vs["gssl_label"] == list("AABB")


def test_result_is_writable_to_original_networkx_graph():
    original = nx.path_graph("zyxw")
    gssl.classify(ig.Graph.from_networkx(original), {"z": "A", "w": "B"}).write(original)
    assert dict(original.nodes(data="gssl_label")) == dict(zip("zyxw", "AABB", strict=True))


def test_write_rejects_ids_that_match_both_indices_and_names():
    original = nx.path_graph([3, 2, 1, 0])
    converted = ig.Graph.from_networkx(original)
    for source, target in ((original, converted), (converted, original)):
        with pytest.raises(gssl.InputError, match="both by index and by name"):
            gssl.classify(source, LABELS, by="index").write(target)


def test_non_graph_object_is_rejected():
    with pytest.raises(gssl.InputError, match=r"expected an igraph\.Graph, got VertexSeq"):
        gssl.classify(create_path_graph().vs, LABELS)
