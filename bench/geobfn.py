"""GeoBFN: real bits on QM9's test molecules, and the stability of its samples beside the paper's Table 1."""

import io
import math
from collections.abc import Iterable, Iterator

import numpy as np

from bench.bits_back import against, beside_bound
from bench.papers import effort
from bench.report import Run, pair, table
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


def _molecules(run: Run) -> bytes:
    return datasets.read_unpacked(datasets.find(datasets.find(run.data, "qm9"), "test.xyz*"))


def qm9_bfn(run: Run) -> str:
    content = _molecules(run)
    if run.quick:
        content = content[: content.rindex(b"\n", 0, content.index(b"\ngdb", 30_000)) + 1]
    result, coded, bound = beside_bound(content, MODEL, store.shipped(MODEL).config["steps"], passes=20)
    net, ideal = coded.net_rate - NOISE_BITS, bound.nats / math.log(2) - NOISE_BITS
    rows = [
        ["to the last digit", *against(coded, bound)],
        [
            f"less the {NOISE_BITS:.3f} of eight digits of noise",
            f"{ideal:.3f}",
            f"{net:.3f} ({net / ideal - 1:+.1%})",
        ],
    ]
    (weights, minutes), seconds = effort(MODEL), pair(round(way.cpu) for way in result.ways)
    return (
        f"`{MODEL}` has {weights} weights, and trained for {minutes} CPU minutes.\n"
        f"It codes {coded.items:,} molecules in {seconds} CPU s, into **{result.size:,} bytes**, "
        f"with {coded.share:.2%} BFN-coded.\n\n{table(['bits a coordinate', 'bound', 'net rate'], rows)}"
    )


def qm9_samples(run: Run) -> str:
    def rows() -> Iterator[list[object]]:
        (part,) = stream.parts_for(Source(io.BytesIO(_molecules(run)).read), CompressOptions(model=MODEL))
        found = batches(part.frames, part.atoms)
        real = (
            molecule for batch in found for molecule in zip(batch.elements, batch.angstroms(), strict=True)
        )
        yield ["the held-out molecules", *stability(real), 99.0, 95.2]
        for steps, paper in PAPER.items():
            drawn = bfn_study.molecules(store.shipped(MODEL), 100, Job(steps=steps), 0)
            yield [f"samples, {steps:,} steps", *stability(drawn), *paper]

    return table(["stable, %", "atoms", "molecules", "paper's atoms", "paper's molecules"], rows())
