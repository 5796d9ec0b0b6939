"""`class_relation` and `targets` on the in-memory graph sources."""

from dataclasses import replace

import igraph as ig
import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl
from hosts import GraphSpec, IgraphStore, NetworkXStore

# A walk from u is absorbed at a with probability 1/4, provided that genre edges are excluded.
LINKS = [("a", "u", 1), ("u", "b", 3), ("a", "c", 1), ("b", "d", 1)]
GENRES = [("a", "g1"), ("c", "g1"), ("b", "g2"), ("d", "g2")]
PROPERTIES = {node: {"sort": "film"} for node in "abcdu"} | {
    "g1": {"title": "Drama"},
    "g2": {"title": "Comedy"},
}
SETTINGS = {"class_relation": "IN", "edge_type": "kind", "names": "title", "method": "rendezvous"}


def create_film_spec(genres=GENRES, directed=True, links=LINKS, extra=PROPERTIES):
    kinds = ["LIKE"] * len(links) + ["IN"] * len(genres)
    edges = links + [(*edge, 1) for edge in genres]
    return GraphSpec(edges, {}, directed, extra=extra, kinds=kinds)


@pytest.fixture(params=[NetworkXStore, IgraphStore])
def store_type(request):
    return request.param


def list_edges(stored_graph):
    if isinstance(stored_graph, NetworkXStore):
        return [(a, b, dict(record)) for a, b, record in stored_graph.graph.edges(data=True)]
    names = stored_graph.graph.vs["name"]
    return [
        (
            names[edge.source],
            names[edge.target],
            {name: value for name, value in edge.attributes().items() if value is not None},
        )
        for edge in stored_graph.graph.es
    ]


def list_predicted_edges(stored_graph, relation="gssl_IN"):
    edges = (edge for edge in list_edges(stored_graph) if edge[2]["kind"] == relation)
    return sorted((*sorted([a, b], reverse=True), record["probability"]) for a, b, record in edges)


@pytest.mark.parametrize("targets", [None, {"sort": "film"}])
@pytest.mark.parametrize("direction", ["to", "from", "both", "none"])
def test_class_edges_may_have_any_direction(store_type, direction, targets):
    reversed_edges = [edge[::-1] for edge in GENRES]
    genres = {"from": reversed_edges, "both": GENRES + reversed_edges}.get(direction, GENRES)
    stored_graph = store_type(create_film_spec(genres, direction != "none"))
    result = stored_graph.classify_nodes(**SETTINGS, targets=targets)
    assert result[stored_graph.get_node_id("u")] == pytest.approx({"Drama": 0.25, "Comedy": 0.75})
    assert set(result) == set(map(stored_graph.get_node_id, "abcdu"))


def test_multi_label_classes_with_equal_names_are_disambiguated(store_type):
    stored_graph = store_type(
        create_film_spec([*GENRES, ("b", "g3")], extra=PROPERTIES | {"g3": {"title": "Drama"}})
    )
    result = stored_graph.classify_nodes(**SETTINGS)
    first, third = (f"Drama ({stored_graph.get_node_id(node)})" for node in ("g1", "g3"))
    assert result[stored_graph.get_node_id("u")] == pytest.approx(
        {first: 0.25, "Comedy": 0.75, third: 0.75}
    )
    result.write(stored_graph.graph)
    assert stored_graph.read_result_properties()["u"]["gssl_labels"] == ["Comedy", third]
    assert list_predicted_edges(stored_graph) == [
        ("u", genre, pytest.approx(0.75)) for genre in ("g2", "g3")
    ]
    second_result = stored_graph.classify_nodes(
        "gssl_labels", edge_type="kind", relation_weights={"IN": 0}
    )
    assert set(second_result.known) == set(map(stored_graph.get_node_id, "abcd"))
    assert second_result[stored_graph.get_node_id("u")] == pytest.approx(
        result[stored_graph.get_node_id("u")]
    )


@pytest.mark.parametrize("directed", [True, False])
def test_write_replaces_only_predicted_edges(store_type, directed):
    spec = create_film_spec(directed=directed)
    stored_graph = store_type(
        replace(spec, edges=[*spec.edges, ("c", "z", 1)], kinds=[*spec.kinds, "gssl_IN"])
    )
    user_edges = list_edges(stored_graph)
    stored_graph.classify_nodes(**SETTINGS).write(stored_graph.graph)
    stored_graph.classify_nodes(**SETTINGS, relation_weights={"gssl_IN": 1}).write(
        stored_graph.graph
    )
    stored_graph.classify_nodes(
        **SETTINGS, weight=None, targets=[*map(stored_graph.get_node_id, "abcdu")]
    ).write(stored_graph.graph)
    predicted_edges = [edge for edge in list_edges(stored_graph) if edge not in user_edges]
    assert len(list_edges(stored_graph)) == len(user_edges) + 1
    assert [({a, b}, record["probability"]) for a, b, record in predicted_edges] == [
        ({"u", "g2"}, pytest.approx(0.5))
    ]
    assert (
        stored_graph.read_result_properties()["z"]
        == stored_graph.read_result_properties()["g1"]
        == {}
    )


