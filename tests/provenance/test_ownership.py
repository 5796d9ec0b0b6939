"""A write replaces only what an earlier write set for the same target."""

import copy
import io

import igraph as ig
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gssl_graph as gssl
from gssl_graph.utils.values import is_missing

NODES = [f"n{index}" for index in range(8)]
LABELS = {
    "culture": {"n0": "A", "n7": "B"},
    "race": {"n1": "A", "n6": "B"},
    "tags": {"n0": ["A", "B"], "n7": ["C"]},
}


def build_graph():
    graph = nx.path_graph(NODES)
    for name, labels in LABELS.items():
        nx.set_node_attributes(graph, labels, name)
    return graph


def classify_graph(labels="culture", graph=None, **settings):
    graph = build_graph() if graph is None else graph
    return gssl.classify(graph, labels, method="rendezvous", **settings)


class NetworkXStore:
    def __init__(self):
        self.target = build_graph()

    def set_property(self, name, values):
        nx.set_node_attributes(self.target, values, name)

    def delete_property(self, name):
        for _, record in self.target.nodes(data=True):
            record.pop(name, None)

    def get_properties(self):
        return copy.deepcopy(dict(self.target.nodes(data=True)))


class IgraphStore:
    def __init__(self):
        self.target = ig.Graph.from_networkx(build_graph(), vertex_attr_hashable="name")

    def set_property(self, name, values):
        for node, value in values.items():
            self.target.vs.find(node)[name] = value

    def delete_property(self, name):
        del self.target.vs[name]

    def get_properties(self):
        return {
            vertex["name"]: drop_missing_values(vertex.attributes()) for vertex in self.target.vs
        }


class PandasStore:
    def __init__(self):
        self.target = pd.DataFrame(index=pd.Index(NODES, name="id"))

    def set_property(self, name, values):
        column = self.target[name].dropna().to_dict() if name in self.target else {}
        self.target[name] = pd.Series(column | values)

    def delete_property(self, name):
        del self.target[name]

    def get_properties(self):
        return {
            node: drop_missing_values(row) for node, row in self.target.to_dict("index").items()
        }


def drop_missing_values(record):
    return {name: value for name, value in record.items() if not is_missing(value)}


@pytest.fixture(
    params=[NetworkXStore, IgraphStore, PandasStore], ids=["networkx", "igraph", "pandas"]
)
def source(request):
    return request.param()


def assert_write_rejected(source, result, message, **keywords):
    before = source.get_properties()
    with pytest.raises(gssl.InputError, match=message):
        result.write(source.target, "topic", **keywords)
    assert source.get_properties() == before


def map_to_nodes(values):
    return dict(zip(NODES, values, strict=True))


@pytest.mark.parametrize("has_earlier_result", [False, True])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("topic_p_value", 0.001),
        ("topic_p_value", 0.0),
        ("topic_labels", "x"),
        ("topic_label_2", "x"),
    ],
)
def test_user_property_is_not_removed(source, name, value, has_earlier_result):
    if has_earlier_result:
        classify_graph().write(source.target, "topic")
    source.set_property(name, {"n3": value})
    assert_write_rejected(
        source, classify_graph(), f"remove the property '{name}'.*'n3'.*prefix.*overwrite=True"
    )
    classify_graph().write(source.target, "topic", overwrite=True)
    assert name not in source.get_properties()["n3"]


@pytest.mark.parametrize(
    "properties",
    [
        {"topic_label": map_to_nodes("ABABABAB")},
        {"topic_known": map_to_nodes([True, False] * 4)},
        {"topic_provenance": {"n2": "Wikipedia"}},
        {"topic_confidence": {"n2": 0.5}},
        {
            "topic_label": map_to_nodes("ABABABAB"),
            "topic_confidence": map_to_nodes(np.linspace(0.5, 1, 8)),
        },
        {"topic_label": map_to_nodes("ABABABAB"), "topic_confidence": map_to_nodes([1.0] * 8)},
    ],
    ids=lambda properties: "+".join(properties),
)
def test_user_property_is_not_replaced(source, properties):
    for name, values in properties.items():
        source.set_property(name, values)
    assert_write_rejected(source, classify_graph(), "would replace the property 'topic_")


