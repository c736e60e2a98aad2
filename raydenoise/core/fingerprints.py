"""What a user's function rests on, so that a run folder notices an edit."""

import dis
import hashlib
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from raydenoise.core.functions import is_installed


def describe(function: Callable[..., Any]) -> dict[str, str]:
    """Its name, and a hash of its own source."""
    return {
        "function": getattr(function, "__name__", type(function).__name__),
        "source": _digest(_source(function).encode()),
    }


def surroundings(function: Callable[..., Any]) -> dict[str, str]:
    """The constants and the user's other functions that it reads, by name.

    Lists, dicts and other objects are left out, as they may be caches or logs that it fills.
    """
    found: dict[str, str] = {}
    waiting: list[tuple[str, Any]] = [("", function)]
    seen: set[int] = set()
    for name, value in waiting:
        if isinstance(value, partial):
            waiting += [
                (name, value.func),
                *((f"{name}.{k}", v) for k, v in value.keywords.items()),
            ]
            waiting += [(f"{name}.{index}", given) for index, given in enumerate(value.args)]
        elif isinstance(value, FunctionType):
            if id(value) not in seen and not is_installed(value.__code__.co_filename):
                seen.add(id(value))
                found[name] = _digest(_source(value).encode())
                waiting += [(f"{name}.{key}", read) for key, read in _read_by(value)]
        elif isinstance(value, np.ndarray) and value.size > 1 and value.dtype.kind in "buifc":
            found[name] = _digest(value.tobytes())
        elif _is_constant(value):
            found[name] = repr(value)
    return {name.lstrip("."): text for name, text in found.items() if name}


def _read_by(function: FunctionType) -> Iterator[tuple[str, Any]]:
    steps = list(_instructions(function.__code__))
    written = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    names = dict.fromkeys(
        s.argval for s in steps if s.opname.startswith("LOAD") and s.opcode in dis.hasname
    )
    scope = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            scope[name] = cell.cell_contents
    for name, parameter in inspect.signature(function).parameters.items():
        scope.setdefault(name, parameter.default)
    for name, value in scope.items():
        if isinstance(value, ModuleType) and not is_installed(getattr(value, "__file__", None)):
            yield from ((f"{name}.{key}", vars(value)[key]) for key in names if key in vars(value))
        elif name not in written:
            yield name, value


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _is_constant(value: Any) -> bool:
    if isinstance(value, str):
        return os.sep not in value  # A study may be moved.
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, int | float | np.number)


def _source(function: Callable[..., Any]) -> str:
    with suppress(OSError, TypeError):  # Built-ins and interactive functions have no source.
        return inspect.getsource(function)
    return ""


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
