"""The sandbox selects a Neo4j release that supports its Java version."""

import pytest

from gssl_graph import InputWarning
from gssl_graph.cli import main
from gssl_neo4j.sandbox import LATEST, LTS, MissingToolError, Sandbox


@pytest.fixture
def java_home_factory(tmp_path):
    """Return a function that creates a Java installation which only prints its version."""

    def create_installation(java_version):
        executable = tmp_path / java_version / "bin/java"
        executable.parent.mkdir(parents=True)
        executable.write_text(f"#!/bin/sh\necho 'openjdk version \"{java_version}\"' >&2\n")
        executable.chmod(0o755)
        return executable.parents[1]

    return create_installation


@pytest.mark.parametrize(
    ("java_version", "expected"), [("17.0.15", LTS), ("21.0.7", LATEST), ("25", LATEST)]
)
def test_default_is_newest_supported_release(
    java_home_factory, monkeypatch, java_version, expected
):
    java_home = java_home_factory(java_version)
    assert Sandbox(java_home=java_home).version == expected
    monkeypatch.setenv("JAVA_HOME", str(java_home))
    assert Sandbox().version == expected
    monkeypatch.delenv("JAVA_HOME")
    monkeypatch.setenv("PATH", str(java_home / "bin"))
    assert Sandbox().version == expected


def test_explicit_version_overrides_default(java_home_factory):
    assert Sandbox(LTS, java_home=java_home_factory("21.0.7")).version == LTS
    with pytest.warns(InputWarning, match=f"Neo4j {LTS} does not support Java 25"):
        assert Sandbox(LTS, java_home=java_home_factory("25.0.3")).version == LTS


@pytest.mark.parametrize(
    ("version", "java_version", "expected"),
    [
        (LATEST, "17.0.15", f"Neo4j {LATEST} does not support Java 17"),
        (None, "1.8.0_452", "no Neo4j release supports Java 8"),
        (None, "24.0.1", "no Neo4j release supports Java 24"),
    ],
)
def test_unsupported_java_is_rejected(java_home_factory, version, java_version, expected):
    with pytest.raises(MissingToolError, match=f"{expected}.*Java 17 or 21.*java_home"):
        Sandbox(version, java_home=java_home_factory(java_version))


def test_command_reports_missing_java(tmp_path, capsys):
    assert main(["neo4j", "sandbox", "--java-home", str(tmp_path)])
    message = capsys.readouterr().err
    assert f"found no working Java in {tmp_path}" in message
    assert "--java-home" in message
