"""How users' own functions are named, and how they see an image."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from raydenoise.core.image import Array, Planes, Units


def users_view(planes: Planes, units: Units, channel_axis: int | None) -> Array:
    """A writable float array in the image's own units, with the axes that the user expects."""
    values = np.array(units.to_values(planes))
    values = values[:, 0] if values.shape[1] == 1 else values
    if channel_axis is None and len(values) == 1:
        return np.asarray(values[0])
    return np.ascontiguousarray(
        np.moveaxis(values, 0, -1 if channel_axis is None else channel_axis)
    )


def users_functions(*denoisers_and_objectives: object) -> list[Callable[..., Any]]:
    return [part.function for part in denoisers_and_objectives if hasattr(part, "function")]


def describe(function: Callable[..., Any]) -> dict[str, str]:
    """A function's name and a hash of its source, so that a run folder notices an edit."""
    source = ""
    with suppress(OSError, TypeError):  # Built-ins and interactive functions have no source.
        source = inspect.getsource(function)
    return {
        "function": getattr(function, "__name__", type(function).__name__),
        "source": hashlib.sha256(source.encode()).hexdigest()[:16],
    }
