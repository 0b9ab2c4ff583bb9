"""Any bytes must come back, and any parts must be joined or refused. FUZZ_TRIALS sets the length of a run."""

import gzip
import io
import os
import zlib

import numpy as np
import pytest
import tifffile
import zopfli.gzip
from damage import damaged
from helpers import prose
from PIL import Image
from samples import Apart, chunk, picture, png, saved, tar, zipped
from zlib_ng import gzip_ng

from bfnzip.codecs.pixels import Pixels
from bfnzip.compressor.formats import FORMATS
from bfnzip.compressor.formats.piece import MALFORMED, Content
from bfnzip.compressor.source import Source

TRIALS = int(os.environ.get("FUZZ_TRIALS", 100))
TEXT, PHOTO = prose(4000), picture(20, 24)
MEMBERS = {"a": TEXT[:700], "b": png(PHOTO), "c": b"", "d": TEXT[700:2000]}


def tiled():
    file = io.BytesIO()
    tifffile.imwrite(
        file,
        np.array([PHOTO, PHOTO], np.int16),
        photometric="rgb",
        tile=(16, 16),
        compression="zlib",
        predictor=True,
    )
    return file.getvalue()


def stored_png(lines):
    """Damage to this reaches the rows, and not only the deflate stream."""
    return [zlib.compress(lines, 0)]


SEEDS = {
    "gzip": gzip.compress(TEXT, mtime=0) + gzip.compress(TEXT[:50], 1, mtime=0),
    "gzip by zlib-ng": gzip_ng.compress(TEXT, 6, mtime=0),
    "gzip by zopfli": zopfli.gzip.compress(TEXT, numiterations=1),
    "png": png(PHOTO, idat=stored_png),
    "png interlaced": png(
        picture(20, 24, 1, 4),
        4,
        3,
        True,
        chunk(b"PLTE", bytes(range(48))) + chunk(b"tRNS", b"\1"),
        idat=stored_png,
    ),
    "png animated": saved(PHOTO, "PNG", save_all=True, append_images=[Image.fromarray(PHOTO[::-1])]),
    "tiff": saved(PHOTO, "TIFF", save_all=True, append_images=[Image.fromarray(PHOTO).quantize(9)]),
    "tiff lzw": saved(PHOTO, "TIFF", compression="tiff_lzw", strip_size=500, tiffinfo={317: 2}),
    "tiff tiled": tiled(),
    "zip": zipped(MEMBERS),
    "zip piped": zipped(MEMBERS, 0, piped=True, zip64=True),
    "tar": tar(MEMBERS)[:6000],
    "jpeg": saved(picture(64, 64), "JPEG", quality=95),
}


@pytest.mark.parametrize("name", SEEDS)
def test_damaged_files_come_back(name):
    rng, taken_apart = np.random.default_rng(0), 0
    for trial in range(TRIALS):
        portions = [600, *rng.integers(1, 900, 5)] if trial % 3 == 0 else None
        taken_apart += name.split()[0] in Apart(damaged(SEEDS[name], rng), portions).formats
    assert taken_apart > TRIALS / 10


@pytest.mark.parametrize("name", SEEDS)
def test_damaged_parts_are_joined_or_refused(name):
    (format,) = [kind.format for kind in FORMATS.values() if kind.name == name.split()[0]]
    piece = next(format.split(Source(io.BytesIO(SEEDS[name]).read)))
    rng, noticed = np.random.default_rng(0), 0
    for _ in range(2 * TRIALS):
        parts = [part.data if isinstance(part, Content) else part for part in piece.parts]
        place = rng.integers(len(parts))
        if isinstance(parts[place], bytes) and rng.integers(8):
            parts[place] = damaged(parts[place], rng)
        else:
            shape, depth = rng.integers(1, [3, 30, 30, 5]), int(rng.integers(1, 17))
            other = Pixels(rng.integers(0, 2**depth, shape, "u1" if depth <= 8 else "<u2"), depth)
            parts[place : place + 1] = [[], [other], [rng.bytes(30)]][rng.integers(3)]
        try:
            noticed += format.join(parts, piece.size) != SEEDS[name][: piece.size]
        except MALFORMED:
            noticed += 1
    assert noticed > TRIALS
