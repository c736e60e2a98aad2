"""The parameters that users set."""

from dataclasses import dataclass, fields
from typing import Self

from raydenoise.core.errors import (
    InputError,
    require_integer,
    require_known,
    require_number,
    require_positive,
)
from raydenoise.core.space import Params
from raydenoise.denoisers._gsr.penalties import PENALTIES
from raydenoise.denoisers._gsr.presets import PRESETS

_FACTORS = {
    "shape_factor": (0.2, 10),
    "threshold_factor": (0.25, 4),
    "group_factor": (0.25, 2.5),
    "feedback_factor": (0, 3),
}
_OVERRIDES = {"iterations": (1, 64), "stride": (1, 16), "search_radius": (1, 100)}


@dataclass(frozen=True)
class GsrSetting:
    """`raydenoise.gsr` describes the fields."""

    sigma: float | None = None
    penalty: str = "mcp"
    preset: str = "default"
    shape_factor: float = 1.0
    threshold_factor: float = 1.0
    patch_offset: int = 0
    group_factor: float = 1.0
    feedback_factor: float = 1.0
    iterations: int | None = None
    stride: int | None = None
    search_radius: int | None = None
    separate_channels: bool = False

    @classmethod
    def checked(cls, params: Params) -> Self:
        for name in params:
            require_known("parameter", name, (field.name for field in fields(cls)))
        values = vars(cls(**params))
        if "sigma" in params:
            values["sigma"] = require_positive("sigma", params["sigma"])
        require_known("penalty", values["penalty"], PENALTIES)
        require_known("preset", values["preset"], PRESETS)
        values["patch_offset"] = require_integer("patch_offset", values["patch_offset"], -3, 4)
        for name, bounds in _FACTORS.items():
            values[name] = require_number(name, values[name], *bounds)
        for name, bounds in _OVERRIDES.items():
            if values[name] is not None:
                values[name] = require_integer(name, values[name], *bounds)
        if (separate := values["separate_channels"]) not in (True, False):
            raise InputError(f"separate_channels must be true or false, not {separate!r}")
        return cls(**values)
