"""Several files, directories, archives, workbooks and pandas tables."""

import bz2
import gzip
import lzma
import zipfile
from pathlib import Path

import networkx as nx
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import gssl_graph as gssl
from shared_data import get_shared_path

EDGES = b"source,target,weight\na,u,1\nu,b,3\n"
NODES = b"id,topic\na,A\nb,B\n"
EXPECTED_PROBABILITIES = pytest.approx({"A": 0.25, "B": 0.75})
COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files(files):
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content)
    return list(files)


def predict_probabilities(graph, node="u", label="topic", **options):
    return gssl.classify(graph, label, method="rendezvous", **options)[node]


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_compressed_files_are_read_and_written(codec):
    write_files({f"e.csv.{codec}": COMPRESSORS[codec](EDGES), "n.csv": NODES})
    result = gssl.classify(f"e.csv.{codec}", "topic", nodes="n.csv", method="rendezvous")
    assert result["u"] == EXPECTED_PROBABILITIES
    result.write(f"out.csv.{codec}")
    assert (
        predict_probabilities(gssl.read(f"e.csv.{codec}", f"out.csv.{codec}"), label="gssl_label")
        == EXPECTED_PROBABILITIES
    )


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_truncated_archive_is_rejected(codec):
    compressed = COMPRESSORS[codec](EDGES + b"".join(b"%d,u,1\n" % index for index in range(9999)))
    with pytest.raises(gssl.InputError, match=f"e.csv.{codec}: .*(truncated|Truncated)"):
        gssl.read(write_files({f"e.csv.{codec}": compressed[:-40]}))


def test_decompression_bomb_is_rejected():
    with pytest.raises(gssl.InputError, match="200 times its size"):
        gssl.read(write_files({"e.csv.gz": gzip.compress(b"a,b\n" * 2**22) * 1000}))


def test_directory_archive_and_path_list_give_the_same_graph():
    names = write_files(
        {
            "g/a.csv": NODES,
            "g/b.csv": b"Source,Target,Weight\nu,b,3\n",
            "g/c.tsv": b"from\tto\na\tu\n",
            "g/d.csv": b"id,year,topic\nu,1999,\na,2001,A\n",
        }
    )
    write_files({"g/README.txt": b"Edges run from left to right", "g/_SUCCESS": b""})
    with zipfile.ZipFile("g.zip", "w") as archive:
        for path in Path("g").iterdir():
            archive.write(path)
    for inputs in ("g", "g.zip", names, [*names, "g"]):
        assert predict_probabilities(gssl.read(inputs)) == EXPECTED_PROBABILITIES


def test_read_neo4j_admin_headers():
    write_files(
        {
            "g/1-header.csv": b":START_ID(P),weight:int,:END_ID(M),:TYPE\n",
            "g/1-part1.csv": b"1,1,1,SAW\n",
            "g/1-part2.csv": b"1,1,2,MADE\n",
            "g/m.csv": b"name,m:ID(M),topic:string,x:IGNORE,v:float[]\nx,1,A,,1;2\ny,2,B,,3;4\n",
            "g/p.csv": b":ID(P),:LABEL\n1,Person;Actor\n",
        }
    )
    graph = gssl.read("g")
    assert graph.nodes == ["M:1", "M:2", "P:1"]
    assert (
        predict_probabilities(graph, "P:1", relation_weights={"MADE": 3}) == EXPECTED_PROBABILITIES
    )
    assert graph.columns[":LABEL"][2] == ["Person", "Actor"]
    assert gssl.classify(graph, "topic", features="v").labels["M:2"] == "B"


