"""The non-convex group-sparse residual denoiser, as a denoiser to tune."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import ClassVar

import numpy as np

from raydenoise.core.contracts import Situation
from raydenoise.core.image import Image, Planes
from raydenoise.core.noise import NoiseModel
from raydenoise.core.space import Axis, Choice, Float, Int, Params, Space
from raydenoise.core.threads import thread_map
from raydenoise.denoisers._gsr.channels import Channels
from raydenoise.denoisers._gsr.iterations import denoise_plane
from raydenoise.denoisers._gsr.penalties import PENALTIES
from raydenoise.denoisers._gsr.schedule import schedule
from raydenoise.denoisers._gsr.setting import GsrSetting

# Changing basis costs the square of this.
_MOST_JOINT_CHANNELS = 32
# It has too few tiles for the threads, so several are done at once.
_VALUES_OF_A_SMALL_PLANE = 2**20
# In working units. Noise below the first is beyond float32's reach; above the second, so are sums.
_LEAST_SIGMA, _LARGEST_SIGMA = 1e-12, 1e15


@dataclass(frozen=True)
class GroupSparseResidual:
    """Its parameters are the keywords of `raydenoise.gsr`. `sigma` defaults to the noise level."""

    version: ClassVar[int] = 3

    def spaces(self, situation: Situation) -> Mapping[str, Sequence[Space]]:
        axes: dict[str, Axis] = {"sigma": Float(0.25, 8, log=True, unit="noise")}
        if not situation.blind:
            axes |= {
                "penalty": Choice(list(PENALTIES)),
                "shape_factor": Float(0.25, 4, log=True),
                "patch_offset": Int(-2, 3),
                "group_factor": Choice([0.6, 0.8, 1.0, 1.25, 1.5]),
                "feedback_factor": Float(0.4, 1.6),
            }
        if situation.channels > 1:
            axes["separate_channels"] = Choice([False, True])
        start = {name: getattr(GsrSetting(sigma=1.0), name) for name in axes}
        return {"default": [Space(axes, strength="sigma", start=start, start_is_default=True)]}

    def check(self, params: Params) -> None:
        GsrSetting.checked(params)

    def batch_key(self, params: Params) -> Hashable:
        return GsrSetting(**params)

    def reach(self, params: Params) -> int:
        """Enough to hide a seam. No margin gives the very same pixels: the noise left after each
        iteration is measured over the whole plane."""
        iterations = schedule(GsrSetting.checked(params), noise_to_contrast=1)
        return max(iteration.radius + iteration.patch_size for iteration in iterations)

    def denoise(
        self, image: Image, noise: NoiseModel, batch: Sequence[Params], workers: int = 1
    ) -> Iterator[tuple[int, Planes]]:
        out = np.empty_like(image.planes)
        for index, setting in enumerate(map(GsrSetting.checked, batch)):
            sigma = min((setting.sigma or noise.sigma) / image.units.scale, _LARGEST_SIGMA)
            if sigma < _LEAST_SIGMA:
                out[...] = image.planes
            else:
                denoise_white(image.planes, sigma, setting, workers, out)
            yield index, out


def denoise_white(
    planes: Planes, sigma: float, setting: GsrSetting, workers: int, out: Planes
) -> None:
    """For white noise of deviation `sigma`, in the planes' units, in every channel."""
    together = 1 if setting.separate_channels else _MOST_JOINT_CHANNELS
    groups = [slice(first, first + together) for first in range(0, len(planes), together)]

    def denoise(where: tuple[slice, int]) -> None:
        channels = Channels.of(planes[where], sigma)
        iterations = schedule(setting, sigma / max(channels.contrast, sigma / 100))
        denoise_plane(planes[where], sigma, iterations, channels, workers, out[where])

    at_once = workers if planes[:together, 0].size <= _VALUES_OF_A_SMALL_PLANE else 1
    thread_map(denoise, list(product(groups, range(planes.shape[1]))), at_once)


DENOISER = GroupSparseResidual
