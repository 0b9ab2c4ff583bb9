"""Peak memory and time on large inputs."""

import filecmp
import gzip
import io
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench import data
from bench.measure import COMMAND, check_same, peak_memory
from bench.report import Run, pair, table
from bfnzip.training import datasets

MAPPED = """
import sys, numpy, bfnzip
archive = bfnzip.encode_tensor(numpy.load(sys.argv[1], mmap_mode="r"), level="fast", jobs=1)
open(sys.argv[2], "wb").write(archive)
"""


def _piped(name: str, path: Path, *options: str) -> list[object]:
    """Through standard input and output, on two threads."""
    archive, restored, runs = path.with_suffix(".bfz"), path.with_suffix(".restored"), []
    for source, target, words in (
        (path, archive, ["compress", *options]),
        (archive, restored, ["decompress"]),
    ):
        with source.open("rb") as stdin, target.open("wb") as stdout:
            runs.append(peak_memory([*COMMAND, *words, "-qj2"], stdin=stdin, stdout=stdout))
    check_same(filecmp.cmp(restored, path, shallow=False), True)
    restored.unlink()
    memory, seconds = pair(peak // 10**6 for peak, _ in runs), pair(round(time.cpu, 1) for _, time in runs)
    return [name, path.stat().st_size, archive.stat().st_size, memory, seconds]


def _rows(run: Run, path: Path) -> Iterator[list[object]]:
    for height, width in ((1024, 1536), (4000, 6000)):
        path.write_bytes(data.pam(data.kodak_mosaic(run.data, height, width)))
        yield _piped(f"{height * width / 1e6:.1f} megapixels of Kodak's photos", path)

    text = datasets.read_unpacked(datasets.find(run.data, "text8", "text8*.xz"), 70_000_000)
    with tarfile.open(fileobj=(bundle := io.BytesIO()), mode="w") as archive:
        for start in range(0, len(text), 500_000):
            (member := tarfile.TarInfo(f"part{start}")).size = 500_000
            archive.addfile(member, io.BytesIO(text[start : start + member.size]))
    path.write_bytes(gzip.compress(bundle.getvalue(), 6, mtime=0))
    yield _piped("70 MB of text as 140 files in a tar.gz, `fast`", path, "--level", "fast")

    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        file.writelines(rng.bytes(10**7) for _ in range(100))
    yield _piped("noise", path)

    ground = data.arrays(run.data)["elevation_int16"]
    for slab in np.lib.format.open_memmap(path, "w+", np.float32, (679, *ground.shape)):
        slab[:] = (10 * ground.astype(np.int32) + rng.integers(8, size=ground.shape)) / 10
    yield (last := _piped("float32 decimals in a `.npy` file, `fast`", path, "--level", "fast"))
    peak, seconds = peak_memory([sys.executable, "-c", MAPPED, path, again := path.with_suffix(".again")])
    check_same(filecmp.cmp(again, path.with_suffix(".bfz"), shallow=False), True)
    yield ["the same, mapped, by `encode_tensor`", *last[1:3], peak // 10**6, f"{seconds.cpu:.1f}"]


def memory(run: Run) -> str:
    with tempfile.TemporaryDirectory() as folder:
        return table(["input", "bytes", "archive", "peak MB", "CPU s"], _rows(run, Path(folder, "input")))
