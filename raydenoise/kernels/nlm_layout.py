"""Where Non-Local Means keeps one tile's working arrays, all in one block of scratch memory."""

from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from numba import types

from raydenoise.kernels.compiling import step
from raydenoise.kernels.readers import MOST_KEPT_ROWS
from raydenoise.kernels.sizes import LANES, whole_vectors


class Layout(NamedTuple):
    """Sizes and flat positions, in floats. Every row of sums and weights starts a vector."""

    depth: int
    height: int
    width: int
    margin: int
    z_margin: int
    lead: int
    """How far a patch extends past its centre."""

    row: int
    """From one row to the next. A row's left margin ends the row before it."""
    plane_rows: int
    channel: int
    ring_row: int
    """The rings hold two offsets: vector by vector for sums, half a row each for weights."""

    pixels: int
    """The tile's first pixel, amid its mirrored margins."""
    to_sums: int
    """From a pixel to its Σ weight × (neighbour − pixel)."""
    to_totals: int
    """From a pixel of the first channel to its Σ weight."""
    row_sums: int
    """A ring of the last rows of squared differences, summed along x."""
    plane_sums: int
    """For volumes, a ring of the last planes of them, summed along x and y."""
    weights: int
    """A ring of rows of weights, which wait there for the second pixel of their pair."""
    size: int
    usual_channels: int
    """The number of channels if they are few and `usual_channel` apart, and otherwise 0."""


LAYOUT = types.NamedUniTuple(types.intp, len(Layout._fields), Layout)


def usual_channel(is_volume: bool) -> int:
    """Room for a channel of an ordinary tile, off the powers of two at which caches collide."""
    return (5 if is_volume else 1) * 2**16 + 9 * LANES


@lru_cache(maxsize=1024)
def lay_out(
    channels: int, shape: tuple[int, int, int], is_volume: bool, patch_size: int, radius: int
) -> Layout:
    depth, height, width = shape
    margin = radius + patch_size // 2
    z_margin = margin * is_volume
    row = whole_vectors(width + 2 * margin)
    plane_rows = height + 2 * margin
    lead = (patch_size - 1) // 2
    ring_margin = whole_vectors(radius + patch_size - 1)
    ring_row = 2 * (ring_margin + whole_vectors(width))
    channel = (depth + 2 * z_margin) * plane_rows * row
    is_usual = channels <= MOST_KEPT_ROWS and channel <= usual_channel(is_volume)
    if is_usual:
        channel = usual_channel(is_volume)
    # Lanes whose results are dropped may read this far beyond the margins.
    guard = whole_vectors(margin) + 4 * LANES
    sizes = (
        guard,
        channels * channel,
        channels * channel,
        channel + guard + 2 * ring_margin,
        patch_size * ring_row,
        patch_size * plane_rows * ring_row * is_volume,
        (radius * plane_rows * is_volume + radius + 1) * ring_row + guard,
    )
    pixels, sums, totals, row_sums, plane_sums, weights, size = accumulate(sizes)
    # Sliding sums lag by `lead`. Moving the pixels instead aligns both their loads and the sums.
    first_pixel = pixels - lead + (z_margin * plane_rows + margin) * row
    return Layout(
        *(depth, height, width, margin, z_margin, lead),
        *(row, plane_rows, channel, ring_row),
        *(first_pixel, sums - pixels + lead, totals - pixels + lead),
        *(row_sums, plane_sums, weights, size),
        channels * is_usual,
    )


@step
def row_start(at: Layout, z: int, y: int) -> int:
    return at.pixels + (z * at.plane_rows + y) * at.row
