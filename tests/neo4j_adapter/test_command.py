"""End-to-end tests of `gssl neo4j`, the sandbox, the example and the manual."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from neo4j import GraphDatabase

import gssl_graph as gssl
from gssl_graph.cli import main
from gssl_neo4j import Neo4jGraph, connect
from neo4j_fixtures import format_marker

CLASSIFY = ["neo4j", "classify", "--label", "topic"]
ROOT = Path(__file__).parents[2]


@pytest.fixture
def environment(neo4j_server, neo4j_driver, monkeypatch):
    neo4j_driver.execute_query(
        "CREATE (:P {k: 0, topic: 'A'})-[:R {w: 3}]->(:P {k: 1})-[:R]->(:P {k: 2, topic: 'B'})"
    )
    for name, value in neo4j_server.env.items():
        monkeypatch.setenv(name, value)
    return monkeypatch


def read_middle_node(driver):
    return dict(driver.execute_query("MATCH (n {k: 1}) RETURN n").records[0][0])


def test_flags_configure_classification(environment, neo4j_driver):
    flags = (
        "--nodes P --relationships R --key k --weight w --method rendezvous --prefix x --top-k 0"
    )
    assert main([*CLASSIFY, *flags.split()]) == 0
    assert read_middle_node(neo4j_driver) == {
        "k": 1,
        "x_label": "A",
        "x_provenance": format_marker("topic"),
        "x_confidence": pytest.approx(0.75),
        "x_known": False,
    }


def test_saved_run_is_explained_and_written_by_key(environment, neo4j_driver, tmp_path, capsys):
    path = str(tmp_path / "run.gssl")
    assert main([*CLASSIFY, "--key", "k", "--method", "rendezvous", "-q", "--save", path]) == 0
    assert main(["explain", path, "--node", "1", "--relabel", "0=C", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["node"] == 1
    gssl.load(path).write(Neo4jGraph(neo4j_driver, key="k"))
    assert read_middle_node(neo4j_driver)["gssl_p_C"] == pytest.approx(0.5)


def test_saved_run_is_not_written_by_element_id(environment, neo4j_driver, tmp_path):
    path = str(tmp_path / "run.gssl")
    assert main([*CLASSIFY, "--method", "pgp", "--save", path]) == 0
    with pytest.raises(gssl.InputError, match="saved run cannot be written by element id"):
        gssl.load(path).write(Neo4jGraph(neo4j_driver), "later")
    assert "later_label" not in read_middle_node(neo4j_driver)


@pytest.mark.parametrize("class_key", ["k", "name"])
def test_saved_run_write_requires_keys_on_class_nodes(neo4j_driver, tmp_path, class_key):
    neo4j_driver.execute_query(
        f"CREATE (:G {{{class_key}: 'a'}})<-[:IN]-(:M {{k: 0}})-[:R]->(:M {{k: 1}}), "
        f"(:G {{{class_key}: 'b'}})<-[:IN]-(:M {{k: 2}})"
    )
    graph = Neo4jGraph(neo4j_driver, nodes="M", key="k")
    gssl.classify(graph, class_relation="IN", method="pgp").save(path := tmp_path / "run.gssl")
    if class_key == "k":
        gssl.load(path).write(graph)
    else:
        with pytest.raises(gssl.InputError, match="saved run cannot be written by element id"):
            gssl.load(path).write(graph)
    relationships = neo4j_driver.execute_query("MATCH (m)-[:gssl_IN]->(g) RETURN m.k, g.k").records
    assert [record.values() for record in relationships] == ([[1, "a"]] if class_key == "k" else [])


def test_quiet_run_writes_report_without_stdout(environment, neo4j_driver, tmp_path, capsys):
    report_path = tmp_path / "run.html"
    assert main([*CLASSIFY, "--weight", "w", "-q", "--report", str(report_path)]) == 0
    assert (capsys.readouterr().out, read_middle_node(neo4j_driver)["gssl_label"]) == ("", "A")
    assert "</html>" in report_path.read_text("utf-8")


def test_explain_suggest_and_suspects_return_json_without_writing(
    environment, neo4j_driver, capsys
):
    def run_subcommand(subcommand, *flags):
        options = ["--label", "topic", "--key", "k", "--method", "rendezvous", "--json"]
        code = main(["neo4j", subcommand, *options, *flags])
        output = capsys.readouterr()
        return output.err if code else json.loads(output.out)

    explanation = run_subcommand("explain", "--node", "1", "--weight", "w")
    contributions = {row["node"]: row["share"] for row in explanation["influences"]}
    assert contributions == pytest.approx({0: 0.75, 2: 0.25})
    assert "has '9' as its key 'k'" in run_subcommand("explain", "--node", "9")

    neo4j_driver.execute_query(
        "MATCH (a {k: 0}) CREATE (a)-[:R]->(:Q {k: 3}), (a)-[:R]->(:Q {k: 4, topic: 'B'}), "
        "(a)-[:R]->(:P {k: 5, topic: 'A'}), (a)-[:R]->(:P {k: 6, topic: 'A'})"
    )
    assert {row["node"] for row in run_subcommand("suggest")} == {1, 3}
    assert [row["node"] for row in run_subcommand("suggest", "--targets", "Q")] == [3]
    assert {row["node"] for row in run_subcommand("suspects")} == {2, 4}
    assert run_subcommand("suspects", "--targets", "Q") == [
        {"node": 4, "given": "B", "suggested": "A"}
    ]
    assert "narrow --nodes, or omit --key" in run_subcommand("suggest", "--key", "topic")
    assert read_middle_node(neo4j_driver) == {"k": 1}


def test_env_file_accepts_bom_and_crlf(environment, neo4j_server, neo4j_driver, tmp_path):
    lines = [f'{name}="{value}"' for name, value in neo4j_server.env.items() if "BASE" not in name]
    (tmp_path / "aura.txt").write_bytes("\r\n".join([*lines, "# A note"]).encode("utf-8-sig"))
    environment.setenv("NEO4J_DATABASE", "another")
    assert main([*CLASSIFY, "--env-file", str(tmp_path / "aura.txt")]) == 0
    assert "gssl_p_B" in read_middle_node(neo4j_driver)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("NEO4J_PASSWORD", "hunter2-wrong", "refused the user name or password"),
        ("NEO4J_URI", "bolt://127.0.0.1:{port}", "cannot reach Neo4j"),
        ("NEO4J_URI", "neo4j://127.0.0.1:{port}", "cannot reach Neo4j"),
        ("NEO4J_URI", "bolt://neo4j:hunter2@127.0.0.1:{port}", "no user or password in it"),
        ("NEO4J_URI", "http://127.0.0.1:{port}", "must look like"),
        ("NEO4J_URI", "bolt://127.0.0.1:port", "cannot reach Neo4j"),
        ("NEO4J_URI", "", "NEO4J_URI is not set"),
        ("NEO4J_DATABASE", "nope", "nope"),
    ],
)
def test_connection_error_is_one_line_without_password(
    environment, neo4j_server, capsys, name, value, message
):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        environment.setenv(name, value.format(port=unused_socket.getsockname()[1]))
        assert main(CLASSIFY) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert "hunter2" not in line
    assert neo4j_server.password not in line


def test_missing_env_file_error_contains_path(tmp_path):
    with pytest.raises(gssl.InputError, match=r"cannot read .*nowhere\.env"):
        connect(tmp_path / "nowhere.env")


def test_graph_rejects_uri_as_driver():
    with pytest.raises(gssl.InputError, match=r"driver must be .*; got str"):
        Neo4jGraph("bolt://127.0.0.1")


def test_command_module_does_not_import_driver():
    script = "import sys, gssl_neo4j.commands; sys.exit('neo4j' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_example_does_not_modify_existing_data(environment, neo4j_driver):
    dump_query = "MATCH (n) RETURN properties(n), COUNT { (n)--() } ORDER BY n.k"
    before = neo4j_driver.execute_query(dump_query).records
    output = subprocess.check_output([sys.executable, ROOT / "examples/neo4j_papers.py"], text=True)
    assert "Protein networks: biology" in output
    assert "Spectral clustering: graphs" in output
    assert neo4j_driver.execute_query(dump_query).records == before


def test_manual_code_blocks_run(environment, neo4j_server, neo4j_driver, tmp_path):
    neo4j_driver.execute_query("""
        CREATE (:Paper {doi: 'a', topic: 'A'})<-[:CITES]-(:Paper {doi: '10.1000/b'}),
               (:Paper {doi: 'c', topic: 'B'})<-[:CITES]-(:Paper {doi: 'd', topic: 'B'}),
               (:Account:Fraud)-[:USES]->(:Device)<-[:USES]-(:Account {number: 7}),
               (:Account:Legit)-[:PAYS]->(:Account {number: 8}),
               (:Genre {name: 'Western'})<-[:IN_GENRE]-(:Movie)<-[:LIKE]-(:Movie {title: 'Dust'}),
               (:Genre {name: 'Horror'})<-[:IN_GENRE]-(:Movie)""")
    manual = (ROOT / "docs/neo4j.md").read_text("utf-8")
    namespace = {}
    rows = []
    for language, code in re.findall(r"^```(python|cypher)\n(.*?)^```", manual, re.DOTALL | re.M):
        if language == "python":
            exec(code, namespace)
        else:
            rows += [record.values() for record in neo4j_driver.execute_query(code).records]
    assert [row[:-1] for row in rows] == [["10.1000/b", "A"], [7], ["Dust", "Western"]]

    environment.chdir(tmp_path)
    Path("sandbox.env").write_text(
        "".join(f"{name}={value}\n" for name, value in neo4j_server.env.items())
    )
    commands = re.findall(r"^gssl (neo4j (?!sandbox).*)", manual, re.M)
    assert [main(shlex.split(line, comments=True)) for line in commands] == [0] * 9
    ranks = neo4j_driver.execute_query("MATCH (a:Account) RETURN a.gssl_rank AS r ORDER BY r")
    assert [record[0] for record in ranks.records] == [1, 2, 3, None]


def test_sandbox_binds_to_loopback_and_requires_password(neo4j_server, neo4j_driver):
    (java,) = (
        child
        for child in psutil.Process().children(recursive=True)
        if child.name() == "java" and f"--home-dir={neo4j_server.home}" in child.cmdline()
    )
    sockets = java.net_connections("inet")
    addresses = [address for entry in sockets for address in (entry.laddr, entry.raddr) if address]
    assert {address.ip.removeprefix("::ffff:") for address in addresses} == {"127.0.0.1"}
    assert {(entry.type, entry.laddr.port) for entry in sockets} == {
        (socket.SOCK_STREAM, neo4j_server.port)
    }

    for auth in (None, ("neo4j", "neo4j")):
        with (
            GraphDatabase.driver(neo4j_server.uri, auth=auth) as driver,
            pytest.raises(gssl.InputError, match="refused the user name or password"),
        ):
            gssl.classify(Neo4jGraph(driver))


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_sandbox_terminates_with_parent_process(neo4j_server, tmp_path, stop_signal):
    command = [Path(sys.executable).with_name("gssl"), "neo4j", "sandbox"]
    (tmp_path / "classes.csv").write_text("B\n")
    command += ["--import", tmp_path / "classes.csv"]
    (temp_directory := tmp_path / "scratch").mkdir()
    env = {**os.environ, "TMPDIR": str(temp_directory)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=env) as parent:
        try:
            (tmp_path / ".env").write_bytes(b"".join(parent.stdout.readline() for _ in range(4)))
            with connect(tmp_path / ".env") as driver:
                driver.execute_query(
                    "LOAD CSV FROM 'file:///classes.csv' AS row "
                    "CREATE (:P {t: 'A'})-[:R]->(:P), (:P {t: row[0]})"
                )
                call = "CALL gssl.classify.write({targetProperty: 't', method: 'pgp'})"
                assert driver.execute_query(call).records[0]["nodesWritten"] == 3
                if stop_signal == signal.SIGTERM:
                    _, supervisor = sorted(
                        psutil.Process(parent.pid).children(), key=psutil.Process.create_time
                    )
                    supervisor.children()[0].kill()
                    assert driver.execute_query(call).records  # The worker was restarted.
            descendants = psutil.Process(parent.pid).children(recursive=True)
        finally:
            parent.send_signal(stop_signal)
    assert len(descendants) == 4  # The server and the worker, each with its supervisor.
    assert not psutil.wait_procs(descendants, 60)[1]
    deadline = time.monotonic() + 60
    while any(temp_directory.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(temp_directory.iterdir())
    assert parent.returncode == (0 if stop_signal == signal.SIGTERM else -stop_signal)
