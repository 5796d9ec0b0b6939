"""The command with `--class-relation` and `--targets`, and `gssl rank`."""

import json

import numpy as np
import pandas as pd
import pytest

import gssl_graph as gssl
from gssl_graph.cli import main

FILM_COUNT = 400
LABELED_COUNT = 150
GENRES = ["Drama", "Comedy"]
FILE_ARGUMENTS = ["edges.csv", "--nodes", "nodes.csv", "--edge-type", "type", "--names", "title"]
GENRE_ARGUMENTS = [*FILE_ARGUMENTS, "--targets", "kind=Film", "--class-relation", "IN_GENRE"]
RANK_ARGUMENTS = [*FILE_ARGUMENTS, "--targets", "kind=Film", "--label", "banned"]
SETTINGS = {"nodes": "nodes.csv", "edge_type": "type", "targets": {"kind": "Film"}}


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    """A film's genre is the parity of its index. 90% of its actors have the same parity."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    edges = [(f"f{index}", GENRES[index % 2].lower(), "IN_GENRE") for index in range(LABELED_COUNT)]
    for index in np.arange(FILM_COUNT).repeat(4):
        actor_pair = rng.integers(30)
        parity = (index + 1) % 2 if rng.random() < 0.1 else index % 2
        edges.append((f"p{2 * actor_pair + parity}", f"f{index}", "IN"))
    pd.DataFrame(edges, columns=["source", "target", "type"]).to_csv("edges.csv", index=False)
    nodes = [{"id": name.lower(), "kind": "Genre", "title": name} for name in GENRES]
    nodes += [
        {"id": f"f{index}", "kind": "Film", "title": f"Film {index}", "year": 1900 + index // 3}
        | ({"shelf": "xy"[index % 2]} if index < LABELED_COUNT else {})
        | ({"banned": True} if index < 40 and index % 2 else {})
        for index in range(FILM_COUNT)
    ]
    pd.DataFrame(nodes).to_csv("nodes.csv", index=False)


@pytest.fixture
def run_command(capsys):
    def run_and_capture(*arguments):
        assert main(arguments) == 0
        text = capsys.readouterr().out
        return json.loads(text) if "--json" in arguments else text

    return run_and_capture


def test_summary_counts_targets_and_lists_leaks(run_command):
    text = run_command("classify", *GENRE_ARGUMENTS, "--features", "shelf", "-o", "out.csv")
    assert "400 targets; 150 known, 250 predicted, 0 unreached" in text
    assert "Left out the property 'shelf'" in text
    assert "Wrote 400 nodes" in text
    assert (pd.read_csv("out.csv")["gssl_label"] == GENRES * (FILM_COUNT // 2)).mean() > 0.9
    assert (
        run_command("classify", *GENRE_ARGUMENTS, "--features", "shelf", "--keep-leaks", "--json")[
            "leaks"
        ]
        == []
    )


def test_repeated_targets_flags_are_combined(run_command):
    flags = "--targets", "year=1900", "--targets", "year=1901", "--json"
    rows = run_command("classify", *GENRE_ARGUMENTS, *flags)["rows"]
    assert [row["id"] for row in rows] == [f"f{index}" for index in range(6)]


def test_precision_flag_writes_only_accepted_nodes(run_command, capsys):
    accepted = gssl.classify("edges.csv", class_relation="IN_GENRE", **SETTINGS).accept(0.9)
    summary = run_command("classify", *GENRE_ARGUMENTS, "--precision", "0.9", "--json")
    assert [row["id"] for row in summary["rows"]] == list(accepted) != []
    assert summary["accepted"]["threshold"] == pytest.approx(accepted.threshold)
    assert main(["classify", *GENRE_ARGUMENTS, "--precision", "0.999"]) == 0
    output = capsys.readouterr()
    assert "Accepted nothing: 150 labels are too few" in output.err
    assert len(output.out.splitlines()) == 1
    assert main(["classify", *GENRE_ARGUMENTS, "--precision", "0.999", "-o", "out.csv"]) == 1
    assert "since 150 labels are too few" in capsys.readouterr().err


@pytest.mark.parametrize("split", ["time", "group"])
def test_evaluate_splits_by_time_or_group(run_command, split):
    expected = gssl.evaluate("edges.csv", class_relation="IN_GENRE", **SETTINGS, **{split: "year"})
    metrics = run_command("evaluate", *GENRE_ARGUMENTS, f"--{split}", "year", "--json")["auto"]
    assert metrics["accuracy"] == pytest.approx(expected.accuracy)


def test_suggest_includes_node_names(run_command):
    rows = run_command("suggest", *GENRE_ARGUMENTS, "-n", "3", "--json")
    assert [row["name"] for row in rows] == [f"Film {row['node'][1:]}" for row in rows] != []


def test_rank_writes_ordered_table_and_is_evaluated(run_command):
    text = run_command("rank", *RANK_ARGUMENTS, "-o", "out.csv")
    table = pd.read_csv("out.csv")
    assert "400 targets; 20 known positives, 380 ranked" in text
    assert f"{table['id'][0]} Film {table['id'][0][1:]}" in text
    assert table["gssl_rank"].tolist() == list(range(1, 381))
    assert np.mean([int(node[1:]) % 2 for node in table["id"][:50]]) > 0.9
    assert (
        run_command("evaluate", *RANK_ARGUMENTS, "--method", "rank", "--json")["rank"]["auroc"]
        > 0.6
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["classify", "edges.csv", "--class-relation", "IN"], "--class-relation needs --edge-type"),
        (["classify", *GENRE_ARGUMENTS, "--targets", "kind=film"], "Did you mean 'Film'"),
        (
            ["classify", *GENRE_ARGUMENTS, "--relabel", "f1=Drama"],
            "cannot go with --class-relation",
        ),
        (["evaluate", *RANK_ARGUMENTS, "--method", "rank", "pgp"], "Evaluate it separately"),
        (["evaluate", *RANK_ARGUMENTS, "--method", "rank", "--time", "year"], "--time"),
    ],
)
def test_invalid_flag_combinations_exit_with_error(capsys, arguments, message):
    assert main(arguments) == 1
    assert message in capsys.readouterr().err


def test_explain_supports_method_rank(run_command):
    top_node = run_command("rank", *RANK_ARGUMENTS, "--json")["top"][0]
    text = run_command("explain", *RANK_ARGUMENTS, "--method", "rank", "--node", top_node["node"])
    assert top_node["name"] in text
    assert (
        run_command(
            "explain", *RANK_ARGUMENTS, "--method", "rank", "--node", top_node["node"], "--json"
        )["node"]
        == top_node["node"]
    )
