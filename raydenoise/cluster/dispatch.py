"""Packs jobs into remote tasks, and finds the candidate at fault when a task dies."""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ray import exceptions

from raydenoise import __version__
from raydenoise.cluster.patience import Patience
from raydenoise.cluster.tasks import evaluate, last_line, resources
from raydenoise.core.records import Job, Needs, Outcome

# Scheduling takes a few percent of a task this long, and little is lost with one.
_TASK_SECONDS = 0.2
_SHORTEST_TASK_SECONDS = 0.01
# The head pays for every task, so on a large cluster tasks grow instead of multiplying.
_TASKS_PER_SECOND = 640
_LONGEST_TASK_SECONDS = 2.0
_STRIKES = 3
_REFUSALS = 10
_SECONDS_BETWEEN_REFUSALS = 1.0
_ESTIMATES_KEPT = 100_000


@dataclass(eq=False)
class Order:
    """One round of one run. It is complete when no outcome is missing, or it has an error."""

    run: str
    outcomes: list[list[Outcome]]
    missing: int
    error: str | None = None


class Capacity(NamedTuple):
    slots: Mapping[Needs, float]
    """How many tasks with these needs can run at once."""
    unfit_nodes: tuple[str, ...] = ()
    """The nodes to keep away from."""
    cluster_cpus: float = 0


class _Piece(NamedTuple):
    """A job, or after a crash one of its settings."""

    order: Order
    job: Job
    sample: Any
    slot: int
    first: int = 0
    strikes: int | None = None
    """How often it has crashed alone. None while it is not under suspicion."""
    refusals: int = 0
    """How often its task has failed without reaching the candidate."""


