"""Written properties round-trip through GraphML and GML, in NetworkX and igraph."""

import re

import igraph as ig
import networkx as nx
import pytest

import gssl_graph as gssl
from gssl_graph.utils.values import is_missing
from hosts import GraphSpec, IgraphStore, NetworkXStore

EDGES = [("a", "u", 1.0), ("u", "b", 3.0), ("x", "y", 1.0)]


def reload_with_networkx(graph, path):
    getattr(nx, f"write_{path.suffix[1:]}")(graph, path)
    return [record for _, record in getattr(nx, f"read_{path.suffix[1:]}")(path).nodes(data=True)]


def reload_with_igraph(graph, path):
    graph.write(str(path))
    return [vertex.attributes() for vertex in ig.read(str(path)).vs]


@pytest.fixture(params=["networkx.graphml", "networkx.gml", "igraph.graphml", "igraph.gml"])
def run_round_trip(request, tmp_path):
    """A function that classifies, writes, saves, reloads and returns each node's properties.

    Underscores are removed from the names, because igraph's GML writer drops them.
    """
    store_type, reload_records = {
        "networkx": (NetworkXStore, reload_with_networkx),
        "igraph": (IgraphStore, reload_with_igraph),
    }[request.param.partition(".")[0]]

    def classify_and_reload(edges, labels):
        stored_graph = store_type(GraphSpec(edges, {}))
        gssl.classify(stored_graph.graph, labels, method="rendezvous").write(stored_graph.graph)
        records = reload_records(stored_graph.graph, tmp_path / request.param)
        return {
            node: {
                name.replace("_", ""): value
                for name, value in record.items()
                if name.startswith("gssl") and not is_missing(value)
            }
            for node, record in zip(stored_graph.spec.nodes, records, strict=True)
        }

    return classify_and_reload


@pytest.mark.parametrize(
    "classes",
    [("Mr. Hi", "Mr Hi"), ("a_b", "ab"), ("é", "猫"), ('<"&', "'"), (-1, 1), (False, True)],
    ids=ascii,
)
def test_result_properties_round_trip(run_round_trip, classes):
    nodes = run_round_trip(EDGES, dict(zip("ab", classes, strict=True)))
    assert nodes["u"].pop("gssllabel") == classes[1]
    assert (nodes["a"]["gsslknown"], nodes["u"].pop("gsslknown")) == (True, False)
    assert re.fullmatch("v2:[0-9a-f]{8}", nodes["u"].pop("gsslprovenance"))
    assert sorted(nodes["u"].values()) == pytest.approx([0.25, 0.75, 0.75])
    assert nodes["x"] == {}


def test_subnormal_probability_is_written_as_zero(run_round_trip):
    nodes = run_round_trip(EDGES, {"a": {"A": 1.0, "B": 1e-310}})
    assert nodes["a"]["gsslpB"] == 0
