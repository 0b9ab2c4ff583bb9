"""The recipes of the mix models."""

import base64
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import zstandard
from torch import Generator, Tensor, nn
from torch.nn import functional

from bfnzip.codecs.layers import stored_weights
from bfnzip.codecs.mixing.histories import HISTORIES
from bfnzip.codecs.mixing.network import VOTE_LIMIT
from bfnzip.codecs.mixing.state import Design, weight_shapes
from bfnzip.codecs.parts import Part
from bfnzip.errors import InputError
from bfnzip.training import datasets, mix_counts
from bfnzip.training.recipe import Loss, Preset, Recipe

RUNS = 32  # of neighbouring files, dealt in turn to the two halves of the data
LESSON_BYTES = 2**18
SHORT_LESSON_BYTES = 2**12
LONGEST_RECORD = 2**24


def _first_meanings(design: Design) -> Tensor:
    """A logit and a confidence for each input's states, from the counts that they stand for."""
    meanings, state = torch.zeros(design.inputs, 256, 2), torch.arange(256)
    zeros, ones = torch.tensor([history[:2] for history in HISTORIES]).T
    meanings[: design.adaptive, : len(HISTORIES), 0] = ((ones + 0.4) / (zeros + 0.4)).log()
    meanings[: design.adaptive, : len(HISTORIES), 1] = (1 + zeros + ones).log()
    meanings[design.adaptive : design.hashed, 1:, 0] = ((state % 32 - 16) * mix_counts.LOGIT_STEP)[1:]
    meanings[design.adaptive : design.hashed, 1:, 0].clamp_(-1.5 - state[1:] // 32, 1.5 + state[1:] // 32)
    meanings[design.adaptive : design.hashed, 1:, 1] = 1 + state[1:] // 32 / 2
    strength = 1 + (state[2:] // 2 - 1) % 16 / 4
    meanings[design.hashed :, 2:] = torch.stack([strength * (state[2:] % 2 * 2 - 1), strength], 1)
    return meanings / 2


class Network(nn.Module):
    """codecs/mixing/network.py before it has learnt from a file, at one node a row."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        shapes, scale = weight_shapes(design.inputs, design.units), design.inputs**-0.5
        self.meanings = nn.Parameter(_first_meanings(design))
        self.node_bias = nn.Parameter(torch.full(shapes["node_bias"], 0.5))
        self.byte_bias = nn.Parameter(torch.zeros(shapes["byte_bias"]))
        self.votes = nn.Parameter(torch.randn(shapes["votes"]) * scale / 2 + scale**2)
        self.gates = nn.Parameter(torch.randn(shapes["gates"]) * scale / 2)
        self.output = nn.Parameter(torch.full(shapes["output"], 1 / shapes["output"][0]))

    def forward(self, rows: Tensor) -> Tensor:
        """The logit of the bit in each row of `mix_counts.survey`."""
        states, (half, node, byte) = rows[:, :-4], rows[:, -4:-1].T
        logits, confidences = (column.T.gather(0, states) for column in self.meanings.unbind(2))
        bias = self.node_bias.transpose(1, 2).flatten(0, 1).index_select(0, 16 * half + node)
        gates = (confidences @ self.gates + bias + self.byte_bias.index_select(0, byte)).relu()
        units = functional.hardtanh(logits @ self.votes, -VOTE_LIMIT, VOTE_LIMIT) * gates
        return torch.cat([logits, units], 1) @ self.output


def halves(records: list[np.ndarray]) -> tuple[list[np.ndarray], ...]:
    """Each half teaches the network under the other's prior, as a user's file is new to the real prior.

    Neighbours tend to come from one project, so they go to the same half.
    """
    sizes = np.array([len(record) for record in records])
    runs = (sizes.cumsum() - sizes) * RUNS // sizes.sum()
    sides = np.unique(runs, return_inverse=True)[1] % 2
    return tuple([records[i] for i in np.flatnonzero(sides == side)] for side in (0, 1))


def drills(records: list[np.ndarray]) -> list[bytes]:
    """Made-up files of the kinds that a corpus of UTF-8 text lacks: noise, numbers in binary, and UTF-16."""
    random, size = np.random.default_rng(len(records)), min(sum(map(len, records)) // 400 + 1, 2**16)
    walks = random.normal(0, [0.3, 3, 100], (size // 8 + 1, 3)).cumsum(0)
    texts = [record[: size // 4].tobytes().decode(errors="replace") for record in records[::200]]
    return [
        *(
            base64.encodebytes(random.bytes(size)),
            random.bytes(size // 2).hex().encode(),
            random.bytes(size // 4),
        ),
        *(walks.astype(kind).tobytes() for kind in ("<f4", ">i4")),
        *(text.encode("utf-16") for text in texts),
    ]


def lessons(design: Design, records: list[np.ndarray]) -> list[np.ndarray]:
    """The evidence on the starts of files, and on their ends taken as small files of their own."""
    starts = [r[:LESSON_BYTES] for i, r in enumerate(records) if len(r) > LESSON_BYTES // 4 or i % 4 == 0]
    ends = [record[-SHORT_LESSON_BYTES:] for record in records[::2]]
    texts = [record.tobytes() for record in starts + ends] + drills(records)
    # Every fifth row: 5 is prime to 8, so all of a byte's bits get their turn.
    return [mix_counts.survey(design, text)[::5].copy() for text in texts]


def loss_on(rows: Tensor) -> Loss:
    def loss(network: nn.Module, batch: int, generator: Generator) -> Tensor:
        drawn = torch.randint(len(rows), (batch,), generator=generator, device=rows.device)
        chosen = rows.index_select(0, drawn).long()
        return functional.binary_cross_entropy_with_logits(network(chosen), chosen[:, -1].float())

    return loss


class Mix(Recipe):
    def read(self, folder: Path) -> list[np.ndarray]:
        source = datasets.find(folder, "train_mix", "train_mix.tar*")
        if source.is_dir():
            files = {str(path): path.read_bytes() for path in source.rglob("*") if path.is_file()}
        else:
            with tarfile.open(source) as archive:
                files = {item.name: file.read() for item in archive if (file := archive.extractfile(item))}
        return [
            np.frombuffer(files[name][:LONGEST_RECORD], np.uint8) for name in sorted(files) if files[name]
        ]

    def records_of(self, parts: Sequence[Part]) -> list[np.ndarray]:
        """Long files are cut, so that even one can be dealt to both halves."""
        files = [np.frombuffer(part, np.uint8) for part in parts if isinstance(part, bytes)]
        longest = -(-sum(map(len, files)) // RUNS)
        return [record for file in files for record in np.array_split(file, -(-len(file) // longest))]

    def network(self) -> nn.Module:
        return Network(Design(self.config))

    def counted(self, records: list[np.ndarray]) -> Design:
        return mix_counts.with_prior(
            Design(self.config), [r.tobytes() for r in records], self.config["price"]
        )

    def loss(self, records: list[np.ndarray], device: str) -> Loss:
        if len(records) < 2:
            raise InputError("a mix model needs at least two files to train on")
        first, second = halves(records)
        surveys = [*lessons(self.counted(first), second), *lessons(self.counted(second), first)]
        return loss_on(torch.from_numpy(np.concatenate(surveys)).to(device))

    def weights(self, network: nn.Module, records: list[np.ndarray]) -> dict[str, np.ndarray]:
        prior = zstandard.compress(self.counted(records).prior.data, 19)
        return stored_weights(network) | {"prior": np.frombuffer(prior, np.uint8)}


def _recipe(name: str, updates: int, config: Mapping[str, Any]) -> Mix:
    presets = {"cpu": Preset(updates, 4096, 1e-2), "gpu": Preset(50_000, 32_768, 1e-2, minutes=9)}
    return Mix(name, "mix", config, presets)


MIX = _recipe(
    "mix",
    20_000,
    {
        "network": {
            "adaptive": [
                *("last1", "last2", "last3", "last4", "last5", "last6", "last8", "last12", "skip1", "skip2"),
                *("word last1", "word gap word1", "word word1 word2", "word word2", "shape", "unnumbered"),
                *("column above", "above last2", "field cell", "field cell_above kind", "template"),
                *("template head1 sibling", "head word kind", "bracket word kind"),
                *("after1 last1", "after2 last1", "expected last1"),
            ],
            "prior": [
                *("last1", "last2", "last3", "word gap", "last4", "word gap word1", "last6"),
                *("word word1 word2", "last8"),
            ],
            "matches": ["last12", "last5"],
            "units": 16,
        },
        "selectors": ["shape", "match last1", "field"],
        "rates": {
            "selected": 0.005,
            "settling": 4,
            "memory": 20_000,
            "output": 0.001,
            "meaning": 0.012,
            "threshold": 0.002,
        },
        "price": 1.7,
        "table_bits": 27,
        "lanes": 16,
        "lane_bytes": 400_000,
    },
)

MIX_FAST = _recipe(
    "mix-fast",
    10_000,
    {
        "network": {
            "adaptive": ["last2", "last4", "last6", "word last1", "word gap word1"],
            "prior": ["last3", "word gap", "word gap word1"],
            "matches": ["last8"],
            "units": 4,
        },
        "selectors": ["match last1"],
        "rates": MIX.config["rates"]
        | {"selected": 0.008, "output": 0.002, "meaning": 0.02, "threshold": 0.004},
        "price": 7,
        "table_bits": 26,
        "lanes": 64,
        "lane_bytes": 100_000,
    },
)

RECIPES: list[Recipe] = [MIX, MIX_FAST]
