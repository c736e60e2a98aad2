"""What became of each file, in plain values that the ledger, the table and the page share."""

import errno
from dataclasses import dataclass, field
from typing import Any, Self

from raydenoise.batch.choices import Choice, Verdict
from raydenoise.batch.parts import Kind
from raydenoise.batch.settings_file import entry_of
from raydenoise.core.errors import InputError

# Above it, a noise level that is 2% off would account for all the error that is left.
_HIGHEST_SURE_GAIN = 15


@dataclass(frozen=True)
class Result:
    """For one kind of image in a file."""

    channels: str
    noise: float | None
    choice: str
    gain: float | None
    entry: dict[str, Any] | None
    """For the settings file. None if the image was left alone."""
    preview: str | None
    """A PNG in Base64."""

    @classmethod
    def of(cls, kind: Kind, verdict: Verdict, preview: str | None) -> Self:
        sigma = verdict.noise.sigma if verdict.noise else None
        if verdict.choice and not verdict.reason:
            text, entry = _describe(verdict.choice), entry_of(verdict.choice)
            return cls(kind.channels, sigma, text, verdict.gain, entry, preview)
        return cls(kind.channels, sigma, f"left as it is: {verdict.reason}", None, None, None)

    @property
    def noise_text(self) -> str:
        return "" if self.noise is None else _short(self.noise)

    @property
    def gain_text(self) -> str:
        if self.gain is None:
            return ""
        return f"{self.gain:+.1f} dB" + " (unsure)" * (self.gain > _HIGHEST_SURE_GAIN)


@dataclass(frozen=True)
class FileOutcome:
    name: str
    results: list[Result] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    skipped: bool = False
    """It was finished in an earlier run."""

    @classmethod
    def from_earlier_run(cls, record: dict[str, Any]) -> Self:
        results = [Result(**result) for result in record["results"]]
        return cls(record["name"], results, record["notes"], skipped=True)


def describe_failure(error: Exception) -> str:
    if isinstance(error, InputError):
        return "; ".join(error.problems)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"the disk is full ({error.strerror})"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror + (f": {error.filename}" if error.filename else "")
    if isinstance(error, MemoryError):
        return "there is not enough memory for it"
    return f"{type(error).__name__}: {error}"


def _describe(choice: Choice) -> str:
    params = dict(choice.setting.params)
    name = str(params.pop("denoiser", choice.setting.denoiser)) + " in 3-D" * choice.in_3d
    values = [_parameter(key, value) for key, value in params.items() if value is not False]
    return "impulses removed, then " * choice.setting.impulses + f"{name} ({', '.join(values)})"


def _parameter(name: str, value: object) -> str:
    if isinstance(value, float):
        return f"{name}={_short(value)}"
    return name if value is True else f"{name}={value}"


def _short(number: float) -> str:
    """Three digits, and no exponent for a count from a 16-bit camera."""
    return f"{float(f'{number:.3g}'):g}"
