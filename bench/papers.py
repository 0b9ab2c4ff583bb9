"""The shipped models beside the papers' figures, with what each model cost."""

import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bench import data, peers
from bench.bits_back import against, beside_bound, bits_back_of, shown
from bench.measure import through_api, through_command
from bench.report import Run, pair, rough, table
from bfnzip.codecs import alphabet
from bfnzip.codecs.job import Job
from bfnzip.codecs.pixels import Pixels
from bfnzip.compressor import store
from bfnzip.compressor.info import inspect
from bfnzip.training import bfn_study, datasets, image_study

# Graves et al. 2023, by steps. None is continuous time.
PAPER = {
    "text8-bfn": {10: "1.70", 25: "1.52", 100: "1.43", None: "1.41"},
    "mnist-bfn": {10: "95.21", 25: "84.40", 100: "79.46", None: "77.87"},
    "cifar10-bfn": {10: "3.91", 25: "3.16"},
}


def effort(name: str) -> list[str]:
    """A model's weights, and its CPU minutes of updates, with those of any model that it started from."""

    def seconds(training: dict[str, Any] | None) -> float:
        return training["cpu_seconds"] + seconds(training.get("started_from")) if training else 0

    model = store.shipped(name)
    weights = sum(array.size for key, array in model.weights.items() if key != "prior")
    return [f"{weights:,}", rough(round(seconds(model.training) / 60, 1))]


def models(run: Run) -> str:
    names = (name for name in store.catalogue() if name != "lm")
    rows = ([f"`{name}`", len(store.shipped(name).content), *effort(name)] for name in names)
    return table(["model", "file, bytes", "weights", "CPU minutes of updates"], rows)


def _archives(name: str, files: dict[int, tuple[bytes, int]], passes: int = 50) -> str:
    """`files` has for each number of steps the content, and the units that it holds."""

    def row(steps: int, content: bytes, units: int) -> list[object]:
        result, coded, bound = beside_bound(content, name, steps, passes)
        rates = (8 * math.log(2) * bound.scale * each.size / units for each in (result, through_api(content)))
        size, default = (f"{rate:.3f}" for rate in rates)
        seconds = pair(round(way.cpu) for way in result.ways)
        cells = [PAPER[name].get(steps, ""), *against(coded, bound), size, result.size, f"{coded.share:.1%}"]
        return [steps, coded.items, *cells, seconds, default]

    header = [
        "steps",
        "items",
        "paper",
        "bound",
        "net rate",
        "file",
        "bytes",
        "BFN-coded",
        "CPU s",
        "default codec",
    ]
    rows = table(header, (row(steps, *file) for steps, file in files.items()))
    return "`{}` has {} weights, and trained for {} CPU minutes.\n\n".format(name, *effort(name)) + rows


def _wide_bounds(name: str, batches: list[np.ndarray], units: int) -> str:
    def row(steps: int | None) -> list[object]:
        bound = bfn_study.bound(store.shipped(name), batches, units, Job(steps=steps), 8, 0)
        return [steps or "continuous", PAPER[name][steps], shown(bound)]

    return table(["steps", "paper", f"bound on {units:,} from all over the test set"], map(row, (100, None)))


def text8_bfn(run: Run) -> str:
    text = datasets.text8_test(run.data, 5_000_000)
    counts = run.pick({10: 50_000, 20: 100_000, 25: 50_000, 100: 50_000}, {10: 10_000})
    found = _archives("text8-bfn", {steps: (text[:count], count) for steps, count in counts.items()})
    lines = alphabet.to_classes(text, datasets.TEXT8_ALPHABET).reshape(625, 1, -1)[
        :: run.pick(1, 25), :, :256
    ]
    return f"{found}\n\n{_wide_bounds('text8-bfn', np.array_split(lines, 20), lines.size)}"


def mnist_bfn(run: Run) -> str:
    digits, counts = data.binarized_mnist(run.data), run.pick({10: 500, 25: 500, 100: 2000}, {10: 200})
    found = _archives("mnist-bfn", {steps: (data.idx(digits[:n] * 255), n) for steps, n in counts.items()})
    wide = digits[: run.pick(3200, 200)]
    return f"{found}\n\n{_wide_bounds('mnist-bfn', np.array_split(wide, len(wide) // 32), len(wide))}"


def cifar10_bfn(run: Run) -> str:
    images = data.cifar10(run.data)[: run.pick(1000, 32)]
    found = _archives("cifar10-bfn", {run.pick(25, 10): (data.idx(images), images.size)}, passes=10)
    peer = sum(peers.jpeg_xl(9, image).size for image in images)
    return (
        f"{found}\n\nJPEG XL at effort 9 takes {8 * peer / images.size:.3f} on the same images, each alone."
    )


def photo_bfn(run: Run) -> str:
    def row(name: str, images: list[np.ndarray], jobs: int | None) -> list[object]:
        result, archives = through_command(list(map(data.pam, images)), "--codec", "bfn", jobs=jobs)
        rate = f"{8 * result.size / sum(image.size for image in images):.3f}"
        webp, least = (
            sum(peers.webp(image).size for image in images),
            min(bits_back_of(a).share for a in archives),
        )
        return [name, result.size, rate, webp, f"{least:.1%}", pair(round(way.wall) for way in result.ways)]

    sets = [
        ("`kodim01`, all cores", data.images(run.data, "kodak")[:1], None),
        ("`photos-test`, one thread", data.images(run.data, "photos-test"), 1),
    ]
    header = ["input", "bytes", "bits a sub-pixel", "WebP, bytes", "least BFN-coded", "seconds"]
    return table(header, (row(*each) for each in sets))


def cifar10_flow(run: Run) -> str:
    images = data.cifar10(run.data)
    result, _ = through_command([data.idx(images)], "--model", "cifar10-flow")
    seconds = pair(round(way.cpu) for way in result.ways)
    row = [
        "`cifar10-flow`",
        *effort("cifar10-flow"),
        result.size,
        f"{8 * result.size / images.size:.3f}",
        seconds,
    ]
    return table(["model", "weights", "CPU minutes of training", "bytes", "bits a dimension", "CPU s"], [row])


def image_likelihood(run: Run) -> str:
    def rows() -> Iterator[list[object]]:
        for number, image in enumerate(data.images(run.data, "kodak")[:2], 1):
            (figure,) = image_study.evaluate(
                store.shipped("image-flow"), [Pixels(image[None], 8)], Job(), 2, 0
            )
            codings = inspect(io.BytesIO(through_command([data.pam(image)])[1][0]).read).codings
            (coded,) = (coding.output_bytes for coding in codings if coding.codec == "image")
            ideal = figure.nats * image.size / math.log(256)
            yield [f"`kodim{number:02}`", round(ideal), coded, f"{coded / ideal - 1:+.3%}"]

    return table(["`image-flow` on", "exact likelihood, bytes", "coded", "excess"], rows())
