"""The test sets. Each is looked for anywhere below one folder, and raises NotFound if it is not there."""

import io
import struct
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image

from bfnzip.training.datasets import find, read_unpacked


def corpus(folder: Path, name: str) -> dict[str, bytes]:
    with tarfile.open(find(folder, f"{name}.tar.xz")) as archive:
        return {Path(item.name).name: file.read() for item in archive if (file := archive.extractfile(item))}


def pngs(folder: Path, name: str) -> list[bytes]:
    return [path.read_bytes() for path in sorted(find(folder, name).glob("*.png"))]


def images(folder: Path, name: str) -> list[np.ndarray]:
    return list(map(pixels, pngs(folder, name)))


def pixels(file: bytes) -> np.ndarray:
    image = Image.open(io.BytesIO(file))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.atleast_3d(np.asarray(image.convert(mode + "A" * image.has_transparency_data)))


def kodak_mosaic(folder: Path, height: int, width: int) -> np.ndarray:
    """Of up to 24 megapixels. No tile is repeated, though some are mirrored."""
    tiles = [image if len(image) == 512 else image.swapaxes(0, 1) for image in images(folder, "kodak")]
    turned = (tile[::down, ::across] for down, across in [(1, 1), (-1, 1), (1, -1)] for tile in tiles)
    rows = [np.hstack([next(turned) for _ in range(0, width, 768)]) for _ in range(0, height, 512)]
    return np.vstack(rows)[:height, :width]


def cifar10(folder: Path) -> np.ndarray:
    mosaic = pixels(find(folder, "test-10000.webp").read_bytes())
    return mosaic.reshape(100, 32, 100, 32, 3).swapaxes(1, 2).reshape(-1, 32, 32, 3)


def mnist(folder: Path) -> np.ndarray:
    content = read_unpacked(find(folder, "t10k-images-idx3-ubyte*"))
    return np.frombuffer(content, np.uint8, offset=16).reshape(-1, 28, 28)


def binarized_mnist(folder: Path) -> np.ndarray:
    gray, rng = mnist(folder), np.random.default_rng(0)
    return rng.permutation(rng.random(gray.shape) < gray / 255).astype(np.uint8)


def molecules(folder: Path, *patterns: str) -> list[bytes]:
    home = find(folder, "sdf-test").parent
    return [read_unpacked(path) for pattern in patterns for path in sorted(home.glob(pattern))]


def arrays(folder: Path) -> dict[str, np.ndarray]:
    paths = sorted(find(folder, "speech_int16.npy.xz").parent.glob("*.npy.xz"))
    return {path.name.removesuffix(".npy.xz"): np.load(io.BytesIO(read_unpacked(path))) for path in paths}


def pam(image: np.ndarray) -> bytes:
    head = "P7\nHEIGHT {}\nWIDTH {}\nDEPTH {}\nMAXVAL {}\nENDHDR\n".format(
        *image.shape, 256**image.itemsize - 1
    )
    return head.encode() + image.astype(image.dtype.newbyteorder(">")).tobytes()


def idx(stack: np.ndarray) -> bytes:
    return struct.pack(f">{stack.ndim + 1}I", 0x800 + stack.ndim, *stack.shape) + stack.tobytes()


def npy(array: np.ndarray) -> bytes:
    np.save(file := io.BytesIO(), array)
    return file.getvalue()
