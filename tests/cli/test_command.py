"""The `gssl` command, with files as input and output."""

import csv
import io
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gssl_graph as gssl
from gssl_graph.cli import main

CLASSIFY = ["classify", "edges.csv", "--nodes", "nodes.csv", "--label", "topic"]
RENDEZVOUS = [*CLASSIFY, "--method", "rendezvous"]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text("source,target,weight,km\na,007,1,4\n007,b,3,1\n")
    Path("nodes.csv").write_text("id,topic\na,A\n007,\nb,B\nalone,\n")


def parse_rows(text):
    return {row["id"]: row for row in csv.DictReader(io.StringIO(text))}


def test_classify_writes_csv_columns(capsys):
    assert main([*RENDEZVOUS, "-o", "out.csv"]) == 0
    text = Path("out.csv").read_text()
    header = "id,gssl_label,gssl_confidence,gssl_p_A,gssl_p_B,gssl_known,gssl_provenance\n"
    assert text.startswith(header)
    _, label, *probabilities, is_known, provenance = parse_rows(text)["007"].values()
    assert provenance == "v2:4766b1c2:label=topic"
    assert (label, list(map(float, probabilities))) == ("B", pytest.approx([0.75, 0.25, 0.75]))
    assert (is_known, parse_rows(text)["a"]["gssl_known"]) == ("false", "true")
    assert list(parse_rows(text)["alone"].values()) == ["alone", "", "", "", "", "", ""]
    assert "2 known, 1 predicted, 1 unreached" in capsys.readouterr().out


def test_classify_prints_json_summary_and_writes_jsonl(capsys):
    assert main([*RENDEZVOUS, "--json", "-o", "out.jsonl"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["known"], summary["predicted"], summary["unreached"]) == (2, 1, 1)
    assert summary["classes"][0] == pytest.approx(
        {"class": "B", "known": 1, "predicted": 1, "mean_confidence": 0.75}
    )
    lines = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    assert (lines[1]["id"], lines[1]["gssl_p_A"]) == ("007", pytest.approx(0.25))
    assert [str(line["gssl_known"]) for line in lines[:2]] == ["True", "False"]
    assert lines[3] == {"id": "alone"}
    assert {line.pop("gssl_provenance") for line in lines[:3]} == {"v2:4766b1c2:label=topic"}
    main([*RENDEZVOUS, "--json"])
    assert json.loads(capsys.readouterr().out)["rows"] == lines


def test_output_replaces_input_file_only_with_overwrite(capsys):
    assert main([*RENDEZVOUS, "-q", "-o", "nodes.csv"]) == 1
    assert "or pass --overwrite" in capsys.readouterr().err
    assert main([*RENDEZVOUS, "-q", "-o", "nodes.csv", "--overwrite"]) == 0
    table = parse_rows(Path("nodes.csv").read_text())
    assert (table["007"]["gssl_label"], table["007"]["topic"], table["a"]["topic"]) == (
        "B",
        "",
        "A",
    )
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    "edges", ["p,q\na,007\n007,b\n", "a\tlikes\t007\n007\tlikes\tb\n", "a 007\n#x b\n007 b\n"]
)
def test_flags_suggested_by_error_resolve_ambiguous_edge_list(capsys, edges):
    Path("edges.csv").write_text(edges)
    assert main(RENDEZVOUS) == 1
    error_message = capsys.readouterr().err
    flags = re.search(r"--source p --target q|--edge-columns [\w,]+|--comment '#'", error_message)[
        0
    ]
    assert main([*RENDEZVOUS, *shlex.split(flags)]) == 0
    assert float(parse_rows(capsys.readouterr().out)["007"]["gssl_p_A"]) == pytest.approx(0.5)


def test_relation_weight_flag_scales_edges(capsys):
    Path("edges.csv").write_text("source,target,kind\na,007,x=y\n007,b,z\n")
    assert main([*RENDEZVOUS, "--edge-type", "kind", "--relation-weight", "x=y=4"]) == 0
    assert float(parse_rows(capsys.readouterr().out)["007"]["gssl_p_A"]) == pytest.approx(0.8)


