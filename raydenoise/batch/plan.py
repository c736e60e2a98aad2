"""Which files to read, and what each result is called."""

import functools
import glob
import os
import stat
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from raydenoise.batch.outputs import names_written
from raydenoise.core.errors import InputError
from raydenoise.data.read import FORMAT_BY_SUFFIX, format_of, is_image_name


@dataclass(frozen=True)
class FileJob:
    source: Path
    name: str
    """Its path below the folder, or the fixed part of the pattern, that it was found in."""

    @property
    def output_name(self) -> str:
        return self.name + ".png" * (format_of(self.name) == "jpeg")

    def open(self) -> IO[bytes]:
        # Opening a named pipe would wait for ever.
        if not stat.S_ISREG(self.source.stat().st_mode):
            raise InputError("it is not an ordinary file")
        return self.source.open("rb")


@dataclass
class FilePlan:
    jobs: list[FileJob] = field(default_factory=list)
    passed_over: list[Path] = field(default_factory=list)
    """Files that are neither images nor hidden."""
    unreadable: list[OSError] = field(default_factory=list)
    """Folders that could not be listed."""


def make_plan(inputs: Sequence[str], out: Path) -> FilePlan:
    plan = FilePlan()
    roots: dict[Path, Path] = {}
    written_to = functools.cache(names_written)
    for argument in inputs:
        for root, path in _expand(argument, out, plan):
            between = path.parents[: len(path.parents) - len(root.parents) - 1]
            if any(path.relative_to(f).as_posix() in written_to(f) for f in between):
                continue  # the result of an earlier run
            if is_image_name(path.name):
                roots.setdefault(path, root)
            elif not path.name.startswith("."):
                plan.passed_over.append(path)
    if not roots:
        raise InputError(
            *(f"{error.filename}: {error.strerror}" for error in plan.unreadable),
            f"no images in {', '.join(inputs)}; the suffixes read are {' '.join(FORMAT_BY_SUFFIX)}",
        )
    plan.jobs = [FileJob(path, path.relative_to(root).as_posix()) for path, root in roots.items()]
    if _clashes(plan.jobs):
        # Equal names in different folders: the folders' names tell them apart.
        common = os.path.commonpath(list(roots.values()))
        plan.jobs = [FileJob(path, path.relative_to(common).as_posix()) for path in roots]
    if problems := _clashes(plan.jobs) + _overwritten(plan.jobs, out):
        raise InputError(*problems[:5])
    return plan


def _expand(argument: str, out: Path, plan: FilePlan) -> Iterator[tuple[Path, Path]]:
    """Each file, after the folder that its name starts from. A name that exists is no pattern."""
    path = Path(os.path.abspath(argument))  # noqa: PTH100 - a link keeps its own name
    if os.path.isdir(argument):  # noqa: PTH112 - Path("") is the current folder
        if path.resolve() == out.resolve():
            raise InputError(f"--out is the input folder {argument}: choose another one")
        yield from ((path, file) for file in _walk(path, out, plan))
    elif os.path.lexists(argument):
        yield path.parent, path
    else:
        root = next(parent for parent in path.parents if parent.is_dir())
        pattern = str(path.relative_to(root))
        matches = sorted(glob.glob(pattern, root_dir=root, recursive=True))  # noqa: PTH207
        if not matches or not argument:
            raise InputError(f"there is no file or folder {argument!r}")
        for match in (root / name for name in matches):
            if _is_within(match, out) and not _is_within(root, out):
                continue
            files = _walk(match, out, plan) if match.is_dir() else [match]
            yield from ((root, file) for file in files)


def _is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(folder.resolve())


def _walk(top: Path, out: Path, plan: FilePlan) -> Iterator[Path]:
    """Leaves out hidden folders and the output folder."""
    seen = {out.resolve(), top.resolve()}
    for name, subfolders, files in os.walk(top, onerror=plan.unreadable.append, followlinks=True):
        folder = Path(name)
        yield from (folder / file for file in sorted(files))
        visible = sorted(subfolder for subfolder in subfolders if not subfolder.startswith("."))
        subfolders.clear()
        for subfolder in visible:
            if (real := (folder / subfolder).resolve()) not in seen:
                seen.add(real)
                subfolders.append(subfolder)


def _clashes(jobs: Sequence[FileJob]) -> list[str]:
    sources = defaultdict(list)
    for job in jobs:
        sources[job.output_name].append(str(job.source))
    return [
        f"{' and '.join(paths)} would both be written to {name}: rename one"
        for name, paths in sources.items()
        if len(paths) > 1
    ]


def _overwritten(jobs: Sequence[FileJob], out: Path) -> list[str]:
    sources = {os.path.realpath(job.source) for job in jobs}
    return [
        f"{target} is an input, and would be overwritten: choose another --out"
        for target in (out / job.output_name for job in jobs)
        if os.path.realpath(target) in sources
    ]
