"""Feeds a plan to a backend, a few images at a time, and stores what comes back."""

import json
import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

from raydenoise.core.backend import Abandoned, Advanced, Answered, Backend
from raydenoise.core.errors import InputError
from raydenoise.core.noise import NoiseModel
from raydenoise.core.records import Needs, Run, Trial
from raydenoise.core.signals import deferred_signals, handling_signals, interrupt
from raydenoise.store.folder import RunFolder
from raydenoise.store.writer import RunWriter, writing
from raydenoise.study import resume, rows
from raydenoise.study.cases import Case
from raydenoise.study.inspection import crop_pictures, inspect_sample
from raydenoise.study.plan import Group, Plan, PlannedRun
from raydenoise.tuning.tuner import winning_evaluation

logger = logging.getLogger(__name__)

_IMAGES_PICTURED_PER_CONDITION = 3
_SECONDS_OF_FEEDING = 0.25
_SECONDS_BEFORE_A_STALL_IS_NAMED = 600


class Progress(NamedTuple):
    finished_runs: int
    runs: int
    work_done: float
    """Finished runs, and of each active run the share of its budget that it has spent."""
    evaluations: int
    """Since this start."""


def execute(
    plan: Plan,
    folder: RunFolder,
    connect: Callable[[], AbstractContextManager[Backend]],
    on_progress: Callable[[Progress], None] | None = None,
    restart: Collection[str] = (),
) -> dict[str, str]:
    """Computes what the folder lacks. Returns why, for each run that had to be left unfinished."""
    with handling_signals(interrupt), writing(folder) as writer:
        stored = resume.inspect_folder(folder, plan, restart)
        resume.adopt_plan(writer, plan, stored)
        driver = _Driver(plan, writer, stored)
        if driver.has_work:
            with connect() as backend, deferred_signals() as raise_if_signalled:
                try:
                    while driver.has_work:
                        driver.step(backend, raise_if_signalled)
                        if on_progress is not None:
                            on_progress(driver.progress)
                finally:
                    writer.flush()
    if outdated := driver.outdated - set(restart):
        logger.warning("%d unfinished runs of another release start afresh", len(outdated))
        return execute(plan, folder, connect, on_progress, outdated)
    return driver.abandoned


@dataclass(eq=False)
class _OpenGroup:
    """A group whose samples the backend holds until nothing waits for them."""

    group: Group
    runs: list[PlannedRun]
    shared: list[str] = field(default_factory=list)
    inspections: int = 0
    waiting: int = 0
    error: str | None = None
    noise: NoiseModel | None = None


class _Active(NamedTuple):
    planned: PlannedRun
    run: Run
    group: _OpenGroup


