"""The noise model of an image, from the image alone. docs/blind.md explains the method."""

import math
from functools import reduce

import numpy as np

from raydenoise.core.image import Array, Image, Planes, Units
from raydenoise.core.noise import FREQUENCIES, NoiseModel, Table
from raydenoise.noise import blocks
from raydenoise.noise.channels import Survey
from raydenoise.noise.fit import Fit
from raydenoise.noise.wavelet import wavelet_sigma

_FLOOR = 1e-4
_VALUES_SAMPLED = 2**16
_HARMLESS_STEPS = 2.5
_LEAST_SHARE_OF_PEAKS = 0.004
_PIXELS_SAMPLED = 2**18
_SQUARE = [(y, x) for y in (1, 0, 2) for x in (1, 0, 2)]  # its centre first


def estimate(image: Image) -> NoiseModel:
    """In the image's own units. Its levels are never below 10⁻⁴ of the spread of the values."""
    values = _sampled_values(image)
    floor = _floor(values, image.units)
    finest = max(wavelet_sigma(image) * image.units.scale, floor)
    cut = blocks.cut(image)
    if cut.shape[1] < blocks.FEWEST:
        return NoiseModel.white(finest)
    lively = [blocks.lively(channel) for channel in cut]
    noisy = [channel for channel, marks in enumerate(lively) if marks.sum() >= blocks.FEWEST]
    if not noisy:
        return NoiseModel(floor, finest)
    independent = min(1, image.planes[0].size / cut[0].size)
    harmless = _harmless_sigma(values)
    usable = cut if len(noisy) == len(cut) else cut[noisy]
    fits, spectra = Survey(usable, [lively[c] for c in noisy], independent, harmless).find()
    sigma = math.sqrt(np.mean([fit.variance for fit in fits])) * image.units.scale
    if sigma <= floor:
        return NoiseModel(floor, finest)
    found = {c: _curve(fit, image.units, floor) for c, fit in zip(noisy, fits, strict=True)}
    curves = [found.get(channel, ((0.0,), (0.0,))) for channel in range(len(cut))]
    if len(spectra) > 1 or np.ptp(spectra[0]) > 0:
        tables = np.sqrt(spectra).reshape(-1, len(FREQUENCIES), len(FREQUENCIES))
        return NoiseModel.of(sigma, finest, curves, tables)
    is_one_level = len({level for _, sigmas in curves for level in sigmas}) == 1
    return NoiseModel.of(sigma, finest, () if is_one_level else curves)


def reason_to_leave_alone(image: Image, model: NoiseModel) -> str | None:
    """Why no denoiser can help, if that is plain without trying any."""
    ranges = [(channel.min(), channel.max()) for channel in image.planes]
    if all(low == high for low, high in ranges):
        return "the image is constant"
    pairs = zip(image.planes, ranges, strict=True)
    if all(np.all((channel == low) | (channel == high)) for channel, (low, high) in pairs):
        return "the image has only two values"
    if model.sigma <= _floor(_sampled_values(image), image.units) or _is_drawn(image.planes):
        return "no noise was found"
    return None


def _is_drawn(planes: Planes) -> bool:
    """Noise makes pixels that stand above or below all their neighbours. Drawings have few."""
    if min(planes.shape[2:]) < blocks.SIDE:
        return False
    (height, width), stride = planes.shape[2:], planes[0].size // _PIXELS_SAMPLED + 1
    centre, *around = (
        planes[:, :, y : y + height - 2 : stride, x : x + width - 2] for y, x in _SQUARE
    )
    low, high = reduce(np.minimum, around), reduce(np.maximum, around)
    peaks = (centre < low) | (centre > high)
    return bool(peaks.sum() < _LEAST_SHARE_OF_PEAKS * np.sum(peaks | (low < high)))


def _curve(fit: Fit, units: Units, floor: float) -> Table:
    sigmas = np.maximum(np.sqrt(fit.variances) * units.scale, floor)
    if np.ptp(sigmas) == 0:
        return (0.0,), (float(sigmas[0]),)
    levels, distinct = np.unique(fit.levels * units.scale + units.offset, return_index=True)
    return tuple(levels.tolist()), tuple(sigmas[distinct].tolist())


def _sampled_values(image: Image) -> Array:
    """In rising order."""
    values = image.planes.reshape(-1)
    return np.sort(values[:: values.size // _VALUES_SAMPLED | 1])


def _floor(ordered: Array, units: Units) -> float:
    low, high = ordered[np.rint(np.multiply([0.01, 0.99], len(ordered) - 1)).astype(np.intp)]
    return _FLOOR * float(high - low or ordered[-1] - ordered[0] or 1) * units.scale


def _harmless_sigma(ordered: Array) -> float:
    """A change that is hard to see: a few steps of an 8-bit picture, however it is scaled."""
    spread = float(ordered[-1 - len(ordered) // 1000] - ordered[len(ordered) // 1000])
    steps = np.diff(ordered)
    step = float(np.median(steps[steps > 0])) if spread else 0.0
    return _HARMLESS_STEPS * max(spread / 255, min(step, spread / 32))
