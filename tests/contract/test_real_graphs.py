"""Public graphs give the same probabilities in every graph source."""

from functools import cache

import numpy as np
import pyarrow.parquet as pq
import pytest

from gssl_graph.graph import build_probability_names
from hosts import GraphSpec, MatrixStore
from shared_data import get_shared_path

# Each source is within 5e-7 of the matrix result, so any two are within 1e-6 of each other.
MAX_DIFFERENCE = 5e-7
SOLVER_TOLERANCE = MAX_DIFFERENCE / 2


@cache
def load_graph_spec(name, labeled_fraction):
    directory = get_shared_path(f"graphs/{name}")
    nodes = pq.read_table(directory / "nodes.parquet", columns=["id", "label"]).to_pydict()
    edges = pq.read_table(directory / "edges.parquet", columns=["source", "target"]).to_pydict()
    labeled_indices = np.flatnonzero(
        np.random.default_rng(0).random(len(nodes["id"])) < labeled_fraction
    )
    labels = {nodes["id"][i]: nodes["label"][i] for i in labeled_indices}
    return GraphSpec(list(zip(*edges.values(), strict=True)), labels, nodes=nodes["id"])


@cache
def classify_matrix(name, labeled_fraction, method):
    return MatrixStore(load_graph_spec(name, labeled_fraction)).classify_nodes(
        method=method, tol=SOLVER_TOLERANCE
    )


@pytest.mark.parametrize("method", ["auto", "rendezvous", "pgp"])
def test_cora_written_probabilities_match_matrix_result(store_graph, method):
    expected = classify_matrix("cora", 0.05, method)
    stored_graph = store_graph(load_graph_spec("cora", 0.05))
    stored_graph.classify_nodes(method=method, tol=SOLVER_TOLERANCE).write(stored_graph.graph)
    stored = stored_graph.read_properties()
    names = build_probability_names("gssl", expected.classes)
    actual = [
        [stored[node].get(name, np.nan) for name in names] for node in stored_graph.spec.nodes
    ]
    assert len(names) == 7
    assert 0 < len(expected.unreached) < 300
    np.testing.assert_allclose(actual, expected.probabilities, rtol=0, atol=MAX_DIFFERENCE)


def test_wordnet_uses_compiled_solver_and_matches_matrix_result(store_graph):
    expected = classify_matrix("wordnet", 0.01, "pgp")
    stored_graph = store_graph(load_graph_spec("wordnet", 0.01))
    result = stored_graph.classify_nodes(method="pgp", tol=SOLVER_TOLERANCE)
    assert result.classes == expected.classes
    np.testing.assert_allclose(
        stored_graph.get_probabilities(result), expected.probabilities, rtol=0, atol=MAX_DIFFERENCE
    )
    assert "numba" in result.info.solver
