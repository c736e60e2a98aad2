"""Working memory for kernels, which allocate none of their own."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from raydenoise.kernels.sizes import LANES

_LARGEST_KEPT = 2**22
_returned: deque[NDArray[np.float32]] = deque(maxlen=16)


def aligned_zeros(count: int) -> NDArray[np.float32]:
    """Floats that start on a cache line: a vector that straddles two costs two loads."""
    memory = np.zeros(count + LANES, np.float32)
    first = -memory.ctypes.data // memory.itemsize % LANES
    return memory[first : first + count]


@contextmanager
def scratch(count: int) -> Iterator[NDArray[np.float32]]:
    """Lends `count` aligned floats of any content.

    They are reused because fresh pages cost as much as filtering a small image.
    """
    try:
        memory = _returned.pop()
    except IndexError:
        memory = aligned_zeros(count)
    if memory.size < count:
        memory = aligned_zeros(count)
    yield memory[:count]
    if memory.size <= _LARGEST_KEPT:
        _returned.append(memory)
