"""The operator for a sharded matrix: workers compute the products, and the client iterates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.cluster import rows
from gssl_graph.cluster.partitions import Pieces
from gssl_graph.solver.base.chain import Chain
from gssl_graph.solver.base.krylov import (
    Block,
    ColumnProducts,
    ColumnScalars,
    compute_node_measure,
    solve_krylov,
)
from gssl_graph.solver.base.refinement import Estimate, Residual, StagnationError
from gssl_graph.solver.compiled.kernel import Chunks, Float64Array
from gssl_graph.solver.compiled.level import Level, System
from gssl_graph.solver.compiled.operator import Float32Operator
from gssl_graph.utils.progress import poll_progress

# The iteration limit per pass. It is high, since a cluster has no multigrid fallback.
_MAX_ITERATIONS = 20_000


@dataclass(frozen=True)
class ShardedMatrix:
    shards: Pieces
    row_slices: Sequence[slice]
    """Each shard's rows."""
    nnz: int


def run_on_shards(
    shards: Pieces, function: Callable[..., Any], *broadcast_arguments: Any
) -> list[Any]:
    """One round trip: broadcast the arguments, and gather the result of `function` per shard."""
    poll_progress()
    return shards.ask(function, *broadcast_arguments, arrival=rows.copy_aligned)


class ClusterOperator(Float32Operator):
    """Blocks have a row for every node, which is zero unless the node is free."""

    name = "cluster: iteration"

    def __init__(self, chain: Chain, damping: float) -> None:
        self.iterations = 0
        self._chain = chain
        self._damping = damping
        self._matrix: ShardedMatrix = chain.matrix
        self._chunks = Chunks.from_uniform_rows(chain.node_count, 1)
        self.free = self._find_free_nodes()
        self.fixed_nodes = np.flatnonzero(~self.free)
        self._local_index = np.where(
            self.free, np.arange(chain.node_count, dtype=np.int32), np.int32(-1)
        )

    def _find_free_nodes(self) -> NDArray[np.bool_]:
        is_unvisited = self._chain.get_transient_mask()
        while (is_unvisited & (self._chain.totals > 0)).any():
            layer = np.concatenate(
                run_on_shards(self._matrix.shards, rows.find_next_layer, is_unvisited)
            )
            if not layer.any():
                break
            is_unvisited = is_unvisited & ~layer
        return self._chain.get_transient_mask() & ~is_unvisited

    def compute_residual(self, estimate: Estimate) -> Residual:
        block = _ShardedSystem(self, estimate.values.shape[1]).allocate_block()
        odds = self._damping / (1 - self._damping)
        exponents = estimate.exponents if estimate.min_exponent else None
        estimate_arrays = estimate.values, exponents, estimate.is_substochastic, estimate.scale
        shard_results = run_on_shards(
            self._matrix.shards, rows.compute_residual, self.free, odds, *estimate_arrays
        )
        return self._combine_residual(block, self._gather_rows(shard_results, block))

    def apply_correction(
        self, estimate: Estimate, residual: Residual, reduction_factors: ColumnScalars
    ) -> None:
        tolerances = self._compute_tolerances(residual, reduction_factors)
        krylov_result = solve_krylov(
            _ShardedSystem(self, len(tolerances)), None, residual.block, tolerances, _MAX_ITERATIONS
        )
        self.iterations += krylov_result.iterations
        if not (krylov_result.has_converged or krylov_result.has_improved):
            raise StagnationError("the iteration does not converge")
        self._add_correction(estimate, krylov_result.solution, self._local_index)

    def multiply_block(self, x: Block, out: Block) -> ColumnProducts:
        return ColumnProducts(
            *self._gather_rows(
                run_on_shards(self._normalized_shards, rows.multiply_block, x), out
            ).sum(axis=0)
        )

    @cached_property
    def level(self) -> Level:
        """A level without entries: vector operations on blocks need only the node measure."""
        node_count = self._chain.node_count
        is_symmetric = self._chain.is_symmetric
        measure = np.zeros(node_count)
        measure[self.free] = (
            compute_node_measure(self._chain.totals[self.free], is_symmetric) + 1e-300
        )
        empty_entries = np.empty(0, np.uint32), np.empty(0, np.float32)
        killing_probabilities = np.zeros(node_count, np.float32)
        return Level(
            np.zeros(node_count + 1, np.int64),
            *empty_entries,
            killing_probabilities,
            measure,
            is_symmetric,
        )

    @cached_property
    def total_killing(self) -> float:
        ones = _ShardedSystem(self, 4).allocate_block()
        ones[self.free] = 1
        return float(self.multiply_block(ones, np.empty_like(ones)).total[0])

    @cached_property
    def _normalized_shards(self) -> Pieces:
        shard_arguments = [
            (self._damping, self.level.measure[row_slice]) for row_slice in self._matrix.row_slices
        ]
        return self._matrix.shards.keep(rows.normalize_rows, shard_arguments)

    def _gather_rows(
        self, shard_results: Sequence[tuple[Block, Float64Array]], out: Block
    ) -> Float64Array:
        """Copy each shard's rows into `out`, and return the reductions of the shards."""
        for row_slice, (block, _) in zip(self._matrix.row_slices, shard_results, strict=True):
            out[row_slice] = block
        return np.array([reductions for _, reductions in shard_results])


class _ShardedSystem(System):
    def __init__(self, operator: ClusterOperator, width: int) -> None:
        super().__init__(operator.level, width)
        self._operator = operator

    @cached_property
    def total_killing(self) -> float:
        return self._operator.total_killing

    def multiply_block(self, x: Block, out: Block, other: Block) -> ColumnProducts:
        assert other is x, "`other` must be `x` in an iteration without a preconditioner"
        return self._operator.multiply_block(x, out)

    def update_direction(
        self,
        x: Block,
        step: ColumnScalars,
        p: Block,
        beta: ColumnScalars,
        z: Block,
        offset: ColumnScalars,
    ) -> None:
        super().update_direction(x, step, p, beta, z, offset)
        p[self._operator.fixed_nodes] = 0  # The offset was added to these rows too.
