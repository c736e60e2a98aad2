"""The error without a reference: Stein's unbiased risk estimate under the noise model.

For noise of covariance C, the error of f is |f(y) − y|² + 2·trace(C·f′(y)) − trace(C). The trace
is read from how much of a small probe with that covariance passes through f.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from raydenoise import kernels
from raydenoise.core.contracts import Sample, Score, Scorer, Stack
from raydenoise.core.image import Image, Planes
from raydenoise.core.noise import NoiseModel
from raydenoise.noise.estimate import reason_to_leave_alone
from raydenoise.noise.flat_areas import constant_areas
from raydenoise.noise.synthesis import draw, is_from_a_camera, limited_to

_PROBE_STEP = 0.1
_VALUES_TO_PROBE = 2**16
_MOST_PROBES = 8
_SMALLEST_TRUSTED_RISK = 0.01
_SLACK = 1.5


@dataclass(frozen=True)
class Blind:
    """The loss is the estimated error in dB above the noise's: minus the estimated gain."""

    version: ClassVar[int] = 1
    needs_clean: ClassVar[bool] = False

    def bind(self, sample: Sample, noise: NoiseModel) -> Scorer:
        return _Risk(sample.noisy, noise, np.random.default_rng(sample.seed))


class _Risk:
    takes_stacks = True

    def __init__(self, noisy: Image, noise: NoiseModel, rng: np.random.Generator) -> None:
        self._noisy = noisy
        count = min(max(_VALUES_TO_PROBE // noisy.planes.size, 1), _MOST_PROBES)
        if reason_to_leave_alone(noisy, noise):
            count = 0
        steps = (np.float32(_PROBE_STEP) * _probe(noisy, noise, rng) for _ in range(count))
        self.probes = [noisy.with_planes(noisy.planes + step) for step in steps]
        # What float32 really added, so that leaving the image alone scores exactly 0.
        self._steps = [probe.planes - noisy.planes for probe in self.probes]
        self._power = sum(float(np.square(step).sum(dtype=np.float64)) for step in self._steps)

    def score(self, denoised: Planes, probed: Sequence[Planes]) -> Score:
        metrics, pairs = kernels.metrics, zip(probed, self._steps, strict=True)
        removed = metrics.squared_error(denoised, self._noisy_or_nan, self._noisy.units.limits)
        return self._score(removed, (metrics.response(denoised, *pair) for pair in pairs))

    def score_stack(self, denoised: Stack, probed: Sequence[Stack]) -> list[Score]:
        removed = denoised.squared_errors(self._noisy_or_nan, self._noisy.units.limits)
        responses = map(denoised.responses, probed, self._steps)
        return [self._score(first, rest) for first, *rest in zip(removed, *responses, strict=True)]

    @cached_property
    def _noisy_or_nan(self) -> Planes:
        planes, valid = self._noisy.planes, self._noisy.valid
        return planes if valid is None else np.where(valid, planes, np.float32("nan"))

    def _score(self, removed: float, responses: Iterable[float]) -> Score:
        if self._power == 0 or removed == 0:
            return Score(10 * math.log10(1 + removed))
        kept = sum(responses) / self._power
        noise_power = self._power / _PROBE_STEP**2 / len(self._steps)
        return Score(_decibels(removed / noise_power + 2 * kept - 1) - _decibels(1))


def _probe(noisy: Image, noise: NoiseModel, rng: np.random.Generator) -> Planes:
    slack = 1 if is_from_a_camera(noise) else _SLACK
    probe = limited_to(draw(noise, noisy, rng), noisy.planes, slack)
    probe[constant_areas(noisy.planes)] = 0
    return probe if noisy.valid is None else probe * noisy.valid


def _decibels(risk: float) -> float:
    """10·log10 of a large risk. An estimate near zero or below still ranks, but tops out."""
    least = _SMALLEST_TRUSTED_RISK
    return 10 * math.log10(least * (1 + math.exp(math.asinh(risk / (2 * least)))))


OBJECTIVE = Blind
