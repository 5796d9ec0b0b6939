"""Masking of target leakage: what the labeled nodes have, and the targets lack.

Every input is a matrix of values per node (`Evidence`), on which the labeled nodes are compared
with the targets. A value or a whole input that the targets lack is masked on every node. An input
that only some targets have is masked on some labeled nodes, until it is as common on both.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.feature_extraction.features import FeatureBlock, Features
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.evidence import EdgeEvidence, PropertyEvidence, list_evidence
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.problem.leakage.comparison import Comparison
from gssl_graph.problem.leakage.edges import mask_edges
from gssl_graph.problem.leakage.properties import PropertyMask, mask_property
from gssl_graph.problem.node_types import find_candidate_nodes

LEAK_REASON = "it is more common on the known nodes than on the other targets"


def remove_leaking_inputs(
    graph: AttributedGraph,
    labels: TrainingLabels,
    exempt_relations: Collection[Any],
    class_nodes: Iterable[int],
    audit_nodes: NDArray[np.intp],
) -> tuple[AttributedGraph, tuple[str, ...]]:
    """Return `graph` with its leaks masked, and a description of each; `graph` itself if none.

    `exempt_relations` are never masked. `class_nodes` and `audit_nodes` are not targets.
    """
    is_target = find_candidate_nodes(graph, labels)
    is_target[list(class_nodes)] = is_target[audit_nodes] = False
    comparison = Comparison(graph, labels, is_target, audit_nodes)
    exempt_names = _resolve_relation_names(graph, exempt_relations)
    leaks: list[str] = []
    weights, property_masks = graph.weights, {}
    for evidence in list_evidence(graph):
        if isinstance(evidence, PropertyEvidence):
            if property_mask := mask_property(evidence, comparison):
                property_masks[evidence.name] = property_mask
                leaks += property_mask.leaks
            continue
        assert isinstance(evidence, EdgeEvidence)
        if evidence.relation not in exempt_names and (
            edge_mask := mask_edges(evidence, comparison, weights)
        ):
            weights = edge_mask.weights
            leaks.append(edge_mask.leak)
    if not leaks and not property_masks:
        return graph, ()
    features = graph.features and _apply_property_masks(graph.features, property_masks)
    return replace(graph, weights=weights, features=features), tuple(leaks)


def have_equal_inputs(first: AttributedGraph, second: AttributedGraph) -> bool:
    """Whether two maskings of one graph have the same edge weights and feature values."""
    blocks = first.get_feature_blocks(), second.get_feature_blocks()
    return (
        len(blocks[0]) == len(blocks[1])
        and all(map(_are_equal_blocks, *blocks, strict=True))
        and (first.weights is second.weights or np.array_equal(first.weights, second.weights))
    )


def _are_equal_blocks(first: FeatureBlock, second: FeatureBlock) -> bool:
    if first is second:
        return True
    if (first.name, first.column_count) != (second.name, second.column_count):
        return False
    if first.numeric_values is not None and second.numeric_values is not None:
        return np.array_equal(first.numeric_values, second.numeric_values, equal_nan=True)
    if first.counts is None or second.counts is None:
        return False
    # Comparing sorts the indices in place, so it works on copies.
    return not (first.counts.copy() != second.counts.copy()).nnz


def _resolve_relation_names(graph: AttributedGraph, names: Collection[Any]) -> Sequence[Any]:
    if not names or not graph.is_local or not (relations := graph.relations):
        return ()
    return [relations.names[relations.get_index(name)] for name in names]


def _apply_property_masks(features: Features, masks: dict[str, PropertyMask]) -> Features:
    """A block named `x[0]` belongs to the property `x`."""
    blocks: list[FeatureBlock] = []
    for block in features.blocks:
        mask = masks.get(block.name)
        blocks += [block] if mask is None else mask.get_replacement(block)
    descriptions = dict(features.descriptions)
    for name, description in features.descriptions.items():
        names = {name, *(other for other in masks if str(other).startswith(f"{name}["))}
        if masks.keys().isdisjoint(names):
            continue
        is_used = any(
            block.name == name or str(block.name).startswith(f"{name}[") for block in blocks
        )
        descriptions[name] = (
            f"{description}, masked in part: {LEAK_REASON}"
            if is_used
            else f"left out: {LEAK_REASON}"
        )
    return Features(tuple(blocks), descriptions)
