"""RDF parsing and writing, in Turtle, N-Triples and RDF/XML."""

import pickle

import pandas as pd
import pytest
import rdflib
from rdflib.compare import isomorphic

import gssl_graph as gssl
from gssl_files.graphs import rdf
from gssl_graph.errors import InputWarning
from shared_data import get_shared_path

TURTLE = """@prefix : <http://e/> . # [ a comment
:a :to :b, :b ; :in :X ; :name "<\\"&\\n猫" ; :word "cat"@en, "Katze"@de ; :n 1 .
:b :to [ :to :c ] . :c :to :d . :d :in :Y ; :name "d" .
:has <http://www.w3.org/2002/07/owl#inverseOf> :in . :X :has :b .
"""
BASE = "http://e/f/g"
ROOT = '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="http://e/">'


def save_file(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def test_label_triples_are_removed_from_edges_and_read_as_properties(tmp_path):
    full_graph = rdf.read_graph(save_file(tmp_path / "g.ttl", "\ufeff" + TURTLE))
    parsed_graph = full_graph.exclude_label_edges("http://e/in")
    assert (len(full_graph.sources), len(parsed_graph.sources)) == (8, 5)
    assert set(full_graph.ids.to_pylist()) - set(parsed_graph.ids.to_pylist()) == {
        "http://e/X",
        "http://e/Y",
    }
    first = [
        parsed_graph.columns[f"http://e/{name}"]()[0] for name in ("in", "word", "word@de", "n")
    ]
    assert first == ["http://e/X", "cat", "Katze", 1]


def test_entities_are_expanded_and_relative_iris_are_preserved(tmp_path):
    text = f"<!DOCTYPE r [<!ENTITY e 'http://e/'>]>{ROOT}<r:Description r:about='&e;a'>"
    text += "<e:p r:resource='#b'/><e:p r:resource='../c'/></r:Description></r:RDF>"
    assert rdf.read_graph(save_file(tmp_path / "g.owl", text)).ids.to_pylist() == [
        "http://e/a",
        "#b",
        "../c",
    ]


NESTED_ENTITIES = "".join(f"<!ENTITY e{i + 1} '{f'&e{i};' * 10}'>" for i in range(9))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "g.rdf",
            f"<!DOCTYPE r [<!ENTITY e0 'a'>{NESTED_ENTITIES}]>{ROOT}&e9;</r:RDF>",
            "more than",
        ),
        ("g.rdf", f"<!DOCTYPE r [<!ENTITY e SYSTEM 'g.rdf'>]>{ROOT}&e;</r:RDF>", "external"),
        ("g.rdf", ROOT + "<e:a>" * 300, "nests"),
        ("g.rdf", ROOT + "<e:a/>", "truncated"),
        ("g.ttl", "<a:a> <a:b> " + "<<( <a:a> <a:b> " * 300, "nests"),
        ("g.nt", "<a:a> <a:b> <a:c>", "truncated"),
        ("g.owl", "<Ontology><Declaration><Class IRI='#a'/></Declaration></Ontology>", "OWL/XML"),
        ("g.owl", TURTLE, "the file is Turtle"),
    ],
    ids=range(8),
)
def test_read_rejects_invalid_file(tmp_path, name, text, message):
    with pytest.raises(gssl.InputError, match=message):
        rdf.read_graph(save_file(tmp_path / name, text))


@pytest.mark.parametrize("label", ["in", "name"])
@pytest.mark.parametrize(
    ("suffix", "rdf_format"),
    [("ttl", "turtle"), ("nt", "nt"), ("rdf", "xml"), ("owl", "pretty-xml")],
)
def test_write_is_idempotent_and_preserves_triples(tmp_path, suffix, rdf_format, label):
    original = rdflib.Graph().parse(data=TURTLE, format="turtle")
    paths = [tmp_path / f"{name}.{suffix}" for name in "abc"]
    save_file(paths[0], original.serialize(format=rdf_format))
    result = gssl.classify(gssl.read(paths[0]), f"http://e/{label}", method="rendezvous")
    for input_path, output_path in (paths[:2], paths[1:]):
        with output_path.open("wb") as output:
            rdf.write_annotated_copy(input_path, result.columns(), output)
    assert paths[1].read_bytes() == paths[2].read_bytes()
    before, after = rdf.read_graph(paths[0]), rdf.read_graph(paths[2])
    assert (before.ids, before.targets.tolist()) == (after.ids, after.targets.tolist())
    written = rdflib.Graph().parse(paths[2])
    e, label_predicate = rdflib.Namespace("http://e/"), rdflib.URIRef("urn:gssl:gssl_label")
    assert written.value(e.a, label_predicate) == original.value(e.a, e[label])
    assert written.value(written.value(e.b, e.to), label_predicate) is not None
    for triple in [candidate for candidate in written if candidate[1].startswith("urn:gssl:")]:
        written.remove(triple)
    assert isomorphic(written, original)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16be", "iso-8859-1", "euc-jp"])
