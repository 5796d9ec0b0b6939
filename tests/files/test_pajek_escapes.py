"""Quotes and backslashes in Pajek files, which different tools escape differently."""

import networkx as nx
import pytest

import gssl_graph as gssl

TEXTS = [
    'the "new" one',
    'x"y',
    "C:\\dir\\",
    "a\\\\b",
    '\\"',
    "%5",
    "[1-5]",
    "R&amp;D",
    "a\tb",
    "007",
]


@pytest.mark.parametrize("text", TEXTS)
def test_networkx_text_round_trips(tmp_path, text):
    graph = nx.Graph([(text, "other", {"note": text}), ("other", "third")])
    nx.set_node_attributes(graph, {text: text, "third": "plain"}, "topic")
    nx.write_pajek(graph, tmp_path / "g.net")
    gssl.classify(tmp_path / "g.net", "topic", method="pgp").write(tmp_path / "g.paj")
    for name in ("g.net", "g.paj"):
        loaded = gssl.read(tmp_path / name)
        assert loaded.columns["label"] == [text, "other", "third"]
        assert loaded.columns["topic"] == [text, None, "plain"]
        assert loaded.parsed_graph.edge_columns["note"]() == [text, None]


@pytest.mark.parametrize(
    ("vertices", "expected"),
    [
        (
            '*vertices 2\n1 "the "new" one" 0.0 0.0 ellipse\n2 x"y 0.0 0.0 box',
            ['the "new" one', 'x"y'],
        ),
        (
            '*vertices 2\n1 "C:\\my dir\\" 0.0 0.0 box\n2 a\\\\b 0.0 0.0 box',
            ["C:\\my dir\\", "a\\\\b"],
        ),
        ('*Vertices 2\n1 "C:\\" 0.1 0.2 0.5\n2 "a\\\\b" 0.1 0.2 0.5', ["C:\\", "a\\\\b"]),
        ('*Vertices 2\n1 "a\\\\b"\n2 "Jos&#233;" % comment', ["a\\\\b", "José"]),
        ('*Vertices 2\n1 "a \\"b\\""\n2 "c\\\\d"', ['a "b"', "c\\d"]),
    ],
    ids=["networkx 3.6 quotes", "networkx 3.6 backslashes", "pajek", "entities", "escaped"],
)
def test_escapes_are_decoded_only_if_all_rows_use_them(tmp_path, vertices, expected):
    (path := tmp_path / "g.net").write_text(f"{vertices}\n*edges\n1 2 1.0\n")
    assert gssl.read(path).columns["label"] == expected


def test_unpaired_word_after_the_shape_is_rejected(tmp_path):
    (path := tmp_path / "g.net").write_text("*Vertices 1\n1 a 0 0 box topic New York\n*Edges\n")
    with pytest.raises(gssl.InputError, match=r"'box topic New York'. Put quotes"):
        gssl.read(path)