def test_parquet_output_applies_prefix_and_top_k():
    assert main([*RENDEZVOUS, "--prefix", "x", "--top-k", "1", "-o", "out.parquet"]) == 0
    assert pq.read_table("out.parquet").to_pylist()[1] == pytest.approx(
        {"id": "007", "x_label": "B", "x_confidence": 0.75, "x_known": False}
        | {"x_label_1": "B", "x_confidence_1": 0.75, "x_provenance": "v2:4766b1c2:label=topic"}
    )


@pytest.mark.parametrize(
    ("flags", "expected_probability"),
    [([], 0.25), (["--no-weight"], 0.5), (["--weight", "km"], 0.8), (["--direction", "in"], 1)],
)
def test_stdout_contains_only_result_table(capsys, flags, expected_probability):
    assert main([*RENDEZVOUS, *flags]) == 0
    table = parse_rows(capsys.readouterr().out)
    assert list(table) == ["a", "007", "b", "alone"]
    assert float(table["007"]["gssl_p_A"]) == pytest.approx(expected_probability)


def test_pgp_flags_configure_method(capsys):
    Path("edges.csv").write_text("source,target\na,007\n007,c\nc,b\nb,d\n")
    Path("nodes.csv").write_text("id,topic\na,A\nb,B\nd,B\n")
    main([*CLASSIFY, "--alpha", "0.5", "--prior", "uniform"])
    graph = gssl.read("edges.csv", "nodes.csv")
    expected = gssl.classify(graph, "topic", method=gssl.PGP(0.5, "uniform"))["007"]["A"]
    assert float(parse_rows(capsys.readouterr().out)["007"]["gssl_p_A"]) == pytest.approx(expected)


def test_csv_output_escapes_spreadsheet_formulas(capsys):
    Path("edges.csv").write_text("source,target\n=1+1,@ann\n-5,'=1+1\n")
    Path("nodes.csv").write_text("id,topic\n=1+1,+A1\n")
    main(RENDEZVOUS)
    table = parse_rows(capsys.readouterr().out)
    assert set(table) == {"'=1+1", "'@ann", "-5", "''=1+1"}
    assert table["'@ann"]["gssl_label"] == "'+A1"


def test_ignored_input_produces_warnings(capsys):
    Path("edges.csv").write_text("source,target,km\na,007,4\n")
    main(CLASSIFY)
    stderr = capsys.readouterr().err
    assert "Pass --weight km to use them, or --no-weight." in stderr
    assert "on no edge: 1, such as 'b'" in stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--label", "topik"], "Did you mean 'topic'?"),
        (["--nodes", "absent.csv"], "absent.csv: No such file"),
        (
            ["--nodes", "r.csv", "--label", "kind"],
            "--missing NA if it is a missing value, or --missing ''",
        ),
        (["--weight", "km"], "Pass --no-weight to"),
        (["--relation-weight", "road=2"], "--relation-weight needs --edge-type"),
        (["--tol", "2"], "--tol is 2.0"),
        (["--alpha", "2"], "--alpha is 2.0"),
        (["--alpha", "0.2", "--method", "rendezvous"], "--alpha is not a setting of rendezvous"),
        (["--seed", "1", "--method", "pgp"], "--seed is not a setting of pgp"),
        (["--no-learn-relations", "--method", "pgp"], "--no-learn-relations is not a setting"),
        (["--features", "topic"], "cannot be a feature too"),
        (["--quote", "x"], "--quote is 'x'"),
        (["--prefix", "a b"], "--prefix 'a b'"),
        (["-o", "nodes.csv"], "is an input"),
        (["-o", "link.csv"], "is an input"),
        (["-o", "absent/out.csv"], "no directory absent"),
        (["-o", "out.docx"], ".parquet"),
        (["-o", "out.graphml"], "cannot be written as .graphml"),
        (["--source", "sorce", "--target", "target"], "no column 'sorce'. Did you mean 'source'?"),
        (["--source", "source"], "give both --source and --target"),
        (["--encoding", "klingon"], "--encoding is 'klingon'"),
    ],
)
def test_invalid_flags_print_one_error_line_and_modify_no_file(capsys, flags, message):
    Path("edges.csv").write_text("source,target,km\na,007,-4\n")
    Path("r.csv").write_text("id,kind\na,A\n007,NA\n")
    Path("out.csv").write_text("previous output")
    os.link("edges.csv", "link.csv")
    original_contents = {path: path.read_bytes() for path in Path().iterdir()}
    assert main([*CLASSIFY, "-o", "out.csv", *flags]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == original_contents


def test_failed_write_preserves_existing_output():
    resource = pytest.importorskip("resource")
    Path("out.csv").write_text("previous output")
    process = subprocess.run(
        [sys.executable, "-B", "-m", "gssl_graph", *CLASSIFY, "-o", "out.csv", "--overwrite"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60, 60)),
        capture_output=True,
        text=True,
    )
    assert (process.returncode, "cannot write out.csv" in process.stderr) == (1, True)
    assert Path("out.csv").read_text() == "previous output"
    assert sorted(os.listdir()) == ["edges.csv", "nodes.csv", "out.csv"]


