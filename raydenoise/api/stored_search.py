"""A search of `raydenoise.tune` that runs as a one-run study: on Ray, or into a folder, or both."""

import math
import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from tempfile import TemporaryDirectory

from raydenoise.api.run_study import on_ray
from raydenoise.core.backend import Backend
from raydenoise.core.errors import InputError
from raydenoise.core.noise import NoiseModel
from raydenoise.core.records import Trial
from raydenoise.core.threads import thread_count
from raydenoise.search.local import LocalBackend
from raydenoise.store.folder import RunFolder
from raydenoise.study.arrays import plan_for_arrays
from raydenoise.study.driver import execute
from raydenoise.study.resume import stored_trials
from raydenoise.tuning.tuner import Request


def stored_search(
    request: Request, address: str | None, out: str | os.PathLike[str] | None, workers: int | None
) -> list[Trial]:
    if out is not None and request.noise_is_estimated:
        request = replace(request, noise=_first_estimate(RunFolder(out), request.noise))
    plan = plan_for_arrays(request, is_kept=out is not None)

    def connect() -> AbstractContextManager[Backend]:
        if address is None:
            return nullcontext(LocalBackend(thread_count(workers)))
        return on_ray(plan, address, workers if address == "local" else None)

    with TemporaryDirectory() if out is None else nullcontext(out) as place:
        folder = RunFolder(place)
        if abandoned := execute(plan, folder, connect):
            raise InputError(*(f"the search stopped: {reason}" for reason in abandoned.values()))
        (run,) = plan.runs
        trials = stored_trials(folder, [run.id])[run.id]
    indices = {case.outline.key: case.labels.image for case in run.cases}
    return sorted(
        (trial._replace(sample=indices[trial.sample]) for trial in trials),
        key=lambda trial: (trial.evaluation, int(trial.sample)),
    )


def _first_estimate(folder: RunFolder, estimate: NoiseModel) -> NoiseModel:
    """Another processor or release gives other last digits, and the rows rest on the first."""
    record = folder.record()["facts"].get("noise") if folder.has_record() else None
    stored = NoiseModel.from_record(record) if isinstance(record, dict) else estimate
    return stored if math.isclose(stored.sigma, estimate.sigma, rel_tol=0.01) else estimate
