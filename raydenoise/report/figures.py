"""The report's figures."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from raydenoise.analysis.contests import ENDPOINTS, conditions
from raydenoise.analysis.parameters import Landscape, is_continuous
from raydenoise.analysis.ranks import critical_difference, undivided_spans
from raydenoise.analysis.standings import Standing
from raydenoise.core.results import NO_ADDED_NOISE
from raydenoise.report import canvas
from raydenoise.report.canvas import COLOURS, GREY, INK, PALE, label, line_style, panels, room_for
from raydenoise.report.tables import ENDPOINT_NAMES

FLOOR = 1e-4
"""Smaller distances are drawn at this one, since a logarithmic axis has no zero."""
_MARGIN = ENDPOINTS["loss"].margin
_NAMED_IMAGES = 40
_LANDSCAPE_PANELS = 5


def _height(lines: int) -> float:
    return max(3.4, 0.2 * lines + 0.5)


def _distance(standing: Standing) -> str:
    return f"Distance from {standing.yardstick}" + " (dB)" * bool(standing.contest.unit)


def convergence(standing: Standing, curves: pd.DataFrame, order: Sequence[str]) -> Figure:
    """`order` gives each optimizer the same line in every figure."""
    names = standing.summary.sort_values("gap", ascending=False, kind="stable")["method"].tolist()
    figure, (by_count, by_time) = panels(_height(len(names)), 2, right=room_for(names) + 0.5)
    drawn = dict(iter(curves[curves["started"] >= 0.5].groupby(["method", "axis"])))
    for axes, axis, title in (
        (by_count, "evaluations", "Evaluations"),
        (by_time, "cpu_seconds", "CPU seconds"),
    ):
        for name in names:
            if (curve := drawn.get((name, axis))) is not None:
                spent, gap = curve["spent"].to_numpy(float), curve["gap"].to_numpy(float)
                style = line_style(order.index(name))
                axes.plot(spent, gap.clip(FLOOR), marker="o", markevery=[-1], ms=4, **style)
        axes.axhline(_MARGIN, color=GREY, linewidth=0.8, linestyle=(0, (1, 3)))
        axes.set(xscale="log", yscale="log", xlabel=title)
        axes.grid()
        canvas.log_ticks(axes.xaxis)
    canvas.log_ticks(by_count.yaxis)
    by_count.set_ylabel(_distance(standing))
    canvas.legend(by_time, by_count.lines[: len(names)], names)
    return figure


def critical_differences(standing: Standing) -> Figure:
    ranked = standing.summary.sort_values("mean_rank", kind="stable")
    names, ranks, k = ranked["method"].tolist(), ranked["mean_rank"].to_numpy(), len(ranked)
    differs = np.zeros((k, k), dtype=bool)
    for pair in standing.all_pairs.itertuples():
        i, j = names.index(pair.method), names.index(pair.versus)
        differs[i, j] = differs[j, i] = pair.differs
    spans, half = undivided_spans(differs), (k + 1) // 2

    # The vertical unit is the inch, downwards from the rank axis.
    first_name = 0.3 + 0.11 * len(spans)
    depth, side = first_name + 0.22 * half - 0.1, room_for(names) + 0.9
    figure, (axes,) = panels(depth + 0.75, left=side, right=side, bottom=0.05)
    axes.set(xlim=(1, k), ylim=(depth, -0.55))
    axes.set_axis_off()
    pen = {"clip_on": False, "color": INK, "linewidth": 0.9}
    axes.plot(range(1, k + 1), [0] * k, marker=2, ms=4, **pen)  # type: ignore[arg-type]
    for rank in range(1, k + 1, 1 + k // 25):
        axes.text(rank, -0.09, str(rank), ha="center")
    scale = critical_difference(k, standing.scenes)
    if scale <= k - 1:
        axes.plot([1, 1 + scale], [-0.38] * 2, marker="|", **pen)  # type: ignore[arg-type]
    axes.text(1, -0.46, f"Critical difference: {scale:.2f}", color=GREY)
    for i, (name, rank) in enumerate(zip(names, ranks, strict=True)):
        is_left, reach = i < half, 0.02 * (k - 1)
        y = first_name + 0.22 * (i if is_left else k - 1 - i)
        x = 1 - reach if is_left else k + reach
        axes.plot([rank, rank, x], [0, y, y], color=GREY, linewidth=0.9, clip_on=False)
        text = f"{label(name)} ({rank:.2f})"
        x += -reach / 2 if is_left else reach / 2
        axes.text(x, y, text, ha="right" if is_left else "left", va="center")
    for i, (first, last) in enumerate(spans):
        bar = [0.14 + 0.11 * i] * 2
        axes.plot(
            ranks[[first, last]], bar, color=COLOURS[0], lw=4, marker="o", ms=3, clip_on=False
        )
    return figure


def differences(standing: Standing) -> Figure:
    """Each method's mean difference from the control, with its interval."""
    pairs = standing.primary_pairs.sort_values("difference", kind="stable")
    names, rows = pairs["method"].tolist(), np.arange(len(pairs))
    figure, (axes,) = panels(0.24 * len(pairs) + 0.9, left=room_for(names))
    sign, margin = ENDPOINTS[standing.contest.primary]
    axes.axvspan(-margin, margin, color=PALE)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.hlines(rows, pairs["low"], pairs["high"], color=COLOURS[0])
    axes.plot(pairs["difference"], rows, "o", color=COLOURS[0], ms=5)
    axes.set_yticks(rows, [label(name) for name in names])
    endpoint, control = ENDPOINT_NAMES[standing.contest.primary], label(standing.contest.names[0])
    better = "left" if sign > 0 else "right"
    axes.set(
        ylim=(len(rows) - 0.4, -0.6),
        xlabel=f"{endpoint} minus that of {control}; {better} is better",
    )
    return figure


