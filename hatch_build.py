"""Puts the Neo4j plugin's jar in a wheel that is built where Maven is present."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

JAR_NAME = "gssl-neo4j-plugin.jar"
BUILD_TIMEOUT_SECONDS = 600


class JarHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An editable install builds the jar on demand, from the current sources.
        if version == "editable" or not (maven := shutil.which("mvn")):
            return
        self._build_directory = TemporaryDirectory()  # Must exist until the wheel is written.
        project = shutil.copytree(
            Path(self.root, "adapters", "neo4j-plugin"),
            Path(self._build_directory.name, "plugin"),
            ignore=shutil.ignore_patterns("target"),
        )
        try:
            subprocess.run(
                [maven, "-B", "-q", "package"],
                cwd=project,
                check=True,
                timeout=BUILD_TIMEOUT_SECONDS,
            )
        except (OSError, subprocess.SubprocessError) as error:
            self.app.display_warning(f"The wheel has the plugin's sources, but no jar: {error}")
            return
        jar = str(project / "target" / JAR_NAME)
        build_data["force_include"][jar] = f"gssl_neo4j/neo4j-plugin/{JAR_NAME}"
