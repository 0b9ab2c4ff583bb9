"""The recipes of the discrete BFNs."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Generator, Tensor, nn

from bfnzip.codecs import alphabet
from bfnzip.codecs.bfn.discrete import DiscreteBFN
from bfnzip.codecs.model import Model
from bfnzip.codecs.parts import Part
from bfnzip.codecs.pixels import Pixels
from bfnzip.errors import InputError
from bfnzip.training import datasets
from bfnzip.training.recipe import Loss, Preset, Recipe

TEXT_LENGTH = 256
ALPHABETS = (
    datasets.TEXT8_ALPHABET,
    "\t\n\r" + bytes(range(32, 127)).decode(),
    bytes(range(256)).decode("latin-1"),
)
BLOCK_MATRICES = r".*blocks.*weight"


def spread(count: int, generator: Generator) -> Tensor:
    """`count` evenly spaced points of [0, 1) from a random start: each is uniform, and together even."""
    start = torch.rand(1, generator=generator, device=generator.device)
    return (torch.arange(count, device=generator.device) + start) / count


def crops(text: Tensor, count: int, length: int, generator: Generator) -> Tensor:
    starts = torch.randint(len(text) - length + 1, (count, 1), generator=generator, device=text.device)
    return text[starts + torch.arange(length, device=text.device)].long()


def alphabet_for(parts: Sequence[Part], start: Model | None) -> str:
    """That of `start`, or else the smallest of three that holds the text."""
    if start and "alphabet" in start.config:
        return start.config["alphabet"]
    texts = [part for part in parts if isinstance(part, bytes)]
    return next(
        letters for letters in ALPHABETS if not any(alphabet.refusal(text, letters) for text in texts)
    )


def text_records(parts: Sequence[Part], letters: str) -> list[np.ndarray]:
    bodies = [part[slice(*alphabet.body(part))] for part in parts if isinstance(part, bytes)]
    if sum(map(len, bodies)) < TEXT_LENGTH:
        raise InputError(f"training needs at least {TEXT_LENGTH} characters")
    return [alphabet.to_classes(body, letters) for body in bodies]


class DiscreteRecipe(Recipe):
    @abstractmethod
    def draw(self, data: Tensor, count: int, generator: Generator) -> Tensor:
        """A batch of classes, (count, height, width)."""

    def network(self) -> nn.Module:
        return DiscreteBFN.from_config(self.config)

    def loss(self, records: list[np.ndarray], device: str) -> Loss:
        data = torch.from_numpy(np.concatenate(records)).to(device)

        def loss(bfn: nn.Module, batch: int, generator: Generator) -> Tensor:
            assert isinstance(bfn, DiscreteBFN)
            x = self.draw(data, batch, generator)
            return bfn.cross_entropy(x, spread(batch, generator), generator).mean()

        return loss


class Text8(DiscreteRecipe):
    def read(self, folder: Path) -> list[np.ndarray]:
        return datasets.text8(folder)

    def suited_to(self, parts: Sequence[Part], start: Model | None) -> Recipe:
        letters = alphabet_for(parts, start)
        # A message's weight grows with the number of classes, so the accuracy falls in step.
        accuracy = self.config["schedule"]["final_accuracy"] * (self.config["classes"] / len(letters))
        changes = {
            "alphabet": letters,
            "classes": len(letters),
            "schedule": {**self.config["schedule"], "final_accuracy": accuracy},
        }
        return replace(self, config={**self.config, **changes})

    def records_of(self, parts: Sequence[Part]) -> list[np.ndarray]:
        return text_records(parts, self.config["alphabet"])

    def draw(self, data: Tensor, count: int, generator: Generator) -> Tensor:
        return crops(data, count, TEXT_LENGTH, generator)[:, None]


class BinarizedMnist(DiscreteRecipe):
    def read(self, folder: Path) -> list[np.ndarray]:
        return datasets.mnist(folder)

    def records_of(self, parts: Sequence[Part]) -> list[np.ndarray]:
        return [
            255 * part.samples.reshape(-1, *self.config["image"])
            for part in parts
            if isinstance(part, Pixels)
        ]

    def draw(self, data: Tensor, count: int, generator: Generator) -> Tensor:
        gray = data[torch.randint(len(data), (count,), generator=generator, device=data.device)]
        return torch.bernoulli(gray / 255, generator=generator).long()


TEXT8_BFN = Text8(
    name="text8-bfn",
    codec="bfn",
    config={
        "family": "text",
        "classes": 27,
        "alphabet": datasets.TEXT8_ALPHABET,
        "steps": 20,
        "schedule": {"final_accuracy": 0.75, "pace": [0, 0.19, 0.28, 0.35, 0.41, 0.47, 0.54, 0.64, 1]},
        "network": {"width": 128, "hidden": 128, "kernel": [1, 3], "dilations": [1, 2, 1, 4, 1, 2, 1]},
    },
    presets={
        "cpu": Preset(4500, 16, 2e-3, weight_decay=0.05, muon=BLOCK_MATRICES),
        "gpu": Preset(200_000, 256, 2e-3, weight_decay=0.05, muon=BLOCK_MATRICES, minutes=9),
    },
)

MNIST_BFN = BinarizedMnist(
    name="mnist-bfn",
    codec="bfn",
    config={
        "family": "two-valued",
        "classes": 2,
        "image": [28, 28],
        "steps": 100,
        "schedule": {"final_accuracy": 9, "pace": [0, 0.07, 0.13, 0.2, 0.27, 0.36, 0.46, 0.6, 1]},
        "network": {
            "width": 96,
            "hidden": 48,
            "kernel": [3, 3],
            "dilations": [1, 2, 1, 1, 1],
            "patch": 4,
            "grid": [7, 7],
        },
    },
    presets={
        "cpu": Preset(52_000, 32, 2e-3, weight_decay=0.05),
        "gpu": Preset(100_000, 512, 2e-3, minutes=9),
    },
)

RECIPES: list[Recipe] = [TEXT8_BFN, MNIST_BFN]
