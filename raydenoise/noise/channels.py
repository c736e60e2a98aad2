"""Finds whether channels share their noise, as a camera's do, or each has its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raydenoise import kernels
from raydenoise.core.image import Array
from raydenoise.noise.blocks import FEWEST, Powers, cosine_basis
from raydenoise.noise.fit import Fit
from raydenoise.noise.spectrum import COARSEST, MIDDLE, band_means, variance_of

# How many times more noise the channels' mean has than their differences. Independent noise has 1.
_PERHAPS_SHARED = 2
_SURELY_SHARED = 12
_COARSE_COLOUR_NOISE = 0.5
# JPEG leaves blocks with no colour noise at all, which no curve could be fitted to.
_LEAST_OWN = 1e-3


class Found(NamedTuple):
    channels: list[Fit]
    spectra: list[Array]
    """One for all channels, or one for their mean and one for each difference."""


@dataclass(frozen=True)
class Survey:
    """Blocks with the axes (channel, block, y, x), and which of each channel's are `lively`."""

    blocks: Array
    lively: Sequence[Array]
    independent: float
    harmless: float

    def find(self) -> Found:
        count = len(self.blocks)
        common = np.mean(self.lively, axis=0) > 0.5
        if count == 1 or common.sum() < FEWEST:
            return self._apart()
        modes = kernels.filters.mixed(cosine_basis(count) / count**0.5, _among(self.blocks, common))
        mean = self._fit(modes[0], modes[0])
        if np.ptp(modes[1:]) <= 1e-5 * np.ptp(modes[0]):
            return _shared(mean, [1e-6 * mean.spectrum] * (count - 1))
        differences = [self._fit(mode, modes[0], _LEAST_OWN * mean.variance) for mode in modes[1:]]
        own = np.mean([band_means(fit.spectrum)[MIDDLE] for fit in differences])
        ratio = band_means(mean.spectrum)[MIDDLE] / own
        # Texture is much the same in all channels: it swells their mean, not their differences.
        differences_are_noise = all(map(_is_steady, differences))
        mean_is_texture = differences_are_noise and not _is_steady(mean)
        if ratio > (_SURELY_SHARED if mean_is_texture else _PERHAPS_SHARED):
            return _shared(mean, [_colour_noise(fit, mean) for fit in differences])
        apart = self._apart()
        return _freed_of_texture(apart, differences) if differences_are_noise else apart

    def _apart(self) -> Found:
        usable = (_among(own, lively) for own, lively in zip(self.blocks, self.lively, strict=True))
        fits = [self._fit(own, own) for own in usable]
        return Found(fits, [np.mean([fit.shape for fit in fits], axis=0)])

    def _fit(self, blocks: Array, light: Array, floor: float = 0) -> Fit:
        powers = Powers.of(blocks, light.mean(axis=(1, 2), dtype=np.float64), self.independent)
        return Fit.of(
            powers.plus_white(floor), (float(light.min()), float(light.max())), self.harmless
        )


def _among(blocks: Array, usable: Array) -> Array:
    return blocks if usable.all() else blocks.compress(usable, axis=-3)


def _is_steady(fit: Fit) -> bool:
    return bool(fit.flats.growth[MIDDLE:].mean() < 0.1 and fit.flats.unevenness < 1)


def _shared(mean: Fit, differences: list[Array]) -> Found:
    spectra = [mean.spectrum, *differences]
    variance = sum(map(variance_of, spectra))
    count = len(spectra)
    return Found([mean.with_variance(variance)] * count, [count * s / variance for s in spectra])


def _colour_noise(difference: Fit, mean: Fit) -> Array:
    """JPEG rounds the colour noise of flat blocks to nothing, so they understate it.

    A sensor's channels are independent, so its coarsest noise is about as strong in colour as
    in brightness. Only the shape of the spectrum is taken from the colour itself.
    """
    shape = difference.flats.typical
    level = _COARSE_COLOUR_NOISE * band_means(mean.spectrum)[COARSEST] / band_means(shape)[COARSEST]
    missing = np.maximum(np.minimum(level * shape, mean.spectrum) - difference.spectrum, 0)
    return np.asarray(difference.spectrum + mean.flats.unevenness * missing)


def _freed_of_texture(apart: Found, differences: list[Fit]) -> Found:
    count = len(apart.channels)
    variance = count * float(np.mean([fit.variance for fit in differences]))
    spectra = [np.mean([fit.shape for fit in differences], axis=0)]
    is_one_level = all(len(fit.levels) == 1 for fit in differences)
    expected = 0.85 * variance * band_means(spectra[0])[MIDDLE:]
    if is_one_level and all((fit.flats.bands[MIDDLE:] > expected).all() for fit in apart.channels):
        return Found([differences[0].with_variance(variance)] * count, spectra)
    factor = min(1, variance / float(np.mean([fit.variance for fit in apart.channels])))
    return Found([fit.with_variance(factor * fit.variance) for fit in apart.channels], spectra)
