"""What the study commands print."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from rich import box
from rich.table import Column, Table

from raydenoise.api.results import Study
from raydenoise.cli.console import console
from raydenoise.core.results import IMAGE_KEY

_CONDITION = ["dataset", "noise"]
_METHOD = [*_CONDITION, "denoiser", "optimizer"]
_STATES = ["finished", "started", "waiting", "failed"]
_SCORES = {
    "noisy_psnr": "noisy\ninput",
    "recipe_psnr": "scikit-image\nrecipe",
    "psnr": "tuned",
    "ssim": "tuned\nSSIM",
}


def print_preview(preview: pd.DataFrame) -> None:
    totals = preview.groupby(_METHOD, sort=False)[["runs", "to_do", "evaluations"]].sum()
    _print_table(_METHOD, ["runs", "to do", "evaluations at most"], totals.reset_index().to_numpy())
    to_do, evaluations = totals["to_do"].sum(), totals["evaluations"].sum()
    console().print(
        f"The study is valid: {to_do} of {len(preview)} runs to do, with at most "
        f"{evaluations:,} evaluations. Nothing was run."
    )


def print_states(study: Study) -> None:
    runs = study.runs
    marks = runs.assign(**{state: runs["state"].eq(state) for state in _STATES})
    counts = marks.groupby(_METHOD, sort=False)[[*_STATES, "evaluations"]].sum()
    _print_table(_METHOD, list(counts.columns), counts.reset_index().to_numpy())
    finished = runs["state"].eq("finished").sum()
    console().print(
        f"{finished} of {len(runs)} runs finished, {runs['evaluations'].sum():,} evaluations."
    )
    if running := study.is_running:
        console().print("A driver is running.")
    elif running is not None and runs["state"].isin(["started", "waiting"]).any():
        console().print("No driver is running. Run the study again to resume.")


def print_results(study: Study) -> None:
    runs = study.runs
    finished = runs.loc[runs["state"].eq("finished"), "run"]
    best = study.best[study.best["run"].isin(finished)].merge(study.inputs, on=IMAGE_KEY)
    if len(best):
        _print_means(best)
        _print_bounds(best.drop_duplicates("run"))
    out = console(stderr=True)
    if failed := runs["failures"].sum():
        example = runs["error"].dropna().iloc[0]
        out.print(
            f"{failed:,} evaluations failed and are stored so, as in {example}", soft_wrap=True
        )
    for failure in study.failures:
        out.print(f"failed: {failure}", soft_wrap=True)


def print_next_step(folder: str) -> None:
    console().print(
        f"For statistics and figures: raydenoise report {shlex.quote(folder)}", soft_wrap=True
    )


def _print_means(best: pd.DataFrame) -> None:
    """Without a reference there is only the loss to show."""
    has_psnr = best["psnr"].notna()
    scores = [*_SCORES] * bool(has_psnr.any()) + ["loss"] * (not has_psnr.all())
    groups = best.groupby(_METHOD)
    of_every_image = groups[scores].count().eq(groups.size(), axis=0)
    means = groups[scores].mean().where(of_every_image).assign(images=groups["image"].nunique())
    rows = [
        (*labels, int(row.images), *(_number(row[s], 4 if s == "ssim" else 2) for s in scores))
        for labels, row in means.iterrows()
    ]
    headers = ["images", *(_SCORES.get(score, score) for score in scores)]
    title = "Mean PSNR in dB" if has_psnr.any() else "Mean loss; lower is better"
    _print_table(_METHOD, headers, rows, title)


def _print_bounds(winners: pd.DataFrame) -> None:
    for denoiser, rows in winners.groupby("denoiser"):
        counts = Counter(name for names in rows["at_bound"].dropna() for name in names.split(","))
        if counts:
            listed = ", ".join(f"{name} in {count}" for name, count in counts.most_common())
            console().print(
                f"Of {len(rows)} runs of {denoiser}, the best setting lies on a bound of the "
                f"space: {listed}."
            )


def _number(value: float, decimals: int) -> str:
    return "–" if pd.isna(value) else f"{value:.{decimals}f}"


def _print_table(
    labels: Sequence[str], numbers: Sequence[str], rows: Iterable[Any], title: str | None = None
) -> None:
    table = Table(
        *(Column(label, overflow="fold") for label in labels),
        *(Column(number, justify="right", no_wrap=True) for number in numbers),
        title=title,
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
        pad_edge=False,
    )
    for row in rows:
        table.add_row(*map(str, row))
    console().print(table)
