import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from raydenoise.core.threads import thread_map


def test_maps_within_maps_keep_order_and_share_the_threads():
    busy, counts = set(), []

    def leaf(number):
        busy.add(threading.get_ident())
        time.sleep(0.002)
        counts.append(len(busy))
        busy.remove(threading.get_ident())
        return number**2

    squares = thread_map(lambda count: thread_map(leaf, range(count), 3), [1, 30, 2, 30, 9], 3)
    assert squares == [[n**2 for n in range(count)] for count in [1, 30, 2, 30, 9]]
    assert max(counts) <= 3


def meet():
    """Returns only if two threads are at work together."""
    barrier = threading.Barrier(2, timeout=20)
    return sorted(thread_map(lambda _: barrier.wait(), "ab", 2))


def test_an_inner_map_takes_the_thread_that_the_outer_one_leaves():
    assert thread_map(lambda wanted: wanted and meet(), [True, False], 3) == [[0, 1], False]


def test_an_error_arrives_and_stops_the_rest():
    done = []

    def work(number):
        time.sleep(0.001)
        done.append(1 / (number - 3))

    with pytest.raises(ZeroDivisionError):
        thread_map(work, range(5000), 2)
    assert len(done) < 2500


def test_ctrl_c_stops_the_maps_within_other_threads():
    done, begun = [], threading.Event()

    def leaf(number):
        begun.set()
        done.append(time.sleep(0.001))

    def branch(_):
        if threading.current_thread() is threading.main_thread():
            begun.wait()
            raise KeyboardInterrupt
        thread_map(leaf, range(5000), 2)

    with pytest.raises(KeyboardInterrupt):
        thread_map(branch, "ab", 2)
    time.sleep(0.2)
    count = len(done)
    time.sleep(0.2)
    assert len(done) == count < 2500


def test_a_forked_process_has_threads_of_its_own():
    # Not from this process, in which other tests have left Ray's and Arrow's threads.
    script = """
import multiprocessing
from tests.core.test_threads import meet
meet()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply(meet) == [0, 1]
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)
