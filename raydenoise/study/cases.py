"""A dataset's entry becomes cases: noisy images that can be loaded when their turn comes."""

import hashlib
import json
import re
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from os.path import normpath
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from raydenoise.core.contracts import Outline, Sample
from raydenoise.core.errors import InputError, Problems, require_known
from raydenoise.core.image import Array, Units, channels_first
from raydenoise.core.location import Location
from raydenoise.core.noise import NoiseModel
from raydenoise.core.results import NO_ADDED_NOISE
from raydenoise.core.seeds import rng_from, seed_from
from raydenoise.core.threads import thread_map, usable_cores
from raydenoise.data.corrupt import KINDS, Corruption
from raydenoise.data.patterns import Pair, find_pairs
from raydenoise.data.read import read_for_study
from raydenoise.study.config import DatasetEntry, StudyConfig
from raydenoise.tuning.catalog import build
from raydenoise.tuning.samples import (
    check_pair,
    default_data_range,
    make_sample,
    value_limits,
    without_impulses,
)

_LUMA = np.array([0.299, 0.587, 0.114])
_MOST_READERS = 8

Facts = dict[str, Any]
"""What rows rest on, by the name that a refusal gives. The values are plain JSON."""


class Labels(NamedTuple):
    dataset: str
    image: str
    noise: str

    @property
    def key(self) -> str:
        return json.dumps(self)


@dataclass(frozen=True)
class Case:
    labels: Labels
    scene: str
    outline: Outline
    has_reference: bool
    facts: Facts
    load: Callable[[], tuple[Sample, NoiseModel | None]]
    """The sample, and its noise if denoisers are to be told it."""


class _Survey(NamedTuple):
    digest: str
    shape: tuple[int, ...]
    data_range: float


def dataset_cases(
    entry: DatasetEntry, config: StudyConfig, base: Path, named: dict[str, str], problems: Problems
) -> list[list[Case]]:
    """One list for each noise level. Every file is read once here, so a bad one is found now.

    `named` holds the scene of each file that earlier datasets used, and gains this one's.
    """
    corruptions = _corruptions(entry, config, problems)
    pairs = find_pairs(_listed(entry.noisy), _listed(entry.clean), base, problems)
    scenes = _scenes(entry, pairs, problems)
    members: dict[str, list[Pair]] = {}
    for pair in pairs:
        members.setdefault(scenes[pair.name], []).append(pair)
    kept = list(members.values())[: entry.limit]
    pairs = [pair for scene in kept for pair in scene[: entry.per_group]]
    if entry.group is None:
        scenes = {pair.name: _scene_of_file(entry, pair, named) for pair in pairs}

    def survey(pair: Pair) -> _Survey | InputError:
        try:
            return _survey(entry, *_read_pair(entry, pair))
        except InputError as error:
            return error

    # Readers that overlap would restore each other's warning filters, and leave them all off.
    with warnings.catch_warnings():
        surveys = thread_map(survey, pairs, min(usable_cores(), _MOST_READERS))
    conditions: list[list[Case]] = [[] for _ in corruptions]
    for pair, found in zip(pairs, surveys, strict=True):
        if isinstance(found, InputError):
            problems.add(str(found))
            continue
        for cases, corruption in zip(conditions, corruptions, strict=True):
            labels = Labels(
                entry.name, pair.name, corruption.label if corruption else NO_ADDED_NOISE
            )
            facts = {
                **{key: getattr(config, key) for key in ("seed", "noise", "impulses", "scope")},
                f"dataset {entry.name!r}": entry.model_dump(include={"crop", "grey", "data_range"}),
                f"pixels of {pair.name!r} in dataset {entry.name!r}": found.digest,
                f"noise {labels.noise!r}": corruption and asdict(corruption),
            }
            load = partial(_load, entry, config, pair, corruption, labels, found)
            outline = Outline(labels.key, found.shape, found.data_range)
            cases.append(Case(labels, scenes[pair.name], outline, bool(pair.clean), facts, load))
    return [cases for cases in conditions if cases]


