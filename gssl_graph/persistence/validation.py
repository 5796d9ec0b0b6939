"""Consistency checks for a loaded run. The compiled kernels do not check array bounds."""

from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from gssl_graph.fitted_run import FittedRun
from gssl_graph.loading import Problem
from gssl_graph.methods import Auto
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.problem.weights import DIRECTIONS


def check_consistency(condition: object, component: str) -> None:
    if not condition:
        raise ValueError(f"its {component} are inconsistent with the rest of the run")


def check_loaded_problem(problem: Problem) -> None:
    """Raise `ValueError` if an array's shape, type or indices contradict the rest of `problem`."""
    node_count, training_labels = len(problem.graph.nodes), problem.training_labels
    for graph in filter(None, (problem.attributed_graph, problem.unfiltered_graph)):
        _check_attributed_graph(graph, node_count)
    _check_labels(training_labels, node_count, len(training_labels.classes))
    if problem.audit_labels:
        _check_labels(problem.audit_labels, node_count, len(training_labels.classes))
        _check_labels(problem.known_labels, node_count, len(training_labels.classes))
    edited_nodes = chain(problem.edits, problem.audit_edits, problem.audit_marks)
    check_consistency(all(0 <= index < node_count for index in edited_nodes), "labels")
    if relation := problem.class_relation:
        check_consistency(
            is_array(relation.edges, "b", (problem.graph.edge_count,))
            and all(0 <= index < node_count for index in relation.nodes.values()),
            "class nodes",
        )


def check_loaded_run(run: FittedRun) -> None:
    """Like `check_loaded_problem`, for the rest of `run`."""
    problem, node_count, class_count = run.problem, len(run.nodes), len(run.classes)
    probabilities = run.probabilities
    check_consistency(is_array(probabilities, "f", (node_count, class_count)), "probabilities")
    is_auto = isinstance(problem.settings.chosen_method, Auto)
    check_consistency(
        isinstance(run.info.method, Auto) == is_auto and (is_auto or run.fitted_model is None),
        "settings",
    )
    check_consistency(
        run.untested is None or is_array(run.untested, "f", (node_count,)),
        "fallback weights",
    )


def is_array(array: Any, dtype_kind: str, shape: tuple[int, ...]) -> bool:
    return bool(array.dtype.kind == dtype_kind and array.shape == shape)


def _check_attributed_graph(graph: AttributedGraph, node_count: int) -> None:
    weights, targets = graph.weights, graph.targets
    check_consistency(
        weights.dtype == float
        and weights.shape == (graph.graph.edge_count,)
        and np.isfinite(weights).all()
        and (weights >= 0).all(),
        "weights",
    )
    check_consistency(
        graph.direction in DIRECTIONS and graph.edge_type in (None, *graph.graph.edge_columns),
        "edges",
    )
    check_consistency(targets is None or is_array(targets, "b", (node_count,)), "targets")
    if keys := graph.split_keys:
        arrays = keys.values, keys.uncertainties
        check_consistency(
            all(is_array(array, "f", (node_count,)) for array in arrays), "split keys"
        )
    for block in graph.features.blocks if graph.features else ():
        if block.numeric_values is None:
            expected_shape = node_count, len(block.terms)
            is_valid = sparse.issparse(block.counts) and block.counts.shape == expected_shape
        else:
            is_valid = block.numeric_values.ndim == 2 and len(block.numeric_values) == node_count
        check_consistency(is_valid, "features")


def _check_labels(labels: TrainingLabels, node_count: int, class_count: int) -> None:
    nodes, label_matrix = labels.nodes, labels.label_matrix
    check_consistency(
        len(nodes) > 0
        and is_array(nodes, "i", (len(nodes),))
        and (np.diff(nodes, prepend=-1, append=node_count) > 0).all()
        and len(set(labels.classes)) == class_count
        and sparse.issparse(label_matrix)
        and is_array(label_matrix, "f", (len(nodes), class_count))
        and np.diff(label_matrix.indptr).all(),
        "labels",
    )
