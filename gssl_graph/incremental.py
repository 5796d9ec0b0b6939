"""Incremental updates of a run, with changed labels or a changed graph."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.api import solve_problem
from gssl_graph.drift import compute_changed_fraction
from gssl_graph.errors import InputError
from gssl_graph.feature_extraction.vectors import get_feature_names
from gssl_graph.graph import Graph
from gssl_graph.graph.renumbering import INDEX_ORIGIN, are_distinct, keeps_links
from gssl_graph.loading import Problem, build_problem, read_graph_source
from gssl_graph.methods import Auto, Model
from gssl_graph.methods.auto.hyperparameters import MAX_CHANGED_FRACTION
from gssl_graph.problem.audit_labels import raise_missing_answer
from gssl_graph.problem.classes import (
    check_class_spellings,
    check_classes_are_discrete,
    get_missing_tokens,
)
from gssl_graph.problem.decision import argmax_with_tolerance
from gssl_graph.problem.labels import apply_label_changes, list_classes, unwrap_scalars
from gssl_graph.problem.new_classes import check_new_classes
from gssl_graph.ranking import Ranking
from gssl_graph.result import Result, check_result
from gssl_graph.settings import Settings
from gssl_graph.solver import map_row_blocks
from gssl_graph.utils.parameter_names import format_parameter

# While auto reuses its model, a node keeps its probabilities unless one changes by this much.
_PROBABILITY_HYSTERESIS = 0.01
_LABEL_CHANGE_HYSTERESIS = 0.05
"""Applies instead if the new probabilities would change the node's label."""


def update(
    result: Result,
    labels: Mapping[Any, Any] | None = None,
    *,
    graph: object = None,
    audit: bool | None = None,
    exact_classes: bool = False,
    **settings: Any,
) -> Result:
    """A new result with these `labels` added or changed, or removed where they are None.

    Rendezvous and PGP give the same result as a new run. Auto reuses its model until a class or a
    feature is added or removed, or 10% of the labels, nodes, targets, edges or feature values have
    changed.

    Parameters
    ----------
    graph
        The current graph, with new or removed nodes, edges and properties. Labels that came
        from a property or a relation are read from it again, and those given here or to earlier
        updates are applied on top. Without it, the graph source is not read.
    audit
        True marks `labels` as an audit: answers for the nodes of `sample_audit_nodes`. The method
        is not fitted on them, and `evaluate` and `accept` use them. False clears that mark, so that
        they become training labels; without `labels`, it clears all. By default marks are kept.
    exact_classes
        Skip the validation of this call's labels. Otherwise a probable misspelling of an existing
        class, a placeholder such as `"?"`, and a list in a single-label run are rejected.
    settings
        `missing`; and with `graph`, new values for other settings, such as `features` or `nodes`.

    Examples
    --------
    >>> import networkx as nx
    >>> path = nx.path_graph(4)
    >>> result = gssl.classify(path, {0: "A", 3: "B"})
    >>> path.add_edge(3, "new")
    >>> update(result, {1: "A"}, graph=path).labels["new"]
    'B'
    """
    if isinstance(result, Ranking):
        raise InputError(
            "result is a Ranking, which cannot be updated; expected a Result. Call rank again, "
            "with all the positives."
        )
    if isinstance(labels, str) or not (labels is None or hasattr(labels, "items")):
        raise InputError(f"labels must be a mapping from node to class or to None; got {labels!r}.")
    if not (audit is None or isinstance(audit, bool | np.bool_)):
        raise InputError(f"{format_parameter('audit')} must be True, False or None; got {audit!r}.")
    if graph is None and (names := settings.keys() - {"missing"}):
        raise InputError(
            f"{format_parameter(min(names))} can be changed only together with graph; got "
            "graph=None."
        )
    old = check_result(result).problem
    start_time = perf_counter()
    if labels is None and audit is False and old.audit_labels:
        labels = dict(zip(result.audit_nodes, old.audit_labels.list_labels(), strict=True))
    labels = {} if labels is None else dict(labels.items())
    labels = dict(zip(labels, unwrap_scalars(list(labels.values())), strict=True))
    if old.class_relation:
        labels = old.class_relation.resolve_class_names(old.graph, labels)
    if graph is None:
        new = _apply_labels(old, labels, audit, replace(old.settings, **settings))
        new_indices = np.arange(len(result.nodes))
    else:
        new, new_indices = _reload_problem(old, graph, labels, audit, settings)
    if audit:
        for index in np.setdiff1d(new.graph.positions(labels), new.known_labels.nodes).tolist():
            raise_missing_answer(new.graph.nodes[index])
    if not exact_classes:
        _check_added_classes(old, new, labels)
    model = _select_reusable_model(result, new, new_indices)
    updated = solve_problem(new, model, start_time)
    return _apply_hysteresis(updated, result, new_indices) if model else updated


