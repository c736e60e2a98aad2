import time

from raydenoise.core import stopwatch


def test_the_clocks_stand_still_through_pauses_that_overlap():
    first, second = stopwatch.paused(), stopwatch.paused()
    first.__enter__()
    stopped = stopwatch.wall_seconds(), stopwatch.cpu_seconds()
    second.__enter__()
    first.__exit__(None, None, None)
    time.sleep(0.01)
    assert (stopwatch.wall_seconds(), stopwatch.cpu_seconds()) == stopped
    second.__exit__(None, None, None)
    time.sleep(0.01)
    assert stopwatch.wall_seconds() > stopped[0]
