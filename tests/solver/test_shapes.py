"""Large graphs with closed-form solutions, on which unpreconditioned iterations fail."""

import numpy as np
import pytest
from scipy import sparse, spatial
from scipy.sparse import csgraph, linalg

import gssl_graph as gssl
from gssl_graph.solver import elimination

MILLION = 1_000_000


def build_graph(node_count, sources, targets, weights=None, directed=False):
    columns = {} if weights is None else {"weight": np.asarray(weights, dtype=float)}
    return gssl.Graph(range(node_count), sources, targets, directed=directed, edge_columns=columns)


def build_path(node_count, **options):
    return build_graph(node_count, np.arange(node_count - 1), np.arange(1, node_count), **options)


def build_grid(rows, columns):
    ids = np.arange(rows * columns).reshape(rows, columns)
    sources, targets = np.append(ids[:-1], ids[:, :-1]), np.append(ids[1:], ids[:, 1:])
    return build_graph(ids.size, sources, targets), ids


def generate_expander_edges(nodes, rng, degree=3):
    """Random cycles through all of `nodes`."""
    cycles = [rng.permutation(nodes) for _ in range(degree)]
    return np.concatenate(cycles), np.concatenate([np.roll(cycle, 1) for cycle in cycles])


def assert_first_class_probabilities(result, expected):
    assert result.info.error_bound <= 1e-6
    error = np.abs(result.probabilities[:, 0] - expected).max()
    assert error <= result.info.error_bound + 1e-10  # The closed forms also have rounding error.


def compute_pgp_on_path(node_count, alpha=0.1):
    """The end nodes have equal volumes; each one's mass is a sinh of the distance to the other."""
    rate, i = np.arccosh(1 / (1 - alpha)), np.arange(node_count)
    with np.errstate(divide="ignore"):
        first, second = (
            rate * d + np.log(-np.expm1(-2 * rate * d)) for d in (node_count - 1 - i, i)
        )
    return np.exp(first - np.logaddexp(first, second))


def test_rendezvous_on_million_node_path_matches_closed_form():
    result = gssl.classify(build_path(MILLION), {0: "A", MILLION - 1: "B"}, method="rendezvous")
    assert_first_class_probabilities(result, np.linspace(1, 0, MILLION))


@pytest.mark.parametrize("node_count", [100, 5_000, MILLION])
def test_pgp_on_long_path_matches_closed_form(node_count):
    result = gssl.classify(build_path(node_count), {0: "A", node_count - 1: "B"}, method="pgp")
    assert_first_class_probabilities(result, compute_pgp_on_path(node_count))


def test_rendezvous_on_million_node_tree_matches_closed_form():
    """Each node takes the value of the point where it joins the path between the two labels."""
    spine = 1000
    parents = np.arange(-1, MILLION - 1)
    parents[spine:] = np.random.default_rng(0).integers(np.arange(spine, MILLION))
    joins = np.where(np.arange(MILLION) < spine, np.arange(MILLION), parents)
    while joins.max() >= spine:
        joins = joins[joins]
    tree = build_graph(MILLION, np.arange(1, MILLION), parents[1:])
    result = gssl.classify(tree, {0: "A", spine - 1: "B"}, method="rendezvous")
    assert_first_class_probabilities(result, 1 - joins / (spine - 1))


@pytest.mark.parametrize("shape", [(60, 60), (400, 400), (20_000, 8)])
def test_rendezvous_on_grid_is_linear_between_labeled_sides(shape):
    lattice, ids = build_grid(*shape)
    labels = dict.fromkeys(ids[0].tolist(), "A") | dict.fromkeys(ids[-1].tolist(), "B")
    result = gssl.classify(lattice, labels, method="rendezvous")
    assert_first_class_probabilities(result, np.linspace(1, 0, shape[0]).repeat(shape[1]))


def build_labeled_tube(rows, columns):
    """A cylindrical grid. By symmetry, each ring is equivalent to one node of a lazy walk on a
    path.
    """
    ids = np.arange(rows * columns).reshape(rows, columns)
    tube = build_graph(
        ids.size, np.append(ids[:-1], ids), np.append(ids[1:], np.roll(ids, 1, axis=1))
    )
    return tube, dict.fromkeys(ids[0].tolist(), "A") | dict.fromkeys(ids[-1].tolist(), "B")


