"""The output of `gssl explain`, `suggest`, `sample-audit-nodes` and `suspects`."""

import csv
import io
from argparse import Namespace
from collections.abc import Callable, Hashable, Mapping, Sequence
from math import isnan
from typing import Any, NamedTuple

import gssl_graph as gssl
from gssl_graph.graph import as_scalar
from gssl_graph.result import Result
from gssl_graph.utils.spreadsheet import escape_formula

ANSWER_COLUMN = "label"


class QueryOutput(NamedTuple):
    text: str
    json_value: object
    """The value that `--json` prints in place of `text`."""


type Query = Callable[[Result, Namespace], QueryOutput]


def explain_node(result: Result, args: Namespace) -> QueryOutput:
    explanation = gssl.explain(result, args.node)
    text = str(explanation)
    json_value = {
        "node": explanation.node,
        "name": explanation.name,
        "scores": _stringify_keys(explanation.scores),
        "parts": [
            vars(part) | {"by_class": _stringify_keys(part.by_class)} for part in explanation.parts
        ],
        "probabilities": _stringify_keys(explanation.probabilities),
        "walk_probabilities": _stringify_keys(explanation.walk_probabilities),
        "influences": [
            {
                "node": influence.node,
                "label": _to_json_value(influence.label),
                "share": influence.share,
                "by_class": _stringify_keys(influence.by_class),
                "path": influence.path,
                "relations": list(map(_to_json_value, influence.relations)),
            }
            for influence in explanation.influences
        ],
    }
    return QueryOutput(text, json_value)


def list_suggestions(result: Result, args: Namespace) -> QueryOutput:
    nodes = gssl.suggest(result, args.n)
    confidences = result.confidence[result.graph.positions(nodes)].tolist()
    rows: list[dict[str, Any]] = [
        {
            **_describe_node(result, node),
            "predicted": _to_json_value(result.get_label(node)),
            "confidence": None if isnan(confidence) else confidence,
        }
        for node, confidence in zip(nodes, confidences, strict=True)
    ]
    text_rows = [
        row | {"confidence": "" if row["confidence"] is None else f"{row['confidence']:.2f}"}
        for row in rows
    ]
    return QueryOutput(_format_rows(text_rows) if rows else "There is no node to suggest.", rows)


def list_audit_nodes(result: Result, args: Namespace) -> QueryOutput:
    """The answers table of `gssl update`. It has no predictions, which would bias the answers."""
    nodes = gssl.sample_audit_nodes(result, args.n, args.sample_seed)
    rows = [_describe_node(result, node) for node in nodes]
    name_columns = [] if result.problem.settings.names is None else ["name"]
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["id", *name_columns, ANSWER_COLUMN])
    writer.writerows([*(escape_formula(str(cell)) for cell in row.values()), ""] for row in rows)
    return QueryOutput(table.getvalue().removesuffix("\n"), rows)


def list_suspects(result: Result, _: Namespace) -> QueryOutput:
    rows = [
        {
            **_describe_node(result, node),
            "given": _to_json_value(result.get_label(node)),
            "suggested": _to_json_value(suggested_label),
        }
        for node, suggested_label in gssl.suspects(result).items()
    ]
    text = _format_rows(rows) if rows else "The graph contradicts no known label."
    return QueryOutput(text, rows)


def _stringify_keys(values: Mapping[Hashable, float]) -> dict[str, float]:
    return {str(key): value for key, value in values.items()}


def _to_json_value(label: Any) -> Any:
    if isinstance(label, frozenset):
        return sorted(map(as_scalar, label), key=str)
    return None if label is None else as_scalar(label)


def _describe_node(result: Result, node: Hashable) -> dict[str, Any]:
    if result.problem.settings.names is None:
        return {"node": node}
    return {"node": node, "name": result.name(node) or ""}


def _format_rows(rows: Sequence[Mapping[str, Any]]) -> str:
    """Format `rows` as a table. No cell is truncated, so that the user can copy the ids."""
    lines = [list(rows[0]), *([_format_cell(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(map(str.ljust, line, widths, strict=False)).rstrip() for line in lines
    )


def _format_cell(value: object) -> str:
    if value is None:
        return "(unreached)"
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if text.isprintable() else repr(text)
