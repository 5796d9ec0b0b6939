"""Ambiguous labels and weights are rejected unless a setting disambiguates them."""

import unicodedata

import numpy as np
import pytest

import gssl_graph as gssl
from hosts import GraphSpec, NetworkXStore

PATH = [("a", "u"), ("u", "v"), ("v", "b")]


@pytest.mark.parametrize(
    "labels",
    [
        (0, -1, -1, 1),
        (0.0, -1.0, -1.0, 1.0),
        ("A", "?", "?", "B"),
        ("A", "Unknown", "Unknown", "B"),
    ],
)
def test_missing_label_token_requires_missing_setting(load_graph, labels):
    stored_graph = load_graph(GraphSpec(PATH, dict(zip("auvb", labels, strict=True))))
    with pytest.raises(gssl.InputError, match="missing="):
        stored_graph.classify_nodes()
    for missing_value in (labels[1], [str(labels[1])]):
        result = stored_graph.classify_nodes(missing=missing_value)
        assert result.classes == (labels[0], labels[3])
        np.testing.assert_allclose(
            stored_graph.get_probabilities(result)[:, 0], [1, 2 / 3, 1 / 3, 0], atol=1e-6
        )
    assert len(gssl.update(result, {stored_graph.get_node_id("u"): labels[1]}).known) == 2
    assert len(stored_graph.classify_nodes(missing="").classes) == 3


def test_majority_missing_token_is_rejected_despite_unlabeled_nodes(load_graph):
    labels = {"a": 0, "b": 1, "u": -1, "v": -1, "w": -1}
    with pytest.raises(gssl.InputError, match="missing=-1"):
        load_graph(GraphSpec([*PATH, ("w", "other")], labels)).classify_nodes()


def test_minus_one_is_an_ordinary_class_among_few_labels(load_graph):
    assert load_graph(GraphSpec(PATH, {"a": -1, "b": 1})).classify_nodes().classes == (-1, 1)
    assert load_graph(GraphSpec(PATH, {"a": -1, "u": 0, "b": 1})).classify_nodes().classes == (
        -1,
        0,
        1,
    )


@pytest.mark.parametrize(
    "spellings",
    [
        ("art", "art "),
        ("art", "Art"),
        ("café", unicodedata.normalize("NFD", "café")),
        ("fine art", "fine\N{NO-BREAK SPACE}art"),
        ("art", "\N{ZERO WIDTH SPACE}art"),
        ("2", "2.0"),
        (["art"], ["ART", "law"]),
    ],
)
def test_near_duplicate_classes_require_exact_classes(load_graph, spellings):
    stored_graph = load_graph(GraphSpec(PATH, dict(zip("ab", spellings, strict=True))))
    with pytest.raises(gssl.InputError, match="exact_classes=True"):
        stored_graph.classify_nodes()
    assert len(stored_graph.classify_nodes(exact_classes=True).classes) >= 2


def test_update_rejects_near_duplicate_class(load_graph):
    stored_graph = load_graph(GraphSpec(PATH, {"a": "art", "b": "law"}))
    with pytest.raises(gssl.InputError, match="'Art' and 'art'"):
        gssl.update(stored_graph.classify_nodes(), {stored_graph.get_node_id("u"): "Art"})


@pytest.mark.parametrize(
    "rows", [([1, 0], [0, 1]), ([True, False], [False, True]), ([1, 0, 0], [0, 0, 1])]
)
def test_one_hot_labels_are_rejected(load_graph, rows):
    with pytest.raises(gssl.InputError, match="one-hot"):
        load_graph(GraphSpec(PATH, dict(zip("ab", rows, strict=True)))).classify_nodes()


def test_lists_of_classes_0_and_1_are_multi_label(load_graph):
    assert load_graph(GraphSpec(PATH, {"a": [0, 1], "b": [1]})).classify_nodes().multi_label


def test_single_class_error_suggests_rank(load_graph):
    stored_graph = load_graph(GraphSpec(PATH, {"a": "fraud", "u": "fraud"}))
    labels = {stored_graph.get_node_id(node): "fraud" for node in "au"}
    with pytest.raises(gssl.InputError, match="rank"):
        stored_graph.classify_nodes(method="auto")
    with pytest.raises(gssl.InputError, match="rank"):
        gssl.evaluate(stored_graph.graph, labels, method="pgp")


def test_written_predictions_are_not_read_as_labels(store_graph):
    stored_graph = store_graph(GraphSpec([*PATH, ("b", "sure")], {"a": "A", "b": "B"}))
    first_result = stored_graph.classify_nodes()
    first_result.write(stored_graph.graph, prefix="side")
    second_result = stored_graph.classify_nodes("side_label")
    assert set(second_result.known) == {
        stored_graph.get_node_id("a"),
        stored_graph.get_node_id("b"),
    }
    np.testing.assert_allclose(
        stored_graph.get_probabilities(second_result), stored_graph.get_probabilities(first_result)
    )


def test_labeled_nodes_are_inferred_from_version_1_properties(store_graph):
    def create_record(label, probability):
        probabilities = {"gssl_p_A": probability, "gssl_p_B": 1 - probability}
        return {
            "gssl_label": label,
            "gssl_confidence": max(probability, 1 - probability),
            **probabilities,
        }

    records = map(create_record, "AABB", (1.0, 2 / 3, 1 / 3, 0.0), strict=False)
    stored_graph = store_graph(GraphSpec(PATH, {}, extra=dict(zip("auvb", records, strict=True))))
    assert set(stored_graph.classify_nodes("gssl_label").known) == {
        stored_graph.get_node_id("a"),
        stored_graph.get_node_id("b"),
    }
    stored_graph.classify_nodes({"a": "X", "b": "Y"}).write(stored_graph.graph, top_k=0)
    assert stored_graph.read_result_properties()["u"].keys() == {
        "gssl_label",
        "gssl_confidence",
        "gssl_known",
        "gssl_provenance",
    }


def test_missing_weight_among_fractional_weights_requires_default(store_graph):
    stored_graph = store_graph(GraphSpec([("a", "u", 0.02), ("u", "b")], {"a": "A", "b": "B"}))
    if isinstance(stored_graph, NetworkXStore):  # In NetworkX, a missing weight is 1.
        assert stored_graph.classify_nodes()["u"]["B"] == pytest.approx(1 / 1.02)
    else:
        with pytest.raises(gssl.InputError, match="default_weight"):
            stored_graph.classify_nodes()
    assert stored_graph.classify_nodes(default_weight=0.06)[stored_graph.get_node_id("u")][
        "B"
    ] == pytest.approx(0.75)


def test_unweighted_relation_needs_no_default_weight(store_graph):
    spec = GraphSpec([("a", "u", 0.25), ("u", "b")], {"a": "A", "b": "B"}, kinds=["rates", "knows"])
    stored_graph = store_graph(spec)
    assert stored_graph.classify_nodes(edge_type="kind")[stored_graph.get_node_id("u")][
        "B"
    ] == pytest.approx(0.8)
