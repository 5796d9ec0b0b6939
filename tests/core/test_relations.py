import networkx as nx
import pytest

import gssl_graph as gssl

LABELS = {"a": "A", "b": "B"}


@pytest.fixture
def typed_graph():
    graph = nx.MultiGraph()
    graph.add_edge("a", "u", kind="cites", weight=2)
    graph.add_edge("u", "b", kind="names")
    graph.add_edge("u", "b")
    return graph


@pytest.mark.parametrize(
    ("factors", "expected"),
    [({}, 1 / 2), ({"cites": 3}, 3 / 4), ({"names": 0}, 2 / 3), ({"names": 2, None: 4}, 1 / 4)],
)
def test_relation_weights_multiply_edge_weights(typed_graph, factors, expected):
    options = {"method": "rendezvous", "edge_type": "kind", "relation_weights": factors}
    assert gssl.classify(typed_graph, LABELS, **options)["u"]["A"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"relation_weights": {"cites": 1}}, "needs edge_type"),
        ({"edge_type": "knd"}, "Did you mean 'kind'"),
        ({"edge_type": "kind", "relation_weights": {"cite": 1}}, "Did you mean 'cites'"),
        ({"edge_type": "kind", "relation_weights": {"cites": -1}}, "'cites' has the weight -1"),
        ({"edge_type": "kind", "relation_weights": {"cites": 1e-200, "names": 1e200}}, "too small"),
    ],
)
def test_invalid_relation_settings_are_rejected(typed_graph, options, message):
    with pytest.raises(gssl.InputError, match=message):
        gssl.classify(typed_graph, LABELS, **options)


def test_relation_iri_matches_local_name():
    relation_iris = ["http://a.org/ns#cites", "http://a.org/ns#likes", "http://b.org/likes"]
    graph = gssl.Graph(
        "aubx", [0, 1, 0], [1, 2, 3], edge_columns={"kind": relation_iris}, relation="kind"
    )
    result = gssl.classify(
        graph, {"a": 1, "b": 2}, method="rendezvous", relation_weights={"cites": 3}
    )
    assert result["u"][1] == pytest.approx(0.75)
    with pytest.raises(gssl.InputError, match="could be any of"):
        gssl.classify(graph, {"a": 1}, relation_weights={"likes": 3})
