"""JSON from Neo4j's JavaScript driver, and node-link JSON with nonstandard endpoint keys."""

import json

import pytest

import gssl_graph as gssl


@pytest.fixture
def read_json(tmp_path):
    def read_json(document, **options):
        (path := tmp_path / "g.json").write_text(json.dumps(document))
        return gssl.read(path, **options)

    return read_json


def list_edges(graph):
    return [graph.edge(index) for index in range(graph.edge_count)]


def encode_integer(low, high=0):
    return {"low": low, "high": high}


def create_node(identity, **properties):
    return {"identity": identity, "labels": ["P"], "properties": properties}


def create_relationship(identity, start, end, weight):
    endpoints = {"start": start["identity"], "end": end["identity"]}
    properties = {"weight": encode_integer(weight)}
    return {
        "identity": encode_integer(identity),
        **endpoints,
        "type": "R",
        "properties": properties,
    }


DATE = {"year": encode_integer(2021), "month": encode_integer(9), "day": encode_integer(5)}
FIRST = create_node(encode_integer(132), topic=encode_integer(-1, -1), born=DATE)
MIDDLE = create_node(encode_integer(-1), codes=[encode_integer(7)])
LAST = create_node(encode_integer(132, 1), topic=encode_integer(2))
SEGMENTS = [
    (FIRST, create_relationship(0, FIRST, MIDDLE, 1), MIDDLE),
    (MIDDLE, create_relationship(1, MIDDLE, LAST, 3), LAST),
]
RECORDS = [{"keys": ["a", "r", "b"], "length": 3, "_fields": fields} for fields in SEGMENTS]
PATH = {
    "start": FIRST,
    "end": LAST,
    "segments": [{"start": a, "relationship": r, "end": b} for a, r, b in SEGMENTS],
}


@pytest.mark.parametrize("document", [RECORDS, {"records": RECORDS}, [{"_fields": [PATH]}]])
def test_driver_integers_are_decoded(read_json, tmp_path, document):
    graph, middle = read_json(document), str(2**32 - 1)
    assert list_edges(graph) == [("132", middle), (middle, str(2**32 + 132))]
    assert graph.columns["born"] == ["2021-09-05", None, None]
    assert graph.columns["codes"][graph.nodes.index(middle)] == [7]
    result = gssl.classify(graph, "topic", method="rendezvous")
    assert result[middle] == pytest.approx({-1: 0.25, 2: 0.75})
    result.write(tmp_path / "out.json")
    assert gssl.read(tmp_path / "out.json").columns["gssl_label"] == [-1, 2, 2]


@pytest.mark.parametrize(
    "endpoints", [{"start": None, "end": 1}, {"start": {"x": 1}, "end": 1}, {}]
)
@pytest.mark.parametrize(
    "fields", [{"identity": 5, "type": "R"}, {"id": 5, "type": "relationship"}]
)
def test_relationship_without_endpoint_is_rejected(read_json, fields, endpoints):
    with pytest.raises(gssl.InputError, match='needs a "start" and an "end"'):
        read_json([create_node(1), {**fields, **endpoints, "properties": {}}])


def test_driver_integers_are_valid_node_link_ids(read_json):
    nodes = [{"id": encode_integer(5)}, {"id": encode_integer(3)}]
    links = [{"source": encode_integer(3), "target": encode_integer(5)}]
    assert list_edges(read_json({"nodes": nodes, "links": links})) == [("3", "5")]


@pytest.mark.parametrize(
    ("source", "target", "options"),
    [("subject", "object", {}), ("from", "to", {}), ("x", "y", {"source": "x", "target": "y"})],
)
def test_endpoint_keys_are_detected_as_in_tables(read_json, source, target, options):
    document = {"nodes": [{"id": "a"}, {"id": "b"}], "edges": [{target: "a", source: "b"}]}
    graph = read_json(document, **options)
    assert (list_edges(graph), graph.directed, list(graph.edge_columns)) == ([("b", "a")], True, [])


def test_unknown_link_keys_error_suggests_settings(read_json):
    with pytest.raises(gssl.InputError, match="source='x' target='y'"):
        read_json({"nodes": [{"id": "a"}], "edges": [{"x": "a", "y": "a"}]})
