"""Draws noise that follows a model."""

from functools import lru_cache

import numpy as np

from raydenoise import kernels
from raydenoise.core.image import Array, Image, Planes
from raydenoise.core.noise import FREQUENCIES, NoiseModel, Table
from raydenoise.noise.blocks import cosine_basis

_DETAIL_SIDE = 9
_AREA_SIDE = 21
_GRID = 64
_HIGHEST_COARSE_FREQUENCY = 0.2


def amplitudes(table: Table | Array, height: int, width: int) -> Planes:
    """A spectrum at the frequencies of a plane's DCT."""
    logarithms = _interpolation(height) @ np.log(table) @ _interpolation(width).T
    return np.asarray(np.exp(logarithms), np.float32)


def coarse_gain(noise: NoiseModel) -> float:
    """How many times stronger than `sigma` the noise is at the frequencies where pictures live.

    A denoiser that expects white noise needs that many times its usual strength.
    """
    if not noise.spectra:
        return 1.0
    frequencies = np.hypot(*np.indices((_GRID, _GRID))) / (2 * _GRID)
    power = amplitudes(noise.spectra[0], _GRID, _GRID)[frequencies < _HIGHEST_COARSE_FREQUENCY] ** 2
    return round(float(np.sqrt(power.mean())), 2) or 1.0


def is_strongly_correlated(noise: NoiseModel) -> bool:
    return coarse_gain(noise) > 1.5


def is_from_a_camera(noise: NoiseModel) -> bool:
    """Demosaicing correlates noise both between neighbours and between channels."""
    return noise.links_channels and is_strongly_correlated(noise)


def draw(noise: NoiseModel, image: Image, rng: np.random.Generator) -> Planes:
    """Noise for `image`, in its working units.

    It is made from random signs, whose power does not vary from draw to draw.
    """
    planes, units = image.planes, image.units
    noise = noise.for_channels(len(planes))
    drawn = rng.integers(0, 2, planes.shape, np.int8).astype(np.float32) * 2 - 1
    if not noise.curves:
        return drawn * np.float32(noise.sigma / units.scale)
    noisy = noise.noisy_channels
    if noise.spectra:
        from scipy.fft import idctn

        gains = np.array([amplitudes(table, *planes.shape[2:]) for table in noise.spectra])
        drawn[noisy] = idctn(drawn[noisy] * gains[:, None], axes=(2, 3), norm="ortho")
    if noise.links_channels:
        drawn[noisy] = kernels.filters.mixed(cosine_basis(len(noisy)).T, drawn[noisy])
        planes = np.broadcast_to(planes[noisy].mean(axis=0), planes.shape)
    for channel, brightness in enumerate(planes):
        drawn[channel] *= noise.sigma_at(channel, units.to_values(brightness)) / units.scale
    return drawn


def limited_to(drawn: Planes, planes: Planes, slack: float) -> Planes:
    """`drawn`, weakened wherever the image has less detail than the noise alone would give it.

    A camera wipes the noise from some flat areas, which one level for each brightness cannot say.
    `slack` allows for chance.
    """
    basis, filters = cosine_basis(len(planes)), kernels.filters

    def activity(modes: Array) -> Array:
        detail = modes - filters.local_means(modes, _DETAIL_SIDE)
        return filters.local_means(detail * detail, _AREA_SIDE)

    modes = filters.mixed(basis, drawn)
    room = slack * activity(filters.mixed(basis, planes)) / np.maximum(activity(modes), 1e-20)
    return filters.mixed(basis.T, modes * np.sqrt(np.clip(room, 0, 1)))


@lru_cache(maxsize=16)
def _interpolation(length: int) -> Array:
    frequencies = np.arange(length) / (2 * length)
    return np.array(
        [np.interp(frequencies, FREQUENCIES, row) for row in np.eye(len(FREQUENCIES))]
    ).T
