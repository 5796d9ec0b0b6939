"""`time` and `group` give a run one split, for its fit, `evaluate`, `accept` and a write."""

import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl

SHOP_COUNT, SHOP_SIZE, LABELED_SHOP_COUNT = 120, 8, 60


@pytest.fixture(scope="module")
def shop_graph():
    """A shop's items are a clique of one class. Only `price` carries over to other shops."""
    rng, graph = np.random.default_rng(0), nx.Graph()
    for shop in range(SHOP_COUNT):
        items = range(shop * SHOP_SIZE, (shop + 1) * SHOP_SIZE)
        graph.add_edges_from(nx.complete_graph(items).edges)
        graph.add_edge(items[0], int(rng.integers(items[-1])))
        for item in items:
            label = shop % 2 if shop < LABELED_SHOP_COUNT else None
            price = rng.normal(0.5 * (shop % 2))
            graph.add_node(item, label=label, shop=f"shop {shop}", day=shop, price=price)
    return graph


def compute_precision(labels):
    new_items = [item for item in labels if item >= LABELED_SHOP_COUNT * SHOP_SIZE]
    return np.mean([labels[item] == item // SHOP_SIZE % 2 for item in new_items])


SPLITS = pytest.mark.parametrize("split", [{"group": "shop"}, {"time": "day"}], ids=str)


@SPLITS
def test_result_is_evaluated_on_the_split_of_its_run(shop_graph, split, tmp_path):
    result = gssl.classify(shop_graph, method="pgp", **split)
    evaluation = gssl.evaluate(result)
    assert evaluation.basis == result.accept(0.9).basis == next(iter(split))
    assert evaluation.accuracy < 0.7
    assert evaluation.accuracy == pytest.approx(
        gssl.evaluate(shop_graph, method="pgp", **split).accuracy, abs=0.02
    )
    with pytest.raises(gssl.InputError, match="accepts no prediction"):
        result.write(shop_graph.copy(), precision=0.9)
    result.save(tmp_path / "run.gssl")
    loaded = gssl.load(tmp_path / "run.gssl")
    assert gssl.evaluate(loaded).to_dict() == evaluation.to_dict()
    updated = gssl.evaluate(gssl.update(loaded, {SHOP_COUNT * SHOP_SIZE - 1: 1}))
    assert (updated.basis, updated.accuracy < 0.7) == (evaluation.basis, True)


@SPLITS
def test_auto_is_fitted_for_new_groups(shop_graph, split):
    result = gssl.classify(shop_graph, features="price", **split)
    accuracy = compute_precision(result.labels)
    assert accuracy > compute_precision(gssl.classify(shop_graph, features="price").labels) + 0.05
    low, high = gssl.evaluate(result).interval
    assert low < accuracy < high


def test_suspects_covers_the_earlier_labels(shop_graph):
    result = gssl.classify(shop_graph, method="pgp", time="day")
    assert gssl.suspects(gssl.update(result, {3: 1})) == {3: 0}


@SPLITS
def test_labeled_node_without_a_value_is_rejected(shop_graph, split):
    graph = shop_graph.copy()
    graph.add_edge("new", 0)
    result = gssl.classify(graph, method="pgp", **split)
    with pytest.raises(gssl.InputError, match="node 'new' has no"):
        gssl.update(result, {"new": 0})


@pytest.mark.parametrize("name", ["time", "group", "audit_property"])
def test_rank_rejects_a_split_and_an_audit(shop_graph, name):
    with pytest.raises(gssl.InputError, match=f"{name} must be omitted for a ranking"):
        gssl.rank(shop_graph, [0, 1], **{name: "day"})
