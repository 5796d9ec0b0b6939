"""Edge lists and node tables in common text dialects."""

import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gssl_graph as gssl

EDGES = "source,target,weight\na,u,0.5\nu,b,1.5\n"
NODES = "id,topic\na,A\nu,\nb,B\n"


@pytest.fixture
def read_tables(tmp_path):
    def read_tables(edges=EDGES, nodes=NODES, **options):
        for name, text in {"edges.csv": edges, "nodes.csv": nodes}.items():
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return gssl.read(tmp_path / "edges.csv", tmp_path / "nodes.csv", **options)

    return read_tables


def predict_probabilities(graph, node="u", **options):
    return gssl.classify(graph, "topic", method="rendezvous", **options)[node]


EXPECTED_PROBABILITIES = pytest.approx({"A": 0.25, "B": 0.75})


@pytest.mark.parametrize(
    "reformat",
    [
        str,
        str.rstrip,
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", ", "),
        lambda text: text.replace(",", "   "),
        lambda text: "Links from Ann to Bob\n" + text.replace(",", " ").replace(".", ","),
        lambda text: "Exported by,Ann,May\n\n" + text,
        lambda text: "sep=|\n" + text.replace(",", "|") + "# the end\n",
        lambda text: "".join('"' + row.replace(",", '" "') + '"\n' for row in text.split()),
        lambda text: "".join('"' + row.replace(",", '", "') + '"\n' for row in text.split()),
        lambda text: text.replace("\n", ",\n"),
        lambda text: text.replace("\n", "\n\n  \n,,\n,\n"),
        lambda text: "\ufeffRésumé of the survey\n\n# by Ann, 2024\n" + text,
        lambda text: text.replace(text.split()[0], text.split()[0].title()),
        lambda text: "".join('"' + row.replace(",", '","') + '"\n' for row in text.split()),
    ],
)
def test_reformatted_file_gives_the_same_result(read_tables, reformat):
    graph = read_tables(reformat(EDGES), reformat(NODES))
    assert graph.nodes == ["a", "u", "b"]
    assert predict_probabilities(graph) == EXPECTED_PROBABILITIES


def test_ids_and_classes_are_read_as_text(read_tables):
    ids = ["007", "7", "7.10", "7.1", "1e3", "1000", "NA", "null", "true", "#1", " x", "é"]
    edges = "source,target\n" + "".join(f"hub,{node}\n" for node in ids)
    graph = read_tables(edges, "id,topic\n007,01\n7,1\n")
    assert sorted(graph.nodes) == sorted([*ids, "hub"])
    assert predict_probabilities(graph, "hub") == pytest.approx({"01": 0.5, "1": 0.5})


def test_weights_of_repeated_edges_are_summed(read_tables):
    assert (
        predict_probabilities(read_tables("source,target,weight\na,u,1\nu,b,2\nu,b,1\n"))
        == EXPECTED_PROBABILITIES
    )


def test_columns_are_found_by_name_and_edges_are_directed(read_tables):
    graph = read_tables("weight,to,from\n1,a,u\n3,b,u\n9,u,a\n", "topic,id\nA,a\nB,b\n")
    assert predict_probabilities(graph, direction="out") == EXPECTED_PROBABILITIES


def test_gephi_type_column_makes_edges_undirected(read_tables):
    graph = read_tables("Source,Target,Type,Weight\na,u,Undirected,1\nu,b,Undirected,3\n")
    assert predict_probabilities(graph, direction="out") == EXPECTED_PROBABILITIES


def test_isolated_labeled_node_is_kept_with_a_warning(read_tables):
    with pytest.warns(gssl.InputWarning, match="on no edge: 1, such as 'z'"):
        result = gssl.classify(read_tables(nodes=NODES + "z,C\n"), "topic")
    assert result.known == ["a", "b", "z"]


def test_edge_table_without_rows_needs_features(read_tables):
    graph = read_tables("source,target\n", "id,topic,x\na,A,1\nu,,2\nv,,8\nb,B,9\n")
    for options in ({}, {"names": "x"}):
        with pytest.raises(gssl.InputError, match=r"no edges.*features or knn"):
            predict_probabilities(graph, **options)
    assert predict_probabilities(graph, knn=gssl.KNN("x", k=1)) == {"A": 1, "B": 0}


