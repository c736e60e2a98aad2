"""An optional step before denoising. Stars and beads one pixel wide look just like impulses."""

import numpy as np

from raydenoise import kernels
from raydenoise.core.image import Array, Image, Planes

_PASSES = 3
_LEAST_SPREADS = 3.5
_LEAST_SHARE_OF_SALT = 1e-3
_ROWS_AT_ONCE = 256

REACH = 4 * _PASSES
"""The margin that a tile needs."""


def remove_impulses(image: Image) -> Image:
    """Replaces hot, dead and salt-and-pepper pixels by the median of their sound neighbours."""
    planes = image.planes.copy()
    for index in np.ndindex(planes.shape[:2]):
        for top in range(0, planes.shape[2], _ROWS_AT_ONCE):
            start = max(top - REACH, 0)
            band = _cleaned(image.planes[index][start : top + _ROWS_AT_ONCE + REACH])
            planes[index][top : top + _ROWS_AT_ONCE] = band[top - start :][:_ROWS_AT_ONCE]
    return image.with_planes(planes)


def _cleaned(plane: Planes) -> Planes:
    # In a smooth area of whole numbers, all the neighbours may be equal.
    steps = np.abs(np.diff(plane))
    step = float(steps[steps > 0].min(initial=np.ptp(plane)))
    impulses = _isolated(plane, step)
    # Salt and pepper come in clumps too, but always have the same two values.
    ends = [
        end
        for end in (plane.min(), plane.max())
        if np.mean(impulses & (plane == end)) > _LEAST_SHARE_OF_SALT
    ]
    for _ in range(_PASSES):
        for end in ends:
            impulses |= (plane == end) & ((_neighbours(plane) == end).sum(axis=0) < 5)
        if not impulses.any():
            break
        plane = _mended(plane, impulses)
        impulses = _isolated(plane, step)
    return plane


def _isolated(plane: Planes, least_spread: float) -> Array:
    """Pixels far from all their neighbours but one, which a line or an edge is not."""
    around = np.sort(_neighbours(plane), axis=0)
    # The spread of the middle neighbours, which a few impulses among them do not widen.
    spread = np.sort(_neighbours(around[5] - around[2]), axis=0)[3]
    spread = kernels.filters.local_means(spread[None, None], 5)[0, 0]
    spread = np.maximum(spread, (around[4] - around[3]) / 2).clip(least_spread)
    return np.asarray(np.sort(np.abs(around - plane), axis=0)[1] > _LEAST_SPREADS * spread)


def _mended(plane: Planes, impulses: Array) -> Planes:
    sound = ~_neighbours(impulses)[:, impulses]
    around = np.sort(np.where(sound, _neighbours(plane)[:, impulses], np.inf), axis=0)
    counts, columns = sound.sum(axis=0), np.arange(sound.shape[1])
    medians = (around[(counts - 1) // 2, columns] + around[counts // 2, columns]) / 2
    mended = plane.copy()
    mended[impulses] = np.where(counts > 0, medians, plane[impulses])
    return mended


def _neighbours(plane: Array) -> Array:
    height, width = plane.shape
    padded = np.pad(plane, 1, "reflect")
    offsets = [(y, x) for y in range(3) for x in range(3) if (y, x) != (1, 1)]
    return np.array([padded[y : y + height, x : x + width] for y, x in offsets])
