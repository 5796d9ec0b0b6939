"""`gssl sample-audit-nodes`, `gssl update`, `--per-class`, `--time` and `--group`."""

import csv
import json
import shlex
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

import gssl_graph as gssl
from gssl_graph.cli import main

GRAPH_ARGUMENTS = "edges.csv --nodes nodes.csv --label topic --method pgp"


def get_true_class(node):
    return "AB"[int(node) >= 200]


def write_answers(nodes, path="answers.csv"):
    rows = "".join(f"{node},{get_true_class(node)}\n" for node in nodes)
    Path(path).write_text(f"id,label\n{rows}")


@pytest.fixture(autouse=True)
def run_command(tmp_path, monkeypatch, capsys):
    """Write two communities of 200 nodes, of which every fourth is labeled, and save a run."""
    monkeypatch.chdir(tmp_path)
    graph = nx.random_partition_graph([200, 200], 0.08, 0.002, seed=0)
    Path("edges.csv").write_text("source,target\n" + "".join(f"{a},{b}\n" for a, b in graph.edges))
    rows = (
        f"{node},{'' if node % 4 else get_true_class(node)},=paper {node},{node % 200},"
        f"{get_true_class(node)},{'yes' if node % 8 == 0 else ''}\n"
        for node in graph
    )
    Path("nodes.csv").write_text("id,topic,title,day,shop,checked\n" + "".join(rows))

    def run_and_capture(command_line, exit_code=0):
        assert main(shlex.split(command_line)) == exit_code
        captured = capsys.readouterr()
        if exit_code:
            return captured.err
        return json.loads(captured.out) if "--json" in command_line else captured.out

    run_and_capture(f"classify {GRAPH_ARGUMENTS} --names title --save run.gssl -q")
    return run_and_capture


def test_sample_has_no_predictions_and_matches_python(run_command):
    nodes = gssl.sample_audit_nodes(gssl.load("run.gssl"), 5, seed=3)
    table = run_command("sample-audit-nodes run.gssl -n 5 --seed 3")
    assert list(csv.reader(table.splitlines())) == [
        ["id", "name", "label"],
        *([node, f"'=paper {node}", ""] for node in nodes),
    ]
    rows = run_command(f"sample-audit-nodes {GRAPH_ARGUMENTS} -n 5 --seed 3 --json")
    assert rows == [{"node": node} for node in nodes]


def test_completed_sample_becomes_audit_of_saved_run(run_command):
    header, *lines = run_command("sample-audit-nodes run.gssl").splitlines()
    nodes = [line.partition(",")[0] for line in lines[:80]]
    lines[:80] = [line + get_true_class(node) for line, node in zip(lines, nodes, strict=False)]
    Path("audit.csv").write_text("\n".join([header, *lines]))
    summary = run_command("update run.gssl audit.csv --audit")
    assert "180 known (80 in the audit), 220 predicted" in summary
    result = gssl.load("run.gssl")
    assert set(result.audit_nodes) == set(nodes)
    metrics = run_command("evaluate run.gssl --json")["pgp"]
    assert (metrics["basis"], metrics["count"]) == ("audit", 80)
    summary = run_command("classify run.gssl --precision 0.9 -o out.csv")
    assert "This rests on 80 audit labels." in summary
    assert set(pd.read_csv("out.csv", dtype=str)["id"]) == set(result.accept(0.9))
    needed_count = result.accept(0.99).audit_labels_needed
    error = run_command("classify run.gssl --precision 0.99 -o other.csv", 1)
    assert f"{needed_count} more" in error


