"""The one form in which denoisers see an image, and the way there and back."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from raydenoise.core.errors import InputError, require_integer

Array = NDArray[Any]
Planes = NDArray[np.float32]
"""Finite, C-contiguous working values with the axes (channel, z, y, x). May be read-only."""
Limits = tuple[float, float]
"""What rounded values are clipped to. `UNROUNDED` leaves them as they are."""
UNROUNDED = (0.0, 0.0)

# Squares of larger working values would overflow float32. Only no-data markers are that far out.
_LARGEST_WORKING_VALUE = 1e15
_NO_DATA_MARKER = 1e38
_VALUES_SAMPLED_FOR_UNITS = 4096


def checked_array(image: ArrayLike, name: str = "image") -> Array:
    if isinstance(image, np.ma.MaskedArray):
        raise InputError(f"{name} is a masked array: pass {name}.astype(float).filled(numpy.nan)")
    array = np.asarray(image)
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} must hold real numbers, not dtype {array.dtype}")
    if array.size == 0:
        raise InputError(f"{name} is empty: its shape is {array.shape}")
    return array


def channels_first(array: Array, channel_axis: int | None) -> Array:
    """A view of a user's array with the axes (channel, z, y, x). Writing to it fills the array."""
    if channel_axis is not None:
        axis = require_integer("channel_axis", channel_axis, -array.ndim, array.ndim - 1)
        view = np.moveaxis(array, axis, 0)
    elif array.ndim == 3 and array.shape[-1] in (3, 4):
        raise InputError(
            f"shape {array.shape} could be colour or a volume: pass channel_axis=-1 for colour, "
            "or move the short axis first for a volume"
        )
    else:
        view = array[None]
    if view.ndim == 3:
        return view[:, None]
    if view.ndim != 4:
        raise InputError(
            f"an image has 2 or 3 axes besides its channels, but shape {array.shape} with "
            f"channel_axis={channel_axis} leaves {view.ndim - 1}"
        )
    # A volume that is one pixel thick along any axis is a plane.
    return np.moveaxis(view, view.shape.index(1, 1), 1) if 1 in view.shape[1:] else view


@dataclass(frozen=True)
class Units:
    """value = working value × scale + offset. The scale is a power of two, so it is exact."""

    dtype: np.dtype[Any]
    offset: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, array: Array) -> Self:
        """Units in which float32 keeps the array's detail, judged from a sample of its values."""
        if array.dtype.kind != "f" and array.dtype.itemsize <= 2:
            return cls(array.dtype)
        count = min(array.size, _VALUES_SAMPLED_FOR_UNITS)
        golden_steps = np.arange(count) * (math.sqrt(5) - 1) / 2 % 1
        where = np.unravel_index((golden_steps * array.size).astype(np.intp), array.shape)
        values = array[where].astype(np.float64)
        values = values[np.abs(values) < _NO_DATA_MARKER]
        if values.size == 0:
            return cls(array.dtype)
        centre = float(np.quantile(values, 0.5, method="lower"))
        deviations = np.abs(values[values != centre] - centre)
        spread = float(np.median(deviations)) if deviations.size else abs(centre) or 1.0
        offset = centre if abs(centre) > 64 * spread else 0.0
        scale = 2.0 ** (math.frexp(spread)[1] - 6) if array.dtype.kind == "f" else 1.0
        return cls(array.dtype, offset, scale)

    @property
    def integer_limits(self) -> tuple[float, float] | None:
        """The working values that results are clipped to, after rounding. None for floats."""
        if self.dtype.kind == "f":
            return None
        if self.dtype.kind == "b":
            return 0.0, 1.0
        limits = np.iinfo(self.dtype)
        return limits.min - self.offset, limits.max - self.offset

    @property
    def limits(self) -> Limits:
        """The same, as kernels take them."""
        low, high = self.integer_limits or UNROUNDED
        return float(low), float(high)

    def to_working(self, values: Array) -> Planes:
        """NaN and infinities pass through; `Image.of` mends them."""
        with np.errstate(over="ignore"):
            if self.offset == 0 and self.scale == 1:
                return np.ascontiguousarray(values, np.float32)
            shifted = np.subtract(values, self.offset, dtype=np.float64)
            shifted /= self.scale
            return np.ascontiguousarray(shifted, np.float32)

    def to_values(self, working: Planes) -> Array:
        """The user's units, neither rounded nor clipped."""
        if self.offset == 0 and self.scale == 1:
            return working
        return np.multiply(working, self.scale, dtype=np.float64) + self.offset

    def to_dtype(self, working: Planes) -> Array:
        """What the user receives: integers are rounded, then clipped."""
        if self.dtype.kind == "f":
            return self.to_values(working).astype(self.dtype, copy=False)
        low, high = (limit + self.offset for limit in self.integer_limits or ())
        rounded = self.to_values(np.rint(working))
        if self.dtype.itemsize > 2:
            # The largest 64-bit integers round up as floats, and would wrap when cast.
            rounded, high = rounded.astype(np.float64), min(high, np.nextafter(high + 1, 0))
        return np.asarray(np.clip(rounded, low, high, out=rounded).astype(self.dtype))


@dataclass(frozen=True)
class Image:
    """`valid` is None, or False where the user's value was NaN, infinite or a no-data marker.

    The planes hold a neighbour's value there, so denoisers need not look at it.
    """

    planes: Planes
    units: Units
    valid: NDArray[np.bool_] | None = None

    @classmethod
    def of(cls, view: Array, units: Units | None = None) -> Self:
        """From a `channels_first` view, or from a tile of one together with the whole's units."""
        units = units or Units.of(view)
        planes = units.to_working(view)
        if view.dtype.kind != "f" or np.abs([planes.min(), planes.max()]).max() < (
            _LARGEST_WORKING_VALUE
        ):
            return cls(planes, units)
        valid = np.abs(planes) < _LARGEST_WORKING_VALUE
        return cls(_filled_from_nearest(planes, valid), units, valid)

    def with_planes(self, planes: Planes) -> Self:
        return replace(self, planes=planes)

    def deliver(self, denoised: Planes, source: Array) -> Array:
        """`denoised` in the dtype and units of `source`, the view that this image was made of."""
        result = self.units.to_dtype(denoised)
        return result if self.valid is None else np.where(self.valid, result, source)


def _filled_from_nearest(planes: Planes, valid: NDArray[np.bool_]) -> Planes:
    from scipy.ndimage import distance_transform_edt

    filled = np.where(valid, planes, np.float32(0))
    for index in np.ndindex(planes.shape[:2]):
        if valid[index].any() and not valid[index].all():
            nearest = distance_transform_edt(
                ~valid[index], return_distances=False, return_indices=True
            )
            filled[index] = filled[index][tuple(nearest)]
    return filled
