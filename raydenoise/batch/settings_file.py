"""The settings file: TOML that users may edit, and that every later release must still open."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from raydenoise.batch.choices import Choice
from raydenoise.batch.parts import Kind
from raydenoise.core.errors import InputError, Problems, require_integer, unknown
from raydenoise.core.toml_file import read_toml
from raydenoise.tuning.setting import Setting

VERSION = 1

_LARGEST_FILE = 2**28
_HEADING = f"""\
# Apply these settings to new images with: raydenoise denoise IMAGES --out DIR --settings FILE
# Strengths and noise levels are in the images' own units. You may edit them.
version = {VERSION}
"""


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    file: str | None = None
    channels: str = Field(pattern=r"^(grey|colour|channel \d+ of \d+|\d+ samples)$")
    dtype: str = Field(pattern=r"^(bool|u?int\d+|float\d+)$")
    has_depth: bool = False
    in_3d: bool = False
    denoiser: str
    impulses: bool = False
    params: dict[str, Any] = Field(default_factory=dict)
    noise: dict[str, Any]


def entry_of(choice: Choice) -> dict[str, Any]:
    return choice.kind._asdict() | {"in_3d": choice.in_3d} | choice.setting.to_record()


def settings_text(entries: Iterable[Mapping[str, Any]]) -> str:
    return "\n".join([_HEADING, *("\n".join(_lines(entry)) + "\n" for entry in entries)])


def _lines(entry: Mapping[str, Any]) -> Iterator[str]:
    yield "[[setting]]"
    params = dict(entry["params"])
    if params.get("denoiser", "none") != "none":  # The winner of "auto" is easier to edit by name.
        entry = {**entry, "denoiser": params.pop("denoiser"), "params": params}
    for key, value in entry.items():
        pairs = value.items() if isinstance(value, Mapping) else [("", value)]
        for inner, plain in pairs:
            # JSON's numbers, booleans, arrays and strings are TOML's too, but for this character.
            text = json.dumps(plain, ensure_ascii=False).replace("\x7f", "\\u007f")
            yield f"{key}{'.' * bool(inner)}{inner} = {text}"


def read_settings(path: Path) -> list[Choice]:
    problems = Problems()
    choices = []
    with problems.at(str(path)):
        for number, entry in enumerate(_entries(path), 1):
            with problems.at(f"{path}: setting {number}"):
                choices.append(_choice(entry))
    problems.raise_any()
    return choices


def _entries(path: Path) -> list[Any]:
    table = read_toml(path, "settings file", _LARGEST_FILE)
    if "version" not in table:
        raise InputError("it is not a settings file: it has no version")
    if require_integer("version", table["version"], 1) > VERSION:
        raise InputError(f"it has version {table['version']}: upgrade raydenoise to read it")
    for key in table.keys() - {"version", "setting"}:
        raise InputError(unknown("key", key, ["version", "setting"]))
    if not isinstance(table.get("setting"), list) or not table["setting"]:
        raise InputError("it holds no [[setting]]")
    return list(table["setting"])


def _choice(table: Any) -> Choice:
    try:
        entry = _Entry.model_validate(table)
    except ValidationError as error:
        raise InputError(*map(_problem, error.errors())) from None
    kind = Kind(entry.channels, entry.dtype, entry.has_depth)
    return Choice(kind, Setting.from_record(entry.model_dump()), entry.in_3d, entry.file)


def _problem(error: Mapping[str, Any]) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return unknown("key", key, _Entry.model_fields)
    return f"{key}: {error['msg'].lower()}"
