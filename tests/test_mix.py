"""The mix codec, its shipped models and their recipes."""

import base64
import dataclasses
import json
import lzma
import subprocess
import sys

import numpy as np
import pytest
import torch
from damage import check_flipped_bits_are_caught
from helpers import OTHER_MACHINE, frames, prose, round_trip, run, with_payload
from hypothesis import given
from hypothesis import strategies as st

import bfnzip
from bfnzip.codecs.job import Job
from bfnzip.codecs.mixing import codec, segments, sieve, state
from bfnzip.codecs.mixing.network import advances
from bfnzip.codecs.model import Model
from bfnzip.codecs.wire import Fields, varints
from bfnzip.compressor import store
from bfnzip.training import mix_counts, mix_recipe
from bfnzip.training.loop import Trainer
from bfnzip.training.recipe import Preset

LEVELS = ["fast", "default"]
STORY = (
    b"It was late in the evening when the old man came back to the house. He had been walking for "
    b"several hours, and there was nothing that he wanted so much as to sit down by the fire. His daughter "
    b"looked up from her book, but she did not ask him where he had been, for she knew the answer already."
)


def noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


def log(lines):
    rng = np.random.default_rng(0)
    rows = zip(rng.integers(0, 9, lines).cumsum(), rng.choice(["GET", "PUT", "HEAD"], lines), strict=True)
    return "".join(json.dumps({"time": int(time), "method": verb}) + "\n" for time, verb in rows).encode()


def records(count):
    table = np.zeros(count, [("id", "<u4"), ("level", "<i2"), ("name", "S7")])
    table["id"], table["level"] = 3 * np.arange(count), np.random.default_rng(0).normal(0, 9, count)
    table["name"] = b"sensor"
    return table.tobytes()


def altered(name, weights=(), **config):
    model = store.shipped(name)
    return Model.create("altered", "mix", model.config | config, model.weights | dict(weights), {})


@given(st.binary(min_size=1, max_size=300), st.integers(1, 40), st.sampled_from(LEVELS))
def test_any_bytes_come_back(data, times, level):
    assert round_trip(data * times, codec="mix", level=level).codings[0].codec == "mix"


@pytest.mark.parametrize(
    ("data", "fast", "default"),
    [
        (prose(30_000), 0.8, 0.68),
        (log(800), 0.9, 0.6),
        (records(2000), 1.1, 0.75),
        (prose(8000).decode().encode("utf-16"), 1.05, 0.85),
        (base64.encodebytes(noise(15_000)), 1.02, 1),
    ],
    ids=["prose", "log", "records", "utf-16", "base64"],
)
def test_sizes_beside_xz(data, fast, default):
    xz = len(lzma.compress(data))
    assert round_trip(data, level="fast").archive_bytes < fast * xz
    assert round_trip(data).archive_bytes < default * xz


@pytest.mark.parametrize(("level", "bits"), [("fast", 2.7), ("default", 2.5)])
def test_the_prior_knows_english(level, bits):
    assert 8 * len(bfnzip.compress(STORY, level=level)) < bits * len(STORY)


def test_many_lanes_that_change_their_kind_of_data_stay_stable():
    data, design = log(2500) + records(6000) + prose(80_000), store.shipped("mix-fast").built(state.load)
    lanes = altered("mix-fast", lanes=256, lane_bytes=1).built(state.load)
    assert len(segments.encode(data, 0, lanes, Job())) < 1.4 * len(segments.encode(data, 0, design, Job()))


def test_noise_and_long_repeats_bypass_the_model():
    block = noise(70_000)
    data = block + prose(40_000) + block + bytes(10**6)
    runs = sieve.sift(data)
    assert sum(run.size for run in runs if run.kind == sieve.MODELLED) < 80_000
    assert round_trip(data, level="fast").archive_bytes < len(block) + 14_000
    assert sieve.sift(block) == [sieve.Run(sieve.NOISE, len(block))]
    assert round_trip(block).archive_bytes <= len(block) + 32


def test_the_length_of_records_is_found():
    assert (codec.stride_of(records(500)), codec.stride_of(prose(5000))) == (13, 0)


@pytest.mark.parametrize("name", ["mix", "mix-fast"])
def test_segments_and_lanes_do_not_depend_on_threads(name, monkeypatch):
    monkeypatch.setattr(codec, "LONGEST_ALONE", 5000)
    monkeypatch.setattr(codec, "LONGEST_PAIR", 12_000)
    model, data = altered(name, lane_bytes=1500), prose(20_003)
    coded = codec.encode([data], model, Job(threads=1))
    assert codec.encode([data[:7], data[7:]], model, Job(threads=3)) == coded
    assert codec.decode(coded, [7, len(data) - 7], model, Job(threads=2)) == [data[:7], data[7:]]


