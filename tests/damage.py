"""Ways to damage archives and model files."""

import contextlib
import copy
import io
import resource
from pathlib import Path
from unittest import mock

import numpy as np
from helpers import frames, with_payload, with_payloads

import bfnzip
from bfnzip.codecs import floor
from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.compressor import blocks, container, stream
from bfnzip.compressor.choice import Choice
from bfnzip.compressor.options import CompressOptions
from bfnzip.compressor.source import Source

MOST_GROWTH = 2**31  # bytes of address space
ODD_VALUES = [
    0,
    -1,
    1,
    2,
    3,
    0.5,
    255,
    10**6,
    10**30,
    1e300,
    float("nan"),
    "",
    "x",
    None,
    True,
    [],
    {},
    [[0]],
]


@contextlib.contextmanager
def limited_memory():
    """Runaway memory becomes a MemoryError."""
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used + MOST_GROWTH, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)


def damaged(data, rng, head=200):
    """With one to three faults, most of them in the first or the last `head` bytes, where headers are."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 3])):
        places = [rng.integers(head // 8), rng.integers(head), -rng.integers(head), rng.integers(2**30)]
        at = rng.choice(places) % (len(data) + 1)
        match rng.integers(10):
            case 0:
                del data[at : at + rng.choice([1, 4, 20, 2**30])]
            case 1:
                data[at:at] = rng.bytes(rng.choice([1, 4, 29]))
            case 2:
                data[at : at + 4] = bytes([rng.choice([0, 127, 255])]) * 4
            case 3:
                data[at:] = bytes([rng.choice([0, 255])]) * len(data[at:])
            case 4:  # a varint grows by a factor of 128 or more
                data[at:at] = b"\xff" * rng.integers(1, 5)
            case 5 | 6:
                data[at : at + 1] = rng.bytes(1)
            case _:
                data[at : at + 1] = bytes(byte ^ 1 << rng.integers(8) for byte in data[at : at + 1])
    return bytes(data)


def damaged_archive(archive, rng):
    if not rng.integers(10):
        return damaged(archive, rng)
    chosen = (found := frames(archive))[rng.integers(len(found))]
    return with_payloads(
        archive, lambda frame: damaged(frame.payload, rng) if frame == chosen else frame.payload
    )


def with_parts_stored(data):
    """An archive that takes `data` apart but codes nothing, so that damage hits the file types' fields."""
    choice = Choice(CompressOptions(jpeg=True))
    (cut,) = stream.cuts(Source(io.BytesIO(data).read), choice)
    with mock.patch.object(floor, "zstd", lambda data, level: data):
        payload = blocks.encode(cut.tree, data, Choice(CompressOptions(codec="zstd")), Job())
    return container.FrameWriter().frame(container.LAST_BLOCK, payload, container.Digest().after(data))


def is_refused(archive, original, **options):
    """Checks that the archive gives an error, or else the original."""
    try:
        with limited_memory():
            assert bfnzip.decompress(archive, jobs=1, **options) == original
    except bfnzip.BfnzipError as error:
        assert str(error)
        return True
    return False


def damaged_model(model, rng):
    """The file of a model with a fault in its bytes, in a value of its config, or in one of its arrays."""
    config, weights = copy.deepcopy(model.config), dict(model.weights)
    name = rng.choice(sorted(weights))
    array = weights[name].copy()
    match rng.integers(8):
        case 0:
            return damaged(model.content, rng, head=1500)
        case 1 | 2 | 3 | 4:
            holder, key = _some_place(config, rng)
            if rng.integers(8):
                is_near = isinstance(holder[key], int | float) and rng.integers(2)
                holder[key] = holder[key] * 2 + 1 if is_near else ODD_VALUES[rng.integers(len(ODD_VALUES))]
            else:
                del holder[key]
        case 5:
            weights[name] = [array[..., 1:], array[None], array.astype("i1"), array.astype("f8") * 1e30][
                rng.integers(4)
            ].copy()
        case _:
            odd = [np.nan, np.inf, 6e4, -6e4, 0] if array.dtype.kind == "f" else [0, 127]
            array.flat[rng.integers(array.size, size=rng.choice([1, 50, array.size]))] = rng.choice(odd)
            weights[name] = array
    return Model.create(model.name, model.codec, config, weights, model.training).content


def _some_place(holder, rng):
    key = list(holder if isinstance(holder, dict) else range(len(holder)))[rng.integers(len(holder))]
    goes_on = isinstance(holder[key], dict | list) and holder[key] and rng.integers(6)
    return _some_place(holder[key], rng) if goes_on else (holder, key)


def is_model_refused(path, model, archive, original, steps=None):
    """The damaged model at `path` must be refused or work, in the place of `model` and to compress."""
    content = path.read_bytes()
    with contextlib.suppress(bfnzip.ModelError):
        renamed = with_payloads(archive, lambda frame: frame.payload.replace(model.id, Model(content).id))
        is_refused(renamed, original, model=path)
    try:
        with limited_memory():
            again = bfnzip.compress(original, model=path, steps=steps, embed_model=False, jobs=1)
    except (bfnzip.ModelError, bfnzip.InputError):
        return True
    assert not is_refused(again, original, model=path)
    return False


def check_flipped_bits_are_caught(data, trials, **options):
    """Flips one bit of the payload under a repaired CRC: each trial must give an error or the original."""
    archive, rng = bfnzip.compress(data, **options), np.random.default_rng(0)
    (frame,) = frames(archive)
    caught = 0
    for trial in range(trials):
        payload = bytearray(frame.payload)
        reach = len(payload) if trial % 2 else min(len(payload), 48)  # headers get half of the trials
        payload[rng.integers(reach)] ^= 1 << int(rng.integers(8))
        try:
            assert bfnzip.decompress(with_payload(archive, bytes(payload)), max_size=4 * len(data)) == data
        except bfnzip.BfnzipError:
            caught += 1
    assert caught > trials / 2
