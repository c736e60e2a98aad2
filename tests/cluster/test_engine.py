"""Studies on a Ray that this process has started, as a user's own script would."""

import importlib
import itertools
import json
import logging
import shutil
import sys
import threading

import numpy as np
import pytest
import ray
from pandas.testing import assert_frame_equal

import raydenoise as rd
from benchmarks import cluster_rig as rig
from raydenoise.cluster import backend
from raydenoise.cluster.mapping import RayMapper
from raydenoise.cluster.populations import Populations
from raydenoise.cluster.session import connect


@pytest.fixture(scope="module", autouse=True)
def own_ray():
    with connect(cpus=2):
        yield
        assert ray.is_initialized()


def weights(trials):
    return trials["params"].map(lambda text: json.loads(text)["weight"])


def test_each_image_enters_the_object_store_once_and_leaves_it(tmp_path, monkeypatch):
    keys, identities, held = [], set(), []
    put, worker = ray.put, ray._private.worker.global_worker.core_worker

    def watched_put(sample):
        reference = put(sample)
        keys.append(sample.key)
        identities.add(reference.hex())
        return reference

    def count_held(progress=None):
        known = {key.decode() for key in worker.get_all_reference_counts()}
        held.append(len(identities & known))
        return held[-1]

    monkeypatch.setattr(ray, "put", watched_put)
    study = rig.cheap_study(tmp_path, images=120, budget=20)
    assert not rd.run_study(study, tmp_path / "out", on_progress=count_held).failures
    assert len(keys) == len(set(keys)) == 120
    assert 0 < max(held) < 80
    rig.wait_until(lambda: count_held() == 0, 30)


def test_a_set_gives_the_rows_that_it_gives_in_process(tmp_path):
    study = rig.cheap_study(tmp_path, images=4, scope="set", folds=2)
    there, here = rd.run_study(study, tmp_path / "a"), rig.run_in_process(study, tmp_path / "b")
    for table in ("trials", "folds"):
        first, second = (
            getattr(s.results, table).drop(columns="cpu_seconds") for s in (there, here)
        )
        assert len(first) > 300
        assert_frame_equal(first, second, check_exact=True)


class Impatient(Populations):
    def __init__(self):
        from raydenoise.cluster import patience

        patience._LEAST_SECONDS, patience._TIMES_THE_SLOWEST = 2, 2
        patience._GROWTH_PER_STRIKE = 1.1
        super().__init__()


@pytest.mark.parametrize(
    ("misdeed", "timeout"),
    [
        ("os.kill(os.getpid(), signal.SIGSEGV)", {}),
        ("sum(range(10**15))", {"timeout": 2}),
        ("time.sleep(10**6)", {}),
    ],
)
def test_a_fatal_candidate_fails_alone_after_three_tries(tmp_path, monkeypatch, misdeed, timeout):
    monkeypatch.setattr(backend, "_ACTOR", ray.remote(num_cpus=0)(Impatient))
    keys = {"images": 1, "budget": 30, "optimizers": ["random"]}
    calm = rig.run_in_process(rig.cheap_study(tmp_path / "calm", **keys), tmp_path / "a").trials
    code = f"""
import os, resource, signal

def fatal(image, weight, pause):
    if weight == {weights(calm)[25]}:
        with open({str(tmp_path / "tries")!r}, "a") as tries:
            tries.write(".")
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        {misdeed}
    return image * weight
"""
    study = rig.cheap_study(
        tmp_path, code=code, denoiser={"function": "own:fatal"}, **keys, **timeout
    )
    trials = rd.run_study(study, tmp_path / "b").trials
    assert trials.index[trials["status"].eq("failed")].tolist() == [25]
    assert "3 times" in trials["error"][25]
    assert len((tmp_path / "tries").read_text()) in (3, 4)  # perhaps once with its batch
    assert trials["loss"].drop(25).equals(calm["loss"].drop(25))


@pytest.mark.parametrize("need", [{"gpus": 1}, {"cpus": 3}, {"memory_gb": 100_000}])
def test_a_need_that_no_node_meets_is_refused_by_name(tmp_path, need):
    with pytest.raises(rd.InputError, match=f"'own' needs .*{next(iter(need))} = "):
        rd.run_study(rig.cheap_study(tmp_path, denoiser=need), tmp_path / "out")


def test_declared_needs_are_reserved(tmp_path):
    code = """
def reserved(image, weight, pause):
    import ray, threadpoolctl
    assert {library["num_threads"] for library in threadpoolctl.threadpool_info()} == {2}
    assert ray.get_runtime_context().get_assigned_resources() == {"CPU": 2, "memory": 2**28}
    return image * weight
"""
    entry = {"function": "own:reserved", "cpus": 2, "memory_gb": 0.25}
    study = rig.cheap_study(tmp_path, code=code, denoiser=entry, budget=10)
    assert rd.run_study(study, tmp_path / "out").trials["status"].eq("ok").all()


