"""Counts the CPU time spent in kernels and file coding, in every process of a benchmark's row.

Python loads this file at start-up, since the table puts its folder on PYTHONPATH. Each thread adds
to a small mapped file of its own, which outlives a Ray worker that is killed.
"""

import dataclasses
import mmap
import os
import sys
import threading
import time
from importlib.machinery import PathFinder

_thread = threading.local()


def counted(function):
    def call(*arguments, **options):
        started = time.thread_time()
        try:
            return function(*arguments, **options)
        finally:
            _counter()[0] += time.thread_time() - started

    return call


def _counter():
    if not hasattr(_thread, "counter"):
        name = f"{os.environ['TABLE_COUNTERS']}/{os.getpid()}-{threading.get_ident()}"
        file = os.open(name, os.O_RDWR | os.O_CREAT)
        os.ftruncate(file, 8)
        _thread.counter = memoryview(mmap.mmap(file, 8)).cast("d")
        os.close(file)
    return _thread.counter


def _count_kernels(module):
    compile_kernel = module._compile
    module._compile = lambda *arguments: counted(compile_kernel(*arguments))


def _count_coding(module):
    read = counted(module.read_file)

    def read_file(*arguments):
        file = read(*arguments)
        return dataclasses.replace(file, write=counted(file.write))

    module.read_file = read_file


_HOOKS = {"raydenoise.kernels.compiling": _count_kernels, "raydenoise.data.read": _count_coding}


class _AfterImport:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name not in _HOOKS:
            return None
        spec = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (load(module), _HOOKS[name](module))
        return spec


if "TABLE_COUNTERS" in os.environ:
    sys.meta_path.insert(0, _AfterImport)
