"""What each run achieved on each image, and by which steps."""

from functools import cached_property

import numpy as np
import pandas as pd

from raydenoise.analysis.best import number_evaluations
from raydenoise.analysis.progress import run_states
from raydenoise.core.results import IMAGE_KEY, METHOD_KEY, RUN_LABELS, Results

_SCORES = ["loss", "psnr", "ssim"]
_ROW = ["run", "input"]
_PROBLEM = ["problem", "input"]


class Searches:
    """A study's rows, reduced. Here `run` and `input` are row numbers in `runs` and `inputs`.

    A problem is what optimizers compete on: one denoiser on one image, or on one set.
    """

    def __init__(self, results: Results) -> None:
        self.runs = run_states(results)
        self.runs["problem"] = self.runs.groupby([*IMAGE_KEY, "denoiser"], dropna=False).ngroup()
        self.inputs = _planned_inputs(results.inputs, self.runs)
        self.trials = self._numbered(results.trials)
        self.evaluations, numbers = number_evaluations(self.trials)
        self.trials["number"] = numbers
        self.steps = _improvements(self.evaluations)
        """The evaluations that beat all earlier ones of their run."""
        self.outcomes = self._outcomes(results.folds)
        """One row per run and image, at the run's best evaluation so far."""
        self._mark_yardsticks()

    @cached_property
    def winners(self) -> pd.DataFrame:
        """Each problem's leading run, with its means over the images. A set's `image` is null."""
        means = self.outcomes.groupby("run")[["loss", "psnr"]].mean().replace(np.inf, np.nan)
        settings = self.outcomes.drop_duplicates("run").set_index("run")[["params", "at_bound"]]
        ranked = self.runs.join([means, settings], how="inner").sort_values("loss", kind="stable")
        return ranked.drop_duplicates("problem").sort_values("problem")

    def _numbered(self, trials: pd.DataFrame) -> pd.DataFrame:
        images = pd.MultiIndex.from_frame(self.inputs[IMAGE_KEY])
        columns = [
            "evaluation",
            "params",
            "at_bound",
            "fidelity",
            "status",
            "cpu_seconds",
            *_SCORES,
        ]
        numbered = trials[columns].assign(
            run=pd.Index(self.runs["run"]).get_indexer(trials["run"]),
            input=images.get_indexer(pd.MultiIndex.from_frame(trials[IMAGE_KEY])),
        )
        numbered = numbered[(numbered["run"] >= 0) & (numbered["input"] >= 0)]
        return numbered.assign(problem=self.runs["problem"].to_numpy()[numbered["run"]])

    def _outcomes(self, folds: pd.DataFrame) -> pd.DataFrame:
        winners = self.steps.drop_duplicates("run", keep="last").index
        rows = self.trials.loc[
            self.trials["number"].isin(winners), [*_ROW, "problem", "params", "at_bound", *_SCORES]
        ]
        of_run = [*METHOD_KEY, "repeat", "state", "is_optimum", "evaluations"]
        rows = (
            rows.join(self.inputs[[*IMAGE_KEY, "scene"]], on="input")
            .join(self.runs[of_run], on="run")
            .join(self.trials.groupby(_ROW)["cpu_seconds"].sum(), on=_ROW)
            .reset_index(drop=True)
        )
        rows["total"] = rows.groupby("run")["loss"].transform("mean")
        rows["exact"] = rows["is_optimum"] & rows["state"].eq("finished")
        yardstick, lowest = _leaders(rows, exact_first=True), _leaders(rows, exact_first=False)
        baselines = self.inputs[["noisy_psnr", "recipe_psnr"]].to_numpy(float)[rows["input"]]
        rows = rows.assign(
            exact=yardstick["exact"],
            gap=rows["loss"] - yardstick["loss"],
            psnr_gap=yardstick["psnr"] - rows["psnr"],
            auc=self._mean_best(rows, 1) - lowest["loss"],
            partial_auc=self._mean_best(rows, 1 / 4) - lowest["loss"],
            over_noisy=rows["psnr"] - baselines[:, 0],
            over_recipe=rows["psnr"] - baselines[:, 1],
        )
        held_out = folds[folds["held_out"].eq(True) & folds["status"].eq("ok")]
        held_out = held_out[held_out["run"].isin(self.runs["run"])]
        scores = held_out.groupby(RUN_LABELS)[_SCORES].mean().add_prefix("held_out_")
        # Arrow cannot join two empty tables on text.
        rows = (
            rows.join(scores, on=RUN_LABELS) if len(rows) else rows.assign(**scores.to_dict("list"))
        )
        return rows.assign(
            loss_optimism=rows["held_out_loss"] - rows["loss"],
            psnr_optimism=rows["psnr"] - rows["held_out_psnr"],
        )

    def _mean_best(self, rows: pd.DataFrame, share: float) -> pd.Series:
        """Each row's best-so-far loss, averaged over this share of its problem's budget."""
        lengths = self.runs[["budget", "evaluations"]].max(axis=1).mask(self.runs["is_optimum"])
        longest = lengths.groupby(self.runs["problem"]).transform("max").fillna(1)
        horizon = np.ceil(longest.to_numpy(float) * share).clip(min=1)

        steps = self.steps.groupby("run")["evaluation"]
        ends = np.fmin(steps.shift(-1), horizon[self.steps["run"]])
        held = (ends - self.steps["evaluation"]).clip(lower=0).rename("held")
        stairs = self.trials[[*_ROW, "number", "loss"]].join(held, on="number", how="inner")
        stairs = stairs.assign(area=stairs["held"] * stairs["loss"])
        sums = rows[_ROW].join(stairs.groupby(_ROW)[["area", "held"]].sum(), on=_ROW)

        # Until a run has a result, it is charged the image's worst loss.
        counts = np.isfinite(self.evaluations["loss"].to_numpy())[self.trials["number"]]
        worst = self.trials.loc[counts, [*_PROBLEM, "loss"]].groupby(_PROBLEM).max()
        waited = horizon[rows["run"]] - sums["held"]
        charge = waited * rows[_PROBLEM].join(worst, on=_PROBLEM)["loss"]
        return (sums["area"] + charge) / horizon[rows["run"]]

    def _mark_yardsticks(self) -> None:
        """Gives each run the ends of its problem's scale: the yardstick's loss and the worst."""
        ends = self.outcomes.assign(yardstick=self.outcomes["loss"] - self.outcomes["gap"])
        self.runs["yardstick"] = ends.groupby("run")["yardstick"].mean()
        scored = self.evaluations[np.isfinite(self.evaluations["loss"])]
        worst = scored.groupby("run")["loss"].max().reindex(self.runs.index)
        self.runs["worst"] = worst.groupby(self.runs["problem"]).transform("max")


