"""The summary of a run, as a JSON object and as text."""

import json
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

import gssl_graph as gssl
from gssl_graph.cli.progress import erase_progress
from gssl_graph.graph import as_scalar
from gssl_graph.loading import Problem
from gssl_graph.methods import PGP
from gssl_graph.problem.leakage import LEAK_REASON
from gssl_graph.result import Result
from gssl_graph.utils.text import format_exact_percent, format_name, format_percent, format_table

_MAX_CLASS_ROWS = 12
_MAX_RELATION_ROWS = 6
_LIGHTEST_RELATION_COUNT = 2
_MAX_RANKING_ROWS = 10
_MIN_PRINTED_FRACTION = 0.005


def summarize_result(
    result: Result,
    seconds: float | None = None,
    precision: float | None = None,
    per_class: bool = False,
) -> dict[str, Any]:
    """The object that `--json` prints. `seconds` defaults to the duration of the run."""
    info, learned = result.info, result.info.learned
    properties = learned.properties if learned else {}
    accepted = None if precision is None else result.accept(precision, per_class)
    return _summarize_input(result.problem) | {
        "audit": len(result.audit_nodes),
        "predicted": int(np.count_nonzero(_find_predicted_nodes(result))),
        "unreached": len(result.unreached),
        "accepted": None if accepted is None else _summarize_accepted(accepted),
        "multi_label": result.multi_label,
        "method": info.method.name,
        "alpha": info.method.alpha if isinstance(info.method, PGP) else None,
        "learned_from": learned.examples if learned else None,
        "error_bound": info.error_bound,
        "seconds": seconds or sum(info.timings.values()),
        "classes": _summarize_classes(result),
        "relations": [
            {"relation": None if name is None else as_scalar(name), "weight": weight}
            for name, weight in info.relation_weights.items()
        ],
        "sources": dict(learned.sources) if learned else {},
        "properties": {str(name): feature_type for name, feature_type in properties.items()},
        "trees": learned.trees if learned else 0,
        "untested": float(learned.untested) if learned else 0.0,
        "left_out": list(learned.left_out) if learned else [],
    }


def summarize_ranking(ranking: gssl.Ranking, seconds: float) -> dict[str, Any]:
    """The object that `gssl rank --json` prints."""
    top_nodes = [
        {"node": as_scalar(node), "name": ranking.name(node), "score": score}
        for node, score in islice(ranking.items(), _MAX_RANKING_ROWS)
    ]
    return _summarize_input(ranking.problem) | {
        "ranked": len(ranking),
        "method": "rank",
        "seconds": seconds,
        "top": top_nodes,
    }


def print_ranking(summary: Mapping[str, Any], file: TextIO | None = None) -> None:
    """Print the result of `summarize_ranking` as text."""
    rows = [
        (
            " ".join(format_name(entry[key]) for key in ("node", "name") if entry[key] is not None),
            f"{entry['score']:.2f}",
        )
        for entry in summary["top"]
    ]
    counts = f"{summary['known']:,} known positives, {summary['ranked']:,} ranked"
    header = _format_header(summary, counts, "rank")
    print(*header, format_table(("node", "score"), rows), sep="\n\n", file=file)


def print_summary(summary: Mapping[str, Any], file: TextIO | None = None) -> None:
    """Print the result of `summarise` as text."""
    counts = f"{summary['known']:,} known"
    if summary["audit"]:
        counts += f" ({summary['audit']:,} in the audit)"
    counts += ", {predicted:,} predicted, {unreached:,} unreached".format_map(summary)
    if summary["multi_label"]:
        counts += "; a node can have several classes"
    sections = [
        *_format_header(summary, counts, _format_method(summary)),
        _format_class_table(summary["classes"]),
        *_format_model_sections(summary),
    ]
    if summary["relations"]:
        sections.append(_format_relation_table(summary["relations"]))
    if summary["accepted"]:
        sections += _format_accepted(summary["accepted"], summary["multi_label"])
    erase_progress()
    print(*sections, sep="\n\n", file=file)


