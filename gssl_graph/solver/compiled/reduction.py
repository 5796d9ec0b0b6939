"""Exact elimination of the nodes that cause little fill-in: trees, paths and acyclic parts.

The remaining core is smaller and better conditioned. The solution at a removed node is an average
over its neighbors at the time of removal, so back substitution does not amplify the core's error.
"""

from dataclasses import dataclass, replace

import numpy as np

from gssl_graph.solver.base.chain import Chain, bound_relative_error
from gssl_graph.solver.base.extended import ExtendedFloat
from gssl_graph.solver.compiled.expansion import RemovedRows
from gssl_graph.solver.compiled.kernel import (
    Chunks,
    Float64Array,
    IndicesArray,
    IndptrArray,
    Int32Array,
    accumulate_entry,
    compile_kernel,
    get_csr_arrays,
    to_csr_matrix,
    to_indptr,
    unsigned_range,
)
from gssl_graph.solver.compiled.search import BreadthFirstSearch, Mask
from gssl_graph.solver.compiled.vectors import ONE_LANE, prefetch_row

# A round copies the matrix, so it must remove one node per this many nodes and entries.
_NODES_PER_REMOVAL = 12
_ENTRIES_PER_REMOVAL = 70
# Fewer acyclic layers than this do not slow the iteration, so removing them must shrink the chain.
_MIN_DEEP_LAYERS = 100
_NODES_PER_SHALLOW_REMOVAL = 3
_MAX_NEIGHBORS = 4
_MAX_TRAP_EXIT_PROBABILITY = 1e-4
_MAX_TRAP_ROUNDS = 300
_MAX_COPIED_ENTRIES = 2e8
_MIN_WEIGHT = 1e-290


@dataclass(frozen=True)
class Reduction:
    core: Chain
    core_nodes: IndicesArray
    """The index of each core node in the original chain."""
    node_count: int
    rounds: list[RemovedRows]
    error: float
    """The relative error that the elimination and the back substitution add."""

    def expand_solution(
        self, core_probabilities: Float64Array, core_mass: ExtendedFloat
    ) -> tuple[Float64Array, ExtendedFloat]:
        """The probabilities and masses of all nodes, from those of the core."""
        probabilities = np.empty((self.node_count, core_probabilities.shape[1]))
        mass = ExtendedFloat.zeros(self.node_count)
        probabilities[self.core_nodes], mass[self.core_nodes] = core_probabilities, core_mass
        for removed in reversed(self.rounds):
            removed.restore_rows(probabilities, mass)
        return probabilities, mass


def reduce_chain(chain: Chain, tol: float, traps: Mask | None = None) -> Reduction | None:
    """Reduce `chain`; None if few nodes qualify, or if the rounding error would exceed `tol`.

    The nodes in `traps` are removed first, however few they are.
    """
    node_count = chain.node_count
    original_indices = np.arange(node_count, dtype=np.uint32)
    rounds: list[RemovedRows] = []
    # In a row of k entries, the killing weight has k + 2 roundings: a sum, times the odds of
    # termination.
    rounding_count = (
        float(chain.matrix.nnz + 2 * node_count) if chain.killing_weights.any() else 0.0
    )
    while chain.is_symmetric or not rounds:
        rows = get_csr_arrays(chain.matrix)
        is_transient = chain.get_transient_mask()
        selected = np.empty(chain.node_count + 1, dtype=np.uint32)
        scratch = np.zeros(chain.node_count, dtype=np.int32)
        layers = None
        is_within_limits = len(rounds) < min(
            _MAX_TRAP_ROUNDS, _MAX_COPIED_ENTRIES / (1 + len(rows[1]))
        )
        if traps is not None and is_within_limits and traps[original_indices].any():
            selected = selected[
                : _select_independent_set(*rows[:2], traps[original_indices], scratch, selected)
            ]
        else:
            min_removed_count = max(
                chain.node_count / _NODES_PER_REMOVAL, len(rows[1]) / _ENTRIES_PER_REMOVAL
            )
            if chain.is_symmetric:
                is_low_degree = _mark_low_degree_nodes(
                    *rows[:2], is_transient, np.zeros_like(is_transient)
                )
                selected = selected[
                    : _select_independent_set(*rows[:2], is_low_degree, scratch, selected)
                ]
            else:
                layers = np.zeros(chain.node_count + 1, dtype=np.int64)
                layers = layers[
                    : 1 + _select_acyclic_layers(*rows[:2], is_transient, scratch, selected, layers)
                ]
                selected = selected[: layers[-1]]
                if len(layers) < _MIN_DEEP_LAYERS:
                    min_removed_count = chain.node_count / _NODES_PER_SHALLOW_REMOVAL
            if len(selected) <= min_removed_count:
                break
        is_retained = np.ones(chain.node_count, dtype=bool)
        is_retained[selected] = False
        core, round_roundings = _censor_chain(chain, is_retained, is_transient)
        # The back substitution of a node with k entries has two sums and fewer than 8 other
        # roundings. They accumulate along a path, which in an undirected graph meets one node of
        # each round.
        row_lengths = rows[0][selected + 1] - rows[0][selected] + 4
        round_roundings += 2 * int(row_lengths.max() if chain.is_symmetric else row_lengths.sum())
        if bound_relative_error(rounding_count + round_roundings) > tol:
            break
        rounds.append(RemovedRows(selected, original_indices, *rows, chain.totals, layers))
        chain = core
        original_indices = original_indices[is_retained]
        rounding_count = rounding_count + round_roundings
    return (
        Reduction(chain, original_indices, node_count, rounds, bound_relative_error(rounding_count))
        if rounds
        else None
    )


