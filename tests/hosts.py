"""A graph specification, and a common interface to it in every graph source."""

from dataclasses import dataclass, field
from functools import partial

import igraph as ig
import networkx as nx
import numpy as np
from scipy import sparse

import gssl_graph as gssl
from gssl_graph.utils.values import is_missing


@dataclass
class GraphSpec:
    """Edges are `(source, target)` or `(source, target, weight)`; node ids are text."""

    edges: list
    labels: dict
    directed: bool = False
    nodes: list = field(default_factory=list)
    """The first nodes in order; those of `edges` and `labels` follow."""
    weight: str = "weight"
    extra: dict = field(default_factory=dict)
    """Additional properties, by node id."""
    kinds: list = field(default_factory=list)
    """The value of the edge property `kind` for each of `edges`."""

    def __post_init__(self):
        endpoints = (endpoint for edge in self.edges for endpoint in edge[:2])
        self.nodes = list(dict.fromkeys([*self.nodes, *endpoints, *self.labels]))

    def iterate_node_records(self):
        for node in self.nodes:
            label = {"label": self.labels[node]} if node in self.labels else {}
            yield node, label | self.extra.get(node, {})

    def iterate_edge_records(self):
        for i, (source, target, *weight) in enumerate(self.edges):
            record = {self.weight: weight[0]} if weight else {}
            yield source, target, record | ({"kind": self.kinds[i]} if self.kinds else {})


class StoredGraph:
    """A `GraphSpec` loaded into a graph source. `graph` is the argument for `classify`."""

    def __init__(self, spec):
        self.spec = spec
        self.index = {node: i for i, node in enumerate(spec.nodes)}

    def get_node_id(self, node):
        """Return the id that results use for `node`."""
        return node

    def classify_nodes(self, labels="label", method="rendezvous", **settings):
        if not isinstance(labels, str):
            labels = {self.get_node_id(node): label for node, label in labels.items()}
        return gssl.classify(self.graph, labels, method=method, **settings)

    def get_probabilities(self, result):
        """Return the probabilities of `result`, with rows in the order of `spec.nodes`."""
        return result.probabilities[
            result.graph.positions(list(map(self.get_node_id, self.spec.nodes)))
        ]

    def read_result_properties(self, prefix="gssl"):
        """Read each node's properties that start with `prefix` from the graph source."""
        return {
            node: {name: value for name, value in record.items() if name.startswith(f"{prefix}_")}
            for node, record in self.read_properties().items()
        }


class NetworkXStore(StoredGraph):
    def __init__(self, spec):
        super().__init__(spec)
        to_pair = tuple if spec.directed else frozenset
        is_simple = len({to_pair(edge[:2]) for edge in spec.edges}) == len(spec.edges)
        graph_types = (nx.Graph, nx.DiGraph) if is_simple else (nx.MultiGraph, nx.MultiDiGraph)
        undirected_type, directed_type = graph_types
        self.graph = directed_type() if spec.directed else undirected_type()
        self.graph.add_nodes_from(spec.iterate_node_records())
        self.graph.add_edges_from(spec.iterate_edge_records())

    def read_properties(self):
        return {node: dict(record) for node, record in self.graph.nodes(data=True)}

    def remove_node(self, node):
        self.graph.remove_node(node)


class IgraphStore(StoredGraph):
    def __init__(self, spec):
        super().__init__(spec)
        pairs = [(self.index[edge[0]], self.index[edge[1]]) for edge in spec.edges]
        self.graph = ig.Graph(len(spec.nodes), pairs, spec.directed)
        self.graph.vs["name"] = spec.nodes
        for sequence, rows in (
            (self.graph.vs, spec.iterate_node_records()),
            (self.graph.es, spec.iterate_edge_records()),
        ):
            records = [row[-1] for row in rows]
            for name in set().union(*records):
                sequence[name] = [record.get(name) for record in records]

    def get_node_id(self, node):
        return self.index.get(node, node)

    def read_properties(self):
        """Omit missing values, because igraph gives every vertex every attribute."""
        columns = {name: self.graph.vs[name] for name in self.graph.vs.attribute_names()}
        return {
            node: {name: values[i] for name, values in columns.items() if not is_missing(values[i])}
            for i, node in enumerate(columns.pop("name"))
        }

    def remove_node(self, node):
        self.graph.delete_vertices(node)


class MatrixStore(StoredGraph):
    def __init__(self, spec):
        super().__init__(spec)
        entries = [
            (self.index[source], self.index[target], record.get(spec.weight, 1.0))
            for source, target, record in spec.iterate_edge_records()
        ]
        if not spec.directed:
            entries += [(column, row, weight) for row, column, weight in entries]
        rows, columns, weights = np.array(entries).reshape(-1, 3).T
        shape = (len(spec.nodes),) * 2
        self.graph = sparse.csr_array((weights, (rows.astype(int), columns.astype(int))), shape)

    def get_node_id(self, node):
        return self.index.get(node, node)

    def classify_nodes(self, labels="label", method="rendezvous", **settings):
        labels = self.spec.labels if labels == "label" else labels
        return super().classify_nodes(labels, method, **settings)


class Neo4jStore(StoredGraph):
    def __init__(self, driver, spec):
        from gssl_neo4j import Neo4jGraph

        super().__init__(spec)
        self._execute_query = driver.execute_query
        self._execute_query("MATCH (n) DETACH DELETE n")
        created = self._execute_query(
            "UNWIND $rows AS row CREATE (n:Item) SET n = row RETURN n.key, elementId(n)",
            rows=[record | {"key": node} for node, record in spec.iterate_node_records()],
        )
        ids = dict(map(tuple, created.records))
        self._execute_query(
            "UNWIND $rows AS row "
            "MATCH (a) WHERE elementId(a) = row[0] MATCH (b) WHERE elementId(b) = row[1] "
            "CREATE (a)-[r:LINK]->(b) SET r = row[2]",
            rows=[[ids[a], ids[b], record] for a, b, record in spec.iterate_edge_records()],
        )
        self.graph = Neo4jGraph(driver, nodes="Item", key="key")

    def read_properties(self):
        rows = self._execute_query("MATCH (n:Item) RETURN properties(n)").records
        return {record.pop("key"): record for (record,) in rows}

    def remove_node(self, node):
        self._execute_query("MATCH (n:Item {key: $key}) DETACH DELETE n", key=node)


IN_MEMORY = {"networkx": NetworkXStore, "igraph": IgraphStore, "matrix": MatrixStore}


def make_neo4j_loader(driver):
    return partial(Neo4jStore, driver)