def test_na_label_requires_the_missing_option(read_tables):
    nodes = "id,topic\na,A\nu,NA\nb,B\n"
    with pytest.raises(gssl.InputError, match="missing='NA'"):
        predict_probabilities(read_tables(nodes=nodes))
    assert predict_probabilities(read_tables(nodes=nodes, missing="NA")) == EXPECTED_PROBABILITIES
    assert predict_probabilities(read_tables(nodes=nodes, missing=""), missing="")["NA"] == 1
    with pytest.raises(gssl.InputError, match="missing='NA'"):
        predict_probabilities(read_tables(nodes=nodes + "z,\n"))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"edges": ""}, "edges.csv: .*empty"),
        ({"edges": "p,q\na,u\nu,b\n"}, "source='p' target='q'.*edge_columns="),
        ({"edges": "a\tlikes\tu\nu\tlikes\tb\n"}, "edge_columns="),
        ({"edges": "from to\nto u\nu from\n"}, "names are also ids"),
        ({"edges": "0,1 0,2\n0,2 0,3\n"}, "separator is ambiguous"),
        ({"edges": "a u\n#python b\n"}, "data or a comment"),
        ({"edges": EDGES + "# by Ann, 2024, May\n"}, "data or a comment"),
        ({"edges": "source target\na u\nNew York u\n"}, "more cells than the others"),
        ({"edges": "a u\nu"}, "differ in their number of cells"),
        (
            {"edges": "%%MatrixMarket matrix coordinate pattern general\n3 3 2\n1 2\n"},
            "differ in their number of cells",
        ),
        ({"nodes": 'a A\n#b "B c"\n'}, "data or a comment"),
        ({"edges": "7 5\nRoute 66 5\n"}, "differ in their number of cells"),
        ({"edges": "a u 1\n#t u\nu b 3\n"}, "data or a comment"),
        ({"edges": "0,1\n0,2\n"}, "could be column indices.*source='0' target='1'"),
        ({"nodes": "0,1\na,A\n"}, "could be column indices.*id='NAME'"),
        ({"edges": "0,5,6\n1,6,7\n"}, r"could be row indices.*\['index', 'source', 'target'\]"),
        ({"edges": '"","V1","V2"\n"1","a","u"\n'}, "source='V1' target='V2'"),
        ({"edges": '"source","target"\n"a","u",1\n"u","b",3\n'}, "wrong number of cells"),
        ({"nodes": ",paper,topic\n0,2,A\n1,0,B\n"}, "id='paper' .* id=''"),
        ({"edges": "source;target;weight\na;u;1.000\nu;b;300\n"}, "decimals or thousands"),
        ({"edges": EDGES + "a,b,NA\n"}, "missing='NA'"),
        ({"edge_columns": "source,target,weight"}, "is already a header"),
        ({"source": "source", "target": "source"}, "the same column"),
        ({"edges": EDGES.encode("utf-16")}, "not UTF-8"),
        ({"nodes": NODES + "Total,2\n"}, "appears to be a total"),
        ({"nodes": "id,topic\nu,\nz,A\n"}, "no labeled node is on an edge"),
        ({"edges": "a,u\nfrom,to\nu,b\n"}, "line 1 .* could be data"),
        ({"edges": EDGES + EDGES}, "row 3 .* repeats the header"),
        ({"edges": EDGES + "a,,1\n"}, "row 3 .* no 'target'"),
        ({"edges": EDGES + "a,u,1,5\n"}, "wrong number of cells"),
        ({"edges": EDGES + "a,b,heavy\n"}, r"edge \('a', 'b'\) has weight 'heavy'"),
        ({"edges": EDGES + "a,b,nan\n"}, r"edge \('a', 'b'\) has weight nan"),
        ({"edges": "source;target;weight\na;u;1,250\n"}, "decimals or thousands"),
        ({"edges": EDGES + "a, u,1\n"}, "'u' and ' u' differ only in spaces"),
        ({"edges": EDGES + "é,e\u0301,1\n"}, "Unicode normalization"),
        ({"nodes": "id,topic\na,A B\nb,A\xa0B\n"}, "classes .* differ only in how"),
        ({"edges": (EDGES + "a,u,1\n" * 5000 + "é\n").encode("cp1252")}, "not UTF-8"),
        ({"edges": "source,target,Source\na,u,b\n"}, "several columns"),
        ({"nodes": "paper,topic\na,A\n"}, "nodes.csv: no header names 'id'"),
        ({"nodes": NODES + "a,B\n"}, "'a' is listed twice"),
        ({"nodes": "id,topic\n1,A\n"}, "no id in the node table is in the graph"),
        ({"nodes": 'id,topic\na,"A\nb,B\n'}, "never closed"),
        ({"nodes": "id,topic,topic\na,A,B\n"}, "several columns"),
        ({"nodes": "id,topics\na,A\n"}, "Did you mean 'topics'"),
        ({"nodes": "id,topic\na,é\n".encode("cp1252")}, "not UTF-8"),
    ],
)
def test_ambiguous_or_invalid_file_is_rejected(read_tables, files, message):
    with pytest.raises(gssl.InputError, match=message):
        predict_probabilities(read_tables(**files))


