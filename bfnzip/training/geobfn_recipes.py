"""The recipe of GeoBFN."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Generator, Tensor, nn

from bfnzip.codecs.bfn import molecule_row
from bfnzip.codecs.bfn.geobfn import GeoBFN
from bfnzip.codecs.molecules import Molecules
from bfnzip.codecs.parts import Part
from bfnzip.errors import InputError
from bfnzip.training import datasets
from bfnzip.training.bfn_recipes import spread
from bfnzip.training.recipe import Loss, Preset, Recipe

NUMBERS = 54  # about the coordinates of a molecule, which brings the loss to the scale of the others
MATRICES = r".*layers.*(ends|message|look|write)\.weight"


class GeoRecipe(Recipe):
    """A record is molecules of one size: (molecule, atom, 4), with the atomic number last."""

    def files(self, folder: Path) -> list[bytes]:
        return [datasets.read_unpacked(datasets.find(datasets.find(folder, "qm9"), "train.xyz*"))]

    def records_of(self, parts: Sequence[Part]) -> list[np.ndarray]:
        """Leaves out the molecules that the model cannot represent."""
        records = []
        for part in parts:
            for batch in molecule_row.batches(part.frames, part.atoms) if isinstance(part, Molecules) else ():
                known = ((batch.elements > 0) & (batch.elements <= self.config["charges"])).all(1)
                if known.any() and batch.elements.shape[1] <= molecule_row.MOST_ATOMS:
                    records.append(np.dstack([batch.angstroms(), batch.elements])[known].astype(np.float32))
        return records

    def network(self) -> nn.Module:
        return GeoBFN(self.config)

    def loss(self, records: list[np.ndarray], device: str) -> Loss:
        if not records:
            raise InputError(f"the data holds no molecules that {self.name} can represent")
        data = [torch.from_numpy(record).to(device) for record in records]
        shares = torch.tensor([float(len(record)) for record in records], device=device)

        def loss(bfn: nn.Module, batch: int, generator: Generator) -> Tensor:
            assert isinstance(bfn, GeoBFN)
            alike = data[int(torch.multinomial(shares, 1, generator=generator))]
            x = bfn.data(alike[torch.randint(len(alike), (batch,), generator=generator, device=device)])
            steps = bfn.n_step_loss(x[1:], spread(batch - 1, generator), generator, self.config["steps"])
            return (steps.mean() + bfn.reconstruction_loss(x[:1], generator).mean()) / NUMBERS

        return loss

    def weights(self, network: nn.Module, records: list[np.ndarray]) -> dict[str, np.ndarray]:
        """Also how many molecules have each size, for sampling."""
        sizes = np.bincount([record.shape[1] for record in records], [len(record) for record in records])
        return {**super().weights(network, records), "sizes": sizes.astype(np.float32)}


QM9_BFN = GeoRecipe(
    name="qm9-bfn",
    codec="bfn",
    config={
        "family": "molecule",
        "charges": 9,
        "charge_spacing": 0.4,
        "steps": 50,
        "schedule": {"final_deviation": 0.01, "pace": [0, 0.06, 0.16, 0.25, 0.34, 0.44, 0.57, 0.76, 1]},
        "network": {"width": 96, "edges": 48, "layers": 6},
    },
    presets={
        "cpu": Preset(13_000, 32, 3e-3, muon=MATRICES),
        "gpu": Preset(200_000, 256, 1.5e-3, muon=MATRICES, minutes=9),
    },
)

RECIPES: list[Recipe] = [QM9_BFN]
