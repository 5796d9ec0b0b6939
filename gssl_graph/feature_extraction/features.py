"""Encoded node properties, as the estimators consume them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

ABSENCE_TERM = "(no value)"
"""The term of the block that indicates the nodes without a value."""


@dataclass(frozen=True)
class FeatureBlock:
    """One block of columns that encodes a property, or one part of it."""

    name: str
    feature_type: str
    """The inferred type of the property, such as "number" or "text"."""
    numeric_values: NDArray[np.float64] | None = None
    """A dense matrix with a row per node, and NaN for a missing value."""
    counts: Any = None
    """A CSR matrix with a row per node and a column per term."""
    terms: Any = ()
    """The term of each column of `counts`."""
    is_ngram: bool = False
    """Whether the terms are character n-grams."""
    is_binned: bool = False
    """Whether the terms are bins of a number."""

    @property
    def column_count(self) -> int:
        return int((self.counts if self.numeric_values is None else self.numeric_values).shape[1])

    @property
    def is_scalar(self) -> bool:
        """Whether the block is a single numeric column."""
        return self.numeric_values is not None and self.column_count == 1

    @property
    def is_absence_indicator(self) -> bool:
        """Whether the block's only term is `ABSENCE_TERM`."""
        return len(self.terms) == 1 and str(self.terms[0]) == ABSENCE_TERM

    @property
    def has_value(self) -> NDArray[np.bool_]:
        """The mask of the nodes that have a value."""
        if self.numeric_values is None:
            return np.asarray(np.diff(self.counts.indptr) > 0)
        return np.asarray(~np.isnan(self.numeric_values).all(axis=1))


@dataclass(frozen=True)
class Features:
    blocks: tuple[FeatureBlock, ...]
    descriptions: Mapping[str, str]
    """For each property, its inferred type, or the reason for its exclusion."""