@pytest.mark.parametrize(
    "files",
    [
        {"cora.cites": b"a\tu\t1\nu\tb\t3\n", "cora.content": b"a\tA\nb\tB\n"},
        {"part-0.csv": b"a,u,1\nu,b,2\n", "part-1.csv": b"u,b,1\n", "n.labels": b"a A\nb B\n"},
        {"licensees.csv": EDGES, "LICENSE.txt": b"All yours", "n.csv": b",label\na,A\nb,B\n"},
        {
            "n.csv": b"a,A\nb,B\n",
            "n_header.csv": b":ID,label\n",
            "r.csv": b"1,a,u\n3,u,b\n",
            "r_header.csv": b"weight,:START_ID,:END_ID\n",
        },
        {
            "e.csv": b":START_ID(P),:END_ID(P),weight\na,u,1\nu,b,3\n",
            "n.csv": b"id,label\na,A\nb,B\n",
        },
    ],
)
def test_read_directories_with_common_export_layouts(files):
    write_files({f"g/{name}": content for name, content in files.items()})
    assert predict_probabilities(gssl.read("g"), label="label") == EXPECTED_PROBABILITIES


@pytest.mark.parametrize(
    "files",
    [
        {"e.csv": EDGES, "notes.txt": b"Ask Ann\nAsk Bob\n"},
        {"edges.txt": b"1 2\n2 3\n", "labels.txt": b"1 0\n3 1\n"},
        {"1.csv": b"target,source\n1,2\n", "2.csv": b"2,3\n"},
        {"a.csv": b":ID,x\n", "b.csv": b":START_ID,:END_ID\n", "c.csv": b"1,2\n"},
    ],
)
def test_headerless_file_among_edge_files_is_rejected(files):
    with pytest.raises(gssl.InputError, match="has no header"):
        gssl.read(write_files(files))


def test_node_table_inside_the_graph_directory_is_not_read_as_edges():
    write_files({"g/edges.txt": b"1 2 1\n2 3 3\n", "g/labels.txt": b"1 0\n3 1\n"})
    graph = gssl.read("g", "g/labels.txt")
    assert predict_probabilities(graph, "2", "label") == pytest.approx({"0": 0.25, "1": 0.75})


def test_one_file_is_read_as_both_edge_and_node_table():
    write_files({"staff.csv": b"id,boss,weight,topic\na,u,1,A\nb,u,3,B\n"})
    assert (
        predict_probabilities(gssl.read("staff.csv", "staff.csv", source="id", target="boss"))
        == EXPECTED_PROBABILITIES
    )


@pytest.mark.parametrize("name", ["g/out.csv", "g/out.parquet", "g/out"])
def test_result_in_the_input_directory_is_skipped(name):
    for extra in (b"x,y,1\n", b""):
        write_files({"g/e.csv": EDGES + extra, "g/n.csv": NODES})
        result = gssl.classify("g", "topic", method="rendezvous")
        result.write(name)
    assert list(result) == ["a", "b", "u"]


def test_formulas_in_a_result_table_are_unescaped():
    write_files({"e.csv": b"source,target\n@a,'=u\n'=u,'b\n"})
    result = gssl.classify("e.csv", {"@a": "+", "'b": "-1"}, method="rendezvous")
    result.write("out.csv")
    graph = gssl.read("e.csv", "out.csv")
    assert dict(zip(graph.nodes, graph.columns["gssl_label"], strict=True)) == dict(result.labels)


def create_workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    return book


EDGE_ROWS = [["Survey"], [], ["Source", "Target", "Weight"], [1, "007", 0.5], [], ["007", 2.5, 1.5]]
NODE_ROWS = [["Id", "Topic"], ["1", "A"], [2.5, "B"]]


def test_read_workbook_with_edge_and_node_sheets():
    create_workbook(notes=[["Ask Ann"]], links=EDGE_ROWS, people=NODE_ROWS)
    assert predict_probabilities(gssl.read("book.xlsx"), "007") == EXPECTED_PROBABILITIES


def test_multiple_edge_sheets_require_the_sheets_option():
    create_workbook(may=EDGE_ROWS, june=EDGE_ROWS[:4], people=NODE_ROWS)
    with pytest.raises(gssl.InputError, match=r"sheets=\['may', 'people'\]"):
        gssl.read("book.xlsx")
    assert (
        predict_probabilities(gssl.read("book.xlsx", sheets=["may", "people"]), "007")
        == EXPECTED_PROBABILITIES
    )
    with pytest.raises(gssl.InputError, match="Did you mean 'june'"):
        gssl.read("book.xlsx", sheets=["may", "juen"])


