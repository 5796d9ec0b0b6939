"""Ambiguous tables are either parsed correctly or rejected with the parameter to pass."""

import json
import zipfile
from pathlib import Path

import igraph
import pandas as pd
import pytest

import gssl_graph as gssl

EDGES = "source,target,weight\na,u,1\nu,b,3\n"
NODES = "id,topic\na,A\nb,B\n"
EXPECTED_PROBABILITIES = pytest.approx({"A": 0.25, "B": 0.75})
RELEASED_DIRECTORY = Path(__file__).parent / "released"


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())
    return name


def read_tables(edges=EDGES, nodes=NODES, **options):
    return gssl.read(write_file("e.csv", edges), write_file("n.csv", nodes), **options)


def classify_graph(graph, label="topic", **options):
    return gssl.classify(graph, label, method="rendezvous", **options)


def get_values(graph, name):
    return dict(zip(graph.nodes, graph.columns[name], strict=True))


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    ("notes", "message"),
    [
        ({10: '"as run_graph on TV', 900: '"fine"'}, "line 12: "),
        ({10: '"Weird Al" Y'}, "line 12: "),
        ({999: '"open'}, "line 1,001: "),
        ({10: '"as run_graph on TV', 900: '5 inch"'}, "look like rows"),
        ({10: '"', 11: '"'}, "look like rows"),
    ],
)
def test_unbalanced_quotes_are_rejected_unless_quoting_is_disabled(separator, notes, message):
    rows = [f"{index},{index + 1},{notes.get(index, 'x')}\n" for index in range(1000)]
    path = write_file("e.csv", "".join(["source,target,note\n", *rows]).replace(",", separator))
    with pytest.raises(gssl.InputError, match=f"{message}.*quote=''"):
        gssl.read(path)
    graph = gssl.read(path, quote="")
    assert graph.edge_count == 1000
    assert {index: graph.edge_columns["note"][index] for index in notes} == notes


@pytest.mark.parametrize("note", ['Main St\nSalem, OR, "US"', "word " * 40_000 + "\nend"], ids=len)
def test_quoted_cell_may_span_lines(note):
    cell = note.replace('"', '""')
    graph = read_tables(nodes=f'id,topic,note\na,A,5" disk\nb,B,"{cell}"\n')
    assert get_values(graph, "note") == {"a": '5" disk', "b": note, "u": None}
    assert classify_graph(read_tables(f'a,u,1,"{cell}"\nu,b,3,x\n'))["u"] == EXPECTED_PROBABILITIES


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"edges": 'source,target,"note\na,u,x\nu,b,y\n'}, "line 1: the quote"),
        ({"edges": "cat,dog\ndog,bird\n\nhead,tail\nbird,fish\nfish,cow\n"}, "line 1 .* be data"),
        ({"edges": "cat dog\n\nfrom to\nbird fish\n"}, "line 1 .* be data"),
        ({"edges": "a,b\n\n" + EDGES}, "line 1 .* be data"),
        ({"nodes": "a,A\n\nname,B\nb,B\n"}, "line 1 .* be data"),
        ({"edges": "source,target\n1,2.0\n2,3.0\n"}, "number format"),
        ({"edges": "source;target\n1;2,0\n2;3,0\n"}, "number format"),
        ({"edges": "source,target\n1,1e+05\n100000,3\n"}, "number format"),
        ({"edges": "source,target\n1,2\n", "nodes": "id,topic\n1.0,A\n"}, "number format"),
        ({"nodes": "id,topic\na,1\nb,1.0\n"}, "exact_classes"),
        ({"edges": "source,target,weight\na,u,0.02\nu,b,\n"}, r"\('u', 'b'\).*default_weight"),
        ({"edges": "source,target,weight\na,u,500\nu,b,\n"}, r"\('u', 'b'\).*default_weight"),
        ({"edges": "source,target,weight\na,u,\nu,b,\n"}, "nor has any other"),
        ({"edges": "a u 1082040961\nu b 1082155839\n"}, "times or weights"),
        ({"edges": "a,u,2019\nu,b,2021\n"}, "times or weights"),
        ({"edges": "Q1\tP31\tQ5\n"}, r"\['source', 'type', 'target'\]"),
        ({"edges": "1\tlikes\t2\n2\tlikes\t3\n"}, r"\['source', 'type', 'target'\]"),
        ({"edges": "a,u,likes\nu,b,likes\n"}, r"\['source', 'target', 'type'\]"),
        ({"edges": "number,buyer,seller\n1,a,u\n"}, "source='NAME' target='NAME'"),
        ({"edges": EDGES + "Total,2,4\n"}, "appears to be a total"),
        ({"nodes": NODES + "Total (2 rows),2\nBy Ann,\n"}, "appears to be a total"),
        ({"nodes": "id,topic\na,A;B\nb,B;C\n"}, "label_separator=';'"),
        ({"nodes": NODES + "a,B\n"}, "multi_label=True"),
        ({"edges": ":START_ID,:END_ID,:ACTION\na,u,\nu,b,DELETE\n"}, "lists changes"),
        ({"nodes": ":ID,topic,:-LABEL\na,A,Old\n"}, "lists changes"),
        ({"edges": "~id,~from,~to\n1,a,u\n1,a,u\n"}, "one edge"),
        ({"nodes": ":ID,topic:boolean\na,True\nb,false\n"}, "reads as false"),
    ],
)
def test_ambiguous_table_is_rejected(files, message):
    with pytest.raises(gssl.InputError, match=message):
        classify_graph(read_tables(**files))