class Dispatcher:
    """Not thread-safe: `on_done` must pass the call that it is given to the thread that owns it."""

    def __init__(self, on_done: Callable[[Callable[[], list[Order]]], None]) -> None:
        self.warnings: list[str] = []
        self._on_done = on_done
        self._usual_seconds = _TASK_SECONDS
        self._patience = Patience()
        self._queues: defaultdict[Needs, deque[_Piece]] = defaultdict(deque)
        self._flying: Counter[Needs] = Counter()
        self._seconds_per_setting: dict[tuple[str, str, float], float] = {}
        self._remotes: dict[tuple[Needs, tuple[str, ...]], Any] = {}

    def order(self, run: str, jobs: list[Job], samples: Mapping[str, Any]) -> None:
        outcomes = [[Outcome(None)] * len(job.batch) for job in jobs]
        order = Order(run, outcomes, missing=sum(map(len, outcomes)))
        for slot, job in enumerate(jobs):
            self._queues[job.scoring.needs].append(_Piece(order, job, samples[job.sample], slot))

    def submit(self, capacity: Capacity) -> None:
        """Keeps two tasks in flight for each that can run."""
        spaced = capacity.cluster_cpus / _TASKS_PER_SECOND
        self._usual_seconds = min(max(spaced, _TASK_SECONDS), _LONGEST_TASK_SECONDS)
        for needs, queue in self._queues.items():
            # The second hides latency, and is the demand that an autoscaler sees.
            free = max(round(2 * capacity.slots.get(needs, 0)), 2) - self._flying[needs]
            if not queue or free <= 0:
                continue
            target = self._task_seconds(queue, free)
            remote = self._remote(needs, capacity.unfit_nodes)
            while queue and free:
                free -= 1
                if pieces := self._take(queue, target):
                    self._launch(remote, pieces)

    def _remote(self, needs: Needs, unfit_nodes: tuple[str, ...]) -> Any:
        if (needs, unfit_nodes) not in self._remotes:
            self._remotes[needs, unfit_nodes] = evaluate.options(**resources(needs, unfit_nodes))
        return self._remotes[needs, unfit_nodes]

    def _task_seconds(self, queue: deque[_Piece], free: int) -> float:
        """Shorter than usual when there is too little work to go round."""
        queued = 0.0
        for piece in queue:
            queued += self._estimate(piece)
            if queued >= free * self._usual_seconds:
                return self._usual_seconds
        return max(queued / free, _SHORTEST_TASK_SECONDS)

    def _take(self, queue: deque[_Piece], target: float) -> list[_Piece]:
        pieces: list[_Piece] = []
        seconds = 0.0
        while queue and (not pieces or seconds + self._estimate(queue[0]) / 2 < target):
            piece = queue.popleft()
            if not piece.order.error:
                pieces.append(piece)
                seconds += self._estimate(piece)
        return pieces

    def _launch(self, remote: Any, pieces: list[_Piece]) -> None:
        samples = {piece.job.sample: piece.sample for piece in pieces}
        limits = [self._patience.seconds(p.job.scoring, p.strikes or 0) for p in pieces]
        patience = max(filter(None, limits), default=None)
        task = remote.remote(__version__, [p.job for p in pieces], patience, *samples.values())
        self._flying[pieces[0].job.scoring.needs] += 1
        task.future().add_done_callback(
            lambda future: self._on_done(partial(self._receive, pieces, patience, future))
        )

    def _estimate(self, piece: _Piece) -> float:
        """A suspect, or a job of unknown cost, counts as long enough to go alone."""
        each = self._seconds_per_setting.get(_kind(piece.job))
        if each is None or piece.strikes is not None:
            return 2 * self._usual_seconds
        return each * len(piece.job.batch)

    def _receive(
        self, pieces: list[_Piece], patience: float | None, future: Future[Any]
    ) -> list[Order]:
        """The orders that became complete."""
        self._flying[pieces[0].job.scoring.needs] -= 1
        error = future.exception()
        if isinstance(error, exceptions.OutOfMemoryError):
            return self._isolate(pieces, "ran out of memory")
        if isinstance(error, exceptions.WorkerCrashedError):
            limit = pieces[0].job.scoring.needs.timeout or patience
            return self._isolate(
                pieces, f"crashed or took over {limit:g} s" if limit else "crashed"
            )
        if isinstance(error, exceptions.NodeDiedError | exceptions.LocalRayletDiedError):
            return self._requeue(pieces)
        if error:
            return self._retry(pieces, error)
        results, warnings = future.result()
        self.warnings += warnings
        estimates = self._seconds_per_setting
        if len(estimates) > _ESTIMATES_KEPT:
            estimates.clear()
        complete = []
        for piece, (outcomes, seconds) in zip(pieces, results, strict=True):
            kind, each = _kind(piece.job), seconds / len(outcomes)
            estimates[kind] = 0.75 * estimates.get(kind, each) + 0.25 * each
            self._patience.note(piece.job.scoring, each)
            complete += _fill(piece, outcomes)
        return complete

    def _isolate(self, pieces: list[_Piece], cause: str) -> list[Order]:
        was_alone = len(pieces) == 1 and len(pieces[0].job.batch) == 1
        strikes = (pieces[0].strikes or 0) + 1 if was_alone else 0
        if strikes == _STRIKES:
            return _fill(pieces[0], [Outcome(None, f"its worker {cause}, {_STRIKES} times")])
        return self._requeue(
            piece._replace(job=piece.job._replace(batch=(params,)), first=index, strikes=strikes)
            for piece in pieces
            for index, params in enumerate(piece.job.batch, piece.first)
        )

    def _retry(self, pieces: list[_Piece], error: BaseException) -> list[Order]:
        """A node lost a result, or lacks a package. Neither says anything of the candidate."""
        pieces = [piece._replace(refusals=piece.refusals + 1) for piece in pieces]
        hopeless = {p.order: None for p in pieces if p.refusals == _REFUSALS and not p.order.error}
        for order in hopeless:
            order.error = f"no worker could run it: {last_line(error)}"
        # By then the driver has seen a node that is new and unfit.
        later = threading.Timer(
            _SECONDS_BETWEEN_REFUSALS, self._on_done, [partial(self._requeue, pieces)]
        )
        later.start()
        return list(hopeless)

    def _requeue(self, pieces: Iterable[_Piece]) -> list[Order]:
        for piece in reversed(list(pieces)):
            self._queues[piece.job.scoring.needs].appendleft(piece)
        return []


def _kind(job: Job) -> tuple[str, str, float]:
    return job.scoring.key, job.sample, job.fidelity


def _fill(piece: _Piece, outcomes: list[Outcome]) -> list[Order]:
    order = piece.order
    order.outcomes[piece.slot][piece.first : piece.first + len(outcomes)] = outcomes
    order.missing -= len(outcomes)
    return [order] if order.missing == 0 and not order.error else []
