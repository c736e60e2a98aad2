"""Serial numba kernels: no I/O and no threads.

Write `kernels.nlm.filter_tile(...)` in the layers above. A module then loads at its first use, so
a process that only plans or steers a search never imports numba.
"""

import threading
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from raydenoise.core import stopwatch

if TYPE_CHECKING:
    from raydenoise.kernels import filters, gsr, metrics, nlm, spectra

__all__ = ["filters", "gsr", "metrics", "nlm", "spectra"]

# numba's modules import each other in circles, which two threads must not enter at once.
_IMPORTING = threading.RLock()


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with _IMPORTING, stopwatch.paused():
        return import_module(f"{__name__}.{name}")
