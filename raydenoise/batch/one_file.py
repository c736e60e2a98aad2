"""Denoises one file, from a stream to a stream."""

import io
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import IO

from raydenoise.batch.choices import Choice, Verdict, recalled, tuned
from raydenoise.batch.excerpts import take_excerpt
from raydenoise.batch.outcome import FileOutcome, Result, describe_failure
from raydenoise.batch.parts import Frame, Kind, frames_by_kind
from raydenoise.batch.preview import preview
from raydenoise.batch.tiles import apply_setting
from raydenoise.core.backend import LocalMapper, Mapper
from raydenoise.data.formats._file import ImageFile, Series
from raydenoise.data.pixels import Pixels, Scratch, copy_pixels
from raydenoise.data.read import format_of, read_file

_MOST_PREVIEWS = 4


@dataclass(frozen=True)
class Recipe:
    """What is done to every file of a run."""

    denoiser: str = "auto"
    impulses: bool = False
    axes: str | None = None
    saved: Sequence[Choice] | None = None
    """The choices to apply, or None to tune each file."""
    device: str = "cpu"
    tuning_device: str = "cpu"
    """That of this process: a cluster's driver may have no GPU."""


@dataclass(frozen=True)
class Means:
    """Where the work is done."""

    scratch: Path
    workers: int = 1
    remote: Mapper | None = None
    progress: Callable[[float], None] = field(default=lambda share: None)


def open_image(name: str, stream: IO[bytes], axes: str | None, scratch: Scratch) -> ImageFile:
    file = read_file(name, stream, scratch.allocate, axes)
    return replace(file, series=[replace(s, pixels=scratch.hold(s.pixels)) for s in file.series])


def denoise_file(
    name: str, source: IO[bytes], target: IO[bytes], recipe: Recipe, previews: bool, means: Means
) -> FileOutcome:
    with closing(Scratch(means.scratch)) as scratch:
        file = open_image(name, source, recipe.axes, scratch)
        parts = frames_by_kind(file.series)
        total = sum(math.prod(series.pixels.shape) for series in file.series)
        outputs: dict[int, Pixels] = {}
        results: list[Result] = []
        done = 0
        for kind, frames in parts.items():
            verdict = _verdict(name, kind, frames, recipe, means.workers)
            picture = None
            if verdict.choice and not verdict.reason:
                for number in {frame.series for frame in frames} - outputs.keys():
                    is_covered = len(parts) == 1 and not file.series[number].alpha
                    outputs[number] = _output_for(file.series[number], scratch, is_covered)
                setting = replace(verdict.choice.setting, device=recipe.device)
                choice = replace(verdict.choice, setting=setting)
                for count in _apply(choice, frames, file.series, outputs, means):
                    done += count
                    means.progress(done / total)
                if previews and len(results) < _MOST_PREVIEWS:
                    number, view = frames[len(frames) // 2]
                    picture = preview(view, replace(view, pixels=outputs[number]))
            results.append(Result.of(kind, verdict, picture))
        file.write(target, [outputs.get(number) for number in range(len(file.series))])
    is_copy = not outputs and format_of(name) != "jpeg"
    return FileOutcome(name, results, [] if is_copy else list(file.notes))


@dataclass(frozen=True)
class DenoiseContent:
    """A whole file as one task, for a worker that may share no disk with its driver."""

    recipe: Recipe

    def __call__(
        self, item: tuple[str, bytes | FileOutcome, bool], workers: int
    ) -> tuple[FileOutcome, bytes]:
        name, content, previews = item
        if isinstance(content, FileOutcome):
            return content, b""
        target, means = io.BytesIO(), Means(Path(tempfile.gettempdir()), workers)
        recipe = replace(self.recipe, tuning_device=self.recipe.device)
        try:
            outcome = denoise_file(name, io.BytesIO(content), target, recipe, previews, means)
        except Exception as error:
            return FileOutcome(name, error=describe_failure(error)), b""
        return outcome, target.getvalue()


def _verdict(
    name: str, kind: Kind, frames: Sequence[Frame], recipe: Recipe, workers: int
) -> Verdict:
    excerpt = take_excerpt([frame.view for frame in frames])
    if recipe.saved is None:
        return tuned(kind, excerpt, recipe.denoiser, recipe.impulses, workers, recipe.tuning_device)
    return recalled(kind, excerpt, recipe.saved, name, workers)


def _output_for(series: Series, scratch: Scratch, is_covered: bool) -> Pixels:
    output = scratch.allocate(series.pixels.shape, series.pixels.dtype.newbyteorder("="))
    if not is_covered:
        copy_pixels(series.pixels, output)
    return output


def _apply(
    choice: Choice,
    frames: Sequence[Frame],
    series: Sequence[Series],
    outputs: dict[int, Pixels],
    means: Means,
) -> Iterator[int]:
    for number, group in groupby(frames, key=lambda frame: frame.series):
        views = (frame.view for frame in group)
        if not choice.in_3d:
            views = (view.plane(z) for view in views for z in range(view.shape[1]))
        output, limits = outputs[number], series[number].limits
        mapper = means.remote or LocalMapper(means.workers)
        yield from apply_setting(choice.setting, views, output, limits, mapper)
