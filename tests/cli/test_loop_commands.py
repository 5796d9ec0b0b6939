"""`gssl explain`, `suggest` and `suspects`, and `--relabel` and `--report`."""

import json
from itertools import combinations
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gssl_graph.cli import main

FILE_ARGUMENTS = ["edges.csv", "--nodes", "nodes.csv", "--label", "topic", "--method", "rendezvous"]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text("source,target,weight,kind\na,007,1,cites\n007,b,3,thanks\n")
    Path("nodes.csv").write_text("id,topic\na,A\n007,\nb,B\nx=y,\n")


@pytest.fixture
def run_command(capsys):
    def run_and_capture(command, *flags):
        assert main([command, *FILE_ARGUMENTS, *flags]) == 0
        text = capsys.readouterr().out
        return json.loads(text) if "--json" in flags else text

    return run_and_capture


def test_explain_prints_influences_and_paths(run_command):
    flags = "--node", "007", "--edge-type", "kind"
    assert "75.0%  B  007 -[thanks]-> b" in run_command("explain", *flags)
    first, second = run_command("explain", *flags, "--json")["influences"]
    assert [first["share"], second["share"]] == pytest.approx([0.75, 0.25])
    assert (second["path"], second["relations"]) == (["007", "a"], ["cites"])


def test_suggest_lists_unlabeled_nodes(run_command):
    rows = {row["node"]: row for row in run_command("suggest", "--json")}
    assert rows == {
        "007": {"node": "007", "predicted": "B", "confidence": pytest.approx(0.75)},
        "x=y": {"node": "x=y", "predicted": None, "confidence": None},
    }
    assert run_command("suggest", "-n", "1", "--relabel", "x=y=A").split()[3:] == [
        "007",
        "B",
        "0.75",
    ]


def test_suspects_lists_contradicted_labels(run_command):
    pairs = (
        f"{class_name}{i},{class_name}{j}\n"
        for class_name in "AB"
        for i, j in combinations(range(6), 2)
    )
    Path("edges.csv").write_text("source,target\n" + "".join(pairs))
    labels = (f"{class_name}{i},{class_name}\n" for class_name in "AB" for i in range(6))
    Path("nodes.csv").write_text("id,topic\n" + "".join(labels))
    assert "contradicts no known label" in run_command("suspects")
    assert run_command("suspects", "--relabel", "A0=B").split()[3:] == ["A0", "B", "A"]
    assert run_command("suspects", "--relabel", "A0=B", "--json") == [
        {"node": "A0", "given": "B", "suggested": "A"}
    ]


def test_relabel_is_equivalent_to_editing_node_table(run_command):
    relabeled_output = run_command(
        "classify", "--relabel", "a=", "--relabel", "x=y=<=5", "--relabel", "b=C"
    )
    Path("nodes.csv").write_text("id,topic\na,\n007,\nb,C\nx=y,<=5\n")
    assert relabeled_output == run_command("classify")


def test_relabel_matches_numeric_class(run_command):
    pq.write_table(pa.table({"id": ["a", "b"], "rank": [1, 2]}), "nodes.parquet")
    flags = "--nodes nodes.parquet --label rank --relabel 007=1 --node 007 --json"
    explanation = run_command("explain", *flags.split())
    assert explanation["probabilities"] == {"1": 1, "2": 0}
    assert explanation["influences"][0]["label"] == 1


def test_relabel_splits_classes_by_label_separator(run_command):
    flags = "--label-separator", ";", "--relabel", "a=A;C", "--node", "007", "--json"
    assert run_command("explain", *flags)["influences"][1]["label"] == ["A", "C"]


def test_report_flag_writes_html_without_changing_table(run_command):
    assert run_command("classify", "--report", "run.html") == run_command("classify")
    assert "Labelling report" in Path("run.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["explain", "--node", "7"], "no node '7'"),
        (["classify", "--relabel", "7=A"], "no node '7'"),
        (["classify", "--relabel", "a"], "must be ID=CLASS"),
        (["classify", "--report", "nodes.csv"], "is an input"),
        (["classify", "--report", "link.html"], "is an input"),
        (["classify", "--report", "run.pdf"], "use .html"),
        (["classify", "--report", "absent/run.html"], "no directory"),
    ],
)
def test_invalid_arguments_print_error_and_no_output(command, message, capsys):
    Path("link.html").symlink_to("nodes.csv")
    assert main([*command, *FILE_ARGUMENTS]) == 1
    captured = capsys.readouterr()
    assert message in captured.err
    assert not captured.out
