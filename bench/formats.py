"""The figures in docs/file-types.md: python -m bench.formats DATA_FOLDER [TABLE...]

The table of encoders needs the programs gzip, libdeflate-gzip, 7z and zopfli, and the package zlib-ng.
"""

import gzip
import io
import lzma
import subprocess
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from bench.measure import print_table, through_command, timed
from bfnzip.codecs.pixels import Pixels
from bfnzip.compressor.choice import Choice
from bfnzip.compressor.cutter import Cutter, leaves
from bfnzip.compressor.formats import FORMATS, deflate
from bfnzip.compressor.formats.piece import Content
from bfnzip.compressor.options import CompressOptions
from bfnzip.compressor.source import Source
from bfnzip.compressor.stream import cuts

Row = Sequence[object]
PNG_SETS = ("pngsuite", "kodak", "photos-test", "graphics-test")
GZIP = next(kind for kind in FORMATS.values() if kind.name == "gzip")


def unxz(path: Path) -> bytes:
    return lzma.decompress(path.read_bytes())


def members(path: Path) -> dict[str, bytes]:
    with tarfile.open(path) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}


def pngs(data: Path, name: str) -> list[bytes]:
    return [path.read_bytes() for path in sorted((data / "images" / name).glob("*.png"))]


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


def zlib_levels(data: Path) -> Iterator[Row]:
    """zlib's levels, as gzip files; times are multiples of zlib's own, and compressing includes the check"""
    yield "content", "level", "stream", "recipe", "share", "zlib, CPU s", "compressing", "decompressing"
    contents = {
        "`heldout.tar`": unxz(data / "text/heldout.tar.xz"),
        "`kodim01` scanlines": zlib.decompress(image_stream(pngs(data, "kodak")[0])),
    }
    for name, content in contents.items():
        for level in range(1, 10):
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


def encoders(data: Path) -> Iterator[Row]:
    """Other encoders, on the first MB of heldout.tar"""
    from zlib_ng import gzip_ng

    yield "encoder", "stream", "recipe", "share"
    content = unxz(data / "text/heldout.tar.xz")[: 10**6]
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


def png_recipes(data: Path) -> Iterator[Row]:
    """PNG files taken apart and rebuilt"""
    yield "set", "files", "gave pixels", "bytes", "recipes", "share"
    for name in PNG_SETS:
        files = pngs(data, name)
        reached = sum(map(_gives_pixels, files))
        size, recipes = sum(map(len, files)), sum(recipe_bytes(image_stream(f), deflate.ZLIB) for f in files)
        yield f"`{name}`", len(files), reached, size, recipes, f"{recipes / size:.3%}"


def _gives_pixels(file: bytes) -> bool:
    blocks = cuts(Source(io.BytesIO(file).read), Choice(CompressOptions()))
    return any(isinstance(leaf.part, Pixels) for block in blocks for leaf in leaves(block.tree))


def png_archives(data: Path) -> Iterator[Row]:
    """PNG files at the default level, each alone, against JPEG XL at effort 9 on their pixels"""
    yield "set", "PNG", "archives", "of the PNG", "JPEG XL", "against JPEG XL", "CPU s in", "CPU s out"
    for name in PNG_SETS:
        files = pngs(data, name)
        result, size = through_command(files, jobs=1)[0], sum(map(len, files))
        peer = ["", ""]
        if name != "pngsuite":
            pixels = map(imagecodecs.png_decode, files)
            jxl = sum(
                len(imagecodecs.jpegxl_encode(p, lossless=True, effort=9, numthreads=1)) for p in pixels
            )
            peer = [jxl, f"{result.size / jxl - 1:+.1%}"]
        times = (f"{seconds.cpu:.0f}" for seconds in (result.encode, result.decode))
        yield f"`{name}`", size, result.size, f"{result.size / size:.1%}", *peer, *times