@pytest.mark.parametrize("unpicklable", ["", "with LOCK: pass"])
def test_own_files_travel_to_workers(tmp_path, unpicklable):
    """With lazy and relative imports, a cached function, and a global that cannot be pickled."""
    source, loads = tmp_path / "source", tmp_path / "loads"
    code = f"""
import functools, os, threading
LOCK = threading.Lock()

@functools.cache
def model():
    with open({str(loads)!r}, "a") as file:
        print(os.getpid(), file=file)
    from own_tools.scaling import scaled
    return scaled

def travelling(image, weight, pause):
    {unpicklable}
    return model()(image, weight)
"""
    study = rig.cheap_study(tmp_path, code=code, denoiser={"function": "own:travelling"})
    (source := tmp_path / "own_tools").mkdir()
    (source / "scaling.py").write_text(
        "from .constants import ONE\ndef scaled(image, weight): return image * weight * ONE"
    )
    (source / "constants.py").write_text("ONE = 1")

    def remove_files(progress):
        shutil.rmtree(source, ignore_errors=True)
        (tmp_path / "own.py").unlink(missing_ok=True)

    trials = rd.run_study(study, tmp_path / "out", on_progress=remove_files).trials
    assert len(trials) == 160 and trials["status"].eq("ok").all()
    assert np.allclose(trials["loss"], abs(weights(trials) - 0.3), atol=1e-6)
    processes = loads.read_text().split()
    assert len(processes) == len(set(processes))


def test_workers_do_not_take_a_later_image_for_the_one_that_they_remember():
    for seed in range(3):
        noisy, clean = np.random.default_rng(seed).normal(100, 10, (2, 40, 40))
        here, there = (
            rd.tune(noisy, clean=clean, denoiser="gaussian", address=address).trials
            for address in (None, "auto")
        )
        assert_frame_equal(
            *(t.drop(columns="cpu_seconds") for t in (here, there)), check_exact=True
        )


def test_a_closure_travels_with_its_large_state():
    table = np.full(100_000, 0.5)
    clean = np.random.default_rng(0).uniform(50, 100, (16, 16))
    best = rd.tune(
        4 * clean,
        clean=clean,
        denoiser=lambda image, weight: image * weight * table[-1],
        space={"weight": rd.Choice([0.25, 0.5, 1.0])},
        address="auto",
    )
    assert best.params == {"weight": 0.5}


def test_a_function_that_cannot_travel_is_refused():
    lock, image = threading.Lock(), np.random.default_rng(0).random((16, 16))

    def locked(image, weight):
        with lock:
            return image * weight

    with pytest.raises(rd.InputError, match="'locked' cannot be sent"):
        rd.tune(
            image, clean=image, denoiser=locked, space={"weight": rd.Float(0, 1)}, address="auto"
        )


def test_a_library_that_workers_lack_stops_the_run_and_stores_no_failure(tmp_path, monkeypatch):
    (tmp_path / "library").mkdir()
    (tmp_path / "library" / "drivers_only.py").write_text("ONE = 1")
    monkeypatch.syspath_prepend(tmp_path / "library")
    importlib.invalidate_caches()
    code = "import drivers_only\ndef needy(image, weight, pause): return image * drivers_only.ONE"
    study = rig.cheap_study(tmp_path, 1, code=code, denoiser={"function": "own:needy"})
    finished = rd.run_study(study, tmp_path / "out")
    del sys.modules["drivers_only"]
    assert len(finished.failures) == 2 and "drivers_only" in finished.failures[0]
    assert finished.trials.empty


def test_a_warning_from_workers_is_shown_once(tmp_path, caplog):
    code = """
import logging

def noisy(image, weight, pause):
    logging.getLogger("raydenoise.kernels").warning("something is compiling")
    return image * weight
"""
    with caplog.at_level(logging.WARNING):
        study = rig.cheap_study(tmp_path, code=code, denoiser={"function": "own:noisy"})
        rd.run_study(study, tmp_path / "out")
    assert caplog.messages.count("something is compiling") == 1


def test_the_example_of_own_denoisers_beats_the_noisy_input(tmp_path):
    text = (rig.ROOT / "conf" / "own-denoisers.toml").read_text()
    (tmp_path / "small.toml").write_text(text.replace("crop = 256", "crop = 48"))
    study = rd.run_study(tmp_path / "small.toml", tmp_path / "out")
    best = study.best.merge(study.inputs, on=["dataset", "image", "noise"])
    assert study.trials["status"].eq("ok").all()
    assert set(best["denoiser"]) == {"tv", "wavelet", "nlm"}
    assert (best["psnr"] > best["noisy_psnr"] + 2).all()


def test_the_map_keeps_order_and_takes_items_as_needed():
    numbers = itertools.count()
    results = RayMapper().map(lambda number, threads: number**2, numbers)
    assert list(itertools.islice(results, 10)) == [number**2 for number in range(10)]
    results.close()
    assert next(numbers) <= 14


def test_a_lone_item_gets_the_cpus_that_several_would_share():
    def given(item, threads):
        return threads, ray.get_runtime_context().get_assigned_resources()["CPU"]

    rig.wait_until(lambda: ray.available_resources().get("CPU") == 2)
    assert list(RayMapper().map(given, "a")) == [(2, 2)]
    assert list(RayMapper().map(given, "ab")) == [(1, 1), (1, 1)]
