"""The results in sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from raydenoise.analysis.contests import ENDPOINTS, Question
from raydenoise.analysis.ranks import DECIMALS, LEVEL
from raydenoise.analysis.standings import Standing
from raydenoise.analysis.words import amount, count, listing, p_clause, place, setting
from raydenoise.core.results import FIXED

_NAMED_SETTINGS = 4
_VERDICTS = {
    "better": "{who} {verb} significantly better",
    "worse": "{who} {verb} significantly worse",
    "negligibly better": "{who} {verb} better, but by less than {margin}",
    "negligibly worse": "{who} {verb} worse, but by less than {margin}",
    "equivalent": "{who} {verb} the same to within {margin}",
    "inconclusive": "the evidence on {who} is inconclusive",
    "too few scenes": "there are too few scenes to judge {who}",
}


def shown(standings: Sequence[Standing], question: Question) -> list[list[Standing]]:
    """The standings to tell of, one list per field of methods, its widest condition first.

    Denoisers meet once under each optimizer; only the first such meeting is told.
    """
    fields: dict[tuple[str, ...], list[Standing]] = {}
    asked = [standing for standing in standings if standing.contest.question == question]
    for standing in asked:
        contest = standing.contest
        if question in ("optimizers", "ablation") or contest.within == asked[0].contest.within:
            own = {"ablation": contest.names[:1], "blind": contest.names}.get(question, [])
            fields.setdefault((contest.within, *own), []).append(standing)
    return list(fields.values())


def findings(standings: Sequence[Standing], winners: pd.DataFrame) -> Iterator[str]:
    for field in shown(standings, "denoisers"):
        yield from _denoisers(field)
    for field in shown(standings, "blind"):
        yield _blind(field[0])
    for field in shown(standings, "optimizers"):
        yield from _optimizers(field)
    for field in shown(standings, "ablation"):
        yield _ablation(field[0])
    tuned = winners[winners["optimizer"].ne(FIXED)]
    if len(tuned) <= _NAMED_SETTINGS:
        for row in tuned[tuned["state"].eq("finished")].itertuples():
            where = place(row.dataset, row.image, row.noise)
            yield f"The best setting found for {row.denoiser} on {where}: {setting(row.params)}."


def _where(standing: Standing) -> str:
    condition = standing.contest.condition
    return f"{'Over' if condition.pooled else 'On'} {condition} ({count(standing.scenes, 'scene')})"


def _best(standing: Standing, measure: str, sign: int = 1) -> tuple[list[str], Any]:
    """The methods that tie for the lowest `sign * measure`, and the first one's row."""
    values = (sign * standing.summary[measure]).round(DECIMALS)
    rows = standing.summary[values == values.min()]
    return rows["method"].tolist(), rows.iloc[0]


def _leaders(standing: Standing) -> tuple[list[str], Any]:
    return _best(standing, standing.contest.primary, ENDPOINTS[standing.contest.primary].sign)


def _above(value: float, unit: str = " dB") -> str:
    return f"{amount(abs(value))}{unit} {'below' if value < 0 else 'above'}"


def _denoisers(field: Sequence[Standing]) -> Iterator[str]:
    standing, contest = field[0], field[0].contest
    names, row = _leaders(standing)
    optimizer = dict(contest.methods)[row["method"]]
    who = row["method"] + (
        " at its fixed setting" if optimizer == FIXED else f" tuned by {optimizer}"
    )
    if pd.isna(row["psnr"]):
        text = f"{_where(standing)}, {who} reaches a loss of {amount(row['loss'])}"
    else:
        text = f"{_where(standing)}, {who} reaches a PSNR of {row['psnr']:.2f} dB"
        baselines = {"over_noisy": "the noisy input", "over_recipe": "scikit-image's NLM recipe"}
        gains = [f"{_above(row[k])} {name}" for k, name in baselines.items() if pd.notna(row[k])]
        text += f", {listing(gains)}" if gains else ""
    if len(names) > 1:
        text += f". It ties with {listing(names[1:])}"
    elif len(contest.methods) > 1:
        lead = (standing.summary[contest.primary] - row[contest.primary]).abs().drop(row.name)
        text += (
            f". It has the best mean {'PSNR' if contest.unit else 'loss'} of the "
            f"{len(contest.methods)} denoisers, {amount(lead.min())}{contest.unit} ahead of "
            f"{contest.names[lead.idxmin()]}"
        )
    yield f"{text}.{_by_condition(field)}"
    if len(contest.methods) > 1:
        yield _tests(standing, "denoisers")
    for row in standing.summary.itertuples():
        opening = f"On images that it was not tuned on, {row.method}"
        if pd.notna(row.psnr_optimism):
            yield (
                f"{opening} reaches {row.held_out_psnr:.2f} dB (cross-validated), "
                f"{_above(-row.psnr_optimism)} the setting tuned on the whole set."
            )
        elif pd.notna(row.loss_optimism):
            yield (
                f"{opening} has a loss of {amount(row.held_out_loss)} (cross-validated), "
                f"{_above(row.loss_optimism, '')} that of the setting tuned on the whole set."
            )


