"""Separation of the audit labels, a random sample that no method may see, from the others."""

from collections.abc import Hashable, Mapping
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from gssl_graph.errors import InputError
from gssl_graph.graph import Graph
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.classes import strip_quotes
from gssl_graph.problem.labels import TrainingLabels, unwrap_scalars
from gssl_graph.problem.node_order import NodeOrder
from gssl_graph.utils.values import is_missing, to_list

_FALSE_TEXTS = ("false", "0", "0.0", "no", "n", "f")


def read_audit_marks(graph: Graph, name: str | None) -> NDArray[np.intp]:
    """The nodes on which the property `name` is set, and is not false or 0."""
    values = [] if name is None else unwrap_scalars(to_list(graph.column(name)))
    texts = ("" if is_missing(value) else strip_quotes(str(value)).strip() for value in values)
    return np.flatnonzero([text.lower() not in ("", *_FALSE_TEXTS) for text in texts])


def apply_audit_edits(marks: NDArray[np.intp], edits: Mapping[int, bool]) -> NDArray[np.intp]:
    """`marks` with the nodes that are True in `edits`, and without those that are False."""
    is_marked = dict.fromkeys(marks.tolist(), True) | dict(edits)
    return np.array(sorted(filter(is_marked.__getitem__, is_marked)), np.intp)


def check_audit_is_complete(graph: Graph, labels: TrainingLabels, marks: NDArray[np.intp]) -> None:
    """In a multi-label run, an answer of "no class" would drop the node and bias the audit."""
    if labels.multi_label and len(unlabeled := np.setdiff1d(marks, labels.nodes)):
        raise_missing_answer(graph.nodes[int(unlabeled[0])])


def raise_missing_answer(node: Hashable) -> NoReturn:
    raise InputError(
        f"the audit node {node!r} has no class, and leaving it out would bias the audit. Give it a "
        'class, such as "other" if none applies.'
    )


def split_audit_labels(
    graph: AttributedGraph, labels: TrainingLabels, marks: NDArray[np.intp]
) -> tuple[TrainingLabels, TrainingLabels | None]:
    """The training labels, and the audit labels if there are any."""
    is_audit = np.isin(labels.nodes, marks)
    if is_audit.any() and not labels.select_rows(~is_audit).has_class_variation:
        # A method needs two classes. A random half of a random sample is still a random sample.
        rows = np.flatnonzero(is_audit)
        order = NodeOrder(graph, labels).shuffle_nodes(labels.nodes[rows])
        is_audit[rows[order[::2]]] = False
    if not is_audit.any():
        return labels, None
    return labels.select_rows(~is_audit), labels.select_rows(is_audit)
