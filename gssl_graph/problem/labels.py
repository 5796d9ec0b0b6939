"""Training labels, read from a node property or a mapping into a sparse label matrix."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from math import fsum
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gssl_graph.errors import InputError
from gssl_graph.graph import Graph
from gssl_graph.problem.classes import (
    check_class_spellings,
    check_classes_are_discrete,
    check_placeholder_classes,
    get_missing_tokens,
    strip_quotes,
    to_missing_token,
)
from gssl_graph.problem.decision import argmax_with_tolerance, compute_predicted_mask
from gssl_graph.solver import get_entry_rows
from gssl_graph.utils.parameter_names import format_parameter
from gssl_graph.utils.values import is_dataframe, is_missing, sort_mixed_values, to_list

# Probabilities that were rounded for display, such as three times 0.33, count as a distribution.
_SUM_TOLERANCE = 0.02
_COLLECTION_TYPES = (list, set, frozenset, np.ndarray)


@dataclass(frozen=True)
class TrainingLabels:
    """The labeled nodes and their classes."""

    nodes: NDArray[np.intp]
    """Node indices, in ascending order."""
    classes: tuple[Hashable, ...]
    label_matrix: Any
    """CSR, with a row per labeled node and a column per class. Rows sum to 1 unless
    `multi_label` is set."""
    multi_label: bool = False
    """Whether a node can have several classes."""

    def select_rows(self, rows: NDArray[Any]) -> TrainingLabels:
        """The labels at `rows`. `classes` is unchanged, even if a class has no label left."""
        return replace(self, nodes=self.nodes[rows], label_matrix=self.label_matrix[rows])

    def compute_distributions(self) -> Any:
        """`label_matrix`, with each row normalized to sum to 1."""
        if not self.multi_label:
            return self.label_matrix
        return sparse.csr_array(self.label_matrix / self.label_matrix.sum(axis=1)[:, None])

    def list_labels(self) -> list[Any]:
        """Each node's label in its input form: a class, a list of classes or a distribution."""
        class_indices = self.label_matrix.indices.tolist()
        probabilities = self.label_matrix.data.tolist()
        labels: list[Any] = []
        for start, stop in pairwise(self.label_matrix.indptr.tolist()):
            classes = [self.classes[index] for index in class_indices[start:stop]]
            distribution = dict(zip(classes, probabilities[start:stop], strict=True))
            if set(distribution.values()) != {1}:
                labels.append(distribution)
            else:
                labels.append(classes if self.multi_label else classes[0])
        return labels

    def compute_class_mask(self) -> NDArray[np.bool_]:
        """The mask of each node's classes, by the decision rule that predictions use."""
        matrix = self.label_matrix.toarray()
        return compute_predicted_mask(matrix, argmax_with_tolerance(matrix), self.multi_label)

    def with_labels(self, other: TrainingLabels) -> TrainingLabels:
        """These labels and `other`, which has the same classes and other nodes."""
        nodes = np.append(self.nodes, other.nodes)
        label_matrix = sparse.vstack([self.label_matrix, other.label_matrix], "csr")
        return replace(self, nodes=nodes, label_matrix=label_matrix).select_rows(np.argsort(nodes))

    @property
    def has_class_variation(self) -> bool:
        """Whether the rows of `label_matrix` differ in their sets of classes."""
        return not np.isin(self.label_matrix.sum(axis=0), (0, len(self.nodes))).all()

    def check_class_variation(self) -> None:
        """Raise `InputError` if every node would get the same classes, with a probability of 1."""
        if not self.has_class_variation:
            class_counts = self.label_matrix.sum(axis=0)
            names = " and ".join(
                repr(self.classes[index]) for index in np.flatnonzero(class_counts)
            )
            raise InputError(
                f"classification requires more than one class, but all {len(self.nodes):,} "
                f"labeled nodes are {names}. Label some nodes of another class, or use rank for "
                "positive-only labels."
            )

    def find_predictable_labels(self) -> NDArray[np.bool_]:
        """The mask of the labels that share a class with another, and so can be held out."""
        return np.asarray(self.label_matrix @ (self.label_matrix.sum(axis=0) > 1) > 0)

    def find_rarest_classes(self) -> NDArray[np.intp]:
        """For each node, the class with the largest ratio of probability to class frequency."""
        ratios = sparse.csr_array(self.label_matrix / (1 + self.label_matrix.sum(axis=0)))
        order = np.lexsort((-ratios.data, get_entry_rows(ratios)))
        return np.asarray(ratios.indices[order[ratios.indptr[:-1]]], dtype=np.intp)


class _LabelEntries(NamedTuple):
    """A label matrix in COO form, with a row per input value."""

    classes: tuple[Hashable, ...]
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    probabilities: NDArray[np.float64]


