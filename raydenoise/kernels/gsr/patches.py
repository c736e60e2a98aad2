"""Moves patches between a tile and the lanes of a (patch, pixel, lane) array."""

from typing import Any

from numba import types

from raydenoise.kernels.compiling import kernel, reads, step, writes
from raydenoise.kernels.gsr.vectors import registers, transpose
from raydenoise.kernels.simd import lane_numbers, load, spread, store, where
from raydenoise.kernels.sizes import LANES


@step
def gather_residuals(
    tile: Any, groups: Any, patch: tuple[int, int], staging: Any, residuals: Any
) -> None:
    """Each group's patches less their mean, then zeros. Spare lanes repeat the last group."""
    channels, height, width = tile.shape
    members = groups.shape[1]
    pixels = channels * patch[0] * patch[1]
    pitch = residuals.shape[1] * LANES
    for member in range(members):
        for lane in range(LANES):
            corner = groups[min(lane, groups.shape[0] - 1), member]
            at = lane * staging.shape[1]
            # Each row is written over what the one before carried past the patch's edge.
            for channel in range(channels):
                for y in range(patch[0]):
                    store(staging, at, load(tile, corner + (channel * height + y) * width))
                    at += patch[1]
            store(staging, at, spread(0))
        for pixel in range(0, pixels, LANES):
            square = registers(LANES)
            for lane in range(LANES):
                square[lane] = load(staging, lane * staging.shape[1] + pixel)
            transpose(square)
            for offset in range(LANES):
                store(residuals, member * pitch + (pixel + offset) * LANES, square[offset])
    for first in range(0, pixels * LANES, 4 * LANES):
        means = registers(4)
        for member in range(members):
            for offset in range(4):
                means[offset] += load(residuals, member * pitch + first + offset * LANES)
        for offset in range(4):
            means[offset] /= members
        for member in range(members):
            for offset in range(4):
                at = member * pitch + first + offset * LANES
                store(residuals, at, load(residuals, at) - means[offset])
    for at in range(members * pitch, residuals.size, LANES):
        store(residuals, at, spread(0))


@step
def scatter(patches: Any, groups: Any, patch: tuple[int, int], staging: Any, sums: Any) -> None:
    """Adds each patch to the place that it was gathered from."""
    channels, height, width = sums.shape
    inside = lane_numbers() < patch[1]
    for member in range(groups.shape[1]):
        for pixel in range(0, channels * patch[0] * patch[1], LANES):
            square = registers(LANES)
            for offset in range(LANES):
                square[offset] = load(patches, (member * patches.shape[1] + pixel + offset) * LANES)
            transpose(square)
            for lane in range(LANES):
                store(staging, lane * staging.shape[1] + pixel, square[lane])
        for lane in range(groups.shape[0]):
            corner = groups[lane, member]
            source = lane * staging.shape[1]
            for channel in range(channels):
                for y in range(patch[0]):
                    at = corner + (channel * height + y) * width
                    store(sums, at, load(sums, at) + where(inside, load(staging, source), 0))
                    source += patch[1]


@kernel(reads(2, types.int32), types.UniTuple(types.intp, 2), writes(2))
def count_estimates(groups: Any, patch: tuple[int, int], counts: Any) -> None:
    """How many of the patches cover each pixel. `counts` starts as zeros, in whole vectors."""
    width = counts.shape[1]
    top_row = where(lane_numbers() < patch[1], 1, 0)
    for member in range(groups.shape[1]):
        for group in range(groups.shape[0]):
            corner = groups[group, member]
            store(counts, corner, load(counts, corner) + top_row)
    # Upwards, so that each sum reads only rows that are yet to be replaced.
    for y in range(counts.shape[0] - 1, 0, -1):
        for at in range(y * width, (y + 1) * width, LANES):
            covering = load(counts, at)
            for above in range(1, min(patch[0], y + 1)):
                covering += load(counts, at - above * width)
            store(counts, at, covering)
