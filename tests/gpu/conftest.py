"""These tests run on a GPU where there is one, and else under numba's CUDA simulator."""

import os
import subprocess
import sys
from functools import cache
from importlib.util import find_spec

import numba
import pytest


@cache
def has_hardware():
    probe = "from numba import cuda; raise SystemExit(not (cuda.is_available() and len(cuda.gpus)))"
    real = os.environ | {"NUMBA_ENABLE_CUDASIM": "0"}
    asked = subprocess.run([sys.executable, "-c", probe], env=real, capture_output=True)
    return bool(find_spec("numba_cuda")) and asked.returncode == 0


@pytest.fixture(scope="module")
def gpu():
    """Yields whether it is a real one."""
    if has_hardware():
        assert not numba.config.ENABLE_CUDASIM, "there is a GPU: unset NUMBA_ENABLE_CUDASIM"
        yield True
        return
    interval = sys.getswitchinterval()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUMBA_ENABLE_CUDASIM", "1")
        numba.config.reload_config()
        # The simulator has a Python thread for each of the GPU's, and polls them at barriers.
        sys.setswitchinterval(2e-4)
        yield False
    sys.setswitchinterval(interval)
    numba.config.reload_config()
