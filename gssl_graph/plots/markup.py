"""HTML and SVG rendering for the report. This is the only module that escapes text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import islice

import numpy as np

from gssl_graph.plots.palette import CLASS_COLORS
from gssl_graph.plots.plot_data import PlotData
from gssl_graph.utils.text import format_name

_MAX_TABLE_ROWS = 25
EMPTY_CELL = "–"
MAX_CELL_WIDTH = 120
_SVG_WIDTH = 880
_SVG_HEIGHT = 520
_SVG_MARGIN = 40
_MIN_NODE_RADIUS, _MAX_NODE_RADIUS = 4, 9
_MAX_BAR_PERCENT = 60
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2.2rem 0 .3rem; font-size: 1.2rem }
p { margin: .3rem 0 .7rem; opacity: .8 }
section { overflow-x: auto }
dl { display: flex; flex-wrap: wrap; gap: .6rem }
dl div { flex: 1; padding: .5rem .9rem; border-radius: .4rem; background: #8882 }
dt { white-space: nowrap; opacity: .8 }
dd { margin: 0; font-size: 1.4rem; font-weight: 600; white-space: nowrap }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #8883; text-align: left }
td { overflow-wrap: anywhere; min-width: 3.5rem; unicode-bidi: isolate }
td.bar { width: 35%; white-space: nowrap }
.bar span { display: inline-block; height: .7rem; margin-right: .5rem; print-color-adjust: exact }
svg { width: 100%; background: #fff; border-radius: .4rem; font-size: 11px; text-anchor: middle }
.key { display: inline-block; margin-right: 1rem; unicode-bidi: isolate }
"""


@dataclass(frozen=True)
class Bar:
    length: float
    """A fraction of the full length, from 0 to 1."""
    text: str
    color: str = CLASS_COLORS[0]


def render_document(title: str, children: Iterable[str]) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{escape(title)}</h1>\n{''.join(children)}</body></html>\n"
    )


def render_section(heading: str, *children: str) -> str:
    return f"<section><h2>{escape(heading)}</h2>{''.join(children)}</section>\n"


def render_paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def render_metrics(values: Mapping[str, str]) -> str:
    cards = (
        f"<div><dt>{escape(name)}</dt><dd>{escape(value)}</dd></div>"
        for name, value in values.items()
    )
    return f"<dl>{''.join(cards)}</dl>"


def render_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], row_count: int = 0
) -> str:
    """Render up to `_MAX_TABLE_ROWS` of `rows`, and the number of the `row_count` omitted."""
    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    body = "".join(
        f"<tr>{''.join(map(_render_cell, row))}</tr>\n" for row in islice(rows, _MAX_TABLE_ROWS)
    )
    omitted_count = row_count - _MAX_TABLE_ROWS
    footer = render_paragraph(f"… and {omitted_count:,} more.") if omitted_count > 0 else ""
    return f"<table><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table>{footer}"


def render_graph(data: PlotData, tooltips: Iterable[str]) -> str:
    """Render `data` as inline SVG with a legend. `tooltips` has an entry per node."""
    points = data.points - (data.points.min(axis=0) + data.points.max(axis=0)) / 2
    center = np.array([_SVG_WIDTH, _SVG_HEIGHT]) / 2
    extents = np.maximum(np.abs(points).max(axis=0), 1e-9)
    pixels = (points / extents * (center - _SVG_MARGIN) + center).round().astype(int).tolist()
    edge_path = "".join(
        "M{} {}L{} {}".format(*pixels[source], *pixels[target])
        for source, target in data.edges.tolist()
    )
    radius = round(float(np.clip(90 / len(pixels) ** 0.5, _MIN_NODE_RADIUS, _MAX_NODE_RADIUS)))
    markers = [
        _render_marker(data, index, x, y, radius, tooltip)
        for index, ((x, y), tooltip) in enumerate(zip(pixels, tooltips, strict=True))
    ]
    # Background nodes are drawn first, and labeled nodes last.
    elements = [markers[index] for index in np.lexsort((data.is_labeled, ~data.is_background))]
    elements += [
        f'<text x="{x}" y="{y - radius - 4}">{escape(caption)}</text>'
        for (x, y), caption in zip(pixels, data.captions, strict=False)
    ]
    legend = (
        f'<span class="key">{"◇" if is_labeled else _render_swatch(color)} {escape(text)}</span>'
        for text, color, is_labeled in data.legend
    )
    return (
        f'<svg viewBox="0 0 {_SVG_WIDTH} {_SVG_HEIGHT}" role="img" '
        f'aria-label="{escape(data.title)}">'
        f'<path d="{edge_path}" stroke="#9aa3ad" stroke-opacity=".5" stroke-width=".6"/>'
        f"{''.join(elements)}</svg><div>{''.join(legend)}</div>"
    )


def _render_marker(data: PlotData, index: int, x: int, y: int, radius: int, tooltip: str) -> str:
    """A diamond for a labeled node, and a circle for any other."""
    if data.is_labeled[index]:
        radius += 2
        tag = "path"
        outline = f"M{x} {y - radius}l{radius} {radius}-{radius} {radius}-{radius}-{radius}z"
        geometry = f'd="{outline}" stroke="#000"'
    else:
        tag = "circle"
        geometry = f'cx="{x}" cy="{y}" r="{radius - 1 if data.is_background[index] else radius}"'
    fill = f'fill="{data.colors[index]}" fill-opacity="{data.opacities[index]:.2f}"'
    return f"<{tag} {geometry} {fill}><title>{escape(tooltip)}</title></{tag}>"


def _render_swatch(color: str) -> str:
    return f'<span style="color:{color}">●</span>'


def _render_cell(value: object) -> str:
    if not isinstance(value, Bar):
        return f"<td>{escape(format_name(value, MAX_CELL_WIDTH))}</td>"
    style = f"width:{value.length * _MAX_BAR_PERCENT:.1f}%;background:{value.color}"
    return f'<td class="bar"><span style="{style}"></span>{escape(value.text)}</td>'
