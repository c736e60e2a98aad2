"""Turns a setting into what each iteration does."""

import math
from dataclasses import dataclass

import numpy as np

from raydenoise.denoisers._gsr.penalties import PENALTIES, Shrinkage
from raydenoise.denoisers._gsr.presets import LOUD, PRESETS, QUIET, Constants, Ramp
from raydenoise.denoisers._gsr.setting import GsrSetting

# Patches go on growing past the loud fit, until noise is about twice the contrast.
_LOUDEST = 1.6
_FIRST_BLUR = 2


@dataclass(frozen=True)
class Iteration:
    patch_size: int
    group_size: int
    stride: int
    radius: int
    distance_weight: float
    """How much dearer a candidate is for each pixel that it lies from the reference."""
    blur: int
    """Passes of a 3 × 3 binomial filter over the image that patches are matched on."""
    shrinkage: Shrinkage
    degree: int
    noise_factor: float
    feedback: float
    """The share of what was taken out that is put back afterwards."""


def schedule(setting: GsrSetting, noise_to_contrast: float) -> list[Iteration]:
    preset, penalty = PRESETS[setting.preset], PENALTIES[setting.penalty]
    count = setting.iterations or preset.iterations
    constants = _between(preset.quiet, preset.loud, noise_to_contrast)
    width = penalty.width * setting.shape_factor
    first_threshold = penalty.first_threshold * constants.first_threshold_factor
    first = Shrinkage(setting.penalty, width, first_threshold * setting.threshold_factor, 1.0)
    later = Shrinkage(
        setting.penalty, width, penalty.threshold * setting.threshold_factor, penalty.floor
    )

    noise_factors = [constants.first_noise_factor, *_spread(constants.noise_factors, count - 1)]
    weights = [constants.first_distance_weight, *_spread(constants.distance_weights, count - 1)]
    feedbacks = [*_spread(constants.feedbacks, count - 1), 0]
    # Whole vectors of four members, and of eight candidates to each side, waste no lanes.
    group_sizes = [4 * round(setting.group_factor * size / 4) for size in preset.group_sizes]
    radii = [8 * round((radius + 1) / 8) - 1 for radius in _spread(preset.radii, count)]
    return [
        Iteration(
            patch_size=max(_in_turn(constants.patch_sizes, n) + setting.patch_offset, 2),
            group_size=group_sizes[n % len(group_sizes)],
            stride=setting.stride or _in_turn(preset.strides, n),
            radius=setting.search_radius or radii[n],
            distance_weight=weights[n],
            blur=0 if n else _FIRST_BLUR,
            shrinkage=later if n else first,
            degree=preset.degree,
            noise_factor=noise_factors[n] * (constants.even_noise_factor if n % 2 else 1),
            feedback=feedbacks[n] * setting.feedback_factor,
        )
        for n in range(count)
    ]


def _between(quiet: Constants, loud: Constants, noise_to_contrast: float) -> Constants:
    loudness = math.log(max(noise_to_contrast / QUIET, 1)) / math.log(LOUD / QUIET)
    _, *rest = (
        (np.array(low) + min(loudness, 1) * (np.array(high) - np.array(low))).tolist()
        for low, high in zip(quiet, loud, strict=True)
    )
    sizes = zip(quiet.patch_sizes, loud.patch_sizes, strict=True)
    growth = min(loudness, _LOUDEST)
    return Constants(tuple(round(low + growth * (high - low)) for low, high in sizes), *rest)


def _spread(ramp: Ramp, count: int) -> list[float]:
    return list(np.interp(np.linspace(0, 1, count), np.linspace(0, 1, len(ramp)), ramp).tolist())


def _in_turn(cycle: tuple[int, ...], number: int) -> int:
    return cycle[number % len(cycle)]
