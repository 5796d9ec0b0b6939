"""GML parsing and writing, including files exported by other tools."""

import io
import math
import pickle
import warnings

import igraph
import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl
from gssl_files.graphs import gml
from gssl_files.limits import MAX_VALUE_BYTES
from gssl_graph import InputError
from gssl_graph.graph import Columns
from shared_data import get_shared_path

PATH_GRAPH = """Creator "x # y"
# A "comment [
graph [
  node [
    id 0
    label "a"
    big 123456789012345678901234567890
    graphics [ x 1.50 fill "#FF0000" Line [ point [ x 1 ] ] ]
    kind "A" # note
  ]
  node [ id 1 label "b" ]
  node [id 2 label "c" kind "B"]
  edge [ source 0 target 1 weight 2.5 ]
  edge [ source 1 target 2 ]
]
"""


@pytest.fixture
def save_file(tmp_path):
    def save_file(content):
        path = tmp_path / "g.gml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save_file


def load_columns(loaders):
    columns = {name: load() for name, load in pickle.loads(pickle.dumps(loaders)).items()}
    return {
        name: column if isinstance(column, list) else column.tolist()
        for name, column in columns.items()
    }


def read_contents(path):
    parsed_graph = gml.read_graph(path)
    endpoints = list(zip(parsed_graph.sources.tolist(), parsed_graph.targets.tolist(), strict=True))
    return (
        parsed_graph.ids.to_pylist(),
        endpoints,
        load_columns(parsed_graph.columns),
        load_columns(parsed_graph.edge_columns),
    )


def write_annotated(path, labels, **extra_columns):
    values = {"gssl_label": np.array(list(labels.values()), object)}
    values |= {name: np.array(column) for name, column in extra_columns.items()}
    columns = Columns(gssl.Graph(list(labels), [0], [1]), "gssl", values, [])
    gml.write_annotated_copy(path, columns, output := io.BytesIO())
    return output.getvalue()


@pytest.mark.parametrize(
    ("name", "node_count", "edge_count", "class_count"),
    [("polbooks", 105, 441, 3), ("football", 115, 616, 12)],
)
def test_newman_data_sets_match_igraph(name, node_count, edge_count, class_count):
    path = get_shared_path(f"files/{name}.gml")
    ids, endpoints, columns, _ = read_contents(path)
    with warnings.catch_warnings(action="ignore"):  # igraph warns about the & in TexasA&M.
        reference = igraph.Graph.Read_GML(str(path))
    assert (len(ids), len(endpoints)) == (node_count, edge_count)
    assert [tuple(sorted(pair)) for pair in endpoints] == reference.get_edgelist()
    assert (columns["label"], columns["value"]) == (reference.vs["label"], reference.vs["value"])
    result = gssl.classify(gssl.read(path), "value", method="rendezvous")
    assert len(set(result.labels.values())) == class_count


@pytest.mark.parametrize(
    "text",
    [
        PATH_GRAPH,
        "\ufeff" + PATH_GRAPH,
        *(PATH_GRAPH.replace("\n", newline) for newline in ("\r\n", "\r", "\n\n")),
    ],
)
def test_read_ignores_bom_and_newline_style(save_file, text):
    assert read_contents(save_file(text)) == (
        ["0", "1", "2"],
        [(0, 1), (1, 2)],
        {
            "label": ["a", "b", "c"],
            "big": [123456789012345678901234567890, None, None],
            "kind": ["A", None, "B"],
            "graphics.x": [1.5, None, None],
            "graphics.fill": ["#FF0000", None, None],
        },
        {"weight": [2.5, None]},
    )
    assert gml.read_graph(save_file(text)).directed is False


def test_read_parses_networkx_output(tmp_path):
    values = ['<"&amp;猫\n', 1, 1.0, 1e-30, -math.inf, "1", ["a", "b"], ["a"], [], [1, 2.5]]
    graph = nx.path_graph(len(values) + 1, nx.MultiDiGraph)
    graph.add_edge(0, 1)
    nx.set_node_attributes(graph, dict(enumerate([*values, math.nan])), "v")
    nx.write_gml(graph, path := tmp_path / "g.gml")
    _, endpoints, columns, _ = read_contents(path)
    assert repr(columns["v"]) == repr([*values, None])
    assert endpoints == list(graph.edges())
    assert gml.read_graph(path).directed is True


def test_read_parses_igraph_output(tmp_path):
    graph = igraph.Graph([(0, 1), (1, 2)], edge_attrs={"weight": [1e-7, 2.5]})
    graph.vs["text"], graph.vs["number"] = ['猫 "&', "b", "c"], [1, math.nan, 2.5]
    graph.write_gml(str(path := tmp_path / "g.gml"))
    _, _, columns, edge_columns = read_contents(path)
    assert repr(columns) == repr({"text": graph.vs["text"], "number": [1, None, 2.5]})
    assert edge_columns == {"weight": [1e-7, 2.5]}


def test_read_parses_gephi_unquoted_ids_weights_and_mixed_edges(save_file):
    path = save_file(
        'graph\n[\nCreator "Gephi"\nnode\n[\nid n0\nok true\nn 1\n]\nnode [ id "n 1" ]\n'
        'edge [ id 0 source n0 target "n 1" value 2.0 directed 1 ]\n'
        "edge [ id 1 source n0 target n0 value 3.0 directed 0 ]\n]"
    )
    ids, endpoints, columns, edge_columns = read_contents(path)
    assert (ids, endpoints, columns["ok"]) == (["n0", "n 1"], [(0, 1), (0, 0)], ["true", None])
    assert edge_columns["weight"] == [2.0, 3.0]
    assert gml.read_graph(path).directed.tolist() == [True, False]


