"""The statistics laid out for reading: headings in words, numbers rounded."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from raydenoise.analysis.progress import STATES
from raydenoise.analysis.standings import Standing
from raydenoise.analysis.words import amount, p_value, setting, shorten
from raydenoise.core.results import METHOD_KEY
from raydenoise.report.export import Column

Format = Callable[[Any], str]
Layout = Mapping[str, tuple[str, Format]]
"""For each column to show, its heading and how to write a value."""

ENDPOINT_NAMES = {
    "loss": "Loss",
    "psnr": "PSNR (dB)",
    "ssim": "SSIM",
    "auc": "AUC",
    "partial_auc": "Partial AUC",
    "cpu_seconds": "CPU (s)",
    "held_out_loss": "Held-out loss",
    "held_out_psnr": "Held-out PSNR (dB)",
    "held_out_ssim": "Held-out SSIM",
}


def _text(value: Any) -> str:
    return shorten(str(value), 300)


def _number(spec: str) -> Format:
    return lambda value: format(value, spec).replace("-", "−")


_WHOLE, _TWO, _THREE, _FOUR = (_number(f"z,.{decimals}f") for decimals in (0, 2, 3, 4))
_CHANGE, _SHARE = _number("+z,.4f"), _number(".0%")


def _columns(table: pd.DataFrame, layout: Layout) -> list[Column]:
    """A column with no values is left out."""
    return [
        Column(heading, ["–" if pd.isna(v) else write(v) for v in table[name]], write is _text)
        for name, (heading, write) in layout.items()
        if name in table and table[name].notna().any()
    ]


def ranking(standing: Standing) -> list[Column]:
    table = standing.summary.sort_values("mean_rank", kind="stable")
    layout = {
        "method": (standing.contest.question.capitalize()[:-1], _text),
        "mean_rank": ("Mean rank", _TWO),
        "loss": ("Loss", _THREE),
        "psnr": ("PSNR (dB)", _THREE),
        "ssim": ("SSIM", _FOUR),
    }
    if standing.contest.question == "optimizers":
        layout |= {
            "gap": ("Distance", _FOUR),
            "worst_gap": ("Worst", _FOUR),
            "auc": ("AUC", _THREE),
            "partial_auc": ("Partial AUC", _THREE),
        }
    else:
        layout |= {
            "over_noisy": ("Over noisy (dB)", _number("+z.2f")),
            "over_recipe": ("Over recipe (dB)", _number("+z.2f")),
        }
    layout |= {"evaluations": ("Evaluations", _WHOLE), "cpu_seconds": ("CPU (s)", amount)}
    # A method alone has no rank, and its distance from itself says nothing.
    hollow = ["mean_rank"] * (len(table) == 1) + ["gap", "worst_gap"] * (not standing.has_rivals)
    return _columns(table.drop(columns=hollow), layout)


def by_condition(field: Sequence[Standing], measure: str) -> list[Column]:
    """A row per condition and a column per method."""
    means = pd.DataFrame([s.summary.set_index("method")[measure] for s in field])
    write = _FOUR if measure == "gap" else _TWO
    return [
        Column("Condition", [_text(s.contest.condition) for s in field], is_text=True),
        Column("Scenes", [_WHOLE(s.scenes) for s in field]),
        *_columns(means, {name: (_text(name), write) for name in means}),
    ]


def tests(pairs: pd.DataFrame) -> list[Column]:
    rows = list(pairs.itertuples())
    table = pairs.assign(
        endpoint=pairs["endpoint"].map(ENDPOINT_NAMES),
        interval=[
            None if pd.isna(r.low) else f"{_CHANGE(r.low)} to {_CHANGE(r.high)}" for r in rows
        ],
        record=[f"{r.wins} / {r.ties} / {r.losses}" for r in rows],
        equivalence_p_holm=pairs["equivalence_p_holm"].where(pairs["margin"] > 0),
    )
    layout: Layout = {
        "endpoint": ("Endpoint", _text),
        "method": ("Method", _text),
        "verdict": ("Verdict", _text),
        "difference": ("Difference", _CHANGE),
        "interval": ("95% interval" + " (rough)" * bool(pairs["rough"].any()), str),
        "record": ("Won / tied / lost", str),
        "rank_biserial": ("Effect", _number("+z.2f")),
        "p_holm": ("p, differs", p_value),
        "equivalence_p_holm": ("p, equivalent", p_value),
    }
    return _columns(
        table.drop(columns="endpoint") if pairs["endpoint"].nunique() == 1 else table, layout
    )


def omnibus(standing: Standing) -> list[Column]:
    layout: Layout = {
        "endpoint": ("Endpoint", _text),
        "scenes": ("Scenes", _WHOLE),
        "chi_squared": ("Chi-squared", _TWO),
        "p": ("p", p_value),
        "iman_davenport_f": ("Iman–Davenport F", _TWO),
        "iman_davenport_p": ("p of F", p_value),
        "kendall_w": ("Kendall's W", _TWO),
    }
    table = standing.omnibus
    return _columns(table.assign(endpoint=table["endpoint"].map(ENDPOINT_NAMES)), layout)


_WHERE: Layout = {"dataset": ("Dataset", _text), "noise": ("Noise", _text)}
_WHO: Layout = {"denoiser": ("Denoiser", _text), "optimizer": ("Optimizer", _text)}


def cross_validation(table: pd.DataFrame) -> list[Column]:
    layout = {**_WHERE, "method": _WHO["denoiser"], "within": _WHO["optimizer"]}
    layout |= {
        "held_out_loss": ("Held-out loss", _THREE),
        "loss_optimism": ("Optimism", _THREE),
        "held_out_psnr": ("Held-out PSNR (dB)", _THREE),
        "psnr_optimism": ("Optimism (dB)", _THREE),
        "held_out_ssim": ("Held-out SSIM", _FOUR),
    }
    return _columns(table, layout)


def stability(table: pd.DataFrame) -> list[Column]:
    layout: Layout = {
        **_WHO,
        "parameter": ("Parameter", _text),
        "median": ("Median", _number(".4g")),
        "repeat_spread": ("Spread over repeats", _number(".1%")),
        "image_spread": ("Spread over images", _number(".1%")),
        "commonest": ("Commonest", lambda value: _text(value)),
        "share": ("Its share", _SHARE),
        "repeat_agreement": ("Repeats agree", _SHARE),
    }
    return _columns(table, layout)


def settings(winners: pd.DataFrame) -> list[Column]:
    layout: Layout = {
        **_WHERE,
        "image": ("Image", _text),
        **_WHO,
        "state": ("Run", _text),
        "loss": ("Loss", _THREE),
        "psnr": ("PSNR (dB)", _TWO),
        "params": ("Setting", _text),
    }
    all_finished = winners["state"].eq("finished").all()
    table = winners.assign(params=winners["params"].map(setting))
    return _columns(table.drop(columns="state") if all_finished else table, layout)


def progress(runs: pd.DataFrame) -> list[Column]:
    counts = runs.groupby([*METHOD_KEY, "state"]).size().unstack(fill_value=0).reset_index()
    return _columns(counts, {**_WHO, **{state: (state.capitalize(), _WHOLE) for state in STATES}})


def failures(table: pd.DataFrame) -> list[Column]:
    layout = {
        "count": ("Count", _WHOLE),
        "image": ("For example on", _text),
        "error": ("Error", _text),
    }
    return _columns(table, {**_WHO, **layout})
