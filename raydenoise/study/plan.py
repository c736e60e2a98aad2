"""Every run that a study file asks for, before any is started."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raydenoise.core.devices import asks_for_gpu
from raydenoise.core.errors import Problems
from raydenoise.core.functions import users_functions
from raydenoise.core.records import Needs
from raydenoise.core.seeds import seed_from
from raydenoise.study.cases import Case, Facts, dataset_cases
from raydenoise.study.config import StudyConfig, read_config
from raydenoise.study.methods import Variant, Variants

_MOST_RUNS = 2_000_000


@dataclass(frozen=True, slots=True)
class PlannedRun:
    id: str
    variant: Variant
    cases: Sequence[Case]
    image: str | None
    """None for a run on a set."""
    repeat: int
    seed: int
    case_facts: Facts
    fold: int | None = None
    held_out: Sequence[Case] = ()

    @property
    def facts(self) -> Facts:
        return self.case_facts | self.variant.facts

    @property
    def labels(self) -> tuple[str, str | None, str, str, str, int]:
        dataset, _, noise = self.cases[0].labels
        method, optimizer = self.variant.method.label, self.variant.optimizer
        return dataset, self.image, noise, method, optimizer, self.repeat


@dataclass(frozen=True)
class Group:
    """Cases that are needed together, and the runs that need them."""

    cases: Sequence[Case]
    runs: Sequence[PlannedRun]


@dataclass(frozen=True)
class Plan:
    config: dict[str, Any]
    groups: Sequence[Group]
    is_kept: bool = True
    """If not, nobody will see a report, so its baselines and pictures are left out."""

    @property
    def runs(self) -> list[PlannedRun]:
        return [run for group in self.groups for run in group.runs]

    @property
    def needs(self) -> dict[str, Needs]:
        methods = {run.variant.method.label: run.variant.method for run in self.runs}
        return {label: method.needs for label, method in methods.items()} | {
            f"{label} on a GPU": method.needs.on_gpu()
            for label, method in methods.items()
            if method.accelerator
        }

    @property
    def users_functions(self) -> list[Callable[..., Any]]:
        methods = {id(run.variant): run.variant.method for run in self.runs}.values()
        return [f for method in methods for f in users_functions(method.denoiser, method.objective)]


def plan_study(path: Path, device: str = "cpu") -> Plan:
    """Raises one `InputError` that lists everything wrong with the file and with its images."""
    asks_for_gpu(device)
    problems = Problems()
    with problems.at(str(path)):
        plan = _plan(path, device)
    problems.raise_any()
    return plan


def run_id(*labels: Any) -> str:
    return f"{seed_from(*labels):016x}"


def _plan(path: Path, device: str) -> Plan:
    problems = Problems()
    config, base = read_config(path, problems), path.absolute().parent
    variants = Variants(config, base, device, problems)
    sets: list[list[Case]] = []
    scenes: dict[str, str] = {}
    names = [entry.name for entry in config.datasets]
    for entry in config.datasets:
        with problems.at(f"dataset {entry.name!r}"):
            found = Problems()
            if names.count(entry.name) > 1:
                found.add("two datasets have this name")
            conditions = dataset_cases(entry, config, base, scenes, found)
            sets += conditions if config.scope == "set" else _alone(conditions)
            found.raise_any()
    if not sets:
        variants.for_images([(1, 1, 1, 1)], has_reference=True)
    crossed = [
        variants.for_images([case.outline.shape for case in cases], cases[0].has_reference)
        for cases in sets
    ]
    count = sum(variant.repeats for listed in crossed for variant in listed)
    if count > _MOST_RUNS:
        problems.add(f"it asks for {count:,} runs, and one study holds up to {_MOST_RUNS:,}")
    problems.raise_any()
    groups = [
        Group(cases, list(_runs(config, cases, listed)))
        for cases, listed in zip(sets, crossed, strict=True)
    ]
    return Plan(_recorded(config), groups)


def _alone(conditions: list[list[Case]]) -> list[list[Case]]:
    """Image by image, so that an unfinished study has every noise level."""
    return [[case] for same_image in zip(*conditions, strict=True) for case in same_image]


def _runs(config: StudyConfig, cases: list[Case], variants: list[Variant]) -> Iterator[PlannedRun]:
    dataset, name, noise = cases[0].labels
    image, facts = (None, set_facts(cases)) if config.scope == "set" else (name, cases[0].facts)
    folds = _folds(cases, config.folds) if config.scope == "set" else []
    fold_facts = facts | {f"folds or groups of dataset {dataset!r}": _digest(folds)}
    for variant in variants:
        for repeat in range(variant.repeats):
            seed = seed_from("start", config.seed, dataset, image, noise, repeat)
            labels = (dataset, image, noise, variant.method.label, variant.optimizer, repeat)
            yield PlannedRun(run_id(*labels), variant, cases, image, repeat, seed, facts)
            for fold, scenes in enumerate([] if variant.is_optimum else folds):
                training = [case for case in cases if case.scene not in scenes]
                held_out = [case for case in cases if case.scene in scenes]
                yield PlannedRun(
                    *(run_id(*labels, fold), variant, training, image, repeat, seed),
                    *(fold_facts, fold, held_out),
                )


def set_facts(cases: Sequence[Case]) -> Facts:
    facts = {name: value for case in cases for name, value in case.facts.items()}
    names = _digest([case.labels.image for case in cases])
    return facts | {f"list of images in dataset {cases[0].labels.dataset!r}, tuned as a set": names}


def _folds(cases: list[Case], wanted: int) -> list[list[str]]:
    """The scenes that each fold holds out."""
    scenes = list(dict.fromkeys(case.scene for case in cases))
    count = min(wanted, len(scenes))
    return [scenes[fold::count] for fold in range(count)] if count > 1 else []


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _recorded(config: StudyConfig) -> dict[str, Any]:
    record = config.model_dump(mode="json")
    for entry in record["denoisers"] + record["optimizers"]:
        entry["label"] = entry["label"] or entry["name"]
    if record["objective"] is None:
        record["objective"] = "psnr" if any(entry.clean for entry in config.datasets) else "blind"
    return record
