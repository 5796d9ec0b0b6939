"""Directories that neo4j-admin, GDS, Apache AGE, KGX and GraphRAG read or write."""

import json
import shutil
import warnings
from pathlib import Path

import pandas as pd
import pytest

import gssl_graph as gssl
from gssl_graph.cli import main


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files(files):
    Path("g").mkdir(exist_ok=True)
    for name, text in files.items():
        Path("g", name).write_text(text)
    return "g"


def list_edges(graph):
    return [graph.edge(index) for index in range(graph.edge_count)]


def get_values(graph, name):
    return dict(zip(graph.nodes, graph.columns[name], strict=True))


@pytest.mark.parametrize("header", [":ID\n", '"name:ID(Person)"', "id\n"])
def test_header_file_with_only_an_id_column(header):
    files = {"n_header.csv": header, "n.csv": "Ann Lee\nb\nz\n", "r.csv": "from,to\nAnn Lee,b\n"}
    assert gssl.read(write_files(files)).nodes == ["Ann Lee", "b", "z"]


GDS_EXPORT = {
    ".userinfo": "neo4j",
    "graph_info.csv": "databaseName,nodeCount,maxOriginalId\nneo4j,4,3\n",
    "graph-capabilities.csv": "writeMode\nLOCAL\n",
    "graph-property-schema.csv": "propertyKey,valueType,defaultValue,state\n",
    "node-schema.csv": "label,propertyKey,valueType,defaultValue,state\nlabel1,topic,long,,\n",
    "relationship-schema.csv": "relationshipType,direction,propertyKey\ntype1,DIRECTED,weight\n",
    "label-mappings.csv": "index,label\nlabel1,Person\nlabel10,Film_Club\n",
    "type-mappings.csv": "index,type\ntype1,KNOWS\n",
    "nodes_label1_header.csv": ":ID,topic:long\n",
    "nodes_label1_0.csv": "0,1\n",
    "nodes_label1_1.csv": "1,\n",
    "nodes_label10_header.csv": ":ID\n",
    "nodes_label10_0.csv": "3\n",
    "nodes_label1_label10_header.csv": ":ID,topic:long\n",
    "nodes_label1_label10_0.csv": "2,2\n",
    "relationships_type1_header.csv": ":START_ID,:END_ID,weight:double\n",
    "relationships_type1_0.csv": "0,1,1.0\n",
    "relationships_IS_IN_header.csv": ":START_ID,:END_ID\n",
    "relationships_IS_IN_0.csv": "1,2\n",
}


@pytest.mark.parametrize("is_zipped", [False, True])
def test_gds_export(is_zipped):
    path = write_files(GDS_EXPORT)
    graph = gssl.read(shutil.make_archive("g", "zip", path) if is_zipped else path)
    labels = {"0": "Person", "1": "Person", "2": ["Person", "Film_Club"], "3": "Film_Club"}
    assert get_values(graph, "labels") == labels
    result = gssl.classify(graph, "topic", method="rendezvous", relation_weights={"IS_IN": 3})
    assert result["1"] == pytest.approx({"1": 0.25, "2": 0.75})
    assert set(graph.edge_columns[graph.relation]) == {"KNOWS", "IS_IN"}


AGE_HEADER = "start_id,start_vertex_type,end_id,end_vertex_type\n"
MEMBERSHIPS = "1,Person,2,Club\n2,Person,1,Club\n3,Person,2,Club\n4,Person,1,Club\n"
PEOPLE = "id,topic\n1,A\n2,B\n3,\n4,\n"
TYPED_NODES = "id,type,topic\n1,Person,A\n2,Person,B\n3,Person,\n4,Person,\n1,Club,\n"


def predict_members(graph):
    labels = gssl.classify(graph, "topic", method="pgp").labels
    return [labels[f"Person:{number}"] for number in (3, 4)]


