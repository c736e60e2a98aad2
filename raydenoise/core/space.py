"""Search spaces: the only place where points of the unit cube become settings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from raydenoise.core.errors import InputError, require_integer, require_known, require_number

Params = dict[str, Any]
Points = NDArray[np.float64]
"""One row per candidate and one column per axis, each in [0, 1]."""

Unit = Literal["absolute", "noise", "wavelet", "range"]
"""What a value is a multiple of: 1, the noise level, the wavelet-MAD estimate or the data range."""


@dataclass(frozen=True)
class Float:
    """Any number from `low` to `high`, spread evenly, or evenly in its logarithm."""

    low: float
    high: float
    log: bool = False
    unit: Unit = "absolute"

    def __post_init__(self) -> None:
        require_known("unit", self.unit, get_args(Unit))
        for bound in ("low", "high"):
            object.__setattr__(self, bound, require_number(bound, getattr(self, bound)))
        if self.low >= self.high:
            raise InputError(f"low ({self.low:g}) must be below high ({self.high:g})")
        if self.log and self.low <= 0:
            raise InputError(f"low ({self.low:g}) must be above 0 on a log scale")

    def value(self, position: float) -> float:
        if self.log:
            exact = self.low * (self.high / self.low) ** position
        else:
            exact = self.low + position * (self.high - self.low)
        # Seven digits of the range keep settings equal across maths libraries, and let a value
        # survive the trip through `position`.
        digits = 7 - math.ceil(math.log10(min(exact if self.log else math.inf, self.span)))
        return min(max(round(float(exact), digits), self.low), self.high)

    def position(self, value: float) -> float:
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / self.span

    def is_at_bound(self, position: float) -> bool:
        return not 0.005 < position < 0.995

    @property
    def span(self) -> float:
        return self.high - self.low


class _Discrete:
    values: Sequence[Any]

    def index(self, position: float) -> int:
        return min(int(position * len(self.values)), len(self.values) - 1)

    def centre(self, index: int) -> float:
        return (index + 0.5) / len(self.values)

    def value(self, position: float) -> Any:
        return self.values[self.index(position)]

    def position(self, value: Any) -> float:
        return self.centre(self.values.index(value))

    def is_at_bound(self, position: float) -> bool:
        last = len(self.values) - 1
        return last > 1 and self.index(position) in (0, last) and self.ordered

    @cached_property
    def ordered(self) -> bool:
        """Whether neighbours in the list can be expected to score alike."""
        values = self.values
        return isinstance(values, range) or (
            all(type(value) in (int, float) for value in values) and list(values) == sorted(values)
        )


@dataclass(frozen=True)
class Int(_Discrete):
    """Any whole number from `low` to `high`, both included."""

    low: int
    high: int
    unit = "absolute"

    def __post_init__(self) -> None:
        low = require_integer("low", self.low, -(2**52), 2**52)
        high = require_integer("high", self.high, low, 2**52)
        object.__setattr__(self, "values", range(low, high + 1))


@dataclass(frozen=True)
class Choice(_Discrete):
    """One of a list of numbers, strings, booleans or None."""

    values: Sequence[Any]
    unit: Unit = "absolute"

    def __post_init__(self) -> None:
        require_known("unit", self.unit, get_args(Unit))
        if isinstance(self.values, str) or len(self.values) == 0:
            raise InputError(f"a choice needs a list of values, not {self.values!r}")
        values = tuple(v.item() if isinstance(v, np.generic) else v for v in self.values)
        for value in values:
            if self.unit != "absolute" or not isinstance(value, str | bool | None):
                require_number("a choice that is not text", value)
        object.__setattr__(self, "values", values)


Axis = Float | Int | Choice


@dataclass(frozen=True)
class Space:
    """The axes to search, and what is known of their shape.

    `fixed` values join every setting. One that is a multiple of the noise is a `Choice` of one.
    """

    axes: Mapping[str, Axis]
    fixed: Mapping[str, Any] = field(default_factory=dict)
    strength: str | None = None
    """The `Float` along which the loss is smooth, with one minimum."""
    nested: str | None = None
    """The ordered axis whose smaller values come free with a larger one."""
    start: Mapping[str, Any] = field(default_factory=dict)
    """A good first guess, in the axes' own units. Axes that it omits start in the middle."""
    start_is_default: bool = False
    """`start` is the untuned denoiser. Every search scores it first, so none ends below it."""
    preview_pixels: int = 160 * 160
    """How many pixels tell good settings from bad ones."""
    trust_preview: bool = False
    """Full evaluations are dear: confirm the preview's winner, and do not refine it."""
    jitter: float = 0.0
    """How far the loss strays between near-equal settings. Above 0, a search is kept coarse."""
    preview: float = 1.0
    """The fidelity that has that many pixels. Set for each run from its images."""

    @property
    def dimension(self) -> int:
        return len(self.axes)

    @property
    def is_single_setting(self) -> bool:
        return all(not isinstance(a, Float) and len(a.values) == 1 for a in self.axes.values())

    def start_point(self) -> Points:
        return np.array(
            [
                axis.position(self.start[name]) if name in self.start else 0.5
                for name, axis in self.axes.items()
            ]
        )

    def bounds_touched(self, point: Points) -> list[str]:
        """The axes on which a wider range might have held a better value."""
        return [
            name
            for (name, axis), x in zip(self.axes.items(), point.tolist(), strict=True)
            if axis.is_at_bound(x)
        ]

    def decode(self, points: Points, scales: Mapping[str, float]) -> list[Params]:
        """Settings in image units. `scales` gives the size of each unit but "absolute"."""
        return [
            {**self.fixed}
            | {
                name: axis.value(x)
                if axis.unit == "absolute"
                else axis.value(x) * scales[axis.unit]
                for (name, axis), x in zip(self.axes.items(), point, strict=True)
            }
            for point in points.tolist()
        ]
