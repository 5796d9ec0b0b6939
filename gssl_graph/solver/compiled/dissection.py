"""Nested dissection: an elimination order with little fill-in for mesh-like graphs.

A layer of a breadth-first search is a vertex separator. Each side is ordered recursively, and the
separator comes last (George and Liu). The nodes of one separator are the pivots of one frontal
matrix, or front.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gssl_graph.solver.base.chain import Chain
from gssl_graph.solver.compiled.kernel import (
    IndexRange,
    IndicesArray,
    IndptrArray,
    Int32Array,
    compile_kernel,
    map_ranges,
    to_indptr,
    unsigned_range,
)
from gssl_graph.solver.compiled.level import Level
from gssl_graph.solver.compiled.search import Mask, expand_queue

_MAX_LEAF_NODES = 12
# A larger subgraph is searched twice, so that the second search starts from a peripheral node. The
# caller has already searched the whole graph once.
_MAX_SINGLE_SEARCH_NODES = 200
# The subgraphs that remain after this many levels of bisection are processed in parallel.
_TOP_LEVELS = 4
# A subgraph that is still large at this depth has no good separator, and becomes one front.
_MAX_DEPTH = 64


@dataclass(frozen=True)
class Dissection:
    """An elimination tree. Front f eliminates `order[pivot_indptr[f] : pivot_indptr[f + 1]]`."""

    order: IndicesArray
    local_index: Int32Array
    """Each node's index in `order`."""
    pivot_indptr: IndptrArray
    indptr: IndptrArray
    borders: IndicesArray
    """From `indptr[f]`, the sorted indices of the later nodes in front f, including fill-in."""
    parents: Int32Array
    """Each front's parent in the elimination tree: the front of the first node of its border."""
    stages: list[list[IndexRange]]
    """Ranges of fronts. The ranges of one stage depend only on earlier stages."""


def dissect_graph(chain: Chain, nodes: IndicesArray, max_work: float) -> Dissection | None:
    """Order `nodes`, which must be in breadth-first order.

    Returns None as soon as eliminating them is known to take over `max_work` multiplications.
    """
    level, local_index = Level.from_chain(chain, nodes)
    node_count = len(nodes)
    order = local_index[nodes].view(np.uint32)
    is_unvisited = np.zeros(node_count, dtype=bool)
    is_front_start = np.zeros(node_count + 1, dtype=bool)
    graph_arrays = level.indptr, level.indices, order, is_unvisited, is_front_start

    # The first stage has the subgraphs, and the others the separators, from the deepest level up.
    stages: list[list[IndexRange]] = [[(0, node_count)]]
    for _ in range(_TOP_LEVELS):
        splits = map_ranges(_bisect_range, stages[0], 1, *graph_arrays)
        sides: list[IndexRange] = []
        separators: list[IndexRange] = []
        for (start, end), (second_start, separator_start) in zip(stages[0], splits, strict=True):
            sides += [(start, second_start), (second_start, separator_start)]
            separators.append((separator_start, end))
        stages[:1] = _drop_empty_ranges(sides), _drop_empty_ranges(separators)
        if sum((end - separator_start) ** 3 for separator_start, end in stages[1]) > max_work:
            return None
    map_ranges(_bisect_range, stages[0], _MAX_DEPTH, *graph_arrays)

    is_front_start[node_count] = True
    pivot_indptr = np.flatnonzero(is_front_start)
    front_ids = np.cumsum(is_front_start, dtype=np.int32) - 1
    elimination_index = np.empty(node_count, dtype=np.uint32)
    elimination_index[order] = np.arange(node_count, dtype=np.uint32)
    parents = np.full(len(pivot_indptr) - 1, -1, dtype=np.int32)

    def collect_borders(ends: IndptrArray, borders: IndicesArray) -> IndptrArray:
        pattern = level.indptr, level.indices, order, elimination_index, front_ids
        last_visitor = np.full_like(parents, -1)
        for stage in stages:
            map_ranges(_collect_borders, stage, *pattern, parents, last_visitor, ends, borders)
        return ends

    row_lengths = collect_borders(
        np.zeros(len(parents), dtype=np.int64), np.empty(0, dtype=np.uint32)
    )
    front_sizes = row_lengths + np.diff(pivot_indptr).astype(float)
    if (front_sizes**3 - row_lengths.astype(float) ** 3).sum() / 6 > max_work:
        return None
    indptr = to_indptr(row_lengths)
    borders = np.empty(indptr[-1], dtype=np.uint32)
    collect_borders(indptr[:-1].copy(), borders)

    positions = elimination_index[local_index[nodes]]
    local_index[nodes], order[positions] = positions, nodes
    ranges = [
        [(int(front_ids[start]), int(front_ids[end])) for start, end in stage] for stage in stages
    ]
    return Dissection(order, local_index, pivot_indptr, indptr, borders, parents, ranges)


