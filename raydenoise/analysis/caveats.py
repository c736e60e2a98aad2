"""What is missing from a study, and what its numbers cannot show."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd

from raydenoise.analysis.contests import ENDPOINTS
from raydenoise.analysis.design import BLIND, Design
from raydenoise.analysis.findings import shown
from raydenoise.analysis.progress import STATES, removed_runs
from raydenoise.analysis.ranks import scenes_needed
from raydenoise.analysis.scenes import ROUGH_BELOW
from raydenoise.analysis.searches import Searches
from raydenoise.analysis.standings import Standing
from raydenoise.analysis.words import amount, count, listing, shorten
from raydenoise.core.results import METHOD_KEY, Results


def missing(
    results: Results, runs: pd.DataFrame, failures: pd.DataFrame, standings: Sequence[Standing]
) -> Iterator[str]:
    states = runs["state"].value_counts()
    if states.get("finished", 0) < len(runs):
        others = listing(f"{states[state]:,} {state}" for state in STATES[1:] if state in states)
        yield (
            f"This study is incomplete: {states.get('finished', 0):,} of "
            f"{count(len(runs), 'run')} finished, with {others}. Only finished runs are compared."
        )
        tally = runs.assign(done=runs["state"].eq("finished"))[runs["fold"].isna()]
        any_done = tally.groupby([*METHOD_KEY, "dataset", "noise"])["done"].any()
        absent = any_done[~any_done].groupby(METHOD_KEY).size()
        if any_done.any() and len(absent):
            names = (f"{d} with {o} ({count(n, 'condition')})" for (d, o), n in absent.items())
            yield f"Left out where they have no finished run: {listing(names, most=6)}."
    for question in ("optimizers", "denoisers"):
        for widest, *_ in shown(standings, question):
            if dropped := len(widest.contest.images) - len(widest.images):
                yield (
                    f"The comparison of {question} ({widest.contest.within}, "
                    f"{widest.contest.condition}) leaves out {dropped:,} of "
                    f"{count(len(widest.contest.images), 'noisy image')}, which lack a score "
                    f"from some of the {question}."
                )
    if len(failures):
        top = failures.iloc[0]
        yield (
            f"{count(int(failures['count'].sum()), 'evaluation')} failed. Failures use up budget "
            f"and cannot win. The commonest error, from {top['denoiser']}: "
            f"{shorten(top['error'], 200)}"
        )
    if removed := removed_runs(results):
        yield f"Left out: the stored rows of {count(removed, 'run')} no longer in the study file."


def caveats(
    results: Results, design: Design, searches: Searches, standings: Sequence[Standing]
) -> Iterator[str]:
    yield from _sample_size(standings)
    yield from _yardstick(standings)
    yield from _bounds(searches)
    yield from _stalls(searches)
    rivals = [name for s, *_ in shown(standings, "optimizers") for name in s.contest.names]
    if apart := [name for name in dict.fromkeys(rivals) if design.has_own_space(name)]:
        yield (
            f"The study file gives {listing(apart)} a separate space, so differences may come "
            "from the space and not from the search."
        )
    inputs, runs = searches.inputs, searches.runs
    has_reference = inputs["noisy_psnr"].notna()
    tuned = {standing.contest.within for standing, *_ in shown(standings, "optimizers")}
    sighted = [name for name in sorted(tuned) if design.objective(name, True) != BLIND]
    if sighted and has_reference.any():
        yield (
            f"The clean images served both to tune {listing(sighted)} and to score the result. "
            "This oracle tuning shows what a denoiser can reach, not what to expect without them."
        )
    if len(inputs) and not has_reference.all():
        names = listing(inputs.loc[~has_reference, "dataset"].unique())
        yield (
            f"There are no clean images for {names}. There the loss is an estimate from the noisy "
            "images alone, and PSNR and SSIM leave those images out."
        )
    if any(
        s.contest.question == "denoisers" and "loss" not in s.contest.measures for s in standings
    ):
        yield "The denoisers have different objectives, so they are compared by PSNR, not by loss."
    homes = inputs.groupby("scene")["dataset"].nunique()
    if len(shared := homes.index[homes > 1]):
        yield (
            f"Datasets share {count(len(shared), 'scene name')}, such as {shared[0]}. Over all "
            "conditions, images with the same scene name are taken for one photograph."
        )
    if runs["image"].isna().any() and len(standings):
        yield (
            "One setting serves a whole set, so the tests compare the settings that were found. "
            "They do not show that another search would find the same ones."
        )
    devices = results.trials["device"].dropna().unique()
    if len(devices) > 1:
        yield f"Evaluations ran on different devices ({listing(devices)}); times may not compare."
    if len(results.record.get("versions", [])) > 1:
        yield "The rows were computed under more than one set of package versions."


def _bounds(searches: Searches) -> Iterator[str]:
    best = searches.winners[searches.winners["state"].eq("finished")]
    for denoiser, ends in best.groupby("denoiser")["at_bound"]:
        struck = Counter(name for names in ends.dropna() for name in names.split(","))
        often = [f"{name} in {n:,}" for name, n in struck.most_common() if 4 * n >= len(ends)]
        if often:
            yield (
                f"The best setting of {denoiser} lies at an end of the range searched: "
                f"{listing(often)} of {count(len(ends), 'case')}. A wider range may do better."
            )


def _stalls(searches: Searches) -> Iterator[str]:
    """Evaluations that cost 100 times the denoiser's 90th percentile, where they sway a mean."""
    runs, seconds = searches.runs, searches.evaluations["cpu_seconds"]
    of_run = searches.evaluations["run"]
    denoiser, method = (runs.groupby(key).ngroup() for key in ("denoiser", METHOD_KEY))
    usual = seconds.where(seconds > 0).groupby(of_run.map(denoiser)).transform("quantile", 0.9)
    times = pd.DataFrame({"all": seconds, "stalled": seconds.where(seconds > 100 * usual, 0)})
    sums = times.groupby(of_run.map(method)).sum()
    swayed = runs[method.isin(sums.index[sums["stalled"] > 0.1 * sums["all"]])]
    if names := list(dict.fromkeys(swayed["denoiser"] + " with " + swayed["optimizer"])):
        yield (
            f"The CPU time of {listing(names, most=6)} is inflated by a few evaluations that took "
            "far longer than the rest, as happens when code is compiled on first use."
        )


