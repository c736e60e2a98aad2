"""Non-Local Means with a setting of the user's choice."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from raydenoise.core.devices import asks_for_gpu
from raydenoise.core.image import Array, Image, Units, channels_first, checked_array
from raydenoise.core.noise import NoiseModel
from raydenoise.core.threads import thread_count, thread_map
from raydenoise.denoisers._nlm_tiles import (
    Box,
    NlmSetting,
    check_depth,
    cover,
    denoise_box,
    tile_shape,
    useful_threads,
)
from raydenoise.kernels.scratch import scratch


def nlm(
    image: ArrayLike,
    *,
    h: float,
    patch_size: int = 5,
    patch_distance: int = 7,
    sigma: float = 0.0,
    separate_channels: bool = False,
    channel_axis: int | None = None,
    workers: int | None = None,
    device: str = "cpu",
) -> Array:
    """Replaces each pixel by a mean of its neighbours, weighted by how alike their patches are.

    A neighbour's weight is exp(−max(D − 2 sigma², 0) / h²), where D is the mean squared
    difference of the two patches. Time grows with the number of neighbours, (2 patch_distance + 1)²
    in a plane, and hardly with the patch size. After Buades, Coll and Morel (2005).

    Args:
        image: A plane or a volume of any real dtype. NaN and infinities stay as they are.
        h: The strength, in the image's units. Start near the noise's standard deviation.
        patch_size: The side of a patch, from 1 to 31, odd or even.
        patch_distance: How far neighbours lie along each axis: up to 100, or 20 in a volume.
        sigma: The noise's standard deviation, if it is to be discounted from D.
        separate_channels: Gives each channel its own weights.
        channel_axis: The axis of the channels, if there is one.
        workers: The number of threads; all usable cores if None. It never changes the result.
        device: "cpu", or "cuda" for an NVIDIA GPU.

    Returns:
        An array of the image's shape, dtype and units. Integers are rounded, then clipped.
    """
    on_gpu = asks_for_gpu(device)
    setting = NlmSetting.checked(
        vars(NlmSetting(h, patch_size, patch_distance, sigma, separate_channels))
    )
    array = checked_array(image)
    source = channels_first(array, channel_axis)
    check_depth(source.shape[1], setting.patch_distance)
    threads = useful_threads(source.shape, setting.patch_distance, thread_count(workers))
    units = Units.of(source)
    result = np.empty_like(array)
    target = channels_first(result, channel_axis)
    if on_gpu:
        _deliver_from_gpu(source, units, setting, target)
        return result
    deliver = partial(_deliver, source, units, setting, target=target, workers=threads)
    thread_map(deliver, _blocks(source, setting), threads)
    return result


def _blocks(source: Array, setting: NlmSetting) -> Sequence[Box]:
    """Groups of four tiles, which are converted to working values and back together."""
    channels, depth, height, width = source.shape
    deep, high, wide = tile_shape(channels, depth > 1, setting.reach)
    return cover((depth, height, width), (deep, 2 * high, 2 * wide))


def _deliver(
    source: Array, units: Units, setting: NlmSetting, block: Box, target: Array, workers: int
) -> None:
    part, within = _surroundings(source, units, block, setting.reach)
    if part.valid is not None:
        # A gap within reach is filled from a pixel that may lie √2 times as far again.
        part, within = _surroundings(source, units, block, 3 * setting.reach)
    shape = (1, len(source), *block.shape)
    with scratch(math.prod(shape)) as memory:
        out = memory.reshape(shape)
        denoise_box(part, within, setting, [setting.patch_distance], out, workers)
        place, inside = _region(block, 0), _region(within, 0)
        # One by one, because NumPy would otherwise run its inner loop across interleaved channels.
        for c, denoised in enumerate(out[0]):
            valid = None if part.valid is None else part.valid[c][inside]
            target[c][place] = Image(denoised, units, valid).deliver(denoised, source[c][place])


def _deliver_from_gpu(source: Array, units: Units, setting: NlmSetting, target: Array) -> None:
    from raydenoise.denoisers._nlm_gpu import NonLocalMeansOnGpu

    image = Image.of(source, units)
    ((_, denoised),) = NonLocalMeansOnGpu().denoise(image, NoiseModel.white(1), [vars(setting)])
    target[...] = image.deliver(denoised, source)


def _surroundings(source: Array, units: Units, block: Box, margin: int) -> tuple[Image, Box]:
    """The block with as much of its margin as exists, and its place in there."""
    z, y, x = (min(start, margin) for start in block.corner)
    return Image.of(source[:, *_region(block, margin)], units), Box((z, y, x), block.shape)


def _region(box: Box, margin: int) -> tuple[slice, ...]:
    spans = zip(box.corner, box.shape, strict=True)
    return tuple(slice(max(at - margin, 0), at + size + margin) for at, size in spans)
