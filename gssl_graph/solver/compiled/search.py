"""Breadth-first search, for reachability, distances to the labels and node orderings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gssl_graph.solver.base.chain import Chain
from gssl_graph.solver.compiled.assembly import transpose_matrix
from gssl_graph.solver.compiled.kernel import (
    Chunks,
    IndicesArray,
    IndptrArray,
    compile_kernel,
    get_csr_arrays,
    unsigned_range,
)
from gssl_graph.solver.compiled.vectors import ONE_LANE, prefetch_row

Mask = NDArray[np.bool_]

_LOOKAHEAD = 8
_WIDE_LAYER_RATIO = 200
_FAST_GROWTH_RATIO = 8
_MAX_BOTTOM_UP_LAYERS = 16
_SCANS_PER_TRANSPOSE = 6


@dataclass(frozen=True)
class Reachability:
    free: Mask
    """The mask of the nodes that are not absorbing and reach an absorbing node."""
    depth: int
    """The maximum distance from a free node to the nearest absorbing node."""
    mean_depth: float


class BreadthFirstSearch:
    """Searches a chain against the direction of its edges."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain

    @cached_property
    def _reverse_pattern(self) -> tuple[IndptrArray, IndicesArray]:
        matrix = self._chain.matrix
        return get_csr_arrays(matrix if self._chain.is_symmetric else transpose_matrix(matrix))[:2]

    def search_from_absorbing(self) -> Reachability:
        indptr, indices, _ = get_csr_arrays(self._chain.matrix)
        chunks = Chunks(indptr)
        is_transient = self._chain.get_transient_mask()
        is_unvisited = is_transient.copy()
        unvisited_count = int(is_transient.sum())
        depth = depth_sum = 0
        scanned_count = 0.0
        layer_size = len(self._chain.absorbing)
        # While layers are wide or growing fast, a bottom-up step is faster: each unvisited node
        # scans for a visited successor. The first step is always bottom-up, since a reduced chain
        # has no rows for its absorbing nodes.
        while True:
            layer = np.zeros(len(is_unvisited), dtype=bool)
            previous_size = layer_size
            layer_size = sum(
                chunks.map_chunks(
                    mark_next_layer, indptr, indices, is_unvisited, is_unvisited, layer
                )
            )
            is_unvisited &= ~layer
            if layer_size:
                depth += 1
            unvisited_count -= layer_size
            depth_sum += depth * layer_size
            is_narrow = (
                _WIDE_LAYER_RATIO * layer_size < unvisited_count
                and layer_size < _FAST_GROWTH_RATIO * previous_size
            )
            scanned_count += unvisited_count + len(is_unvisited) / _MAX_BOTTOM_UP_LAYERS
            # A top-down queue needs the transpose, which costs as much as several full scans.
            transpose_cost = _SCANS_PER_TRANSPOSE * len(is_unvisited)
            can_use_queue = self._chain.is_symmetric or scanned_count > transpose_cost
            if (
                not layer_size
                or not unvisited_count
                or (can_use_queue and (is_narrow or depth >= _MAX_BOTTOM_UP_LAYERS))
            ):
                break
        if layer_size and unvisited_count:
            order = np.empty(layer_size + unvisited_count + 1, dtype=np.uint32)
            order[:layer_size] = np.flatnonzero(layer)
            tail, layer_count, queue_depth_sum = expand_queue(
                *self._reverse_pattern,
                is_unvisited,
                order,
                0,
                layer_size,
                unvisited_count + 1,
                len(order),
            )
            depth_sum += queue_depth_sum - layer_size + (depth - 1) * (tail - layer_size)
            depth += layer_count - 1
        free = is_transient & ~is_unvisited
        return Reachability(free, depth, depth_sum / max(int(free.sum()), 1))

    def find_within_radius(
        self, seeds: IndicesArray, free: Mask, radius: int, max_count: int
    ) -> IndicesArray | None:
        """The free nodes within `radius` steps of `seeds`; None if there are over `max_count`."""
        is_unvisited = free.copy()
        is_unvisited[seeds] = False
        order = np.empty(len(free) + 1, dtype=np.uint32)
        order[: len(seeds)] = seeds
        count = expand_queue(
            *self._reverse_pattern, is_unvisited, order, 0, len(seeds), radius, len(order)
        )[0]
        return order[:count] if count <= max_count else None

    def order_breadth_first(self, free: Mask) -> IndicesArray:
        """The free nodes in breadth-first order, which keeps neighbors close in memory."""
        return self._search_components(free, len(free))[0]

    def order_by_layers(self, mask: Mask, max_layer_size: int) -> IndicesArray | None:
        """The nodes in `mask` in breadth-first order; None if a layer exceeds `max_layer_size`."""
        order, is_complete = self._search_components(mask, max_layer_size)
        return order if is_complete else None

    def _search_components(self, mask: Mask, max_layer_size: int) -> tuple[IndicesArray, bool]:
        order = np.empty(np.count_nonzero(mask) + 1, dtype=np.uint32)
        return order[:-1], _expand_all_components(
            *self._reverse_pattern, mask.copy(), order, max_layer_size
        )


