"""GraphML parsing and writing, including files exported by other tools."""

import io
import pickle
import re
from collections import Counter
from xml.etree import ElementTree

import igraph
import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl
from gssl_files.graphs import graphml
from gssl_files.graphs.xml import document as xml
from gssl_files.limits import MAX_VALUE_BYTES
from gssl_graph.graph import Columns
from shared_data import get_shared_path

KEYS = """<key id="t" for="node" attr.name="topic" attr.type="string"/>
<key id="w" for="edge" attr.name="Weight" attr.type="double"><default>1.5</default></key>"""
NODES = """<node id="a"><data key="t">A</data></node><node id="u"/>
<node id="b"><data key="t">B</data></node>"""
EDGES = """<edge source="a" target="u"><data key="w">1</data></edge>
<edge source="u" target="b"/><edge source="u" target="b"/>"""
EXPECTED_PROBABILITIES = pytest.approx({"A": 0.25, "B": 0.75})


def create_document(body=NODES + EDGES, default="undirected", keys=KEYS):
    return f'<graphml>{keys}<graph edgedefault="{default}">{body}</graph></graphml>'


def add_namespace_prefix(text):
    text = text.replace("<", "<g:").replace("<g:/", "</g:")
    return text.replace("<g:graphml", '<g:graphml xmlns:g="urn:g"')


@pytest.fixture(autouse=True, params=[7, 2**17])
def chunk_size(request, monkeypatch):
    """Run each test with two parser chunk sizes, which must not affect the result."""
    if "oversized" not in request.node.name:
        min_size = 0 if "predict_probabilities" in request.fixturenames else 997
        monkeypatch.setattr(xml, "_CHUNK_BYTES", max(request.param, min_size))


@pytest.fixture
def predict_probabilities(tmp_path):
    def predict_probabilities(text, nodes=None, **options):
        (tmp_path / "graph.graphml").write_text(text, encoding="utf-8")
        graph = gssl.read(tmp_path / "graph.graphml", nodes)
        return gssl.classify(graph, "topic", method="rendezvous", **options)["u"]

    return predict_probabilities


@pytest.mark.parametrize(
    "text",
    [
        create_document(),
        create_document(EDGES + NODES),
        create_document(
            f'<node id="group"><graph edgedefault="undirected">{NODES}</graph></node>{EDGES}'
        ),
        create_document(
            NODES.replace(
                '"u"/>', '"u"><data key="y"><S xmlns="urn:y"><node/></S><node/></data></node>'
            )
            + EDGES
        ),
        create_document(NODES.replace(">A<", ">\n  <![CDATA[A]]>\n<") + EDGES),
        add_namespace_prefix(create_document()),
    ],
)
def test_defaults_apply_and_parallel_edges_are_summed(predict_probabilities, text):
    assert predict_probabilities(text) == EXPECTED_PROBABILITIES


def test_directed_attribute_overrides_edgedefault(predict_probabilities):
    assert predict_probabilities(create_document(), direction="out") == EXPECTED_PROBABILITIES
    assert predict_probabilities(create_document(default="directed"), direction="out") == {
        "A": 0,
        "B": 1,
    }
    directed_edges = create_document(NODES + EDGES.replace("<edge", '<edge directed="true"'))
    assert predict_probabilities(directed_edges, direction="out") == {"A": 0, "B": 1}


def test_node_table_overrides_file_labels(predict_probabilities, tmp_path):
    (tmp_path / "nodes.csv").write_text("id,Topic\nb,Y\na,X\n")
    assert predict_probabilities(create_document(), tmp_path / "nodes.csv") == pytest.approx(
        {"X": 0.25, "Y": 0.75}
    )