def _sample_size(standings: Sequence[Standing]) -> Iterator[str]:
    tested = [standing for standing in standings if len(standing.pairs)]
    needs = [(s.scenes, scenes_needed(len(s.contest.methods) - 1), s) for s in tested]
    if short := [need for need in needs if need[0] < need[1]]:
        scenes, needed, standing = max(short, key=lambda need: need[:2])
        yield (
            f"{'There are' if len(short) == len(needs) else 'Some comparisons have'} too few "
            f"scenes for a difference to be significant: {standing.contest.condition} has "
            f"{scenes}, and with {count(len(standing.contest.methods) - 1, 'comparison')} "
            f"against the control it takes at least {needed}. Add images; more repeats do not help."
        )
    if any(1 < standing.scenes < ROUGH_BELOW for standing in tested):
        yield f"Intervals from fewer than {ROUGH_BELOW} scenes are rough: often too narrow."


def _yardstick(standings: Sequence[Standing]) -> Iterator[str]:
    widest = [field[0] for field in shown(standings, "optimizers")]
    if unsolved := [s.contest.within for s in widest if s.exact_share < 1]:
        extent = "every" if any(0 < s.exact_share < 1 for s in widest) else "any"
        yield (
            f"For {listing(unsolved)}, the true optimum is not known on {extent} image. Without "
            "an exhaustive search, distances are from the best loss that any run found."
        )
    for standing in widest:
        ahead = standing.summary[standing.summary["gap"] < -ENDPOINTS["loss"].margin / 50]
        if len(ahead):
            yield (
                f"On {standing.contest.within}, {listing(ahead['method'])} beat the exhaustive "
                f"search by up to {amount(-ahead['gap'].min())} on average, so that search did "
                "not cover every setting open to the optimizers."
            )
