"""GEXF parsing and writing, including files exported by other tools."""

import io
import re
from collections import Counter
from xml.etree.ElementTree import canonicalize

import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl
from gssl_files.graphs import gexf
from gssl_graph.graph import Columns
from shared_data import get_shared_path

TOPIC = '<attributes class="node"><attribute id="0" title="topic" type="string"/></attributes>'
DYNAMIC_TOPIC = TOPIC.replace('"node"', '"node" mode="dynamic"')
WEIGHT = """<attributes class="edge" mode="dynamic">
<attribute id="weight" title="Weight" type="double"/></attributes>"""
EDGES = """<edge source="a" target="u" label="x"/><edge source="u" target="b" weight="2"/>
<edge source="u" target="b"/>"""


def format_values(*texts, key="0"):
    elements = (f'<attvalue for="{key}" value="{text}"/>' for text in texts)
    return f"<attvalues>{''.join(elements)}</attvalues>"


NODES = (
    f'<node id="a">{format_values("A")}</node><node id="u" label="U"/>'
    f'<node id="b">{format_values("B")}</node>'
)


def create_document(nodes=NODES, edges=EDGES, attributes=TOPIC, graph=""):
    return (
        f'<gexf xmlns="http://www.gexf.net/1.2draft" version="1.2"><graph {graph}>{attributes}'
        f"<nodes>{nodes}</nodes><edges>{edges}</edges></graph></gexf>"
    )


@pytest.fixture
def save_file(tmp_path):
    def save_file(content):
        path = tmp_path / "saved.gexf"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save_file


@pytest.mark.parametrize(
    "text",
    [
        create_document(),
        create_document(f'<node id="group"><nodes>{NODES}</nodes></node>'),
        create_document(NODES.replace(format_values("A"), format_values("A", "A"))),
        create_document(NODES.replace("for=", "id=")),
        create_document(
            NODES.replace(
                format_values("A"), format_values("A") + '<viz:size xmlns:viz="urn:viz" value="1"/>'
            )
        ),
        create_document(
            edges=EDGES.replace(' weight="2"/>', f">{format_values(2, key='weight')}</edge>"),
            attributes=TOPIC + WEIGHT,
        ),
        create_document().replace("<nodes>", '<nodes count="99999999999">'),
    ],
)
def test_weights_default_to_one_and_parallel_edges_are_summed(save_file, text):
    result = gssl.classify(gssl.read(save_file(text)), "topic", method="rendezvous")
    assert result["u"] == pytest.approx({"A": 0.25, "B": 0.75})


@pytest.mark.parametrize("key", ["weight", "7"])
def test_dynamic_weight_overrides_static_weight(save_file, key):
    edges = EDGES.replace(' weight="2"/>', f' weight="9">{format_values(2, key=key)}</edge>')
    declared = TOPIC + WEIGHT.replace('"weight"', f'"{key}"')
    text = create_document(edges=edges.replace('label="x"', 'weight="4"'), attributes=declared)
    assert list(gexf.read_graph(save_file(text)).edge_columns["weight"]()) == [4, 2, 1]
    with pytest.raises(gssl.InputError, match="two values for 'weight'"):
        gexf.read_graph(save_file(text.replace("dynamic", "static"))).edge_columns["weight"]()


def test_edge_type_overrides_default_direction(save_file):
    assert gexf.read_graph(save_file(create_document())).directed.tolist() == [False] * 3
    directed = 'defaultedgetype="directed"'
    assert (
        gexf.read_graph(save_file(create_document(graph=directed))).directed.tolist() == [True] * 3
    )
    edges = EDGES.replace('label="x"', 'type="mutual"').replace('weight="2"', 'type="undirected"')
    mixed = gexf.read_graph(save_file(create_document(edges=edges, graph=directed)))
    assert mixed.directed.tolist() == [False, False, True]


def test_label_and_kind_attributes_become_columns(save_file):
    parsed_graph = gexf.read_graph(
        save_file(create_document(edges=EDGES.replace('weight="2"', 'kind="01"')))
    )
    assert parsed_graph.columns["label"]() == [None, "U", None]
    assert parsed_graph.edge_columns["label"]() == ["x", None, None]
    assert parsed_graph.edge_columns[parsed_graph.relation]() == ["default", "01", "default"]
    assert "weight" not in parsed_graph.edge_columns


def test_declared_label_is_separate_from_label_attribute(save_file):
    columns = gexf.read_graph(
        save_file(create_document(attributes=TOPIC.replace("topic", "label")))
    ).columns
    assert (columns["label"](), columns["gexf label"]()) == (["A", None, "B"], [None, "U", None])


