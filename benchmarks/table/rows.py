"""The table's rows: a feature, through an interface, on an input."""

import itertools
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import cluster_rig as rig
import inputs
import peers

import raydenoise as rd

PYTHON, COMMAND, RAY, COMMAND_ON_RAY = "Python", "command", "Ray", "command, Ray"
"""Under `RAY` an embedded Ray is running already. A command starts its own."""

_numbers = itertools.count()


class Row(NamedTuple):
    feature: str
    interface: str
    input: str
    prepare: Callable
    """From an image, a folder and the interface to the call that is timed."""
    peer: Callable | None = None

    def __str__(self):
        return f"{self.feature} | {self.interface} | {self.input}"


def _fresh(folder):
    return folder / f"made-{next(_numbers)}"


def _command(*words):
    subprocess.run([*rig.COMMAND, *map(str, words)], check=True, capture_output=True)


def _denoise_command(source, folder, interface, *options):
    options += ("--address", "local") * (interface == COMMAND_ON_RAY)
    return lambda: _command("denoise", source, "--out", _fresh(folder), *options)


def _distance(image):
    return 3 if image.axes == "ZYX" else peers.DISTANCE


def _with_setting(denoiser, params, image, folder, interface):
    if interface == PYTHON:
        call = getattr(rd, denoiser)
        return partial(call, image.noisy, channel_axis=image.channel_axis, **params)
    kind = {"channels": "colour" if image.channel_axis else "grey", "dtype": image.noisy.dtype.name}
    setting = {**kind, "denoiser": denoiser, "params": params, "noise": {"sigma": image.sigma}}
    source = image.write(_fresh(folder) / "image.tif")
    settings = rig.write_toml(source.with_suffix(".toml"), version=1, setting=[setting])
    return _denoise_command(source, folder, interface, "--settings", settings)


def nlm(image, *where):
    params = {"h": image.sigma, "patch_size": peers.PATCH, "patch_distance": _distance(image)}
    return _with_setting("nlm", params, image, *where)


def gsr(image, *where):
    return _with_setting("gsr", {"sigma": image.sigma}, image, *where)


def noise(image, folder, interface):
    return partial(rd.estimate_noise, image.noisy, channel_axis=image.channel_axis)


def tune(image, folder, interface, *, blind, denoiser):
    options = {"denoiser": denoiser, "channel_axis": image.channel_axis}
    if not blind:
        has_papers_space = denoiser == "nlm" and image.axes != "ZYX"
        options |= {"clean": image.clean, "space": "paper" if has_papers_space else None}
    return partial(rd.tune, image.noisy, address="auto" if interface == RAY else None, **options)


def denoise(image, folder, interface):
    return _denoise_command(image.write(_fresh(folder) / "image.tif"), folder, interface)


def denoise_many(image, folder, interface):
    """The image, cut into files of 200 by 200 pixels."""
    source, (height, width) = _fresh(folder), image.noisy.shape[:2]
    for y, x in itertools.product(range(0, max(height - 199, 1), 200), range(0, width - 63, 200)):
        replace(image, noisy=image.noisy[y : y + 200, x : x + 200]).write(source / f"{y}-{x}.tif")
    return _denoise_command(source, folder, interface)


def _running(study, out, interface):
    if interface in (COMMAND, COMMAND_ON_RAY):
        return lambda: _command("run", study, "--out", out())
    return lambda: rd.run_study(study, out())


def run(image, folder, interface):
    source = _fresh(folder)
    image.write(source / "noisy.tif"), image.write(source / "clean.tif", "clean")
    study = rig.nlm_study(
        source,
        budget=100,
        denoisers=[{"name": "nlm", "space": "paper"}],
        datasets=[{"name": "made", "noisy": "noisy.tif", "clean": "clean.tif"}],
    )
    return _running(study, partial(_fresh, folder), interface)


def finished_study(folder, images):
    """2,000 rows an image, made once."""
    source = folder.parent / f"study-{images}"
    if not source.exists():
        rig.cheap_study(source, images, budget=500, optimizers=["roa", "de", "pso", "random"])
        _command("run", source / "study.toml", "--out", source / "out")
    return source / "out"


def resume(out, folder, interface):
    return _running(out.with_name("study.toml"), lambda: out, interface)


def status(out, folder, interface):
    if interface == COMMAND:
        return partial(_command, "status", out)
    return lambda: (study := rd.load(out), study.runs, study.best)


def report(out, folder, interface):
    return (
        partial(_command, "report", out) if interface == COMMAND else lambda: rd.load(out).report()
    )


STUDIES = {"4,000 rows": 2, "200,000 rows": 100}
_ALL, _ENDS = inputs.NAMES, ["small", "large"]
_APPLIED = {PYTHON: _ALL, COMMAND: _ENDS, COMMAND_ON_RAY: _ENDS}
_STORED = {PYTHON: STUDIES, COMMAND: STUDIES}
_FEATURES = [
    ("NLM", nlm, lambda image: peers.nlm(image, _distance(image)), _APPLIED),
    ("GSR", gsr, peers.gsr, _APPLIED),
    ("noise", noise, peers.noise, {PYTHON: _ALL}),
    (
        "tune NLM, reference",
        partial(tune, blind=False, denoiser="nlm"),
        peers.tuning_with_a_reference,
        {PYTHON: _ALL, RAY: _ENDS},
    ),
    (
        "tune auto, reference",
        partial(tune, blind=False, denoiser="auto"),
        None,
        {PYTHON: _ENDS, RAY: _ENDS},
    ),
    (
        "tune NLM, blind",
        partial(tune, blind=True, denoiser="nlm"),
        peers.blind_tuning,
        {PYTHON: _ALL, RAY: _ENDS},
    ),
    (
        "tune auto, blind",
        partial(tune, blind=True, denoiser="auto"),
        peers.blind_tuning,
        {PYTHON: _ALL, RAY: _ENDS},
    ),
    (
        "denoise",
        denoise,
        peers.blind_tuning,
        {COMMAND: [name for name in _ALL if name != "strided"], COMMAND_ON_RAY: _ENDS},
    ),
    ("denoise, as 70 files", denoise_many, peers.blind_tuning, {COMMAND: ["large"]}),
    ("run", run, None, {RAY: _ENDS, COMMAND_ON_RAY: _ENDS}),
    ("resume", resume, peers.reading, _STORED),
    ("status", status, peers.reading, _STORED),
    ("report", report, peers.reading, _STORED),
]
ROWS = [
    Row(feature, interface, name, prepare, peer)
    for feature, prepare, peer, interfaces in _FEATURES
    for interface, names in interfaces.items()
    for name in names
]


def start_up(imports):
    """A new Python that only imports."""
    return partial(subprocess.run, [sys.executable, "-c", f"import {imports}"], check=True)
