"""Tunes one setting for one array, or for a few."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from raydenoise.core.contracts import Sample
from raydenoise.core.crops import pixel_count, representative_boxes, side_by_side
from raydenoise.core.errors import InputError, require_integer, require_positive
from raydenoise.core.image import Array, Image, channels_first, checked_array
from raydenoise.core.noise import NoiseModel
from raydenoise.core.records import Trial
from raydenoise.core.seeds import seed_from
from raydenoise.core.threads import thread_count
from raydenoise.noise.estimate import estimate, reason_to_leave_alone
from raydenoise.noise.impulses import has_salt_and_pepper
from raydenoise.search.local import search_here
from raydenoise.tuning import catalog
from raydenoise.tuning.method import LARGEST_BUDGET, Method
from raydenoise.tuning.samples import (
    check_pair,
    check_units,
    default_data_range,
    make_sample,
    without_impulses,
)
from raydenoise.tuning.setting import Setting
from raydenoise.tuning.spaces import SpaceRequest, parse_axes

# (The most pixels that are tuned on whole, the pixels of the crops that stand in for more.)
_PIXELS_FOR_BLIND_TUNING = (2 * 512**2, 512**2)
_PIXELS_WITH_A_REFERENCE = (2048**2, 1024**2)
_PIXELS_FOR_NOISE = (2048**2, 1024**2)
_FEWEST_PIXELS_PER_IMAGE = 128**2


@dataclass(frozen=True)
class Request:
    """One search, ready to run anywhere. Samples are keyed "0", "1" and so on."""

    method: Method
    optimizer: str
    objective: str
    samples: Sequence[Sample]
    noise: NoiseModel
    seed: int
    noise_is_estimated: bool

    @property
    def is_blind(self) -> bool:
        return not self.method.objective.needs_clean


@dataclass(frozen=True)
class Tuning:
    setting: Setting
    request: Request
    trials: list[Trial]
    winner: list[Trial]
    """The winning evaluation's trials, one for each sample."""
    loss: float
    gain: float | None
    """Decibels over the noisy input: an estimate when blind, and None for a custom objective."""
    reason: str | None
    """Why the image is left alone, if it is."""


def tune(
    noisy: Sequence[ArrayLike],
    *,
    clean: Sequence[ArrayLike] | None = None,
    denoiser: catalog.NameOrFunction = "auto",
    optimizer: str | Mapping[str, Any] = "sweep",
    objective: catalog.NameOrFunction | None = None,
    space: str | Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    budget: int | None = None,
    seed: int = 0,
    channel_axis: int | None = None,
    data_range: float | None = None,
    noise: NoiseModel | float | None = None,
    impulses: bool | None = None,
    workers: int | None = None,
    searcher: Callable[[Request], list[Trial]] | None = None,
    device: str = "cpu",
) -> Tuning:
    """See `raydenoise.tune`. Without a `searcher`, the search runs in this process."""
    threads = thread_count(workers)
    seed = require_integer("seed", seed, 0)
    denoiser = "nlm" if denoiser == "auto" and space == "paper" else denoiser
    if callable(denoiser) and space is None:
        raise InputError("a function needs a space, such as {'weight': rd.Float(1, 100, log=True)}")
    objective = objective or ("blind" if clean is None else "psnr")
    options = {"name": optimizer} if isinstance(optimizer, str) else dict(optimizer)
    optimizer_name = options.pop("name", "")
    method = Method(
        catalog.label(denoiser),
        catalog.denoiser(denoiser, channel_axis),
        SpaceRequest(_base_space(space), fixed=params or {}),
        catalog.objective(objective, channel_axis),
        catalog.optimizer(optimizer_name, options),
        None if budget is None else require_integer("budget", budget, 1, LARGEST_BUDGET),
        catalog.objective("psnr_ssim")
        if clean is not None and objective not in ("psnr", "psnr_ssim")
        else None,
        device=device,
    )
    if clean is None and method.objective.needs_clean and not callable(objective):
        raise InputError(f"the objective {objective!r} needs a clean image")
    pairs = _pairs(noisy, clean, channel_axis)
    method.check([view.shape for view, _ in pairs])

    for view, _ in pairs[1:]:
        check_units(pairs[0][0], view, "the first noisy image", "another")
    if impulses is None:
        impulses = denoiser == "auto" and all(has_salt_and_pepper(view) for view, _ in pairs)

    limit = _PIXELS_WITH_A_REFERENCE if method.objective.needs_clean else _PIXELS_FOR_BLIND_TUNING
    as_given = []
    for index, (view, reference) in enumerate(pairs):
        span = data_range
        if span is None:
            span = default_data_range(view if reference is None else reference)
        crop = _cropper(view, limit, 1 if method.objective.needs_clean else len(pairs))
        as_given.append(
            make_sample(
                str(index),
                crop(view),
                None if reference is None else crop(reference),
                require_positive("data_range", span),
                seed_from("probes", seed, index),
            )
        )
    samples = [without_impulses(sample) for sample in as_given] if impulses else as_given
    model = _noise_model(noise, [view for view, _ in pairs], samples, impulses)

    request = Request(
        method, optimizer_name, catalog.label(objective), samples, model, seed, noise is None
    )
    trials = searcher(request) if searcher else _search_in_process(request, threads)
    loss, winner = winning_evaluation(trials)
    setting = Setting(denoiser, json.loads(winner[0].params), model, impulses, device)
    gain = None if callable(objective) else _gain(request, as_given, loss, winner)
    return Tuning(setting, request, trials, winner, loss, gain, _reason(setting, samples))


