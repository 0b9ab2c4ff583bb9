"""The experiments of the discrete flows paper, each flow beside its base alone."""

import dataclasses
import math
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from bench import flow_tasks
from bench.measure import through_api
from bench.report import Run, table
from bfnzip.codecs import alphabet
from bfnzip.codecs.flows.sequence import codec
from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.compressor import store
from bfnzip.training import datasets, sequence_study
from bfnzip.training.bfn_recipes import BLOCK_MATRICES
from bfnzip.training.loop import Trainer
from bfnzip.training.recipe import Preset
from bfnzip.training.sequence_recipes import TEXT8_BIPARTITE, TEXT8_FLOW, FlowRecipe

HELD_OUT = 10_000
Config = dict[str, Any]


class Rows(FlowRecipe):
    def draw(self, data, count, generator):
        return _split(data[torch.randint(len(data), (count,), generator=generator)], self.config)


def _split(rows: torch.Tensor, config: Any) -> tuple[torch.Tensor, torch.Tensor]:
    return rows[..., 0], functional.one_hot(rows, len(config["alphabet"]))[:, :, 1:].flatten(2).float()


def fit(rows: np.ndarray, classes: int, network: Config, updates: int, guidance: float = 0) -> str:
    """Trains on most of the rows, and gives the nats a sequence on the rest."""
    config = {"alphabet": "?" * classes, "network": network | {"given": classes * (rows.shape[2] - 1)}}
    preset = Preset(updates, 128, 1e-2, muon=BLOCK_MATRICES)
    trainer = Trainer(Rows("task", "sequence", config, {}, guidance), preset, [rows[HELD_OUT:]])
    trainer.run()
    with torch.inference_mode():
        return f"{trainer.network(*_split(torch.from_numpy(rows[:HELD_OUT]), config))[0].mean():.2f}"


def autoregressive(length: int, flows: int, width: int = 32) -> Config:
    """A left-to-right base under flows that alternate direction, the first of them right to left."""
    dilations = [2**i for i in range(min(max((length - 1).bit_length(), 1), 3))]
    sizes = {"kind": "autoregressive", "width": width, "dilations": dilations, "period": length}
    return {"base": sizes, "layers": [sizes | {"reverse": n % 2 == 0, "head_start": 1} for n in range(flows)]}


def bipartite(length: int, flows: int) -> Config:
    sizes = {"kind": "bipartite", "width": 32, "dilations": [1, 2], "period": length, "head_start": 1}
    return {
        "base": {"kind": "factorised", "period": length},
        "layers": [sizes | {"first": n % 2} for n in range(flows)],
    }


def full_rank(run: Run) -> str:
    def row(length: int, classes: int) -> list[object]:
        rows, entropy = flow_tasks.full_rank(length, classes, 200_000)
        networks = [
            autoregressive(length, 0),
            autoregressive(length, 1),
            *(bipartite(length, n) for n in (0, 2)),
        ]
        return [
            f"{length} positions, {classes} classes",
            f"{entropy:.2f}",
            *(fit(rows, classes, n, 400) for n in networks),
        ]

    header = [
        "full-rank distribution",
        "entropy",
        "autoregressive base",
        "with a flow",
        "factorised base",
        "with 2 bipartite flows",
    ]
    return table(header, (row(*size) for size in [(2, 2), (3, 5), (5, 5)]))


def addition(run: Run) -> str:
    def row(label: str, network: Callable[[int, int], Config], flows: int, guidance: float) -> list[object]:
        tasks = ((flow_tasks.addition(length, 200_000), network(length, flows)) for length in (10, 20))
        return [label, *(fit(rows, 10, config, 500, guidance) for rows, config in tasks)]

    models = [
        ("autoregressive base alone (paper: 4.0, 12.2)", autoregressive, 0, 0),
        ("with a reversed flow (paper: 0.2, 4.8)", autoregressive, 1, 0),
        ("the same, guided", autoregressive, 1, 1),
        ("factorised base alone", bipartite, 0, 0),
        ("with 2 bipartite flows", bipartite, 2, 0),
        ("the same, guided", bipartite, 2, 1),
    ]
    return table(["addition", "10 digits", "20 digits"], (row(*model) for model in models))


def potts(run: Run) -> str:
    def row(side: int, classes: int, coupling: float) -> list[object]:
        rows = flow_tasks.potts(side, classes, coupling, 60_000)
        fits = (fit(rows, classes, autoregressive(side**2, flows), 300) for flows in (0, 1))
        return [f"{side}x{side}, {classes} classes, J = {coupling}", *fits]

    sizes = [(3, 3, 0.1), (3, 3, 0.5), (4, 5, 0.5)]
    return table(["Potts model", "autoregressive base", "with a flow"], (row(*s) for s in sizes))


def trained(recipe: FlowRecipe, letters: str, text: np.ndarray, updates: int, flow: bool) -> Model:
    network = recipe.config["network"] | ({} if flow else {"layers": []})
    recipe = dataclasses.replace(recipe, config={"alphabet": letters, "network": network})
    trainer = Trainer(recipe, dataclasses.replace(recipe.presets["cpu"], updates=updates), [text])
    trainer.run()
    return trainer.model()


def text_table(title: str, text: bytes, models: Iterator[tuple[str, Model]]) -> str:
    def row(label: str, model: Model) -> list[object]:
        (likelihood,) = sequence_study.evaluate(model, [text], Job(), 2, 0)
        lanes = torch.from_numpy(next(codec.batches(codec.classes_of([text], model))).astype(np.int64))
        moved = (model.built(codec.exact_network, "cpu").to_base(lanes) != lanes).float().mean()
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "model")).write_bytes(model.content)
            _, warm = (through_api(part, model=path, embed_model=False) for part in (text[:99], text))
        rates = (likelihood.nats / math.log(2), 8 * warm.size / len(text))
        speeds = (round(len(text) / seconds.cpu / 1000) for seconds in (warm.encode, warm.decode))
        return [label, f"{moved:.0%}", *(f"{rate:.4f}" for rate in rates), *speeds]

    header = [
        f"{title}, {len(text):,} characters",
        "moved",
        "likelihood, bpc",
        "file, bpc",
        "encode, kB/s",
        "decode, kB/s",
    ]
    return table(header, (row(*pair) for pair in models))


def text8_flows(run: Run) -> str:
    def models() -> Iterator[tuple[str, Model]]:
        text = np.concatenate(datasets.text8(run.data))
        yield "`text8-flow`", store.shipped("text8-flow")
        yield "factorised base alone", trained(TEXT8_BIPARTITE, datasets.TEXT8_ALPHABET, text, 1000, False)
        yield "`text8-bipartite`", store.shipped("text8-bipartite")

    return text_table("text8", datasets.text8_test(run.data, 250_000), models())


def treebank(run: Run) -> str:
    from treebank import penn

    def spelled(words: str) -> bytes:
        return "|".join("_".join(line.split()) for line in words.splitlines()).encode()

    letters = bytes(sorted(set(spelled(penn["train"])))).decode()
    text = alphabet.to_classes(spelled(penn["train"]), letters)
    plans = [
        ("autoregressive base alone", TEXT8_FLOW, 200, False),
        ("autoregressive flow", TEXT8_FLOW, 200, True),
        ("factorised base alone", TEXT8_BIPARTITE, 2000, False),
        ("bipartite flow", TEXT8_BIPARTITE, 1500, True),
    ]
    models = ((label, trained(recipe, letters, text, *plan)) for label, recipe, *plan in plans)
    return text_table("Penn Treebank test", spelled(penn["test"])[:130_000], models)