def test_missing_weights_require_a_default_or_an_unweighted_relation():
    edges = "source,target,weight,kind\na,u,,x\nu,b,3,y\n"
    assert classify_graph(read_tables(edges), default_weight=1)["u"] == EXPECTED_PROBABILITIES
    assert classify_graph(read_tables(edges), edge_type="kind")["u"] == EXPECTED_PROBABILITIES
    frame = pd.read_csv("e.csv")
    frame.to_parquet("e.parquet")
    for table in (frame, "e.parquet"):
        with pytest.raises(gssl.InputError, match="default_weight"):
            classify_graph(table, nodes="n.csv")
        assert classify_graph(table, nodes="n.csv", default_weight=1)["u"] == EXPECTED_PROBABILITIES


@pytest.mark.parametrize(
    ("nodes", "options", "classes"),
    [
        ("id,topic\na,A\nb,B\na,B\nu,\n", {"multi_label": True}, ["A", "B"]),
        ("id,topic\na,\"['A', 'B']\"\nb,['B']\n", {}, ["A", "B"]),
        ("id,topic\na,A;B\nb,B\n", {"label_separator": ""}, "A;B"),
        ('id,topic\na,"Salem, OR"\nb,"Bend, OR"\n', {}, "Salem, OR"),
        ('id,topic\na,"[0, 10]"\nb,"[10, 20]"\n', {}, "[0, 10]"),
        ("~id,topic:String[]\na,A\\;B;C\nb,B\n", {}, ["A;B", "C"]),
        (":ID,topic:boolean\na,no\nu,false\nb,true\n", {}, "false"),
        (":ID,topic:int\na,01\nu,1\nb,2\n", {}, "1"),
    ],
)
def test_label_cell_is_parsed_into_classes(nodes, options, classes):
    graph = read_tables(nodes=nodes, **options)
    assert get_values(graph, "topic")["a"] == classes
    assert classify_graph(graph).labels["a"] == (
        set(classes) if isinstance(classes, list) else classes
    )


def test_vectors_and_booleans_are_features():
    header = ':ID,topic,"e:vector{coordinateType:float,dimensions:2}",old\n'
    graph = read_tables(nodes=header + "a,A,1;2,TRUE\nb,B,3;4,false\n")
    run_graph = graph.for_run(gssl.Request(("topic", "e", "old"), label="topic"))
    assert (list(run_graph.columns["e"][1]), run_graph.columns["old"]) == (
        [3, 4],
        [True, False, None],
    )


@pytest.mark.parametrize(
    "log",
    [
        "_delta_log/00000000000000000000.json",
        "metadata/v1.metadata.json",
        ".hoodie/hoodie.properties",
        "snapshot/snapshot-1",
        "_spark_metadata/0",
    ],
)
def test_directory_with_a_transaction_log_is_rejected(log):
    names = [write_file("lake/t/data/part-0.csv", EDGES), write_file(f"lake/t/{log}", "{}")]
    with zipfile.ZipFile("t.zip", "w") as archive:
        for name in names:
            archive.write(name)
    for path in ("lake", "lake/t", "lake/t/data", "t.zip"):
        with pytest.raises(gssl.InputError, match="whose transaction log"):
            gssl.read(path)


