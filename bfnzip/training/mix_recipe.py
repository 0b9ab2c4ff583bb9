"""The recipes of the mix models."""

import tarfile
from collections.abc import Mapping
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
from bfnzip.errors import InputError
from bfnzip.training import datasets, mix_counts
from bfnzip.training.recipe import Loss, Preset, Recipe

LESSON_EVERY = 5  # one file in so many teaches the network, under a prior that has not seen it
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

    def network(self) -> nn.Module:
        return Network(Design(self.config))

    def counted(self, records: list[np.ndarray]) -> Design:
        return mix_counts.with_prior(
            Design(self.config), [r.tobytes() for r in records], self.config["price"]
        )

    def lessons(self, design: Design, records: list[np.ndarray]) -> np.ndarray:
        """The evidence on each file's start, and on its end taken as a small file of its own."""
        texts = [text for r in records for text in (r[:LESSON_BYTES], r[-SHORT_LESSON_BYTES:])]
        # Every third row: 3 is prime to 8, so all of a byte's bits get their turn.
        return np.concatenate([mix_counts.survey(design, text.tobytes())[::3].copy() for text in texts])

    def loss(self, records: list[np.ndarray], device: str) -> Loss:
        if len(records) < 2:
            raise InputError("a mix model needs at least two files to train on")
        design = self.counted([record for i, record in enumerate(records) if i % LESSON_EVERY])
        rows = torch.from_numpy(self.lessons(design, records[::LESSON_EVERY])).to(device)

        def loss(network: nn.Module, batch: int, generator: Generator) -> Tensor:
            drawn = torch.randint(len(rows), (batch,), generator=generator, device=device)
            chosen = rows.index_select(0, drawn).long()
            return functional.binary_cross_entropy_with_logits(network(chosen), chosen[:, -1].float())

        return loss

    def weights(self, network: nn.Module, records: list[np.ndarray]) -> dict[str, np.ndarray]:
        prior = zstandard.compress(self.counted(records).prior.data, 19)
        return stored_weights(network) | {"prior": np.frombuffer(prior, np.uint8)}


def _recipe(name: str, updates: int, config: Mapping[str, Any]) -> Mix:
    presets = {"cpu": Preset(updates, 2048, 1e-2), "gpu": Preset(50_000, 32_768, 1e-2, minutes=9)}
    return Mix(name, "mix", config, presets)


MIX = _recipe(
    "mix",
    8_000,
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
            "units": 32,
        },
        "selectors": ["nothing", "kind", "match"],
        "rates": {
            "selected": 0.01,
            "settling": 4,
            "memory": 400,
            "output": 0.001,
            "meaning": 0.005,
            "votes": 0,
            "threshold": 0.002,
        },
        "price": 3,
        "table_bits": 27,
        "lanes": 16,
        "lane_bytes": 400_000,
    },
)

MIX_FAST = _recipe(
    "mix-fast",
    6_000,
    {
        "network": {
            "adaptive": ["last1", "last2", "last3", "last4", "last6", "word gap word1"],
            "prior": ["last3", "word gap"],
            "matches": ["last8"],
            "units": 8,
        },
        "selectors": ["nothing"],
        "rates": MIX.config["rates"],
        "price": 6,
        "table_bits": 25,
        "lanes": 64,
        "lane_bytes": 100_000,
    },
)
