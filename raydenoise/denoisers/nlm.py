"""Non-Local Means (Buades, Coll and Morel, 2005) as a denoiser to tune."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from raydenoise.core.contracts import Situation
from raydenoise.core.image import Image, Planes
from raydenoise.core.noise import NoiseModel
from raydenoise.core.space import Axis, Choice, Float, Int, Params, Space
from raydenoise.denoisers._nlm_tiles import (
    Box,
    NlmSetting,
    check_depth,
    denoise_box,
    useful_threads,
)

# The results of one pass are held together. Larger images take several passes.
_MOST_BYTES_PER_PASS = 2**27


@dataclass(frozen=True)
class NonLocalMeans:
    """Its parameters are the keywords of `raydenoise.nlm`."""

    version: ClassVar[int] = 1

    def spaces(self, situation: Situation) -> Mapping[str, Sequence[Space]]:
        return {"default": [_default_space(situation)], "paper": [_paper_space()]}

    def check(self, params: Params) -> None:
        NlmSetting.checked(params)

    def batch_key(self, params: Params) -> Hashable:
        return replace(NlmSetting(**params), patch_distance=0)

    def reach(self, params: Params) -> int:
        return NlmSetting.checked(params).reach

    def denoise(
        self, image: Image, noise: NoiseModel, batch: Sequence[Params], workers: int = 1
    ) -> Iterator[tuple[int, Planes]]:
        _, depth, height, width = image.planes.shape
        whole = Box((0, 0, 0), (depth, height, width))
        passes: dict[NlmSetting, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, setting in enumerate(map(NlmSetting.checked, batch)):
            check_depth(depth, setting.patch_distance)
            passes[replace(setting, patch_distance=0)][setting.patch_distance].append(index)
        at_once = max(1, _MOST_BYTES_PER_PASS // image.planes.nbytes)
        for setting, indices in passes.items():
            ascending = sorted(indices)
            for first in range(0, len(ascending), at_once):
                radii = ascending[first : first + at_once]
                results = np.empty((len(radii), *image.planes.shape), np.float32)
                threads = useful_threads(image.planes.shape, radii[-1], workers)
                denoise_box(image, whole, setting, radii, results, threads)
                for radius, result in zip(radii, results, strict=True):
                    for index in indices[radius]:
                        yield index, result


def _paper_space() -> Space:
    return Space(
        {
            "h": Float(0.3, 2, unit="wavelet"),
            "patch_size": Int(3, 7),
            "patch_distance": Choice([3, 4, 5, 6, 7, 8, 9, 11, 13, 15]),
        },
        strength="h",
        nested="patch_distance",
        start={"h": 1.0, "patch_size": 5, "patch_distance": 5},
    )


def _default_space(situation: Situation) -> Space:
    if situation.is_volume:
        sizes, distances = [3, 5], [1, 2, 3, 4]
    else:
        sizes, distances = [3, 5, 7, 9, 11], [1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 13, 15]
    if situation.channels > 1:
        # One pixel's channels are a patch already, and the best one on fine texture at low noise.
        sizes = [1, *sizes]
    axes: dict[str, Axis] = {
        "h": Float(0.1, 20, log=True, unit="noise"),
        "patch_size": Choice(sizes),
        "patch_distance": Choice(distances),
        "sigma": Choice([0, 1], unit="noise"),
    }
    size, distance = (3, 2) if situation.is_volume else (5, 5)
    start: Params = {"h": 1.0, "patch_size": size, "patch_distance": distance, "sigma": 1}
    if situation.channels > 1:
        axes["separate_channels"] = Choice([False, True])
        start["separate_channels"] = False
    return Space(axes, strength="h", nested="patch_distance", start=start)


DENOISER = NonLocalMeans
