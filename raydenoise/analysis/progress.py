"""How far each run got, and what failed."""

import numpy as np
import pandas as pd

from raydenoise.core.results import IMAGE_KEY, METHOD_KEY, Results

STATES = ["finished", "unfinished", "not started", "failed"]


def run_states(results: Results) -> pd.DataFrame:
    """The planned runs, each with its `state` and the number of `evaluations` that it has made."""
    rows = pd.concat([_marks(results.trials), _marks(results.folds)])
    runs = results.runs.reset_index(drop=True)
    seen = rows.groupby("run").max().reindex(runs["run"]).reset_index(drop=True)
    final, ok, full = (seen[name].eq(True) for name in ("final", "ok", "full"))
    return runs.assign(
        is_optimum=runs["is_optimum"].eq(True),
        evaluations=(seen["evaluation"].fillna(-1) + 1).astype(int),
        state=np.select(
            [seen["evaluation"].isna(), final & full, final | ~ok],
            ["not started", "finished", "failed"],
            "unfinished",
        ),
    )


def _marks(trials: pd.DataFrame) -> pd.DataFrame:
    """For each evaluation: whether it is the last, succeeded on every image, and can win."""
    ok = trials["status"].eq("ok")
    marks = trials[["run", "evaluation"]].assign(
        final=trials["final"].eq(True), ok=ok, full=ok & trials["fidelity"].eq(1)
    )
    return marks.groupby(["run", "evaluation"], as_index=False).agg(
        {"final": "max", "ok": "min", "full": "min"}
    )


def failures(results: Results) -> pd.DataFrame:
    """Each distinct error with its count and one image that it struck, the commonest first."""
    failed = pd.concat(
        table.loc[table["status"].ne("ok"), ["run", *IMAGE_KEY, *METHOD_KEY, "error"]]
        for table in (results.trials, results.folds)
    )
    failed = failed[failed["run"].isin(results.runs["run"])].fillna({"error": "no message"})
    counted = failed.groupby([*METHOD_KEY, "error"], as_index=False).agg(
        count=("run", "size"), dataset=("dataset", "first"), image=("image", "first")
    )
    return counted.sort_values("count", ascending=False, kind="stable", ignore_index=True)


def removed_runs(results: Results) -> int:
    """How many runs have rows but are no longer in the study file."""
    stored = {*results.trials["run"].unique(), *results.folds["run"].unique()}
    return len(stored - set(results.runs["run"]))
