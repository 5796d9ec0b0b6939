"""Multi-label results, `top_k`, `targets`, rankings and `class_relation` with files."""

import json
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

import gssl_graph as gssl

TABLE_PATHS = ["out.csv", "out.tsv", "out.parquet", "out.jsonl", "out"]
ENDPOINT_LABELS = {"1": ['=a, "b"'], "4": ["c", "d"]}
"""The labels of the endpoints of the path graph 1, 2, 3, 4."""
PREFIX = "@prefix : <http://example.org/> .\n"


@pytest.fixture(autouse=True)
def _create_edge_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text("source,target\n1,2\n2,3\n3,4\n")


def classify_graph(graph="edges.csv", labels=ENDPOINT_LABELS, **settings):
    return gssl.classify(graph, labels, method="rendezvous", **settings)


def load_table(name):
    if name.endswith("sv"):
        return pd.read_csv(name, sep="\t" if name.endswith("tsv") else ",")
    return pd.read_json(name, lines=True) if name.endswith("jsonl") else pd.read_parquet(name)


def assert_round_trip(result, graph, **settings):
    reloaded = classify_graph(graph, "gssl_labels", **settings)
    assert reloaded.known == result.known
    for node in result:
        assert reloaded[node] == pytest.approx(
            {str(label): probability for label, probability in result[node].items()}
        )


@pytest.mark.parametrize("name", TABLE_PATHS)
def test_multi_label_result_round_trips_through_tables(name):
    (result := classify_graph()).write(name, top_k=2)
    assert_round_trip(result, "edges.csv", nodes=name)
    cell = load_table(name)["gssl_labels"][2]
    assert (json.loads(cell) if name.endswith("sv") else list(cell)) == ["c", "d"]


def test_integer_classes_round_trip_through_csv():
    (result := classify_graph(labels={"1": {5}, "4": {6, 7}})).write("out.csv")
    assert_round_trip(result, "edges.csv", nodes="out.csv")


@pytest.mark.parametrize("name", TABLE_PATHS)
def test_table_contains_only_targets_and_top_k_classes(name):
    classify_graph(labels={"1": "A", "4": "B"}, targets=["3"]).write(name, top_k=2)
    (row,) = load_table(name).astype({"id": str}).to_dict("records")
    top_columns = {"gssl_label_1": "B", "gssl_confidence_1": 2 / 3}
    top_columns |= {"gssl_label_2": "A", "gssl_confidence_2": 1 / 3}
    base_columns = {"id": "3", "gssl_label": "B", "gssl_confidence": 2 / 3, "gssl_known": False}
    assert row == pytest.approx(base_columns | top_columns | {"gssl_provenance": "v2:4766b1c2"})


@pytest.mark.parametrize("name", TABLE_PATHS)
def test_write_without_accepted_predictions_creates_no_file(name):
    with pytest.raises(gssl.InputError, match="nothing to write"):
        classify_graph().write(name, precision=0.9)
    assert not Path(name).exists()


@pytest.mark.parametrize("name", ["nodes.csv", "nodes.parquet", "nodes.jsonl", None])
def test_write_appends_node_table_rows_only_for_targets(name):
    nodes = pd.DataFrame({"id": ["1", "4"], "age": [5, 6]})
    nodes.to_csv("nodes.csv", index=False)
    nodes.to_parquet("nodes.parquet")
    nodes.to_json("nodes.jsonl", orient="records", lines=True)
    result = classify_graph(nodes=name or nodes, targets=["3", "4"])
    result.write(name or nodes, top_k=1, overwrite=True)
    table = load_table(name) if name else nodes
    assert list(map(str, table["id"])) == ["1", "4", "3"][: 3 if name else 2]
    assert table["gssl_label_1"].isna().tolist()[:2] == [True, False]
    assert "d" in table["gssl_labels"][1]