BLOOM_EXPORT = {
    "node-export.csv": "~id,~labels,id,topic\n1,P;Q,x,A\n2,P,y,\n3,Q,z,B\n",
    "relationship-export.csv": (
        "~id,~start_node_id,~end_node_id,~relationship_type,weight\n7,1,2,R,1\n8,2,3,S,1\n"
    ),
    "graph-export.csv": (
        "~start_node_id,~start_node_labels,~start_node_property_topic,~relationship_type,"
        "~relationship_property_weight,~end_node_id,~end_node_labels,~end_node_property_topic\n"
        "1,P;Q,A,R,1,2,P,\n2,P,,S,1,3,Q,B\n"
    ),
}
APOC_EXPORT = (
    '"_id","_labels","id","topic","_start","_end","_type","weight"\n"1",":P:Q","x","A",,,,\n'
    '"2",":P","y","",,,,\n"3",":Q","z","B",,,,\n,,,,"1","2","R","1"\n,,,,"2","3","S","1"\n'
)
TYPED_APOC_EXPORT = APOC_EXPORT.replace('"_id","_labels"', '"_id:id","_labels:label"').replace(
    '"_start","_end","_type","weight"', '"_start:id","_end:id","_type:label","weight:long"'
)


@pytest.mark.parametrize(
    "files",
    [
        BLOOM_EXPORT,
        dict(list(BLOOM_EXPORT.items())[:2]),
        dict(list(BLOOM_EXPORT.items())[2:]),
        {"all.csv": APOC_EXPORT},
        {"all.csv": TYPED_APOC_EXPORT},
    ],
)
def test_read_bloom_and_apoc_exports(files):
    graph = gssl.read([write_file(name, text) for name, text in files.items()])
    assert [graph.edge(index) for index in range(graph.edge_count)] == [("1", "2"), ("2", "3")]
    assert classify_graph(graph, relation_weights={"S": 3})["2"] == EXPECTED_PROBABILITIES
    assert classify_graph(graph, "labels").labels["1"] == {"P", "Q"}


def test_read_neo4j_browser_export():
    edges = 'source,target,weight\n"""a""","""u""",1\n"""u""","""b""",3\n'
    nodes = 'id,topic\n"""a""","""A"""\n"""u""",null\n"""b""","""B"""\n'
    assert classify_graph(read_tables(edges, nodes))["u"] == EXPECTED_PROBABILITIES


@pytest.mark.parametrize("index", ["id", "paper"])
def test_range_index_in_parquet_metadata_is_the_id_column(index):
    write_file("e.csv", "source,target,weight\n5,6,1\n6,7,3\n7,9,1\n")
    nodes = pd.DataFrame({"name": ["7", "6", "5"], "topic": ["A", None, "B"]})
    nodes.index = pd.RangeIndex(5, 8, name=index)
    nodes.to_parquet("n.parquet")
    assert classify_graph("e.csv", nodes=nodes)["6"] == EXPECTED_PROBABILITIES
    result = classify_graph("e.csv", nodes="n.parquet")
    result.write("n.parquet", overwrite=True)
    written = pd.read_parquet("n.parquet")
    assert written.index.tolist() == [5, 6, 7, 9]
    assert written.loc[6, ["name", "gssl_p_B"]].tolist() == ["6", pytest.approx(0.75)]


@pytest.mark.parametrize("options", [{}, {"id": "name"}])
def test_node_table_is_joined_by_a_node_property(options):
    graph = igraph.Graph.TupleList([("a", "u", 1), ("u", "b", 3)], weights=True)
    graph.write_graphml("g.graphml")
    nodes = pd.DataFrame({"name": ["b", "u", "a"], "topic": ["B", None, "A"]})
    result = classify_graph(gssl.read("g.graphml", nodes, **options))
    assert (len(result), result["n1"]) == (3, EXPECTED_PROBABILITIES)
    result.write(nodes)
    assert nodes["gssl_p_B"].tolist() == pytest.approx([1, 0.75, 0])
    graph.vs["name"] = ["a", "a", "b"]
    graph.write_graphml("g.graphml")
    with pytest.raises(gssl.InputError, match="several nodes have the name 'a'"):
        gssl.read("g.graphml", nodes, **options)