def _search_in_process(request: Request, threads: int) -> list[Trial]:
    outlines = [sample.outline for sample in request.samples]
    run = request.method.run("tune", outlines, request.noise, request.seed)
    rounds = search_here(run, {sample.key: sample for sample in request.samples}, threads)
    return [trial for trials in rounds for trial in trials]


def winning_evaluation(trials: Sequence[Trial]) -> tuple[float, list[Trial]]:
    """The full evaluation with the lowest mean loss over its samples. The earliest wins a tie."""
    evaluations = defaultdict(list)
    for trial in trials:
        if trial.fidelity == 1:
            evaluations[trial.evaluation].append(trial)
    losses = {
        evaluation: sum(math.inf if t.loss is None else t.loss for t in group) / len(group)
        for evaluation, group in sorted(evaluations.items())
    }
    if min(losses.values(), default=math.inf) == math.inf:
        error = next((trial.error for trial in trials if trial.error), None)
        raise InputError(f"every candidate failed, the first with {error}")
    best = min(losses, key=losses.__getitem__)
    return losses[best], evaluations[best]


def _base_space(space: str | Mapping[str, Any] | None) -> str | Mapping[str, Any]:
    if space is None or isinstance(space, str):
        return space or "default"
    if not isinstance(space, Mapping):
        raise InputError(f"space must be a name or a dict of ranges, not {space!r}")
    return parse_axes(space)


def _pairs(
    noisy: Sequence[ArrayLike], clean: Sequence[ArrayLike] | None, channel_axis: int | None
) -> list[tuple[Array, Array | None]]:
    if not noisy:
        raise InputError("noisy is an empty list")
    if clean is not None and len(clean) != len(noisy):
        raise InputError(f"there are {len(noisy)} noisy images, but {len(clean)} clean ones")
    pairs: list[tuple[Array, Array | None]] = []
    for index, image in enumerate(noisy):
        array = checked_array(image, "noisy")
        view = channels_first(array, channel_axis)
        reference = None if clean is None else checked_array(clean[index], "clean")
        if reference is not None:
            check_pair(array, reference)
            reference = channels_first(reference, channel_axis)
        pairs.append((view, reference))
    return pairs


def _cropper(view: Array, limit: tuple[int, int], sharers: int) -> Callable[[Array], Array]:
    whole, pixels = (max(count // sharers, _FEWEST_PIXELS_PER_IMAGE) for count in limit)
    if pixel_count(view) <= whole:
        return lambda array: array
    boxes = representative_boxes(view, pixels)
    return lambda array: side_by_side(array, boxes)


def _noise_model(
    given: NoiseModel | float | None, views: list[Array], samples: list[Sample], impulses: bool
) -> NoiseModel:
    if isinstance(given, NoiseModel):
        return given
    if given is not None:
        return NoiseModel.white(require_positive("noise", given))
    images = (
        sample.noisy
        if impulses or sample.noisy.planes.shape == view.shape
        else Image.of(_cropper(view, _PIXELS_FOR_NOISE, len(views))(view))
        for view, sample in zip(views, samples, strict=True)
    )
    return NoiseModel.pooled([estimate(image) for image in images])


def _gain(request: Request, as_given: list[Sample], loss: float, winner: list[Trial]) -> float:
    if request.is_blind:
        pairs = zip(as_given, request.samples, strict=True)
        specks = [_mean_square(a.noisy, b.noisy) for a, b in pairs if a is not b] or [0]
        return 10 * math.log10(1 + np.mean(specks) / request.noise.sigma**2) - loss
    gains = []
    for sample, trial in zip(as_given, winner, strict=True):
        scorer = catalog.objective("psnr").bind(sample, request.noise)
        gains.append((trial.psnr or 0.0) + scorer.score(sample.noisy.planes, []).loss)
    return float(np.mean(gains))


def _mean_square(image: Image, other: Image) -> float:
    return (
        float(np.square(image.planes - other.planes, dtype=np.float64).mean())
        * image.units.scale**2
    )


def _reason(setting: Setting, samples: list[Sample]) -> str | None:
    if setting.params.get("denoiser") != "none" or setting.impulses:
        return None
    return reason_to_leave_alone(samples[0].noisy, setting.noise) or "no denoiser would improve it"
