"""From a user's arrays to the samples that searches score."""

from dataclasses import replace

import numpy as np

from raydenoise.core.contracts import Sample
from raydenoise.core.errors import InputError
from raydenoise.core.image import Array, Image, Units
from raydenoise.noise.impulses import remove_impulses

# No noise makes an image this many times as bright, or as dark, as its reference.
_RATIO_OF_DIFFERENT_UNITS = 30


def value_limits(reference: Array) -> tuple[float, float]:
    """0 and 255 for uint8, else the smallest and largest finite values."""
    if reference.dtype == np.uint8:
        return 0.0, 255.0
    low, high = float(reference.min()), float(reference.max())
    if not np.abs([low, high]).max() < 1e38:
        real = reference[np.abs(reference) < np.float64(1e38)]
        low, high = (float(real.min()), float(real.max())) if real.size else (0.0, 0.0)
    return low, high


def default_data_range(reference: Array) -> float:
    low, high = value_limits(reference)
    return high - low or 1.0


def check_pair(noisy: Array, clean: Array) -> None:
    if noisy.shape != clean.shape:
        raise InputError(f"noisy has shape {noisy.shape}, but clean has {clean.shape}")
    _check_sizes(noisy, clean, "noisy", "clean")


def check_units(first: Array, second: Array, *names: str) -> None:
    """Images of one dtype may differ widely in brightness, and still share their units."""
    if first.dtype != second.dtype:
        _check_sizes(first, second, *names)


def make_sample(
    key: str, noisy: Array, clean: Array | None, data_range: float, seed: int
) -> Sample:
    """From `channels_first` views."""
    units = Units.of(noisy)
    reference = None if clean is None else Image.of(clean, units)
    return Sample(key, Image.of(noisy, units), reference, data_range, seed)


def without_impulses(sample: Sample) -> Sample:
    return replace(sample, noisy=remove_impulses(sample.noisy))


def _check_sizes(first: Array, second: Array, *names: str) -> None:
    sizes = _typical_size(first), _typical_size(second)
    if max(sizes) > _RATIO_OF_DIFFERENT_UNITS * min(sizes) > 0:
        raise InputError(
            f"{names[0]} ({first.dtype}, values up to about {sizes[0]:.3g}) and {names[1]} "
            f"({second.dtype}, up to about {sizes[1]:.3g}) are in different units: rescale one"
        )


def _typical_size(array: Array) -> float:
    rows = array[..., :: max(1, array.shape[-2] // 64), :]
    sizes = np.abs(rows, dtype=np.float64)
    return float(sizes[sizes < 1e38].max(initial=0))