def _drop_empty_ranges(ranges: Iterable[IndexRange]) -> list[IndexRange]:
    return [(start, end) for start, end in ranges if start < end]


@compile_kernel
def _bisect_range(
    start: int,
    end: int,
    depth: int,
    indptr: IndptrArray,
    indices: IndicesArray,
    order: IndicesArray,
    is_unvisited: Mask,
    is_front_start: Mask,
) -> tuple[int, int]:
    """Reorder `order[start:end]` as two sides and their separator, recursively to `depth`.

    Sets `is_front_start` at the first index of each front. Returns the start of the second side and
    of the separator, for the last bisection.
    """
    queue = np.empty(end - start + 1, dtype=np.uint32)
    stack = [(start, end, depth)]
    second_start = separator_start = start
    while stack:
        start, end, depth = stack.pop()
        is_front_start[start] = True
        node_count = end - start
        second_start = start
        separator_start = start
        if node_count <= _MAX_LEAF_NODES or not depth:
            continue
        needs_two_searches = _MAX_SINGLE_SEARCH_NODES < node_count < len(order)
        for _ in range(2 if needs_two_searches else 1):
            layer_start, layer_end = _find_separator_layer(
                indptr, indices, order, start, end, is_unvisited, queue
            )
        if not layer_start:
            continue
        # The separator needs only the nodes of that layer that are adjacent to the second side.
        for k in unsigned_range(layer_end, node_count):
            is_unvisited[queue[k]] = True
        second_start = start + layer_start
        separator_start = end
        for k in unsigned_range(layer_start, layer_end):
            i = queue[k]
            is_adjacent = False
            for e in unsigned_range(indptr[i], indptr[i + 1]):
                is_adjacent |= is_unvisited[indices[e]]
            separator_start -= is_adjacent
            order[separator_start if is_adjacent else second_start] = i
            second_start += not is_adjacent
        # Reversed, so that the next search of each side starts at the separator, and its layers are
        # perpendicular to it.
        for k in unsigned_range(layer_end, node_count):
            is_unvisited[queue[k]] = False
            order[np.uint64(separator_start - 1 + layer_end) - k] = queue[k]
        if separator_start < end:
            is_front_start[separator_start] = True
        is_front_start[second_start] = True
        if depth > 1:
            stack.append((second_start, separator_start, depth - 1))
            stack.append((start, second_start, depth - 1))
    return second_start, separator_start


@compile_kernel
def _find_separator_layer(
    indptr: IndptrArray,
    indices: IndicesArray,
    order: IndicesArray,
    start: int,
    end: int,
    is_unvisited: Mask,
    queue: IndicesArray,
) -> tuple[int, int]:
    """Search `order[start:end]` from its last node, and store the BFS order in it and in `queue`.

    Returns the range of the layer that is smallest relative to the product of the sizes of its two
    sides, or (0, 0) if no layer separates any nodes. An empty layer follows each connected
    component.
    """
    node_count = end - start
    for k in unsigned_range(start, end):
        is_unvisited[order[k]] = True
    head: Any = np.int64(0)  # With a literal, numba would compile the search twice.
    tail = head
    layer_start = 0
    layer_end = 0
    best_ratio = 0.0
    for reverse_index in range(node_count):
        seed = order[np.uint64(end - 1 - reverse_index)]
        if not is_unvisited[seed]:
            continue
        is_unvisited[seed], queue[tail] = False, seed
        tail += 1
        while True:
            pair_count = float(head) * (node_count - tail)
            cost = tail - head + 0.5
            if pair_count > best_ratio * cost:
                layer_start = head
                layer_end = tail
                best_ratio = pair_count / cost
            if head == tail:
                break
            head, tail = (
                tail,
                expand_queue(indptr, indices, is_unvisited, queue, head, tail, 1, node_count)[0],
            )
        if tail == node_count:
            break
    for k in unsigned_range(0, node_count):
        order[np.uint64(start) + k] = queue[k]
    return layer_start, layer_end


@compile_kernel
def _collect_borders(
    start: int,
    end: int,
    indptr: IndptrArray,
    indices: IndicesArray,
    order: IndicesArray,
    local_index: IndicesArray,
    front_ids: Int32Array,
    parents: Int32Array,
    last_visitor: Int32Array,
    ends: IndptrArray,
    borders: IndicesArray,
) -> None:
    """Add each front's border size to `ends`, and store the border unless `borders` is empty.

    Index k is in the border of the fronts on the paths from its neighbors up the elimination tree.
    """
    for k in range(start, end):
        current_front = front_ids[k]
        for e in unsigned_range(indptr[order[k]], indptr[order[k] + 1]):
            front = front_ids[local_index[indices[e]]]
            while front < current_front and last_visitor[np.uint32(front)] != k:
                f = np.uint32(front)
                if len(borders):
                    borders[ends[f]] = k
                ends[f] += 1
                if parents[f] < 0:
                    parents[f] = current_front
                last_visitor[f], front = k, parents[f]
