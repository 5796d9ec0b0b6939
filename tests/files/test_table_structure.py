"""Header detection, short rows, repeated column names, matrices and encodings in tables."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gssl_graph as gssl

EDGES = "source,target,weight\na,u,1\nu,b,3\n"


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_tables(edges=EDGES, nodes=None, **options):
    for name, content in {"e.csv": edges, "n.csv": nodes or ""}.items():
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return gssl.read("e.csv", nodes and "n.csv", **options)


def get_values(graph, name):
    return dict(zip(graph.nodes, graph.columns[name], strict=True))


def list_edges(graph):
    return [graph.edge(index) for index in range(graph.edge_count)]


def create_airports(header, state, row_index):
    rows = [f"n{index},{state if index == row_index else 'WA'},T{index % 2}" for index in range(99)]
    return "\n".join([header, "a,OR,T0", *rows, ""])


@pytest.mark.parametrize("row_index", [1, 75])
@pytest.mark.parametrize("state", ["ID", "Name", "WA;ID;OR", "US|ID|x", "Boise ID x"])
def test_cell_equal_to_an_id_column_name_is_data(state, row_index):
    for header in ("id,state,topic", ",state,topic"):
        states = get_values(read_tables(nodes=create_airports(header, state, row_index)), "state")
        assert (len(states), states[f"n{row_index}"]) == (102, state)
    nodes = create_airports("code,state,topic", state, row_index)
    with pytest.raises(gssl.InputError, match=r"\['code', 'state', 'topic'\] is the header"):
        read_tables(nodes=nodes)
    assert len(read_tables(nodes=nodes, id="code").nodes) == 102


@pytest.mark.parametrize("row", ["n,,T0\n", "n,WA\n"])
def test_id_column_name_below_incomplete_rows_is_not_a_header(row):
    with pytest.raises(gssl.InputError, match=r"\['code', 'state', 'topic'\] is the header"):
        read_tables(nodes=f"code,state,topic\n{row * 76}a,ID,T1\n")


def test_id_setting_does_not_match_a_data_row():
    with pytest.raises(gssl.InputError, match=r"'id'.*code"):
        read_tables(nodes=create_airports("code,state,topic", "ID", 75), id="id")


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize("header", ["id,topic,note\n", ""])
def test_short_rows_are_padded(separator, header):
    nodes = f'{header}a,A,"x\ny"\nu\n# comment\nb,B\nz,,last one\n'.replace(",", separator)
    graph = read_tables(nodes=nodes, node_columns=None if header else "id,topic,note")
    assert get_values(graph, "topic") == {"a": "A", "u": None, "b": "B", "z": None}
    assert get_values(graph, "note") == {"a": "x\ny", "u": None, "b": None, "z": "last one"}


def test_short_edge_rows_without_a_header_are_rejected():
    with pytest.raises(gssl.InputError, match="wrong number of cells"):
        read_tables("1,2,3\n2,3\n3,1\n")


def test_results_are_added_to_short_rows():
    graph = read_tables(nodes="id\ttopic\tnote\na\tA\nu\nb\tB\tx\n")
    gssl.classify(graph, "topic", method="rendezvous").write("n.csv", overwrite=True)
    table = pd.read_csv("n.csv", sep="\t", keep_default_na=False)
    assert (list(table["note"]), list(table["gssl_label"])) == (["", "", "x"], ["A", "B", "B"])


def test_markdown_fence_is_not_a_node():
    assert read_tables(nodes="```csv\nid,topic\na,A\n```\n").nodes == ["a", "u", "b"]


def test_short_edge_rows_are_padded():
    graph = read_tables("source\ttarget\tnote\nNew York\tu\nu\tb\tx\n")
    assert list_edges(graph) == [("New York", "u"), ("u", "b")]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("b,x", "truncated"),
        ("b;x;B\n", "another separator"),
        ("Source: the census\n", "a note"),
        ("b,first\nsecond,B\nc,x,A\nd,x,A\n", "line break"),
    ],
)
def test_short_row_with_another_cause_is_rejected(rows, cause):
    with pytest.raises(gssl.InputError, match=cause):
        read_tables(nodes=f"id,note,topic\na,x,A\n{rows}")


def test_repeated_id_name_in_an_edge_table_gives_both_ends():
    expected = [("a", "u"), ("u", "b")]
    assert list_edges(read_tables("node_id,node_id\na,u\nu,b\n")) == expected
    assert list_edges(read_tables("Person.id,Person.id\na,u\nu,b\n")) == expected
    assert list_edges(gssl.read(pd.read_csv("e.csv"))) == expected
    assert list_edges(gssl.read(pd.DataFrame(expected, columns=["node_id"] * 2))) == expected


def test_repeated_columns_with_equal_values_are_one_column():
    graph = read_tables(nodes="node_id,topic,node_id,topic\na,A,a,A\nb,B,b,B\n")
    assert (list(graph.columns), graph.columns["topic"]) == (["topic"], ["A", "B", None])
    assert list_edges(gssl.read(".")) == [("a", "u"), ("u", "b")]
    with pytest.raises(gssl.InputError, match="columns 1 and 3"):
        read_tables(nodes="node_id,topic,node_id\na,A,b\n")


def test_id_setting_prefers_the_exact_name():
    assert get_values(read_tables(nodes="id,ID\n1,a\n", id="ID"), "id")["a"] == "1"


KARATE = nx.to_numpy_array(nx.karate_club_graph())


@pytest.mark.parametrize("delimiter", ", ")
@pytest.mark.parametrize(
    "matrix",
    [KARATE > 0, KARATE / 7, KARATE[:, :12] > 0, KARATE + 2, KARATE[:3, :3] > 0, KARATE[:4, :4]],
    ids=["binary", "weighted", "biadjacency", "dense", "3 nodes", "4 nodes"],
)
def test_adjacency_matrix_is_rejected(matrix, delimiter):
    np.savetxt("matrix.csv", matrix, "%g", delimiter)
    with pytest.raises(gssl.InputError, match=r"adjacency matrix.*edge_columns"):
        gssl.read("matrix.csv")


@pytest.mark.parametrize("text", ["a,0,1,0\nb,1,0,1\nc,0,1,0\n", "1,2,3\n0,1,0\n1,0,1\n0,1,0\n"])
def test_adjacency_matrix_with_names_is_rejected(text):
    with pytest.raises(gssl.InputError, match="adjacency matrix"):
        read_tables(text)


@pytest.mark.parametrize("edges", ["1 2 1\n2 3 1\n3 1 1\n", "0 1 5\n1 2 5\n2 0 1\n", "0 1\n1 2\n"])
def test_square_edge_list_is_read(edges):
    assert read_tables(edges).edge_count == edges.count("\n")


def test_encoding_error_reports_the_invalid_byte():
    with pytest.raises(gssl.InputError, match=r"line 4 contains a NUL byte \(0x00\). Remove"):
        read_tables(EDGES + "a,b\0,1\n")
    with pytest.raises(gssl.InputError, match=r"byte 0xE9 in .*caf"):
        read_tables((EDGES + "café,a,1\n").encode("cp1252"))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_suggested_encoding_decodes_the_file(encoding):
    with pytest.raises(gssl.InputError, match=f"encoding='{encoding}'"):
        read_tables(EDGES.encode(encoding))
    assert read_tables(EDGES.encode(encoding), encoding=encoding).edge_count == 2
