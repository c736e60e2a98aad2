"""What one call costs, over all the processes that it sets to work."""

import os
import resource
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

_SECONDS_OF_REPEATS = 1.0


class Cost(NamedTuple):
    wall: float
    """Of the quickest call. The others are means."""
    cpu: float
    inside: float
    """The CPU time in kernels and file coding."""


def cost_of(call):
    """A short call is repeated. CPU time is the whole machine's, which must be otherwise idle."""
    walls, cpu, inside = [], _machine_cpu(), _inside()
    while sum(walls) < _SECONDS_OF_REPEATS:
        started = time.perf_counter()
        call()
        walls.append(time.perf_counter() - started)
    return Cost(min(walls), (_machine_cpu() - cpu) / len(walls), (_inside() - inside) / len(walls))


@contextmanager
def peak_memory(with_this_process):
    """Yields a list whose largest entry is the peak of resident bytes, summed over processes."""
    samples, done, this = [0], threading.Event(), psutil.Process()

    def watch():
        while not done.wait(0.1):
            with suppress(psutil.Error):
                family = this.children(recursive=True) + [this] * with_this_process
                samples.append(sum(member.memory_info().rss for member in family))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()
    who = resource.RUSAGE_SELF if with_this_process else resource.RUSAGE_CHILDREN
    samples.append(1024 * resource.getrusage(who).ru_maxrss)


def _machine_cpu():
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def _inside():
    files = Path(os.environ["TABLE_COUNTERS"]).iterdir()
    return sum(np.fromfile(file).sum() for file in files)