def test_user_label_on_a_node_without_marker_is_protected(source):
    result = classify_graph(targets=["n2", "n3"])
    result.write(source.target, "topic")
    source.set_property("topic_label", {"n5": "B"})
    assert_write_rejected(source, result, "'topic_label'.*'n5'")


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("culture", "race", "target 'culture'.*target 'race'"),
        ("culture", {"n0": "X", "n7": "Y"}, "target 'culture'.*classes 'X', 'Y'"),
        ({"n0": "X", "n7": "Y"}, {"n0": 1, "n7": 2}, "classes 'X', 'Y'.*classes '1', '2'"),
    ],
)
@pytest.mark.parametrize("top_k", [None, 0])
def test_other_target_is_not_replaced(source, first, second, message, top_k):
    classify_graph(first).write(source.target, "topic", top_k)
    assert_write_rejected(source, classify_graph(second), f"{message}.*prefix.*overwrite=True")
    classify_graph(second).write(source.target, "topic", overwrite=True)
    classify_graph(second).write(source.target, "topic")
    assert source.get_properties()["n7"]["topic_label"] == classify_graph(second).labels["n7"]


@pytest.mark.parametrize("deleted", ["label", "confidence", "known", "p_A", "provenance"])
def test_rerun_replaces_result_after_property_deletion_and_class_change(source, deleted):
    classify_graph(targets=["n1", "n2"]).write(source.target, "topic")
    source.delete_property(f"topic_{deleted}")
    graph = build_graph()
    graph.nodes["n7"]["culture"] = "C"
    classify_graph(graph=graph).write(source.target, "topic")
    names = {name for name in source.get_properties()["n1"] if name.startswith("topic_p_")}
    assert names == {"topic_p_A", "topic_p_C"}


def test_rerun_replaces_result_with_other_options_and_labels(source):
    graph = build_graph()
    for labels, top_k in [(LABELS["tags"], 2), (LABELS["culture"], None), (LABELS["tags"], 0)]:
        nx.set_node_attributes(graph, labels, "culture")
        classify_graph(graph=graph).write(source.target, "topic", top_k)
    classify_graph({"n0": "A", "n7": "Z"}).write(source.target, "topic", 1)
    assert source.get_properties()["n6"]["topic_label"] == "Z"
    assert "topic_labels" not in source.get_properties()["n6"]


def test_empty_write_is_rejected(source):
    classify_graph().write(source.target, "topic")
    for overwrite in (False, True):
        message = "nothing to write: precision=0.95 .* 2 labels are too few"
        assert_write_rejected(
            source, classify_graph(), message, precision=0.95, overwrite=overwrite
        )
    graph = build_graph()
    graph.remove_edges_from(list(graph.edges("n3")))
    assert_write_rejected(source, classify_graph(graph=graph, targets=["n3"]), "no node in targets")


def test_ranking_has_its_own_provenance(source):
    graph = build_graph()
    nx.set_node_attributes(graph, {"n0": True, "n1": True}, "fraud")
    nx.set_node_attributes(graph, {"n6": True, "n7": True}, "churn")
    fraud = gssl.rank(graph, "fraud")
    for result in (fraud, classify_graph(), fraud, classify_graph()):
        result.write(source.target, "topic")
    assert_write_rejected(source, gssl.rank(graph, "churn"), "'fraud'.*'churn'")
    source.delete_property("topic_rank_provenance")
    source.set_property("topic_score", map_to_nodes(range(800, 720, -10)))
    source.set_property("topic_rank", map_to_nodes(range(1, 9)))
    assert_write_rejected(source, fraud, "'topic_(score|rank)'")