def test_read_file_larger_than_one_block(read_tables):
    ids = [f"a-long-node-name-{number:030}" for number in range(100_000)]
    edges = "source,target\n" + "".join(f"{node},u\n" for node in ids)
    graph = read_tables(edges)
    assert [graph.nodes[index] for index in graph.sources] == ids
    assert {graph.nodes[index] for index in graph.targets} == {"u"}


def test_parquet_keeps_types_and_matches_ids_as_text(tmp_path):
    edges = {"source": [1, 2], "target": [2.0, 3.0], "weight": [1, 3]}
    pq.write_table(pa.table(edges), tmp_path / "edges.parquet")
    nodes = {"id": pa.array(["3", "1"]).dictionary_encode(), "topic": [9, 5]}
    pq.write_table(pa.table(nodes), tmp_path / "nodes.parquet")
    graph = gssl.read(tmp_path / "edges.parquet", tmp_path / "nodes.parquet")
    assert predict_probabilities(graph, "2") == pytest.approx({5: 0.25, 9: 0.75})


@pytest.mark.parametrize(
    "name", ["absent.csv", "truncated.parquet", "graph.docx", "empty_directory"]
)
def test_error_names_the_unreadable_path(tmp_path, name):
    (tmp_path / "truncated.parquet").write_bytes(b"PAR1")
    (tmp_path / "graph.docx").touch()
    (tmp_path / "empty_directory").mkdir()
    with pytest.raises(gssl.InputError) as raised:
        gssl.read(tmp_path / name)
    assert str(raised.value).startswith(f"{tmp_path / name}: ")


def test_graph_can_be_pickled(read_tables):
    graph = read_tables(EDGES.replace("weight", "Weight"), "id,topic,note\na,A,NA\nb,B,x\n")
    assert predict_probabilities(pickle.loads(pickle.dumps(graph))) == EXPECTED_PROBABILITIES


@pytest.mark.parametrize(
    "edges",
    [
        "a u 0.5\nu b 1.5\n",
        "a,u,0.5\nu,b,1.5",
        "a, u, 0.5\nu, b, 1.5\n",
        "a;u;0,5\nu;b;1,5\n",
        "a u 0,5\nu b 1,5\n",
        "a\tu\t0.5\t\nu\tb\t1.5\t\n",
        "% sym weighted\n% 2 3 3\n  a  u\t1 1300000\n\nu b 3 1300001\r\n",
        "#Edges from a to b, 2024\na u 1 # the first\n# u b 9\nu b 3\n",
        "# note\n" * 500 + "a u 1\nu b 3\n",
        "# FromNodeId\tToNodeId\tweight\na\tu\t1\nu\tb\t3\n",
        "# source target year weight\na u 2001 1\nu b 2002 3\n",
        "a,u,{'from': 1, 'to': 2}\nu,b,{'weight': np.float64(3.0), 'new': np.True_}\n",
        "a u {}\nu b {'weight': 3, 'note': 'x # y'}\n",
    ],
)
def test_read_headerless_edge_table(read_tables, edges):
    graph = read_tables(edges)
    assert (len(graph.targets), predict_probabilities(graph)) == (2, EXPECTED_PROBABILITIES)


def test_ids_that_start_like_comments_are_kept(read_tables):
    graph = read_tables("#a #u 1\n#u #b 3\n", "id topic\n#a A\n#b B\n", comment="")
    assert predict_probabilities(graph, "#u") == EXPECTED_PROBABILITIES
    assert (
        predict_probabilities(read_tables("#a #u 1\n#u #b 3\n", "id,topic\n#a,A\n#b,B\n"), "#u")
        == EXPECTED_PROBABILITIES
    )


