"""The matplotlib figure of a result (`plot`)."""

from collections.abc import Hashable
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import LineCollection
lazy from matplotlib.colors import to_rgba_array
lazy from matplotlib.lines import Line2D

from gssl_graph.errors import InputError
from gssl_graph.plots.plot_data import LegendEntry, PlotData
from gssl_graph.result import Result, check_result
from gssl_graph.utils.extras import import_optional
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.values import is_integer

_MAX_NODES = 5000
_MAX_EDGES = 20_000
_LITERAL_TEXT_OPTIONS: dict[str, Any] = {"parse_math": False, "usetex": False}


def plot(
    result: Result,
    node: Hashable | None = None,
    *,
    hops: int = 2,
    max_nodes: int = 1000,
    ax: Axes | None = None,
) -> Axes:
    """Draw the graph: color shows the class, opacity the confidence, and a diamond a label.

    Parameters
    ----------
    node
        Draw only the nodes within `hops` edges of this node, ignoring edge direction.
    max_nodes
        At most 5,000. A larger graph is sampled around some of its labeled nodes.
    ax
        The axes to draw on; by default, those of a new figure.
    """
    for name, value in (("hops", hops), ("max_nodes", max_nodes)):
        if not is_integer(value, 1):
            raise InputError(
                f"{format_parameter(name)} is {value!r}; expected an integer of at least 1."
            )
    if max_nodes > _MAX_NODES:
        raise InputError(
            f"{format_parameter('max_nodes')} is {max_nodes:,}; expected at most {_MAX_NODES:,}."
        )
    check_result(result).problem.attributed_graph.get_local_graph("plot")
    data = PlotData.from_result(result, max_nodes, _MAX_EDGES, node, hops)
    if ax is None:
        pyplot = import_optional("matplotlib.pyplot", "matplotlib", "plot")
        ax = pyplot.subplots(figsize=(9, 6), layout="constrained")[1]
    _draw_edges(ax, data)
    _draw_nodes(ax, data)
    _draw_legend(ax, data.legend)
    if node is not None:
        x, y = data.points[0]
        ax.scatter(x, y, s=290, facecolors="none", edgecolors="black", zorder=4)
    ax.set_title(data.title, loc="left", **_LITERAL_TEXT_OPTIONS)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set_axis_off()
    return ax


def _draw_edges(ax: Axes, data: PlotData) -> None:
    lines = list(data.points[data.edges])
    width = float(np.clip(20 / np.sqrt(len(lines) + 1), 0.15, 1))
    ax.add_collection(LineCollection(lines, colors="#9aa3ad90", lw=width, zorder=1))


def _draw_nodes(ax: Axes, data: PlotData) -> None:
    colors = to_rgba_array(data.colors)
    is_labeled = data.is_labeled
    x, y = data.points.T
    # Blending with white, unlike transparency, hides the edges behind a node.
    face_colors = 1 - (1 - colors) * data.opacities[:, None]
    area = float(np.clip(16_000 / len(x), 11, 130))
    areas = np.where(data.is_background, area / 2, area)
    ax.scatter(
        x[~is_labeled],
        y[~is_labeled],
        s=areas[~is_labeled],
        c=face_colors[~is_labeled],
        ec=colors[~is_labeled],
        lw=0.3,
    )
    ax.scatter(
        x[is_labeled],
        y[is_labeled],
        s=area + 14,
        c=face_colors[is_labeled],
        marker="D",
        ec="black",
        zorder=3,
    )
    offset_options: dict[str, Any] = {"xytext": (0, 11), "textcoords": "offset points"}
    for name, point in zip(data.captions, data.points.tolist(), strict=False):
        ax.annotate(
            name, point, ha="center", size=8, zorder=5, **offset_options, **_LITERAL_TEXT_OPTIONS
        )


def _draw_legend(ax: Axes, entries: list[LegendEntry]) -> None:
    handles = [
        Line2D(
            [],
            [],
            ls="",
            marker="D" if is_labeled else "o",
            mfc=color,
            mec="black" if is_labeled else color,
        )
        for _, color, is_labeled in entries
    ]
    # The names are set afterwards, because `legend` drops a name that starts with an underscore.
    legend = ax.legend(
        handles,
        ["class"] * len(entries),
        title="Paler is less sure",
        alignment="left",
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
    )
    for text, (name, _, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=name, **_LITERAL_TEXT_OPTIONS)
