"""One offline page that shows what a run did."""

from collections.abc import Sequence
from importlib.resources import files

import jinja2

from raydenoise.batch.outcome import FileOutcome


def page_text(outcomes: Sequence[FileOutcome]) -> str:
    template = files("raydenoise.batch").joinpath("page.html.j2").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(template).render(outcomes=outcomes)
