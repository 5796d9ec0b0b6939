"""In `rank`, a difference between the positives and the rest is the signal, unless it leaks."""

import numpy as np
import pytest

import gssl_graph as gssl
from leaky_graphs import choose_values, link_to_nodes, make_accounts

SIZE = 3000
ACCOUNTS = make_accounts()
POSITIVES = np.flatnonzero(ACCOUNTS.is_known_fraud).tolist()


@pytest.mark.parametrize(("known_count", "fill_value"), [(20, None), (20, "no"), (40, "no")])
def test_value_of_the_positive_class_ranks_it_first(known_count, fill_value):
    column = choose_values(np.arange(600) < 60, "yes", fill_value)
    edges = np.random.default_rng(0).integers(600, size=(2, 1800))
    graph = gssl.Graph(range(600), *edges, columns={"value": column})
    ranking = gssl.rank(graph, range(known_count), features="value")
    assert set(list(ranking)[: 60 - known_count]) == set(range(known_count, 60))


def rank_accounts(graph, labels=POSITIVES):
    ranking = gssl.rank(graph, labels, features=[name for name in graph.columns if name != "bad"])
    return ACCOUNTS.compute_precision(ranking.scores), ranking.problem.leaks


@pytest.fixture(scope="module")
def baseline():
    return rank_accounts(ACCOUNTS.build_graph())[0]


def test_number_on_all_frauds_and_few_others_helps(baseline):
    rng = np.random.default_rng(0)
    has_number = (ACCOUNTS.y_true == 1) | (rng.random(SIZE) < 0.03)
    graph = ACCOUNTS.build_graph({"trace": choose_values(has_number, rng.random(SIZE).tolist())})
    precision, leaks = rank_accounts(graph)
    assert leaks == ()
    assert precision > baseline + 0.1


def test_inputs_of_the_positives_alone_are_masked(baseline):
    is_positive = ACCOUNTS.is_known_fraud
    graph = ACCOUNTS.build_graph(
        {"trace": choose_values(is_positive, list(range(SIZE))), "bad": is_positive.tolist()},
        {"REPORTED": link_to_nodes(is_positive, SIZE)},
    )
    precision, leaks = rank_accounts(graph, "bad")
    assert leaks == ("the property 'trace'", "the relation 'REPORTED'")
    assert precision == pytest.approx(baseline, abs=0.05)
