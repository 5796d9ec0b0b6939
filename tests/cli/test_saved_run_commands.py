"""`--save`, and a saved run in place of a graph."""

import json
import shlex
from pathlib import Path

import igraph
import networkx as nx
import pytest

import gssl_graph as gssl
from gssl_graph.cli import main

GRAPH_ARGUMENTS = "edges.csv --nodes nodes.csv --label topic"


@pytest.fixture(autouse=True)
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    club = nx.karate_club_graph()
    Path("edges.csv").write_text("source,target\n" + "".join(f"{a},{b}\n" for a, b in club.edges))
    Path("nodes.csv").write_text("id,topic\n0,A\n1,A\n3,A\n30,B\n32,B\n33,B\n")

    def run_and_capture(command_line, exit_code=0):
        assert main(shlex.split(command_line)) == exit_code
        captured = capsys.readouterr()
        return captured.err if exit_code else captured.out

    run_and_capture(f"classify {GRAPH_ARGUMENTS} --save run.gssl -q")
    return run_and_capture


def read_all_files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    "command_line",
    ["explain {} --node 8", "suggest {} -n 3 --json", "suspects {}", "classify {} --top-k 1 -q"],
)
def test_saved_run_gives_same_output_as_graph(run_command, command_line, monkeypatch):
    expected = run_command(command_line.format(GRAPH_ARGUMENTS))
    Path("edges.csv").unlink()
    monkeypatch.setattr(gssl, "classify", None)
    original_contents = read_all_files()
    assert run_command(command_line.format("run.gssl")) == expected
    assert read_all_files() == original_contents


def test_saved_run_writes_table_and_report(run_command):
    clubs = nx.get_node_attributes(nx.karate_club_graph(), "club")
    rows = (f"{node},{club}\n" for node, club in clubs.items() if node % 3)
    Path("nodes.csv").write_text("id,topic\n" + "".join(rows))
    run_command(f"classify {GRAPH_ARGUMENTS} --precision 0.6 -o fresh.csv --save run.gssl")
    run_command("classify run.gssl --precision 0.6 -o saved.csv --report first.html")
    assert Path("saved.csv").read_text() == Path("fresh.csv").read_text()
    run_command("report run.gssl -o second.html")
    assert all("</html>" in Path(f"{stem}.html").read_text("utf-8") for stem in ("first", "second"))


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        *(
            (f"classify run.gssl {flag}", f"error: {flag.split()[0]} cannot go with a saved run")
            for flag in (
                *("--label topic", "--method pgp", "--seed 0", "--all-features", "--features x"),
                *("--no-weight", "--knn-only", "--targets a=b", "--nodes nodes.csv"),
                *("--no-learn-relations", "--relation-weight a=1", "--knn-k 3", "--knn x"),
                *("--sheet a", "--typed-ids", "--no-typed-ids", "--multi-label"),
            )
        ),
        ("suggest run.gssl --label-separator ';'", "--label-separator"),
        ("evaluate run.gssl --folds 3", "--folds cannot go with a saved run"),
        ("rank run.gssl", "is a saved run"),
        ("classify run.gssl edges.csv", "is a saved run"),
        ("suspects absent.gssl", "there is no file"),
        ("report edges.csv -o page.html", "is no saved run"),
        ("report run.gssl -o page.csv", "use .html"),
        ("classify run.gssl -o edges.csv --relabel 8=A", "was an input"),
        ("classify run.gssl -o nodes.csv", "was an input"),
        ("explain run.gssl --node 99 --relabel 8=A", "'99'"),
        ("suggest run.gssl --relabel 8=A --relabel 99=A", "'99'"),
        (f"classify {GRAPH_ARGUMENTS} --save run.csv -o out.csv", "ends in .gssl"),
        (f"classify {GRAPH_ARGUMENTS} --save absent/run.gssl -o out.csv", "there is no directory"),
        (f"classify {GRAPH_ARGUMENTS} --save new.gssl --scheduler x", "--save needs the edges"),
    ],
)
def test_invalid_command_modifies_no_file(run_command, command_line, message):
    original_contents = read_all_files()
    assert message in run_command(command_line, 1)
    assert read_all_files() == original_contents


