"""Building and locating the plugin's jar, from a clone and from a wheel."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from gssl_graph.cli import main
from gssl_neo4j.sandbox import MissingToolError, get_plugin_jar
from shared_data import skip_or_fail

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def jar_path():
    try:
        return get_plugin_jar()
    except MissingToolError as error:
        skip_or_fail(str(error))


def test_plugin_command_copies_jar_to_directory(jar_path, tmp_path, capsys):
    assert not main(["neo4j", "plugin", str(tmp_path)])
    with ZipFile(tmp_path / "gssl-neo4j-plugin.jar") as archive:
        assert "gssl/Procedures.class" in archive.namelist()
    assert main(["neo4j", "plugin", str(tmp_path / "absent")])
    assert "there is no directory" in capsys.readouterr().err


def test_bytecode_targets_java_17(jar_path):
    with ZipFile(jar_path) as archive:
        class_files = [archive.read(name) for name in archive.namelist() if name.endswith(".class")]
    # Bytes 6 and 7 of a class file hold its major version, which is 61 for Java 17.
    assert {int.from_bytes(class_file[6:8]) for class_file in class_files} == {61}


def test_wheel_reuses_cached_jar_until_sources_change(jar_path, tmp_path):
    environment_without_maven = os.environ | {
        "PATH": str(tmp_path),
        "PYTHONPATH": str(tmp_path / "site"),
    }
    build_command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(
        build_command, cwd=ROOT, env=environment_without_maven, check=True, capture_output=True
    )
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site", "zip")

    def run_jar_lookup():
        code = "from gssl_neo4j.sandbox import get_plugin_jar; print(get_plugin_jar())"
        command = [sys.executable, "-c", code]
        return subprocess.run(
            command, cwd=tmp_path, env=environment_without_maven, capture_output=True, text=True
        )

    assert run_jar_lookup().stdout.strip() == str(jar_path)
    next(tmp_path.glob("site/**/ProcedureCall.java")).write_text("")
    assert "Maven is needed to build the plugin" in run_jar_lookup().stderr
