"""Node-link JSON parsing and writing."""

import json

import networkx as nx
import pytest

import gssl_graph as gssl
from gssl_files.graphs import node_link
from shared_data import get_shared_path


def read_single_link(tmp_path, nodes, source, target):
    path = tmp_path / "g.json"
    path.write_text(f'{{"nodes":[{nodes}],"links":[{{"source":{source},"target":{target}}}]}}')
    return node_link.read_graph(path)


@pytest.mark.parametrize(
    ("name", "node_count", "edge_count", "label"),
    [("d3-miserables", 77, 254, "group"), ("networkx-email-eu-core", 1005, 24929, "label")],
)
@pytest.mark.filterwarnings("ignore:labeled nodes on no edge")
def test_public_files_are_read_and_classified(name, node_count, edge_count, label):
    graph = gssl.read(get_shared_path(f"files/{name}.json"))
    assert (len(graph.nodes), len(graph.targets)) == (node_count, edge_count)
    assert len(gssl.classify(graph, label, method="rendezvous").classes) > 10


@pytest.mark.parametrize(
    ("nodes", "source", "target", "endpoints"),
    [
        ('{"id":1},{"id":0}', "0", "1", ("0", "1")),
        ('{"id":1.50},{"id":[1,"a"]}', "1.5", '[1, "a"]', ("1.50", '[1, "a"]')),
        ('{"name":"a"},{"name":"b"}', "1", '{"index":0}', ("b", "a")),
        ('{"name":"a"},{"name":"b"}', '"b"', '"a"', ("b", "a")),
        ('{"name":"a"},{"name":"a"}', "1", "0", ("1", "0")),
    ],
)
def test_endpoints_resolve_by_id_name_or_index(tmp_path, nodes, source, target, endpoints):
    parsed_graph = read_single_link(tmp_path, nodes, source, target)
    ids = parsed_graph.ids.to_pylist()
    assert (ids[parsed_graph.sources[0]], ids[parsed_graph.targets[0]]) == endpoints


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ('{"id":1},{"id":"1"}', "two nodes"),
        ('{"id":1},{"id":2}', "position"),
        ('{"id":"a"}', "matches no node"),
        ('{"data":{"id":"a"}}', "Cytoscape"),
        ('{"key":"a"}', "graphology"),
        ("[" * 999, "nests"),
        ("{", "not valid JSON"),
    ],
    ids=range(7),
)
def test_read_rejects_invalid_file(tmp_path, nodes, message):
    with pytest.raises(gssl.InputError, match=message):
        read_single_link(tmp_path, nodes, 0, 1)


@pytest.mark.parametrize("indent", [None, 2])
def test_write_is_idempotent_and_networkx_reads_it(tmp_path, indent):
    graph, special_class = nx.path_graph(4), '<"&\n猫'
    nx.set_node_attributes(graph, {0: special_class, 3: "b"}, "c")
    paths = [tmp_path / f"{name}.json" for name in "abc"]
    paths[0].write_text(json.dumps(nx.node_link_data(graph), indent=indent))
    for input_path, output_path in (paths[:2], paths[1:]):
        with output_path.open("wb") as output:
            result = gssl.classify(gssl.read(input_path), "c", method="rendezvous")
            node_link.write_annotated_copy(input_path, result.columns(), output)
    assert paths[1].read_bytes() == paths[2].read_bytes()
    written = nx.node_link_graph(json.loads(paths[2].read_text()))
    assert written.nodes[1]["gssl_label"] == written.nodes[0]["c"] == special_class
    assert written.edges == graph.edges


@pytest.mark.parametrize("value", [2, "2"])
def test_d3_value_is_the_weight(tmp_path, value):
    links = [{"source": 0, "target": 1, "value": value}, {"source": 1, "target": 2, "value": 1}]
    links[1]["value"] = type(value)(1)
    path = tmp_path / "g.json"
    path.write_text(json.dumps({"nodes": [{"c": "x"}, {}, {"c": "y"}], "links": links}))
    result = gssl.classify(gssl.read(path), "c", method="rendezvous")
    assert result.columns().values["gssl_p_x"][1] == pytest.approx(2 / 3, abs=1e-4)