class _Driver:
    def __init__(self, plan: Plan, writer: RunWriter, stored: resume.Stored) -> None:
        self.abandoned: dict[str, str] = {}
        self.outdated: set[str] = set()
        """Runs that cannot be replayed because they began under another release."""
        self._writer, self._folder, self._stored = writer, writer.folder, stored
        self._pictured = _runs_to_picture(plan, self._folder) if plan.is_kept else {}
        self._with_baselines = plan.is_kept
        self._unopened = deque(
            _OpenGroup(group, runs)
            for group in plan.groups
            if (runs := [run for run in group.runs if self._needs_work(run)])
        )
        self._noise = resume.stored_noise(self._folder)
        pending = {run.id for group in self._unopened for run in group.runs}
        self._history = resume.stored_trials(self._folder, pending & stored.progress.keys())
        self._open_groups = 0
        self._startable: deque[tuple[PlannedRun, _OpenGroup]] = deque()
        self._active: dict[str, _Active] = {}
        self._spent: dict[str, float] = {}
        self._calls: dict[int, Callable[[Backend, Answered], None]] = {}
        self._total = len(plan.runs)
        self._finished = sum(stored.is_finished(run.id) for run in plan.runs)
        self._evaluations = 0
        self._last_news = time.monotonic()

    @property
    def has_work(self) -> bool:
        return bool(self._unopened or self._open_groups)

    @property
    def progress(self) -> Progress:
        work_done = self._finished + sum(self._spent.values())
        return Progress(self._finished, self._total, work_done, self._evaluations)

    def step(self, backend: Backend, raise_if_signalled: Callable[[], None]) -> None:
        # What has been started only reaches the workers through `poll`.
        deadline = time.monotonic() + _SECONDS_OF_FEEDING
        while backend.has_room_for_work and time.monotonic() < deadline:
            raise_if_signalled()
            if self._startable:
                self._start(backend, *self._startable.popleft())
            elif self._unopened and (backend.has_room_for_samples or not self._open_groups):
                self._open(backend, self._unopened.popleft())
            else:
                break
        try:
            events = backend.poll()
        except Exception:
            # A scheduler's signal to every process of a job may take Ray down first.
            raise_if_signalled()
            raise
        for event in events:
            if isinstance(event, Advanced):
                self._store(backend, self._active[event.run], event.trials)
            elif isinstance(event, Abandoned):
                self.abandoned[event.run] = event.reason
                if event.replay_differs and self._stored.has_seen_another_release:
                    self.outdated.add(event.run)
                self._end(backend, self._active[event.run])
            else:
                self._calls.pop(cast(int, event.tag))(backend, event)
        raise_if_signalled()
        self._writer.flush_if_due()
        if events:
            self._last_news = time.monotonic()
        elif time.monotonic() - self._last_news > _SECONDS_BEFORE_A_STALL_IS_NAMED:
            self._last_news = time.monotonic()
            logger.warning("no new rows for %d s", _SECONDS_BEFORE_A_STALL_IS_NAMED)

    def _needs_work(self, run: PlannedRun) -> bool:
        return run.id in self._pictured or not self._stored.is_finished(run.id)

    def _expect(self, handler: Callable[[Backend, Answered], None]) -> int:
        self._calls[id(handler)] = handler
        return id(handler)

    def _open(self, backend: Backend, opened: _OpenGroup) -> None:
        self._open_groups += 1
        try:
            for case in opened.group.cases:
                sample, known = case.load()
                backend.share(sample)
                opened.shared.append(sample.key)
                if case.labels not in self._noise:
                    self._inspect(backend, opened, case, known)
        except InputError as error:
            opened.error = str(error)
        self._queue_if_inspected(backend, opened)

    def _inspect(
        self, backend: Backend, opened: _OpenGroup, case: Case, known: NoiseModel | None
    ) -> None:
        def receive(backend: Backend, answer: Answered) -> None:
            opened.inspections -= 1
            if answer.error:
                opened.error = f"its noise could not be estimated: {answer.error}"
            else:
                self._noise[case.labels] = answer.value.noise
                self._writer.add(self._folder.inputs, [rows.input_row(case, answer.value)])
            self._queue_if_inspected(backend, opened)

        opened.inspections += 1
        tag, key = self._expect(receive), case.outline.key
        backend.call(tag, Needs(), inspect_sample, key, known, self._with_baselines)

    def _queue_if_inspected(self, backend: Backend, opened: _OpenGroup) -> None:
        if opened.inspections:
            return
        if opened.error:
            unfinished = (run.id for run in opened.runs if not self._stored.is_finished(run.id))
            self.abandoned |= dict.fromkeys(unfinished, opened.error)
        else:
            opened.noise = NoiseModel.pooled(
                [self._noise[case.labels] for case in opened.group.cases]
            )
            opened.waiting = len(opened.runs)
            self._startable.extend((run, opened) for run in opened.runs)
        self._close_if_idle(backend, opened)

    def _start(self, backend: Backend, planned: PlannedRun, opened: _OpenGroup) -> None:
        assert opened.noise
        outlines = [case.outline for case in planned.cases]
        run = planned.variant.method.run(planned.id, outlines, opened.noise, planned.seed)
        run = replace(run, held_out=tuple(case.outline.key for case in planned.held_out))
        active = self._active[run.id] = _Active(planned, run, opened)
        if self._stored.is_finished(run.id):
            self._end(backend, active)
        else:
            backend.start(run, self._history.get(run.id, []))

    def _store(self, backend: Backend, active: _Active, trials: list[Trial]) -> None:
        planned, run, _ = active
        parts = self._folder.trials if planned.fold is None else self._folder.folds
        self._writer.add(parts, rows.trial_rows(planned, trials))
        self._evaluations += len(trials)
        self._spent[run.id] = min((trials[-1].evaluation + 1) / run.budget, 1)
        if run.id in self._pictured:
            self._history.setdefault(run.id, []).extend(trials)
        if trials[-1].final:
            self._finished += 1
            self._end(backend, active)

    def _end(self, backend: Backend, active: _Active) -> None:
        run_id = active.run.id
        del self._active[run_id]
        self._spent.pop(run_id, None)
        trials = self._history.pop(run_id, [])
        if run_id in self._pictured and run_id not in self.abandoned:
            with suppress(InputError):  # Every candidate failed, so there is nothing to show.
                params = json.loads(winning_evaluation(trials)[1][0].params)
                for case in self._pictured[run_id]:
                    self._picture(backend, active, case, params)
        active.group.waiting -= 1
        self._close_if_idle(backend, active.group)

    def _picture(
        self, backend: Backend, active: _Active, case: Case, params: dict[str, object]
    ) -> None:
        def receive(backend: Backend, answer: Answered) -> None:
            if not answer.error:
                row = (*case.labels, *active.planned.labels[3:], *answer.value)
                self._writer.add(self._folder.crops, [row])
            active.group.waiting -= 1
            self._close_if_idle(backend, active.group)

        active.group.waiting += 1
        tag, scoring = self._expect(receive), active.run.scoring
        backend.call(tag, scoring.needs, crop_pictures, case.outline.key, scoring, params)

    def _close_if_idle(self, backend: Backend, opened: _OpenGroup) -> None:
        if not opened.waiting:
            self._open_groups -= 1
            for key in opened.shared:
                backend.release(key)


def _runs_to_picture(plan: Plan, folder: RunFolder) -> dict[str, list[Case]]:
    """Each denoiser's first run on the first few images, where the folder has no crops yet."""
    have = {tuple(row.values()) for row in folder.crops.read(folder.crops.key).to_pylist()}
    seen: Counter[tuple[str, str]] = Counter()
    wanted = {}
    for group in plan.groups:
        dataset, _, noise = group.cases[0].labels
        cases = group.cases[: max(_IMAGES_PICTURED_PER_CONDITION - seen[dataset, noise], 0)]
        seen[dataset, noise] += len(cases)
        firsts = {run.variant.method.label: run for run in reversed(group.runs)}
        for label, run in firsts.items():
            if missing := [case for case in cases if (*case.labels, label) not in have]:
                wanted[run.id] = missing
    return wanted
