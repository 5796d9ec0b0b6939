"""Local explanations of a prediction (`explain`), and their text form."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from gssl_graph.errors import InputError
from gssl_graph.inspection.attribution import (
    TRAINING_LABEL_SOURCE,
    Part,
    attribute_prediction,
    attribute_ranking_score,
    build_parts,
)
from gssl_graph.inspection.influence import Influence, WalkDecomposition, decompose_walk
from gssl_graph.ranking import Ranking
from gssl_graph.result import Result, check_result
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.text import format_label, format_name, format_node, format_table

_MAX_PRINTED_ROWS = 8
_MAX_PRINTED_SOURCES = 5
_MAX_PRINTED_DETAILS = 4
_MAX_EXPLAINED_CLASSES = 3
_MAX_LINE_WIDTH = 140
_PATH_END_STEP_COUNT = 3
"""A long path is printed as this many steps from each end."""
_MIN_PRINTED_CONTRIBUTION = 0.005


@dataclass(frozen=True, repr=False)
class Explanation:
    """The contributions to one node's prediction. Printing it gives a summary."""

    node: Hashable
    name: str | None
    probabilities: Mapping[Hashable, float]
    """Empty for an unreached node, and for a ranking."""
    scores: Mapping[Hashable, float]
    """Logits: `probabilities` is their softmax, or their sigmoid in a multi-label task. A ranking
    has one score, with the key True."""
    parts: tuple[Part, ...]
    """The contributions, largest first. For each class, they sum to `scores`."""
    _result: Result | Ranking = field(compare=False)

    @property
    def walk_probabilities(self) -> Mapping[Hashable, float]:
        """The sum of `influences`. For auto, these are the probabilities of its longest walk."""
        return self._walk_decomposition.probabilities

    @property
    def influences(self) -> tuple[Influence, ...]:
        """The labeled nodes that absorb the random walk from `node`, largest `share` first."""
        return self._walk_decomposition.influences

    @cached_property
    def _walk_decomposition(self) -> WalkDecomposition:
        """Computed lazily, because it solves a linear system on the whole graph."""
        if isinstance(self._result, Ranking):
            return WalkDecomposition({}, ())
        return decompose_walk(self._result, self._result.graph.position(self.node))

    def __repr__(self) -> str:
        title = f"Node {self._format_node(self.node)}"
        if isinstance(self._result, Ranking):
            return "\n".join(self._format_ranking(self._result, title))
        return "\n".join(self._format_prediction(self._result, title))

    def _format_ranking(self, ranking: Ranking, title: str) -> Iterator[str]:
        if not self.scores:
            yield f"{title} is a known positive."
            return
        score = ranking[self.node]
        rank = 1 + int((ranking.scores > score).sum())
        yield f"{title} ranks {rank:,} of {len(ranking):,}, with a score of {score:.2f}."
        yield from self._format_contributions("Raises the score:", "Lowers it:", True)

    def _format_prediction(self, result: Result, title: str) -> Iterator[str]:
        probabilities = self.probabilities
        if not probabilities:
            yield f"{title} is unreached: no walk from it meets a label."
            return
        label = result.get_label(self.node)
        if any(part.source == TRAINING_LABEL_SOURCE for part in self.parts):
            yield f"{title} is known to be {format_label(label)}."
            return
        classes = sorted(probabilities, key=lambda name: (name != label, -probabilities[name]))
        yield f"{title} is predicted to be {format_label(label)}.\n"
        rows = [
            (format_name(name), f"{probabilities[name]:.3f}")
            for name in classes[:_MAX_PRINTED_ROWS]
        ]
        rows = rows[:2] + [row for row in rows[2:] if row[1] != "0.000"]
        yield format_table(("class", "probability"), rows)
        if not result.model:
            yield from self._format_influences()
            return
        if result.multi_label:
            for name in classes[: min(len(label) + 1, _MAX_EXPLAINED_CLASSES)]:
                yield from self._format_contributions(
                    f"For {format_name(name)}:", f"Against {format_name(name)}:", name
                )
        else:
            first, second = map(format_name, classes[:2])
            yield from self._format_contributions(
                f"For {first} rather than {second}:",
                f"For {second} rather than {first}:",
                *classes[:2],
            )
        yield "\nThe figures are log-odds: 0.7 doubles the odds."

    def _format_contributions(
        self,
        positive_heading: str,
        negative_heading: str,
        class_name: Hashable,
        *contrast_classes: Hashable,
    ) -> Iterator[str]:
        """List each source under the heading for the sign of its total, with its largest parts.

        A contribution is the score of `class_name` minus the scores of `contrast_classes`.
        """
        by_source: dict[str, list[tuple[float, Part]]] = {}
        for part in self.parts:
            contrast = sum(part.by_class[name] for name in contrast_classes)
            contribution = part.by_class[class_name] - contrast
            by_source.setdefault(part.source, []).append((contribution, part))
        totals = {
            source: sum(contribution for contribution, _ in contributions)
            for source, contributions in by_source.items()
        }
        sorted_sources = sorted(totals, key=lambda source: -abs(totals[source]))
        for heading, sign in ((positive_heading, 1), (negative_heading, -1)):
            sources = [
                source
                for source in sorted_sources
                if sign * totals[source] > _MIN_PRINTED_CONTRIBUTION
            ]
            if not sources:
                continue
            yield f"\n{heading}"
            for source in sources[:_MAX_PRINTED_SOURCES]:
                yield f"{totals[source]:+7.2f}  {format_name(source, _MAX_LINE_WIDTH)}"
                yield from self._format_details(by_source[source])
            if omitted := sources[_MAX_PRINTED_SOURCES:]:
                yield f"{sum(totals[source] for source in omitted):+7.2f}  other kinds of evidence"

    def _format_details(self, contributions: Sequence[tuple[float, Part]]) -> Iterator[str]:
        detailed = [
            (value, part)
            for value, part in contributions
            if part.detail and abs(value) > _MIN_PRINTED_CONTRIBUTION
        ]
        detailed = sorted(detailed, key=lambda item: -abs(item[0]))[:_MAX_PRINTED_DETAILS]
        for value, part in detailed:
            detail = format_name(part.detail, _MAX_LINE_WIDTH)
            yield f"{value:+14.2f}  {detail}{self._format_class_suffix(part.node)}"
        remainder = sum(value for value, _ in contributions) - sum(value for value, _ in detailed)
        if detailed and abs(remainder) > _MIN_PRINTED_CONTRIBUTION:
            yield f"{remainder:+14.2f}  all the rest of it"

    def _format_class_suffix(self, node: Hashable | None) -> str:
        """The label or predicted class of the contributing `node`; empty if it has neither."""
        if node is None:
            return ""
        result = self._result
        is_labeled = result.problem.graph.position(node) in result.problem.known_labels.nodes
        if isinstance(result, Ranking):
            return ", a known positive" if is_labeled else ""
        if not is_labeled and (node not in result or result.labels[node] is None):
            return ""
        status = "known" if is_labeled else "predicted"
        return f", {status} to be {format_label(result.get_label(node))}"

    def _format_influences(self) -> Iterator[str]:
        yield "\nThe known nodes at which its walk ends, and the likeliest way to each:"
        for influence in self.influences[:_MAX_PRINTED_ROWS]:
            label = format_label(influence.label)
            yield f"{influence.share:6.1%}  {label}  {self._format_path(influence)}"
        if omitted := self.influences[_MAX_PRINTED_ROWS:]:
            omitted_fraction = sum(influence.share for influence in omitted)
            yield f"{omitted_fraction:6.1%}  from {len(omitted):,} more"

    def _format_path(self, influence: Influence) -> str:
        steps = []
        for relation, node in zip(influence.relations, influence.path[1:], strict=True):
            separator = " -> " if relation is None else f" -[{format_name(relation)}]-> "
            steps.append(separator + self._format_node(node))
        if (omitted_count := len(steps) - 2 * _PATH_END_STEP_COUNT) > 1:
            ellipsis = f" ... {omitted_count:,} steps ..."
            steps[_PATH_END_STEP_COUNT:-_PATH_END_STEP_COUNT] = [ellipsis]
        return format_name(influence.path[0]) + "".join(steps)

    def _format_node(self, node: Hashable) -> str:
        return format_node(node, self._result.name(node))


def explain(result: Result | Ranking, node: Hashable) -> Explanation:
    """Attribute the prediction for `node` to words, values, relations and other nodes.

    The first explanation of a result of auto recomputes the signals, and later ones reuse them.
    """
    problem = (result if isinstance(result, Ranking) else check_result(result)).problem
    problem.attributed_graph.get_local_graph("explain")
    (index,) = problem.graph.positions([node]).tolist()
    node = problem.graph.nodes[index]
    probabilities: Mapping[Hashable, float] = {}
    if not isinstance(result, Ranking):
        probabilities = result.get_probabilities(node)
        attributions = attribute_prediction(result, index)
    elif node in result:
        attributions = attribute_ranking_score(result, index)
    elif index in problem.training_labels.nodes:
        attributions = {}
    else:
        raise InputError(
            f"node {node!r} is not among the {format_parameter('targets')}, so it has no score."
        )
    scores, parts = build_parts(attributions, problem, problem.training_labels.classes)
    return Explanation(node, problem.get_node_name(index), probabilities, scores, parts, result)
