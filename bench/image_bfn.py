"""The image BFNs: the shipped ones on CIFAR-10 and on photos, and the paper's Table 3 with real bits."""

import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click
import imagecodecs
import numpy as np

from bench.bits_back import against, beside_bound
from bench.images import cifar10_test, folder, idx, jpeg_xl, pam
from bench.measure import print_table, through_command
from bfnzip.training.image_bfn_recipes import CIFAR10_BFN, MATRICES
from bfnzip.training.loop import Trainer
from bfnzip.training.recipe import Preset

STEPS = (10, 25, 50, 100)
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


def table3(data: Path, training: Path, seconds: float, chosen: tuple[int, ...]) -> None:
    test, records = cifar10_test(data), CIFAR10_BFN.read(training)

    def rows(variant: Variant, path: Path) -> Iterator[list[object]]:
        recipe = dataclasses.replace(
            CIFAR10_BFN, config=variant.config, trained_steps=() if variant.paper else STEPS
        )
        trainer = CpuTimedTrainer(recipe, Preset(0, 12, 7e-3, muon=MATRICES, seconds=seconds), records)
        trainer.run()
        path.write_bytes(trainer.model().content)
        images = test[: IMAGES[variant.bins]] // (256 // variant.bins)
        for number, steps in enumerate(variant.steps):
            result, coded, bound = beside_bound(idx(images), str(path), steps)
            published = f"{variant.paper[number]:.2f}" if variant.paper else ""
            size = f"{8 * (result.size - path.stat().st_size) / images.size:.3f}"
            yield [
                variant.name,
                variant.bins,
                steps,
                published,
                *against(coded, bound),
                size,
                f"{coded.share:.1%}",
            ]

    header = ["", "bins", "steps", "paper", "bound", "net rate", "file less model", "BFN-coded"]
    variants = [VARIANTS[number] for number in chosen] or VARIANTS
    with tempfile.TemporaryDirectory() as scratch:
        found = (row for variant in variants for row in rows(variant, Path(scratch, "model")))
        print_table(
            f"Table 3, bits a dimension, each model trained for {seconds:g} CPU seconds", header, found
        )


def cifar10(data: Path) -> None:
    images = cifar10_test(data)[:1000]
    result, coded, bound = beside_bound(idx(images), "cifar10-bfn", 25, passes=10)
    peer = sum(jpeg_xl(9, image).size for image in images)
    row = [result.size, f"{8 * result.size / images.size:.3f}", *against(coded, bound), f"{coded.share:.1%}"]
    times = (f"{seconds.cpu:.0f}" for seconds in (result.encode, result.decode))
    header = ["bytes", "file", "bound", "net rate", "BFN-coded", "CPU s in", "CPU s out", "JPEG XL effort 9"]
    print_table("cifar10-bfn on 1,000 test images", header, [[*row, *times, f"{8 * peer / images.size:.3f}"]])


def photos(title: str, images: list[np.ndarray]) -> None:
    result, infos = through_command(list(map(pam, images)), "--codec", "bfn")
    least = min(coding.bits_back.share for info in infos for coding in info.codings if coding.bits_back)
    webp = sum(len(imagecodecs.webp_encode(image, lossless=True, method=6)) for image in images)
    times = (f"{seconds.wall:.0f} s, {seconds.cpu:.0f} CPU s" for seconds in (result.encode, result.decode))
    rate = f"{8 * result.size / sum(image.size for image in images):.3f}"
    header = ["bytes", "bits a sub-pixel", "WebP bytes", "least BFN-coded", "encode", "decode"]
    print_table(f"--codec bfn on {title}", header, [[result.size, rate, webp, f"{least:.1%}", *times]])


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("tasks", nargs=-1, type=click.Choice(["cifar10", "kodak", "photos-test", "table3"]))
@click.option("--training", type=click.Path(path_type=Path), help="CIFAR-10's training set.  [default: DATA]")
@click.option("--seconds", default=60.0, show_default=True, help="Of training, for each model in Table 3.")
@click.option("--variant", "chosen", multiple=True, type=int, help="Only this row of Table 3, from 0.")
def main(
    data: Path, tasks: tuple[str, ...], training: Path | None, seconds: float, chosen: tuple[int, ...]
) -> None:
    every = {
        "cifar10": lambda: cifar10(data),
        "kodak": lambda: photos("kodim01", folder(data, "kodak")[:1]),
        "photos-test": lambda: photos("photos-test", folder(data, "photos-test")),
        "table3": lambda: table3(data, training or data, seconds, chosen),
    }
    for task in tasks or every:
        every[task]()


if __name__ == "__main__":
    main()
