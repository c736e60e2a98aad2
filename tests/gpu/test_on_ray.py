"""On a Ray with two logical GPUs."""

import os
import time
from unittest.mock import patch

import numpy as np
import pytest
import ray

import raydenoise as rd
from raydenoise.cluster import tasks
from raydenoise.cluster.session import connect
from raydenoise.core.records import Needs
from tests.studies import DATASET, run_here, write_study

NLM = '{ name = "nlm", space = { h = { low = 10, high = 40 } }, params = { patch_distance = 1 } }'


@pytest.fixture(scope="module", autouse=True)
def two_gpus(gpu):
    if gpu and "CUDA_VISIBLE_DEVICES" in os.environ:
        pytest.skip("its workers would use cards that CUDA_VISIBLE_DEVICES leaves out")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 2}')
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        with connect(cpus=1, needs=[Needs(gpus=1)]):
            yield


def test_nlm_runs_on_gpus_beside_cpus_and_resumes_on_the_other_device(tmp_path):
    def study(**keys):
        keys |= {"budget": 3, "optimizers": '["random"]', "denoisers": f'[{NLM}, "gaussian"]'}
        return write_study(tmp_path, DATASET + "crop = 8\n", images=1, **keys)

    first = rd.run_study(study(), tmp_path / "out", device="cuda")
    assert not first.failures
    devices = first.trials.groupby("denoiser", observed=True)["device"].agg(set)
    assert dict(devices) == {"nlm": {"cuda"}, "gaussian": {"cpu"}}

    both = run_here(study(repeats=2), tmp_path / "out").trials
    on_cpu = run_here(study(repeats=2), tmp_path / "cpu").trials
    nlm = both[both["denoiser"] == "nlm"]
    assert list(nlm["device"]) == ["cuda"] * 3 + ["cpu"] * 3
    assert list(both["params"]) == list(on_cpu["params"])
    np.testing.assert_allclose(both["loss"], on_cpu["loss"], rtol=0, atol=1e-3)


def test_tasks_share_every_gpu_and_a_reused_worker_follows_its_task(tmp_path):
    needs = Needs().on_gpu()

    def report(meeting, expected):
        with patch("raydenoise.kernels.cuda.runtime.selected") as selected:
            tasks.on_given_gpu(needs, (meeting / str(os.getpid())).touch)
        while len(list(meeting.iterdir())) < expected:
            time.sleep(0.02)
        assert "CUDA_VISIBLE_DEVICES" not in os.environ
        assert [*selected.call_args.args] == ray.get_gpu_ids()
        return os.getpid(), *selected.call_args.args

    call = tasks.call.options(**tasks.resources(needs, ()))
    # All four must run at once, on a Ray with one CPU.
    results = ray.get([call.remote(report, None, tmp_path, 4) for _ in range(4)], timeout=200)
    workers, gpus = zip(*(result for result, _ in results), strict=True)
    assert sorted(gpus) == [0, 0, 1, 1]
    (worker, _), _ = ray.get(call.remote(report, None, tmp_path, 0))
    assert worker in workers
