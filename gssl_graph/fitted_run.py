"""The probabilities of a run, with its inputs and its fitted model."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape
from itertools import compress, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.loading import Problem
from gssl_graph.methods import Auto, Learned, Method, Model
from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.decision import argmax_with_tolerance, compute_predicted_mask
from gssl_graph.problem.weights import Direction
from gssl_graph.utils.cache import Cache
from gssl_graph.utils.text import format_name

_MAX_HTML_ROWS = 10
_MAX_REPR_LABELS = 40


@dataclass(frozen=True)
class Info:
    """The method, settings and solver statistics of a result."""

    method: Method
    direction: Direction
    weight: str | None
    """The edge property that gave the weights; None if every edge has weight 1."""
    tol: float
    error_bound: float
    """A proven bound on the absolute error of every probability. Auto's probabilities are
    estimates, so for auto it covers only the walks that were solved, and is 0 if none was."""
    solver: str
    """The names of the solver stages that ran."""
    iterations: int
    timings: Mapping[str, float]
    """Seconds spent to `read` the graph source, to `build` the matrix, and to `solve`."""
    learned: Learned | None
    """A printable summary of auto's model; None for the other methods."""
    leaks: tuple[str, ...] = ()
    """The relations, properties and values that were masked for target leakage: they predict the
    class of the labeled nodes, and the unlabeled targets lack them."""

    @property
    def relation_weights(self) -> Mapping[Hashable, float]:
        """The weight that auto learned for each relation, largest first."""
        return self.learned.relation_weights if self.learned else {}

    @property
    def proven_error(self) -> float | None:
        """`error_bound` if it holds for the probabilities themselves; None for auto."""
        return None if self.learned else self.error_bound


