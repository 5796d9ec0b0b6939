"""`in_place` adds a result to an input file, and keeps the ownership check."""

import json
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

import gssl_graph as gssl
from gssl_graph.cli import main

NODES = pd.DataFrame(
    {
        "id": list("abcd"),
        "topic": ["law", None, None, "sport"],
        "race": ["elf", None, None, "orc"],
        "topic_p_value": [0.01, 0.5, 0.2, 0.3],
    }
)
TABLE_WRITERS = {
    "nodes.csv": lambda path: NODES.to_csv(path, index=False),
    "nodes.parquet": NODES.to_parquet,
    "nodes.jsonl": lambda path: NODES.to_json(path, orient="records", lines=True),
}
GRAPH_WRITERS = {
    "graph.graphml": nx.write_graphml,
    "graph.gml": nx.write_gml,
    "graph.gexf": nx.write_gexf,
    "graph.json": lambda graph, path: Path(path).write_text(json.dumps(nx.node_link_data(graph))),
}


@pytest.fixture(autouse=True)
def edge_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text("source,target\na,b\nb,c\nc,d\n")


def write_input_file(path):
    """Create the input file `path`, and return the command's arguments that read it."""
    if path in TABLE_WRITERS:
        TABLE_WRITERS[path](path)
        return ["edges.csv", "--nodes", path]
    graph = nx.path_graph("abcd")
    for node, row in NODES.set_index("id").iterrows():
        graph.nodes[node].update(row.dropna().to_dict())
    GRAPH_WRITERS[path](graph, path)
    return [path]


@pytest.mark.parametrize("path", [*TABLE_WRITERS, *GRAPH_WRITERS])
def test_in_place_replaces_only_a_result_for_the_same_target(path, capsys):
    command = ["classify", *write_input_file(path), "--method", "pgp", "-q", "-o", path, "--label"]
    assert main([*command, "topic"]) == 1
    assert "--in-place" in capsys.readouterr().err
    assert main([*command, "topic", "--in-place"]) == 0
    assert main([*command, "topic", "--in-place", "--top-k", "1"]) == 0
    content = Path(path).read_bytes()
    for arguments, expected in [
        (["race"], "hold a result for the target 'topic'"),
        (["topic", "--prefix", "topic"], "would remove the property 'topic_p_value'"),
    ]:
        assert main([*command, *arguments, "--in-place"]) == 1
        assert expected in capsys.readouterr().err
        assert Path(path).read_bytes() == content
    graph = gssl.read(path) if path in GRAPH_WRITERS else gssl.read("edges.csv", nodes=path)
    assert list(graph.columns["gssl_label"]) == ["law", "law", "sport", "sport"]
    assert list(map(float, graph.columns["topic_p_value"])) == list(NODES["topic_p_value"])


def test_in_place_argument_applies_only_to_input_files():
    write_input_file("nodes.csv")
    graph = gssl.read("edges.csv", nodes="nodes.csv")
    result = gssl.classify(graph, "topic", method="pgp")
    result.write("nodes.csv", in_place=True)
    gssl.rank(graph, ["a"]).write("nodes.csv", in_place=True)
    assert {*NODES, "gssl_label", "gssl_rank"} <= set(pd.read_csv("nodes.csv"))
    NODES.to_csv("other.csv")
    for path, expected in [("other.csv", "not the output"), ("edges.csv", "edges would be lost")]:
        with pytest.raises(gssl.InputError, match=expected):
            result.write(path, in_place=True)


def test_id_column_of_an_input_table_is_never_replaced():
    NODES.rename(columns={"id": "run_label"}).to_csv("nodes.csv", index=False)
    graph = gssl.read("edges.csv", nodes="nodes.csv", id="run_label")
    with pytest.raises(gssl.InputError, match="id column 'run_label'"):
        gssl.classify(graph, "topic", method="pgp").write("nodes.csv", "run", overwrite=True)
