"""Folder in, folder out: what is left to do, doing it, and the files that sum it up."""

import hashlib
import io
import json
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from raydenoise.batch.excerpts import spread
from raydenoise.batch.one_file import DenoiseContent, Means, Recipe, denoise_file
from raydenoise.batch.outcome import FileOutcome, describe_failure
from raydenoise.batch.outputs import OutputFolder, digest
from raydenoise.batch.page import page_text
from raydenoise.batch.plan import FileJob, make_plan
from raydenoise.batch.settings_file import entry_of, settings_text
from raydenoise.batch.together import shared_choices
from raydenoise.core.backend import Mapper
from raydenoise.core.errors import InputError

Connect = Callable[[int], AbstractContextManager[Mapper | None]]
"""Given the number of small files to do, reaches other processes, or gives None to work here."""
Progress = Callable[[float, int, str], None]
"""Hears how many files are finished, of how many, and what is going on."""

LARGEST_FILE_SENT_WHOLE = 16 * 2**20
_FILES_WITH_PREVIEWS = 24
_BYTES_FREE_ON_A_FULL_DISK = 2**20


@dataclass
class Summary:
    outcomes: list[FileOutcome]
    passed_over: list[Path]
    settings: Path | None = None
    page: Path | None = None
    problems: list[str] = field(default_factory=list)
    """Failures that belong to no one file."""


def run_batch(
    inputs: Sequence[str],
    out: Path,
    recipe: Recipe,
    *,
    together: bool,
    settings: Path | None,
    workers: int,
    connect: Connect,
    progress: Progress,
) -> Summary:
    """`settings` is the file that `recipe.saved` came from, which is never replaced."""
    plan = make_plan(inputs, out)
    folder = OutputFolder(out)
    with folder.opened():
        batch = _Batch(plan.jobs, folder, recipe, together, workers, progress)
        if pending := batch.pending():
            batch.tell("starting")
            with connect(sum(map(_is_small, pending))) as remote:
                batch.finish(pending, remote)
        summary = Summary([batch.outcomes[job] for job in plan.jobs], plan.passed_over)
        summary.problems += map(describe_failure, plan.unreadable)
        try:
            if entries := _entries(folder):
                text = settings_text(entries)
                summary.settings = folder.write_text("settings.toml", text, spare=settings)
            summary.page = folder.write_text(
                "report.html", page_text(_with_earlier(summary, folder))
            )
        except (InputError, OSError) as error:
            summary.problems.append(f"settings or report not saved: {describe_failure(error)}")
    return summary


