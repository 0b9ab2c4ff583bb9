import hashlib
import zlib

import numpy as np
import pytest
import zopfli.zlib
from helpers import prose
from samples import filtered, picture
from zlib_ng import zlib_ng

from bfnzip.compressor.formats.deflate import RAW, ZLIB, Analyst, Segment, Unpacker, rebuild

TEXT = prose(200_000)
ROWS = filtered(picture(200, 300), 8)
NOISE = np.random.default_rng(0).bytes(100_000)
# CPython may be built on zlib-ng, and then the streams that `zlib` writes are that library's.
real_zlib = pytest.mark.skipif("ng" in zlib.ZLIB_RUNTIME_VERSION, reason="needs zlib itself")


def deflated(data, level=6, window=15, memory=8, strategy=zlib.Z_DEFAULT_STRATEGY):
    writer = zlib.compressobj(level, zlib.DEFLATED, window, memory, strategy)
    return writer.compress(data) + writer.flush()


def unpacked(stream, wrapper=ZLIB):
    unpacker = Unpacker(Analyst(), wrapper)
    assert unpacker.feed(stream, 2**24) == len(stream)
    segment = unpacker.take()
    assert rebuild(segment, wrapper, len(stream)) == stream
    return segment


def recipe_share(stream):
    segment = unpacked(stream)
    assert segment.content == zlib.decompress(stream)
    return len(segment.recipe) / len(stream)


@real_zlib
@pytest.mark.parametrize("level", range(10))
def test_zlib_levels_cost_almost_nothing(level):
    assert recipe_share(deflated(TEXT, level)) < 0.001
    assert recipe_share(deflated(ROWS + NOISE + TEXT, level)) < 0.001


@real_zlib
@pytest.mark.parametrize(
    "settings",
    [{"strategy": strategy} for strategy in (zlib.Z_FILTERED, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE, zlib.Z_FIXED)]
    + [{"memory": memory} for memory in (3, 5, 9)]
    + [{"window": window} for window in (9, 12)],
    ids=str,
)
def test_zlib_strategies_and_sizes_cost_almost_nothing(settings):
    assert recipe_share(deflated(TEXT + ROWS, **settings)) < 0.001


@real_zlib
@pytest.mark.parametrize("flush", [zlib.Z_SYNC_FLUSH, zlib.Z_FULL_FLUSH, zlib.Z_PARTIAL_FLUSH])
def test_flushes_cost_little(flush):
    writer = zlib.compressobj()
    parts = [
        writer.compress(TEXT[at : at + 20_000]) + writer.flush(flush) for at in range(0, len(TEXT), 20_000)
    ]
    assert recipe_share(b"".join(parts) + writer.flush()) < 0.002


@pytest.mark.parametrize("level", [1, 2, 4, 6, 9])
def test_zlib_ng_costs_little(level):
    assert recipe_share(zlib_ng.compress(TEXT, level)) < 0.02


def test_zopfli_costs_little():
    assert recipe_share(zopfli.zlib.compress(TEXT[:60_000], numiterations=2)) < 0.04


@pytest.mark.parametrize("data", [b"", b"a", b"abc", bytes(258), bytes(100_000)], ids=len)
def test_tiny_and_flat_streams_come_back(data):
    assert unpacked(deflated(data)).content == data


@pytest.mark.parametrize("portion", [1, 7, 1000, 30_000])
def test_a_stream_can_be_cut_at_any_byte(portion):
    data = (TEXT + NOISE + ROWS)[: 400 * portion]
    stream, unpacker, contents = deflated(data), Unpacker(Analyst(), ZLIB), []
    for start in range(0, len(stream), portion):
        part = stream[start : start + portion]
        assert unpacker.feed(part, 2**24) == len(part)
        if (segment := unpacker.take()) is None:
            assert portion <= 1000  # so many recipes do not pay
            break
        assert rebuild(segment, ZLIB, len(part)) == part
        contents.append(segment.content)
    else:
        assert b"".join(contents) == data
    assert data.startswith(b"".join(contents)) and len(contents) >= 3


def test_bytes_after_the_stream_are_not_used():
    stream, unpacker = deflated(TEXT, window=-15), Unpacker(Analyst(), RAW)
    assert unpacker.feed(stream + b"more", 2**24) == len(stream)
    assert unpacker.ended and not unpacker.broken


def test_a_huge_expansion_is_declined():
    unpacker = Unpacker(Analyst(), ZLIB)
    unpacker.feed(deflated(bytes(8 * 2**20)), 2**24)
    assert unpacker.take() is None


def test_rebuilding_does_not_use_zlib_to_compress(monkeypatch):
    stream = deflated(TEXT)
    monkeypatch.delattr(zlib, "compress")
    monkeypatch.delattr(zlib, "compressobj")
    assert unpacked(stream).content == TEXT


# By encoder: the start of the SHA-256 of the stream that it wrote, and the recipe.
RECIPES = {
    "zlib 1": ("0774955bc9f2ab29", "aefec9c5d9105e"),
    "zlib 6": ("11bbfe5fde9886a4", "af1a8d7debc8"),
    "zlib-ng 6": ("5985357cca63a43d", "af1a8d7e31860387"),
    "libdeflate 6": ("ad5bfa27bb45a161", "af1a8d7e32eb9947"),
    "libdeflate 12": (
        "eae98eb77783491b",
        "af1d22dcdb63a3a5a9469ec73c0b60b11e4d2de58e38852ee6758c20fd994b42be28eaf1959e4f8d0a7482d97a624d",
    ),
}


@pytest.mark.parametrize("encoder", RECIPES)
def test_recipes_keep_their_meaning(encoder):
    """Archives hold recipes, so a change to how any encoder is replayed is a change of format."""
    words = [hashlib.sha256(b"%d" % (n * n % 251)).hexdigest()[: 2 + n % 7] for n in range(1500)]
    content, (digest, recipe) = " ".join(words).encode(), RECIPES[encoder]
    stream = rebuild(Segment(content, bytes.fromhex(recipe)), ZLIB, len(content))
    assert zlib.decompress(stream) == content
    assert hashlib.sha256(stream).hexdigest()[:16] == digest