def save_and_reload(graph, path):
    if isinstance(graph, ig.Graph):
        graph.write(str(path))
        return ig.read(str(path))
    getattr(nx, f"write_{path.suffix[1:]}")(graph, path)
    return getattr(nx, f"read_{path.suffix[1:]}")(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["graphml", "gml"])
def test_later_runs_ignore_predicted_edges(store_type, tmp_path, suffix):
    stored_graph = store_type(
        create_film_spec(extra=PROPERTIES | {"a": {"seed": "A"}, "b": {"seed": "B"}})
    )
    before = stored_graph.classify_nodes("seed", "pgp", weight=None).probabilities
    stored_graph.classify_nodes(**SETTINGS).write(stored_graph.graph, "other")
    assert len(list_predicted_edges(stored_graph, "other_IN")) == 1
    path = tmp_path / f"saved.{suffix}"
    for graph in (stored_graph.graph, save_and_reload(stored_graph.graph, path), path):
        after = gssl.classify(graph, "seed", method="pgp", weight=None, missing="None")
        np.testing.assert_allclose(after.probabilities, before, atol=1e-5)
        with pytest.raises(gssl.InputError, match="no relation 'other_IN'"):
            gssl.classify(graph, class_relation="other_IN", edge_type="kind")


def test_predicted_edges_in_edge_table_are_ignored(tmp_path):
    stored_graph = NetworkXStore(create_film_spec())
    stored_graph.classify_nodes(**SETTINGS).write(stored_graph.graph)
    table = nx.to_pandas_edgelist(stored_graph.graph)
    table.to_csv(tmp_path / "edges.csv", index=False)
    for graph in (table, tmp_path / "edges.csv"):
        result = gssl.classify(graph, **SETTINGS | {"names": None})
        assert result.graph.edge_count == 8
        assert result["u"] == pytest.approx({"g1": 0.25, "g2": 0.75})


def test_write_does_not_overwrite_edge_of_simple_graph():
    stored_graph = NetworkXStore(create_film_spec(links=[*LINKS, ("u", "g2", 0)]))
    result, before = (
        stored_graph.classify_nodes(**SETTINGS),
        (list_edges(stored_graph), stored_graph.read_properties()),
    )
    with pytest.raises(gssl.InputError, match=r"'u' is already linked.*MultiDiGraph"):
        result.write(stored_graph.graph)
    with pytest.raises(gssl.InputError, match="view"):
        result.write(stored_graph.graph.subgraph(stored_graph.graph))
    assert (list_edges(stored_graph), stored_graph.read_properties()) == before
    stored_graph.graph = nx.MultiDiGraph(stored_graph.graph)
    for _ in range(2):
        result.write(stored_graph.graph)
    assert [record["kind"] for record in stored_graph.graph["u"]["g2"].values()] == [
        "LIKE",
        "gssl_IN",
    ]


def test_igraph_write_rejects_numeric_edge_types():
    stored_graph = IgraphStore(replace(create_film_spec(), kinds=[1] * 4 + [2] * 4))
    with pytest.raises(gssl.InputError, match="mix text and numbers"):
        stored_graph.classify_nodes(**SETTINGS | {"class_relation": 2}).write(stored_graph.graph)
    assert stored_graph.graph.ecount() == 8
    assert stored_graph.read_result_properties()["u"] == {}


def test_walks_pass_through_nodes_that_are_not_targets(store_type):
    extra = {"v": {"flag": True, "tags": ["x", "y"]}, "u": {"flag": False, "tags": ["y"]}}
    stored_graph = store_type(
        GraphSpec([("a", "u"), ("u", "v"), ("v", "b")], {"a": "A", "b": "B"}, extra=extra)
    )
    for targets in (
        [stored_graph.get_node_id("v")],
        {"flag": True},
        {"tags": "x"},
        {"tags": "y", "flag": "True"},
    ):
        result = stored_graph.classify_nodes(targets=targets)
        assert dict(result) == {
            stored_graph.get_node_id("v"): pytest.approx({"A": 1 / 3, "B": 2 / 3})
        }
    result.write(stored_graph.graph)
    assert [node for node, record in stored_graph.read_result_properties().items() if record] == [
        "v"
    ]


def test_ranking_write_preserves_classification_result(store_type):
    edges = [(str(a), str(b)) for a, b in nx.barbell_graph(20, 0).edges]
    stored_graph = store_type(GraphSpec(edges, {"0": "A", "39": "B"}))
    stored_graph.classify_nodes().write(stored_graph.graph)
    ranking = gssl.rank(stored_graph.graph, [stored_graph.get_node_id(node) for node in "012"])
    ranking.write(stored_graph.graph)
    written = stored_graph.read_result_properties()
    assert "gssl_rank" not in written["0"]
    for rank, (node, score) in enumerate(ranking.items(), 1):
        assert {"gssl_rank": rank, "gssl_score": score}.items() <= written[str(node)].items()
        assert "gssl_label" in written[str(node)]
