"""Results in graph files: those written by version 0.1 are read, and a write replaces them."""

import json
from pathlib import Path

import pytest
import rdflib
from lxml import etree
from rdflib.compare import isomorphic

import gssl_graph as gssl

VERSION_0_1_FILES = sorted((Path(__file__).parent / "written_by_0_1").iterdir())


def read_rows(path, *names):
    graph = gssl.read(path)
    return sorted(zip(*(graph.column(name) for name in names), strict=True))


@pytest.mark.parametrize("path", VERSION_0_1_FILES, ids=lambda path: path.suffix)
def test_earlier_results_are_read_and_replaced(tmp_path, path):
    actual = read_rows(path, "gssl_p_A", "gssl_p_B", "gssl_confidence", "gssl_label")
    expected = [(0, 1, 1, "B"), (0.25, 0.75, 0.75, "B"), (1, 0, 1, "A")]
    assert actual == [pytest.approx(row) for row in expected]

    graph, output_path = gssl.read(path), tmp_path / path.name
    topics = zip(graph.nodes, graph.column("topic"), strict=True)
    labels = {node: {"A": "X", "B": "Y"}[topic] for node, topic in topics if topic}
    gssl.classify(graph, labels, method="rendezvous").write(output_path)
    expected = [(0, "Y", True), (pytest.approx(0.25), "Y", False), (1, "X", True)]
    assert read_rows(output_path, "gssl_p_X", "gssl_label", "gssl_known") == expected
    assert "gssl_p_A" not in output_path.read_text()
    assert (gssl.read(output_path).nodes, gssl.read(output_path).edge_count) == (
        graph.nodes,
        graph.edge_count,
    )


def write_result_twice(tmp_path, name, text):
    (path := tmp_path / name).write_text(text, encoding="utf-8")
    for _ in range(2):
        gssl.classify(path, "c", method="rendezvous").write(path, overwrite=True)
    return path


def test_json_write_preserves_number_precision(tmp_path):
    literals = (
        '[123456789012345678901234567890, 0.10000000000000000001, 1e400, 1.50, NaN, "\\ud800é"]'
    )
    nodes = '[{"id": 1.50, "c": "x"}, {"id": 2, "c": "y"}]'
    text = f'{{"odd": {literals}, "nodes": {nodes}, "links": [{{"source": 1.50, "target": 2}}]}}'
    written = write_result_twice(tmp_path, "g.json", text).read_text(encoding="utf-8")
    assert literals in written
    assert json.loads(written, parse_float=str)["nodes"][0]["id"] == "1.50"
    with pytest.raises(gssl.InputError, match="duplicate key 'odd'"):
        write_result_twice(tmp_path, "g.json", text.replace("{", '{"odd": 1, ', 1))


def test_xml_write_preserves_comments_and_foreign_markup(tmp_path):
    fragments = [
        "<!-- top -->",
        "<?app x?>",
        "<!-- inner -->",
        '<z:a xmlns:z="urn:z"> b <z:c/></z:a>',
    ]
    text = """{}{}<graphml><graph><node id="a"><data key="c">{}x</data></node>
    <node id="b"><data key="c">y</data><data key="m">{}</data></node>
    <edge source="a" target="b"/></graph></graphml>""".format(*fragments)
    path = write_result_twice(tmp_path, "g.graphml", text)
    assert [item for item in fragments if item in path.read_text()] == fragments
    assert [item.text for item in etree.parse(path).iterfind(".//*[@key='gssl_label']")] == [*"xy"]


TURTLE = """# Who made this
@prefix e: <http://e/> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
e:a e:c "x" ; e:to [ e:to e:b ], _:mine ; e:list (1 2) ; e:n "007"^^xsd:int, 1.50, 1e3 ;
    e:text "chat"@fr, " a\\r\\n# b ", " ", "" .
e:b e:c "y" ; a e:Thing .
"""


@pytest.mark.parametrize("name", ["g.ttl", "g.rdf"])
def test_rdf_write_preserves_comments_prefixes_and_terms(tmp_path, monkeypatch, name):
    monkeypatch.setattr(rdflib, "NORMALIZE_LITERALS", False)
    text, prefix = TURTLE, "@prefix e: <http://e/>"
    if name == "g.rdf":
        text = rdflib.Graph().parse(data=text).serialize(format="xml") + "<!-- Who made this -->"
        prefix = 'xmlns:e="http://e/"'
    path = write_result_twice(tmp_path, name, text)
    assert (path.read_text().count("Who made this"), path.read_text().count(prefix)) == (1, 1)
    written = rdflib.Graph().parse(path)
    for triple in [candidate for candidate in written if candidate[1].startswith("urn:gssl:")]:
        written.remove(triple)
    original = rdflib.Graph().parse(data=text, format="xml" if name == "g.rdf" else "turtle")
    assert isomorphic(written, original)
