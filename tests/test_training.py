"""The training loop learns, resumes exactly, and writes models that code."""

import dataclasses
import os

import numpy as np
import pytest
from helpers import invoke, npy, photo, round_trip, text8

import bfnzip
from bfnzip.training import datasets
from bfnzip.training.loop import Trainer
from bfnzip.training.recipes import RECIPES

RECORDS = [np.frombuffer(text8(50_000), np.uint8) & 31]
SMALL = {"width": 32, "hidden": 16, "kernel": [1, 3], "dilations": [1]}
RECIPE = dataclasses.replace(RECIPES["text8-bfn"], config=RECIPES["text8-bfn"].config | {"network": SMALL})
PRESET = dataclasses.replace(RECIPE.presets["cpu"], updates=30, batch=4, learning_rate=0.02)


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    unbroken, losses = Trainer(RECIPE, PRESET, RECORDS), []
    unbroken.run(lambda effort: losses.append(effort.loss))
    assert losses[-1] < 0.9 * losses[0]
    for _ in range(3):
        Trainer(RECIPE, dataclasses.replace(PRESET, minutes=0), RECORDS, checkpoint=tmp_path / "c").run()
    resumed = Trainer(RECIPE, PRESET, RECORDS, checkpoint=tmp_path / "c")
    assert resumed.effort.updates == 3
    resumed.run()
    np.testing.assert_equal(resumed.model().weights, unbroken.model().weights)
    with pytest.raises(bfnzip.InputError, match="another recipe"):
        Trainer(RECIPES["text8-bipartite"], PRESET, RECORDS, checkpoint=tmp_path / "c")


def test_the_command_trains_from_shards_and_its_model_codes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text8").write_bytes(text8(50_000))
    invoke("train", "text8-bipartite", "--data", ".", "--write-shards", "shards")
    os.remove("text8")
    command = ["train", "text8-bipartite", "--data", "shards", "--updates", "3", "-o", "own"]
    assert "again" in invoke(*command, "--minutes", "0", "--bfloat16").stderr
    assert "3 of 3 updates" in invoke(*command, "--bfloat16").stderr
    assert sorted(os.listdir()) == ["own", "shards"]
    assert round_trip(text8(300), model="own").model_bytes == os.path.getsize("own")


def test_an_image_recipe_learns(tmp_path):
    recipe = dataclasses.replace(RECIPES["image-fast"], stride=1)
    preset = dataclasses.replace(recipe.presets["cpu"], updates=60, batch=256, learning_rate=0.03)
    trainer, sizes = Trainer(recipe, preset, [photo(48, 48 + n, 3)[None] for n in range(5)]), []
    for step in (lambda: None, trainer.run):
        step()
        (tmp_path / "own").write_bytes(trainer.model().content)
        found = round_trip(npy(photo(60, 60, 3)), model=tmp_path / "own")
        sizes.append(found.archive_bytes - found.model_bytes)
    assert sizes[1] < 0.9 * sizes[0]


def test_shards_keep_to_their_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "SHARD_BYTES", 10_000)
    records = list(np.random.default_rng(0).integers(256, size=(7, 3000), dtype=np.uint8))
    assert max(path.stat().st_size for path in datasets.write_shards(records, tmp_path, "x")) <= 10_000
    np.testing.assert_equal(datasets.read_shards(tmp_path, "x"), records)


def test_training_never_reads_the_held_out_text(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "TEXT8_TRAIN", 800)
    (tmp_path / "text8").write_bytes(b"a" * 800 + b"z" * 800)
    assert np.concatenate(datasets.text8(tmp_path)).tolist() == [1] * 800