def read_training_labels(
    graph: Graph,
    labels: str | Mapping[Any, Any],
    missing: object = None,
    exact_classes: bool = False,
) -> TrainingLabels:
    """Read and validate `labels`: a node property's name, or a mapping from node to label."""
    node_indices, values = _read_label_values(graph, labels)
    has_collections = any(
        issubclass(value_type, _COLLECTION_TYPES) for value_type in set(map(type, values))
    )
    multi_label = has_collections and any(
        isinstance(value, _COLLECTION_TYPES) and len(value) for value in values
    )
    missing_tokens = get_missing_tokens(missing)
    entries = None
    if has_collections:
        _check_not_one_hot(values)
    else:
        with suppress(TypeError):  # An unhashable label, such as a distribution, is not a class.
            entries = _encode_hard_labels(values, missing_tokens)
    if entries is None:
        node_ids = (graph.nodes[int(index)] for index in node_indices)
        entries = _encode_soft_labels(values, node_ids, multi_label, missing_tokens)
    classes, rows, columns, probabilities = entries
    if not classes:
        if isinstance(labels, str):
            cause = f"no node has a value for {labels!r}"
        else:
            cause = "the mapping gives no node a class"
        raise InputError(f"there are no labels: {cause}. Label at least one node.")
    if not exact_classes:
        check_classes_are_discrete(classes, np.bincount(columns, minlength=len(classes)))
        check_class_spellings(classes)

    nodes, matrix_rows = np.unique(node_indices[rows], return_inverse=True)
    matrix = sparse.csr_array((probabilities, (matrix_rows, columns)), (len(nodes), len(classes)))
    if np.count_nonzero(np.bincount(rows)) > len(nodes):
        node = graph.nodes[int(np.bincount(node_indices[np.unique(rows)]).argmax())]
        raise InputError(
            f"node {node!r} is labeled twice in {format_parameter('labels')}, by index and by "
            "name; expected one entry per node."
        )
    if missing is None:
        check_placeholder_classes(classes, matrix.sum(axis=0), len(nodes) == len(graph.nodes))
    return TrainingLabels(nodes, classes, matrix, multi_label)


def _read_label_values(graph: Graph, labels: Any) -> tuple[NDArray[np.intp], list[Any]]:
    """The node indices that `labels` covers, and the unvalidated label of each."""
    if isinstance(labels, str):
        values = read_input_labels(graph, labels)
        return np.arange(len(values)), values
    if hasattr(labels, "__dask_graph__"):
        raise InputError(
            f"{format_parameter('labels')} must be in local memory; got a Dask "
            f"{type(labels).__name__}. Pass labels.compute()."
        )
    if hasattr(labels, "items") and getattr(labels, "ndim", 1) == 1:  # A mapping or a Series.
        by_node = labels if isinstance(labels, Mapping) else _convert_series_to_dict(labels)
        return graph.positions(by_node.keys()), unwrap_scalars(list(by_node.values()))
    message = (
        f"{format_parameter('labels')} is a {type(labels).__name__}; expected a node property's "
        "name or a mapping from node to class, such as {0: 'A', 33: 'B'}."
    )
    if is_dataframe(labels):
        message += " Pass a table as nodes, and its column's name as labels."
    raise InputError(message)


def list_result_markers(label: str | None) -> list[str]:
    """If `label` may be a written result, the properties that are 1 on its labeled nodes."""
    if not (match := re.fullmatch(r"(?i)(.+)_label(s|_\d+)?", label or "")):
        return []
    prefix = match[1]
    markers = [f"{prefix}_known"]
    if prefix.lower() == "gssl":
        # Version 1 of the written properties has no `_known`; labeled nodes have a confidence of 1.
        markers.append(f"{prefix}_confidence")
    return markers


def read_input_labels(graph: Graph, label: str) -> list[Any]:
    """The values of the property `label`, with None for an earlier run's predictions."""
    values = unwrap_scalars(to_list(graph.column(label)))
    for marker_name in list_result_markers(label):
        if marker_name in graph.columns:
            values = [
                value if is_missing(marker) or marker == 1 else None
                for value, marker in zip(values, graph.columns[marker_name], strict=True)
            ]
    return values


def unwrap_scalars(values: list[Any]) -> list[Any]:
    """Replace zero-dimensional arrays and Arrow scalars by their values; masked ones by None."""
    wrapper_types = {
        value_type
        for value_type in set(map(type, values))
        if not issubclass(value_type, np.generic)
        and (hasattr(value_type, "ndim") or hasattr(value_type, "as_py"))
    }

    def unwrap_scalar(value: Any) -> Any:
        if type(value) not in wrapper_types:
            return value
        if hasattr(value, "as_py"):
            return value.as_py()
        return value if value.ndim else to_list(value.reshape(1))[0]

    return list(map(unwrap_scalar, values)) if wrapper_types else values


def list_classes(label: Any) -> list[Hashable]:
    """The classes in one valid `label`."""
    return list(_parse_label(None, label, multi_label=True))


