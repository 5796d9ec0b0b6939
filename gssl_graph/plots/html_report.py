"""The self-contained HTML report of a result (`report`)."""

from collections.abc import Hashable, Iterable, Iterator
from os import PathLike
from pathlib import Path

import numpy as np

from gssl_graph.active_learning import suggest
from gssl_graph.errors import InputError
from gssl_graph.evaluation import evaluate
from gssl_graph.label_errors import suspects
from gssl_graph.methods import Learned
from gssl_graph.model_selection.reports import Evaluation
from gssl_graph.model_selection.validation_set import has_audit
from gssl_graph.plots.acceptance import get_unlabeled_target_mask
from gssl_graph.plots.markup import (
    EMPTY_CELL,
    MAX_CELL_WIDTH,
    Bar,
    render_document,
    render_graph,
    render_metrics,
    render_paragraph,
    render_section,
    render_table,
)
from gssl_graph.plots.palette import OTHER_CLASS_COLOR, assign_class_colors
from gssl_graph.plots.plot_data import PlotData
from gssl_graph.plots.quality import (
    count_labels_per_class,
    render_calibration,
    render_quality,
)
from gssl_graph.result import Result, check_result
from gssl_graph.utils.atomic_write import check_output_path, replace_file
from gssl_graph.utils.progress import use_progress_range
from gssl_graph.utils.text import format_label, format_node, format_percent

_BIN_COUNT = 10
_MAX_DRAWN_NODES = 400
_MAX_DRAWN_EDGES = 1500
_SUGGESTION_COUNT = 10
_MIN_PRINTED_FRACTION = 0.005


def report(result: Result, path: str | PathLike[str]) -> None:
    """Write a self-contained HTML report of `result`. On failure, `path` is unchanged.

    It runs cross-validation and `suspects`, so it takes several times as long as the run.
    """
    path = Path(path).expanduser()
    check_report_path(path)
    check_result(result).problem.attributed_graph.get_local_graph("report")
    with replace_file(path) as file:
        file.write(render_document("Labelling report", _render_sections(result)).encode())


def check_report_path(path: Path, input_paths: Iterable[Path] = ()) -> None:
    check_output_path(path, input_paths)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report path {path} must have an HTML extension; use .html.")


def _render_sections(result: Result) -> Iterator[str]:
    # If every class has one label, a held-out class is never predicted and the accuracy is 0.
    can_cross_validate = len(result.classes) > 1 and count_labels_per_class(result).max() > 1
    with use_progress_range(0.0, 0.5):
        evaluation = evaluate(result) if can_cross_validate or has_audit(result.problem) else None
    yield _render_summary(result)
    with use_progress_range(0.5, 0.6):
        yield from render_quality(result, evaluation)
    yield _render_graph_section(result)
    evaluation = None if evaluation and evaluation.cannot_estimate else evaluation
    yield _render_classes(result, evaluation)
    if result.info.learned:
        yield from _render_signal_importances(result.info.learned)
    if result.info.relation_weights:
        yield _render_relation_weights(result)
    yield _render_confidence_histogram(result)
    if evaluation:
        yield render_calibration(evaluation)
    if can_cross_validate:
        with use_progress_range(0.6, 0.9):
            yield _render_label_errors(result)
    with use_progress_range(0.9, 1.0):
        yield _render_suggestions(result)


def _render_summary(result: Result) -> str:
    info = result.info
    counts = {
        "Nodes": len(result.nodes),
        "Edges": result.graph.edge_count,
        **({} if result.targets is None else {"Targets": len(result)}),
        "Classes": len(result.classes),
        "Known": len(result.problem.known_labels.nodes),
        **({"In the audit": len(result.audit_nodes)} if result.audit_nodes else {}),
        "Unreached": len(result.unreached),
    }
    weights = "Every edge weighed 1" if info.weight is None else f"Weights: {info.weight}"
    text = f"Method: {info.method.name}. {weights}. "
    if result.graph.directed:
        text += f"Direction: {info.direction}. "
    text += f"The run took {sum(info.timings.values()):.2f} s."
    if not info.learned:
        text += f" No probability is further than {info.error_bound:.1e} from the exact one."
    if result.multi_label:
        text += " A node can have several classes; its confidence is that of the likeliest."
    return render_metrics(
        {name: f"{count:,}" for name, count in counts.items()}
    ) + render_paragraph(text)


def _render_classes(result: Result, evaluation: Evaluation | None) -> str:
    predicted_mask = result.chosen
    label_counts = predicted_mask[result.problem.known_labels.nodes].sum(axis=0)
    class_sizes = (
        predicted_mask if result.targets is None else predicted_mask[result.targets]
    ).sum(axis=0)
    ranked_classes = np.argsort(-class_sizes, kind="stable")
    colors = assign_class_colors(ranked_classes)

    def build_row(index: int) -> list[object]:
        bar = Bar(
            class_sizes[index] / max(class_sizes.max(), 1),
            f"{class_sizes[index]:,}",
            colors.get(index, OTHER_CLASS_COLOR),
        )
        cells: list[object] = [result.classes[index], bar, f"{label_counts[index]:,}"]
        if evaluation:
            score = evaluation.per_class[result.classes[index]]
            cells += [
                format_percent(metric) if score.support else EMPTY_CELL
                for metric in (score.precision, score.recall)
            ]
        return cells

    header = ["Class", "Nodes", "Known"]
    if evaluation:
        header += ["Precision", "Recall"]
    return render_section(
        "Classes",
        render_table(header, map(build_row, ranked_classes.tolist()), len(result.classes)),
    )