@pytest.mark.parametrize(("rows", "columns"), [(300, 12), (4000, 40), (10_000, 5)])
def test_pgp_on_tube_matches_closed_form(rows, columns):
    result = gssl.classify(*build_labeled_tube(rows, columns), method="pgp")
    assert_first_class_probabilities(
        result, compute_pgp_on_path(rows, alpha=0.2 / 1.1).repeat(columns)
    )


@pytest.mark.parametrize(
    ("alpha", "tol", "solver"),
    [(0.1, 1e-6, "dissection"), (0.9, 1e-6, "dissection"), (0.9, 5e-8, "multigrid")],
)
def test_pgp_on_wide_tube_matches_closed_form(use_engine, alpha, tol, solver):
    """At the smaller `tol`, the total rounding error of the dissection passes is too large."""
    use_engine("dissection")
    tube, labels = build_labeled_tube(2500, 40)
    result = gssl.classify(tube, labels, method=gssl.PGP(alpha), tol=tol)
    assert solver in result.info.solver
    assert_first_class_probabilities(
        result, compute_pgp_on_path(2500, 2 * alpha / (1 + alpha)).repeat(40)
    )


@pytest.mark.parametrize("solver", ["banded", "dissection", "iteration"])
@pytest.mark.parametrize(("alpha", "class_count"), [(0, 3), (1e-4, 3), (0, 21)])
@pytest.mark.parametrize(
    ("offsets", "edge_fraction"), [((1, 2), 1), ((1, 12), 1), ((1, 8), 0.85), ((1, 170), 1)]
)
def test_circulant_graphs_match_sparse_lu(
    use_engine, solver, offsets, edge_fraction, alpha, class_count
):
    """A band, a tube, a tube with missing edges, and a mesh, each with shuffled node ids."""
    use_engine(solver)
    rng, node_count = np.random.default_rng(0), 30_000
    ids = rng.permutation(node_count)
    endpoints = np.tile(ids, 2), np.concatenate([np.roll(ids, offset) for offset in offsets])
    weights = rng.uniform(0.5, 2, 2 * node_count) * (rng.random(2 * node_count) < edge_fraction)
    matrix = sparse.csr_array((weights, endpoints), (node_count, node_count))
    matrix, labels = matrix + matrix.T, {node: node % class_count for node in range(30)}
    method = gssl.PGP(alpha, "uniform") if alpha else "rendezvous"
    result = gssl.classify(matrix, labels, method=method)
    if solver == "iteration" or (solver == "banded" and max(offsets) > 100):
        assert result.info.iterations
    else:
        assert solver in result.info.solver

    labeled_nodes, degrees = np.array(list(labels)), matrix.sum(axis=1)
    components = csgraph.connected_components(matrix)[1]
    free = np.setdiff1d(
        np.flatnonzero(np.isin(components, components[labeled_nodes])), labeled_nodes
    )
    scores = np.zeros((len(degrees), class_count))
    scores[labeled_nodes, list(labels.values())] = 1
    system = sparse.diags_array(degrees[free] / (1 - alpha)) - matrix[free][:, free]
    scores[free] = linalg.splu(system.tocsc()).solve(matrix[free] @ scores)
    scores = scores[free] / (degrees @ scores if alpha else 1)
    expected = (scores / scores.sum(axis=1, keepdims=True))[:, list(result.classes)]
    assert result.info.error_bound <= 1e-6
    assert np.abs(result.probabilities[free] - expected).max() <= result.info.error_bound + 1e-10


def test_rendezvous_on_barbell_matches_effective_resistance():
    """Resistances in series: 2/k across a clique of k, and 1 for each edge of the handle."""
    k, handle = 700, 50_000
    upper_rows, upper_columns = np.triu_indices(k, 1)
    far = k - 1 + handle
    sources = np.concatenate([upper_rows, upper_columns + far, np.arange(k - 1, far)])
    targets = np.concatenate([upper_columns, upper_rows + far, np.arange(k, far + 1)])
    result = gssl.classify(
        build_graph(far + k, sources, targets), {0: 0, far + k - 1: 1}, method="rendezvous"
    )
    clique = np.concatenate([[0], np.full(k - 2, 1 / k), [2 / k]])
    potential_drop = np.concatenate([clique, 2 / k + np.arange(1, handle), 2 / k + handle + clique])
    assert_first_class_probabilities(result, 1 - potential_drop / potential_drop[-1])