@pytest.mark.parametrize(
    "node_files",
    [
        {"Person.csv": PEOPLE, "Club.csv": "id,name\n1,chess\n2,go\n"},
        {"people.csv": PEOPLE, "age_clubs.csv": "id\n1\n2\n"},
        {"nodes.csv": TYPED_NODES},
        {"nodes.csv": "id,topic\nPerson:1,A\nPerson:2,B\n"},
    ],
)
def test_age_ids_are_separated_by_type(node_files):
    graph = gssl.read(write_files({"member.csv": AGE_HEADER + MEMBERSHIPS, **node_files}))
    assert (len(graph.nodes), predict_members(graph)) == (6, ["A", "B"])


@pytest.mark.parametrize(
    ("name", "text", "expected"), [("Person.csv", PEOPLE, "ABAB"), ("n.csv", TYPED_NODES, "ABABB")]
)
def test_results_are_added_to_typed_node_tables(name, text, expected):
    path = write_files({"e.csv": AGE_HEADER + MEMBERSHIPS, name: text})
    gssl.classify(path, "topic", method="pgp").write(f"g/{name}", overwrite=True)
    assert "".join(pd.read_csv(f"g/{name}")["gssl_label"]) == expected


def test_age_ids_in_frames():
    write_files({"e.csv": AGE_HEADER + MEMBERSHIPS, "n.csv": TYPED_NODES})
    assert predict_members(gssl.read(pd.read_csv("g/e.csv"), pd.read_csv("g/n.csv"))) == ["A", "B"]


def test_node_table_of_unknown_type_is_rejected():
    with pytest.raises(gssl.InputError, match=r"n.csv: ids are unique only.*column 'type'"):
        gssl.read(write_files({"e.csv": AGE_HEADER + MEMBERSHIPS, "n.csv": PEOPLE}))


def test_isolated_node_is_separated_from_a_node_of_another_type():
    files = {"Person.csv": "id,topic\n1,\n", "Club.csv": "id,topic\n1,B\n7,A\n"}
    graph = gssl.read(write_files({"e.csv": AGE_HEADER + "1,Person,7,Club\n", **files}))
    assert get_values(graph, "topic") == {"Club:1": "B", "Club:7": "A", "Person:1": None}


def test_node_table_with_two_types_per_id_needs_typed_edges():
    path = write_files({"e.csv": "from,to\n1,2\n3,4\n", "n.csv": TYPED_NODES})
    with pytest.raises(gssl.InputError, match=r"n.csv: the id '1' has both.*typed_ids=False"):
        gssl.read(path)
    assert gssl.read(path, typed_ids=False).nodes == ["1", "2", "3", "4"]


def test_ids_with_one_type_each_are_unchanged():
    path = write_files({"e.csv": AGE_HEADER + "1,Person,7,Club\n", "n.csv": PEOPLE})
    assert list_edges(gssl.read(path)) == [("1", "7")]


@pytest.mark.parametrize(
    "header", ["source,source_type,target,target_type\n", "head,HeadKind,tail,TailKind\n"]
)
def test_other_type_columns_require_typed_ids(header, capsys):
    path = write_files({"e.csv": header + MEMBERSHIPS, "person.csv": PEOPLE})
    command = ["classify", path, "--label", "topic", "--method", "pgp"]
    assert main(command) == 1
    assert "Pass --typed-ids if those are two nodes, or --no-typed-ids" in capsys.readouterr().err
    assert main([*command, "--typed-ids"]) == 0
    assert '"Person:3","A"' in capsys.readouterr().out
    assert gssl.read(path, typed_ids=False).nodes == ["1", "2", "3", "4"]


KGX_EDGES = [
    {"subject": "a", "predicate": "is", "object": "X", "negated": False},
    {"subject": "b", "predicate": "is", "object": "Y"},
    {"subject": "u", "predicate": "is", "object": "Y", "negated": True},
    {"subject": "u", "predicate": "binds", "object": "a"},
    {"subject": "u", "predicate": "binds", "object": "b", "negated": True},
]


