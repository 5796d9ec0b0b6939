"""Behavior specific to NetworkX: graph classes, views, subclasses and node ids."""

import gc
import weakref
from collections import UserDict

import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl

GRAPH_TYPES = [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]
LABELS = {0: "A", 1: "B", 2: "C"}
VIEWS = {
    "itself": lambda graph: graph,
    "frozen": nx.freeze,
    "small subgraph": lambda graph: graph.subgraph([9, 2, 17, 1, 0, 5, 12, 7]),
    "large subgraph": lambda graph: graph.subgraph(range(17)),
    "nested subgraph": lambda graph: graph.subgraph(range(17)).subgraph(range(12)),
    "subgraph of a view": lambda graph: graph.to_directed(as_view=True).subgraph(range(17)),
    "view of a subgraph": lambda graph: graph.subgraph(range(17)).to_undirected(as_view=True),
    "edge subgraph": lambda graph: graph.edge_subgraph(list(graph.edges)[::2]),
    "restricted": lambda graph: nx.restricted_view(graph, [4], list(graph.edges)[:9]),
    "directed": lambda graph: graph.to_directed(as_view=True),
    "undirected": lambda graph: graph.to_undirected(as_view=True),
    "reversed": lambda graph: graph.to_directed(as_view=True).reverse(copy=False),
}


def create_random_graph(graph_type):
    rng = np.random.default_rng(1)
    graph = graph_type()
    for source, target in rng.integers(20, size=(150, 2)).tolist():
        graph.add_edge(source, target, **({"weight": rng.random()} if rng.random() < 0.8 else {}))
    nx.set_node_attributes(graph, LABELS, "label")
    return graph


def assert_matches_matrix_result(graph):
    nodes = list(graph)
    result = gssl.classify(graph, method="pgp", direction="out")
    matrix = gssl.Graph.from_matrix(nx.to_scipy_sparse_array(graph, nodes), nodes)
    expected = gssl.classify(matrix, LABELS, method="pgp", direction="out")
    assert len(result.graph.targets) == len(list(graph.edges))
    for node in nodes:
        assert result[node] == pytest.approx(expected[node], abs=2e-6)
    result.write(graph)
    assert dict(graph.nodes(data="gssl_label")) == dict(result.labels)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("graph_type", GRAPH_TYPES)
def test_every_class_and_view_matches_matrix_result(graph_type, view):
    assert_matches_matrix_result(view(create_random_graph(graph_type)))


@pytest.mark.parametrize("graph_type", GRAPH_TYPES)
def test_subclass_with_custom_mappings_matches_matrix_result(graph_type):
    class Custom(graph_type):
        node_attr_dict_factory = edge_attr_dict_factory = adjlist_inner_dict_factory = UserDict

    assert_matches_matrix_result(create_random_graph(Custom))


@pytest.mark.parametrize(
    "ids",
    [
        (2, 0, 1),
        (-1, 0, 1),
        (7, 10**30, 3),
        (1, "1", 1.5),
        ((0, 0), (0, 1), (1, 1)),
        (frozenset([1]), object(), b"x"),
        tuple(np.arange(3)),
    ],
)
def test_any_hashable_is_a_valid_node_id(ids):
    first, middle, last = ids
    graph = nx.Graph([(first, middle), (middle, last, {"weight": 3})])
    result = gssl.classify(graph, {first: "A", last: "B"}, method="rendezvous")
    assert list(result) == list(ids)
    result.write(graph)
    assert graph.nodes[middle]["gssl_p_A"] == pytest.approx(0.25)
    assert result.to_pandas()["gssl_label"].tolist() == ["A", "B", "B"]


def test_subgraph_results_accumulate_in_parent_graph():
    graph = nx.Graph([(0, 1), (2, 3)])
    gssl.classify(graph.subgraph([0, 1]), {0: "A"}, method="pgp").write(graph)
    gssl.classify(graph.subgraph([2, 3]), {2: "B"}, method="pgp").write(graph)
    assert dict(graph.nodes(data="gssl_label")) == {0: "A", 1: "A", 2: "B", 3: "B"}


def test_write_matches_nodes_by_id_in_any_order():
    result = gssl.classify(nx.path_graph(3000), {0: "A", 2999: "B"}, method="rendezvous")
    target = nx.empty_graph(range(2999, -1, -1))
    result.write(target)
    probabilities = [target.nodes[i]["gssl_p_B"] for i in range(3000)]
    assert probabilities == pytest.approx(np.linspace(0, 1, 3000), abs=1e-6)


def test_write_rejects_shared_attribute_dictionary():
    shared = {}

    class SharedAttributeGraph(nx.Graph):
        def node_attr_dict_factory(self):
            return shared

    graph = SharedAttributeGraph([(0, 1)])
    with pytest.raises(gssl.InputError, match="separate, mutable attribute mapping"):
        gssl.classify(graph, {0: "A"}, method="pgp").write(graph)
    assert shared == {}


def test_non_graph_object_is_rejected():
    with pytest.raises(gssl.InputError, match=r"expected a networkx\.Graph, got EdgeView"):
        gssl.classify(nx.path_graph(3).edges, {0: "A"})


def test_result_does_not_keep_the_graph_alive():
    graph = create_random_graph(nx.Graph)
    result, reference = gssl.classify(graph), weakref.ref(graph)
    del graph
    gc.collect()
    assert reference() is None
    assert result.labels[0] == "A"
