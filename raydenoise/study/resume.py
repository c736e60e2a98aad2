"""Squares a plan with what a run folder already holds."""

import json
import platform
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import raydenoise
from raydenoise.core.errors import InputError, Problems
from raydenoise.core.image import Array
from raydenoise.core.noise import NoiseModel
from raydenoise.core.records import Trial
from raydenoise.core.results import IMAGE_KEY
from raydenoise.store import schema
from raydenoise.store.folder import RunFolder, RunProgress
from raydenoise.store.writer import RunWriter, require_ours_or_free, table_of
from raydenoise.study import rows
from raydenoise.study.cases import Facts, Labels
from raydenoise.study.plan import Plan

_PACKAGES = ("numpy", "numba", "llvmlite", "scipy", "scikit-image", "PyWavelets", "pyarrow", "ray")
_MOST_IMAGES_NAMED = 3


@dataclass
class Stored:
    """What a folder holds that the plan can build on."""

    record: dict[str, Any] = field(default_factory=lambda: {"facts": {}, "versions": []})
    progress: dict[str, RunProgress] = field(default_factory=dict)
    """Of the runs whose rows are kept."""
    discarded: set[str] = field(default_factory=set)
    runs: pa.Table = field(default_factory=schema.RUNS.empty_table)
    """Those in `progress`."""

    @property
    def has_seen_another_release(self) -> bool:
        return any(v.get("raydenoise") != raydenoise.__version__ for v in self.record["versions"])

    def is_finished(self, run: str) -> bool:
        return run in self.progress and self.progress[run].ended


def inspect_folder(folder: RunFolder, plan: Plan, restart: Collection[str] = ()) -> Stored:
    """Writes nothing. Refuses, by name, each change that would invalidate stored rows."""
    require_ours_or_free(folder)
    stored = Stored()
    if folder.record_file.exists():
        progress = folder.progress()
        planned = {run.id for run in plan.runs}
        # A run in which every candidate failed holds nothing of worth, and is tried again.
        discarded = {run for run in planned & progress.keys() if progress[run].state == "failed"}
        discarded |= progress.keys() & restart
        kept = {run: state for run, state in progress.items() if run not in discarded}
        runs = folder.runs()
        stored = Stored(folder.record(), kept, discarded, runs.filter(_among(runs["run"], kept)))
    for run in set(restart) - stored.discarded:
        raise InputError(f"--restart: {folder.root} has no rows of a run with the id {run!r}")

    before, now = stored.record["facts"], _facts(plan)
    problems = Problems()
    used = pc.unique(pc.list_flatten(stored.runs["facts"])).to_pylist()
    changed = [
        name for name in used if name in now and name in before and now[name] != before[name]
    ]
    # Another crop changes the pixels of every image, and would be lost among them.
    images = [name for name in changed if name.startswith("pixels of")]
    unlisted = set(images[_MOST_IMAGES_NAMED:])
    for name in changed:
        if name not in unlisted:
            problems.add(
                f"{folder.root} holds rows that a change would invalidate: {name} "
                f"({_difference(before[name], now[name])}). Undo it, or use another folder."
            )
    if unlisted:
        problems.add(f"the pixels of {len(unlisted):,} more images have changed")
    problems.raise_any()
    return stored


def adopt_plan(writer: RunWriter, plan: Plan, stored: Stored) -> None:
    """Discards come first, so a crash in between never leaves old rows under new facts."""
    folder = writer.folder
    for parts in (folder.trials, folder.folds):
        parts.prune(lambda keys: _among(keys["run"], stored.discarded))

    in_use = {tuple(row.values()) for row in stored.runs.select(IMAGE_KEY).to_pylist()}
    scenes = {case.labels: case.scene for group in plan.groups for case in group.cases}
    renamed = []
    for row in folder.inputs.read().to_pylist():
        labels = rows.labels_of(row)
        if scenes.get(labels, row["scene"]) != row["scene"] and _is_among(labels, in_use):
            renamed.append(row | {"scene": scenes[labels]})
    regrouped = {rows.labels_of(row) for row in renamed}

    def unused(keys: pa.Table, also: Collection[Labels] = ()) -> Array:
        found = map(rows.labels_of, keys.to_pylist())
        return np.array([key in also or not _is_among(key, in_use) for key in found], bool)

    folder.inputs.prune(lambda keys: unused(keys, regrouped))
    writer.add(folder.inputs, (tuple(row.values()) for row in renamed))
    writer.flush()
    folder.crops.prune(unused)

    planned = table_of([rows.run_row(run) for run in plan.runs], schema.RUNS)
    retired = stored.runs.filter(~_among(stored.runs["run"], planned["run"].to_pylist()))
    retired = retired.drop_columns("planned").append_column(
        "planned", pa.repeat(False, len(retired))
    )
    versions = {name: version(name) for name in _PACKAGES}
    versions = {
        "raydenoise": raydenoise.__version__,
        "python": platform.python_version(),
        **versions,
    }
    history = stored.record["versions"]
    record = {
        "config": plan.config,
        "versions": history if versions in history else [*history, versions],
        "facts": stored.record["facts"] | _facts(plan),
    }
    writer.write_plan(record, pa.concat_tables([planned, retired.select(schema.RUNS.names)]))


def stored_noise(folder: RunFolder) -> dict[Labels, NoiseModel]:
    """Estimates are made once, so that replay does not depend on a machine's rounding."""
    return {
        rows.labels_of(row): NoiseModel.from_record(json.loads(row["noise_model"]))
        for row in folder.inputs.read().to_pylist()
    }


def stored_trials(folder: RunFolder, runs: Collection[str]) -> dict[str, list[Trial]]:
    found = defaultdict(list)
    for parts in (folder.trials, folder.folds) if runs else ():
        for _, table in parts.each():
            for row in table.filter(_among(table["run"], runs)).to_pylist():
                found[row["run"]].append(rows.trial_of(row))
    return dict(found)


def _facts(plan: Plan) -> Facts:
    tables = {id(t): t for run in plan.runs for t in (run.case_facts, run.variant.facts)}
    merged = {name: value for table in tables.values() for name, value in table.items()}
    return dict(json.loads(json.dumps(merged)))


def _among(column: pa.ChunkedArray, values: Collection[str]) -> Array:
    return np.asarray(pc.is_in(column, pa.array(list(values), pa.string())), bool)


def _is_among(labels: Labels, used: Collection[tuple[Any, ...]]) -> bool:
    return labels in used or (labels.dataset, None, labels.noise) in used


def _difference(before: Any, now: Any) -> str:
    """The first part that differs."""
    if isinstance(before, dict) and isinstance(now, dict):
        keys = [key for key in before | now if before.get(key) != now.get(key)]
        if keys:
            return f"{keys[0]}: {_difference(before.get(keys[0]), now.get(keys[0]))}"
    if isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        return next(_difference(a, b) for a, b in zip(before, now, strict=True) if a != b)
    return f"was {json.dumps(before)[:120]}, is now {json.dumps(now)[:120]}"
