"""How kernels are compiled and cached.

numba's own cache misses edits to a callee in another file, and its index can be left wrong when
processes compile different signatures at once. So each kernel has one signature and a folder of
its own, below one named after all the kernel sources.
"""

import hashlib
import logging
import os
import stat
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from filelock import FileLock
from numba import types
from numba.core.registry import cpu_target

from raydenoise.core import stopwatch

Function = TypeVar("Function", bound=Callable[..., Any])

logger = logging.getLogger(__name__)

# No fast-math: the order of sums is part of the results. Fused multiply-adds are written out.
_OPTIONS = {"nogil": True, "error_model": "numpy"}
_COMPILING = threading.RLock()


def reads(dimensions: int, dtype: Any = types.float32) -> Any:
    """The type of a C-contiguous input. It admits the read-only arrays that Ray delivers."""
    return types.Array(dtype, dimensions, "C", readonly=True)


def writes(dimensions: int, dtype: Any = types.float32) -> Any:
    return types.Array(dtype, dimensions, "C")


def step(function: Function) -> Function:
    """A part of a kernel, inlined by LLVM. It cannot allocate, so it counts no references."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, _nrt=False, **options, **_OPTIONS))


def kernel(*argument_types: Any, variant: str = "") -> Callable[[Function], Function]:
    """A function that Python calls, compiled or loaded at its first call.

    A factory that closes over constants names them in `variant`. The caller supplies all memory.
    """

    def decorate(function: Function) -> Function:
        compiled = cache(lambda: _compile(function, argument_types, variant))
        return cast(Function, lambda *arguments: compiled()(*arguments))

    return decorate


def _compile(function: Callable[..., Any], argument_types: tuple[Any, ...], variant: str) -> Any:
    with own_cache(function, variant):
        dispatcher = numba.njit(function, cache=True, _nrt=False, no_cfunc_wrapper=True, **_OPTIONS)
        dispatcher.compile(argument_types)
    dispatcher.disable_compile()
    return dispatcher


@contextmanager
def own_cache(function: Callable[..., Any], variant: str) -> Iterator[None]:
    """What numba compiles in this block goes to this kernel's folder, or is loaded from there."""
    with _COMPILING, stopwatch.paused():
        folder = _cache_root() / f"{function.__module__}.{function.__name__}{variant}"
        # Of the processes that want a kernel at once, one compiles it and the others load it.
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                _announce()
            users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
            try:
                yield
            finally:
                numba.config.CACHE_DIR = users_folder


@cache
def _announce() -> None:
    logger.warning("raydenoise is compiling kernels for this machine. Later runs reuse them.")


@cache
def _cache_root() -> Path:
    # The cache's key ignores bounds checking, so the folder's name must not. Unlike processors
    # that share a home folder would race for one index, as unlike signatures do.
    processor = cpu_target.target_context.codegen().magic_tuple()
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK} {processor}".encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    for home in _homes():
        root = Path(home) / f"kernels-{digest.hexdigest()[:16]}"
        with suppress(OSError):
            root.mkdir(parents=True, exist_ok=True)
        if os.access(root, os.W_OK):
            break
    return root


def _homes() -> Iterator[str | Path]:
    """A container's user often has no home folder, and should still compile only once."""
    yield numba.config.CACHE_DIR or platformdirs.user_cache_dir("raydenoise")
    if os.name == "posix":
        own = Path(tempfile.gettempdir()) / f"raydenoise-{os.getuid()}"
        with suppress(OSError):
            own.mkdir(0o700, exist_ok=True)
            # Whoever can write to the cache can run code in this process.
            if own.lstat().st_uid == os.getuid() and own.lstat().st_mode == stat.S_IFDIR | 0o700:
                yield own
    yield tempfile.mkdtemp(prefix="raydenoise-")
