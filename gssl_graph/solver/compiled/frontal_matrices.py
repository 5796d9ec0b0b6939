"""One multifrontal pass: elimination in dense frontal matrices, then back substitution."""

from math import frexp, ldexp
from typing import Any

import numpy as np

from gssl_graph.solver.base.chain import Chain
from gssl_graph.solver.compiled.dissection import Dissection
from gssl_graph.solver.compiled.kernel import (
    Float64Array,
    IndicesArray,
    IndptrArray,
    Int32Array,
    compile_inline,
    compile_kernel,
    get_csr_arrays,
    map_ranges,
    to_indptr,
    unsigned_range,
)
from gssl_graph.solver.compiled.search import Mask
from gssl_graph.solver.compiled.vectors import (
    ONE_LANE,
    allocate_aligned,
    create_zero_vector,
    load_row,
    prefetch_row,
    store_row,
    sum_lanes,
    zero_small_lanes,
)
from gssl_graph.utils.progress import poll_progress

# Weights and values are scaled up to this, and truncated at 1 or below, so no product is subnormal.
VALUE_SCALE = 2.0**960
# Truncation removes less than 2³³ from a row, which changes a value by no more than a source term
# of that size in the row. So one extra right-hand side has this source term in every row. Where a
# mass exceeds the solution of that column, its relative truncation error is below
# `MultifrontalSolver.truncation_error`.
_ERROR_SOURCE = 2.0**100

_HALF_TILE = 8
_TILE = 16
_TILE_ROWS = 4
_PANEL = 32
_HALF_LANES = (0,) * _HALF_TILE
_LANES = (0,) * _TILE


def count_front_entries(dissection: Dissection) -> IndptrArray:
    """The number of multipliers that the pivots of each front store."""
    pivot_counts = np.diff(dissection.pivot_indptr)
    entry_offsets: IndptrArray = pivot_counts * (pivot_counts - 1) // 2 + pivot_counts * np.diff(
        dissection.indptr
    )
    return entry_offsets


def run_multifrontal_pass(
    chain: Chain,
    transpose: Any,
    dissection: Dissection,
    label_masses: Float64Array,
    values: Float64Array,
) -> Float64Array:
    """Set each pivot's `values` to `VALUE_SCALE` times the expected absorbed `label_masses *
    values`.

    Returns the solution of the `_ERROR_SOURCE` column, which is infinite at the other nodes.
    """
    rhs_count = values.shape[1] + 1
    stages = dissection.stages
    triangle_count = 1 if chain.is_symmetric else 2
    border_sizes = np.diff(dissection.indptr)
    front_sizes = border_sizes + np.diff(dissection.pivot_indptr)
    is_range_start = np.zeros(len(front_sizes), dtype=bool)
    is_range_start[[start for stage in stages for start, _ in stage]] = True
    update_offsets, first_children, next_siblings = (
        np.full(len(front_sizes), -1) for _ in range(3)
    )
    update_sizes = triangle_count * (
        border_sizes * (border_sizes + 1) // 2 + border_sizes * rhs_count
    )
    updates = np.empty(
        _allocate_updates(
            dissection.parents,
            update_sizes,
            is_range_start,
            update_offsets,
            first_children,
            next_siblings,
        )
    )
    entry_offsets = to_indptr(count_front_entries(dissection))
    error_bounds = np.full(chain.node_count, np.inf)
    tree_arrays = dissection.order, dissection.pivot_indptr, dissection.indptr, dissection.borders
    factor_arrays = *tree_arrays, entry_offsets, np.empty(entry_offsets[-1]), values, error_bounds
    weight_scale = ldexp(1.0, -max(frexp(chain.totals.max())[1], -1000))
    rows = get_csr_arrays(chain.matrix)
    edge_arrays = (
        *rows,
        *(rows if chain.is_symmetric else get_csr_arrays(transpose)),
        chain.killing_weights,
        weight_scale,
        triangle_count,
    )
    arguments = (
        *factor_arrays,
        *edge_arrays,
        label_masses,
        dissection.local_index,
        update_offsets,
        first_children,
        next_siblings,
        updates,
    )

    def eliminate_range(start: int, end: int) -> None:
        front_size = int(front_sizes[start:end].max())
        width = _round_up(front_size + _HALF_TILE + rhs_count, _TILE) + _TILE
        heights = triangle_count * (front_size + _TILE_ROWS), triangle_count * _PANEL
        front, panel = (allocate_aligned(height, width, float).ravel() for height in heights)
        _eliminate_fronts(*(start, end, *arguments, front, panel))

    def substitute_range(start: int, end: int) -> None:
        front_values = allocate_aligned(
            int(front_sizes[start:end].max()), _round_up(rhs_count, _TILE), float
        )
        _substitute_fronts(start, end, *factor_arrays, front_values)

    for task, ordered_stages in ((eliminate_range, stages), (substitute_range, stages[::-1])):
        for stage in ordered_stages:
            poll_progress()
            map_ranges(task, stage)
    return error_bounds


