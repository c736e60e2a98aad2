"""The inner loops of Non-Local Means: distances, weights and sums, for two offsets at a time."""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numba import types

from raydenoise.core.image import Array
from raydenoise.kernels import simd
from raydenoise.kernels.compiling import kernel, reads, step, writes
from raydenoise.kernels.nlm_layout import LAYOUT, Layout, row_start, usual_channel
from raydenoise.kernels.readers import read, reader
from raydenoise.kernels.rows import next_slot, no_history, sliding_sum, steps, sum_ring
from raydenoise.kernels.simd import Vector
from raydenoise.kernels.sizes import LANES

Decay = tuple[float, float]
"""The slope and intercept that turn a patch's sum of squares into a weight's exponent."""

# Exponents are in the form that `simd.power_parts` takes.
_OCTAVE = 2.0**23
_FULL_WEIGHT = 127 * _OCTAVE
# 2^(m − 1) for m from 1 to 2: exact at both ends, and within 0.011% between them.
_CUBIC = (0.0782680511, -0.00849699974, 0.477614164, 0.452614784)


def decay_for(h: float, sigma: float, terms: int) -> Decay:
    """For patches of `terms` squared differences."""
    # The caps keep both numbers finite in float32, whatever h and sigma are.
    free = min(2 * sigma * sigma * terms, 1e37)
    slope = min(_OCTAVE * math.log2(math.e) / max(terms * h * h, 1e-300), 1e37 / max(free, 1))
    return -slope, _FULL_WEIGHT + slope * free


@lru_cache(maxsize=256)
def offset_pairs(inner: int, outer: int, is_volume: bool) -> Array:
    """The offsets beyond one radius and up to another, ring by ring: (pair, 2, [dz, dy, dx]).

    One of t and −t stands for both. Mirror images in x, which read the same rows, make a pair.
    The zero offset, which gets no weight, keeps an odd one company.
    """
    offsets = []
    for ring in range(inner + 1, outer + 1):
        unmirrored = [(0, 0, ring)]
        for dz, dy in product(range(ring * is_volume + 1), range(-ring, ring + 1)):
            on_face = ring in (dz, abs(dy))
            if (dz, dy) > (0, 0):
                for dx in range(1 if on_face else ring, ring + 1):
                    offsets += [(dz, dy, dx), (dz, dy, -dx)]
                unmirrored += [(dz, dy, 0)] * on_face
        offsets += unmirrored + [(0, 0, 0)] * (len(unmirrored) % 2)
    return np.array(offsets, np.intp).reshape(-1, 2, 3)


@cache
def pair_kernel(size: int, usual_channels: int, is_volume: bool) -> Callable[..., None]:
    """A kernel with the patch built in, and the channels too unless `usual_channels` is 0."""
    decay_type = types.UniTuple(types.float64, 2)
    arguments = writes(1), LAYOUT, types.intp, reads(3, types.intp), decay_type
    usual_stride, extra_axes = usual_channel(is_volume), int(is_volume)

    @kernel(*arguments, variant=f"-{size}-{usual_channels}-{2 + is_volume}d")
    def add_pairs(memory: Array, at: Layout, channels: int, pairs: Array, decay: Decay) -> None:
        stride = usual_stride if usual_channels else at.channel
        form = _Form(size, extra_axes, usual_channels or channels, stride, usual_channels)
        _add_pairs(memory, at, form, pairs, decay)

    return add_pairs


class _Form(NamedTuple):
    """Constants once the steps are inlined. In a tuple, numba types the steps once for all."""

    size: int
    is_volume: int
    channels: int
    stride: int
    """From one channel to the next. As a constant it lets them share an address register."""
    kept_rows: int


class _Offset(NamedTuple):
    """Links a near pixel to a far one. Their weight is kept at the near row and the left column."""

    dz: int
    dy: int
    lag: int
    """Rows from the near pixel to the far one."""
    shift: int
    """Floats from the near pixel to the far one."""
    near_x: int
    far_x: int
    """How far each pixel lies to the right of their weight."""


@step
def _add_pairs(memory: Array, at: Layout, form: _Form, pairs: Array, decay: Decay) -> None:
    for k in range(len(pairs)):
        a = _placed(at, pairs[k, 0, 0], pairs[k, 0, 1], pairs[k, 0, 2])
        b = _placed(at, pairs[k, 1, 0], pairs[k, 1, 1], pairs[k, 1, 2])
        _add_pair(memory, at, form, a, b, decay)


@step
def _placed(at: Layout, dz: int, dy: int, dx: int) -> _Offset:
    lag = dz * at.plane_rows + dy
    return _Offset(dz, dy, lag, lag * at.row + dx, max(-dx, 0), max(dx, 0))


