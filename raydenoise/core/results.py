"""A run folder's content in memory: what the store hands to analysis and to the report."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame

IMAGE_KEY = ["dataset", "image", "noise"]
METHOD_KEY = ["denoiser", "optimizer"]
RUN_LABELS = [*IMAGE_KEY, *METHOD_KEY, "repeat"]

FIXED = "fixed"
"""The optimizer label of a setting that needs no search."""
NO_ADDED_NOISE = "none"


@dataclass(frozen=True)
class Results:
    """The tables of store/schema.py, sorted by their keys and free of repeated rows."""

    record: dict[str, Any]
    """study.json: "config" (the study file, defaults filled in), "facts" and "versions"."""
    runs: "DataFrame"
    inputs: "DataFrame"
    trials: "DataFrame"
    folds: "DataFrame"
    crops: "DataFrame"
