"""A readable summary of auto's fitted model."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gssl_graph.methods.arrays import Array
from gssl_graph.methods.auto import hyperparameters as hp
from gssl_graph.methods.auto.aggregates import compute_aggregates
from gssl_graph.methods.auto.learners.trees import build_out_of_fold_inputs
from gssl_graph.methods.auto.model import Model
from gssl_graph.methods.auto.out_of_fold import OutOfFoldSet
from gssl_graph.methods.auto.signal_protocol import CLASS_PRIOR_SOURCE
from gssl_graph.methods.auto.signals.registry import SIGNAL_TYPES
from gssl_graph.methods.auto.softmax import to_probabilities
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.utils.text import format_name

_MAX_PRINTED_ROWS = 8
_MIN_PRINTED_FRACTION = 0.005


@dataclass(frozen=True)
class Learned:
    """What auto learned. Print it to read it."""

    examples: int
    """The number of held-out labels in the stacking model's fit; 0 if it has its prior weights."""
    signal_weights: Mapping[str, float]
    """Each signal's weight at a node of average degree."""
    relation_weights: Mapping[Hashable, float]
    """Largest first, and empty if none were learned. `classify` takes them under this name."""
    class_links: Mapping[tuple[Hashable, Hashable], float]
    """The compatibility matrix by `(neighbor's class, own class)`, largest first: what the first
    adds to the second's log-odds, beyond `signal_weights`. Empty if no pattern is significant."""
    sources: Mapping[str, float]
    """Each source of evidence, with its fraction of the total effect on the scores."""
    properties: Mapping[str, str]
    """The inferred type of each of the `features`, or why it was left out."""
    trees: int
    """The number of boosted trees; 0 if they were not tried, or did not lower the loss."""
    left_out: tuple[str, ...]
    """The signals that need the edges on one machine, if the edges are on a cluster."""
    untested: float = 0.0
    """The fraction of the nodes that fall back on PGP, since no held-out label resembles them."""

    def __str__(self) -> str:
        if self.examples:
            basis = f"learned from {self.examples:,} held-out labels"
        else:
            basis = "by the prior weights, with too few labels to learn from"
        sources = {
            name: value for name, value in self.sources.items() if value >= _MIN_PRINTED_FRACTION
        }
        lines = [f"What decides a node's class ({basis}):"]
        lines += _format_rows(sources, ".0%", 2 * _MAX_PRINTED_ROWS)
        if self.trees:
            lines.append(f"{self.trees:,} boosted trees combine these.")
        if self.untested >= _MIN_PRINTED_FRACTION:
            lines.append(
                f"{self.untested:.0%} of the nodes resemble no labeled node, and have PGP's answer."
            )
        if self.left_out:
            lines.append(f"Left out on a cluster: {'; '.join(self.left_out)}; boosted trees.")
        if self.properties:
            lines.append("Properties:")
            lines += [
                f"  {format_name(name)}: {reading}" for name, reading in self.properties.items()
            ]
        if self.relation_weights:
            weights = {repr(name): weight for name, weight in self.relation_weights.items()}
            lines += ["Relation weights:", *_format_rows(weights, ".3g", 3 * _MAX_PRINTED_ROWS)]
        if self.class_links:
            pairs = {
                f"{first!r} next to {second!r}": weight
                for (first, second), weight in self.class_links.items()
            }
            lines += ["Class compatibility:", *_format_rows(pairs, "+.2f", _MAX_PRINTED_ROWS)]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return (
            f"<Learned from {self.examples:,} labels: {len(self.signal_weights)} signal weights, "
            f"{len(self.relation_weights)} relation weights; print it for more>"
        )


