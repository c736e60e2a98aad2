"""Filters an image with many settings, into results that stay on the GPU."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from raydenoise.core.image import Array, Limits, Planes
from raydenoise.kernels.cuda import nlm, runtime, sums
from raydenoise.kernels.cuda.nlm import MOST_CHANNELS_PER_THREAD, ROWS
from raydenoise.kernels.cuda.runtime import THREADS, DeviceArray, blocks_for
from raydenoise.kernels.metrics import ssim_constants

Shape = tuple[int, ...]
Region = tuple[slice, slice, slice]

MOST_RESULTS = 1024
"""Per stack. More would gain nothing, and a grid has at most 65,535 rows."""

# Settings of about the same reach can then use one copy of the image.
_MARGIN_STEP = 8


class Filter(NamedTuple):
    """A setting, in working units."""

    h: float
    sigma: float
    patch_size: int
    radius: int
    separate_channels: bool = False


class Variant(NamedTuple):
    """What a kernel is compiled for."""

    patch_size: int
    held: int
    is_volume: bool

    @classmethod
    def of(cls, setting: Filter, shape: Shape) -> Self:
        held = 1 if setting.separate_channels else min(shape[0], MOST_CHANNELS_PER_THREAD)
        return cls(setting.patch_size, held, shape[1] > 1)


@dataclass(frozen=True)
class Stack:
    """Implements `core.contracts.Stack`."""

    values: DeviceArray
    count: int
    shape: Shape

    def __len__(self) -> int:
        return self.count

    def download(self) -> Array:
        return runtime.download(self.values).reshape(self.count, *self.shape)

    def squared_errors(self, reference: Planes, limits: Limits) -> list[float]:
        return self._sums(sums.squared_errors, self._beside(reference), _singles(*limits))

    def responses(self, probed: Self, step: Planes) -> list[float]:
        assert (probed.count, probed.shape) == (self.count, self.shape)
        return self._sums(sums.responses, probed.values, self._beside(step))

    def dissimilarities(
        self,
        reference: Planes,
        means: Planes,
        limits: Limits,
        *,
        window: int,
        centre: float,
        zero: float,
        data_range: float,
    ) -> list[float]:
        _, depth, height, width = self.shape
        windows = sums.Windows(window, window if depth > 1 else 1, height, width, means.shape[3])
        constants = ssim_constants(data_range, windows.depth * window**2)
        return self._sums(
            *(sums.dissimilarities, self._beside(reference), runtime.resident(means), windows),
            *(_singles(*limits), _singles(centre, centre - zero), _singles(*constants)),
        )

    def _beside(self, planes: Planes) -> DeviceArray:
        assert planes.shape == self.shape
        return runtime.resident(planes)

    def _sums(self, kernel: runtime.Kernel, *arguments: Any) -> list[float]:
        blocks = blocks_for(math.prod(self.shape), sums.VALUES_PER_BLOCK)
        out = runtime.allocate(self.count * blocks)
        kernel.launch((blocks, self.count), self.values, *arguments, out)
        totals = runtime.download(out).reshape(self.count, blocks).astype(np.float64)
        return totals.sum(axis=1).tolist()


def margin_for(settings: Sequence[Filter]) -> int:
    reach = max(setting.radius + setting.patch_size // 2 for setting in settings)
    return _MARGIN_STEP * blocks_for(reach, _MARGIN_STEP)


def padded_shape(shape: Shape, margin: int, is_volume: bool) -> Shape:
    """With whole strips of rows, so that no thread need test where it reads."""
    channels, depth, height, width = shape
    rows = ROWS * blocks_for(height, ROWS)
    return channels, depth + 2 * margin * is_volume, rows + 2 * margin, width + 2 * margin


def filtered(planes: Planes, settings: Sequence[Filter], tile: Region | None = None) -> Stack:
    """One result for each setting, in order. A whole image stays on the GPU; a tile does not."""
    is_volume, margin = planes.shape[1] > 1, margin_for(settings)
    region = tile or (slice(None),) * 3
    shape = planes[:, *region].shape
    sizes = padded_shape(shape, margin, is_volume)

    def pad() -> Planes:
        starts = (part.start or 0 for part in region)
        margins = margin * is_volume, margin, margin
        indices = map(_mirrored, starts, margins, sizes[1:], planes.shape[1:])
        return _gathered(planes, list(indices))

    padded = runtime.upload(pad()) if tile else runtime.resident(planes, margin, pad)
    out = runtime.allocate(len(settings) * math.prod(shape))
    launches: defaultdict[Variant, dict[int, Filter]] = defaultdict(dict)
    for slot, setting in enumerate(settings):
        launches[Variant.of(setting, planes.shape)][slot] = setting
    for variant, group in launches.items():
        _launch(variant, padded, _layout(variant, shape, sizes, margin), group, out)
    return Stack(out, len(settings), shape)


def _mirrored(start: int, margin: int, count: int, length: int) -> Array:
    period = max(2 * (length - 1), 1)
    positions = np.arange(start - margin, start - margin + count) % period
    return np.minimum(positions, period - positions)


def _gathered(planes: Planes, indices: list[Array]) -> Planes:
    """Axis by axis, which is several times faster than indexing all at once."""
    part = planes[:, *(slice(along.min(), along.max() + 1) for along in indices)]
    for axis, along in enumerate(indices, 1):
        part = part.take(along - along.min(), axis)
    return part


def _layout(variant: Variant, shape: Shape, sizes: Shape, margin: int) -> nlm.Layout:
    channels, depth, height, width = shape
    row, plane = sizes[3], sizes[3] * sizes[2]
    return nlm.Layout(
        *(channels, depth, height, width),
        joint=1 if variant.held == 1 else channels,
        origin=margin * (variant.is_volume * plane + row + 1),
        row=row,
        plane=plane,
        channel=plane * sizes[1],
        blocks_across=blocks_for(width, THREADS - variant.patch_size + 1),
        blocks_down=blocks_for(height, ROWS),
        radii=margin + 1,
    )


def _launch(
    variant: Variant, padded: DeviceArray, at: nlm.Layout, group: dict[int, Filter], out: Any
) -> None:
    # The longest come first, so that no long one is left running alone at the end.
    passes = sorted(_passes(group).items(), key=lambda item: -max(item[1]))
    terms = at.joint * variant.patch_size ** (2 + variant.is_volume)
    decays = np.array([_decay(h, sigma, terms) for (h, sigma, _), _ in passes], np.float32)
    reaches = np.array([max(outputs) for _, outputs in passes], np.int32)
    slots = np.full((len(passes), at.radii), -1, np.int32)
    for row, (_, outputs) in zip(slots, passes, strict=True):
        row[list(outputs)] = list(outputs.values())
    offsets = nlm.ring_by_ring(int(reaches[0]), variant.is_volume, at.row, at.plane)
    tables = map(runtime.upload, (offsets, decays, reaches, slots))
    strips = at.blocks_across * at.blocks_down * at.depth * blocks_for(at.channels, variant.held)
    nlm.filter_kernel(*variant).launch((strips, len(passes)), padded, at, *tables, out)


def _passes(group: dict[int, Filter]) -> dict[tuple[float, float, int], dict[int, int]]:
    """For each h and sigma, the slot of each radius. A repeated setting gets a pass of its own."""
    passes: defaultdict[tuple[float, float, int], dict[int, int]] = defaultdict(dict)
    for slot, (h, sigma, _, radius, _) in group.items():
        passes[h, sigma, slot if radius in passes[h, sigma, -1] else -1][radius] = slot
    return passes


def _decay(h: float, sigma: float, terms: int) -> tuple[float, float]:
    """Halvings of the weight per unit of summed squares, and the sum that costs nothing."""
    # The caps keep both finite in float32, whatever h and sigma are.
    slope = math.log2(math.e) / max(terms * h * h, 1e-37)
    return slope, min(2 * sigma * sigma * terms, 1e37)


def _singles(*values: float) -> tuple[np.float32, ...]:
    return tuple(map(np.float32, values))
