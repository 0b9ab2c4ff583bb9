"""Files of each container type, and ways to look at how they are taken apart without running a model."""

import io
import itertools
import struct
import tarfile
import zipfile
import zlib

import numpy as np
from PIL import Image

from bfnzip.codecs.job import Job
from bfnzip.codecs.pixels import Pixels
from bfnzip.compressor import blocks
from bfnzip.compressor.cutter import Cutter, leaves, weight
from bfnzip.compressor.limits import EXPANSION_LIMIT
from bfnzip.compressor.source import Source

ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


class _NoModels:
    codec = "zstd"

    def assign(self, nodes):
        return [None] * len(nodes)


class Apart:
    """`data` cut into pieces, each checked to come back from its block. It arrives in `portions` if given."""

    def __init__(self, data, portions=None):
        source = Source() if portions else Source(io.BytesIO(data).read)
        cutter, file = Cutter(source, lambda name: True, lambda part: True), io.BytesIO(data)
        self.trees, self.formats, restored = [], set(), []
        for portion in itertools.cycle(portions or [0]):
            source.feed(file.read(portion))
            if not source.peek(1):
                break
            while source.peek(1):
                tree, original = cutter.cut()
                assert weight(tree) <= EXPANSION_LIMIT
                payload = blocks.encode(tree, original, _NoModels(), Job(level="fast"))
                block = blocks.Block(payload)
                restored.append(block.decode({}, Job()))
                self.trees.append(tree)
                self.formats.update(block.formats)
        assert b"".join(restored) == data
        found = [leaf for tree in self.trees for leaf in leaves(tree)]
        self.images = [leaf.part.samples for leaf in found if isinstance(leaf.part, Pixels)]
        self.plain = b"".join(
            leaf.part for leaf in found if isinstance(leaf.part, bytes) and not leaf.leftover
        )
        self.leftover = sum(len(leaf.part) for leaf in found if leaf.leftover)

    def shows(self, *images):
        """Whether the images found are just these, each given as (height, width, channels)."""
        return len(images) == len(self.images) and all(
            np.array_equal(found, image[None]) for found, image in zip(self.images, images, strict=True)
        )


def picture(height, width, channels=3, depth=8, seed=0):
    """Smooth, with a little noise."""
    y, x, c = np.indices((height, width, channels))
    noise = np.random.default_rng(seed).random(y.shape)
    values = (0.5 + 0.45 * np.sin(x / 9 + c + seed) * np.cos(y / 7) + 0.02 * noise) * 2**depth
    return values.astype(np.uint8 if depth <= 8 else np.uint16)


def saved(image, kind, **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def chunk(kind, data=b""):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def filtered(samples, depth, interlaced=False):
    """PNG's scanlines, taking the five filters in turn."""
    lines = []
    for top, left, down, across in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        part = samples[top::down, left::across]
        if not part.size:
            continue
        bits = part.reshape(len(part), -1, 1) >> np.arange(depth)[::-1] & 1
        rows = np.packbits(bits.reshape(len(part), -1), axis=1).astype(int)
        step = max(depth * samples.shape[2] // 8, 1)
        frame = np.pad(rows, ((1, 0), (step, 0)))
        near = a, b, c = np.array([frame[1:, :-step], frame[:-1, step:], frame[:-1, :-step]])
        guesses = [0 * a, a, b, (a + b) // 2, np.choose(abs(a + b - c - near).argmin(0), near)]
        lines += [bytes([y % 5, *(rows[y] - guesses[y % 5][y]) % 256]) for y in range(len(rows))]
    return b"".join(lines)


def png(samples, depth=8, colour=None, interlaced=False, before=b"", after=b"", idat=None):
    """`idat` turns the scanlines into the data of the IDAT chunks."""
    height, width, channels = samples.shape
    colour = (0, 4, 2, 6)[channels - 1] if colour is None else colour
    header = chunk(b"IHDR", struct.pack(">IIBBxxB", width, height, depth, colour, interlaced))
    stream = (idat or (lambda lines: [zlib.compress(lines)]))(filtered(samples, depth, interlaced))
    return b"".join(
        [b"\x89PNG\r\n\x1a\n", header, before, *(chunk(b"IDAT", d) for d in stream), after, chunk(b"IEND")]
    )


def tar(members, format=tarfile.GNU_FORMAT):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=format) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


class _Pipe(io.BytesIO):
    def seek(self, *where):
        raise OSError("not seekable")


def zipped(members, method=zipfile.ZIP_DEFLATED, piped=False, zip64=False):
    file = _Pipe() if piped else io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in members.items():
            with archive.open(name, "w", force_zip64=zip64) as member:
                member.write(data)
    return file.getvalue()
