"""Evaluating and sampling models. These are estimates and bounds, never file sizes."""

import importlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, cast

from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.codecs.parts import Part

# The module in this package that studies each codec's models.
STUDIES = {
    "bfn": "bfn_study",
    "image": "image_study",
    "molecule": "molecule_study",
    "sequence": "sequence_study",
}


@dataclass(frozen=True)
class Figure:
    """A cost in nats for each `unit`. `error` is the standard error that the estimate's own chance gives."""

    name: str
    nats: float
    error: float
    unit: str
    curve: Sequence[float] = ()  # a BFN's cost for each unit of time, in equal stretches of time

    @property
    def measure(self) -> str:
        return "nats" if self.unit == "image" else "bits"

    @property
    def scale(self) -> float:
        return 1 if self.measure == "nats" else 1 / math.log(2)

    def __str__(self) -> str:
        error = f" ± {self.error * self.scale:.4f}" if self.error else ""
        return f"{self.name}: {self.nats * self.scale:.4f}{error} {self.measure} per {self.unit}"


class Study(Protocol):
    """A module with some of these functions."""

    def evaluate(
        self, model: Model, parts: Sequence[Any], job: Job, passes: int, seed: int
    ) -> list[Figure]: ...

    def sample(self, model: Model, count: int | None, job: Job, seed: int) -> Part: ...

    def plot(
        self, model: Model, parts: Sequence[Any], figures: Sequence[Figure], job: Job, seed: int
    ) -> bytes:
        """A PNG of what `evaluate` found."""


def study_of(model: Model, function: str) -> Study | None:
    module = (
        importlib.import_module(f"{__package__}.{STUDIES[model.codec]}") if model.codec in STUDIES else None
    )
    return cast(Study, module) if hasattr(module, function) else None
