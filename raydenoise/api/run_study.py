"""`raydenoise.run_study`."""

import os
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from pathlib import Path

import pandas as pd

from raydenoise.api.results import Study
from raydenoise.core.backend import Backend
from raydenoise.core.results import RUN_LABELS
from raydenoise.core.signals import Interrupted
from raydenoise.store.folder import RunFolder
from raydenoise.study.driver import Progress, execute
from raydenoise.study.plan import Plan, plan_study
from raydenoise.study.resume import inspect_folder


def run_study(
    study: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    address: str | None = None,
    cpus: int | None = None,
    device: str = "cpu",
    restart: Collection[str] = (),
    on_progress: Callable[[Progress], None] | None = None,
) -> Study:
    """Runs a study file on Ray, and stores its rows in `out`. Running it again resumes.

    With no `address` it uses the Ray that this process has initialised, or else starts an embedded
    one with `cpus` CPUs. `restart` lists the ids of runs to start afresh. With `device="cuda"`,
    the denoisers that have a GPU kernel run on the GPUs.
    """
    folder = RunFolder(out)
    plan = plan_study(Path(study), device)
    try:
        abandoned = execute(plan, folder, lambda: on_ray(plan, address, cpus), on_progress, restart)
    except Interrupted as interruption:
        interruption.add_note(f"What was done is saved in {folder.root}. Run again to resume.")
        raise
    return Study(folder, abandoned)


def preview_study(
    study: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    device: str = "cpu",
    restart: Collection[str] = (),
) -> pd.DataFrame:
    """Makes every check that `run_study` makes before its work. One row per run."""
    plan = plan_study(Path(study), device)
    stored = inspect_folder(RunFolder(out), plan, restart)
    rows = []
    for run in plan.runs:
        to_do = not stored.is_finished(run.id)
        spent = stored.progress[run.id].evaluations if run.id in stored.progress else 0
        left = to_do * (not run.variant.is_optimum) * ((run.variant.method.budget or 0) - spent)
        rows.append((*run.labels, 1, int(to_do), left))
    return pd.DataFrame(rows, columns=[*RUN_LABELS, "runs", "to_do", "evaluations"])


def on_ray(plan: Plan, address: str | None, cpus: int | None) -> AbstractContextManager[Backend]:
    from raydenoise.cluster.backend import ray_backend

    return ray_backend(address, cpus, plan.needs, plan.users_functions)
