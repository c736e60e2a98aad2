"""Times candidates and ends those that hang. One-off compilation counts toward neither."""

import faulthandler
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class _State:
    uncounted_cpu: float = 0.0
    uncounted_wall: float = 0.0
    limit: float | None = None


_state = _State()


def cpu_seconds() -> float:
    return time.process_time() - _state.uncounted_cpu


def wall_seconds() -> float:
    return time.monotonic() - _state.uncounted_wall


@contextmanager
def exit_after(seconds: float | None) -> Iterator[None]:
    """Ends the whole process if the block takes longer, even while C code holds the GIL."""
    if seconds is None:
        yield
        return
    _arm(seconds)
    try:
        yield
    finally:
        _arm(None)


@contextmanager
def paused() -> Iterator[None]:
    cpu, wall, limit = cpu_seconds(), wall_seconds(), _state.limit
    _arm(None)
    try:
        yield
    finally:
        _state.uncounted_cpu += cpu_seconds() - cpu
        _state.uncounted_wall += wall_seconds() - wall
        _arm(limit)


def _arm(seconds: float | None) -> None:
    if seconds is not None:
        faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__ or 2)
    elif _state.limit is not None:
        faulthandler.cancel_dump_traceback_later()
    _state.limit = seconds
