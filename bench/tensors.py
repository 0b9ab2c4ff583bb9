"""What is particular to arrays: each one alone, tiny ones, weights, models of one's own, and two cores."""

import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import bfnzip
from bench import data, peers
from bench.measure import COMMAND, Result, check_same, through_api, timed
from bench.report import Run, pair, table
from bfnzip.training import datasets

WEIGHTS = "sentence-transformers/all-MiniLM-L6-v2"


def each_array(run: Run) -> str:
    """The times are medians of 200 calls."""
    ratios = []

    def row(name: str, array: np.ndarray) -> list[object]:
        least, peer = min((measure(array).size, peer) for peer, measure in peers.FOR_ARRAYS.items())
        ratios.append((size := through_api(data.npy(array)).size) / least)
        tiny = array.ravel()[array.size // 2 :][:100]
        check_same(bfnzip.decode_tensor(archive := bfnzip.encode_tensor(tiny)).tobytes(), tiny.tobytes())
        calls = partial(bfnzip.encode_tensor, tiny), partial(bfnzip.decode_tensor, archive)
        medians = (
            round(1000 * statistics.median(timed(call)[1].cpu for _ in range(200)), 2) for call in calls
        )
        return [f"`{name}`", peer, least, size, f"{ratios[-1]:.3f}", pair(medians)]

    header = ["array", "smallest peer", "its bytes", "default", "ratio", "100 elements, ms"]
    found = table(header, (row(*item) for item in data.arrays(run.data).items()), labels=2)
    return f"{found}\n\nThe geometric mean of the ratios is {statistics.geometric_mean(ratios):.3f}."


def weights(run: Run) -> str:
    import huggingface_hub
    import safetensors.torch
    import torch

    def row(dtype: torch.dtype) -> list[object]:
        content = safetensors.torch.save(
            {k: v.to(dtype) for k, v in tensors.items() if v.is_floating_point()}
        )
        body = np.frombuffer(content, f"u{dtype.itemsize}", offset=8 + int.from_bytes(content[:8], "little"))
        results = [
            peers.shuffled_zstd(body),
            *(through_api(content, level=level) for level in ("fast", "default")),
        ]
        cells = (f"{r.size:,}<br>{pair(round(way.cpu, 2) for way in r.ways)} s" for r in results)
        return [str(dtype).removeprefix("torch."), len(content), *cells]

    tensors = safetensors.torch.load_file(huggingface_hub.hf_hub_download(WEIGHTS, "model.safetensors"))
    through_api(data.npy(np.arange(999) ** 2 % 777))
    return table(
        ["dtype", "file", "shuffled zstd -19", "fast", "default"], map(row, (torch.bfloat16, torch.float32))
    )


def own_models(run: Run) -> str:
    def row(name: str, recipe: str, digits: np.ndarray) -> list[object]:
        with tempfile.TemporaryDirectory() as place:
            first, model = Path(place, "first.npy"), Path(place, "own.safetensors")
            np.save(first, digits[:5000])
            command = [*COMMAND, "train", recipe, "--data", first, "-o", model, "-qj1"]
            subprocess.run([*command, "--start-from", recipe, "--minutes", "5"], check=True)
            ways = {}, {"model": model, "embed_model": False}, {"model": model}
            default, *sizes = (through_api(data.npy(digits[5000:]), **how).size for how in ways)
        return [name, f"`{recipe}`", default, *(f"{size / default - 1:+.1%}" for size in sizes)]

    digits = datasets.mnist(run.data)[0][:10_000]
    cases = [("float32, over 255", "tensor-flow", digits / np.float32(255)), ("uint8", "image-flow", digits)]
    header = ["digits as", "recipe", "default, bytes", "own model, left out", "own model, carried"]
    return table(header, (row(*case) for case in cases), labels=2)


def two_cores(run: Run) -> str:
    """The best of three runs."""

    def row(name: str, inputs: list[bytes]) -> list[object]:
        runs = [
            [sum((through_api(each, jobs) for each in inputs), Result()) for _ in range(3)] for jobs in (1, 2)
        ]
        one, two = (
            [min(result.ways[way].wall for result in results) for way in range(2)] for results in runs
        )
        return [name, pair(one), pair(two), pair(np.divide(one, two))]

    arrays = data.arrays(run.data)
    flips = [arrays["elevation_int16"][::down, ::across] for down in (1, -1) for across in (1, -1)]
    inputs = {
        "the eight arrays, one by one": list(map(data.npy, arrays.values())),
        "one array of 5.9 MB": [data.npy(np.concatenate(flips))],
        "a photo of 1.6 megapixels": [data.pam(data.kodak_mosaic(run.data, 1024, 1536))],
    }
    return table(
        ["input", "one core, s", "two cores, s", "times as fast"], (row(*item) for item in inputs.items())
    )
