"""Non-Local Means on a GPU. Importing this needs numba-cuda."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from raydenoise.core.devices import DeviceError
from raydenoise.core.image import Image, Planes
from raydenoise.core.noise import NoiseModel
from raydenoise.core.space import Params
from raydenoise.denoisers._nlm_tiles import NlmSetting, check_depth
from raydenoise.denoisers.nlm import NonLocalMeans
from raydenoise.kernels.cuda import runtime
from raydenoise.kernels.cuda.check import check_filters, check_sums
from raydenoise.kernels.cuda.nlm import ROWS
from raydenoise.kernels.cuda.stack import (
    MOST_RESULTS,
    Filter,
    Region,
    Shape,
    Stack,
    filtered,
    margin_for,
    padded_shape,
)

# Besides its inputs, an objective keeps about as much again on the GPU, and two references.
_COPIES_PER_INPUT = 4
_MOST_FLOATS_DOWNLOADED_AT_ONCE = 2**25


@dataclass(frozen=True)
class NonLocalMeansOnGpu(NonLocalMeans):
    """Brings each result back to the host. An image that is too large is filtered in tiles."""

    def denoise(
        self, image: Image, noise: NoiseModel, batch: Sequence[Params], workers: int = 1
    ) -> Iterator[tuple[int, Planes]]:
        planes, settings = image.planes, _filters(image, batch)
        room = min(runtime.floats_per_lot(), _MOST_FLOATS_DOWNLOADED_AT_ONCE)
        results = (_in_tiles(planes, some) for some in _lots(settings, room // planes.size))
        yield from enumerate(itertools.chain.from_iterable(results))


def stacks(images: Sequence[Image], batch: Sequence[Params]) -> Iterator[list[Stack]] | None:
    """For images of one shape and units. None if they do not fit on the card."""
    shape, settings = images[0].planes.shape, _filters(images[0], batch)
    room = runtime.floats_per_lot() // len(images)
    if (
        _COPIES_PER_INPUT * math.prod(padded_shape(shape, margin_for(settings), shape[1] > 1))
        > room
    ):
        return None
    check_sums()
    return (
        [filtered(image.planes, some) for image in images]
        for some in _lots(settings, room // math.prod(shape))
    )


def _filters(image: Image, batch: Sequence[Params]) -> list[Filter]:
    """Also checks the kernels that they need."""
    scale, filters = image.units.scale, []
    for setting in map(NlmSetting.checked, batch):
        check_depth(image.planes.shape[1], setting.patch_distance)
        sizes = setting.patch_size, setting.patch_distance, setting.separate_channels
        filters.append(Filter(setting.h / scale, setting.sigma / scale, *sizes))
    check_filters(filters, image.planes.shape)
    return filters


def _lots(settings: list[Filter], most: int) -> list[list[Filter]]:
    size = min(max(most, 1), MOST_RESULTS)
    return [settings[first : first + size] for first in range(0, len(settings), size)]


def _in_tiles(planes: Planes, settings: list[Filter]) -> Planes:
    tiles = _tiles(planes.shape, margin_for(settings))
    if len(tiles) == 1:
        return filtered(planes, settings, tiles[0]).download()
    results = np.empty((len(settings), *planes.shape), np.float32)
    for tile in tiles:
        results[:, :, *tile] = filtered(planes, settings, tile).download()
    return results


def _tiles(shape: Shape, margin: int) -> list[Region]:
    """They start on whole strips of rows, so every pixel is rounded as in the whole image."""
    channels, *sizes = shape
    while math.prod(padded_shape((channels, *sizes), margin, shape[1] > 1)) > (
        runtime.floats_per_lot()
    ):
        longest = int(np.argmax(sizes))
        if sizes[longest] <= ROWS:
            raise DeviceError(
                f"the GPU has too little memory for {channels} channels at this reach"
            )
        sizes[longest] = ROWS * math.ceil(sizes[longest] / 2 / ROWS)
    z, y, x = (
        [slice(start, start + size) for start in range(0, length, size)]
        for length, size in zip(shape[1:], sizes, strict=True)
    )
    return list(itertools.product(z, y, x))
