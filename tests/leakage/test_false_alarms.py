"""Differences between the labeled nodes and the targets that are no leakage."""

import numpy as np
import pytest

import gssl_graph as gssl
from gssl_graph.loading import load_problem
from gssl_graph.problem.node_types import find_candidate_nodes
from leaky_graphs import choose_values, link_to_nodes, make_accounts, make_customers
from planted import make_planted_graph

SIZE = 3000
RNG = np.random.default_rng(3)


def assert_nothing_masked(accounts, graph, nodes=None, **settings):
    labels = None if nodes is None else {int(node): int(accounts.y_true[node]) for node in nodes}
    problem = accounts.load_problem(graph, labels, **settings)
    assert (problem.leaks, problem.unfiltered_graph) == ((), None)
    return problem


@pytest.mark.parametrize("label_count", [10, 60, 1500, 2950])
def test_random_labels_mask_nothing(label_count):
    accounts = make_customers(label_count=label_count)
    columns = {f"flag{rate}": choose_values(RNG.random(SIZE) < rate, "yes") for rate in (0.01, 0.4)}
    shops = link_to_nodes(
        RNG.random(SIZE) < 0.5, SIZE + 3 * RNG.integers(99, size=SIZE) + accounts.y_true
    )
    assert_nothing_masked(accounts, accounts.build_graph(columns, {"BUYS_AT": shops}))


@pytest.mark.parametrize("count", [15, 60])
@pytest.mark.parametrize("targets", [None, range(SIZE)])
def test_balanced_labels_of_a_rare_class_keep_its_values(count, targets):
    accounts = make_accounts()
    is_fraud = accounts.y_true == 1
    graph = accounts.build_graph(
        {
            "flag": choose_values(is_fraud, "yes"),
            "amount": (10 * is_fraud + RNG.random(SIZE)).tolist(),
            "dispute": choose_values(
                is_fraud | (RNG.random(SIZE) < 0.1), RNG.random(SIZE).tolist()
            ),
        },
        {"USES": link_to_nodes(is_fraud, SIZE)},
    )
    nodes = [*np.flatnonzero(is_fraud)[:count], *np.flatnonzero(~is_fraud)[:count]]
    assert_nothing_masked(accounts, graph, nodes, targets=targets)


def test_labels_on_hubs_mask_nothing():
    accounts = make_customers()
    degrees = np.bincount(accounts.edges.ravel(), minlength=SIZE)
    is_member = RNG.random(SIZE) < degrees / 12
    graph = accounts.build_graph(
        {"degree": degrees.tolist()},
        {
            "MEMBER_OF": link_to_nodes(
                is_member, SIZE + 3 * RNG.integers(99, size=SIZE) + accounts.y_true
            )
        },
    )
    assert_nothing_masked(accounts, graph, np.argsort(-degrees)[:200])


def test_labels_in_one_region_mask_nothing():
    rows, columns = np.divmod(np.arange(1600), 40)
    sources = np.append(np.flatnonzero(columns < 39), np.flatnonzero(rows < 39))
    targets = np.append(np.flatnonzero(columns > 0), np.flatnonzero(rows > 0))
    graph = gssl.Graph(range(1600), sources, targets, columns={"x": columns, "y": rows})
    labels = {int(node): int(columns[node] < 8) for node in np.flatnonzero(rows + columns < 20)}
    assert load_problem(graph, gssl.Settings(labels, features=["x", "y"])).unfiltered_graph is None


@pytest.mark.parametrize("is_most_confident", [False, True])
def test_labels_chosen_by_confidence_mask_nothing(is_most_confident):
    accounts = make_accounts((0.7, 0.3), label_count=100, homophily=0.1)
    scores = np.array(accounts.columns["score"]) + accounts.y_true
    order = np.argsort(np.abs(scores - 1.2))
    nodes = {*range(100), *(order[-200:] if is_most_confident else order[:200]).tolist()}
    assert_nothing_masked(accounts, accounts.build_graph({"score": scores.tolist()}), nodes)


def test_labels_from_a_suggest_loop_mask_nothing():
    accounts = make_accounts((0.9, 0.1), size=600, label_count=30)
    result = accounts.classify(accounts.build_graph())
    for _ in range(3):
        nodes = gssl.suggest(result, 40)
        result = gssl.update(result, {node: int(accounts.y_true[node]) for node in nodes})
        assert result.problem.unfiltered_graph is None


@pytest.mark.parametrize("is_typed", [False, True])
@pytest.mark.parametrize("label_count", [300, SIZE])
def test_properties_of_one_node_type_are_kept(is_typed, label_count):
    """The devices have no property, and the graph is not bipartite."""
    accounts = make_customers(label_count=label_count)
    devices = link_to_nodes(np.ones(SIZE, bool), SIZE + np.arange(SIZE) // 2)
    graph = accounts.build_graph(relations={"USES": devices}, is_typed=is_typed)
    problem = assert_nothing_masked(accounts, graph)
    is_candidate = find_candidate_nodes(problem.attributed_graph, problem.training_labels)
    assert np.flatnonzero(is_candidate).tolist() == list(range(label_count, SIZE))


def test_groups_that_lead_to_the_targets_keep_their_edges():
    """No target shares a shop with a labeled node, but a shop's city gives the class."""
    shops = np.arange(SIZE) // 10
    rng = np.random.default_rng(0)
    edges = {
        "BUYS_AT": (np.arange(SIZE), SIZE + shops),
        "IN_CITY": (SIZE + np.arange(300), SIZE + 300 + np.arange(300) % 6),
        "KNOWS": rng.integers(SIZE, size=(2, SIZE)),
    }
    types = [name for name, (sources, _) in edges.items() for _ in sources]
    endpoints = np.hstack(list(map(np.array, edges.values())))
    graph = gssl.Graph(range(SIZE + 306), *endpoints, edge_columns={"type": types}, relation="type")
    labels = dict(enumerate((shops[:600] % 2).tolist()))
    assert gssl.classify(graph, labels, method="pgp").info.leaks == ()


def test_predictive_number_that_drifts_beyond_the_labeled_range_is_kept():
    graph, y_true, labels = make_planted_graph(600, 2, labeled_fraction=0.5)
    values = 5000.0 * y_true + np.arange(600)
    assert load_problem(graph, gssl.Settings(labels, features=values)).unfiltered_graph is None
