"""The tensor codec beside pcodec, Blosc2 and xz. Run `python -m bench.tensors FOLDER [SECTION...]`."""

import io
import lzma
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import blosc2
import click
import numpy as np
import zstandard
from pcodec import ChunkConfig, standalone

import bfnzip
from bench.measure import Result, print_table, through_api, through_peer, timed
from bfnzip.training import datasets

WEIGHTS = "sentence-transformers/all-MiniLM-L6-v2"
BLOSC_FILTERS = (["NOFILTER"], ["SHUFFLE"], ["BITSHUFFLE"], ["SHUFFLE", "BYTEDELTA"])


def files(folder: Path) -> dict[str, bytes]:
    paths = sorted(datasets.find(folder, "speech_int16.npy.xz").parent.glob("*.npy.xz"))
    return {path.name.removesuffix(".npy.xz"): datasets.read_unpacked(path) for path in paths}


def npy(array: np.ndarray) -> bytes:
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def warm_up() -> None:
    for array in (np.arange(999) ** 2 % 777, np.arange(999) ** 2 % 7 > 2):
        through_api(npy(array))


def pcodec(array: np.ndarray) -> Result:
    dtype = np.dtype("u1") if array.dtype == bool else array.dtype
    settings = ChunkConfig(compression_level=12, enable_8_bit=True)
    return through_peer(
        lambda data: standalone.simple_compress(np.frombuffer(data, dtype), settings),
        lambda packed: standalone.simple_decompress(packed).tobytes(),
    )(array.tobytes())


def blosc(array: np.ndarray) -> Result:
    """zstd at level 9, behind the filter that does best."""

    def behind(names: list[str]) -> Result:
        filters = {"filters": [blosc2.Filter[name] for name in names], "filters_meta": [0] * len(names)}
        settings = {"codec": blosc2.Codec.ZSTD, "clevel": 9, "typesize": array.itemsize, "nthreads": 1}
        return through_peer(partial(blosc2.compress2, **settings, **filters), blosc2.decompress2)(
            array.tobytes()
        )

    return min(map(behind, BLOSC_FILTERS), key=lambda result: result.size)


def xz(array: np.ndarray) -> Result:
    return through_peer(partial(lzma.compress, preset=9), lzma.decompress)(array.tobytes())


def sizes(folder: Path) -> None:
    warm_up()
    coders: dict[str, Callable[[np.ndarray], Result]] = {"pcodec 12": pcodec, "Blosc2": blosc, "xz -9": xz}
    coders |= {
        level: lambda array, level=level: through_api(npy(array), jobs=1, level=level)
        for level in ("fast", "default", "best")
    }
    arrays = {name: np.load(io.BytesIO(content)) for name, content in files(folder).items()}
    results = {name: {key: code(array) for key, code in coders.items()} for name, array in arrays.items()}
    ratios = {
        name: row["default"].size / min(row[peer].size for peer in list(coders)[:3])
        for name, row in results.items()
    }
    totals = [sum((row[key] for row in results.values()), Result()) for key in coders]
    print_table(
        "Arrays, in bytes",
        ["array", *coders, "default over the best peer"],
        [
            *(
                [name, *(r.size for r in row.values()), f"{ratios[name]:.3f}"]
                for name, row in results.items()
            ),
            ["geometric mean", *[""] * len(coders), f"{statistics.geometric_mean(ratios.values()):.3f}"],
            ["CPU seconds to encode all", *(f"{total.encode.cpu:.2f}" for total in totals), ""],
            ["CPU seconds to decode all", *(f"{total.decode.cpu:.2f}" for total in totals), ""],
        ],
    )


