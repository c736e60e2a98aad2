"""Applies a setting to planes and volumes of any size, one overlapping tile at a time."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from raydenoise.batch.parts import View
from raydenoise.core.backend import Mapper
from raydenoise.core.crops import Box
from raydenoise.core.image import Array
from raydenoise.core.threads import thread_map
from raydenoise.data.pixels import Pixels
from raydenoise.tuning.setting import Setting

VALUES_PER_TILE = 2**23
_VALUES_WORTH_A_TASK = 2**18
# Tiles start on multiples of this, so that a denoiser's grid falls where it would in the whole.
_ALIGNMENT = 32


class Tile(NamedTuple):
    read: Box
    """With its margins."""
    kept: Box
    """Within `read`."""
    written: Box


@dataclass(frozen=True)
class _DenoiseTiles:
    setting: Setting

    def __call__(self, tiles: Sequence[tuple[Array, Box]], workers: int) -> list[Array]:
        def denoised(tile: tuple[Array, Box]) -> Array:
            block, kept = tile
            return self.setting.apply(block, channel_axis=0, workers=workers)[kept]

        return thread_map(denoised, tiles, workers)


def cover(shape: Sequence[int], reach: int, most_values: int) -> Iterator[Tile]:
    """Tiles over (channel, z, y, x), each with `reach` to spare towards its neighbours."""
    channels, *sizes = shape
    steps, counts = list(sizes), [1, 1, 1]

    def values() -> int:
        return channels * math.prod(map(min, sizes, (step + 2 * reach for step in steps)))

    while values() > most_values:
        axis = max(range(3), key=steps.__getitem__)
        if steps[axis] < 2 * reach + 2 * _ALIGNMENT:
            break  # smaller tiles would be mostly margin
        counts[axis] += 1
        unit = _ALIGNMENT if axis else 1
        steps[axis] = unit * math.ceil(sizes[axis] / counts[axis] / unit)

    def cuts(size: int, step: int) -> Iterator[tuple[slice, slice, slice]]:
        for start, stop in itertools.pairwise([0, *range(step + reach, size, step), size]):
            first = max(start - reach, 0)
            yield slice(first, stop + reach), slice(start - first, stop - first), slice(start, stop)

    for z, y, x in itertools.product(*map(cuts, sizes, steps)):
        yield Tile(*((slice(None), z[i], y[i], x[i]) for i in range(3)))


def apply_setting(
    setting: Setting,
    views: Iterable[View],
    output: Pixels,
    limits: tuple[int, int] | None,
    mapper: Mapper,
) -> Iterator[int]:
    """Fills the views' places in `output`. Yields the number of values in each finished tile."""
    reaches = setting.reach, _reach_in_volumes(setting)
    work = (
        (view, tile)
        for view in views
        for tile in cover(view.shape, reaches[view.shape[1] > 1], VALUES_PER_TILE)
    )
    to_read, to_write = itertools.tee(_bundles(work, mapper.threads))
    tasks = ([(view[tile.read], tile.kept) for view, tile in bundle] for bundle in to_read)
    results = mapper.map(_DenoiseTiles(setting), tasks)
    for bundle, blocks in zip(to_write, results, strict=True):
        for (view, tile), block in zip(bundle, blocks, strict=True):
            replace(view, pixels=output)[tile.written] = block.clip(*limits) if limits else block
            yield block.size


def _reach_in_volumes(setting: Setting) -> int:
    """Leaves out the wide average by which stabilising restores an area's light.

    Cutting it short moves values by a few hundredths of the noise at most, whereas a cube with
    its margins would take gigabytes.
    """
    params = {name: value for name, value in setting.params.items() if name != "stabilise"}
    return replace(setting, params=params).reach


def _bundles(work: Iterator[tuple[View, Tile]], workers: int) -> Iterator[list[tuple[View, Tile]]]:
    """Small planes go several at a time, to be worth a task and to keep every thread busy."""
    for view, tile in work:
        values = math.prod(view.shape)
        count = min(max(workers, _VALUES_WORTH_A_TASK // values), VALUES_PER_TILE // values)
        yield [(view, tile), *itertools.islice(work, max(count - 1, 0))]