def _select_reusable_model(
    result: Result, new: Problem, new_indices: NDArray[np.intp]
) -> Model | None:
    """The model of `result` if it still applies to `new`; None if auto must fit another."""
    method = result.problem.settings.chosen_method
    if not isinstance(method, Auto) or new.settings.chosen_method != method:
        return None
    trained_nodes = new_indices[result.problem.training_labels.nodes]
    if new.audit_labels and np.isin(new.audit_labels.nodes, trained_nodes).any():
        return None
    changed_fraction = compute_changed_fraction(result.problem, new, new_indices)
    # Checked first, since `result.model` refits a run that was loaded without its model.
    if changed_fraction > MAX_CHANGED_FRACTION:
        return None
    return result.model and result.model.with_drift(changed_fraction)


def _apply_labels(
    old: Problem, labels: Mapping[Any, Any], audit: bool | None, settings: Settings
) -> Problem:
    """Apply `labels` to `old`, and recompute the inputs that depend on the labels."""
    known_labels = apply_label_changes(old.graph, old.known_labels, labels, settings.missing)
    indices = old.graph.positions(labels).tolist()
    edits = {**old.edits, **dict(zip(indices, labels.values(), strict=True))}
    knn = settings.chosen_knn
    if (
        knn
        and knn.recipe == "rendezvous"
        and not np.array_equal(known_labels.nodes, old.known_labels.nodes)
    ):
        # This recipe raises k until every point reaches a labeled node.
        if any(name not in old.graph.columns for name in get_feature_names(knn.vectors)):
            raise InputError(
                "the edges of the 'rendezvous' recipe depend on the labeled nodes, and a saved run "
                "does not store the vectors. Pass graph to update."
            )
        return _reload_problem(replace(old, settings=settings), old.graph, labels, audit, {})[0]
    problem = replace(old, edits=edits, settings=settings, read_seconds=0.0)
    return problem.with_labels(known_labels, _build_audit_edits(indices, labels, audit))


def _build_audit_edits(
    indices: list[int], labels: Mapping[Any, Any], audit: bool | None
) -> dict[int, bool]:
    """`indices` are those of the nodes of `labels`. Removing a label clears its mark too."""
    pairs = zip(indices, labels.values(), strict=True)
    return {index: bool(audit) for index, label in pairs if audit is not None or label is None}


def _check_added_classes(old: Problem, new: Problem, labels: Mapping[Any, Any]) -> None:
    """Raise `InputError` if `new` gains a class, or becomes multi-label, by a probable mistake."""
    settings = new.settings
    old_labels, new_labels = old.known_labels, new.known_labels
    old_classes = set(old_labels.classes)
    added = [name for name in new_labels.classes if name not in old_classes]
    # Classes that are nodes, or that were read under `exact_classes`, need no check.
    skips_graph_check = settings.exact_classes or new.class_relation is not None
    if skips_graph_check:
        class_nodes = new.class_relation.nodes if new.class_relation else {}
        argument_classes = {name for label in labels.values() for name in list_classes(label)}
        added = [name for name in added if name in argument_classes and name not in class_nodes]
    has_list = any(
        isinstance(label, list | set | frozenset | np.ndarray) for label in labels.values()
    )
    becomes_multi_label = new_labels.multi_label and not old_labels.multi_label
    if becomes_multi_label and (has_list or not skips_graph_check):
        raise InputError(
            "a label is a list of classes, which would make this single-label run multi-label; "
            f"expected one class per node. Pass {format_parameter('exact_classes', True)} to "
            "allow it."
        )
    if not added:
        return
    if not settings.exact_classes:
        check_class_spellings(new_labels.classes, set(new_labels.classes) - set(added))
        node_counts = (new_labels.label_matrix > 0).sum(axis=0)
        count_by_class = dict(zip(new_labels.classes, node_counts, strict=True))
        check_classes_are_discrete(added, np.array([count_by_class[name] for name in added]))
    check_new_classes(
        added,
        old_labels.classes,
        allow_placeholders=get_missing_tokens(settings.missing) == {""},
        allow_case_variants=settings.exact_classes,
    )


