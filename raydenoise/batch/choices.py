"""Chooses the setting for one kind of image: by tuning, or from saved ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from raydenoise.batch.excerpts import Excerpt, at_most, joined
from raydenoise.batch.parts import Kind
from raydenoise.core.contracts import Sample
from raydenoise.core.crops import pixel_count
from raydenoise.core.errors import InputError
from raydenoise.core.image import Array, Image, Planes
from raydenoise.core.noise import NoiseModel
from raydenoise.noise.estimate import estimate, reason_to_leave_alone
from raydenoise.noise.impulses import has_salt_and_pepper
from raydenoise.objectives.blind import Blind
from raydenoise.tuning.setting import Setting
from raydenoise.tuning.tuner import tune

# GSR works plane by plane, whatever it is given.
_VOLUME_DENOISERS = {"auto": ("nlm", "gaussian"), "nlm": ("nlm",), "gaussian": ("gaussian",)}
_PIXELS_FOR_GAIN = 256**2
_FEWEST_PIXELS = 64
# Between dtypes, noise levels further apart than this mean other units.
_RATIO_OF_OTHER_UNITS = 4
# Cameras and microscopes use the same file names again and again.
_RATIO_OF_ANOTHER_IMAGE = 1.25


@dataclass(frozen=True)
class Choice:
    """A setting, and what it is for."""

    kind: Kind
    setting: Setting
    in_3d: bool = False
    file: str | None = None
    """None when it serves a whole set."""


@dataclass(frozen=True)
class Verdict:
    noise: NoiseModel | None
    choice: Choice | None = None
    gain: float = 0.0
    """Estimated, in decibels."""
    reason: str | None = None
    """Why the image is left as it is, whatever the choice."""


def tuned(
    kind: Kind, excerpt: Excerpt, denoiser: str, impulses: bool, workers: int, device: str = "cpu"
) -> Verdict:
    found = noise_or_reason(excerpt)
    if isinstance(found, str):
        return Verdict(None, reason=found)
    impulses |= denoiser == "auto" and all(map(has_salt_and_pepper, excerpt.planes))
    search = partial(tune, channel_axis=0, impulses=impulses, workers=workers, device=device)
    # Impulses would count as noise: the tuner estimates it again after removing them.
    planar = search(joined(excerpt.planes), denoiser=denoiser, noise=None if impulses else found)
    noise = planar.setting.noise
    best = Verdict(noise, Choice(kind, planar.setting), planar.gain or 0.0, planar.reason)
    if not excerpt.volumes:
        return best
    finalists = [Choice(kind, planar.setting)]
    for name in _VOLUME_DENOISERS.get(denoiser, ()):
        solid = search(excerpt.volumes, denoiser=name, noise=noise)
        finalists.append(Choice(kind, solid.setting, in_3d=True))
    # Each search saw other pixels. The final is on the same pixels and probes for all.
    gains = [estimated_gain(one, excerpt.volumes, noise, workers) for one in finalists]
    winner = int(np.argmax(gains))
    return Verdict(noise, finalists[winner], gains[winner]) if winner else best


def recalled(
    kind: Kind, excerpt: Excerpt, saved: Sequence[Choice], file: str, workers: int
) -> Verdict:
    """The saved choice that fits best: by channels, name and dtype, and last by noise level."""
    noise = noise_or_reason(excerpt)
    if isinstance(noise, str):
        return Verdict(None, reason=noise)

    def noise_ratio(choice: Choice) -> float:
        return math.exp(abs(math.log(choice.setting.noise.sigma / noise.sigma)))

    choice = min(
        saved,
        key=lambda one: (
            one.kind.dtype != kind.dtype,
            one.kind.channels != kind.channels,
            one.kind.has_depth != kind.has_depth,
            one.file != file or noise_ratio(one) > _RATIO_OF_ANOTHER_IMAGE,
            noise_ratio(one),
        ),
    )
    if choice.kind.dtype != kind.dtype and noise_ratio(choice) > _RATIO_OF_OTHER_UNITS:
        raise InputError(
            f"the settings are for {choice.kind.dtype} with a noise of "
            f"{choice.setting.noise.sigma:.3g}, and it is {kind.dtype} with a noise of "
            f"{noise.sigma:.3g}: they are in other units"
        )
    if choice.setting.params.get("denoiser") == "none" and not choice.setting.impulses:
        return Verdict(noise, choice, reason="its setting is to do nothing")
    choice = replace(choice, kind=kind, in_3d=choice.in_3d and bool(excerpt.volumes))
    arrays = excerpt.volumes if choice.in_3d else excerpt.planes
    return Verdict(noise, choice, estimated_gain(choice, arrays[:1], noise, workers))


def noise_or_reason(excerpt: Excerpt) -> NoiseModel | str:
    """The noise, or why no denoiser can help."""
    if sum(map(pixel_count, excerpt.planes)) < _FEWEST_PIXELS:
        return "the image is too small to tell noise from detail"
    models, reason = [], None
    for image in map(Image.of, excerpt.planes):
        model = estimate(image)
        if not (reason := reason_to_leave_alone(image, model)):
            models.append(model)
    return NoiseModel.pooled(models) if models else str(reason)


def estimated_gain(
    choice: Choice, arrays: Sequence[Array], noise: NoiseModel, workers: int
) -> float:
    def denoised(image: Image) -> Planes:
        if choice.in_3d:
            return choice.setting.denoise(image, workers).copy()
        planes = (
            replace(image, planes=np.ascontiguousarray(image.planes[:, z : z + 1]), valid=None)
            for z in range(image.planes.shape[1])
        )
        return np.concatenate([choice.setting.denoise(p, workers).copy() for p in planes], axis=1)

    gains = []
    for array in arrays:
        image = Image.of(at_most(array, _PIXELS_FOR_GAIN * (4 if array.shape[1] > 1 else 1)))
        scorer = Blind().bind(Sample("", image, None, data_range=1.0, seed=1), noise)
        before = scorer.score(image.planes, [probe.planes for probe in scorer.probes])
        after = scorer.score(denoised(image), [denoised(probe) for probe in scorer.probes])
        gains.append(before.loss - after.loss)
    return float(np.mean(gains))