def print_evaluation(
    outcome: gssl.Evaluation | gssl.Comparison | gssl.RankingEvaluation, args: Namespace
) -> None:
    """Print what `evaluate` returned. With `--json` it is an object with a key per method."""
    erase_progress()
    if args.json:
        name = outcome.method if isinstance(outcome, gssl.Evaluation) else "rank"
        evaluations: Any = outcome if isinstance(outcome, gssl.Comparison) else {name: outcome}
        print(json.dumps({name: evaluation.to_dict() for name, evaluation in evaluations.items()}))
    else:
        print(outcome)


def _summarize_input(problem: Problem) -> dict[str, Any]:
    graph, targets = problem.graph, problem.targets
    return {
        "nodes": len(graph.nodes),
        "edges": graph.edge_count,
        "weight": problem.weight,
        "direction": problem.settings.direction if graph.directed else None,
        "targets": None if targets is None else int(np.count_nonzero(targets)),
        "known": len(problem.known_labels.nodes),
        "leaks": list(problem.leaks),
    }


def _summarize_accepted(accepted: gssl.Accepted) -> dict[str, Any]:
    return {"nodes": len(accepted)} | accepted.to_dict()


def _summarize_classes(result: Result) -> list[dict[str, Any]]:
    """The counts of labeled and predicted nodes of each class, in descending order of their sum."""
    class_count = len(result.classes)
    nodes, columns = np.nonzero(result.chosen)
    is_labeled = np.isin(nodes, result.problem.known_labels.nodes)
    labeled_counts = np.bincount(columns[is_labeled], minlength=class_count)
    is_predicted = _find_predicted_nodes(result)[nodes]
    nodes, columns = nodes[is_predicted], columns[is_predicted]
    predicted_counts = np.bincount(columns, minlength=class_count)
    confidence_sums = np.bincount(columns, result.probabilities[nodes, columns], class_count)
    return [
        {
            "class": as_scalar(result.classes[index]),
            "known": int(labeled_counts[index]),
            "predicted": int(predicted_counts[index]),
            "mean_confidence": (
                float(confidence_sums[index] / predicted_counts[index])
                if predicted_counts[index]
                else None
            ),
        }
        for index in np.argsort(-(labeled_counts + predicted_counts), kind="stable")
    ]


def _find_predicted_nodes(result: Result) -> NDArray[np.bool_]:
    """The mask of the unlabeled targets that have a predicted class."""
    is_predicted: NDArray[np.bool_] = result.winners >= 0
    if result.targets is not None:
        is_predicted &= result.targets
    is_predicted[result.problem.known_labels.nodes] = False
    return is_predicted


def _format_header(summary: Mapping[str, Any], counts: str, method: str) -> Iterator[str]:
    weights = "unweighted" if summary["weight"] is None else f"weighted by {summary['weight']!r}"
    direction = f", direction {summary['direction']}" if summary["direction"] else ""
    targets = "" if summary["targets"] is None else f"{summary['targets']:,} targets; "
    yield (
        f"Graph   {summary['nodes']:,} nodes, {summary['edges']:,} edges, {weights}{direction}\n"
        f"Nodes   {targets}{counts}\n"
        f"Method  {method}, {summary['seconds']:.2f} s"
    )
    for leak in summary["leaks"]:
        yield f"Left out {leak}: {LEAK_REASON}. --keep-leaks keeps it."


def _format_method(summary: Mapping[str, Any]) -> str:
    name = summary["method"]
    if (label_count := summary["learned_from"]) is not None:
        model = f"fitted on {label_count:,} labels" if label_count else "with its prior weights"
        return f"{name} (stacking model {model})"
    if summary["alpha"]:
        name += f" (alpha {summary['alpha']:g})"
    return f"{name}, error at most {summary['error_bound']:.1e}"


