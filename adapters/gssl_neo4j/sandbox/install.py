"""The prerequisites of a sandbox server: a supported Java runtime and the server's jars."""

import os
import re
import shutil
import subprocess
import warnings
from dataclasses import dataclass
from pathlib import Path

from gssl_graph import InputWarning, format_parameter
from gssl_neo4j.sandbox import maven
from gssl_neo4j.sandbox.maven import MissingToolError

LTS = "5.26.30"
LATEST = "2026.08.1"

_COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>gssl</groupId><artifactId>sandbox</artifactId><version>1</version>
  <packaging>pom</packaging>
  <dependencies><dependency>
    <groupId>org.neo4j</groupId><artifactId>neo4j</artifactId><version>{version}</version>
  </dependency></dependencies>
</project>
"""


@dataclass(frozen=True)
class JavaRuntime:
    executable: str
    major_version: int


def find_java(java_home: str | Path | None = None) -> JavaRuntime:
    """Return the Java in `java_home`, which defaults to JAVA_HOME, or else the one on the PATH."""
    java_home = java_home or os.environ.get("JAVA_HOME")
    if executable := shutil.which("java", path=Path(java_home, "bin") if java_home else None):
        banner = subprocess.run([executable, "-version"], capture_output=True, text=True).stderr
        if version_match := re.search(r'version "(?:1\.)?(\d+)', banner):
            return JavaRuntime(executable, int(version_match[1]))
    location = f"in {java_home}" if java_home else "on the PATH"
    raise MissingToolError(f"found no working Java {location}. {_describe_java_requirements()}")


@dataclass(frozen=True)
class Release:
    """A version of the Community server. `settings` is per release: unknown ones are fatal."""

    version: str
    java_versions: tuple[int, ...]
    """The major versions of Java that Neo4j supports for this release."""
    main_class: str
    settings: dict[str, str]

    def fetch_jars(self) -> Path:
        """Return the cache directory of the server's jars, which Maven downloads on first use."""
        pom = _POM.format(version=self.version).encode()
        return maven.build_cached_artifact(
            f"neo4j-{self.version}",
            f"fetch Neo4j {self.version}",
            {"pom.xml": pom},
            ["-DincludeScope=runtime", "-DoutputDirectory=lib", _COPY_DEPENDENCIES],
            "lib",
        )


RELEASES = {
    LATEST: Release(
        LATEST,
        (21, 25),
        "org.neo4j.server.Neo4jCommunity",
        {
            "db.query.default_language": "CYPHER_25",
            "dbms.fleet_manager.enabled": "false",
            "server.fleet_discovery.enabled": "false",  # It broadcasts on the local network.
        },
    ),
    LTS: Release(LTS, (17, 21), "org.neo4j.server.CommunityEntryPoint", {}),
}
"""The releases by version, newest first."""


def select_release(version: str | None, java: JavaRuntime) -> Release:
    """Return the release `version`, or the newest that supports `java` if `version` is None."""
    java_description = f"Java {java.major_version} ({java.executable})"
    if version is None:
        for release in RELEASES.values():
            if java.major_version in release.java_versions:
                return release
        raise MissingToolError(
            f"no Neo4j release supports {java_description}. {_describe_java_requirements()} With "
            f"an explicit {format_parameter('version')}, a release also starts on a later Java."
        )
    release = RELEASES[version]
    message = (
        f"Neo4j {version} does not support {java_description}. {_describe_java_requirements()}"
    )
    if java.major_version < min(release.java_versions):
        raise MissingToolError(message)
    if java.major_version not in release.java_versions:
        warnings.warn(message, InputWarning, stacklevel=3)
    return release


def _describe_java_requirements() -> str:
    requirements = "; ".join(
        f"Neo4j {release.version} supports Java {' or '.join(map(str, release.java_versions))}"
        for release in RELEASES.values()
    )
    return (
        f"{requirements}. Set {format_parameter('java_home')} or JAVA_HOME to such an installation."
    )
