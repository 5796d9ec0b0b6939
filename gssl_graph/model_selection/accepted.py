"""`Accepted`: the predictions that `accept` selected, and the evidence for them."""

from collections.abc import Hashable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.graph import as_scalar
from gssl_graph.model_selection.validation_set import Basis
from gssl_graph.utils.text import format_exact_percent
from gssl_graph.utils.values import sort_mixed_values


@dataclass(frozen=True)
class ClassAcceptance:
    """The accepted predictions of one class."""

    count: int
    """The number of accepted nodes."""
    threshold: float | None
    """The lowest accepted confidence; None if the class is left out."""
    precision: float | None
    """The correct fraction of the held-out predictions of the class that reach the threshold; None
    if there are none. For a class that `per_class` leaves out, it covers all its predictions."""
    support: int
    """The number of those held-out predictions."""
    reason: str | None = None
    """Why the class is left out."""


class Accepted(dict[Hashable, Any]):
    """A mapping from each accepted node to its class; in a multi-label run, to a frozenset.

    Attributes
    ----------
    precision
        The minimum fraction of correct predictions, with a probability of 90%.
    threshold
        The lowest accepted confidence; None if no prediction was accepted.
    per_class
        A `ClassAcceptance` for each class that is predicted for some target.
    basis, basis_description
        The labels that the precision rests on, as in `Evaluation`.
    reason
        If no prediction was accepted: the cause, and a remedy.
    labels_needed
        If there were too few labels: an estimate of the required number. It is None if no number
        would do, or if the labels are no random sample.
    audit_labels_needed
        If no prediction was accepted: an estimate of how many more audit labels would change that.
    """

    def __init__(
        self,
        labels: Mapping[Hashable, Any],
        precision: float,
        threshold: float | None = None,
        reason: str | None = None,
        labels_needed: int | None = None,
        audit_labels_needed: int | None = None,
    ) -> None:
        super().__init__(labels)
        self.precision = precision
        self.threshold = threshold
        self.reason = reason
        self.labels_needed = labels_needed
        self.audit_labels_needed = audit_labels_needed
        self.basis: Basis = "cross-validation"
        self.basis_description = "held-out labels"
        self.per_class: Mapping[Hashable, ClassAcceptance] = {}
        # The row and the column of each accepted pair in `Result.probabilities`.
        self.indices: tuple[NDArray[np.intp], ...] = (np.empty(0, np.intp), np.empty(0, np.intp))
        self.multi_label = False

    @property
    def pairs(self) -> list[tuple[Hashable, Hashable]]:
        """The accepted (node, class) pairs."""
        if not self.multi_label:
            return list(self.items())
        return [(node, name) for node, names in self.items() for name in sort_mixed_values(names)]

    def to_dict(self) -> dict[str, Any]:
        """The number of nodes and all attributes but `pairs`, as JSON-serializable values."""
        return {
            "count": len(self),
            "precision": self.precision,
            "threshold": self.threshold,
            "reason": self.reason,
            "labels_needed": self.labels_needed,
            "audit_labels_needed": self.audit_labels_needed,
            "basis": self.basis,
            "basis_description": self.basis_description,
            "per_class": [
                {"class": as_scalar(name), **asdict(acceptance)}
                for name, acceptance in self.per_class.items()
            ],
        }

    def __repr__(self) -> str:
        if self.threshold is None:
            return f"<Accepted: none, since {self.reason}>"
        return (
            f"<Accepted: {len(self):,} nodes from confidence {self.threshold:.3f} up, "
            f"{format_exact_percent(self.precision)} right, by {self.basis_description}>"
        )
