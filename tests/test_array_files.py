""".npy, .npz, .safetensors and .wav files reach the tensor codec, and come back in any state."""

import io
import struct
import wave
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from damage import damaged
from helpers import info, invoke, npy, round_trip, run, waves
from samples import Apart
from scipy.io import wavfile

import bfnzip
from bfnzip.codecs.arrays import BFLOAT16, Array
from bfnzip.compressor.formats import FORMATS, records
from bfnzip.compressor.formats.piece import MALFORMED
from bfnzip.compressor.source import Source

SOUND = np.stack([waves(1500), waves(1500, seed=1)], 1) / 4
FIELD = waves(30, 40).astype("f4")
TABLE = np.rec.fromarrays([np.arange(900) * 60, waves(900).round(2)], names="time,温度")


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def pcm(width):
    def write(file):
        samples = (SOUND * 2 ** (8 * width - 1) + 128 * (width == 1)).astype("<i4")
        with wave.open(file, "wb") as sound:
            sound.setparams((2, width, 8000, 0, "NONE", ""))
            sound.writeframes(samples.reshape(-1, 1).view("u1")[:, :width].tobytes())

    return written(write)


def extensible(plain):
    description = struct.pack("<H", 0xFFFE) + plain[22:36] + struct.pack("<HHIH14x", 22, 24, 3, 1)
    return plain[:16] + struct.pack("<I", 40) + description + plain[36:]


TENSORS = {
    "weight": torch.from_numpy(FIELD).bfloat16(),
    "exact": torch.from_numpy(FIELD),
    "ids": torch.arange(500),
    "mask": torch.from_numpy(FIELD > 0),
    "small": torch.from_numpy(FIELD).to(torch.float8_e4m3fn),
    "nothing": torch.empty(0, 3),
    "scalar": torch.tensor(0.5),
}
FILES = {
    "npy": npy(FIELD),
    "npy version 2": written(lambda file: np.lib.format.write_array(file, FIELD, (2, 0))),
    "npy version 3": written(lambda file: np.lib.format.write_array(file, TABLE, (3, 0))),
    "npy from Python 2": npy(FIELD).replace(b"(30, 40), }  ", b"(30L, 40L), }"),
    "npy cut short": npy(FIELD)[:-99],
    "npy twice": npy(FIELD) + npy(SOUND),
    "zip npz": written(lambda file: np.savez(file, a=FIELD, b=SOUND)),
    "zip npz deflated": written(lambda file: np.savez_compressed(file, a=FIELD, b=SOUND)),
    "safetensors": safetensors.torch.save(TENSORS, {"note": "é"}),
    **{f"wav of {width} bytes": pcm(width) for width in (1, 2, 3, 4)},
    "wav of floats": written(lambda file: wavfile.write(file, 8000, SOUND.astype("f4"))),
    "wav extensible": extensible(pcm(3)),
    "wav from a pipe": pcm(2)[:40] + b"\xff" * 4 + pcm(2)[44:-1],
    "wav with tags": pcm(2)[:36] + b"LIST\5\0\0\0INFOx\0" + pcm(2)[36:] + b"id3 \2\0\0\0ab",
}


@pytest.mark.parametrize("name", FILES)
def test_array_files_reach_the_tensor_codec(name):
    found = round_trip(FILES[name])
    assert name.split()[0] in found.formats
    assert sum(coding.input_bytes for coding in found.codings if coding.codec == "tensor") > 0.9 * len(
        FILES[name]
    )
    assert found.archive_bytes < 0.9 * len(bfnzip.compress(FILES[name], codec="zstd"))


def test_safetensors_keep_their_types_and_shapes():
    piece_parts = [part for piece in pieces("safetensors") for part in piece.parts if isinstance(part, Array)]
    assert (BFLOAT16, (30, 40)) in [part.shape for part in piece_parts]


def test_the_commands_take_the_same_path_as_the_library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", FIELD)
    assert "tensor" in invoke("compress", "--rm", "a.npy").stderr
    assert Path("a.npy.bfz").read_bytes() == bfnzip.encode_tensor(FIELD)
    assert run("decompress", "a.npy.bfz").returncode == 0
    assert Path("a.npy").read_bytes() == FILES["npy"]


def test_a_pickled_array_is_only_bytes():
    assert round_trip(npy(np.array([{"a": 1}] * 50))).formats == []


def test_a_long_array_is_cut_between_slabs(monkeypatch):
    monkeypatch.setattr(records, "BLOCK_TARGET", 2000)
    assert [piece.parts[-1].shape.sides for piece in pieces("npy")] == [(10, 40)] * 3
    assert info(bfnzip.compress(FILES["npy"])).archive_bytes < 0.9 * len(FILES["npy"])


def pieces(name):
    source = Source(io.BytesIO(FILES[name]).read)
    for piece in format_of(name).split(source):
        source.take(piece.size)
        yield piece


def format_of(name):
    return next(kind.format for kind in FORMATS.values() if kind.name == name.split()[0])


DAMAGED = ["npy", "npy version 3", "safetensors", "wav extensible"]


@pytest.mark.parametrize("name", DAMAGED)
def test_damaged_files_come_back(name):
    rng, taken_apart = np.random.default_rng(0), 0
    for trial in range(100):
        portions = [900, *rng.integers(1, 900, 5)] if trial % 3 == 0 else None
        taken_apart += name.split()[0] in Apart(damaged(FILES[name], rng), portions).formats
    assert taken_apart > 10


@pytest.mark.parametrize("name", DAMAGED)
def test_damaged_parts_are_joined_or_refused(name):
    rng, piece, noticed = np.random.default_rng(0), next(pieces(name)), 0
    for _ in range(100):
        parts = list(piece.parts)
        place = rng.integers(len(parts))
        parts[place : place + 1] = [[], [parts[-1]] * 2, [rng.bytes(rng.integers(1, 9))]][rng.integers(3)]
        try:
            noticed += format_of(name).join(parts, piece.size) != FILES[name][: piece.size]
        except MALFORMED:
            noticed += 1
    assert noticed > 90
