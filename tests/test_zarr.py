"""The Zarr 3 codec, against real Zarr and Dask arrays."""

import subprocess
import sys

import dask.array
import numpy as np
import pytest
import zarr
from helpers import waves

import bfnzip

FIELD = waves(50, 70).astype("f4")


def create(path, like, **settings):
    defaults = {"chunks": (32, 32), "serializer": {"name": "bfnzip"}, "compressors": None}
    return zarr.create_array(path, shape=like.shape, dtype=like.dtype, **defaults | settings)


@pytest.mark.parametrize("dtype", ["f4", ">f8", "f2", "i2", "u8", "?", "c8", "M8[s]"])
def test_arrays_come_back(dtype, tmp_path):
    array = (abs(FIELD) * 40).astype("i8" if dtype == "M8[s]" else "f8").astype(dtype)
    create(tmp_path, array)[:] = array
    assert np.array_equal(zarr.open_array(tmp_path)[:], array)


@pytest.mark.parametrize(
    "settings",
    [
        {"shards": (64, 64)},
        {"config": {"order": "F"}},
        {"serializer": {"name": "bfnzip", "configuration": {"level": "fast"}}},
    ],
    ids=str,
)
def test_parts_of_chunks_are_written_and_read(settings, tmp_path):
    stored, expected = create(tmp_path, FIELD, fill_value=np.nan, **settings), np.full_like(FIELD, np.nan)
    for place in (np.s_[3:40, 20:45], np.s_[10, :], np.s_[::7, 33]):
        stored[place] = expected[place] = FIELD[place]
    assert zarr.open_array(tmp_path)[5:, ::2].tobytes() == expected[5:, ::2].tobytes()


def test_dask_writes_and_a_program_that_never_imports_bfnzip_reads(tmp_path):
    stored = create(tmp_path / "ours", FIELD)
    dask.array.from_array(FIELD, chunks=(32, 32)).store(stored, lock=False)
    assert np.array_equal(dask.array.from_zarr(tmp_path / "ours").compute(), FIELD)
    assert stored.nbytes_stored() < 0.85 * zarr.create_array({}, data=FIELD, chunks=(32, 32)).nbytes_stored()
    program = "import sys, zarr; sys.stdout.buffer.write(zarr.open_array('ours')[:].tobytes())"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == FIELD.tobytes()


@pytest.mark.parametrize(
    "other",
    [
        b"junk",
        *(bfnzip.encode_tensor(np.zeros(*how)) for how in [((32, 31), "f4"), ((32, 32), "i4"), (10**5,)]),
    ],
    ids=range(4),
)
def test_a_wrong_chunk_is_refused(other, tmp_path):
    create(tmp_path, FIELD)[:] = FIELD
    (tmp_path / "c" / "0" / "0").write_bytes(other)
    with pytest.raises(bfnzip.ArchiveError):
        zarr.open_array(tmp_path)[:]


def test_a_bad_level_or_type_is_refused_at_once():
    with pytest.raises(bfnzip.InputError, match="level"):
        create({}, FIELD, serializer={"name": "bfnzip", "configuration": {"level": "ultra"}})
    with pytest.raises(bfnzip.InputError, match="fixed-size"):
        create({}, np.empty((5, 5), np.dtypes.StringDType()))
