"""One candidate fills memory until Ray's monitor kills its worker.

    python benchmarks/out_of_memory.py    # needs 8 GB free

The monitor's threshold is set 3 GB above what the machine uses now, so nothing else is at risk.
"""

import json
import os
import tempfile
from pathlib import Path

import cluster_rig as rig
import psutil

import raydenoise as rd

GREEDY = """
def greedy(image, weight, pause):
    held = []
    for _ in range(100 * (weight == {weight})):
        held.append(b"x" * 60_000_000)
        time.sleep(0.05)
    return image * weight
"""
KEYS, VICTIM = {"images": 1, "budget": 30, "optimizers": ["random"]}, 25

with tempfile.TemporaryDirectory() as name:
    folder, memory = Path(name), psutil.virtual_memory()
    calm = rig.run_in_process(rig.cheap_study(folder, **KEYS), folder / "calm").trials
    code = GREEDY.format(weight=json.loads(calm["params"][VICTIM])["weight"])
    study = rig.cheap_study(folder, code=code, denoiser={"function": "own:greedy"}, **KEYS)
    os.environ["RAY_memory_usage_threshold"] = str(1 - (memory.available - 3e9) / memory.total)  # noqa: SIM112
    trials = rd.run_study(study, folder / "out").trials
assert trials.index[trials["status"].eq("failed")].tolist() == [VICTIM], trials["error"]
assert trials["loss"].drop(VICTIM).equals(calm["loss"].drop(VICTIM))
print(f"Only that candidate failed: {trials['error'][VICTIM]}")
