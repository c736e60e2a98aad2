"""Denoises files: checks the options, and picks where the work runs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from raydenoise.batch.one_file import Recipe
from raydenoise.batch.run import Progress, Summary, run_batch
from raydenoise.batch.settings_file import read_settings
from raydenoise.core.backend import Mapper
from raydenoise.core.devices import asks_for_gpu
from raydenoise.core.errors import InputError, require_integer
from raydenoise.core.records import Needs
from raydenoise.core.threads import MOST_THREADS, thread_count
from raydenoise.tuning import catalog, devices

FILES_WORTH_RAY = 16
"""Fewer are finished before Ray would have started, and large ones keep all threads busy."""

# Most of a file's time goes to the CPU, so several share a GPU.
_FILE_ON_A_GPU = Needs(gpus=0.25, runs_cuda_kernels=True)


def denoise_files(
    inputs: Sequence[str],
    out: Path,
    *,
    denoiser: str | None = None,
    together: bool = False,
    settings: Path | None = None,
    axes: str | None = None,
    impulses: bool = False,
    address: str | None = None,
    cpus: int | None = None,
    device: str = "cpu",
    progress: Progress = lambda finished, total, activity: None,
) -> Summary:
    """What `raydenoise denoise` does, without the printing."""
    if settings and (denoiser or together or impulses):
        raise InputError(
            "--settings says what to apply: leave out --denoiser, --together and --impulses"
        )
    catalog.denoiser(denoiser or "auto")
    on_gpu = asks_for_gpu(device)
    device_here = device if address in (None, "local") else "cpu"
    if asks_for_gpu(device_here):
        devices.require_gpu()
    saved = read_settings(settings) if settings else None
    recipe = Recipe(denoiser or "auto", impulses, _checked_axes(axes), saved, device, device_here)
    workers = thread_count(
        None if cpus is None else require_integer("--cpus", cpus, 1, MOST_THREADS)
    )

    @contextmanager
    def backend(small_files: int) -> Iterator[Mapper | None]:
        if address is None and (small_files < FILES_WORTH_RAY or workers == 1 or on_gpu):
            yield None
            return
        from raydenoise.cluster.mapping import RayMapper
        from raydenoise.cluster.nodes import Nodes
        from raydenoise.cluster.session import connect

        with connect(address, cpus, [_FILE_ON_A_GPU] * on_gpu):
            if on_gpu:
                Nodes({denoiser or "auto": _FILE_ON_A_GPU})  # refuses a cluster without GPUs
            yield RayMapper(_FILE_ON_A_GPU if on_gpu else Needs())

    return run_batch(
        inputs,
        out,
        recipe,
        together=together,
        settings=settings,
        workers=workers,
        connect=backend,
        progress=progress,
    )


def _checked_axes(axes: str | None) -> str | None:
    if axes is None:
        return None
    letters = axes.upper()
    is_known = re.fullmatch("[TPZCSYX]+", letters) and len(set(letters)) == len(letters)
    if not (is_known and "X" in letters and "Y" in letters):
        raise InputError(
            f"--axes {axes} must have Y and X, and may have Z (depth), T (time), P (position), "
            "C (separate channels) and S (colour), each once"
        )
    return letters
