"""Formatted output never rounds a precision up."""

import networkx as nx
import pytest

import gssl_graph as gssl
from gssl_graph.utils.text import format_fraction, format_percent


@pytest.mark.parametrize(
    ("precision", "expected"),
    [(0.95, "95%"), (0.946, "94.6%"), (0.996, "99.6%"), (0.9999, "99.99%")],
)
def test_acceptance_prints_the_requested_precision(precision, expected):
    assert f" {expected} right" in repr(gssl.Accepted({}, precision, threshold=0.9))
    result = gssl.classify(nx.path_graph(3), {0: "A", 2: "B"}, method="pgp")
    assert f"precision of {expected}." in result.accept(precision).reason


@pytest.mark.parametrize(
    ("fraction", "percent", "decimal"),
    [
        (0.857, "86%", "0.857"),
        (0.996, "99.6%", "0.996"),
        (0.99996, "99.996%", "0.99996"),
        (1 - 1e-16, "100%", "1.000"),
    ],
)
def test_measured_fraction_is_never_rounded_up_to_one(fraction, percent, decimal):
    assert (format_percent(fraction), format_fraction(fraction)) == (percent, decimal)
