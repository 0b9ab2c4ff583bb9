"""Inputs that have broken other compressors come back from a fresh process, and hardly grow."""

import gzip
import io

import numpy as np
import pytest
import test_molecules
import test_png
import test_tensors
from helpers import info, npy, prose, round_trip, run
from PIL import Image
from samples import chunk, picture, png, saved

import bfnzip

NOISE = np.random.default_rng(0).bytes(50_000)
WORDS = "Grüße, 世界! naïve café\n" * 30
PHOTO = picture(24, 32)
JPEG = saved(picture(64, 64), "JPEG")
XYZ, SDF = test_molecules.xyz_file(), test_molecules.sdf_file()


def named_gzip(data):
    with gzip.GzipFile("notes.txt", "wb", fileobj=(file := io.BytesIO()), mtime=10**9) as packer:
        packer.write(data)
    return file.getvalue()


def spoilt(data):
    """Its middle third is one bad record."""
    return data + data[:300] + b"not a molecule\n" + data[333:600] + b"\n" + data


BYTES = {
    "empty": b"",
    "one byte": b"\0",
    "random": NOISE,
    "an archive": bfnzip.compress(prose(3000), codec="zstd"),
    "latin-1": WORDS.encode("latin-1", "replace"),
    "utf-16": WORDS.encode("utf-16"),
    "bom": WORDS.encode("utf-8-sig"),
    "crlf": prose(500).replace(b"\n", b"\r\n"),
    "mixed line ends": b"a\r\nb\nc\r" * 40,
    "nul": b"a\0b\0\0" * 40,
    "cut character": WORDS.encode()[:-19] + "界".encode()[:2],
    "special token": b"<|endoftext|>" * 20,
}
PNGS = {
    "16-bit": png(picture(24, 32, 3, 16), 16),
    "palette": png(picture(24, 32, 1, 4), 4, 3, before=chunk(b"PLTE", NOISE[:48])),
    **{f"{depth}-bit": png(picture(24, 33, 1, depth), depth) for depth in (1, 2, 4)},
    "interlaced": png(PHOTO, interlaced=True),
    "colour under alpha 0": png(picture(24, 32, 4) * np.array([1, 1, 1, 0], np.uint8)),
    "animated": saved(PHOTO, "PNG", save_all=True, append_images=[Image.fromarray(PHOTO[::-1])]),
    "optimised": saved(PHOTO, "PNG", optimize=True),
    **test_png.ODD,
}
JPEGS = {
    "progressive": saved(picture(64, 64), "JPEG", progressive=True),
    "cmyk": saved(Image.fromarray(PHOTO).convert("CMYK"), "JPEG"),
    "truncated": JPEG[:-99],
    "megabytes appended": JPEG + np.random.default_rng(1).bytes(3_000_000),
}
GZIPS = {
    "members": gzip.compress(prose(900)) + gzip.compress(b"") + gzip.compress(prose(2000)),
    "name and time": named_gzip(prose(2000)),
    "trailing zeros": gzip.compress(prose(2000)) + bytes(700),
    "huge expansion": gzip.compress(bytes(30_000_000)),
}
MOLECULES = {
    "tabs": test_molecules.FILES["qm9"],
    "crlf": SDF.replace(b"\n", b"\r\n"),
    "negative zero": test_molecules.sdf_file(lambda pose: test_molecules.v2000(pose * [1, 1, 0])),
    "exponents": test_molecules.xyz_file(12, "{} {:.4e} {:.4e} {:.4e}\n").replace(b"e-0", b"*^-"),
    "columns that touch": test_molecules.FILES["v2000 that touches"],
    "lower case": (2 * XYZ).lower(),
    "wrong count": test_molecules.FILES["v2000 with wrong counts"],
    "no final newline": SDF[:-1],
    "a bad record in xyz": spoilt(XYZ),
    "a bad record in sdf": spoilt(SDF),
}
ARRAYS = {
    name: npy(test_tensors.AWKWARD[name]) for name in ("empty", "0-d", "bool", "datetime", "nan payloads")
}
KINDS = {"bytes": BYTES, "png": PNGS, "jpeg": JPEGS, "gzip": GZIPS, "molecule": MOLECULES, "npy": ARRAYS}


@pytest.mark.parametrize("options", [{}, {"level": "fast", "jpeg": True}, {"codec": "zstd"}], ids=str)
def test_awkward_files_come_back_from_a_fresh_process_and_hardly_grow(options, tmp_path):
    files = {f"{kind} {name}": data for kind, found in KINDS.items() for name, data in found.items()}
    for name, data in files.items():
        archive = bfnzip.compress(data, **options)
        assert len(archive) <= 1.001 * len(data) + 32, name
        if name.startswith("bytes"):
            assert round_trip(archive, **options).archive_bytes <= 1.001 * len(archive) + 32, name
        if name.startswith("molecule") and not options:
            assert "molecule" in [coding.codec for coding in info(archive).codings], name
        (tmp_path / f"{name}.bfz").write_bytes(archive)
    assert run("decompress", "-qr", tmp_path).stderr == b""
    assert [name for name, data in files.items() if (tmp_path / name).read_bytes() != data] == []