def test_ids_are_verbatim_and_edges_may_precede_nodes(save_file):
    path = save_file(
        "Graph [ Directed 1 Edge [ Source 007 Target -7 ] Node [ ID 7 ] Node [ ID 007 ] "
        'Node [ ID -7 url "?a&copy=1&#xD800;&eacute;" ] ]'
    )
    url = [None, None, "?a&copy=1&#xD800;é"]
    assert read_contents(path) == (["7", "007", "-7"], [(1, 2)], {"url": url}, {})
    assert gml.read_graph(path).directed is True


def test_read_accepts_graph_without_edges(save_file):
    assert read_contents(save_file("graph [ node [ id 1 ] ]")) == (["1"], [], {}, {})
    assert read_contents(save_file("graph [ ]")) == ([], [], {}, {})


def test_parallel_edges_are_summed(save_file):
    edges = "edge [ source 0 target 1 ] " * 3 + "edge [ source 1 target 2 ]"
    path = save_file(f'graph [ node [ id 0 k "A" ] node [ id 1 ] node [ id 2 k "B" ] {edges} ]')
    result = gssl.classify(gssl.read(path), "k", method="rendezvous")
    assert result["1"] == pytest.approx({"A": 0.75, "B": 0.25})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("graph [ node [ id 1 ]\nnode [ id 1 ] ]", "line 2: node '1' is listed twice"),
        ('graph [ node [ label "a" ] ]', "exactly one `id`"),
        ("graph [ node [ id 1 ] edge [ source 1 source 1 target 1 ] ]", "exactly one `source`"),
        ("graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", "endpoint '2' is not a node id"),
        ("graph [ node [ id 1 label New York City ] ]", "no quotation marks"),
        ("graph [ node [ id 1 label ] ]", "label has no value"),
        ("graph [ node [ id 1 2 3 ] ]", "2 is not a valid key"),
        ("graph [ directed 2 ]", "0 or 1"),
        ("graph [ ] graph [ ]", "second graph"),
        ("graph [ ] node [ id 1 ]", "not directly within"),
        ("graph [ ] ]", "has no matching"),
        ("# nothing", "no `graph"),
        ("a [ " * 1000, "levels deep"),
        (b'graph [\nlabel "\xe9" ]', "line 2: the file is not UTF-8"),
        pytest.param(f'graph [ a "{"x" * MAX_VALUE_BYTES}" ]', "longer than", id="long"),
    ],
)
def test_read_rejects_invalid_file(save_file, content, message):
    with pytest.raises(InputError, match=message):
        gml.read_graph(save_file(content))


def test_read_rejects_every_truncation(save_file):
    for length in range(len(PATH_GRAPH.rstrip())):
        with pytest.raises(InputError):
            gml.read_graph(save_file(PATH_GRAPH[:length]))


@pytest.mark.parametrize("label", ['<"&amp;', "a\nb\x01", "猫", "[]", "] # [", 7, 1e-30])
def test_classes_round_trip(save_file, label):
    text = PATH_GRAPH.replace('# A "comment [\n', "")  # NetworkX fails on its unpaired quote.
    labels = {"2": label, "extra": "x", "0": None, "1": label}
    path = save_file(
        write_annotated(save_file(text), labels, gssl_confidence=[1e-9, 1, np.nan, 0.5])
    )
    expected = nx.parse_gml(text)
    expected.nodes["b"].update(gssl_label=label, gssl_confidence=0.5)
    expected.nodes["c"].update(gssl_label=label, gssl_confidence=1e-9)
    assert read_contents(path)[2]["gssl_label"] == [None, label, label]
    if label != "[]":  # NetworkX reads this string as an empty list.
        assert nx.utils.graphs_equal(nx.read_gml(path), expected)


def test_igraph_reads_written_file(save_file):
    path = save_file(
        write_annotated(save_file(PATH_GRAPH.replace("# note", "")), dict.fromkeys("012", '<"&'))
    )
    with warnings.catch_warnings(action="ignore"):  # igraph warns that it skips `graphics`.
        assert igraph.Graph.Read_GML(str(path)).vs["gssl_label"] == ['<"&'] * 3


@pytest.mark.parametrize("text", [PATH_GRAPH, "\ufeff" + PATH_GRAPH.replace("\n", "\r\n")])
def test_second_write_replaces_only_the_result(save_file, text):
    labels = dict.fromkeys("012", "A")
    first_output = write_annotated(save_file(text), labels)
    stale = write_annotated(save_file(text), dict.fromkeys("012", "B"), gssl_p_B=[1.0] * 3)
    assert write_annotated(save_file(stale), labels) == first_output
    assert write_annotated(save_file(first_output), dict.fromkeys("012")) == text.encode()


def test_removing_result_keeps_adjacent_tokens_separate(save_file):
    path = save_file(
        'graph [ node [ id 0 # c\n gssl_p_a [ b 1 ] ] node [ id 1 gssl_label "x"k 2 ] ]'
    )
    path = save_file(write_annotated(path, {"0": "A", "1": None}))
    assert read_contents(path)[2] == {"gssl_label": ["A", None], "k": [None, 2]}


def test_write_supports_node_that_ends_with_unquoted_value(save_file):
    path = save_file(
        write_annotated(save_file("graph [ node [ id 0 ok true ] ]"), {"0": "A", "1": "B"})
    )
    assert read_contents(path)[2] == {"ok": ["true"], "gssl_label": ["A"]}
