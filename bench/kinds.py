"""The contests: each kind of data, with its peers and its sets."""

from functools import partial

import numpy as np

from bench import data, peers
from bench.contest import Kind, Set, contest
from bench.report import Run
from bfnzip.compressor.options import LEVELS
from bfnzip.training import datasets

QUICKER = ("fast", "default")
PIECE, PIECES_A_FILE = 4096, 16

TEXT = Kind(
    "text",
    peers.FOR_BYTES,
    bytes,
    "kB",
    lambda file: len(file) / 1000,
    "bits a byte",
    len,
    lambda file: file[:200],
)
MOLECULES = TEXT._replace(name="molecules", sample=lambda file: file[:5000])
IMAGES = Kind(
    "images",
    peers.FOR_IMAGES,
    data.pam,
    "megapixels",
    lambda image: image[..., 0].size / 1e6,
    "bits a sub-pixel",
    np.size,
    lambda image: image[:32, :32],
)
ARRAYS = Kind(
    "arrays",
    peers.FOR_ARRAYS,
    data.npy,
    "MB",
    lambda array: array.nbytes / 1e6,
    "bits a number",
    np.size,
    lambda array: array.ravel()[array.size // 2 :][:5000],
)


def text(run: Run) -> str:
    def files(corpus: str, *names: str, most: int | None = None) -> list[bytes]:
        found = data.corpus(run.data, corpus)
        return [found[name][:most] for name in names or found]

    def pieces() -> list[bytes]:
        return [
            file[start : start + PIECE]
            for file in files("heldout")
            for start in np.linspace(0, len(file) - PIECE, PIECES_A_FILE, dtype=int)
        ]

    text8 = Set("text8, 100 kB", lambda: [datasets.text8_test(run.data, 100_000)])
    if run.quick:
        starts = Set("`heldout`, the first 50 kB of each", partial(files, "heldout", most=50_000), QUICKER)
        return contest(run, TEXT, [starts, text8._replace(levels=QUICKER)])
    sets = [
        Set("`heldout`", partial(files, "heldout"), QUICKER),
        Set("4 kB pieces of it", pieces, QUICKER),
        Set("`alice29.txt`", partial(files, "canterbury", "alice29.txt")),
        text8,
        Set("`dickens`, 10 MB", partial(files, "silesia", "dickens"), QUICKER),
        Set("binary", lambda: files("canterbury", "kennedy.xls", "ptt5") + files("calgary", "geo"), QUICKER),
    ]
    return contest(run, TEXT, sets)


def images(run: Run) -> str:
    def halved() -> list[np.ndarray]:
        """In linear light, which fills all 16 bits."""
        linear = ((photo[:512, :512] / 255) ** 2.2 for photo in data.images(run.data, "photos-test"))
        small = (light.reshape(256, 2, 256, 2, 3).mean((1, 3)) ** (1 / 2.2) for light in linear)
        return [(photo * 65535).round().astype(np.uint16) for photo in small]

    if run.quick:
        return contest(
            run, IMAGES, [Set("Kodak, the first", lambda: data.images(run.data, "kodak")[:1], QUICKER)]
        )
    sets = [
        Set("Kodak", partial(data.images, run.data, "kodak")),
        Set("`photos-test`", partial(data.images, run.data, "photos-test")),
        Set("`graphics-test`", partial(data.images, run.data, "graphics-test"), QUICKER),
        Set("16-bit gray", lambda: [data.arrays(run.data)["mri_uint16"][..., None]]),
        Set("16-bit RGB", halved),
    ]
    return contest(run, IMAGES, sets)


def molecules(run: Run) -> str:
    patterns = {
        "`sdf-test`": ["sdf-test/*"],
        "QM9": ["qm9/test*"],
        "a trajectory and conformers": ["xyz/test*.xyz*"],
        "extended XYZ": ["xyz/test*.extxyz*"],
        "PDB": ["pdb/*"],
        "small files": ["single/*", "qm9/original/*"],
    }
    chosen = run.pick(patterns, {"`zinc-egfr.sdf`": ["sdf-test/zinc*"]})
    sets = (Set(name, partial(data.molecules, run.data, *found), QUICKER) for name, found in chosen.items())
    return contest(run, MOLECULES, sets)


def arrays(run: Run) -> str:
    def named(*names: str) -> list[np.ndarray]:
        return [array for name, array in data.arrays(run.data).items() if name.startswith(names)]

    def digits() -> list[np.ndarray]:
        return [data.mnist(run.data)[: run.pick(1000, 200)] / np.float32(255)]

    sets = [
        Set("signals", partial(named, "speech", "seismogram"), run.pick(LEVELS, QUICKER)),
        Set("MNIST as float32", digits, QUICKER),
    ]
    if not run.quick:
        grids = Set("grids", partial(named, "air", "elevation", "landmask", "mri"))
        sets[:0] = [grids, Set("tables", partial(named, "weather", "timestamps"))]
    return contest(run, ARRAYS, sets)
