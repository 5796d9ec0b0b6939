"""Rendezvous and PGP against dense references, on seeded directed and undirected graphs."""

import numpy as np
import pytest

import gssl_graph as gssl
import references
from hosts import IN_MEMORY, GraphSpec

SEEDS = range(60)
WEIGHT_GENERATORS = [
    lambda rng, count: np.ones(count),
    lambda rng, count: rng.integers(0, 4, count),
    lambda rng, count: rng.random(count),
    lambda rng, count: 10 ** rng.uniform(-4, 4, count),
]
DIRECTION_CASES = [(False, "both"), (False, "out"), (True, "both"), (True, "out"), (True, "in")]


class RandomProblem:
    """A multigraph with self-loops and a random density, with hard or partly soft labels."""

    def __init__(self, seed, directed):
        rng = self.rng = np.random.default_rng([seed, directed])
        node_count = rng.integers(5, 40)
        class_count = rng.integers(1, 6)
        endpoints = rng.integers(
            node_count, size=(2, int(node_count * rng.choice([0.7, 1.2, 2, 6])))
        )
        weights = WEIGHT_GENERATORS[seed % len(WEIGHT_GENERATORS)](rng, endpoints.shape[1])
        edges = list(zip(*endpoints.tolist(), weights.tolist(), strict=True))
        self.adjacency = references.build_adjacency_matrix(node_count, edges)

        self.label_matrix = np.zeros((node_count, class_count))
        self.labels = {}
        labeled_nodes = rng.permutation(node_count)[
            : rng.integers(class_count, max(class_count, node_count // 2) + 1)
        ]
        for index, node in enumerate(labeled_nodes.tolist()):
            if seed % 5 < 2 and rng.random() < 0.5:
                self.label_matrix[node] = rng.dirichlet(np.ones(class_count))
                self.labels[str(node)] = dict(enumerate(self.label_matrix[node].tolist()))
            else:
                label = index if index < class_count else int(rng.integers(class_count))
                self.label_matrix[node, label] = 1
                self.labels[str(node)] = label

        string_edges = [(str(source), str(target), weight) for source, target, weight in edges]
        self.graph_spec = GraphSpec(
            string_edges, self.labels, directed, list(map(str, range(node_count)))
        )

    def assert_probabilities(self, expected, **settings):
        for load_graph in IN_MEMORY.values():
            source = load_graph(self.graph_spec)
            result = source.classify_nodes(**settings)
            error_bound = result.info.error_bound
            assert 0 <= error_bound <= 1e-6
            # 1e-10 allows for the rounding error of the references.
            np.testing.assert_allclose(
                source.get_probabilities(result), expected, rtol=0, atol=error_bound + 1e-10
            )


@pytest.mark.parametrize(("directed", "direction"), DIRECTION_CASES)
@pytest.mark.parametrize("seed", SEEDS)
def test_rendezvous_matches_dense_reference(seed, directed, direction):
    problem = RandomProblem(seed, directed)
    transition_weights = references.build_transition_weights(
        problem.adjacency, direction if directed else "both"
    )
    expected = references.solve_rendezvous(transition_weights, problem.label_matrix)
    problem.assert_probabilities(expected, method="rendezvous", direction=direction)


@pytest.mark.parametrize(("directed", "direction"), DIRECTION_CASES)
@pytest.mark.parametrize("seed", SEEDS)
def test_pgp_matches_dense_reference(seed, directed, direction):
    problem = RandomProblem(seed, directed)
    adjacency, label_matrix = problem.adjacency, problem.label_matrix
    alpha = problem.rng.choice([0.001, 0.01, 0.1, 0.5, 0.95])
    custom_prior = problem.rng.uniform(0.1, 5, label_matrix.shape[1])
    prior_setting, prior = [
        ("labels", label_matrix.sum(axis=0) + 1),
        ("uniform", np.ones(len(custom_prior))),
        (dict(enumerate(custom_prior)), custom_prior),
    ][seed % 3]
    if directed and direction != "both":
        expected = references.solve_directed_pgp(adjacency, direction, label_matrix, alpha, prior)
    else:
        expected = references.solve_pgp(adjacency + adjacency.T, label_matrix, alpha, prior)
    problem.assert_probabilities(
        expected, method=gssl.PGP(alpha, prior_setting), direction=direction
    )


def test_dense_references_match_worked_example():
    adjacency = references.build_adjacency_matrix(4, [(0, 1, 1), (1, 2, 2), (2, 3, 3)])
    transition_weights = adjacency + adjacency.T
    label_matrix = np.array([[1, 0], [0, 0], [0, 0], [0, 1.0]])
    assert references.solve_rendezvous(transition_weights, label_matrix)[1:3, 0] == pytest.approx(
        [5 / 11, 2 / 11]
    )
    for probabilities in (
        references.solve_pgp(transition_weights, label_matrix, 0.1, [1, 1]),
        references.solve_directed_pgp(adjacency, "both", label_matrix, 0.1, [1, 1]),
    ):
        assert probabilities[1:3, 0] == pytest.approx([0.714937, 0.351377], abs=1e-6)