def _blind(standing: Standing) -> str:
    row = next(standing.primary_pairs.itertuples())
    text = (
        f"{_where(standing)}, tuning blind ({row.method}) "
        f"{'gained' if row.difference > 0 else 'lost'} {amount(abs(row.difference))} dB of PSNR "
        f"against tuning with the reference ({row.versus})"
    )
    if pd.isna(row.low):
        return f"{text}."
    low, high = amount(row.low, "+"), amount(row.high, "+")
    return f"{text}; the change's 95% interval is {low} to {high} dB."


def _optimizers(field: Sequence[Standing]) -> Iterator[str]:
    standing, contest = field[0], field[0].contest
    (closest, near), (farthest, far) = _best(standing, "gap"), _best(standing, "gap", -1)
    unit, alone = contest.unit, len(contest.methods) == 1
    if not standing.has_rivals:
        return
    text = f"{_where(standing)}, tuning {contest.within} with {listing(closest)} left the loss "
    distance = f"{amount(near['gap'])}{unit}"
    worst = amount(standing.summary.set_index("method").loc[closest, "worst_gap"].max())
    if closest == farthest:
        text += f"{distance} from {standing.yardstick} on average, and {worst} on the worst image."
    else:
        text += (
            f"closest to {standing.yardstick}: {distance} away on average, and {worst} on the "
            f"worst image. {listing(['The farthest was ' + farthest[0], *farthest[1:]])}, at "
            f"{amount(far['gap'])}."
        )
    if not alone and far["gap"] - near["gap"] < ENDPOINTS["loss"].margin:
        text += " On these images, the choice of optimizer hardly affects the mean result."
    yield text + _by_condition(field)
    if alone:
        return
    yield _tests(standing, f"optimizers of {contest.within}")
    (quickest, _), (cheapest, cheap) = _best(standing, "auc"), _best(standing, "cpu_seconds")
    dearest, dear = _best(standing, "cpu_seconds", -1)
    text = f"Counting evaluations, {listing(quickest)} converged fastest on {contest.within}."
    if len(quickest) == len(contest.methods):
        text = f"Counting evaluations, all optimizers converged alike on {contest.within}."
    if cheapest != dearest:
        text += (
            f" CPU time per image ranged from {amount(cheap['cpu_seconds'])} s for "
            f"{listing(cheapest)} to {amount(dear['cpu_seconds'])} s for {listing(dearest)}."
        )
    yield text


def _by_condition(field: Sequence[Standing]) -> str:
    apart = [s for s in field if not s.contest.condition.pooled and len(s.contest.methods) > 1]
    if len(apart) < 2:
        return ""
    wins = Counter(name for standing in apart for name in _leaders(standing)[0])
    if list(wins.values()) == [len(apart)]:
        return f" In each of the {len(apart)} conditions, {next(iter(wins))} has the best mean."
    tally = listing((f"{name} in {times}" for name, times in wins.most_common()), most=5)
    return f" Of the {len(apart)} conditions, the best mean belongs to {tally}."


def _verdicts(standing: Standing, endpoint: str | None = None) -> str:
    pairs = standing.pairs[standing.pairs["endpoint"].eq(endpoint or standing.contest.primary)]
    margin = f"{pairs['margin'].iloc[0]:g}{standing.contest.unit}"
    clauses = []
    for verdict, words in _VERDICTS.items():
        if names := pairs.loc[pairs["verdict"].eq(verdict), "method"].tolist():
            verb = "is" if len(names) == 1 else "are"
            who = f"all {len(names)} others" if len(names) == len(pairs) > 2 else listing(names)
            clauses.append(words.format(who=who, verb=verb, margin=margin))
    return "; ".join(clauses)


def _tests(standing: Standing, kind: str) -> str:
    control = standing.contest.names[0]
    if standing.scenes == 1:
        return f"One scene cannot show whether the {kind} differ in general."
    omnibus = standing.omnibus[standing.omnibus["endpoint"].eq(standing.contest.primary)]
    text = f"Of the {kind}, compared with"
    for p in omnibus["p"]:
        claim = "differ by more than chance" if p < LEVEL else "are not shown to differ as a group"
        text = f"The {kind} {claim} (Friedman {p_clause(p)}). Compared with"
    return f"{text} {control} (the control): {_verdicts(standing)}."


def _ablation(standing: Standing) -> str:
    contest, pairs = standing.contest, standing.primary_pairs
    largest = pairs.loc[pairs["difference"].abs().idxmax()]
    final, on_the_way = _verdicts(standing), _verdicts(standing, "auc")
    text = f"Compared with the full {contest.names[0]} on {contest.within}: {final}."
    if idle := pairs.loc[pairs["ties"].eq(pairs["scenes"]), "method"].tolist():
        text += (
            f" With {listing(idle)}, every scene ends at the same loss, so the changed part may "
            "never have come into play."
        )
    if largest["difference"] != 0:
        text += (
            f" {'The largest change: ' if len(pairs) > 1 else 'On average, '}{largest['method']} "
            f"{'raises' if largest['difference'] > 0 else 'lowers'} the loss by "
            f"{amount(abs(largest['difference']))}{contest.unit} "
            f"({count(standing.scenes, 'scene')})."
        )
    return text if on_the_way == final else f"{text} In speed of convergence (AUC), {on_the_way}."