@pytest.mark.parametrize(
    ("cell", "value", "message"),
    [
        ("C4", "#DIV/0!", "has weight '#DIV/0!'"),
        ("C4", "=1+1", "without computed values"),
        ("XFD1048576", 1, "200 times its size"),
    ],
)
def test_workbook_with_an_invalid_cell_is_rejected(cell, value, message):
    book = create_workbook(links=EDGE_ROWS, people=NODE_ROWS)
    book["links"][cell] = value
    book.save("book.xlsx")
    with pytest.raises(gssl.InputError, match=message):
        predict_probabilities(gssl.read("book.xlsx"), "007")


def test_pandas_ids_and_classes_keep_their_types():
    edges = pd.DataFrame({"source": [5, 7], "target": [7, 9], "weight": [1, 3]})
    nodes = pd.DataFrame({"id": [9, 7, 5], "topic": pd.Categorical(["B", None, "A"])})
    assert predict_probabilities(edges, 7, nodes=nodes) == EXPECTED_PROBABILITIES
    assert predict_probabilities(edges, 7, nodes=nodes.set_index("id")) == EXPECTED_PROBABILITIES
    assert predict_probabilities(edges, 7, nodes.set_index("id")["topic"]) == EXPECTED_PROBABILITIES
    assert predict_probabilities(edges, 7, {5: 1, 9: "1"}) == pytest.approx({1: 0.25, "1": 0.75})
    assert (
        predict_probabilities(edges.astype({"source": str, "target": str}), "7", nodes=nodes)
        == EXPECTED_PROBABILITIES
    )


@pytest.mark.parametrize("papers", [[2, 0, 1], ["2", "0", "1"], [2.0, 0.0, 1.0]])
@pytest.mark.parametrize("order", [[0, 1, 2], [1, 2, 0]])
def test_row_index_is_not_used_as_id_when_ambiguous(papers, order):
    edges = pd.DataFrame({"source": [0, 1], "target": [1, 2], "weight": [1, 3]})
    nodes = pd.DataFrame({"paper": papers, "topic": ["B", "A", None]}).iloc[order]
    with pytest.raises(gssl.InputError, match="no header names 'id'"):
        gssl.read(edges, nodes)
    assert predict_probabilities(gssl.read(edges, nodes, id=""), 2) == {"A": 1, "B": 0}


def test_read_pandas_indexes_and_categorical_columns():
    edges = pd.DataFrame({"source": [5, 7], "target": [7, 9], "weight": [1, 3]})
    nodes = pd.DataFrame({"id": [5, 9], "year": 2001, "topic": ["A", "B"]})
    assert (
        predict_probabilities(edges.set_index(["source", "target"]), 7, nodes=nodes)
        == EXPECTED_PROBABILITIES
    )
    assert (
        predict_probabilities(edges.astype("category"), 7, nodes=nodes.set_index(["year", "id"]))
        == EXPECTED_PROBABILITIES
    )
    assert (
        predict_probabilities(edges, 7, nodes=nodes.set_index("id", drop=False))
        == EXPECTED_PROBABILITIES
    )
    assert (
        predict_probabilities(edges, 7, nodes=nodes.set_index("id").rename_axis("paper"))
        == EXPECTED_PROBABILITIES
    )
    edges["Type"] = pd.Series(["Undirected"] * 2, dtype=object)
    assert predict_probabilities(edges, 7, nodes=nodes, direction="out") == EXPECTED_PROBABILITIES