@pytest.mark.parametrize(
    ("type_name", "text", "expected"),
    [
        ("integer", "1", 1),
        ("long", "9007199254740993", 9007199254740993),
        ("float", "1.5", 1.5),
        ("boolean", "True", True),
        ("string", "01", "01"),
        ("liststring", "a|b, c", ["a", "b, c"]),
        ("liststring", "a;b", ["a", "b"]),
        ("liststring", "[a, 'b, c', &quot;d\\&quot;&quot;]", ["a", "b, c", 'd"']),
        ("liststring", "[]", None),
        ("listinteger", "[1, 2]", [1, 2]),
    ],
)
def test_values_and_defaults_are_parsed_by_declared_type(save_file, type_name, text, expected):
    declared = TOPIC.replace('"string"/>', f'"{type_name}"><default>{text}</default></attribute>')
    nodes = f'<node id="a">{format_values(text)}</node><node id="b"/>'
    column = gexf.read_graph(save_file(create_document(nodes, "", declared))).columns["topic"]()
    assert repr(column) == repr([expected] * 2)


def test_dynamic_values_are_rejected_only_when_loaded(save_file):
    edges = f'<edge source="a" target="u">{format_values(1, 2, key="weight")}</edge>'
    text = create_document(
        NODES.replace(format_values("A"), format_values("A", "C")), edges, graph='mode="dynamic"'
    )
    text = re.sub('(value="[A1]")', r'\1 end="5"', re.sub('(value="[C2]")', r'\1 start="6"', text))
    parsed_graph = gexf.read_graph(save_file(text))
    with pytest.raises(gssl.InputError, match="node 'a' has two values for 'topic'"):
        parsed_graph.columns["topic"]()
    with pytest.raises(gssl.InputError, match="edge number 1 has two values for 'weight'"):
        parsed_graph.edge_columns["weight"]()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (create_document()[:-3], "not well-formed"),
        ("<graphml/>", "not <gexf>"),
        ("<gexf/>", "no <graph>"),
        ('<!DOCTYPE gexf [<!ENTITY e "A">]>' + create_document(), "entity 'e'"),
        (create_document(NODES + NODES), "listed twice"),
        (create_document(edges='<edge source="a" target="z"/>'), "endpoint 'z' is not a node id"),
        (create_document(edges='<link source="a" target="b"/>'), "unexpected element <link>"),
        (create_document(edges=EDGES.replace("label", "type")), "no type value 'x'"),
        (create_document(attributes=TOPIC + TOPIC.replace("topic", "other")), "two attributes"),
        (
            create_document('<node id="a"><nodes>' * 200 + "</nodes></node>" * 200),
            "nests more than",
        ),
    ],
    ids=lambda value: value[-24:],
)
def test_read_rejects_invalid_file(save_file, text, message):
    with pytest.raises(gssl.InputError, match=message):
        gexf.read_graph(save_file(text))


def test_gephi_export_matches_networkx():
    path, label = get_shared_path("files/gephi-lesmiserables.gexf"), "Modularity Class"
    graph, reference = gssl.read(path), nx.read_gexf(path)
    assert list(zip(graph.nodes, graph.column(label), strict=True)) == list(reference.nodes(label))
    edges = Counter((*graph.edge(i), w) for i, w in enumerate(graph.edge_column("weight")))
    assert edges == Counter(reference.edges(data="weight", default=1))
    assert (len(graph.nodes), edges.total()) == (77, 254)
    assert gssl.classify(graph, label, method="rendezvous")["0.0"][0] == 1


def write_annotated(path, labels, **extra_columns):
    graph = gssl.Graph(list(reversed(labels)), [0], [1])
    columns = {name: np.full(len(labels), value) for name, value in extra_columns.items()}
    columns["gssl_label"] = np.array([labels[node] for node in graph.nodes], object)
    output = io.BytesIO()
    gexf.write_annotated_copy(path, Columns(graph, "gssl", columns, []), output)
    return output.getvalue()


def test_write_adds_result_and_preserves_other_content(save_file):
    path = get_shared_path("files/gephi-lesmiserables.gexf")
    labels = {node: row % 3 for row, node in enumerate(nx.read_gexf(path))}
    first_output = write_annotated(path, labels, gssl_p_old=0.1)
    without_result = re.sub(rb'\s*<att\w+ \w+="gssl_[^>]*>', b"", first_output)
    assert canonicalize(without_result, with_comments=True) == canonicalize(
        from_file=path, with_comments=True
    )
    assert dict(nx.read_gexf(save_file(first_output)).nodes("gssl_label")) == labels
    assert write_annotated(save_file(first_output), labels) == write_annotated(path, labels)


@pytest.mark.parametrize(
    "text",
    [
        create_document(),
        create_document(
            '<node id="a"/><node id="u"><attvalues/></node><node id="b"></node>', attributes=""
        ),
        create_document('<node id="a"/><node id="u"/><node id="b"/>', attributes=DYNAMIC_TOPIC),
        create_document(f'<node id="u"><nodes>{NODES}</nodes></node>').replace(
            '<node id="u" label="U"/>', ""
        ),
    ],
)
def test_write_escapes_special_characters_in_classes(save_file, text):
    labels = {"a": None, "u": '"/><&{0}', "b": "猫\r\n\tx"}
    before, first_output = nx.read_gexf(save_file(text)), write_annotated(save_file(text), labels)
    after = nx.read_gexf(save_file(first_output))
    assert {node: data.pop("gssl_label", None) for node, data in after.nodes.items()} == labels
    assert dict(after.nodes.items()) == dict(before.nodes.items())
    assert write_annotated(save_file(first_output), labels) == first_output
