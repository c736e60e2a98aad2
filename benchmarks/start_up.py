"""How long a new process takes, and how long the one-off compilation does."""

import compileall
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import processor, seconds

import raydenoise as rd

PICTURE = "import numpy, raydenoise as rd; x = numpy.random.default_rng(0).normal(size=(256, 256))"
COMMANDS = {
    "import raydenoise": ["-c", "import raydenoise"],
    "raydenoise --help": ["-m", "raydenoise", "--help"],
    "a first rd.nlm": ["-c", f"{PICTURE}; rd.nlm(x, h=1)"],
    "a first rd.tune": ["-c", f"{PICTURE}; rd.tune(x)"],
}

print(processor())
compileall.compile_dir(Path(rd.__file__).parent, quiet=1)  # as an install does
for name, words in COMMANDS.items():
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        run = partial(
            subprocess.run,
            [sys.executable, *words],
            env=environment,
            capture_output=True,
            check=True,
        )
        cold = seconds(run, 1)
        print(f"{name}: {seconds(run, 5):.2f} s, and {cold:.1f} s with nothing compiled")
