"""Denoising at half the size reaches blotches that are larger than a denoiser's patches."""

import numpy as np

from raydenoise import kernels
from raydenoise.core.image import Planes

# The coarse result replaces only frequencies well below those that halving aliases.
_BLEND_WIDTH = 2.0
_BLEND_RADIUS = 8

REACH = _BLEND_RADIUS + 2


def halved(planes: Planes) -> Planes:
    """Scaled so that white noise keeps its level, and one setting serves both sizes."""
    even = np.pad(planes, [(0, 0), (0, 0), *((0, n % 2) for n in planes.shape[2:])], "edge")
    rows = even[:, :, ::2] + even[:, :, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]) * np.float32(0.5)


def blended(fine: Planes, coarse: Planes) -> Planes:
    """`fine`, with the low frequencies of a result for the `halved` image."""
    missed = ((coarse - halved(fine)) / 2).repeat(2, axis=2).repeat(2, axis=3)
    missed = missed[:, :, : fine.shape[2], : fine.shape[3]]
    return fine + kernels.filters.blurred(missed, _BLEND_WIDTH, _BLEND_RADIUS, "symmetric", False)
