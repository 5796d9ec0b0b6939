"""`classify` and `update` reject values that are not valid classes."""

from decimal import Decimal
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gssl_graph as gssl
from gssl_graph.cli import main

CLASSES = ["government", "company", "law", "Type A", "class_1", "sci-fi", "active", "male", "C", 7]
INVALID_LABELS = [
    *("goverment", "governmnet", "Government", "government ", "governments", "companies", "lwa"),
    *('"company"', "scifi", "type_a", "class 1", "7", "law;company", "['law']", ("law", "male")),
    *(
        "?",
        "??",
        "unknown",
        '"UNKNOWN"',
        "<none>",
        "N/A",
        -1,
        ["law"],
        pytest.param({"law", "company"}, id="set"),
    ),
    *("law/company", "TODO", "not sure", "music?", "govrnmnt"),
    {"goverment": 0.5, "law": 0.5},
]


def classify_path(labels, node_count=30, **settings):
    return gssl.classify(nx.path_graph(node_count), labels, method="pgp", **settings)


@pytest.fixture(scope="module")
def result():
    return classify_path(dict(enumerate(CLASSES)))


@pytest.mark.parametrize("graph", [None, nx.path_graph(30)], ids=["labels", "graph"])
@pytest.mark.parametrize("label", INVALID_LABELS, ids=repr)
def test_update_rejects_invalid_label_unless_exact_classes(result, label, graph):
    with pytest.raises(gssl.InputError, match="exact_classes=True"):
        gssl.update(result, {20: label}, graph=graph)
    updated = gssl.update(result, {20: label}, graph=graph, exact_classes=True)
    assert updated.multi_label or len(updated.classes) == len(CLASSES) + 1
    # The accepted label does not block later updates, and does not disable the check.
    assert len(gssl.update(updated, {21: "sport"}, graph=graph).known) == len(CLASSES) + 2
    with pytest.raises(gssl.InputError, match="'compnay' is close to the class"):
        gssl.update(updated, {21: "compnay"}, graph=graph)


@pytest.mark.parametrize(
    "name", ["sport", "Type B", "TypeC", "class_2", "inactive", "female", "C++", "D", "war", 8]
)
def test_update_accepts_dissimilar_new_class(result, name):
    assert gssl.update(result, {20: name}).labels[20] == name


@pytest.mark.parametrize(
    "names",
    [
        ("Asia", "North America", "South America"),
        ("Peru", "Slovakia", "Slovenia"),
        ("flu", "hypertension", "hypotension"),
        ("rare", "typical", "atypical"),
        ("LUAD", "KIRC", "KIRP"),
        ("groupa", "groupb", "groupc"),
    ],
    ids=lambda names: names[-1],
)
def test_update_accepts_similar_class_that_is_not_a_typo(names):
    *existing, added = names
    assert gssl.update(classify_path(dict(enumerate(existing))), {20: added}).labels[20] == added


@pytest.mark.parametrize("template", ["{} kg", "{}ms", "USD {}", "$ {}", "{} EUR"])
def test_amounts_with_units_are_rejected_as_classes(template):
    amounts = np.random.default_rng(0).lognormal(6, size=200).round(2).tolist()
    with pytest.raises(gssl.InputError, match="quantity"):
        classify_path(dict(enumerate(map(template.format, amounts))), 300)


@pytest.mark.parametrize("label", ["goverment", "?", ["law"]])
def test_update_rejects_invalid_label_in_the_label_property(label):
    graph = nx.path_graph(9)
    nx.set_node_attributes(graph, {0: "government", 8: "law"}, "label")
    result = gssl.classify(graph)
    graph.nodes[4]["label"] = label
    with pytest.raises(gssl.InputError, match="exact_classes=True"):
        gssl.update(result, graph=graph)


def test_update_applies_missing_setting_to_placeholder(result):
    assert 0 not in gssl.update(result, {0: "?"}, missing="?").known
    assert gssl.update(result, {0: "?"}, missing="").labels[0] == "?"


