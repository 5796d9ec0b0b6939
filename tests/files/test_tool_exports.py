"""Graph files exported by Neo4j's tools and by yEd."""

import json

import pytest

import gssl_graph as gssl


def read_graph_text(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return gssl.read(tmp_path / name)


def check_neo4j_graph(graph):
    assert list(graph.column("labels")) == [["Fraud", "P"], ["P"], ["P"]]
    assert list(graph.column("tags")) == [["x", "é,\n"], None, ["y"]]
    assert list(graph.edge_column(graph.relation)) == ["PAYS", "KNOWS"]
    assert list(graph.edge_column("weight")) == [1, 3]
    assert (graph.sources.tolist(), graph.targets.tolist(), graph.directed) == (
        [0, 1],
        [1, 2],
        True,
    )


APOC_GRAPHML = r"""<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="tags" for="node" attr.name="tags" attr.type="string" attr.list="string"/>
<key id="labels" for="node" attr.name="labels" attr.type="string"/>
<key id="label" for="edge" attr.name="label" attr.type="string"/>
<key id="weight" for="edge" attr.name="weight" attr.type="long"/>
<graph id="G" edgedefault="directed">
<node id="n0" labels=":Fraud:P"><data key="labels">:Fraud:P</data>
<data key="tags">["x","\u00e9,\n"]</data></node>
<node id="n1" labels=":P"><data key="labels">:P</data></node>
<node id="n2" labels=":P"><data key="labels">:P</data><data key="tags">["y"]</data></node>
<edge id="e0" source="n0" target="n1" label="PAYS"><data key="label">PAYS</data>
<data key="weight">1</data></edge>
<edge id="e1" source="n1" target="n2" label="KNOWS"><data key="label">KNOWS</data>
<data key="weight">3</data></edge>
</graph></graphml>"""


@pytest.mark.parametrize(
    "removed_fragments",
    [
        [],
        [' attr.type="string"', ' attr.list="string"', ' attr.type="long"'],
        ['<data key="labels">:P</data>', '<data key="labels">:Fraud:P</data>'],
        ['<data key="label">PAYS</data>', '<data key="label">KNOWS</data>'],
    ],
    ids=["with types", "without types", "labels only as attributes", "types only as attributes"],
)
def test_read_parses_apoc_graphml(tmp_path, removed_fragments):
    text = APOC_GRAPHML
    for fragment in removed_fragments:
        text = text.replace(fragment, "")
    check_neo4j_graph(read_graph_text(tmp_path, "g.graphml", text))


def test_single_labels_are_scalars_and_list_items_are_typed(tmp_path):
    text = APOC_GRAPHML.replace(":Fraud:P", ":Fraud").replace('list="string"', 'list="double"')
    text = text.replace(r'"x","\u00e9,\n"', "0.5,2").replace('"y"', "")
    graph = read_graph_text(tmp_path, "g.graphml", text)
    assert list(graph.column("labels")) == ["Fraud", "P", "P"]
    assert list(graph.column("tags")) == [[0.5, 2], None, None]


NODES = [
    {"type": "node", "id": "0", "labels": ["Fraud", "P"], "properties": {"tags": ["x", "é,\n"]}},
    {"type": "node", "id": "1", "labels": ["P"]},
    {"type": "node", "id": "2", "labels": ["P"], "properties": {"tags": ["y"]}},
]
RELATIONSHIPS = [
    {"type": "relationship", "id": str(k), "label": label, "properties": {"weight": weight}}
    | {"start": {"id": str(k), "labels": NODES[k]["labels"]}, "end": {"id": str(k + 1)}}
    for k, (label, weight) in enumerate([("PAYS", 1), ("KNOWS", 3)])
]
ROWS = [{"a": NODES[k], "r": RELATIONSHIPS[k], "b": NODES[k + 1]} for k in (0, 1, 1)]


def to_browser_format(entity):
    common = {"identity": int(entity["id"]), "properties": entity.get("properties", {})}
    if entity["type"] == "node":
        return common | {"labels": entity["labels"]}
    return common | {"type": entity["label"]} | {e: int(entity[e]["id"]) for e in ("start", "end")}


@pytest.mark.parametrize(
    "documents",
    [
        NODES + RELATIONSHIPS,
        [NODES + RELATIONSHIPS],
        [{"nodes": NODES, "rels": RELATIONSHIPS}],
        [{"nodes": {n["id"]: n for n in NODES}, "rels": {r["id"]: r for r in RELATIONSHIPS}}],
        ROWS,
        [[{name: to_browser_format(entity) for name, entity in row.items()} for row in ROWS]],
    ],
    ids=["lines", "array", "object", "ids as keys", "query", "browser"],
)
def test_neo4j_json_layouts_round_trip(tmp_path, documents):
    graph = read_graph_text(tmp_path, "g.json", "\n".join(map(json.dumps, documents)))
    check_neo4j_graph(graph)
    gssl.classify(graph, {"0": "A", "2": "B"}, method="rendezvous").write(tmp_path / "out.json")
    check_neo4j_graph(written := gssl.read(tmp_path / "out.json"))
    assert list(written.column("gssl_p_A")) == pytest.approx([1, 0.25, 0])


YED = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns" xmlns:y="urn:yworks">
<key for="node" id="d6" yfiles.type="nodegraphics"/><graph edgedefault="directed">
<node id="n0"><data key="d6"><y:ShapeNode><y:NodeLabel hasText="false"/>
<y:NodeLabel>Ann<y:LabelModel/></y:NodeLabel><y:NodeLabel>boss</y:NodeLabel></y:ShapeNode></data>
</node><node id="n1"><data key="d6"><y:ShapeNode><y:NodeLabel/></y:ShapeNode></data></node>
<node id="n2"><data key="d4"><y:Label><y:Label.Text>Bob</y:Label.Text></y:Label></data></node>
<edge source="n0" target="n1"><data key="d9"><y:Arc><y:EdgeLabel>pays</y:EdgeLabel></y:Arc></data>
</edge></graph></graphml>"""
GML = """graph [ node [ id 0 LabelGraphics [ text "Ann" ] ] node [ id 1 ]
node [ id 2 LabelGraphics [ text "Bob" ] ]
edge [ source 0 target 1 LabelGraphics [ text "pays" ] ] ]"""
PAJEK = '*Vertices 3\n1 "Ann"\n3 "Bob"\n*Arcs\n1 2 1 l "pays"\n'


@pytest.mark.parametrize(("name", "text"), [("g.graphml", YED), ("g.gml", GML), ("g.net", PAJEK)])
def test_display_text_is_read_as_label(tmp_path, name, text):
    graph = read_graph_text(tmp_path, name, text)
    assert list(graph.column("label")) == ["Ann", None, "Bob"]
    assert list(graph.edge_column("label")) == ["pays"]


def test_yed_label_does_not_overwrite_declared_label(tmp_path):
    text = YED.replace('"n1">', '"n1"><data key="label">mine</data>', 1)
    columns = read_graph_text(tmp_path, "g.graphml", text).columns
    actual = [columns["label"][1], columns["yed label"][0], columns["label 2"][0]]
    assert actual == ["mine", "Ann", "boss"]
