"""The one training loop: AdamW, an average of the weights, and checkpoints to resume from."""

import copy
import json
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import nn

from bfnzip.codecs.exact import check_device
from bfnzip.codecs.layers import load_weights
from bfnzip.codecs.model import Model
from bfnzip.errors import InputError, ModelError
from bfnzip.training import ranks
from bfnzip.training.muon import Muon
from bfnzip.training.recipe import Loss, Preset, Recipe

CHECKPOINT_SECONDS = 60


@dataclass
class Effort:
    """What has gone into a model so far."""

    updates: int = 0
    examples: int = 0
    cpu_seconds: float = 0  # of all the processes
    loss: float = 0  # a running mean
    seconds: float = 0


def _architecture(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.get("network", {}).items() if key != "learning_rate"}


class _Objective(nn.Module):
    """A loss may call any method of its network, but DDP sees only what goes through `forward`."""

    def __init__(self, network: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.network, self.loss = network, loss

    def forward(self, batch: int, generator: torch.Generator) -> torch.Tensor:
        return self.loss(self.network, batch, generator)


class Trainer:
    """Trains `recipe`'s network, from `checkpoint` if it exists, else from `start` or from scratch.

    In a group of processes, each draws its own share of every batch, and the first writes the checkpoints.
    """

    def __init__(
        self,
        recipe: Recipe,
        preset: Preset,
        records: list[np.ndarray],
        *,
        device: str = "cpu",
        bfloat16: bool = False,
        start: Model | None = None,
        checkpoint: Path | None = None,
    ) -> None:
        check_device(device)
        self.recipe, self.preset, self.records, self.device = recipe, preset, records, device
        self.bfloat16 = bfloat16 or device == "cuda"
        self.start, self.checkpoint = start, checkpoint
        self.effort = Effort()
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            self.network = recipe.network().to(device)
        if start is not None:
            if _architecture(start.config) != _architecture(recipe.config) or start.codec != recipe.codec:
                raise ModelError(f"{start.name} does not have the architecture of {recipe.name}")
            try:
                load_weights(
                    self.network, {key: start.weights[key] for key in self.network.state_dict()}, device
                )
            except (KeyError, RuntimeError, ValueError) as error:
                raise ModelError(
                    f"{start.name} does not have the weights of {recipe.name} ({error})"
                ) from error
        self.average = copy.deepcopy(self.network).requires_grad_(False)
        named = dict(self.network.named_parameters())
        matrices = [
            named.pop(name) for name in list(named) if preset.muon and re.fullmatch(preset.muon, name)
        ]
        self.optimisers = [
            torch.optim.AdamW(
                named.values(), betas=(0.9, 0.98), weight_decay=preset.weight_decay, fused=True
            ),
            Muon(matrices, preset.weight_decay, torch.bfloat16 if self.bfloat16 else torch.float32),
        ]
        self.loss = recipe.loss(records, device)
        if checkpoint and checkpoint.exists():
            self._resume(checkpoint)
        if ranks.means(device, self.effort.updates) != [self.effort.updates]:
            raise InputError(f"the processes see different checkpoints; copy {checkpoint} to every machine")
        self._objective = ranks.synchronised(_Objective(self.network, self.loss))

    @property
    def done(self) -> float:
        """The share of the whole training."""
        if self.preset.seconds is None:
            return min(self.effort.updates / self.preset.updates, 1)
        return min(self.effort.seconds / max(self.preset.seconds, 1e-9), 1)

    @property
    def finished(self) -> bool:
        return self.done == 1

    def run(self, report: Callable[[Effort], None] | None = None) -> None:
        """Trains until the preset's updates or seconds are done, or its minutes are up."""
        began = saved = self.effort.seconds
        while not self.finished:
            self._update()
            if report:
                report(self.effort)
            now = self.effort.seconds
            out_of_time = self.preset.minutes is not None and now - began >= 60 * self.preset.minutes
            is_due = out_of_time or self.finished or now - saved > CHECKPOINT_SECONDS
            if self.checkpoint and is_due and not ranks.rank():
                self._save(self.checkpoint)
                saved = now
            if out_of_time:
                return

    def model(self, name: str = "", average: nn.Module | None = None, effort: Effort | None = None) -> Model:
        """The model as it now is, or as it was when `average` and `effort` were copied."""
        facts: dict[str, object] = {**asdict(effort or self.effort), "device": self.device}
        if ranks.count() > 1:
            facts["processes"] = ranks.count()
        if self.start:
            facts["started_from"] = self.start.training
        weights = self.recipe.weights((self.average if average is None else average).eval(), self.records)
        return Model.create(name or self.recipe.name, self.recipe.codec, self.recipe.config, weights, facts)

    def _update(self) -> None:
        effort, preset, began, cpu_began = self.effort, self.preset, time.perf_counter(), time.process_time()
        effort.updates += 1
        done, batch = self.done, -(-preset.batch // ranks.count())
        rate = preset.learning_rate * min(done / 0.02, 1, 0.02 + (1 - done) / 0.6)
        # Seeding by update number makes a resumed run see the batches that an unbroken one would.
        seed = effort.updates + (int.from_bytes(self.start.id) if self.start else 0)
        generator = torch.Generator(self.device).manual_seed(seed * ranks.count() + ranks.rank())
        with torch.autocast(self.device, torch.bfloat16, enabled=self.bfloat16):
            loss = self._objective(batch, generator)
        self.network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1, error_if_nonfinite=True)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()
        newest = 1 / (1 + effort.updates / 50)  # the average spans about the last 2% of the updates
        for average, weight in zip(self.average.parameters(), self.network.parameters(), strict=True):
            average.lerp_(weight.detach(), newest)
        nats, seconds, cpu_seconds = ranks.means(
            self.device, loss.item(), time.perf_counter() - began, time.process_time() - cpu_began
        )
        effort.loss += (nats - effort.loss) / min(effort.updates, 100)
        effort.examples += batch * ranks.count()
        effort.seconds += seconds
        effort.cpu_seconds += cpu_seconds * ranks.count()

    def _identity(self) -> str:
        return json.dumps(
            [self.recipe.name, self.recipe.config, self.preset.muon, self.start and self.start.id.hex()]
        )

    def _save(self, checkpoint: Path) -> None:
        groups = {"network": self.network.state_dict(), "average": self.average.state_dict()}
        for number, optimiser in enumerate(self.optimisers):
            groups |= {f"{number}.{index}": state for index, state in optimiser.state_dict()["state"].items()}
        tensors = {f"{g}/{name}": value.contiguous() for g in groups for name, value in groups[g].items()}
        facts = {"identity": self._identity(), "effort": json.dumps(asdict(self.effort))}
        partial = checkpoint.with_name(checkpoint.name + ".partial")
        safetensors.torch.save_file(tensors, partial, facts)
        partial.replace(checkpoint)

    def _resume(self, checkpoint: Path) -> None:
        groups: dict[str, dict[str, torch.Tensor]] = {}
        try:
            with safetensors.safe_open(checkpoint, "pt") as file:
                facts = file.metadata() or {}
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        except safetensors.SafetensorError as error:
            raise InputError(f"{checkpoint} is not a checkpoint ({error})") from error
        if facts.get("identity") != self._identity():
            raise InputError(f"{checkpoint} belongs to another recipe; move it or choose another output")
        self.effort = Effort(**json.loads(facts["effort"]))
        self.network.load_state_dict(groups.pop("network"))
        self.average.load_state_dict(groups.pop("average"))
        for number, optimiser in enumerate(self.optimisers):
            moments = {int(key[2:]): state for key, state in groups.items() if key.startswith(f"{number}.")}
            optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
