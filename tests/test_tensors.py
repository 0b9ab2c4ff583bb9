"""encode_tensor and decode_tensor: the same bits back, and the structure of arrays found."""

import io
import lzma
import os
import subprocess
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch
from damage import check_flipped_bits_are_caught
from helpers import (
    OTHER_MACHINE,
    frames,
    info,
    npy,
    photo,
    prose,
    waves,
    with_payload,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as strategies

import bfnzip
from bfnzip.codecs.flows.tensor import codec
from bfnzip.codecs.model import Model
from bfnzip.compressor import store

RNG = np.random.default_rng(0)
FIELD = waves(12, 20, 30)
COUNTS = (100 * FIELD).round().astype(np.int16)
RECORDS = np.zeros(
    300, np.dtype([("flag", "?"), ("at", ">f4", (2,)), ("名", "U3"), ("raw", "S5")], align=True)
)
RECORDS.view("u1")[:] = RNG.integers(4, size=RECORDS.nbytes)


def planted(array, *bits):
    """With these bit patterns here and there."""
    array = array.copy()
    array.view(f"u{array.itemsize}").flat[5::37] = bits
    return array


def extremes(dtype):
    limits = np.iinfo(dtype)
    return planted(
        COUNTS.astype(dtype), *np.array([limits.min, limits.max], dtype).view(f"u{limits.bits // 8}")
    )


AWKWARD = {
    "empty": np.empty(0),
    "empty with sides": np.empty((3, 0, 900), np.uint8),
    "0-d": np.array(-0.0),
    "scalar": np.int8(-128),
    "fortran": np.asfortranarray(FIELD),
    "strided": FIELD[::-2, 1:, ::3].swapaxes(0, 1),
    "broadcast": np.broadcast_to(COUNTS[0, 0], (50, 30)),
    "many axes": COUNTS.ravel()[:6144].reshape(3, 1, *[2] * 11),
    "big-endian": FIELD.astype(">f4"),
    "big-endian integers": COUNTS.astype(">i8"),
    "bool": FIELD > 0,
    "bool of other bytes": (COUNTS % 3).astype("u1").view(bool),
    "complex": (FIELD + 1j * FIELD[::-1]).astype(">c8"),
    "long double": FIELD[0].astype(np.longdouble),
    "datetime": planted(np.datetime64("2024-02-29", "ns") + COUNTS.cumsum() * 10**9, 2**63),
    "timedelta": COUNTS.astype("m8[5ms]"),
    "nan payloads": planted(FIELD, 0x7FF8000000000001, 0xFFF0000000000123, 0x7FF4000000000000),
    "nan payloads in decimals": planted(FIELD.round(2).astype("f4"), 0x7FC00001, 0xFF800123, 0x7FA00000),
    "all nan": np.full(200, np.nan, "f4"),
    "negative zero": planted(FIELD.round(1), 2**63, 0),
    "infinities": planted(FIELD.astype("f2"), 0x7C00, 0xFC00),
    "denormals": planted((FIELD * 1e-37).astype("f4"), 1, 0x80000003),
    "float extremes": planted(FIELD, 1, 0x7FEFFFFFFFFFFFFF, 0xFFEFFFFFFFFFFFFF, 0x0010000000000000),
    **{f"{dtype} extremes": extremes(dtype) for dtype in ("i1", "i2", "u4", "i4", "i8", "u8")},
    "wide integers": RNG.integers(-(2**60), 2**60, 500).cumsum(),
    "text": np.array(["naïve", "", "世界"] * 30),
    "bytes": np.array([b"ab", b"\0c"] * 50),
    "records": RECORDS,
    "strided records": RECORDS[::3],
    "records out of order": RECORDS[["raw", "at"]],
    "records of nothing": np.zeros(4, []),
    "bfloat16": FIELD.astype(ml_dtypes.bfloat16),
    "float8": FIELD.astype(ml_dtypes.float8_e4m3fn),
}


def bits(array):
    array = np.asarray(array)
    return array.view(f"V{array.itemsize}").tobytes() if array.nbytes else b""


def size(array, **options):
    """Checks that the array comes back."""
    archive = bfnzip.encode_tensor(array, **options)
    back = bfnzip.decode_tensor(archive)
    assert (back.dtype, back.shape, bits(back)) == (array.dtype, array.shape, bits(array))
    assert back.flags.writeable and back.flags.fnc == array.flags.fnc
    return len(archive)


@pytest.mark.parametrize("level", ["fast", "default", "best"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_arrays_come_back(name, level):
    assert size(AWKWARD[name], level=level) <= len(npy(np.empty(0))) + 200 + AWKWARD[name].nbytes


@settings(max_examples=20)
@given(
    strategies.arrays(strategies.nested_dtypes(max_leaves=3), strategies.array_shapes(min_dims=0, min_side=0))
)
def test_any_dtype_comes_back(array):
    size(array)


@settings(max_examples=15)
@given(st.integers(0, 2**32), strategies.array_shapes(max_dims=4, min_side=2, max_side=12), st.integers(0, 2))
def test_any_numbers_come_back(seed, sides, level):
    rng = np.random.default_rng(seed)
    for dtype in ("f2", "f4", "f8", "i2", "u8"):
        values = waves(*sides[:-1], 20 * sides[-1], seed=seed) ** rng.choice([1, 9]) * 10.0 ** rng.integers(
            -9, 19
        )
        values = values.round(rng.choice([0, 2, 30])) * (rng.random(values.shape) < rng.choice([1, 0.4]))
        with np.errstate(all="ignore"):
            array = (values * rng.choice([1, 0.37])).astype(dtype)
        raw = array.reshape(-1).view("u1")
        raw[rng.integers(raw.size, size=rng.choice([0, 3, 300]))] = rng.integers(256)
        size(array, level=["fast", "default", "best"][level])


@pytest.mark.parametrize(
    "dtype",
    [
        torch.bfloat16,
        torch.float16,
        torch.float32,
        torch.float8_e5m2,
        torch.complex64,
        torch.bool,
        torch.int8,
    ],
    ids=str,
)
def test_torch_tensors_come_back_as_torch_tensors(dtype):
    whole = torch.from_numpy(FIELD * 9).to(dtype)
    for tensor in (whole, whole.permute(2, 0, 1)[::2], whole[0].T, whole[0, 0, 0], whole[:0], whole.conj()):
        back = bfnzip.decode_tensor(bfnzip.encode_tensor(tensor))
        assert (back.dtype, back.shape) == (dtype, tensor.shape)
        assert torch.equal(
            *(x.resolve_conj().flatten().contiguous().view(torch.uint8) for x in (back, tensor))
        )


def test_a_parameter_is_encoded_and_its_archive_holds_a_npy_file():
    archive = bfnzip.encode_tensor(torch.nn.Parameter(torch.from_numpy(FIELD)))
    assert np.array_equal(np.load(io.BytesIO(bfnzip.decompress(archive))), FIELD)
    assert bfnzip.encode_tensor(FIELD) == bfnzip.compress(npy(FIELD))


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (np.array([1, "a", None]), "Python objects"),
        (np.zeros(3, [("a", "i4"), ("b", "O")]), "Python objects"),
        (np.array(["a"], np.dtypes.StringDType()), "Python objects"),
        ([[1], [2, 3]], "not an array"),
        (np.ma.masked_equal([1, 2], 1), "mask"),
        (torch.eye(3).to_sparse(), "dense"),
        (torch.empty(3, device="meta"), "dense"),
    ],
    ids=range(7),
)
def test_what_has_no_fixed_bits_is_refused(tensor, cause):
    with pytest.raises(bfnzip.InputError, match=cause):
        bfnzip.encode_tensor(tensor)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"some text",
        npy(COUNTS)[:-1],
        npy(COUNTS) * 2,
        npy(np.array([None] * 9)),
        npy(np.zeros(1)).replace(b"(1,), }" + b" " * 14, b"(999999999999999,), }"),
        npy(np.zeros(9)).replace(b"}" + b" " * 12, b"} # numpy.'O'"),
        npy(np.zeros(9)).replace(b"}" + b" " * 13, b"} # torch.load"),
        npy(np.zeros(9, "u1")).replace(b"}" + b" " * 14, b"} # torch.qint8"),
    ],
    ids=range(9),
)
def test_an_archive_of_anything_else_is_refused(content):
    with pytest.raises(bfnzip.ArchiveError, match="not hold one array"):
        bfnzip.decode_tensor(bfnzip.compress(content, codec="zstd"))


