"""The sampled subgraph, layout and colors that matplotlib and the SVG renderer both draw."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.plots.layout import compute_layout, sample_neighborhood
from gssl_graph.plots.palette import OTHER_CLASS_COLOR, assign_class_colors
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.result import Result
from gssl_graph.utils.text import format_name

_UNREACHED_COLOR = "#b4b4b4"
_NON_TARGET_COLOR = "#dde1e6"
_MAX_CAPTIONED_NODES = 50
_MAX_CAPTION_WIDTH = 20
_MAX_TITLE_NAME_WIDTH = 40
_NODES_PER_SEED = 25
_MIN_OPACITY = 0.2
_MIN_RELATIVE_RELATION_WEIGHT = 0.01


class LegendEntry(NamedTuple):
    text: str
    color: str
    is_labeled: bool = False


@dataclass(frozen=True)
class PlotData:
    nodes: NDArray[np.intp]
    """The indices of the drawn nodes. The other per-node fields are in the same order."""
    points: NDArray[np.float64]
    edges: NDArray[np.intp]
    """Pairs of indices into `nodes`."""
    colors: list[str]
    opacities: NDArray[np.float64]
    is_labeled: NDArray[np.bool_]
    is_background: NDArray[np.bool_]
    """The mask of the nodes that are neither labeled nor targets."""
    captions: list[str]
    """Each node's name, or else its id; empty for more than `_MAX_CAPTIONED_NODES` nodes."""
    legend: list[LegendEntry]
    title: str

    @classmethod
    def from_result(
        cls,
        result: Result,
        max_nodes: int,
        max_edges: int,
        center_node: Hashable = None,
        hop_count: int = 0,
    ) -> Self:
        nodes, adjacency = _sample_subgraph(result, max_nodes, center_node, hop_count)
        edges = np.random.default_rng(0).permutation(np.transpose(sparse.triu(adjacency).nonzero()))
        is_labeled = np.isin(nodes, result.problem.known_labels.nodes)
        if result.targets is None:
            is_background = np.zeros(len(nodes), bool)
        else:
            is_background = ~is_labeled & ~result.targets[nodes]

        def format_caption(node: int, max_width: int) -> str:
            return format_name(result.problem.get_node_name(node) or result.nodes[node], max_width)

        captions = []
        if len(nodes) <= _MAX_CAPTIONED_NODES:
            captions = [format_caption(node, _MAX_CAPTION_WIDTH) for node in nodes.tolist()]
        title = f"{len(result.nodes):,} nodes"
        if len(nodes) < len(result.nodes):
            title = f"{len(nodes):,} of {title}"
        if center_node is not None:
            title = f"Around {format_caption(nodes[0], _MAX_TITLE_NAME_WIDTH)}: {title}"
        colors, legend = _assign_node_colors(result, result.winners[nodes], is_background)
        if is_labeled.any():
            legend.append(LegendEntry("known", "white", is_labeled=True))
        return cls(
            nodes=nodes,
            points=compute_layout(adjacency),
            edges=edges[:max_edges],
            colors=colors,
            opacities=np.where(is_background, 1, _compute_opacities(result, nodes)),
            is_labeled=is_labeled,
            is_background=is_background,
            captions=captions,
            legend=legend,
            title=title,
        )


def _sample_subgraph(
    result: Result, max_nodes: int, center_node: Hashable, hop_count: int
) -> tuple[NDArray[np.intp], Any]:
    """The nodes to draw, and the symmetric adjacency matrix among them."""
    graph = result.problem.attributed_graph
    is_too_large = graph.node_count > max_nodes
    if center_node is None and is_too_large:
        graph = _drop_negligible_relations(result)
    has_edge = graph.transitions.matrix.copy().astype(bool)
    adjacency = sparse.csr_array(has_edge + has_edge.T, dtype=np.float32)
    if center_node is not None:
        seeds = result.graph.positions([center_node])
        nodes = sample_neighborhood(adjacency, seeds, hop_count, max_nodes)
    elif is_too_large:
        seeds = _select_seeds(result, adjacency, max_nodes)
        nodes = sample_neighborhood(adjacency, seeds, hop_count=max_nodes, max_nodes=max_nodes)
    else:
        nodes = np.arange(graph.node_count)
    return nodes, adjacency[nodes][:, nodes]


def _drop_negligible_relations(result: Result) -> AttributedGraph:
    """Drop relations with a learned weight near 0, whose nodes would fill most of the sample."""
    graph = result.problem.attributed_graph
    weights = result.info.relation_weights
    min_weight = _MIN_RELATIVE_RELATION_WEIGHT * max(weights.values(), default=0)
    zero_weights = {name: 0.0 for name, weight in weights.items() if weight < min_weight}
    return graph.with_relation_weights(zero_weights) if zero_weights else graph


def _select_seeds(result: Result, adjacency: Any, max_nodes: int) -> NDArray[np.intp]:
    """The labeled nodes with the highest degrees, selected round-robin from the classes."""
    nodes = result.problem.known_labels.nodes
    nodes = nodes[np.argsort(-np.diff(adjacency.indptr)[nodes], kind="stable")]
    nodes = nodes[np.argsort(result.winners[nodes], kind="stable")]
    classes = result.winners[nodes]
    ranks_within_class = np.arange(len(nodes)) - np.searchsorted(classes, classes)
    seed_count = max(max_nodes // _NODES_PER_SEED, 1)
    return np.asarray(nodes[np.argsort(ranks_within_class, kind="stable")[:seed_count]])


def _assign_node_colors(
    result: Result, class_indices: NDArray[np.intp], is_background: NDArray[np.bool_]
) -> tuple[list[str], list[LegendEntry]]:
    has_class_color = (class_indices >= 0) & ~is_background
    class_sizes = np.bincount(class_indices[has_class_color], minlength=len(result.classes))
    # Absent classes are ranked too, so with few classes the colors are the same in every plot.
    class_colors = assign_class_colors(np.argsort(-class_sizes, kind="stable"))

    def get_color(class_index: int, is_background_node: bool) -> str:
        if is_background_node:
            return _NON_TARGET_COLOR
        if class_index < 0:
            return _UNREACHED_COLOR
        return class_colors.get(class_index, OTHER_CLASS_COLOR)

    colors = list(map(get_color, class_indices.tolist(), is_background.tolist(), strict=True))
    legend = [
        LegendEntry(format_name(result.classes[index]), color)
        for index, color in class_colors.items()
        if class_sizes[index]
    ]
    other_class_count = np.count_nonzero(class_sizes) - len(legend)
    optional_entries = (
        LegendEntry(f"other classes ({other_class_count:,})", OTHER_CLASS_COLOR),
        LegendEntry("unreached", _UNREACHED_COLOR),
        LegendEntry("not a target", _NON_TARGET_COLOR),
    )
    return colors, legend + [entry for entry in optional_entries if entry.color in colors]


def _compute_opacities(result: Result, nodes: NDArray[np.intp]) -> NDArray[np.float64]:
    """Map confidences linearly, from `_MIN_OPACITY` for a uniform distribution to 1."""
    class_count = len(result.classes)
    baseline = 0 if result.multi_label or class_count == 1 else 1 / class_count
    scaled = np.nan_to_num((result.confidence[nodes] - baseline) / (1 - baseline), nan=1)
    return np.asarray(_MIN_OPACITY + (1 - _MIN_OPACITY) * np.clip(scaled, 0, 1))
