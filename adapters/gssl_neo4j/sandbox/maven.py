"""A per-user cache of the artifacts that Maven downloads or builds."""

import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

lazy from platformdirs import user_cache_path

from gssl_graph import GsslError


class MissingToolError(GsslError):
    """Java or Maven is not installed, or the Java version is unsupported."""


def build_cached_artifact(
    name: str,
    purpose: str,
    project_files: Mapping[str, bytes],
    arguments: Sequence[str],
    output_path: str,
) -> Path:
    """Return the cache entry `name`. On a miss, run Maven on `project_files` to make `output_path`.

    `purpose` is a verb phrase for error messages.
    """
    entry = user_cache_path("gssl-graph", appauthor=False) / name
    if entry.exists():
        return entry
    if not (maven := shutil.which("mvn")):
        raise MissingToolError(f"Maven is needed to {purpose}. Put `mvn` on the PATH.")
    entry.parent.mkdir(parents=True, exist_ok=True)
    # The output is renamed atomically, so that a failed build leaves no cache entry.
    with TemporaryDirectory(dir=entry.parent) as build_directory:
        for relative_path, content in project_files.items():
            Path(build_directory, relative_path).parent.mkdir(parents=True, exist_ok=True)
            Path(build_directory, relative_path).write_bytes(content)
        command = [maven, "-B", "-q", *arguments]
        process = subprocess.run(command, cwd=build_directory, capture_output=True, text=True)
        if process.returncode:
            # Maven prints the ANSI reset code even with -B.
            output = re.sub(r"\x1b\[0m", "", process.stdout + process.stderr)
            reason = " ".join(output.strip().splitlines()[:3])
            raise GsslError(f"Maven could not {purpose}: {reason}")
        with suppress(OSError):  # Another process may have finished first.
            Path(build_directory, output_path).rename(entry)
    return entry
