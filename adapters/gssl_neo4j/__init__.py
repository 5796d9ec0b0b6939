"""Neo4j as a graph source. The driver is imported on first use."""

from gssl_neo4j.connection import connect
from gssl_neo4j.graph import Neo4jGraph

__all__ = ["Neo4jGraph", "connect"]
