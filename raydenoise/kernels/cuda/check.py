"""Compares each GPU kernel with the CPU's on a small image, before a process first relies on it."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from raydenoise.core import stopwatch
from raydenoise.core.devices import DeviceError
from raydenoise.core.image import Planes
from raydenoise.kernels import metrics
from raydenoise.kernels.cuda import runtime
from raydenoise.kernels.cuda.nlm import MOST_CHANNELS_PER_THREAD, ROWS
from raydenoise.kernels.cuda.stack import Filter, Shape, Stack, Variant, filtered
from raydenoise.kernels.nlm import filter_tile
from raydenoise.kernels.sizes import whole_vectors

_H = 20.0


def check_filters(settings: Sequence[Filter], shape: Shape) -> None:
    runtime.gpu_count()
    for variant in {Variant.of(setting, shape) for setting in settings}:
        _check_filter(variant)


@cache
@stopwatch.paused()
def check_sums() -> None:
    runtime.gpu_count()
    results = _noise((2, 1, 1, 9, 130))
    stack = Stack(runtime.upload(results), len(results), results.shape[1:])
    reference, limits = results[0] / 2 + 50, (80.0, 130.0)
    expected = [metrics.squared_error(result, reference, limits) for result in results]
    _require_close("PSNR", stack.squared_errors(reference, limits), expected, 1e-5 * max(expected))

    probed = Stack(runtime.upload(2 * results), stack.count, stack.shape)
    products = [metrics.response(result, 2 * result, reference) for result in results]
    _require_close("blind", stack.responses(probed, reference), products, 1e-5 * products[0])

    means = np.full((1, 1, 9, whole_vectors(130)), np.nan, np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(reference[0, 0] - 100, (3, 3))
    means[0, 0, 2:, 2:130] = windows.mean(axis=(2, 3))
    found = stack.dissimilarities(
        reference, means, limits, window=3, centre=100, zero=0, data_range=255
    )
    expected = [
        metrics.dissimilarity(
            result, reference, means, limits, window=3, centre=100, zero=0, data_range=255
        )
        for result in results
    ]
    _require_close("SSIM", found, expected, 1e-4 * max(expected))


@cache
@stopwatch.paused()
def _check_filter(variant: Variant) -> None:
    size, held, is_volume = variant
    channels = held + (held == MOST_CHANNELS_PER_THREAD)
    # The plane crosses from block to block in both directions.
    shape = (2, 2, 3) if is_volume else (1, ROWS + 1, runtime.THREADS + 1)
    planes = _noise((channels, *shape))
    expected = np.empty((1, *planes.shape), np.float32)
    corner = (0, 0, 0)
    filter_tile(planes, corner, shape, expected, corner, h=_H, sigma=9, patch_size=size, radii=[1])
    found = filtered(planes, [Filter(_H, 9, size, 1)]).download()
    _require_close("Non-Local Means", found, expected, 1e-3 * _H)


def _noise(shape: Shape) -> Planes:
    return np.random.default_rng(math.prod(shape)).normal(100, 15, shape).astype(np.float32)


def _require_close(name: str, found: ArrayLike, expected: ArrayLike, tolerance: float) -> None:
    difference = np.abs(np.subtract(found, expected)).max()
    if not difference <= tolerance:
        raise DeviceError(
            f"the GPU's {name} kernel differs from the CPU's by {difference:.3g} on a test image, "
            f"where {tolerance:.3g} is allowed, so it is not used. Use device 'cpu', and check "
            "the driver and numba-cuda"
        )
