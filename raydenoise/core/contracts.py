"""What a denoiser, an objective and an optimizer must offer."""

from collections.abc import Generator, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from raydenoise.core.image import Image, Planes
from raydenoise.core.noise import NoiseModel
from raydenoise.core.space import Params, Points, Space

Losses = NDArray[np.float64]
"""One per point; lower is better, and a failed candidate is infinite."""


class Outline(NamedTuple):
    """A sample without its pixels: all that it takes to lay out a run."""

    key: str
    shape: tuple[int, ...]
    data_range: float


@dataclass(frozen=True)
class Sample:
    """One image to tune on. `clean` is in the working units of `noisy`."""

    key: str
    """Names these pixels: two samples with the same key are equal."""
    noisy: Image
    clean: Image | None
    data_range: float
    """In the image's own units."""
    seed: int
    """For probes, which depend on neither the optimizer nor the repeat."""

    @property
    def outline(self) -> Outline:
        return Outline(self.key, self.noisy.planes.shape, self.data_range)


@dataclass(frozen=True)
class Situation:
    """What a denoiser may know when it lays out its spaces."""

    channels: int
    is_volume: bool
    noise: NoiseModel
    blind: bool


class Denoiser(Protocol):
    version: ClassVar[int]
    """Raised when results change beyond rounding, so that old and new rows never mix."""

    def spaces(self, situation: Situation) -> Mapping[str, Sequence[Space]]:
        """Its spaces by name, "default" among them. A name's spaces are searched in turn."""

    def check(self, params: Params) -> None:
        """Raises `InputError` for an unknown or missing name, or a value out of range."""

    def batch_key(self, params: Params) -> Hashable:
        """Settings with equal keys share work, and arrive in one batch."""

    def reach(self, params: Params) -> int:
        """The margin in pixels that a tile needs to come out as it would in the whole image."""

    def denoise(
        self, image: Image, noise: NoiseModel, batch: Sequence[Params], workers: int = 1
    ) -> Iterator[tuple[int, Planes]]:
        """Each setting's index and unrounded result, in an order that depends on `batch` alone.

        Settings are in the image's own units. A result depends on neither its batch mates nor
        `workers`, and may be overwritten when the next one is asked for.
        """


class Score(NamedTuple):
    loss: float
    psnr: float | None = None
    ssim: float | None = None


class Scorer(Protocol):
    """An objective bound to one sample, holding whatever all its candidates share."""

    @property
    def probes(self) -> Sequence[Image]:
        """Further inputs that each candidate must denoise."""

    def score(self, denoised: Planes, probed: Sequence[Planes]) -> Score:
        """The loss is finite and on a scale like decibels: 0.01 is negligible and 1 is large."""


class Stack(Protocol):
    """Results that stay on a GPU. Each method gives one sum for each of them.

    They are those of `kernels.metrics`. The planes that they are given stay on the GPU
    too, so a scorer should pass the same, unchanged arrays each time.
    """

    def squared_errors(self, reference: Planes, limits: tuple[float, float]) -> list[float]: ...

    def dissimilarities(
        self,
        reference: Planes,
        means: Planes,
        limits: tuple[float, float],
        *,
        window: int,
        centre: float,
        zero: float,
        data_range: float,
    ) -> list[float]: ...

    def responses(self, probed: Any, step: Planes) -> list[float]:
        """Σ step × (probed − result), where `probed` is a stack like this one."""


@runtime_checkable
class StackScorer(Protocol):
    """A scorer that can do without the pixels. Any other has them brought to the host."""

    @property
    def takes_stacks(self) -> bool: ...

    def score_stack(self, denoised: Stack, probed: Sequence[Stack]) -> list[Score]: ...


class Accelerator(Protocol):
    """A denoiser's GPU kernel. It gives the denoiser's results, but for rounding."""

    def batch_key(self, params: Params) -> Hashable | None:
        """As a denoiser's. None for a setting that it has no kernel for."""

    def denoise(
        self, image: Image, noise: NoiseModel, batch: Sequence[Params], workers: int = 1
    ) -> Iterator[tuple[int, Planes]]: ...

    def stacks(
        self, images: Sequence[Image], batch: Sequence[Params]
    ) -> Iterator[Sequence[Stack]] | None:
        """A stack for each image, for one part of the batch after another.

        None if the results cannot stay on the GPU.
        """


class Objective(Protocol):
    version: ClassVar[int]
    needs_clean: ClassVar[bool]
    """When False, the sample arrives without its clean image."""

    def bind(self, sample: Sample, noise: NoiseModel) -> Scorer: ...


class Proposal(NamedTuple):
    points: Points
    fidelity: float = 1.0
    """The share of the pixels to score. Only a candidate scored on all of them can win."""


Steps = Generator[Proposal, Losses, None]


class Optimizer(Protocol):
    """A frozen dataclass of options, which raises `InputError` for a bad one."""

    version: ClassVar[int]

    def steps(self, space: Space, budget: int, rng: np.random.Generator) -> Steps:
        """Asks and is told through `losses = yield Proposal(points)`. It may stop early, or never.

        The loop owns the budget: it cuts the last proposal short and does not answer it.
        """
