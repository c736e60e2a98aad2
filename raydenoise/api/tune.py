"""`raydenoise.tune`, and the result that it returns."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from raydenoise.core.devices import asks_for_gpu
from raydenoise.core.errors import InputError
from raydenoise.core.image import Array, channels_first, checked_array
from raydenoise.core.noise import NoiseModel
from raydenoise.tuning import catalog, devices, tuner
from raydenoise.tuning.samples import check_units

if TYPE_CHECKING:
    from pandas import DataFrame

Images = ArrayLike | Sequence[ArrayLike]


def tune(
    noisy: Images,
    *,
    clean: Images | None = None,
    denoiser: str | Callable[..., Any] = "auto",
    optimizer: str | Mapping[str, Any] = "sweep",
    objective: str | Callable[..., Any] | None = None,
    space: str | Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    budget: int | None = None,
    seed: int = 0,
    channel_axis: int | None = None,
    data_range: float | None = None,
    noise: NoiseModel | float | None = None,
    impulses: bool | None = None,
    workers: int | None = None,
    device: str = "cpu",
    address: str | None = None,
    out: str | os.PathLike[str] | None = None,
) -> "Tuned":
    """Finds the best setting for an array, or one setting for a list of arrays.

    Without `clean` the tuning is blind. `space` is a name or a dict of ranges, `params` holds
    values fixed, and `optimizer` may be a dict such as `{"name": "roa", "levy": False}`. `noise`
    replaces the estimate. The search runs in this process unless there is an `address`, and is
    stored and resumed if there is an `out`. docs/python.md describes every argument.
    """
    # A cluster's GPUs are the workers' concern. Its driver may have none.
    has_gpu = asks_for_gpu(device) and address is None
    if has_gpu:
        devices.require_gpu()
    is_set = isinstance(noisy, list | tuple)
    if clean is not None and isinstance(clean, list | tuple) != is_set:
        raise InputError("noisy and clean must both be arrays, or both be lists of arrays")
    searcher = None
    if address is not None or out is not None:
        from raydenoise.api.stored_search import stored_search

        searcher = partial(stored_search, address=address, out=out, workers=workers)
    tuning = tuner.tune(
        _listed(noisy),
        clean=None if clean is None else _listed(clean),
        denoiser=denoiser,
        optimizer=optimizer,
        objective=objective,
        space=space,
        params=params,
        budget=budget,
        seed=seed,
        channel_axis=channel_axis,
        data_range=data_range,
        noise=noise,
        impulses=impulses,
        workers=workers,
        searcher=searcher,
        device=device,
    )
    if not has_gpu:
        tuning = replace(tuning, setting=replace(tuning.setting, device="cpu"))
    return Tuned(tuning, noisy, channel_axis, workers)


class Tuned:
    """The winning setting, the image that it gives, and the search that found it."""

    def __init__(
        self, tuning: tuner.Tuning, noisy: Images, channel_axis: int | None, workers: int | None
    ) -> None:
        self._tuning, self._channel_axis, self._workers = tuning, channel_axis, workers
        self.params = dict(tuning.setting.params)
        """In the image's own units."""
        self.denoiser: str = self.params.get("denoiser") or catalog.label(tuning.setting.denoiser)
        self.noise = tuning.setting.noise
        self.loss = tuning.loss
        self.gain = tuning.gain
        """Decibels over the noisy input. Without a reference it is an estimate."""
        self.reason = tuning.reason
        """Why the image came back as it was, if it did."""
        self.at_bound = (tuning.winner[0].at_bound or "").replace(",", " ").split()
        """The parameters whose best value is at an end of its range."""
        self.denoised = self._applied(noisy)

    def apply(self, other: Images) -> Any:
        """The same setting on another array, or on each of a list, with the same channel axis."""
        for image in map(checked_array, _listed(other)):
            view = channels_first(image, self._channel_axis)
            check_units(
                checked_array(_listed(self.denoised)[0]),
                view,
                "the image that was tuned on",
                "this one",
            )
        return self._applied(other)

    def _applied(self, other: Images) -> Any:
        apply = partial(
            self._tuning.setting.apply, channel_axis=self._channel_axis, workers=self._workers
        )
        results: list[Array] = [apply(image) for image in _listed(other)]
        return results if isinstance(other, list | tuple) else results[0]

    @cached_property
    def trials(self) -> "DataFrame":
        """One row per evaluation and image, with the columns of a study's trials."""
        from raydenoise.study.arrays import trials_frame

        return trials_frame(self._tuning.request, self._tuning.trials)

    def __repr__(self) -> str:
        values = (
            f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}"
            for k, v in self.params.items()
            if k != "denoiser"
        )
        lines = [f"{self.denoiser}({', '.join(values)})", f"noise σ = {self.noise.sigma:.4g}"]
        if self.gain is not None:
            estimated = self._tuning.winner[0].psnr is None or self._tuning.request.is_blind
            lines.append(f"{'estimated ' * estimated}gain {self.gain:.2f} dB")
        if self.reason:
            lines.append(f"left alone: {self.reason}")
        if self.at_bound:
            lines.append(f"at an end of its range: {', '.join(self.at_bound)}")
        return "; ".join(lines)


def _listed(images: Any) -> Sequence[ArrayLike]:
    return images if isinstance(images, list | tuple) else [images]
