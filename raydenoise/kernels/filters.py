"""Blurs, local means and maps of values, on planes with the axes (channel, z, y, x)."""

from functools import lru_cache
from typing import Literal

import numpy as np
from numba import types

from raydenoise.core.image import Array, Planes
from raydenoise.kernels import simd
from raydenoise.kernels.compiling import kernel, reads, step, writes
from raydenoise.kernels.rows import steps
from raydenoise.kernels.simd import Vector

Edge = Literal["reflect", "symmetric"]
"""As in `numpy.pad`: mirrored about the edge pixel, or about its outer side."""

_INDICES, _DOUBLES = reads(1, types.uintp), reads(1, types.float64)
_NO_TAPS = np.empty(0, np.float32)
_BUCKETS = 8192
_RUN = 512  # floats of each channel that stay in the first-level cache


def blurred(planes: Planes, width: float, radius: int, edge: Edge, in_depth: bool) -> Planes:
    """By a Gaussian of standard deviation `width`, cut off at `radius` pixels."""
    # The centre's share is what the others leave, so a constant area stays exactly as it is.
    bell = np.exp(-0.5 * (np.arange(1, radius + 1) / width) ** 2)
    taps = (bell / (1 + 2 * bell.sum())).astype(np.float32)
    channels, depth, height, length = planes.shape
    if in_depth and depth > 1:
        planes = _correlated(planes.reshape(channels, depth, -1), taps, _NO_TAPS, edge)
    flat = _correlated(planes.reshape(-1, height, length), taps, taps, edge)
    return flat.reshape(channels, depth, height, length)


