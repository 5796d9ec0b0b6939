"""An existing output file is replaced only if it holds a result for the same target."""

import shutil
from pathlib import Path

import networkx as nx
import pytest

import gssl_graph as gssl
from gssl_graph.cli import main

RELEASED_DIRECTORY = Path(__file__).parent / "released"
TABLES = ["out.csv", "out.tsv", "out.csv.gz", "out.parquet", "out.jsonl", "out"]
COMMAND = ["classify", "edges.csv", "--nodes", "nodes.csv", "--method", "rendezvous", "-q"]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text("source,target\n1,2\n2,3\n3,4\n5,6\n")
    Path("nodes.csv").write_text("id,Culture,race\n1,A,B\n4,B,A\n")


def classify_files(labels):
    return gssl.classify("edges.csv", labels, nodes="nodes.csv", method="rendezvous")


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_write_rejected(result, path, message, **keywords):
    before = read_files()
    with pytest.raises(gssl.InputError, match=message):
        result.write(path, **keywords)
    assert read_files() == before


@pytest.mark.parametrize("name", TABLES)
def test_table_is_replaced_only_for_the_same_target(name):
    classify_files("culture").write(name, top_k=1)
    classify_files("Culture").write(name, "other")
    assert_write_rejected(
        classify_files("race"), name, f"{name}: .*'Culture'.*'race'.*overwrite=True"
    )
    assert_write_rejected(classify_files("Culture"), name, "nothing to write", precision=0.9)
    classify_files("race").write(name, overwrite=True)
    assert gssl.read("edges.csv", name).column("gssl_label")[0] == "B"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("out.csv", b"id,age\n1,30\n"),
        ("out.csv", b"\xff\xfe notes"),
        ("out.csv", b"id,topic_label,topic_confidence\n1,A,0.9\n2,B,0.7\n"),
        ("out.csv", b"id,credit_score,credit_rank\n1,800,1\n2,700,2\n"),
        ("out.csv", b"id,gssl_label,gssl_confidence,gssl_known,review\n1,A,1,true,ok\n"),
        ("out.csv", b"id,gssl_label,gssl_confidence,gssl_known,gssl_note\n1,A,1,true,ok\n"),
        ("out.csv", b"id,gssl_label,gssl_confidence,gssl_label\n1,A,1,B\n"),
        ("out.csv.gz", b"not gzip"),
        ("out.parquet", b"not Parquet"),
        ("out.jsonl", b'{"event": 1}\n'),
    ],
)
def test_user_file_is_not_replaced(name, content):
    Path(name).write_bytes(content)
    assert_write_rejected(classify_files("race"), name, f"{name}: .*earlier write.*overwrite=True")


@pytest.mark.parametrize("name", TABLES[:-1])
def test_empty_file_and_mixed_ids_need_no_overwrite(name):
    Path(name).touch()
    graph = nx.path_graph([2, "2", "=x", 2.5, 'a"\nb'])
    for _ in range(2):
        gssl.classify(graph, {2: 1, 2.5: "=y"}, method="rendezvous").write(name)
    assert Path(name).stat().st_size


def test_released_table_without_rows_needs_no_overwrite():
    Path("out.csv").write_text("id,gssl_label,gssl_confidence,gssl_p_A,gssl_known\n")
    classify_files("race").write("out.csv")
    assert "label=race" in Path("out.csv").read_text()


def test_overwrite_never_replaces_the_label_under_another_spelling():
    Path("nodes.csv").write_text("id,topic_label\n1,A\n4,B\n")
    message = "'topic_label', which this run read"
    assert_write_rejected(
        classify_files("Topic Label"), "nodes.csv", message, prefix="topic", overwrite=True
    )


@pytest.mark.parametrize("suffix", ["graphml", "gexf", "gml", "paj", "json", "ttl"])
def test_graph_file_keeps_provenance(suffix):
    source, first, second = (f"{name}.{suffix}" for name in ("source", "first", "second"))
    shutil.copy(RELEASED_DIRECTORY / f"graph.{suffix}", source)
    topic = gssl.classify(source, "topic", method="rendezvous")
    other_labels = {"1": "X", "8": "Y"}
    other = gssl.classify(source, other_labels, method="rendezvous")
    topic.write(first, "new")
    topic.write(first, "new", top_k=1)
    assert_write_rejected(other, first, f"{first}: .*'topic'.*'X', 'Y'", prefix="new")
    assert_write_rejected(other, first, f"{first}: .*'topic'.*'X', 'Y'", prefix="newer")

    from_first = gssl.classify(first, other_labels, method="rendezvous")
    assert_write_rejected(from_first, second, f"{first}: .*'topic'.*'X', 'Y'", prefix="new")
    gssl.classify(first, "topic", method="rendezvous").write(second, "new")
    assert gssl.read(second).column("new_provenance")[0].endswith(":label=topic")

    shutil.copy(source, second)
    assert_write_rejected(topic, second, "not the output of an earlier write", prefix="new")


def test_user_properties_in_graph_files_are_protected():
    graph = nx.path_graph("abc")
    nx.set_node_attributes(graph, {"a": "A", "c": "B"}, "topic")
    graph.nodes["b"]["topic_p_value"] = 0.01
    nx.write_graphml(graph, "graph.graphml")
    result = gssl.classify("graph.graphml", "topic", method="rendezvous")
    assert_write_rejected(result, "out.graphml", "'topic_p_value'.*'b'", prefix="topic")

    result.write("out.graphml")
    edited = nx.read_graphml("out.graphml")
    edited.nodes["b"]["review"] = "wrong"
    nx.write_graphml(edited, "out.graphml")
    assert_write_rejected(result, "out.graphml", "'review'.*would be lost")


def test_command_requires_overwrite_for_another_target(capsys):
    assert main([*COMMAND, "--label", "race", "--save", "race.gssl"]) == 0
    assert "provenance" not in capsys.readouterr().out
    assert main([*COMMAND, "--label", "culture", "--relabel", "2=B", "-o", "out.csv"]) == 0
    before = read_files()
    assert main(["classify", "race.gssl", "-o", "out.csv", "--report", "out.html"]) == 1
    error = capsys.readouterr().err
    assert all(word in error for word in ("'culture'", "'race'", "--overwrite"))
    assert main([*COMMAND, "--label", "culture", "-o", "out.csv", "--precision", "0.9"]) == 1
    assert "--precision 0.9 accepts no prediction" in capsys.readouterr().err
    assert read_files() == before
    assert main(["classify", "race.gssl", "-o", "out.csv", "--overwrite"]) == 0
    assert "label=race" in Path("out.csv").read_text()
