"""`sample_audit_nodes`: a simple random sample of the targets, for a person to label."""

from collections.abc import Hashable

import numpy as np

from gssl_graph.errors import InputError
from gssl_graph.model_selection.cross_validation import find_unlabeled_targets
from gssl_graph.problem.node_order import NodeOrder
from gssl_graph.result import Result, check_result
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.values import is_integer

_SEED_OFFSET = 2**32
"""Keeps the sample independent of the folds and of `suggest`, which use small seeds."""


def sample_audit_nodes(result: Result, n: int = 100, seed: int = 0) -> list[Hashable]:
    """Draw `n` unlabeled targets uniformly at random, or all if there are fewer.

    Label them in this order, skipping none and without looking at their predictions, and pass the
    answers to `update(result, answers, audit=True)`. `evaluate` and `accept` then hold however the
    other labels were chosen. A later call extends the sample.

    Examples
    --------
    >>> import networkx as nx
    >>> result = gssl.classify(nx.path_graph(100), {0: "A", 99: "B"})
    >>> answers = {node: "AB"[node >= 50] for node in sample_audit_nodes(result, 60)}
    >>> gssl.evaluate(gssl.update(result, answers, audit=True)).basis
    'audit'
    """
    for name, value in (("n", n), ("seed", seed)):
        if not is_integer(value, 0):
            raise InputError(
                f"{format_parameter(name)} is {value!r}; expected an integer of at least 0."
            )
    problem = check_result(result).problem
    nodes = np.flatnonzero(find_unlabeled_targets(problem))
    node_order = NodeOrder(problem.attributed_graph, problem.training_labels)
    order = node_order.shuffle_nodes(nodes, _SEED_OFFSET + int(seed))
    return [result.nodes[node] for node in nodes[order[:n]].tolist()]
