"""An explanation names nodes that lie outside the result's `targets`."""

import networkx as nx
import pytest

import gssl_graph as gssl

LABELS = {0: "Hi", 1: "Hi", 32: "Officer", 33: "Officer"}


@pytest.mark.parametrize("method", ["auto", "pgp"])
def test_explanation_prints_nodes_outside_targets(method):
    result = gssl.classify(nx.karate_club_graph(), LABELS, targets=[4, 5, 15], method=method)
    assert "Node 4 is predicted to be Hi" in str(gssl.explain(result, 4))
    assert "Node 14 is predicted to be Officer" in str(gssl.explain(result, 14))
    assert "Node 0 is known to be Hi" in str(gssl.explain(result, 0))
