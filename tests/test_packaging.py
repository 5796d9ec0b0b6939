"""Installation from a wheel and from a git URL, tested outside the checkout."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ["gssl_dask", "gssl_files", "gssl_graph", "gssl_igraph", "gssl_neo4j", "gssl_networkx"]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
# The dependencies and the build backend are those of the running environment.
OFFLINE_FLAGS = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]

CLASSIFY_SCRIPT = f"""
import igraph, networkx, {", ".join(PACKAGES)}

path, line = networkx.path_graph(5), igraph.Graph.Ring(5, circular=False)
for graph in (path, line):
    gssl_graph.classify(graph, {{0: "A", 4: "B"}}, method="rendezvous").write(graph)
print(path.nodes[1]["gssl_p_A"], line.vs[1]["gssl_p_A"], sep="\\n")
for package in ({", ".join(PACKAGES)}):
    print(package.__file__)
"""


def run_process(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    """A copy of the packages and the top-level files, including uncommitted changes."""
    copy = tmp_path_factory.mktemp("source")
    for directory in ("gssl_graph", "adapters"):
        shutil.copytree(
            ROOT / directory, copy / directory, ignore=shutil.ignore_patterns("__pycache__")
        )
    for file in filter(Path.is_file, ROOT.iterdir()):
        if file.name != ".git":
            shutil.copy(file, copy)
    return copy


def build_wheel(source_directory, directory):
    run_process(*PIP, "wheel", *OFFLINE_FLAGS, "--wheel-dir", directory, source_directory)
    return next(directory.glob("*.whl"))


def create_git_url(source_directory, _):
    git = [
        "git",
        "-C",
        source_directory,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
    ]
    run_process(*git, "init", "--quiet")
    run_process(*git, "add", ".")
    run_process(*git, "commit", "--quiet", "--no-gpg-sign", "--no-verify", "--message", "Snapshot")
    return f"git+{source_directory.as_uri()}"


@pytest.mark.parametrize("build_package", [build_wheel, create_git_url])
def test_installed_package_classifies_outside_checkout(
    build_package, source_directory, tmp_path, monkeypatch
):
    if (
        build_package is create_git_url
    ):  # Installing must not require Maven, and omitting it skips a build.
        (tmp_path / "git").symlink_to(shutil.which("git"))
        monkeypatch.setenv("PATH", str(tmp_path))
    site_directory = tmp_path / "site"
    run_process(
        *PIP,
        "install",
        *OFFLINE_FLAGS,
        "--target",
        site_directory,
        build_package(source_directory, tmp_path),
    )
    # `adapters` must not be installed as a module.
    modules = sorted(path.name for path in site_directory.iterdir() if path.suffix != ".dist-info")
    assert modules == ["bin", *PACKAGES]
    assert all((site_directory / name / "py.typed").exists() for name in PACKAGES)
    packaged_jar = site_directory / "gssl_neo4j/neo4j-plugin/gssl-neo4j-plugin.jar"
    assert packaged_jar.exists() == bool(shutil.which("mvn"))

    process_options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site_directory)}}
    networkx_probability, igraph_probability, *files = run_process(
        sys.executable, "-c", CLASSIFY_SCRIPT, **process_options
    ).splitlines()
    assert [float(networkx_probability), float(igraph_probability)] == pytest.approx([0.75, 0.75])
    assert [Path(file).parent for file in files] == [site_directory / name for name in PACKAGES]

    (tmp_path / "edges.csv").write_text("source,target,weight\na,u,1\nu,b,3\n")
    (tmp_path / "nodes.csv").write_text("id,topic\na,A\nb,B\n")
    arguments = "classify edges.csv --nodes nodes.csv --label topic --method rendezvous"
    table = run_process(site_directory / "bin" / "gssl", *arguments.split(), **process_options)
    probabilities = {
        row["id"]: float(row["gssl_p_A"]) for row in csv.DictReader(table.splitlines())
    }
    assert probabilities == pytest.approx({"a": 1, "u": 0.25, "b": 0})


def test_wheel_builds_if_maven_fails_and_editable_install_skips_maven(
    source_directory, tmp_path, monkeypatch
):
    (maven := tmp_path / "mvn").write_text(f"#!/bin/sh\n: > '{tmp_path}/called'\nexit 1\n")
    maven.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    WheelBuilder(str(source_directory)).get_build_hooks(str(tmp_path))["custom"].initialize(
        "editable", {}
    )
    assert not (tmp_path / "called").exists()
    run_process(
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "-t",
        "wheel",
        "-d",
        tmp_path,
        cwd=source_directory,
    )
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel_file:
        suffixes = {Path(name).suffix for name in wheel_file.namelist()}
    assert suffixes & {".java", ".jar"} == {".java"}
    assert (tmp_path / "called").exists()


def test_example_adapter_installs_and_runs(tmp_path):
    run_process(
        *PIP, "install", *OFFLINE_FLAGS, "--target", tmp_path, ROOT / "examples" / "gssl-rustworkx"
    )
    page = (ROOT / "docs" / "adapters.md").read_text("utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    script = "\n".join([*blocks, "print(graph[bob]['gssl_label'])"])
    assert (
        run_process(sys.executable, "-c", script, env={**os.environ, "PYTHONPATH": str(tmp_path)})
        == "blue\n"
    )
