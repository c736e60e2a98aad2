"""What runs on Ray's workers. Each task returns its result beside the warnings that it logged."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache
from typing import Any

import ray
from threadpoolctl import threadpool_limits

from raydenoise import __version__
from raydenoise.cluster import notices
from raydenoise.cluster.shipping import unpacked
from raydenoise.core.contracts import Sample
from raydenoise.core.records import Job, Needs, Outcome
from raydenoise.core.stopwatch import exit_after, wall_seconds
from raydenoise.search.binding import Bindings
from raydenoise.search.evaluator import Evaluator

# Ray hides all but a task's own GPU, but CUDA looks only once per process: a reused worker would
# stay on its first GPU. So these workers see them all, and each task selects the one it was given.
_SEEING_EVERY_GPU = {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}}


@cache
def _bindings() -> Bindings:
    """A worker's next task is often on the same image."""
    return Bindings()


def resources(needs: Needs, unfit_nodes: Sequence[str]) -> dict[str, Any]:
    elsewhere = {"ray.io/node-id": f"!in({','.join(unfit_nodes)})"} if unfit_nodes else None
    amounts = {"num_cpus": needs.cpus, "num_gpus": needs.gpus, "memory": needs.memory or None}
    environment = {"runtime_env": _SEEING_EVERY_GPU} if needs.runs_cuda_kernels else {}
    return {**amounts, **environment, "label_selector": elsewhere}


def last_line(error: BaseException) -> str:
    """Ray puts a whole traceback in the message."""
    return (str(error).strip() or type(error).__name__).splitlines()[-1]


# The dispatcher does the retrying, since it must find out which candidate kills its worker.
@ray.remote(max_retries=0, max_calls=0)
def evaluate(
    version: str, jobs: Sequence[Job], patience: float | None, *samples: Sample
) -> tuple[list[tuple[list[Outcome], float]], list[str]]:
    """Each job's outcomes, and the seconds that it took. `patience` limits them all together."""
    if version != __version__:  # a node that joined before the driver could check it
        raise RuntimeError(f"its node has raydenoise {__version__}, and the driver {version}")
    needs = jobs[0].scoring.needs
    threads = max(int(needs.cpus), 1)
    evaluator = Evaluator({sample.key: sample for sample in samples}, threads, _bindings())
    scorings = {id(job.scoring): job.scoring for job in jobs}
    scorings = {key: unpacked(scoring) for key, scoring in scorings.items()}
    _limit_libraries(threads, len(sys.modules))
    results = []
    with notices.collected() as warnings, _given_gpu(needs), exit_after(patience):
        for job in jobs:
            started = wall_seconds()
            with exit_after(needs.timeout and needs.timeout * len(job.batch)):
                outcomes = evaluator.run(job._replace(scoring=scorings[id(job.scoring)]))
            results.append((outcomes, wall_seconds() - started))
    _bindings().trim()
    return results, warnings


@ray.remote(max_retries=8, max_calls=0)
def call(
    function: Callable[..., Any], timeout: float | None, *arguments: Any
) -> tuple[Any, list[str]]:
    arguments = tuple(map(unpacked, arguments))
    _limit_libraries(1, len(sys.modules))
    with notices.collected() as warnings, exit_after(timeout):
        return function(*arguments), warnings


def on_given_gpu(needs: Needs, function: Callable[..., Any], *arguments: Any) -> Any:
    with _given_gpu(needs):
        return function(*arguments)


def _given_gpu(needs: Needs) -> AbstractContextManager[Any]:
    if not needs.runs_cuda_kernels:
        return nullcontext()
    from raydenoise.kernels.cuda.runtime import selected

    given, visible = str(ray.get_gpu_ids()[0]), os.environ.get("CUDA_VISIBLE_DEVICES")
    return selected(visible.split(",").index(given) if visible else int(given))


@lru_cache(maxsize=1)
def _limit_libraries(threads: int, modules_loaded: int) -> None:
    """A worker may have loaded BLAS with a thread for every core, which also changes its sums."""
    threadpool_limits(threads)
