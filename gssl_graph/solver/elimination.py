"""The fallback solver: Gaussian elimination that is accurate for any weights, but has fill-in.

A node is eliminated by substituting its row into the rows that have an entry in its column. A pivot
is always the sum of the entries that remain in its row, so nothing is subtracted (Grassmann, Taksar
and Heyman), and extended floats prevent underflow. Every step is then an exact transformation of
the chain followed by a few roundings of some rows, from which `bound_relative_error` gives a bound
without a residual.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gssl_graph.solver.base.chain import Chain, bound_relative_error
from gssl_graph.solver.base.csr import get_entry_rows
from gssl_graph.solver.base.extended import BAND_BITS, SUM_ROUNDINGS, ExtendedFloat
from gssl_graph.utils.progress import poll_progress

_MAX_DENSE_NODES = 20_000
_MAX_CHEAP_DENSE_NODES = 1000
_MAX_ENTRIES = 60_000_000
_BLOCK_ENTRIES = 4_000_000
_LONG_ROW_LENGTH = 100
_MIN_MERGED_EXITS = 64
_SPARSE_ENTRY_NANOSECONDS = 200
_DENSE_ROW_NANOSECONDS = 500_000


class FillInLimitError(Exception):
    """Elimination would exceed its limit on fill-in or on rounding error."""


@dataclass(frozen=True)
class _CooMatrix:
    """A sparse matrix in coordinate format, sorted by row."""

    rows: NDArray[np.int64]
    columns: NDArray[np.int64]
    values: ExtendedFloat

    def __getitem__(self, mask: NDArray[np.bool_]) -> _CooMatrix:
        return _CooMatrix(self.rows[mask], self.columns[mask], self.values[mask])

    def add_product(self, block: ExtendedFloat, out: ExtendedFloat) -> None:
        """`out += self @ block`."""
        width = max(1, _BLOCK_ENTRIES // max(len(self.rows), 1))
        for column_start in range(0, block.shape[1], width):
            column_slice = slice(column_start, column_start + width)
            rows, sums = (
                self.values[:, None] * block[self.columns, column_slice]
            ).sum_sorted_groups(self.rows)
            out[rows, column_slice] = out[rows, column_slice] + sums


def solve_by_elimination(
    chain: Chain, free: NDArray[np.bool_], boundary: ExtendedFloat, tol: float
) -> tuple[ExtendedFloat, float]:
    """Return the solution of `chain` at every node, and the relative error of each entry.

    `boundary` has a row per absorbing node, and `free` is the mask of the other nodes that reach
    one. Raises `FillInLimitError` instead of starting a large dense stage whose rounding error must
    exceed `tol`.
    """
    return _Elimination(chain, free, boundary).eliminate_all(tol)


def _exceeds_fill_limit(node_count: int, entry_count: int) -> bool:
    """Whether the matrix is too dense to continue. Eliminating a long row only adds entries."""
    return entry_count > _MAX_ENTRIES or (
        entry_count > _LONG_ROW_LENGTH * node_count and node_count > 1.5 * _MAX_DENSE_NODES
    )


class _Elimination:
    def __init__(self, chain: Chain, free: NDArray[np.bool_], boundary: ExtendedFloat) -> None:
        self.node_count = chain.node_count
        self.is_remaining = free.copy()
        # In a row of k entries, the killing weight has k + 2 roundings (a sum, times the odds of
        # termination), and merging entries below adds k + 1. The solution is divided by one final
        # sum.
        self.rounding_count = 2.0 * chain.matrix.nnz + 3 * chain.node_count + SUM_ROUNDINGS
        self.values = ExtendedFloat.zeros(chain.node_count, boundary.shape[1])
        self.values[chain.absorbing] = boundary
        self.exit_weights = ExtendedFloat.from_floats(chain.killing_weights[:, None])

        rows = get_entry_rows(chain.matrix).astype(np.int64)
        columns = chain.matrix.indices.astype(np.int64)
        weights = chain.matrix.data
        entries = _CooMatrix(rows, columns, ExtendedFloat.from_floats(weights))[free[rows]]
        boundary_entries = entries[~free[entries.columns]]
        boundary_entries.add_product(self.values, self.values)
        boundary_entries.add_product(
            ExtendedFloat.from_floats(np.ones((chain.node_count, 1))), self.exit_weights
        )
        self.entries = self._merge_entries([entries[free[entries.columns]]])

    def eliminate_all(self, tol: float) -> tuple[ExtendedFloat, float]:
        rng = np.random.default_rng(0)
        eliminated_rows = []
        while remaining_count := int(self.is_remaining.sum()):
            poll_progress()
            pivots = self._select_pivots(rng)
            pivot_count = int(pivots.sum())
            entry_count = len(self.entries.rows)
            # A dense product is repeated for each pair of exponent bands.
            band_count = 1 + np.ptp(self.entries.values.exponent) // BAND_BITS if entry_count else 1
            dense_nanoseconds = pivot_count * (
                remaining_count**2 / 8 * min(band_count, 20) ** 2 + _DENSE_ROW_NANOSECONDS
            )
            if (
                remaining_count <= _MAX_DENSE_NODES
                and entry_count * _SPARSE_ENTRY_NANOSECONDS > dense_nanoseconds
            ):
                if (
                    remaining_count > _MAX_CHEAP_DENSE_NODES
                    and bound_relative_error(self.rounding_count + remaining_count**2) > tol
                ):
                    raise FillInLimitError
                self._solve_remaining_densely()
            elif remaining_count > _MAX_DENSE_NODES and _exceeds_fill_limit(
                remaining_count, entry_count
            ):
                raise FillInLimitError
            else:
                eliminated_rows.append(self._eliminate_pivots(pivots))
        for pivot_rows in reversed(eliminated_rows):
            pivot_rows.add_product(self.values, self.values)
        return self.values, bound_relative_error(self.rounding_count)

    def _select_pivots(self, rng: np.random.Generator) -> NDArray[np.bool_]:
        """The mask of an independent set of pivots with low Markowitz cost (Luby's algorithm)."""
        rows = self.entries.rows
        columns = self.entries.columns
        markowitz_costs = np.bincount(rows, minlength=self.node_count) * np.bincount(
            columns, minlength=self.node_count
        )
        candidates = self.is_remaining & (
            markowitz_costs <= 2 * np.quantile(markowitz_costs[self.is_remaining], 0.25)
        )
        rank = markowitz_costs * (1 + rng.random(self.node_count) / 2)
        pivots = np.zeros(self.node_count, dtype=bool)
        for _ in range(3):
            is_conflict = candidates[rows] & candidates[columns]
            rows = rows[is_conflict]
            columns = columns[is_conflict]
            is_selected = candidates.copy()
            is_selected[np.where(rank[rows] < rank[columns], columns, rows)] = False
            pivots |= is_selected
            candidates &= ~is_selected
            candidates[rows[is_selected[columns]]] = candidates[columns[is_selected[rows]]] = False
        return pivots

    def _eliminate_pivots(self, pivots: NDArray[np.bool_]) -> _CooMatrix:
        """Substitute the rows of `pivots` into the other rows, and return them as probabilities."""
        entries = self.entries
        in_pivot_row = pivots[entries.rows]
        in_pivot_column = pivots[entries.columns]
        outgoing = entries[in_pivot_row]
        incoming = entries[in_pivot_column]
        totals = ExtendedFloat.zeros(self.node_count, 1)
        totals[pivots] = self.exit_weights[pivots]
        nodes, sums = outgoing.values[:, None].sum_sorted_groups(outgoing.rows)
        totals[nodes] = totals[nodes] + sums
        outgoing = _CooMatrix(
            outgoing.rows, outgoing.columns, outgoing.values / totals[outgoing.rows, 0]
        )
        for block in (self.values, self.exit_weights):
            block[pivots] = block[pivots] / totals[pivots]
            incoming.add_product(block, block)

        lengths = np.bincount(outgoing.rows, minlength=self.node_count)
        repeats = lengths[incoming.columns]
        if repeats.sum() > 4 * _MAX_ENTRIES:
            raise FillInLimitError
        incoming_index = np.repeat(np.arange(len(repeats)), repeats)
        offsets = (lengths.cumsum() - lengths)[incoming.columns] - (repeats.cumsum() - repeats)
        outgoing_index = np.arange(len(incoming_index)) + offsets[incoming_index]
        fill = _CooMatrix(
            incoming.rows[incoming_index],
            outgoing.columns[outgoing_index],
            incoming.values[incoming_index] * outgoing.values[outgoing_index],
        )
        self.entries = self._merge_entries(
            [entries[~in_pivot_row & ~in_pivot_column], fill[fill.rows != fill.columns]]
        )
        self.is_remaining &= ~pivots

        # A pivot's k probabilities have k + 1 roundings: their sum, and a division. A row into
        # which pivots are substituted has those of its longest pivot, a product, and an addition
        # per pivot. Back substitution of a pivot has its own k + 1, and as many to average its
        # neighbors.
        max_pivot_roundings = np.zeros(self.node_count, dtype=np.int64)
        np.maximum.at(max_pivot_roundings, incoming.rows, repeats + 2)
        self.rounding_count += (
            len(repeats) + max_pivot_roundings.sum() + 2 * (len(outgoing.rows) + pivots.sum())
        )
        return outgoing

    def _merge_entries(self, matrices: list[_CooMatrix]) -> _CooMatrix:
        keys = np.concatenate(
            [matrix.rows * self.node_count + matrix.columns for matrix in matrices]
        )
        order = np.argsort(keys, kind="stable")
        joined = ExtendedFloat.concatenate([matrix.values for matrix in matrices])
        distinct, values = joined[order].sum_sorted_groups(keys[order])
        return _CooMatrix(distinct // self.node_count, distinct % self.node_count, values)

    def _solve_remaining_densely(self) -> None:
        nodes = np.flatnonzero(self.is_remaining)
        local_index = self.is_remaining.cumsum() - 1
        inner = ExtendedFloat.zeros(len(nodes), len(nodes))
        inner[local_index[self.entries.rows], local_index[self.entries.columns]] = (
            self.entries.values
        )
        outer = ExtendedFloat.concatenate([self.exit_weights[nodes], self.values[nodes]], axis=1)
        self.values[nodes] = self._compute_exit_probabilities(inner, outer, self.values.shape[1])[
            :, 1:
        ]
        self.is_remaining[:] = False

    def _compute_exit_probabilities(
        self, inner: ExtendedFloat, outer: ExtendedFloat, rhs_count: int
    ) -> ExtendedFloat:
        """The probability that a walk from each node of a set leaves the set by each exit.

        `inner` has the weights within the set, and `outer` those of the exits. The last `rhs_count`
        columns of `outer` are right-hand sides, which are substituted too but excluded from the row
        totals.
        """
        node_count, width = outer.shape
        if node_count == 1:
            return self._normalize_rows(outer, rhs_count)
        if width > max(2 * node_count, _MIN_MERGED_EXITS):
            # Merge each node's exits into one, so that the recursion works on fewer columns.
            merged = ExtendedFloat.zeros(node_count, node_count)
            totals = outer[:, : width - rhs_count].sum_rows()
            merged[np.diag_indices(node_count)] = totals[:, 0]
            # Roundings per row: its own total, the other totals, a division, and the product.
            self.rounding_count += node_count * (2 * SUM_ROUNDINGS + 1 + node_count)
            return self._normalize_rows(
                self._compute_exit_probabilities(inner, merged, 0) @ (outer / totals), rhs_count
            )
        poll_progress()
        first_count = node_count // 2
        second_count = node_count - first_count
        first = self._compute_exit_probabilities(
            inner[:first_count, :first_count],
            ExtendedFloat.concatenate([inner[:first_count, first_count:], outer[:first_count]], 1),
            rhs_count,
        )
        via_first = inner[first_count:, :first_count] @ first
        second = self._compute_exit_probabilities(
            inner[first_count:, first_count:] + via_first[:, :second_count],
            outer[first_count:] + via_first[:, second_count:],
            rhs_count,
        )
        # Roundings per row: a product with the rows of the other half, the sums by which those were
        # divided, and an addition.
        self.rounding_count += 2 * first_count * second_count + (SUM_ROUNDINGS + 1) * node_count
        first = self._normalize_rows(
            first[:, second_count:] + first[:, :second_count] @ second, rhs_count
        )
        return ExtendedFloat.concatenate([first, second])

    def _normalize_rows(self, rows: ExtendedFloat, rhs_count: int) -> ExtendedFloat:
        # One division per row. The error of the sum scales a whole row, so it is counted where that
        # row is used.
        self.rounding_count += rows.shape[0]
        return rows / rows[:, : rows.shape[1] - rhs_count].sum_rows()
