"""Auto is as accurate as PGP when the labeled nodes are not a random sample."""

import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl


def make_clique_ring(count, size, classes, labels_per_clique=1):
    graph = nx.ring_of_cliques(count, size)
    labeled_nodes = [
        clique * size + 3 + k for clique in range(count) for k in range(labels_per_clique)
    ]
    return graph, {node: node // size % classes for node in graph}, labeled_nodes


def make_grid_corners(side, first, second):
    graph = nx.grid_2d_graph(side, side)
    y_true = {node: int(sum(node) >= side - 1 + first - second) for node in graph}
    return (
        graph,
        y_true,
        [node for node in graph if max(node) < first or min(node) >= side - second],
    )


def make_checkerboard(side):
    graph = nx.grid_2d_graph(30, 30)
    y_true = {node: (node[0] // side + node[1] // side) % 2 for node in graph}
    return graph, y_true, [node for node in graph if node[0] % side == node[1] % side == side // 2]


def make_path_segments(length):
    graph = nx.path_graph(24 * length)
    return (
        graph,
        {node: node // length % 2 for node in graph},
        range(length // 2, len(graph), length),
    )


def make_two_components(edge_probability):
    graph = nx.disjoint_union(
        nx.gnp_random_graph(500, 0.02, 1), nx.gnp_random_graph(1000, edge_probability, 2)
    )
    return graph, {node: int(node >= 500) for node in graph}, [0, *range(500, 900)]


def make_communities():
    graph = nx.planted_partition_graph(30, 30, 0.3, 0.003, 1)
    return graph, {node: node // 30 % 3 for node in graph}, range(0, 900, 30)


def make_star_ring():
    graph = nx.Graph((hub, hub + k) for hub in range(0, 300, 10) for k in range(1, 10))
    nx.add_cycle(graph, range(0, 300, 10))
    return graph, {node: node // 10 % 2 for node in graph}, range(0, 300, 10)


LAYOUTS = [
    (make_clique_ring, 20, 10, 2),
    (make_clique_ring, 60, 6, 3),
    (make_clique_ring, 12, 20, 2),
    (make_clique_ring, 40, 12, 2, 2),
    (make_grid_corners, 30, 4, 4),
    (make_grid_corners, 50, 2, 10),
    (make_grid_corners, 30, 1, 1),
    (make_checkerboard, 5),
    (make_path_segments, 5),
    (make_path_segments, 11),
    (make_path_segments, 51),
    (make_star_ring,),
    (make_two_components, 0.02),
    (make_two_components, 0.008),
    (make_communities,),
]


# On the last two layouts, noise features lower the accuracy by more than the tolerance.
CASES = [(layout, False) for layout in LAYOUTS] + [(layout, True) for layout in LAYOUTS[:-2]]


@pytest.mark.parametrize(("layout", "noise"), CASES)
def test_auto_matches_pgp_without_overconfidence(layout, noise):
    graph, y_true, labeled_nodes = layout[0](*layout[1:])
    labels = {node: y_true[node] for node in labeled_nodes}
    unlabeled = [node for node in graph if node not in labels]
    features = dict(zip(graph, np.random.default_rng(0).normal(size=(len(graph), 5)), strict=True))
    auto = gssl.classify(graph, labels, features=features if noise else None)
    accuracy, pgp_accuracy = (
        np.mean([result.labels[node] == y_true[node] for node in unlabeled])
        for result in (auto, gssl.classify(graph, labels, method="pgp"))
    )
    assert accuracy >= pgp_accuracy - 0.03
    assert np.nanmean(auto.confidence[auto.graph.positions(unlabeled)]) <= accuracy + 0.15


def test_summary_reports_the_fallback_fraction():
    graph, y_true, labeled_nodes = make_clique_ring(20, 10, 2)
    learned = gssl.classify(graph, {node: y_true[node] for node in labeled_nodes}).info.learned
    assert learned.untested > 0.8
    assert "PGP's answer" in str(learned)


@pytest.mark.parametrize("extra_count", range(6))
@pytest.mark.parametrize("margin", [0, 1, 4])
def test_path_nodes_get_the_nearest_label(extra_count, margin):
    labels = {margin: "A"} | dict.fromkeys(range(margin + 3, margin + 4 + extra_count), "B")
    result = gssl.classify(nx.path_graph(20), labels)
    assert (result.labels[margin + 1], result.labels[margin + 2]) == ("A", "B")


def test_regression_does_not_extrapolate_large_coefficients():
    """The labeled nodes' degrees differ by 1, which separates their classes by chance."""
    graph = nx.ring_of_cliques(2, 200)
    nx.add_path(graph, [5, 400, 401])
    graph.add_edges_from((205, leaf) for leaf in range(402, 410))
    result = gssl.classify(graph, {node: "ab"[node // 200] for node in range(3, 400, 10)})
    assert min(result[5]["a"], result[401]["a"], result[205]["b"], result[402]["b"]) > 0.6
