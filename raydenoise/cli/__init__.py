"""The command line: argument parsing and printing only. Each command imports what it needs."""

import gc
import io
import sys
from typing import Annotated

import typer

import raydenoise
from raydenoise.cli.denoise import denoise
from raydenoise.cli.fetch import fetch
from raydenoise.cli.study import report, run, status
from raydenoise.core.errors import InputError

_OBJECTS_BETWEEN_COLLECTIONS = 20_000

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (denoise, run, status, report, fetch):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(raydenoise.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find the best settings for classical image denoisers, on a laptop or a Ray cluster."""


def main() -> None:
    # Imports make objects by the hundred thousand, and none of them is garbage.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # A name that the terminal cannot encode must not end a finished job with a traceback.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="raydenoise")
    except InputError as error:
        for problem in error.problems:
            print(f"error: {problem}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
    finally:
        gc.freeze()  # or Python would go through them all again before it exits