def save_graph(graph, suffix):
    path = Path(f"graph.{suffix}")
    if suffix == "json":
        path.write_text(json.dumps(nx.node_link_data(graph, edges="links")))
    elif suffix == "ttl":
        path.write_text(
            "".join(f"<{source}> <urn:to> <{target}> .\n" for source, target in graph.edges)
        )
    elif suffix == "gml":
        nodes = "".join(f"node [ id {node} ]\n" for node in graph)
        edges = "".join(
            f"edge [ source {source} target {target} ]\n" for source, target in graph.edges
        )
        path.write_text(f"graph [\n{nodes}{edges}]\n")
    else:
        getattr(nx, f"write_{suffix.replace('paj', 'pajek')}")(graph, path)
    return path


@pytest.mark.parametrize("suffix", ["graphml", "gexf", "gml", "paj", "json", "ttl"])
def test_label_lists_and_rankings_round_trip_through_graph_files(suffix):
    path = save_graph(nx.path_graph(list(map(str, range(1, 13)))), suffix)
    (result := classify_graph(path)).write(path, overwrite=True)
    (ranking := gssl.rank(path, ["1", "2"])).write(path, overwrite=True)
    assert_round_trip(result, path)
    graph = gssl.read(path)
    ranks = dict(zip(graph.nodes, graph.column("gssl_rank"), strict=True))
    assert ranks == {"1": None, "2": None} | {node: rank for rank, node in enumerate(ranking, 1)}


@pytest.mark.parametrize("name", TABLE_PATHS)
def test_earlier_results_are_excluded_from_inputs_and_features(name):
    Path("in").mkdir()
    nx.to_pandas_edgelist(nx.path_graph(range(1, 13))).to_csv("in/edges.csv", index=False)
    (ranking := gssl.rank("in", ["11", "12"])).write(f"in/r_{name}", "r")
    assert list(map(str, load_table(f"in/r_{name}")["id"])) == list(ranking)
    classify_graph("in").write(f"in/c_{name}", "c", top_k=2)
    Path("in/empty.csv").write_text("id,gssl_label,gssl_confidence,gssl_known\n")  # From 0.2.0.
    assert not gssl.read("in").columns
    tables = [f"in/r_{name}", f"in/c_{name}"]
    learned = gssl.classify(
        "in/edges.csv", ENDPOINT_LABELS, nodes=tables, features=True
    ).info.learned
    assert set(learned.properties.values()) == {"left out: an earlier result"}
    assert {"r_rank", "c_labels", "c_label_2"} <= set(learned.properties)


@pytest.mark.parametrize("features", [None, True])
def test_names_and_targets_are_matched_as_text(features):
    Path("edges.csv").write_text("source,target,type\na,u,L\nu,b,L\nv,b,L\na,g,IN\nb,h,IN\n")
    Path("nodes.csv").write_text("id,code,zone\ng,007,\nh,1.50,\na,1,01\nb,2,01\nu,3,01\nv,4,1\n")
    settings = {"class_relation": "IN", "edge_type": "type", "features": features}
    result = gssl.classify(
        "edges.csv", nodes="nodes.csv", names="code", targets={"zone": "01"}, **settings
    )
    assert (result.classes, set(result)) == (("007", "1.50"), set("abu"))


def test_class_relation_is_read_from_graphml_and_rdf():
    edges = [("a", "u", "like"), ("u", "b", "like"), ("a", "g", "genre"), ("b", "h", "genre")]
    graph = nx.DiGraph([(source, target, {"type": relation}) for source, target, relation in edges])
    nx.set_node_attributes(graph, {"g": "Drama", "h": "Comedy"}, "title")
    result = classify_graph(
        save_graph(graph, "graphml"),
        "label",
        class_relation="genre",
        edge_type="type",
        names="title",
    )
    assert result["u"] == pytest.approx({"Drama": 0.5, "Comedy": 0.5})

    triples = "".join(f":{source} :{relation} :{target} .\n" for source, target, relation in edges)
    title_triples = ':g :title "Drama"@en, "Drame"@fr . :h :title "Comedy"@en .\n'
    Path("films.ttl").write_text(
        PREFIX + triples + title_triples + ":a a :Film. :b a :Film. :u a :Film."
    )
    result = classify_graph(
        "films.ttl", "label", class_relation="genre", names="title", targets={"type": "Film"}
    )
    assert len(result) == 3
    assert result["http://example.org/u"] == pytest.approx({"Drama": 0.5, "Comedy": 0.5})