@pytest.mark.parametrize(
    "failing_function", ["gssl_files.commands.write", "gssl_graph.Result.save"]
)
@pytest.mark.parametrize("source", [f"{GRAPH_ARGUMENTS} --save run.gssl", "run.gssl --relabel 8=A"])
def test_outputs_are_written_atomically(run_command, monkeypatch, failing_function, source):
    def raise_error(*_):
        raise OSError("the disk is full")

    monkeypatch.setattr(failing_function, raise_error)
    original_contents = read_all_files()
    assert "disk is full" in run_command(f"classify {source} -o out.csv --report out.html", 1)
    assert read_all_files() == original_contents


def test_relabel_is_stored_in_saved_run(run_command):
    expected = gssl.update(gssl.update(gssl.load("run.gssl"), {"8": "A"}), {"3": None})
    run_command("suggest run.gssl --relabel 8=A")
    run_command("suspects run.gssl --relabel 3=")
    run_command("classify run.gssl --relabel 9=C --save other.gssl")
    assert gssl.load("run.gssl") == expected
    assert gssl.load("other.gssl").labels["9"] == "C"


def test_relabel_detects_concurrent_modification(run_command, monkeypatch):
    def update_file_and_suggest(*_):
        gssl.update(gssl.load("run.gssl"), {"9": "B"}).save("run.gssl")
        return ["5"]

    monkeypatch.setattr(gssl, "suggest", update_file_and_suggest)
    assert "was modified while this command ran" in run_command("suggest run.gssl --relabel 8=A", 1)
    assert "9" in gssl.load("run.gssl").known


@pytest.mark.parametrize("graph", [nx.path_graph(5), igraph.Graph.Ring(5, circular=False)])
def test_flag_text_matches_numeric_ids_and_classes(run_command, graph):
    gssl.classify(graph, {0: 1, 4: 2}, method="rendezvous").save("run.gssl")
    explanation = json.loads(run_command("explain run.gssl --node 1 --relabel 2=2 --json"))
    assert (explanation["node"], explanation["probabilities"]) == (
        1,
        pytest.approx({"1": 0.5, "2": 0.5}),
    )
    assert gssl.load("run.gssl").classes == (1, 2)


def test_ambiguous_node_id_is_rejected(run_command):
    gssl.classify(nx.path_graph(["a", 1, "1", "b"]), {"a": "A", "b": "B"}).save("run.gssl")
    assert "several nodes" in run_command("explain run.gssl --node 1", 1)


def test_multi_label_relabel_requires_label_separator(run_command):
    gssl.classify(nx.path_graph(4), {0: ["A", "B"], 3: ["C"]}, method="pgp").save("run.gssl")
    assert "--label-separator" in run_command("suspects run.gssl --relabel '1=A;C'", 1)
    run_command("suggest run.gssl --relabel '1=A;C' --label-separator ';'")
    assert gssl.load("run.gssl").labels[1] == {"A", "C"}


@pytest.mark.parametrize("has_names", [False, True])
def test_loaded_run_rejects_write_to_renumbered_vertices(has_names):
    graph = igraph.Graph.Ring(5, circular=False)
    if has_names:
        graph.vs["name"] = list("abcde")
    gssl.classify(graph, {0: "A", 4: "B"}, method="rendezvous").save("run.gssl")
    gssl.load("run.gssl").save("run.gssl")
    gssl.load("run.gssl").write(graph_copy := graph.copy())
    assert graph_copy.vs[1]["gssl_p_A"] == pytest.approx(0.75)
    graph.delete_vertices(0)
    graph.add_vertices(1)
    with pytest.raises(gssl.InputError, match="has changed"):
        gssl.load("run.gssl").write(graph)
    assert "gssl_label" not in graph.vs.attribute_names()


def test_evaluate_accepts_saved_run(run_command):
    metrics = json.loads(run_command("evaluate run.gssl --json"))["auto"]
    assert metrics["accuracy"] == gssl.evaluate(gssl.load("run.gssl")).accuracy == 1