def test_rendezvous_on_million_leaf_star_matches_closed_form():
    star = build_graph(MILLION + 1, np.zeros(MILLION, dtype=int), np.arange(1, MILLION + 1))
    result = gssl.classify(star, {1: "A", 2: "B", 3: "B", 4: "B"}, method="rendezvous")
    assert_first_class_probabilities(result, np.r_[0.25, 1, 0, 0, 0, np.full(MILLION - 4, 0.25)])


def test_many_small_components_are_solved_independently():
    """Cliques of six; all but every tenth hold one A and two B."""
    upper_rows, upper_columns = np.triu_indices(6, 1)
    first_nodes = 6 * np.arange(100_000)
    cliques = build_graph(
        600_000,
        (first_nodes[:, None] + upper_rows).ravel(),
        (first_nodes[:, None] + upper_columns).ravel(),
    )
    labeled_nodes = first_nodes[first_nodes % 60 > 0].tolist()
    labels = {first + k: name for first in labeled_nodes for k, name in enumerate("ABB")}
    result = gssl.classify(cliques, labels, method="rendezvous")
    expected = np.where(first_nodes[:, None] % 60, [1, 0, 0, 1 / 3, 1 / 3, 1 / 3], np.nan)
    np.testing.assert_allclose(result.probabilities[:, 0], expected.ravel(), rtol=0, atol=1e-6)


@pytest.mark.parametrize("node_count", [3_000, 200_000])
def test_directed_path_with_underflowing_mass_matches_closed_form(node_count):
    """Each step goes to the sink with probability 0.99, but only the last node determines the
    class.
    """
    line = np.arange(node_count)
    a, b, sink = node_count, node_count + 1, node_count + 2
    sources = np.concatenate([line[1:], line, [0, 0]])
    targets = np.concatenate([line[:-1], np.full(node_count, sink), [a, b]])
    weights = np.concatenate([np.ones(node_count - 1), np.full(node_count, 99), [1, 3]])
    graph = build_graph(node_count + 3, sources, targets, weights, directed=True)
    result = gssl.classify(graph, {a: "A", b: "B"}, method="rendezvous", direction="out")
    assert result.unreached == [sink]
    np.testing.assert_allclose(result.probabilities[:node_count, 0], 0.25, rtol=0, atol=1e-6)


@pytest.mark.parametrize("exit_weight", [1.0, 1e-6])
def test_long_directed_cycle_matches_closed_form(exit_weight):
    node_count = 300_000
    ring, half = np.arange(node_count), node_count // 2
    weights = np.append(np.ones(node_count), [exit_weight] * 2)
    sources, targets = (
        np.append(ring, [0, half]),
        np.append(np.roll(ring, -1), [node_count, node_count + 1]),
    )
    cycle = build_graph(node_count + 2, sources, targets, weights, directed=True)
    result = gssl.classify(
        cycle, {node_count: "A", node_count + 1: "B"}, method="rendezvous", direction="out"
    )
    nearer = (1 + exit_weight) / (2 + exit_weight)
    expected = np.where((ring == 0) | (ring > half), nearer, 1 - nearer)
    assert_first_class_probabilities(result, np.append(expected, [1, 0]))


@pytest.mark.parametrize(
    ("clusters", "node_count", "inner_weight"), [(3, 400, 1.0), (1000, 20, 1e150)]
)
def test_weakly_connected_clusters_match_path_solution(clusters, node_count, inner_weight):
    """Each cluster acts as one node of a path."""
    rng, count = np.random.default_rng(0), clusters * node_count
    members = np.arange(count).reshape(clusters, node_count)
    bridges = np.r_[count, members[:, 0]], np.r_[members[:, 1], count + 1]
    sources, targets = np.hstack(
        [*(generate_expander_edges(cluster, rng) for cluster in members), bridges]
    )
    weights = np.append(np.full(3 * count, inner_weight), np.full(clusters + 1, 1e-150))
    graph = build_graph(count + 2, sources, targets, weights)
    result = gssl.classify(graph, {count: "A", count + 1: "B"}, method="rendezvous")
    assert_first_class_probabilities(
        result, np.r_[np.linspace(1, 0, clusters + 2)[1:-1].repeat(node_count), 1, 0]
    )