def test_write_uses_the_same_id_column_as_read():
    edges = pd.DataFrame({"source": [0, 1], "target": [1, 2], "weight": [1, 3]})
    nodes = pd.DataFrame({"id": [2, 0, 1], "paper": [0, 1, 2], "topic": ["A", None, "B"]})
    classify_graph(gssl.read(edges, nodes, id="paper")).write(nodes)
    assert nodes["gssl_p_B"].tolist() == pytest.approx([0, 0.75, 1])


def test_integer_relations_keep_their_type():
    edges = pd.DataFrame({"source": ["a", "u"], "target": ["u", "b"], "kind": [0, 1]})
    edges.to_parquet("e.parquet")
    for table in (edges, "e.parquet"):
        result = classify_graph(
            table, {"a": "A", "b": "B"}, edge_type="kind", relation_weights={1: 3}
        )
        assert result["u"] == EXPECTED_PROBABILITIES


def test_overwrite_preserves_node_table_content():
    nodes = '\ufeffSurvey\r\n\r\nnote;Paper;topic\r\n"x;\r\ny";a;A\r\n# checked\r\n007;b;B\r\n'
    provenance = '"v2:36e9d246:label=topic"'
    for _ in range(2):
        result = classify_graph(read_tables(nodes=nodes, id="paper"))
        result.write("n.csv", top_k=0, overwrite=True)
        nodes = Path("n.csv").read_bytes().decode()
        assert nodes == (
            "\ufeffSurvey\r\n\r\nnote;Paper;topic;gssl_label;gssl_confidence;gssl_known;"
            f'gssl_provenance\r\n"x;\r\ny";a;A;"A";1.0;true;{provenance}\r\n# checked\r\n'
            f'007;b;B;"B";1.0;true;{provenance}\r\n;"u";;"B";{result["u"]["B"]};false;{provenance}\r\n'
        )


def test_overwrite_preserves_json_lines_fields():
    write_file("n.jsonl", '{"id": "a", "topic": "A"}\n{"id": "b", "topic": "B", "x": [1]}\n')
    classify_graph(write_file("e.csv", EDGES), nodes="n.jsonl").write("n.jsonl", overwrite=True)
    _, node_b, node_u = map(json.loads, Path("n.jsonl").read_text().splitlines())
    assert (node_b["topic"], node_b["x"], node_u["id"], node_u["gssl_label"]) == (
        "B",
        [1],
        "u",
        "B",
    )


@pytest.mark.parametrize(("name", "nodes"), [("e.csv", NODES), ("n.csv", "a,A\nb,B\n")])
def test_overwrite_rejects_edge_tables_and_headerless_node_tables(name, nodes):
    result = classify_graph(read_tables(nodes=nodes), {"a": "A", "b": "B"})
    with pytest.raises(gssl.InputError, match="Write to another file"):
        result.write(name, overwrite=True)
    assert (Path("e.csv").read_text(), Path("n.csv").read_text()) == (EDGES, nodes)


@pytest.mark.parametrize("sign", "\uff1d\uff0b\uff0d\uff20")
def test_full_width_formula_prefixes_are_escaped(sign):
    classify_graph(read_tables(EDGES + f"b,{sign}1,1\n")).write("out.csv")
    assert f'"\'{sign}1"' in Path("out.csv").read_text(encoding="utf-8")
    assert get_values(gssl.read("e.csv", "out.csv"), "gssl_label")[f"{sign}1"] == "B"


def test_format_override_does_not_require_symlinks(monkeypatch):
    monkeypatch.delattr("os.symlink")
    assert gssl.read(write_file("g.data", "<urn:a> <urn:p> <urn:b> ."), format="nt").edge_count == 1


@pytest.mark.parametrize("extension", ["csv", "tsv", "parquet", "jsonl"])
def test_read_result_table_from_first_release(extension):
    edges = write_file("e.csv", "source,target,weight\n@a,007,1\n007,b,3\n")
    graph = gssl.read(edges, RELEASED_DIRECTORY / f"result.{extension}")
    assert get_values(graph, "gssl_label") == {"@a": "+A", "007": "NA", "b": "NA", "alone": None}
    names = ("gssl_confidence", "gssl_p_A", "gssl_p_NA")
    run_graph = graph.for_run(gssl.Request(names))
    assert [run_graph.columns[name][1] for name in names] == pytest.approx([0.75, 0.25, 0.75])
    assert classify_graph(graph, "gssl_label").known == ["@a", "b"]
