"""Other compressors, each at its strongest usual setting and on one thread. zpaq must be on the PATH."""

import io
import lzma
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import blosc2
import brotli
import imagecodecs
import numpy as np
import pyppmd
import zstandard
from pcodec import ChunkConfig, standalone
from PIL import Image

from bench.measure import Result, check_same, through_peer, timed

BLOSC_FILTERS = (["NOFILTER"], ["SHUFFLE"], ["BITSHUFFLE"], ["SHUFFLE", "BYTEDELTA"])


def ppmd(data: bytes) -> Result:
    """The better of orders 6 and 16."""

    def at(order: int) -> Result:
        settings = {"max_order": order, "mem_size": 256 << 20}
        return through_peer(partial(pyppmd.compress, **settings), partial(pyppmd.decompress, **settings))(
            data
        )

    return min(at(6), at(16), key=lambda result: result.size)


def zpaq(data: bytes) -> Result:
    with tempfile.TemporaryDirectory() as folder:

        def command(*arguments: str) -> object:
            return subprocess.run(["zpaq", *arguments], cwd=folder, check=True, capture_output=True)

        Path(folder, "f").write_bytes(data)
        _, encoding = timed(lambda: command("add", "a.zpaq", "f", "-m5", "-t1"))
        _, decoding = timed(lambda: command("extract", "a.zpaq", "f", "-to", "g", "-t1"))
        check_same(Path(folder, "g").read_bytes(), data)
        return Result(Path(folder, "a.zpaq").stat().st_size, encoding, decoding)


FOR_BYTES: dict[str, Callable[[bytes], Result]] = {
    "zstd -19": through_peer(partial(zstandard.compress, level=19), zstandard.decompress),
    "xz -9e": through_peer(partial(lzma.compress, preset=9 | lzma.PRESET_EXTREME), lzma.decompress),
    "brotli 11": through_peer(brotli.compress, brotli.decompress),
    "PPMd": ppmd,
    "zpaq -m5": zpaq,
}


def png(image: np.ndarray) -> Result:
    return through_peer(partial(imagecodecs.png_encode, level=9), imagecodecs.png_decode)(_plain(image))


def webp(image: np.ndarray) -> Result | None:
    """As `cwebp -z 8 -exact`. It has no more than 8 bits."""
    if image.itemsize > 1:
        return None
    mode = Image.fromarray(_plain(image)).mode

    def encode(pixels: np.ndarray) -> bytes:
        Image.fromarray(pixels).save(
            file := io.BytesIO(), "WEBP", lossless=True, exact=True, quality=90, method=5
        )
        return file.getvalue()

    return through_peer(encode, lambda data: np.asarray(Image.open(io.BytesIO(data)).convert(mode)))(
        _plain(image)
    )


def jpeg_xl(effort: int, image: np.ndarray) -> Result:
    encode = partial(imagecodecs.jpegxl_encode, lossless=True, effort=effort, numthreads=1)
    return through_peer(encode, partial(imagecodecs.jpegxl_decode, numthreads=1))(_plain(image))


def _plain(image: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(image[..., 0] if image.shape[-1] == 1 else image)


FOR_IMAGES: dict[str, Callable[[np.ndarray], Result | None]] = {
    "PNG": png,
    "WebP": webp,
    "JPEG XL 7": partial(jpeg_xl, 7),
    "JPEG XL 9": partial(jpeg_xl, 9),
}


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
        encode, decode = (
            partial(blosc2.compress2, **settings, **filters),
            partial(blosc2.decompress2, nthreads=1),
        )
        return through_peer(encode, decode)(array.tobytes())

    return min(map(behind, BLOSC_FILTERS), key=lambda result: result.size)


def shuffled_zstd(array: np.ndarray) -> Result:
    """Each plane of bytes as a frame of its own."""
    planes = np.frombuffer(array.tobytes(), np.uint8).reshape(-1, array.itemsize).T
    return sum((FOR_BYTES["zstd -19"](plane.tobytes()) for plane in planes), Result())


FOR_ARRAYS: dict[str, Callable[[np.ndarray], Result]] = {
    "shuffled zstd -19": shuffled_zstd,
    "xz -9": lambda array: through_peer(partial(lzma.compress, preset=9), lzma.decompress)(array.tobytes()),
    "Blosc2": blosc,
    "pcodec 12": pcodec,
}
