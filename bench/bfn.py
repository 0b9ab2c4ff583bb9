"""The BFNs' real bits beside their bounds and the paper's figures."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

from bench.bits_back import beside_bound
from bench.measure import print_table, through_command
from bench.peers import PEERS
from bfnzip.codecs import alphabet
from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.compressor import store
from bfnzip.training import bfn_study, datasets
from bfnzip.training.studies import Figure


@dataclass(frozen=True)
class Subject:
    name: str
    unit: str
    per_nat: float
    paper: dict[int | None, float]  # by steps; None is continuous time
    counts: dict[int, int]  # items in the file that is coded, by steps
    read: Callable[[Path], np.ndarray]
    as_file: Callable[[np.ndarray], bytes]
    overview: Callable[[np.ndarray], list[np.ndarray]]  # batches from all over the test data

    def show(self, figure: Figure) -> str:
        return f"{figure.nats * self.per_nat:.3f} ± {figure.error * self.per_nat:.3f}"


def binarized_mnist(data: Path) -> np.ndarray:
    content = datasets.read_unpacked(datasets.find(data, "t10k-images-idx3-ubyte*"))
    gray = np.frombuffer(content, np.uint8, offset=16).reshape(-1, 28, 28)
    rng = np.random.default_rng(0)
    return rng.permutation(rng.random(gray.shape) < gray / 255).astype(np.uint8)


SUBJECTS = [
    Subject(
        "text8-bfn",
        "bits a character",
        1 / math.log(2),
        {10: 1.70, 25: 1.52, 100: 1.43, None: 1.41},
        {10: 50_000, 20: 100_000, 25: 50_000, 100: 100_000},
        lambda data: alphabet.to_classes(datasets.text8_test(data, 5_000_000), datasets.TEXT8_ALPHABET),
        lambda classes: alphabet.to_text(classes, datasets.TEXT8_ALPHABET),
        lambda classes: np.array_split(classes.reshape(625, 1, -1)[..., :256], 20),
    ),
    Subject(
        "mnist-bfn",
        "nats an image",
        1,
        {10: 95.21, 25: 84.40, 100: 79.46, None: 77.87},
        {10: 500, 25: 500, 100: 2000},
        binarized_mnist,
        lambda images: struct.pack(">4I", 0x803, *images.shape) + (images * 255).tobytes(),
        lambda images: np.array_split(images[:3200], 100),
    ),
]


def overview(subject: Subject, model: Model, items: np.ndarray) -> None:
    batches = subject.overview(items)
    units = sum(batch.size if items.ndim == 1 else len(batch) for batch in batches)
    rows = (
        [
            steps or "continuous",
            paper,
            subject.show(bfn_study.bound(model, batches, units, Job(steps=steps), 8, 0)),
        ]
        for steps, paper in subject.paper.items()
        if steps in (100, None)
    )
    print_table(f"{subject.name}: bounds on the test data, {subject.unit}", ["steps", "paper", "bound"], rows)


def real_bits(subject: Subject, items: np.ndarray, chosen: tuple[int, ...]) -> None:
    def row(steps: int) -> list[object]:
        count = subject.counts[steps]
        content = subject.as_file(items[:count])
        result, coded, bound = beside_bound(content, subject.name, steps)
        net, size = (8 * math.log(2) * n for n in (coded.net_bytes / coded.coded_items, result.size / count))
        return [
            steps,
            count,
            subject.paper.get(steps, ""),
            subject.show(bound),
            f"{net * subject.per_nat:.3f} ({net / bound.nats - 1:+.1%})",
            f"{size * subject.per_nat:.3f}",
            result.size,
            f"{coded.share:.1%}",
            *(f"{len(content) / seconds.wall / 1000:.1f}" for seconds in (result.encode, result.decode)),
        ]

    header = [
        "steps",
        "items",
        "paper",
        "bound",
        "net rate",
        "file",
        "bytes",
        "BFN-coded",
        "kB/s in",
        "kB/s out",
    ]
    steps = (steps for steps in subject.counts if steps in (chosen or subject.counts))
    print_table(f"{subject.name}: real archives, {subject.unit}", header, map(row, steps))


def peers(subject: Subject, items: np.ndarray) -> None:
    count = max(subject.counts.values())
    content = subject.as_file(items[:count])
    results = {name: peer(content) for name, peer in PEERS.items()}
    results["bfnzip, default codec"] = through_command([content])[0]
    rows = (
        [name, result.size, f"{8 * math.log(2) * subject.per_nat * result.size / count:.3f}"]
        for name, result in results.items()
    )
    print_table(f"{subject.name}: others on the file of {count:,}", ["", "bytes", subject.unit], rows)


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--model", "names", multiple=True, help="Only this model.")
@click.option("--steps", multiple=True, type=int, help="Only the archives at these steps.")
def main(data: Path, names: tuple[str, ...], steps: tuple[int, ...]) -> None:
    for subject in SUBJECTS:
        if subject.name in (names or [subject.name]):
            model, items = store.shipped(subject.name), subject.read(data)
            real_bits(subject, items, steps)
            if not steps:
                overview(subject, model, items)
                peers(subject, items)


if __name__ == "__main__":
    main()
