"""Runs searches in a bounded, reused pool of actors. The driver owns the images and the history."""

import math
import uuid
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raydenoise.cluster import notices, tasks
from raydenoise.cluster.dispatch import Capacity
from raydenoise.cluster.nodes import Nodes
from raydenoise.cluster.populations import Arrival, News, Populations
from raydenoise.cluster.session import connect
from raydenoise.cluster.shipping import Shipper
from raydenoise.cluster.tasks import last_line, resources
from raydenoise.core.backend import Abandoned, Advanced, Answered, Event
from raydenoise.core.contracts import Sample
from raydenoise.core.records import Needs, Run, Trial

_CPUS_PER_ACTOR = 32
_MOST_ACTORS = 32
# A population's round is often a tenth of a task, so it takes this many to keep a CPU fed.
_POPULATIONS_PER_CPU = 16
_SHARE_OF_OBJECT_STORE = 0.25
_DEATHS_WITHOUT_PROGRESS = 8
_ATTEMPTS_PER_CALL = 5
_POLL_SECONDS = 0.25


@contextmanager
def ray_backend(
    address: str | None,
    cpus: int | None,
    needs: Mapping[str, Needs],
    users_functions: Sequence[Callable[..., Any]] = (),
) -> Iterator["RayBackend"]:
    with connect(address, cpus, needs.values()):
        backend = RayBackend(needs, Shipper(users_functions))
        try:
            yield backend
            backend.nodes.finish_checks()
        finally:
            backend.close()


@dataclass(eq=False)
class _Host:
    actor: Any
    runs: set[str] = field(default_factory=set)
    arrivals: list[str] = field(default_factory=list)
    leaving: set[str] = field(default_factory=set)
    """Runs that are to move to a newer actor when their round ends."""
    call: Any = None


class _Call(NamedTuple):
    tag: Hashable
    needs: Needs
    arguments: tuple[Any, ...]
    attempt: int = 1