@pytest.mark.parametrize("label", ["goverment", "?", "law;government"])
@pytest.mark.parametrize("source", ["edges.csv --nodes nodes.csv --label topic", "run.gssl"])
def test_relabel_flag_rejects_invalid_label(tmp_path, monkeypatch, capsys, source, label):
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text("source,target\na,b\nb,c\nc,d\n")
    Path("nodes.csv").write_text("id,topic\na,government\nb,\nc,\nd,law\n")
    gssl.classify("edges.csv", "topic", nodes="nodes.csv").save("run.gssl")
    saved_bytes = Path("run.gssl").read_bytes()
    command = ["classify", *source.split(), "--relabel", f"b={label}"]
    assert main(command) == 1
    assert "--exact-classes" in capsys.readouterr().err
    assert Path("run.gssl").read_bytes() == saved_bytes
    assert main([*command, "--exact-classes"]) == 0
    assert f"b,{label}," in capsys.readouterr().out.replace('"', "")


@pytest.mark.parametrize(
    "convert",
    [float, np.float32, round, str, "${:,.2f}".format, lambda price: Decimal(str(price))],
)
def test_prices_are_rejected_as_classes(convert):
    prices = np.random.default_rng(0).lognormal(6, size=200).round(2).tolist()
    labels = dict(enumerate(map(convert, prices)))
    with pytest.raises(gssl.InputError, match=r"quantity.*exact_classes=True"):
        classify_path(labels, 300)
    assert len(classify_path(labels, 300, exact_classes=True).classes) > 150


@pytest.mark.parametrize(
    "labels",
    [
        *(range(200), np.arange(200.0), range(100, 200), np.arange(1, 11) / 2),
        [*range(10_000, 10_600, 10)] * 2,
    ],
    ids=["indices", "float indices", "consecutive codes", "star ratings", "postcodes"],
)
def test_numeric_codes_are_classes(labels):
    assert set(classify_path(dict(enumerate(labels)), 400).classes) == set(labels)


@pytest.mark.parametrize("placeholder", ['"UNKNOWN"', "'unknown'", "“N/A”", '\\"null\\"', '"-1"'])
def test_quoted_placeholder_acts_as_unquoted(placeholder):
    labels = {0: '"PERSON"', 1: placeholder, 2: '"EVENT"'}
    with pytest.raises(gssl.InputError, match="missing="):
        classify_path(labels, 3)
    for missing in (placeholder, placeholder.strip("\\\"'“”")):
        assert classify_path(labels, 3, missing=missing).known == [0, 2]


@pytest.mark.parametrize(
    "values",
    [
        np.ma.masked_equal([5, -1, -1, 6], -1),
        [np.array(5), np.array(np.nan), np.ma.masked, np.array(6)],
        pa.array([5, None, None, 6]),
    ],
    ids=["masked", "zero-dimensional", "arrow"],
)
def test_array_scalars_are_labels(values):
    graph = nx.path_graph(4)
    nx.set_node_attributes(graph, dict(enumerate(values)), "label")
    for labels in (dict(enumerate(values)), "label", pd.Series(list(values), dtype=object)):
        result = gssl.classify(graph, labels, method="pgp")
        assert (result.known, result.classes, result.multi_label) == ([0, 3], (5, 6), False)
    assert gssl.update(result, {0: values[1], 1: values[0]}).known == [1, 3]


def test_error_lists_every_spelling_conflict():
    labels = dict(enumerate(["art", "Art", "ART", "law", "law ", "sport", '"sport"', "film"]))
    with pytest.raises(gssl.InputError) as error:
        classify_path(labels)
    assert [name for name in labels.values() if repr(name) not in str(error.value)] == ["film"]


def test_mapping_methods_consistently_exclude_non_target_node():
    result = classify_path({0: "A", 4: "B"}, 5, targets=[1, 2])
    for mapping in (result, result.labels):
        assert (list(mapping), 3 in mapping, mapping.get(3)) == ([1, 2], False, None)
        with pytest.raises(KeyError):
            mapping[3]
    assert result.get_label(3) == "B"
    assert gssl.explain(result, 3).probabilities == result.get_probabilities(3)
    assert {influence.label for influence in gssl.explain(result, 1).influences} == {"A", "B"}
