"""Every call to the GPU's driver: finding it, its memory, and launching kernels."""

import math
import threading
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from typing import Any

import numpy as np
from numba import config, cuda, types

from raydenoise.core import stopwatch
from raydenoise.core.devices import DeviceError
from raydenoise.core.image import Array
from raydenoise.kernels.compiling import own_cache

DeviceArray = Any
"""Always flat, so that no launch depends on strides."""

FLOATS, INTEGERS = types.float32[::1], types.int32[::1]
THREADS = 64
"""In every block. Two warps wait little for each other at a barrier."""

# A process holds about four such lots at most, and several processes share a card.
_LOTS_PER_CARD = 16
# Indices then fit 32 bits.
_MOST_FLOATS_PER_LOT = 2**28

# numba marks the driver as started before it is, and a second thread would find no GPU.
_STARTING = threading.Lock()

_selected = 0
_resident: dict[Hashable, DeviceArray] = {}


@contextmanager
def _driver() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise DeviceError(f"the GPU failed: {type(error).__name__}: {error}") from error


@cache
def gpu_count() -> int:
    """Raises `DeviceError` rather than return 0."""
    with _STARTING, stopwatch.paused():
        try:
            count = len(cuda.gpus)
        except Exception as error:
            count, cause = 0, " ".join(str(error).split())
        else:
            cause = "the driver lists none"
        if not count:
            raise DeviceError(
                "device 'cuda' needs an NVIDIA GPU and its driver, and `nvidia-smi` should list "
                f"it. Install the driver, or use device 'cpu'. The cause: {cause}"
            )
        if not cuda.is_available():
            raise DeviceError("CUDA's compiler library is missing: pip install 'raydenoise[gpu]'")
        return count


@contextmanager
def selected(index: int) -> Iterator[None]:
    """Works on another GPU than the first. A Ray node may declare more than it has."""
    global _selected
    before, _selected = _selected, index % gpu_count()
    try:
        with ExitStack() as contexts:
            with _driver():
                contexts.enter_context(cuda.gpus[_selected])
            yield
    finally:
        _selected = before


@cache
def floats_per_lot() -> int:
    """The most that one image, the results of one launch, or all resident images may take."""
    gpu_count()
    with stopwatch.paused(), _driver():
        total = cuda.current_context().get_memory_info().total
    return int(min(total / 4 / _LOTS_PER_CARD, _MOST_FLOATS_PER_LOT))


def allocate(size: int) -> DeviceArray:
    with _driver():
        return cuda.device_array(size, np.float32)


def upload(values: Array) -> DeviceArray:
    with _driver():
        return cuda.to_device(np.ascontiguousarray(values).reshape(-1))


def download(values: DeviceArray) -> Array:
    """Waits for the kernels that were launched before."""
    with _driver():
        return values.copy_to_host()


def resident(source: Array, form: Hashable = None, made: Callable[[], Array] | None = None) -> Any:
    """A copy of `source`, or of a `form` that is `made` from it, kept while `source` lives.

    The source must not change in that time.
    """
    key = (id(source), form, _selected)
    if (found := _resident.get(key)) is None:
        values = made() if made else source
        if values.size + sum(kept.size for kept in _resident.copy().values()) > floats_per_lot():
            _resident.clear()
        found = _resident[key] = upload(values)
        weakref.finalize(source, _resident.pop, key, None).atexit = False
    return found


class Kernel:
    """Compiled for one signature, or loaded, at its first launch. A block has `THREADS` threads."""

    def __init__(
        self, function: Callable[..., None], argument_types: tuple[Any, ...], variant: str
    ) -> None:
        self._function, self._argument_types, self._variant = function, argument_types, variant

    def compile(self, cache: bool = False) -> Any:
        # Without link-time optimisation, the PTX that the tests read is what runs.
        signature = types.void(*self._argument_types)
        return cuda.jit(signature, lto=False, cache=cache)(self._function)

    @cached_property
    def _compiled(self) -> Any:
        if config.ENABLE_CUDASIM:
            return cuda.jit(self._function)
        with own_cache(self._function, self._variant):
            return self.compile(cache=True)

    def launch(self, blocks: tuple[int, int], *arguments: Any) -> None:
        for expected, argument in zip(self._argument_types, arguments, strict=True):
            # With a signature given, numba would pass any array as if it had that type.
            if expected in (FLOATS, INTEGERS):
                assert (argument.dtype.name, argument.ndim) == (expected.dtype.name, 1)
        with _driver(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Grid size")  # a small image is no mistake
            self._compiled[blocks, THREADS](*arguments)


def kernel(*argument_types: Any, variant: str = "") -> Callable[[Callable[..., None]], Kernel]:
    """A factory that closes over constants names them in `variant`."""
    return lambda function: Kernel(function, argument_types, variant)


def integer_fields(record: Any) -> Any:
    """The type of a named tuple of 32-bit integers."""
    return types.NamedUniTuple(types.int32, len(record._fields), record)


def blocks_for(count: int, per_block: int) -> int:
    return math.ceil(count / per_block)