def containers(data: Path) -> Iterator[Row]:
    """Containers at the default level, against the archive of their content alone"""
    yield "file", "bytes", "archive", "archive of the content", "difference"
    alice = next(v for k, v in members(data / "text/canterbury.tar.xz").items() if k.endswith("alice29.txt"))
    licences, office = members(data / "text/licences.tar.xz"), io.BytesIO()
    with zipfile.ZipFile(office, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in licences.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    photo = Image.open(data / "images/kodak/kodim23.png").crop((0, 0, 384, 256))

    def saved(kind: str, **options: object) -> bytes:
        photo.save(file := io.BytesIO(), kind, **options)
        return file.getvalue()

    joined = b"".join(licences.values())
    cases = {
        "`alice29.txt`, gzip -6": (gzip.compress(alice, 6, mtime=0), alice),
        "its first 20 kB, gzip -6": (gzip.compress(alice[:20_000], 6, mtime=0), alice[:20_000]),
        f"`licences.tar`, {len(licences)} files": (unxz(data / "text/licences.tar.xz"), joined),
        "the same as a zip file": (office.getvalue(), joined),
        "part of `kodim23`, LZW TIFF": (saved("TIFF", compression="tiff_lzw"), saved("PPM")),
        "the same, deflate TIFF": (saved("TIFF", compression="tiff_adobe_deflate"), saved("PPM")),
    }
    inputs = list(dict.fromkeys(file for case in cases.values() for file in case))
    sizes = {
        file: info.archive_bytes
        for file, info in zip(inputs, through_command(inputs, jobs=1)[1], strict=True)
    }
    for name, (file, content) in cases.items():
        yield name, len(file), sizes[file], sizes[content], f"{sizes[file] / sizes[content] - 1:+.2%}"


def jpegs(data: Path) -> Iterator[Row]:
    """The first six Kodak images, saved by Pillow as JPEG of quality 90"""
    yield "options", "JPEG", "archives", "share"
    files = []
    for png in pngs(data, "kodak")[:6]:
        Image.open(io.BytesIO(png)).save(file := io.BytesIO(), "JPEG", quality=90)
        files.append(file.getvalue())
    for options in ([], ["--jpeg"]):
        size, total = through_command(files, *options, jobs=1)[0].size, sum(map(len, files))
        yield " ".join(options) or "none", total, size, f"{size / total:.1%}"


def long_pipes(data: Path) -> Iterator[Row]:
    """200 MB of text through pipes at --level fast; peak memory in MB, halfway and at the end"""
    yield "input", "bytes", "archive", "difference", "memory in", "memory out"
    text = np.frombuffer(unxz(data / "text/text8_first74M.xz"), np.uint8)
    # Each further copy of the text is in another alphabet, so that it is not a repeat.
    content, bundle = b"".join((text + n).tobytes() for n in range(3))[: 200 * 10**6], io.BytesIO()
    with tarfile.open(fileobj=bundle, mode="w") as archive:
        for start in range(0, len(content), 500_000):
            (member := tarfile.TarInfo(f"part{start}")).size = 500_000
            archive.addfile(member, io.BytesIO(content[start : start + member.size]))
    files = {"the text": content, "as 400 files in a tar.gz": gzip.compress(bundle.getvalue(), 6, mtime=0)}
    sizes = []
    for name, file in files.items():
        packed, memory_in = _piped(file, "compress", "--level", "fast")
        restored, memory_out = _piped(packed, "decompress")
        if restored != file:
            raise AssertionError("an input did not come back")
        sizes.append(len(packed))
        yield name, len(file), len(packed), f"{sizes[-1] / sizes[0] - 1:+.2%}", memory_in, memory_out


def _piped(file: bytes, *arguments: str) -> tuple[bytes, str]:
    """The output, and Linux's high-water marks. A child's rusage would start from this process's."""
    report = "atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr))"
    code = f"import atexit, sys; {report}; from bfnzip.cli import main; main()"
    command, pipe = [sys.executable, "-c", code, *arguments, "-q", "-j1"], subprocess.PIPE
    with (
        tempfile.TemporaryFile() as out,
        subprocess.Popen(command, stdin=pipe, stdout=out, stderr=pipe) as child,
    ):
        child.stdin.write(file[: len(file) // 2])
        halfway = Path(f"/proc/{child.pid}/status").read_bytes()
        at_end = child.communicate(file[len(file) // 2 :])[1]
        out.seek(0)
        marks = (int(status.split(b"VmHWM:")[1].split()[0]) * 1024 // 10**6 for status in (halfway, at_end))
        return out.read(), ", ".join(map(str, marks))


TABLES = (zlib_levels, encoders, png_recipes, png_archives, containers, jpegs, long_pipes)

if __name__ == "__main__":
    for table in TABLES:
        if table.__name__ in sys.argv[2:] or not sys.argv[2:]:
            rows = table(Path(sys.argv[1]))
            print_table(table.__doc__, next(rows), rows)
