"""Inputs that give the class of every known node, and that the targets lack or have less often."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import gssl_graph as gssl
from leaky_graphs import choose_values, link_to_nodes, make_accounts, make_customers
from planted import compute_accuracy, make_planted_graph
from shared_data import get_shared_path

SIZE = 3000
RNG = np.random.default_rng(2)
CUSTOMERS = make_customers()
STATUSES = [("won", "lost", "void")[index] for index in CUSTOMERS.y_true]
STAGES = RNG.choice(["new", "open", "pending"], SIZE).tolist()
TAGS = [RNG.choice(list("abcdefgh"), RNG.integers(3)).tolist() for _ in range(SIZE)]
CLASS_TAGS = [[*tags, status] for tags, status in zip(TAGS, STATUSES, strict=True)]
NOISE = RNG.random(SIZE)
DAYS = [date(2020, 1, 1) + timedelta(int(days)) for days in 90 * (CUSTOMERS.y_true + NOISE)]
HAS_EVIDENCE = CUSTOMERS.is_known | (RNG.random(SIZE) < 0.4)
PROPERTY = "the property 'trace'"
TRACES = {
    "status or open": (STATUSES, "open", PROPERTY),
    "status or stage": (STATUSES, STAGES, PROPERTY),
    "date": (DAYS, None, PROPERTY),
    "date range": (
        DAYS,
        [date(2022, 1, 1) + timedelta(int(days)) for days in 90 * NOISE],
        PROPERTY,
    ),
    "number range": ((2 + CUSTOMERS.y_true + NOISE).tolist(), NOISE.tolist(), PROPERTY),
    "tags": (CLASS_TAGS, TAGS, f"the tags 'lost', 'void' and 'won' of {PROPERTY}"),
}


@pytest.mark.parametrize("name", TRACES)
@pytest.mark.parametrize(("extra_count", "targets"), [(0, None), (20, range(SIZE))])
def test_values_of_known_nodes_are_masked(name, extra_count, targets):
    values, others, leak = TRACES[name]
    trace = choose_values(
        CUSTOMERS.add_random_nodes(CUSTOMERS.is_known, extra_count), values, others
    )
    problem = CUSTOMERS.load_problem(CUSTOMERS.build_graph({"trace": trace}), targets=targets)
    assert problem.leaks == (leak,)


def test_class_among_tags_plays_no_part():
    clean, result = (
        CUSTOMERS.classify(CUSTOMERS.build_graph({"tags": tags}))
        for tags in (TAGS, choose_values(CUSTOMERS.is_known, CLASS_TAGS, TAGS))
    )
    accuracy = CUSTOMERS.compute_accuracy(result)
    assert accuracy == pytest.approx(CUSTOMERS.compute_accuracy(clean), abs=0.01)
    assert gssl.evaluate(result).accuracy == pytest.approx(accuracy, abs=0.05)


def test_many_small_classes_among_tags_are_masked():
    accounts = make_accounts((1 / 50,) * 50)
    class_tags = [[*tags, f"c{index}"] for tags, index in zip(TAGS, accounts.y_true, strict=True)]
    graph = accounts.build_graph({"tags": choose_values(accounts.is_known, class_tags, TAGS)})
    (block,) = accounts.load_problem(graph).attributed_graph.get_feature_blocks("tags")[:1]
    assert block.counts.nnz == sum(len(set(tags)) for tags in TAGS)


def test_classes_of_a_multi_label_run_among_tags_are_masked():
    labels = {node: [STATUSES[node], *["urgent"] * (node % 7 == 0)] for node in range(600)}
    tags = [[*TAGS[node], *labels.get(node, ())] for node in range(SIZE)]
    problem = CUSTOMERS.load_problem(CUSTOMERS.build_graph({"tags": tags}), labels)
    assert problem.leaks == ("the tags 'lost', 'urgent', 'void' and others of the property 'tags'",)


def build_partial_evidence(name):
    if name == "relation":
        edges = link_to_nodes(HAS_EVIDENCE, SIZE + CUSTOMERS.y_true)
        return CUSTOMERS.build_graph(relations={"IN_STATE": edges})
    values, others = {
        "category": (STATUSES, None),
        "fill value": ((1.0 + CUSTOMERS.y_true).tolist(), 0.0),
        "tags": (CLASS_TAGS, TAGS),
    }[name]
    return CUSTOMERS.build_graph({"trace": choose_values(HAS_EVIDENCE, values, others)})


@pytest.mark.parametrize(
    ("name", "targets"),
    [("category", None), ("fill value", range(SIZE)), ("tags", None), ("relation", None)],
)
def test_evidence_that_few_targets_have_is_used_where_it_is(name, targets):
    result = CUSTOMERS.classify(build_partial_evidence(name), targets=targets)
    is_correct = result.winners[:SIZE] == CUSTOMERS.y_true
    assert is_correct[HAS_EVIDENCE & ~CUSTOMERS.is_known].mean() > 0.98
    assert is_correct[~HAS_EVIDENCE].mean() > 0.5
    assert gssl.evaluate(result).accuracy == pytest.approx(
        CUSTOMERS.compute_accuracy(result), abs=0.03
    )


def test_evidence_on_few_nodes_of_one_side_of_a_bipartite_graph():
    sources, targets = CUSTOMERS.edges
    trace = [*choose_values(HAS_EVIDENCE, STATUSES), *[None] * SIZE]
    graph = gssl.Graph(range(2 * SIZE), sources, SIZE + targets, columns={"trace": trace})
    result = CUSTOMERS.classify(graph)
    assert gssl.evaluate(result).accuracy == pytest.approx(
        CUSTOMERS.compute_accuracy(result), abs=0.03
    )


@pytest.mark.parametrize(
    ("method", "features", "targets"),
    [("pgp", None, None), ("pgp", None, range(SIZE)), ("auto", ["score"], None)],
)
def test_class_nodes_in_an_untyped_graph_are_masked(targets, method, features):
    edges = link_to_nodes(CUSTOMERS.is_known, SIZE + CUSTOMERS.y_true)
    graph = CUSTOMERS.build_graph(relations={"IN_STATE": edges}, is_typed=False)
    settings = {"method": method, "targets": targets, "features": features}
    result = CUSTOMERS.classify(graph, **settings)
    assert result.info.leaks == ("the edges at the nodes 3000, 3001 and 3002",)
    clean = CUSTOMERS.classify(CUSTOMERS.build_graph(is_typed=False), **settings)
    assert CUSTOMERS.compute_accuracy(result) == pytest.approx(
        CUSTOMERS.compute_accuracy(clean), abs=0.015
    )
    assert gssl.evaluate(result).accuracy < 0.65


def test_class_nodes_among_the_neighbors_of_a_useful_relation_are_masked():
    is_tagged = np.ones(SIZE, bool)
    edges = np.hstack(
        [
            link_to_nodes(CUSTOMERS.is_known, SIZE + CUSTOMERS.y_true),
            link_to_nodes(is_tagged, SIZE + 3 + np.arange(SIZE) % 20),
        ]
    )
    problem = CUSTOMERS.load_problem(CUSTOMERS.build_graph(relations={"TAGGED": edges}))
    assert problem.leaks == ("the relation 'TAGGED' at the nodes 3000, 3001 and 3002",)


@pytest.mark.parametrize("time", [None, "date"])
def test_forecast_masks_the_races_and_keeps_the_properties(time):
    nodes, edges = (
        pd.read_parquet(get_shared_path(f"jobs/formula1/{name}.parquet"))
        for name in ("nodes", "edges")
    )
    features = ["grid", "nationality", "date", "age"]
    result = gssl.classify(
        edges,
        nodes["label"][nodes["split"] == "train"],
        nodes=nodes[["id", *features]],
        edge_type="type",
        features=features,
        time=time,
    )
    assert result.info.leaks == ("the relation 'IN'",)
    assert set(result.info.relation_weights) == {"AT", "BY", "FOR"}
    expected = nodes["label"][nodes["split"] == "test"]
    assert np.mean([result.labels[node] == label for node, label in expected.items()]) >= 0.67


@pytest.mark.parametrize(("shift", "width"), [(3, 1), (1.5, 1), (1.5, 8)])
def test_number_that_is_shifted_by_class_on_known_nodes_is_masked(shift, width):
    graph, y_true, labels = make_planted_graph(1200, 2, homophily=0.6, labeled_fraction=0.2)
    values = np.random.default_rng(0).normal(size=(1200, width))
    values[:240] += shift * (2 * y_true[:240, None] - 1)
    result = gssl.classify(graph, labels, features=values)
    assert len(result.info.leaks) == width
    expected = compute_accuracy(gssl.classify(graph, labels), y_true)
    assert compute_accuracy(result, y_true) == pytest.approx(expected, abs=0.01)


def test_number_by_which_the_labels_were_chosen_is_kept():
    graph, y_true, _ = make_planted_graph(3000, 2, homophily=0.6)
    values = np.random.default_rng(0).normal(2 * y_true - 1.0)
    nodes = np.flatnonzero((np.abs(values) > 1.8) & (np.arange(3000) < 1500))
    result = gssl.classify(graph, {int(node): int(y_true[node]) for node in nodes}, features=values)
    assert result.info.leaks == ()