def small(folder: Path) -> None:
    """The medians of 200 calls."""

    def row(name: str, array: np.ndarray) -> list[object]:
        archive = bfnzip.encode_tensor(array)
        if bfnzip.decode_tensor(archive).tobytes() != array.tobytes():
            raise AssertionError("an array did not come back")
        calls = partial(bfnzip.encode_tensor, array), partial(bfnzip.decode_tensor, archive)
        runs = [[timed(call)[1] for _ in range(200)] for call in calls]
        medians = (
            statistics.median(getattr(s, clock) for s in run) for clock in ("cpu", "wall") for run in runs
        )
        return [name, len(archive), *(f"{1000 * seconds:.2f}" for seconds in medians)]

    flat = {name: np.load(io.BytesIO(content)).ravel() for name, content in files(folder).items()}
    print_table(
        "100 elements from the middle, in milliseconds",
        ["array", "bytes", "encode, CPU", "decode, CPU", "encode, wall", "decode, wall"],
        (row(name, array[len(array) // 2 :][:100]) for name, array in flat.items()),
    )


def weights(folder: Path) -> None:
    import huggingface_hub
    import safetensors.torch
    import torch

    def shuffled(data: bytes, width: int) -> Result:
        """Each byte plane of all the floats, without the header, as a frame of its own."""
        planes = np.frombuffer(data, np.uint8).reshape(-1, width).T
        code = through_peer(partial(zstandard.compress, level=19), zstandard.decompress)
        return sum((code(plane.tobytes()) for plane in planes), Result())

    def row(dtype: torch.dtype) -> list[object]:
        cast = {name: tensor.to(dtype) for name, tensor in tensors.items() if tensor.is_floating_point()}
        content = safetensors.torch.save(cast)
        body = content[8 + int.from_bytes(content[:8], "little") :]
        results = [
            shuffled(body, dtype.itemsize),
            *(through_api(content, 1, level=level) for level in ("fast", "default")),
        ]
        cells = (f"{r.size:,} in {r.encode.cpu:.1f} / {r.decode.cpu:.1f} s" for r in results)
        return [str(dtype).removeprefix("torch."), len(content), *cells]

    warm_up()
    tensors = safetensors.torch.load_file(huggingface_hub.hf_hub_download(WEIGHTS, "model.safetensors"))
    print_table(
        f"{WEIGHTS}: bytes, and CPU seconds to encode / decode",
        ["dtype", "file", "byte-shuffled zstd -19", "fast", "default"],
        map(row, (torch.bfloat16, torch.float32)),
    )


MAPPED = """
import sys, numpy, bfnzip
archive = bfnzip.encode_tensor(numpy.load(sys.argv[1], mmap_mode="r"), level="fast", jobs=1)
open(sys.argv[1] + ".api", "wb").write(archive)
"""


def large(folder: Path) -> None:
    """2 GB of a measured field under noise. Memory is the peak apart from mapped files; Linux only."""

    def watch(name: str, *arguments: object) -> list[object]:
        def run() -> int:
            peak = 0
            with subprocess.Popen([sys.executable, *map(str, arguments)]) as process:
                while process.poll() is None:
                    found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                    peak = max(peak, 1024 * int(found[1]) if found else 0)
                    time.sleep(0.005)
            if process.returncode:
                raise AssertionError(f"{name} failed")
            return peak

        peak, seconds = timed(run)
        return [name, peak // 10**6, f"{seconds.cpu:.0f}"]

    ground, rng = np.load(io.BytesIO(files(folder)["elevation_int16"])), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as place:
        path, command = Path(place, "a.npy"), ("-m", "bfnzip")
        for slab in np.lib.format.open_memmap(path, "w+", np.float32, (679, *ground.shape)):
            slab[:] = (10 * ground.astype(np.int32) + rng.integers(8, size=ground.shape)) / 10
        rows = [
            watch("encode_tensor", "-c", MAPPED, path),
            watch("bfnzip compress", *command, "compress", "-qj1", "--level", "fast", path),
            watch("bfnzip test", *command, "test", "-qj1", f"{path}.bfz"),
        ]
        if Path(f"{path}.api").read_bytes() != (archive := Path(f"{path}.bfz").read_bytes()):
            raise AssertionError("the library and the command wrote different archives")
        title = f"{path.stat().st_size:,} bytes at level fast, to {len(archive):,}"
    print_table(title, ["by", "peak MB", "CPU seconds"], rows)


def own(folder: Path) -> None:
    """Each model trains for five minutes on 5,000 of MNIST's training images, and codes the next 5,000."""

    def row(name: str, recipe: str, digits: np.ndarray) -> list[object]:
        with tempfile.TemporaryDirectory() as place:
            data, model = Path(place, "first.npy"), Path(place, "own.safetensors")
            np.save(data, digits[:5000])
            command = [sys.executable, "-m", "bfnzip", "train", recipe, "--data", data, "-o", model, "-j1"]
            subprocess.run([*command, "--start-from", recipe, "--minutes", "5"], check=True)
            other = npy(digits[5000:])
            ways = {}, {"model": model, "embed_model": False}, {"model": model}
            default, bare, carrying = (through_api(other, 1, **how).size for how in ways)
        return [
            name,
            recipe,
            default,
            *(f"{size:,} ({size / default - 1:+.1%})" for size in (bare, carrying)),
        ]

    digits = datasets.mnist(folder)[0][:10_000]
    cases = [("float32, over 255", "tensor-flow", digits / np.float32(255)), ("uint8", "image-flow", digits)]
    print_table(
        "The other 5,000 digits, in bytes",
        ["digits as", "recipe", "default", "own model, left out", "own model, carried"],
        (row(*case) for case in cases),
    )


def cores(folder: Path) -> None:
    """Wall time, so it needs an idle machine. The best of three runs."""
    warm_up()
    contents = files(folder)
    field = np.load(io.BytesIO(contents["elevation_int16"]))
    long = npy(np.concatenate([field[::down, ::across] for down in (1, -1) for across in (1, -1)]))

    def row(name: str, inputs: list[bytes]) -> list[object]:
        runs = [
            [sum((through_api(data, jobs) for data in inputs), Result()) for jobs in (1, 2)] for _ in range(3)
        ]
        cells = []
        for way in ("encode", "decode"):
            one, two = (min(getattr(run[column], way).wall for run in runs) for column in range(2))
            cells.append(f"{one:.2f} / {two:.2f} = {one / two:.2f}")
        return [name, *cells]

    print_table(
        "Seconds on one core / on two, warm",
        ["input", "encode", "decode"],
        [
            row("the eight arrays, one by one", list(contents.values())),
            row(f"one array of {len(long):,} bytes", [long]),
        ],
    )


SECTIONS = {section.__name__: section for section in (sizes, small, weights, large, own, cores)}


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
def main(folder: Path, sections: tuple[str, ...]) -> None:
    for name in sections or SECTIONS:
        SECTIONS[name](folder)


if __name__ == "__main__":
    main()
