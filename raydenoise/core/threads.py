"""Spreads calls to kernels, which release the GIL, over threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path
from threading import Event, Semaphore
from typing import NamedTuple, TypeVar

from raydenoise.core.errors import require_integer

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 4096


class _Team(NamedTuple):
    """What a map shares with the maps within it."""

    places: Semaphore
    interrupted: Event


_team: ContextVar[_Team] = ContextVar("team")


def usable_cores() -> int:
    """The cores that this process may use, within its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = Path("/sys/fs/cgroup/cpu.max")
    quota, period = limit.read_text().split() if limit.exists() else ("max", "")
    if quota == "max":
        return cores or 1
    return max(1, min(cores or 1, round(int(quota) / int(period))))


def thread_count(workers: int | None) -> int:
    if workers is None:
        return usable_cores()
    return require_integer("workers", workers, 1, MOST_THREADS)


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> list[Result]:
    """In order, on up to `workers` threads, of which the caller's is one.

    A map within a map uses only the threads that the outermost one has to spare.
    """
    if workers == 1 or len(items) <= 1:
        return [function(item) for item in items]
    team = _team.get(None) or _Team(Semaphore(workers - 1), Event())
    waiting = deque(enumerate(items))
    results: dict[int, Result] = {}

    def work() -> None:
        _team.set(team)
        try:
            for index, item in _taken(waiting):
                if team.interrupted.is_set():
                    raise KeyboardInterrupt
                results[index] = function(item)
        finally:
            waiting.clear()  # After an error, the map's other threads stop too.
            team.places.release()

    helpers: list[Future[None]] = []
    try:
        while len(helpers) < min(workers, len(items)) - 1 and team.places.acquire(blocking=False):
            helpers.append(_pool(os.getpid()).submit(copy_context().run, work))
        try:
            copy_context().run(work)
        except Exception:
            _join(helpers, team)
            raise
        _join(helpers, team)
    except KeyboardInterrupt:
        team.interrupted.set()
        raise
    for helper in helpers:
        if not helper.cancelled():
            helper.result()
    return [results[index] for index in range(len(items))]


def _join(helpers: list[Future[None]], team: _Team) -> None:
    """The caller has lent out its place while it waits, and takes one back afterwards."""
    for helper in helpers:
        if helper.cancel():
            team.places.release()
        else:
            helper.exception()
    team.places.acquire()


def _taken(queue: deque[Item]) -> Iterator[Item]:
    with suppress(IndexError):
        while True:
            yield queue.popleft()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Starting a thread takes as long as filtering a small image. A fork has lost its parent's."""
    return ThreadPoolExecutor(MOST_THREADS, "raydenoise")