def test_result_label_as_input_is_compared_only_with_other_result_labels():
    graph = build_graph()
    classify_graph(graph=graph).write(graph, "first")
    classify_graph("race", graph).write(graph, "second")
    classify_graph(graph=graph).write(graph)
    classify_graph("first_label", graph).write(graph)
    with pytest.raises(gssl.InputError, match=r"'first_label'.*'second_label'"):
        classify_graph("second_label", graph).write(graph)


def test_saved_and_updated_runs_keep_their_target(tmp_path):
    graph = build_graph()
    classify_graph("race").write(graph)
    gssl.update(classify_graph(), {"n3": "A"}).save(tmp_path / "run.gssl")
    with pytest.raises(gssl.InputError, match=r"'race'.*'culture'"):
        gssl.load(tmp_path / "run.gssl").write(graph)


def test_overwrite_never_replaces_a_feature():
    graph = build_graph()
    nx.set_node_attributes(graph, map_to_nodes(np.geomspace(0.001, 0.9, 8)), "topic_p_value")
    with pytest.raises(gssl.InputError, match="'topic_p_value', which this run read"):
        gssl.classify(graph, "culture", features=True).write(graph, "topic", overwrite=True)


def test_to_pandas_output_counts_as_a_result():
    table = classify_graph().to_pandas()
    assert "gssl_provenance" not in table
    table = table.round(3).rename(columns=lambda name: name.replace("gssl", "topic"))
    table = pd.read_csv(io.StringIO(table.to_csv()), dtype=str)
    classify_graph({"n0": "X", "n7": "Y"}).write(table, "topic")
    assert list(table["topic_label"]) == [*"XXXXYYYY"]
    assert "topic_p_A" not in table


@pytest.mark.parametrize("suffix", ["graphml", "gexf", "gml"])
def test_provenance_survives_networkx_files(tmp_path, suffix):
    graph = nx.path_graph(NODES)
    nx.set_node_attributes(graph, LABELS["culture"], name := "é ;,=%")
    classify_graph(name, graph).write(graph)
    for _, record in graph.nodes(data=True):
        record.pop(name, None)
    getattr(nx, f"write_{suffix}")(graph, tmp_path / "graph")
    loaded = getattr(nx, f"read_{suffix}")(tmp_path / "graph")
    with pytest.raises(gssl.InputError, match=f"'{name}'.*'race'"):
        classify_graph("race").write(loaded)


def test_rerun_accepts_igraph_file_with_vertex_added_after_write(tmp_path):
    graph = IgraphStore().target
    del graph.vs["tags"]
    classify_graph(graph=graph).write(graph)
    graph.add_edge(graph.add_vertex("new"), "n7")
    graph.write_graphml(str(tmp_path / "graph.graphml"))
    loaded = ig.Graph.Read_GraphML(str(tmp_path / "graph.graphml"))
    classify_graph({0: "A", 7: "C"}, loaded).write(loaded)
    assert loaded.vs.find("new")["gssl_label"] == "C"
    assert "gssl_p_B" not in loaded.vs.attribute_names()


def test_subgraphs_hold_results_for_different_targets():
    graph = build_graph()
    left, right = graph.subgraph(NODES[:4]), graph.subgraph(NODES[4:])
    for _ in range(2):
        classify_graph("culture", left).write(left)
        classify_graph("race", right).write(graph)
    with pytest.raises(gssl.InputError, match=r"'race'.*'culture'"):
        classify_graph().write(graph)


def test_networkx_cache_may_be_disabled():
    graph = build_graph()
    graph.__networkx_cache__ = None
    classify_graph().write(graph.subgraph(NODES))
    classify_graph().write(graph)
    assert (graph.nodes["n1"]["gssl_label"], graph.__networkx_cache__) == ("A", None)


def test_write_through_views_clears_each_cache():
    graph = build_graph()
    inner = graph.to_directed(as_view=True)
    outer = nx.subgraph_view(inner.reverse(copy=False), filter_node=NODES.__contains__)
    for cached in (graph, inner, outer):
        cached.__networkx_cache__["backends"] = {"stale": None}
    classify_graph().write(outer)
    assert [cached.__networkx_cache__ for cached in (graph, inner, outer)] == [{}, {}, {}]


