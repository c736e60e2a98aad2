"""What travels between the loop, the workers and the store: runs → jobs → outcomes → trials."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from raydenoise.core.contracts import Accelerator, Denoiser, Objective, Optimizer, Score
from raydenoise.core.functions import users_functions
from raydenoise.core.noise import NoiseModel
from raydenoise.core.space import Params, Space


class Needs(NamedTuple):
    """What one candidate asks of a cluster. Memory is in bytes, and the timeout in seconds."""

    cpus: float = 1.0
    gpus: float = 0.0
    memory: int = 0
    timeout: float | None = None
    runs_cuda_kernels: bool = False
    """Ours, that is. A user's function may ask for GPUs too."""

    def on_gpu(self) -> "Needs":
        """Two tasks share a GPU, so that one computes while the other prepares.

        They ask for no CPU, or other denoisers' tasks could keep every GPU waiting.
        """
        return self._replace(cpus=0.0, gpus=self.gpus or 0.5, runs_cuda_kernels=True)


@dataclass(frozen=True)
class Scoring:
    """How a setting becomes a score."""

    key: str
    """Equal for scorings that treat a given sample alike, which may then share its preparation."""
    denoiser: Denoiser
    objective: Objective
    noise: NoiseModel
    measure: Objective | None = None
    """Fills in PSNR and SSIM for the record. The optimizer never hears of them."""
    needs: Needs = field(default_factory=Needs)
    accelerator: Accelerator | None = None
    """Runs in the denoiser's place."""

    @property
    def device(self) -> str:
        return "cuda" if self.accelerator else "cpu"

    @property
    def runs_users_code(self) -> bool:
        return bool(users_functions(self.denoiser, self.objective))

    @property
    def is_thread_safe(self) -> bool:
        """Nothing says that of a user's function, and a GPU is selected for one thread only."""
        return not (self.accelerator or self.runs_users_code)

    def on_gpu(self, accelerator: Accelerator) -> "Scoring":
        return replace(
            self, key=f"{self.key} on a GPU", needs=self.needs.on_gpu(), accelerator=accelerator
        )


@dataclass(frozen=True)
class Run:
    """One search for the one setting that serves all of `samples`, which are keys."""

    id: str
    samples: tuple[str, ...]
    scoring: Scoring
    spaces: tuple[Space, ...]
    scales: Mapping[str, float]
    optimizer: Optimizer
    budget: int
    seed: int
    held_out: tuple[str, ...] = ()
    """Samples that take no part in the search. Its winner is scored on them at the end."""
    accelerator: Accelerator | None = None
    """Takes the settings that it has a kernel for. The others run on CPUs."""

    @property
    def needs(self) -> list[Needs]:
        """Of each kind of job that it may ask for."""
        needs = self.scoring.needs
        return [needs, needs.on_gpu()] if self.accelerator else [needs]


class Job(NamedTuple):
    """Settings that share work, on one sample."""

    scoring: Scoring
    sample: str
    fidelity: float
    batch: tuple[Params, ...]


class Outcome(NamedTuple):
    score: Score | None
    error: str | None = None
    cpu_seconds: float = 0.0
    device: str = "cpu"


class Trial(NamedTuple):
    """One evaluation on one sample. `params` is JSON text, and a failed trial has no loss."""

    evaluation: int
    sample: str
    params: str
    fidelity: float
    loss: float | None
    psnr: float | None
    ssim: float | None
    error: str | None
    cpu_seconds: float
    at_bound: str | None
    final: bool = False
    device: str = "cpu"


class Round(NamedTuple):
    """What a search has learnt since its last round, and what it needs next. No jobs: the end."""

    trials: list[Trial]
    jobs: list[Job]