@pytest.mark.parametrize(
    ("nodes", "label"), [("a A\nb B\n", "label"), ("a,x y,A\nb,z,B\n", "3"), ("a A\nu\nb B", "2")]
)
def test_read_headerless_node_table(read_tables, nodes, label):
    assert (
        gssl.classify(read_tables(nodes=nodes), label, method="rendezvous")["u"]
        == EXPECTED_PROBABILITIES
    )


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"edges": "Q,P,weight\nu,a,1\nb,u,3\n"}, {"source": "p", "target": "q"}),
        ({"edges": "1 a u\n3 u b\n"}, {"edge_columns": ["weight", "source", "target"]}),
        ({"edges": "a u 1\nu b 3\n"}, {"edge_columns": "source, target, weight"}),
        ({"nodes": ",topic\na,A\nb,B\n"}, {"id": ""}),
        ({"edges": "source;target;weight\na;u;1.000\nu;b;3000\n"}, {"decimal": ","}),
        ({"edges": "source;target;weight\na;u;0.125\nu;b;0.375\n"}, {}),
        ({"nodes": "topic,paper\nA,a\nB,b\n"}, {"id": "paper"}),
        ({"nodes": "A,a\nB,b\n"}, {"node_columns": ["topic", "id"]}),
        ({"edges": "source;target;weight\na;u;1,000\nu;b;3\n"}, {"decimal": ","}),
        ({"edges": "source;target;weight\na;u;1,000\nu;b;3000\n"}, {"decimal": "."}),
        ({"edges": "source;target;weight\na;u;1.000,5\nu;b;3.001,5\n"}, {}),
        ({"edges": "source;target;weight\na;u;1,000.5\nu;b;3,001.5\n"}, {}),
        ({"edges": EDGES + "//a,u,9\n"}, {"comment": "//"}),
        ({"edges": EDGES.replace(",", ":"), "nodes": NODES.replace(",", ":")}, {"separator": ":"}),
        (
            {"edges": EDGES.encode("utf-16"), "nodes": NODES.encode("utf-16")},
            {"encoding": "utf-16"},
        ),
    ],
)
def test_option_resolves_ambiguous_table(read_tables, files, options):
    assert predict_probabilities(read_tables(**files, **options)) == EXPECTED_PROBABILITIES


def test_konect_header_sets_direction_and_id_spaces(read_tables):
    assert (
        predict_probabilities(read_tables("% sym positive\na u 1\nu b 3\n"), direction="out")
        == EXPECTED_PROBABILITIES
    )
    graph = read_tables("% bip positive\n1 1 1\n2 1 3\n", "id,topic\nleft:1,A\nleft:2,B\n")
    assert predict_probabilities(graph, "right:1") == EXPECTED_PROBABILITIES


def test_read_mixed_directed_and_undirected_edges(read_tables):
    graph = read_tables("source,target,type,weight\na,u,Undirected,1\nu,b,Directed,3\n")
    assert predict_probabilities(graph) == EXPECTED_PROBABILITIES
    assert predict_probabilities(graph, direction="out") == EXPECTED_PROBABILITIES
    assert predict_probabilities(graph, direction="in") == {"A": 1, "B": 0}


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ("source,target,Weight (kg)\na,u,1\nu,b,3\n", r"weight='Weight \(kg\)'"),
        ("source,target,\na,u,1\nu,b,3\n", "weight='column3'"),
    ],
)
def test_unused_numeric_edge_column_issues_a_warning(read_tables, edges, message):
    with pytest.warns(gssl.InputWarning, match=message):
        assert predict_probabilities(read_tables(edges)) == {"A": 0.5, "B": 0.5}


def test_graph_is_reusable_with_different_column_roles(read_tables):
    graph = read_tables("source,target,kind\na,u,01\nu,b,1\n", "id,topic,x\na,A,01\nu,,2\nb,B,3\n")
    assert (
        predict_probabilities(graph, edge_type="kind", relation_weights={"01": 1, "1": 3})
        == EXPECTED_PROBABILITIES
    )
    assert gssl.classify(graph, "x", weight=None).classes == ("01", "2", "3")
    assert gssl.classify(graph, "topic", weight=None, features="x").classes == ("A", "B")


def test_row_over_the_size_limit_is_rejected(read_tables):
    with pytest.raises(gssl.InputError, match="longer than 8 MiB"):
        read_tables(EDGES + "a,u,1\n" * 300 + "x" * 2**25 + ",u,1\n")
