"""Table 3 of the BFN paper with real bits, and what each change to its formulation buys."""

import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from bench import data
from bench.bits_back import against, beside_bound
from bench.report import Run, table
from bfnzip.training.image_bfn_recipes import CIFAR10_BFN, MATRICES
from bfnzip.training.loop import Trainer
from bfnzip.training.recipe import Preset

STEPS = (10, 25, 50, 100)
TRAINING_SECONDS = 60
NETWORK = {"width": 48, "hidden": 32, "dilations": [1, 0, 1]}
IMAGES = {256: 64, 16: 144}  # enough that the lender's head is under 5%
PAPERS_DEVIATIONS = {
    256: (0.001, 0.001),
    16: (0.001**0.5, 0.7 * 0.001**0.5),
}  # final, and to reconstruct with
SCHEDULES = {
    256: CIFAR10_BFN.config["schedule"],
    16: {"final_deviation": 0.04, "pace": [0, 0.08, 0.28, 0.46, 0.64, 0.82, 1]},
}


class Variant(NamedTuple):
    name: str
    bins: int
    discretised: bool
    spread: str
    phases: int = 1
    paper: tuple[float, ...] = ()  # the published figures of a variant that follows the paper
    steps: tuple[int, ...] = STEPS

    @property
    def config(self) -> dict[str, Any]:
        config = {**CIFAR10_BFN.config, "network": NETWORK, "schedule": SCHEDULES[self.bins]}
        config["sums_narrow"] = bool(self.paper) or self.bins == 16
        if self.paper:
            final, last = PAPERS_DEVIATIONS[self.bins]
            config |= {"schedule": {"final_deviation": final}, "final_variance": last**2}
        return config | {key: getattr(self, key) for key in ("bins", "discretised", "spread", "phases")}


VARIANTS = [
    Variant("paper, continuous", 256, False, "none", paper=(6.18, 3.65, 3.10, 2.86)),
    Variant("paper, discretised", 256, True, "channel", paper=(3.91, 3.16, 2.93, 2.81)),
    Variant("+ our schedule and n-step loss", 256, True, "channel", steps=STEPS[:2]),
    Variant("+ colour covariance", 256, True, "pixel", steps=STEPS[:2]),
    Variant("+ chessboard: ours, discretised", 256, True, "pixel", 2),
    Variant("ours, continuous", 256, False, "pixel", 2),
    Variant("paper, continuous", 16, False, "none", paper=(1.42, 1.11, 1.03, 0.99)),
    Variant("paper, discretised", 16, True, "channel", paper=(1.16, 1.02, 0.98, 0.96)),
    Variant("ours, discretised", 16, True, "pixel", 2),
    Variant("ours, continuous", 16, False, "pixel", 2),
]


class CpuTimedTrainer(Trainer):
    """Counts CPU time, so that other work on the machine favours no variant."""

    @property
    def done(self) -> float:
        return min(self.effort.cpu_seconds / self.preset.seconds, 1)


def table3(run: Run) -> str:
    test, records = data.cifar10(run.data), CIFAR10_BFN.read(run.data)

    def rows(variant: Variant, path: Path) -> Iterator[list[object]]:
        recipe = dataclasses.replace(
            CIFAR10_BFN, config=variant.config, trained_steps=() if variant.paper else STEPS
        )
        trainer = CpuTimedTrainer(
            recipe, Preset(0, 12, 7e-3, muon=MATRICES, seconds=TRAINING_SECONDS), records
        )
        trainer.run()
        path.write_bytes(trainer.model().content)
        images = test[: IMAGES[variant.bins]] // (256 // variant.bins)
        for number, steps in enumerate(variant.steps):
            result, coded, bound = beside_bound(data.idx(images), str(path), steps)
            published = f"{variant.paper[number]:.2f}" if variant.paper else ""
            size = f"{8 * (result.size - path.stat().st_size) / images.size:.3f}"
            yield [
                *(("", "") if number else (variant.name, variant.bins)),
                steps,
                published,
                *against(coded, bound),
                size,
                f"{coded.share:.1%}",
            ]

    with tempfile.TemporaryDirectory() as scratch:
        found = (row for variant in VARIANTS for row in rows(variant, Path(scratch, "model")))
        return table(["", "bins", "steps", "paper", "bound", "net rate", "file", "BFN-coded"], found)
