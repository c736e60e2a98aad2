"""Non-Local Means on one tile. docs/nlm.md explains the method."""

from collections.abc import Sequence

from numba import types

from raydenoise.core.image import Array, Planes
from raydenoise.kernels import simd
from raydenoise.kernels.compiling import kernel, reads, step, writes
from raydenoise.kernels.nlm_layout import LAYOUT, Layout, lay_out, row_start
from raydenoise.kernels.nlm_pairs import decay_for, offset_pairs, pair_kernel
from raydenoise.kernels.rows import steps
from raydenoise.kernels.scratch import scratch
from raydenoise.kernels.sizes import Triple

# Sums start here and not at 0, where tiny weights would make them denormal, which is slow.
_EMPTY_SUM = 2.0**-100


def filter_tile(
    planes: Planes,
    corner: Triple,
    shape: Triple,
    out: Planes,
    out_corner: Triple,
    *,
    h: float,
    sigma: float,
    patch_size: int,
    radii: Sequence[int],
) -> None:
    """Filters a box of `planes` into `out[k]` for the k-th of the ascending `radii`."""
    channels, is_volume = len(planes), planes.shape[1] > 1
    layout = lay_out(channels, shape, is_volume, patch_size, radii[-1])
    decay = decay_for(h, sigma, channels * patch_size ** (3 if is_volume else 2))
    add_pairs = pair_kernel(patch_size, layout.usual_channels, is_volume)
    with scratch(layout.size) as memory:
        _start(memory, layout, planes, corner)
        for index, (done, radius) in enumerate(zip([0, *radii], radii, strict=False)):
            add_pairs(memory, layout, channels, offset_pairs(done, radius, is_volume), decay)
            _finish(memory, layout, out[index], out_corner)


_TRIPLE = types.UniTuple(types.intp, 3)


@step
def _mirrored(index: int, length: int) -> int:
    while not 0 <= index < length:
        index = 0 if length == 1 else -index if index < 0 else 2 * (length - 1) - index
    return index


@kernel(writes(1), LAYOUT, reads(4), _TRIPLE)
def _start(memory: Array, at: Layout, planes: Planes, corner: Triple) -> None:
    """Copies the tile in with its margins, and gives each pixel itself as its only neighbour."""
    channels, depth, height, width = planes.shape
    left = corner[2]
    first, last = max(-at.margin, -left), min(at.width + at.margin, width - left)
    for c in range(channels):
        for z in range(-at.z_margin, at.depth + at.z_margin):
            source_z = _mirrored(corner[0] + z, depth)
            for y in range(-at.margin, at.height + at.margin):
                source_y = _mirrored(corner[1] + y, height)
                source = ((c * depth + source_z) * height + source_y) * width + left
                row = row_start(at, z, y) + c * at.channel
                for x in steps(first, last):
                    values = simd.load_first(planes, source + x, last - x)
                    simd.store_first(memory, row + x, last - x, values)
                for x in range(-at.margin, first):
                    memory[row + x] = planes[c, source_z, source_y, _mirrored(left + x, width)]
                for x in range(last, at.width + at.margin):
                    memory[row + x] = planes[c, source_z, source_y, _mirrored(left + x, width)]
                for i in steps(row, row + at.width):
                    simd.store(memory, i + at.to_sums, simd.spread(_EMPTY_SUM))
                    if c == 0:
                        simd.store(memory, i + at.to_totals, simd.spread(1))


@kernel(writes(1), LAYOUT, writes(4), _TRIPLE)
def _finish(memory: Array, at: Layout, out: Planes, corner: Triple) -> None:
    channels, depth, height, width = out.shape
    for z in range(at.depth):
        for y in range(at.height):
            row = row_start(at, z, y)
            for c in range(channels):
                target = ((c * depth + corner[0] + z) * height + corner[1] + y) * width + corner[2]
                for x in steps(0, at.width):
                    i = row + c * at.channel + x
                    change = simd.load(memory, i + at.to_sums) - _EMPTY_SUM
                    change /= simd.load(memory, row + x + at.to_totals)
                    simd.store_first(out, target + x, at.width - x, simd.load(memory, i) + change)
