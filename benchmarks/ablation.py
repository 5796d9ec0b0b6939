"""What each component of auto contributes: the loss in score when it alone is switched off."""

import multiprocessing
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from statistics import mean
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

import gssl_graph as gssl
from benchmarks import accuracy, layouts, tasks
from benchmarks.measure import print_header, print_row
from gssl_graph.api import solve_problem
from gssl_graph.methods.auto import estimator, fallback, out_of_fold, training, typed_adjacency
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.budget import compute_effort
from gssl_graph.methods.auto.learners.stacking import StackingModel
from gssl_graph.methods.auto.signals import relation_counts
from gssl_graph.methods.auto.signals.registry import SIGNAL_TYPES

TASKS = [
    *(
        name
        for name in (*tasks.TUNING, *tasks.CONFIRMING)
        if name not in ("museum", "coauthor-physics")
    ),
    "attack",
    "debian",
]
"""The two that are left out would take longer than all the others."""
FEW_LABEL_TASKS, FEW_LABEL_COUNT = ("payments", "minesweeper"), 300
LAYOUT_GRAPHS = ("lastfm-asia",)
MAX_LABELS_FOR_PRIORS = 1200
"""With more labels, the priors have no measurable effect."""


@dataclass(frozen=True)
class Switch:
    patches: list
    affects: Callable[[gssl.Result], object]
    """Whether the switch can change this run. If not, the run is not repeated."""
    clears_cache: bool = False


def _disable_terms(prefix: str) -> Switch:
    def wrap_outputs(compute_outputs):
        def compute_zeroed_outputs(*arguments):
            for output in compute_outputs(*arguments):
                if output.term.name.startswith(prefix):
                    lookup = output.get_log_ratios
                    output = replace(
                        output, get_log_ratios=lambda rows, lookup=lookup: 0 * lookup(rows)
                    )
                yield output

        return compute_zeroed_outputs

    patches = [
        patch.object(signal, "compute_outputs", wrap_outputs(signal.compute_outputs))
        for signal in SIGNAL_TYPES
    ]
    return Switch(
        patches, lambda result: any(term.name.startswith(prefix) for term in result.model.terms)
    )


def _set_values(affects, clears_cache=False, **values) -> Switch:
    return Switch([patch.multiple(hp, **values)], affects, clears_cache)


def _replace_function(owner, name: str, return_value, affects) -> Switch:
    return Switch([patch.object(owner, name, lambda *_: return_value)], affects)


def _has_few_labels(result) -> bool:
    return len(result.known) < MAX_LABELS_FOR_PRIORS


def _has_features(result) -> bool:
    return result.problem.attributed_graph.features is not None


def _has_features_and_few_labels(result) -> bool:
    return _has_features(result) and _has_few_labels(result)


def _is_unfitted(result) -> bool:
    return not result.model.stacking.sample_count


def _has_reduced_effort(result) -> bool:
    return compute_effort(result.problem.attributed_graph, result.problem.training_labels) < 1


def list_switches() -> dict[str, Switch]:
    terms = {
        "Class prior": "class frequency",
        "Two-hop labels": "labels 2",
        "Long walk": "long walk",
        "Short walk": "short walk",
        "Pseudo-labels at 1 hop": "pseudo-labels 1",
        "Pseudo-labels at 2 hops": "pseudo-labels 2",
        "Pseudo-labels at 4 hops": "pseudo-labels 4",
        "Adjacency": "neighbours",
        "Relation counts": "relations",
        "Metapaths": "labels along",
        "Node features, joint": "own features",
        "Node features, single": "own '",
        "Smoothed features": "features nearby",
        "Low-rank features": "main components",
        "Features by hop": "features 0",
    }
    compute_term_scores = StackingModel.compute_term_scores
    degree_patches = [
        patch.object(
            StackingModel,
            "compute_term_scores",
            lambda model, index, ratios, degrees: compute_term_scores(
                model, index, ratios, 0 * degrees
            ),
        ),
        patch.object(
            out_of_fold.OutOfFoldSet,
            "build_design_matrix",
            lambda rows: np.stack([rows.log_ratios, 0.0 * rows.log_ratios], 3).reshape(
                *rows.y_true.shape, -1
            ),
        ),
    ]
    return {name: _disable_terms(prefix) for name, prefix in terms.items()} | {
        "Boosted trees": _replace_function(
            training, "fit_trees", None, lambda result: result.model.trees
        ),
        "Bagging the trees": _set_values(lambda result: result.model.trees, BAG_COUNT=1),
        "Relation weights": _replace_function(
            estimator, "learn_relation_weights", {}, lambda result: result.model.relation_weights
        ),
        "Edge direction": _replace_function(
            typed_adjacency,
            "_is_symmetric_matrix",
            True,
            lambda result: any(
                getattr(signal, "directed", False) for signal in result.model.signals
            ),
        ),
        "Weights that vary with degree": Switch(degree_patches, _has_few_labels),
        "Intercepts and compatibility": _set_values(
            lambda result: (
                result.model.stacking.intercepts.any()
                or result.model.stacking.compatibility_matrices
            ),
            CLASS_COEFFICIENT_SCALES=np.array([1e-9]),
        ),
        "Mixture prior": _set_values(_has_few_labels, PRIOR_COMPONENTS=hp.PRIOR_COMPONENTS[2:3]),
        "Shrunk class prior": _set_values(_has_few_labels, CLASS_PRIOR_PSEUDO_COUNT=0),
        "Lower label weights with features": _set_values(
            _has_features_and_few_labels, LABEL_WEIGHT_WITH_FEATURES=1
        ),
        "Self-loops in smoothing": _set_values(
            _has_features_and_few_labels, True, SELF_LOOP_WEIGHT=1e-6
        ),
        "Step count by distance": _set_values(_has_few_labels, STEP_COUNT_RANGE=(12, 12)),
        "Solving for clustered labels": _set_values(
            lambda result: not result.info.solver.endswith("steps"), CLUSTERED_EDGE_FRACTION=2
        ),
        "No degree signal under shift": _replace_function(
            relation_counts, "detect_covariate_shift", False, lambda result: result.model.support
        ),
        "Fallback under shift": _replace_function(
            training, "detect_covariate_shift", False, lambda result: result.model.support
        ),
        "Shift correction": _replace_function(
            out_of_fold, "supports_shift_correction", False, lambda result: result.model.support
        ),
        "Fallback without a fit": _set_values(_is_unfitted, UNFITTED_FALLBACK_WEIGHT=0),
        "Absorbing first step": _replace_function(
            fallback, "absorb_first_step", None, _is_unfitted
        ),
        "Budget": _set_values(_has_reduced_effort, MAX_PASS_COST=10**15),
    }


