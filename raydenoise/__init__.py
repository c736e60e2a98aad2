"""Finds the best settings for classical image denoisers."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Names load on first use, so that importing the package costs neither numba nor Ray.
_HOMES = {
    "Choice": "core.space",
    "Float": "core.space",
    "Int": "core.space",
    "InputError": "core.errors",
    "NoiseModel": "core.noise",
    "estimate_noise": "api.estimate_noise",
    "gsr": "api.gsr",
    "nlm": "api.nlm",
    "tune": "api.tune",
    "load": "api.results",
    "run_study": "api.run_study",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
