"""Sorting of nodes by score, with ties broken independently of the order of the input."""

import numpy as np
from numpy.typing import NDArray

from gssl_graph.problem.node_order import NodeOrder


def argsort_descending(
    scores: NDArray[np.float64], nodes: NDArray[np.intp], node_order: NodeOrder
) -> NDArray[np.intp]:
    """The indices that sort `scores`, one for each of `nodes`, from highest to lowest."""
    order = np.argsort(-scores)
    equals_next = scores[order[:-1]] == scores[order[1:]]
    if equals_next.any():
        is_tied = np.append(equals_next, False) | np.append(False, equals_next)
        tied = order[is_tied]
        tied = tied[node_order.shuffle_nodes(nodes[tied])]
        order[is_tied] = tied[np.argsort(-scores[tied], kind="stable")]
    return order