@pytest.mark.parametrize(
    "disguise",
    [
        lambda x: x / 100,
        lambda x: (x / 1000).astype("f4"),
        lambda x: (x / 32768).astype("f4"),
        lambda x: x * 60_000_000_000 + 17,
        lambda x: x.astype("M8[D]").astype("M8[s]"),
        lambda x: x.astype("f4") * np.float32(0.0137) + np.float32(3.3),
    ],
    ids=["decimals", "short decimals", "binary fractions", "step", "days as seconds", "scale and offset"],
)
def test_whole_numbers_are_found_in_disguise(disguise):
    whole = (100 * waves(200, 200)).round().astype(np.int64) + 400
    assert size(disguise(whole)) < 1.03 * size(whole) + 40


@pytest.mark.parametrize("mark", [np.nan, -9999, 1e20, 0])
def test_missing_values_cost_less_than_the_values_would(mark):
    field = (280 + FIELD).astype("f4")
    assert size(np.where(FIELD > 0.5, np.float32(mark), field)) < 0.85 * size(field)


def test_a_few_numbers_off_the_step_do_not_hide_it():
    times = RNG.integers(1, 9000, 5000).cumsum() * 1000
    odd = times + (np.arange(5000) % 500 == 7)
    assert size(odd) < size(times) + 150


