"""PSNR and SSIM against one clean image, with what all candidates share worked out once."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from raydenoise import kernels
from raydenoise.core.contracts import Sample, Stack
from raydenoise.core.errors import InputError, require_positive
from raydenoise.core.image import Array, Image, Planes
from raydenoise.kernels.sizes import whole_vectors

HIGHEST_PSNR = 200.0
"""What a perfect match scores, in dB."""

_WINDOWS = (7, 5, 3, 1)
_VALUES_SAMPLED = 4096


class _Windows(NamedTuple):
    size: int
    number: int
    centre: float
    means: Planes


class Reference:
    """Scores what the user would receive, on the pixels that are valid in both images."""

    probes: Sequence[Image] = ()

    def __init__(self, sample: Sample) -> None:
        noisy, clean = sample.noisy, sample.clean
        if clean is None:
            raise InputError("PSNR and SSIM need a clean image")
        self._units = noisy.units
        self._clean = clean.planes
        self._range = require_positive("data_range", sample.data_range) / noisy.units.scale
        self._limits = noisy.units.limits
        self._require_shape(noisy.planes)
        dtype = noisy.units.dtype
        self._is_coarse = dtype.kind == "f" and dtype.itemsize <= (4 if noisy.units.offset else 2)

        masks = [image.valid for image in (noisy, clean) if image.valid is not None]
        self._pixels, self._clean_or_nan = self._clean.size, self._clean
        valid = self._valid = np.logical_and.reduce(masks) if masks else None
        if valid is not None:
            self._pixels = int(np.count_nonzero(valid))
            self._clean_or_nan = np.where(valid, self._clean, np.float32("nan"))
        if self._pixels == 0:
            raise InputError("no pixel is finite in both the noisy and the clean image")

    @property
    def takes_stacks(self) -> bool:
        return not self._is_coarse

    def psnr(self, denoised: Planes) -> float:
        error = kernels.metrics.squared_error(
            self._stored(denoised), self._clean_or_nan, self._limits
        )
        return self._decibels(error)

    def psnrs(self, denoised: Stack) -> list[float]:
        return list(map(self._decibels, denoised.squared_errors(self._clean_or_nan, self._limits)))

    def ssim(self, denoised: Planes) -> float:
        """With scikit-image's defaults. Where no valid window of 7 fits, the largest odd one."""
        loss = kernels.metrics.dissimilarity(self._stored(denoised), **self._ssim_arguments)
        return 1 - loss / self._windows.number

    def ssims(self, denoised: Stack) -> list[float]:
        losses = denoised.dissimilarities(**self._ssim_arguments)
        return [1 - loss / self._windows.number for loss in losses]

    def _decibels(self, error: float) -> float:
        if not math.isfinite(error):
            raise InputError("the denoised image holds NaN or infinite values")
        relative = error / self._pixels / self._range**2
        return min(-10 * math.log10(relative), HIGHEST_PSNR) if relative else HIGHEST_PSNR

    @cached_property
    def _ssim_arguments(self) -> dict[str, Any]:
        return {
            "reference": self._clean,
            "means": self._windows.means,
            "limits": self._limits,
            "window": self._windows.size,
            "centre": self._windows.centre,
            "zero": -self._units.offset / self._units.scale,
            "data_range": self._range,
        }

    def _require_shape(self, planes: Planes) -> None:
        if planes.shape != self._clean.shape:
            raise InputError(f"shape {planes.shape} is not the clean image's, {self._clean.shape}")

    def _stored(self, denoised: Planes) -> Planes:
        """With the rounding of a float dtype that is coarser than the working values."""
        self._require_shape(denoised)
        if self._is_coarse:
            return self._units.to_working(self._units.to_dtype(denoised))
        return np.ascontiguousarray(denoised, np.float32)

    @cached_property
    def _windows(self) -> _Windows:
        shape, valid = self._clean.shape, self._valid
        # Squares about the image's own level, hot pixels aside, keep their digits in float32.
        some = np.sort(self._clean.reshape(-1)[:: self._clean.size // _VALUES_SAMPLED | 1])
        centre = float(some[len(some) // 100 : len(some) - len(some) // 100].mean())
        centred = self._clean - np.float32(centre)
        for size in _WINDOWS:
            found = _window_means(centred, size)
            number = found.size
            if valid is not None:
                found[spoilt := _window_means(~valid, size) > 0] = np.nan
                number -= int(np.count_nonzero(spoilt))
            if number:
                break
        means = np.full((*shape[:3], whole_vectors(shape[3])), np.nan, np.float32)
        means[tuple(slice(n - k, n) for n, k in zip(shape, found.shape, strict=True))] = found
        return _Windows(size, number, centre, means)


def _window_means(values: Array, size: int) -> Planes:
    """Of the squares, or in a volume the cubes, that lie wholly inside."""
    inside = slice(size // 2, -(size // 2) or None)
    means = kernels.filters.local_means(values, size)[:, :, inside, inside]
    if values.shape[1] == 1:
        return means
    count = max(values.shape[1] - size + 1, 0)
    return np.asarray(sum(means[:, z : z + count] for z in range(size)) / size)