def local_means(planes: Array, side: int) -> Planes:
    """Over squares of an odd `side`, whose edges are "symmetric"."""
    rows, columns = (_padded_indices(n, side // 2, "symmetric") for n in planes.shape[2:])
    source = np.ascontiguousarray(planes, np.float32).reshape(-1, *planes.shape[2:])
    out = np.empty_like(source)
    _local_means(source, rows, columns, np.empty(planes.shape[3]), out)
    return out.reshape(planes.shape)


def mixed(matrix: Array, planes: Planes) -> Planes:
    """Each row of `matrix` gives a channel: a weighted sum of those of `planes`."""
    source = np.ascontiguousarray(planes, np.float32).reshape(len(planes), -1)
    out = np.empty((len(matrix), source.shape[1]), np.float32)
    _mix(np.ascontiguousarray(matrix, np.float32), source, out)
    return out.reshape(len(matrix), *planes.shape[1:])


class Polyline:
    """Linear interpolation that carries on straight past both ends. `x` must not fall."""

    def __init__(self, x: Array, y: Array) -> None:
        self._x, self._y = np.append(x[:-1], np.inf), np.ascontiguousarray(y, np.float64)
        with np.errstate(divide="ignore", invalid="ignore"):  # No value lies in such a segment.
            self._slopes = np.diff(y) / np.diff(x)
        self._density = _BUCKETS / (x[-1] - x[0])
        buckets = ((x[1:-1] - x[0]) * self._density).astype(np.intp)
        self._first_segments = np.searchsorted(buckets, np.arange(_BUCKETS + 1)).astype(np.uintp)

    def __call__(self, values: Planes, out: Planes | None = None) -> Planes:
        """`out` is contiguous, and may be `values`."""
        out = np.empty(values.shape, np.float32) if out is None else out
        source = np.ascontiguousarray(values, np.float32).reshape(-1)
        tables = self._x, self._y, self._slopes, self._first_segments
        _follow(source, *tables, self._density, out.reshape(-1))
        return out


@lru_cache(maxsize=64)
def _padded_indices(length: int, margin: int, edge: Edge) -> Array:
    return np.pad(np.arange(length, dtype=np.uintp), margin, edge)


def _correlated(source: Array, down: Array, across: Array, edge: Edge) -> Array:
    _, height, width = source.shape
    rows = _padded_indices(height, len(down), edge)
    columns = _padded_indices(width if len(across) else 0, len(across), edge)
    line, out = np.empty(width + 2 * len(across), np.float32), np.empty(source.shape, np.float32)
    _correlate(np.ascontiguousarray(source), rows, columns, down, across, line, out)
    return out


@step
def _with_pair(total: Vector, centre: Vector, pair: tuple[Vector, Vector], tap: float) -> Vector:
    """Differences, unlike values, keep their digits beside a large offset."""
    return simd.fma((pair[0] - centre) + (pair[1] - centre), tap, total)


@kernel(reads(3), _INDICES, _INDICES, reads(1), reads(1), writes(1), writes(3))
def _correlate(
    source: Array, rows: Array, columns: Array, down: Array, across: Array, line: Array, out: Array
) -> None:
    """The taps are those on either side of the centre. `rows` and `columns` include margins."""
    count, height, width = source.shape
    margin = len(across)
    for row in range(count * height):
        top, middle = row - row % height, row % height + len(down)
        for x in steps(0, width):
            centre, change = simd.load_first(source, row * width + x, width - x), simd.spread(0)
            for k in range(len(down)):
                above = (top + np.intp(rows[middle - k - 1])) * width + x
                below = (top + np.intp(rows[middle + k + 1])) * width + x
                pair = (
                    simd.load_first(source, above, width - x),
                    simd.load_first(source, below, width - x),
                )
                change = _with_pair(change, centre, pair, down[k])
            simd.store_first(line, margin + x, width - x, centre + change)
        for left in range(margin):
            for x in (left, margin + width + left):
                line[x] = line[margin + np.intp(columns[x])]
        for x in steps(0, width):
            centre, change = simd.load_first(line, margin + x, width - x), simd.spread(0)
            for k in range(margin):
                pair = (
                    simd.load_first(line, margin + x - k - 1, width - x),
                    simd.load_first(line, margin + x + k + 1, width - x),
                )
                change = _with_pair(change, centre, pair, across[k])
            simd.store_first(out, row * width + x, width - x, centre + change)


@kernel(reads(3), _INDICES, _INDICES, writes(1, types.float64), writes(3))
def _local_means(source: Array, rows: Array, columns: Array, sums: Array, out: Array) -> None:
    """Running sums, in float64 so that values leave little behind when they have passed."""
    count, height, width = source.shape
    side = len(rows) - height + 1
    for plane in range(count):
        sums[:] = 0
        for y in range(1 - side, height):
            entering = source[plane, rows[y + side - 1]]
            for x in range(width):
                sums[x] += entering[x]
            if y < 0:
                continue
            total, last, ahead = 0.0, 0.0, columns[side - 1 :]
            for x in range(side - 1):
                total += sums[columns[x]]
            for x in range(width):
                total += sums[ahead[x]] - last
                out[plane, np.uintp(y), x] = total * (1 / side**2)
                last = sums[columns[x]]
            leaving = source[plane, rows[y]]
            for x in range(width):
                sums[x] -= leaving[x]


@kernel(reads(2), reads(2), writes(2))
def _mix(matrix: Array, source: Array, out: Array) -> None:
    size = source.shape[1]
    for start in range(0, size, _RUN):
        for row in range(len(matrix)):
            for x in steps(start, min(start + _RUN, size)):
                total = simd.spread(0)
                for column in range(len(source)):
                    values = simd.load_first(source, column * size + x, size - x)
                    total = simd.fma(values, matrix[row, column], total)
                simd.store_first(out, row * size + x, size - x, total)


@kernel(reads(1), _DOUBLES, _DOUBLES, _DOUBLES, _INDICES, types.float64, writes(1))
def _follow(
    values: Array, x: Array, y: Array, slopes: Array, firsts: Array, density: float, out: Array
) -> None:
    """A value's bucket names the first segment that it can lie in, which is mostly the one."""
    one, start = np.uintp(1), x[0]
    for i in range(len(values)):
        value = np.float64(values[i])
        place = (value - start) * density
        segment = firsts[np.uintp(np.intp(min(place, _BUCKETS))) if place > 0 else np.uintp(0)]
        segment += np.uintp(x[segment + one] < value)  # a branch here would often be mispredicted
        while x[segment + one] < value:
            segment += one
        out[i] = y[segment] + slopes[segment] * (value - x[segment])