def pixel_digest(*arrays: Array | None) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(None if array is None else (array.shape, array.dtype.str)).encode())
        digest.update(b"" if array is None else np.ascontiguousarray(array).view(np.uint8).data)
    return digest.hexdigest()


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _corruptions(
    entry: DatasetEntry, config: StudyConfig, problems: Problems
) -> list[Corruption | None]:
    tables = _listed(entry.add_noise)
    if not entry.noisy and not entry.clean:
        problems.add("it needs clean images with add_noise, or noisy images")
    elif entry.noisy and tables:
        problems.add("add_noise: noise is added to clean images, so leave out either it or noisy")
    elif not entry.noisy and not tables:
        problems.add("clean images need add_noise, or noisy partners")
    elif entry.noisy and config.noise == "known":
        problems.add('noise = "known" needs add_noise: the noise of real images is not known')
    corruptions: list[Corruption | None] = []
    for index, table in enumerate(tables):
        with problems.at(f"add_noise[{index}]"):
            options = dict(table)
            kind = require_known("kind", options.pop("kind", "gaussian"), KINDS)
            if (corruption := build(KINDS[kind], options)) in corruptions:
                raise InputError("it is listed twice")
            corruptions.append(corruption)
    return corruptions or [None]


def _scenes(entry: DatasetEntry, pairs: list[Pair], problems: Problems) -> dict[str, str]:
    scenes = {pair.name: pair.name for pair in pairs}
    if entry.group is None:
        return scenes
    try:
        pattern = re.compile(entry.group)
    except re.error as error:
        problems.add(f"group: it must be a regular expression, such as '(.*)_\\d+_real' ({error})")
        return scenes
    for name in scenes:
        if found := pattern.search(name):
            scenes[name] = "_".join(found.groups("")) or found.group()
        else:
            problems.add(f"group: {entry.group!r} does not match {name!r}")
    return scenes


def _scene_of_file(entry: DatasetEntry, pair: Pair, named: dict[str, str]) -> str:
    """Two datasets' "01.png" are one scene only if they are one file."""
    file = pair.clean or pair.noisy
    assert file
    return named.setdefault(normpath(file.path), f"{entry.name}/{pair.name}")


def _read_pair(entry: DatasetEntry, pair: Pair) -> tuple[Array | None, Array | None]:
    noisy, clean = _read("noisy", pair.noisy), _read("clean", pair.clean)
    if noisy is not None and clean is not None:
        try:
            check_pair(*(np.moveaxis(view, 0, -1).squeeze() for view in (noisy, clean)))
        except InputError as error:
            raise InputError(f"{pair.noisy} and {pair.clean}: {error}") from None
    return _trimmed(entry, noisy), _trimmed(entry, clean)


def _read(field: str, file: Location | None) -> Array | None:
    if file is None:
        return None
    try:
        return channels_first(*read_for_study(str(file), file.read()))
    except (InputError, OSError) as error:
        raise InputError(f"{field}: {error}") from None


def _trimmed(entry: DatasetEntry, view: Array | None) -> Array | None:
    if view is None:
        return None
    if entry.crop:
        height, width = (_listed(entry.crop) * 2)[:2]
        top, left = max(view.shape[2] - height, 0) // 2, max(view.shape[3] - width, 0) // 2
        view = view[:, :, top : top + height, left : left + width]
    if entry.grey and len(view) == 3:
        luma = (_LUMA[:, None, None, None] * view).sum(axis=0, keepdims=True)
        view = Units(view.dtype).to_dtype(luma)
    return view


def _survey(entry: DatasetEntry, noisy: Array | None, clean: Array | None) -> _Survey:
    reference = noisy if clean is None else clean
    assert reference is not None
    data_range = entry.data_range or default_data_range(reference)
    return _Survey(pixel_digest(noisy, clean), reference.shape, data_range)


def _load(
    entry: DatasetEntry,
    config: StudyConfig,
    pair: Pair,
    corruption: Corruption | None,
    labels: Labels,
    surveyed: _Survey,
) -> tuple[Sample, NoiseModel | None]:
    noisy, clean = _read_pair(entry, pair)
    if pixel_digest(noisy, clean) != surveyed.digest:
        raise InputError(f"{pair.noisy or pair.clean} has changed since the study started")
    known = None
    if corruption and clean is not None:
        limits = value_limits(clean)
        noisy = corruption.apply(clean, rng_from("noise", config.seed, *labels), limits)
        known = corruption.model(clean, limits) if config.noise == "known" else None
    assert noisy is not None
    seed = seed_from("probes", config.seed, *labels)
    sample = make_sample(labels.key, noisy, clean, surveyed.data_range, seed)
    return without_impulses(sample) if config.impulses else sample, known
