"""Cross-validated predictions at the labeled nodes, for any method."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gssl_graph.fitted_run import FittedRun
from gssl_graph.loading import Problem
from gssl_graph.methods import Auto, Method, Model
from gssl_graph.methods.auto.validation import cross_val_predict_auto
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.node_order import NodeOrder
from gssl_graph.problem.node_types import find_candidate_nodes
from gssl_graph.problem.splitters import (
    Folds,
    Splitter,
    StratifiedSplitter,
    TimeSplitter,
    select_splitter,
)
from gssl_graph.utils.cache import cached
from gssl_graph.utils.progress import report_progress, use_progress_range

_FOLD_COUNT, _REDUCED_FOLD_COUNT, _MIN_LABELS_FOR_REDUCED_FOLDS = 10, 5, 1000
_MIN_LABELS_FOR_SHARED_SELECTION = 200
_VALIDATION_TOL = 1e-3
_MAX_TARGET_SAMPLE_COUNT = 4000


@dataclass(frozen=True)
class HeldOutPredictions:
    folds: Folds
    probabilities: NDArray[np.float64]
    """A row per training label; NaN if the node is in no fold, or is unreached."""
    target_sample: NDArray[np.intp]
    """Random unlabeled targets, each predicted from the training labels of one fold."""
    target_probabilities: NDArray[np.float64]


def split_labels(problem: Problem, splitter: Splitter) -> Folds:
    """The folds of `splitter`, restricted to the targets if any held-out label is one."""
    graph, labels = problem.attributed_graph, problem.training_labels
    if graph.split_keys and isinstance(splitter, TimeSplitter):
        graph.split_keys.check_time_zones(labels.nodes, splitter.is_latest)
    folds = splitter.split(labels, NodeOrder(graph, labels))
    restricted = folds.restrict_to_targets(labels, problem.targets)
    return restricted if len(restricted) else folds


def cross_val_predict(
    method: Method,
    problem: Problem,
    folds: Folds,
    tol: float,
    *,
    model: Model | None = None,
) -> HeldOutPredictions:
    """Predict each fold from the labels outside it.

    With several folds, auto selects its signals once, or takes those of `model`. The single fold
    of a split by time gets a fresh fit, so that nothing is learned from its labels.
    """
    graph, labels = problem.attributed_graph, problem.training_labels
    target_sample = _sample_targets(problem)
    if isinstance(method, Auto) and len(folds) > 1 and not _can_overfit_selection(method, problem):
        shared = cross_val_predict_auto(method, graph, labels, folds, target_sample, model)
        if shared is not None:
            return HeldOutPredictions(folds, shared[0], target_sample, shared[1])
    graph = add_targets(graph, labels.nodes[folds.is_held_out])
    fold_probabilities, fold_count = [], len(folds)
    for index, (is_held_out, nodes) in enumerate(folds.iterate_nodes(labels, target_sample)):
        with use_progress_range(index / fold_count, (index + 1) / fold_count):
            report_progress("solving", 0.0)
            solution = method.solve(graph, labels.select_rows(~is_held_out), tol)
        fold_probabilities.append(solution.probabilities[nodes])
    probabilities, target_probabilities = folds.merge_rows(fold_probabilities)
    return HeldOutPredictions(folds, probabilities, target_sample, target_probabilities)


def find_unlabeled_targets(problem: Problem) -> NDArray[np.bool_]:
    """The mask of the nodes that an estimate is about, and from which an audit is drawn."""
    is_target = find_candidate_nodes(problem.attributed_graph, problem.known_labels)
    return is_target if problem.targets is None else is_target & problem.targets


def _sample_targets(problem: Problem) -> NDArray[np.intp]:
    """No node if `time` or `group` is set: the split then defines what the targets are like."""
    graph = problem.attributed_graph
    if graph.split_keys:
        return np.empty(0, np.intp)
    node_order = NodeOrder(graph, problem.training_labels)
    return node_order.sample_by_labels(find_unlabeled_targets(problem), _MAX_TARGET_SAMPLE_COUNT)


def add_targets(graph: AttributedGraph, nodes: NDArray[np.intp]) -> AttributedGraph:
    """`graph` with `nodes` among its targets, since only targets get the full prediction."""
    if graph.targets is None or graph.targets[nodes].all():
        return graph
    targets = graph.targets.copy()
    targets[nodes] = True
    return replace(graph, targets=targets)


@cached
def predict_held_out(run: FittedRun) -> HeldOutPredictions:
    """The predictions that `evaluate`, `accept`, `suspects` and the report share."""
    problem, method = run.problem, run.info.method
    has_many_labels = len(problem.training_labels.nodes) >= _MIN_LABELS_FOR_REDUCED_FOLDS
    is_expensive = has_many_labels or _can_overfit_selection(method, problem)
    is_expensive |= problem.attributed_graph.split_keys is not None
    fold_count = _REDUCED_FOLD_COUNT if is_expensive else _FOLD_COUNT
    splitter = select_splitter(problem.attributed_graph, problem.training_labels, fold_count)
    folds = split_labels(problem, splitter)
    return cross_val_predict(method, problem, folds, _VALIDATION_TOL, model=run.model)


@cached
def predict_all_held_out(run: FittedRun) -> HeldOutPredictions:
    """Like `predict_held_out`, but a run with `time` also holds out its earlier labels."""
    problem, keys = run.problem, run.problem.attributed_graph.split_keys
    if not keys or keys.parameter != "time":
        return predict_held_out(run)
    folds = split_labels(problem, StratifiedSplitter(_REDUCED_FOLD_COUNT))
    return cross_val_predict(run.info.method, problem, folds, _VALIDATION_TOL, model=run.model)


def _can_overfit_selection(method: Method, problem: Problem) -> bool:
    """Whether auto has so few labels that some features or relations fit them by chance."""
    graph = problem.attributed_graph
    has_candidates = graph.features is not None or graph.edge_type is not None
    has_few_labels = len(problem.training_labels.nodes) < _MIN_LABELS_FOR_SHARED_SELECTION
    return isinstance(method, Auto) and has_candidates and has_few_labels
