"""Reads a run folder, also while a study writes to it."""

import json
import os
from collections import defaultdict
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from raydenoise.core.errors import InputError
from raydenoise.core.location import Location
from raydenoise.core.results import IMAGE_KEY
from raydenoise.store import schema
from raydenoise.store.parts import Parts, read_table, require_readable

_TRIAL_KEY = ["run", "evaluation", "image"]


class RunProgress(NamedTuple):
    evaluations: int
    failures: int
    ended: bool
    has_winner: bool
    error: str | None

    @property
    def state(self) -> str:
        return "started" if not self.ended else "finished" if self.has_winner else "failed"


class RunFolder:
    def __init__(self, place: str | os.PathLike[str]) -> None:
        self.root = Location.of(place)
        self.record_file = self.root / "study.json"
        self.runs_file = self.root / "runs.parquet"
        self.trials = Parts(self.root / "trials", schema.TRIALS, _TRIAL_KEY)
        self.folds = Parts(self.root / "folds", schema.FOLDS, _TRIAL_KEY)
        self.inputs = Parts(self.root / "inputs", schema.INPUTS, IMAGE_KEY)
        self.crops = Parts(self.root / "crops", schema.CROPS, [*IMAGE_KEY, "denoiser"])

    @property
    def datasets(self) -> list[Parts]:
        """In the order of writing: a run's rows never land before the noise model they rest on."""
        return [self.inputs, self.trials, self.folds, self.crops]

    def has_record(self) -> bool:
        try:
            return self.record_file.exists()
        except OSError as error:
            raise InputError(f"{self.root} cannot be reached: {error}") from None

    def record(self) -> dict[str, Any]:
        if not self.has_record():
            raise InputError(f"{self.root} is not a run folder: it has no study.json")
        try:
            record: dict[str, Any] = json.loads(self.record_file.read())
            version = int(record["raydenoise_format"])
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.record_file} is damaged, or is not raydenoise's") from None
        require_readable(version, self.root)
        return record

    def runs(self) -> pa.Table:
        if not self.runs_file.exists():
            return schema.RUNS.empty_table()
        return read_table(self.runs_file, schema.RUNS)

    def progress(self) -> dict[str, RunProgress]:
        """Of each run that has rows. Part by part, and in a way that copies cannot disturb."""
        found: dict[str, RunProgress] = {}
        failed: defaultdict[str, set[int]] = defaultdict(set)
        for parts in (self.trials, self.folds):
            for _, part in parts.each(["run", "evaluation", "final", "fidelity", "error"]):
                for row in part.filter(pc.is_valid(part["error"])).to_pylist():
                    failed[row["run"]].add(row["evaluation"])
                for row in _summary(part).to_pylist():
                    run = row["run"]
                    before = found.get(run, RunProgress(0, 0, False, False, None))
                    found[run] = RunProgress(
                        max(before.evaluations, row["evaluation_max"] + 1),
                        len(failed.get(run, ())),
                        before.ended or row["final_any_any"],
                        before.has_winner or row["can_win_any"],
                        min(filter(None, [before.error, row["error_min_min"]]), default=None),
                    )
        return found


def _summary(part: pa.Table) -> pa.Table:
    """By run. The rows of one evaluation are always in one part."""
    evaluations = part.group_by(["run", "evaluation"], use_threads=False).aggregate(
        [("final", "any"), ("fidelity", "min"), ("error", "min")]
    )
    whole = pc.equal(evaluations["fidelity_min"], 1)
    can_win = pc.and_(whole, pc.is_null(evaluations["error_min"]))
    return (
        evaluations.append_column("can_win", can_win)
        .group_by("run", use_threads=False)
        .aggregate(
            [("evaluation", "max"), ("final_any", "any"), ("can_win", "any"), ("error_min", "min")]
        )
    )