@pytest.mark.parametrize("name", ["e.tsv", "e.parquet", "e.json", "qualifier.tsv"])
def test_negated_edges_are_excluded(name):
    table = pd.DataFrame(KGX_EDGES)
    table.to_csv("e.tsv", sep="\t", index=False)
    table.to_parquet("e.parquet")
    qualifiers = table.pop("negated").map({True: "NOT|enables"})
    table.assign(qualifier=qualifiers).to_csv("qualifier.tsv", sep="\t", index=False)
    nodes = [{"id": node} for node in "abuXY"]
    Path("e.json").write_text(json.dumps({"nodes": nodes, "edges": KGX_EDGES}))
    result = gssl.classify(name, class_relation="is", edge_type="predicate", method="rendezvous")
    assert (set(result.known), result["u"]) == ({"a", "b"}, {"X": 1, "Y": 0})


def test_negated_column_without_a_relation_is_a_property():
    assert gssl.read(write_files({"e.csv": "source,target,negated\na,b,true\n"})).edge_count == 1


def test_join_error_names_the_table_with_matching_ids():
    Path("g").mkdir()
    tables = {
        "communities": {"id": ["c1"], "title": ["Community 1"]},
        "entities": {"id": ["e1", "e2"], "title": ["ANN", "ACME"], "type": ["P", "O"]},
        "relationships": {"id": ["r1"], "source": ["ANN"], "target": ["ACME"]},
        "text_units": {"id": ["t1"], "text": ["x"]},
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_parquet(f"g/{name}.parquet")
    with pytest.raises(gssl.InputError, match=r"^g/entities.parquet: .*'e1', 'e2'.*id='title'"):
        gssl.read("g")
    graph = gssl.read("g/relationships.parquet", "g/entities.parquet", id="title")
    assert get_values(graph, "type") == {"ANN": "P", "ACME": "O"}


def test_total_row_error_names_the_file_with_the_row():
    files = {"a.csv": "id,x\na,1\nTotal,1\n", "e.csv": "from,to\na,b\n", "z.csv": "id,y\nb,1\n"}
    with pytest.raises(gssl.InputError, match=r"^g/a.csv: the row 'Total'"):
        gssl.read(write_files(files))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("TXN_ID", [5, 9, 2, 7, 4, 8]),
        ("orderId", [5, 9, 2, 7, 4, 8]),
        ("Invoice No.", [5, 9, 2, 7, 4, 8]),
        ("row", range(1, 7)),
        ("created", range(1_700_000_000, 1_700_000_060, 10)),
    ],
)
def test_id_columns_are_not_suggested_as_weights(name, values):
    edges = pd.DataFrame({"source": list("abcdef"), "target": "u", name: values})
    with warnings.catch_warnings(action="error"):
        gssl.classify(edges, {"a": "A", "b": "B"}, method="pgp")
    with pytest.warns(gssl.InputWarning, match="numbers in 'paid'. Pass weight='paid'"):
        gssl.classify(edges.assign(paid=3), {"a": "A", "b": "B"}, method="pgp")


@pytest.mark.parametrize(("edge_id", "node_id"), [("007", "7"), ("ANN", "Ann")])
def test_labeled_id_with_mismatched_spelling_is_rejected(edge_id, node_id):
    files = {"e.csv": f"from,to\n{edge_id},u\nu,b\n", "n.csv": f"id,topic\n{node_id},A\nb,B\n"}
    with pytest.raises(gssl.InputError, match=f"'{node_id}' is on no edge, while '{edge_id}' is"):
        gssl.classify(write_files(files), "topic")


def test_labeled_id_with_mismatched_unicode_form_is_rejected():
    edges = pd.DataFrame({"source": ["Jos\xe9", "u"], "target": ["u", "b"]})
    nodes = pd.DataFrame({"id": ["Jose\u0301", "b"], "topic": ["A", "B"]})
    with pytest.raises(gssl.InputError, match="Unicode form"):
        gssl.classify(edges, "topic", nodes=nodes)


def test_named_weight_without_values_is_rejected():
    graph = {
        "nodes": [{"id": "a"}, {"id": "b"}],
        "links": [{"source": "a", "target": "b", "w": None}],
    }
    Path("g.json").write_text(json.dumps(graph))
    with pytest.raises(gssl.InputError, match="no edge has a value for 'w'"):
        gssl.classify("g.json", {"a": "A", "b": "B"}, weight="w")
