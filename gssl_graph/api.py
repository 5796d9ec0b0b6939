"""`classify` and `load`, which create a `Result`."""

from collections.abc import Mapping
from os import PathLike
from time import perf_counter
from typing import Any

from gssl_graph.errors import InputError
from gssl_graph.fitted_run import Info
from gssl_graph.loading import Problem, load_problem
from gssl_graph.methods import Auto, Model
from gssl_graph.methods.auto.estimator import FIT_PROGRESS
from gssl_graph.methods.auto.memory_estimates import estimate_auto_bytes, estimate_walk_bytes
from gssl_graph.methods.auto.summary import summarize_model
from gssl_graph.result import Result
from gssl_graph.settings import Settings, accept_settings
from gssl_graph.utils.memory import check_memory
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.progress import report_progress, use_progress_range
lazy from gssl_graph.persistence.saved_runs import load_run


@accept_settings
def classify(
    graph: object, labels: str | Mapping[Any, Any] | Settings = "label", **settings: Any
) -> Result:
    """Give every node of `graph` class probabilities, from its labeled nodes.

    Parameters
    ----------
    graph
        A NetworkX graph, an igraph graph, a `Neo4jGraph`, a SciPy sparse matrix, a `Graph`, a
        file's path, or a pandas table with the columns `source` and `target`. It is never changed.
    **settings

    Raises
    ------
    InputError
        If a node, edge, property or setting cannot be used.
    ConvergenceError
        If the probabilities cannot be proven to lie within `tol`.

    Examples
    --------
    >>> import networkx as nx
    >>> result = classify(nx.path_graph(5), {0: "A", 4: "B"}, method="rendezvous")
    >>> result.labels[1], round(result[1]["A"], 6)
    ('A', 0.75)
    """
    run_settings = Settings.from_arguments(labels, **settings)
    start_time = perf_counter()
    if run_settings.compares_methods:
        raise InputError(
            f"{format_parameter('method')} is {run_settings.method!r}; classify expects one "
            "method. A list of methods is for evaluate."
        )
    return solve_problem(load_problem(graph, run_settings), start_time=start_time)


def load(path: str | PathLike[str]) -> Result:
    """Open a run that `Result.save` wrote. The file holds no code, so it can be untrusted.

    Raises
    ------
    InputError
        If the file is not a saved run, is corrupt, or was saved by a newer release.
    """
    run = load_run(path)
    return Result(
        run.problem, run.predicted_probabilities, run.info, run.fitted_model, run.untested
    )


def solve_problem(
    problem: Problem, model: Model | None = None, start_time: float | None = None
) -> Result:
    """Solve `problem`. If `model` is given, auto uses it and is not fitted.

    `start_time` is the `perf_counter` value from before the graph was read.
    """
    method, tol = problem.settings.chosen_method, problem.settings.tol
    if isinstance(method, Auto):
        problem.training_labels.check_class_variation()
    start_time = start_time or perf_counter()
    problem.attributed_graph.transitions  # noqa: B018 - built here to be timed separately
    solve_start_time = perf_counter()
    report_progress("solving", 0.0)
    if isinstance(method, Auto) and model is None:
        with use_progress_range(0, FIT_PROGRESS):
            model = method.fit(problem.attributed_graph, problem.training_labels)
        report_progress("predicting", FIT_PROGRESS)
    _check_solve_memory(problem, model)
    solution = (model or method).solve(
        problem.attributed_graph, problem.training_labels, float(tol)
    )
    learned = None
    if model:
        weights = solution.fallback_weights
        is_target = True if problem.targets is None else problem.targets
        fallback_fraction = 0.0 if weights is None else float(weights.mean(where=is_target))
        classes = problem.training_labels.classes
        learned = summarize_model(model, problem.attributed_graph, classes, fallback_fraction)
    info = Info(
        method=method,
        direction=problem.attributed_graph.direction,
        weight=problem.weight,
        tol=tol,
        error_bound=float(solution.error),
        solver=solution.solver,
        iterations=solution.iterations,
        timings={
            "read": problem.read_seconds,
            "build": solve_start_time - start_time - problem.read_seconds,
            "solve": perf_counter() - solve_start_time,
        },
        learned=learned,
        leaks=problem.leaks,
    )
    return Result(problem, solution.probabilities, info, model, solution.fallback_weights)


def _check_solve_memory(problem: Problem, model: Model | None) -> None:
    graph, labels = problem.attributed_graph, problem.training_labels
    byte_count = (
        estimate_auto_bytes(graph, labels, model) if model else estimate_walk_bytes(graph, labels)
    )
    check_memory(byte_count, len(graph.graph.nodes), len(labels.classes))
