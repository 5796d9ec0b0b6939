"""Fixtures that load one graph into each graph source, and the grouping of tests for xdist."""

import os

import pytest

import gssl_graph as gssl
import hosts
from gssl_neo4j.sandbox import LTS

pytest_plugins = ["neo4j_fixtures"]

_SLOW_GROUP_PREFIXES = "neo4j", "solver", "cluster", "test_containers", "test_packaging"


def _get_loader(request):
    if request.param == "neo4j":
        return hosts.make_neo4j_loader(request.getfixturevalue("neo4j_driver"))
    return hosts.IN_MEMORY[request.param]


@pytest.fixture(params=["networkx", "igraph", "neo4j"])
def store_graph(request):
    """Loads a `hosts.Sketch` into each graph source that stores properties."""
    return _get_loader(request)


@pytest.fixture(params=["networkx", "igraph", "neo4j", "matrix"])
def load_graph(request):
    """Loads a `hosts.Sketch` into each graph source, including a SciPy matrix."""
    return _get_loader(request)


def pytest_configure():
    # The test servers are too short-lived to amortize C2 compilation or bytecode verification.
    options = (
        "-XX:TieredStopAtLevel=1 -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
        " -XX:ReservedCodeCacheSize=240m"  # Without C2, the default is 48 MB.
    )
    os.environ["JAVA_TOOL_OPTIONS"] = f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} {options}"
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its thread pool slows process startup.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # Spinning starves the other processes.


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Use one more process than cores, because a process often blocks on its server."""
    return min(gssl.thread_count() + 1, 6)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a server or compiled kernels run in one process, and are scheduled first."""
    groups = {item: _get_group_name(item) for item in items}
    # A restart discards the server's query plans and compiled code, so those tests run last.
    items.sort(
        key=lambda item: (
            not groups[item].startswith(_SLOW_GROUP_PREFIXES),
            "server_restart" in item.name,
        )
    )
    for item, group in groups.items():
        item.add_marker(pytest.mark.xdist_group(group))


def _get_group_name(item):
    directory = item.path.parent.name
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if directory == "neo4j_plugin" and parameters.get("server") != LTS:
        return f"neo4j-plugin-{parameters.get('server')}"
    if directory in ("neo4j_adapter", "solver", "cluster"):
        return directory
    # Query planning dominates a server's time and is cached, so these tests share one server.
    if (
        directory in ("neo4j_plugin", "neo4j_jobs")
        or "neo4j" in (parameters.get("store_graph"), parameters.get("load_graph"))
        or "neo4j_server" in item.fixturenames
    ):
        return "neo4j_shared"
    return item.path.stem