def _reload_problem(
    old: Problem,
    graph_source: object,
    labels: Mapping[Any, Any],
    audit: bool | None,
    new_settings: dict[str, Any],
) -> tuple[Problem, NDArray[np.intp]]:
    """The problem on `graph_source`, and each old node's new index, or -1 if it was removed."""
    if isinstance(graph_source, Graph):  # A `Graph` already includes its node table.
        new_settings = {"nodes": None} | new_settings
    settings = replace(old.settings, **new_settings)
    for name, data in (
        ("features", settings.features),
        ("knn", getattr(settings.knn, "vectors", None)),
    ):
        if isinstance(data, np.ndarray) and not data.size:
            raise InputError(
                f"{format_parameter(name)} was passed as data, which a saved run does not store. "
                "Pass it again, for the changed graph."
            )
    graph, read_seconds = read_graph_source(graph_source, settings)
    previous_labels = dict(old.edits)
    if not isinstance(settings.labels, str):
        previous_labels = dict(
            zip(old.known_labels.nodes.tolist(), old.known_labels.list_labels(), strict=True)
        )
        settings = replace(settings, labels={})
    reuses_targets = (
        settings.targets is not None
        and not isinstance(settings.targets, Mapping)
        and "targets" not in new_settings
    )
    new_indices = _match_nodes(old.graph, graph, trust_indices=new_settings.get("by") == "index")
    if new_indices is None:
        if previous_labels or reuses_targets:
            raise InputError(
                "the nodes of graph are identified by index, and their positions may have shifted: "
                "nodes or edges were removed, or names were reordered. Give the nodes distinct "
                f"names, classify the graph again, or pass {format_parameter('by', 'index')} if no "
                "node was renumbered."
            )
        new_indices = np.full(len(old.graph.nodes), -1)
    if reuses_targets:
        target_indices = new_indices[old.graph.positions(list(settings.targets or ()))]
        targets = [graph.nodes[index] for index in target_indices.tolist() if index >= 0]
        settings = replace(settings, targets=targets)
    indices = graph.positions(labels).tolist()
    edits = _renumber_keys(previous_labels, new_indices)
    edits.update(zip(indices, labels.values(), strict=True))
    audit_edits = _renumber_keys(old.audit_edits, new_indices) | _build_audit_edits(
        indices, labels, audit
    )
    # `_check_added_classes` checks the classes, and skips those that the run already has.
    problem = build_problem(
        graph,
        replace(settings, exact_classes=True),
        read_seconds,
        edits,
        old.fitted_types,
        audit_edits,
    )
    return replace(problem, settings=settings), new_indices


def _renumber_keys[T](values: Mapping[int, T], new_indices: NDArray[np.intp]) -> dict[int, T]:
    """`values` by each node's new index, without the removed nodes."""
    return {
        int(new_indices[node]): value for node, value in values.items() if new_indices[node] >= 0
    }


def _match_nodes(old: Graph, new: Graph, trust_indices: bool) -> NDArray[np.intp] | None:
    """Each old node's index in `new`, or -1. None if the nodes may have been renumbered."""
    old_keys: Sequence[Hashable] = old.nodes
    new_keys: Sequence[Hashable] = new.nodes
    if are_distinct(old.aliases) and are_distinct(new.aliases):
        old_keys, new_keys = old.aliases or (), new.aliases or ()
    elif not trust_indices and _has_unstable_indices(old, new):
        return None
    indices = {key: index for index, key in enumerate(new_keys)}
    return np.array([indices.get(key, -1) for key in old_keys], np.intp)


def _has_unstable_indices(old: Graph, new: Graph) -> bool:
    node_count = len(old.nodes)
    indices_shift = new.origin == INDEX_ORIGIN
    if len(new.nodes) < node_count:
        return indices_shift or isinstance(new.nodes, range)
    if not indices_shift:
        return False
    if old.aliases and new.aliases and list(new.aliases[:node_count]) != list(old.aliases):
        return True
    return not keeps_links(old, np.stack([new.sources, new.targets]))


def _apply_hysteresis(new: Result, old: Result, new_indices: NDArray[np.intp]) -> Result:
    """Keep an unlabeled node's old probabilities after a small change, to stabilize near ties."""
    is_unlabeled = (new_indices >= 0) & ~np.isin(new_indices, new.problem.training_labels.nodes)
    is_unlabeled[old.problem.training_labels.nodes] = False
    rows = np.flatnonzero(is_unlabeled)
    # An audit node is treated like any other target, so that it represents them.
    probabilities, old_probabilities = (
        new.predicted_probabilities.copy(),
        old.predicted_probabilities,
    )
    class_indices, old_class_indices = map(_find_predicted_classes, (new, old))
    keeps_label = class_indices[new_indices[rows]] == old_class_indices[rows]
    tolerances = np.where(keeps_label, _PROBABILITY_HYSTERESIS, _LABEL_CHANGE_HYSTERESIS)

    def restore_rows(block: slice) -> None:
        new_rows, before = new_indices[rows[block]], old_probabilities[rows[block]]
        is_unchanged = np.abs(probabilities[new_rows] - before).max(axis=1) < tolerances[block]
        probabilities[new_rows[is_unchanged]] = before[is_unchanged]

    map_row_blocks(restore_rows, len(rows), len(new.classes))
    return Result(new.problem, probabilities, new.info, new.model, new.untested)


def _find_predicted_classes(result: Result) -> NDArray[np.intp]:
    if not result.problem.audit_labels:
        return result.winners
    return argmax_with_tolerance(result.predicted_probabilities, None)
