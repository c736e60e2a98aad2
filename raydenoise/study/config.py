"""A study file, checked key by key. Every mistake is noted, and reading goes on past it."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from raydenoise.core.errors import Problems, unknown
from raydenoise.core.toml_file import read_toml
from raydenoise.tuning.method import DEFAULT_BUDGET, LARGEST_BUDGET

Table = dict[str, Any]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_LARGEST_FILE = 2**22


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class DenoiserEntry(_Strict):
    name: Name
    label: Name | None = None
    function: Name | None = None
    space: str | Table = "default"
    params: Table = {}
    objective: Name | None = None
    cpus: NotNegative = 1
    gpus: NotNegative = 0
    memory_gb: NotNegative = 0


class OptimizerEntry(_Strict):
    """Any further key is an option of the optimizer."""

    model_config = ConfigDict(extra="allow")
    name: Name
    label: Name | None = None
    space: str | Table | None = None
    ablates: Name | None = None


class DatasetEntry(_Strict):
    name: Name
    clean: Name | list[Name] | None = None
    noisy: Name | list[Name] | None = None
    add_noise: list[Table] | Table = []
    limit: Count | None = None
    per_group: Count | None = None
    crop: Count | Annotated[list[Count], Field(min_length=2, max_length=2)] | None = None
    group: Name | None = None
    grey: bool = False
    data_range: Positive | None = None


class StudyConfig(_Strict):
    seed: Annotated[int, Field(ge=0)] = 0
    repeats: Annotated[int, Field(ge=1, le=10_000)] = 1
    budget: Annotated[int, Field(ge=1, le=LARGEST_BUDGET)] = DEFAULT_BUDGET
    objective: Name | None = None
    scope: Literal["each", "set"] = "each"
    folds: Annotated[int, Field(ge=0, le=100)] = 5
    noise: Literal["estimated", "known"] = "estimated"
    impulses: bool = False
    timeout: Annotated[float, Field(gt=0, le=1e7)] | None = None
    denoisers: list[DenoiserEntry] = []
    optimizers: list[OptimizerEntry] = []
    datasets: list[DatasetEntry] = []


Model = TypeVar("Model", bound=_Strict)

_LISTS: dict[str, tuple[type[_Strict], list[str]]] = {
    "denoisers": (DenoiserEntry, ["auto"]),
    "optimizers": (OptimizerEntry, ["sweep"]),
    "datasets": (DatasetEntry, []),
}


def read_config(path: Path, problems: Problems) -> StudyConfig:
    table = read_toml(path, "study file", _LARGEST_FILE)
    for key, (model, default) in _LISTS.items():
        entries = table.get(key, default)
        entries = entries if isinstance(entries, list) else [entries]
        if not entries:
            problems.add(f"{key}: a study needs at least one")
        checked = (
            _validated(model, entry, f"{key}[{index}]", problems)
            for index, entry in enumerate(entries)
        )
        table[key] = [entry for entry in checked if entry]
    return _validated(StudyConfig, table, "", problems) or StudyConfig()


def _validated(model: type[Model], entry: Any, place: str, problems: Problems) -> Model | None:
    """The entry without its bad keys, or None if it cannot do without them."""
    table = {"name": entry} if isinstance(entry, str) else entry
    if not isinstance(table, dict):
        problems.add(f"{place}: expected a name or a table, not {entry!r}")
        return None
    try:
        return model.model_validate(table)
    except ValidationError as error:
        # A field that takes several types reports once for each; the first reads best.
        mistakes = {str(detail["loc"][0]): detail for detail in reversed(error.errors())}
    prefix = f"{place}." if place else ""
    for key, detail in reversed(mistakes.items()):
        if detail["type"] == "extra_forbidden":
            problems.add(f"{prefix}{key}: {_misplaced(model, key)}")
        elif detail["type"] == "missing":
            problems.add(f"{prefix}{key}: it is missing")
        else:
            expected = detail["msg"].replace("Input should", "should")
            problems.add(f"{prefix}{key}: {expected}, not {table[key]!r}")
    if "name" in mistakes and "name" in model.model_fields:
        return None
    return model.model_validate({k: v for k, v in table.items() if k not in mistakes})


def _misplaced(model: type[_Strict], key: str) -> str:
    if model is not StudyConfig and key in StudyConfig.model_fields:
        return f"{key!r} is a key of the whole study: move it above the first [[table]]"
    return unknown("key", key, model.model_fields)
