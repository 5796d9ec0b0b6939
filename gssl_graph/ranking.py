"""Positive-unlabeled learning (`rank`): order the nodes by similarity to the labeled positives.

Auto classifies the positives against randomly sampled pseudo-negatives. It runs twice with disjoint
samples, so that no node is scored by a run in which it was a pseudo-negative.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from time import perf_counter
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.api import solve_problem
from gssl_graph.errors import InputError
from gssl_graph.graph import Columns, check_prefix, write_columns
from gssl_graph.loading import Problem, load_problem, remove_leaks
from gssl_graph.methods import Auto
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.problem.node_order import NodeOrder
from gssl_graph.problem.node_types import find_candidate_nodes
from gssl_graph.problem.targets import check_not_mask
from gssl_graph.problem.tie_breaking import argsort_descending
from gssl_graph.result import Result
from gssl_graph.result_columns import prepare_write
from gssl_graph.settings import Settings, accept_settings
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.progress import use_progress_range
from gssl_graph.utils.text import format_name, format_table

_RUN_COUNT = 2
_MIN_PSEUDO_NEGATIVE_COUNT = 1000
_PSEUDO_NEGATIVES_PER_POSITIVE = 3
_MAX_PSEUDO_NEGATIVE_FRACTION = 0.25
_MIN_PROBABILITY = 1e-12
RESTART_PROBABILITY = 0.15
PAGERANK_STEP_COUNT = 30
_PAGERANK_WEIGHT = 0.3
_PAGERANK_SMOOTHING = 0.1
UNREACHED_PAGERANK_SCORE = _PAGERANK_WEIGHT * float(np.log(_PAGERANK_SMOOTHING))
_NEGATIVE_LABEL_TEXTS = ("false", "0", "0.0", "no")
_MAX_PRINTED_NODES = 10
_MAX_PRINTED_CLASSES = 5


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Mapping[Hashable, float]):
    """A read-only mapping from each unlabeled target to its score, best first.

    A score only orders the nodes. It is not a probability, because the class prior is unknown.

    Attributes
    ----------
    scores
        An array with a score for each of `nodes`; NaN for those that are not ranked.
    runs
        The classifications of the positives (True) against sampled pseudo-negatives (False).
    """

    problem: Problem
    scores: NDArray[np.float64]
    runs: tuple[Result, ...]
    nearness: NDArray[np.float64]
    """The personalized PageRank term of each score. The other term is the runs' mean log-odds."""
    seconds: float

    @property
    def nodes(self) -> Sequence[Hashable]:
        return self.problem.graph.nodes

    @property
    def known(self) -> list[Hashable]:
        """The ids of the labeled positives."""
        return [self.nodes[index] for index in self.problem.training_labels.nodes.tolist()]

    @cached_property
    def order(self) -> NDArray[np.intp]:
        """The indices of the ranked nodes, best first."""
        nodes = np.flatnonzero(~np.isnan(self.scores))
        node_order = NodeOrder(self.problem.attributed_graph, self.problem.training_labels)
        return nodes[argsort_descending(self.scores[nodes], nodes, node_order)]

    def name(self, node: Hashable) -> str | None:
        """The value of the property `names` on `node`; None if it has none."""
        return self.problem.get_node_name(self.problem.graph.position(node))

    def columns(self, prefix: str = "gssl") -> Columns:
        """The properties that `write` would set."""
        check_prefix(prefix)
        ranks = np.full(len(self.scores), None)
        ranks[self.order] = range(1, len(self.order) + 1)
        values = {f"{prefix}_score": self.scores, f"{prefix}_rank": ranks}
        columns = Columns(self.problem.graph, prefix, values, (), rows=~np.isnan(self.scores))
        return prepare_write(self.problem, columns, "no node is ranked.")

    def write(
        self,
        target: object,
        prefix: str = "gssl",
        *,
        in_place: bool = False,
        overwrite: bool = False,
    ) -> None:
        """Set `<prefix>_score` and `<prefix>_rank`, from 1 for the best, like `Result.write`."""
        write_columns(target, replace(self.columns(prefix), in_place=in_place, overwrite=overwrite))

    def save(self, path: object) -> NoReturn:
        """Raise `InputError`, because only a `Result` can be saved."""
        raise InputError(
            "a ranking cannot be saved as a run. Keep its scores with write, such as to a .csv "
            "file."
        )

    def __getitem__(self, node: Hashable) -> float:
        if np.isnan(score := float(self.scores[self.problem.graph.position(node)])):
            raise KeyError(node)
        return score

    def __iter__(self) -> Iterator[Hashable]:
        return (self.nodes[index] for index in self.order.tolist())

    def __len__(self) -> int:
        return len(self.order)

    def __repr__(self) -> str:
        rows = [
            (
                " ".join(
                    format_name(value) for value in (node, self.name(node)) if value is not None
                ),
                f"{score:.2f}",
            )
            for node, score in islice(self.items(), _MAX_PRINTED_NODES)
        ]
        positive_count = len(self.problem.training_labels.nodes)
        title = f"<Ranking: {len(self):,} nodes, from {positive_count:,} positives>"
        return f"{title}\n{format_table(('node', 'score'), rows)}"


@accept_settings
def rank(
    graph: object, labels: str | Collection[Hashable] | Settings = "label", **settings: Any
) -> Ranking:
    """Positive-unlabeled learning: order the nodes of `graph` by similarity to the positives.

    It uses auto's signals and the settings of `classify`. `labels` gives the positives: a
    collection of nodes, or the name of a property that is set, and not false or 0, only on them.

    Examples
    --------
    >>> import networkx as nx
    >>> next(iter(rank(nx.barbell_graph(20, 0), [0, 1, 2]))) < 20
    True
    """
    start_time = perf_counter()
    return rank_problem(load_positives(graph, labels, settings), start_time)


