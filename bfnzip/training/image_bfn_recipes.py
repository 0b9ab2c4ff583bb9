"""The recipes of the BFNs for 8-bit images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor, nn

from bfnzip.codecs.bfn.image_bfn import ImageBFN
from bfnzip.codecs.parts import Part
from bfnzip.codecs.pixels import Pixels
from bfnzip.errors import InputError
from bfnzip.training import datasets
from bfnzip.training.bfn_recipes import spread
from bfnzip.training.recipe import Loss, Preset, Recipe

SIDE = 32
MATRICES = r".*(blocks|embed).*weight"
LUMA = (0.299, 0.587, 0.114)
RECONSTRUCTION_SHARE = 0.3  # of the updates, which also train the last output


def _chance(generator: Generator) -> float:
    return float(torch.rand(1, generator=generator, device=generator.device))


@dataclass(frozen=True)
class ImageBFNRecipe(Recipe):
    """A record is a stack of RGB images, from which crops are drawn."""

    trained_steps: tuple[
        int, ...
    ]  # an update draws one. With none it takes the paper's continuous-time loss.
    gray_share: float = 0

    def read(self, folder: Path) -> list[np.ndarray]:
        if "image" in self.config:
            return datasets.cifar10(folder)
        return [samples[..., :3] for samples in datasets.images(folder, "photos-train")]

    def records_of(self, parts: Sequence[Part]) -> list[np.ndarray]:
        records = []
        for part in parts:
            if isinstance(part, Pixels) and part.depth == 8:
                colours = part.samples[..., [0, 1, 2] if part.shape.channels > 2 else [0, 0, 0]]
                short = [(0, 0), *((0, max(SIDE - side, 0)) for side in colours.shape[1:3]), (0, 0)]
                records.append(np.pad(colours, short, "symmetric"))
        return records

    def network(self) -> nn.Module:
        return ImageBFN(self.config)

    def loss(self, records: list[np.ndarray], device: str) -> Loss:
        if not records:
            raise InputError(f"the data holds no 8-bit images, which {self.name} needs")
        data = [torch.tensor(record, device=device) for record in records]
        shares = torch.tensor([float(record.size) for record in records], device=device)

        def crops(count: int, generator: Generator) -> Tensor:
            chosen = torch.multinomial(shares, count, replacement=True, generator=generator).tolist()
            tiles = []
            for record, where in zip(
                chosen, torch.rand((count, 3), generator=generator, device=device).tolist(), strict=True
            ):
                room = np.array(data[record].shape[:3]) - (0, SIDE - 1, SIDE - 1)
                image, top, left = (room * where).astype(int).tolist()
                tiles.append(data[record][image, top : top + SIDE, left : left + SIDE])
            batch = torch.stack(tiles).float()
            if _chance(generator) < self.gray_share:
                batch = (batch * torch.tensor(LUMA, device=device)).sum(-1, keepdim=True).round()
            return (batch * (self.config["bins"] / 256)).floor()

        def loss(bfn: nn.Module, batch: int, generator: Generator) -> Tensor:
            assert isinstance(bfn, ImageBFN)
            x, progress = bfn.data(crops(batch, generator)), spread(batch, generator)
            size = x.numel() / batch
            if not self.trained_steps:
                return bfn.continuous_time_loss(x, progress, generator).mean() / size
            steps = self.trained_steps[int(_chance(generator) * len(self.trained_steps))]
            total = bfn.n_step_loss(x, progress, generator, steps).mean()
            if _chance(generator) < RECONSTRUCTION_SHARE:
                total = total + bfn.reconstruction_loss(x[:, :, : max(batch // 6, 1)], generator).mean()
            return total / size

        return loss


def _config(steps: int, **more: Any) -> dict[str, Any]:
    pace = [0, 0.02, 0.1, 0.19, 0.28, 0.365, 0.445, 0.525, 0.605, 0.69, 0.78, 0.89, 1]
    return {
        "family": "image",
        "bins": 256,
        "discretised": True,
        "spread": "pixel",
        "phases": 2,
        "steps": steps,
        "schedule": {"final_deviation": 0.0028, "pace": pace},
        "network": {"width": 128, "hidden": 48, "dilations": [1, 0, 1, 0, 1, 0]},
        **more,
    }


GPU = Preset(300_000, 256, 2e-3, muon=MATRICES, minutes=9)

CIFAR10_BFN = ImageBFNRecipe(
    name="cifar10-bfn",
    codec="bfn",
    config=_config(25, image=[SIDE, SIDE]),
    presets={"cpu": Preset(13_000, 12, 3e-3, weight_decay=0.03, muon=MATRICES), "gpu": GPU},
    trained_steps=(*[25] * 14, 10, 100),
)

PHOTO_BFN = ImageBFNRecipe(
    name="photo-bfn",
    codec="bfn",
    config=_config(12),
    presets={"cpu": Preset(3600, 12, 2e-3, weight_decay=0.03, muon=MATRICES), "gpu": GPU},
    trained_steps=(*[12] * 6, 8, 25),
    gray_share=0.12,
)

RECIPES: list[Recipe] = [CIFAR10_BFN, PHOTO_BFN]