def test_another_machine_compiles_says_so_and_writes_the_same_archives(tmp_path):
    data, machine = prose(9000) + records(500), OTHER_MACHINE | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first = run("compress", input=data, env=machine)
    second = run("compress", "--level", "fast", input=data, env=machine)
    assert first.stdout == bfnzip.compress(data)
    assert second.stdout == bfnzip.compress(data, level="fast")
    assert (first.stderr.count(b"compiling"), second.stderr.count(b"compiling")) == (1, 0)


def test_the_default_needs_no_torch_and_help_no_numba():
    script = """
import sys, bfnzip.cli
bfnzip.cli.cli(["--help"], standalone_mode=False)
assert not {"numba", "torch"} & set(sys.modules)
bfnzip.decompress(bfnzip.compress(b"some words " * 20))
assert "numba" in sys.modules and "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr == b""


def test_a_huge_claim_is_refused_at_once():
    archive = bfnzip.compress(STORY)
    payload = frames(archive)[0].payload
    with pytest.raises(bfnzip.ArchiveError, match="too short"):
        bfnzip.decompress(with_payload(archive, payload[:1] + varints(2_000_000) + payload[3:]))


def test_a_stream_that_is_nearly_free_is_padded_and_read():
    data, design = bytes(100_000), store.shipped("mix-fast").built(state.load)
    coded = segments.encode(data, 0, design, Job()).ljust(2000, b"\0")
    assert segments.decode(coded, len(data), 0, design, Job()) == data


@pytest.mark.parametrize("header", [varints(3 * 5 + 2, 1), varints(3 * 5, 2, 6), varints(3 * 100)])
def test_runs_that_reach_outside_are_refused(header):
    with pytest.raises(bfnzip.ArchiveError):
        sieve.read(Fields(header), 100)


@pytest.mark.parametrize(
    "change",
    [
        {"lanes": 10**6},
        {"selectors": ["no_such_fact"]},
        {"selectors": ["kind"] * 9},
        {"weights": {"votes": np.zeros((1, 1), np.float16)}},
        {"weights": {"prior": np.zeros(40, np.uint8)}},
    ],
)
def test_a_model_outside_the_kernels_bounds_is_refused(change):
    with pytest.raises(bfnzip.ModelError):
        codec.encode([STORY], altered("mix-fast", **change), Job())


def test_the_kernel_is_the_network_that_is_trained():
    frozen = altered("mix", rates=dict.fromkeys(state.RATES, 0) | {"settling": 1})
    design, nibbles = frozen.built(state.load), segments.nibbles_of(STORY, len(STORY), 1).astype(np.int32)
    chances = np.empty((2 * len(STORY), 16), np.float32)
    walk, previous = design.start(len(STORY), 1, 0), nibbles[:-1]
    next(advances(walk, previous, chances))
    network, rows = mix_recipe.Network(design), torch.from_numpy(mix_counts.survey(design, STORY)).long()
    network.load_state_dict({name: torch.tensor(frozen.weights[name]) for name in network.state_dict()})
    expected = torch.nn.functional.logsigmoid(network(rows) * (2 * rows[:, -1] - 1)).view(-1, 4).sum(1)
    np.testing.assert_allclose(
        np.log(chances[range(len(chances)), nibbles[1:]]), expected.detach(), atol=1e-3
    )


def test_training_counts_a_prior_that_helps_on_other_text(tmp_path):
    (tmp_path / "train_mix").mkdir()
    text, unseen = prose(154_000)[:-4000], prose(154_000)[-4000:]
    for number in range(6):
        (tmp_path / "train_mix" / str(number)).write_bytes(text[25_000 * number :][:25_000])
    recipe = dataclasses.replace(mix_recipe.MIX_FAST, config=mix_recipe.MIX_FAST.config | {"price": 1})
    trainer = Trainer(recipe, Preset(60, 512, 1e-2), recipe.read(tmp_path))
    trainer.run()
    design = trainer.model().built(state.load)
    with_prior = len(segments.encode(unseen, 0, design, Job()))
    design.prior = np.zeros_like(design.prior)
    assert with_prior < 0.9 * len(segments.encode(unseen, 0, design, Job()))
    with pytest.raises(bfnzip.InputError, match="two files"):
        recipe.loss(recipe.read(tmp_path)[:1], "cpu")


@pytest.mark.parametrize("level", LEVELS)
def test_flipped_bits_are_caught(level):
    check_flipped_bits_are_caught(prose(1500) * 2 + records(40), 60, level=level)