def load_positives(graph: object, labels: Any, settings: Mapping[str, Any]) -> Problem:
    if (
        isinstance(labels, Collection)
        and not isinstance(labels, str)
        and not hasattr(labels, "items")
    ):
        check_not_mask("labels", labels)
        labels = dict.fromkeys(labels, True)
    run_settings = Settings.from_arguments(labels, **settings)
    if not isinstance(run_settings.chosen_method, Auto) or run_settings.compares_methods:
        raise InputError(
            f"rank is built on auto; got {format_parameter('method', run_settings.method)}. Omit "
            f"{format_parameter('method')}."
        )
    for name in ("time", "group", "audit_property"):
        if (value := getattr(run_settings, name)) is not None:
            raise InputError(
                f"{format_parameter(name)} must be omitted for a ranking, whose positives are "
                f"split at random; got {value!r}."
            )
    problem = load_problem(graph, run_settings)
    classes = problem.training_labels.classes
    positive_columns = [
        column
        for column, name in enumerate(classes)
        if str(name).lower() not in _NEGATIVE_LABEL_TEXTS
    ]
    if len(positive_columns) != 1:
        names = ", ".join(map(repr, classes[:_MAX_PRINTED_CLASSES]))
        raise InputError(
            f"rank takes one class of positives, and the labels contain {names}. Give only the "
            "positive nodes, or use classify."
        )
    is_positive = problem.training_labels.label_matrix[:, positive_columns].toarray()[:, 0] > 0
    positives = problem.training_labels.nodes[is_positive]
    label_matrix = sparse.csr_array(np.ones((len(positives), 1)))
    positive_labels = TrainingLabels(positives, (True,), label_matrix)
    problem = replace(problem, training_labels=positive_labels)
    # The nodes that were labeled false are now targets, which changes what the targets lack.
    return remove_leaks(problem) if len(classes) > 1 else problem


def rank_problem(problem: Problem, start_time: float) -> Ranking:
    graph, labels = problem.attributed_graph, problem.training_labels
    positives = labels.nodes
    is_ranked = (
        np.ones(graph.node_count, bool) if problem.targets is None else problem.targets.copy()
    )
    is_ranked[positives] = False
    is_candidate = find_candidate_nodes(graph, labels)
    candidates = np.flatnonzero(is_candidate & is_ranked)
    if len(candidates) < _RUN_COUNT:
        raise InputError(
            f"rank requires at least two nodes that are unlabeled targets; got {len(candidates)}."
        )
    runs = []
    log_odds = np.empty((_RUN_COUNT, graph.node_count))
    for index, pseudo_negatives in enumerate(_sample_pseudo_negatives(problem, candidates)):
        nodes = np.sort(np.append(positives, pseudo_negatives))
        label_matrix = sparse.csr_array(np.eye(2)[np.isin(nodes, positives).astype(int)])
        binary_labels = TrainingLabels(nodes, (False, True), label_matrix)
        with use_progress_range(index / _RUN_COUNT, (index + 1) / _RUN_COUNT):
            run = solve_problem(replace(problem, training_labels=binary_labels))
        runs.append(run)
        log_odds[index] = np.diff(np.log(np.maximum(run.probabilities, _MIN_PROBABILITY)))[:, 0]
        # An unreached node gets the prior log-odds.
        log_odds[index, np.isnan(log_odds[index])] = np.log(len(positives) / len(pseudo_negatives))
        log_odds[index, pseudo_negatives] = np.nan
    pagerank_scores = _PAGERANK_WEIGHT * _compute_log_pagerank(runs[0], positives, candidates)
    scores = np.where(is_ranked, np.nanmean(log_odds, axis=0) + pagerank_scores, np.nan)
    return Ranking(problem, scores, tuple(runs), pagerank_scores, perf_counter() - start_time)


def _sample_pseudo_negatives(problem: Problem, candidates: NDArray[np.intp]) -> NDArray[np.intp]:
    """Disjoint samples of `candidates`, with a row per run."""
    labels = problem.training_labels
    sample_count = min(
        max(_MIN_PSEUDO_NEGATIVE_COUNT, _PSEUDO_NEGATIVES_PER_POSITIVE * len(labels.nodes)),
        max(int(_MAX_PSEUDO_NEGATIVE_FRACTION * len(candidates)), 1),
    )
    seed = getattr(problem.settings.chosen_method, "seed", 0)
    order = NodeOrder(problem.attributed_graph, labels).shuffle_nodes(candidates, seed)
    return candidates[order[: _RUN_COUNT * sample_count]].reshape(_RUN_COUNT, sample_count)


def _compute_log_pagerank(
    result: Result, positives: NDArray[np.intp], candidates: NDArray[np.intp]
) -> NDArray[np.float64]:
    """The log of degree-normalized personalized PageRank, relative to its mean on `candidates`.

    The walks restart at `positives`, and pseudo-negatives do not absorb them.
    """
    graph = result.weighted_graph
    sources = np.zeros((graph.node_count, 1))
    sources[positives, 0] = 1 / graph.relative_degrees[positives]
    pagerank = sources
    for _ in range(PAGERANK_STEP_COUNT):
        pagerank = sources + graph.transitions.average_neighbors(pagerank, 1 - RESTART_PROBABILITY)
    mean = pagerank[candidates, 0].mean() or 1
    return np.asarray(np.log(pagerank[:, 0] / mean + _PAGERANK_SMOOTHING))
