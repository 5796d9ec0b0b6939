"""Converts a run's probabilities to the columns that an adapter writes."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.errors import InputError
from gssl_graph.graph import (
    ClassEdges,
    Columns,
    Target,
    as_scalar,
    build_probability_names,
    check_prefix,
)
from gssl_graph.graph.provenance import normalize_name
from gssl_graph.loading import Problem
from gssl_graph.problem.decision import compute_predicted_mask
from gssl_graph.problem.labels import list_result_markers
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.text import get_local_name
from gssl_graph.utils.values import is_integer

# igraph cannot load a file that holds a subnormal number.
_MIN_WRITTEN_PROBABILITY = 1e-307


def build_result_columns(
    problem: Problem,
    probabilities: NDArray[np.float64],
    class_indices: NDArray[np.intp],
    rows: NDArray[np.bool_] | None,
    prefix: str,
    top_k: int | None,
    accepted_pairs: NDArray[np.bool_] | None = None,
) -> Columns:
    """`rows` is the mask of the nodes that get values; None for all. No provenance is added.

    `accepted_pairs`, in the shape of `probabilities`, limits each node's predicted classes.
    """
    check_prefix(prefix)
    if top_k is not None and not is_integer(top_k, 0):
        raise InputError(
            f"{format_parameter('top_k')} is {top_k!r}; expected an integer of at least 0. Omit "
            "it to write all classes."
        )
    classes, multi_label = problem.training_labels.classes, problem.training_labels.multi_label
    if rows is not None:
        probabilities = np.where(rows[:, None], probabilities, np.nan)
        class_indices = np.where(rows, class_indices, -1)
    if (is_tiny := (probabilities > 0) & (probabilities < _MIN_WRITTEN_PROBABILITY)).any():
        probabilities = np.where(is_tiny, 0.0, probabilities)
    class_values = np.array([*map(as_scalar, classes), None], object)  # Index -1 selects None.
    all_rows = np.arange(len(class_indices))
    values = {
        f"{prefix}_label": class_values[class_indices],
        f"{prefix}_confidence": probabilities[all_rows, class_indices],
    }
    is_predicted = (
        compute_predicted_mask(probabilities, class_indices, multi_label)
        if accepted_pairs is None
        else accepted_pairs
    )
    if multi_label:
        values[f"{prefix}_labels"] = _build_label_lists(
            probabilities, class_indices, is_predicted, class_values
        )
    written_probabilities, ranked = probabilities, None
    if top_k:
        sort_keys = -probabilities
        sort_keys[all_rows, class_indices] = -np.inf  # The predicted class wins a tie.
        order = sort_keys.argsort(axis=1, kind="stable")
        written_probabilities, ranked = probabilities.copy(), {}
        np.put_along_axis(written_probabilities, order[:, top_k:], np.nan, axis=1)
        for rank, indices in enumerate(order.T[:top_k], 1):
            ranked[f"{prefix}_label_{rank}"] = class_values[
                np.where(class_indices < 0, -1, indices)
            ]
            ranked[f"{prefix}_confidence_{rank}"] = probabilities[all_rows, indices]
    if top_k != 0:
        values.update(
            zip(build_probability_names(prefix, classes), written_probabilities.T, strict=True)
        )
    values[f"{prefix}_known"] = _build_labeled_column(problem, class_indices >= 0)
    memberships = probabilities
    if multi_label and accepted_pairs is not None:
        memberships = np.where(accepted_pairs, probabilities, np.nan)
    return Columns(
        problem.graph,
        prefix,
        values,
        classes,
        memberships=memberships if multi_label else None,
        rows=rows,
        ranked=ranked,
        class_edges=_build_class_edges(problem, probabilities, is_predicted, prefix),
    )


def _build_labeled_column(problem: Problem, has_value: NDArray[np.bool_]) -> NDArray[np.object_]:
    """Whether each node is labeled; None outside `has_value`."""
    column = np.full(len(has_value), False, object)
    column[problem.known_labels.nodes] = True
    column[~has_value] = None
    return column


def prepare_write(problem: Problem, columns: Columns, empty_reason: str) -> Columns:
    """Check that `columns` replaces no input of the run, and add its provenance.

    `empty_reason` goes in the error message of a write in which no node has a value.
    """
    for name in filter(columns.owns, _list_input_names(problem)):
        raise InputError(
            f"writing with prefix {columns.prefix!r} would replace {name!r}, which this run read. "
            f"Choose another {format_parameter('prefix')}."
        )
    columns = columns.with_provenance(_get_target(problem))
    is_empty = not columns.present(columns.provenance_name).any()
    return replace(columns, empty_reason=empty_reason) if is_empty else columns


def _list_input_names(problem: Problem) -> list[str]:
    """The node properties that the run read, under their names in the graph source."""
    names = list(problem.settings.request.node_columns)
    file_columns = problem.graph.texts
    # A file's column can be selected by a name that differs in case or punctuation.
    aliases = {normalize_name(name) for name in set(names) - set(file_columns)}
    names += [name for name in file_columns if normalize_name(name) in aliases]
    if problem.settings.features is True and (features := problem.attributed_graph.features):
        names += [
            name
            for name, description in features.descriptions.items()
            if not description.startswith("left out")
        ]
    return names


def _get_target(problem: Problem) -> Target | None:
    if problem.class_relation:
        return Target("relation", get_local_name(str(problem.class_relation.name)))
    if (label := problem.settings.request.label) is None:
        return None
    is_result = any(name in problem.graph.columns for name in list_result_markers(label))
    return Target("result" if is_result else "label", get_local_name(label))


def _build_label_lists(
    probabilities: NDArray[np.float64],
    class_indices: NDArray[np.intp],
    is_predicted: NDArray[np.bool_],
    class_values: NDArray[Any],
) -> NDArray[Any]:
    """Each node's predicted classes, in descending order of probability."""
    rows, columns = np.nonzero(is_predicted)
    order = np.lexsort((-probabilities[rows, columns], columns != class_indices[rows], rows))
    lists = np.full(len(class_indices), None)
    for row, label in zip(rows[order].tolist(), class_values[columns[order]], strict=True):
        lists[row] = [*(lists[row] or ()), label]
    return lists


def _build_class_edges(
    problem: Problem,
    probabilities: NDArray[np.float64],
    is_predicted: NDArray[np.bool_],
    prefix: str,
) -> ClassEdges | None:
    if not (relation := problem.class_relation):
        return None
    labels = problem.known_labels
    # `update` may have added a class that has no node.
    class_nodes = np.array([relation.nodes.get(name, -1) for name in labels.classes])
    has_edge = is_predicted & (class_nodes >= 0)
    has_edge[labels.nodes] = False
    rows, columns = np.nonzero(has_edge)
    edge_type = problem.settings.edge_type or problem.graph.relation
    name = f"{prefix}_{get_local_name(str(relation.name))}"
    return ClassEdges(
        name, str(edge_type), rows, class_nodes[columns], probabilities[rows, columns]
    )
