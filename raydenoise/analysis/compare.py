"""A study's statistics: tidy tables, and what they show in sentences."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from raydenoise.analysis import caveats
from raydenoise.analysis.contests import MEASURES, Condition, Scores, contests
from raydenoise.analysis.curves import CURVES, convergence
from raydenoise.analysis.design import Design
from raydenoise.analysis.findings import findings, shown
from raydenoise.analysis.parameters import stability
from raydenoise.analysis.progress import failures
from raydenoise.analysis.searches import Searches
from raydenoise.analysis.standings import OMNIBUS, PAIRS, SUMMARY, Standing, decide
from raydenoise.analysis.words import amount, printable
from raydenoise.core.results import RUN_LABELS, Results

_LABELS = ["question", "within", *Condition._fields]
_HELD_OUT = ["held_out_loss", "loss_optimism", "held_out_psnr", "psnr_optimism", "held_out_ssim"]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """docs/statistics.md describes the columns. A value that does not exist is `pandas.NA`."""

    findings: list[str]
    missing: list[str]
    """Unfinished and failed work, and what was left out for it."""
    caveats: list[str]
    summary: pd.DataFrame
    """Each optimizer's and each denoiser's means and mean rank, by condition and pooled."""
    friedman: pd.DataFrame
    pairs: pd.DataFrame
    """Each method against the control, on every endpoint."""
    all_pairs: pd.DataFrame
    """Every two methods, on the primary endpoint."""
    ablation: pd.DataFrame
    blind: pd.DataFrame
    """Tuning blind against tuning with the reference."""
    cross_validation: pd.DataFrame
    stability: pd.DataFrame
    curves: pd.DataFrame
    per_image: pd.DataFrame
    """Each run's best result so far on each image."""
    runs: pd.DataFrame
    failures: pd.DataFrame
    standings: Sequence[Standing]
    """The same statistics, one contest at a time."""

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: table for name, table in values.items() if isinstance(table, pd.DataFrame)}

    def __repr__(self) -> str:
        lists = {"Findings": self.findings, "Missing": self.missing, "Keep in mind": self.caveats}
        parts = [
            "\n".join([title, *(_bullet(sentence) for sentence in sentences)])
            for title, sentences in lists.items()
            if sentences
        ]
        parts += [_text_table(widest) for widest, *_ in shown(self.standings, "denoisers")]
        parts += [
            _text_table(widest)
            for widest, *_ in shown(self.standings, "optimizers")
            if widest.has_rivals
        ]
        names = ", ".join(name for name, table in self.tables.items() if len(table))
        return "\n\n".join([*parts, textwrap.fill(f"Tables: {names or 'none'}", 100)])


def compare(results: Results) -> Comparison:
    return compare_searches(results, Searches(results))


def compare_searches(results: Results, searches: Searches) -> Comparison:
    design, scores = Design(results.record["config"]), Scores(searches)
    solved = searches.outcomes[searches.outcomes["exact"]].groupby("denoiser")["input"].unique()
    standings = [
        standing
        for contest in contests(design, searches.runs, scores)
        if (standing := decide(contest, scores, solved))
    ]

    def asked(*questions: str) -> list[Standing]:
        return [standing for standing in standings if standing.contest.question in questions]

    main = asked("optimizers", "denoisers")
    summary = _stack(((s, s.summary) for s in main), SUMMARY)
    held_out = summary[summary["question"].eq("denoisers")].dropna(subset=_HELD_OUT, how="all")
    curves = ((s, convergence(s, searches, scores)) for s in asked("optimizers"))
    errors = failures(results)
    tables = {
        "summary": summary,
        "friedman": _stack(((s, s.omnibus) for s in main), OMNIBUS),
        "pairs": _stack(((s, s.pairs) for s in main), PAIRS),
        "all_pairs": _stack(((s, s.all_pairs) for s in main), PAIRS),
        "ablation": _stack(((s, s.pairs) for s in asked("ablation")), PAIRS),
        "blind": _stack(((s, s.pairs) for s in asked("blind")), PAIRS),
        "cross_validation": held_out[[*_LABELS, "method", *_HELD_OUT]],
        "stability": stability(searches),
        "curves": _stack(curves, CURVES),
        "per_image": searches.outcomes[
            [*RUN_LABELS, "scene", "state", "is_optimum", "params", "at_bound", *MEASURES]
        ],
        "runs": searches.runs[["run", *RUN_LABELS, "fold", "budget", "evaluations", "state"]],
        "failures": errors,
    }
    return Comparison(
        findings=list(findings(standings, searches.winners)) or ["Nothing can be compared yet."],
        missing=list(caveats.missing(results, searches.runs, errors, standings)),
        caveats=list(caveats.caveats(results, design, searches, standings)),
        standings=standings,
        **{name: _nullable(table) for name, table in tables.items()},
    )


def _stack(parts: Iterable[tuple[Standing, pd.DataFrame]], columns: list[str]) -> pd.DataFrame:
    tables = [table.assign(**standing.contest.labels) for standing, table in parts if len(table)]
    return (pd.concat(tables) if tables else pd.DataFrame()).reindex(columns=[*_LABELS, *columns])


def _nullable(table: pd.DataFrame) -> pd.DataFrame:
    finite = table.reset_index(drop=True)
    numbers = finite.select_dtypes("float")
    finite[numbers.columns] = numbers.where(np.isfinite(numbers)).astype("Float64")
    return finite.convert_dtypes()


def _bullet(sentence: str) -> str:
    return textwrap.fill(
        f"- {printable(sentence)}", 100, subsequent_indent="  ", break_on_hyphens=False
    )


def _text_table(standing: Standing) -> str:
    contest = standing.contest
    columns = ["method", "mean_rank", "loss", "gap", "psnr", "ssim", "auc", "cpu_seconds"]
    table = standing.summary[columns].dropna(axis=1).sort_values("mean_rank", kind="stable")
    table = table.assign(method=table["method"].map(printable))
    title = f"{contest.question.capitalize()} ({contest.within}, {contest.condition})"
    text = table.to_string(index=False, float_format=amount, formatters={"ssim": "{:.4f}".format})
    return f"{printable(title)}\n{text}"