@pytest.mark.parametrize("axis", range(4))
def test_every_axis_predicts(axis):
    steps = RNG.integers(-1, 2, (9, 10, 11, 12))
    walks = RNG.integers(-(2**15), 2**15, steps.take([0], axis).shape) + steps.cumsum(axis)
    assert size(walks) < 0.45 * size(RNG.permuted(walks.ravel()).reshape(walks.shape))


def test_columns_have_their_own_units_and_predict_each_other():
    a, b = RNG.normal(0, 30, 3000).round(1), RNG.integers(9000, size=3000) * 1e6
    table = np.stack([a, b, (1.8 * a + 32).round(2)], 1)
    assert max(size(table), size(table.T.copy())) < 1.15 * (size(a) + size(b))


def test_a_symmetric_matrix_is_coded_once():
    noise = planted(RNG.normal(size=(80, 80)).astype("f4"), 0x7FA00001, 1 << 31)
    symmetric = np.where(np.tri(80, dtype=bool), noise, noise.T)
    assert size(symmetric) < 0.54 * size(noise)


def test_the_numbers_of_words_beat_xz():
    words = np.unique(prose(60_000).split(), return_inverse=True)[1]
    tokens = RNG.permutation(50_000)[words].astype("i4")
    assert size(tokens) < len(lzma.compress(tokens.tobytes()))


def test_missing_rows_are_paid_for_once():
    table = RNG.integers(4, size=(4000, 5)).astype("f4")
    table[RNG.random(4000) < 0.5] = np.nan
    assert 8 * size(table) < 1.15 * (4000 + 2 * np.isfinite(table).sum())


@pytest.mark.parametrize(
    ("array", "entropy"),
    [
        (RNG.normal(size=20_000).astype("f4"), 26.46),
        (RNG.random(20_000) < 0.1, 0.469),
        (RNG.integers(2**40, size=8)[RNG.integers(8, size=20_000)], 3),
        (np.tile(RNG.integers(2**32, size=2000), 10), 3.2),
    ],
    ids=["normal", "bits", "labels", "repeats"],
)
def test_chance_costs_about_its_entropy(array, entropy):
    assert 0.97 * entropy < 8 * size(array) / array.size < 1.03 * entropy + 0.05


def test_the_default_beats_fast_and_fast_beats_xz():
    assert size(COUNTS) < 0.8 * size(COUNTS, level="fast") < 0.8 * len(lzma.compress(COUNTS.tobytes()))


def test_fast_takes_no_differences_of_weights():
    weights = RNG.normal(0, 0.02, (300, 400)).astype(ml_dtypes.bfloat16)
    assert 8 * size(weights, level="fast") / weights.size < 11.8


def test_images_go_to_the_image_codec():
    def model(array, **options):
        return max(info(bfnzip.encode_tensor(array, **options)).codings, key=lambda c: c.input_bytes).model

    image = photo(40, 50, 3)
    assert model(image) == model(torch.from_numpy(image).permute(2, 0, 1)) == "image-flow"
    assert model(image, model="tensor-flow") == model(image.reshape(-1, 3)) == model(COUNTS) == "tensor-flow"


