"""How long a user waits: every codec and level on three sizes of input, through the command and the API."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator

from bench import data
from bench.measure import COMMAND, through_api, through_command, timed
from bench.report import Run, pair, rough, table
from bfnzip.compressor.options import LEVELS
from bfnzip.training import datasets


def _cases(run: Run) -> Iterator[tuple[str, list[str], Callable[[int], bytes], tuple[int, ...]]]:
    """What the input is, the options, and the input of each of three sizes. None is from a training set."""
    wiki = datasets.read_unpacked(datasets.find(run.data, "enwik8_test*"))[2_000_000:]
    text8, photo = (
        datasets.text8_test(run.data, 3_000_000)[2_000_000:],
        data.kodak_mosaic(run.data, 1600, 1600),
    )
    (crystals,), (qm9,) = (
        data.molecules(run.data, name) for name in ("sdf-test/cod-crystals.sdf*", "qm9/test*")
    )
    ground = data.arrays(run.data)["elevation_int16"]

    def start(text: bytes) -> Callable[[int], bytes]:
        return lambda size: text[:size]

    def records(text: bytes, mark: bytes) -> Callable[[int], bytes]:
        return lambda size: text[: text.rindex(b"\n", 0, text.index(mark, size))]

    def square(side: int) -> bytes:
        return data.pam(photo[:side, :side])

    yield "text", ["--codec", "zstd"], start(wiki), (1000, 200_000, 2_000_000)
    for level in ("fast", "default"):
        yield "text", ["--level", level], start(wiki), (1000, 200_000, 2_000_000)
        yield "text8", ["--codec", "flow", "--level", level], start(text8), (1000, 20_000, 200_000)
        yield "SDF", ["--level", level], records(crystals, b"$$$$"), (3000, 80_000, 800_000)
    yield "text", ["--level", "best"], start(wiki), (100, 1000, 10_000)
    for level in LEVELS:
        yield "photo", ["--level", level], square, (32, 400, 1265)
        yield "array", ["--level", level], lambda side: data.npy(ground[:side, :side]), (10, 227, 720)
    yield "text8", ["--codec", "bfn"], start(text8), (1000, 3000, 30_000)
    yield "photo", ["--codec", "bfn"], square, (64, 128, 405)
    yield "XYZ", ["--codec", "bfn"], records(qm9, b"\ngdb"), (1500, 8000, 80_000)


def latency(run: Run) -> str:
    def row(
        name: str, options: list[str], make: Callable[[int], bytes], sizes: tuple[int, ...]
    ) -> list[object]:
        keywords = {option[2:]: value for option, value in zip(options[::2], options[1::2], strict=True)}
        through_api(make(sizes[1]), None, **keywords)
        cells = []
        for content in map(make, sizes):
            results = (
                through_command([content], *options, jobs=None)[0],
                through_api(content, None, **keywords),
            )
            times = (pair(seconds.wall for seconds in result.ways) for result in results)
            cells.append("<br>".join([f"{rough(len(content) / 1000)} kB", *times]))
        return [name, f"`{' '.join(options)}`", *cells]

    rows = (row(*case) for case in sorted(_cases(run), key=lambda case: case[0].lower()))
    return table(["input", "options", "tiny", "usual", "ten times as large"], rows, labels=2)


def first_run(run: Run) -> str:
    inputs = {
        "text": data.corpus(run.data, "heldout")["gatsby_en.txt"][:10_000],
        "a PNG file": data.pngs(run.data, "pngsuite")[0],
        "an array": data.npy(data.arrays(run.data)["speech_int16"][50_000:60_000]),
        "an SDF file": data.molecules(run.data, "single/aspirin.sdf")[0],
    }

    def row(name: str) -> list[object]:
        with tempfile.TemporaryDirectory() as cache:
            settings = {"input": inputs[name], "env": os.environ | {"NUMBA_CACHE_DIR": cache}, "check": True}
            runs = (
                timed(lambda: subprocess.run([*COMMAND, "compress"], capture_output=True, **settings))
                for _ in range(2)
            )
            return [name, *(f"{seconds.wall:.1f}" for _, seconds in runs)]

    return table(["compressing", "first run, s", "later runs, s"], map(row, inputs))
