"""Clusters of several nodes on loopback, which come and go."""

import logging
import subprocess
import sys
from collections import defaultdict

import psutil
import pytest
import ray

import raydenoise as rd
from benchmarks import cluster_rig as rig
from raydenoise.cluster import backend, nodes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it watches Linux processes")

LOGGING_ITS_NODE = """
import os, ray

def located(image, weight, pause):
    with open({log!r}, "a") as log:
        print(ray.get_runtime_context().get_node_id(), file=log)
    while os.path.exists({hold!r}):
        time.sleep(0.05)
    time.sleep(pause)
    return image * weight
"""


@pytest.fixture(scope="module")
def running_head():
    with rig.loopback_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(running_head):
    yield running_head
    for node in list(running_head.worker_nodes):
        running_head.remove_node(node)


def located_study(folder, **keys):
    (folder / "log").touch()
    code = LOGGING_ITS_NODE.format(log=str(folder / "log"), hold=str(folder / "hold"))
    return rig.cheap_study(folder, code=code, denoiser={"function": "own:located"}, **keys)


def visits(folder):
    return (folder / "log").read_text().split()


def node_with(cluster, monkeypatch, folder, package, version):
    (folder / package).mkdir()
    (folder / package / "sitecustomize.py").write_text(
        f"import {package}\n{package}.__version__ = {version!r}"
    )
    with monkeypatch.context() as changed:
        changed.setenv("PYTHONPATH", f"{folder / package}:{rig.ROOT}")
        return rig.add_node(cluster)


def test_a_head_without_cpus_waits_for_a_stated_time(cluster, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(nodes, "WAIT_FOR_NODES_SECONDS", 1)
    with pytest.raises(rd.InputError, match=r"'own' needs cpus = 1.*after 1 s"):
        rd.run_study(rig.cheap_study(tmp_path), tmp_path / "out", address=cluster.address)
    assert "waiting up to 1 s" in caplog.text
    assert not ray.is_initialized()


def test_nodes_that_join_later_are_used(cluster, tmp_path):
    study = located_study(tmp_path, images=12, budget=10, pause=0.01)
    added = []

    def grow(progress):
        if len(added) == len(set(visits(tmp_path))) < 2:
            (tmp_path / "hold").touch()
            added.append(rig.add_node(cluster, wait=False).node_id)
        if len(set(visits(tmp_path))) == 2:
            (tmp_path / "hold").unlink(missing_ok=True)

    finished = rd.run_study(study, tmp_path / "out", address=cluster.address, on_progress=grow)
    assert len(finished.trials) == 240 and not finished.failures
    assert set(visits(tmp_path)) == set(added) and len(added) == 2


def test_runs_under_way_move_to_the_actors_of_a_grown_cluster(cluster, tmp_path, monkeypatch):
    code = f"""
import os

def dawdling(image, weight, pause):
    time.sleep(0.1 * os.path.exists({str(tmp_path / "slowly")!r}))
    return image * weight
"""
    keys = {"images": 1, "repeats": 2, "budget": 400}
    study = rig.cheap_study(tmp_path, code=code, denoiser={"function": "own:dawdling"}, **keys)
    rig.run_in_process(study, tmp_path / "calm")
    hosts_of, hear_from = defaultdict(set), backend.RayBackend._hear_from

    def overhear(self, host):
        events = hear_from(self, host)
        for event in events:
            hosts_of[event.run].add(host)
        return events

    def moved():
        return sum(len(hosts) == 2 for hosts in hosts_of.values())

    def grow(progress):
        if len(hosts_of) == 4 and len(cluster.worker_nodes) == 1:
            rig.add_node(cluster, wait=False)
        if moved() == 2:
            (tmp_path / "slowly").unlink(missing_ok=True)

    monkeypatch.setattr(backend, "_CPUS_PER_ACTOR", 1)
    monkeypatch.setattr(backend.RayBackend, "_hear_from", overhear)
    (tmp_path / "slowly").touch()
    rig.add_node(cluster)
    rd.run_study(study, tmp_path / "out", address=cluster.address, on_progress=grow)
    assert moved() == 2
    assert rig.plain_rows(tmp_path / "out").equals(rig.plain_rows(tmp_path / "calm"))


def test_nodes_with_other_versions_are_named(cluster, tmp_path, monkeypatch, caplog):
    usable = node_with(cluster, monkeypatch, tmp_path, "llvmlite", "0.999.0")
    unfit = node_with(cluster, monkeypatch, tmp_path, "raydenoise", "0.0.1")
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    with caplog.at_level(logging.WARNING):
        finished = rd.run_study(located_study(tmp_path), tmp_path / "out", address="auto")
    assert f"{usable.node_id[:8]}) has llvmlite 0.999.0" in caplog.text
    assert f"{unfit.node_id[:8]}) has raydenoise 0.0.1" in caplog.text
    assert set(visits(tmp_path)) == {usable.node_id} and not finished.failures

    greedy = rig.cheap_study(tmp_path / "greedy", denoiser={"memory_gb": 100_000})
    with pytest.raises(rd.InputError, match=r"no usable node has that$"):
        rd.run_study(greedy, tmp_path / "greedy" / "out", address="auto")


def test_lost_nodes_never_count_against_a_candidate(cluster, tmp_path):
    # With two crashes on its record, one more would condemn it.
    study = located_study(tmp_path, images=1, budget=1, optimizers=["random"])
    (tmp_path / "hold").touch()
    node = rig.add_node(cluster)
    with rig.driver(study, tmp_path / "out", "--address", cluster.address) as driver:
        for tries, victim in enumerate(["worker", "worker", "killed node", "stopped node"], 1):
            rig.wait_until(lambda n=tries: len(visits(tmp_path)) == n or driver.poll() is not None)
            assert driver.poll() is None
            if victim == "worker":
                (worker,) = rig.descendants(rig.raylet_pid(node), "ray::evaluate")
                worker.kill()
                continue
            if victim == "stopped node":
                raylet = psutil.Process(rig.raylet_pid(node))
                raylet.terminate()
                rig.wait_until(lambda raylet=raylet: raylet.status() == psutil.STATUS_ZOMBIE)
            cluster.remove_node(node, allow_graceful=False)
            node = rig.add_node(cluster, wait=False)
        (tmp_path / "hold").unlink()
        output, _ = driver.communicate()
    assert driver.returncode == 0, output
    assert rd.load(tmp_path / "out").trials["status"].tolist() == ["ok"]


def test_random_kills_change_no_row():
    script = rig.ROOT / "benchmarks" / "faults.py"
    done = subprocess.run(
        [sys.executable, script, "--trials", "3"],
        env=rig.environment(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(kind in done.stdout for kind in ("worker", "actor", "node"))
