"""Finds the patches most like each reference patch."""

from typing import Any

import numpy as np
from numba import types

from raydenoise.kernels.compiling import kernel, reads, step, writes
from raydenoise.kernels.gsr.vectors import BLOCK, Registers, compress, float_with_bits, registers
from raydenoise.kernels.simd import count, fma, lane_numbers, load, minimum, spread, store
from raydenoise.kernels.sizes import LANES

ROWS = 2 * BLOCK
"""Rows of sixteen candidates that are compared at once."""
_BUCKET_ROWS = 8
_BUCKETS = _BUCKET_ROWS * LANES
_LARGEST_FINITE_BITS = 0x7F7FFFFF


def distance_weights(radius: int, slope: float) -> Any:
    """What the cost at each offset is multiplied by: 0 for the reference, infinite out of range."""
    offsets = np.arange(-radius, radius + 1)
    side = offsets.size
    weights = np.full((side + ROWS, side + LANES), np.inf, np.float32)
    weights[:side, :side] = 1 + slope * np.hypot(offsets[:, None], offsets)
    weights[radius, radius] = 0
    return weights


def scratch_size(radius: int) -> int:
    return 3 * (2 * radius + 1 + ROWS) * (2 * radius + 1 + LANES) + 3 * _BUCKETS


@step
def _squared_differences(
    tile: Any, reference: int, first: int, patch: tuple[int, int], floor: float, sums: Registers
) -> None:
    """Between the patch at `reference` and the ROWS × LANES patches from `first` on."""
    channels, height, width = tile.shape
    pixels = tile.flat
    window = registers(ROWS)
    for row in range(ROWS):
        sums[row] = spread(floor)
    for channel in range(channels):
        for x in range(patch[1]):
            column = channel * height * width + x
            # The window slides down, so that each load serves every row of candidates.
            for row in range(1, ROWS):
                window[row] = load(tile, first + column + (row - 1) * width)
            for y in range(patch[0]):
                entering = load(tile, first + column + (y + ROWS - 1) * width)
                for row in range(ROWS - 1, -1, -1):
                    window[row], entering = entering, window[row]
                wanted = spread(pixels[np.uintp(reference + column + y * width)])
                for row in range(ROWS):
                    difference = window[row] - wanted
                    sums[row] = fma(difference, difference, sums[row])


@step
def _bracket(costs: Any, length: int, wanted: int) -> tuple[float, float]:
    """Limits with at most and at least `wanted` costs up to them. Only ties lie between the two."""
    low, high = 0, _LARGEST_FINITE_BITS
    while high - low > 1:
        middle = (low + high) >> 1
        limit = float_with_bits(middle)
        below = 0
        for at in range(0, length, LANES):
            below += count(load(costs, at) <= limit)
        if below == wanted:
            return limit, limit
        low, high = (middle, high) if below < wanted else (low, middle)
    return float_with_bits(low), float_with_bits(high)


@step
def _keep_cheapest(costs: Any, corners: Any, length: int, members: Any) -> None:
    """Of equal costs, the earlier wins."""
    store(costs, length, spread(np.inf))
    certain, tied = _bracket(costs, length, members.size)
    kept = 0
    for candidate in range(length):
        if kept < members.size:
            members[kept] = corners[candidate]
        kept += costs[candidate] <= certain
    for candidate in range(length):
        if kept >= members.size:
            break
        if certain < costs[candidate] <= tied:
            members[kept] = corners[candidate]
            kept += 1


@kernel(
    reads(3),
    types.UniTuple(types.intp, 2),
    reads(1, types.intp),
    reads(1, types.intp),
    types.UniTuple(types.intp, 2),
    reads(2),
    types.float32,
    writes(1),
    writes(2, types.int32),
)
def match(
    tile: Any,
    last_corner: tuple[int, int],
    rows: Any,
    columns: Any,
    patch: tuple[int, int],
    weights: Any,
    floor: float,
    scratch: Any,
    groups: Any,
) -> None:
    """Fills a row of `groups` with flat top-left corners for each reference in rows × columns.

    A cost is (floor + squared differences) × weight; the floor makes the nearest of identical
    patches win. `tile` ends in at least ROWS rows and LANES columns of infinity, which no candidate
    survives touching. Every reference must have enough candidates.
    """
    pitch = tile.shape[2]
    radius = (weights.shape[0] - ROWS) // 2
    room = (weights.size // LANES + 2) * LANES
    minima, costs = scratch[:_BUCKETS], scratch[_BUCKETS:]
    corners, firsts = costs[room:], costs[2 * room :]
    for group in range(rows.size * columns.size):
        y, x = rows[group // columns.size], columns[group % columns.size]
        for at in range(0, _BUCKETS, LANES):
            store(minima, at, spread(np.inf))
        vectors = 0
        for left in range(max(x - radius, 0), min(x + radius, last_corner[1]) + 1, LANES):
            for top in range(max(y - radius, 0), min(y + radius, last_corner[0]) + 1, ROWS):
                first = top * pitch + left
                sums = registers(ROWS)
                _squared_differences(tile, y * pitch + x, first, patch, floor, sums)
                offset = (top - y + radius) * weights.shape[1] + left - x + radius
                for row in range(ROWS):
                    cost = sums[row] * load(weights, offset + row * weights.shape[1])
                    store(costs, vectors * LANES, cost)
                    firsts[np.uintp(vectors)] = first + row * pitch
                    bucket = (vectors & (_BUCKET_ROWS - 1)) * LANES
                    store(minima, bucket, minimum(cost, load(minima, bucket)))
                    vectors += 1

        # The k-th cheapest of the buckets' minima is a limit that few more than k costs are under.
        limit = _bracket(minima, _BUCKETS, groups.shape[1])[1]
        promising = 0
        for index in range(vectors):
            cost = load(costs, index * LANES)
            store(costs, promising * LANES, cost)
            firsts[np.uintp(promising)] = firsts[index]
            promising += count(cost <= limit) > 0
        survivors = 0
        for index in range(promising):
            cost = load(costs, index * LANES)
            cheap = cost <= limit
            store(costs, survivors, compress(cheap, cost))
            store(corners, survivors, compress(cheap, lane_numbers() + firsts[index]))
            survivors += count(cheap)
        _keep_cheapest(costs, corners, survivors, groups[group])
