"""The actor that hosts optimizer populations. All that it knows can be rebuilt by replay."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

from raydenoise.cluster.dispatch import Capacity, Dispatcher, Order
from raydenoise.core.backend import Abandoned, Advanced, Event
from raydenoise.core.records import Outcome, Run, Trial
from raydenoise.search.loop import ReplayError, Rounds, search

_SECONDS_PER_EXCHANGE = 0.1


class Arrival(NamedTuple):
    run: Run
    history: Sequence[Trial]
    samples: Mapping[str, Any]
    """Object references, which the driver owns."""


class News(NamedTuple):
    events: list[Event]
    warnings: list[str]
    departed: list[str]
    """Runs that were asked to leave, and have. Their last round is among the events."""


class Populations:
    """Many searches share one dispatcher, so that their small rounds fill tasks together.

    They advance in a thread of their own, also while the driver is reading images or writing rows.
    """

    def __init__(self) -> None:
        self._inbox: SimpleQueue[Callable[[], list[Order]]] = SimpleQueue()
        self._dispatcher = Dispatcher(self._inbox.put)
        self._capacity = Capacity({})
        self._searches: dict[str, tuple[Arrival, Rounds[None]]] = {}
        self._trials: defaultdict[str, list[Trial]] = defaultdict(list)
        self._abandoned: list[Abandoned] = []
        self._leaving: set[str] = set()
        self._departed: list[str] = []
        self._lock = threading.Lock()
        self._run_ended = threading.Event()
        self._failure: Future[None] = Future()
        threading.Thread(target=self._work, daemon=True).start()

    def exchange(self, arrivals: list[Arrival], leaving: set[str], capacity: Capacity) -> News:
        """Answers after a moment, or as soon as there is room for another run."""
        self._inbox.put(partial(self._admit, arrivals, leaving, capacity))
        self._run_ended.wait(_SECONDS_PER_EXCHANGE)
        if self._failure.done():
            self._failure.result()
        with self._lock:
            self._run_ended.clear()
            events: list[Event] = [Advanced(*item) for item in self._trials.items()]
            news = News(events + self._abandoned, self._dispatcher.warnings, self._departed)
            self._trials, self._abandoned, self._dispatcher.warnings = defaultdict(list), [], []
            self._departed = []
        return news

    def _work(self) -> None:
        try:
            while True:
                handle = self._inbox.get()
                with self._lock:
                    for order in handle():
                        if order.error:
                            self._abandon(order.run, order.error)
                        else:
                            self._step(order.run, order.outcomes)
                # Results that are waiting bring new rounds, which make for fuller tasks.
                if self._inbox.empty():
                    self._dispatcher.submit(self._capacity)
        except BaseException as error:
            self._failure.set_exception(error)

    def _admit(self, arrivals: list[Arrival], leaving: set[str], capacity: Capacity) -> list[Order]:
        self._leaving, self._capacity = leaving, capacity
        for arrival in arrivals:
            self._searches[arrival.run.id] = (arrival, search(arrival.run, arrival.history))
            self._step(arrival.run.id, None)
        return []

    def _step(self, run_id: str, outcomes: list[list[Outcome]] | None) -> None:
        arrival, rounds = self._searches[run_id]
        try:
            trials, jobs = next(rounds) if outcomes is None else rounds.send(outcomes)
        except ReplayError as error:
            return self._abandon(run_id, error.advice(arrival.run), replay_differs=True)
        except Exception as error:
            return self._abandon(run_id, f"its optimizer raised {type(error).__name__}: {error}")
        if trials:
            self._trials[run_id] += trials
        if jobs and run_id not in self._leaving:
            return self._dispatcher.order(run_id, jobs, arrival.samples)
        if jobs:
            self._departed.append(run_id)
        return self._forget(run_id)

    def _abandon(self, run_id: str, reason: str, replay_differs: bool = False) -> None:
        self._abandoned.append(Abandoned(run_id, reason, replay_differs))
        self._forget(run_id)

    def _forget(self, run_id: str) -> None:
        del self._searches[run_id]
        self._run_ended.set()
