"""`raydenoise run`, `status` and `report`."""

from pathlib import Path
from typing import Annotated

import typer

from raydenoise.cli.stopping import resumable

Folder = Annotated[str, typer.Argument(metavar="DIR", help="A run folder, or s3:// or gs://.")]


def run(
    study: Annotated[Path, typer.Argument(metavar="STUDY.toml", help="The study file.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="The run folder, or s3:// or gs://.")],
    address: Annotated[
        str | None, typer.Option(metavar="ADDR", help="Join this Ray cluster: host:port, or auto.")
    ] = None,
    cpus: Annotated[
        int | None, typer.Option(min=1, help="CPUs for the embedded Ray. By default, all.")
    ] = None,
    device: Annotated[str, typer.Option(metavar="cpu|cuda", help="Where to evaluate.")] = "cpu",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the study and say what it would compute.")
    ] = False,
    restart: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Discard this run's rows first.")
    ] = None,
) -> None:
    """Run a study on Ray. Run it again to resume, or to compute what you have added."""
    with resumable(out):
        from raydenoise.api.run_study import preview_study, run_study
        from raydenoise.cli import tables
        from raydenoise.cli.progress import study_progress

        if dry_run:
            tables.print_preview(preview_study(study, out, device=device, restart=restart or ()))
            return
        with study_progress() as show:
            results = run_study(
                study,
                out,
                address=address,
                cpus=cpus,
                device=device,
                restart=restart or (),
                on_progress=show,
            )
    tables.print_results(results)
    tables.print_next_step(out)
    if results.failures:
        raise typer.Exit(1)


def status(folder: Folder) -> None:
    """Show how far a study is, and its results so far."""
    from raydenoise.api.results import load
    from raydenoise.cli import tables

    study = load(folder)
    tables.print_states(study)
    tables.print_results(study)


def report(folder: Folder) -> None:
    """Write report.html, with its tables and figures, into the run folder."""
    from raydenoise.api.results import load

    print(load(folder).report())
