"""A study's progress: bars on a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars

from raydenoise.cli.console import console
from raydenoise.study.driver import Progress

_SECONDS_BETWEEN_LINES = 10
_SECONDS_BEFORE_A_FORECAST = 3


@contextmanager
def study_progress() -> Iterator[Callable[[Progress], None]]:
    out = console(stderr=True)
    columns = (bars.SpinnerColumn(), bars.BarColumn(30), bars.TextColumn("{task.description}"))
    with bars.Progress(
        *columns, console=out, transient=True, disable=not out.is_terminal, refresh_per_second=4
    ) as display:
        bar = display.add_task("checking the images and starting Ray", total=None)
        first: tuple[float, float] | None = None
        printed = -float("inf")

        def show(progress: Progress) -> None:
            nonlocal first, printed
            now = time.monotonic()
            # Start-up and compilation would spoil the forecast.
            if first is None and progress.evaluations:
                first = (now, progress.work_done)
            text = f"{progress.finished_runs}/{progress.runs} runs"
            text += f", {progress.evaluations:,} new evaluations"
            elapsed, done = (now - first[0], progress.work_done - first[1]) if first else (0, 0)
            if elapsed > _SECONDS_BEFORE_A_FORECAST and done > 0:
                left = elapsed / done * (progress.runs - progress.work_done)
                text += f", {timedelta(seconds=round(left))} left"
            display.update(bar, completed=progress.work_done, total=progress.runs, description=text)
            if not out.is_terminal and now - printed > _SECONDS_BETWEEN_LINES:
                printed = now
                out.print(text)

        yield show
