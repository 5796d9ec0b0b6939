"""The accepted input types, and the error messages for invalid input."""

import re
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from math import inf, nan

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gssl_graph as gssl

ENDPOINT_LABELS = {0: "A", 2: "B"}
DENSE = np.array([[0, 1, 0], [1, 0, 3], [0, 3, 0]])
MATRIX = sparse.csr_array(DENSE)
Color = Enum("Color", "RED BLUE")


def classify_middle_node(graph, labels=ENDPOINT_LABELS):
    return gssl.classify(graph, labels, method="rendezvous")[1]


def make_path_graph(weights):
    return gssl.Graph(range(3), [0, 1], [1, 2], edge_columns={"weight": weights})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"graph": DENSE}, "no adapter takes a ndarray"),
        ({"graph": None}, "no adapter takes a NoneType"),
        ({"graph": MATRIX[:2]}, "shape (2, 3)"),
        ({"graph": MATRIX * 1j}, "has weight 1j"),
        ({"graph": make_path_graph([1, 10**400])}, "edge (1, 2) has weight"),
        ({"graph": nx.Graph()}, "no node 0"),
        ({"graph": nx.Graph(), "labels": {}}, "no labels"),
        ({"labels": "label"}, "as a mapping"),
        ({"labels": ["A", None, "B"]}, "labels is a list"),
        ({"labels": pd.DataFrame({"label": ["A", None, "B"]})}, "labels is a DataFrame"),
        ({"labels": {}}, "no labels"),
        ({"labels": {3: "A"}}, "no node 3"),
        ({"labels": {-1: "A"}}, "no node -1"),
        ({"labels": {"0": "A"}}, "no node '0'. Did you mean 0?"),
        ({"labels": {0: np.array([0.5, 0.5])}}, "node 0 has the label"),
        ({"labels": {0: {"A": 0.5}}}, "node 0 sum to 0.5"),
        ({"labels": {0: {"A": 1.5, "B": -0.5}}}, "node 0 gives class"),
        ({"labels": {0: {"A": nan}}}, "node 0 gives class 'A'"),
        ({"labels": {0: {"A": 1e308, "B": 1e308}}}, "node 0 gives class 'A'"),
        ({"labels": {0: {"A": "1"}}}, "node 0 gives class 'A'"),
        ({"labels": {0: {None: 1}}}, "node 0 gives class None"),
        ({"labels": pd.Series(["A", "B"], [0, 0])}, "node 0 is labeled 'A' and 'B'"),
        ({"method": "rendevous"}, "Did you mean 'rendezvous'?"),
        ({"method": gssl.PGP(prior={"A": 1})}, "leaves out class 'B'"),
        ({"method": gssl.PGP(prior={"A": 1, "B": 1, "C": 1})}, "no class 'C'"),
        ({"direction": "up"}, "Available: 'both', 'out', 'in'"),
        ({"weight": "cost"}, "no edge property 'cost'"),
        ({"weight": True}, "weight is True"),
        *(({"tol": tol}, f"tol is {tol!r}") for tol in (0, -1, 1, nan, "1e-6")),
    ],
)
def test_invalid_input_error_names_cause(settings, message):
    with pytest.raises(gssl.InputError, match=re.escape(message)):
        gssl.classify(**{"graph": MATRIX, "labels": ENDPOINT_LABELS} | settings)


@pytest.mark.parametrize(
    "settings",
    [{"alpha": alpha} for alpha in (0, 1, nan, "0.1")]
    + [{"prior": prior} for prior in ("flat", [1, 2], {"A": 0}, {"A": inf})],
)
def test_pgp_rejects_invalid_setting(settings):
    with pytest.raises(gssl.InputError, match=next(iter(settings))):
        gssl.PGP(**settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"targets": [3]}, "integers from 0 to 2"),
        ({"targets": [0.5]}, "integers from 0 to 2"),
        ({"targets": [1, 2]}, "'sources' has 1 values for 2 edges"),
        ({"columns": {"label": ["A"]}}, "'label' has 1 values for 3 nodes"),
        ({"aliases": ["A"]}, "'aliases' has 1 values for 3 nodes"),
        ({"nodes": ["a", "b", "a"]}, "node 'a' is listed twice"),
    ],
)
def test_graph_rejects_inconsistent_arrays(settings, message):
    arguments = {"nodes": list("abc"), "sources": [0], "targets": [1]} | settings
    with pytest.raises(gssl.InputError, match=message):
        gssl.classify(gssl.Graph(**arguments), {"a": "A"})


@pytest.mark.parametrize("container", ["array", "matrix"])
@pytest.mark.parametrize("sparse_format", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_classify_accepts_every_sparse_format(container, sparse_format, dtype):
    matrix = getattr(sparse, f"{sparse_format}_{container}")((DENSE * 80).astype(dtype))
    assert classify_middle_node(matrix) == pytest.approx({"A": 0.25, "B": 0.75})


@pytest.mark.parametrize("direction", ["both", "out", "in"])
def test_non_canonical_matrix_is_not_modified(direction):
    """The matrix has unsorted and duplicate entries, a self-loop and an explicit zero."""
    csr_arrays = ([1.0, 0, 2, 9, 1, 1, 3], [1, 2, 2, 1, 0, 2, 1], [0, 2, 6, 7])
    matrix = sparse.csr_array(csr_arrays, (3, 3))
    result = gssl.classify(matrix, ENDPOINT_LABELS, method="rendezvous", direction=direction)
    assert result[1]["A"] == pytest.approx(0.25)
    assert (matrix.data.tolist(), matrix.indices.tolist(), matrix.indptr.tolist()) == csr_arrays


@pytest.mark.parametrize(
    "weights",
    [
        [True, 3],
        [None, np.float32(3)],
        [Fraction(1, 3), Decimal(1)],
        [0.5e308, 1.5e308],
        [1e-300, 3e-300],
    ],
)
def test_weights_accept_any_real_type(weights):
    assert classify_middle_node(make_path_graph(weights))["A"] == pytest.approx(0.25)


@pytest.mark.parametrize(
    "missing",
    [None, nan, np.float32(nan), "", pd.NA, pd.NaT, Decimal("nan"), np.datetime64("NaT", "D"), {}],
    ids=repr,
)
def test_missing_values_mean_unlabeled(missing):
    assert classify_middle_node(MATRIX, ENDPOINT_LABELS | {1: missing}) == pytest.approx(
        {"A": 0.25, "B": 0.75}
    )


@pytest.mark.parametrize("classes", [((1, 2), (1, 3)), (Color.RED, Color.BLUE), (0, object())])
def test_classes_accept_any_hashable_type(classes):
    first, second = classes
    assert classify_middle_node(MATRIX, {0: first, 2: second}) == pytest.approx(
        {first: 0.25, second: 0.75}
    )


def test_labels_accept_series():
    assert classify_middle_node(MATRIX, pd.Series(["A", None, "B"])) == pytest.approx(
        {"A": 0.25, "B": 0.75}
    )


def test_rounded_soft_labels_are_normalized():
    probabilities = classify_middle_node(MATRIX, {0: dict.fromkeys("ABC", 0.33)})
    assert probabilities == pytest.approx(dict.fromkeys("ABC", 1 / 3))


def test_input_error_subclasses_value_error():
    assert {ValueError, gssl.GsslError} <= set(gssl.InputError.__mro__)
