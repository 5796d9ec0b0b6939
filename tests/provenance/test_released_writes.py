"""The output of releases 0.1.0 and 0.2.0 is read in full, and is a result for any target."""

import json
import shutil
from pathlib import Path

import igraph as ig
import networkx as nx
import pandas as pd
import pytest

import gssl_graph as gssl

RELEASED_DIRECTORY = Path(__file__).parent / "released"
RESULT_PREFIXES = ["gssl", "custom", "multi", "top0", "top1", "precise"]
TOPICS = {"1": "A", "2": "A", "4": "A", "8": "B", "10": "B", "11": "B", "12": "B", "14": "C"}
OTHER_LABELS = {"1": "X", "8": "Y"}
EDGE_PATH = RELEASED_DIRECTORY / "edges.csv"


@pytest.fixture(scope="module")
def other_result():
    return gssl.classify(EDGE_PATH, OTHER_LABELS, method="rendezvous")


@pytest.fixture(scope="module")
def ranking():
    return gssl.rank(EDGE_PATH, ["11", "12"])


def load_networkx(name):
    return nx.node_link_graph(json.loads((RELEASED_DIRECTORY / name).read_text()))


def load_igraph(name):
    return ig.Graph.DictList(
        **json.loads((RELEASED_DIRECTORY / name).read_text()), directed="class" in name
    )


def get_table(source):
    if isinstance(source, nx.Graph):
        return pd.DataFrame.from_dict(dict(source.nodes(data=True)), orient="index")
    if isinstance(source, ig.Graph):
        return source.get_vertex_dataframe().set_index("name")
    return source.set_index("id")


@pytest.mark.parametrize(
    ("load_source", "name"),
    [
        (load_networkx, "networkx.json"),
        (load_networkx, "networkx_0_1.json"),
        (load_igraph, "igraph.json"),
        (lambda name: pd.read_parquet(RELEASED_DIRECTORY / name), "pandas.parquet"),
    ],
    ids=["networkx", "networkx-0.1", "igraph", "pandas"],
)
def test_properties_are_recognized_and_replaced(load_source, name, other_result, ranking):
    source = load_source(name)
    table = get_table(source)
    assert gssl.find_result_names(table.to_dict("list")) == set(table) - {"topic"}
    prefixes = [column.removesuffix("_label") for column in table if column.endswith("_label")]
    for prefix in prefixes:
        other_result.write(source, prefix)
    ranking.write(source, "ranking")
    suffixes = ("label", "confidence", "p_X", "p_Y", "known", "provenance")
    expected = {f"{prefix}_{suffix}" for prefix in prefixes for suffix in suffixes}
    expected |= {"topic", "ranking_score", "ranking_rank", "ranking_rank_provenance"}
    assert set(get_table(source)) == expected


@pytest.mark.parametrize("name", ["networkx.json", "networkx_0_1.json"])
@pytest.mark.parametrize("prefix", RESULT_PREFIXES)
def test_user_property_beside_a_released_result_is_protected(name, prefix, other_result):
    for suffix, values in [
        ("p_value", {"3": 0.001}),
        ("p_value", dict.fromkeys(map(str, range(1, 15)), 1e-8)),
        ("p_value", dict.fromkeys("357", 1e-4)),
        ("label", {"15": "A"}),
    ]:
        graph = load_networkx(name)
        nx.set_node_attributes(graph, values, f"{prefix}_{suffix}")
        with pytest.raises(gssl.InputError, match=f"'{prefix}_{suffix}'"):
            other_result.write(graph, prefix)


@pytest.mark.parametrize("load_source", [load_networkx, load_igraph], ids=["networkx", "igraph"])
def test_predicted_edges_are_replaced(load_source):
    source = load_source(f"{load_source.__name__.removeprefix('load_')}_class_edges.json")

    def count_predicted_edges():
        graph = source if isinstance(source, nx.Graph) else source.to_networkx()
        return [edge_type for *_, edge_type in graph.edges(data="type")].count("edges_TOPIC")

    assert count_predicted_edges() == 6
    settings = {"edge_type": "type", "method": "rendezvous"}
    gssl.classify(source, class_relation="TOPIC", **settings).write(source, "edges")
    assert count_predicted_edges() == 6
    source = load_source(f"{load_source.__name__.removeprefix('load_')}_class_edges.json")
    gssl.classify(source, OTHER_LABELS, **settings).write(source, "edges")
    assert count_predicted_edges() == 0


@pytest.mark.parametrize(
    "path", sorted(RELEASED_DIRECTORY.glob("[gn][ro][ad]*.*")), ids=lambda path: path.name
)
def test_released_files_are_read_without_loss(path):
    graph = gssl.read(path) if path.stem == "graph" else gssl.read(EDGE_PATH, path)
    expected = get_table(load_networkx("networkx.json"))
    for name in ("gssl_label", "gssl_p_B", "multi_p_A", "precise_confidence", "top1_confidence"):
        values = pd.Series(list(graph.column(name)), graph.nodes).dropna()
        values = values if name == "gssl_label" else values.astype(float)
        assert values.to_dict() == pytest.approx(expected[name].dropna().to_dict())
    ranks = [int(rank) for rank in graph.column("ranking_rank") if not pd.isna(rank)]
    assert sorted(ranks) == list(range(1, 15))
    labeled_nodes = gssl.classify(graph, "custom_label", method="rendezvous").known
    assert set(labeled_nodes) == set(TOPICS)
    view = graph.for_run(gssl.request_for("topic", None, features=True))
    written = {name for name in view.columns if "_" in name}
    assert len(written) >= 33
    assert gssl.find_result_names(view.columns) == written


@pytest.mark.parametrize(
    "path", sorted(RELEASED_DIRECTORY.glob("graph.*")), ids=lambda path: path.suffix
)
def test_results_in_graph_files_are_replaced(tmp_path, path):
    other_result = gssl.classify(path, OTHER_LABELS, method="rendezvous")
    for prefix in RESULT_PREFIXES:
        other_result.write(output := tmp_path / f"{prefix}{path.suffix}", prefix)
        assert f"{prefix}_p_A" not in gssl.read(output).columns
    gssl.rank(path, ["11", "12"]).write(output := tmp_path / f"ranking{path.suffix}", "ranking")
    assert "ranking_rank_provenance" in gssl.read(output).columns


OUTPUT_PATHS = [
    *(RELEASED_DIRECTORY / "output").iterdir(),
    *(RELEASED_DIRECTORY.parents[1] / "files/released").iterdir(),
]


@pytest.mark.parametrize("path", sorted(OUTPUT_PATHS), ids=lambda path: path.name)
def test_output_tables_are_replaced(tmp_path, path, other_result):
    (shutil.copytree if path.is_dir() else shutil.copy)(path, output := tmp_path / path.name)
    other_result.write(output)
    assert set(gssl.read(EDGE_PATH, output).column("gssl_label")) == {"X", "Y", None}
