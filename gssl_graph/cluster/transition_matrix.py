"""A `TransitionMatrix` whose entries stay on the workers."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gssl_graph.cluster import rows
from gssl_graph.cluster.operator import ClusterOperator, ShardedMatrix, run_on_shards
from gssl_graph.cluster.partitions import Pieces
from gssl_graph.solver.base.chain import Chain
from gssl_graph.solver.transition_matrix import TransitionMatrix

# Each shard adds a task to every round trip, but a worker needs the memory to build one while it
# stores others.
_MEMORY_PER_ENTRY = 400
_MAX_SHARD_ENTRIES = 25_000_000


def compute_shard_bounds(
    row_lengths: NDArray[np.integer], thread_count: int, memory_bytes: int
) -> NDArray[np.intp]:
    """The row boundaries of shards with about equal numbers of entries."""
    ends = np.cumsum(row_lengths + 1)
    max_entries = min(memory_bytes // _MEMORY_PER_ENTRY, _MAX_SHARD_ENTRIES)
    shard_count = thread_count * ceil(ends[-1] / (thread_count * max_entries))
    boundaries = np.searchsorted(ends, np.arange(1, shard_count) * (ends[-1] / shard_count))
    return np.unique([0, *boundaries, len(row_lengths)])


@dataclass(frozen=True)
class ClusterTransitionMatrix(TransitionMatrix):
    can_eliminate = False
    obstacle_to_elimination = "distributed over a cluster"

    @classmethod
    def from_entries(cls, entries: Pieces, bounds: NDArray[np.intp], is_symmetric: bool) -> Self:
        """Shuffle `entries`, whose pieces have the arrays of `rows.ENTRY_TYPES`, into shards."""
        row_slices = [slice(*ends) for ends in pairwise(bounds.tolist())]
        grouped = entries.regroup(len(row_slices), rows.ENTRY_TYPES)
        shards = grouped.keep(
            rows.assemble_shard, [(row_slice, row_slices[-1].stop) for row_slice in row_slices]
        )
        row_sums, entry_counts = zip(*run_on_shards(shards, rows.summarize_rows), strict=True)
        matrix = ShardedMatrix(shards, row_slices, sum(entry_counts))
        return cls(matrix, np.concatenate(row_sums), is_symmetric, is_compiled=True)

    def create_operator(self, chain: Chain, damping: float) -> ClusterOperator:
        return ClusterOperator(chain, damping)

    def average_neighbors(
        self, block: NDArray[Any], factor: float = 1.0, spare: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        return np.concatenate(
            run_on_shards(self.matrix.shards, rows.average_rows, block, float(factor))
        )

    def allocate_block(self, width: int, dtype: DTypeLike) -> NDArray[Any]:
        """A block without padding, which would add to the network traffic."""
        return np.zeros((len(self.row_sums), width), dtype)

    def extract_neighborhood(
        self, mask: NDArray[np.bool_]
    ) -> tuple[NDArray[np.intp], TransitionMatrix] | None:
        """The whole matrix, since the workers cannot extract a submatrix."""
        has_exit = self.average_neighbors((~mask)[:, None].astype(float))[mask].any()
        return (np.arange(len(mask)), self) if has_exit else None

    def _compute_inflow(self) -> NDArray[np.float64]:
        return np.asarray(self.matrix.shards.map(rows.compute_inflow, len(self.row_sums)).fold(sum))
