"""The recipes of the image codec's networks."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Generator, Tensor, nn
from torch.nn.functional import logsigmoid

from bfnzip.codecs.flows.image.design import (
    ALONE,
    COMPONENTS,
    HUES,
    LOG_SCALE_RANGE,
    MEANS,
    SCALES,
    WEST,
    Design,
)
from bfnzip.codecs.model import Model
from bfnzip.codecs.parts import Part
from bfnzip.codecs.pixels import Pixels
from bfnzip.errors import InputError
from bfnzip.training import datasets
from bfnzip.training.image_features import ERROR, HIGHEST, HITS, LOWEST, WEIGHT, WIDTH, examples
from bfnzip.training.recipe import Loss, Preset, Recipe

NEVER = -1e4  # a logit
MOST_OWN_EXAMPLES = 4_000_000


class PlaneNetworks(nn.Module):
    """The float form of `image.network`: a perceptron for each role, all trained at once."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        shapes = list(itertools.pairwise(design.widths))
        self.layers = nn.ParameterList(
            torch.randn(design.roles, *shape) * shape[0] ** -0.5 for shape in shapes
        )
        self.layers[-1].data *= 0.1

    def forward(self, x: Tensor, roles: list[int] | None = None) -> Tensor:
        *hidden, last = (layer if roles is None else layer[roles] for layer in self.layers)
        for weight in hidden:
            x = (x @ weight).relu_()
        return x @ last


def log_likelihood(outputs: Tensor, targets: Tensor) -> Tensor:
    """Of the true values under the mixture in `image.mixture`. Both are (output or target, ...)."""
    hits, lowest, highest = targets[HITS:WEIGHT], targets[LOWEST], targets[HIGHEST]
    logits = torch.cat([outputs[:COMPONENTS], outputs[COMPONENTS:MEANS] + NEVER * (hits < 0)])
    sharpness = (-outputs[SCALES : SCALES + COMPONENTS].clamp(*LOG_SCALE_RANGE)).exp()
    middle, width = (targets[ERROR] - outputs[MEANS:SCALES]) * sharpness, targets[WIDTH] * sharpness
    # sigmoid(a) - sigmoid(b) = sigmoid(a) sigmoid(-b) (1 - e^(b - a)), which does not cancel in the tails
    logistics = logsigmoid(middle + width / 2) * (1 - highest) + logsigmoid(width / 2 - middle) * (1 - lowest)
    logistics = logistics + (-(-width).expm1()).log() * ((1 - highest) * (1 - lowest))
    return (logits.log_softmax(0) + torch.cat([logistics, NEVER * (hits < 1)])).clamp(min=-60).logsumexp(0)


