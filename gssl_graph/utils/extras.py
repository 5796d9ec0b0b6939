"""Imports of optional dependencies."""

from importlib import import_module
from typing import Any

from gssl_graph.errors import GsslError


def import_optional(module: str, package: str, purpose: str) -> Any:
    """Import `module`, or raise `GsslError` with the command that installs `package`."""
    try:
        return import_module(module)
    except ImportError:
        raise GsslError(f"{purpose} needs {package}: pip install {package}") from None
