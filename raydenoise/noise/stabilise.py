"""Variance stabilising for any noise curve. For shot noise it is Anscombe's transform."""

import math
from functools import lru_cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from raydenoise import kernels
from raydenoise.core.image import Array, Image, Planes, Units
from raydenoise.core.noise import FREQUENCIES, NoiseModel
from raydenoise.noise.blocks import cosine_basis
from raydenoise.noise.flat_areas import constant_areas

REACH = 64
"""How far, in pixels, the inverse looks."""

_WEAKEST_DIFFERENCE = 0.1
_POINTS = 256
_MARGIN_IN_SIGMAS = 6


class Stabiliser:
    """Maps one channel's working values so that their noise is the model's `sigma` everywhere.

    The values on both sides are `gain` times as large as that channel's.
    """

    def __init__(self, noise: NoiseModel, channel: int, units: Units, gain: float = 1) -> None:
        levels, sigmas = noise.curves[channel]
        if len(levels) == 1:
            levels = (units.offset,)
        low, high = (_MARGIN_IN_SIGMAS * sigmas[end] for end in (0, -1))
        knots = np.array([levels[0] - low, *levels, levels[-1] + high])
        # Dense at both ends of each segment, since the curve bends most where the noise is least.
        steps = np.sin(np.linspace(0, np.pi / 2, _POINTS // len(knots) + 2)) ** 2
        brightness = np.unique(knots[:-1, None] + np.diff(knots)[:, None] * steps[:-1])
        spread = noise.sigma_at(channel, brightness)
        values = (brightness - units.offset) / units.scale
        slopes = 2 * noise.sigma / (spread[1:] + spread[:-1])
        stable = np.append(0, np.cumsum(slopes * np.diff(values)))
        draws, weights = hermegauss(15)
        noisy = values[:, None] + spread[:, None] / units.scale * draws
        expected = _mapped(noisy, values, stable) @ (weights / weights.sum())
        polyline = kernels.filters.Polyline
        self.forward = polyline(gain * values, gain * stable)
        self.inverse = polyline(gain * np.maximum.accumulate(expected), gain * values)
        """To the clean value whose noisy copies average to a result; the plain one is biased."""


_stabiliser = lru_cache(maxsize=64)(Stabiliser)


def _mapped(x: Array, known_x: Array, known_y: Array) -> Array:
    """As a `Polyline`, in float64."""
    first, last = (
        (known_y[i] - known_y[j]) / (known_x[i] - known_x[j]) for i, j in ((1, 0), (-1, -2))
    )
    y = np.interp(x, known_x, known_y)
    y += first * np.minimum(x - known_x[0], 0) + last * np.maximum(x - known_x[-1], 0)
    return np.asarray(y)


class Equaliser:
    """Gives an image's noise one level: at every brightness, and in every channel.

    Channels that share their noise become their mean and their differences, each scaled by its
    own noise. Only the mean is stabilised, since curves that differed would colour its noise.
    """

    def __init__(self, noise: NoiseModel, image: Image) -> None:
        self._source = image.planes
        # Without noise to undo, the unbiased inverse would shift these.
        self._constant = constant_areas(image.planes)
        self._channels = noise.noisy_channels
        self._mixing: Array | None = None
        self.spectra = np.array(noise.spectra or [np.ones((len(FREQUENCIES),) * 2)])
        """What remains, in multiples of the model's `sigma`: one table, or one per plane."""
        stabilised = self._channels
        if noise.links_channels:
            # Flat blocks understate colour noise, so only a far weaker difference is scaled.
            peaks = self.spectra.max(axis=(1, 2))
            gains = np.clip(2 * peaks / peaks[0], _WEAKEST_DIFFERENCE, 1)[:, None]
            self._mixing = (cosine_basis(len(peaks)) / gains).astype(np.float32)
            self.spectra /= gains[..., None]
            stabilised = stabilised[:1]
        gain = math.sqrt(len(self._channels) / len(stabilised))
        self._stabilisers = [_stabiliser(noise, c, image.units, gain) for c in stabilised]
        self._is_all_noisy = len(self._channels) == len(image.planes)
        self._noisy = image.planes if self._is_all_noisy else image.planes[self._channels]

    def forward(self) -> Planes:
        """Channels that have no noise are left out."""
        noisy, mixing = self._noisy, self._mixing
        equal = noisy.copy() if mixing is None else kernels.filters.mixed(mixing, noisy)
        for plane, stabiliser in zip(equal, self._stabilisers, strict=False):
            stabiliser.forward(plane, out=plane)
        return equal

    def inverse(self, denoised: Planes) -> Planes:
        filters = kernels.filters
        result = np.empty(denoised.shape, np.float32)
        for channel, stabiliser in enumerate(self._stabilisers):
            stabiliser.inverse(denoised[channel], out=result[channel])
        result[len(self._stabilisers) :] = denoised[len(self._stabilisers) :]
        if self._mixing is not None:
            result = filters.mixed(np.linalg.inv(self._mixing), result)
        # Skewed noise leaves a bias that no curve predicts. Give each area its light back.
        result += filters.local_means(
            filters.local_means(self._noisy - result, REACH + 1), REACH + 1
        )
        if not self._is_all_noisy:
            all_channels = self._source.copy()
            all_channels[self._channels] = result
            result = all_channels
        np.copyto(result, self._source, where=self._constant)
        return result
