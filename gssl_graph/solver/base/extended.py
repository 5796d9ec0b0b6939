"""Arrays of non-negative numbers that neither underflow nor overflow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

ZERO_EXPONENT = -(2**60)
"""The exponent of zero: below every other, and twice it does not overflow int64."""

SUM_ROUNDINGS = 40
"""The roundings in `sum_rows`.

NumPy's pairwise sum has 24 roundings for up to 128 terms, and one more each time it halves a longer
row: 39 for four million terms. The last one covers the terms that underflow.
"""

# The product of two factors within this many bits of 1 does not underflow in float64.
BAND_BITS = 500
_PRODUCT_ROWS = 2048


@dataclass(frozen=True)
class ExtendedFloat:
    """`mantissa * 2**exponent`, with the mantissa in [0.5, 1) or zero."""

    mantissa: NDArray[np.float64]
    exponent: NDArray[np.int64]

    @staticmethod
    def from_floats(values: ArrayLike, exponent: Any = 0) -> ExtendedFloat:
        """`values * 2**exponent`."""
        mantissa, shift = np.frexp(np.asarray(values, dtype=float))
        exponents = np.where(mantissa, shift.astype(np.int64) + exponent, ZERO_EXPONENT)
        return ExtendedFloat(mantissa, exponents)

    @staticmethod
    def zeros(*shape: int) -> ExtendedFloat:
        return ExtendedFloat(np.zeros(shape), np.full(shape, ZERO_EXPONENT))

    @staticmethod
    def concatenate(arrays: Sequence[ExtendedFloat], axis: int = 0) -> ExtendedFloat:
        return ExtendedFloat(
            np.concatenate([array.mantissa for array in arrays], axis),
            np.concatenate([array.exponent for array in arrays], axis),
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mantissa.shape

    def to_floats(self, unit_exponent: Any = 0) -> NDArray[np.float64]:
        """The values divided by `2**unit_exponent`. Those that underflow become zero."""
        shift = np.maximum(self.exponent - unit_exponent, -1100).astype(np.int32)
        values: NDArray[np.float64] = np.ldexp(self.mantissa, shift)
        return values

    def __getitem__(self, index: Any) -> ExtendedFloat:
        return ExtendedFloat(self.mantissa[index], self.exponent[index])

    def __setitem__(self, index: Any, values: ExtendedFloat) -> None:
        self.mantissa[index], self.exponent[index] = values.mantissa, values.exponent

    def __add__(self, other: ExtendedFloat) -> ExtendedFloat:
        unit_exponent = np.maximum(self.exponent, other.exponent)
        return ExtendedFloat.from_floats(
            self.to_floats(unit_exponent) + other.to_floats(unit_exponent), unit_exponent
        )

    def __mul__(self, other: ExtendedFloat) -> ExtendedFloat:
        return ExtendedFloat.from_floats(
            self.mantissa * other.mantissa, self.exponent + other.exponent
        )

    def __truediv__(self, other: ExtendedFloat) -> ExtendedFloat:
        """`other` may be zero only where `self` is zero, and the quotient is then zero."""
        divisor = np.maximum(other.mantissa, 0.5)
        return ExtendedFloat.from_floats(self.mantissa / divisor, self.exponent - other.exponent)

    def sum_rows(self) -> ExtendedFloat:
        """The row sums as a column, each with at most `SUM_ROUNDINGS` roundings."""
        unit_exponent = self.exponent.max(axis=1, keepdims=True)
        sums = np.ascontiguousarray(self.to_floats(unit_exponent)).sum(axis=1, keepdims=True)
        return ExtendedFloat.from_floats(sums, unit_exponent)

    def sum_sorted_groups(
        self, keys: NDArray[np.integer]
    ) -> tuple[NDArray[np.integer], ExtendedFloat]:
        """The distinct `keys`, which must be sorted, and the sum of the rows with each key."""
        group_starts = np.flatnonzero(np.diff(keys, prepend=-1))
        if len(group_starts) == len(keys):
            return keys, self
        unit_exponent = np.maximum.reduceat(self.exponent, group_starts)
        aligned = self.to_floats(
            np.repeat(unit_exponent, np.diff(group_starts, append=len(keys)), axis=0)
        )
        return keys[group_starts], ExtendedFloat.from_floats(
            np.add.reduceat(aligned, group_starts), unit_exponent
        )

    def sum_by_key(self, keys: NDArray[np.integer], key_count: int) -> ExtendedFloat:
        """`sum_sorted_groups` for every key below `key_count`, with zero for absent keys."""
        present_keys, sums = self.sum_sorted_groups(keys)
        totals = ExtendedFloat.zeros(key_count)
        totals[present_keys] = sums
        return totals

    def __matmul__(self, other: ExtendedFloat) -> ExtendedFloat:
        """The matrix product, as one BLAS product per pair of exponent bands.

        A sum of k terms has at most k roundings: a term is in one pair only, and adding 0 is exact.
        """
        row_count, inner_count = self.shape
        if row_count > _PRODUCT_ROWS:  # Keeps the temporaries small.
            row_starts = range(0, row_count, _PRODUCT_ROWS)
            return ExtendedFloat.concatenate(
                [self[row_start : row_start + _PRODUCT_ROWS] @ other for row_start in row_starts]
            )
        if inner_count == 1:
            return self * other
        left = _ExponentBands(self, axis=1)
        right = _ExponentBands(other, axis=0)
        if len(left.bands) * len(right.bands) > inner_count:
            terms = (self[:, k : k + 1] * other[k : k + 1] for k in range(inner_count))
        else:
            right_bands = list(right)
            terms = (
                ExtendedFloat.from_floats(a @ b, a_exponent + b_exponent)
                for a, a_exponent in left
                for b, b_exponent in right_bands
            )
        total = next(terms, None) or ExtendedFloat.zeros(row_count, other.shape[1])
        return sum(terms, total)


class _ExponentBands:
    """Splits a matrix into float64 matrices, each with one exponent per row or per column."""

    def __init__(self, matrix: ExtendedFloat, axis: int) -> None:
        self._matrix = matrix
        self._max_exponent = matrix.exponent.max(axis=axis, keepdims=True)
        self._band_indices = np.where(
            matrix.mantissa, (self._max_exponent - matrix.exponent) // BAND_BITS, -1
        )
        last_band = int(self._band_indices.max())
        has_few_bands = last_band < 3
        self.bands = (
            range(last_band + 1)
            if has_few_bands
            else np.unique(self._band_indices[self._band_indices >= 0])
        )

    def __iter__(self) -> Iterator[tuple[NDArray[np.float64], NDArray[np.int64]]]:
        for band_index in self.bands:
            band = np.where(self._band_indices == band_index, self._matrix.mantissa, 0.0)
            unit_exponent = self._max_exponent - band_index * BAND_BITS
            yield ExtendedFloat(band, self._matrix.exponent).to_floats(unit_exponent), unit_exponent
