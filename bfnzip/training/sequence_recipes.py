"""The recipes of the discrete flows over text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Generator, Tensor, nn

from bfnzip.codecs.flows.sequence.flow import DiscreteFlow
from bfnzip.codecs.model import Model
from bfnzip.codecs.parts import Part
from bfnzip.training import datasets
from bfnzip.training.bfn_recipes import BLOCK_MATRICES, TEXT_LENGTH, alphabet_for, crops, text_records
from bfnzip.training.recipe import Loss, Preset, Recipe


@dataclass(frozen=True)
class FlowRecipe(Recipe):
    """`guidance` weights the layers' `miss`, which has a steadier gradient than the likelihood."""

    guidance: float = 0

    def read(self, folder: Path) -> list[np.ndarray]:
        return datasets.text8(folder)

    def suited_to(self, parts: Sequence[Part], start: Model | None) -> Recipe:
        return replace(self, config={**self.config, "alphabet": alphabet_for(parts, start)})

    def records_of(self, parts: Sequence[Part]) -> list[np.ndarray]:
        return text_records(parts, self.config["alphabet"])

    def draw(self, data: Tensor, count: int, generator: Generator) -> tuple[Tensor, Tensor | None]:
        """A batch of sequences, and what they are conditioned on."""
        return crops(data, count, TEXT_LENGTH, generator), None

    def network(self) -> nn.Module:
        return DiscreteFlow(len(self.config["alphabet"]), **self.config["network"])

    def loss(self, records: list[np.ndarray], device: str) -> Loss:
        data = torch.from_numpy(np.concatenate(records)).to(device)

        def loss(flow: nn.Module, batch: int, generator: Generator) -> Tensor:
            y, given = self.draw(data, batch, generator)
            nats, miss = flow(y, given)
            return (nats + self.guidance * (miss - miss.detach())).sum() / y.numel()

        return loss


def _presets(updates: int, batch: int) -> dict[str, Preset]:
    return {
        "cpu": Preset(updates, batch, 6e-3, weight_decay=0.02, muon=BLOCK_MATRICES),
        "gpu": Preset(100_000, 256, 3e-3, weight_decay=0.02, muon=BLOCK_MATRICES, minutes=9),
    }


TEXT8_FLOW = FlowRecipe(
    name="text8-flow",
    codec="sequence",
    config={
        "alphabet": datasets.TEXT8_ALPHABET,
        "network": {
            "layers": [{"kind": "autoregressive", "head_start": 8, "width": 16, "dilations": [1]}],
            "base": {
                "kind": "autoregressive",
                "width": 128,
                "dilations": [1, 2, 4, 8],
                "grams": [1021, 8191, 32749, 32749, 32749],
                "gram_size": 24,
            },
        },
    },
    presets=_presets(2500, 24),
)

TEXT8_BIPARTITE = FlowRecipe(
    name="text8-bipartite",
    codec="sequence",
    config={
        "alphabet": datasets.TEXT8_ALPHABET,
        "network": {
            "layers": [{"kind": "bipartite", "first": 1, "scaled": True, "width": 32, "dilations": [1, 2]}],
            "base": {"kind": "factorised", "period": 2},
        },
    },
    presets=_presets(6000, 16),
    guidance=1,
)

RECIPES: list[Recipe] = [TEXT8_FLOW, TEXT8_BIPARTITE]
