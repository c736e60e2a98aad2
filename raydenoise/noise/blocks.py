"""Small squares of an image, each reduced to its brightness and its power by frequency."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from raydenoise import kernels
from raydenoise.core.image import Array, Image
from raydenoise.core.noise import FREQUENCIES

SIDE = 16
FEWEST = 48
_MOST = 2400
_SMALLEST_STRIDE = 4


def cosine_basis(size: int) -> Array:
    """The orthonormal DCT-II. Across channels, its rows are their mean and their differences."""
    index = np.arange(size)
    rows = np.cos(np.pi * index[:, None] * (index + 0.5) / size)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), np.float32)


def _rampless_basis() -> Array:
    """A ramp leaks into every odd cosine. Its size is read from the first, and taken out."""
    basis = cosine_basis(SIDE)
    leak = basis @ np.arange(SIDE, dtype=np.float32)
    basis[2:] -= np.outer(leak[2:] / leak[1], basis[1])
    return basis


def _bins() -> Array:
    """Which half and which cell each coefficient is summed in, as one number."""
    cell = np.abs(np.arange(SIDE)[:, None] / (2 * SIDE) - FREQUENCIES).argmin(axis=1)
    y, x = np.indices((SIDE, SIDE))
    return np.asarray(((y + x) % 2 * len(FREQUENCIES) + cell[y]) * len(FREQUENCIES) + cell[x])


_BASIS = _rampless_basis()
_BINS = _bins()

HALF_COUNTS: Array = (
    np.bincount(_BINS.ravel(), minlength=2 * len(FREQUENCIES) ** 2)
    .reshape(2, -1)
    .astype(np.float32)
)
COUNTS: Array = HALF_COUNTS.sum(axis=0)
RADII: Array = np.hypot(FREQUENCIES[:, None], FREQUENCIES).ravel() * 2 * SIDE
"""Each cell's frequency, in half cycles per block: 16 is the highest along an axis."""


def cut(image: Image) -> Array:
    """Evenly spread blocks with the axes (channel, block, y, x), free of invalid pixels."""
    channels, depth, height, width = image.planes.shape
    if min(height, width) < SIDE:
        return np.empty((channels, 0, SIDE, SIDE), np.float32)
    most = max(_MOST * 4 // max(channels, 4), 4 * FEWEST)
    spans = np.array([height, width]) - SIDE + 1
    stride = max(_SMALLEST_STRIDE, min(SIDE, math.isqrt(depth * int(spans.prod()) // most)))
    grid = (depth, *(-(-spans // stride)))
    count = math.prod(grid)
    picks = np.random.default_rng(0).choice(count, min(count, most), replace=False)
    z, y, x = np.unravel_index(np.sort(picks), grid)

    def gather(planes: Array) -> Array:
        return sliding_window_view(planes, (SIDE, SIDE), (2, 3))[:, z, y * stride, x * stride]

    blocks = gather(image.planes)
    if image.valid is not None:
        blocks = blocks[:, gather(image.valid).all(axis=(0, 2, 3))]
    return np.ascontiguousarray(blocks)


def lively(blocks: Array) -> Array:
    """Which of one channel's blocks touch no saturated, padded or otherwise constant area."""
    steps = blocks[:, 1:, 1:] == blocks[:, 1:, :-1]
    steps &= blocks[:, 1:, 1:] == blocks[:, :-1, 1:]
    still = np.count_nonzero(steps.reshape(len(blocks), -1), axis=1) / (SIDE - 1) ** 2
    moving = still < 1
    if not moving.any():
        return np.asarray(moving)
    # Coarse quantisation and low photon counts repeat values in every block.
    return np.asarray(moving & (still <= 0.1 + 2 * np.median(still[moving])))


@dataclass(frozen=True)
class Powers:
    """The coefficients of a block fall in two halves, like the squares of a chessboard.

    Their noise is independent. So blocks that one half calls flat have the true noise level in
    the other, whereas choosing and measuring on the same coefficients would read low.
    """

    brightness: Array
    halves: Array
    """Summed squares with the axes (block, half, cell)."""
    independent: float
    """The share of the blocks that would not overlap."""

    @classmethod
    def of(cls, blocks: Array, brightness: Array, independent: float) -> Self:
        halves = kernels.spectra.block_powers(blocks, _BASIS, _BINS, HALF_COUNTS.size)
        return cls(brightness, halves.reshape(len(blocks), 2, -1), independent)

    def energy(self, weights: Array) -> Array:
        """A weighted sum over the cells, for each block and half."""
        # Not by BLAS, here or below: its sums depend on its number of threads.
        return np.asarray(np.einsum("bhc,c->bh", self.halves, weights.astype("f4")), np.float64)

    def mean(self, chosen: Array) -> Array:
        """The power in each cell, over the blocks that are chosen for each half."""
        picked = (self.halves[np.flatnonzero(chosen[:, half]), half] for half in (0, 1))
        total = sum(np.einsum("bc->c", powers) / len(powers) for powers in picked)
        return np.asarray(total / COUNTS, np.float64)

    def flatness_ranks(self, spectrum: Array) -> Array:
        """From 0 for the flattest block to 1, for each half as the other half sees it."""
        weights = (RADII > 1.2) / np.maximum(RADII, 4) / spectrum
        order = self.energy(weights)[:, ::-1].argsort(axis=0)
        ranks = np.empty(order.shape)
        np.put_along_axis(ranks, order, np.arange(len(order))[:, None] / len(order), axis=0)
        return ranks

    def relative_to(self, variances: Array) -> Self:
        return replace(self, halves=self.halves / variances.astype(np.float32)[:, None, None])

    def plus_white(self, variance: float) -> Self:
        if not variance:
            return self
        return replace(self, halves=self.halves + np.float32(variance) * HALF_COUNTS)

    def flat_spectrum(self) -> Array:
        """A first guess at the noise's power in each cell."""
        spectrum = np.ones(len(COUNTS))
        for _ in range(2):
            spectrum = positive(self.mean(self.flatness_ranks(spectrum) < 0.25))
        return spectrum


def positive(power: Array) -> Array:
    return np.asarray(np.maximum(power, max(1e-7 * power[RADII > 1.2].max(), 1e-12)))
