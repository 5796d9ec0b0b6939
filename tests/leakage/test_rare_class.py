"""Traces of the outcome on the known frauds alone."""

from datetime import date, timedelta

import numpy as np
import pytest

import gssl_graph as gssl
from gssl_graph.loading import load_problem
from gssl_graph.problem.evidence import list_evidence
from leaky_graphs import choose_values, link_to_nodes, make_accounts

SIZE = 3000
RNG = np.random.default_rng(1)
AMOUNTS = RNG.normal(100, 20, SIZE).tolist()
DAYS = [date(2020, 1, 1) + timedelta(int(days)) for days in RNG.integers(1000, size=SIZE)]
TIERS = RNG.choice(["gold", "silver", "bronze"], SIZE).tolist()
NODE_LABELS = [["Account", "Premium"][: 1 + (tier == "gold")] for tier in TIERS]
PROPERTY = "the property 'trace'"
# The values on the known frauds, those on the other nodes, and the leak.
TRACES = {
    "flag": (True, None, PROPERTY),
    "flag or false": (True, False, PROPERTY),
    "number or zero": (AMOUNTS, 0.0, PROPERTY),
    "category or unknown": (TIERS, "unknown", PROPERTY),
    "date": (DAYS, None, PROPERTY),
    "unique value": ([f"case{index * 7919}" for index in range(SIZE)], "open", PROPERTY),
    "vector": (RNG.normal(size=(SIZE, 40)).tolist(), None, PROPERTY),
    "category": ("blocked", TIERS, f"the value 'blocked' of {PROPERTY}"),
    "node label": (
        [[*names, "Fraud"] for names in NODE_LABELS],
        NODE_LABELS,
        f"the tag 'Fraud' of {PROPERTY}",
    ),
    "only node label": (["Account", "Fraud"], ["Account"], PROPERTY),
    "number range": ([amount + 200 for amount in AMOUNTS], AMOUNTS, f"a range of {PROPERTY}"),
    "sentinel": (100.0, AMOUNTS, f"a range of {PROPERTY}"),
    "date range": ([day + timedelta(1000) for day in DAYS], DAYS, f"a range of {PROPERTY}"),
    "missing number": (None, AMOUNTS, f"the absence of {PROPERTY}"),
}


def build_leaking_column(accounts, name, extra_count=0):
    values, others, _ = TRACES[name]
    if name == "only node label":
        values, others = [values] * SIZE, [others] * SIZE
    return choose_values(
        accounts.add_random_nodes(accounts.is_known_fraud, extra_count), values, others
    )


def assert_no_trace(accounts, problem):
    """No value of `trace`, nor its absence, is on most known frauds and few other known nodes."""
    frauds, others = (
        np.flatnonzero(accounts.is_known & (accounts.y_true == index)) for index in (1, 0)
    )
    for evidence in list_evidence(problem.attributed_graph):
        if evidence.description == PROPERTY:
            rates = [evidence.count_values(nodes) / len(nodes) for nodes in (frauds, others)]
            assert (rates[0] - rates[1]).max() < 0.45
            assert evidence.has_value[frauds].mean() > evidence.has_value[others].mean() - 0.45


@pytest.mark.parametrize("name", TRACES)
@pytest.mark.parametrize(
    ("label_count", "extra_count", "targets"),
    [(600, 24, None), (240, 0, None), (240, 2, range(SIZE))],
)
def test_property_of_known_frauds_is_masked(name, label_count, extra_count, targets):
    accounts = make_accounts(label_count=label_count)
    graph = accounts.build_graph({"trace": build_leaking_column(accounts, name, extra_count)})
    problem = accounts.load_problem(graph, targets=targets)
    assert problem.leaks == (TRACES[name][2],)
    assert_no_trace(accounts, problem)


def test_column_of_a_dense_matrix_is_masked():
    accounts = make_accounts()
    matrix = np.column_stack([RNG.normal(size=(SIZE, 40)), accounts.is_known_fraud])
    problem = load_problem(accounts.build_graph(), gssl.Settings(accounts.labels, features=matrix))
    assert problem.leaks == ("the column 40 of the property 'features'",)
    assert not problem.attributed_graph.get_feature_blocks()[0].numeric_values[:, 40].any()
    assert matrix[:, 40].any()


def test_flag_that_also_a_tenth_of_the_unknown_frauds_have_is_masked():
    accounts = make_accounts(size=6000, label_count=1200)
    has_flag = (accounts.y_true == 1) & (accounts.is_known | (np.arange(6000) % 10 == 0))
    graph = accounts.build_graph({"trace": choose_values(has_flag, True)})
    assert accounts.load_problem(graph).leaks == (PROPERTY,)


@pytest.mark.parametrize(("extra_count", "targets"), [(0, None), (3, range(SIZE)), (24, None)])
@pytest.mark.parametrize(
    "neighbors", [SIZE, SIZE + np.arange(SIZE) % 5, SIZE + np.arange(SIZE)], ids=["1", "5", "all"]
)
def test_relation_of_known_frauds_is_masked(neighbors, targets, extra_count):
    accounts = make_accounts()
    edges = link_to_nodes(
        accounts.add_random_nodes(accounts.is_known_fraud, extra_count), neighbors
    )
    graph = accounts.build_graph(relations={"REPORTED": edges})
    assert accounts.load_problem(graph, targets=targets).leaks == ("the relation 'REPORTED'",)


def test_relation_with_another_neighbor_for_known_frauds_is_masked():
    accounts = make_accounts()
    edges = link_to_nodes(np.ones(SIZE, bool), SIZE + accounts.is_known_fraud)
    graph = accounts.build_graph(relations={"HAS_STATUS": edges})
    assert accounts.load_problem(graph).leaks == ("the relation 'HAS_STATUS'",)


@pytest.mark.parametrize(
    "template", ["{} chargeback", "chargeback {}", "{} closed as banker fraud"]
)
def test_words_are_removed_with_their_pairs_and_ngrams(template):
    accounts = make_accounts()
    notes = accounts.columns["notes"]
    leaky_notes = choose_values(accounts.is_known_fraud, list(map(template.format, notes)), notes)
    clean, masked = (
        accounts.load_problem(accounts.build_graph({"notes": values}))
        for values in (notes, leaky_notes)
    )
    (leak,) = masked.leaks
    assert leak.startswith("the term")
    blocks = (item.attributed_graph.get_feature_blocks("notes") for item in (clean, masked))
    for expected, actual in zip(*blocks, strict=True):
        assert np.array_equal(expected.counts.sum(axis=1), actual.counts.sum(axis=1))


def test_several_leaks_leave_the_predictions_as_without_them():
    accounts = make_accounts()
    notes = accounts.columns["notes"]
    columns = {
        name: build_leaking_column(accounts, name) for name in ("flag", "category", "date range")
    }
    columns["notes"] = choose_values(
        accounts.is_known_fraud, [f"{note} chargeback" for note in notes], notes
    )
    graph = accounts.build_graph(
        columns, {"REPORTED": link_to_nodes(accounts.is_known_fraud, SIZE)}
    )
    clean, result = map(accounts.classify, (accounts.build_graph(), graph))
    assert len(result.info.leaks) == 5
    assert "REPORTED" not in result.info.relation_weights
    expected, actual = (
        accounts.compute_precision(run.probabilities[:, 1]) for run in (clean, result)
    )
    assert actual > expected - 0.05 > 0.4
    assert abs(gssl.evaluate(result).accuracy - accounts.compute_accuracy(result)) < 0.02
    assert accounts.load_problem(graph, keep_leaks=True).leaks == ()
