"""Pajek parsing and writing, including files exported by other tools."""

import io
import pickle
import warnings
from collections import Counter

import igraph
import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl
from gssl_files.graphs import pajek
from gssl_graph import InputError
from gssl_graph.graph import Columns
from shared_data import get_shared_path

PROJECT = """% A comment
*Network three
*Vertices 3
2 "b % c" 0.1 0.2 0.5 box ic Red
1 a
*Arcs
1 2 2.5 c Blue
% Another
*Edges
2 3 % why

*Partition party
*Vertices 3
1
999999998
2
*Permutation order
*Vertices 3
3
2
1
*Vector size
*Vertices 3
0.5
9999998
999999998
"""


@pytest.fixture
def save_file(tmp_path):
    def save_file(content, name="g.paj"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save_file


def read_columns(path):
    loaders = pickle.loads(pickle.dumps(pajek.read_graph(path).columns))
    return {name: list(load()) for name, load in loaders.items()}


def read_links(path, column="weight"):
    parsed_graph = pajek.read_graph(path)
    fields = [parsed_graph.sources + 1, parsed_graph.targets + 1]
    fields.append(np.broadcast_to(parsed_graph.directed, parsed_graph.sources.shape))
    if column in parsed_graph.edge_columns:
        fields.append(pickle.loads(pickle.dumps(parsed_graph.edge_columns[column]))())
    return list(zip(*fields, strict=True))


def write_annotated(path, labels, **extra_columns):
    values = {"gssl_label": np.array(list(labels.values()), object)}
    values |= {name: np.array(column) for name, column in extra_columns.items()}
    columns = Columns(gssl.Graph(list(labels), [0], [1]), "gssl", values, [])
    pajek.write_annotated_copy(path, columns, output := io.BytesIO())
    return output.getvalue()


def test_polbooks_project_matches_gml_version():
    path = get_shared_path("files/polbooks.paj")
    columns = read_columns(path)
    gml_graph = nx.read_gml(get_shared_path("files/polbooks.gml"))
    assert (len(columns["label"]), len(read_links(path))) == (105, 441)
    assert columns["partition"] == columns["position"]
    assert sorted(Counter(columns["position"]).values()) == [13, 43, 49]
    degrees = Counter(end for link in read_links(path) for end in link[:2])
    assert sorted(degrees.values()) == sorted(degree for _, degree in gml_graph.degree)
    result = gssl.classify(gssl.read(path), "partition", method="rendezvous")
    assert set(result.labels.values()) == {1, 2, 3}


def test_network_is_read_with_separate_partition_file():
    network = get_shared_path("files/pajek-studentgov/StudentGov.net")
    positions = [2, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1]
    assert [link[2] for link in read_links(network)] == [True] * 41
    partition = network.with_suffix(".clu")
    assert pajek.read_vertex_values(partition) == (["StudentGov", "partition"], positions)
    result = gssl.classify(gssl.read(network, partition), "partition", method="rendezvous")
    assert list(result.labels.values()) == positions


@pytest.mark.parametrize(
    "text",
    [
        PROJECT,
        "\ufeff" + PROJECT.replace("*Vertices", " *VERTICES").replace("*Arcs", "*arcs"),
        *(PROJECT.replace("\n", newline) for newline in ("\r\n", "\r", " \t\n\n")),
    ],
)
def test_read_ignores_bom_case_and_newline_style(save_file, text):
    path = save_file(text)
    assert pajek.read_graph(path).ids.to_pylist() == ["1", "2", "3"]
    assert read_links(path) == [(1, 2, True, 2.5), (2, 3, False, 1)]
    assert read_columns(path) == {
        "label": ["a", "b % c", None],
        "x": [None, 0.1, None],
        "y": [None, 0.2, None],
        "z": [None, 0.5, None],
        "shape": [None, "box", None],
        "ic": [None, "Red", None],
        "party": [1, None, 2],
        "partition": [1, None, 2],
        "size": [0.5, 9999998, None],
    }
    assert type(read_columns(path)["party"][0]) is int


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("3\n*Arcslist\n1 2 3 2\n2\n3 1", [(1, 2, 1), (1, 3, 1), (1, 2, 1), (3, 1, 1)]),
        ("3\n*Arcs\n*Edgeslist\n1 2 3\n*Arcslist\n*Edges", [(1, 2, 0), (1, 3, 0)]),
        ("2\n*Matrix\n0 2\n0.5 0", [(1, 2, 1, 2), (2, 1, 1, 0.5)]),
        ("3 1\n*Matrix\n4 5", [(1, 2, 0, 4), (1, 3, 0, 5)]),
        ("2\n*Edges 2\n1 2 +1e2 [1-3]\n1\t2\t.5", [(1, 2, 0, 100), (1, 2, 0, 0.5)]),
    ],
)
def test_read_parses_every_link_section_type(save_file, text, links):
    assert read_links(save_file(f"*Vertices {text}")) == links


def test_two_mode_network_rejects_single_mode_partition(save_file):
    parsed_graph = pajek.read_graph(
        save_file("*Vertices 3 1\n*Edges\n1 2\n*Partition p\n*Vertices 1\n4")
    )
    assert parsed_graph.columns["mode"]().tolist() == [1, 2, 2]
    with pytest.raises(InputError, match="1 values, but the network has 3"):
        parsed_graph.columns["p"]()


def test_relations_are_read_from_headings_and_rows(save_file):
    path = save_file('*Vertices 2\n*Arcs :1 "is fond"\n1 2\n*Edges :2\n1 2\n*Arcs\n1: 2 1\n2 2')
    assert pajek.read_graph(path).relation == "relation"
    assert [link[3] for link in read_links(path, "relation")] == ["is fond", "2", "is fond", "0"]