def _format_model_sections(summary: Mapping[str, Any]) -> Iterator[str]:
    """Auto's signal importances, feature types, fallback fraction and omitted signals."""
    importance_lines = [
        f"{importance:5.0%}  {source}"
        for source, importance in summary["sources"].items()
        if importance >= _MIN_PRINTED_FRACTION
    ]
    if importance_lines:
        yield "\n".join(["share  evidence", *importance_lines])
    feature_types = {format_name(name): value for name, value in summary["properties"].items()}
    if feature_types:
        rows = [("property", "read as"), *feature_types.items()]
        width = max(len(name) for name, _ in rows)
        yield "\n".join(f"{name:{width}}  {feature_type}" for name, feature_type in rows)
    if summary["untested"] >= _MIN_PRINTED_FRACTION:
        yield (
            f"Auto fell back to PGP for {summary['untested']:.0%} of the nodes, whose position in "
            "the graph differs from that of every labeled node."
        )
    if summary["left_out"]:
        yield f"Left out on a cluster: {'; '.join(summary['left_out'])}; boosted trees."


def _format_accepted(accepted: Mapping[str, Any], multi_label: bool) -> Iterator[str]:
    if accepted["threshold"] is None:
        text = f"Accepted nothing: {accepted['reason']}"
        # With an audit, `reason` already has this count.
        if accepted["audit_labels_needed"] and accepted["basis"] != "audit":
            text += f"\nAn audit would take about {accepted['audit_labels_needed']:,} labels."
        yield text
        return
    classes = accepted["per_class"]
    count = f"{accepted['nodes']:,} predictions"
    if multi_label:
        pair_count = sum(entry["count"] for entry in classes)
        count = f"{pair_count:,} (node, class) pairs on {accepted['nodes']:,} nodes"
    yield (
        f"Accepted {count} from confidence {accepted['threshold']:.3f} up, for a precision of "
        f"{format_exact_percent(accepted['precision'])}.\n"
        f"This rests on {accepted['basis_description']}."
    )
    yield _format_acceptance_table(classes)


def _format_acceptance_table(classes: Sequence[Mapping[str, Any]]) -> str:
    """A row per class, with the lowest precision first, so that truncation hides no weak class."""
    classes = sorted(classes, key=lambda entry: (entry["precision"] is None, entry["precision"]))
    rows = [
        (
            format_name(entry["class"]),
            f"{entry['count']:,}",
            "left out" if entry["threshold"] is None else f"{entry['threshold']:.3f}",
            "-" if entry["precision"] is None else format_percent(entry["precision"], 1),
            f"{entry['support']:,}",
        )
        for entry in classes
    ]
    header = "class", "accepted", "confidence from", "precision", "held out"
    return _format_class_rows(header, rows)


def _format_class_table(classes: Sequence[Mapping[str, Any]]) -> str:
    rows = [
        (
            format_name(entry["class"]),
            f"{entry['known']:,}",
            f"{entry['predicted']:,}",
            f"{entry['mean_confidence']:.2f}" if entry["predicted"] else "-",
        )
        for entry in classes
    ]
    return _format_class_rows(("class", "known", "predicted", "mean confidence"), rows)


def _format_class_rows(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    omitted_count = len(rows) - _MAX_CLASS_ROWS
    footer = f"\n... and {omitted_count:,} more" if omitted_count > 0 else ""
    return format_table(header, rows[:_MAX_CLASS_ROWS]) + footer


def _format_relation_table(relations: Sequence[Mapping[str, Any]]) -> str:
    """A table of the relations with the highest and the lowest weights."""
    rows = [
        (
            "(no type)" if entry["relation"] is None else format_name(entry["relation"]),
            f"{entry['weight']:.3g}",
        )
        for entry in relations
    ]
    if (omitted_count := len(rows) - _MAX_RELATION_ROWS) > 1:
        heaviest_count = _MAX_RELATION_ROWS - _LIGHTEST_RELATION_COUNT
        rows[heaviest_count:-_LIGHTEST_RELATION_COUNT] = [(f"... {omitted_count:,} more", "...")]
    return format_table(("relation", "learned weight"), rows)
