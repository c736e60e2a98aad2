"""A user's own function as a denoiser."""

import inspect
import json
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from raydenoise.core.contracts import Situation
from raydenoise.core.errors import InputError, require_known
from raydenoise.core.functions import users_view
from raydenoise.core.image import Image, Planes, channels_first
from raydenoise.core.noise import NoiseModel
from raydenoise.core.space import Params, Space


@dataclass(frozen=True)
class FunctionDenoiser:
    """Calls `function(image, **params)` with a float image in its own units.

    A function that has a `channel_axis` parameter is told where the channels are.
    """

    function: Callable[..., Any]
    channel_axis: int | None = None
    version: ClassVar[int] = 1

    def spaces(self, situation: Situation) -> Mapping[str, Sequence[Space]]:
        # Nothing says that it behaves on crops as it does on the whole.
        return {"default": [Space({}, preview_pixels=sys.maxsize)]}

    def check(self, params: Params) -> None:
        parameters = self._parameters()
        if parameters is None or any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            return
        for name in params:
            require_known("parameter", name, parameters)
        for name, parameter in parameters.items():
            required = parameter.default is parameter.empty
            given = name in (*params, "channel_axis") or parameter.kind is parameter.VAR_POSITIONAL
            if required and not given:
                raise InputError(f"the function needs {name!r}: give it a range or a value")

    def batch_key(self, params: Params) -> Hashable:
        return json.dumps(params)

    def reach(self, params: Params) -> int:
        return sys.maxsize

    def denoise(
        self, image: Image, noise: NoiseModel, batch: Sequence[Params], workers: int = 1
    ) -> Iterator[tuple[int, Planes]]:
        axis = -1 if self.channel_axis is None and len(image.planes) > 1 else self.channel_axis
        told = {"channel_axis": axis} if "channel_axis" in (self._parameters() or ()) else {}
        # A blind probe strays past the dtype's range, where a cast back to it would wrap around.
        limits = image.units.integer_limits
        given = image.planes.clip(*limits) if limits else image.planes
        for index, params in enumerate(batch):
            values = users_view(given, image.units, axis)
            result = np.asarray(self.function(values, **(told | params)))
            if result.shape != values.shape:
                raise ValueError(f"the function turned shape {values.shape} into {result.shape}")
            view = result if axis is None else channels_first(result, axis)
            planes = image.units.to_working(view).reshape(image.planes.shape)
            if not np.isfinite(planes).all():
                raise ValueError("the function returned NaN or infinite values")
            yield index, planes

    def _parameters(self) -> dict[str, inspect.Parameter] | None:
        """Those after the image, or None for a built-in that does not tell."""
        try:
            return dict(list(inspect.signature(self.function).parameters.items())[1:])
        except ValueError:
            return None
