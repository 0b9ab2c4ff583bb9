"""What taking files apart costs and gains.

The table of encoders needs the programs gzip, libdeflate-gzip, 7z and zopfli, and the package zlib-ng.
"""

import functools
import gzip
import io
import subprocess
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from PIL import Image

from bench.data import corpus, pngs
from bench.measure import through_command, timed
from bench.report import Run, table
from bfnzip.codecs.pixels import Pixels
from bfnzip.compressor.choice import Choice
from bfnzip.compressor.cutter import Cutter, leaves
from bfnzip.compressor.formats import FORMATS, deflate
from bfnzip.compressor.formats.piece import Content
from bfnzip.compressor.options import CompressOptions
from bfnzip.compressor.source import Source
from bfnzip.compressor.stream import cuts
from bfnzip.training.datasets import find, read_unpacked

Row = Sequence[object]
PNG_SETS = ("pngsuite", "photos-test", "graphics-test")
GZIP = next(kind for kind in FORMATS.values() if kind.name == "gzip")


def tabled(rows: Callable[[Path], Iterator[Row]]) -> Callable[[Run], str]:
    """The first row is the header."""
    return functools.wraps(rows)(lambda run: table(next(found := rows(run.data)), found))


def unxz(folder: Path, name: str) -> bytes:
    return read_unpacked(find(folder, f"{name}.tar.xz"))


def recipe_bytes(stream: bytes, wrapper: int) -> int:
    """Of all segments, each checked."""
    unpacker, total = deflate.Unpacker(deflate.Analyst(), wrapper), 0
    while not unpacker.ended:
        used = unpacker.feed(stream, 2**24)
        if deflate.rebuild(segment := unpacker.take(), wrapper, used) != stream[:used]:
            raise AssertionError("a stream did not come back")
        stream, total = stream[used:], total + len(segment.recipe)
    return total


def image_stream(png: bytes) -> bytes:
    start, found = 8, []
    while start < len(png):
        size = int.from_bytes(png[start : start + 4])
        found += [png[start + 8 : start + 8 + size]] if png[start + 4 : start + 8] == b"IDAT" else []
        start += size + 12
    return b"".join(found)


def least_cpu(work: Callable[[], object]) -> float:
    return min(timed(work)[1].cpu for _ in range(3))


@tabled
def zlib_levels(data: Path) -> Iterator[Row]:
    yield "content", "level", "stream", "recipe", "share", "zlib, CPU s", "compressing", "decompressing"
    contents = {
        "`heldout.tar`": unxz(data, "heldout"),
        "`kodim01` scanlines": zlib.decompress(image_stream(pngs(data, "kodak")[0])),
    }
    for name, content in contents.items():
        for level in (1, 6, 9):
            yield name, level, *_zlib_level(content, level)


def _zlib_level(content: bytes, level: int) -> Row:
    file = gzip.compress(content, level, mtime=0)
    piece = next(GZIP.format.split(Source(io.BytesIO(file).read)))
    parts = [part.data if isinstance(part, Content) else part for part in piece.parts]
    own = least_cpu(lambda: gzip.compress(content, level, mtime=0))
    apart = least_cpu(lambda: Cutter(Source(io.BytesIO(file).read), lambda name: name == "gzip", bool).cut())
    together = least_cpu(lambda: GZIP.format.join(parts, len(file)))
    recipe = recipe_bytes(file[10:], deflate.GZIP)
    return (
        len(file),
        recipe,
        f"{recipe / len(file):.4%}",
        f"{own:.3f}",
        f"{apart / own:.2f}",
        f"{together / own:.2f}",
    )


@tabled
def encoders(data: Path) -> Iterator[Row]:
    from zlib_ng import gzip_ng

    yield "encoder", "stream", "recipe", "share"
    content = unxz(data, "heldout")[: 10**6]
    files = {f"zlib-ng {level}": gzip_ng.compress(content, level) for level in (1, 6, 9)}
    with tempfile.NamedTemporaryFile() as input_file:
        Path(input_file.name).write_bytes(content)
        for command in (
            *(f"gzip -{level}" for level in (1, 6, 9)),
            *(f"libdeflate-gzip -{level}" for level in (1, 6, 9, 12)),
            *(f"7z a -tgzip -mx{level} -si -so -an" for level in (1, 5, 9)),
            f"zopfli -c {input_file.name}",
        ):
            done = subprocess.run(command.split(), input=content, capture_output=True, check=True)
            files[command.split(" -si")[0].split(" -c")[0]] = done.stdout
    for name, file in files.items():
        recipe = recipe_bytes(file[10:], deflate.GZIP)
        yield name, len(file), recipe, f"{recipe / len(file):.3%}"


@tabled
def png_files(data: Path) -> Iterator[Row]:
    yield "set", "files", "gave pixels", "bytes", "recipes", "archives", "of the PNG"
    for name in PNG_SETS:
        files = pngs(data, name)
        reached = sum(map(_gives_pixels, files))
        size, recipes = sum(map(len, files)), sum(recipe_bytes(image_stream(f), deflate.ZLIB) for f in files)
        packed = through_command(files)[0].size
        yield f"`{name}`", len(files), reached, size, recipes, packed, f"{packed / size:.1%}"


def _gives_pixels(file: bytes) -> bool:
    blocks = cuts(Source(io.BytesIO(file).read), Choice(CompressOptions()))
    return any(isinstance(leaf.part, Pixels) for block in blocks for leaf in leaves(block.tree))


@tabled
def containers(data: Path) -> Iterator[Row]:
    yield "file", "bytes", "archive", "archive of the content", "difference"
    alice = corpus(data, "canterbury")["alice29.txt"]
    licences, office = corpus(data, "licences"), io.BytesIO()
    with zipfile.ZipFile(office, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in licences.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    photo = Image.open(find(data, "kodim23.png")).crop((0, 0, 384, 256))

    def saved(kind: str, **options: object) -> bytes:
        photo.save(file := io.BytesIO(), kind, **options)
        return file.getvalue()

    joined = b"".join(licences.values())
    cases = {
        "`alice29.txt`, gzip -6": (gzip.compress(alice, 6, mtime=0), alice),
        "its first 20 kB, gzip -6": (gzip.compress(alice[:20_000], 6, mtime=0), alice[:20_000]),
        f"`licences.tar`, {len(licences)} files": (unxz(data, "licences"), joined),
        "the same as a zip file": (office.getvalue(), joined),
        "part of `kodim23`, LZW TIFF": (saved("TIFF", compression="tiff_lzw"), saved("PPM")),
        "the same, deflate TIFF": (saved("TIFF", compression="tiff_adobe_deflate"), saved("PPM")),
    }
    inputs = list(dict.fromkeys(file for case in cases.values() for file in case))
    sizes = dict(zip(inputs, map(len, through_command(inputs)[1]), strict=True))
    for name, (file, content) in cases.items():
        yield name, len(file), sizes[file], sizes[content], f"{sizes[file] / sizes[content] - 1:+.2%}"


@tabled
def jpegs(data: Path) -> Iterator[Row]:
    yield "options", "JPEG", "archives", "share"
    files = []
    for png in pngs(data, "kodak")[:6]:
        Image.open(io.BytesIO(png)).save(file := io.BytesIO(), "JPEG", quality=90)
        files.append(file.getvalue())
    for options in ([], ["--jpeg"]):
        size, total = through_command(files, *options)[0].size, sum(map(len, files))
        yield " ".join(options) or "none", total, size, f"{size / total:.1%}"
