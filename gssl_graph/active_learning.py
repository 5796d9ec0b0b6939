"""Batch active learning (`suggest`): margin uncertainty sampling, propagated over the graph."""

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph

from gssl_graph.errors import InputError
from gssl_graph.problem.node_order import NodeOrder
from gssl_graph.problem.targets import check_not_mask
from gssl_graph.result import Result, check_result
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.progress import report_progress
from gssl_graph.utils.values import is_integer

_STEP_COUNT = 6
_CONTINUE_PROBABILITY = 0.85
_UNCERTAINTY_EXPONENT = 0.25
"""The weight of a node's own uncertainty in its utility."""
_MIN_UNCERTAINTY = 1e-6
_REACHED_UNCERTAINTY_FACTOR = 0.5
"""Scales the uncertainty in an unreached component when one of its nodes is selected."""
_DECAY_RATE = 1.5
"""Uncertainty decays exponentially in the relative probability of visiting a selected node."""
_EPSILON = 1e-300
_TIE_TOLERANCE = 1e-9
"""Utilities within this relative difference are tied, since summation order can cause it."""


class _TieBreaker:
    """Selects among tied nodes, independently of the order of the input."""

    def __init__(self, node_order: NodeOrder, node_count: int) -> None:
        self._node_order = node_order
        self._ranks = np.full(node_count, -1)

    def find_best_node(self, utilities: NDArray[np.float64]) -> int:
        tied = np.flatnonzero(utilities >= utilities.max() * (1 - _TIE_TOLERANCE))
        # The ranks are reused, because many isolated nodes are tied in every selection.
        if len(tied) > 1 and (self._ranks[tied] < 0).any():
            self._ranks[:] = -1
            self._ranks[tied[self._node_order.shuffle_nodes(tied)]] = np.arange(len(tied))
        return int(tied[self._ranks[tied].argmin()])


def suggest(
    result: Result, n: int = 10, among: Collection[Hashable] | None = None
) -> list[Hashable]:
    """Active learning: the `n` most informative unlabeled nodes, best first, out of `among`.

    A node's utility is its own uncertainty combined with that of the nodes whose short random
    walks visit it. Each selection reduces the uncertainty nearby, which diversifies the batch. In a
    component that no label reaches, the first node's utility includes the component's size.
    """
    if not is_integer(n, 0):
        raise InputError(f"{format_parameter('n')} is {n!r}; expected an integer of at least 0.")
    problem = check_result(result).problem
    problem.attributed_graph.get_local_graph("suggest")
    node_count = len(result.nodes)
    transitions = result.weighted_graph.transitions.compute_probabilities(_CONTINUE_PROBABILITY)
    is_unlabeled = np.ones(node_count, dtype=bool)
    is_unlabeled[problem.known_labels.nodes] = False
    is_candidate = is_unlabeled.copy() if result.targets is None else is_unlabeled & result.targets
    uncertainties = np.where(is_candidate, _compute_margin_uncertainties(result), 0.0)
    if among is not None:
        among = list(among)
        check_not_mask("among", among)
        is_candidate = is_unlabeled & np.isin(np.arange(node_count), result.graph.positions(among))
    components = _find_unreached_components(result, transitions)
    component_sizes = np.bincount(components)
    component_sizes[0] = 0

    node_order = NodeOrder(problem.attributed_graph, problem.training_labels)
    tie_breaker = _TieBreaker(node_order, node_count)
    selected: list[int] = []
    selection_count = min(n, int(is_candidate.sum()))
    for index in range(selection_count):
        report_progress("choosing nodes", index / selection_count)
        utilities = _sum_propagation_steps(transitions.T, uncertainties, is_unlabeled)
        utilities *= (uncertainties + _MIN_UNCERTAINTY) ** _UNCERTAINTY_EXPONENT
        utilities += component_sizes[components]
        node = tie_breaker.find_best_node(np.where(is_candidate, utilities, -1))
        selected.append(node)
        is_candidate[node] = is_unlabeled[node] = False
        if component := components[node]:
            component_sizes[component] = 0
            uncertainties[components == component] *= _REACHED_UNCERTAINTY_FACTOR
        uncertainties *= _compute_decay_factors(transitions, node, is_unlabeled)
    return [result.nodes[node] for node in selected]


def _compute_margin_uncertainties(result: Result) -> NDArray[np.float64]:
    """Near 0 for a certain prediction; 1 if two classes are tied, or the node is unreached."""
    probabilities = result.probabilities
    if result.multi_label:
        margins = np.abs(2 * probabilities - 1).min(axis=1)
    elif probabilities.shape[1] == 1:
        margins = probabilities[:, 0]
    else:
        second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
        margins = (first - second) / (first + second)
    return np.asarray(np.maximum(1 - np.nan_to_num(margins), _MIN_UNCERTAINTY))


def _find_unreached_components(result: Result, transitions: Any) -> NDArray[np.intp]:
    """The connected component of each unreached node, numbered from 1; 0 for a reached node."""
    is_unreached = np.isnan(result.probabilities[:, 0])
    subgraph = transitions[is_unreached][:, is_unreached]
    components = np.zeros(len(is_unreached), np.intp)
    components[is_unreached] = 1 + csgraph.connected_components(subgraph, directed=False)[1]
    return components


def _compute_decay_factors(
    transitions: Any, node: int, is_unlabeled: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """The fraction of each node's uncertainty that remains after `node` is selected."""
    indicator = np.zeros(len(is_unlabeled))
    indicator[node] = 1
    visits = _sum_propagation_steps(transitions, indicator, is_unlabeled)
    unlabeled_visits = visits[is_unlabeled]
    weighted_mean = (unlabeled_visits**2).sum() / max(unlabeled_visits.sum(), _EPSILON)
    return np.asarray(np.exp(-_DECAY_RATE * visits / max(weighted_mean, _EPSILON)) * is_unlabeled)


def _sum_propagation_steps(
    transitions: Any, initial: NDArray[np.float64], is_unlabeled: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """The sum of `initial` and `_STEP_COUNT` propagation steps. Labeled nodes are absorbing."""
    total, current = initial.copy(), initial
    for _ in range(_STEP_COUNT):
        current = (transitions @ current) * is_unlabeled
        total += current
    return total
