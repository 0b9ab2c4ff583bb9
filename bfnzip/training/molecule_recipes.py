"""The recipe of the default molecule model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Generator, Tensor, nn

from bfnzip.codecs.flows.molecule import network
from bfnzip.codecs.flows.molecule.channel import Channel
from bfnzip.codecs.flows.molecule.chooser import TABLE_BITS
from bfnzip.codecs.flows.molecule.positions import LESSON
from bfnzip.codecs.flows.molecule.walk import Knowledge, Walk
from bfnzip.codecs.layers import stored_weights
from bfnzip.codecs.molecules import Molecules, MoleculeShape
from bfnzip.codecs.parts import Part
from bfnzip.codecs.wire import Fields
from bfnzip.errors import InputError
from bfnzip.training import datasets
from bfnzip.training.coders import Meter
from bfnzip.training.molecule_network import MoleculeNetwork, nats
from bfnzip.training.molecule_series import retellings, unbonded
from bfnzip.training.recipe import Loss, Preset, Recipe

RECORD_ATOMS = 2**14
QM9_BYTES = 16_000_000  # about 20,000 molecules, so that they do not crowd out the rest
MOST_LESSONS = 1_600_000  # 2.4 GB
CHOICE_PASSES, PULL = 2, 0.12
SHRINK = 0.85  # files from elsewhere are less like these than these are like each other


@dataclass(frozen=True)
class MoleculeRecipe(Recipe):
    def files(self, folder: Path) -> list[bytes]:
        home = datasets.find(folder, "sdf-train").parent
        paths = [
            *sorted(home.glob("sdf-train/*")),
            *sorted(home.glob("xyz/train*")),
            *home.glob("qm9/train*"),
        ]
        return [datasets.read_unpacked(path, QM9_BYTES) for path in paths]

    def records_of(self, parts: Sequence[Part]) -> list[np.ndarray]:
        """Runs of frames, each as its shape and its tables."""
        records = []
        for part in parts:
            if isinstance(part, Molecules):
                counts = np.unique(part.frames["atoms"].cumsum() // RECORD_ATOMS, return_counts=True)[1]
                runs = part.cut(counts.tolist())
                records += [np.frombuffer(run.shape.to_bytes() + run.to_bytes(), np.uint8) for run in runs]
        if not records:
            raise InputError(f"{self.name} learns from molecules, and there are none")
        return records

    def network(self) -> nn.Module:
        return MoleculeNetwork()

    def loss(self, records: list[np.ndarray], device: str) -> Loss:
        lessons = {
            name: torch.from_numpy(table).to(device) for name, table in gather_lessons(records).items()
        }

        def loss(model: nn.Module, batch: int, generator: Generator) -> Tensor:
            rows = torch.randint(len(lessons["steps"]), (batch,), generator=generator, device=device)
            inputs, hints, *targets = (table.index_select(0, rows).float() for table in lessons.values())
            return nats(model(inputs, hints), *targets).sum() / batch

        return loss

    def weights(self, network: nn.Module, records: list[np.ndarray]) -> dict[str, np.ndarray]:
        weights = stored_weights(network)
        choices = learn_choices(records, weights["choices"].astype(np.float32))
        return weights | {"choices": choices.astype(np.float16)}


def _episodes(records: list[np.ndarray], random: np.random.Generator) -> list[Molecules]:
    """The records as files of many lengths, shuffled, since a file's start is unlike the rest."""
    episodes = []
    for record in records:
        fields = Fields(record.tobytes())
        run = MoleculeShape.read(fields).filled(fields.rest())
        left, counts = len(run.frames), []
        while left:
            counts.append(min(int((200 if len(run.bonds) else 1000) ** random.random()), left))
            left -= counts[-1]
        episodes += run.cut(counts)
    return [episodes[number] for number in random.permutation(len(episodes))]


def _walked(molecules: Molecules, choices: np.ndarray) -> Walk:
    """A walk that has got past the graphs. It needs no network."""
    idle = np.zeros(network.NETWORK.itemsize // 4, np.float32)
    walk = Walk(Channel(Meter()), Knowledge(idle, choices), molecules)
    walk.code_graphs()
    return walk


def _lessons(records: list[np.ndarray]) -> Iterator[np.ndarray]:
    random, choices = np.random.default_rng(0), np.zeros(2**TABLE_BITS, np.float32)
    for episode in _episodes(records, random):
        for molecules in retellings(episode, random):
            lessons = _walked(molecules, choices).code_positions(teaching=True)
            yield lessons[lessons["steps"].any(1)]


def gather_lessons(records: list[np.ndarray]) -> dict[str, np.ndarray]:
    """A table for each field of a LESSON. Memory that is never filled is never taken."""
    kinds = {"errors": np.float32, "steps": np.float32, "present": np.bool_}
    tables: dict[str, np.ndarray] = {
        name: np.empty((MOST_LESSONS, *LESSON[name].shape), kinds.get(name, np.float16))
        for name in LESSON.names or ()
    }
    count = 0
    for lessons in _lessons(records):
        lessons = lessons[: MOST_LESSONS - count]
        for name, table in tables.items():
            table[count : count + len(lessons)] = lessons[name]
        if (count := count + len(lessons)) == MOST_LESSONS:
            break
    if not count:
        raise InputError("these molecules hold no position to learn from")
    return {name: table[:count] for name, table in tables.items()}


def learn_choices(records: list[np.ndarray], choices: np.ndarray) -> np.ndarray:
    """Reptile: the starting weights move towards those that coding each episode ends with."""
    random = np.random.default_rng(1)
    for number in range(CHOICE_PASSES):
        for episode in _episodes(records, random):
            forms = [episode]
            if len(episode.bonds) and random.random() < 0.5 and episode.atoms["position"].any(0).all():
                forms.append(unbonded(episode, random.random() < 0.5))
            for molecules in forms:
                walk = _walked(molecules, choices)
                walk.code_positions(teaching=True)
                choices += (walk.chooser["weights"][:, 0] - choices) * (PULL / (number + 1))
    return choices * SHRINK


MATRICES = r"(first|second|heads)\.weight"
MOLECULE_FLOW = MoleculeRecipe(
    name="molecule-flow",
    codec="molecule",
    config={
        "network": {"widths": [network.INPUTS, network.FIRST, network.SECOND, network.HINTS, network.HIDDEN]}
    },
    presets={
        "cpu": Preset(80_000, 1024, 5e-3, weight_decay=0.05, muon=MATRICES),
        "gpu": Preset(60_000, 4096, 3e-3, weight_decay=0.05, muon=MATRICES, minutes=9),
    },
)

RECIPES: list[Recipe] = [MOLECULE_FLOW]
