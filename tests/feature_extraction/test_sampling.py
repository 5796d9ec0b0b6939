"""Type inference, encoding and leak detection do not depend on the order of the rows."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gssl_graph as gssl
from gssl_graph.feature_extraction.keyed_inputs import split_frame_key
from gssl_graph.feature_extraction.properties import encode_property, parse_property
from gssl_graph.feature_extraction.text_column import sample_values
from gssl_graph.feature_extraction.types import ParseOptions
from gssl_graph.loading import load_problem


def parse_values(values):
    return parse_property("x", range(len(values)), gssl.RawColumn(values), ParseOptions())


@pytest.mark.parametrize("template", ["{}", "{}" + "x" * 200], ids=["distinct", "colliding"])
def test_string_sample_is_invariant_to_order(template):
    texts = [template.format(number) for number in range(3000)]
    expected = sample_values(pa.array(texts, pa.large_string())).to_pylist()
    sliced = pa.array(["padding", *reversed(texts)], pa.large_string())[1:]
    assert sample_values(sliced).to_pylist() == expected
    assert 100 < len(set(expected)) == len(expected) <= 200


@pytest.mark.parametrize(
    "make_value",
    [
        lambda row: f"word {row}" if row % 3 == 0 else f"{row}.5",
        lambda row: "one two three four five six" if row % 3 == 0 else "one",
        lambda row: [row, row + 1] if row % 3 == 0 else [f"tag {row}", "b"],
    ],
    ids=["text type", "string type", "list type"],
)
def test_inferred_type_is_invariant_to_order(make_value):
    """A stride of 3 over the rows would sample only the minority in one of the two orders."""
    values = list(map(make_value, range(4500)))
    assert parse_values(values)[1] == parse_values(values[1:] + values[:1])[1]


@pytest.mark.parametrize("values", [list("cabcab"), [["c", "a"], ["b"]] * 2])
def test_category_and_tag_columns_are_sorted(values):
    (block,) = encode_property(*parse_values(values))
    assert block.terms.to_pylist() == ["a", "b", "c"]


def test_key_column_detection_is_invariant_to_order():
    graph = gssl.Graph(range(1500), [0], [1])
    references = [row if row % 2 == 0 else -row for row in range(1500)]
    for values in (references, references[::-1]):
        frame, _ = split_frame_key(graph, pd.DataFrame({"reference": values}), "features")
        assert list(frame) == ["reference"]


def test_leak_detection_is_invariant_to_order():
    """Every second unlabeled node has a value, and a stride of 2 would see all of them or none."""
    node_count, label_count = 30_000, 100
    nodes = np.arange(node_count)
    values = np.where(nodes < label_count, 1 + nodes % 2, nodes % 2 * (1 + nodes % 4 // 2))
    values[label_count:][::10] = 1
    labels = {node: node % 2 for node in range(label_count)}
    leaks = []
    for order in (nodes, nodes[::-1]):
        graph = gssl.Graph(order.tolist(), nodes[:-1], nodes[1:], columns={"x": values[order]})
        leaks.append(load_problem(graph, gssl.Settings(labels, features="x")).leaks)
    assert leaks == [(), ()]
