"""The best strength and nested value for one choice of everything else."""

import math
from collections import defaultdict
from typing import NamedTuple

from raydenoise.optimizers.sweep.survey import Asking, Point, Survey, moved

NEGLIGIBLE = 0.002
"""A gain in loss, on its scale of decibels, that is not worth another evaluation."""

_LAST_GAIN = 0.0001  # on the whole image, where the answer itself is at stake
_MOST_PASSES = 10
_FINEST_STEP = 0.002
_NESTED_MARGIN = 0.04
# The loss is a cliff on the weak side, and a parabola through that promises too much.
_TRUST = 0.06


class Peak(NamedTuple):
    """A family's lowest loss and its place, interpolated between the strengths that were scored."""

    loss: float
    point: Point


def follow_ridge(survey: Survey, point: Point, step: float, window: list[float]) -> Asking[Peak]:
    """Starts with three strengths `step` apart, each at the nested positions of `window`."""
    column = survey.strength
    centre = 0.0 if column is None else min(max(point[column], step), 1 - step)
    strengths = [centre - step, centre, centre + step]
    for _ in range(_MOST_PASSES):
        scored = len(survey.losses)
        yield from score_passes(survey, [moved(point, column, s) for s in strengths], window)
        peak = peak_of(survey, point)
        if len(survey.losses) == scored or peak.loss == math.inf:
            break
        if _wants_more_nested(survey, peak):
            window = nested_window(survey, peak.point)
            strengths = [] if column is None else _nearest_strengths(survey, peak.point, column)
            strengths = strengths or [0.0]
        elif column is not None and _worth_a_pass(survey, peak, column):
            window, strengths = nested_window(survey, peak.point), [peak.point[column]]
        else:
            break
    return peak_of(survey, point)


def score_passes(survey: Survey, points: list[Point], window: list[float]) -> Asking[None]:
    yield from survey.score([moved(point, survey.nested, x) for point in points for x in window])


def peak_of(survey: Survey, point: Point, nested: float | None = None) -> Peak:
    """Over the point's whole family, or at one nested position."""
    column = survey.strength
    lines: defaultdict[Point, list[tuple[float, float]]] = defaultdict(list)
    for other, loss in survey.relatives(point).items():
        if nested is None or moved(other, survey.nested, nested) == other:
            lines[moved(other, column, 0)].append((0.0 if column is None else other[column], loss))
    peaks = [Peak(math.inf, point)]
    for line, scores in lines.items():
        strength, loss = _lowest_along(sorted(scores))
        peaks.append(Peak(loss, moved(line, column, strength)))
    return min(peaks, key=lambda peak: peak.loss)


def nested_window(survey: Survey, point: Point) -> list[float]:
    """The nested positions that are not yet losing near `point`, and two more above them."""
    column, positions = survey.nested, survey.nested_positions
    if column is None:
        return positions
    lowest: defaultdict[float, float] = defaultdict(lambda: math.inf)
    for other, loss in survey.relatives(point).items():
        lowest[other[column]] = min(lowest[other[column]], loss)
    bar = min(lowest.values(), default=math.inf) + _NESTED_MARGIN
    alive = [index for index, x in enumerate(positions) if lowest[x] <= bar]
    return positions[max(min(alive) - 1, 0) : max(alive) + 3]


def _lowest_along(scores: list[tuple[float, float]]) -> tuple[float, float]:
    """Where to look next along the strength, and the loss to expect there."""
    x, loss = min(scores, key=lambda score: score[1])
    if len(scores) < 3 or loss == math.inf:
        return x, loss
    # A strength that failed is a wall, which is approached by halves.
    walls = [(x + other) / 2 for other, other_loss in scores if other_loss == math.inf]
    floor = max((wall for wall in walls if wall < x), default=0.0)
    ceiling = min((wall for wall in walls if wall > x), default=1.0)
    scores = [score for score in scores if score[1] < math.inf]
    if len(scores) < 3:
        return min(walls, key=lambda wall: abs(wall - x)), loss - 2 * NEGLIGIBLE
    first = min(max(scores.index((x, loss)) - 1, 0), len(scores) - 3)
    (x0, y0), (x1, y1), (x2, y2) = scores[first : first + 3]
    slope = (y1 - y0) / (x1 - x0)
    curvature = ((y2 - y1) / (x2 - x1) - slope) / (x2 - x0)
    vertex = (x0 + x1 - slope / curvature) / 2 if curvature > 0 else math.copysign(9, y0 - y2)
    if x0 <= vertex <= x2:
        return vertex, max(y0 + (vertex - x0) * (slope + curvature * (vertex - x1)), loss - _TRUST)
    # The minimum is not bracketed yet. A parabola says too little out there to promise a loss.
    stride = 0.7 * (x2 - x0)
    target = min(max(vertex, x0 - stride, floor), x2 + stride, ceiling)
    still_falling = abs(target - x) >= _FINEST_STEP and max(y0, y2) - loss > NEGLIGIBLE
    return (target, loss - 2 * NEGLIGIBLE) if still_falling else (x, loss)


def _worth_a_pass(survey: Survey, peak: Peak, column: int) -> bool:
    scored = {p: loss for p, loss in survey.relatives(peak.point).items() if loss < math.inf}
    strength, strengths = peak.point[column], [point[column] for point in scored]
    if min(abs(other - strength) for other in strengths) < _FINEST_STEP:
        return False
    # A family that is far behind is only being compared, so it needs less precision.
    behind = max(peak.loss - survey.lowest, 0.0)
    promised = min(scored.values()) - peak.loss
    worthwhile = max(_LAST_GAIN if survey.fidelity == 1 else NEGLIGIBLE, survey.space.jitter)
    return promised > worthwhile + behind or not min(strengths) < strength < max(strengths)


def _wants_more_nested(survey: Survey, peak: Peak) -> bool:
    """Whether a neighbour of the peak's nested value has not been scored."""
    column, positions = survey.nested, survey.nested_positions
    if column is None:
        return False
    index = positions.index(peak.point[column])
    scored = {point[column] for point in survey.relatives(peak.point)}
    return not scored.issuperset(positions[max(index - 1, 0) : index + 2])


def _nearest_strengths(survey: Survey, point: Point, column: int) -> list[float]:
    strengths = {other[column] for other in survey.relatives(point)}
    return sorted(strengths, key=lambda strength: (abs(strength - point[column]), strength))[:3]
