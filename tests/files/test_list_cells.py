"""Cells that list several classes, or several values in a `links` column."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

import gssl_graph as gssl
from gssl_graph.cli import main

EDGES = pd.DataFrame({"source": ["a", "u"], "target": ["u", "b"]})
CAST_EDGES = [("f1", "cast:ann"), ("f1", "cast:bob"), ("f2", "cast:bob"), ("f2", "cast:cy")]


@pytest.fixture
def classify_cells(tmp_path):
    def classify_cells(cells, **options):
        nodes = pd.DataFrame({"id": ["a", "b", "u"][: len(cells)], "topic": cells})
        nodes.to_csv(path := tmp_path / "nodes.csv", index=False)
        result = gssl.classify(gssl.read(EDGES, path, **options), "topic", method="rendezvous")
        return {node: result.labels[node] for node in result.known}

    return classify_cells


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["[x, y]", "[y]", "[]"], {"a": {"x", "y"}, "b": {"y"}}),
        (["[Film Noir, 01]", "[1]", "null"], {"a": {"Film Noir", "01"}, "b": {"1"}}),
        (['["x, y", "z"]', '["z"]', "null"], {"a": {"x, y", "z"}, "b": {"z"}}),
        (["['x' 'y']", "['y']"], {"a": {"x", "y"}, "b": {"y"}}),
        (["[1, 2]", "[2]"], {"a": {"1", "2"}, "b": {"2"}}),
        (["[1 2]", "[2]"], {"a": {"1", "2"}, "b": {"2"}}),
        (["[np.str_('x'), np.str_('y')]", "[np.str_('y')]"], {"a": {"x", "y"}, "b": {"y"}}),
        (['{x,"y z"}', "{x}", "{}"], {"a": {"x", "y z"}, "b": {"x"}}),
        (["{'x', 'y'}", "{'y'}", "set()"], {"a": {"x", "y"}, "b": {"y"}}),
        (["('x', 'y')", "('y',)", "()"], {"a": {"x", "y"}, "b": {"y"}}),
        (["('x', 'y')", "('z', 'w')"], {"a": "('x', 'y')", "b": "('z', 'w')"}),
        (["{AB-12}", "{CD-34}"], {"a": "{AB-12}", "b": "{CD-34}"}),
        (["[0, 10]", "[10, 20]"], {"a": "[0, 10]", "b": "[10, 20]"}),
        (["[0, 1]", "[1, 0]"], {"a": "[0, 1]", "b": "[1, 0]"}),
        (["[deleted]", "spam"], {"a": "[deleted]", "b": "spam"}),
    ],
)
def test_bracketed_labels_are_parsed_as_lists_or_single_classes(classify_cells, cells, expected):
    assert classify_cells(cells) == expected


def test_lists_among_single_classes_need_a_separator(classify_cells):
    cells = ["[x, y]", "z"]
    with pytest.raises(gssl.InputError, match="label_separator=','"):
        classify_cells(cells)
    assert classify_cells(cells, label_separator=",") == {"a": {"x", "y"}, "b": {"z"}}
    assert classify_cells(cells, label_separator="") == {"a": "[x, y]", "b": "z"}


def create_films(casts):
    return pd.DataFrame({"id": [f"f{index + 1}" for index in range(len(casts))], "cast": casts})


def list_edges(graph):
    return [graph.edge(index) for index in range(graph.edge_count)]


@pytest.mark.parametrize("container", [list, tuple, set, np.array])
def test_list_cells_in_frames_give_an_edge_per_entry(container):
    films = create_films([container(["ann", "bob"]), container(["bob", "cy"]), container([]), None])
    assert list_edges(gssl.read(films, links="cast")) == CAST_EDGES


@pytest.mark.parametrize("name", ["films.csv", "films.parquet", "films.jsonl"])
def test_list_cells_in_files_give_an_edge_per_entry(tmp_path, name):
    films, path = create_films([["ann", "bob"], ["bob", "cy"], [], None]), tmp_path / name
    if path.suffix == ".jsonl":
        films.to_json(path, orient="records", lines=True)
    else:
        getattr(films, f"to_{path.suffix[1:]}")(path, index=False)
    assert list_edges(gssl.read(path, links="cast")) == CAST_EDGES


@pytest.mark.parametrize("separator", ";|,")
def test_delimited_link_values_require_link_separator(separator):
    films = create_films([f"ann{separator} bob", f"bob{separator}cy"])
    with pytest.raises(gssl.InputError, match=rf"link_separator='\{separator}'"):
        gssl.read(films, links="cast")
    assert list_edges(gssl.read(films, links="cast", link_separator=separator)) == CAST_EDGES
    assert gssl.read(films, links="cast", link_separator="").edge_count == 2


@pytest.mark.parametrize(
    "values",
    [
        ["Salem, OR", "Bend, OR", "1 Main St, Salem, OR"],
        ["Acme, Inc", "Acme", "Zed, Inc"],
        ["Mozilla (X11; Linux)", "Mozilla (X11; BSD)"],
        ["[unknown]", "ann"],
    ],
)
def test_punctuation_in_a_link_value_needs_no_separator(values):
    assert gssl.read(create_films(values), links="cast").edge_count == len(values)


def test_suggested_links_flag_is_accepted(tmp_path, capsys):
    (path := tmp_path / "p.csv").write_text("id,payer,payee,fraud\n1,ann,bob,no\n2,bob,cy,yes\n")
    command = ["classify", str(path), "--label", "fraud", "--method", "pgp"]
    assert main([*command, "--links", "payer", "payee"]) == 1
    advice = re.search("Pass (.*) if that is one node", capsys.readouterr().err)[1]
    assert main([*command, *shlex.split(advice)]) == 0
    assert advice == "--links payer=party payee=party"


def test_mappings_in_link_columns_are_rejected():
    with pytest.raises(gssl.InputError, match=r"column 'cast'.*Extract the field"):
        gssl.read(create_films(['[{"id": 1, "name": "ann"}]']), links="cast")


def test_adjacency_list_error_suggests_links(tmp_path):
    (path := tmp_path / "e.csv").write_text('source,target\na,"[b, c]"\nb,[c]\n')
    with pytest.raises(gssl.InputError, match=r"id='source' and links=\['target=id'\]"):
        gssl.read(path)
    graph = gssl.read(path, id="source", links=["target=id"])
    assert list_edges(graph) == [("a", "b"), ("a", "c"), ("b", "c")]
