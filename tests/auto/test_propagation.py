"""Power iterations approximate the solved walks."""

import networkx as nx
import numpy as np

import gssl_graph as gssl
from gssl_graph.methods.auto import hyperparameters
from gssl_graph.methods.propagation import approximate_propagation, solve_propagation
from planted import make_planted_graph


def test_approximation_is_close_to_the_solution():
    graph, _, labels = make_planted_graph(degree=8, labeled_fraction=0.1)
    problem = gssl.classify(graph, labels).problem
    inputs, dampings = (problem.attributed_graph, problem.training_labels), (0.02, 0.2)
    walks = approximate_propagation(*inputs, dampings, 12, 1e-6)
    for damping, walk in zip(dampings, walks, strict=True):
        expected = solve_propagation(*inputs, damping, 1e-6).get_probabilities(slice(None))
        assert np.abs(walk.get_probabilities(slice(None)) - expected).mean() < 0.03


def test_distant_nodes_are_reached_unless_disconnected():
    graph = nx.ring_of_cliques(2, 200)
    nx.add_path(graph, [5, *range(400, 550)])
    graph.add_edge("first", "second")
    result = gssl.classify(graph, {node: "ab"[node // 200] for node in range(3, 400, 10)})
    assert result.info.solver.endswith("steps")
    assert result.unreached == ["first", "second"]
    assert {result.labels[node] for node in range(400, 550)} == {"a"}


def test_walks_are_solved_when_labels_are_clustered():
    graph = nx.connected_watts_strogatz_graph(600, 8, 0.1, seed=1)
    clustered, uniform = (
        {node: node // 30 % 2 for node in nodes} for nodes in (range(60), range(0, 600, 10))
    )
    assert gssl.classify(graph, uniform).info.solver.endswith("steps")
    assert gssl.classify(graph, clustered).info.solver.startswith("scipy")


def test_low_effort_reduces_iterations_only_on_fast_mixing_graphs(monkeypatch):
    def count_iterations(graph):
        labels = {node: node % 2 for node in range(0, len(graph), 83)}
        return gssl.classify(graph, labels).info.iterations

    expander = nx.random_regular_graph(5, 1000, seed=1)
    ring = nx.watts_strogatz_graph(1000, 12, 0)
    expander_count, ring_count = count_iterations(expander), count_iterations(ring)
    monkeypatch.setattr(hyperparameters, "MAX_PASS_COST", 1)
    assert count_iterations(expander) < expander_count
    assert count_iterations(ring) == ring_count