def _render_confidence_histogram(result: Result) -> str:
    confidence = result.confidence[get_unlabeled_target_mask(result)]
    confidence = confidence[~np.isnan(confidence)]
    if not len(confidence):
        return render_section(
            "Confidence", render_paragraph("Every node is either known or unreached.")
        )
    counts = np.bincount(
        np.minimum(confidence * _BIN_COUNT, _BIN_COUNT - 1).astype(int), minlength=_BIN_COUNT
    )
    rows = [
        (
            f"{index / _BIN_COUNT:.1f} to {(index + 1) / _BIN_COUNT:.1f}",
            Bar(counts[index] / counts.max(), f"{counts[index]:,}"),
            format_percent(counts[index:].sum() / len(confidence)),
        )
        for index in reversed(range(counts.nonzero()[0][0], _BIN_COUNT))
    ]
    return render_section(
        "Confidence",
        render_paragraph(
            "The probability of the likeliest class, at each node whose label is predicted."
        ),
        render_table(("Confidence", "Nodes", "This sure or surer"), rows),
    )


def _render_graph_section(result: Result) -> str:
    data = PlotData.from_result(result, _MAX_DRAWN_NODES, _MAX_DRAWN_EDGES)
    tooltips = []
    for index, is_background in zip(data.nodes.tolist(), data.is_background, strict=True):
        node = result.nodes[index]
        tooltip = _format_node_name(result, node)
        if result.get_probabilities(node) and not is_background:
            tooltip += f": {format_label(result.get_label(node))}"
        tooltips.append(tooltip)
    text = f"{data.title}. Colour is the class, and paler is less sure. Point at a node to name it."
    return render_section("Picture", render_paragraph(text), render_graph(data, tooltips))


def _render_signal_importances(learned: Learned) -> Iterator[str]:
    importances = {
        source: importance
        for source, importance in learned.sources.items()
        if importance >= _MIN_PRINTED_FRACTION
    }
    rows = (
        (name, Bar(importance / max(importances.values()), f"{importance:.0%}"))
        for name, importance in importances.items()
    )
    text = (
        f"What decides a node's class, as learned from {learned.examples:,} held-out labels."
        if learned.examples
        else "The labels are too few to learn from, so the evidence has its usual weights."
    )
    if learned.untested >= _MIN_PRINTED_FRACTION:
        text += f" {learned.untested:.0%} of the answer is PGP's, where auto could not be tested."
    header = "Evidence", "Share"
    yield render_section(
        "The evidence that mattered",
        render_paragraph(text),
        render_table(header, rows, len(importances)),
    )
    if properties := learned.properties:
        yield render_section(
            "Properties", render_table(("Property", "Read as"), properties.items(), len(properties))
        )


def _render_relation_weights(result: Result) -> str:
    weights = result.info.relation_weights
    max_weight = max(weights.values()) or 1
    rows = ((name, Bar(weight / max_weight, f"{weight:.3g}")) for name, weight in weights.items())
    return render_section(
        "Relation weights",
        render_paragraph("Learned from the labels. Walks prefer the heavier relations."),
        render_table(("Relation", "Weight"), rows, len(weights)),
    )


def _render_label_errors(result: Result) -> str:
    if not (label_errors := suspects(result)):
        return render_section(
            "Labels to check", render_paragraph("The graph contradicts no known label.")
        )
    rows = (
        (
            _format_node_name(result, node),
            _format_node_label(result, node),
            format_label(predicted_class, MAX_CELL_WIDTH),
        )
        for node, predicted_class in label_errors.items()
    )
    return render_section(
        "Labels to check",
        render_paragraph(
            "Known labels that the rest of the graph contradicts, most doubtful first."
        ),
        render_table(("Node", "Given", "The graph suggests"), rows, len(label_errors)),
    )


def _render_suggestions(result: Result) -> str:
    if not (nodes := suggest(result, _SUGGESTION_COUNT)):
        return render_section("Nodes to label next", render_paragraph("Every node has a label."))
    rows = []
    for node in nodes:
        probabilities = result.get_probabilities(node)
        if probabilities:
            prediction = _format_node_label(result, node), f"{max(probabilities.values()):.2f}"
        else:
            prediction = "(unreached)", EMPTY_CELL
        rows.append((_format_node_name(result, node), *prediction))
    return render_section(
        "Nodes to label next",
        render_paragraph("The nodes whose labels would help most, best first."),
        render_table(("Node", "Predicted", "Confidence"), rows),
    )


def _format_node_name(result: Result, node: Hashable) -> str:
    return format_node(node, result.name(node))


def _format_node_label(result: Result, node: Hashable) -> str:
    label = result.get_label(node)
    return "(unreached)" if label is None else format_label(label, MAX_CELL_WIDTH)
