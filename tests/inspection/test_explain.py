import pickle

import networkx as nx
import numpy as np
import pytest
from scipy.special import expit, softmax

import gssl_graph as gssl
from gssl_graph.inspection import attribution
from gssl_graph.solver import transition_matrix
from planted import make_planted_graph


def sum_influences_by_class(explanation):
    totals = dict.fromkeys(explanation.probabilities, 0.0)
    for influence in explanation.influences:
        for name, contribution in influence.by_class.items():
            totals[name] += contribution
    return totals


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("direction", ["both", "out", "in"])
@pytest.mark.parametrize("alpha", [0, 0.2])
def test_influences_equal_absorption_probabilities(monkeypatch, is_compiled, direction, alpha):
    if is_compiled:
        monkeypatch.setattr(transition_matrix, "_COMPILED_NODES", 0)
    rng = np.random.default_rng(1)
    adjacency = rng.random((40, 40)) * (rng.random((40, 40)) < 0.07) * (1 - np.eye(40))
    labels = {node: "abc"[node % 3] for node in range(8)}
    graph = nx.from_numpy_array(adjacency, create_using=nx.DiGraph)
    method = gssl.PGP(alpha) if alpha else "rendezvous"
    result = gssl.classify(graph, labels, method=method, direction=direction)

    transitions = {"both": adjacency + adjacency.T, "out": adjacency, "in": adjacency.T}[direction]
    transitions = (
        (1 - alpha) * transitions / np.maximum(transitions.sum(axis=1, keepdims=True), 1e-300)
    )
    transitions[:8] = np.eye(8, 40)
    absorption = np.linalg.matrix_power(transitions, 2**16)[:, :8]
    is_same_class = np.arange(8)[:, None] % 3 == np.arange(8) % 3
    for node in range(8, 40):
        explanation = gssl.explain(result, node)
        assert sum_influences_by_class(explanation) == pytest.approx(result[node], abs=2e-6)
        for influence in explanation.influences:
            class_fraction = absorption[node, influence.node] / (
                absorption[node] @ is_same_class[influence.node]
            )
            assert influence.share == pytest.approx(
                result[node][influence.label] * class_fraction, abs=2e-6
            )
            assert (influence.path[0], influence.path[-1]) == (node, influence.node)
            assert transitions[influence.path[:-1], influence.path[1:]].all()


def test_most_probable_path_includes_relations():
    graph = nx.MultiGraph()
    graph.add_edge("u", "a", kind="weak", weight=0.1)
    graph.add_edge("u", "v", kind="cites", weight=5)
    graph.add_edge("u", "v", kind="names", weight=1)
    graph.add_edge("a", "v", kind="wrote", weight=9)
    graph.add_edge("a", "b", kind="wrote")
    result = gssl.classify(graph, {"a": "A", "b": "B"}, method="rendezvous", edge_type="kind")
    (influence,) = gssl.explain(result, "u").influences
    assert (influence.path, influence.relations) == (("u", "v", "a"), ("cites", "wrote"))
    assert "u -[cites]-> v -[wrote]-> a" in repr(gssl.explain(result, "u"))


