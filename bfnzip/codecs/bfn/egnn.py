"""An equivariant graph network over every pair of atoms, written in exact arithmetic.

A batch holds molecules of one size: (batch, atom, ...). Turning or mirroring the input turns or mirrors
the output. An atom's place in the file is an input, and is the one break of permutation symmetry.
"""

import torch
from torch import Tensor, nn

from bfnzip.codecs import exact
from bfnzip.codecs.bfn.network import TIME_KNOTS, time_ramps
from bfnzip.codecs.layers import Norm, Total, check_sizes, random_weights
from bfnzip.codecs.model import bounded

# In angstrom. Ramps between these describe a distance, most finely where bonds are.
FINE_KNOTS = (
    *(0, 0.5, 0.8, 0.93, 0.98, 1.04, 1.08, 1.11, 1.14, 1.18, 1.22, 1.26, 1.3, 1.34, 1.38, 1.42, 1.46),
    *(1.5, 1.53, 1.56, 1.62, 1.72, 1.8, 1.95, 2.1, 2.2, 2.3, 2.4, 2.5, 2.65, 2.9, 3.4, 4.5),
)
COARSE_KNOTS = (0, 0.9, 1.2, 1.4, 1.6, 1.9, 2.3, 2.8, 4)
PLACES, OFFSETS = 32, 8  # places and differences of place that have embeddings of their own
NEAR = 4  # a pair's message counts half at this square distance


def _ramps(distance: Tensor, knots: tuple[float, ...]) -> Tensor:
    """Each falls from 1 to 0 between two knots."""
    edges = torch.tensor(knots, dtype=distance.dtype, device=distance.device)
    return ((edges[1:] - distance) * (1 / (edges[1:] - edges[:-1]))).clamp(0, 1)


def _length(apart: Tensor) -> Tensor:
    x, y, z = (apart * apart).split(1, -1)
    return exact.sqrt(x + y + z + 1e-4)


class Layer(nn.Module):
    def __init__(self, width: int, edges: int) -> None:
        super().__init__()
        self.norm, self.total = Norm(), Total()
        self.ends = nn.Linear(width, 2 * edges)
        self.message = nn.Linear(edges, edges)
        self.geometry = nn.Linear(len(COARSE_KNOTS), edges)
        self.pull = nn.Linear(edges, 1)
        self.look = nn.Linear(width + edges, 2 * width)
        self.write = nn.Linear(width, width)
        nn.init.zeros_(self.pull.weight)
        nn.init.zeros_(self.pull.bias)

    def forward(
        self, atoms: Tensor, pairs: Tensor, geometry: Tensor, arrows: Tensor, weight: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        seen = self.norm(atoms)
        first, second = self.ends(seen).chunk(2, -1)
        pairs = (self.message(pairs) + self.geometry(geometry) + first[:, :, None] + second[:, None]).relu()
        gate, value = self.look(torch.cat([seen, self.total(pairs * weight, 2)], -1)).chunk(2, -1)
        return atoms + self.write(gate.relu() * value), pairs, self.total(arrows * self.pull(pairs), 2)


class EGNN(nn.Module):
    def __init__(self, inputs: int, outputs: int, *, width: int, edges: int, layers: int) -> None:
        super().__init__()
        check_sizes(inputs, width, edges, bounded("the number of layers", layers, 1, 64))
        self.embed = nn.Linear(inputs + TIME_KNOTS, width)
        self.places = random_weights(0.2, 2, PLACES, width)  # from the start and from the end
        self.offsets = random_weights(0.2, 2 * OFFSETS + 1, edges)
        self.time = nn.Linear(TIME_KNOTS, width * layers)
        self.distance = nn.Linear(len(FINE_KNOTS) - 1, edges)
        self.layers = nn.ModuleList(Layer(width, edges) for _ in range(layers))
        self.norm, self.total = Norm(), Total()
        self.read = nn.Linear(width, outputs)
        nn.init.zeros_(self.read.weight)
        nn.init.zeros_(self.read.bias)

    def forward(
        self, positions: Tensor, features: Tensor, deviation: Tensor, progress: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each atom's shift, in `deviation`s and with zero centre of mass, and its invariant outputs."""
        count, device = positions.shape[1], positions.device
        index, ramps = torch.arange(count, device=device), time_ramps(progress)[:, None]
        place = index.clamp(max=PLACES - 1)
        atoms = self.embed(torch.cat([features, ramps.expand(len(features), count, -1)], -1))
        atoms = atoms + self.places[0, place] + self.places[1, place.flip(0)]
        apart = positions[:, :, None] - positions[:, None]
        start, deviation = _length(apart), deviation[..., None]
        offset = (index[:, None] - index).clamp(-OFFSETS, OFFSETS) + OFFSETS
        given = self.distance(_ramps(start, FINE_KNOTS)) + self.offsets[offset]
        weight = (index[:, None] != index)[..., None] * (NEAR / 2) / (start * start + NEAR)
        pairs, shift = torch.zeros_like(given), torch.zeros_like(positions)
        for layer, time in zip(self.layers, self.time(ramps).chunk(len(self.layers), -1), strict=True):
            now = apart + (shift[:, :, None] - shift[:, None]) * deviation
            distance = _length(now)
            geometry = torch.cat([_ramps(distance, COARSE_KNOTS), (distance - start) / deviation], -1)
            arrows = now * (weight / (distance + 0.3))
            atoms, pairs, step = layer(atoms + time, pairs + given, geometry, arrows, weight)
            shift = shift + step
        return shift - self.total(shift, 1)[:, None] * (1 / count), self.read(self.norm(atoms))
