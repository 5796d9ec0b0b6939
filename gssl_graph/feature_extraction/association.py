"""Tests of whether a property is associated with the classes of the labeled nodes."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
lazy from scipy.special import chdtrc

_SIGNIFICANCE_LEVEL = 0.005


class LabelSet(NamedTuple):
    nodes: NDArray[np.intp]
    matrix: Any
    """CSR, with a row per labeled node and a column per class."""
    classes: Sequence[Hashable]

    def iterate_classes(self) -> Iterator[list[Hashable]]:
        """Yield the classes of each labeled node."""
        for start, stop in pairwise(self.matrix.indptr):
            yield [self.classes[column] for column in self.matrix.indices[start:stop]]


def is_associated(groups: NDArray[np.integer], label_matrix: Any) -> bool:
    """Pearson's chi-squared test of independence between `groups` and the classes."""
    rows = np.arange(len(groups))
    membership = sparse.csr_array((np.ones(len(groups)), (groups, rows)))
    observed = (membership @ label_matrix).toarray()
    observed = observed[observed.any(axis=1)][:, observed.any(axis=0)]
    if min(observed.shape) < 2:
        return False
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    degrees_of_freedom = (observed.shape[0] - 1) * (observed.shape[1] - 1)
    statistic = ((observed - expected) ** 2 / expected).sum()
    return bool(chdtrc(degrees_of_freedom, statistic) < _SIGNIFICANCE_LEVEL)


def is_order_associated(sort_keys: NDArray[Any], label_matrix: Any) -> bool:
    """Whether ranges of `sort_keys` differ in their classes, at a coarse or a fine resolution."""
    ranks = np.searchsorted(np.sort(sort_keys), sort_keys)
    bin_counts = {2, int(np.sqrt(len(ranks)))}
    return len(ranks) > 0 and any(
        is_associated(ranks * bin_count // len(ranks), label_matrix) for bin_count in bin_counts
    )