class _Batch:
    def __init__(
        self,
        jobs: Sequence[FileJob],
        folder: OutputFolder,
        recipe: Recipe,
        together: bool,
        workers: int,
        progress: Progress,
    ) -> None:
        self.outcomes: dict[FileJob, FileOutcome] = {}
        self._jobs, self._folder, self._recipe = jobs, folder, recipe
        self._together, self._workers, self._progress = together, workers, progress
        self._previewed = set(islice(spread(jobs), _FILES_WITH_PREVIEWS))
        self.tell("checking")
        self._fingerprint = _fingerprint(recipe, jobs if together else ())

    def pending(self) -> list[FileJob]:
        for job in self._jobs:
            try:
                if earlier := self._finished_earlier(job):
                    self._note(job, earlier)
            except (InputError, OSError) as error:
                self._note(job, FileOutcome(job.name, error=describe_failure(error)))
        return [job for job in self._jobs if job not in self.outcomes]

    def finish(self, pending: Sequence[FileJob], remote: Mapper | None) -> None:
        if self._together:
            self.tell("tuning one setting")
            saved = shared_choices(self._jobs, self._recipe, self._folder.scratch, self._workers)
            self._recipe = replace(self._recipe, saved=saved)
        for job, outcome in self._outcomes(pending, remote):
            self._note(job, outcome)
            free = shutil.disk_usage(self._folder.path).free
            if outcome.error and free < _BYTES_FREE_ON_A_FULL_DISK:
                break
        for job in pending:
            self.outcomes.setdefault(job, FileOutcome(job.name, error="not done: the disk is full"))

    def _finished_earlier(self, job: FileJob) -> FileOutcome | None:
        record = self._folder.record_of(job.output_name)
        if record is None:
            return None
        with job.open() as source:
            unchanged = digest(source) == record["source_sha256"]
        if not unchanged and record["source"] != str(job.source.resolve()):
            raise InputError(
                f"{self._folder.path / job.output_name} is the result of another file, "
                f"{record['source']}: remove it, or choose another --out"
            )
        is_current = unchanged and record["recipe"] == self._fingerprint
        return FileOutcome.from_earlier_run(record) if is_current else None

    def _outcomes(
        self, jobs: Sequence[FileJob], remote: Mapper | None
    ) -> Iterator[tuple[FileJob, FileOutcome]]:
        """With other processes at hand, they take small files whole and large ones by the tile."""
        small = list(filter(_is_small, jobs)) if len(jobs) > 1 else []
        while remote and (left := [job for job in small if job not in self.outcomes]):
            yield from self._send_whole(left, remote)
        for job in jobs:
            if job not in self.outcomes:
                yield job, self._stream(job, remote)

    def _send_whole(
        self, jobs: Sequence[FileJob], remote: Mapper
    ) -> Iterator[tuple[FileJob, FileOutcome]]:
        """Stops after a file that kills its worker, as that ends the map."""
        digests: dict[FileJob, str] = {}
        items = ((job.name, _content(job, digests), job in self._previewed) for job in jobs)
        results = remote.map(DenoiseContent(self._recipe), items)
        for job in jobs:
            try:
                outcome, content = next(results)
            except Exception as error:
                yield job, FileOutcome(job.name, error=describe_failure(error))
                return
            yield job, outcome if outcome.error else self._save(job, outcome, content, digests)

    def _save(
        self, job: FileJob, outcome: FileOutcome, content: bytes, digests: dict[FileJob, str]
    ) -> FileOutcome:
        try:
            details = self._details(job, digests[job], outcome)
            with self._folder.writing(job.output_name, details) as target:
                target.write(content)
        except (InputError, OSError) as error:
            return FileOutcome(job.name, error=describe_failure(error))
        return outcome

    def _stream(self, job: FileJob, remote: Mapper | None) -> FileOutcome:
        self.tell(job.name)
        means = Means(
            self._folder.scratch,
            self._workers,
            remote,
            lambda share: self.tell(job.name, share),
        )
        details: dict[str, Any] = {}
        try:
            with job.open() as source, self._folder.writing(job.output_name, details) as target:
                hashed, previews = digest(source), job in self._previewed
                outcome = denoise_file(job.name, source, target, self._recipe, previews, means)
                details |= self._details(job, hashed, outcome)
        except Exception as error:  # one file's fault must not cost the others
            return FileOutcome(job.name, error=describe_failure(error))
        return outcome

    def _details(self, job: FileJob, source_digest: str, outcome: FileOutcome) -> dict[str, Any]:
        return asdict(outcome) | {
            "source": str(job.source.resolve()),
            "source_sha256": source_digest,
            "recipe": self._fingerprint,
        }

    def _note(self, job: FileJob, outcome: FileOutcome) -> None:
        self.outcomes[job] = outcome
        self.tell(job.name)

    def tell(self, activity: str, share: float = 0.0) -> None:
        self._progress(len(self.outcomes) + share, len(self._jobs), activity)


def _is_small(job: FileJob) -> bool:
    with suppress(OSError):
        return job.source.stat().st_size <= LARGEST_FILE_SENT_WHOLE
    return False


def _content(job: FileJob, digests: dict[FileJob, str]) -> bytes | FileOutcome:
    try:
        with job.open() as source:
            content = source.read()
    except (InputError, OSError) as error:
        return FileOutcome(job.name, error=describe_failure(error))
    digests[job] = digest(io.BytesIO(content))
    return content


def _fingerprint(recipe: Recipe, sharers: Sequence[FileJob]) -> str:
    """Changes with whatever a result depends on besides its own input."""
    saved = [(choice.file, entry_of(choice)) for choice in recipe.saved or ()]
    shared = []
    for job in sharers:
        with suppress(InputError, OSError), job.open() as source:
            shared.append(digest(source))
    described = json.dumps([recipe.denoiser, recipe.impulses, recipe.axes, saved, sorted(shared)])
    return hashlib.sha256(described.encode()).hexdigest()


def _with_earlier(summary: Summary, folder: OutputFolder) -> list[FileOutcome]:
    """The page shows all the results in the folder, whichever command made them."""
    current = {outcome.name for outcome in summary.outcomes if not outcome.error}
    records = (r for r in folder.latest_records() if "results" in r and r["name"] not in current)
    return [*summary.outcomes, *map(FileOutcome.from_earlier_run, records)]


def _entries(folder: OutputFolder) -> list[dict[str, Any]]:
    """The settings behind every result in the folder. One that several share names no file."""
    files = defaultdict(list)
    for record in folder.latest_records():
        for result in record.get("results", ()):
            if result["entry"]:
                files[json.dumps(result["entry"])].append(record["name"])
    return [
        ({"file": names[0]} if len(names) == 1 else {}) | json.loads(entry)
        for entry, names in files.items()
    ]
