"""Each run is a fresh process, because numba reads its settings once."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import raydenoise as rd

SETTING = {"h": 14, "patch_size": 4, "patch_distance": 17}
SCRIPT = f"""
import sys, numpy, raydenoise
numpy.save(sys.argv[2], raydenoise.nlm(numpy.load(sys.argv[1]), **{SETTING}))
"""
IMAGE = np.random.default_rng(0).normal(100, 15, (21, 32))


def run(folder, **environment):
    """The filtered image, and whether kernels were compiled for it."""
    np.save(folder / "in.npy", IMAGE)
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT, folder / "in.npy", folder / "out.npy"],
        env={**os.environ, "NUMBA_CACHE_DIR": str(folder), "NUMBA_DEBUG_CACHE": "1", **environment},
        cwd=Path(rd.__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    compiled = "data saved" in process.stdout
    assert ("compiling" in process.stderr) == compiled
    return np.load(folder / "out.npy"), compiled


def test_a_second_process_compiles_nothing(tmp_path):
    (first, compiled), (second, compiled_again) = run(tmp_path), run(tmp_path)
    assert compiled and not compiled_again
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(("mode", "compiles_again"), [(0o700, False), (0o777, True)])
def test_without_a_home_only_a_private_temporary_folder_is_reused(tmp_path, mode, compiles_again):
    (tmp_path / f"raydenoise-{os.getuid()}").mkdir()
    (tmp_path / f"raydenoise-{os.getuid()}").chmod(mode)
    homeless = {"NUMBA_CACHE_DIR": os.devnull, "TMPDIR": str(tmp_path)}
    assert [run(tmp_path, **homeless)[1] for _ in range(2)] == [True, compiles_again]


def test_planning_a_search_loads_no_numba():
    script = "import sys, raydenoise.api.run_study, raydenoise.denoisers.auto; print(*sys.modules)"
    root = Path(rd.__file__).parents[1]
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True).split()
    assert "raydenoise.denoisers.gsr" in loaded and "numba" not in loaded


@pytest.mark.parametrize("environment", [{"NUMBA_CPU_NAME": "generic"}, {"NUMBA_BOUNDSCHECK": "1"}])
def test_a_plain_processor_and_checked_bounds_give_the_same_image(tmp_path, environment):
    result, _ = run(tmp_path, **environment)
    np.testing.assert_allclose(result, rd.nlm(IMAGE, **SETTING), rtol=0, atol=1e-3)
