"""A temporary Neo4j Community server on loopback, for tests, examples and experiments."""

from gssl_neo4j.sandbox.install import LATEST, LTS
from gssl_neo4j.sandbox.maven import MissingToolError
from gssl_neo4j.sandbox.plugin import get_plugin_jar
from gssl_neo4j.sandbox.server import Sandbox

__all__ = ["LATEST", "LTS", "MissingToolError", "Sandbox", "get_plugin_jar"]
