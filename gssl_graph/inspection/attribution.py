"""Additive attribution of a node's class scores to features, relations and other nodes."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gssl_graph.loading import Problem
from gssl_graph.methods.arrays import Array
from gssl_graph.methods.auto.explainer import Attributions, Explainer, sum_contributions
from gssl_graph.methods.auto.signal_protocol import (
    CLASS_PRIOR_SOURCE,
    LABEL_SOURCE,
    AttributionKey,
    Contributions,
)
from gssl_graph.methods.auto.softmax import to_scores
from gssl_graph.methods.auto.tracing import attribute_to_nodes, count_visits, restrict_to_nodes
from gssl_graph.ranking import (
    PAGERANK_STEP_COUNT,
    RESTART_PROBABILITY,
    UNREACHED_PAGERANK_SCORE,
    Ranking,
)
from gssl_graph.result import Result
from gssl_graph.utils.text import format_node

TRAINING_LABEL_SOURCE = "its known label"
_PAGERANK_SOURCE = "how near it is to the positives"
_PSEUDO_NEGATIVE_SOURCE = "random nodes that stood in for negatives"
_MAX_PARTS_PER_SOURCE = 100
_MAX_CACHED_ENTRIES = 20_000_000


@dataclass(frozen=True)
class Part:
    """One additive contribution to each class's score."""

    source: str
    """A description of the signal or property that contributed."""
    detail: str | None
    """The contributing word, value, relation or node; None for the remainder of `source`."""
    node: Hashable | None
    """The id of the contributing node, if `detail` is a node."""
    by_class: Mapping[Hashable, float]


def attribute_prediction(result: Result, node: int) -> Attributions:
    """The contributions to the class scores of `node`; empty if it is unreached."""
    problem = result.problem
    probabilities = result.probabilities[node]
    if np.isnan(probabilities[0]):
        return {}
    is_labeled = node in problem.known_labels.nodes
    if is_labeled or not result.model:
        source = TRAINING_LABEL_SOURCE if is_labeled else LABEL_SOURCE
        return {AttributionKey(source=source): to_scores(probabilities, result.multi_label)}
    create_explainer = partial(
        Explainer.from_model,
        result.model,
        problem.attributed_graph,
        problem.training_labels,
        float(result.info.tol),
    )
    if result.probabilities.size > _MAX_CACHED_ENTRIES:
        explainer = create_explainer(only_node=node)
    else:
        explainer = result.cache.get_or_compute("explainer", create_explainer)
    fallback_weight = 0.0 if result.untested is None else float(result.untested[node])
    attributions: Attributions = explainer.attribute_scores(node, probabilities, fallback_weight)
    if result.multi_label:
        return attributions
    # The softmax is invariant to a constant added to all classes, so each row is centered.
    return {key: row - row.mean() for key, row in attributions.items()}


def attribute_ranking_score(ranking: Ranking, node: int) -> Attributions:
    """The contributions to `ranking.scores[node]`."""
    runs = [run for run in ranking.runs if node not in run.problem.training_labels.nodes]
    pseudo_negatives = {
        index for run in runs for index in run.problem.training_labels.nodes.tolist()
    }
    pseudo_negatives -= set(ranking.problem.training_labels.nodes.tolist())
    contributions = list(_attribute_pagerank_score(ranking, node))
    for run in runs:
        for key, row in attribute_prediction(run, node).items():
            if key.source == LABEL_SOURCE and key.node in pseudo_negatives:
                merged_key = AttributionKey(_PSEUDO_NEGATIVE_SOURCE, None, key.source)
            else:
                merged_key = key
            contributions.append((merged_key, np.diff(row) / len(runs)))
    # The residual is the prior log-odds of an unreached node, or the effect of clipping.
    residual = ranking.scores[[node]] - np.sum([row for _, row in contributions], axis=0)
    contributions.append((AttributionKey(source=CLASS_PRIOR_SOURCE), residual))
    return sum_contributions(contributions)


def _attribute_pagerank_score(ranking: Ranking, node: int) -> Contributions:
    graph = ranking.runs[0].weighted_graph
    total = ranking.nearness[node] - UNREACHED_PAGERANK_SCORE
    (positives, visits), _ = restrict_to_nodes(
        count_visits(graph.transitions, node, RESTART_PROBABILITY, PAGERANK_STEP_COUNT),
        ranking.problem.training_labels.nodes,
    )
    weights = visits / graph.relative_degrees[positives]
    contributions = (total * weights / (weights.sum() or 1))[:, None]
    for key, row in attribute_to_nodes(positives, contributions):
        yield key._replace(source=_PAGERANK_SOURCE), row
    yield AttributionKey(source=_PAGERANK_SOURCE), total - contributions.sum(axis=0)


def build_parts(
    attributions: Attributions, problem: Problem, classes: Sequence[Hashable]
) -> tuple[dict[Hashable, float], tuple[Part, ...]]:
    """The total score of each of `classes`, and the parts that sum to it.

    Each source has at most `_MAX_PARTS_PER_SOURCE` detailed parts, plus one for the remainder.
    """
    if not attributions:
        return {}, ()
    part_counts = Counter[str | None]()
    contributions = []
    for key, row in _sort_by_magnitude(attributions):
        part_counts[key.source] += 1
        is_detailed = part_counts[key.source] <= _MAX_PARTS_PER_SOURCE
        contributions.append((key if is_detailed else AttributionKey(source=key.source), row))

    def to_class_mapping(row: Array) -> dict[Hashable, float]:
        return dict(zip(classes, row.tolist(), strict=True))

    def build_part(key: AttributionKey, row: Array) -> Part:
        if key.node is None:
            return Part(str(key.source), key.text, None, to_class_mapping(row))
        node = problem.graph.nodes[key.node]
        detail = f"node {format_node(node, problem.get_node_name(key.node))}"
        if key.text:
            detail += f", by {key.text}"
        return Part(str(key.source), detail, node, to_class_mapping(row))

    scores = np.sum(list(attributions.values()), axis=0)
    merged = _sort_by_magnitude(sum_contributions(contributions))
    return to_class_mapping(scores), tuple(build_part(key, row) for key, row in merged)


def _sort_by_magnitude(attributions: Attributions) -> list[tuple[AttributionKey, Array]]:
    """The nonzero `attributions`, in descending order of their largest absolute value."""
    items = [(key, row) for key, row in attributions.items() if row.any()]
    return sorted(items, key=lambda item: -np.abs(item[1]).max())
