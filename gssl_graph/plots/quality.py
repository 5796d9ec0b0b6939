"""The report's sections on the estimated accuracy and on calibration."""

from collections.abc import Iterator

import numpy as np

from gssl_graph.model_selection.reports import Evaluation
from gssl_graph.plots.acceptance import render_acceptance
from gssl_graph.plots.markup import (
    Bar,
    render_metrics,
    render_paragraph,
    render_section,
    render_table,
)
from gssl_graph.problem.leakage import LEAK_REASON
from gssl_graph.result import Result
from gssl_graph.utils.text import format_name, format_percent

_TEXT_BY_BASIS = {
    "audit": "They are a random sample of the nodes to predict, and the method never saw them.",
    "time": "The latest labels were predicted from the earlier ones.",
    "group": "Each group's labels were predicted from those of other groups.",
    "cross-validation": "Each fold was predicted from the others.",
}


def count_labels_per_class(result: Result) -> np.ndarray:
    return np.bincount(result.problem.training_labels.label_matrix.nonzero()[1])


def render_quality(result: Result, evaluation: Evaluation | None) -> Iterator[str]:
    leaks = [render_paragraph(f"Left out {leak}: {LEAK_REASON}.") for leak in result.info.leaks]
    if not evaluation:
        text = "To measure the quality, label two classes or more, with two nodes or more each."
        yield render_section("Quality", render_paragraph(text), *leaks)
        return
    if evaluation.cannot_estimate:
        reason = f"The accuracy cannot be estimated: {evaluation.cannot_estimate}"
        yield render_section("Quality", render_paragraph(reason), *leaks)
    else:
        yield render_section(
            "Quality", *_render_scores(result, evaluation), *_render_rare_class(evaluation), *leaks
        )
    yield from render_acceptance(result)


def _render_scores(result: Result, evaluation: Evaluation) -> Iterator[str]:
    metrics = {
        "Accuracy": format_percent(evaluation.accuracy, 1),
        "95% interval": " to ".join(format_percent(bound, 1) for bound in evaluation.interval),
        "Baseline": format_percent(evaluation.baseline, 1),
        "Macro-F1": f"{evaluation.macro_f1:.3f}",
    }
    if result.multi_label:
        metrics["Micro-F1"] = f"{evaluation.micro_f1:.3f}"
        metrics["Exact match"] = format_percent(evaluation.exact_match, 1)
    yield render_metrics(metrics)
    text = (
        f"These figures rest on {evaluation.basis_description}. {_TEXT_BY_BASIS[evaluation.basis]} "
        "The baseline always answers the commonest class."
    )
    if evaluation.weighted:
        text += " The known nodes are no random sample, so they were weighed to resemble the rest."
    if evaluation.unreached:
        text += f" Those left unreached ({evaluation.unreached:,}) count as wrong."
    singleton_count = np.count_nonzero(count_labels_per_class(result) == 1)
    if singleton_count and evaluation.basis != "audit":
        text += (
            f" A class with only one label cannot be predicted this way ({singleton_count:,} here)."
        )
    if result.multi_label:
        text += (
            " For the accuracy, a prediction is right if its likeliest class is among the node's."
            " Micro-F1 counts (node, class) pairs, and an exact match has every class right."
        )
    yield render_paragraph(text)


def _render_rare_class(evaluation: Evaluation) -> Iterator[str]:
    if not (rare_class := evaluation.rare_class):
        return
    yield render_paragraph(
        f"The class {format_name(rare_class.name)} is rare, so accuracy says little of it. "
        "These figures say how well its nodes are found when all are ordered by its probability."
    )
    yield render_metrics(
        {
            "Average precision": f"{rare_class.average_precision:.3f}",
            "By chance": f"{rare_class.share:.3f}",
            "AUROC": f"{rare_class.auroc:.3f}",
            f"Right in the top {rare_class.top:,}": format_percent(rare_class.precision_at_top),
        }
    )


def render_calibration(evaluation: Evaluation) -> str:
    rows = [
        (
            f"{acceptance.threshold:.2f}",
            Bar(acceptance.coverage, format_percent(acceptance.coverage, 1)),
            Bar(acceptance.precision, format_percent(acceptance.precision, 1)),
        )
        for acceptance in evaluation.acceptance
        if acceptance.precision is not None
    ]
    if not rows:
        return ""
    predictions = "(node, class) pairs" if evaluation.multi_label else "predictions"
    return render_section(
        "Calibration",
        render_paragraph(
            f"How many held-out {predictions} pass each threshold, and how many of those are "
            f"right. The calibration error is {evaluation.calibration_error:.3f}, and the log-loss "
            f"{evaluation.log_loss:.3f}."
        ),
        render_table(("Confidence from", "Pass", "Right"), rows),
    )
