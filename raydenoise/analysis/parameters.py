"""The settings themselves: how stable the chosen ones are, and how the loss varies with them."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from raydenoise.analysis.searches import Searches
from raydenoise.analysis.words import place
from raydenoise.core.results import FIXED, METHOD_KEY

_GROUP = ["dataset", "noise", *METHOD_KEY, "parameter"]
STABILITY = [
    *_GROUP,
    *("runs", "median", "repeat_spread", "image_spread"),
    *("commonest", "share", "repeat_agreement"),
]
_FEW_VALUES = 12
_LANDSCAPE_POINTS = 5000


class Landscape(NamedTuple):
    denoiser: str
    where: str
    settings: pd.DataFrame
    """One row per setting tried, and one column per parameter that varies."""
    excess: pd.Series
    """Each setting's loss above the lowest."""


def parse_settings(texts: pd.Series) -> pd.DataFrame:
    """Numbers stay numbers. A parameter with any other value becomes text throughout."""
    settings = [json.loads(text) for text in texts]
    columns = {}
    for name in dict.fromkeys(name for setting in settings for name in setting):
        given = {i: setting[name] for i, setting in enumerate(settings) if name in setting}
        if not all(type(value) in (int, float) for value in given.values()):
            given = {i: v if isinstance(v, str) else json.dumps(v) for i, v in given.items()}
        columns[name] = pd.Series(given)
    return pd.DataFrame(columns, index=range(len(settings))).set_axis(texts.index)


def is_continuous(values: pd.Series) -> bool:
    if not pd.api.types.is_numeric_dtype(values):
        return False
    return bool((values.dropna() % 1 != 0).any() or values.nunique() > _FEW_VALUES)


def stability(searches: Searches) -> pd.DataFrame:
    """For a continuous parameter, coefficients of variation; for any other, shares that agree."""
    rows = searches.outcomes
    rows = rows[rows["state"].eq("finished") & rows["optimizer"].ne(FIXED)].drop_duplicates("run")
    tables = []
    for _, own in rows.groupby("denoiser"):
        for name, values in parse_settings(own["params"]).items():
            chosen = own[[*_GROUP[:-1], "problem"]].assign(parameter=name, value=values)
            describe = _spreads if is_continuous(values) else _agreements
            tables.append(describe(chosen.dropna(subset="value")).reset_index())
    table = pd.concat(tables) if tables else pd.DataFrame()
    return table.reindex(columns=STABILITY).sort_values(_GROUP, ignore_index=True)


def _spreads(chosen: pd.DataFrame) -> pd.DataFrame:
    images = chosen.groupby([*_GROUP, "problem"])["value"].agg(["mean", "std"])
    centres, values = images["mean"].groupby(_GROUP), chosen.groupby(_GROUP)["value"]
    return pd.DataFrame(
        {
            "runs": values.size(),
            "median": values.median(),
            "repeat_spread": (images["std"] / images["mean"].abs()).groupby(_GROUP).mean(),
            "image_spread": centres.std() / centres.mean().abs(),
        }
    )


def _agreements(chosen: pd.DataFrame) -> pd.DataFrame:
    if pd.api.types.is_numeric_dtype(chosen["value"]):
        chosen = chosen.assign(value=chosen["value"].map("{:.0f}".format))
    runs = chosen.groupby(_GROUP).size()
    votes = chosen.groupby([*_GROUP, "value"]).size().sort_values(ascending=False, kind="stable")
    top = votes.groupby(_GROUP).head(1).rename("votes").reset_index("value")

    def pairs(*alike: str) -> pd.Series:
        sizes = chosen.groupby([*_GROUP, *alike]).size()
        return (sizes * (sizes - 1)).groupby(_GROUP).sum()

    return pd.DataFrame(
        {
            "runs": runs,
            "commonest": top["value"],
            "share": top["votes"] / runs,
            "repeat_agreement": pairs("problem", "value") / pairs("problem"),
        }
    )


def landscapes(searches: Searches) -> Iterator[Landscape]:
    """For each denoiser and dataset, every setting tried on its most explored image or set."""
    runs, trials = searches.runs, searches.trials
    scored = np.isfinite(searches.evaluations["loss"].to_numpy())[trials["number"]]
    problems = runs.drop_duplicates("problem").set_index("problem")
    problems = problems.join(trials.loc[scored, "problem"].value_counts(), how="inner")
    problems = problems.sort_index().sort_values("count", ascending=False, kind="stable")
    for problem in problems.drop_duplicates(["denoiser", "dataset"]).sort_index().itertuples():
        tried = trials[scored & trials["problem"].eq(problem.Index)].drop_duplicates("params")
        tried = tried.assign(loss=searches.evaluations["loss"].to_numpy()[tried["number"]])
        tried = tried.sort_values("loss", kind="stable")
        tried = tried.iloc[:: -(-len(tried) // _LANDSCAPE_POINTS)]
        settings = parse_settings(tried["params"])
        settings = settings.loc[:, settings.nunique() > 1]
        if len(settings.columns):
            where = place(problem.dataset, problem.image, problem.noise)
            yield Landscape(problem.denoiser, where, settings, tried["loss"] - tried["loss"].min())
