"""A real Neo4j for the tests. GSSL_TEST_NEO4J_VERSION selects a release other than the LTS.

The LTS runs on GSSL_TEST_LTS_JAVA_HOME, by default Java 17 or 21 from /usr/lib/jvm.
"""

import os
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from gssl_graph import GsslError
from gssl_graph.graph.provenance import Provenance, Target, compute_digest
from gssl_neo4j.sandbox import LTS, MissingToolError, Sandbox, get_plugin_jar
from gssl_neo4j.sandbox.install import RELEASES
from shared_data import skip_or_fail

VERSION = os.environ.get("GSSL_TEST_NEO4J_VERSION", LTS)

# Query planning dominates a test server's CPU time. By default, a cached plan is discarded after
# 10 seconds if the statistics have changed, as they do in every test, and the cache holds 1,000.
_PLAN_CACHE_SETTINGS = {
    "dbms.cypher.min_replan_interval": "1h",
    "server.memory.query_cache.per_db_cache_num_entries": "10000",
}


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Fetch before the workers start: concurrent Maven runs can corrupt the local repository."""
    for fetch_artifact in (get_plugin_jar, *(release.fetch_jars for release in RELEASES.values())):
        with suppress(GsslError):  # The tests that need the artifact report the error.
            fetch_artifact()


def quote_identifier(name):
    return "`" + name.replace("`", "``") + "`"


def format_marker(label_property, classes=()):
    """The provenance of a write that sets the probabilities of `classes`."""
    digest = compute_digest(f"p_{name}" for name in classes)
    return str(Provenance(digest, label_property and Target("label", label_property)))


def dump_graph(driver):
    """Return all data except job and worker nodes, to compare before and after a write."""
    query = """MATCH (n:!GsslJob&!GsslWorker)
        RETURN labels(n), properties(n), [(n)-[r]->(m) | [type(r), properties(r), elementId(m)]]
        ORDER BY elementId(n)"""
    return driver.execute_query(query).records


def clear_database(driver):
    """Remove all data, constraints and indexes except the built-in token lookups."""
    with driver.session() as session:
        for name in session.run("SHOW CONSTRAINTS YIELD name").value():
            session.run(f"DROP CONSTRAINT {quote_identifier(name)}").consume()
        for name in session.run("SHOW INDEXES YIELD name, type WHERE type <> 'LOOKUP'").value():
            session.run(f"DROP INDEX {quote_identifier(name)}").consume()
        for pattern in ("()-[x]->()", "(x)"):
            session.run(f"MATCH {pattern} CALL (x) {{ DELETE x }} IN TRANSACTIONS").consume()


def find_java_home(version):
    """Return the Java for a Neo4j version. None selects the default Java."""
    if version != LTS:
        return None
    installations = (
        executable.parents[1]
        for major_version in RELEASES[LTS].java_versions
        for executable in Path("/usr/lib/jvm").glob(f"*-{major_version}-*/bin/java")
    )
    return os.environ.get("GSSL_TEST_LTS_JAVA_HOME") or next(installations, None)


@contextmanager
def start_server(version, settings=None, **options):
    settings = _PLAN_CACHE_SETTINGS | (settings or {})
    with ExitStack() as stack:
        try:
            sandbox = Sandbox(
                version, java_home=find_java_home(version), settings=settings, **options
            )
            server = stack.enter_context(sandbox)
        except MissingToolError as error:
            skip_or_fail(str(error))
        yield server


@pytest.fixture(scope="session")
def neo4j_server():
    """The running `Sandbox`: `uri`, `username`, `password`, and `env`, the NEO4J_* variables."""
    with start_server(VERSION) as server:
        yield server


@pytest.fixture
def neo4j_driver(neo4j_server):
    """A driver on an empty database."""
    with neo4j_server.driver() as driver:
        clear_database(driver)
        yield driver
