"""Numbers and labels as a reader should see them."""

import json
import math
from collections.abc import Iterable

from raydenoise.core.results import NO_ADDED_NOISE


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(names: Iterable[str], most: int = 15) -> str:
    items = list(names)
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def amount(value: float, sign: str = "") -> str:
    """Two decimals, or up to four where it takes them to show two digits."""
    value = round(value, 9)
    decimals = min(max(2, 1 - math.floor(math.log10(abs(value)))), 4) if value else 2
    return f"{value:{sign}z,.{decimals}f}".replace("-", "−")


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def p_clause(p: float) -> str:
    return f"p {p_value(p)}" if p < 0.001 else f"p = {p_value(p)}"


def setting(params: str) -> str:
    values = json.loads(params).items()
    return ", ".join(
        f"{name} = {v:.5g}" if type(v) is float else f"{name} = {v}" for name, v in values
    )


def place(dataset: str, image: object, noise: str) -> str:
    """A set has no image, and real pairs have no added noise."""
    parts = [dataset, image, None if noise == NO_ADDED_NOISE else noise]
    return ", ".join(part for part in parts if isinstance(part, str))


def printable(text: str) -> str:
    """Control characters, which a file name may hold, would garble a terminal or break XML."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)


def shorten(text: str, most: int) -> str:
    """Cuts the middle: names tend to differ at their ends."""
    half = (most - 1) // 2
    return printable(text if len(text) <= most else f"{text[:half]}…{text[-half:]}")
