"""Times candidates and ends those that hang. One-off compilation counts toward neither."""

import faulthandler
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class _Clock:
    source: Callable[[], float]
    uncounted: float = 0.0
    stopped_at: float | None = None

    def __call__(self) -> float:
        with _lock:
            return self.source() - self.uncounted if self.stopped_at is None else self.stopped_at

    def stop(self) -> None:
        self.stopped_at = self()

    def go_on(self) -> None:
        self.uncounted, self.stopped_at = self.source() - self(), None


@dataclass
class _State:
    pauses: int = 0
    """Several threads may compile at once."""
    limit: float | None = None


_lock = threading.RLock()
_state = _State()
cpu_seconds = _Clock(time.process_time)
wall_seconds = _Clock(time.monotonic)


@contextmanager
def exit_after(seconds: float | None) -> Iterator[None]:
    """Ends the whole process if the block takes longer, even while C code holds the GIL."""
    if seconds is None:
        yield
        return
    _state.limit = seconds
    _watch()
    try:
        yield
    finally:
        _unwatch()
        _state.limit = None


@contextmanager
def paused() -> Iterator[None]:
    with _lock:
        _state.pauses += 1
        cpu_seconds.stop()
        wall_seconds.stop()
        _unwatch()
    try:
        yield
    finally:
        with _lock:
            _state.pauses -= 1
            if not _state.pauses:
                cpu_seconds.go_on()
                wall_seconds.go_on()
                _watch()


def _watch() -> None:
    if _state.limit is not None:
        faulthandler.dump_traceback_later(_state.limit, exit=True, file=sys.__stderr__ or 2)


def _unwatch() -> None:
    if _state.limit is not None:
        faulthandler.cancel_dump_traceback_later()
