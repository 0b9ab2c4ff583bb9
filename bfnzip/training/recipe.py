"""What a recipe supplies to the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Generator, Tensor, nn

from bfnzip.codecs.layers import stored_weights
from bfnzip.codecs.model import Model
from bfnzip.codecs.parts import Part
from bfnzip.errors import InputError

Loss = Callable[[nn.Module, int, Generator], Tensor]
"""The mean loss of a network on a fresh batch of the given size. All chance comes from the generator."""


@dataclass(frozen=True)
class Preset:
    updates: int
    batch: int
    learning_rate: float
    weight_decay: float = 0.01
    muon: str = ""  # a regular expression for the weights that Muon trains in place of AdamW
    minutes: float | None = None  # a run stops at a checkpoint after this long
    seconds: float | None = None  # the length of the whole training, in place of `updates`


@dataclass(frozen=True)
class Recipe(ABC):
    """How one shipped model is made. `presets` has the keys "cpu" and "gpu"."""

    name: str
    codec: str
    config: Mapping[str, Any]
    presets: Mapping[str, Preset]

    def read(self, folder: Path) -> list[np.ndarray]:
        """The training data in `folder`, as records of at most 20 MB each. Never test data."""
        return []

    def files(self, folder: Path) -> list[bytes]:
        """In place of `read`: files that the caller is to split into parts, for `records_of`."""
        return []

    def records_of(self, parts: Sequence[Part]) -> list[np.ndarray]:
        """The same from a user's own data: the parts that their files split into, and that this can code."""
        raise InputError(f"{self.name} trains only on its public data set")

    def suited_to(self, parts: Sequence[Part], start: Model | None) -> "Recipe":
        """The recipe to use on a user's own data, from scratch or from the model `start`."""
        return self

    def settings(self) -> list[Mapping[str, Any]]:
        """Configs that the trained weights would serve under. On a user's own data, the best is kept."""
        return [self.config]

    @abstractmethod
    def network(self) -> nn.Module:
        """An untrained network."""

    @abstractmethod
    def loss(self, records: list[np.ndarray], device: str) -> Loss:
        """The training loss on `records`, which may be only some of those that `read` gives."""

    def weights(self, network: nn.Module, records: list[np.ndarray]) -> dict[str, np.ndarray]:
        """What the model file holds."""
        return stored_weights(network)
