"""`raydenoise fetch`."""

from pathlib import Path
from typing import Annotated

import typer


def fetch(
    dataset: Annotated[str, typer.Argument(help="set12, bsd68, cbsd68, urban100 or polyu.")],
    to: Annotated[Path, typer.Option(metavar="DIR", help="The files go in DIR/DATASET.")],
) -> None:
    """Download a public benchmark set. Run it again to verify or complete one."""
    from rich.progress import Progress

    from raydenoise.cli.console import console
    from raydenoise.data import fetch as downloads

    out, errors = console(), console(stderr=True)
    out.soft_wrap = errors.soft_wrap = True
    about = downloads.describe(dataset)
    out.print(f"{dataset}: {about.content}")
    out.print(f"Credit: {about.credit}\nTerms:  {about.terms}\nSource: {about.source}")

    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Fetching", total=None)
        result = downloads.fetch(
            dataset, to, lambda done, total: bar.update(task, completed=done, total=total)
        )

    for name, new_name in result.set_aside.items():
        errors.print(f"{name} differed from the published file, and is kept as {new_name}")
    for name, reason in result.failed.items():
        errors.print(f"{name} failed: {reason}")
    out.print(
        f"{result.folder}: {len(result.downloaded)} downloaded, "
        f"{len(result.present)} already there, {len(result.failed)} failed"
    )
    if result.failed:
        errors.print("Run the same command again to fetch only what is missing.")
        raise typer.Exit(1)
