"""Turns jobs into outcomes. The same code runs in process and in a Ray task."""

import math
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeGuard

from raydenoise.core.contracts import Sample, Score, Stack, StackScorer
from raydenoise.core.devices import DeviceError
from raydenoise.core.functions import is_installed
from raydenoise.core.records import Job, Outcome
from raydenoise.core.stopwatch import cpu_seconds
from raydenoise.core.threads import thread_map
from raydenoise.search.binding import Bindings

# Jobs on fewer values mostly hold the GIL. Jobs on more would together take too much memory.
_FEWEST_VALUES, _MOST_VALUES = 2**13, 2**21


class Evaluator:
    def __init__(
        self, samples: Mapping[str, Sample], workers: int = 1, bindings: Bindings | None = None
    ) -> None:
        self._samples = samples
        self._workers = workers
        self._bindings = bindings or Bindings()

    def run_all(self, jobs: Sequence[Job]) -> list[list[Outcome]]:
        """A small image has too few tiles to keep the threads busy, so its jobs share them."""
        if self._workers == 1 or not all(map(self._gains_from_company, jobs)):
            return [self.run(job) for job in jobs]
        started = cpu_seconds()
        answers = thread_map(self.run, jobs, self._workers)
        # Each job was charged for the whole process while it ran.
        charged = sum(outcome.cpu_seconds for outcomes in answers for outcome in outcomes)
        share = (cpu_seconds() - started) / charged if charged else 1
        return [[o._replace(cpu_seconds=share * o.cpu_seconds) for o in own] for own in answers]

    def run(self, job: Job) -> list[Outcome]:
        """One outcome for each setting. A setting that raises fails alone."""
        started = cpu_seconds()
        try:
            scores = dict(self._scores(job))
        except DeviceError:
            raise
        except Exception as error:
            if len(job.batch) > 1:
                return [self.run(job._replace(batch=(params,)))[0] for params in job.batch]
            message = f"{type(error).__name__}: {error}{_place_in_users_code(error)}"
            return [Outcome(None, message, cpu_seconds() - started)]
        cost = (cpu_seconds() - started) / len(job.batch)
        return [Outcome(scores[index], None, cost) for index in range(len(job.batch))]

    def _gains_from_company(self, job: Job) -> bool:
        values = job.fidelity * self._samples[job.sample].noisy.planes.size
        return job.scoring.is_thread_safe and _FEWEST_VALUES <= values <= _MOST_VALUES

    def _scores(self, job: Job) -> Iterator[tuple[int, Score]]:
        noisy, scorer, measure = self._bindings.of(job, self._samples[job.sample])
        images, accelerator = (noisy, *scorer.probes), job.scoring.accelerator
        if (
            accelerator
            and _takes_stacks(scorer)
            and (measure is None or _takes_stacks(measure))
            and (stacks := accelerator.stacks(images, job.batch))
        ):
            yield from enumerate(_stack_scores(stacks, scorer, measure))
            return
        denoiser, noise = accelerator or job.scoring.denoiser, job.scoring.noise
        passes = [denoiser.denoise(image, noise, job.batch, self._workers) for image in images]
        threads = self._workers if self._gains_from_company(job) else 1
        for _ in job.batch:
            (index, denoised), *probed = thread_map(next, passes, threads)
            score = _finite(scorer.score(denoised, [planes for _, planes in probed]))
            yield index, measure.score(denoised, [])._replace(loss=score.loss) if measure else score


def _place_in_users_code(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    places = [
        f" ({Path(f.filename).name}, line {f.lineno})" for f in frames if _is_users(f.filename)
    ]
    return places[-1] if places else ""


def _is_users(file: str) -> bool:
    return not is_installed(file) and Path(file).is_absolute()


def _takes_stacks(scorer: object) -> TypeGuard[StackScorer]:
    return isinstance(scorer, StackScorer) and scorer.takes_stacks


def _stack_scores(
    stacks: Iterable[Sequence[Stack]], scorer: StackScorer, measure: StackScorer | None
) -> Iterator[Score]:
    for denoised, *probed in stacks:
        scores = scorer.score_stack(denoised, probed)
        measures = measure.score_stack(denoised, []) if measure else scores
        for score, measured in zip(scores, measures, strict=True):
            yield measured._replace(loss=_finite(score).loss)


def _finite(score: Score) -> Score:
    if not math.isfinite(score.loss):
        raise ArithmeticError(f"the loss is {score.loss}")
    return score
