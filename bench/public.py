"""Fetches the public sets through Hugging Face `datasets`, and lays them out as `data.py` expects."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from bench.data import idx


def _column(name: str, split: str, column: str) -> list:
    import datasets

    return list(datasets.load_dataset(name, split=split)[column])


def _text8(folder: Path) -> None:
    (folder / "text8").write_text("".join(_column("afmck/text8", "train", "text")), "ascii")


def _mnist(folder: Path) -> None:
    for split, name in {"train": "train", "test": "t10k"}.items():
        stack = np.stack(_column("ylecun/mnist", split, "image"))
        (folder / f"{name}-images-idx3-ubyte").write_bytes(idx(stack))


def _kodak(folder: Path) -> None:
    for number, image in enumerate(_column("danjacobellis/kodak", "validation", "image"), 1):
        image.save(folder / f"kodim{number:02}.png")


def _cifar10(folder: Path) -> None:
    test = np.stack(_column("uoft-cs/cifar10", "test", "img"))
    mosaic = test.reshape(100, 100, 32, 32, 3).swapaxes(1, 2).reshape(3200, 3200, 3)
    Image.fromarray(mosaic).save(folder / "test-10000.webp", lossless=True, method=0, quality=0)
    for number, batch in enumerate(np.split(np.stack(_column("uoft-cs/cifar10", "train", "img")), 5), 1):
        Image.fromarray(batch.reshape(-1, 1024, 3)).save(
            folder / f"data_batch_{number}.png", compress_level=1
        )


SETS: dict[str, Callable[[Path], None]] = {
    "text": _text8,
    "mnist": _mnist,
    "kodak": _kodak,
    "cifar10": _cifar10,
}


def fetch(folder: Path) -> None:
    """A set takes its name only once it is whole, so an interrupted run can be repeated."""
    for name, write in SETS.items():
        if not (folder / name).exists():
            (partial := folder / f"{name}.partial").mkdir(parents=True, exist_ok=True)
            write(partial)
            partial.rename(folder / name)