def find_traps(chain: Chain) -> Mask | None:
    """The mask of the nodes that reach a label only through a low-probability transition.

    None if there are no such nodes, or if they are over a tenth of the free nodes.
    """
    free = BreadthFirstSearch(chain).search_from_absorbing().free
    matrix = chain.matrix
    is_strong = matrix.data >= _MAX_TRAP_EXIT_PROBABILITY * np.repeat(
        chain.totals, np.diff(matrix.indptr)
    )
    strong_matrix = to_csr_matrix(
        to_indptr(is_strong)[matrix.indptr],
        get_csr_arrays(matrix)[1][is_strong],
        matrix.data[is_strong],
    )
    traps = (
        free
        & ~BreadthFirstSearch(replace(chain, matrix=strong_matrix, is_symmetric=False))
        .search_from_absorbing()
        .free
    )
    return traps if 0 < traps.sum() <= free.sum() / 10 else None


@compile_kernel
def _select_independent_set(
    indptr: IndptrArray,
    indices: IndicesArray,
    is_candidate: Mask,
    is_blocked: Int32Array,
    selected: IndicesArray,
) -> int:
    """Store a maximal independent set of the candidates in `selected`, and return its size."""
    count = 0
    for i in unsigned_range(0, len(is_candidate)):
        if is_candidate[i] and not is_blocked[i]:
            selected[count] = i
            count += 1
            for e in unsigned_range(indptr[i], indptr[i + 1]):
                is_blocked[indices[e]] = 1
    return count


@compile_kernel
def _mark_low_degree_nodes(
    indptr: IndptrArray, indices: IndicesArray, is_transient: Mask, mask: Mask
) -> Mask:
    """Set `mask` at the nodes whose elimination adds few entries."""
    for i in unsigned_range(0, len(is_transient)):
        length = indptr[i + 1] - indptr[i]
        if is_transient[i] and length <= 4 * _MAX_NEIGHBORS:
            neighbor_count = 0
            for e in unsigned_range(indptr[i], indptr[i + 1]):
                neighbor_count += is_transient[indices[e]]
                if neighbor_count > _MAX_NEIGHBORS:
                    break
            mask[i] = neighbor_count <= 2 or (
                neighbor_count < _MAX_NEIGHBORS and length <= 2 * neighbor_count
            )
    return mask


@compile_kernel
def _select_acyclic_layers(
    indptr: IndptrArray,
    indices: IndicesArray,
    is_transient: Mask,
    in_degrees: Int32Array,
    selected: IndicesArray,
    layers: IndptrArray,
) -> int:
    """Select the nodes that are unreachable from any cycle, in topologically sorted layers.

    Returns the number of layers, and stores the end of each in `layers[1:]`.
    """
    for i in unsigned_range(0, len(is_transient)):
        if is_transient[i]:
            for e in unsigned_range(indptr[i], indptr[i + 1]):
                in_degrees[indices[e]] += 1
        else:
            in_degrees[i] += 1  # An absorbing node is never selected.
    count = 0
    for i in unsigned_range(0, len(is_transient)):
        selected[count] = i
        count += in_degrees[i] == 0
    depth = 0
    while layers[depth] < count:
        depth += 1
        layers[depth] = count
        for head in range(layers[depth - 1], layers[depth]):
            prefetch_row(indptr, selected[min(head + 16, count - 1)], ONE_LANE)
            prefetch_row(indices, indptr[selected[min(head + 8, count - 1)]], ONE_LANE)
            i = selected[head]
            for e in unsigned_range(indptr[i], indptr[i + 1]):
                j = indices[e]
                in_degrees[j] -= 1
                selected[count] = j
                count += in_degrees[j] == 0
    return depth