def test_rdf_xml_is_read_in_any_encoding(tmp_path, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?>\n{ROOT}<r:Description r:ID="é">'
    text += '<e:in>&#44256;é</e:in><e:to r:resource="b"/></r:Description></r:RDF>'
    path = tmp_path / "g.rdf"
    path.write_bytes(text.encode(encoding))
    for _ in range(2):
        gssl.classify(gssl.read(path), "in", method="rendezvous").write(path, overwrite=True)
    reference = rdflib.Graph().parse(path, publicID=BASE)
    assert list_predicted_labels(reference) == [("http://e/f/b", "고é"), (f"{BASE}#é", "고é")]


def test_write_preserves_relative_iris(tmp_path):
    text = '<a> <to> <../c>, </d>, <>, <#e> ; <in> "x" . @base <http://o/> . <a> <to> <z> .'
    path = save_file(tmp_path / "g.ttl", text)
    for _ in range(2):
        gssl.classify(gssl.read(path), "in", method="rendezvous").write(path, overwrite=True)
    nodes = ["http://e/c", "http://e/d", "http://e/f/a", BASE, f"{BASE}#e"]
    assert list_predicted_labels(rdflib.Graph().parse(path, publicID=BASE)) == [
        (node, "x") for node in nodes
    ]
    graph = pickle.loads(pickle.dumps(gssl.read(path)))
    assert list(graph.columns["gssl_label"]) == ["x"] * 5 + [None] * 2


def test_unasserted_quoted_triple_is_not_an_edge(tmp_path):
    text = "@prefix : <http://e/> . :a :to :b {| :weight 2 |} . :c :doubts <<( :a :to :c )>> ."
    with pytest.warns(InputWarning, match="are not edges: 1"):
        graph = gssl.read(save_file(tmp_path / "g.ttl", text))
    assert [graph.edge(k) for k in range(len(graph.sources))] == [("http://e/a", "http://e/b")]


PREFIXES = "@prefix : <http://e/> . " + "".join(
    f"@prefix {name.lower()}: <{getattr(rdflib, name)}> . " for name in ("RDF", "RDFS", "OWL")
)


@pytest.mark.parametrize(
    "annotation",
    [
        ":u :to :b {| :weight 3 |} .",
        ":u :to :b . << :u :to :b >> :weight 3 .",
        ":u :to :b . [ a rdf:Statement; rdf:subject :u; rdf:predicate :to; "
        "rdf:object :b; :weight 3 ] .",
        ":u :to :b . [ a owl:Axiom ; owl:annotatedSource :u ; owl:annotatedProperty :to ; "
        "owl:annotatedTarget :b ; :weight 3 ] .",
    ],
)
def test_triple_annotations_become_edge_properties(tmp_path, annotation):
    text = f'{PREFIXES} :a :in "A" ; :to :u {{| :weight 1 |}} . :b :in "B" . {annotation}'
    result = gssl.classify(save_file(tmp_path / "g.ttl", text), "in", method="rendezvous")
    assert len(result) == 3
    assert result["http://e/u"] == pytest.approx({"A": 0.25, "B": 0.75})


@pytest.mark.parametrize(
    "declared", ["owl:NamedIndividual", "owl:Thing", "rdfs:Resource", "[ a owl:Restriction ]"]
)
@pytest.mark.parametrize("label", ["type", "in"])
def test_declarations_are_neither_classes_nor_edges(tmp_path, declared, label):
    predicate = "a" if label == "type" else ":in"
    text = f"""{PREFIXES} <http://e/> a owl:Ontology . :A a owl:Class . :B a rdfs:Class .
    :to a owl:ObjectProperty, rdf:Property . :a a {declared} ; {predicate} :A ; :to :u .
    :u a {declared} ; :to :b, :c .
    :b {predicate} :B . :c {predicate} :B .
    :far a {declared} ; :to :off ."""
    result = gssl.classify(save_file(tmp_path / "g.ttl", text), label, method="rendezvous")
    assert result["http://e/u"] == pytest.approx({"http://e/A": 1 / 3, "http://e/B": 2 / 3})
    assert result.labels.get("http://e/far") is None
    assert len(result.columns().graph.nodes) == 6


@pytest.mark.parametrize(
    ("suffix", "rdf_format"), [(".ttl", "turtle"), (".nt", "nt"), (".rdf", "xml")]
)
def test_rdf_and_tables_give_equal_probabilities(tmp_path, suffix, rdf_format):
    directory = get_shared_path("graphs/aifb")
    edges, nodes = (pd.read_parquet(directory / f"{name}.parquet") for name in ("edges", "nodes"))
    edges, labeled_nodes = edges[::3].reset_index(drop=True), nodes[nodes["split"] == "train"]
    texts, base = set(nodes["id"][nodes["kind"] == "literal"]), rdflib.Namespace("http://e/")
    triples = rdflib.Graph()
    for source, target, relation in edges.itertuples(index=False):
        value = rdflib.Literal(target) if target in texts else base[target]
        triples.add((base[source], rdflib.URIRef(relation), value))
    links = edges[~edges["target"].isin(texts)]
    labeled_nodes = labeled_nodes[labeled_nodes["id"].isin({*links["source"], *links["target"]})][
        ["id", "label"]
    ]
    for node, label in labeled_nodes.itertuples(index=False):
        triples.add((base[node], base["group"], rdflib.Literal(label)))
    triples.serialize(path := tmp_path / f"g{suffix}", rdf_format, encoding="utf-8")
    actual = gssl.classify(gssl.read(path), "group", method="rendezvous")
    expected = gssl.classify(gssl.read(links, nodes=labeled_nodes), "label", method="rendezvous")
    for node, probabilities in expected.items():
        assert actual[f"{base}{node}"] == pytest.approx(probabilities, abs=1e-5)


def list_predicted_labels(graph):
    pairs = graph.subject_objects(rdflib.URIRef("urn:gssl:gssl_label"))
    return sorted((str(node), str(label)) for node, label in pairs)