def apply_label_changes(
    graph: Graph, labels: TrainingLabels, changes: Mapping[Any, Any], missing: object
) -> TrainingLabels:
    """A copy of `labels` with `changes` applied. A value of None removes a node's label.

    The caller validates any new classes.
    """
    by_index = dict(zip(labels.nodes.tolist(), labels.list_labels(), strict=True))
    by_index.update(zip(graph.positions(changes.keys()).tolist(), changes.values(), strict=True))
    by_id = {graph.nodes[index]: label for index, label in by_index.items()}
    return read_training_labels(
        graph, by_id, "" if missing is None else missing, exact_classes=True
    )


def _check_not_one_hot(values: list[Any]) -> None:
    lists = [value for value in values if isinstance(value, list | np.ndarray) and len(value)]
    if (
        len(set(map(len, lists))) == 1
        and len(lists[0]) > 1
        and all(
            to_missing_token(entry) in ("0", "1", "False", "True")
            for entries in lists
            for entry in entries
        )
    ):
        raise InputError(
            f"a label such as {lists[0]!r} could be a one-hot vector, or a list of the classes 0 "
            "and 1; expected a class, a set of classes, or a mapping from class to probability."
        )


def _convert_series_to_dict(series: Any) -> dict[Any, Any]:
    labels: dict[Any, Any] = {}
    for node, label in series.items():
        if is_missing(label):
            continue
        first_label = labels.setdefault(node, label)
        if first_label is not label and not np.array_equal(first_label, label):
            raise InputError(
                f"node {node!r} is labeled {first_label!r} and {label!r} in "
                f"{format_parameter('labels')}; expected one label per node."
            )
    return labels


def _encode_hard_labels(values: list[Any], missing_tokens: Collection[str]) -> _LabelEntries:
    codes = dict.fromkeys(values, -1)
    classes = sort_mixed_values(
        value for value in codes if not _is_missing_label(value, missing_tokens)
    )
    codes.update(zip(classes, range(len(classes)), strict=True))
    columns = np.fromiter(map(codes.__getitem__, values), np.intp, len(values))
    rows = np.flatnonzero(columns >= 0)
    return _LabelEntries(classes, rows, columns[rows], np.ones(len(rows)))


def _encode_soft_labels(
    values: list[Any], nodes: Iterable[Hashable], multi_label: bool, missing_tokens: Collection[str]
) -> _LabelEntries:
    entries = [
        (row, name, probability)
        for row, (node, value) in enumerate(zip(nodes, values, strict=True))
        for name, probability in _parse_label(node, value, multi_label).items()
    ]
    rows = np.array([row for row, _, _ in entries], dtype=np.intp)
    probabilities = np.array([probability for _, _, probability in entries])
    classes, valid_indices, columns, _ = _encode_hard_labels(
        [name for _, name, _ in entries], missing_tokens
    )
    return _LabelEntries(classes, rows[valid_indices], columns, probabilities[valid_indices])


def _is_missing_label(value: Hashable, missing_tokens: Collection[str]) -> bool:
    unquoted = strip_quotes(value) if isinstance(value, str) else value
    if is_missing(unquoted):
        return True
    return bool(missing_tokens) and (
        to_missing_token(value) in missing_tokens or to_missing_token(unquoted) in missing_tokens
    )


def _is_probability_vector(entries: list[Any]) -> bool:
    """Whether `entries` has fractions or repeated numbers, as in [0.2, 0.8] or [0, 1, 0]."""
    numbers = [entry for entry in entries if isinstance(entry, Real)]
    has_repeats = len(set(numbers)) < len(numbers)
    return has_repeats or not all(isinstance(number, Integral) for number in numbers)


def _parse_label(node: Hashable, label: Any, multi_label: bool) -> Mapping[Hashable, float]:
    """The probability of each class in `label`. `node` is used in error messages."""
    if isinstance(label, Mapping):
        return _parse_distribution(node, label, multi_label)
    with suppress(TypeError):  # A class is not hashable.
        if not isinstance(label, _COLLECTION_TYPES):
            return {} if is_missing(label) else {label: 1.0}
        entries = unwrap_scalars(to_list(label))
        classes = [entry for entry in entries if not is_missing(entry)]
        if not _is_probability_vector(classes):
            return dict.fromkeys(classes, 1.0)
    raise InputError(
        f"node {node!r} has the label {label!r}; expected a class, a list of distinct classes, or "
        "a mapping from class to probability."
    )


def _parse_distribution(
    node: Hashable, label: Mapping[Any, Any], multi_label: bool
) -> Mapping[Hashable, float]:
    for name, probability in label.items():
        is_in_range = isinstance(probability, Real) and probability <= 1 + _SUM_TOLERANCE
        if is_missing(name) or not is_in_range or probability < 0:
            raise InputError(
                f"node {node!r} gives class {name!r} the probability {probability!r}; expected "
                "a class and a number from 0 to 1 in each entry."
            )
    total = fsum(label.values())
    if multi_label:  # The classes are independent, so their probabilities may have any sum.
        return {name: min(float(probability), 1.0) for name, probability in label.items() if total}
    if label and abs(total - 1) > _SUM_TOLERANCE:
        raise InputError(
            f"the probabilities of node {node!r} sum to {total:g}; they must sum to 1."
        )
    return {name: float(probability) / total for name, probability in label.items()}