@compile_kernel
def _allocate_updates(
    parents: Int32Array,
    update_sizes: IndptrArray,
    is_range_start: Mask,
    update_offsets: IndptrArray,
    first_children: IndptrArray,
    next_siblings: IndptrArray,
) -> int:
    """Link each front's children, and assign an offset to the update matrix for its parent.

    Each range of fronts has its own stack. Returns the total size of the stacks.
    """
    stack = np.empty(len(parents), dtype=np.int64)
    depth = stack_end = peak_size = 0
    for f in range(len(parents)):
        if is_range_start[f]:
            depth = 0
            stack_end = peak_size
        while depth and parents[stack[depth - 1]] <= f:
            depth -= 1
            stack_end = update_offsets[stack[depth]]
        update_offsets[f], stack[depth] = stack_end, f
        depth = depth + 1
        stack_end = stack_end + update_sizes[f]
        peak_size = max(peak_size, stack_end)
        if parents[f] >= 0:
            next_siblings[f], first_children[parents[f]] = first_children[parents[f]], f
    return peak_size


@compile_kernel
def _eliminate_fronts(
    start: int,
    end: int,
    order: IndicesArray,
    pivot_indptr: IndptrArray,
    border_indptr: IndptrArray,
    borders: IndicesArray,
    entry_offsets: IndptrArray,
    multipliers: Float64Array,
    values: Float64Array,
    error_bounds: Float64Array,
    indptr: IndptrArray,
    indices: IndicesArray,
    weights: Float64Array,
    in_indptr: IndptrArray,
    in_indices: IndicesArray,
    in_weights: Float64Array,
    killing_weights: Float64Array,
    weight_scale: float,
    triangle_count: int,
    label_masses: Float64Array,
    local_index: Int32Array,
    update_offsets: IndptrArray,
    first_children: IndptrArray,
    next_siblings: IndptrArray,
    updates: Float64Array,
    front: Float64Array,
    panel: Float64Array,
) -> None:
    """Store each pivot's transition probabilities to later nodes, and its forward-substituted
    value.

    A frontal matrix is the upper triangle of the weights among its pivots and its border. It is
    followed by a column for the weight that leaves the free nodes, a right-hand side per class, and
    the `_ERROR_SOURCE` column. For a directed graph, the transposed lower triangle follows.
    """
    class_count = values.shape[1]
    last_pivot = len(order) - 1
    slots = np.empty(len(order), dtype=np.uint32)
    targets = np.empty(len(panel) // _PANEL, dtype=np.uint32)
    for f in range(start, end):
        base = pivot_indptr[f]
        pivot_count = pivot_indptr[f + 1] - pivot_indptr[f]
        front_size = pivot_count + border_indptr[f + 1] - border_indptr[f]
        rhs_start = _round_up(front_size + 1, _HALF_TILE)
        height = _round_up(front_size, _TILE_ROWS)
        width = _round_up(rhs_start + class_count + 1, _TILE)
        if width % (8 * _TILE) == 0:  # This stride would map the rows to the same cache sets.
            width += _TILE
        for triangle in range(triangle_count):
            for row in range(height):
                row_offset = (triangle * height + row) * width
                for tile in range((row_offset + row) // _TILE, (row_offset + width) // _TILE):
                    store_row(front, tile, create_zero_vector(front, _LANES))
        for row in range(front_size):
            slots[
                base + row if row < pivot_count else borders[border_indptr[f] + row - pivot_count]
            ] = row

        for row in range(pivot_count):
            p = base + row
            offset = np.uint64(row * width)
            # The access order is irregular, so the hardware prefetcher cannot predict it.
            prefetch_row(indptr, order[min(p + 16, last_pivot)], ONE_LANE)
            lookahead = order[min(p + 8, last_pivot)]
            prefetch_row(indices, indptr[lookahead], ONE_LANE)
            prefetch_row(weights, indptr[lookahead], ONE_LANE)
            prefetch_row(killing_weights, lookahead, ONE_LANE)
            prefetch_row(values, lookahead * class_count, ONE_LANE)
            i = order[p]
            killed_weight = killing_weights[i] * weight_scale * VALUE_SCALE
            for e in unsigned_range(indptr[i], indptr[i + 1]):
                j = indices[e]
                weight = weights[e] * weight_scale * VALUE_SCALE
                if local_index[j] > p:
                    front[offset + slots[np.uint32(local_index[j])]] += weight
                elif local_index[j] < 0:
                    killed_weight += weight
                    for c in unsigned_range(0, class_count):
                        front[offset + np.uint64(rhs_start) + c] += (
                            weight * label_masses[j] * values[j, c]
                        )
            (
                front[offset + np.uint64(front_size)],
                front[offset + np.uint64(rhs_start + class_count)],
            ) = killed_weight, _ERROR_SOURCE
            if triangle_count == 2:
                lower_offset = np.uint64((height + row) * width)
                for in_entry in unsigned_range(in_indptr[i], in_indptr[i + 1]):
                    source_index = local_index[in_indices[in_entry]]
                    if source_index > p:
                        front[lower_offset + slots[np.uint32(source_index)]] += (
                            in_weights[in_entry] * weight_scale * VALUE_SCALE
                        )

        child = first_children[f]
        while child >= 0:
            length = border_indptr[child + 1] - border_indptr[child]
            update_offset = np.uint64(update_offsets[child])
            for k in range(length):
                targets[k] = slots[borders[border_indptr[child] + k]]
            targets[length] = front_size
            for triangle in range(triangle_count):
                for k in range(length):
                    offset = np.uint64((triangle * height + targets[k]) * width)
                    for column in unsigned_range(k + 1, length + 1):
                        front[offset + targets[column]] += updates[update_offset]
                        update_offset += np.uint64(1)
                    for c in unsigned_range(0, class_count + 1):
                        front[offset + np.uint64(rhs_start) + c] += updates[update_offset + c]
                    update_offset += np.uint64(class_count + 1)
            child = next_siblings[child]

        entry = entry_offsets[f]
        for panel_start in range(0, pivot_count, _PANEL):
            panel_end = min(panel_start + _PANEL, pivot_count)
            for tile_row in range(panel_start, front_size, _TILE_ROWS):
                # Each triangle is updated with the multipliers of the other.
                for triangle in range(triangle_count):
                    shift = (triangle_count - 1 - triangle) * _PANEL - panel_start
                    _apply_panel(
                        front,
                        panel,
                        width,
                        triangle * height,
                        shift,
                        panel_start,
                        min(panel_end, tile_row),
                        tile_row,
                    )
                for row in range(tile_row, min(tile_row + _TILE_ROWS, panel_end)):
                    _eliminate_pivot(
                        front,
                        panel,
                        width,
                        height,
                        triangle_count,
                        rhs_start,
                        row,
                        row - panel_start,
                    )
                    offset = np.uint64((row - panel_start) * width)
                    _copy_range(
                        panel, offset + np.uint64(row + 1), multipliers, entry, front_size - row - 1
                    )
                    entry += front_size - row - 1
                    i = order[base + row]
                    for c in unsigned_range(0, class_count):
                        values[i, c] = panel[offset + np.uint64(rhs_start) + c] * VALUE_SCALE
                    error_bounds[i] = (
                        panel[offset + np.uint64(rhs_start + class_count)] * VALUE_SCALE
                    )

        update_end = update_offsets[f]
        for triangle in range(triangle_count):
            for row in range(pivot_count, front_size):
                row_offset = (triangle * height + row) * width
                _copy_range(front, row_offset + row + 1, updates, update_end, front_size - row)
                _copy_range(
                    front,
                    row_offset + rhs_start,
                    updates,
                    update_end + front_size - row,
                    class_count + 1,
                )
                update_end += front_size - row + class_count + 1


@compile_inline
def _eliminate_pivot(
    front: Float64Array,
    panel: Float64Array,
    width: int,
    height: int,
    triangle_count: int,
    rhs_start: int,
    row: int,
    slot: int,
) -> None:
    """Store `row` divided by its sum in `panel`, and substitute it into the rest of its tile."""
    half_tile_count = width // _HALF_TILE
    start = row // _TILE * 2
    for triangle in range(triangle_count):
        row_offset = (triangle * height + row) * width
        for column in unsigned_range(row_offset + start * _HALF_TILE, row_offset + row + 1):
            front[column] = 0.0
    total = _sum_accurately(
        front, row * half_tile_count + start, row * half_tile_count + rhs_start // _HALF_TILE
    )
    for triangle in range(triangle_count):
        for k in range(start, half_tile_count):
            weights = load_row(front, (triangle * height + row) * half_tile_count + k, _HALF_LANES)
            weights = zero_small_lanes(weights, weights, 1.0)
            store_row(front, (triangle * height + row) * half_tile_count + k, weights)
            store_row(panel, (triangle * _PANEL + slot) * half_tile_count + k, weights / total)
    for triangle in range(triangle_count):
        row_offset_in_halves = (triangle * height + row) * half_tile_count
        for other in range(row + 1, _round_up(row + 1, _TILE_ROWS)):
            multiplier = panel[
                np.uint64(((triangle_count - 1 - triangle) * _PANEL + slot) * width + other)
            ]
            offset = (triangle * height + other) * half_tile_count
            for k in range(start, half_tile_count):
                update = load_row(front, row_offset_in_halves + k, _HALF_LANES) * multiplier
                store_row(front, offset + k, load_row(front, offset + k, _HALF_LANES) + update)


@compile_inline
def _sum_accurately(front: Float64Array, start: int, end: int) -> Any:
    """The sum of a range of half tiles, with one rounding for any length (Rump).

    The high parts are the weights rounded to the last bit of a larger number, so they add exactly.
    The low parts are too small for their rounding errors to matter.
    """
    approximate = high_parts = low_parts = create_zero_vector(front, _HALF_LANES)
    for k in range(start, end):
        approximate += load_row(front, k, _HALF_LANES)
    offset = 2 * sum_lanes(approximate)
    for k in range(start, end):
        weights = load_row(front, k, _HALF_LANES)
        rounded = (weights + offset) - offset
        high_parts = high_parts + rounded
        low_parts = low_parts + (weights - rounded)
    return sum_lanes(high_parts) + sum_lanes(low_parts)


@compile_inline
def _apply_panel(
    front: Float64Array,
    panel: Float64Array,
    width: int,
    row_base: int,
    shift: int,
    panel_start: int,
    panel_end: int,
    tile_row: int,
) -> None:
    """Substitute the pivots from `panel_start` to `panel_end` into the four rows from `tile_row`.

    Rows are relative to `row_base`, and the multipliers of pivot p are in row `p + shift` of
    `panel`.
    """
    tile_count = width // _TILE
    for tile in range(tile_row // _TILE, tile_count):
        offset = (row_base + tile_row) * tile_count + tile
        a = load_row(front, offset, _LANES)
        b = load_row(front, offset + tile_count, _LANES)
        c = load_row(front, offset + 2 * tile_count, _LANES)
        d = load_row(front, offset + 3 * tile_count, _LANES)
        for p in range(panel_start, panel_end):
            weights = load_row(front, (row_base + p) * tile_count + tile, _LANES)
            k = (p + shift) * width + tile_row
            a += weights * panel[np.uint64(k)]
            b += weights * panel[np.uint64(k + 1)]
            c += weights * panel[np.uint64(k + 2)]
            d += weights * panel[np.uint64(k + 3)]
        store_row(front, offset, a)
        store_row(front, offset + tile_count, b)
        store_row(front, offset + 2 * tile_count, c)
        store_row(front, offset + 3 * tile_count, d)


@compile_kernel
def _substitute_fronts(
    start: int,
    end: int,
    order: IndicesArray,
    pivot_indptr: IndptrArray,
    border_indptr: IndptrArray,
    borders: IndicesArray,
    entry_offsets: IndptrArray,
    multipliers: Float64Array,
    values: Float64Array,
    error_bounds: Float64Array,
    front_values: Float64Array,
) -> None:
    """Add to each pivot's value those of the later nodes, weighted by its multipliers."""
    class_count = values.shape[1]
    tile_count = front_values.shape[1] // _TILE
    for f in range(end - 1, start - 1, -1):
        base = pivot_indptr[f]
        pivot_count = pivot_indptr[f + 1] - pivot_indptr[f]
        front_size = pivot_count + border_indptr[f + 1] - border_indptr[f]
        for row in range(front_size):
            prefetch_row(values, order[max(base - 1 - row, 0)] * class_count, ONE_LANE)
            i = order[
                base + row if row < pivot_count else borders[border_indptr[f] + row - pivot_count]
            ]
            for c in unsigned_range(0, class_count):
                front_values[np.uint64(row), c] = values[i, c]
            front_values[np.uint64(row), class_count] = error_bounds[i]
        entry = entry_offsets[f + 1]
        for row in range(pivot_count - 1, -1, -1):
            entry -= front_size - row - 1
            shift = entry - row - 1
            for tile in range(tile_count):
                even = load_row(front_values, row * tile_count + tile, _LANES)
                odd = create_zero_vector(front_values, _LANES)
                # Two alternating accumulators hide the latency of the addition.
                for k in range(front_size - 1, row, -1):
                    term = (
                        load_row(front_values, k * tile_count + tile, _LANES)
                        * multipliers[np.uint64(shift + k)]
                    )
                    even, odd = odd, even + term
                even += odd
                store_row(front_values, row * tile_count + tile, zero_small_lanes(even, even, 1.0))
            i = order[base + row]
            for c in unsigned_range(0, class_count):
                values[i, c] = front_values[np.uint64(row), c]
            error_bounds[i] = front_values[np.uint64(row), class_count]


@compile_inline
def _copy_range(
    source: Float64Array, start: Any, target: Float64Array, offset: Any, count: int
) -> None:
    for k in unsigned_range(0, count):
        target[np.uint64(offset) + k] = source[np.uint64(start) + k]


@compile_inline
def _round_up(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple
