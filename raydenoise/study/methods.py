"""A study file's denoisers and optimizers become methods, and the facts that their rows rest on."""

import dataclasses
import json
import pkgutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from raydenoise.core.contracts import Optimizer
from raydenoise.core.errors import InputError, Problems, unknown
from raydenoise.core.fingerprints import describe, surroundings
from raydenoise.core.functions import users_functions
from raydenoise.core.records import Needs
from raydenoise.core.results import FIXED
from raydenoise.core.space import Space
from raydenoise.optimizers.exhaustive import Exhaustive
from raydenoise.study.cases import Facts
from raydenoise.study.config import DenoiserEntry, OptimizerEntry, StudyConfig
from raydenoise.tuning import catalog
from raydenoise.tuning.method import LARGEST_BUDGET, Method
from raydenoise.tuning.spaces import SpaceRequest, parse_axes


class Variant(NamedTuple):
    """A method, with the labels and facts of the runs that use it."""

    method: Method
    optimizer: str
    facts: Facts
    repeats: int = 1
    ablates: str | None = None

    @property
    def is_optimum(self) -> bool:
        return isinstance(self.method.optimizer, Exhaustive) and self.optimizer != FIXED


class Variants:
    """Checks the entries once, then crosses them for each kind of image."""

    def __init__(self, config: StudyConfig, base: Path, device: str, problems: Problems) -> None:
        self._device = device
        self._config, self._base, self._problems = config, base, problems
        self._crossed: dict[tuple[Any, ...], list[Variant]] = {}
        self._methods: list[tuple[Method, catalog.NameOrFunction | None]] = []
        self._optimizers: list[tuple[OptimizerEntry, Optimizer]] = []
        objective = None
        with problems.at("objective"):
            objective = self._objective(config.objective)
        for denoiser in config.denoisers:
            with problems.at(f"denoiser {label_of(denoiser)!r}"):
                own = self._objective(denoiser.objective) or objective
                self._methods.append((self._method(denoiser), own))
        labels = [label_of(entry) for entry in config.optimizers]
        for entry in config.optimizers:
            with problems.at(f"optimizer {label_of(entry)!r}"):
                self._optimizers.append((entry, catalog.optimizer(entry.name, entry.model_extra)))
                if entry.ablates not in (None, *labels):
                    raise InputError(f"ablates: {unknown('label', entry.ablates, labels)}")
        _require_distinct("optimizers", labels, problems)
        _require_distinct("denoisers", [label_of(entry) for entry in config.denoisers], problems)

    def for_images(self, shapes: Sequence[tuple[int, ...]], has_reference: bool) -> list[Variant]:
        kind = (max(s[0] for s in shapes), any(s[1] > 1 for s in shapes), has_reference)
        if kind not in self._crossed:
            self._crossed[kind] = []
            for method, objective in self._methods:
                with self._problems.at(f"denoiser {method.label!r}"):
                    scored = _with_objective(method, objective, has_reference)
                    self._crossed[kind] += self._cross(scored, shapes)
        return self._crossed[kind]

    def _cross(self, method: Method, shapes: Sequence[tuple[int, ...]]) -> list[Variant]:
        spaces = method.check(shapes)
        if len(spaces) == 1 and spaces[0].is_single_setting:
            once = dataclasses.replace(method, budget=1)
            return [Variant(once, FIXED, method_facts(once, None, shapes, spaces))]
        variants = []
        for entry, optimizer in self._optimizers:
            label = label_of(entry)
            with self._problems.at(f"denoiser {method.label!r} with optimizer {label!r}"):
                request = method.space
                if isinstance(entry.space, str):
                    request = dataclasses.replace(request, base=entry.space)
                elif entry.space:
                    request = dataclasses.replace(request, changed=parse_axes(entry.space))
                crossed = dataclasses.replace(method, optimizer=optimizer, space=request)
                spaces, repeats = crossed.check(shapes), self._config.repeats
                if isinstance(optimizer, Exhaustive):
                    crossed, repeats = dataclasses.replace(crossed, budget=LARGEST_BUDGET), 1
                    for space in spaces:
                        optimizer.check(space)
                facts = method_facts(crossed, label, shapes, spaces)
                variants.append(Variant(crossed, label, facts, repeats, entry.ablates))
        return variants

    def _method(self, entry: DenoiserEntry) -> Method:
        base = entry.space if isinstance(entry.space, str) else parse_axes(entry.space)
        _require_plain(entry.params)
        return Method(
            label_of(entry),
            catalog.denoiser(self._imported(entry.function) if entry.function else entry.name),
            SpaceRequest(base, fixed=entry.params),
            catalog.objective("psnr"),
            catalog.optimizer("sweep"),
            self._config.budget,
            needs=Needs(entry.cpus, entry.gpus, int(entry.memory_gb * 2**30), self._config.timeout),
            device=self._device,
        )

    def _objective(self, name: str | None) -> catalog.NameOrFunction | None:
        if name and ":" in name:
            return self._imported(name)
        if name:
            catalog.objective(name)
        return name

    def _imported(self, reference: str) -> Callable[..., Any]:
        if ":" not in reference:
            raise InputError(f"function: expected 'module:function', not {reference!r}")
        try:
            with _importing_from(self._base):
                function = pkgutil.resolve_name(reference.replace(".py:", ":"))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"{reference!r} cannot be imported: {cause}") from None
        if not callable(function):
            raise InputError(f"{reference!r} is not a function")
        return function  # type: ignore[no-any-return]


def label_of(entry: DenoiserEntry | OptimizerEntry) -> str:
    return entry.label or entry.name


def method_facts(
    method: Method, optimizer: str | None, shapes: Sequence[tuple[int, ...]], spaces: list[Space]
) -> Facts:
    """Spaces differ with the kind of image, so each kind has a fact of its own."""
    kind = "volumes" if any(shape[1] > 1 for shape in shapes) else "images"
    kind = f"{max(shape[0] for shape in shapes)}-channel {kind}"
    aim = "with" if method.measure or method.objective.needs_clean else "without"
    searcher = f" with optimizer {optimizer!r}" if optimizer else ""
    facts = {
        f"denoiser {method.label!r}": _plain(method.denoiser),
        f"objective of denoiser {method.label!r} {aim} a reference": _plain(method.objective),
        f"space or params of denoiser {method.label!r}{searcher} on {kind} {aim} a reference": [
            {"axes": _plain(list(space.axes.items())), "params": _plain(space.fixed)}
            for space in spaces
        ],
    }
    for function in users_functions(method.denoiser, method.objective):
        reader = f"{catalog.label(function)!r}, of denoiser {method.label!r}"
        facts[f"what is read by {reader}"] = surroundings(function)
    if optimizer:
        facts[f"optimizer {optimizer!r}"] = _plain(method.optimizer)
    if optimizer and not isinstance(method.optimizer, Exhaustive):
        facts["budget"] = method.budget
    return facts


def _with_objective(
    method: Method, name: catalog.NameOrFunction | None, has_reference: bool
) -> Method:
    name = name or ("psnr" if has_reference else "blind")
    objective = catalog.objective(name)
    if objective.needs_clean and not has_reference and not callable(name):
        raise InputError(f"the objective {name!r} needs clean images, and a dataset has none")
    measure = catalog.objective("psnr_ssim") if has_reference and name != "psnr_ssim" else None
    return dataclasses.replace(method, objective=objective, measure=measure)


def _plain(value: Any) -> Any:
    def encode(part: Any) -> Any:
        if not dataclasses.is_dataclass(part) or callable(part):
            return describe(part)
        options = {field.name: getattr(part, field.name) for field in dataclasses.fields(part)}
        version = {"version": part.version} if hasattr(part, "version") else {}
        return {"kind": type(part).__name__, **version, **options}

    return json.loads(json.dumps(value, default=encode))


def _require_plain(params: dict[str, Any]) -> None:
    try:
        json.dumps(params, allow_nan=False)
    except (TypeError, ValueError):
        raise InputError("params: values must be finite numbers, text, booleans or lists") from None


def _require_distinct(field: str, labels: list[str], problems: Problems) -> None:
    for label in labels:
        if labels.count(label) > 1:
            problems.add(f"{field}: {label!r} is listed twice; give each a label of its own")


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
