"""Where an image is saturated or padded, and so holds no noise."""

import numpy as np

from raydenoise import kernels
from raydenoise.core.image import Array, Planes
from raydenoise.noise.blocks import SIDE

_SQUARE = SIDE + 1
_HALF_A_PIXEL = 0.5 / _SQUARE**2


def constant_areas(planes: Planes) -> Array:
    """The pixels of each square, larger than a block, that holds a single value."""
    level = np.ones(planes.shape, bool)
    level[:, :, 1:] = planes[:, :, 1:] == planes[:, :, :-1]
    level[..., 1:] &= planes[..., 1:] == planes[..., :-1]
    # Most images have none, which a glance shows: even at a corner it would cover this much.
    glance = level[:, :, ::4, ::4]
    if min(planes.shape[2:]) > SIDE and not np.any(
        glance[:, :, 1:, 1:]
        & glance[:, :, :-1, :-1]
        & glance[:, :, 1:, :-1]
        & glance[:, :, :-1, 1:]
    ):
        return np.zeros(planes.shape, bool)
    centres = kernels.filters.local_means(level, _SQUARE) > 1 - _HALF_A_PIXEL
    return np.asarray(kernels.filters.local_means(centres, _SQUARE) > _HALF_A_PIXEL)
