"""What the study file says about its denoisers and optimizers."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

BLIND = "blind"


def natural(label: str) -> list[str | int]:
    """A sorting key that puts "sigma 5" before "sigma 10"."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", label))]


class Design:
    def __init__(self, config: Mapping[str, Any]) -> None:
        self._objective = config.get("objective")
        self._entries = {
            kind: {entry.get("label") or entry["name"]: entry for entry in config.get(kind, [])}
            for kind in ("denoisers", "optimizers")
        }

    def in_order(self, kind: str, labels: Iterable[str]) -> list[str]:
        """The distinct labels as the study file lists them, then those that it does not list."""
        present = set(labels)
        listed = [label for label in self._entries[kind] if label in present]
        return listed + sorted(present - set(listed), key=natural)

    def objective(self, denoiser: str, has_reference: bool) -> str:
        own = self._entries["denoisers"].get(denoiser, {}).get("objective")
        name = str(own or self._objective or "psnr")
        # "psnr" is also how the default is recorded, and without a reference the default is blind.
        return BLIND if name == "psnr" and not has_reference else name

    def has_own_space(self, optimizer: str) -> bool:
        return self._entries["optimizers"].get(optimizer, {}).get("space") is not None

    def blind_twins(self) -> list[tuple[str, str]]:
        """Pairs of entries that differ only in that the second is tuned blind."""
        entries = {
            label: {key: value for key, value in entry.items() if key not in ("label", "objective")}
            for label, entry in self._entries["denoisers"].items()
        }
        blind = [label for label in entries if self.objective(label, True) == BLIND]
        return [
            (sighted, twin)
            for twin in blind
            for sighted in entries
            if sighted not in blind and entries[sighted] == entries[twin]
        ]
