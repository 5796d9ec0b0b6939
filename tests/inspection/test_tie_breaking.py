"""`suggest`, `suspects` and `rank` break ties independently of the order of the nodes."""

import networkx as nx

import gssl_graph as gssl


def reverse_node_order(graph):
    reversed_graph = nx.empty_graph(list(graph)[::-1])
    reversed_graph.add_edges_from(graph.edges)
    return reversed_graph


def test_suggest_is_invariant_to_order():
    graph = nx.star_graph(20)
    graph.add_nodes_from(range(21, 24))
    first, second = (
        gssl.suggest(gssl.classify(variant, {1: "a", 2: "b"}, method="pgp"), 8)
        for variant in (graph, reverse_node_order(graph))
    )
    assert first == second


def test_suspects_are_invariant_to_order():
    graph = nx.disjoint_union_all([nx.path_graph(2)] * 10)
    labels = {node: node % 2 for node in graph}
    first, second = (
        list(gssl.suspects(gssl.classify(variant, labels, method="rendezvous")))
        for variant in (graph, reverse_node_order(graph))
    )
    assert len(first) > 5
    assert first == second


def test_order_of_tied_ranking_scores_is_invariant_to_order():
    isolated_nodes = range(34, 50)
    graph = nx.barbell_graph(17, 0)
    graph.add_nodes_from(isolated_nodes)
    first, second = (
        [node for node in gssl.rank(variant, [0, 1, 2]) if node in isolated_nodes]
        for variant in (graph, reverse_node_order(graph))
    )
    assert first == second
