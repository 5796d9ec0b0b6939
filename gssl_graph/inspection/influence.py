"""The influence of each labeled node on a prediction, by random-walk absorption probability."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from gssl_graph.methods import PGP
from gssl_graph.methods.auto.signals.propagation import PropagationSignal
from gssl_graph.methods.propagation import compute_balanced_sources, solve_propagation
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.result import Result
from gssl_graph.solver import (
    ExtendedFloat,
    TransitionMatrix,
    compute_absorption_weights,
    get_entry_rows,
)

_MIN_INFLUENCE = 1e-12
_PROPAGATION_TOL = 1e-3
_MIN_EDGE_COST = 1e-9
"""A transition with probability 1 needs a nonzero cost, because a sparse 0 means no edge."""


@dataclass(frozen=True)
class Influence:
    """The contribution of one labeled node to another node's probabilities."""

    node: Hashable
    label: Hashable
    share: float
    """The contribution to `walk_probabilities`, summed over the classes."""
    by_class: Mapping[Hashable, float]
    """`share`, split among the classes of `node`."""
    path: tuple[Hashable, ...]
    """The most probable path from the explained node to `node`, including both."""
    relations: tuple[Hashable | None, ...]
    """The relation of each edge in `path`; None if the edges have no types."""


class WalkDecomposition(NamedTuple):
    probabilities: Mapping[Hashable, float]
    influences: tuple[Influence, ...]
    """For each class, these sum to `probabilities`."""


def decompose_walk(result: Result, start_node: int) -> WalkDecomposition:
    """Split the class probabilities of the walk from `start_node` among the labeled nodes."""
    labels = result.problem.training_labels
    node_id = result.nodes[start_node]
    probabilities = result.get_probabilities(node_id)
    if start_node in result.problem.known_labels.nodes:
        by_class = {name: value for name, value in probabilities.items() if value}
        label = result.get_label(node_id)
        influence = Influence(node_id, label, sum(by_class.values()), by_class, (node_id,), ())
        return WalkDecomposition(probabilities, (influence,))

    graph = result.weighted_graph
    predecessors = _find_most_probable_paths(graph.transitions, labels.nodes, start_node)
    is_reachable = predecessors[labels.nodes] >= 0
    if not is_reachable.any():
        return WalkDecomposition({}, ())
    if result.model:
        (damping,) = (
            signal.dampings[0]
            for signal in result.model.signals
            if isinstance(signal, PropagationSignal)
        )
        sources = compute_balanced_sources(graph, labels)
        propagation = solve_propagation(graph, labels, damping, _PROPAGATION_TOL)
        class_totals = propagation.get_probabilities(np.array([start_node]))[0].astype(float)
        probabilities = dict(zip(result.classes, class_totals.tolist(), strict=True))
    else:
        method = result.info.method
        damping = method.alpha if isinstance(method, PGP) else 0.0
        sources = labels.label_matrix
        class_totals = result.probabilities[start_node]
    absorption_weights = compute_absorption_weights(
        graph.transitions, labels.nodes, start_node, float(damping), result.info.tol
    )
    contributions = _distribute_class_totals(class_totals, sources, absorption_weights)
    label_totals = contributions.sum(axis=1)
    incoming_relations = _find_incoming_relations(graph, predecessors)

    def build_influence(row: int) -> Influence:
        path = [int(labels.nodes[row])]
        while path[-1] != start_node:
            path.append(int(predecessors[path[-1]]))
        path.reverse()
        entries = slice(*contributions.indptr[row : row + 2])
        classes = (result.classes[column] for column in contributions.indices[entries])
        labeled_id = result.nodes[path[-1]]
        return Influence(
            node=labeled_id,
            label=result.get_label(labeled_id),
            share=float(label_totals[row]),
            by_class=dict(zip(classes, contributions.data[entries].tolist(), strict=True)),
            path=tuple(result.nodes[index] for index in path),
            relations=tuple(incoming_relations[path[1:]]),
        )

    rows = np.flatnonzero((label_totals > _MIN_INFLUENCE) & is_reachable)
    rows = rows[np.argsort(-label_totals[rows], kind="stable")]
    return WalkDecomposition(probabilities, tuple(map(build_influence, rows.tolist())))


def _distribute_class_totals(
    class_totals: NDArray[np.float64], sources: sparse.csr_array, absorption_weights: ExtendedFloat
) -> sparse.csr_array:
    """Divide each of `class_totals` among its labels, in proportion to `absorption_weights`."""
    by_class = sources.T.tocsr()
    classes = get_entry_rows(by_class)
    weights = ExtendedFloat.from_floats(by_class.data) * absorption_weights[by_class.indices]
    class_sums = weights.sum_by_key(classes, len(class_totals))
    contributions = (weights / class_sums[classes]).to_floats() * class_totals[classes]
    return sparse.csr_array((contributions, (by_class.indices, classes)), sources.shape)


def _find_most_probable_paths(
    transitions: TransitionMatrix, absorbing_nodes: NDArray[np.intp], start_node: int
) -> NDArray[np.int32]:
    """Each node's predecessor on the most probable path from `start_node`; negative if none."""
    costs = transitions.matrix.copy()
    costs.sum_duplicates()
    degrees = np.diff(costs.indptr)
    log_row_sums = np.log(np.repeat(transitions.row_sums, degrees))
    costs.data = np.abs(log_row_sums - np.log(costs.data)) + _MIN_EDGE_COST
    is_absorbing = np.zeros(len(degrees), dtype=bool)
    is_absorbing[absorbing_nodes] = True
    costs.data[np.repeat(is_absorbing, degrees)] = 0
    costs.eliminate_zeros()
    return np.asarray(csgraph.dijkstra(costs, indices=start_node, return_predecessors=True)[1])


def _find_incoming_relations(
    attributed_graph: AttributedGraph, predecessors: NDArray[np.int32]
) -> NDArray[np.object_]:
    """For each node, the relation of the edge from its predecessor with the largest weight."""
    graph = attributed_graph.graph
    relations = np.full(len(predecessors), None)
    if attributed_graph.edge_type is None:
        return relations
    forward, backward = (graph.sources, graph.targets), (graph.targets, graph.sources)
    if not graph.directed or attributed_graph.direction == "both":
        orientations = [forward, backward]
    else:
        orientations = [backward if attributed_graph.direction == "in" else forward]
    edge_groups, node_groups = [], []
    for tails, heads in orientations:
        path_edges = np.flatnonzero(predecessors[heads] == tails)
        edge_groups.append(path_edges)
        node_groups.append(heads[path_edges])
    edges, nodes = np.concatenate(edge_groups), np.concatenate(node_groups)
    # The last assignment to a node takes effect, so the edges are sorted by ascending weight.
    order = np.argsort(attributed_graph.weights[edges], kind="stable")
    edges, nodes = edges[order], nodes[order]
    column = graph.edge_column(attributed_graph.edge_type)
    if isinstance(column, np.ndarray):
        edge_types = column[edges].tolist()
    else:
        edge_types = [column[edge] for edge in edges]
    relations[nodes] = np.fromiter(edge_types, object, len(edges))
    return relations