class FittedRun(Mapping[Hashable, dict[Hashable, float]]):
    """The data of a `Result`, which model selection and persistence work on."""

    def __init__(
        self,
        problem: Problem,
        probabilities: NDArray[np.float64],
        info: Info,
        model: Model | None,
        untested: NDArray[np.float64] | None = None,
    ) -> None:
        """`probabilities` are the method's, with a prediction at each audit node."""
        self.audit_probabilities = np.empty((0, probabilities.shape[1]))
        if audit_labels := problem.audit_labels:
            self.audit_probabilities = probabilities[audit_labels.nodes]
            probabilities = probabilities.copy()
            probabilities[audit_labels.nodes] = audit_labels.label_matrix.toarray()
        probabilities.flags.writeable = False
        self.graph = problem.graph
        self.nodes = problem.graph.nodes
        self.classes = problem.training_labels.classes
        self.probabilities = probabilities
        self.info = info
        self.problem = problem
        self.fitted_model = model
        self.targets = problem.targets
        self.untested = untested
        self._training_labels = problem.training_labels
        self.cache = Cache()

    @property
    def predicted_probabilities(self) -> NDArray[np.float64]:
        """`probabilities` with the predictions at the audit nodes, in place of their labels."""
        if not (audit_labels := self.problem.audit_labels):
            return self.probabilities
        probabilities = self.probabilities.copy()
        probabilities[audit_labels.nodes] = self.audit_probabilities
        return probabilities

    @property
    def model(self) -> Model | None:
        """Auto's model; None for the other methods. A run that was loaded without one refits it."""
        if self.fitted_model is None and isinstance(method := self.info.method, Auto):
            self.fitted_model = method.fit(self.problem.attributed_graph, self._training_labels)
        return self.fitted_model

    @property
    def weighted_graph(self) -> AttributedGraph:
        """The problem's graph with the learned relation weights applied. For internal use."""
        weights = self.model.relation_weights if self.model else {}
        return self.problem.attributed_graph.with_learned_weights(weights)

    @property
    def labels(self) -> Mapping[Hashable, Any]:
        """Each node's most probable class; None if it is unreached. Ties go to the first class.

        In a multi-label result it is a frozenset: that class, and all with a probability above 0.5.
        """
        return _LabelView(self)

    @property
    def multi_label(self) -> bool:
        """Whether each class has a probability of its own, so that rows need not sum to 1."""
        return self._training_labels.multi_label

    @property
    def known(self) -> list[Hashable]:
        """The labeled nodes."""
        return [self.nodes[index] for index in self.problem.known_labels.nodes.tolist()]

    @property
    def audit_nodes(self) -> list[Hashable]:
        """The nodes of `known` that are an audit, and on which the method was not fitted."""
        labels = self.problem.audit_labels
        return [self.nodes[index] for index in labels.nodes.tolist()] if labels else []

    @property
    def unreached(self) -> list[Hashable]:
        """The nodes from which no labeled node can be reached."""
        is_unreached = np.isnan(self.probabilities[:, 0])
        if self.targets is not None:
            is_unreached &= self.targets
        return [self.nodes[index] for index in np.flatnonzero(is_unreached).tolist()]

    def name(self, node: Hashable) -> str | None:
        """The value of the `names` property at `node`; None if it has none."""
        return self.problem.get_node_name(self.graph.position(node))

    @cached_property
    def winners(self) -> NDArray[np.intp]:
        """Each node's argmax column; -1 if unreached. Differences within `error_bound` are ties."""
        return argmax_with_tolerance(self.probabilities, self.info.proven_error)

    @property
    def confidence(self) -> NDArray[np.float64]:
        """The probability of each node's most probable class; NaN if unreached."""
        return self.probabilities[np.arange(len(self.nodes)), self.winners]

    @property
    def chosen(self) -> NDArray[np.bool_]:
        """The mask of the predicted classes, in the shape of `probabilities`."""
        return compute_predicted_mask(self.probabilities, self.winners, self.multi_label)

    def labels_at(self, rows: NDArray[np.intp]) -> list[Any]:
        """The values of `labels` for the node indices `rows`."""
        if self.multi_label:
            return list(map(self._get_label_at, rows.tolist()))
        return list(np.fromiter((*self.classes, None), object)[self.winners[rows]])

    def _get_label_at(self, row: int) -> Any:
        if (class_index := self.winners[row]) < 0:
            return None
        if not self.multi_label:
            return self.classes[class_index]
        (is_predicted,) = compute_predicted_mask(
            self.probabilities[[row]], self.winners[[row]], True
        )
        return frozenset(compress(self.classes, is_predicted))

    def get_probabilities(self, node: Hashable) -> dict[Hashable, float]:
        """Like `result[node]`, but also for a node outside `targets`."""
        row = self.probabilities[self.graph.position(node)]
        return {} if np.isnan(row[0]) else dict(zip(self.classes, row.tolist(), strict=True))

    def get_label(self, node: Hashable) -> Any:
        """Like `labels[node]`, but also for a node outside `targets`."""
        return self._get_label_at(self.graph.position(node))

    def _check_is_target(self, node: Hashable) -> None:
        if self.targets is not None and not self.targets[self.graph.position(node)]:
            raise KeyError(node)

    def __getitem__(self, node: Hashable) -> dict[Hashable, float]:
        self._check_is_target(node)
        return self.get_probabilities(node)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.nodes if self.targets is None else compress(self.nodes, self.targets))

    def __len__(self) -> int:
        return len(self.nodes) if self.targets is None else int(np.count_nonzero(self.targets))

    def __repr__(self) -> str:
        bound = "" if self.info.learned else f", error ≤ {self.info.error_bound:.1e}"
        return (
            f"<Result: {self.info.method.name}, {len(self):,} nodes, "
            f"{len(self.classes):,} classes, {len(self.problem.known_labels.nodes):,} known, "
            f"{len(self.unreached):,} unreached{bound}>"
        )

    def _repr_html_(self) -> str:
        """The notebook display. The CSS class `tex2jax_ignore` disables MathJax for `$`."""
        rows = ["<tr><th>node</th><th>label</th><th>confidence</th></tr>"]
        for index in map(self.graph.position, islice(self, _MAX_HTML_ROWS)):
            label, confidence = "(unreached)", ""
            if (class_index := self.winners[index]) >= 0:
                label = self._get_label_at(index)
                if self.multi_label:
                    label = ", ".join(sorted(map(str, label)))
                confidence = f"{self.probabilities[index, class_index]:.3f}"
            cells = (escape(format_name(value)) for value in (self.nodes[index], label, confidence))
            rows.append(f"<tr><td>{'</td><td>'.join(cells)}</td></tr>")
        omitted_count = len(self) - _MAX_HTML_ROWS
        footer = f"<p>… and {omitted_count:,} more</p>" if omitted_count > 0 else ""
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(repr(self)[1:-1])}</p>'
            f"<table>{''.join(rows)}</table>{footer}</div>"
        )


class _LabelView(Mapping[Hashable, Any]):
    """Maps each target node to its label on demand, without allocating a dictionary."""

    def __init__(self, result: FittedRun) -> None:
        self._result = result

    def __getitem__(self, node: Hashable) -> Any:
        self._result._check_is_target(node)
        return self._result.get_label(node)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._result)

    def __len__(self) -> int:
        return len(self._result)

    def __repr__(self) -> str:
        items = [f"{node!r}: {self[node]!r}" for node in islice(self, _MAX_REPR_LABELS)]
        if len(self) > _MAX_REPR_LABELS:
            items.append("...")
        return "{" + ", ".join(items) + "}"
