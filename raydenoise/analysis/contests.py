"""Who is compared with whom, on which images and by which measures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from raydenoise.analysis.design import BLIND, Design, natural
from raydenoise.analysis.ranks import Floats
from raydenoise.analysis.scenes import Codes, Scenes
from raydenoise.analysis.searches import Searches
from raydenoise.analysis.words import place
from raydenoise.core.results import FIXED, METHOD_KEY

Question = Literal["optimizers", "denoisers", "ablation", "blind"]
Method = tuple[str, str]
"""A denoiser's label and an optimizer's."""


class Endpoint(NamedTuple):
    sign: int
    """1 where lower is better, -1 where higher is."""
    margin: float
    """Differences below it do not matter. At 0, none is called equivalent."""


ENDPOINTS = {
    "loss": Endpoint(1, 0.05),
    "psnr": Endpoint(-1, 0.05),
    "ssim": Endpoint(-1, 0.001),
    "auc": Endpoint(1, 0.05),
    "partial_auc": Endpoint(1, 0.05),
    "cpu_seconds": Endpoint(1, 0.0),
    "held_out_loss": Endpoint(1, 0.05),
    "held_out_psnr": Endpoint(-1, 0.05),
    "held_out_ssim": Endpoint(-1, 0.001),
}
MEASURES = [
    *ENDPOINTS,
    *("gap", "psnr_gap", "over_noisy", "over_recipe"),
    *("loss_optimism", "psnr_optimism", "evaluations"),
]
_OF_ONE_DENOISER = {"gap", "psnr_gap", "auc", "partial_auc"}
_OF_ONE_OBJECTIVE = {"loss", "held_out_loss", "loss_optimism"}


class Condition(NamedTuple):
    dataset: str
    noise: str
    pooled: bool
    """All conditions together. Its dataset and noise read "all"."""

    def __str__(self) -> str:
        return "all conditions" if self.pooled else place(self.dataset, None, self.noise)


@dataclass(frozen=True)
class Contest:
    question: Question
    within: str
    """What all share: the denoiser where optimizers compete, else the optimizer."""
    condition: Condition
    methods: Sequence[Method]
    """The first is the control."""
    images: Codes
    measures: Sequence[str]
    primary: str
    unit: str
    """Of the primary endpoint: " dB", or nothing."""

    @property
    def names(self) -> list[str]:
        varies = 1 if self.question in ("optimizers", "ablation") else 0
        return [method[varies] for method in self.methods]

    @property
    def labels(self) -> dict[str, object]:
        return {"question": self.question, "within": self.within, **self.condition._asdict()}


class Scores:
    """Each method's measures on each image, averaged over its finished repeats."""

    def __init__(self, searches: Searches) -> None:
        self.inputs, outcomes = searches.inputs, searches.outcomes
        self.finished = outcomes[outcomes["state"].eq("finished") & ~outcomes["is_optimum"]]
        self.codes = np.column_stack(
            [pd.factorize(self.inputs[name])[0] for name in ("dataset", "scene", "noise")]
        )
        self._means = {
            method: rows.groupby("input")[MEASURES]
            .mean()
            .reindex(self.inputs.index)
            .to_numpy(float)
            for method, rows in self.finished.groupby(METHOD_KEY)
        }

    def has(self, method: Method, images: Codes) -> bool:
        return method in self._means and len(self.complete([method], images, "loss")[0]) > 0

    def complete(self, methods: Sequence[Method], images: Codes, name: str) -> tuple[Codes, Floats]:
        """The images on which every method has this measure, and the table of its values."""
        column = MEASURES.index(name)
        values = np.column_stack([self._means[method][images, column] for method in methods])
        whole = np.isfinite(values).all(axis=1)
        return images[whole], values[whole]

    def scenes(self, contest: Contest, name: str) -> Scenes | None:
        images, values = self.complete(contest.methods, contest.images, name)
        return Scenes.of_images(values, self.codes[images]) if len(images) else None


def conditions(inputs: pd.DataFrame) -> dict[Condition, Codes]:
    """Each condition's images. Where there are several, the pooled one comes first."""
    groups = inputs.groupby(["dataset", "noise"]).indices
    keys = sorted(groups, key=lambda key: [natural(part) for part in key])
    pooled = {Condition("all", "all", True): np.arange(len(inputs))} if len(keys) > 1 else {}
    return pooled | {Condition(key[0], key[1], False): groups[key] for key in keys}


def contests(design: Design, runs: pd.DataFrame, scores: Scores) -> Iterator[Contest]:
    """A method with no result in a condition sits it out, so that the others still meet."""
    has_reference = scores.inputs["noisy_psnr"].notna().to_numpy()
    by_condition = conditions(scores.inputs)
    for question, within, field in _fields(design, runs):
        for condition, images in by_condition.items():
            methods = [method for method in field if scores.has(method, images)]
            needs_control = question in ("ablation", "blind")
            if not methods or (needs_control and (methods[0] != field[0] or len(methods) < 2)):
                continue
            objectives = [
                {design.objective(denoiser, known) for denoiser, _ in methods}
                for known in set(has_reference[images].tolist())
            ]
            used = set().union(*objectives)
            mixed = any(len(names) > 1 for names in objectives)
            barred, by_psnr = set(), False
            if question in ("denoisers", "blind"):
                barred = _OF_ONE_DENOISER | (_OF_ONE_OBJECTIVE if mixed else set())
                # A blind loss only estimates what the reference tells.
                by_psnr = mixed or (BLIND in used and bool(has_reference[images].all()))
            measures = [name for name in MEASURES if name not in barred]
            primary = "psnr" if by_psnr else "loss"
            unit = " dB" if by_psnr or used == {"psnr"} else ""
            yield Contest(question, within, condition, methods, images, measures, primary, unit)


def _fields(design: Design, runs: pd.DataFrame) -> Iterator[tuple[Question, str, list[Method]]]:
    entered = runs.loc[~runs["is_optimum"], [*METHOD_KEY, "ablates"]].drop_duplicates()
    is_variant = entered["ablates"].notna()
    denoisers = design.in_order("denoisers", entered["denoiser"])
    main = entered[~is_variant]
    fixed = set(main.loc[main["optimizer"].eq(FIXED), "denoiser"])
    optimizers = design.in_order("optimizers", set(main["optimizer"]) - {FIXED})
    for denoiser in denoisers:
        yield "optimizers", denoiser, [(denoiser, optimizer) for optimizer in optimizers]
        variants = entered[is_variant & entered["denoiser"].eq(denoiser)]
        for base in design.in_order("optimizers", variants["ablates"]):
            own = variants.loc[variants["ablates"].eq(base), "optimizer"]
            labels = [base, *design.in_order("optimizers", own)]
            yield "ablation", denoiser, [(denoiser, label) for label in labels]
    for optimizer in optimizers or [FIXED]:
        field = {name: (name, FIXED if name in fixed else optimizer) for name in denoisers}
        yield "denoisers", optimizer, list(field.values())
        for twins in design.blind_twins():
            yield "blind", optimizer, [(name, optimizer) for name in twins]
