"""What the jobs on one sample share: its crops, its probes and the reference's moments."""

import threading
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

from raydenoise.core.contracts import Sample, Scorer
from raydenoise.core.crops import cropped, pixel_count, representative_boxes
from raydenoise.core.image import Image
from raydenoise.core.records import Job

# What outlasts a task: at most some 25 MB for each sample.
_MOST_KEPT, _LARGEST_KEPT = 6, 2**20


class Bound(NamedTuple):
    noisy: Image
    scorer: Scorer
    measure: Scorer | None


class Bindings:
    """Works each out once. Threads may share it."""

    def __init__(self) -> None:
        self._bound: dict[tuple[str, str, float], Bound] = {}
        self._lock = threading.Lock()

    def of(self, job: Job, sample: Sample) -> Bound:
        key = (job.scoring.key, job.sample, job.fidelity)
        with self._lock:
            self._bound[key] = self._bound.pop(key) if key in self._bound else _bind(job, sample)
            return self._bound[key]

    def trim(self) -> None:
        """Keeps only the few small ones that were used last."""
        small = [item for item in self._bound.items() if _is_small(item[1].noisy)]
        self._bound = dict(small[-_MOST_KEPT:])


def _bind(job: Job, sample: Sample) -> Bound:
    scoring, sample = job.scoring, at_fidelity(sample, job.fidelity)
    if _is_small(sample.noisy):
        sample = deepcopy(sample)  # A view that is kept would hold its place in Ray's object store.
    visible = sample if scoring.objective.needs_clean else replace(sample, clean=None)
    return Bound(
        sample.noisy,
        scoring.objective.bind(visible, scoring.noise),
        scoring.measure.bind(sample, scoring.noise) if scoring.measure else None,
    )


def _is_small(image: Image) -> bool:
    return image.planes.size <= _LARGEST_KEPT


def at_fidelity(sample: Sample, fidelity: float) -> Sample:
    if fidelity == 1:
        return sample
    planes = sample.noisy.planes
    boxes = representative_boxes(planes, round(fidelity * pixel_count(planes)))
    return replace(
        sample,
        key=f"{sample.key}@{fidelity}",
        noisy=cropped(sample.noisy, boxes),
        clean=sample.clean and cropped(sample.clean, boxes),
    )
