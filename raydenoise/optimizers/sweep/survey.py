"""What a sweep has scored at one fidelity."""

import math
from collections import defaultdict
from collections.abc import Generator, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from raydenoise.core.contracts import Losses, Proposal
from raydenoise.core.space import Choice, Float, Int, Space

Point = tuple[float, ...]
Result = TypeVar("Result")
Asking: TypeAlias = Generator[Proposal, Losses, Result]


def moved(point: Point, column: int | None, position: float) -> Point:
    if column is None:
        return point
    return (*point[:column], min(max(position, 0.0), 1.0), *point[column + 1 :])


class Survey:
    """Asks for each point once. Past its allowance it asks for nothing, and new points lose."""

    def __init__(self, space: Space, fidelity: float, allowance: int, widest_window: int) -> None:
        self.space = space
        self.fidelity = fidelity
        self.losses: dict[Point, float] = {}
        self._families: defaultdict[Point, dict[Point, float]] = defaultdict(dict)
        self._allowance = allowance
        self.axes = list(space.axes.values())
        columns = {name: column for column, name in enumerate(space.axes)}
        self.strength = columns.get(space.strength or "")
        nested = space.axes.get(space.nested or "")
        self.nested: int | None = None
        self.nested_positions = [0.0]
        if isinstance(nested, Int | Choice) and len(nested.values) <= widest_window:
            self.nested = columns[space.nested or ""]
            self.nested_positions = [nested.centre(index) for index in range(len(nested.values))]

    @property
    def best(self) -> Point:
        return min(self.losses, key=self.losses.__getitem__)

    @property
    def lowest(self) -> float:
        return min(self.losses.values(), default=math.inf)

    def loss(self, point: Point) -> float:
        return self.losses.get(self.snapped(point), math.inf)

    def snapped(self, point: Sequence[float]) -> Point:
        """The one point that stands for all those that decode alike."""
        return tuple(
            round(min(max(x, 0.0), 1.0), 9)
            if isinstance(axis, Float)
            else axis.centre(axis.index(max(x, 0.0)))
            for axis, x in zip(self.axes, point, strict=True)
        )

    def score(self, points: Sequence[Sequence[float]]) -> Asking[list[float]]:
        wanted = [self.snapped(point) for point in points]
        new = [point for point in dict.fromkeys(wanted) if point not in self.losses]
        new = new[: self._allowance - len(self.losses)]
        if new:
            losses = yield Proposal(np.array(new), self.fidelity)
            for point, loss in zip(new, losses.tolist(), strict=True):
                self.losses[point] = self._families[self.family(point)][point] = loss
        return [self.losses.get(point, math.inf) for point in wanted]

    def family(self, point: Point) -> Point:
        """What the points that differ only in strength and nested value have in common."""
        return moved(moved(point, self.strength, 0), self.nested, 0)

    def relatives(self, point: Point) -> dict[Point, float]:
        return self._families[self.family(self.snapped(point))]
