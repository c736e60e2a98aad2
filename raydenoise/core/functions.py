"""Which functions are users' own, and how they see an image."""

import os
import site
import sysconfig
from collections.abc import Callable
from pathlib import Path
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


def is_installed(file: str | None) -> bool:
    """Whether a module's file belongs to Python or to a package, and not to the user."""
    libraries = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    return not file or file.startswith(
        (*libraries, "<frozen", str(Path(__file__).parents[1]) + os.sep)
    )
