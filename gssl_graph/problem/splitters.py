"""Splitters assign the labeled nodes to cross-validation folds, whatever the order of the input."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from gssl_graph.problem.attributed_graph import AttributedGraph
from gssl_graph.problem.labels import TrainingLabels
from gssl_graph.problem.node_order import NodeOrder

NO_FOLD = -1


@dataclass(frozen=True)
class Folds:
    """Iterates over the mask of the held-out rows of each non-empty fold."""

    indices: NDArray[np.intp]
    """The fold of each row; `NO_FOLD` for a row that is always in the training set."""

    @classmethod
    def from_shuffled_rows(cls, row_count: int, fold_count: int) -> Self:
        """Equal folds of rows that are already in a random order."""
        return cls(np.arange(row_count) % fold_count)

    @property
    def is_held_out(self) -> NDArray[np.bool_]:
        """The mask of the rows that are in a fold."""
        return np.asarray(self.indices != NO_FOLD)

    def restrict_to_rows(self, mask: NDArray[np.bool_]) -> Self:
        """Hold out only the rows in `mask`."""
        return type(self)(np.where(mask, self.indices, NO_FOLD))

    def restrict_to_targets(
        self, labels: TrainingLabels, targets: NDArray[np.bool_] | None, min_count: int = 1
    ) -> Self:
        """Hold out only labeled `targets`, if there are at least `min_count` of them."""
        if targets is None or np.count_nonzero(targets[labels.nodes]) < min_count:
            return self
        return self.restrict_to_rows(targets[labels.nodes])

    def iterate_nodes(
        self, labels: TrainingLabels, target_sample: NDArray[np.intp]
    ) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.intp]]]:
        """Each fold's mask, and its held-out nodes followed by its part of `target_sample`.

        Held-out labels and targets are comparable if they get the same training labels.
        """
        for is_held_out, targets in zip(
            self, np.array_split(target_sample, len(self)), strict=True
        ):
            yield is_held_out, np.append(labels.nodes[is_held_out], targets)

    def merge_rows(
        self, fold_values: Iterable[NDArray[np.float64]]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """From rows as in `iterate_nodes`: a row per label, NaN in no fold, and one per target."""
        parts = [
            np.split(values, [np.count_nonzero(is_held_out)])
            for is_held_out, values in zip(self, fold_values, strict=True)
        ]
        held_out_parts, target_parts = zip(*parts, strict=True)
        held_out = np.full((len(self.indices), held_out_parts[0].shape[1]), np.nan)
        for is_held_out, values in zip(self, held_out_parts, strict=True):
            held_out[is_held_out] = values
        return held_out, np.vstack(target_parts)

    def __iter__(self) -> Iterator[NDArray[np.bool_]]:
        return (self.indices == fold for fold in np.unique(self.indices[self.is_held_out]))

    def __len__(self) -> int:
        return len(np.unique(self.indices[self.is_held_out]))


class Splitter(Protocol):
    def split(self, labels: TrainingLabels, node_order: NodeOrder) -> Folds:
        """The folds of the rows of `labels`."""


@dataclass(frozen=True)
class StratifiedSplitter:
    """Random folds that have the same class proportions."""

    fold_count: int
    seed: int = 0
    skip_singletons: bool = False
    """Whether the only label of a class stays in the training set."""

    def split(self, labels: TrainingLabels, node_order: NodeOrder) -> Folds:
        classes = labels.find_rarest_classes()
        # Seed 0 gives the order of training rows, of which the folds must be independent.
        rows = node_order.shuffle_nodes(labels.nodes, self.seed + 1)
        rows = rows[np.argsort(classes[rows], kind="stable")]
        if self.skip_singletons:
            rows = rows[np.bincount(classes)[classes[rows]] > 1]
        folds = np.arange(len(rows)) % self.fold_count
        indices = np.full(len(classes), NO_FOLD)
        # A fold takes consecutive rows of each class, so a new label moves few of the others.
        indices[rows] = folds[np.lexsort((folds, classes[rows]))]
        return Folds(indices)


@dataclass(frozen=True)
class GroupSplitter:
    """Folds of about equal size that keep each group together."""

    groups: NDArray[np.intp]
    """The group of each label, numbered from 0."""
    fold_count: int
    seed: int = 0

    def split(self, labels: TrainingLabels, node_order: NodeOrder) -> Folds:
        group_sizes, fold_sizes = np.bincount(self.groups), np.zeros(self.fold_count, int)
        tie_breakers = np.random.default_rng(self.seed).random(len(group_sizes))
        group_folds = np.empty(len(group_sizes), np.intp)
        for group in np.lexsort((tie_breakers, -group_sizes)).tolist():
            group_folds[group] = fold_sizes.argmin()
            fold_sizes[group_folds[group]] += group_sizes[group]
        return Folds(group_folds[self.groups])


@dataclass(frozen=True)
class TimeSplitter:
    """One fold, with the latest 1 / `fold_count` of the labels. Equal times stay together."""

    time_ranks: NDArray[np.intp]
    """The index of each label's time among the sorted, distinct times."""
    fold_count: int

    @property
    def is_latest(self) -> NDArray[np.bool_]:
        cutoff = np.quantile(self.time_ranks, 1 - 1 / self.fold_count, method="higher")
        return np.asarray(self.time_ranks >= max(cutoff, 1))

    def split(self, labels: TrainingLabels, node_order: NodeOrder) -> Folds:
        return Folds(np.where(self.is_latest, 0, NO_FOLD))


@dataclass(frozen=True)
class PeriodSplitter:
    """Folds of consecutive times, the latest first. Equal times stay together."""

    time_ranks: NDArray[np.intp]
    fold_count: int

    def split(self, labels: TrainingLabels, node_order: NodeOrder) -> Folds:
        later_counts = np.searchsorted(np.sort(-self.time_ranks), -self.time_ranks)
        indices = later_counts * self.fold_count // len(later_counts)
        # If nearly all labels are in the first fold, the earliest time forms a second one.
        return Folds(indices if indices.any() else (self.time_ranks == 0).astype(np.intp))


def select_splitter(
    graph: AttributedGraph,
    labels: TrainingLabels,
    fold_count: int,
    seed: int = 0,
    *,
    is_fitting: bool = False,
) -> Splitter:
    """The splitter for the run's `time` or `group`.

    An evaluation holds out only the latest period. A fit holds out the earlier ones too, since one
    period has too few labels, and keeps the only label of a class in the training set.
    """
    keys = graph.split_keys
    # The training labels of a fold can have a single time or group, although the run has more.
    if keys is None or not (ranks := keys.compute_ranks(labels.nodes)).any():
        return StratifiedSplitter(fold_count, seed, skip_singletons=is_fitting)
    if keys.parameter == "group":
        return GroupSplitter(ranks, fold_count, seed)
    return (PeriodSplitter if is_fitting else TimeSplitter)(ranks, fold_count)