def test_keys_with_same_name_and_different_types_are_merged(predict_probabilities):
    graph = nx.Graph([("a", "u", {"weight": 0.5}), ("u", "b", {"weight": 2})])
    nx.set_node_attributes(graph, {"a": 1, "b": "1"}, "topic")
    assert predict_probabilities("".join(nx.generate_graphml(graph))) == pytest.approx(
        {1: 0.2, "1": 0.8}
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (create_document()[:-20], "not well-formed"),
        ("<gexf/>", "not <graphml>"),
        ("<graphml/>", "no <graph>"),
        ('<!DOCTYPE graphml [<!ENTITY e "A">]>' + create_document(), "entity 'e'"),
        (create_document(NODES + NODES), "node 'a' is listed twice"),
        (create_document(NODES + '<edge source="a"/>'), "no 'target' attribute"),
        (create_document(NODES + '<edge source="a" target="z"/>'), "endpoint 'z' is not a node id"),
        (create_document(NODES + "<hyperedge/>"), "hyperedge"),
        (create_document(NODES + "</graph><graph>"), "second graph"),
        (create_document(NODES + '<Edge source="a" target="b"/>'), "unexpected element <Edge>"),
        (create_document().replace("</graph>", f"</graph>{EDGES}"), "outside <graph>"),
        (create_document(NODES.replace("</data>", '</data><data key="t">C</data>')), "two values"),
        ('<!DOCTYPE graphml [<!ENTITY e SYSTEM "other.txt">]>' + create_document(), "entity 'e'"),
        ('<!DOCTYPE graphml SYSTEM "g.dtd">' + create_document().replace(">A<", ">&e;<"), "entity"),
        ('<!DOCTYPE graphml SYSTEM "g.dtd">' + create_document().replace('"u"', '"&e;"'), "entity"),
        ('<?xml version="1.0" encoding="utf-16"?>' + create_document(), "encoding"),
        ('<?xml version="1.0" encoding="hex"?>' + create_document(), "encoding"),
        (create_document(NODES + EDGES.replace(">1<", ">1,5<")), "double but has the value '1,5'"),
        ("<graphml>" + "<desc>" * 200_000, "nests more than 200"),
        ("<graphml><![CDATA[<", "not well-formed"),
        (create_document(default="both"), "edgedefault"),
        (create_document("<desc>" * 2000 + "</desc>" * 2000), "nests more than 200"),
    ],
    ids=lambda value: value[-24:],
)
def test_read_rejects_invalid_file(predict_probabilities, text, message):
    with pytest.raises(gssl.InputError, match=message):
        predict_probabilities(text)


@pytest.mark.parametrize(
    ("name", "label", "weight", "counts"),
    [
        ("gephi-miserables", "Modularity Class", "weight", (77, 254)),
        ("igraph-karate", "Faction", "weight", (34, 78)),
        ("tinkerpop-air-routes-small", "region", "dist", (47, 1390)),
    ],
)
def test_real_files_match_networkx(name, label, weight, counts):
    path = get_shared_path(f"files/{name}.graphml")
    graph, reference = gssl.read(path), nx.read_graphml(path)
    to_pair = tuple if reference.is_directed() else frozenset
    assert graph.directed == reference.is_directed()
    assert list(zip(graph.nodes, graph.column(label), strict=True)) == list(reference.nodes(label))
    edges = Counter((to_pair(graph.edge(i)), w) for i, w in enumerate(graph.edge_column(weight)))
    assert edges == Counter((to_pair((u, v)), w) for u, v, w in reference.edges(data=weight))
    assert (len(graph.nodes), edges.total()) == counts
    node, true_label = list(reference.nodes(label))[-1]
    assert gssl.classify(graph, label, method="rendezvous", weight=weight)[node][true_label] == 1


@pytest.fixture
def save_file(tmp_path):
    def save_file(content):
        path = tmp_path / "saved.graphml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save_file


def test_read_supports_mixed_edge_directions(save_file):
    inner = (
        '<node id="g"><graph edgedefault="directed"><edge source="a" target="b"/></graph></node>'
    )
    text = create_document(NODES + inner + EDGES + '<edge source="a" target="b" directed="true"/>')
    assert graphml.read_graph(save_file(text)).directed.tolist() == [
        True,
        False,
        False,
        False,
        True,
    ]


def test_tinkerpop_edge_label_is_the_relation():
    parsed_graph = graphml.read_graph(get_shared_path("files/tinkerpop-air-routes-small.graphml"))
    assert set(parsed_graph.edge_columns[parsed_graph.relation]()) == {"route"}


def test_pickled_columns_load_after_file_is_deleted(save_file):
    keys = KEYS.replace("string", "double")
    path = save_file(
        create_document(NODES.replace(">A<", ">1<").replace(">B<", ">2.5<") + EDGES, keys=keys)
    )
    parsed_graph = pickle.loads(pickle.dumps(graphml.read_graph(path)))
    path.unlink()
    assert repr(parsed_graph.columns["topic"]()) == "[1, None, 2.5]"
    assert list(parsed_graph.edge_columns["Weight"]()) == [1, 1.5, 1.5]


