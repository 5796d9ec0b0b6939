"""The jar with the `gssl.*` procedures, from the wheel or built from source."""

import hashlib
from pathlib import Path

from gssl_neo4j.sandbox import maven

JAR_NAME = "gssl-neo4j-plugin.jar"
_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]


def get_plugin_jar() -> Path:
    """Return the jar in the wheel, or else build it with Maven into the user's cache."""
    if (packaged_jar := _PACKAGE_DIRECTORY / "neo4j-plugin" / JAR_NAME).is_file():
        return packaged_jar
    sources = _read_sources()
    digest = hashlib.sha256(ascii(sources).encode()).hexdigest()[:16]
    purpose = "build the plugin (with JDK 25 and Maven 3.10, or later)"
    return maven.build_cached_artifact(
        f"plugin-{digest}.jar", purpose, sources, ["package"], f"target/{JAR_NAME}"
    )


def _read_sources() -> dict[str, bytes]:
    # The sources are inside the package in a wheel, and next to it in a repository clone.
    directory = _PACKAGE_DIRECTORY / "neo4j-plugin"
    if not directory.is_dir():
        directory = _PACKAGE_DIRECTORY.parent / "neo4j-plugin"
    files = [directory / "pom.xml", *sorted(directory.glob("src/**/*.java"))]
    return {file.relative_to(directory).as_posix(): file.read_bytes() for file in files}
