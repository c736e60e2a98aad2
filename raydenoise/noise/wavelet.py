"""The ROA paper's noise level: the median magnitude of the finest diagonal wavelet details."""

import math
from typing import Any

import numpy as np

from raydenoise.core.image import Array, Image

_MEDIAN_OF_NORMAL_MAGNITUDES = 0.6744897501960817
_LONGEST_SIDE = {0: 1, 1: 2**20, 2: 1024, 3: 96}
_FILTER_LENGTH = 4


def wavelet_sigma(image: Image) -> float:
    """In working units, and 0 for a constant image. Large images are judged by an even sample."""
    import pywt

    long_axes = sum(length > 1 for length in image.planes.shape[1:])
    if long_axes == 0:
        return 0.0
    levels = []
    for channel, values in enumerate(image.planes):
        values = _thinned(values, _LONGEST_SIDE[long_axes])
        # float32 would leave a residue of the offset in the details of flat areas.
        details = np.abs(_diagonal_details(values - values.flat[0], pywt.Wavelet("db2")))
        usable = details > 1e-6 * np.ptp(values)
        if image.valid is not None:
            invalid = ~_thinned(image.valid[channel], _LONGEST_SIDE[long_axes])
            spreading = pywt.Wavelet(filter_bank=np.ones((4, _FILTER_LENGTH)))
            usable &= _diagonal_details(invalid.astype(np.float32), spreading) == 0
        levels.append(_median(details[usable]) if usable.any() else 0.0)
    return float(np.mean(levels)) / _MEDIAN_OF_NORMAL_MAGNITUDES


def _median(values: Array) -> float:
    """NumPy's own looks for several ranks at once, which its vectorised selection cannot do."""
    values.partition(middle := len(values) // 2)
    return float((values[middle] + values[: middle + len(values) % 2].max()) / 2)


def _diagonal_details(values: Array, wavelet: Any) -> Array:
    import pywt

    values = values.squeeze()
    for _ in range(values.ndim):
        values = np.ascontiguousarray(np.moveaxis(pywt.dwt(values, wavelet)[1], -1, 0))
    return values


def _thinned(values: Array, longest: int) -> Array:
    """Evenly spread runs of each overlong axis, joined. The median ignores the few seams."""
    run = longest // 4 if longest < 256 else 128
    for axis, length in enumerate(values.shape):
        if length > longest:
            starts = np.linspace(0, length - run, math.ceil(longest / run)).astype(np.intp)
            values = values.take((starts[:, None] + np.arange(run)).ravel(), axis)
    return values
