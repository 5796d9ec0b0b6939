"""The examples and the documentation's Python blocks run as written."""

import doctest
import os
import re
import runpy
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)

# The Neo4j tests run neo4j.md, which needs a database. test_packaging runs adapters.md.
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if page.name not in ("neo4j.md", "adapters.md") and PYTHON_BLOCK.search(page.read_text("utf-8"))
]
DOCTEST_PATHS = [
    path
    for directory in ("gssl_graph", "adapters")
    for path in sorted((ROOT / directory).rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]
EXPECTED_OUTPUTS = {
    "igraph_citations.py": r"survey: search \(0\.67\)(.|\n)*cookbook: cites nothing",
    "labelling_loop.py": r"Member 6 is on file with Officer(.|\n)*3[2-4] of 34 sides",
    "networkx_karate.py": r"3[2-4] of 34 members",
    "scipy_grid.py": r"^#+o*\.+\n(.|\n)*\(240, 3\) probabilities",
}


@pytest.mark.parametrize(("name", "expected"), EXPECTED_OUTPUTS.items(), ids=EXPECTED_OUTPUTS)
def test_example_prints_expected_output(name, expected, capsys):
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    assert re.search(expected, capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documentation_python_blocks_run(page, tmp_path, monkeypatch):
    """The blocks of a page run in order, in one namespace."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples/films", "examples/films")
    text = page.read_text("utf-8")
    namespace = {"__name__": "__main__"}
    for block in PYTHON_BLOCK.finditer(text):
        # The leading newlines make a traceback show the line number in the page.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, str(page), "exec"), namespace)


def test_command_page_shell_blocks_run(tmp_path):
    text = (ROOT / "docs" / "command.md").read_text("utf-8")
    script = "".join(re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    assert '"p17","graphs"' in (tmp_path / "topics.csv").read_text()


@pytest.mark.parametrize("path", DOCTEST_PATHS, ids=lambda path: path.stem)
def test_docstring_examples_pass(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parts = path.relative_to(ROOT).with_suffix("").parts
    name = ".".join(part for part in parts if part not in ("adapters", "__init__"))
    outcome = doctest.testmod(import_module(name), extraglobs={"gssl": import_module("gssl_graph")})
    assert outcome.attempted or "+SKIP" in path.read_text("utf-8")
    assert not outcome.failed


def test_film_files_match_generator_output(tmp_path):
    runpy.run_path(shutil.copy(ROOT / "examples/films/generate.py", tmp_path))
    for name in ("nodes.csv", "edges.csv"):
        assert (tmp_path / name).read_text() == (ROOT / "examples/films" / name).read_text()


def test_reference_page_matches_docstrings():
    page = runpy.run_path(str(ROOT / "docs/reference.py"))["render_page"]()
    assert page == (ROOT / "docs/reference.md").read_text("utf-8"), "run: python run.py docs"
