"""A Gaussian blur: the baseline, and hard to beat on oversampled images."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from raydenoise import kernels
from raydenoise.core.contracts import Situation
from raydenoise.core.errors import InputError, require_known, require_number
from raydenoise.core.image import Image, Planes
from raydenoise.core.noise import NoiseModel
from raydenoise.core.space import Float, Params, Space

_WIDEST = 100


@dataclass(frozen=True)
class Gaussian:
    """`width` is the standard deviation in pixels. Edges are mirrored."""

    version: ClassVar[int] = 1

    def spaces(self, situation: Situation) -> Mapping[str, Sequence[Space]]:
        axes = {"width": Float(0.25, 8, log=True)}
        return {"default": [Space(axes, strength="width", start={"width": 1.0})]}

    def check(self, params: Params) -> None:
        for name in params:
            require_known("parameter of the Gaussian blur", name, ["width"])
        if "width" not in params:
            raise InputError("the Gaussian blur needs a width")
        require_number("width", params["width"], 0, _WIDEST)

    def batch_key(self, params: Params) -> Hashable:
        return None

    def reach(self, params: Params) -> int:
        return math.ceil(4 * float(params["width"]))

    def denoise(
        self, image: Image, noise: NoiseModel, batch: Sequence[Params], workers: int = 1
    ) -> Iterator[tuple[int, Planes]]:
        for index, params in enumerate(batch):
            width, radius = params["width"], self.reach(params)
            yield index, kernels.filters.blurred(image.planes, width, radius, "reflect", True)


DENOISER = Gaussian
