"""`raydenoise.load`, and the study that it returns."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from raydenoise.analysis.best import best_rows
from raydenoise.core.results import IMAGE_KEY, RUN_LABELS, Results
from raydenoise.store import schema
from raydenoise.store.folder import RunFolder
from raydenoise.store.lease import is_held
from raydenoise.store.parts import Parts

if TYPE_CHECKING:
    from raydenoise.analysis.compare import Comparison


def load(folder: str | os.PathLike[str]) -> "Study":
    """Reads a run folder, finished or not. It starts no Ray, and imports no code named there."""
    return Study(RunFolder(folder))


class Study:
    """A run folder's tables. Each is read at its first use; `load` again for later rows."""

    def __init__(self, folder: RunFolder, abandoned: dict[str, str] | None = None) -> None:
        self._folder = folder
        self._abandoned = abandoned or {}
        self.record = folder.record()
        """The study file with its defaults, the hashes of its inputs, and package versions."""

    def __repr__(self) -> str:
        return f"Study({str(self._folder.root)!r})"

    @property
    def is_running(self) -> bool | None:
        """Whether a driver is writing to the folder now. None if this user cannot tell."""
        return is_held(self._folder.root)

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per evaluation and image."""
        return _frame(self._folder.trials, _TRIAL_ORDER)

    @cached_property
    def best(self) -> pd.DataFrame:
        """Each run's best row; for a run on a set, one for each image."""
        # Part by part, so that a million rows need not be held at once.
        found = [schema.TRIALS.empty_table().to_pandas()]
        found += [best_rows(part.to_pandas()) for _, part in self._folder.trials.each()]
        candidates = pd.concat(found).drop_duplicates(self._folder.trials.key)
        return best_rows(candidates.sort_values(_TRIAL_ORDER, ignore_index=True))

    @cached_property
    def inputs(self) -> pd.DataFrame:
        """Each noisy image's noise, its own scores, and those of scikit-image's recipe."""
        return _frame(self._folder.inputs, IMAGE_KEY)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """Each run that the study asks for, with its `state` and its counts of evaluations."""
        runs = self._folder.runs().drop_columns("facts").to_pandas()
        runs = runs[runs.pop("planned").astype(bool)].reset_index(drop=True)
        progress = self._folder.progress()
        found = [progress.get(run) for run in runs["run"]]
        return runs.assign(
            state=[p.state if p else "waiting" for p in found],
            evaluations=[p.evaluations if p else 0 for p in found],
            failures=[p.failures if p else 0 for p in found],
            error=[p and p.error for p in found],
        )

    @property
    def failures(self) -> list[str]:
        """A line for each run that ended with no result, or that `run_study` had to leave."""
        runs = self.runs[self.runs["state"].eq("failed") | self.runs["run"].isin(self._abandoned)]
        lines = []
        for run in runs.astype(object).where(runs.notna(), None).to_dict("records"):
            reason = self._abandoned.get(
                run["run"], f"every candidate failed, as in {run['error']}"
            )
            lines.append(f"{_describe(run)}: {reason}")
        return lines

    @cached_property
    def results(self) -> Results:
        folds = _frame(self._folder.folds, [*_TRIAL_ORDER, "fold"])
        crops = _frame(self._folder.crops, self._folder.crops.key)
        return Results(self.record, self.runs, self.inputs, self.trials, folds, crops)

    def compare(self) -> "Comparison":
        """The statistics, as tables and as findings in sentences."""
        from raydenoise.analysis.compare import compare

        return compare(self.results)

    def report(self) -> Path | str:
        """Writes report.html, tables/ and figures/ into the run folder. Returns the first."""
        from raydenoise.report.build import build_report

        root = self._folder.root
        files = build_report(self.results)
        listing = root / ".report-files"
        earlier = listing.read().decode().splitlines() if listing.exists() else []
        for name, content in files.items():
            (root / name).write(content)
        # File names follow labels, so an earlier report may have left some that are now stale.
        present = {
            f"{kind}/{name}" for kind in ("tables", "figures") for name in (root / kind).files()
        }
        for name in present.intersection(earlier) - files.keys():
            (root / name).delete()
        listing.write("\n".join(files).encode())
        page = root / "report.html"
        return Path(page.path) if page.is_local else str(page)


_TRIAL_ORDER = [*RUN_LABELS, "evaluation"]


def _frame(parts: Parts, order: list[str]) -> pd.DataFrame:
    table = parts.read().sort_by([(column, "ascending") for column in order])
    return table.to_pandas(self_destruct=True, split_blocks=True)


def _describe(run: dict[str, Any]) -> str:
    where = f"{run['dataset']}/{run['image']}" if run["image"] else run["dataset"]
    fold = "" if run["fold"] is None else f", fold {int(run['fold'])}"
    method = f"{run['denoiser']} with {run['optimizer']}"
    return f"{where} (noise {run['noise']}), {method}, repeat {run['repeat']}{fold}"