def build_class_graph(library, directed=True):
    graph = (nx.MultiDiGraph if directed else nx.MultiGraph)(build_graph().edges)
    nx.set_edge_attributes(graph, "LINK", "type")
    graph.add_edges_from(LABELS["culture"].items(), type="CULTURE")
    graph.add_edges_from([("n0", "X"), ("n7", "Y")], type="RACE")
    graph.add_edge("n2", "B", type="gssl_CULTURE")
    return graph if library == "networkx" else ig.Graph.from_networkx(graph, "name")


def count_predicted_edges(graph):
    edges = (graph if isinstance(graph, nx.Graph) else graph.to_networkx()).edges(data="type")
    return (
        pd.Series([edge_type for *_, edge_type in edges if edge_type.startswith("gssl")])
        .value_counts()
        .to_dict()
    )


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("library", ["networkx", "igraph"])
def test_predicted_edges_are_replaced_per_prefix(library, directed):
    graph = build_class_graph(library, directed)
    settings = {"edge_type": "type", "targets": NODES}
    culture = classify_graph("label", graph, class_relation="CULTURE", **settings)
    race = classify_graph("label", graph, class_relation="RACE", **settings)
    for prefix in ("gssl", "gssl_2", "gssl"):
        culture.write(graph, prefix)
    with pytest.raises(gssl.InputError, match=r"'CULTURE'.*'RACE'"):
        race.write(graph)
    assert count_predicted_edges(graph) == {"gssl_CULTURE": 7, "gssl_2_CULTURE": 6}

    race.write(graph, overwrite=True)
    assert count_predicted_edges(graph) == {"gssl_CULTURE": 1, "gssl_2_CULTURE": 6, "gssl_RACE": 6}
    classify_graph({"n0": race.classes[1], "n7": race.classes[0]}, graph).write(graph)
    assert count_predicted_edges(graph) == {"gssl_CULTURE": 1, "gssl_2_CULTURE": 6}


@pytest.mark.parametrize(
    "columns",
    [
        {"credit_score": [700, 650, 810, None], "credit_rank": [2, 3, 1, None]},
        {"risk_score": [0.2, 0.1, 0.9, None], "risk_rank": [2, 3, 1, None]},
        {"z_score": [0.2, -1.1, 0.9, -2.0], "z_rank": [2, 3, 1, 4]},
        {"topic_label": [*"ABAB"], "topic_confidence": [0.9, 0.61, 1.0, 0.7]},
        {"topic_label": [*"AB"] * 10, "topic_confidence": [1.0, 1.0] + [0.87, 0.6] * 9},
        {"topic_label": [*"AB"], "topic_confidence": ["high", "low"], "topic_known": [True, False]},
        {"data_provenance": ["v2", ["x"], 3, None], 5: [1, 2, 3, 4]},
    ],
    ids=lambda columns: str(next(iter(columns))),
)
def test_find_result_names_excludes_user_columns(columns):
    assert gssl.find_result_names(columns) == set()


def test_result_names_load_only_matching_columns():
    class Columns(dict):
        def __getitem__(self, name):
            assert name.startswith("topic_")
            return super().__getitem__(name)

    written = classify_graph("tags").columns("topic").lists()
    user_columns = {"age": [1] * 8, "credit_score": [1] * 8, "topic_p_value": [0.01] * 8}
    assert gssl.find_result_names(Columns(written | user_columns)) == set(written)


@pytest.mark.parametrize("classes", [("Mr. Hi", "Mr Hi"), (1.0, 2.0)], ids=str)
def test_unmarked_probabilities_are_recognized_under_any_class_name(classes):
    result = classify_graph(dict(zip(("n0", "n7"), classes, strict=True)), targets=["n1", "n6"])
    written = result.columns("topic", top_k=1).without_provenance().lists()
    assert gssl.find_result_names(written) == set(written)
