"""gzip, zip and tar, and files inside files."""

import gc
import gzip
import io
import struct
import subprocess
import sys
import tarfile
import weakref
import zipfile
import zlib

import numpy as np
import pytest
from helpers import prose, round_trip
from samples import Apart, picture, png, saved, tar, zipped

import bfnzip
from bfnzip.compressor import cutter
from bfnzip.compressor.formats import entries
from bfnzip.compressor.limits import MIB, MOST_ENTRIES, NESTING_LIMIT

TEXT = prose(120_000)
PHOTO = picture(45, 67)
MEMBERS = {"a.txt": TEXT[:5000], "empty": b"", "photo.png": png(PHOTO), "d/é.txt": TEXT[5000:5512]}
PAGES = {f"page{n}.txt": TEXT[500 * n : 500 * n + 400 + n] for n in range(100)}


def gz(data, level=6):
    return gzip.compress(data, level, mtime=0)


def test_gzip_with_every_header_field():
    header = b"\x1f\x8b\x08\x1e" + struct.pack("<IBBH", 1_700_000_000, 0, 3, 4) + b"ab\0\0name\0comment\0"
    file = header + struct.pack("<H", zlib.crc32(header) & 0xFFFF) + gz(TEXT)[10:]
    assert gzip.decompress(file) == TEXT
    found = Apart(file)
    assert found.plain == TEXT and found.leftover < len(header) + 40


def test_gzip_members_make_one_file():
    file = saved(PHOTO, "PPM")
    assert Apart(b"".join(gz(file[at : at + 1000]) for at in range(0, len(file), 1000))).shows(PHOTO)


@pytest.mark.parametrize(
    "tail", [bytes(1), bytes(10_000), b"\x1f\x8b\x08 junk", b"\x1f\x8b\x08\x08 no end to the name"]
)
def test_bytes_after_a_gzip_file(tail):
    assert Apart(gz(TEXT) + tail).plain.startswith(TEXT)


def test_a_damaged_gzip_file_gives_what_it_has():
    assert Apart(gz(TEXT)[:-8] + bytes(8)).plain == TEXT
    assert Apart(gz(TEXT)[:20_000]).plain.startswith(TEXT[:40_000])


def test_a_huge_expansion_stays_packed():
    file = gz(bytes(40 * MIB), 9)
    assert Apart(file).plain == file


def test_a_long_gzip_file_is_cut_into_pieces(monkeypatch):
    monkeypatch.setattr(entries, "BLOCK_TARGET", 100_000)
    found = Apart(gz(4 * TEXT))
    assert len(found.trees) > 2 and found.plain == 4 * TEXT


def test_a_gzip_file_costs_about_what_its_content_does():
    content = TEXT[:40_000]
    assert round_trip(gz(content)).archive_bytes < 1.01 * len(bfnzip.compress(content))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("zip64", [False, True])
def test_zip_members_are_unpacked(method, piped, zip64):
    found = Apart(zipped(MEMBERS, method, piped, zip64))
    assert found.shows(PHOTO) and found.plain == TEXT[:5512]


def test_zip_methods_that_are_not_known_stay_packed():
    found = Apart(zipped(MEMBERS, zipfile.ZIP_BZIP2))
    assert found.formats == {"zip"} and found.plain.startswith(b"BZh")


def test_a_zip_directory_adds_next_to_nothing():
    (tree,) = Apart(zipped(PAGES)).trees
    table = tree.children[-1].part
    assert len(zlib.compress(table[table.index(b"PK\1\2") :])) < 1.5 * len(PAGES)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(save):
    file = io.BytesIO()
    save(file, image=PHOTO, numbers=np.arange(100.0))
    assert Apart(file.getvalue()).shows(PHOTO)


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_tar_members_are_unpacked(format):
    found = Apart(tar({"folder/" * 20 + "long": b"x", "new\nline": b"y", **MEMBERS}, format))
    assert found.shows(PHOTO) and TEXT[:5000] in found.plain


