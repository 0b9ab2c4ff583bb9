"""GeoBFN: real bits on QM9's test molecules, and the stability of its samples beside the paper's Table 1."""

import io
import math
from collections.abc import Iterable
from pathlib import Path

import click
import numpy as np

from bench.bits_back import against, beside_bound
from bench.measure import print_table
from bench.peers import PEERS
from bfnzip.codecs.bfn.molecule_row import batches
from bfnzip.codecs.job import Job
from bfnzip.compressor import store, stream
from bfnzip.compressor.options import CompressOptions
from bfnzip.compressor.source import Source
from bfnzip.training import bfn_study, datasets

MODEL = "qm9-bfn"
NOISE_BITS = 8 * math.log2(10)  # the last eight of a coordinate's ten decimals
PAPER = {50: (98.28, 85.11), 100: (98.64, 87.21), 1000: (99.08, 90.87)}
# The usual test (Hoogeboom et al. 2022): a bond has the highest order whose length and margin it is under.
VALENCES = {1: 1, 6: 4, 7: 3, 8: 2, 9: 1}
MARGINS = (10, 5, 3)
PICOMETRES = {
    **{(1, 1): [74], (1, 6): [109], (1, 7): [101], (1, 8): [96], (1, 9): [92]},
    **{(6, 6): [154, 134, 120], (6, 7): [147, 129, 116], (6, 8): [143, 120, 113], (6, 9): [135]},
    **{(7, 7): [145, 125, 110], (7, 8): [140, 121], (7, 9): [136]},
    **{(8, 8): [148, 121], (8, 9): [142], (9, 9): [142]},
}


def stability(molecules: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[str]:
    """The shares of atoms, and of whole molecules, whose bonds add up to their valences."""
    limits = np.zeros((10, 10, len(MARGINS)))
    for (a, b), lengths in PICOMETRES.items():
        limits[a, b, : len(lengths)] = limits[b, a, : len(lengths)] = np.add(lengths, MARGINS[: len(lengths)])
    stable = []
    for elements, positions in molecules:
        distances = 100 * np.linalg.norm(positions[:, None] - positions, axis=-1)
        np.fill_diagonal(distances, np.inf)
        bonds = (distances[..., None] < limits[elements[:, None], elements]).sum((1, 2))
        stable.append(bonds == [VALENCES.get(element, -1) for element in elements])
    return [f"{100 * np.concatenate(stable).mean():.1f}", f"{100 * np.mean(list(map(all, stable))):.1f}"]


def real_bits(content: bytes) -> None:
    result, coded, bound = beside_bound(content, MODEL, store.shipped(MODEL).config["steps"], passes=20)
    net, ideal = coded.net_rate - NOISE_BITS, bound.nats / math.log(2) - NOISE_BITS
    row = [
        *(result.size, PEERS["zpaq -m5"](content).size, *against(coded, bound)),
        *(f"{ideal:.3f}", f"{net:.3f} ({net / ideal - 1:+.1%})", f"{coded.share:.2%}"),
        *(f"{seconds.wall:.0f} s, {seconds.cpu:.0f} CPU s" for seconds in (result.encode, result.decode)),
    ]
    header = [
        "bytes",
        "zpaq",
        "bound",
        "net rate",
        "bound less noise",
        "net less noise",
        "BFN-coded",
        "in",
        "out",
    ]
    print_table("qm9/test.xyz, in bits a coordinate", header, [row])


def samples(content: bytes, count: int) -> None:
    (part,) = stream.parts_for(Source(io.BytesIO(content).read), CompressOptions(model=MODEL))
    real = (
        pair
        for batch in batches(part.frames, part.atoms)
        for pair in zip(batch.elements, batch.angstroms(), strict=True)
    )
    rows = [["test molecules", *stability(real), 99.0, 95.2]]
    for steps, paper in PAPER.items():
        drawn = bfn_study.molecules(store.shipped(MODEL), count, Job(steps=steps), 0)
        rows.append([f"{steps:,} steps", *stability(drawn), *paper])
    print_table(
        f"Stability of {count} samples, %", ["", "atoms", "molecules", "paper, atoms", "molecules"], rows
    )


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("tasks", nargs=-1, type=click.Choice(["bits", "samples"]))
@click.option("--count", default=100, show_default=True, help="Of samples.")
def main(data: Path, tasks: tuple[str, ...], count: int) -> None:
    content = datasets.read_unpacked(datasets.find(datasets.find(data, "qm9"), "test.xyz*"))
    if "bits" in (tasks or ["bits"]):
        real_bits(content)
    if "samples" in (tasks or ["samples"]):
        samples(content, count)


if __name__ == "__main__":
    main()
