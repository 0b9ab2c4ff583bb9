"""The recipe of the tensor codec's network."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Generator, Tensor, nn

from bfnzip.codecs.arrays import BFLOAT16, Array, kind_of
from bfnzip.codecs.flows.tensor import codec, design, floats, location
from bfnzip.codecs.flows.tensor.design import EXAMPLE, FEATURES, MOST_ACTIVE, MOST_LOGIT, SLOTS, Design
from bfnzip.codecs.flows.tensor.keys import WIDEST, Column
from bfnzip.codecs.flows.tensor.methods import FEW_KEYS, LOCATION, Methods
from bfnzip.codecs.parts import Part
from bfnzip.errors import InputError
from bfnzip.training import datasets, tensor_examples
from bfnzip.training.recipe import Loss, Preset, Recipe

MADE_UP = 1500  # arrays
MOST_EXAMPLES = 1_500_000


class Network(nn.Module):
    """The float form of `tensor.network`, before it has learned from an array."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        first, second = design.shapes(hidden)
        self.first = nn.Parameter(torch.randn(first) * FEATURES**-0.5)
        self.second = nn.Parameter(torch.zeros(second))

    def forward(self, features: Tensor) -> Tensor:
        hidden = nn.functional.hardtanh(features @ self.first[:, 1:], 0, MOST_ACTIVE)
        return nn.functional.hardtanh(hidden @ self.second[1:] + self.second[0], -MOST_LOGIT, MOST_LOGIT)


@dataclass(frozen=True)
class Collector(Methods):
    """Stands in for the coding of keys, and keeps `share` of what the location flow's network would see."""

    share: float = 1
    found: list[np.ndarray] = field(default_factory=list)

    def write(self, keys: np.ndarray, column: Column) -> bytes:
        if FEW_KEYS <= column.top < WIDEST:
            examples = np.zeros((int(len(keys) * self.share), EXAMPLE), np.float32)
            column = column if self.location_method(keys, column) == LOCATION else column.as_integers()
            location.encode(keys, column, self.design, 16 * len(keys), examples)
            self.found.append(examples[examples[:, -SLOTS:].any(1)])
        return b""


class TensorRecipe(Recipe):
    def read(self, folder: Path) -> list[np.ndarray]:
        pictures = [image[0, ..., 1].copy() for image in datasets.images(folder, "photos-train")]
        return [tensor_examples.made_up(number, pictures) for number in range(MADE_UP)]

    def records_of(self, parts: Sequence[Part]) -> list[np.ndarray]:
        return [
            floats.numbers(chunk.values, BFLOAT16).astype(np.float32)
            if chunk.kind == BFLOAT16
            else chunk.values
            for chunk in codec.chunks([part for part in parts if isinstance(part, Array)])
        ]

    def network(self) -> nn.Module:
        return Network(**self.config["network"])

    def loss(self, records: list[np.ndarray], device: str) -> Loss:
        # The features do not depend on the network, so any will do for collecting them.
        first, second = (np.zeros(shape, np.float32) for shape in design.shapes(32))
        share = min(MOST_EXAMPLES / sum(record.size for record in records), 1)
        collector = Collector(Design(first, second, 0.0), share=share)
        for record in records:
            codec.write_chunk(Array(record, kind_of(record.dtype)), collector)
        if not any(map(len, collector.found)):
            raise InputError(
                f"arrays of at most {FEW_KEYS} values are coded by counting, which needs no training"
            )
        examples = torch.from_numpy(np.concatenate(collector.found)).to(device)

        def loss(network: nn.Module, batch: int, generator: Generator) -> Tensor:
            rows = torch.randint(len(examples), (batch,), generator=generator, device=device)
            features, mass, truth = examples.index_select(0, rows).split([FEATURES, SLOTS, SLOTS], 1)
            mass = mass * network(features).float().exp()
            return (mass.sum(1).log() - ((mass * truth).sum(1) + 1e-30).log()).mean()

        return loss


TENSOR_FLOW = TensorRecipe(
    name="tensor-flow",
    codec="tensor",
    config={"network": {"hidden": 32}, "learning_rate": 0.05},
    presets={"cpu": Preset(40_000, 2048, 1e-2), "gpu": Preset(100_000, 16_384, 5e-3, minutes=9)},
)

RECIPES: list[Recipe] = [TENSOR_FLOW]
