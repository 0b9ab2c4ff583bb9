"""Damaged archives and models give a clear error or the exact original. Quick runs are slow ones' starts."""

import zlib

import golden
import numpy as np
import pytest
from damage import damaged_archive, damaged_model, is_model_refused, is_refused, with_parts_stored
from helpers import info

from bfnzip.compressor import store

pytestmark = pytest.mark.filterwarnings("error:::bfnzip")  # a warning would be a second line of the error


def runs(quick, slow):
    return pytest.mark.parametrize("trials", [quick, pytest.param(slow, marks=pytest.mark.slow)])


def check_archives(name, trials):
    original, rng = golden.original(name), np.random.default_rng(zlib.crc32(name.encode()))
    seeds = [golden.archive(name), *([with_parts_stored(original)] if "/file-" in name else [])]
    refused = [is_refused(damaged_archive(seed, rng), original) for _ in range(trials) for seed in seeds]
    assert sum(refused) > len(refused) / 2


@runs(10, 200)
@pytest.mark.parametrize("name", golden.SMALL)
def test_damaged_archives(name, trials):
    check_archives(name, trials)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name in golden.INDEX if name not in golden.SMALL and "lm-lanes" not in name]
)
def test_damaged_archives_that_are_long_or_need_the_language_model(name):
    check_archives(name, 30)


@runs(6, 100)
@pytest.mark.parametrize("name", [name for name in store.catalogue() if name != "lm"])
def test_damaged_models(name, trials, tmp_path):
    model, rng, path = (
        store.shipped(name),
        np.random.default_rng(zlib.crc32(name.encode())),
        tmp_path / "model",
    )
    sample = next(
        each
        for each in golden.SMALL
        if [model.id.hex()] == [c.model_id for c in info(golden.archive(each)).codings][-1:]
    )
    archive, original, steps = (
        golden.archive(sample),
        golden.original(sample),
        golden.INDEX[sample]["options"].get("steps"),
    )
    refused = 0
    for _ in range(trials):
        path.write_bytes(damaged_model(model, rng))
        refused += is_model_refused(path, model, archive, original, steps)
    assert refused