@pytest.mark.parametrize("node_count", [301, 5001])
def test_equidistant_labels_on_long_path_have_equal_influence(node_count):
    result = gssl.classify(nx.path_graph(node_count), {0: "A", node_count - 1: "B"}, method="pgp")
    assert [
        influence.share for influence in gssl.explain(result, node_count // 2).influences
    ] == pytest.approx([0.5, 0.5])


def test_auto_influences_sum_to_walk_probabilities():
    graph, _, labels = make_planted_graph()
    result = gssl.classify(graph, labels)
    explanation = gssl.explain(result, 500)
    assert explanation.probabilities == result[500] != explanation.walk_probabilities
    assert sum_influences_by_class(explanation) == pytest.approx(
        explanation.walk_probabilities, abs=1e-6
    )


@pytest.mark.parametrize("method", ["auto", "pgp", "rendezvous"])
def test_explain_handles_labeled_unreached_and_missing_nodes(method):
    result = gssl.classify(
        nx.Graph([(0, 1), (2, 3), (4, 5)]), {0: ["A", "B"], 4: ["A"]}, method=method
    )
    assert gssl.explain(result, 0).influences[0].by_class == {"A": 1, "B": 1}
    assert gssl.explain(result, 1).influences[0].path == (1, 0)
    assert "unreached" in repr(gssl.explain(result, 2))
    with pytest.raises(gssl.InputError, match="no node 9"):
        gssl.explain(result, 9)


def assert_parts_sum_to_scores(result, node):
    explanation = gssl.explain(result, node)
    contributions = np.array([list(part.by_class.values()) for part in explanation.parts])
    scores = np.array(list(explanation.scores.values()))
    assert contributions.sum(axis=0) == pytest.approx(scores, abs=1e-9)
    assert (np.diff(np.abs(contributions).max(axis=1)) <= 0).all()
    if isinstance(result, gssl.Ranking):
        assert scores == pytest.approx([result[node]])
    else:
        probabilities = (expit if result.multi_label else softmax)(scores)
        assert probabilities == pytest.approx(list(result[node].values()), abs=1e-5)
    assert "frozenset" not in repr(explanation)
    return explanation


def compute_detailed_fraction(explanation):
    magnitudes = [max(map(abs, part.by_class.values())) for part in explanation.parts]
    return np.average([part.detail is not None for part in explanation.parts], weights=magnitudes)


def make_random_graph(node_count=600):
    """A graph with uninformative random edges, and a name on each node."""
    graph = nx.MultiGraph(nx.gnm_random_graph(node_count, 2 * node_count, seed=0))
    nx.set_edge_attributes(graph, "KNOWS", "type")
    nx.set_node_attributes(graph, {node: f"Name {node}" for node in graph}, "name")
    return graph


def make_graph_with_titles():
    graph, rng = make_random_graph(), np.random.default_rng(0)
    for node in graph:
        words = rng.choice(["study", "notes", "early", "survey", "method", "towards"], 3)
        graph.nodes[node]["title"] = " ".join([*words, ("Volcano", "Sonata")[node % 2], f"n{node}"])
    return graph


@pytest.mark.parametrize("method", ["auto", "pgp", "rendezvous"])
@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("label_count", [4, 90])
def test_parts_sum_to_logits_of_probabilities(method, multi_label, label_count):
    graph, y_true, _ = make_planted_graph()
    labels = {
        n: {int(y_true[n]), 3 + n % 2, 9} if multi_label else int(y_true[n])
        for n in range(label_count)
    }
    result = gssl.classify(graph, labels, method=method)
    for node in (0, 500, 501):
        assert_parts_sum_to_scores(result, node)


def test_planted_word_is_largest_part_and_absorbs_its_ngrams():
    labels = {node: ("earth", "music")[node % 2] for node in range(200)}
    result = gssl.classify(make_graph_with_titles(), labels, features=["title"], names="name")
    explanation = assert_parts_sum_to_scores(result, 400)
    first = explanation.parts[0]
    assert (first.source, first.detail, first.node) == ("its property 'title'", '"volcano"', None)
    assert first.by_class["earth"] > 0 > first.by_class["music"]
    assert not any("within a word" in (part.detail or "") for part in explanation.parts)
    assert compute_detailed_fraction(explanation) > 0.8
    assert repr(explanation).startswith("Node 400 (Name 400) is predicted to be earth.")
    assert "For earth rather than music:" in repr(explanation)


def test_planted_relation_is_largest_part():
    graph = make_random_graph()
    graph.add_edges_from((n, f"own {n}", {"type": ("OWNS", "RENTS")[n % 2]}) for n in range(600))
    result = gssl.classify(graph, {node: node % 2 for node in range(200)}, edge_type="type")
    first = assert_parts_sum_to_scores(result, 401).parts[0]
    assert "RENTS" in first.detail or "OWNS" in first.detail
    assert first.by_class[1] > 0


def test_planted_neighbor_is_largest_part_and_includes_its_name():
    graph = make_random_graph()
    graph.add_nodes_from((f"shop {k}", {"name": f"Shop No. {k}"}) for k in range(10))
    graph.add_edges_from((n, f"shop {n % 10}", {"type": "BUYS_AT"}) for n in range(600))
    labels = {node: node % 2 for node in range(200)}
    result = gssl.classify(graph, labels, edge_type="type", names="name")
    explanation = assert_parts_sum_to_scores(result, 403)
    assert explanation.parts[0].node == "shop 3"
    assert "Shop No. 3" in explanation.parts[0].detail
    assert explanation.parts[0].by_class[1] > 0
    assert compute_detailed_fraction(explanation) > 0.8


def test_few_labels_give_nearest_label_as_largest_part_and_separate_fallback():
    explanation = assert_parts_sum_to_scores(gssl.classify(nx.path_graph(9), {0: "a", 8: "b"}), 1)
    assert explanation.parts[0].node == 0
    assert any("PGP" in part.source for part in explanation.parts)


def test_tree_attribution_includes_split_feature_value():
    graph, values = (
        make_random_graph(2000),
        np.random.default_rng(0).normal(size=(2000, 3)).round(3),
    )
    for name, column in zip("xyz", values.T, strict=True):
        nx.set_node_attributes(graph, dict(enumerate(column.tolist())), name)
    y_true = (values[:, 0] * values[:, 1] > 0).tolist()
    result = gssl.classify(graph, dict(enumerate(y_true[:1500])), features=list("xyz"))
    assert result.info.learned.trees
    node = 1500 + int(np.abs(values[1500:, :2]).min(axis=1).argmax())
    first_part = assert_parts_sum_to_scores(result, node).parts[0]
    assert (first_part.source, first_part.detail) in [
        (f"its property {name!r}", f"the value {graph.nodes[node][name]}") for name in "xy"
    ]
    assert first_part.by_class[y_true[node]] > 0


def test_ranking_score_is_attributed_to_common_feature_of_positives():
    ranking = gssl.rank(
        make_graph_with_titles(), range(0, 80, 2), features=["title"], targets=range(590)
    )
    explanation = assert_parts_sum_to_scores(ranking, top_node := next(iter(ranking)))
    largest_part = max(explanation.parts, key=lambda part: part.by_class[True])
    assert largest_part.detail == '"volcano"'
    assert repr(explanation).startswith(f"Node {top_node} ranks 1 of 550")
    for node in range(100, 110):
        assert_parts_sum_to_scores(ranking, node)
    assert repr(gssl.explain(ranking, 0)) == "Node 0 is a known positive."
    with pytest.raises(gssl.InputError, match="not among the targets"):
        gssl.explain(ranking, 595)


def test_pickled_result_without_explainer_cache_gives_same_scores(monkeypatch):
    graph, _, labels = make_planted_graph()
    result = gssl.classify(graph, labels)
    cached_explanation = gssl.explain(result, 500)
    monkeypatch.setattr(attribution, "_MAX_CACHED_ENTRIES", 0)
    assert gssl.explain(pickle.loads(pickle.dumps(result)), 500).scores == pytest.approx(
        cached_explanation.scores
    )