def test_read_rejects_every_truncation(save_file):
    text = create_document()
    for length in range(len(text)):
        with pytest.raises(gssl.InputError, match="not well-formed"):
            graphml.read_graph(save_file(text[:length]))


@pytest.mark.parametrize(("old", "new"), [(">A<", ">{}<"), ('"b"', '"{}"')])
def test_read_rejects_oversized_value(save_file, old, new):
    with pytest.raises(gssl.InputError, match="longer than"):
        graphml.read_graph(
            save_file(create_document().replace(old, new.format("x" * (MAX_VALUE_BYTES + 1)), 1))
        )


def write_annotated(path, labels, **extra_columns):
    graph = gssl.Graph(list(reversed(labels)), [0], [1])
    values = {"gssl_label": np.array([labels[node] for node in graph.nodes], object)}
    values |= {name: np.full(len(labels), value) for name, value in extra_columns.items()}
    output = io.BytesIO()
    graphml.write_annotated_copy(path, Columns(graph, "gssl", values, []), output)
    return output.getvalue()


def canonicalize_xml(content):
    return ElementTree.canonicalize(content, with_comments=True)


def remove_result(content):
    content = re.sub(rb'(\r?\n[ \t]*)?<key id="gssl_[^>]*>', b"", content)
    return re.sub(rb'(\r?\n[ \t]*)?<data key="gssl_[^<]*</data>', b"", content)


@pytest.mark.parametrize(
    "name", ["gephi-miserables", "igraph-karate", "tinkerpop-air-routes-small"]
)
def test_write_adds_result_and_preserves_other_content(save_file, name):
    path = get_shared_path(f"files/{name}.graphml")
    labels = {node: row % 3 for row, node in enumerate(nx.read_graphml(path))}
    first_output = write_annotated(path, labels, gssl_p_old=0.1)
    assert canonicalize_xml(remove_result(first_output)) == canonicalize_xml(path.read_bytes())
    assert dict(nx.read_graphml(save_file(first_output)).nodes("gssl_label")) == labels
    assert set(igraph.Graph.Read_GraphML(str(save_file(first_output))).vs["gssl_p_old"]) == {0.1}
    assert write_annotated(save_file(first_output), labels) == write_annotated(path, labels)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "iso-8859-1"])
def test_write_escapes_special_characters_in_any_encoding(save_file, encoding):
    declaration = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>\r\n'
    text = declaration + create_document().replace('"b"', '"é"').replace("\n", "\r\n")
    text = text.replace("<graphml>", '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">')
    labels = {"a": None, "u": '</data><"&]]>{0}', "é": "猫\r\n\tx"}
    path = save_file(write_annotated(save_file(text.encode(encoding)), labels | {"extra": "x"}))
    assert dict(nx.read_graphml(path).nodes("gssl_label")) == labels
    assert graphml.read_graph(path).columns["gssl_label"]() == list(labels.values())


def test_write_supports_prefixed_and_nested_nodes(save_file):
    keys = KEYS + '<key id="gssl_label" for="edge" attr.name="mine"/>'
    text = create_document(f'<node id="g"><graph>{NODES}</graph></node>{EDGES}', keys=keys)
    labels = {"g": True, "a": False, "u": True, "b": False}
    written = write_annotated(save_file(add_namespace_prefix(text)), labels)
    assert b'"g"><g:data key="gssl_label_">true</g:data><g:graph>' in written
    assert graphml.read_graph(save_file(written)).columns["gssl_label"]() == list(labels.values())


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"a": "\x01", "u": "x", "b": "x"}, "invalid in XML"),
        ({"a": 1, "u": "1", "b": 1}, "differ only in type"),
        ({"a": 1, "u": 1}, "'b' is not in the result"),
    ],
)
def test_write_rejects_invalid_result(save_file, labels, message):
    with pytest.raises(gssl.InputError, match=message):
        write_annotated(save_file(create_document()), labels)


def test_weight_attribute_is_read_as_edge_weight(save_file):
    edges = '<edge source="a" target="b" weight="2.5"/><edge source="b" target="a"/>'
    text = f'<graphml><graph><node id="a"/><node id="b"/>{edges}</graph></graphml>'
    assert graphml.read_graph(save_file(text)).edge_columns["weight"]() == [2.5, None]