def test_tar_links_and_large_size_fields():
    link = tarfile.TarInfo("link")
    link.type, link.size = tarfile.LNKTYPE, 5000
    image = tarfile.TarInfo("image")
    image.pax_headers = {"size": str(len(png(PHOTO)))}
    assert Apart(link.tobuf() + image.tobuf(tarfile.PAX_FORMAT) + png(PHOTO)).shows(PHOTO)


def test_text_that_looks_like_a_tar_header_is_plain():
    text = b"x" + b" " * 2000
    assert Apart(text).formats == set()


def test_small_members_share_a_model():
    together = round_trip(tar(PAGES)).archive_bytes
    assert together < len(bfnzip.compress(b"".join(PAGES.values()))) + 6 * len(PAGES)


def test_more_members_than_a_piece_holds():
    found = Apart(tar({"a": b"b"})[:1024] * (MOST_ENTRIES + 5))
    assert len(found.trees) == 2 and found.plain == b"b" * (MOST_ENTRIES + 5)


@pytest.mark.parametrize("pack", [tar, zipped])
def test_members_may_straddle_enclosing_pieces(pack):
    image = picture(200, 200)
    found = Apart(pack({"a": TEXT, "b": saved(image, "PPM"), "c": png(image)}), portions=[30_011, 3, 20_000])
    assert found.plain.startswith(TEXT)
    assert sum(band.size for band in found.images) > 1.9 * image.size


def test_files_inside_files():
    found = Apart(gz(tar({"inner.zip": zipped({"photo.png.gz": gz(png(PHOTO))})})))
    assert found.shows(PHOTO) and found.formats == {"gzip", "tar", "zip", "png"}


def test_past_the_nesting_limit_a_member_stays_as_it_is():
    layers = [TEXT[:3000]]
    for _ in range(NESTING_LIMIT + 3):
        layers.append(zipped({"inner": layers[-1], "other": png(PHOTO)}))
    found = Apart(layers[-1])
    assert found.plain.startswith(layers[3]) and len(found.images) == NESTING_LIMIT - 1


def test_past_the_expansion_limit_a_member_stays_as_it_is(monkeypatch):
    monkeypatch.setattr(cutter, "EXPANSION_LIMIT", MIB)
    member = gz(TEXT[:1000] * 100)
    found = Apart(tar({str(n): member for n in range(20)}))
    assert cutter.weight(found.trees[0]) <= MIB
    assert found.plain.startswith(TEXT[:1000] * 100) and found.plain.endswith(member)


def test_a_container_outlasts_members_that_reach_the_expansion_limit(monkeypatch):
    monkeypatch.setattr(cutter, "EXPANSION_LIMIT", MIB)
    monkeypatch.setattr(entries, "MOST_ENTRIES", 9)
    members = {str(n): gz(TEXT[:1000] * 100) for n in range(20)}
    found = Apart(gz(tar(members | {"last": TEXT[:3000]})))
    assert members["0"] in found.plain and b"ustar" not in found.plain


def test_parts_are_freed_without_the_garbage_collector():
    """It runs by the count of objects, so a few large ones in cycles would pile up."""
    file = gz(tar(MEMBERS))
    gc.disable()
    try:
        image = weakref.ref(Apart(file).images[0])
        assert image() is None
    finally:
        gc.enable()


def test_text_and_tar_are_cut_without_numba():
    code = (
        "import sys; from bfnzip.compressor.cutter import Cutter, Source\n"
        "for data in (b'plain text' * 100, sys.stdin.buffer.read()):\n"
        "    source = Source(); source.feed(data)\n"
        "    print(type(Cutter(source, bool, bool).cut()[0]).__name__)\n"
        "print('numba' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], input=tar(PAGES), capture_output=True, check=True)
    assert done.stdout.split() == [b"Leaf", b"Branch", b"False"]
