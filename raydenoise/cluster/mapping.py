"""A bounded, ordered map over Ray tasks."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Any, ClassVar

import ray

from raydenoise.cluster import notices, tasks
from raydenoise.core.records import Needs


@dataclass(frozen=True)
class RayMapper:
    needs: Needs = field(default_factory=Needs)
    threads: ClassVar[int] = 1

    def map(self, function: Callable[[Any, int], Any], items: Iterable[Any]) -> Iterator[Any]:
        """Takes items as results are taken, two ahead for each CPU. Ray reruns a task that dies."""
        items = iter(items)
        threads, first = _threads_for_few(items) if self.needs == Needs() else (1, deque())
        needs = self.needs._replace(cpus=threads)
        call = tasks.call.options(**tasks.resources(needs, ()))
        function = partial(tasks.on_given_gpu, needs, function)
        pending: deque[Any] = deque()
        window = 1
        try:
            for item in chain((first.popleft() for _ in range(len(first))), items):
                pending.append(call.remote(function, None, item, threads))
                if len(pending) >= window:
                    window = max(2 * int(sum(_cpus_by_node())), 2)
                if len(pending) >= window:
                    yield _result(pending.popleft())
            while pending:
                yield _result(pending.popleft())
        finally:
            for task in pending if ray.is_initialized() else ():
                ray.cancel(task)


def _threads_for_few(items: Iterator[Any]) -> tuple[int, deque[Any]]:
    """Where CPUs would stay idle, each item gets several. Also the items taken to find out."""
    cpus = _cpus_by_node()
    first = deque(islice(items, int(sum(cpus)) // 2 + 1))
    idle_each = ray.available_resources().get("CPU", 0) / max(len(first), len(cpus), 1)
    # No more than the smallest node has, so that the loss of another strands no task.
    return max(int(min(idle_each, min(cpus, default=1))), 1), first


def _cpus_by_node() -> list[float]:
    offers = (node["Resources"].get("CPU") for node in ray.nodes() if node["Alive"])
    return list(filter(None, offers))


def _result(task: Any) -> Any:
    try:
        result, warnings = ray.get(task)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error  # without the worker's traceback in its message
    notices.show(warnings)
    return result