@dataclass(frozen=True)
class ImageRecipe(Recipe):
    stride: int  # one sample in this many becomes an example, so that all fit in memory

    def read(self, folder: Path) -> list[np.ndarray]:
        return list(datasets.images(folder, "photos-train", "graphics-train"))

    def records_of(self, parts: Sequence[Part]) -> list[np.ndarray]:
        return [part.samples for part in parts if isinstance(part, Pixels)]

    def suited_to(self, parts: Sequence[Part], start: Model | None) -> Recipe:
        stride = sum(record.size for record in self.records_of(parts)) // MOST_OWN_EXAMPLES + 1 | 1
        # Decay would wear away the networks of the planes that these images lack.
        presets = {name: replace(preset, weight_decay=0) for name, preset in self.presets.items()}
        return OwnImages(self.name, self.codec, self.config, presets, stride)

    def views(self, records: list[np.ndarray]) -> Iterator[tuple[Pixels, int]]:
        """Each image, turned one of eight ways, and then as the other kinds of image that people have."""
        rng = np.random.default_rng(0)
        for number, samples in enumerate(records):
            samples = np.rot90(samples[:, :: rng.choice([1, -1])], int(rng.integers(4)), (1, 2))
            stride = (
                self.stride * max(round(samples[..., 0].size / 2**18), 1) | 1
            )  # no image outweighs the rest
            yield Pixels(samples, 8), stride
            luma = samples[..., :3] @ np.array([[0.299], [0.587], [0.114]])
            if number % 2:
                yield Pixels(luma.round().astype(np.uint8), 8), stride // 2 | 1
            elif number % 10 == 0:
                depth = int(rng.choice([1, 1, 1, 2, 4]))
                yield Pixels(luma.astype(np.uint8) >> 8 - depth, depth), stride
            elif number % 10 == 2:
                depth = int(rng.choice([12, 16]))
                height, width = (side // 2 * 2 for side in samples.shape[1:3])
                halved = (
                    samples[:, :height, :width, :3].reshape(1, height // 2, 2, width // 2, 2, 3).mean((2, 4))
                )
                deep = (halved + rng.random(halved.shape)) * 2 ** (depth - 8)
                yield Pixels(deep[..., : rng.choice([1, 3])].astype(np.uint16), depth), stride
            elif number % 20 == 4:
                yield (
                    Pixels(
                        np.asarray(Image.fromarray(samples[0, ..., :3]).quantize().convert("RGB"))[None], 8
                    ),
                    stride,
                )

    def network(self) -> nn.Module:
        return PlaneNetworks(Design(**self.config["network"]))

    def loss(self, records: list[np.ndarray], device: str) -> Loss:
        found = examples(Design(**self.config["network"]), self.views(records))
        roles = [role for role, (features, _) in enumerate(found) if len(features) > 1]
        if not roles:
            raise InputError(f"{self.name} has no network for these images")
        by_role = [[torch.from_numpy(array).to(device) for array in found[role]] for role in roles]

        def loss(network: nn.Module, batch: int, generator: Generator) -> Tensor:
            features, targets = [], []
            for all_features, all_targets in by_role:
                rows = torch.randint(len(all_targets), (batch,), generator=generator, device=device)
                features.append(all_features.index_select(0, rows).float())
                targets.append(all_targets.index_select(0, rows))
            outputs = network(torch.stack(features), roles).float().permute(2, 0, 1).contiguous()
            truth = torch.stack(targets).permute(2, 0, 1).contiguous()
            return -(log_likelihood(outputs, truth) * truth[WEIGHT]).mean()

        return loss


class OwnImages(ImageRecipe):
    """A user's images as they are. Only the networks of the planes that they have are trained."""

    def settings(self) -> list[Mapping[str, Any]]:
        """A network that already fits the images can lose by going on learning at the usual rate."""
        network = self.config["network"]
        rates = dict.fromkeys(network["learning_rate"] * share for share in (1, 0.2, 0))
        return [{"network": network | {"learning_rate": rate}} for rate in rates]

    def views(self, records: list[np.ndarray]) -> Iterator[tuple[Pixels, int]]:
        for pixel in ([0], [0, 1, 2]):  # every plane must have an example
            yield Pixels(np.array([[[pixel]]], np.uint8), 8), 1
        for samples in records:
            top = int(samples.max())
            yield (
                Pixels(samples, 1 if top < 2 and samples.itemsize == 1 else 8 * samples.itemsize),
                self.stride,
            )


class Cifar10(ImageRecipe):
    def read(self, folder: Path) -> list[np.ndarray]:
        return datasets.cifar10(folder)

    def views(self, records: list[np.ndarray]) -> Iterator[tuple[Pixels, int]]:
        return ((Pixels(samples, 8), self.stride) for samples in records)


def _presets(updates: int, batch: int, hidden_layers: int) -> dict[str, Preset]:
    muon = rf"layers\.[0-{hidden_layers - 1}]"
    return {
        "cpu": Preset(updates, batch, 5e-3, muon=muon),
        "gpu": Preset(200_000, 16_384, 2e-3, muon=muon, minutes=9),
    }


IMAGE_FAST = ImageRecipe(
    name="image-fast",
    codec="image",
    config={
        "network": {
            "values": [4, 2],
            "errors": [4, 1],
            "fits": [[9, 0.9]],
            "matches": [0, 6],
            "hidden": [16],
            "memories": [[], [], []],
            "learning_rate": 0,
        }
    },
    presets=_presets(30_000, 1024, 1),
    stride=31,
)

IMAGE_FLOW = ImageRecipe(
    name="image-flow",
    codec="image",
    config={
        "network": {
            "values": [14, 8],
            "errors": [6, 2],
            "fits": [[18, 0.9]],
            "matches": [0, 2, 6, 16],
            "hidden": [64, 32],
            "memories": [[WEST, ALONE], [WEST, ALONE], [0, 4, ALONE]],
            "least_gain": 0.01,
            "learning_rate": 1.5e-3,
            "learning_period": 5,
        }
    },
    presets=_presets(80_000, 2048, 2),
    stride=13,
)

IMAGE_BEST = ImageRecipe(
    name="image-best",
    codec="image",
    config={
        "network": {
            "values": [21, 12],
            "errors": [16, 8],
            "fits": [[21, 0.94], [12, 0.8]],
            "matches": [0, 2, 6, 21],
            "hidden": [192, 128, 64],
            "memories": [[*HUES, ALONE], [0, *HUES, 4, ALONE], [0, 2, 4, 6, *HUES, ALONE]],
            "learning_rate": 1.2e-3,
        }
    },
    presets=_presets(30_000, 2048, 3),
    stride=11,
)

CIFAR10_FLOW = Cifar10(
    name="cifar10-flow",
    codec="image",
    config={
        "network": {
            "values": [21, 21],
            "errors": [10, 6],
            "fits": [[21, 0.97], [12, 0.85]],
            "matches": [],
            "hidden": [256, 192, 128, 96],
            "memories": [[], [], []],
            "learning_rate": 0,
            "roles": 3,
        }
    },
    presets=_presets(50_000, 2048, 4),
    stride=5,
)

RECIPES: list[Recipe] = [IMAGE_FAST, IMAGE_FLOW, IMAGE_BEST, CIFAR10_FLOW]
