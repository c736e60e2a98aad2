"""The two stages of a sweep: exploring the space, and confirming a preview on the whole image."""

import math
from collections.abc import Iterator

import numpy as np

from raydenoise.core.space import Choice, Float, Int
from raydenoise.optimizers.sweep.ridge import (
    NEGLIGIBLE,
    Peak,
    follow_ridge,
    nested_window,
    peak_of,
    score_passes,
)
from raydenoise.optimizers.sweep.smooth import descend_smoothly, smooth_columns
from raydenoise.optimizers.sweep.survey import Asking, Point, Survey, moved

_FIRST_STEP = 0.12
_NEAR_STEP = 0.06
_CONFIRMING_STEP = 0.045
_MOST_CYCLES = 4
# How far behind a value may be while those beyond it are still worth a look.
_LOSING = 0.08
# How far behind a first look may be before a coarse search tries no other strength there.
_HOPELESS = 0.3
# How far behind a family may be on crops and still win on the whole image.
_PREVIEW_ERROR = 0.2
_MOST_RIVALS = 3


def explore(survey: Survey, rng: np.random.Generator) -> Asking[None]:
    space = survey.space
    start = survey.snapped(space.start_point().tolist())
    if space.strength is None or space.strength not in space.start:
        yield from survey.score([start, *_scattered(space.dimension, rng)])
        start = survey.best
    best = yield from follow_ridge(survey, start, _FIRST_STEP, survey.nested_positions)
    if best.loss == math.inf:
        yield from survey.score(_scattered(space.dimension, rng))
        if survey.lowest == math.inf:
            return
        best = yield from follow_ridge(survey, survey.best, _FIRST_STEP, survey.nested_positions)

    smooth = smooth_columns(survey)
    discrete = [c for c in range(space.dimension) if c not in smooth and c != survey.nested]
    for _ in range(_MOST_CYCLES):
        before = best.loss
        if smooth not in ([], [survey.strength]):
            yield from descend_smoothly(survey)
            best = Peak(survey.lowest, survey.best)
            before = best.loss
        for column in discrete:
            best = yield from _walk(survey, best, column)
        if before - best.loss < 5 * NEGLIGIBLE:
            break
    if survey.fidelity == 1 and survey.lowest - best.loss > max(NEGLIGIBLE, space.jitter):
        yield from score_passes(survey, [best.point], nested_window(survey, best.point))


def confirm(full: Survey, preview: Survey) -> Asking[None]:
    families = {preview.family(point): point for point in preview.losses}
    leader, *rivals = sorted(peak_of(preview, point) for point in families.values())
    if full.space.trust_preview:
        yield from full.score([leader.point])
        return
    window = nested_window(preview, leader.point)
    best = yield from follow_ridge(full, leader.point, _CONFIRMING_STEP, window)

    def shifted(point: Point) -> Point:
        """Crops misjudge the strength by about the same amount in every family."""
        if (column := full.strength) is None:
            return point
        return moved(point, column, point[column] + best.point[column] - leader.point[column])

    close = [point for loss, point in rivals if loss < leader.loss + _PREVIEW_ERROR]
    guesses = [shifted(point) for point in close[:_MOST_RIVALS]]
    yield from score_passes(full, guesses, nested_window(full, best.point))

    # Crops are small, so they underrate a wide search, which repeating texture rewards.
    far = _peak_at_the_far_end(preview, leader.point)
    if far.loss < leader.loss + _PREVIEW_ERROR:
        beyond = [x for x in full.nested_positions if x > nested_window(full, best.point)[-1]]
        yield from score_passes(full, [shifted(far.point)], beyond)

    challenger = min(peak_of(full, point) for point in (best.point, *guesses))
    if challenger.loss < best.loss:
        window = nested_window(full, challenger.point)
        yield from follow_ridge(full, challenger.point, _CONFIRMING_STEP, window)


def _peak_at_the_far_end(survey: Survey, point: Point) -> Peak:
    if survey.nested is None:
        return Peak(math.inf, point)
    return peak_of(survey, point, nested=survey.nested_positions[-1])


def _walk(survey: Survey, best: Peak, column: int) -> Asking[Peak]:
    """Tries other values of one discrete axis, each at its own best strength."""
    axis = survey.axes[column]
    assert not isinstance(axis, Float)
    origin = best
    for path in _paths(axis, axis.index(origin.point[column])):
        latest = origin
        for index in path:
            point = moved(latest.point, column, axis.centre(index))
            if survey.relatives(point) or (yield from _is_hopeless(survey, point, best)):
                latest = peak_of(survey, point)
            else:
                window = nested_window(survey, latest.point)
                latest = yield from follow_ridge(survey, point, _NEAR_STEP, window)
            best = min(best, latest, key=lambda peak: peak.loss)
            # Even patches are off centre and lose to both neighbours, so one step is no verdict.
            if index != path[0] and latest.loss > best.loss + _LOSING:
                break
    return best


def _is_hopeless(survey: Survey, point: Point, best: Peak) -> Asking[bool]:
    """A coarse search looks at one strength before it spends three."""
    if not survey.space.jitter:
        return False
    (loss,) = yield from survey.score([point])
    return loss > best.loss + _HOPELESS


def _paths(axis: Int | Choice, index: int) -> Iterator[range]:
    """Outward in both directions where the values have an order, and else to each in turn."""
    count = len(axis.values)
    if axis.ordered:
        yield from (range(index + 1, count), range(index - 1, -1, -1))
    else:
        yield from (range(other, other + 1) for other in range(count) if other != index)


def _scattered(dimension: int, rng: np.random.Generator) -> list[Point]:
    """A Latin hypercube, for when nothing is known of where to start."""
    count = min(4 + 3 * dimension, 24)
    strata = np.array([rng.permutation(count) for _ in range(dimension)]).T
    return [tuple(point) for point in ((strata + 0.5) / count).tolist()]