def test_convergence_error_has_advice_when_every_stage_fails(use_engine, monkeypatch):
    use_engine("iteration")
    monkeypatch.setattr(elimination, "_MAX_DENSE_NODES", 1000)
    node_count = 2500
    sources, targets = np.hstack(
        [
            generate_expander_edges(np.arange(node_count), np.random.default_rng(0), 40),
            [[0, 1], [node_count, node_count + 1]],
        ]
    )
    graph = build_graph(
        node_count + 2, sources, targets, np.append(np.ones(40 * node_count), [1e-150, 1e-150])
    )
    with pytest.raises(gssl.ConvergenceError, match="label a node in each weakly attached cluster"):
        gssl.classify(graph, {node_count: "A", node_count + 1: "B"}, method="rendezvous")


@pytest.mark.parametrize("alpha", [0, 0.1])
def test_thousand_classes_match_power_iteration(use_engine, alpha):
    use_engine("iteration")
    node_count, class_count = 3000, 1000
    graph = build_graph(
        node_count, *generate_expander_edges(np.arange(node_count), np.random.default_rng(0))
    )
    method = gssl.PGP(alpha) if alpha else "rendezvous"
    result = gssl.classify(graph, {k: k for k in range(class_count)}, method=method)

    transitions = sparse.coo_array((np.ones(3 * node_count), (graph.sources, graph.targets)))
    transitions = (transitions + transitions.T).tocsr()[class_count:] / 6 * (1 - alpha)
    mass = np.eye(node_count, class_count, dtype=np.float32)
    transitions = transitions.astype(np.float32)
    for _ in range(80):
        mass[class_count:] = transitions @ mass
    expected = mass.astype(float) / (mass.sum(axis=0, dtype=float) if alpha else 1)
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(result.probabilities, expected, rtol=0, atol=2e-6)


def test_memory_error_reports_required_size():
    with pytest.raises(gssl.InputError, match=r"need 1,117\.6 GiB"):
        gssl.classify(build_path(5 * MILLION), {k: k for k in range(30_000)})


def test_trap_removal_avoids_exact_elimination():
    """Each clique's only outside edges go to the two labels, with weights 1e-20 and 3e-20."""
    node_count = 50_000
    upper_rows, upper_columns = np.triu_indices(8, 1)
    cliques = [
        np.array([upper_rows, upper_columns]) + first for first in (node_count, node_count + 8)
    ]
    bridges = [[0, 1, 0, 1], [node_count, node_count + 1, node_count + 8, node_count + 9]]
    endpoints = np.hstack(
        [
            generate_expander_edges(np.arange(node_count), np.random.default_rng(0)),
            *cliques,
            bridges,
        ]
    )
    weights = np.append(np.ones(endpoints.shape[1] - 4), [1e-20, 3e-20] * 2)
    result = gssl.classify(
        build_graph(node_count + 16, *endpoints, weights), {0: "A", 1: "B"}, method="rendezvous"
    )
    assert "elimination" not in result.info.solver
    np.testing.assert_allclose(result.probabilities[node_count:, 0], 0.25, rtol=0, atol=1e-6)


@pytest.mark.parametrize("method", ["rendezvous", "pgp"])
@pytest.mark.parametrize("node_count", [9_000, 50_000])
def test_directed_knn_graph_avoids_exact_elimination(node_count, method):
    points = np.random.default_rng(1).random((node_count, 2))
    nearest = spatial.KDTree(points).query(points, 7)[1][:, 1:]
    graph = build_graph(node_count, np.arange(node_count).repeat(6), nearest.ravel(), directed=True)
    labels = {node: node % 3 for node in range(30)}
    result = gssl.classify(graph, labels, method=method, direction="out")
    assert "elimination" not in result.info.solver
    assert result.info.error_bound <= 1e-6


def test_unreachable_tol_raises_without_dense_elimination():
    graph = build_graph(
        12_000, *generate_expander_edges(np.arange(12_000), np.random.default_rng(0))
    )
    with pytest.raises(gssl.ConvergenceError, match="rounding stops the iteration a factor of"):
        gssl.classify(graph, {0: "A", 1: "B"}, method="rendezvous", tol=1e-14)
