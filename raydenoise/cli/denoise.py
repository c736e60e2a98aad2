"""`raydenoise denoise`: folder in, folder out."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raydenoise.cli.stopping import resumable

if TYPE_CHECKING:
    from raydenoise.batch.run import Summary

_MOST_ROWS = 200
_MOST_NAMES = 5


def denoise(
    inputs: Annotated[
        list[str], typer.Argument(metavar="FILE_OR_FOLDER...", help="Files, folders or patterns.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the results go.")],
    denoiser: Annotated[
        str | None, typer.Option(metavar="NAME", help="auto (the default), nlm, gsr or gaussian.")
    ] = None,
    together: Annotated[
        bool, typer.Option("--together", help="Tune one setting for all the files.")
    ] = False,
    settings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Apply saved settings instead of tuning.")
    ] = None,
    axes: Annotated[
        str | None,
        typer.Option(
            metavar="LETTERS",
            help="What the axes are, if the files do not say or are wrong: YXS, ZYX, TCYX...",
        ),
    ] = None,
    impulses: Annotated[
        bool, typer.Option("--impulses", help="First remove hot pixels and salt-and-pepper noise.")
    ] = False,
    address: Annotated[
        str | None, typer.Option(metavar="ADDR", help="A Ray cluster, or 'local'.")
    ] = None,
    cpus: Annotated[int | None, typer.Option(help="Cores to use on this machine.")] = None,
    device: Annotated[str, typer.Option(metavar="cpu|cuda", help="Where NLM runs.")] = "cpu",
) -> None:
    """Denoise image files, finding the best setting for each without a clean reference."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    from raydenoise.api.denoise import denoise_files
    from raydenoise.cli.console import console

    errors = console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    label = TextColumn("{task.description}", markup=False)
    with (
        resumable(out),
        Progress(
            *columns, label, console=errors, transient=True, disable=not errors.is_terminal
        ) as bar,
    ):
        task, logged = bar.add_task("looking for images", total=None), 0

        def show(finished: float, total: int, activity: str) -> None:
            nonlocal logged
            bar.update(task, completed=finished, total=total, description=_plain(activity))
            # A log file has no bar, so it gets a line for every twentieth of the files.
            if not errors.is_terminal and int(finished) - logged >= total / 20:
                logged = int(finished)
                errors.print(f"{logged}/{total} files")

        summary = denoise_files(
            inputs,
            out,
            denoiser=denoiser,
            together=together,
            settings=settings,
            axes=axes,
            impulses=impulses,
            address=address,
            cpus=cpus,
            device=device,
            progress=show,
        )
    _print_summary(summary, out)
    failures = [f"{o.name}: {o.error}" for o in summary.outcomes if o.error] + summary.problems
    for failure in failures:
        errors.print(_plain(f"failed: {failure}"), style="red", soft_wrap=True)
    if failures:
        raise typer.Exit(1)


def _plain(text: str) -> str:
    """A file's name must not pass for an instruction to the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _print_summary(summary: "Summary", out: Path) -> None:
    from rich.table import Column, Table

    from raydenoise.cli.console import console

    screen = console()
    if not screen.is_terminal:
        screen.width = 10_000  # so that a log keeps each file on one line
    table = Table(
        Column("File", overflow="fold"),
        "Channels",
        Column("Noise", justify="right", no_wrap=True),
        Column("Choice", overflow="fold"),
        Column("Est. gain", justify="right", no_wrap=True),
        box=None,
        pad_edge=False,
    )
    rows = [(outcome.name, result) for outcome in summary.outcomes for result in outcome.results]
    for name, result in rows[:_MOST_ROWS]:
        cells = (name, result.channels, result.noise_text, result.choice, result.gain_text)
        table.add_row(*map(_plain, cells))
    if rows:
        screen.print(table)
    for line in _closing_lines(summary, out, len(rows) - _MOST_ROWS):
        screen.print(_plain(line), soft_wrap=True)


def _closing_lines(summary: "Summary", out: Path, rows_not_shown: int) -> list[str]:
    lines = [f"... and {rows_not_shown} more rows in the report"] * (rows_not_shown > 0)
    lines += [f"note: {o.name}: {note}" for o in summary.outcomes for note in o.notes]
    if others := summary.passed_over:
        names = ", ".join(path.name for path in others[:_MOST_NAMES])
        more = f" and {len(others) - _MOST_NAMES} more" * (len(others) > _MOST_NAMES)
        lines.append(f"Passed over, not being in a format that is read: {names}{more}")
    failed = sum(bool(outcome.error) for outcome in summary.outcomes)
    skipped = sum(outcome.skipped for outcome in summary.outcomes)
    counts = f"{len(summary.outcomes) - failed - skipped} written to {out}"
    counts += f", {skipped} skipped as already finished" * bool(skipped)
    lines.append(counts + f", {failed} failed" * bool(failed))
    if summary.settings and summary.settings.name != "settings.toml":
        lines.append(f"{out / 'settings.toml'} is kept as it is. Only --settings applies it.")
    saved = {"Settings": summary.settings, "Before and after": summary.page}
    return lines + [f"{title}: {path}" for title, path in saved.items() if path]
