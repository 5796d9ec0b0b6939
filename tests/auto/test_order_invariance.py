"""Results depend on the data, and not on the order of its nodes, edges or properties."""

import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl
from planted import sample_planted_edges


def make_task(node_count, label_count):
    """A sparse typed graph with many equivalent leaves, and a feature interaction for the trees."""
    rng, y_true = np.random.default_rng(0), np.arange(node_count) % 2
    edges = np.hstack(
        [
            sample_planted_edges(rng, y_true, node_count // 2, homophily=homophily)
            for homophily in (0.8, 0.3)
        ]
    )
    edges[1, ::3] %= 30
    signs = rng.choice([-1, 1], node_count)
    columns = {
        "x": signs * (1 + rng.random(node_count)).round(1),
        "y": (signs * (2 * y_true - 1) + rng.normal(size=node_count)).round(1),
        "color": np.array(["red", "green", "blue"])[y_true + rng.integers(2, size=node_count)],
    }
    relations = np.repeat(["CITES", "MENTIONS"], node_count // 2)
    return edges, relations, columns, dict(enumerate(y_true[:label_count].tolist()))


def build_permuted_graph(task, seed, keeps_ids):
    """The graph, its labels, and the row of each original node. Seed 0 keeps the order."""
    edges, relations, columns, labels = task
    rng, node_count = np.random.default_rng(seed), len(columns["x"])
    nodes, edge_order = (
        rng.permutation(count) if seed else np.arange(count)
        for count in (node_count, len(relations))
    )
    rows = np.argsort(nodes)
    graph = gssl.Graph(
        nodes.tolist() if keeps_ids else range(node_count),
        *rows[edges[:, edge_order]],
        directed=True,
        columns={name: columns[name][nodes] for name in sorted(columns, reverse=bool(seed))},
        edge_columns={"type": relations[edge_order]},
        relation="type",
    )
    return graph, {graph.nodes[rows[node]]: label for node, label in labels.items()}, rows


def classify_in_two_orders(task, keeps_ids, **settings):
    for seed in (0, 1):
        graph, labels, rows = build_permuted_graph(task, seed, keeps_ids)
        result = gssl.classify(graph, labels, **settings)
        yield result, result.probabilities[rows]


@pytest.mark.parametrize("keeps_ids", [True, False])
def test_run_with_trees_is_invariant_to_order(keeps_ids):
    runs = classify_in_two_orders(make_task(12_000, 2400), keeps_ids, features=True)
    (first, expected), (_, actual) = runs
    assert first.info.learned.trees
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("keeps_ids", [True, False])
@pytest.mark.parametrize("features", [None, "color"])
def test_run_and_evaluation_without_trees_are_invariant_to_order(features, keeps_ids):
    runs = classify_in_two_orders(make_task(3000, 600), keeps_ids, features=features)
    (first, expected), (second, actual) = runs
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert gssl.evaluate(second).log_loss == pytest.approx(gssl.evaluate(first).log_loss, abs=1e-4)


def test_regular_graph_is_invariant_to_node_order():
    grid = nx.grid_2d_graph(20, 20, periodic=True)
    labels = {node: node[0] // 10 for node in list(grid)[::7]}
    expected = gssl.classify(grid, labels)
    actual = gssl.classify(nx.Graph(list(grid.edges)[::-1]), labels)
    for node in grid:
        assert actual[node] == pytest.approx(expected[node], abs=1e-5)


def test_ranking_is_invariant_to_order():
    task, scores = make_task(1500, 60), []
    for seed in (0, 1):
        graph, _, rows = build_permuted_graph(task, seed, keeps_ids=True)
        scores.append(gssl.rank(graph, range(0, 60, 3)).scores[rows])
    np.testing.assert_allclose(*scores, atol=1e-3)