def _censor_chain(chain: Chain, is_retained: Mask, is_transient: Mask) -> tuple[Chain, float]:
    """The chain censored to the retained nodes, and its rounding count: infinite on underflow."""
    rows = get_csr_arrays(chain.matrix)
    nodes = np.flatnonzero(is_retained).astype(np.uint32)
    local_index = np.full(chain.node_count, -1, dtype=np.int32)
    local_index[nodes] = np.arange(len(nodes), dtype=np.int32)
    input_lengths = rows[0][nodes + 1] - rows[0][nodes]
    work_indptr = to_indptr(np.where(is_transient[nodes], input_lengths, 0))
    row_lengths = np.zeros(len(nodes), dtype=np.int64)
    killing_weights = np.zeros(len(nodes))
    totals = np.zeros(len(nodes))
    chain_arrays = *rows, chain.killing_weights, chain.totals, is_transient, nodes, local_index

    def substitute_range(start: int, end: int) -> tuple[IndicesArray, Float64Array, float]:
        capacity = _count_output_entries(
            start, end, rows[0], rows[1], is_transient, nodes, local_index
        )
        indices = np.empty(capacity, dtype=np.uint32)
        weights = np.empty(capacity)
        slots = np.empty(len(nodes), dtype=np.int64)
        entry_count, rounding_count = _substitute_rows(
            start, end, *chain_arrays, slots, indices, weights, row_lengths, killing_weights, totals
        )
        return indices[:entry_count], weights[:entry_count], rounding_count

    indices, weights, rounding_counts = zip(
        *Chunks(work_indptr, max_chunks=8).map_chunks(substitute_range), strict=True
    )
    matrix = to_csr_matrix(to_indptr(row_lengths), np.concatenate(indices), np.concatenate(weights))
    absorbing = local_index[chain.absorbing].astype(np.intp)
    return Chain(matrix, killing_weights, totals, absorbing, chain.is_symmetric), sum(
        rounding_counts
    )


@compile_kernel
def _count_output_entries(
    start: int,
    end: int,
    indptr: IndptrArray,
    indices: IndicesArray,
    is_transient: Mask,
    nodes: IndicesArray,
    local_index: Int32Array,
) -> int:
    capacity = 0
    for row in unsigned_range(start, end):
        i = nodes[row]
        if is_transient[i]:
            for e in unsigned_range(indptr[i], indptr[i + 1]):
                j = indices[e]
                capacity += 1 if local_index[j] >= 0 else indptr[j + 1] - indptr[j]
    return capacity


@compile_kernel
def _substitute_rows(
    start: int,
    end: int,
    indptr: IndptrArray,
    indices: IndicesArray,
    weights: Float64Array,
    killing_weights: Float64Array,
    totals: Float64Array,
    is_transient: Mask,
    nodes: IndicesArray,
    local_index: Int32Array,
    slots: IndptrArray,
    new_indices: IndicesArray,
    new_weights: Float64Array,
    row_lengths: IndptrArray,
    new_killing: Float64Array,
    new_totals: Float64Array,
) -> tuple[int, float]:
    """Substitute the removed rows into the retained ones. Returns the entry and rounding counts."""
    entry_count = 0
    min_weight = 1.0
    rounding_count = 0
    for row in unsigned_range(start, end):
        i = nodes[row]
        if not is_transient[i]:
            continue
        row_start = entry_count
        killed_weight = killing_weights[i]
        for e in unsigned_range(indptr[i], indptr[i + 1]):
            j = indices[e]
            weight = weights[e]
            if local_index[j] >= 0:
                previous_count = entry_count
                entry_count = accumulate_entry(
                    slots, new_indices, new_weights, row_start, entry_count, local_index[j], weight
                )
                # A parallel edge was added to an existing entry.
                rounding_count += entry_count == previous_count
                continue
            length = indptr[j + 1] - indptr[j]
            if length == 1 and not killing_weights[j]:  # Eliminating a leaf adds only a self-loop.
                continue
            # The neighbor's total, a division, a product, and the additions to this row.
            rounding_count += 2 * length + 3
            multiplier = weight / totals[j]
            killed_weight += multiplier * killing_weights[j]
            min_weight = min(
                min_weight,
                multiplier,
                multiplier * killing_weights[j] if killing_weights[j] else 1.0,
            )
            for f in unsigned_range(indptr[j], indptr[j + 1]):
                if indices[f] != i:  # A self-loop does not affect absorption.
                    fill_weight = multiplier * weights[f]
                    min_weight = min(min_weight, fill_weight)
                    k = local_index[indices[f]]
                    entry_count = accumulate_entry(
                        slots, new_indices, new_weights, row_start, entry_count, k, fill_weight
                    )
        total = killed_weight
        for e in unsigned_range(row_start, entry_count):
            total += new_weights[e]
        row_lengths[row], new_killing[row], new_totals[row] = (
            entry_count - row_start,
            killed_weight,
            total,
        )
    return entry_count, rounding_count if min_weight > _MIN_WEIGHT else np.inf