def _list_cases(group: str, name: str, seed: int):
    """Each case is its title, the arguments of `classify`, and a function that scores a result."""
    if group in ("task", "few labels"):
        task = tasks.Task.from_name(name)
        for train, test in task.iterate_splits(3 if len(task.nodes) < 2000 else 1):
            title = name
            if group == "few labels":
                title, train = (
                    f"{name}, {FEW_LABEL_COUNT} labels",
                    np.random.default_rng(seed).choice(train, FEW_LABEL_COUNT, replace=False),
                )
            yield (
                title,
                (task.graph, task.get_labels(train), {"features": task.features}),
                lambda result, test=test: task.compute_score(
                    result.classes, result.probabilities[test], test
                ),
            )
        return
    data = accuracy.load_dataset(name)
    if group == "layout":
        draws = [
            (
                f"{name}, biased labels",
                dict(zip(nodes.tolist(), data.y_true[nodes].tolist(), strict=True)),
            )
            for nodes in layouts.draw_layouts(data, seed).values()
        ]
    else:
        seeds = range(seed, seed + (2 if len(data.y_true) < 5000 else 1))
        draws = [
            (f"{name}, {fraction:.0%}", data.draw_labels(fraction, draw_seed))
            for fraction in accuracy.LABELED_FRACTIONS
            for draw_seed in seeds
        ]
    for title, labels in draws:
        yield (
            title,
            (data.graph, labels, {"edge_type": data.edge_type}),
            partial(data.compute_accuracy, labels),
        )


def _ablate_dataset(group: str, name: str, seed: int) -> dict[tuple[str, str, str], float]:
    """The mean loss by switch, group and case title."""
    gssl.set_threads(1)
    threadpool_limits(1)
    losses = defaultdict(list)
    for title, (graph, labels, settings), compute_score in _list_cases(group, name, seed):
        baseline = gssl.classify(graph, labels, **settings)
        baseline_score = compute_score(baseline)
        for switch_name, switch in list_switches().items():
            score, problem = baseline_score, baseline.problem
            if switch.affects(baseline):
                if switch.clears_cache:
                    problem = replace(problem, attributed_graph=replace(problem.attributed_graph))
                with ExitStack() as stack:
                    for patcher in switch.patches:
                        stack.enter_context(patcher)
                    score = compute_score(solve_problem(problem))
            losses[switch_name, group, title].append(baseline_score - score)
    return {key: mean(values) for key, values in losses.items()}


def run_benchmark(options: Namespace) -> None:
    groups = {
        "task": TASKS,
        "few labels": FEW_LABEL_TASKS,
        "layout": LAYOUT_GRAPHS,
        "graph": accuracy.TUNING + accuracy.CONFIRMING,
    }
    datasets = [
        (group, name)
        for group, names in groups.items()
        for name in names
        if not options.only or name in options.only
    ]
    losses = {}
    with ProcessPoolExecutor(gssl.thread_count(), multiprocessing.get_context("spawn")) as pool:
        for dataset_losses in pool.map(
            partial(_ablate_dataset, seed=options.seed), *zip(*datasets, strict=True)
        ):
            losses |= dataset_losses
    print_header("Switched off", "Tasks", "Plain graphs", "Largest loss", "On")
    for switch_name in list_switches():
        rows = [
            (loss, group, title)
            for (name, group, title), loss in losses.items()
            if name == switch_name
        ]
        means = (
            mean([loss for loss, row_group, _ in rows if row_group == group] or [0])
            for group in ("task", "graph")
        )
        largest_loss, _, title = max(rows)
        print_row(
            switch_name,
            *(f"{value:z.2f}" for value in means),
            f"{largest_loss:z.1f}",
            title if largest_loss >= 0.05 else "",
        )