def test_duplicate_column_names_get_numeric_suffixes(save_file):
    parts = "".join(f"*Partition label\n*Vertices 1\n{k}\n" for k in (5, 6))
    columns = read_columns(save_file(f"*Vertices 1\n1 a\n*Edges\n{parts}"))
    assert columns == {"label": [5], "label 2": [6], "label 3": ["a"]}


def test_read_parses_networkx_and_igraph_output(tmp_path):
    graph = nx.karate_club_graph()
    nx.write_pajek(graph, path := tmp_path / "g.net")
    assert read_columns(path)["club"] == [club for _, club in graph.nodes(data="club")]
    assert read_links(path) == [(a + 1, b + 1, False, w) for a, b, w in graph.edges(data="weight")]
    names = ['猫 "x"', "b"]
    igraph.Graph([(1, 0)], True, vertex_attrs={"id": names, "name": names}).write_pajek(str(path))
    assert (read_columns(path)["label"], read_links(path)) == (names, [(2, 1, True)])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2", "line 1: expected a heading"),
        ("% nothing", "no .Vertices"),
        ("*Vertices many\n*Edges", "expected the vertex count"),
        ("*Vertices 2000000000\n*Edges", "would grow"),
        ("*Vertices 2\n*Edges\n0 1", "line 3: expected a vertex number from 1 to 2"),
        ("*Vertices 2\n*Edges\n1 2 1,5", "line 3: expected two vertex numbers"),
        ("*Vertices 2\n*Edges\n1 2 heavy", "line 3: expected two vertex numbers"),
        ("*Vertices 2\n*Edges\n1", "line 3: expected two vertex numbers"),
        ("*Vertices 2\n1 a\n1 b\n*Edges", "listed once"),
        ('*Vertices 2\n1 "a\n*Edges', "line 2: expected a vertex"),
        ("*Vertices 2\n1 a", "truncated"),
        ("*Vertices 2\n*Edges 2\n1 2", "truncated"),
        ("*Vertices 2\n*Matrix\n0 1 1", "truncated"),
        ("*Vertices 2\n*Edges\n*Partition p", "truncated"),
        ("*Vertices 2\n*Edges\n*Partition p\n*Vertices 2\n1", "truncated"),
        ("*Vertices 2\n*Edges\n*Network b", "second network"),
        ("*Vertices 2\n*Links\n1 2", "unsupported section .links"),
        (b'*Vertices 1\n1 "\xe9"\n*Edges', "line 2: the file is not UTF-8"),
    ],
)
def test_read_rejects_invalid_file(save_file, content, message):
    with pytest.raises(InputError, match=message):
        pajek.read_graph(save_file(content))


def test_read_values_parses_vector_file(save_file):
    path = save_file("*Vertices 2\n0.5\n999999998\n", "age.vec")
    assert pajek.read_vertex_values(path) == (["age", "vector"], [0.5, None])
    with pytest.raises(InputError, match="truncated"):
        pajek.read_vertex_values(save_file("*Vertices 2\n0.5\n", "age.vec"))


@pytest.mark.parametrize("label", ['<"&', "a\n*Edges\x00\u2028", "猫", "7", 7, 999999998, True])
def test_classes_round_trip(save_file, label):
    before = read_columns(save_file(PROJECT))
    labels = {"3": label, "extra": 4, "2": None, "1": 4}
    written = write_annotated(save_file(PROJECT), labels, gssl_confidence=[1e-9, 1, np.nan, 0.5])
    assert written.startswith(PROJECT.encode())
    after = read_columns(save_file(written))
    assert repr(after.pop("gssl_label")) == repr([4, None, label])
    assert after == {**before, "gssl_confidence": [0.5, None, 1e-9]}


def test_integer_classes_are_cluster_numbers_and_igraph_reads_output(save_file):
    written = write_annotated(save_file("*Vertices 2\n*Arcs\n2 1 3"), {"1": 7, "2": 0})
    assert written.endswith(b"*Vertices 2\n7\n0\n")
    with warnings.catch_warnings(action="ignore"):  # igraph warns that it skips partitions.
        graph = igraph.Graph.Read_Pajek(str(save_file(written)))
    assert (graph.get_edgelist(), graph.es["weight"]) == ([(1, 0)], [3])


@pytest.mark.parametrize("text", [PROJECT, "\ufeff*Vertices 3\r\n*Edges\r\n1 2\r\n% End"])
def test_second_write_replaces_the_result(save_file, text):
    labels = dict.fromkeys("123", "A")
    stale = write_annotated(save_file(text), dict.fromkeys("123", "B"), gssl_p_B=[1.0] * 3)
    assert write_annotated(save_file(stale), labels) == write_annotated(save_file(text), labels)


def test_networkx_strings_with_quotes_and_brackets_are_not_split(tmp_path):
    classes = ['the "new" one', 'a 12"', "[unknown]", 'x"y']
    graph = nx.path_graph(classes)
    nx.set_node_attributes(graph, dict(zip(graph, classes, strict=True)), "kind")
    nx.write_pajek(graph, path := tmp_path / "g.net")
    assert pajek.read_graph(path).columns["kind"]() == classes
    assert pajek.read_graph(path).columns["label"]() == classes


@pytest.mark.parametrize("suffix", ["", " % why"])
def test_missing_weights_default_to_one(save_file, suffix):
    parsed_graph = pajek.read_graph(save_file(f"*Vertices 3\n*Edges\n1\t2\n2  3 2.5\n3 1{suffix}"))
    assert (parsed_graph.sources.tolist(), parsed_graph.targets.tolist()) == ([0, 1, 2], [1, 2, 0])
    assert parsed_graph.edge_columns["weight"]().tolist() == [1, 2.5, 1]
