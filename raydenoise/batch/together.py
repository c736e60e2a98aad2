"""One setting for a whole set of files, or for each kind of image in it."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from raydenoise.batch.choices import Choice, noise_or_reason, tuned
from raydenoise.batch.excerpts import Excerpt, at_most, spread, take_excerpt
from raydenoise.batch.one_file import Recipe, open_image
from raydenoise.batch.parts import Kind, frames_by_kind
from raydenoise.batch.plan import FileJob
from raydenoise.core.errors import InputError
from raydenoise.data.pixels import Scratch

_MOST_PLANES = 16
_MOST_VOLUMES = 4
_PIXELS_PER_IMAGE = 1024**2


def shared_choices(
    jobs: Sequence[FileJob], recipe: Recipe, scratch_folder: Path, workers: int
) -> list[Choice]:
    """Tuned on images from all over the set. A file that cannot be read fails later, by name."""
    pooled: dict[Kind, Excerpt] = defaultdict(Excerpt)
    planes_per_file = max(1, _MOST_PLANES // len(jobs))
    for job in spread(jobs):
        with (
            suppress(InputError, OSError, MemoryError),
            job.open() as stream,
            closing(Scratch(scratch_folder)) as scratch,
        ):
            file = open_image(job.name, stream, recipe.axes, scratch)
            for kind, frames in frames_by_kind(file.series).items():
                pool = pooled[kind]
                if len(pool.planes) >= _MOST_PLANES:
                    continue
                excerpt = take_excerpt([frame.view for frame in frames])
                if isinstance(noise_or_reason(excerpt), str):
                    continue
                planes = excerpt.planes[:planes_per_file]
                pool.planes += [at_most(plane, _PIXELS_PER_IMAGE).copy() for plane in planes]
                if len(pool.volumes) < _MOST_VOLUMES:
                    pool.volumes += [volume.copy() for volume in excerpt.volumes[:1]]
    verdicts = (
        tuned(kind, excerpt, recipe.denoiser, recipe.impulses, workers, recipe.tuning_device)
        for kind, excerpt in pooled.items()
        if excerpt.planes
    )
    return [verdict.choice for verdict in verdicts if verdict.choice]