def solved_share(standing: Standing, order: Sequence[str]) -> Figure:
    """For each distance, the share of the images that an optimizer brought within it."""
    gaps = standing.profile.values.clip(FLOOR)
    grid = np.geomspace(FLOOR, max(gaps.max(), _MARGIN) * 1.2, 120)
    ranked = standing.summary.sort_values("gap", kind="stable")["method"]
    figure, (axes,) = panels(_height(len(ranked)), right=room_for(ranked.tolist()) + 0.5)
    for column, name in ranked.items():
        shares = np.searchsorted(np.sort(gaps[:, column]), grid, side="right") / len(gaps)
        axes.plot(grid, shares, **line_style(order.index(name)))
    canvas.legend(axes, list(axes.lines), ranked.tolist())
    axes.axvline(_MARGIN, color=GREY, linewidth=0.8, linestyle=(0, (1, 3)))
    axes.set(
        xscale="log", xlabel=_distance(standing), ylabel="Images within it", ylim=(-0.03, 1.03)
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid()
    canvas.log_ticks(axes.xaxis)
    return figure


def _image_axis(images: pd.DataFrame) -> tuple[Sequence[float], list[str]]:
    """Ticks and their labels: every image if they are few, else where each condition starts."""
    places = images["dataset"] + (", " + images["noise"]).where(
        images["noise"].ne(NO_ADDED_NOISE), ""
    )
    names = images["image"].tolist()
    if len(images) <= _NAMED_IMAGES and places.nunique() == 1:
        return range(len(names)), [label(name) for name in names]
    starts = np.flatnonzero(places.ne(places.shift()))
    starts = starts[:: -(-len(starts) // _NAMED_IMAGES)]
    return (starts - 0.5).tolist(), [label(place) for place in places.iloc[starts]]


def per_image(standing: Standing, inputs: pd.DataFrame) -> Figure:
    """A cell per optimizer and image, or a mark per denoiser and image."""
    measure, values = standing.profile
    images = inputs.iloc[standing.images].reset_index(drop=True)
    parts = [rows for condition, rows in conditions(images).items() if not condition.pooled]
    images = images.iloc[np.concatenate([rows[values[rows].mean(1).argsort()] for rows in parts])]
    values, names = values[images.index], standing.contest.names
    ticks, tick_labels = _image_axis(images)
    bottom, side = 0.2 + 0.55 * room_for(tick_labels), room_for(names)
    left = 0.85 * room_for(tick_labels[:1])
    if measure == "gap":
        rows = np.argsort(standing.summary["gap"].to_numpy(), kind="stable")
        height = max(1.2, 0.22 * len(names)) + bottom + 0.15
        figure, (axes,) = panels(height, left=max(side, left), right=1.0, bottom=bottom)
        norm = LogNorm(10 * FLOOR, max(values.max(), 1.0), clip=True)
        cells = values.T[rows].clip(FLOOR)
        shading = axes.imshow(
            cells, cmap="Blues", norm=norm, aspect="auto", interpolation="nearest"
        )
        axes.set_yticks(range(len(names)), [label(names[row]) for row in rows])
        bar = figure.colorbar(shading, cax=axes.inset_axes((1.015, 0, 0.015, 1)), label="Distance")
        canvas.log_ticks(bar.ax.yaxis)
    else:
        height = _height(len(names)) + bottom - 0.4
        figure, (axes,) = panels(height, left=max(0.8, left), right=side + 0.5, bottom=bottom)
        many = len(values) > _NAMED_IMAGES
        for i, column in enumerate(values.T):
            marker, colour = "os^Dv"[i % 5], line_style(i)["color"]
            axes.plot(column, marker, color=colour, ms=2.5 if many else 5, rasterized=many)
        canvas.legend(axes, list(axes.lines), names)
        axes.set_ylabel(ENDPOINT_NAMES.get(measure, "PSNR over the noisy input (dB)"))
        axes.grid()
    axes.set_xticks(ticks, tick_labels, rotation=30, ha="right", rotation_mode="anchor")
    return figure


def landscape(scape: Landscape) -> Figure:
    """The loss against each parameter: every setting tried, and the best at each value."""
    names = list(scape.settings.columns[:_LANDSCAPE_PANELS])
    figure, row = panels(2.9, len(names))
    for axes, name in zip(row, names, strict=True):
        values = scape.settings[name].dropna()
        excess = scape.excess[values.index]
        if is_continuous(values):
            x, is_wide = values, values.min() > 0 and values.max() > 30 * values.min()
            bins = pd.cut(np.log(x) if is_wide else x, 16, labels=False)
        else:
            is_number, is_wide = pd.api.types.is_numeric_dtype(values), False
            codes, levels = pd.factorize(values, sort=True)
            x = bins = pd.Series(codes, values.index)
            axes.set_xticks(
                range(len(levels)), [f"{v:g}" if is_number else label(v) for v in levels]
            )
            axes.set_xlim(-0.5, len(levels) - 0.5)
        lowest = excess.groupby(bins).idxmin()
        size = 3 if len(x) > 300 else 7
        axes.plot(x, excess, ".", color=GREY, alpha=0.4, ms=size, mew=0, rasterized=True)
        axes.plot(x[lowest], excess[lowest], ".-", color=COLOURS[0], linewidth=1.3)
        axes.plot(x.iloc[0], excess.iloc[0], "*", color=COLOURS[1], ms=11)
        axes.set_yscale("symlog", linthresh=0.1)
        axes.set_xlabel(label(name))
        axes.grid(axis="y")
        if is_wide:
            axes.set_xscale("log")
            canvas.log_ticks(axes.xaxis)
    row[0].yaxis.set_major_formatter("{x:g}")
    top = max(1.3 * scape.excess.max(), 0.1)
    row[0].set(ylabel="Loss above the best", ylim=(-0.012, top))
    return figure
