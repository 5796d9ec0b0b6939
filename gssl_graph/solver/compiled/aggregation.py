"""Multigrid coarsening: merges strongly connected nodes into aggregates, which form a smaller
chain.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gssl_graph.solver.base.chain import Chain
from gssl_graph.solver.compiled.kernel import (
    Chunks,
    Float64Array,
    IndicesArray,
    IndptrArray,
    Int32Array,
    accumulate_entry,
    compile_inline,
    compile_kernel,
    to_csr_matrix,
    to_indptr,
    unsigned_range,
)
from gssl_graph.solver.compiled.level import Float32Array, Level

# An edge is strong for a node if it has at least this fraction of the node's largest edge weight.
_STRENGTH_THRESHOLD = 0.4
# A node joins an aggregate only if its measure is at most this multiple of the seed's.
_MAX_MEASURE_RATIO = 1.5
# The fraction of a seed's transition probability that must go to nodes that join it.
_MIN_SEED_FRACTION = 0.5
# The smoother alone converges at a node with a higher killing probability, so it is excluded.
_MAX_KILLING_PROBABILITY = 0.5
_UNASSIGNED = -2
_EXCLUDED = -1


@dataclass(frozen=True)
class Aggregates:
    """A partition of the nodes. Those excluded from the coarse level have the id `count`."""

    count: int
    aggregate_ids: IndicesArray
    indptr: IndptrArray
    members: IndicesArray
    entry_offsets: IndptrArray
    """For each aggregate, the number of matrix entries in the rows of all earlier aggregates."""
    chunks: Chunks


def build_aggregates(level: Level) -> Aggregates:
    aggregate_ids = np.full(level.node_count, _UNASSIGNED, dtype=np.int32)
    max_weights = np.zeros(level.node_count)
    rows = level.indptr, level.indices, level.data, level.killing_probabilities, level.measure
    count = _assign_aggregates(*rows, max_weights, aggregate_ids, np.empty_like(aggregate_ids))
    aggregate_ids[aggregate_ids < 0] = count
    indptr = to_indptr(np.bincount(aggregate_ids, minlength=count + 1))
    members = np.empty(level.node_count, dtype=np.uint32)
    _list_members(aggregate_ids.view(np.uint32), indptr.copy(), members)
    entry_offsets = to_indptr(np.diff(level.indptr)[members])[indptr[:-1]]
    return Aggregates(
        count, aggregate_ids.view(np.uint32), indptr, members, entry_offsets, Chunks(entry_offsets)
    )


@compile_kernel
def _assign_aggregates(
    indptr: IndptrArray,
    indices: IndicesArray,
    data: Float32Array,
    killing_probabilities: Float32Array,
    measure: Float64Array,
    max_weights: Float64Array,
    aggregate_ids: Int32Array,
    seeded_ids: Int32Array,
) -> int:
    node_count = len(killing_probabilities)
    for i in unsigned_range(0, node_count):
        max_probability = np.float32(0)
        for e in unsigned_range(indptr[i], indptr[i + 1]):
            max_probability = max(max_probability, data[e])
        max_weights[i] = max_probability * measure[i]
        if killing_probabilities[i] > _MAX_KILLING_PROBABILITY:
            aggregate_ids[i] = _EXCLUDED

    # A node becomes the seed of an aggregate if enough of its neighbors can join it.
    count = 0
    for i in unsigned_range(0, node_count):
        if aggregate_ids[i] != _UNASSIGNED:
            continue
        joining_fraction = 0.0
        for e in unsigned_range(indptr[i], indptr[i + 1]):
            joining_fraction += data[e] * _can_join(
                indices[e], i, data[e], measure, max_weights, aggregate_ids
            )
        if joining_fraction >= _MIN_SEED_FRACTION * (1 - killing_probabilities[i]):
            for e in unsigned_range(indptr[i], indptr[i + 1]):
                if _can_join(indices[e], i, data[e], measure, max_weights, aggregate_ids):
                    aggregate_ids[indices[e]] = count
            aggregate_ids[i] = count
            count += 1

    # Each remaining node joins its strongest neighbor's aggregate, or forms a new one with it.
    for i in unsigned_range(0, node_count):
        seeded_ids[i] = aggregate_ids[i]
    for i in unsigned_range(0, node_count):
        if aggregate_ids[i] != _UNASSIGNED:
            continue
        max_strength = _STRENGTH_THRESHOLD**2 * max_weights[i] / measure[i]
        strongest_neighbor = np.uint32(i)
        for e in unsigned_range(indptr[i], indptr[i + 1]):
            j = indices[e]
            # A neighbor without an aggregate has half the strength, and an excluded one has none.
            strength = data[e] * (
                1.0 if seeded_ids[j] >= 0 else 0.5 * (seeded_ids[j] == _UNASSIGNED)
            )
            if strength > max_strength:
                max_strength = strength
                strongest_neighbor = j
        if aggregate_ids[strongest_neighbor] == _UNASSIGNED:
            aggregate_ids[strongest_neighbor] = count
            count += 1
        aggregate_ids[i] = aggregate_ids[strongest_neighbor]
    return count


@compile_inline
def _can_join(
    node: int,
    seed: int,
    probability: float,
    measure: Float64Array,
    max_weights: Float64Array,
    aggregate_ids: Int32Array,
) -> Any:
    """Strength is relative to the joining `node`, so no low-degree seed merges two clusters."""
    is_strong = probability * measure[seed] >= _STRENGTH_THRESHOLD * max_weights[node]
    return (
        (aggregate_ids[node] == _UNASSIGNED)
        & is_strong
        & (measure[node] <= _MAX_MEASURE_RATIO * measure[seed])
    )


@compile_kernel
def _list_members(aggregate_ids: IndicesArray, cursor: IndptrArray, members: IndicesArray) -> None:
    for i in unsigned_range(0, len(aggregate_ids)):
        members[cursor[aggregate_ids[i]]] = i
        cursor[aggregate_ids[i]] += 1


def build_coarse_chain(level: Level, aggregates: Aggregates) -> Chain:
    """The chain whose nodes are the `aggregates` of `level`."""
    row_lengths = np.empty(aggregates.count, dtype=np.int64)
    killing_weights = np.empty(aggregates.count)
    measure = np.empty(aggregates.count)
    fine_arrays = (
        level.indptr,
        level.indices,
        level.data,
        level.killing_probabilities,
        level.measure,
    )

    def merge_range(start: int, end: int) -> tuple[IndicesArray, Float64Array]:
        capacity = aggregates.entry_offsets[end] - aggregates.entry_offsets[start]
        indices = np.empty(capacity, dtype=np.uint32)
        weights = np.empty(capacity)
        slots = np.empty(aggregates.count, dtype=np.int64)
        members = aggregates.aggregate_ids, aggregates.indptr, aggregates.members
        entry_count = _merge_rows(
            start,
            end,
            *fine_arrays,
            *members,
            slots,
            indices,
            weights,
            row_lengths,
            killing_weights,
            measure,
        )
        return indices[:entry_count], weights[:entry_count]

    indices, weights = (
        np.concatenate(part)
        for part in zip(*aggregates.chunks.map_chunks(merge_range), strict=True)
    )
    matrix = to_csr_matrix(to_indptr(row_lengths), indices, weights)
    return Chain(matrix, killing_weights, measure, np.empty(0, dtype=np.intp), level.is_symmetric)


@compile_kernel
def _merge_rows(
    start: int,
    end: int,
    fine_indptr: IndptrArray,
    fine_indices: IndicesArray,
    fine_data: Float32Array,
    fine_killing: Float32Array,
    fine_measure: Float64Array,
    aggregate_ids: IndicesArray,
    member_indptr: IndptrArray,
    members: IndicesArray,
    slots: IndptrArray,
    indices: IndicesArray,
    weights: Float64Array,
    row_lengths: IndptrArray,
    killing_weights: Float64Array,
    measure: Float64Array,
) -> int:
    entry_count = 0
    for row in range(start, end):
        row_start = entry_count
        killed_weight = 0.0
        for member in unsigned_range(member_indptr[row], member_indptr[row + 1]):
            i = members[member]
            killed_weight += fine_measure[i] * fine_killing[i]
            for e in unsigned_range(fine_indptr[i], fine_indptr[i + 1]):
                column = aggregate_ids[fine_indices[e]]
                weight = fine_measure[i] * fine_data[e]
                if column == len(killing_weights):
                    killed_weight += weight
                elif column != row:
                    entry_count = accumulate_entry(
                        slots, indices, weights, row_start, entry_count, column, weight
                    )
        total = killed_weight
        for e in unsigned_range(row_start, entry_count):
            total += weights[e]
        row_lengths[row], killing_weights[row], measure[row] = (
            entry_count - row_start,
            killed_weight,
            total,
        )
    return entry_count