def test_no_audit_clears_given_marks_or_all(run_command):
    write_answers([1, 2, 201, 202])
    assert run_command("update run.gssl answers.csv --audit --json")["audit"] == 4
    assert run_command("update run.gssl --relabel 1=B --json")["audit"] == 4
    assert run_command("update run.gssl --relabel 2=A --no-audit --json")["audit"] == 3
    summary = run_command("update run.gssl --no-audit --save other.gssl --json")
    assert (summary["audit"], summary["known"]) == (0, 104)
    assert gssl.load("other.gssl").labels["1"] == "B"
    assert len(gssl.load("run.gssl").audit_nodes) == 3


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        ("id,label\n1,A\n2,\n3,A\n", "--audit", "node '2' has none"),
        ("id,label\n1,\n", "", "has no class in its column 'label'"),
        ("id,topic\n1,A\n", "", "has no column 'label'"),
        ("id,label\n1,A\n1,B\n", "", "has the answers 'A' and 'B'"),
        ("id,label\n400,A\n", "", "no node '400'"),
        ("id,label\n1,a\n", "", "--exact-classes"),
        ("id,label\n1,A;B\n", "--label-separator ';'", "requires a multi-label run"),
        ("id,label\n1,A\n", "--save run.csv", "ends in .gssl"),
    ],
)
def test_invalid_answers_leave_run_unchanged(run_command, table, flags, message):
    Path("answers.csv").write_text(table)
    original_content = Path("run.gssl").read_bytes()
    assert message in run_command(f"update run.gssl answers.csv {flags}", 1)
    assert Path("run.gssl").read_bytes() == original_content


def test_answers_match_escaped_ids_and_numeric_classes(run_command):
    graph = nx.path_graph(["a", "=b", "'=b", 7, "c,d", "e"])
    gssl.classify(graph, {"a": 1, "e": 2}, method="pgp").save("run.gssl")
    header, *lines = run_command("sample-audit-nodes run.gssl").splitlines()
    assert "'=b," in lines
    Path("answers.csv").write_text("\n".join([header, *(f"{line}2" for line in lines)]))
    run_command("update run.gssl answers.csv")
    result = gssl.load("run.gssl")
    assert len(result.known) == 6
    assert result.classes == (1, 2)


def test_multi_label_answers_are_lists_separated_text_or_repeated_rows(run_command):
    gssl.classify(nx.path_graph(5), {0: ["A", "B"], 4: ["C"]}, method="pgp").save("run.gssl")
    pd.DataFrame({"id": [1], "tags": [["A", "C"]]}).to_parquet("answers.parquet")
    run_command("update run.gssl answers.parquet --label tags")
    Path("answers.csv").write_text("id,label\n2,B|C\n3,A\n3,B\n")
    run_command("update run.gssl answers.csv --label-separator '|'")
    labels = gssl.load("run.gssl").labels
    assert [labels[1], labels[2], labels[3]] == [{"A", "C"}, {"B", "C"}, {"A", "B"}]


def test_audit_property_is_read_from_node_table(run_command):
    summary = run_command(f"classify {GRAPH_ARGUMENTS} --audit-property checked -o out.csv --json")
    assert (summary["known"], summary["audit"], summary["predicted"]) == (100, 50, 300)
    assert [entry["known"] for entry in summary["classes"]] == [50, 50]


def test_per_class_applies_to_table_and_summary(run_command):
    assert "requires --precision" in run_command("classify run.gssl --per-class", 1)
    write_answers([*range(1, 200, 4), 201, 202, 203])
    run_command("update run.gssl answers.csv --audit")
    command_line = "classify run.gssl --precision 0.9 --per-class -o out.csv"
    accepted = run_command(f"{command_line} --json")["accepted"]
    expected = gssl.load("run.gssl").accept(0.9, per_class=True)
    assert accepted == {"nodes": len(expected)} | expected.to_dict()
    assert set(pd.read_csv("out.csv")["gssl_label"]) == {"A"}
    rows = [line.split() for line in run_command(command_line).splitlines()]
    assert ["B", "0", "left", "out"] in [row[:4] for row in rows]


def test_summary_gives_audit_size_if_nothing_is_accepted(run_command, capsys):
    assert main(["classify", "run.gssl", "--precision", "0.999"]) == 0
    needed_count = gssl.load("run.gssl").accept(0.999).audit_labels_needed
    assert f"An audit would take about {needed_count:,} labels." in capsys.readouterr().err


def test_time_and_group_determine_acceptance_and_saved_run(run_command):
    flags = "--precision 0.7 -o out.csv --json"
    summary = run_command(f"classify {GRAPH_ARGUMENTS} --time day --save time.gssl {flags}")
    assert summary["accepted"]["basis"] == "time"
    assert run_command("evaluate time.gssl --json")["pgp"]["basis"] == "time"
    # Each shop has one class, so the labels of one shop predict none of the other.
    error = run_command(f"classify {GRAPH_ARGUMENTS} --group shop {flags}", 1)
    assert "accepts no prediction" in error
    with pytest.raises(SystemExit):
        run_command("rank edges.csv --nodes nodes.csv --label checked --time day")
