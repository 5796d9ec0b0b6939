"""The report's sections on selective prediction: what `accept` gives, overall and by class."""

from collections.abc import Hashable, Iterator, Sequence
from decimal import ROUND_FLOOR, Decimal

import numpy as np
from numpy.typing import NDArray

from gssl_graph.model_selection.accepted import Accepted
from gssl_graph.plots.markup import EMPTY_CELL, Bar, render_paragraph, render_section, render_table
from gssl_graph.result import Result
from gssl_graph.utils.text import format_percent

_PRECISIONS = 0.99, 0.95, 0.9, 0.8
_THRESHOLD_DECIMAL_COUNTS = range(3, 18)


def get_unlabeled_target_mask(result: Result) -> NDArray[np.bool_]:
    mask = np.ones(len(result.nodes), bool) if result.targets is None else result.targets.copy()
    mask[result.problem.known_labels.nodes] = False
    return mask


def render_acceptance(result: Result) -> Iterator[str]:
    is_target = get_unlabeled_target_mask(result)
    if not (target_count := np.count_nonzero(is_target)):
        return
    confidences = result.probabilities[result.chosen & is_target[:, None]]
    outcomes = list(map(result.accept, _PRECISIONS))

    def build_row(accepted: Accepted) -> list[object]:
        cells: list[object] = [f"{accepted.precision:.0%}"]
        if accepted.threshold is None:
            cells += [EMPTY_CELL, _format_rejection(accepted)]
        else:
            fraction = len(accepted) / target_count
            cells += [
                _format_threshold(accepted.threshold, confidences),
                Bar(fraction, f"{len(accepted):,} ({format_percent(fraction)})"),
            ]
        return [*cells, f"{len(accepted.pairs):,}"] if result.multi_label else cells

    header = ["Right", "Confidence from", f"Accepted, of {target_count:,}"]
    yield render_section(
        "What can be accepted",
        render_paragraph(_describe_acceptance(outcomes[-1], result.multi_label)),
        render_table(
            [*header, "Pairs"] if result.multi_label else header, map(build_row, outcomes)
        ),
        *_render_exclusions(outcomes, confidences),
    )
    if non_empty_outcomes := list(filter(None, outcomes)):
        yield _render_class_precisions(non_empty_outcomes)


def _describe_acceptance(accepted: Accepted, multi_label: bool) -> str:
    condition = "At" if accepted.basis == "audit" else "If they represent the other nodes, at"
    text = (
        f"The predictions that can be taken without review, judged by {accepted.basis_description}"
        f". {condition} least this share is right in nine runs of ten. "
    )
    if not multi_label:
        return f"{text}A node is accepted if its gssl_confidence reaches the threshold."
    return text + (
        "A predicted (node, class) pair is accepted if its gssl_p_<class> reaches the threshold, "
        "so a node has one if its gssl_confidence does."
    )


def _render_exclusions(
    outcomes: Sequence[Accepted], confidences: NDArray[np.float64]
) -> Iterator[str]:
    for accepted in outcomes:
        if accepted.threshold is None:
            continue
        if count := np.count_nonzero(confidences >= accepted.threshold) - len(accepted.pairs):
            yield render_paragraph(
                f"At {accepted.precision:.0%}, some predictions reach the threshold and are left "
                f"out ({count:,}): their class is clearly less precise, or their node is unlike "
                "all known ones."
            )


def _format_rejection(accepted: Accepted) -> str:
    remedies = []
    if accepted.labels_needed and accepted.basis != "audit":
        remedies.append(f"about {accepted.labels_needed:,} labels")
    if accepted.audit_labels_needed:
        remedies.append(f"about {accepted.audit_labels_needed:,} more audit labels")
    return (
        f"None: it takes {', or '.join(remedies)}"
        if remedies
        else "None: no confidence reaches this precision"
    )


def _format_threshold(threshold: float, confidences: NDArray[np.float64]) -> str:
    """Round `threshold` down, to the fewest decimals that select the same `confidences`."""
    highest_rejected = confidences[confidences < threshold].max(initial=-1.0)
    for decimal_count in _THRESHOLD_DECIMAL_COUNTS:
        rounded = Decimal(repr(threshold)).quantize(Decimal(10) ** -decimal_count, ROUND_FLOOR)
        if float(rounded) > highest_rejected:
            return f"{rounded:f}"
    return repr(threshold)


def _render_class_precisions(outcomes: Sequence[Accepted]) -> str:
    """A row per class, with the least precise first, so that truncation hides no weak class."""

    def get_lowest_precision(name: Hashable) -> float:
        precisions = (accepted.per_class[name].precision for accepted in outcomes)
        return min((precision for precision in precisions if precision is not None), default=np.inf)

    def format_cell(accepted: Accepted, name: Hashable) -> str:
        entry = accepted.per_class[name]
        count = "left out" if entry.threshold is None else f"{entry.count:,} accepted"
        if entry.precision is None:
            return f"No estimate; {count}" if entry.count else EMPTY_CELL
        return f"{format_percent(entry.precision)} of {entry.support:,}; {count}"

    classes = sorted(outcomes[0].per_class, key=get_lowest_precision)
    header = "Class", *(f"At {accepted.precision:.0%}" for accepted in outcomes)
    rows = ((name, *(format_cell(accepted, name) for accepted in outcomes)) for name in classes)
    return render_section(
        "Precision of each class",
        render_paragraph(
            "The share of each class's held-out predictions from the threshold up that was "
            "correct, lowest first. The guarantee above is for all classes together; "
            "accept(precision, per_class=True) holds it for each."
        ),
        render_table(header, rows, len(classes)),
    )
