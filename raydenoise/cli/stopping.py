"""What Ctrl-C and SIGTERM do to a command that can be resumed."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from raydenoise.core.signals import Interrupted, handling_signals, interrupt


@contextmanager
def resumable(out: object) -> Iterator[None]:
    try:
        with handling_signals(interrupt):
            yield
    except KeyboardInterrupt as stop:
        print(
            f"Stopped. What was done is saved in {out}. Run the same command again to resume.",
            file=sys.stderr,
        )
        number = stop.number if isinstance(stop, Interrupted) else signal.SIGINT
        raise typer.Exit(128 + number) from None
