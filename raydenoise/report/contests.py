"""The sections in which methods meet: optimizers, ablations, denoisers, blind tuning."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from raydenoise.analysis.compare import Comparison
from raydenoise.analysis.contests import ENDPOINTS, Condition, Question
from raydenoise.analysis.findings import shown
from raydenoise.analysis.ranks import scenes_needed
from raydenoise.analysis.standings import Standing
from raydenoise.analysis.words import count, p_clause
from raydenoise.core.results import FIXED
from raydenoise.report import figures, tables
from raydenoise.report.blocks import Block, Files, Group

DRAWN_CONDITIONS = 30
"""How many single conditions get figures of their own. Pooled ones always do."""
LISTED_CONDITIONS = 40

_CSV = {"ablation": "ablation", "blind": "blind"}
_SECTIONS: dict[Question, tuple[str, str]] = {
    "denoisers": (
        "Denoisers",
        "Which denoiser gives the best images? All see the same noisy images, and those with "
        "settings to search are tuned by the same optimizer.",
    ),
    "blind": (
        "Blind tuning",
        "What is lost without a clean image? The same denoiser is tuned from the noisy image "
        "alone and with the reference, and both results are scored against the reference.",
    ),
    "optimizers": (
        "Optimizers",
        "Which search finds the best setting, and how soon? A lower loss is better. Distance is "
        "the loss that a search left above the yardstick; below 0.05 it hardly matters.",
    ),
    "ablation": (
        "Ablations",
        "Which parts of an optimizer help? Each variant changes one of them. If the variant is "
        "worse, that part was useful.",
    ),
}


class ContestSections:
    def __init__(self, comparison: Comparison, inputs: pd.DataFrame, files: Files) -> None:
        self._comparison, self._inputs, self._files = comparison, inputs, files
        fields = shown(comparison.standings, "optimizers")
        names = (name for field in fields for s in field for name in s.contest.names)
        self._order = list(dict.fromkeys(names))
        self._curves = comparison.curves.groupby(["within", *Condition._fields])
        self._drawings_left = DRAWN_CONDITIONS

    def __iter__(self) -> Iterator[Group]:
        asked = {question: shown(self._comparison.standings, question) for question in _SECTIONS}

        def has_no_rivals(question: Question) -> bool:
            return not any(field[0].has_rivals for field in asked[question])

        for question in sorted(filter(asked.get, asked), key=has_no_rivals):
            title, introduction = _SECTIONS[question]
            yield Group(title, [self._field(field) for field in asked[question]], introduction)

    def _field(self, field: Sequence[Standing]) -> Group:
        widest, *others = field
        contest = widest.contest
        blocks = list(self._blocks(widest, in_full=True))
        if others:
            blocks.append(self._overview(field))
        if others and (len(contest.methods) > 1 or contest.question == "optimizers"):
            parts: list[Block] = [
                Group(_place(s), list(self._blocks(s, in_full=False)), folded=True)
                for s in others[:LISTED_CONDITIONS]
            ]
            rest = len(others) - len(parts)
            note = f"The CSV tables hold {count(rest, 'more condition')}." if rest else ""
            blocks.append(Group("Each condition in detail", parts, note, folded=True))
        subject = {
            "optimizers": f"Tuning {contest.within}",
            "ablation": f"Variants of {contest.names[0]}, tuning {contest.within}",
            "blind": " against ".join(contest.names[::-1]),
            "denoisers": "Fixed settings"
            if contest.within == FIXED
            else f"Tuned by {contest.within}",
        }[contest.question]
        return Group(f"{subject}: {_place(widest)}", blocks)

    def _overview(self, field: Sequence[Standing]) -> Block:
        contest = field[0].contest
        if "gap" in contest.measures:
            measure, note = "gap", f"Mean distance from {field[0].yardstick}; lower is better."
        elif all(standing.summary["psnr"].notna().all() for standing in field):
            measure, note = "psnr", "Mean PSNR in dB; higher is better."
        else:
            measure, note = contest.primary, f"Mean {contest.primary}."
        name = f"{contest.question} {contest.within} conditions"
        csv = "per_image" if contest.question in _CSV else "summary"
        columns = tables.by_condition(field, measure)
        return self._files.table(name, "By condition", note, columns, csv)

    def _blocks(self, standing: Standing, *, in_full: bool) -> Iterator[Block]:
        contest, files = standing.contest, self._files
        name = f"{contest.question} {contest.within} {contest.condition}"
        is_ranking = contest.question in ("optimizers", "denoisers")
        drawn = in_full or (contest.question == "optimizers" and self._drawings_left > 0)
        self._drawings_left -= drawn and not in_full
        if is_ranking:
            dropped = len(contest.images) - len(standing.images)
            note = f"Means over {count(standing.scenes, 'scene')}; times are per image."
            if contest.question == "optimizers" and standing.has_rivals:
                note += f" Distances are from {standing.yardstick}."
                note += " “Worst” is that of the worst image, averaged over repeats."
            if dropped:
                note += f" {count(dropped, 'image')} without a score from every method left out."
            columns = tables.ranking(standing)
            yield files.table(
                f"{name} ranking", "Results, best rank first", note, columns, "summary"
            )
        if drawn and contest.question == "optimizers":
            yield self._convergence(name, standing)
        if drawn and is_ranking and len(contest.methods) > 2 and standing.scenes > 1:
            yield self._ranks(name, standing)
        if len(standing.pairs):
            yield from self._tests(name, standing, in_full=in_full)
        if in_full and is_ranking and len(standing.images) > 1:
            yield from self._profiles(name, standing)

    def _convergence(self, name: str, standing: Standing) -> Block:
        own = self._curves.get_group((standing.contest.within, *standing.contest.condition))
        return self._files.picture(
            f"{name} convergence",
            "Convergence",
            "The best result so far, averaged like the table. Lower and further left is better. "
            "A dot marks where an optimizer's last run stopped, and the dotted line is at 0.05. "
            f"Distances below {figures.FLOOR:g} are drawn there. CPU time is of a whole run.",
            partial(figures.convergence, standing, own, self._order),
        )

    def _ranks(self, name: str, standing: Standing) -> Block:
        note = (
            "Mean rank over the scenes; 1 is best. A blue bar joins methods of which no two are "
            "shown to differ (Wilcoxon tests of all pairs, Holm-corrected). The critical "
            "difference is only a scale."
        )
        if standing.scenes < (needed := scenes_needed(len(standing.all_pairs))):
            note += f" With fewer than {needed} scenes no pair can differ, so the bar says nothing."
        draw = partial(figures.critical_differences, standing)
        return self._files.picture(f"{name} ranks", "Critical-difference diagram", note, draw)

    def _tests(self, name: str, standing: Standing, *, in_full: bool) -> Iterator[Block]:
        contest, files = standing.contest, self._files
        csv = _CSV.get(contest.question, "pairs")
        sign, margin = ENDPOINTS[contest.primary]
        title = f"{tables.ENDPOINT_NAMES[contest.primary]} against {contest.names[0]}"
        note = (
            f"{count(standing.scenes, 'scene')}. A {'negative' if sign > 0 else 'positive'} "
            f"difference beats {contest.names[0]}. “Equivalent” means within {margin:g}"
            f"{contest.unit}. The p-values are Holm-corrected; the intervals are not."
        )
        omnibus = standing.omnibus[standing.omnibus["endpoint"].eq(contest.primary)]
        note += "".join(f" Friedman's test of all methods: {p_clause(p)}." for p in omnibus["p"])
        yield files.table(f"{name} tests", title, note, tables.tests(standing.primary_pairs), csv)
        if not in_full:
            return
        if standing.scenes > 1:
            note = "Mean differences with 95% intervals. Those in the grey band do not matter."
            yield files.picture(
                f"{name} differences", title, note, partial(figures.differences, standing)
            )
        if contest.question == "ablation":
            columns = tables.tests(standing.pairs[standing.pairs["endpoint"].eq("auc")])
            note = "A part can speed a search up without changing where it ends."
            yield files.table(f"{name} auc", f"AUC against {contest.names[0]}", note, columns, csv)
        more: list[Block] = []
        if len(standing.omnibus) and csv == "pairs":
            note = "Do the methods differ at all? W runs from 0 (no common order) to 1 (one order)."
            columns = tables.omnibus(standing)
            more.append(
                files.table(f"{name} friedman", "Friedman tests", note, columns, "friedman")
            )
        columns, title = tables.tests(standing.pairs), f"Every endpoint against {contest.names[0]}"
        note = "Each endpoint is corrected on its own."
        more.append(files.table(f"{name} endpoints", title, note, columns, csv))
        yield Group("Tests on the other endpoints", more, folded=True)

    def _profiles(self, name: str, standing: Standing) -> Iterator[Block]:
        note = "Each mark is one image, averaged over repeats."
        if standing.profile.measure == "gap":
            if not standing.has_rivals:
                return
            yield self._files.picture(
                f"{name} profile",
                "How many images each optimizer solves",
                "A curve that rises early ends close to the yardstick on most images.",
                partial(figures.solved_share, standing, self._order),
            )
            note = (
                "Each column is one image, averaged over repeats. Darker cells ended further away."
            )
        draw = partial(figures.per_image, standing, self._inputs)
        note += " Within a condition, images are sorted by their mean."
        yield self._files.picture(f"{name} images", "Image by image", note, draw)


def _place(standing: Standing) -> str:
    return f"{standing.contest.condition} ({count(standing.scenes, 'scene')})"
