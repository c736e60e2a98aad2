"""The sums behind the scores, of a result as it will be once rounded and clipped."""

from collections.abc import Callable
from functools import cache

from numba import types

from raydenoise.core.image import Array, Limits, Planes
from raydenoise.kernels import simd
from raydenoise.kernels.compiling import kernel, reads, step, writes
from raydenoise.kernels.rows import no_history, sliding_sum, sum_ring
from raydenoise.kernels.scratch import scratch
from raydenoise.kernels.simd import Vector
from raydenoise.kernels.sizes import LANES, whole_vectors

_PAIR = types.UniTuple(types.float64, 2)
# Longer float32 sums would lose digits.
_BLOCK = 64 * LANES


@step
def _received(values: Vector, limits: Limits) -> Vector:
    if limits[0] == limits[1]:
        return values
    # In this order of operands, NaN stays NaN.
    return simd.minimum(limits[1], simd.maximum(limits[0], simd.rint(values)))


@kernel(reads(4), reads(4), _PAIR)
def squared_error(result: Planes, reference: Planes, limits: Limits) -> float:
    """The sum over the pixels where `reference` is not NaN."""
    total = 0.0
    for block in range(0, result.size, _BLOCK):
        sums = simd.spread(0)
        for i in range(block, min(block + _BLOCK, result.size), LANES):
            left = result.size - i
            truth = simd.load_first(reference, i, left)
            error = _received(simd.load_first(result, i, left), limits) - truth
            counts = (truth == truth) & (simd.lane_numbers() < left)
            sums += simd.where(counts, error * error, 0)
        total += simd.total(sums)
    return total


@kernel(reads(4), reads(4), reads(4))
def response(result: Planes, probed: Planes, step: Planes) -> float:
    """Σ step × (probed − result)."""
    total = 0.0
    for block in range(0, result.size, _BLOCK):
        sums = simd.spread(0)
        for i in range(block, min(block + _BLOCK, result.size), LANES):
            left = result.size - i
            change = simd.load_first(probed, i, left) - simd.load_first(result, i, left)
            sums = simd.fma(simd.load_first(step, i, left), change, sums)
        total += simd.total(sums)
    return total


def ssim_constants(data_range: float, count: int) -> tuple[float, float]:
    """For windows of `count` pixels. Scaling the second equals using sample variances."""
    return (0.01 * data_range) ** 2, (0.03 * data_range) ** 2 * max(count - 1, 1) / count


def dissimilarity(
    result: Planes,
    reference: Planes,
    means: Planes,
    limits: Limits,
    *,
    window: int,
    centre: float,
    zero: float,
    data_range: float,
) -> float:
    """The sum of 1 − SSIM over the windows whose entry in `means` is not NaN.

    `means` holds the mean of `reference` − `centre` at each window's last pixel, in rows of whole
    vectors. `zero` is the working value of the user's 0.
    """
    _, depth, height, width = result.shape
    rows = window * (1 + height * (depth > 1))
    with scratch(3 * whole_vectors(width) * rows) as memory:
        add_up = _dissimilarity_kernel(window, depth > 1)
        constants = ssim_constants(data_range, window ** (2 + (depth > 1)))
        return add_up(result, reference, means, memory, limits, (centre, zero), constants)


@cache
def _dissimilarity_kernel(window: int, is_volume: bool) -> Callable[..., float]:
    arguments = (reads(4), reads(4), reads(4), writes(1), _PAIR, _PAIR, _PAIR)
    count = window ** (2 + is_volume)

    @kernel(*arguments, variant=f"-{window}-{2 + is_volume}d")
    def add_up(
        result: Planes,
        reference: Planes,
        means: Planes,
        memory: Array,
        limits: Limits,
        levels: tuple[float, float],
        constants: tuple[float, float],
    ) -> float:
        channels, depth, height, width = result.shape
        centre, zero = levels
        padded = means.shape[3]
        # The three moments of a vector lie side by side, in a ring of rows and one of planes.
        row, plane = 3 * padded, 3 * padded * height
        total = 0.0
        for line in range(channels * depth * height):
            y, z = line % height, line // height % depth
            row_slot, plane_slot = y % window * row, z % window * plane
            _sum_along_row(
                result, reference, line * width, memory, row_slot, limits, centre, window
            )
            if y < window - 1:
                continue
            ring, stride, newest = 0, row, row_slot
            if is_volume:
                ring, stride, newest = (window + y) * row, plane, plane_slot
                for x in range(0, row, LANES):
                    sums = sum_ring(memory, x, row, row_slot, window)
                    simd.store(memory, ring + newest + x, sums)
                if z < window - 1:
                    continue
            losses = simd.spread(0)
            for x in range(0, padded, LANES):
                mean = simd.load(means, line * padded + x)
                moments = (
                    sum_ring(memory, ring + 3 * x, stride, newest, window),
                    sum_ring(memory, ring + 3 * x + LANES, stride, newest, window),
                    sum_ring(memory, ring + 3 * x + 2 * LANES, stride, newest, window),
                )
                loss = _window_loss(moments, mean, count, centre - zero, constants)
                losses += simd.where(mean == mean, loss, 0)
            total += simd.total(losses)
        return total

    return add_up


@step
def _sum_along_row(
    result: Planes,
    reference: Planes,
    source: int,
    memory: Array,
    target: int,
    limits: Limits,
    centre: float,
    window: int,
) -> None:
    """Sliding sums of the error, of its square, and of both images' squares."""
    width = result.shape[3]
    errors = squares = energies = no_history()
    for x in range(0, width, LANES):
        ours = _received(simd.load_first(result, source + x, width - x), limits)
        truth = simd.load_first(reference, source + x, width - x)
        error, ours, truth = ours - truth, ours - centre, truth - centre
        sums, errors = sliding_sum(errors, error, window)
        simd.store(memory, target + 3 * x, sums)
        sums, squares = sliding_sum(squares, error * error, window)
        simd.store(memory, target + 3 * x + LANES, sums)
        sums, energies = sliding_sum(energies, simd.fma(ours, ours, truth * truth), window)
        simd.store(memory, target + 3 * x + 2 * LANES, sums)


@step
def _window_loss(
    moments: tuple[Vector, Vector, Vector],
    mean: Vector,
    count: int,
    level: float,
    constants: tuple[float, float],
) -> Vector:
    """1 − SSIM. Its two factors are written as 1 − a ratio, which float32 keeps precise."""
    bias = moments[0] * (1 / count)
    our_mean = mean + bias
    error_variance = moments[1] * (1 / count) - bias * bias
    variances = moments[2] * (1 / count) - simd.fma(mean, mean, our_mean * our_mean)
    mean, our_mean = mean + level, our_mean + level
    brightness = simd.fma(mean, mean, simd.fma(our_mean, our_mean, constants[0]))
    contrast = simd.maximum(variances, 0) + constants[1]
    luminance, structure = bias * bias / brightness, error_variance / contrast
    return simd.fma(1 - luminance, structure, luminance)
