"""Times every feature through every interface, and prints a Markdown table.

    python benchmarks/table [PATTERN] [--no-peers]

PATTERN is a regular expression for the start of a row, such as 'NLM|tune.*Ray.*large'.
docs/benchmarks.md explains the columns. It needs Linux, and an otherwise idle machine.
"""

import argparse
import compileall
import multiprocessing
import os
import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

import inputs  # noqa: E402
import rows  # noqa: E402
from lines import HEADING, compile_kernels, measured_line  # noqa: E402
from timing import processor  # noqa: E402


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    print(f"{processor()}, {len(os.sched_getaffinity(0))} cores\n\n{HEADING}", flush=True)
    # A process's peak memory survives a plain spawn, so each row forks from a lean server.
    context = multiprocessing.get_context("forkserver")
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / "counters").mkdir()
        os.environ["TABLE_COUNTERS"] = str(root / "counters")
        paths = [HERE, HERE.parent, os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, paths)))
        inputs.save_all(root)
        compileall.compile_dir(HERE.parents[1] / "raydenoise", quiet=1)  # as an install does
        compile_kernels(root)
        for number, row in enumerate(rows.ROWS):
            if re.match(options.pattern, str(row)):
                with (
                    ProcessPoolExecutor(1, context) as fresh,
                    tempfile.TemporaryDirectory(dir=root) as folder,
                ):
                    line = fresh.submit(measured_line, number, Path(folder), not options.no_peers)
                    print(line.result(), flush=True)


if __name__ == "__main__":
    main()