class RayBackend:
    def __init__(self, needs: Mapping[str, Needs], shipper: Shipper) -> None:
        self._hosts = [_Host(_new_actor())]  # It starts while the nodes are checked.
        self.nodes = Nodes(needs)
        self._id = uuid.uuid4().hex
        self._shipper = shipper
        self._samples: dict[str, Any] = {}
        self._bytes: dict[str, int] = {}
        self._runs: dict[str, tuple[Run, list[Trial]]] = {}
        self._unplaced: list[str] = []
        self._deaths: Counter[str] = Counter()
        self._calls: dict[Any, _Call] = {}

    @property
    def has_room_for_work(self) -> bool:
        cpus = max(self.nodes.cpus, *self.nodes.slots.values(), 1)
        return len(self._runs) < _POPULATIONS_PER_CPU * cpus and len(self._calls) < 4 * cpus

    @property
    def has_room_for_samples(self) -> bool:
        return sum(self._bytes.values()) < _SHARE_OF_OBJECT_STORE * self.nodes.store_bytes

    def share(self, sample: Sample) -> None:
        self._samples[sample.key] = ray.put(sample)
        self._bytes[sample.key] = sample.noisy.planes.nbytes * (2 if sample.clean else 1)

    def release(self, key: str) -> None:
        del self._samples[key], self._bytes[key]

    def call(
        self, tag: Hashable, needs: Needs, function: Callable[..., Any], key: str, *arguments: Any
    ) -> None:
        arguments = (self._samples[key], *map(self._shipper.packed, arguments))
        self._launch(_Call(tag, needs, (function, needs.timeout, *arguments)))

    def start(self, run: Run, history: Sequence[Trial]) -> None:
        # Workers remember a scoring by its key, and may serve another study next.
        scoring = replace(self._shipper.packed(run.scoring), key=f"{run.scoring.key} {self._id}")
        self._runs[run.id] = (replace(run, scoring=scoring), [*history])
        self._unplaced.append(run.id)

    def poll(self) -> list[Event]:
        self.nodes.look()
        self._grow_with_the_cluster()
        self._place_runs()
        for host in self._hosts:
            if host.runs and host.call is None:
                arrivals = list(map(self._arrival, host.arrivals))
                host.call = host.actor.exchange.remote(arrivals, host.leaving, self._capacity(host))
                host.arrivals = []
        busy = {host.call: host for host in self._hosts if host.call is not None}
        waiting = [*busy, *self._calls]
        if not waiting or not ray.wait(waiting, timeout=_POLL_SECONDS)[0]:
            return []
        events: list[Event] = []
        for done in ray.wait(waiting, num_returns=len(waiting), timeout=0)[0]:
            events += self._hear_from(busy[done]) if done in busy else self._answer(done)
        return events

    def close(self) -> None:
        """An actor's tasks end with it."""
        for host in self._hosts:
            ray.kill(host.actor)
        for call in self._calls:
            ray.cancel(call)

    def _grow_with_the_cluster(self) -> None:
        wanted = min(math.ceil(self.nodes.cpus / _CPUS_PER_ACTOR), _MOST_ACTORS, len(self._runs))
        if wanted > len(self._hosts):
            fair_share = math.ceil(len(self._runs) / wanted)
            for host in self._hosts:
                host.leaving = set(sorted(host.runs)[fair_share:])
            self._hosts += [_Host(_new_actor()) for _ in range(wanted - len(self._hosts))]

    def _place_runs(self) -> None:
        for run_id in self._unplaced:
            host = min(self._hosts, key=lambda host: len(host.runs))
            host.runs.add(run_id)
            host.arrivals.append(run_id)
        self._unplaced = []

    def _arrival(self, run_id: str) -> Arrival:
        run, history = self._runs[run_id]
        samples = {key: self._samples[key] for key in (*run.samples, *run.held_out)}
        return Arrival(run, history, samples)

    def _capacity(self, host: _Host) -> Capacity:
        everywhere = Counter(needs for run, _ in self._runs.values() for needs in run.needs)
        here = Counter(needs for run in host.runs for needs in self._runs[run][0].needs)
        slots = {n: self.nodes.slots.get(n, 0) * here[n] / everywhere[n] for n in here}
        return Capacity(slots, self.nodes.unfit, self.nodes.cpus)

    def _launch(self, call: _Call) -> None:
        task = tasks.call.options(**resources(call.needs, self.nodes.unfit))
        self._calls[task.remote(*call.arguments)] = call

    def _answer(self, reference: Any) -> list[Event]:
        call = self._calls.pop(reference)
        try:
            value, warnings = ray.get(reference)
        except ray.exceptions.RayError as error:
            # Ray has retried crashes already. This may be a node that has only just joined.
            crashed = isinstance(error, ray.exceptions.WorkerCrashedError)
            if crashed or call.attempt == _ATTEMPTS_PER_CALL:
                return [Answered(call.tag, None, last_line(error))]
            self.nodes.look(now=True)
            self._launch(call._replace(attempt=call.attempt + 1))
            return []
        notices.show(warnings)
        return [Answered(call.tag, value)]

    def _hear_from(self, host: _Host) -> list[Event]:
        call, host.call = host.call, None
        try:
            news: News = ray.get(call)
        except ray.exceptions.RayError as error:
            news = News(self._replace_actor(host, last_line(error)), [], [])
        notices.show(news.warnings)
        host.runs.difference_update(news.departed)
        self._unplaced += news.departed
        for event in news.events:
            assert not isinstance(event, Answered)
            self._deaths.pop(event.run, None)
            if isinstance(event, Advanced) and not event.trials[-1].final:
                self._runs[event.run][1].extend(event.trials)
            else:
                host.runs.remove(event.run)
                del self._runs[event.run]
        host.leaving &= host.runs
        return news.events

    def _replace_actor(self, host: _Host, cause: str) -> list[Event]:
        """Ray's own restart would reset the actor's state without a word, so replay rebuilds it."""
        ray.kill(host.actor)
        self._deaths.update(host.runs)
        hopeless = {run for run in host.runs if self._deaths[run] >= _DEATHS_WITHOUT_PROGRESS}
        host.actor, host.arrivals = _new_actor(), sorted(host.runs - hopeless)
        return [Abandoned(run, f"its actor keeps failing: {cause}") for run in sorted(hopeless)]


def _new_actor() -> Any:
    # An actor that held a CPU could starve its own tasks, and one on a worker node would keep an
    # autoscaler from releasing that node.
    beside_driver = NodeAffinitySchedulingStrategy(
        ray.get_runtime_context().get_node_id(), soft=True
    )
    return _ACTOR.options(scheduling_strategy=beside_driver).remote()


_ACTOR: Any = ray.remote(num_cpus=0, max_restarts=0)(Populations)