def _planned_inputs(inputs: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    def among(rows: pd.DataFrame, key: list[str]) -> np.ndarray:
        return np.asarray(
            pd.MultiIndex.from_frame(inputs[key]).isin(pd.MultiIndex.from_frame(rows[key]))
        )

    on_set = runs["image"].isna()
    planned = among(runs[~on_set], IMAGE_KEY) | among(runs[on_set], ["dataset", "noise"])
    return inputs[planned].reset_index(drop=True)


def _improvements(evaluations: pd.DataFrame) -> pd.DataFrame:
    runs = evaluations.groupby("run")
    before = runs["loss"].cummin().groupby(evaluations["run"]).shift(fill_value=np.inf)
    timed = evaluations.assign(cpu_seconds=runs["cpu_seconds"].cumsum())
    return timed[evaluations["loss"] < before]


def _leaders(rows: pd.DataFrame, *, exact_first: bool) -> pd.DataFrame:
    """For each row, the scores on its image of the run that leads its problem."""
    ranked = rows.sort_values("total", kind="stable")
    if exact_first:
        ranked = ranked.sort_values("exact", ascending=False, kind="stable")
    leaders = ranked.drop_duplicates(_PROBLEM).set_index(_PROBLEM)[["loss", "psnr", "exact"]]
    return rows[_PROBLEM].join(leaders, on=_PROBLEM)
