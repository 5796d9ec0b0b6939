"""`Result`, and the columns that it writes."""

import pickle
import re

import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl
from gssl_graph.graph import build_probability_names


@pytest.fixture
def graph():
    graph = nx.Graph()
    graph.add_weighted_edges_from([("u", "a", 1), ("u", "b", 5), ("u", "c", 2), ("x", "y", 1)])
    return graph


@pytest.fixture
def result(graph):
    return gssl.classify(graph, {"c": "C", "a": "A", "b": "B"}, method="rendezvous")


def test_result_maps_nodes_to_probabilities(result):
    assert list(result) == list(result.nodes) == list("uabcxy")
    assert result["u"] == pytest.approx({"A": 1 / 8, "B": 5 / 8, "C": 2 / 8})
    assert result["x"] == {}
    assert "z" not in result
    assert dict(result.labels) == {"u": "B", "a": "A", "b": "B", "c": "C", "x": None, "y": None}
    assert (result.known, result.unreached) == (list("abc"), list("xy"))
    assert np.isnan(result.probabilities[4:]).all()


def test_result_is_read_only(result):
    with pytest.raises(TypeError):
        result["u"] = {}
    with pytest.raises(ValueError, match="read-only"):
        result.probabilities[0] = 0
    result["u"].clear()
    assert len(result["u"]) == 3


def test_result_round_trips_through_pickle(result):
    assert pickle.loads(pickle.dumps(result)) == result


def test_repr_and_info_describe_run(result):
    assert repr(result).startswith("<Result: rendezvous, 6 nodes, 3 classes, 3 known, 2 unreached")
    info = result.info
    assert (info.method, info.direction, info.weight) == (gssl.Rendezvous(), "both", "weight")
    assert info.error_bound <= info.tol == 1e-6
    assert set(info.timings) == {"read", "build", "solve"}


@pytest.mark.parametrize("method", ["auto", "rendezvous", "pgp"])
@pytest.mark.parametrize("labels", [{0: "B", 10: "A"}, {0: "A", 10: "B"}])
def test_ties_resolve_to_first_class(method, labels):
    assert gssl.classify(nx.path_graph(11), labels, method=method).labels[5] == "A"


def test_to_pandas_matches_written_properties(result, graph):
    result.write(graph)
    table = result.to_pandas()
    assert table.index.name == "id"
    assert [*table.loc["u"].items(), ("gssl_provenance", "v2:54c38660")] == list(
        graph.nodes["u"].items()
    )
    assert table.loc["x"].isna().all()


def test_top_k_keeps_most_probable_classes(result, graph):
    result.write(graph, top_k=2)
    assert graph.nodes["u"] == pytest.approx(
        {"gssl_label": "B", "gssl_confidence": 5 / 8, "gssl_p_B": 5 / 8, "gssl_p_C": 2 / 8}
        | {"gssl_known": False, "gssl_provenance": "v2:54c38660"}
    )
    assert graph.nodes["x"] == {}


@pytest.mark.parametrize(
    "settings",
    [{"top_k": top_k} for top_k in (-1, 1.5, True, "2")]
    + [{"prefix": prefix} for prefix in ("", "1st", "my run", "é", "gssl_p", "a_p_b", None)],
)
def test_invalid_write_argument_writes_nothing(result, graph, settings):
    with pytest.raises(gssl.InputError, match=next(iter(settings))):
        result.write(graph, **settings)
    assert not any(graph.nodes.values())


def test_labels_are_written_as_python_scalars(graph):
    gssl.classify(graph, {"a": np.int64(1), "b": (1, 2), "c": np.str_("C")}).write(graph)
    assert repr([graph.nodes[node]["gssl_label"] for node in "abc"]) == "[1, '(1, 2)', 'C']"


@pytest.mark.parametrize(
    ("classes", "stems"),
    [
        (["Hi", "Officer"], ["Hi", "Officer"]),
        (["a b", "a_b"], ["a_b_2", "a_b"]),
        ([1, "1", -1, 1.5], ["1", "1_2", "minus_1", "1_5"]),
        (["café", "猫", "?", "!"], ["cafe", "u732b", "class", "class_2"]),
    ],
)
def test_probability_names_normalize_class_names(classes, stems):
    assert build_probability_names("gssl", classes) == [f"gssl_p_{stem}" for stem in stems]


@pytest.mark.parametrize("seed", range(10))
def test_probability_names_are_ascii_and_unique(seed):
    rng = np.random.default_rng(seed)
    texts = ("".join(rng.choice(list("a2_ .-é`\n猫"), rng.integers(1, 4))) for _ in range(200))
    classes = list(dict.fromkeys(texts))
    names = build_probability_names("gssl", classes)
    assert all(re.fullmatch("gssl_p_[A-Za-z0-9_]+", name) for name in names)
    assert len({name.replace("_", "") for name in names}) == len(classes)