@pytest.mark.parametrize("failing_function", ["gssl_graph.report", "gssl_files.write_file"])
def test_table_and_report_are_written_atomically(monkeypatch, failing_function):
    def raise_error(*arguments):
        raise gssl.InputError("the disk is full.")

    command = [*RENDEZVOUS, "-o", "out.csv", "--report", "out.html"]
    with monkeypatch.context() as patch:
        patch.setattr(failing_function, raise_error)
        assert main(command) == 1
    assert sorted(os.listdir()) == ["edges.csv", "nodes.csv"]
    assert main(command) == 0
    assert sorted(os.listdir()) == ["edges.csv", "nodes.csv", "out.csv", "out.html"]


def test_settings_are_validated_before_reading_files(capsys):
    assert main(["classify", "absent.csv", "--label", "topic", "--tol", "2"]) == 1
    assert "--tol is 2.0" in capsys.readouterr().err


def test_help_lists_commands_in_order_without_importing_graph_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "gssl_graph", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    command_names = [
        line.split()[0]
        for line in process.stdout.splitlines()
        if line[:4].isspace() and line[4] != " "
    ]
    assert command_names[-11:] == [
        "classify",
        "rank",
        "evaluate",
        "explain",
        "suggest",
        "sample-audit-nodes",
        "suspects",
        "update",
        "report",
        "demo",
        "neo4j",
    ]
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert not imported_modules & {"networkx", "neo4j", "pyarrow", "tqdm"}


def test_relation_weight_flag_matches_numeric_relations(capsys):
    edges = {"source": ["a", "007"], "target": ["007", "b"], "kind": [1, 2]}
    pq.write_table(pa.table(edges), "e.parquet")
    flags = ["--edge-type", "kind", "--relation-weight", "1=4"]
    assert main(["classify", "e.parquet", *RENDEZVOUS[2:], *flags]) == 0
    assert float(parse_rows(capsys.readouterr().out)["007"]["gssl_p_A"]) == pytest.approx(0.8)


def test_relabel_ignores_predictions_in_label_column(capsys):
    main([*RENDEZVOUS, "-q", "-o", "out.csv"])
    result_flags = ["--nodes", "out.csv", "--label", "gssl_label", "--method", "rendezvous"]
    main(["classify", "edges.csv", *result_flags, "--relabel", "b=C"])
    assert float(parse_rows(capsys.readouterr().out)["007"]["gssl_p_C"]) == pytest.approx(0.75)


def test_broken_pipe_exits_with_141_and_no_message():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "gssl_graph", *CLASSIFY]
    process = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.returncode, process.stderr) == (141, b"")


def test_entry_point_registers_third_party_command(tmp_path, monkeypatch):
    Path("extra_command.py").write_text(
        "def register(commands): commands.add_parser('extra').set_defaults(run=lambda args: 7)"
    )
    metadata = Path("extra-1.dist-info")
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: extra\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[gssl_graph.commands]\nextra = extra_command:register\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert main(["extra"]) == 7


def test_demo_prints_accuracy(capsys):
    assert main(["demo"]) == 0
    assert "31 of the 32 predictions match" in capsys.readouterr().out
