"""The public graphs in ../shared/data, which are not part of the repository."""

import os
from pathlib import Path

import pytest

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"


def skip_or_fail(reason):
    """Skip on a developer's machine; fail in CI, where everything must be present."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def get_shared_path(name):
    path = DATA_DIRECTORY / name
    if not path.exists():
        skip_or_fail(f"needs the public data set ../shared/data/{name}")
    return path