def summarize_model(
    model: Model, graph: AttributedGraph, classes: Sequence[Hashable], fallback_fraction: float
) -> Learned:
    stacking, class_links = model.stacking, {}
    if stacking.compatibility_matrices:
        matrix = np.sum(list(stacking.compatibility_matrices.values()), axis=0)
        class_links = {
            (classes[j], classes[k]): float(weight) for (j, k), weight in np.ndenumerate(matrix)
        }
    unavailable_types = (
        [] if graph.is_local else [signal for signal in SIGNAL_TYPES if signal.needs_local_edges]
    )
    names = [term.name for term in model.terms]
    return Learned(
        examples=stacking.sample_count,
        signal_weights=dict(zip(names, stacking.weights[:, 0].tolist(), strict=True)),
        relation_weights=_sort_by_value(_select_used_relations(model.relation_weights, graph)),
        class_links=_sort_by_value(class_links),
        sources=_sort_by_value(model.source_importances),
        properties=graph.features.descriptions if graph.features else {},
        trees=len(model.trees.roots) if model.trees else 0,
        left_out=tuple(signal.description for signal in unavailable_types),
        untested=fallback_fraction,
    )


def compute_source_importances(
    model: Model, graph: AttributedGraph, rows: OutOfFoldSet | None
) -> dict[str, float]:
    """Each source's fraction of the effect on the margins of `rows`, or of the prior weights."""
    effects: dict[str, float] = defaultdict(float)
    if rows is not None and model.stacking.sample_count:
        effects = _compute_margin_effects(model, graph, rows.select_rows(slice(hp.SAMPLE_SIZE)))
    else:
        for term, (weight, _) in zip(model.terms, model.stacking.weights, strict=True):
            effects[term.source] += weight
    effects.pop(CLASS_PRIOR_SOURCE, None)
    total = sum(effects.values()) or 1
    return {source: float(effect / total) for source, effect in effects.items()}


def _compute_margin_effects(
    model: Model, graph: AttributedGraph, rows: OutOfFoldSet
) -> dict[str, float]:
    """Each source's mean absolute effect on the margin between the true and other classes."""
    stacking = model.stacking
    scores: dict[str, Array] = defaultdict(lambda: np.zeros(rows.y_true.shape))
    for term, term_scores in zip(
        model.terms, np.moveaxis(stacking.split_scores(rows), 2, 0), strict=True
    ):
        scores[term.source] += term_scores
    if trees := model.trees:
        aggregates = compute_aggregates(graph, trees.aggregates)
        candidates, inputs = build_out_of_fold_inputs(
            rows, stacking, trees.term_indices, aggregates
        )
        sources = [term.source for term in model.tree_terms] + [
            aggregate.source for aggregate in trees.aggregates
        ]
        # The first input is the stacking model's log-odds, which has no source of its own.
        for source, effects in zip(sources, trees.attribute_inputs(inputs).T[1:], strict=True):
            scores[source][candidates.rows, candidates.classes] += effects
    probabilities = to_probabilities(stacking.compute_scores(rows), stacking.multi_label)
    other_classes = probabilities * (1 - rows.y_true) + 1e-9
    margin_weights = rows.y_true / rows.y_true.sum(axis=1, keepdims=True)
    margin_weights -= other_classes / other_classes.sum(axis=1, keepdims=True)
    if not rows.has_sampled_classes:  # A column is then one class, whose mean score is no evidence.
        scores = {source: values - values.mean(axis=0) for source, values in scores.items()}
    return {
        source: np.abs((values * margin_weights).sum(axis=1)).mean()
        for source, values in scores.items()
    }


def _sort_by_value(values: Mapping[Any, float]) -> dict[Any, float]:
    return dict(sorted(values.items(), key=lambda item: -item[1]))


def _format_rows(values: Mapping[str, float], format_spec: str, max_count: int) -> list[str]:
    rows = [
        f"  {format(value, format_spec):>7}  {name}"
        for name, value in list(values.items())[:max_count]
    ]
    if len(values) > max_count:
        rows.append(f"  ... and {len(values) - max_count:,} more")
    return rows


def _select_used_relations(
    weights: Mapping[Hashable, float], graph: AttributedGraph
) -> dict[Hashable, float]:
    """`weights` without the relations whose edges all have weight 0, as those of a leak do."""
    if not weights or not (relations := graph.relations):
        return dict(weights)
    totals = np.bincount(relations.codes, graph.weights, len(relations.names))
    unused = {name for name, total in zip(relations.names, totals, strict=True) if not total}
    return {name: weight for name, weight in weights.items() if name not in unused}