@step
def _add_pair(memory: Array, at: Layout, form: _Form, a: _Offset, b: _Offset, decay: Decay) -> None:
    """Streams down the rows that hold a pixel of the tile, or the near partner of one."""
    size = form.size
    front, top, bottom = -max(a.dz, b.dz), -max(a.dy, b.dy, 0), at.height - min(a.dy, b.dy, 0)
    leftmost = -max(a.near_x, a.far_x, b.near_x, b.far_x)
    summed = (leftmost - (size - 1)) & -LANES, at.width
    left, right = leftmost & -LANES, (at.width + LANES - 1) & -LANES
    # A patch's sum is complete when its last plane, row and column have been read.
    ahead = at.lead * (form.is_volume * at.plane_rows * at.row + at.row + 1)
    ring_plane = at.plane_rows * at.ring_row
    weight_rows = max(a.lag, b.lag) + 1
    row_slot = plane_slot = 0
    for z in range(front - (size - 1) * form.is_volume, at.depth):
        plane_slot = next_slot(plane_slot, ring_plane, size)
        slot = (z - front) * at.plane_rows % weight_rows * at.ring_row
        for y in range(top - (size - 1), bottom):
            row = row_start(at, z, y)
            row_slot = next_slot(row_slot, at.ring_row, size)
            _sum_along_row(memory, form, row + ahead, a, b, at.row_sums + row_slot, summed)
            if y < top:
                continue
            ring, stride, newest = at.row_sums, at.ring_row, row_slot
            if form.is_volume:
                ring, stride, newest = at.plane_sums + (y - top) * stride, ring_plane, plane_slot
                for x in steps(2 * left, 2 * right):
                    sums = sum_ring(memory, at.row_sums + x, at.ring_row, row_slot, size)
                    simd.store(memory, ring + newest + x, sums)
                if z < front:
                    continue
            slot = next_slot(slot, at.ring_row, weight_rows)
            ring_a, ring_b = at.weights, at.weights + at.ring_row // 2
            for x in steps(left, right):
                sums_a = sum_ring(memory, ring + 2 * x, stride, newest, size)
                sums_b = sum_ring(memory, ring + 2 * x + LANES, stride, newest, size)
                simd.store(memory, ring_a + slot + x, _weight(sums_a, decay, a))
                simd.store(memory, ring_b + slot + x, _weight(sums_b, decay, b))
            if z >= 0 and 0 <= y < at.height:
                weights_a = _weights_at(at, ring_a, slot, weight_rows, a)
                weights_b = _weights_at(at, ring_b, slot, weight_rows, b)
                _accumulate(memory, at, form, row, (a.shift, b.shift), weights_a + weights_b)


@step
def _weights_at(at: Layout, ring: int, slot: int, rows: int, offset: _Offset) -> tuple[int, int]:
    """Where a row finds the weights of its neighbours at + and at − the offset."""
    earlier = slot - offset.lag * at.ring_row
    if earlier < 0:
        earlier += rows * at.ring_row
    return ring + slot - offset.near_x, ring + earlier - offset.far_x


@step
def _sum_along_row(
    memory: Array, form: _Form, row: int, a: _Offset, b: _Offset, target: int, span: tuple[int, int]
) -> None:
    history_a = history_b = no_history()
    for x in steps(span[0], span[1]):
        squares_a = _squared_difference(memory, row + x + a.near_x, a.shift, form)
        squares_b = _squared_difference(memory, row + x + b.near_x, b.shift, form)
        sums_a, history_a = sliding_sum(history_a, squares_a, form.size)
        sums_b, history_b = sliding_sum(history_b, squares_b, form.size)
        simd.store(memory, target + 2 * x, sums_a)
        simd.store(memory, target + 2 * x + LANES, sums_b)


@step
def _squared_difference(memory: Array, i: int, shift: int, form: _Form) -> Vector:
    difference = simd.load(memory, i + shift) - simd.load(memory, i)
    squares = difference * difference
    for _ in range(1, form.channels):
        i += form.stride
        difference = simd.load(memory, i + shift) - simd.load(memory, i)
        squares = simd.fma(difference, difference, squares)
    return squares


@step
def _weight(sums: Vector, decay: Decay, offset: _Offset) -> Vector:
    ceiling = _FULL_WEIGHT if offset.shift else 0.0
    power, m = simd.power_parts(simd.clip_positive(simd.fma(sums, decay[0], decay[1]), ceiling))
    return power * simd.fma(simd.fma(simd.fma(m, _CUBIC[0], _CUBIC[1]), m, _CUBIC[2]), m, _CUBIC[3])


@step
def _accumulate(
    memory: Array,
    at: Layout,
    form: _Form,
    row: int,
    shifts: tuple[int, int],
    weights: tuple[int, ...],
) -> None:
    """Adds the neighbours at ± two offsets. Differences, unlike values, stay precise near 65535."""
    stride, sums = form.stride, row + at.to_sums
    totals = sums + form.channels * stride
    pixels = reader(memory, row, stride, form.kept_rows)
    neighbours = (
        reader(memory, row + shifts[0], stride, form.kept_rows),
        reader(memory, row - shifts[0], stride, form.kept_rows),
        reader(memory, row + shifts[1], stride, form.kept_rows),
        reader(memory, row - shifts[1], stride, form.kept_rows),
    )
    for x in steps(0, at.width):
        w = (
            simd.load(memory, weights[0] + x),
            simd.load(memory, weights[1] + x),
            simd.load(memory, weights[2] + x),
            simd.load(memory, weights[3] + x),
        )
        added = (w[0] + w[1]) + (w[2] + w[3])
        simd.store(memory, totals + x, simd.load(memory, totals + x) + added)
        for c in range(form.channels):
            pixel, change = read(pixels, c, x), simd.load(memory, sums + c * stride + x)
            change = simd.fma(w[0], read(neighbours[0], c, x) - pixel, change)
            change = simd.fma(w[1], read(neighbours[1], c, x) - pixel, change)
            change = simd.fma(w[2], read(neighbours[2], c, x) - pixel, change)
            change = simd.fma(w[3], read(neighbours[3], c, x) - pixel, change)
            simd.store(memory, sums + c * stride + x, change)
