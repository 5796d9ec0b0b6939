"""`suggest`, `suspects` and `update` on a classified graph."""

import networkx as nx
import numpy as np
import pytest

import gssl_graph as gssl
from planted import make_planted_graph

METHODS = ["auto", "pgp", "rendezvous"]


@pytest.mark.parametrize("method", METHODS)
def test_suggestions_are_diverse_and_cover_unreached_components(method):
    graph = nx.disjoint_union_all([nx.ring_of_cliques(6, 8), nx.star_graph(20), nx.path_graph(12)])
    result = gssl.classify(graph, {2: "a", 26: "b"}, method=method)
    first, second, *others = gssl.suggest(result, 6)
    assert (first, second >= 69) == (48, True)
    assert not graph.subgraph([first, second, *others]).edges
    assert len({node // 8 for node in others if node < 48}) >= 2
    assert set(gssl.suggest(result, 9, among=[2, 3, 50])) == {3, 50}
    assert sorted(gssl.suggest(result, 1000)) == sorted(set(graph) - {2, 26})


@pytest.mark.parametrize("method", METHODS)
def test_suspects_ranks_flipped_labels_first(method):
    graph, true_classes, labels = make_planted_graph(
        degree=12, labeled_fraction=0.3, homophily=0.95
    )
    flipped = {node: (labels[node] + 1) % 3 for node in range(0, 270, 31)}
    suspects = gssl.suspects(gssl.classify(graph, labels | flipped, method=method))
    assert set(list(suspects)[: len(flipped)]) == set(flipped)
    assert all(suspects[node] == true_classes[node] for node in flipped)


@pytest.mark.parametrize("method", METHODS)
def test_suspects_excludes_singleton_class(method):
    assert (
        gssl.suspects(gssl.classify(nx.complete_graph(6), {0: 1, 1: 1, 2: 2}, method=method)) == {}
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "changes", [{5: "new", 0: None}, {0: "b", 33: {"a": 0.5, "b": 0.5}}, {7: ["a", "b"]}]
)
def test_label_update_equals_a_fresh_run(method, changes):
    graph, labels = nx.karate_club_graph(), {0: "a", 1: {"a": 0.75, "b": 0.25}, 33: "b"}
    before = gssl.classify(graph, labels, method=method)
    expected = gssl.classify(graph, labels | changes, method=method)
    graph.clear()
    after = gssl.update(before, changes, exact_classes=7 in changes)
    assert after.classes == expected.classes
    np.testing.assert_allclose(after.probabilities, expected.probabilities, atol=1e-6)
    assert before[0] == {"a": 1, "b": 0}


def test_auto_refits_only_above_the_changed_fraction_limit():
    graph, true_classes, labels = make_planted_graph()
    result = gssl.classify(graph, labels)
    stacking = result.model.stacking
    for node in range(100, 109):
        result = gssl.update(result, {node: int(true_classes[node])})
        assert result.model.stacking is stacking
        assert result[node][true_classes[node]] == 1
    assert gssl.update(result, {109: 1}).model.stacking is not stacking


def test_error_names_the_invalid_argument():
    result = gssl.classify(nx.path_graph(3), {0: "a"}, method="pgp")
    for call, message in [
        (lambda: gssl.update(result, {0: None}), "there are no labels"),
        (lambda: gssl.update(result, {7: "a"}), "no node 7"),
        (lambda: gssl.update(result, "label"), "labels must be a mapping"),
        (lambda: gssl.suggest(result, -1), "n is -1"),
    ]:
        with pytest.raises(gssl.InputError, match=message):
            call()


def test_graph_passed_as_result_is_rejected():
    graph = gssl.Graph("ab", [0], [1])
    for function, *arguments in (
        (gssl.explain, "a"),
        (gssl.suggest,),
        (gssl.suspects,),
        (gssl.update, {}),
    ):
        with pytest.raises(gssl.InputError, match=r"must be the Result .* got a Graph"):
            function(graph, *arguments)


def test_suggestions_and_suspects_are_limited_to_target_nodes():
    labels = {0: "A", 1: "A", 2: "B", 3: "A", 4: "A", 8: "B", 9: "B"}
    for target_nodes, expected_suggestions, is_suspect in (
        (None, {5, 6, 7}, True),
        ([6, 9], {6}, False),
    ):
        path = gssl.Graph(range(10), range(9), range(1, 10), wanted=target_nodes)
        result = gssl.classify(path, labels, method="rendezvous")
        assert (set(gssl.suggest(result)), 2 in gssl.suspects(result)) == (
            expected_suggestions,
            is_suspect,
        )
