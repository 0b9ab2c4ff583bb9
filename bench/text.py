"""The mix and lm codecs beside other compressors of bytes. Every size is that of a decoded archive."""

import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import click
import numpy as np

from bench.measure import Result, print_table, through_api, through_command, timed
from bench.peers import PEERS
from bfnzip.training import datasets

COMMAND = [sys.executable, "-m", "bfnzip"]
LEVELS = ("fast", "default")
RIVALS = ("xz -9e", "brotli 11", "PPMd", "zpaq -m5")
PIECE, PIECES_A_FILE = 4096, 16
TEXT8_TEST = 69_000_000


def corpus(folder: Path, name: str) -> dict[str, bytes]:
    with tarfile.open(datasets.find(folder, f"{name}.tar.xz")) as archive:
        return {Path(item.name).name: file.read() for item in archive if (file := archive.extractfile(item))}


def sizes(inputs: Sequence[bytes], rivals: Sequence[str]) -> dict[str, list[int]]:
    """Of each input alone, by compressor."""
    found = {name: [PEERS[name](data).size for data in inputs] for name in rivals}
    for level in LEVELS:
        found[level] = [info.archive_bytes for info in through_command(inputs, "--level", level)[1]]
    return found


def speeds(title: str, data: bytes, contenders: dict[str, Callable[[bytes], Result]]) -> None:
    def row(name: str) -> list[object]:
        result = contenders[name](data)
        times = [f"{s.wall:.2f} ({s.cpu:.2f})" for s in (result.encode, result.decode)]
        rates = [round(len(data) / s.wall) for s in (result.encode, result.decode)]
        return [name, result.size, f"{8 * result.size / len(data):.3f}", *times, *rates]

    header = ["", "bytes", "bits a byte", "encode s (CPU)", "decode s (CPU)", "encode B/s", "decode B/s"]
    print_table(f"{title}, {len(data):,} bytes", header, map(row, contenders))


def ours(*levels: str) -> dict[str, Callable[[bytes], Result]]:
    return {level: lambda data, level=level: through_command([data], "--level", level)[0] for level in levels}


def files(folder: Path) -> None:
    heldout = corpus(folder, "heldout")
    named = heldout | {"alice29.txt": corpus(folder, "canterbury")["alice29.txt"]}
    found = sizes(list(named.values()), RIVALS)
    rows = list(zip(named, map(len, named.values()), *found.values(), strict=True))
    total = ["**all of heldout**", *map(sum, list(zip(*rows[: len(heldout)], strict=True))[1:])]
    print_table("Each file alone, bytes", ["file", "raw", *found], [*rows[:-1], total, rows[-1]])


def pieces(folder: Path) -> None:
    inputs = [
        data[start : start + PIECE]
        for data in corpus(folder, "heldout").values()
        for start in np.linspace(0, len(data) - PIECE, PIECES_A_FILE, dtype=int)
    ]
    totals = {name: sum(each) for name, each in sizes(inputs, RIVALS[:3]).items()}
    rows = ([name, size, f"{size / totals['brotli 11'] - 1:+.1%}"] for name, size in totals.items())
    print_table(f"{len(inputs)} evenly spaced pieces of 4 kB", ["", "bytes", "against brotli"], rows)


def large(folder: Path) -> None:
    rivals = {name: PEERS[name] for name in RIVALS[2:]}
    speeds("dickens", corpus(folder, "silesia")["dickens"], rivals | ours(*LEVELS))


def noise(folder: Path) -> None:
    through_api(bytes(100))
    speeds(
        "Noise, in a warm process",
        os.urandom(10**8),
        {"zstd": lambda data: through_api(data, codec="zstd", level="fast"), "default": through_api},
    )


def start(folder: Path) -> None:
    data = corpus(folder, "heldout")["gatsby_en.txt"][:10_000]
    with tempfile.TemporaryDirectory() as cache:

        def seconds() -> str:
            settings = {"input": data, "env": os.environ | {"NUMBA_CACHE_DIR": cache}, "capture_output": True}
            return (
                f"{timed(lambda: subprocess.run([*COMMAND, 'compress'], check=True, **settings))[1].wall:.2f}"
            )

        print_table(
            "The first run and the next", ["", "seconds"], ([run, seconds()] for run in ("first", "next"))
        )
    speeds("The whole command", data, ours("default"))


def pipe(folder: Path) -> None:
    """Memory follows the block and not the stream, so only every eighth block is text, which is slow."""
    text = b"".join(corpus(folder, "silesia").values())[: 2**24]
    blocks: Iterator[bytes] = (os.urandom(2**24) if number % 8 else text for number in range(60))
    line = [*COMMAND, "compress", "-q", "--level", "fast"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        assert process.stdin
        size = sum(map(process.stdin.write, blocks))
        process.stdin.close()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print_table(
        "Through a pipe, fast", ["bytes", "peak memory, MB"], [[size, usage.ru_maxrss * 1024 // 10**6]]
    )


def best(folder: Path) -> None:
    speeds("alice29.txt", corpus(folder, "canterbury")["alice29.txt"], ours("best"))


def text8(folder: Path) -> None:
    data = datasets.read_unpacked(datasets.find(folder, "text8", "text8*.xz"), TEXT8_TEST + 100_000)
    speeds("The text8 stand-in test", data[TEXT8_TEST:], ours("default", "best"))


PARTS = {part.__name__: part for part in (files, pieces, large, noise, start, pipe, best, text8)}


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(folder: Path, parts: Sequence[str]) -> None:
    """Runs the PARTS, or all of them, on the corpora in or below FOLDER."""
    for name in parts or PARTS:
        PARTS[name](folder)


if __name__ == "__main__":
    main()
