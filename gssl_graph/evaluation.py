"""`evaluate`: the metrics of a method, on an audit or by cross-validation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, overload

from gssl_graph.api import solve_problem
from gssl_graph.errors import InputError
from gssl_graph.loading import Problem, load_problem
from gssl_graph.methods import Method
from gssl_graph.model_selection.cross_validation import cross_val_predict, split_labels
from gssl_graph.model_selection.reports import Comparison, Evaluation
from gssl_graph.model_selection.validation_set import ValidationSet, build_validation_set, has_audit
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.problem.splitters import Folds, select_splitter
from gssl_graph.ranking import Ranking, load_positives
from gssl_graph.ranking_evaluation import RankingEvaluation, evaluate_ranking
from gssl_graph.result import Result
from gssl_graph.settings import Settings, accept_settings
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.progress import use_progress_range
from gssl_graph.utils.values import is_integer

_DEFAULT_FOLD_COUNT = 5


@overload
def evaluate(graph: Ranking, *, folds: int = ..., seed: int = ...) -> RankingEvaluation: ...  # type: ignore[overload-overlap]


@overload
def evaluate(
    graph: object, labels: Settings, *, folds: int = ..., seed: int = ..., **settings: Any
) -> Evaluation | Comparison: ...


@overload
def evaluate(
    graph: object,
    labels: str | Mapping[Any, Any] = ...,
    *,
    method: str | Method = ...,
    folds: int = ...,
    seed: int = ...,
    **settings: Any,
) -> Evaluation: ...


@overload
def evaluate(
    graph: object,
    labels: str | Mapping[Any, Any] = ...,
    *,
    method: list[str | Method] | tuple[str | Method, ...],
    folds: int = ...,
    seed: int = ...,
    **settings: Any,
) -> Comparison: ...


@accept_settings
def evaluate(
    graph: object,
    labels: str | Mapping[Any, Any] | Settings = "label",
    *,
    folds: int = _DEFAULT_FOLD_COUNT,
    seed: int = 0,
    **settings: Any,
) -> Evaluation | Comparison | RankingEvaluation:
    """Estimate how well `classify` does on the targets, from an audit or by cross-validation.

    If held-out labels differ from the targets, they get importance weights. Where no weights make
    the two alike, the metrics are NaN, and `cannot_estimate` gives the reason. `time` holds out the
    latest labels, and `group` whole groups. Given a `Ranking` instead of a graph, or
    `method="rank"`, it holds out positives and returns a `RankingEvaluation`. Given only a
    `Result`, it evaluates that run on the same labels as `accept` and the report.

    Parameters
    ----------
    method
        One method, or a list of them to compare on the same folds. Only auto uses `features`.
    folds
        The number of folds. More folds than labels gives leave-one-out.
    seed
        The seed of the split.
    labels, ...
        The other arguments are those of `classify`.

    Returns
    -------
    An `Evaluation`; or, for a list of methods, a mapping from each one's name to its own.
    """
    for name, value, minimum in (("folds", folds, 2), ("seed", seed, 0)):
        if not is_integer(value, minimum):
            raise InputError(
                f"{format_parameter(name)} must be an integer of at least {minimum}; got {value!r}."
            )
    if isinstance(graph, Result):
        has_default_labels = isinstance(labels, str) and labels == "label"
        if settings or (folds, seed) != (_DEFAULT_FOLD_COUNT, 0) or not has_default_labels:
            raise InputError(
                "evaluate takes no other argument with a Result, which holds its labels and "
                "settings. Give it alone, or give the graph."
            )
        if not has_audit(graph.problem):
            _check_label_count(graph.problem.training_labels)
        validation = build_validation_set(graph)
        return Evaluation.from_validation_set(graph.info.method.name, graph.problem, validation)
    if isinstance(graph, Ranking):
        return evaluate_ranking(graph.problem, int(folds), seed)
    if settings.get("method") == "rank":
        problem = load_positives(graph, labels, settings | {"method": "auto"})
        return evaluate_ranking(problem, int(folds), seed)
    return _evaluate_methods(
        load_problem(graph, Settings.from_arguments(labels, **settings)), int(folds), seed
    )


def _evaluate_methods(problem: Problem, fold_count: int, seed: int) -> Evaluation | Comparison:
    folds = None if has_audit(problem) else _split_training_labels(problem, fold_count, seed)
    methods, tol = problem.settings.methods, float(problem.settings.tol)
    names, evaluations, importance = [method.name for method in methods], {}, None
    for index, method in enumerate(methods):
        name = method.name if names.count(method.name) == 1 else repr(method)
        with use_progress_range(index / len(methods), (index + 1) / len(methods)):
            if folds is None:
                run = solve_problem(replace(problem, settings=_select_method(problem, method)))
                validation = build_validation_set(run)
            else:
                predictions = cross_val_predict(method, problem, folds, tol)
                # All methods get the first one's weights, so that their metrics are comparable.
                validation = ValidationSet.from_folds(problem, predictions, importance)
                importance = validation.importance
        evaluations[name] = Evaluation.from_validation_set(name, problem, validation)
    return Comparison(evaluations) if problem.settings.compares_methods else evaluations[name]


def _select_method(problem: Problem, method: Method) -> Settings:
    """The settings for `method` alone. The features are already extracted, and require auto."""
    return replace(problem.settings, method=method, features=None, feature_types=None)


def _split_training_labels(problem: Problem, fold_count: int, seed: int) -> Folds:
    labels = problem.training_labels
    _check_label_count(labels)
    return split_labels(
        problem, select_splitter(problem.attributed_graph, labels, fold_count, seed)
    )


def _check_label_count(labels: TrainingLabels) -> None:
    if (label_count := len(labels.nodes)) < 2:
        raise InputError(f"cross-validation requires at least 2 labeled nodes; got {label_count}.")
    labels.check_class_variation()
