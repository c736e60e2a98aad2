"""Spreads calls to kernels, which release the GIL, over threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path
from threading import Semaphore
from typing import TypeVar

from raydenoise.core.errors import require_integer

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 4096

_spare_threads: ContextVar[Semaphore] = ContextVar("spare_threads")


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
    spare = _spare_threads.get(None) or Semaphore(workers - 1)
    waiting = deque(enumerate(items))
    results: dict[int, Result] = {}

    def work() -> None:
        _spare_threads.set(spare)
        try:
            for index, item in _taken(waiting):
                results[index] = function(item)
        finally:
            waiting.clear()  # After an error or Ctrl-C, the other threads stop too.
            spare.release()

    wanted = range(min(workers, len(items)) - 1)
    pool = _pool(os.getpid())
    helpers = [pool.submit(copy_context().run, work) for _ in wanted if spare.acquire(False)]
    try:
        copy_context().run(work)
    finally:
        errors = [helper.exception() for helper in helpers]
        spare.acquire()
    for error in filter(None, errors):
        raise error
    return [results[index] for index in range(len(items))]


def _taken(queue: deque[Item]) -> Iterator[Item]:
    with suppress(IndexError):
        while True:
            yield queue.popleft()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Starting a thread takes as long as filtering a small image. A fork has lost its parent's."""
    return ThreadPoolExecutor(MOST_THREADS, "raydenoise")
