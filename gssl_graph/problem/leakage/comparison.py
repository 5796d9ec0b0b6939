"""The statistical tests that compare the labeled nodes with the targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
lazy from scipy.special import bdtr

from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.evidence import Evidence, Mask, list_evidence
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.problem.leakage.label_shift import refutes_label_shift
from gssl_graph.problem.node_order import NodeOrder
from gssl_graph.problem.splitters import Folds
from gssl_graph.utils.cache import cached

MIN_HOLDER_COUNT = 3
MIN_SAMPLE_COUNT = 20
NEARLY_ALL = 0.9
STRONG_CORRELATION, DECISIVE_CORRELATION = 0.5, 0.95
SIGNIFICANCE_LEVEL = 0.01
"""For a difference in an input or value that is also associated with a class."""
STRICT_SIGNIFICANCE_LEVEL = 1e-4
"""For any other difference."""

# The targets lack a value if their count is at most these multiples of the labeled nodes' count,
# and of the count at the labeled nodes' rate. The rate alone would not do: labels that oversample
# a rare class oversample its values too.
_LACKING_RATIOS = 0.25, 0.1
# Up to these multiples they lack it too, if the other inputs show that its class is not rare.
_DOUBTFUL_RATIOS = 2.0, 0.3
_MAX_DOUBTFUL_VALUE_COUNT = 5
_MIN_CLASS_RECALL = 1 / 3
_MIN_CLASS_SIZE = 8
_MIN_CORRELATION = 0.25
_MIN_Z_SCORE = 3.5
_MIN_MISSING_RATIO, _MIN_MISSING_DIFFERENCE = 2, 0.05
_MIN_TARGET_RATIO = 0.1
_FOLD_COUNT = 4
_SHUFFLE_SEED = 7919
"""Differs from the seeds of the folds, so that a mask is independent of them."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """A value's holders are the nodes that have it."""

    graph: AttributedGraph
    labels: TrainingLabels
    is_target: Mask
    """The mask of the unlabeled nodes to predict."""
    audit_nodes: NDArray[np.intp]
    """They are neither labeled nor targets here, and must stay like the targets."""

    @cached_property
    def target_count(self) -> int:
        return int(np.count_nonzero(self.is_target))

    @cached_property
    def is_labeled(self) -> Mask:
        return np.bincount(self.labels.nodes, minlength=self.graph.node_count) > 0

    @cached_property
    def class_counts(self) -> NDArray[np.float64]:
        return np.asarray(self.labels.label_matrix.sum(axis=0))

    @cached_property
    def nearby_labels(self) -> NDArray[np.float64]:
        """By node and class: the excess of the class within two steps, without the node's label."""
        nodes, transitions = self.labels.nodes, self.graph.transitions
        residuals = self.labels.label_matrix.toarray() - self.class_counts / len(nodes)
        folds = Folds(np.argsort(_shuffle_nodes(self.graph, nodes)) % _FOLD_COUNT)
        totals = np.zeros((self.graph.node_count, residuals.shape[1]))
        for is_source in folds:
            sources = np.zeros_like(totals)
            sources[nodes[is_source]] = residuals[is_source]
            one_step = transitions.average_neighbors(sources)
            two_steps = transitions.average_neighbors(one_step)
            two_steps[nodes[is_source]] = 0  # These walks could return to their own label.
            totals += one_step + two_steps
        return totals

    @property
    def label_fraction(self) -> float:
        return len(self.labels.nodes) / (len(self.labels.nodes) + self.target_count)

    @property
    def has_few_targets(self) -> bool:
        """Whether the targets are too few to compare, or may be the stubs of a labeled data set."""
        min_count = _MIN_TARGET_RATIO * len(self.labels.nodes) if self.graph.targets is None else 0
        return self.target_count < max(min_count, MIN_SAMPLE_COUNT)

    @property
    def min_significant_correlation(self) -> float:
        return float(_MIN_Z_SCORE / len(self.labels.nodes) ** 0.5)

    def restrict_targets(self, mask: Mask) -> Comparison:
        return replace(self, is_target=self.is_target & mask)

    def count_holders(self, holders: Mask) -> tuple[int, int]:
        """The numbers of labeled nodes and of targets in the mask `holders`."""
        labeled_count = np.count_nonzero(holders[self.labels.nodes])
        return int(labeled_count), int(np.count_nonzero(holders & self.is_target))

    def stack_holders(self, holders: Sequence[Mask]) -> Any:
        """A binary CSR matrix with a row per labeled node, and a column per mask in `holders`."""
        return sparse.csr_array(np.array([mask[self.labels.nodes] for mask in holders], float).T)

    def compute_p_values(self, labeled_counts: ArrayLike, target_counts: ArrayLike) -> Any:
        """The probability of at most `target_counts`, if the holders were labeled at random."""
        totals = np.add(labeled_counts, target_counts).astype(np.int64)
        return bdtr(target_counts, totals, 1 - self.label_fraction)

    def is_rare_on_targets(
        self, labeled_counts: Any, target_counts: Any, ratios: tuple[float, float] = _LACKING_RATIOS
    ) -> Any:
        """Whether `target_counts` are within `ratios`, whatever their significance."""
        ratio = min(ratios[0], ratios[1] * self.target_count / len(self.labels.nodes))
        return (labeled_counts >= MIN_HOLDER_COUNT) & (target_counts <= ratio * labeled_counts)

    def is_lacking(
        self, evidence: Evidence, holders: Mask, significance_level: float = SIGNIFICANCE_LEVEL
    ) -> bool:
        """Whether significantly few targets are `holders`: almost none, or too few for a class."""
        counts = self.count_holders(holders)
        if not self.compute_p_values(*counts) < significance_level:
            return False
        return bool(self.is_rare_on_targets(*counts)) or self._is_refuted_signal(evidence, holders)

    def find_leaking_values(
        self, evidence: Evidence, target_counts: NDArray[Any], is_eligible: Mask, min_recall: float
    ) -> Mask:
        """The mask of the values that the targets lack, and that predict the class.

        Labels on hubs or in one region also exhaust some values. So they count only if those that
        mark a class are on half of the labeled nodes or on `min_recall` of a class, or if together
        they are on nearly all of a class.
        """
        is_lacking = self._find_lacking_values(evidence, target_counts, is_eligible)
        if not is_lacking.any():
            return is_lacking
        rows = evidence.select_rows(self.labels.nodes)[:, np.flatnonzero(is_lacking)]
        has_marker = rows @ self.find_class_markers(rows) > 0
        is_widespread = (
            has_marker.mean() >= 0.5
            or self._covers_class(has_marker, min_recall)
            or self._covers_class(np.diff(rows.indptr) > 0, NEARLY_ALL)
        )
        return is_lacking & bool(is_widespread and self.predicts_class(rows))

    def _covers_class(self, is_holder: Mask, min_recall: float) -> bool:
        """`is_holder` has an entry per labeled node."""
        min_counts = np.maximum(min_recall * self.class_counts, _MIN_CLASS_SIZE)
        return bool((is_holder @ self.labels.label_matrix >= min_counts).any())

    def _find_lacking_values(
        self, evidence: Evidence, target_counts: NDArray[Any], is_eligible: Mask
    ) -> Mask:
        labeled_counts = evidence.count_values(self.labels.nodes)
        is_lacking = np.zeros(len(labeled_counts), bool)
        is_tested = (labeled_counts + target_counts >= MIN_HOLDER_COUNT) & is_eligible
        is_suspect = self.is_rare_on_targets(labeled_counts, target_counts, _DOUBTFUL_RATIOS)
        values = np.flatnonzero(is_suspect & is_eligible)
        counts = labeled_counts[values], target_counts[values]
        p_values, is_rare = self.compute_p_values(*counts), self.is_rare_on_targets(*counts)
        if not (p_values < SIGNIFICANCE_LEVEL).any():
            return is_lacking
        is_marker = self.find_class_markers(evidence.select_rows(self.labels.nodes))
        # The few values that mark a class form their own family of tests.
        for is_in_family, level in (
            (is_tested, STRICT_SIGNIFICANCE_LEVEL),
            (is_tested & is_marker, SIGNIFICANCE_LEVEL),
        ):
            rows = np.flatnonzero(is_rare & is_in_family[values])
            is_significant = _control_false_discoveries(p_values[rows], is_in_family.sum(), level)
            is_lacking[values[rows[is_significant]]] = True
        is_doubtful = ~is_rare & is_marker[values] & (p_values < STRICT_SIGNIFICANCE_LEVEL)
        rows = np.flatnonzero(is_doubtful)
        # Values with equal counts, such as a word and its n-grams, are decided together.
        levels = np.unique(p_values[rows])[:_MAX_DOUBTFUL_VALUE_COUNT]
        for level in levels:
            is_selected = np.zeros_like(is_lacking)
            is_selected[values[rows[p_values[rows] == level]]] = True
            if self._is_refuted_signal(evidence, evidence.find_holders(is_selected)):
                is_lacking |= is_selected
        return is_lacking

    def find_class_markers(self, rows: Any, min_recall: float = _MIN_CLASS_RECALL) -> Mask:
        """The mask of the columns of `rows` that much of one class has, and few other nodes.

        `rows` is a binary CSR matrix with a row per labeled node.
        """
        counts = sparse.coo_array(rows.T @ self.labels.label_matrix)
        is_marker = counts.data >= min_recall * self.class_counts[counts.col]
        priors = self.class_counts[counts.col] / len(self.labels.nodes)
        is_marker &= counts.data >= (1 + priors) / 2 * rows.sum(axis=0)[counts.row]
        return np.bincount(counts.row[is_marker], minlength=rows.shape[1]) > 0

    def marks_class(self, holders: Mask, min_recall: float = _MIN_CLASS_RECALL) -> bool:
        """`find_class_markers` for one value."""
        return bool(self.find_class_markers(self.stack_holders([holders]), min_recall)[0])

    def _is_refuted_signal(self, evidence: Evidence, holders: Mask) -> bool:
        """Whether few targets are among `holders`, which mark a class, and not for its rarity."""
        counts = self.count_holders(holders)
        return bool(
            self.is_rare_on_targets(*counts, _DOUBTFUL_RATIOS)
            and self.compute_p_values(*counts) < STRICT_SIGNIFICANCE_LEVEL
            and self.marks_class(holders)
            and refutes_label_shift(
                [other for other in list_evidence(self.graph) if other is not evidence],
                holders,
                self.is_labeled,
                self.is_target,
            )
        )

    def predicts_class(self, rows: Any, min_correlation: float = 0.0, groups: Any = None) -> bool:
        """Whether the values in `rows` predict some class. See `compute_correlations`."""
        if len(self.labels.classes) == 1:  # To be labeled is then to have the class.
            return True
        threshold = max(min_correlation, _MIN_CORRELATION, self.min_significant_correlation)
        return bool((self.compute_correlations(rows, groups) > threshold).any())

    def predicts_by_input(self, rows: Any, has_value: Mask, min_correlation: float = 0.0) -> bool:
        """Whether an input's values or presence predict a class; with few targets, decisively."""
        threshold = DECISIVE_CORRELATION if self.has_few_targets else min_correlation
        presence = self.stack_holders([has_value])
        return any(self.predicts_class(matrix, threshold) for matrix in (rows, presence))

    def compute_correlations(self, rows: Any, groups: Any = None) -> NDArray[np.float64]:
        """For each class, its correlation with a leave-one-out vote of the nodes sharing a value.

        `rows` is a binary CSR matrix with a row per labeled node. If the CSR matrix `groups` maps
        each labeled node to its groups, `rows` has a row per group, and a group is left out.
        """
        label_matrix = self.labels.label_matrix
        priors = self.class_counts / len(self.labels.nodes)
        class_counts = label_matrix if groups is None else groups.T @ label_matrix
        sizes = np.ones(rows.shape[0]) if groups is None else groups.sum(axis=0)
        value_sizes = rows.T @ sizes
        weights = sparse.csr_array(rows.multiply(1 / (1 + value_sizes)))
        votes = (weights @ (rows.T @ class_counts)).toarray()
        votes -= np.outer(weights @ value_sizes, priors)
        votes -= weights.sum(axis=1)[:, None] * (class_counts.toarray() - np.outer(sizes, priors))
        votes = votes if groups is None else groups @ votes
        # Rounding removes the error that subtracting a node's own vote leaves.
        votes, residuals = (votes - votes.mean(axis=0)).round(9), label_matrix.toarray() - priors
        norms = np.linalg.norm(votes, axis=0) * np.linalg.norm(residuals, axis=0)
        correlations = (votes * residuals).sum(axis=0) / np.where(norms > 0, norms, np.inf)
        return np.asarray(correlations[self.class_counts >= MIN_HOLDER_COUNT])

    def select_excess_holders(self, holders: Mask) -> Mask | None:
        """The labeled `holders` to mask, so that the rest are as common as on the targets.

        It is None if a mixture of the classes explains the difference, or if enough labeled nodes
        are outside `holders` for importance weights to correct it.
        """
        nodes, label_matrix = self.labels.nodes, self.labels.label_matrix
        if min(len(nodes), self.target_count) < MIN_SAMPLE_COUNT or len(self.labels.classes) == 1:
            return None
        labeled_count, target_count = self.count_holders(holders)
        target_rate = target_count / self.target_count
        missing_counts = ~holders[nodes] @ label_matrix
        # Subtracting a standard deviation keeps a small class from deciding by chance.
        missing_rates = (missing_counts - missing_counts**0.5) / np.maximum(self.class_counts, 1)
        missing_rate = max(missing_rates.max(), 1 - labeled_count / len(nodes))
        missing_count = len(nodes) - labeled_count
        total = missing_count + self.target_count - target_count
        p_value = bdtr(missing_count, total, self.label_fraction)
        if (
            max(_MIN_MISSING_RATIO * missing_rate, _MIN_MISSING_DIFFERENCE) > 1 - target_rate
            or p_value > STRICT_SIGNIFICANCE_LEVEL
        ):
            return None
        retained_fraction = target_rate * len(nodes) / labeled_count
        is_excess = np.zeros(len(holders), bool)
        classes, ranks = (
            self.labels.find_rarest_classes(),
            np.argsort(_shuffle_nodes(self.graph, nodes)),
        )
        for index in np.unique(classes):
            rows = np.flatnonzero((classes == index) & holders[nodes])
            retained_count = round(retained_fraction * len(rows))
            is_excess[nodes[rows[np.argsort(ranks[rows])[retained_count:]]]] = True
        is_excess[self._select_excess_audit_nodes(holders, target_rate)] = True
        return is_excess

    def _select_excess_audit_nodes(self, holders: Mask, target_rate: float) -> NDArray[np.intp]:
        """Audit nodes can gain an input when they are labeled, as the other labeled nodes did."""
        nodes, audit_count = self.audit_nodes[holders[self.audit_nodes]], len(self.audit_nodes)
        p_value = bdtr(audit_count - len(nodes), audit_count, 1 - target_rate)
        if not len(nodes) or p_value > SIGNIFICANCE_LEVEL:
            return nodes[:0]
        return nodes[_shuffle_nodes(self.graph, nodes)[round(target_rate * audit_count) :]]

    def sample_donors(self, recipients: NDArray[np.intp], is_donor: Mask) -> NDArray[np.intp]:
        """For each of `recipients`, the next donor in a fixed pseudo-random cycle of all nodes."""
        ranks, donors = _compute_random_ranks(self.graph), np.flatnonzero(is_donor)
        donors = donors[np.argsort(ranks[donors])]
        return donors[np.searchsorted(ranks[donors], ranks[recipients]) % len(donors)]


def _control_false_discoveries(
    p_values: NDArray[np.float64], test_count: int, rate: float
) -> NDArray[np.bool_]:
    """The Benjamini-Hochberg procedure, for the smallest `p_values` of `test_count` tests."""
    ascending = np.sort(p_values)
    is_below = ascending * test_count <= rate * np.arange(1, len(ascending) + 1)
    return p_values <= ascending[is_below].max(initial=-1)


@cached
def _compute_random_ranks(graph: AttributedGraph) -> NDArray[np.intp]:
    return np.argsort(_shuffle_nodes(graph, np.arange(graph.node_count)))


def _shuffle_nodes(graph: AttributedGraph, nodes: NDArray[np.intp]) -> NDArray[np.intp]:
    """`NodeOrder.shuffle_nodes` in an order that no label affects, so that `update` agrees."""
    no_labels = TrainingLabels(np.empty(0, np.intp), (True,), sparse.csr_array((0, 1)))
    return NodeOrder(graph, no_labels).shuffle_nodes(nodes, _SHUFFLE_SEED)
