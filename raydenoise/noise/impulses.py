"""A step before denoising. Stars and beads one pixel wide look just like impulses."""

import numpy as np

from raydenoise import kernels
from raydenoise.core.image import Array, Image, Planes

_PASSES = 3
_LEAST_SPREADS = 3.5
_LEAST_SHARE_OF_SALT = 1e-3
_ROWS_AT_ONCE = 256
_SIDE_INSPECTED = 192
_FEWEST_SPECKS = 8
_FEWEST_VALUES = 32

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


def has_salt_and_pepper(view: Array) -> bool:
    """Specks of both the darkest and the brightest value, and few others. No scene has those."""
    _, depth, height, width = view.shape
    top, left = (max(length - _SIDE_INSPECTED, 0) // 2 for length in (height, width))
    middle = view[:1, depth // 2, None, top : top + _SIDE_INSPECTED, left : left + _SIDE_INSPECTED]
    plane = Image.of(middle).planes[0, 0]
    ends = [plane == plane.min(), plane == plane.max()]
    least = max(_LEAST_SHARE_OF_SALT * plane.size, _FEWEST_SPECKS)
    # A drawing, a mask or a dither may well be specks of two values.
    if min(end.sum() for end in ends) < least or len(np.unique(plane)) < _FEWEST_VALUES:
        return False
    specks = _isolated(plane, _smallest_step(plane))
    counts = [np.count_nonzero(specks & end) for end in ends]
    return bool(min(counts) >= least and sum(counts) > 0.8 * specks.sum())


def _smallest_step(plane: Planes) -> float:
    """In a smooth area of whole numbers, all the neighbours may be equal."""
    steps = np.abs(np.diff(plane))
    return float(steps[steps > 0].min(initial=np.ptp(plane)))


def _cleaned(plane: Planes) -> Planes:
    step = _smallest_step(plane)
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