@compile_kernel
def mark_next_layer(
    start: int,
    end: int,
    indptr: IndptrArray,
    indices: IndicesArray,
    is_unvisited: Mask,
    is_row_unvisited: Mask,
    layer: Mask,
) -> int:
    """One bottom-up step. `is_row_unvisited` is the slice of `is_unvisited` for these rows."""
    count = 0
    for i in unsigned_range(start, end):
        if is_row_unvisited[i]:
            for e in unsigned_range(indptr[i], indptr[i + 1]):
                if not is_unvisited[indices[e]]:
                    layer[i] = True
                    count += 1
                    break
    return count


@compile_kernel
def expand_queue(
    indptr: IndptrArray,
    indices: IndicesArray,
    is_unvisited: Mask,
    order: IndicesArray,
    head: int,
    tail: int,
    radius: int,
    max_layer_size: int,
) -> tuple[int, int, int]:
    """Extend the queue `order[head:tail]` with unvisited nodes. `order` has one spare element.

    Returns the new tail, the number of layers, and the sum of the nodes' depths. The tail is -1 if
    a new layer has more than `max_layer_size` nodes.
    """
    depth = depth_sum = 0
    while head < tail and depth < radius:
        depth += 1
        depth_sum += depth * (tail - head)
        layer_end = tail
        for position in unsigned_range(head, layer_end):
            if tail == len(order) - 1:
                break
            if layer_end - np.int64(position) > 2 * _LOOKAHEAD:
                prefetch_row(indptr, order[position + np.uint64(2 * _LOOKAHEAD)], ONE_LANE)
                prefetch_row(indices, indptr[order[position + np.uint64(_LOOKAHEAD)]], ONE_LANE)
            i = order[position]
            for e in unsigned_range(indptr[i], indptr[i + 1]):
                j = indices[e]
                order[tail] = j  # Branch-free: overwritten next unless j is unvisited.
                tail += is_unvisited[j]
                is_unvisited[j] = False
            if tail - layer_end > max_layer_size:
                return -1, depth, depth_sum
        head = layer_end
    return tail, depth, depth_sum


@compile_kernel
def _expand_all_components(
    indptr: IndptrArray,
    indices: IndicesArray,
    is_unvisited: Mask,
    order: IndicesArray,
    max_layer_size: int,
) -> bool:
    tail: Any = np.int64(0)  # With a literal, numba would compile the search twice.
    for i in range(len(is_unvisited)):
        if is_unvisited[i]:
            is_unvisited[i] = False
            order[tail] = i
            tail = expand_queue(
                indptr, indices, is_unvisited, order, tail, tail + 1, len(order), max_layer_size
            )[0]
            if tail < 0:
                return False
    return True
