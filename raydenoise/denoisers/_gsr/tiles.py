"""One iteration's work on one tile: matching, then shrinking."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raydenoise import kernels
from raydenoise.core.image import Planes
from raydenoise.denoisers._gsr.channels import Channels
from raydenoise.denoisers._gsr.penalties import fitted
from raydenoise.denoisers._gsr.schedule import Iteration
from raydenoise.kernels.scratch import aligned_zeros
from raydenoise.kernels.sizes import LANES, whole_vectors

Corners = NDArray[np.intp]

# In noise variances per pixel: far below any real difference between patches.
_COST_FLOOR = 1e-6
# Components after the first hold less detail, and gain from a little more smoothing.
_WEAK_COMPONENT_FACTOR = 1.05


class Estimates(NamedTuple):
    top: int
    left: int
    totals: Planes
    """For each channel, the sum of what the groups take from each pixel. Last, how many do."""


def _aligned(shapes: Sequence[tuple[int, ...]]) -> list[Planes]:
    """Zeros, each array starting on a cache line."""
    sizes = [whole_vectors(math.prod(shape)) for shape in shapes]
    memory, starts = aligned_zeros(sum(sizes)), accumulate(sizes, initial=0)
    return [
        memory[start : start + math.prod(shape)].reshape(shape)
        for start, shape in zip(starts, shapes, strict=False)
    ]


def _blurred(planes: Planes, passes: int) -> Planes:
    """By [1, 2, 1] / 4 along both axes, `passes` times."""
    planes = np.pad(planes / 16**passes, [(0, 0), (passes, passes), (passes, passes)], "edge")
    for _ in range(2 * passes):
        planes = planes[:, 1:] + planes[:, :-1]
        planes = planes[:, :, 1:] + planes[:, :, :-1]
    return planes


class TileWork:
    """Called with a tile's reference rows and columns, from any number of threads."""

    def __init__(
        self, planes: Planes, iteration: Iteration, channels: Channels, sigmas: Sequence[float]
    ) -> None:
        self.planes, self.iteration = planes, iteration
        self.stacks, self.matched = channels.stacks, channels.matched
        height, width = planes.shape[1:]
        self.patch = min(iteration.patch_size, height), min(iteration.patch_size, width)
        self.corners = height - self.patch[0] + 1, width - self.patch[1] + 1
        candidates_in_a_corner = math.prod(min(iteration.radius + 1, n) for n in self.corners)
        self.members = min(iteration.group_size, candidates_in_a_corner)
        self.weights = kernels.gsr.matching.distance_weights(
            iteration.radius, iteration.distance_weight
        )
        self.cost_floor = _COST_FLOOR * sigmas[0] ** 2
        pole, self.coefficients = fitted(iteration.shrinkage, iteration.degree)
        self.poles = [
            pole
            * (sigma * (_WEAK_COMPONENT_FACTOR if stack.start else 1)) ** 2
            * self._noise_energy(stack.stop - stack.start)
            for stack, sigma in zip(self.stacks, sigmas, strict=True)
        ]
        self._idle_buffers: list[list[Planes]] = []

    def _noise_energy(self, channels: int) -> float:
        """The eigenvalue that counts as one noise variance.

        It is a quarter of pure noise's largest (Marchenko and Pastur), so that a threshold means
        the same for every shape of group. For a square one, that is the group size.
        """
        return (math.sqrt(self.members) + math.sqrt(channels * math.prod(self.patch))) ** 2 / 4

    def _buffers(self) -> list[Planes]:
        try:
            return self._idle_buffers.pop()
        except IndexError:
            pixels = max(s.stop - s.start for s in self.stacks) * math.prod(self.patch)
            shapes = kernels.gsr.shrinking.buffer_shapes(
                self.members, pixels, self.iteration.degree
            )
            return _aligned([(kernels.gsr.matching.scratch_size(self.iteration.radius),), *shapes])

    def __call__(self, references: tuple[Corners, Corners]) -> Estimates:
        rows, columns = references
        radius = self.iteration.radius
        top, left = max(int(rows[0]) - radius, 0), max(int(columns[0]) - radius, 0)
        bottom, right = rows[-1] + radius + self.patch[0], columns[-1] + radius + self.patch[1]
        source = self.planes[:, top:bottom, left:right]
        channels, height, width = source.shape
        padded = height + kernels.gsr.matching.ROWS, (-(-width // LANES) + 1 | 1) * LANES
        tile = np.full((channels, *padded), np.inf, np.float32)
        tile[:, :height, :width] = source
        totals = np.zeros((channels + 1, *padded), np.float32)
        groups = np.empty((rows.size * columns.size, self.members), np.int32)
        guide = tile[: self.matched]
        if self.iteration.blur:
            guide = guide.copy()
            guide[:, :height, :width] = _blurred(source[: self.matched], self.iteration.blur)

        buffers = scratch, *work = self._buffers()
        kernels.gsr.matching.match(
            guide,
            (height - self.patch[0], width - self.patch[1]),
            rows - top,
            columns - left,
            self.patch,
            self.weights,
            self.cost_floor,
            scratch,
            groups,
        )
        for stack, pole in zip(self.stacks, self.poles, strict=True):
            kernels.gsr.shrinking.shrink(
                tile[stack], groups, self.patch, pole, self.coefficients, tuple(work), totals[stack]
            )
        self._idle_buffers.append(buffers)
        kernels.gsr.patches.count_estimates(groups, self.patch, totals[-1])
        return Estimates(top, left, totals[:, :height, :width])