def test_write_adds_properties_to_the_input_graph_file():
    club = nx.karate_club_graph()
    nx.write_graphml(club, "club.graphml.gz")
    result = gssl.classify("club.graphml.gz", {"0": "Hi", "33": "Officer"}, method="rendezvous")
    with pytest.raises(gssl.InputError, match="is an input of this run"):
        result.write("club.graphml.gz")
    with pytest.raises(gssl.InputError, match=r"or \.graphml for a copy of the input graph file"):
        result.write("club.gml")
    result.write("club.graphml.gz", overwrite=True)
    node = nx.read_graphml("club.graphml.gz").nodes["8"]
    assert (node["club"], node["gssl_p_Hi"]) == ("Mr. Hi", result["8"]["Hi"])
    with pytest.raises(gssl.InputError, match="changed since it was read"):
        result.write("again.graphml")
    assert [path.name for path in Path().iterdir()] == ["club.graphml.gz"]


@pytest.mark.filterwarnings("ignore::gssl_graph.InputWarning")
@pytest.mark.parametrize(
    ("name", "label", "counts"),
    [
        ("files/gephi-csv-polbooks", "political_ideology", (105, 441, 3)),
        ("files/neo4j-admin-stocks", ":LABEL", (3400, 12350, 4)),
        ("files/neptune-csv-air-routes", "country", (3749, 57645, 232)),
        ("files/pajek-studentgov", "partition", (11, 41, 3)),
        ("files/snap-as20graph.txt", {"1": "A", "3": "B"}, (6474, 26467, 2)),
        ("files/snap-football", "4", (115, 613, 12)),
        ("graphs/cora", "label", (2708, 5278, 7)),
    ],
)
def test_public_datasets_have_expected_counts(name, label, counts):
    graph = gssl.read(get_shared_path(name), missing="")  # NA is the country code of Namibia.
    classes = gssl.classify(graph, label, method="pgp", missing="").classes
    assert (len(graph.nodes), len(graph.targets), len(classes)) == counts


def test_partitioned_output_replaces_only_an_earlier_result(monkeypatch):
    write_files({"e.csv": EDGES, "n.csv": NODES, "mine/notes.txt": b"keep"})
    result = gssl.classify("e.csv", "topic", nodes="n.csv", method="rendezvous")
    monkeypatch.setattr("gssl_files.result_tables._CELLS_PER_PARTITION", 1)
    result.write("out")
    assert len(list(Path("out").iterdir())) == 3
    monkeypatch.setattr("gssl_files.result_tables._CELLS_PER_PARTITION", 100)
    result.write("out")
    assert pd.read_parquet("out")["gssl_label"].tolist() == ["A", "B", "B"]
    with pytest.raises(gssl.InputError, match="holds other files"):
        result.write("mine")


def test_partition_column_is_read_from_directory_names():
    edges = pd.DataFrame({"source": ["a", "u"], "target": ["u", "b"], "weight": [1, 3]})
    edges.to_parquet("edges", partition_cols=["weight"])
    assert (
        predict_probabilities(gssl.read("edges"), label={"a": "A", "b": "B"})
        == EXPECTED_PROBABILITIES
    )


def test_write_adds_result_columns_to_a_pandas_node_table():
    edges = pd.DataFrame({"source": [5, 7], "target": [7, 9], "weight": [1, 3]})
    nodes = pd.DataFrame({"id": [7, 8, 9], "gssl_p_old": 1, "age": [3, 2, 1]}, index=[4, 4, 2])
    gssl.classify(edges, {5: "A", 9: "B"}, method="rendezvous").write(
        nodes, top_k=0, overwrite=True
    )
    result_names = ["gssl_label", "gssl_confidence", "gssl_known", "gssl_provenance"]
    assert list(nodes) == ["id", "age", *result_names]
    assert nodes["gssl_known"].dtype == "boolean"
    assert nodes["gssl_known"].tolist() == [False, pd.NA, True]
    assert nodes["gssl_confidence"].fillna(0).tolist() == pytest.approx([0.75, 0, 1])
    assert nodes["gssl_label"].fillna("").tolist() == ["B", "", "B"]


def test_rdf_predicate_is_found_by_prefixed_name():
    write_files({"g.ttl": b"<urn:a> a <urn:A>; <urn:knows> <urn:u> ."})
    assert predict_probabilities("g.ttl", "urn:u", "rdf:type") == {"urn:A": 1}
