"""Drives searches in this process."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

from raydenoise.core.backend import Abandoned, Advanced, Answered, Event
from raydenoise.core.contracts import Sample
from raydenoise.core.records import Needs, Run, Trial
from raydenoise.search.evaluator import Evaluator
from raydenoise.search.loop import ReplayError, search


def search_here(
    run: Run, samples: Mapping[str, Sample], workers: int, history: Sequence[Trial] = ()
) -> Iterator[list[Trial]]:
    """Each round's trials."""
    evaluator = Evaluator(samples, workers)
    rounds = search(run, history)
    trials, jobs = next(rounds)
    while jobs:
        yield trials
        trials, jobs = rounds.send(evaluator.run_all(jobs))
    yield trials


class LocalBackend:
    """A backend that does one thing at a time, in this process."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._samples: dict[str, Sample] = {}
        self._work: deque[Iterator[Event]] = deque()

    @property
    def has_room_for_work(self) -> bool:
        return not self._work

    @property
    def has_room_for_samples(self) -> bool:
        return not self._samples

    def share(self, sample: Sample) -> None:
        self._samples[sample.key] = sample

    def release(self, key: str) -> None:
        del self._samples[key]

    def call(
        self, tag: Hashable, needs: Needs, function: Callable[..., Any], key: str, *arguments: Any
    ) -> None:
        try:
            answer = Answered(tag, function(self._samples[key], *arguments))
        except Exception as error:
            answer = Answered(tag, None, f"{type(error).__name__}: {error}")
        self._work.append(iter([answer]))

    def start(self, run: Run, history: Sequence[Trial]) -> None:
        self._work.append(self._events(run, history))

    def poll(self) -> list[Event]:
        if self._work and (event := next(self._work[0], None)):
            return [event]
        if self._work:
            self._work.popleft()
        return []

    def _events(self, run: Run, history: Sequence[Trial]) -> Iterator[Event]:
        try:
            for trials in filter(None, search_here(run, self._samples, self._workers, history)):
                yield Advanced(run.id, trials)
        except ReplayError as error:
            yield Abandoned(run.id, error.advice(run), replay_differs=True)
