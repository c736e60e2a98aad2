"""A call to `raydenoise.tune` as a study of one run, on arrays that are already in memory."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from raydenoise.core.contracts import Sample
from raydenoise.core.records import Trial
from raydenoise.core.results import NO_ADDED_NOISE
from raydenoise.store import schema
from raydenoise.store.writer import table_of
from raydenoise.study import rows
from raydenoise.study.cases import Case, Labels, pixel_digest
from raydenoise.study.methods import Variant, method_facts
from raydenoise.study.plan import Group, Plan, PlannedRun, run_id, set_facts
from raydenoise.tuning.tuner import Request

if TYPE_CHECKING:
    from pandas import DataFrame

_DATASET = "arrays"


def plan_for_arrays(request: Request, is_kept: bool) -> Plan:
    method = request.method
    cases = [_case(request, sample, is_kept) for sample in request.samples]
    shapes = [case.outline.shape for case in cases]
    facts = method_facts(method, request.optimizer, shapes, method.check(shapes))
    variant = Variant(method, request.optimizer, facts)
    image = cases[0].labels.image if len(cases) == 1 else None
    identity = run_id(_DATASET, image, NO_ADDED_NOISE, method.label, request.optimizer, 0)
    run = PlannedRun(identity, variant, cases, image, 0, request.seed, set_facts(cases))
    config = {
        "seed": request.seed,
        "repeats": 1,
        "budget": method.budget,
        "objective": request.objective,
        "scope": "each" if image else "set",
        "denoisers": [{"name": method.label, "label": method.label, "objective": None}],
        "optimizers": [{"name": request.optimizer, "label": request.optimizer}],
    }
    return Plan(config, [Group(cases, [run])], is_kept)


def trials_frame(request: Request, trials: Sequence[Trial]) -> "DataFrame":
    (run,) = plan_for_arrays(request, is_kept=False).runs
    keys = {case.labels.image: case.outline.key for case in run.cases}
    keyed = [trial._replace(sample=keys[trial.sample]) for trial in trials]
    return table_of(list(rows.trial_rows(run, keyed)), schema.TRIALS).to_pandas()


def _case(request: Request, sample: Sample, is_kept: bool) -> Case:
    labels = Labels(_DATASET, sample.key, NO_ADDED_NOISE)
    keyed = replace(sample, key=labels.key)
    planes = (sample.noisy.planes, sample.clean.planes if sample.clean else None)
    facts = {
        "seed": request.seed,
        f"pixels of image {sample.key}": is_kept and pixel_digest(*planes),
        f"units of image {sample.key}": [repr(sample.noisy.units), sample.data_range],
        "noise": request.noise.to_record(),
    }
    known = (keyed, request.noise)
    return Case(labels, sample.key, keyed.outline, bool(sample.clean), facts, lambda: known)
