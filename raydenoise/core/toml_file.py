"""Reads the TOML files that users write: studies and settings."""

import re
import tomllib
from pathlib import Path
from typing import Any

from raydenoise.core.errors import InputError


def read_toml(path: Path, kind: str, most_bytes: int) -> dict[str, Any]:
    try:
        if path.stat().st_size > most_bytes:
            raise InputError(f"it is larger than {most_bytes >> 20} MB, so it is no {kind}")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text, as TOML must be: save it as UTF-8") from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # Quoting the line shows up what cannot be seen, such as a no-break space.
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1][:200] if place else ""
        quoted = f" in {line!r}" if line else ""
        hint = "; write paths with / or in 'single quotes'" if "\\" in line else ""
        raise InputError(f"it is not valid TOML: {error}{quoted}{hint}") from None
