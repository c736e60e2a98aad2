"""Non-Local Means settings, and their application tile by tile."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from raydenoise import kernels
from raydenoise.core.errors import (
    InputError,
    require_integer,
    require_known,
    require_number,
    require_positive,
)
from raydenoise.core.image import Image, Planes
from raydenoise.core.space import Params
from raydenoise.core.threads import thread_map
from raydenoise.kernels.sizes import LANES, LONGEST_WINDOW, Triple

LARGEST_PATCH = LONGEST_WINDOW
LARGEST_DISTANCE = 100
LARGEST_DISTANCE_IN_VOLUMES = 20

# A tile's pixels, sums and totals should stay in a core's second-level cache, and its rings of
# rows in the first.
_TILE_FLOATS = 120_000
_WIDE_TILE = 256
_NARROW_TILE = 128
# A volume's tile that fitted the cache would be mostly margin.
_VOLUME_TILE_ROWS = 32 * 32
# Fewer take less time than starting a thread.
_COMPARISONS_PER_THREAD = 5_000_000


@dataclass(frozen=True)
class NlmSetting:
    h: float
    patch_size: int = 5
    patch_distance: int = 7
    sigma: float = 0.0
    separate_channels: bool = False

    @classmethod
    def checked(cls, params: Params) -> Self:
        for name in params:
            require_known("nlm parameter", name, _NAMES)
        if "h" not in params:
            raise InputError("nlm needs a value for h")
        given = cls(**params)
        if not isinstance(given.separate_channels, bool | np.bool_):
            raise InputError(
                f"separate_channels must be true or false, not {given.separate_channels!r}"
            )
        return cls(
            require_positive("h", given.h),
            require_integer("patch_size", given.patch_size, 1, LARGEST_PATCH),
            require_integer("patch_distance", given.patch_distance, 0, LARGEST_DISTANCE),
            require_number("sigma", given.sigma, 0),
            bool(given.separate_channels),
        )

    @property
    def reach(self) -> int:
        return self.patch_distance + self.patch_size // 2


_NAMES = [field.name for field in fields(NlmSetting)]


class Box(NamedTuple):
    corner: Triple
    shape: Triple


def check_depth(depth: int, distance: int) -> None:
    if depth > 1:
        require_integer("patch_distance in a volume", distance, 0, LARGEST_DISTANCE_IN_VOLUMES)


def tile_shape(channels: int, is_volume: bool, reach: int) -> Triple:
    # Thinner tiles would spend more on their margins than the cache saves.
    thinnest = max(4 * reach, 8)
    if is_volume:
        side = max(math.isqrt(_VOLUME_TILE_ROWS // channels), thinnest)
        return side, side, _NARROW_TILE
    width = _NARROW_TILE if channels > 1 else _WIDE_TILE
    return 1, max(_TILE_FLOATS // ((2 * channels + 1) * width), thinnest), width


@lru_cache(maxsize=256)
def cover(shape: Triple, largest: Triple) -> Sequence[Box]:
    """Boxes of nearly equal size, as wide as whole vectors but for the last."""
    cuts = map(_cuts, shape, largest, (1, 1, LANES))
    return [
        Box((z, y, x), (depth, height, width))
        for (z, depth), (y, height), (x, width) in itertools.product(*cuts)
    ]


def _cuts(length: int, longest: int, multiple: int) -> list[tuple[int, int]]:
    size = multiple * math.ceil(length / math.ceil(length / longest) / multiple)
    return [(start, min(size, length - start)) for start in range(0, length, size)]


def useful_threads(shape: tuple[int, ...], distance: int, workers: int) -> int:
    comparisons = math.prod(shape) * int((2 * distance + 1) ** (3 if shape[1] > 1 else 2))
    return max(1, min(workers, comparisons // _COMPARISONS_PER_THREAD))


def denoise_box(
    image: Image, box: Box, setting: NlmSetting, radii: Sequence[int], out: Planes, workers: int
) -> None:
    """Fills `out`, (radius, channel, z, y, x), with a part of the image. The radii ascend."""
    channels, depth = image.planes.shape[:2]
    joint = 1 if setting.separate_channels else channels
    front, top, left = box.corner

    def denoise_tile(job: tuple[int, Box]) -> None:
        first, ((z, y, x), shape) = job
        kernels.nlm.filter_tile(
            image.planes[first : first + joint],
            (front + z, top + y, left + x),
            shape,
            out[:, first : first + joint],
            (z, y, x),
            h=setting.h / image.units.scale,
            sigma=setting.sigma / image.units.scale,
            patch_size=setting.patch_size,
            radii=radii,
        )

    tiles = cover(box.shape, tile_shape(joint, depth > 1, radii[-1] + setting.patch_size // 2))
    thread_map(denoise_tile, list(itertools.product(range(0, channels, joint), tiles)), workers)
