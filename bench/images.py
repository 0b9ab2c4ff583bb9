"""The image codec beside JPEG XL, on images given as PAM files. Speeds are warm, on one thread."""

import functools
import lzma
import math
import resource
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import imagecodecs
import numpy as np
from PIL import Image

from bench.measure import Result, print_table, through_api, through_command, timed
from bfnzip.codecs.job import Job
from bfnzip.codecs.pixels import Pixels
from bfnzip.compressor import store
from bfnzip.training import datasets, image_study

Contender = Callable[[np.ndarray], Result]


def load(path: Path) -> np.ndarray:
    image = Image.open(path)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.atleast_3d(np.asarray(image.convert(mode + "A" * image.has_transparency_data)))


def pam(image: np.ndarray) -> bytes:
    head = "P7\nHEIGHT {}\nWIDTH {}\nDEPTH {}\nMAXVAL {}\nENDHDR\n".format(
        *image.shape, 256**image.itemsize - 1
    )
    return head.encode() + image.astype(image.dtype.newbyteorder(">")).tobytes()


def jpeg_xl(effort: int, image: np.ndarray) -> Result:
    image = np.ascontiguousarray(image.squeeze())
    packed, encode = timed(
        lambda: imagecodecs.jpegxl_encode(image, lossless=True, effort=effort, numthreads=1)
    )
    return Result(len(packed), encode, timed(lambda: imagecodecs.jpegxl_decode(packed, numthreads=1))[1])


def ours(level: str, image: np.ndarray) -> Result:
    return through_api(pam(image), jobs=1, level=level)


CONTENDERS: dict[str, Contender] = {
    "JPEG XL effort 7": functools.partial(jpeg_xl, 7),
    "JPEG XL effort 9": functools.partial(jpeg_xl, 9),
    **{level: functools.partial(ours, level) for level in ("fast", "default", "best")},
}


def compare(title: str, images: list[np.ndarray], skipped: tuple[str, ...]) -> None:
    pixels, samples = sum(math.prod(image.shape[:2]) for image in images), sum(image.size for image in images)

    def row(name: str) -> list[object]:
        CONTENDERS[name](images[0][:32, :32])
        total = sum(map(CONTENDERS[name], images), Result())
        speeds = (f"{pixels / seconds.cpu / 1e6:.3f}" for seconds in (total.encode, total.decode))
        return [name, total.size, f"{8 * total.size / samples:.3f}", *speeds]

    header = ["", "bytes", "bits a sub-pixel", "encode, Mpixel/s", "decode, Mpixel/s"]
    print_table(title, header, (row(name) for name in CONTENDERS if name not in skipped))


def folder(data: Path, name: str) -> list[np.ndarray]:
    return list(map(load, sorted(datasets.find(data, name).glob("*.png"))))


def deep(data: Path) -> Iterator[tuple[str, list[np.ndarray]]]:
    """A real MR slice, and photos that were halved in linear light, which fills all 16 bits."""
    with lzma.open(datasets.find(data, "mri_uint16.npy.xz")) as file:
        yield "16-bit gray: an MR slice", [np.load(file)[..., None]]
    linear = ((photo[:512, :512] / 255) ** 2.2 for photo in folder(data, "photos-test"))
    halved = (light.reshape(256, 2, 256, 2, 3).mean((1, 3)) ** (1 / 2.2) for light in linear)
    yield "16-bit RGB: photos-test, halved", [(photo * 65535).round().astype(np.uint16) for photo in halved]


def cifar10_test(data: Path) -> np.ndarray:
    mosaic = load(datasets.find(data, "test-10000.webp"))
    return mosaic.reshape(100, 32, 100, 32, 3).swapaxes(1, 2).reshape(-1, 32, 32, 3)


def idx(images: np.ndarray) -> bytes:
    return np.array([0x804, *images.shape], ">u4").tobytes() + images.tobytes()


def cifar10(data: Path) -> None:
    images = cifar10_test(data)
    size = through_command([idx(images)], "--model", "cifar10-flow")[0].size
    rows = [["cifar10-flow", size, f"{8 * size / images.size:.3f}"]]
    print_table("CIFAR-10 test set as one idx file", ["", "bytes", "bits a dimension"], rows)


def likelihood(data: Path) -> None:
    def row(name: str) -> list[object]:
        image = folder(data, name)[0]
        (figure,) = image_study.evaluate(store.shipped("image-flow"), [Pixels(image[None], 8)], Job(), 2, 0)
        (info,) = through_command([pam(image)])[1]
        (coded,) = (coding.output_bytes for coding in info.codings if coding.codec == "image")
        ideal = figure.nats * image.size / math.log(256)
        return [name, round(ideal), coded, f"{coded / ideal - 1:+.3%}"]

    header = ["first image of", "likelihood, bytes", "coded", "excess"]
    print_table("Coded bits against the exact likelihood", header, map(row, ["kodak", "photos-test"]))


def large(data: Path) -> None:
    """The command line, on all cores. Run it alone: the memory is the peak of all commands so far."""
    tiles = [image if len(image) == 512 else image.swapaxes(0, 1) for image in folder(data, "kodak")]
    turned = [tile[::down, ::across] for down, across in [(1, 1), (-1, 1), (1, -1)] for tile in tiles]

    def row(side: int) -> list[object]:
        image = np.vstack([np.hstack(turned[side * n : side * n + side]) for n in range(side)])[:4000, :6000]
        result, pixels = through_command([pam(image)])[0], image.size / 3e6
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 // 10**6
        times = (
            f"{s.wall:.1f} s, {s.cpu / pixels:.2f} CPU s a Mpixel" for s in (result.encode, result.decode)
        )
        return [f"{pixels:.1f}", *times, peak]

    print_table("Mosaics of Kodak images", ["Mpixel", "encode", "decode", "peak MB"], map(row, (2, 8)))


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("tasks", nargs=-1)
@click.option("--skip", multiple=True, type=click.Choice(list(CONTENDERS)))
def main(data: Path, tasks: tuple[str, ...], skip: tuple[str, ...]) -> None:
    """TASKS are any of large, kodak, photos-test, graphics-test, deep, cifar10 and likelihood."""
    others = {"large": large, "cifar10": cifar10, "likelihood": likelihood}
    for task in tasks or [*others, "kodak", "photos-test", "graphics-test", "deep"]:
        if task in others:
            others[task](data)
            continue
        for title, images in deep(data) if task == "deep" else [(task, folder(data, task))]:
            compare(title, images, skip)


if __name__ == "__main__":
    main()
