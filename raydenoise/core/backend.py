"""What studies and batches of files ask of the place where the work runs."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from raydenoise.core.contracts import Sample
from raydenoise.core.records import Needs, Run, Trial


class Advanced(NamedTuple):
    """Whole rounds of a run, in order. It is finished when the last trial is `final`."""

    run: str
    trials: list[Trial]


class Abandoned(NamedTuple):
    """A run that cannot go on. What it has stored stays."""

    run: str
    reason: str
    replay_differs: bool = False


class Answered(NamedTuple):
    tag: Hashable
    value: Any
    error: str | None = None


Event = Advanced | Abandoned | Answered


class Backend(Protocol):
    @property
    def has_room_for_work(self) -> bool: ...

    @property
    def has_room_for_samples(self) -> bool: ...

    def share(self, sample: Sample) -> None:
        """Makes a sample available under its key, until `release`."""

    def release(self, key: str) -> None: ...

    def call(
        self, tag: Hashable, needs: Needs, function: Callable[..., Any], key: str, *arguments: Any
    ) -> None:
        """Asks for `function(sample, *arguments)`, which arrives as an `Answered`."""

    def start(self, run: Run, history: Sequence[Trial]) -> None: ...

    def poll(self) -> list[Event]:
        """Waits a moment at most."""


class Mapper(Protocol):
    @property
    def threads(self) -> int:
        """How many threads an item can count on."""

    def map(self, function: Callable[[Any, int], Any], items: Iterable[Any]) -> Iterator[Any]:
        """`function(item, threads)` for each item: lazily, and in order."""


class LocalMapper(NamedTuple):
    threads: int = 1

    def map(self, function: Callable[[Any, int], Any], items: Iterable[Any]) -> Iterator[Any]:
        return (function(item, self.threads) for item in items)
