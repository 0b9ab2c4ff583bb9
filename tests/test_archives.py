"""The container: any bytes come back, and no damage goes unnoticed."""

import tracemalloc

import numpy as np
import pytest
from helpers import frames, info, prose, round_trip, text8, with_payload
from hypothesis import given
from hypothesis import strategies as st

import bfnzip
from bfnzip.codecs.model import Model
from bfnzip.codecs.wire import varints
from bfnzip.compressor import container, store
from bfnzip.compressor.limits import BLOCK_TARGET

NOISE = np.random.default_rng(0).bytes(50_000)


@pytest.fixture(scope="module")
def three_blocks():
    data = b"".join(bytes([n]) * BLOCK_TARGET for n in range(2)) + NOISE
    return data, bfnzip.compress(data, codec="zstd", level="fast")


@given(st.lists(st.binary(max_size=200), min_size=1, max_size=4))
def test_joined_archives_decode_as_their_contents_joined(contents):
    assert bfnzip.decompress(b"".join(map(bfnzip.compress, contents))) == b"".join(contents)


def test_every_changed_byte_and_every_truncation_is_refused():
    archive = bfnzip.compress(prose(300))
    for at in range(len(archive)):
        changed = (archive[:at] + bytes([archive[at] ^ mask]) + archive[at + 1 :] for mask in (1, 128, 255))
        for damaged in (archive[:at], *changed):
            with pytest.raises(bfnzip.ArchiveError):
                bfnzip.decompress(damaged)


@pytest.mark.parametrize("junk", [b"\0", b"\n", container.MAGIC, NOISE[:99]])
def test_appended_junk_is_refused(junk):
    with pytest.raises(bfnzip.ArchiveError, match="damaged"):
        bfnzip.decompress(bfnzip.compress(b"abc") + junk)


@pytest.mark.parametrize("order", [(1, 2), (0, 2), (0, 1), (1, 0, 2), (0, 0, 1, 2)])
def test_dropped_or_swapped_blocks_are_refused_even_with_their_crcs_repaired(three_blocks, order):
    blocks, writer = frames(three_blocks[1]), container.FrameWriter()
    assert len(blocks) == 3
    with pytest.raises(bfnzip.ArchiveError):
        bfnzip.decompress(
            b"".join(writer.frame(blocks[n].kind, blocks[n].payload, blocks[n].digest) for n in order)
        )


def test_blocks_do_not_depend_on_jobs(three_blocks):
    data, archive = three_blocks
    assert bfnzip.compress(data, codec="zstd", level="fast", jobs=9) == archive
    assert bfnzip.decompress(archive, jobs=9) == data


@pytest.mark.parametrize(
    "payload",
    [
        varints(1, 2**40, 0),
        varints(2, 2**26, 2**26, 2**26, 3, 8, 0),
        varints(2, 1, 9, 9, 3, 2**20, 0),
        varints(3, 0, 2, 2**14, 2**13, 0),
        varints(0, 1, 1) * 5000,
        varints(1, 9, 2) + store.shipped("text8-bfn").id + varints(2**30, 1, 0, 1, 0, 0),
    ],
    ids=["bytes", "pixels", "depth", "array", "nesting", "steps"],
)
def test_huge_claims_are_refused_with_little_memory(payload):
    archive = with_payload(bfnzip.compress(b"x"), payload)
    with pytest.raises(bfnzip.ArchiveError):
        bfnzip.decompress(archive)  # once untraced, for the imports
    tracemalloc.start()
    try:
        with pytest.raises(bfnzip.ArchiveError):
            bfnzip.decompress(archive)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_max_size_is_enforced():
    archive = bfnzip.compress(bytes(1000), codec="zstd")
    assert len(bfnzip.decompress(archive, max_size=1000)) == 1000
    with pytest.raises(bfnzip.ArchiveError, match="999 bytes"):
        bfnzip.decompress(archive, max_size=999)


def test_a_newer_version_is_named():
    with pytest.raises(bfnzip.ArchiveError, match="version 9"):
        bfnzip.decompress(container.MAGIC + b"\x09" + bfnzip.compress(b"abc")[4:])


def test_an_own_model_travels_in_the_archive_or_is_named_when_missing(tmp_path):
    shipped, text, path = store.shipped("text8-bipartite"), text8(500), tmp_path / "own"
    own = Model.create("own", shipped.codec, shipped.config, shipped.weights, {})
    path.write_bytes(own.content)
    assert round_trip(text, model=path).model_bytes == len(own.content)
    bare = bfnzip.compress(text, model=path, embed_model=False)
    assert info(bare).model_bytes == 0
    assert bfnzip.decompress(bare, model=path) == text
    with pytest.raises(bfnzip.ModelError, match=own.id.hex()):
        bfnzip.decompress(bare)


def test_a_model_that_a_later_release_replaces_is_still_found(tmp_path, monkeypatch):
    old = store.shipped("text8-bipartite")
    archive, new = bfnzip.compress(text8(500), model=old.name), Model.create(old.name, old.codec, {}, {}, {})
    (tmp_path / "retired").mkdir()
    (tmp_path / f"{old.name}.safetensors").write_bytes(new.content)
    monkeypatch.setattr(store, "SHIPPED", tmp_path)
    for name in ("catalogue", "shipped"):
        monkeypatch.setattr(store, name, getattr(store, name).__wrapped__)
    with pytest.raises(bfnzip.ModelError, match=old.id.hex()):
        bfnzip.decompress(archive)
    (tmp_path / "retired" / f"{old.name}.{old.id.hex()}.safetensors").write_bytes(old.content)
    assert bfnzip.decompress(archive) == text8(500)
    assert list(store.catalogue()) == [old.name]


@pytest.mark.parametrize("name", ["text8-bfn", "text8-flow", "image-fast"])
def test_a_model_that_contradicts_itself_is_refused(name, tmp_path):
    shipped, path = store.shipped(name), tmp_path / "own"
    weights = {key: value[..., 1:].copy() for key, value in shipped.weights.items()}
    data = b"P5 9 9 255\n" + bytes(range(81)) if name == "image-fast" else text8(500)
    for content in (
        Model.create("own", shipped.codec, shipped.config, weights, {}).content,
        shipped.content[:999],
    ):
        path.write_bytes(content)
        with pytest.raises(bfnzip.ModelError):
            bfnzip.compress(data, model=path)