def test_chunks_do_not_depend_on_jobs(monkeypatch):
    whole = bfnzip.encode_tensor(FIELD)
    monkeypatch.setattr(codec, "LONGEST_ALONE", 1000)
    monkeypatch.setattr(codec, "LONGEST_PAIR", 3000)
    assert size(FIELD, jobs=3) != len(whole)
    assert bfnzip.encode_tensor(FIELD, jobs=3) == bfnzip.encode_tensor(FIELD, jobs=1)


def test_memory_does_not_grow_with_the_array():
    peaks = []
    for rows in (4, 9):
        tracemalloc.start()
        archive = bfnzip.encode_tensor(np.broadcast_to(np.arange(2**20), (rows, 2**20)), level="fast", jobs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
    assert info(archive).blocks > 2
    assert (bfnzip.decode_tensor(archive) == np.arange(2**20)).all()


TABLE = np.stack(
    [
        planted(FIELD[0].round(1).ravel(), 0x7FF8000000000000, 1),
        COUNTS[0].ravel() // 9 * 0.37 + 0.1,
        np.sqrt(COUNTS[0].ravel() % 5, dtype="f8"),
    ],
    1,
)
VARIED = {
    "field": FIELD[:3].astype("f4"),
    "table": TABLE,
    "times": RNG.poisson(3, 900).cumsum() * 60,
    "mask": FIELD > 0,
    "denormals": AWKWARD["denormals"][:2],
}


def test_a_stream_of_noise_is_refused():
    for array in VARIED.values():
        (frame,) = frames(archive := bfnzip.encode_tensor(array))
        for kept in range(20, 90, 3):
            with pytest.raises(bfnzip.BfnzipError):
                bfnzip.decode_tensor(with_payload(archive, frame.payload[:kept] + RNG.bytes(500)))


def test_a_model_that_contradicts_itself_is_refused(tmp_path):
    shipped = store.shipped("tensor-flow")
    for config, weights in (
        (shipped.config | {"network": {"hidden": 64}}, shipped.weights),
        (shipped.config | {"learning_rate": "fast"}, shipped.weights),
        (shipped.config, shipped.weights | {"first": shipped.weights["first"] + np.float16("nan")}),
    ):
        (tmp_path / "own").write_bytes(Model.create("own", "tensor", config, weights, {}).content)
        with pytest.raises(bfnzip.ModelError):
            bfnzip.encode_tensor(FIELD, model=tmp_path / "own")


def test_the_host_programs_float_settings_change_nothing():
    expected = [bfnzip.encode_tensor(array, jobs=1) for array in VARIED.values()]
    torch.set_flush_denormal(True)
    try:
        with np.errstate(all="raise"):
            assert [bfnzip.encode_tensor(array, jobs=1) for array in VARIED.values()] == expected
            assert [size(array, jobs=1) for array in VARIED.values()] == list(map(len, expected))
    finally:
        torch.set_flush_denormal(False)


ELSEWHERE = """
import pathlib, bfnzip
for path in list(pathlib.Path().iterdir()):
    path.write_bytes(bfnzip.encode_tensor(bfnzip.decode_tensor(path.read_bytes(), jobs=3), jobs=3))
"""


def test_another_machine_reads_and_writes_the_same_archives(tmp_path):
    plain = {name: array for name, array in AWKWARD.items() if np.asarray(array).dtype.kind in "biufcM"}
    long = (300 * waves(40_000)).astype("i2")
    archives = {
        name: bfnzip.encode_tensor(array) for name, array in (plain | VARIED | {"long": long}).items()
    }
    for name, archive in archives.items():
        (tmp_path / name).write_bytes(archive)
    subprocess.run(
        [sys.executable, "-c", ELSEWHERE], cwd=tmp_path, env=os.environ | OTHER_MACHINE, check=True
    )
    assert {name: (tmp_path / name).read_bytes() for name in archives} == archives


@pytest.mark.parametrize("level", ["fast", "default"])
@pytest.mark.parametrize("name", VARIED)
def test_flipped_bits_are_caught(name, level):
    check_flipped_bits_are_caught(npy(VARIED[name]), 40, level=level)
