"""The sections on single results: held-out scores, settings, crops and progress."""

from base64 import b64encode
from collections.abc import Iterator
from functools import partial
from itertools import islice

import pandas as pd

from raydenoise.analysis.compare import Comparison
from raydenoise.analysis.contests import Condition
from raydenoise.analysis.parameters import landscapes
from raydenoise.analysis.searches import Searches
from raydenoise.core.results import IMAGE_KEY, RUN_LABELS
from raydenoise.report import figures, tables
from raydenoise.report.blocks import PAGE_ROWS, Block, Crops, Files, Group
from raydenoise.report.contests import LISTED_CONDITIONS

LANDSCAPES = 9
CROPS = 18


def detail_sections(
    comparison: Comparison, searches: Searches, crops: pd.DataFrame, files: Files
) -> Iterator[Group]:
    sections = [
        Group(
            "Cross-validation",
            list(_cross_validation(comparison, files)),
            "Does a setting carry over to new images? Each held-out score comes from a setting "
            "that was tuned without that image's scene.",
        ),
        Group(
            "Settings",
            list(_settings(comparison, searches, files)),
            "How much does the choice of each parameter matter, and do searches agree on it?",
        ),
        Group(
            "Crops",
            list(_crops(searches, crops)),
            "A few results to judge by eye. The scores are of the whole image.",
        ),
        Group("Runs", list(_runs(comparison, files))),
    ]
    return (section for section in sections if section.blocks)


def _cross_validation(comparison: Comparison, files: Files) -> Iterator[Block]:
    if len(comparison.cross_validation):
        yield files.table(
            "cross validation",
            "Held-out scores",
            "Expect these on new images of the same kind. Optimism is how much better the same "
            "images score when the setting is tuned on the whole set.",
            tables.cross_validation(comparison.cross_validation),
            "cross_validation",
        )


def _settings(comparison: Comparison, searches: Searches, files: Files) -> Iterator[Block]:
    best = searches.winners
    if len(best):
        columns, omitted = tables.settings(best.head(PAGE_ROWS)), max(len(best) - PAGE_ROWS, 0)
        note = "The lowest loss that any run has reached. Values are in the image's own units."
        table = files.table("settings", "Best settings", note, columns, "per_image", omitted)
        yield Group("The best setting for each image or set", [table], folded=len(best) > 12)
    for scape in islice(landscapes(searches), LANDSCAPES):
        yield files.picture(
            f"landscape {scape.denoiser} {scape.where}",
            f"Landscape of {scape.denoiser} on {scape.where}",
            "Grey dots are settings that were tried, the line follows the best at each value, and "
            "the star is the best of all. Where the line is flat, the parameter hardly matters. "
            "The scale is linear up to 0.1, and logarithmic above.",
            partial(figures.landscape, scape),
        )
    parts: list[Block] = []
    groups = comparison.stability.groupby(["dataset", "noise"])
    for (dataset, noise), rows in islice(groups, LISTED_CONDITIONS):
        place = str(Condition(dataset, noise, pooled=False))
        note = (
            "A spread is the standard deviation as a share of the mean. “Repeats agree” is how "
            "often two runs on the same image chose the same value."
        )
        columns = tables.stability(rows)
        table = files.table(f"stability {place}", "Chosen values", note, columns, "stability")
        parts.append(Group(place, [table], folded=True))
    if parts:
        yield Group("How stable the chosen values are", parts)


def _crops(searches: Searches, crops: pd.DataFrame) -> Iterator[Block]:
    psnr_by_run = searches.outcomes[[*RUN_LABELS, "psnr"]].drop_duplicates(RUN_LABELS)
    scored = crops.merge(psnr_by_run, on=RUN_LABELS)
    scored = scored.merge(searches.inputs[[*IMAGE_KEY, "noisy_psnr"]], on=IMAGE_KEY)
    by_image = [rows for _, rows in scored.groupby(IMAGE_KEY)]
    for rows in by_image[:: max(1, -(-len(by_image) // CROPS))]:
        first = rows.iloc[0]
        images = {_caption("Noisy", first["noisy_psnr"]): first["noisy"]}
        for row in rows.drop_duplicates("denoiser").itertuples():
            images[_caption(f"{row.denoiser} ({row.optimizer})", row.psnr)] = row.denoised
        images["Clean"] = first["clean"]
        yield Crops(
            f"{first['image']} ({Condition(first['dataset'], first['noise'], pooled=False)})",
            {
                name: b64encode(png).decode()
                for name, png in images.items()
                if isinstance(png, bytes)
            },
        )


def _caption(name: str, psnr: float) -> str:
    return name if pd.isna(psnr) else f"{name}: {psnr:.2f} dB"


def _runs(comparison: Comparison, files: Files) -> Iterator[Block]:
    if len(comparison.runs):
        note = "A failed run has no successful full evaluation."
        table = files.table("runs", "Runs by state", note, tables.progress(comparison.runs), "runs")
        yield Group("Progress", [table], folded=not comparison.missing)
    if len(errors := comparison.failures):
        columns, omitted = tables.failures(errors.head(20)), max(len(errors) - 20, 0)
        yield files.table("failures", "Failed evaluations", "", columns, "failures", omitted)
